"""The X-, R- and DR-learners, which estimate the CATE with any scikit-learn regressor."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.preprocessing import StandardScaler
lazy from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor

from steadylift.arrays import BoolArray, FloatArray
from steadylift.errors import InputError
from steadylift.experiment import (
    MAX_MAGNITUDE,
    check_binary,
    check_features,
    check_numbers,
)
from steadylift.settings import Settings, check_settings
from steadylift.stats.aipw import cross_fit_propensity
from steadylift.stats.encoding import encode_features, fit_encoding
from steadylift.stats.learners import Label, Learner

FOLD_COUNT = 3  # Of both cross-fitting and tuning.
MIN_ARM_SIZE = 2 * FOLD_COUNT
RIDGE_PENALTIES = np.logspace(-1, 6, 15)
PROPENSITY_BOUNDS = (0.01, 0.99)  # They bound the inverse weights.


def get_meta_learners(settings: Settings | None = None) -> dict[Label, Learner]:
    """Return an X-learner, an R-learner and a DR-learner, unfitted.

    They are the methods of Künzel and others (2019), Nie and Wager (2021) and Kennedy (2023). Every
    regression inside them is tuned by cross-validation on the rows that it is fitted to.

    Parameters
    ----------
    settings : Settings, optional
        Its `base_learner` selects the regressor. "logistic", the default, gives ridge regression
        with a tuned penalty; "forest" a random forest with a tuned leaf size; and "boosting"
        gradient boosting with a tuned depth and number of trees.

    Returns
    -------
    dict of str to learner
        ``"X-learner"``, ``"R-learner"`` and ``"DR-learner"``. Each has
        ``fit(X, y, treatment, propensity=None)`` and ``predict(X)``, for a binary or continuous
        outcome. A propensity that is not given is estimated. To use another regressor, which must
        accept ``sample_weight``, call ``set_params(regressor=...)``.

    Raises
    ------
    InputError
        If `settings` is not a `Settings`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 2))
    >>> treatment = rng.random(2000) < 0.5
    >>> y = X[:, 0] + treatment * X[:, 1]
    >>> learner = get_meta_learners()["R-learner"].fit(X, y, treatment, propensity=0.5)
    >>> learner.predict([[0, 1], [0, -2]]).round(1).tolist()
    [1.0, -2.0]
    """
    settings = Settings() if settings is None else check_settings(settings)
    return {
        "X-learner": XLearner(make_tuned_regressor(settings.base_learner)),
        "R-learner": RLearner(make_tuned_regressor(settings.base_learner)),
        "DR-learner": DRLearner(make_tuned_regressor(settings.base_learner)),
    }


def make_tuned_regressor(base_learner: str) -> BaseEstimator:
    """Return a regressor that chooses its own regularisation by cross-validation."""
    if base_learner == "logistic":
        return RidgeCV(RIDGE_PENALTIES)  # By leave-one-out error, which has a closed form.
    grid: list[dict[str, list[int]]]
    if base_learner == "forest":
        regressor = RandomForestRegressor(30, max_features=0.3, random_state=0)
        grid = [{"min_samples_leaf": [10, 50, 200]}]
    else:
        regressor = HistGradientBoostingRegressor(early_stopping=False, random_state=0)
        grid = [{"max_depth": [1], "max_iter": [10, 40]}, {"max_depth": [3], "max_iter": [20, 80]}]
    folds = KFold(FOLD_COUNT, shuffle=True, random_state=0)
    return GridSearchCV(regressor, grid, scoring="neg_mean_squared_error", cv=folds)


@dataclass(frozen=True)
class _TrainingData:
    X: FloatArray  # Encoded and standardised.
    y: FloatArray
    is_treated: BoolArray
    propensity: FloatArray
    fold: np.ndarray


@dataclass(eq=False, repr=False)
class MetaLearner(BaseEstimator):
    """The validation and encoding that the three learners share."""

    regressor: BaseEstimator
    uses_propensity = True

    def fit(
        self, X: Any, y: ArrayLike, treatment: ArrayLike, propensity: ArrayLike | None = None
    ) -> Self:
        features = check_features(X, y, treatment)
        outcome = check_numbers("y", y, features, low=-MAX_MAGNITUDE, high=MAX_MAGNITUDE)
        is_treated = check_binary("treatment", treatment, features)
        smaller_arm_size = np.bincount(is_treated, minlength=2).min()
        if smaller_arm_size < MIN_ARM_SIZE:
            raise InputError(f"An arm has {smaller_arm_size} customers, and needs {MIN_ARM_SIZE}.")
        self.encoding_ = fit_encoding(features)
        self.scaler_ = StandardScaler()
        encoded = self.scaler_.fit_transform(encode_features(features, self.encoding_).to_numpy())

        fold = np.empty(len(features), dtype=np.intp)
        splitter = StratifiedKFold(FOLD_COUNT, shuffle=True, random_state=0)
        for fold_index, (_, rows) in enumerate(splitter.split(encoded, is_treated)):
            fold[rows] = fold_index
        if propensity is None:
            probability = cross_fit_propensity(encoded, is_treated.astype(np.intp), fold)[:, 1]
        else:
            probability = check_numbers("propensity", propensity, features, low=0, high=1)
        probability = probability.clip(*PROPENSITY_BOUNDS)
        self._fit_effect(_TrainingData(encoded, outcome, is_treated, probability, fold))
        return self

    def predict(self, X: Any) -> FloatArray:
        features = check_features(X)
        for column in self.encoding_:
            if column.feature not in features:
                raise InputError(f"X lacks the feature {column.feature!r}, which fit was given.")
        encoded = encode_features(features, self.encoding_).to_numpy()
        return self._predict_effect(self.scaler_.transform(encoded))

    def _fit_effect(self, data: _TrainingData) -> None:
        raise NotImplementedError

    def _predict_effect(self, X: FloatArray) -> FloatArray:
        return self.effect_model_.predict(X)

    def _fit_regressor(self, X: FloatArray, y: FloatArray, **fit_options: Any) -> BaseEstimator:
        return clone(self.regressor).fit(X, y, **fit_options)

    def _cross_fit_outcome(self, data: _TrainingData, is_used: BoolArray | bool) -> FloatArray:
        """Predict each fold's outcomes from the rows of the other folds where `is_used` is true."""
        predictions = np.empty(len(data.y))
        for fold_index in range(FOLD_COUNT):
            is_test = data.fold == fold_index
            is_train = ~is_test & is_used
            model = self._fit_regressor(data.X[is_train], data.y[is_train])
            predictions[is_test] = model.predict(data.X[is_test])
        return predictions


class XLearner(MetaLearner):
    """Imputes each customer's effect from the other arm's model, and regresses it on x."""

    def _fit_effect(self, data: _TrainingData) -> None:
        X_treated = data.X[data.is_treated]
        y_treated = data.y[data.is_treated]
        X_control = data.X[~data.is_treated]
        y_control = data.y[~data.is_treated]
        treated_effects = y_treated - self._fit_regressor(X_control, y_control).predict(X_treated)
        control_effects = self._fit_regressor(X_treated, y_treated).predict(X_control) - y_control
        self.treated_model_ = self._fit_regressor(X_treated, treated_effects)
        self.control_model_ = self._fit_regressor(X_control, control_effects)
        # New customers have no known propensity, so it is regressed on their features.
        self.propensity_model_ = RidgeCV(RIDGE_PENALTIES).fit(data.X, data.propensity)

    def _predict_effect(self, X: FloatArray) -> FloatArray:
        weight = self.propensity_model_.predict(X).clip(0, 1)
        return weight * self.control_model_.predict(X) + (1 - weight) * self.treated_model_.predict(
            X
        )


class RLearner(MetaLearner):
    """Minimises Σ ((Y − m(x)) − (T − e) τ(x))², where m is the mean outcome over both arms."""

    def _fit_effect(self, data: _TrainingData) -> None:
        outcome_residual = data.y - self._cross_fit_outcome(data, is_used=True)
        treatment_residual = data.is_treated - data.propensity
        weights = treatment_residual**2
        self.effect_model_ = self._fit_regressor(
            data.X, outcome_residual / treatment_residual, sample_weight=weights / weights.mean()
        )


class DRLearner(MetaLearner):
    """Regresses cross-fitted AIPW (doubly robust) scores on x."""

    def _fit_effect(self, data: _TrainingData) -> None:
        m1 = self._cross_fit_outcome(data, is_used=data.is_treated)
        m0 = self._cross_fit_outcome(data, is_used=~data.is_treated)
        residual = data.y - np.where(data.is_treated, m1, m0)
        weights = (data.is_treated - data.propensity) / (data.propensity * (1 - data.propensity))
        self.effect_model_ = self._fit_regressor(data.X, m1 - m0 + weights * residual)
