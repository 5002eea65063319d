"""A smooth baseline for a continuous outcome: kernel ridge regression in a learnt metric.

Sums of products fit a function of a sum of features badly, and the misfit adds noise and
confounding to the effect. A recursive feature machine (Radhakrishnan, Beaglehole, Pandit and Belkin
2024) stretches its kernel's metric along the directions in which the last fit was steepest, and
refits. It only reduces the residuals, so it is not stored and plays no part in prediction.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
lazy from sklearn.linear_model import RidgeCV

from steadylift.arrays import FloatArray
from steadylift.learner.hyperparameters import TUNING
from steadylift.learner.single_index import make_linear_design
from steadylift.learner.stepwise import StepwiseData
from steadylift.learner.terms import CHUNK_SIZE

PENALTIES = np.logspace(-3, 3, 13)
KERNEL_JITTER = 1e-6  # Centres may coincide.
AVERAGE_EFFECT_SCALE = 10  # A regressor so large is hardly penalised.


@dataclass(frozen=True)
class _KernelRidge:
    """A regression on a Matérn kernel, and on linear terms for the baseline and the effect."""

    metric: FloatArray  # (n_features, n_features). Distances are between rows of features @ metric.
    centres: FloatArray  # (n_centres, n_features), after the metric.
    centre_slopes: FloatArray  # (n_centres,)
    linear_slopes: FloatArray  # Of the columns of `_make_linear_terms`.
    intercept: float
    held_out_residual: FloatArray  # Leave-one-out, for each training row.
    own_influence: FloatArray  # What each training row adds to its own prediction.

    def predict(self, features: FloatArray, treatment: FloatArray) -> FloatArray:
        kernel = _compute_kernel(cdist(features @ self.metric, self.centres))
        linear_part = _make_linear_terms(features, treatment) @ self.linear_slopes
        return self.intercept + kernel @ self.centre_slopes + linear_part

    def compute_gradients(self, features: FloatArray) -> FloatArray:
        """Return the gradient of the baseline at each row, with the shape of `features`."""
        points = features @ self.metric
        distances = cdist(points, self.centres)
        weights = self.centre_slopes * (1 + distances) * np.exp(-distances) / 3
        gradients = weights @ self.centres - weights.sum(axis=1, keepdims=True) * points
        feature_count = features.shape[1]
        return gradients @ self.metric.T + self.linear_slopes[:feature_count] / feature_count**0.5


def fit_smooth_baseline(
    data: StepwiseData,
    propensity: FloatArray,
    baseline: FloatArray,
    ranked_columns: list[int],
    competing_residual: FloatArray,
) -> FloatArray | None:
    """Estimate m(x) by a weighted average of `baseline` and leave-one-out kernel predictions.

    `competing_residual` is another model's held-out residual, and NaN where it has none. If that
    model has the lower absolute error, the result is None.
    """
    columns = sorted(ranked_columns[: TUNING.max_smooth_columns])
    train = slice(TUNING.max_smooth_rows)  # The rows are in the order of a hash.
    design = make_linear_design(data.bins, data.codes[:, train], columns)
    features = design.evaluate(data.codes[:, train])
    scale = data.outcome[train].std()
    if not (features.size and scale and np.ptp(features, axis=0).any()):
        return None
    outcome = (data.outcome[train] - data.outcome.mean()) / scale
    precision = data.precision[train]
    model = _fit_in_learnt_metric(features, outcome, data.treatment[train], precision)
    excess_error = scale * np.abs(model.held_out_residual) - np.abs(competing_residual[train])
    if np.nansum(np.sqrt(precision) * excess_error) >= 0:
        return None

    prediction = np.empty(len(propensity))
    for start in range(0, len(propensity), CHUNK_SIZE):
        rows = slice(start, start + CHUNK_SIZE)
        prediction[rows] = model.predict(design.evaluate(data.codes[:, rows]), propensity[rows])
    prediction[train] -= model.own_influence
    return _stack_baselines(data, propensity, baseline, data.outcome.mean() + scale * prediction)


def _stack_baselines(
    data: StepwiseData, propensity: FloatArray, additive: FloatArray, smooth: FloatArray
) -> FloatArray:
    """Return the weighted average of two baselines that has the least squared error."""
    scale = data.outcome.std()
    change = smooth - additive
    design = np.array([change / scale, np.ones(len(change)), data.treatment - propensity])
    target = (data.outcome - additive) / scale
    root_precision = np.sqrt(data.precision)
    slopes, *_ = np.linalg.lstsq((root_precision * design).T, root_precision * target)
    return additive + np.clip(slopes[0], 0, 1) * change


def _fit_in_learnt_metric(
    features: FloatArray, outcome: FloatArray, treatment: FloatArray, precision: FloatArray
) -> _KernelRidge:
    """Refit in the metric of each fit's gradients. Return the fit with least held-out error."""
    models = []
    metric = np.eye(features.shape[1])
    for _ in range(TUNING.smooth_round_count):
        spread = np.sqrt((features @ metric).var(axis=0).sum())
        if not spread:  # The last fit was flat.
            break
        metric = metric * TUNING.kernel_spread / spread
        model = _fit_kernel_ridge(features, outcome, treatment, precision, metric)
        models.append(model)
        gradients = model.compute_gradients(features)
        _, singular_values, directions = np.linalg.svd(gradients, full_matrices=False)
        metric = directions.T * singular_values
    return min(models, key=lambda model: precision @ model.held_out_residual**2)


def _fit_kernel_ridge(
    features: FloatArray,
    outcome: FloatArray,
    treatment: FloatArray,
    precision: FloatArray,
    metric: FloatArray,
) -> _KernelRidge:
    """Fit by the Nyström method, in which the first rows are the kernel's centres."""
    points = features @ metric
    centres = points[: TUNING.kernel_centre_count]
    kernel = _compute_kernel(cdist(points, centres))
    centre_kernel = kernel[: len(centres)] + KERNEL_JITTER * np.eye(len(centres))
    whitening = np.linalg.inv(np.linalg.cholesky(centre_kernel)).T
    design = np.hstack([kernel @ whitening, _make_linear_terms(features, treatment)])
    # With a scoring method, `cv_results_` holds predictions rather than squared errors.
    ridge = RidgeCV(PENALTIES, scoring="neg_mean_squared_error", store_cv_results=True)
    ridge.fit(design, outcome, sample_weight=precision)
    held_out_prediction = ridge.cv_results_[:, list(PENALTIES).index(ridge.alpha_)]
    return _KernelRidge(
        metric=metric,
        centres=centres,
        centre_slopes=whitening @ ridge.coef_[: len(centres)],
        linear_slopes=ridge.coef_[len(centres) :],
        intercept=ridge.intercept_,
        held_out_residual=outcome - held_out_prediction,
        own_influence=ridge.predict(design) - held_out_prediction,
    )


def _compute_kernel(distances: FloatArray) -> FloatArray:
    """Return the Matérn kernel of smoothness 5/2."""
    return (1 + distances + distances**2 / 3) * np.exp(-distances)


def _make_linear_terms(features: FloatArray, treatment: FloatArray) -> FloatArray:
    """Return the regressors of a linear baseline, a linear effect and the average effect."""
    scaled = features / features.shape[1] ** 0.5
    contrast = treatment[:, None] - 0.5
    effect_terms = TUNING.linear_effect_scale * contrast * scaled
    return np.hstack([scaled, effect_terms, AVERAGE_EFFECT_SCALE * contrast])
