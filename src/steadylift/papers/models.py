"""Paper 1, section 3.2: the seven models of Table 1.

Each has `fit(X, y, treatment)` and `predict(X)`, which returns a ranking score. For all but
Model 1 the score is signed: a positive score predicts a positive treatment effect.
"""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator
lazy from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
lazy from sklearn.tree import DecisionTreeClassifier

from steadylift.arrays import FloatArray
from steadylift.papers.specifications import CORRECTED, Y_STAR_FEATURES, Specification
from steadylift.stats.learners import Label, Learner
from steadylift.stats.regression import make_logistic, to_float_array

MIN_LEAF_SIZE = 50
# At scikit-learn's default tolerance, one target set in 70 gains or loses a customer.
SOLVER_TOLERANCE = 1e-5
COVARIANCE_RIDGE = 1e-9


def make_paper_models(
    base_learner: str, penalty: float, tree_depth: int, specification: Specification = CORRECTED
) -> dict[Label, Learner]:
    """Return the unfitted models by number. Models 1 to 5 use the base learner (section 4.4)."""
    base_classifier = make_base_classifier(base_learner, penalty)
    class_weight = "balanced" if specification.balanced else None
    weighted_classifier = deepcopy(base_classifier).set_params(class_weight=class_weight)
    tree = DecisionTreeClassifier(max_depth=tree_depth, min_samples_leaf=MIN_LEAF_SIZE)
    features = Y_STAR_FEATURES if specification.fewer_features else None
    uses_propensity = specification.propensity_weights
    return {
        1: Traditional(weighted_classifier),
        2: TwoModels(weighted_classifier),
        3: TreatmentIndicator(weighted_classifier),
        4: FourQuadrants(weighted_classifier, uses_propensity),
        5: TransformedOutcome(base_classifier, uses_propensity, features),
        6: TransformedOutcome(WeightedDiscriminant(), uses_propensity, features),
        7: TransformedOutcome(tree, uses_propensity, features),
    }


def make_base_classifier(name: str, penalty: float) -> BaseEstimator:
    """Return a "logistic" (the paper's), "forest" or "boosting" classifier.

    `penalty` applies only to "logistic".
    """
    if name == "logistic":
        return make_logistic(penalty, SOLVER_TOLERANCE)
    if name == "forest":
        return RandomForestClassifier(
            n_estimators=60, min_samples_leaf=MIN_LEAF_SIZE, max_features=0.3
        )
    return HistGradientBoostingClassifier(
        max_iter=40, max_depth=3, min_samples_leaf=MIN_LEAF_SIZE, early_stopping=False
    )


class WeightedDiscriminant(BaseEstimator):
    """Two-class linear discriminant analysis (LDA) with sample weights.

    It is the classifier of paper 1's Model 6. scikit-learn's LDA takes no sample weights.

    Attributes
    ----------
    coef_ : ndarray of float, shape (n_features,)
        The coefficients of the log-odds of class 1.
    intercept_ : float
        The intercept of the log-odds.

    Examples
    --------
    >>> X = np.array([[0.0], [2.0], [1.0], [3.0]])
    >>> model = WeightedDiscriminant().fit(X, [0, 0, 1, 1])
    >>> model.predict_proba(np.array([[1.5], [2.5]]))[:, 1].round(2)
    array([0.5 , 0.73])
    """

    def fit(self, X: FloatArray, y: ArrayLike, sample_weight: FloatArray | None = None) -> Self:
        """Estimate the weighted class means, class priors and pooled covariance.

        Parameters
        ----------
        X : ndarray of float, shape (n_samples, n_features)
            The features.
        y : array-like of int, shape (n_samples,)
            The class labels, 0 or 1.
        sample_weight : ndarray of float, shape (n_samples,), optional
            The weight of each row. By default, all are equal.

        Returns
        -------
        WeightedDiscriminant
            The fitted estimator.
        """
        labels = np.asarray(y)
        weights = np.ones(len(X)) if sample_weight is None else sample_weight
        # An infinite scale gives a constant feature a coefficient of zero.
        scale = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
        X_scaled = X / scale
        weights_by_class = np.array([weights * (labels == 0), weights * (labels == 1)])
        class_totals = weights_by_class.sum(axis=1)
        class_means = weights_by_class @ X_scaled / class_totals[:, None]
        residuals = X_scaled - class_means[labels]
        covariance = (weights * residuals.T) @ residuals / class_totals.sum()
        # One-hot columns sum to one, so the covariance is singular without a ridge.
        covariance += COVARIANCE_RIDGE * np.eye(len(scale))
        slopes = np.linalg.solve(covariance, class_means[1] - class_means[0])
        prior_log_odds = np.log(class_totals[1] / class_totals[0])
        self.coef_ = slopes / scale
        self.intercept_ = prior_log_odds - slopes @ class_means.mean(axis=0)
        return self

    def predict_proba(self, X: FloatArray) -> FloatArray:
        """Predict the posterior probability of each class.

        Parameters
        ----------
        X : ndarray of float, shape (n_samples, n_features)
            The features.

        Returns
        -------
        ndarray of float, shape (n_samples, 2)
            The probabilities of class 0 and class 1.
        """
        probability = expit(X @ self.coef_ + self.intercept_)
        return np.column_stack([1 - probability, probability])


@dataclass(eq=False, repr=False)
class UpliftModel(BaseEstimator):
    """Base class of the models, each of which fits copies of a scikit-learn classifier."""

    classifier: BaseEstimator
    needs_numbers = True

    def fit_classifier(
        self, X: ArrayLike, labels: ArrayLike, sample_weight: FloatArray | None = None
    ) -> BaseEstimator:
        """Return a fitted copy of `classifier`."""
        classifier = deepcopy(self.classifier)
        labels = np.asarray(labels, dtype=int)
        return classifier.fit(to_float_array(X), labels, sample_weight=sample_weight)


class Traditional(UpliftModel):
    """Model 1, a response model: the probability of being a treated responder."""

    estimates_uplift = False

    def fit(self, X: ArrayLike, y: ArrayLike, treatment: ArrayLike) -> Self:
        self.model_ = self.fit_classifier(X, np.logical_and(treatment, y))
        return self

    def predict(self, X: ArrayLike) -> FloatArray:
        return predict_positive_class(self.model_, X)  # eq. 6


class TwoModels(UpliftModel):
    """Model 2, the T-learner (Künzel and others 2019): one classifier for each arm."""

    def fit(self, X: ArrayLike, y: ArrayLike, treatment: ArrayLike) -> Self:
        X = to_float_array(X)
        y = np.asarray(y)
        is_treated = np.asarray(treatment, bool)
        self.treated_ = self.fit_classifier(X[is_treated], y[is_treated])  # eq. 7
        self.control_ = self.fit_classifier(X[~is_treated], y[~is_treated])
        return self

    def predict(self, X: ArrayLike) -> FloatArray:
        p1 = predict_positive_class(self.treated_, X)
        p0 = predict_positive_class(self.control_, X)
        return p1 - p0  # eq. 8


class TreatmentIndicator(UpliftModel):
    """Model 3, the S-learner (Künzel and others 2019): one classifier g(x, t) for both arms."""

    def fit(self, X: ArrayLike, y: ArrayLike, treatment: ArrayLike) -> Self:
        self.model_ = self.fit_classifier(np.column_stack([to_float_array(X), treatment]), y)
        return self

    def predict(self, X: ArrayLike) -> FloatArray:
        return self._predict_outcome(X, arm=1) - self._predict_outcome(X, arm=0)  # eq. 9

    def _predict_outcome(self, X: ArrayLike, arm: int) -> FloatArray:
        X_with_arm = np.insert(to_float_array(X), np.shape(X)[1], arm, axis=1)
        return predict_positive_class(self.model_, X_with_arm)


def compute_overlap_weights(
    treatment: ArrayLike, propensity: ArrayLike | None
) -> FloatArray | None:
    """Compute weights that balance the arms at every x (Li, Morgan and Zaslavsky 2018).

    They are 2 (1 − e) for treated rows and 2 e for controls, where the propensity e defaults to
    the treated share. At e = 0.5 every weight is 1, and the result is None.
    """
    is_treated = np.asarray(treatment, bool)
    propensity = np.asarray(is_treated.mean() if propensity is None else propensity)
    if np.all(propensity == 0.5):
        return None
    return 2 * np.where(is_treated, 1 - propensity, propensity)


@dataclass(eq=False, repr=False)
class FourQuadrants(UpliftModel):
    """Model 4: one classifier of four classes, treated or control by responder or non-responder."""

    uses_propensity: bool = True  # Equation 10 holds only for balanced arms.

    def fit(
        self, X: ArrayLike, y: ArrayLike, treatment: ArrayLike, propensity: ArrayLike | None = None
    ) -> Self:
        weights = compute_overlap_weights(treatment, propensity) if self.uses_propensity else None
        quadrants = 2 * np.asarray(treatment, int) + np.asarray(y, int)
        self.model_ = self.fit_classifier(X, quadrants, weights)
        return self

    def predict(self, X: ArrayLike) -> FloatArray:
        # A class that is absent from the training rows has probability zero.
        probabilities = np.zeros((4, np.shape(X)[0]))
        probabilities[self.model_.classes_] = self.model_.predict_proba(to_float_array(X)).T
        # The paper's notation: control or treated, then non-responder or responder.
        q_cn, q_cr, q_tn, q_tr = probabilities
        return (q_tr + q_cn) - (q_cr + q_tn)  # eq. 10, with its misprint corrected by eq. 11


@dataclass(eq=False, repr=False)
class TransformedOutcome(UpliftModel):
    """Models 5 to 7: one classifier of Y*, which is 1 when the outcome equals the treatment."""

    uses_propensity: bool = True  # Equation 13 holds only for balanced arms.
    features: tuple[str, ...] | None = None  # The features to use. None means all.

    def fit(
        self, X: ArrayLike, y: ArrayLike, treatment: ArrayLike, propensity: ArrayLike | None = None
    ) -> Self:
        weights = compute_overlap_weights(treatment, propensity) if self.uses_propensity else None
        y_star = np.asarray(y) == np.asarray(treatment)  # eq. 12
        self.model_ = self.fit_classifier(self._select_features(X), y_star, weights)
        return self

    def predict(self, X: ArrayLike) -> FloatArray:
        probability = predict_positive_class(self.model_, self._select_features(X))
        return 2 * probability - 1  # eq. 13, solved for τ

    def _select_features(self, X: Any) -> ArrayLike:
        if self.features is None:
            return X
        # A one-hot column, such as "contract = One year", has its feature's name as a prefix.
        is_selected = [name.startswith(self.features) for name in X.columns]
        return to_float_array(X)[:, is_selected]


def predict_positive_class(classifier: BaseEstimator, X: ArrayLike) -> FloatArray:
    return classifier.predict_proba(to_float_array(X))[:, 1]
