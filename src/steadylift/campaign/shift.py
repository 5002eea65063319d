"""The check for distribution shift: no forecast may depend on a shifted column.

A column has shifted if its Kullback-Leibler divergence from the pilot passes a threshold. The
forecast is then repeated with that column resampled to the pilot's distribution. The larger the
divergence, the smaller the share of the profit that may depend on the difference.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from steadylift.arrays import HashArray
from steadylift.campaign.constraints import ScoredCustomers
from steadylift.campaign.drift import ColumnProfile
from steadylift.campaign.economics import CustomerEconomics, compute_gain_and_spend, predict_offers
from steadylift.campaign.forecast import Totals
from steadylift.campaign.policy import Policy
from steadylift.errors import InputError, Parameter

SAMPLE_SIZE = 10_000
MIN_DIVERGENCE = 0.1  # In nats: a normal column's mean has moved by 0.45 standard deviations.
MIN_DEPENDENCE = 0.1
MAX_EXPOSURE = 0.1  # The divergence times the dependence.
FORGONE_PROFIT_WEIGHT = 0.5  # The weight of forgone profit, relative to overstated profit.


@dataclass(frozen=True)
class CustomerSample:
    """A random sample of a customer table. `share` is its size divided by the table's."""

    title: str
    features: pd.DataFrame
    accounts: CustomerEconomics
    keys: HashArray
    share: float


def select_sample_rows(keys: HashArray) -> np.ndarray:
    """Return the rows with the lowest keys. Keys are hashes, so row order has no effect."""
    rows = np.argpartition(keys, min(SAMPLE_SIZE, len(keys)) - 1)[:SAMPLE_SIZE]
    return rows[np.argsort(keys[rows])]


def check_distribution_shift(
    policy: Policy,
    profiles: Mapping[str, ColumnProfile],
    sample: CustomerSample,
    accepted_columns: Collection[str],
) -> None:
    """Raise `InputError` if the forecast for `sample` depends on a shift from `profiles`."""
    price_columns = sample.accounts.get_columns(policy.schema, policy.economics)
    columns = price_columns | dict(sample.features.items())
    for name, profile in profiles.items():
        comparison = profile.compare(columns[name])
        if name in accepted_columns or comparison.divergence < MIN_DIVERGENCE:
            continue
        dependence = _compute_dependence(policy, sample, name, comparison.resample())
        if dependence > max(MIN_DEPENDENCE, MAX_EXPOSURE / comparison.divergence):
            raise InputError(
                t"Column {name!r} in {sample.title} is unlike the pilot's: "
                t"{comparison.describe()}. The forecast depends on that difference, which the "
                t"pilot did not test. Correct the file, or if the customers really are like that, "
                t"say so with {Parameter('accept_drift', name)}."
            )


def _compute_dependence(
    policy: Policy, sample: CustomerSample, name: str, resampled: pd.Series
) -> float:
    """Return the share of the profit that is overstated or forgone, if the shift is an error."""
    features = sample.features
    if name in features:
        features = features.assign(**{name: resampled.array})
    accounts = sample.accounts
    if resampled.dtype.kind == "f":
        accounts = accounts.replace_column(name, resampled, policy.schema, policy.economics)
    observed = _score_sample(policy, sample)
    restored = _score_sample(policy, replace(sample, features=features, accounts=accounts))

    offers = policy.assign_offers(observed)
    forecast = Totals.from_offers(offers, observed).score
    restored_profit = Totals.from_offers(offers, restored).score
    attainable_profit = Totals.from_offers(policy.assign_offers(restored), restored).score
    overstated = forecast - restored_profit
    forgone = attainable_profit - min(forecast, restored_profit)
    scale = max(forecast, attainable_profit)
    return max(overstated, FORGONE_PROFIT_WEIGHT * forgone) / scale if scale > 0 else 0.0


def _score_sample(policy: Policy, sample: CustomerSample) -> ScoredCustomers:
    effect, treated_outcome = predict_offers(policy.models, sample.features)
    gain, spend = compute_gain_and_spend(policy.economics, sample.accounts, effect, treated_outcome)
    return ScoredCustomers(gain, spend, sample.keys, sample.accounts, sample.share, is_sample=True)
