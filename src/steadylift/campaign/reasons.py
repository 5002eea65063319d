"""Reason codes: the one or two features whose Shapley values raise a customer's score most.

A reason is 1 + `TABLE_WIDTH` × feature index + bin index, or 0 for none. A customer's code packs
two reasons into 32 bits, with the first in the high half.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steadylift.arrays import FloatArray, IntArray
from steadylift.campaign.economics import CustomerEconomics
from steadylift.campaign.policy import Policy
from steadylift.io.features import OTHER_LEVEL
from steadylift.learner.basis import MISSING_BIN, RARE_BIN, TABLE_WIDTH, BinCodes, Bins
from steadylift.learner.contributions import compute_shapley_values
from steadylift.learner.terms import EffectModel

# Relative to the largest term. Smaller ones seldom change a reason, and take most of the time.
MIN_TERM_RATIO = 0.03
MIN_REVENUE_SHARE = 0.02  # A reason's contribution, divided by the customer's expected revenue.
MIN_SECOND_REASON_RATIO = 0.25  # The second reason's contribution, divided by the first's.
REASON_BITS = 16
CODE_BITS = 2 * REASON_BITS
REASON_MASK = (1 << REASON_BITS) - 1
NO_REASON = "no feature stands out"


def find_reasons(
    policy: Policy, offer: int, codes: BinCodes, accounts: CustomerEconomics
) -> IntArray:
    """Return each customer's reason code. `codes` are the features, binned by the offer's model."""
    base_effect, contributions = compute_shapley_values(policy.models[offer], codes, MIN_TERM_RATIO)
    value = policy.economics.value * accounts.value
    threshold = MIN_REVENUE_SHARE * value * np.abs(base_effect + contributions.sum(axis=0))
    contributions *= value
    _add_price_contributions(contributions, base_effect, policy, offer, accounts)

    rows = np.arange(len(value))
    reason_codes = np.zeros(len(value), np.int64)
    for _ in range(2):
        feature = contributions.argmax(axis=0)
        contribution = contributions[feature, rows]
        reason = TABLE_WIDTH * feature + codes[feature, rows] + 1
        reason_codes = (reason_codes << REASON_BITS) | np.where(contribution > threshold, reason, 0)
        threshold = np.maximum(threshold, MIN_SECOND_REASON_RATIO * contribution)
        contributions[feature, rows] = 0
    return reason_codes


def format_reasons(
    policy: Policy, offers: IntArray, reason_codes: NDArray[np.uint32]
) -> pd.Categorical:
    """Return the text of each customer's reason code. Each distinct code is formatted once."""
    key_index, distinct_keys = pd.factorize((offers.astype(np.int64) << CODE_BITS) | reason_codes)
    phrases_by_offer = [_list_reason_phrases(model) for model in policy.models]
    texts = []
    for key in distinct_keys.tolist():
        phrases = phrases_by_offer[key >> CODE_BITS]
        first = phrases[(key >> REASON_BITS) & REASON_MASK]
        second = phrases[key & REASON_MASK]
        texts.append("; ".join(filter(None, [first, second])))
    text_index, labels = pd.factorize(pd.Series(texts).replace("", NO_REASON), sort=True)
    return pd.Categorical.from_codes(text_index[key_index], labels)


def _add_price_contributions(
    contributions: FloatArray,
    base_effect: float,
    policy: Policy,
    offer: int,
    accounts: CustomerEconomics,
) -> None:
    """Add, in place, each price feature's direct effect on the score, relative to its median."""
    model = policy.models[offer]
    economics = policy.economics
    amounts_and_slopes = {
        policy.schema.value_column: (accounts.value, economics.value * base_effect),
        economics.costs[offer]: (accounts.cost[:, offer], -1),
        economics.incentives[offer]: (accounts.incentive[:, offer], -model.baseline_means.mean()),
    }
    for contribution, bins in zip(contributions, model.bins, strict=False):
        if bins.feature not in amounts_and_slopes:
            continue
        amounts, slope = amounts_and_slopes[bins.feature]
        if deciles := policy.profiles[bins.feature].cuts:
            contribution += slope * (amounts - np.median(deciles))


def _list_reason_phrases(model: EffectModel) -> list[str]:
    """Return the text of every reason, indexed by reason."""
    phrases = [""]
    for bins, shares in zip(model.bins, model.shares, strict=True):
        phrases += [f"{bins.feature} is {label}" for label in _label_bins(bins, shares)]
    return phrases


def _label_bins(bins: Bins, shares: FloatArray) -> list[str]:
    """Return a label for each bin. A number is low, middling or high by the pilot's terciles."""
    if bins.levels is None:
        numeric_shares = shares[:RARE_BIN]
        quantiles = (np.cumsum(numeric_shares) - numeric_shares / 2) / (numeric_shares.sum() or 1)
        has_two_bins = len(bins.cuts or []) == 1
        terciles = np.digitize(quantiles, [0.5, 0.5] if has_two_bins else [1 / 3, 2 / 3])
        labels = [("low", "middling", "high")[tercile] for tercile in terciles]
    else:
        labels = ["uncommon" if level == OTHER_LEVEL else level.lower() for level in bins.levels]
    padding = ["uncommon"] * (MISSING_BIN - len(labels))
    return [*labels, *padding, "missing"]
