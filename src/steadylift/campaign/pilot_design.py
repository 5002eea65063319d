"""Pilot design: the required sample size, and a matched-pair random assignment."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
lazy from scipy.optimize import brentq
lazy from sklearn.model_selection import cross_val_predict

from steadylift.arrays import BoolArray, FloatArray, HashArray, IntArray
from steadylift.campaign.adjustment import (
    encode_covariates,
    encode_declared_covariates,
    is_close_to_outcome,
)
from steadylift.campaign.checks import describe_outcome_copies
from steadylift.campaign.economics import RANGES, Price
from steadylift.campaign.pilot import MIN_EVENT_COUNT, ROW_COLUMN, make_shared_column_error
from steadylift.campaign.records import ArmSummary
from steadylift.campaign.storage import SUMMARY_FORMAT
from steadylift.errors import InputError, Parameter
from steadylift.hashing import hash_integers, hash_rows
from steadylift.io.cells import normalize_name, parse_booleans, to_text
from steadylift.io.features import Feature, find_id_column, infer_features, read_features
from steadylift.io.ids import hash_ids
from steadylift.io.roles import Outcome, read_non_negative_column
from steadylift.io.tables import Table
from steadylift.sampling import FOLD_COUNT, draw_uniform
from steadylift.stats.balance import find_outcome_copies
from steadylift.stats.power import POWER, Z_ALPHA, Z_POWER
from steadylift.stats.regression import make_ridge

ARM_LABELS = ["control", "contact"]
MAX_TRAINING_ROWS = 100_000
MIN_PILOT_SIZE = int(RANGES["size"].low)
TARGET_EFFECT_RATIO = 2  # A pilot is sized to detect this multiple of the break-even effect.


@dataclass(frozen=True)
class SamplingFrame:
    """The customers who have an outcome. Only the eligible among them may be sampled."""

    table: pd.DataFrame  # Eligible rows only: the ID, then the columns that `plan` will need.
    is_eligible: BoolArray
    baseline: list[str]
    notices: tuple[str, ...]
    id: str | None
    eligible: str | None
    keys: HashArray
    features: pd.DataFrame
    outcome_schema: Outcome
    outcome: FloatArray
    value: Price
    cost: Price
    break_even: float  # The effect at which a contact's value equals its cost.
    left_out: dict[str, str]


@dataclass(frozen=True)
class OutcomeVariance:
    """The variance of one customer's outcome without contact, for power calculations."""

    rate: float | None  # The mean of a binary outcome; None for a continuous one.
    analysis_variance: float  # Residual, given the covariates that `plan` may adjust for.
    design_variance: float  # Residual, given all the covariates on which the arms are balanced.
    covariate_count: int

    def compute_margin(self, size: int, effect: float) -> float:
        """Return by how much a true `effect` must exceed a threshold, for 80% power at `size`."""
        variance_change = 0.0
        if self.rate is not None:  # An effect changes a rate, and so its variance.
            treated_rate = min(self.rate + effect, 1)
            variance_change = treated_rate * (1 - treated_rate) - self.rate * (1 - self.rate)
        inflation = 1 + self.covariate_count / size  # The adjustment is itself estimated.

        def compute_standard_error(control_variance: float) -> float:
            treated_variance = max(control_variance + variance_change, 0)
            return math.sqrt(2 * inflation * (control_variance + treated_variance) / size)

        reported_error = compute_standard_error(self.analysis_variance)
        true_error = compute_standard_error(self.design_variance)
        return Z_ALPHA * reported_error + Z_POWER * true_error

    def compute_detectable_effect(self, size: int, threshold: float) -> float:
        """Return the minimum detectable effect, in a test against `threshold`."""
        bracket = 10 * math.sqrt(self.analysis_variance) + 10 * self.compute_margin(size, 0) + 1
        return brentq(
            lambda effect: effect - threshold - self.compute_margin(size, effect),
            threshold,
            threshold + bracket,
        )

    def compute_required_size(self, threshold: float, effect: float, event_rate: float) -> float:
        """Return the size, rounded up to 100, that detects `effect` and gives enough events."""
        if effect == threshold:
            return math.inf
        size = 100.0
        for _ in range(8):  # A fixed-point iteration: the margin is nearly proportional to 1/√size.
            margin = self.compute_margin(math.ceil(size), effect)
            size = max(size * (margin / (effect - threshold)) ** 2, 100)
        if self.rate is not None and self.rate + effect < 1:
            event_rate = min(event_rate, 1 - self.rate - effect)
        return 100 * math.ceil(max(size, 4 * MIN_EVENT_COUNT / event_rate) / 100)


def read_sampling_frame(
    file: Table,
    outcome: str,
    good: object | None,
    id: str | None,
    exclude: Sequence[str],
    baseline: list[str],
    eligible: str | None,
    value: Price,
    cost: Price,
) -> SamplingFrame:
    """Parse a customer table that has last period's outcome."""
    outcome = file.find_column(outcome)
    id = file.find_column(id) if id else find_id_column(file.cells.drop(columns=outcome))
    for parameter, column in {"id": id, "value": value, "cost": cost}.items():
        if column == outcome:
            raise make_shared_column_error("outcome", parameter, outcome)
    eligible = eligible and file.find_column(eligible)
    table, is_eligible = _select_rows(file.cells, outcome, eligible)
    ids = table[id] if id else pd.Series(table.index, table.index, name=ROW_COLUMN)
    keys = hash_ids(ids)
    outcome_schema = Outcome.infer(table[outcome], good)
    outcome_values = outcome_schema.read(table[outcome], file.decimal)

    candidates = table.drop(columns=[outcome, id, eligible, *exclude], errors="ignore")
    candidates = candidates[sorted(candidates, key=normalize_name)]
    feature_schemas, left_out = infer_features(candidates, file.decimal)
    if not id:
        _check_undeclared_id(table, list(left_out))
    features = read_features(feature_schemas, table, file.decimal)
    undeclared_features = features.drop(columns=baseline, errors="ignore")
    if outcome_copies := find_outcome_copies(undeclared_features, outcome_values):
        raise InputError(describe_outcome_copies(outcome_copies, Parameter("exclude")))

    output_table = _build_output_table(table, ids, feature_schemas, features)[is_eligible]
    for price in (value, cost):
        if isinstance(price, str):
            output_table[price] = read_non_negative_column(table[is_eligible], price, file.decimal)
    _check_reserved_names(feature_schemas, id)
    return SamplingFrame(
        table=output_table,
        is_eligible=is_eligible,
        baseline=baseline,
        notices=file.notices,
        id=id,
        eligible=eligible,
        keys=keys,
        features=features,
        outcome_schema=outcome_schema,
        outcome=outcome_values,
        value=value,
        cost=cost,
        break_even=_compute_break_even(output_table, value, cost, outcome_schema.is_continuous),
        left_out=left_out,
    )


def draw_pilot(
    frame: SamplingFrame, size: int | None, seed: int
) -> tuple[dict[str, Any], pd.DataFrame]:
    """Sample customers at random, pair them by risk, and randomise contact within each pair.

    Returns the content of `summary.json` and the pilot's table.
    """
    customer_count = len(frame.table)
    if size is not None and size > customer_count:
        raise InputError(
            t"{Parameter('size'):name} is {size:,}, but only {customer_count:,} customers can be "
            t"drawn."
        )
    risk, variance = predict_risk(frame)
    event_rate = _estimate_event_rate(frame.outcome, variance.rate)
    target_effect = TARGET_EFFECT_RATIO * frame.break_even
    required_size = variance.compute_required_size(frame.break_even, target_effect, event_rate)
    size = size or int(min(required_size, customer_count))

    rows, arm = _draw_matched_pairs(_compute_salted_keys(frame), risk, size, seed)
    pilot = frame.table.iloc[rows]
    pilot.insert(1, "arm", pd.Categorical.from_codes(arm, ARM_LABELS))
    if isinstance(frame.cost, str):
        spend = pilot[frame.cost][arm == 1].sum()
    else:
        spend = frame.cost * arm.sum()

    events_per_arm = event_rate * size / 2
    summary = {
        "format_version": SUMMARY_FORMAT,
        "size": size,
        "customers": customer_count,
        "power": POWER,
        "detectable_effect": variance.compute_detectable_effect(size, 0),
        "break_even": frame.break_even,
        "effect_for_a_go": variance.compute_detectable_effect(size, frame.break_even),
        "worth_having": target_effect,
        "size_needed": required_size,
        "greatest_effect": None if variance.rate is None else 1 - variance.rate,
        "notices": frame.notices,
        "expected_events": events_per_arm,
        "few_events": events_per_arm < 1.5 * MIN_EVENT_COUNT,
        "spend": spend,
        "arms": [
            _summarise_arm(frame, risk, label, rows[arm == index])
            for index, label in enumerate(ARM_LABELS)
        ],
        **_summarise_inputs(frame, seed),
    }
    return summary, pilot.sort_index().reset_index(drop=True)


def predict_risk(frame: SamplingFrame) -> tuple[FloatArray, OutcomeVariance]:
    """Return each eligible customer's negated expected outcome, and the outcome's variance.

    The model is the ridge regression that `plan` adjusts with. Ineligible rows train it too.
    """
    order = np.argsort(frame.keys)  # A random order that is independent of the file's.
    outcome = frame.outcome[order]
    covariates, adjustable_covariates = _encode_design_covariates(
        frame.features.iloc[order], outcome, frame.baseline
    )
    train_outcome = outcome[:MAX_TRAINING_ROWS]
    model = make_ridge(covariates.shape[1]).fit(covariates[:MAX_TRAINING_ROWS], train_outcome)
    prediction = model.predict(covariates)[np.argsort(order)][frame.is_eligible]

    rate = None
    variance = float(outcome.var())
    if not frame.outcome_schema.is_continuous:
        rate = float(outcome.mean())
        if not frame.is_eligible.all():
            rate = float(np.clip(prediction.mean(), 1 / len(outcome), 1 - 1 / len(outcome)))
        variance = rate * (1 - rate)
    return -prediction, OutcomeVariance(
        rate=rate,
        analysis_variance=variance * _estimate_unexplained_share(adjustable_covariates, outcome),
        design_variance=variance * _estimate_unexplained_share(covariates, outcome),
        covariate_count=adjustable_covariates.shape[1],
    )


def _select_rows(
    table: pd.DataFrame, outcome: str, eligible: str | None
) -> tuple[pd.DataFrame, BoolArray]:
    """Drop the ineligible rows that have no outcome. Also return which of the rest are eligible."""
    is_eligible = np.ones(len(table), dtype=bool)
    if eligible:
        is_eligible = parse_booleans(table[eligible])
        is_used = is_eligible | table[outcome].notna().to_numpy()
        table = table[is_used]
        is_eligible = is_eligible[is_used]
    if is_eligible.sum() < MIN_PILOT_SIZE:
        raise InputError(
            f"A pilot needs {MIN_PILOT_SIZE} customers, and {is_eligible.sum()} can be drawn."
        )
    return table, is_eligible


def _check_undeclared_id(table: pd.DataFrame, non_feature_names: list[str]) -> None:
    for name in non_feature_names:
        if table[name].is_unique:
            raise InputError(
                t"The assignment must be joined to the outcomes later, and {name!r} might do for "
                t"that. Name the customer's ID with {Parameter('id')}; or leave that column out "
                t"with {Parameter('exclude')}."
            )


def _check_reserved_names(features: list[Feature], id: str | None) -> None:
    """Raise `InputError` if an input column has the name of one that the design adds."""
    input_names = {normalize_name(feature.name) for feature in features}
    reserved_names = ["arm"]
    if id:
        input_names.add(normalize_name(id))
    else:
        reserved_names.append(ROW_COLUMN)
    for name in reserved_names:
        if name in input_names:
            raise InputError(f"The pilot will have a column {name!r}. Rename or exclude yours.")


def _build_output_table(
    table: pd.DataFrame, ids: pd.Series, feature_schemas: list[Feature], features: pd.DataFrame
) -> pd.DataFrame:
    """Return the ID and features. Numbers are parsed, so the decimal mark is not needed again."""
    columns = {ids.name: to_text(ids).array}
    for feature in feature_schemas:
        if feature.kind == "number":
            columns[feature.name] = features[feature.name]
        else:
            columns[feature.name] = to_text(table[feature.name]).array
    return pd.DataFrame(columns)


def _compute_break_even(
    table: pd.DataFrame, value: Price, cost: Price, is_continuous: bool
) -> float:
    mean_value = table[value].mean() if isinstance(value, str) else value
    mean_cost = table[cost].mean() if isinstance(cost, str) else cost
    if not mean_value or (not is_continuous and mean_cost / mean_value >= 1):
        raise InputError(
            t"A contact cannot pay: {Parameter('cost'):name} ({mean_cost:,.6g}) is not less than "
            t"{Parameter('value'):name} ({mean_value:,.6g})."
        )
    return mean_cost / mean_value


def _encode_design_covariates(
    features: pd.DataFrame, outcome: FloatArray, baseline: list[str]
) -> tuple[FloatArray, FloatArray]:
    """Return all the covariates, and those that `plan` will be allowed to adjust for."""
    single_group = np.zeros(len(outcome), np.intp)
    columns, covariates = encode_covariates(features, outcome, single_group)
    feature_names = np.array([column.feature for column in columns])
    train = slice(MAX_TRAINING_ROWS)
    unadjusted_features = [
        name
        for name in set(feature_names) - set(baseline)
        if is_close_to_outcome(covariates[train, feature_names == name], outcome[train])
    ]
    adjustable = covariates[:, ~np.isin(feature_names, unadjusted_features)]
    declared = encode_declared_covariates(features, baseline, single_group)
    return np.hstack([covariates, declared]), np.hstack([adjustable, declared])


def _estimate_unexplained_share(covariates: FloatArray, outcome: FloatArray) -> float:
    """Return 1 − R² of a cross-validated ridge regression, at most 1."""
    covariates = covariates[:MAX_TRAINING_ROWS]
    outcome = outcome[:MAX_TRAINING_ROWS]
    if not covariates.shape[1] or not outcome.var():
        return 1.0
    model = make_ridge(covariates.shape[1])
    residual = outcome - cross_val_predict(model, covariates, outcome, cv=FOLD_COUNT)
    return float(min(np.mean(residual**2) / outcome.var(), 1))


def _estimate_event_rate(outcome: FloatArray, rate: float | None) -> float:
    """Return the share of the rarer binary outcome, or of continuous ones other than the mode."""
    if rate is None:
        return float(np.mean(outcome != pd.Series(outcome).mode()[0]))
    return min(rate, 1 - rate)


def _compute_salted_keys(frame: SamplingFrame) -> HashArray:
    """Salt the eligible rows' keys with the table's content, so each period's sample differs."""
    content = frame.features.join(pd.Series(frame.outcome, name=" outcome"))
    content = content.astype(dict.fromkeys(content.select_dtypes(float), np.float32))
    salt = hash_integers(frame.keys ^ hash_rows(content)).sum()
    keys = frame.keys[frame.is_eligible]
    keys ^= salt
    return keys


def _draw_matched_pairs(
    keys: HashArray, risk: FloatArray, size: int, seed: int
) -> tuple[IntArray, NDArray[np.int8]]:
    """Return `size` random rows sorted by risk, and arms that differ within each adjacent pair."""
    rows = np.argsort(draw_uniform(keys, seed, "pilot"))[:size]
    rows = rows[np.argsort(risk[rows].round(9), kind="stable")]
    is_first_treated = draw_uniform(keys[rows[::2]], seed, "arm") < 0.5
    is_second_in_pair = np.arange(size) % 2 == 1
    is_treated = np.repeat(is_first_treated, 2)[:size] ^ is_second_in_pair
    return rows, is_treated.astype(np.int8)


def _summarise_arm(
    frame: SamplingFrame, risk: FloatArray, label: str, rows: IntArray
) -> ArmSummary:
    restore_sign = frame.outcome_schema.restore_sign
    return {
        "arm": label,
        "n": len(rows),
        "predicted": restore_sign(-risk[rows].mean()),
        "last_period": restore_sign(frame.outcome[frame.is_eligible][rows].mean()),
    }


def _summarise_inputs(frame: SamplingFrame, seed: int) -> dict[str, Any]:
    return {
        "outcome": frame.outcome_schema.column,
        "good": frame.outcome_schema.good,
        "good_outcome": str(frame.outcome_schema),
        "amount": frame.outcome_schema.is_continuous,
        "id": frame.id,
        "terms": {
            "value": frame.value,
            "cost": frame.cost,
            "eligible": frame.eligible,
            "baseline": frame.baseline,
            "seed": seed,
        },
        "features": list(frame.table.columns[1:]),
        "left_out": frame.left_out,
    }
