"""The outcome's noise: each row's precision, and the variation that binning would hide."""

from collections.abc import Sequence

import numpy as np
lazy from sklearn.linear_model import PoissonRegressor

from steadylift.arrays import FloatArray
from steadylift.learner.baseline import fit_additive_ridge
from steadylift.learner.basis import BinCodes
from steadylift.learner.hyperparameters import TUNING
from steadylift.learner.screening import BasisByColumn
from steadylift.learner.terms import compute_baseline_index

MIN_INDEX_STD = 1e-6


def compute_binary_precision(baseline: FloatArray, residual: FloatArray) -> FloatArray:
    """Return each row's inverse variance, relative to that of `residual`, from its rate."""
    relative_variance = baseline * (1 - baseline) / (residual.var() or 1.0)
    return _invert_variance(relative_variance, TUNING.binary_variance_floor)


def fit_precision(basis: BasisByColumn, codes: BinCodes, residual: FloatArray) -> FloatArray:
    """Return inverse variances with mean 1, from an additive model of the log absolute residual."""
    magnitude = np.abs(residual)
    if not np.ptp(magnitude):
        return np.ones(len(residual))
    magnitude = magnitude / magnitude.mean()
    tables, _ = fit_additive_ridge(basis, codes, np.log(magnitude + TUNING.log_residual_offset))
    index = compute_baseline_index(tables, codes)
    if index.std() < MIN_INDEX_STD:
        return np.ones(len(residual))
    # The offset flattens the index, so it is recalibrated against the mean absolute residual.
    design = (index - index.mean())[:, None]
    variance = PoissonRegressor(alpha=0).fit(design, magnitude).predict(design) ** 2
    precision = _invert_variance(variance / variance.mean(), TUNING.continuous_variance_floor)
    return precision / precision.mean()


def _invert_variance(relative_variance: FloatArray, floor: float) -> FloatArray:
    """Mix the variance with a constant, which bounds every weight by 1 / `floor`."""
    return 1 / (floor + (1 - floor) * relative_variance)


def predict_within_bins(deviations: Sequence[FloatArray], residual: FloatArray) -> FloatArray:
    """Regress `residual` on the features' deviations from their bins, where that is significant.

    The last bins of a heavy-tailed feature are wide. Left in the outcome, the variation within them
    would look like an effect in whichever arm holds the largest values.
    """
    threshold = TUNING.min_within_bin_z_squared * residual.var()
    significant = [row for row in deviations if (row @ residual) ** 2 > threshold * (row @ row)]
    if not significant:
        return np.zeros(len(residual))
    design = np.transpose(significant).astype(float)
    return design @ np.linalg.lstsq(design, residual)[0]
