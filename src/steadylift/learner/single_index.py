"""An exponential single-index model, for many multiplicative effects too weak to select singly."""

from typing import NamedTuple

import numpy as np

from steadylift.arrays import FloatArray
from steadylift.learner.basis import (
    TABLE_WIDTH,
    BasisFunction,
    BinCodes,
    Bins,
    count_bins,
    standardise_bin_centres,
)
from steadylift.learner.hyperparameters import TUNING
from steadylift.learner.terms import EXPONENTIAL_PREFIX, Term

INDEX_FAMILY = "index"
MIN_ROWS = 50
MAX_LEVELS = 4  # Only the most frequent levels of a categorical feature enter the index.
MIN_LEVEL_ROWS = 10

ITERATION_COUNT = 25
FIXED_PENALTY_ITERATIONS = 4  # Iterations before the first evidence update.
INTERCEPT_PENALTY = 1e-6
LOG_AMPLITUDE_PENALTY = 0.1
INITIAL_SLOPE_PENALTY = 25.0
MIN_SLOPE_PENALTY = 1
MAX_SLOPE_PENALTY = 1e6
MAX_EXPONENT = 8
MIN_NOISE_VARIANCE = 1e-4  # Of a standardised outcome.

MIN_INDEX_STD = 1e-6
MIN_RELATIVE_RANGE = 0.01  # Of a retained feature, divided by the index's standard deviation.
TABLE_DECIMALS = 5


class SingleIndex(NamedTuple):
    term: Term  # With a factor for each feature, and unit standard deviation.
    penalty: float  # For stepwise selection.


class LinearDesign(NamedTuple):
    columns: list[int]  # Each regressor's feature.
    tables: list[FloatArray]  # Each regressor's value in each bin.

    def evaluate(self, codes: BinCodes) -> FloatArray:
        """Return the regressors' values, with shape (n_rows, n_regressors)."""
        regressors = zip(self.columns, self.tables, strict=True)
        return np.transpose([table.take(codes[column]) for column, table in regressors])


def make_linear_design(bins: list[Bins], codes: BinCodes, columns: list[int]) -> LinearDesign:
    """Return centred regressors of about unit variance, for the features in `columns`."""
    design = LinearDesign(columns=[], tables=[])
    for column in columns:
        for table in _make_regressor_tables(bins[column], codes[column]):
            design.columns.append(column)
            design.tables.append(table)
    return design


def fit_single_index(
    bins: list[Bins], codes: BinCodes, outcome: FloatArray, columns: list[int]
) -> SingleIndex | None:
    """Fit a ± exp(x·β) to a skewed `outcome`, or return None if there is nothing to fit.

    `codes` has shape (n_columns, n_rows), and x is made from `columns`.
    """
    if len(outcome) < MIN_ROWS or not np.ptp(outcome):
        return None
    regressors = make_linear_design(bins, codes, columns)
    if not regressors.tables:
        return None
    design = regressors.evaluate(codes)
    centred = outcome - outcome.mean()
    skew_sign = np.sign(np.mean(centred**3)) or 1  # An exponential is skewed to the right.
    target = centred / outcome.std() * skew_sign
    slopes, degrees_of_freedom = _fit_slopes(design, target)

    tables = np.zeros((len(bins), TABLE_WIDTH))
    np.add.at(tables, regressors.columns, slopes[:, None] * regressors.tables)
    term = _make_index_term(bins, tables, design @ slopes)
    if term is None:
        return None
    penalty = (
        TUNING.base_selection_penalty + TUNING.selection_penalty_per_degree * degrees_of_freedom
    )
    return SingleIndex(term, penalty)


def _make_regressor_tables(bins: Bins, codes: BinCodes) -> list[FloatArray]:
    """Return a numeric feature's z-score, or centred indicators of the most frequent levels."""
    counts = count_bins(codes)
    if bins.cuts is not None:
        return [standardise_bin_centres(bins, counts)]
    levels = np.flatnonzero(counts[:MAX_LEVELS] >= MIN_LEVEL_ROWS)
    return [2 * (np.eye(TABLE_WIDTH)[level] - counts[level] / len(codes)) for level in levels]


def _fit_slopes(design: FloatArray, target: FloatArray) -> tuple[FloatArray, float]:
    """Return the slopes and their effective degrees of freedom, by penalised Gauss–Newton steps.

    `design` has shape (n_rows, n_slopes). Each slope has its own ridge penalty, which is set by
    MacKay's evidence updates.
    """
    row_count, slope_count = design.shape
    # The intercept, the log of the exponential's amplitude, and then the slopes.
    parameters = np.zeros(2 + slope_count)
    parameters[0] = target.min()
    parameters[1] = np.log(-target.min())
    slopes = parameters[2:]  # A view, so it follows the updates.
    penalties = np.r_[
        INTERCEPT_PENALTY, LOG_AMPLITUDE_PENALTY, np.full(slope_count, INITIAL_SLOPE_PENALTY)
    ]
    noise_variance = 1.0
    ones = np.ones(row_count)
    for iteration in range(ITERATION_COUNT):
        curve = np.exp((parameters[1] + design @ slopes).clip(max=MAX_EXPONENT))
        jacobian = np.column_stack([ones, curve, design * curve[:, None]])
        residual = target - parameters[0] - curve
        covariance = np.linalg.inv(jacobian.T @ jacobian / noise_variance + np.diag(penalties))
        step = covariance @ (jacobian.T @ residual / noise_variance - penalties * parameters)
        # Damp the step, so that no row's exponent changes by more than 1.
        step /= max(1, np.abs(step[1] + design @ step[2:]).max())
        parameters += step

        degrees_of_freedom = (1 - penalties * np.diag(covariance))[2:]
        residual_degrees = max(row_count - degrees_of_freedom.sum(), 1)
        noise_variance = max(MIN_NOISE_VARIANCE, residual @ residual / residual_degrees)
        if iteration >= FIXED_PENALTY_ITERATIONS:
            penalties[2:] = _update_penalties(slopes, degrees_of_freedom)
    return slopes, degrees_of_freedom.sum()


def _update_penalties(slopes: FloatArray, degrees_of_freedom: FloatArray) -> FloatArray:
    """Apply MacKay's update, degrees of freedom divided by slope², with partial pooling."""
    pooled_variance = (slopes @ slopes + 1e-9) / max(degrees_of_freedom.sum(), 1)
    penalties = (degrees_of_freedom + TUNING.penalty_pooling) / (
        slopes**2 + TUNING.penalty_pooling * pooled_variance
    )
    return penalties.clip(MIN_SLOPE_PENALTY, MAX_SLOPE_PENALTY)


def _make_index_term(bins: list[Bins], tables: FloatArray, index: FloatArray) -> Term | None:
    """Return exp(`index`) as a term. `tables` has a row for each feature, and sums to `index`."""
    columns = np.flatnonzero(np.ptp(tables, axis=1) > MIN_RELATIVE_RANGE * index.std()).tolist()
    if not columns or index.std() < MIN_INDEX_STD:
        return None
    tables = np.exp(tables - np.log(np.exp(index).std()) / len(columns))
    factors = tuple(
        BasisFunction(
            column=column,
            name=EXPONENTIAL_PREFIX + bins[column].feature,
            family=INDEX_FAMILY,
            table=tables[column].round(TABLE_DECIMALS),
        )
        for column in columns
    )
    return Term(factors)
