"""Excluded columns that predict the arm. The data cannot show whether they precede assignment.

If such a column marks a batch, ignoring it biases the estimate. If it follows assignment, adjusting
for it does. So where the two analyses lead to different decisions, the user must say which holds.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from steadylift.arrays import FloatArray, IntArray
from steadylift.errors import InputError, Parameter
from steadylift.experiment import Experiment
from steadylift.stats.aipw import AIPWScores
from steadylift.stats.balance import center_by_group, find_outcome_copies

MIN_Z_SCORE = 2.33  # One-sided at 1%, since only one direction can change a decision.
MIN_ROWS_PER_LEVEL = 10
QUANTILE_BIN_COUNT = 20
MIN_EXPECTED_EVENTS = 20


@dataclass(frozen=True)
class Confounder:
    """`shift` is the change in each offer's estimated effect on stratifying by the column."""

    name: str
    shift: FloatArray
    standard_error: FloatArray  # Of the unstratified effects.

    @property
    def exceeds_margin(self) -> bool:
        """Whether an adjusted effect lies outside the unadjusted one's 95% interval."""
        return bool(np.any(np.abs(self.shift) > 1.96 * self.standard_error))

    def make_error(self) -> InputError:
        return InputError(
            t"The excluded column {self.name!r} predicts the arm, and the result depends on "
            t"whether it is adjusted for. If it marks batches or groups that were fixed before "
            t"assignment, use {Parameter('strata', self.name)}. If it was recorded after "
            t"assignment, use {Parameter('post_treatment', self.name)}."
        )


def measure_confounding(
    name: str, ranks: pd.Series, pilot: Experiment, scores: AIPWScores
) -> Confounder | None:
    """Compare the effects with and without fixed effects for a column (Hausman 1978).

    Returns None if the difference is not significant, or if the column is part of the outcome.
    """
    level = _discretize(ranks)
    if _is_outcome_stage(level, ranks, pilot.outcome):
        return None
    cell = pd.factorize(level * (pilot.stratum.max() + 1) + pilot.stratum)[0]
    unit = np.arange(len(pilot)) if pilot.cluster is None else pilot.cluster
    offer_count = scores.propensity.shape[1] - 1
    shift = np.zeros(offer_count)
    standard_error = np.zeros(offer_count)
    for offer in range(1, offer_count + 1):
        rows = np.isin(pilot.arm, [0, offer])
        residual = scores.residual[rows]
        propensity = scores.propensity[rows, offer] / scores.propensity[rows][:, [0, offer]].sum(1)
        pooled = (pilot.arm[rows] == offer) - propensity
        within = center_by_group(pooled, cell[rows])
        pooled_weights = pooled / (pooled @ pooled)
        standard_error[offer - 1] = _compute_standard_error(pooled_weights * residual, unit[rows])
        if within @ within < 1e-6:  # The column only restates the arm.
            continue
        weight_difference = within / (within @ within) - pooled_weights
        terms = weight_difference * residual
        # The pooled variance is a floor, for levels in which an arm has very few rows.
        floor = residual.std() * np.linalg.norm(weight_difference)
        if abs(terms.sum()) > MIN_Z_SCORE * max(_compute_standard_error(terms, unit[rows]), floor):
            shift[offer - 1] = terms.sum()
    return Confounder(name, shift, standard_error) if shift.any() else None


def _compute_standard_error(terms: FloatArray, unit: IntArray) -> float:
    return float(np.linalg.norm(np.bincount(unit, terms - terms.mean())))


def _discretize(ranks: pd.Series) -> IntArray:
    """Return a level for each distinct value, or each quantile bin if there are too many."""
    if ranks.nunique() > len(ranks) / MIN_ROWS_PER_LEVEL:
        ranks = (ranks.rank(pct=True) * QUANTILE_BIN_COUNT).apply(np.ceil)
    return pd.factorize(ranks, use_na_sentinel=False)[0]


def _is_outcome_stage(level: IntArray, ranks: pd.Series, outcome: FloatArray) -> bool:
    """Test whether the column copies the outcome, or is a step that it needs, such as a visit."""
    is_modal_level = level == np.bincount(level).argmax()
    is_event = outcome > outcome.min()
    expected_events = is_modal_level.sum() * is_event.mean()
    if expected_events >= MIN_EXPECTED_EVENTS and not is_event[is_modal_level].any():
        return True
    return bool(find_outcome_copies(ranks.to_frame(), outcome))
