"""The additive baseline: a ridge regression whose penalties maximise the marginal likelihood."""

from dataclasses import dataclass

import numpy as np

from steadylift.arrays import FloatArray
from steadylift.learner.basis import (
    TABLE_WIDTH,
    BasisFunction,
    BinCodes,
)
from steadylift.learner.hyperparameters import TUNING
from steadylift.learner.screening import (
    BasisByColumn,
    score_main_effects,
    select_top_terms,
)
from steadylift.learner.terms import (
    compute_baseline_index,
    compute_moments,
)
lazy from steadylift.stats.regression import make_logistic

MIN_RIDGE_PENALTY = 1
MAX_RIDGE_PENALTY = 1e9


@dataclass(frozen=True)
class AdditiveBaseline:
    """An additive estimate of m(x)."""

    tables: FloatArray  # (n_features, TABLE_WIDTH)
    chi_squared: FloatArray  # (n_features,). What each feature explains.
    index: FloatArray  # The linear predictor, which is the sum of the tables.
    prediction: FloatArray  # On the outcome's scale.


def fit_baseline(
    main_basis: BasisByColumn,
    codes: BinCodes,
    outcome: FloatArray,
    pooled_outcome: FloatArray,
    is_binary: bool,
) -> AdditiveBaseline:
    """Fit an additive index to `pooled_outcome`, and calibrate it to `outcome`."""
    tables, chi_squared = fit_additive_ridge(main_basis, codes, pooled_outcome)
    index = compute_baseline_index(tables, codes)
    if is_binary and np.ptp(outcome):
        calibration = make_logistic().fit(index[:, None], outcome > 0)
        prediction = calibration.predict_proba(index[:, None])[:, 1]
    else:
        prediction = index - index.mean() + outcome.mean()
    return AdditiveBaseline(tables, chi_squared, index, prediction)


def fit_additive_ridge(
    main_basis: BasisByColumn, codes: BinCodes, outcome: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return each feature's lookup table and chi-squared statistic, from a ridge regression.

    Each feature has one penalty for its hinges and one for its other terms. MacKay's evidence
    updates set them to maximise the marginal likelihood, which removes irrelevant features.
    """
    tables = np.zeros((len(codes), TABLE_WIDTH))
    chi_squared = np.zeros(len(codes))
    scale = outcome.std()
    if not main_basis or not scale:
        return tables, chi_squared
    signals = np.array([np.ones(len(outcome)), (outcome - outcome.mean()) / scale])
    scored = []
    for basis in main_basis.values():
        scored += score_main_effects(_select_additive_basis(basis), codes, signals, column_prior=1)
    terms = select_top_terms(scored, TUNING.max_baseline_terms)
    moments = compute_moments(terms, codes, weights=signals[0], targets=signals[1:])

    functions = [term.factors[0] for term in terms]
    columns = np.array([function.column for function in functions])
    is_hinge = np.array([function.family == "hinge" for function in functions])
    _, groups = np.unique(2 * columns + is_hinge, return_inverse=True)
    penalties = np.full(len(terms), TUNING.initial_ridge_penalty)
    for _ in range(TUNING.evidence_update_count):
        covariance = np.linalg.inv(moments.gram + np.diag(penalties))
        slopes = covariance @ moments.scores[0]
        degrees_of_freedom = np.bincount(groups, 1 - penalties * np.diag(covariance))
        group_penalties = degrees_of_freedom / (np.bincount(groups, slopes**2) + 1e-12)
        penalties = group_penalties.clip(MIN_RIDGE_PENALTY, MAX_RIDGE_PENALTY)[groups]

    np.add.at(tables, columns, scale * slopes[:, None] * [function.table for function in functions])
    within_column_gram = moments.gram * (columns == columns[:, None])
    np.add.at(chi_squared, columns, slopes * (within_column_gram @ slopes))
    return tables, chi_squared


def _select_additive_basis(basis: list[BasisFunction]) -> list[BasisFunction]:
    """Return the lines, indicators and upper hinges, or the whole basis if it has no line."""
    if not any(function.family == "line" for function in basis):
        return basis
    hinges = [function for function in basis if function.family == "hinge"]
    others = [function for function in basis if function.family in {"line", "level", "missing"}]
    return others + hinges[::2]
