"""Cross-fitted AIPW (augmented inverse propensity weighting) scores.

A customer's AIPW score for an arm is a noisy but unbiased estimate of the potential outcome in
that arm. The scores are doubly robust (Chernozhukov and others 2018).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
lazy from sklearn.dummy import DummyRegressor
lazy from sklearn.ensemble import HistGradientBoostingClassifier

from steadylift.arrays import BoolArray, FloatArray, IntArray
from steadylift.experiment import Experiment
from steadylift.stats.encoding import encode_features, fit_encoding
from steadylift.stats.regression import make_logistic, make_ridge

# A customer lacks overlap if an arm's propensity is below this fraction of the arm's overall share.
# The threshold is relative, so that an unequal design such as 94:6 passes.
MIN_RELATIVE_PROPENSITY = 0.1
# The largest share of customers that may lack overlap before an estimate is refused.
MAX_NON_OVERLAP_SHARE = 0.02


@dataclass(frozen=True)
class AIPWScores:
    """AIPW scores and their components, with one row per customer.

    Attributes
    ----------
    by_arm : ndarray of shape (n_customers, n_arms)
        The score for each arm. Column 0 is the control.
    propensity : ndarray of shape (n_customers, n_arms)
        The propensities that weight the residuals.
    residual : ndarray of shape (n_customers,)
        The outcome minus its out-of-fold prediction for the assigned arm.
    has_overlap : ndarray of bool, shape (n_customers,)
        Whether the customer satisfies the overlap assumption for every arm.
    """

    by_arm: FloatArray
    propensity: FloatArray
    residual: FloatArray
    has_overlap: BoolArray

    @property
    def effect(self) -> FloatArray:
        """The score of the treatment effect: arm 1 minus the control."""
        return self.by_arm[:, 1] - self.by_arm[:, 0]

    def take(self, rows: IntArray) -> AIPWScores:
        """Return the scores at the row indices `rows`."""
        return AIPWScores(
            by_arm=self.by_arm[rows],
            propensity=self.propensity[rows],
            residual=self.residual[rows],
            has_overlap=self.has_overlap[rows],
        )


def compute_aipw_scores(
    experiment: Experiment,
    seed: int = 0,
    covariates: FloatArray | None = None,
    is_randomised: bool = False,
    fold: IntArray | None = None,
) -> AIPWScores:
    """Compute each customer's cross-fitted AIPW score for each arm.

    The score of customer i for arm a is (Chernozhukov and others 2018)::

        Γ[i, a] = m_a(x_i) + 1{A_i = a} (Y_i − m_a(x_i)) / e_a(x_i)

    The outcome model m_a is a ridge regression fitted on the other folds. The mean of column a
    estimates the mean outcome if every customer received arm a, provided that either m or the
    propensity e is correctly specified.

    Parameters
    ----------
    experiment : Experiment
        The customers, their arms and their outcomes. Its `propensity` is used if it has one.
    seed : int, default 0
        The seed of the fold assignment.
    covariates : ndarray of shape (n_customers, n_covariates), optional
        The numeric covariates to adjust for. By default, all the features, encoded.
    is_randomised : bool, default False
        Whether assignment was randomised. If so, an unknown propensity is the arm's share of the
        customer's stratum. Otherwise it is estimated by cross-fitting.
    fold : ndarray of int, shape (n_customers,), optional
        Each customer's fold. By default, five random folds, stratified by arm.

    Returns
    -------
    AIPWScores
        Its `by_arm`, of shape (n_customers, n_arms), is Γ. Its `effect`, of shape (n_customers,),
        is arm 1 minus the control, and its mean estimates the average treatment effect.

    Raises
    ------
    InputError
        If `covariates` is omitted and a categorical feature has more than 200 levels.

    Examples
    --------
    >>> import numpy as np
    >>> from steadylift import Experiment
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(400, 2))
    >>> treatment = rng.random(400) < 0.5
    >>> experiment = Experiment(X, treatment, X[:, 0] + 2 * treatment, propensity=0.5)
    >>> print(f"{compute_aipw_scores(experiment).effect.mean():.1f}")
    2.0
    """
    if covariates is None:
        return _compute_scores_from_features(
            experiment, seed, is_randomised=is_randomised, fold=fold
        )
    if fold is None:
        fold = experiment.assign_folds(seed)
    propensity, has_overlap = _resolve_propensity(
        experiment, covariates, fold, is_randomised=is_randomised
    )
    return cross_fit_aipw_scores(experiment, covariates, fold, propensity, has_overlap)


def _compute_scores_from_features(
    experiment: Experiment, seed: int, is_randomised: bool, fold: IntArray | None
) -> AIPWScores:
    """Adjust for all features, with rows sorted by key so that rounding ignores row order."""
    order = np.argsort(experiment.keys)
    sorted_experiment = experiment.take(order)
    features = sorted_experiment.features
    sorted_scores = compute_aipw_scores(
        sorted_experiment,
        seed=seed,
        covariates=encode_features(features, fit_encoding(features)).to_numpy(),
        is_randomised=is_randomised,
        fold=None if fold is None else fold[order],
    )
    return sorted_scores.take(np.argsort(order))


def _resolve_propensity(
    experiment: Experiment, covariates: FloatArray, fold: IntArray, is_randomised: bool
) -> tuple[FloatArray, BoolArray]:
    """Return the known, empirical or estimated propensities, and which customers have overlap."""
    arm = experiment.arm
    min_propensity = MIN_RELATIVE_PROPENSITY * np.bincount(arm) / len(arm)
    lower_bound: FloatArray | float = 0.0
    if experiment.propensity is not None:
        propensity = np.column_stack([1 - experiment.propensity, experiment.propensity])
    elif is_randomised:
        arm_shares = pd.crosstab(experiment.stratum, arm, normalize="index")
        propensity = arm_shares.loc[experiment.stratum].to_numpy()
    else:
        propensity = cross_fit_propensity(covariates, arm, fold)
        # Without clipping, one estimate near zero would dominate the inverse weights.
        lower_bound = min_propensity
    has_overlap = (propensity >= min_propensity).all(axis=1)
    return np.maximum(propensity, lower_bound), has_overlap


def cross_fit_aipw_scores(
    experiment: Experiment,
    covariates: FloatArray,
    fold: IntArray,
    propensity: FloatArray,
    has_overlap: BoolArray,
    is_observed: BoolArray | bool = True,
) -> AIPWScores:
    """Compute AIPW scores for a given `propensity`, of shape (n_customers, n_arms).

    The outcome models are fitted only on the rows where `is_observed` is true.
    """
    arm = experiment.arm
    outcome = 1.0 * experiment.outcome
    arm_count = propensity.shape[1]
    covariate_count = covariates.shape[1]
    model = make_ridge(penalty=covariate_count) if covariate_count else DummyRegressor()

    def predict_outcomes(is_train: BoolArray, is_test: BoolArray) -> FloatArray:
        test_covariates = covariates[is_test]
        predictions = []
        for arm_index in range(arm_count):
            rows = is_train & (arm == arm_index) & is_observed
            model.fit(covariates[rows], outcome[rows])
            predictions.append(model.predict(test_covariates))
        return np.column_stack(predictions)

    scores = _predict_out_of_fold(predict_outcomes, fold, arm_count)
    propensity = np.where(propensity > 0, propensity, 1)  # Avoids division by zero.
    assigned_cells = (np.arange(len(arm)), arm)
    residual = outcome - scores[assigned_cells]
    scores[assigned_cells] += residual / propensity[assigned_cells]
    return AIPWScores(
        by_arm=scores, propensity=propensity, residual=residual, has_overlap=has_overlap
    )


def cross_fit_propensity(features: FloatArray, arm: IntArray, fold: IntArray) -> FloatArray:
    """Estimate out-of-fold propensities, of shape (n_customers, n_arms).

    The candidates are logistic regression and gradient-boosted trees, which also detect nonlinear
    assignment and interactions. The one with the higher out-of-fold log-likelihood is used.
    """

    def predict_logistic(is_train: BoolArray, is_test: BoolArray) -> FloatArray:
        model = make_logistic().fit(features[is_train], arm[is_train])
        return model.predict_proba(features[is_test])

    def predict_boosting(is_train: BoolArray, is_test: BoolArray) -> FloatArray:
        model = HistGradientBoostingClassifier(
            learning_rate=0.2, max_iter=40, max_leaf_nodes=8, early_stopping=False, random_state=0
        )
        model.fit(features[is_train], arm[is_train])
        return model.predict_proba(features[is_test])

    def compute_log_likelihood(propensity: FloatArray) -> float:
        return np.log(propensity[np.arange(len(arm)), arm] + 1e-12).sum()

    arm_count = int(arm.max()) + 1
    logistic_propensity = _predict_out_of_fold(predict_logistic, fold, arm_count)
    boosting_propensity = _predict_out_of_fold(predict_boosting, fold, arm_count)
    return max(logistic_propensity, boosting_propensity, key=compute_log_likelihood)


def _predict_out_of_fold(
    fit_predict: Callable[[BoolArray, BoolArray], FloatArray], fold: IntArray, arm_count: int
) -> FloatArray:
    """Cross-fit: fill each fold's rows with the result of `fit_predict(is_train, is_test)`."""
    predictions = np.empty((len(fold), arm_count))
    for fold_index in np.unique(fold):
        is_test = fold == fold_index
        predictions[is_test] = fit_predict(~is_test, is_test)
    return predictions
