"""SteadyUplift as a scikit-learn estimator."""

import json
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from steadylift.arrays import BoolArray, FloatArray, IntArray
from steadylift.errors import InputError, NoOverlapError
from steadylift.experiment import (
    MAX_MAGNITUDE,
    Experiment,
    check_binary,
    check_features,
    check_numbers,
    check_propensity,
)
from steadylift.hashing import hash_rows
from steadylift.io.tables import to_data_frame
from steadylift.learner.basis import (
    FINE_TAIL_QUANTILES,
    UNIFORM_QUANTILES,
    BinCodes,
    Bins,
    bin_features,
    supports_surface,
)
from steadylift.learner.contributions import compute_shapley_values
from steadylift.learner.r_learner import fit_effect, is_binary_outcome
from steadylift.learner.terms import EffectModel
from steadylift.sampling import assign_folds
from steadylift.stats.aipw import compute_aipw_scores, cross_fit_propensity
from steadylift.stats.balance import find_arm_predictors

FORMAT_VERSION = 3
MIN_ARM_SIZE = 10
# Overlap fails if the propensity leaves less than this fraction of the treatment's variance.
MIN_UNEXPLAINED_TREATMENT_VARIANCE = 0.05
MAX_PROPENSITY_LEVELS = 20  # Of a categorical feature, that the propensity model one-hot encodes.
OUTCOME_HASH_DECIMALS = 9


class SteadyUplift(BaseEstimator):
    """Estimate the conditional average treatment effect (CATE), with no tuning.

    An R-learner (Nie and Wager 2021) whose effect is a sparse sum of simple terms, averaged over
    the posterior of a sum of single effects (SuSiE; Wang et al. 2020). Without evidence of
    heterogeneity, every prediction is near the average effect. For a continuous outcome with a
    strong signal, MARS-style stepwise selection (Friedman 1991) first fits the large terms,
    which are kept as far as held-out rows confirm them.

    Parameters
    ----------
    random_state : int or RandomState, optional
        The seed of the cross-fitting folds, used only when propensities are estimated. The rest of
        the fit is deterministic, and does not depend on the order of the rows.

    Attributes
    ----------
    terms_ : DataFrame
        Each ``term`` with its ``coefficient`` and its posterior inclusion ``weight``, in descending
        order of weight.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the features in training.
    n_features_in_ : int
        The number of features in training.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"plan": rng.choice(["basic", "plus"], 1000)})
    >>> treatment = rng.random(1000) < 0.5
    >>> y = 2 * treatment * (X["plan"] == "plus") + rng.normal(1, 0.5, 1000)
    >>> model = SteadyUplift().fit(X, y, treatment)
    >>> [round(effect) for effect in model.predict(pd.DataFrame({"plan": ["basic", "plus"]}))]
    [0, 2]
    """

    # With scikit-learn's metadata routing enabled, these are requested by default.
    __metadata_request__fit: ClassVar = {
        "treatment": True,
        "propensity": True,
        "check_input": UNUSED,
    }
    __metadata_request__score: ClassVar = {"treatment": True, "propensity": True}

    def __init__(self, random_state: int | np.random.RandomState | None = None) -> None:
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        treatment: ArrayLike,
        propensity: ArrayLike | str | None = None,
        check_input: bool = True,
    ) -> Self:
        """Fit the effect of the treatment on the outcome.

        Parameters
        ----------
        X : data frame or array of shape (n_rows, n_features)
            The features, from any data frame library: numbers, text, dates and missing values.
        y : array-like of shape (n_rows,)
            The outcome, binary (0 or 1) or continuous.
        treatment : array-like of shape (n_rows,)
            1 for treated and 0 for control, in any ratio.
        propensity : float, array-like of shape (n_rows,) or "estimate", optional
            Each row's probability of treatment. By default it is the treated fraction, unless a
            feature predicts the arm. Then it is estimated by cross-fitting.
        check_input : bool, default True
            If False, skip the checks of arm size, propensity and overlap. That suits a subset of a
            pilot that was checked as a whole, or a cluster-randomised pilot.

        Returns
        -------
        SteadyUplift
            This estimator, fitted.

        Raises
        ------
        InputError
            If an argument is invalid, or an arm has fewer than 10 rows.
        NoOverlapError
            If the features almost determine the treatment.
        """
        if y is None:
            # scikit-learn's estimator checks match this wording.
            raise InputError("SteadyUplift requires y to be passed, but the target y is None.")
        features = check_features(X, y, treatment, propensity)
        outcome = check_numbers("y", y, features, -MAX_MAGNITUDE, MAX_MAGNITUDE)
        is_treated = check_binary("treatment", treatment, features)
        if check_input:
            _check_arm_sizes(is_treated)
        is_binary = is_binary_outcome(outcome)
        quantiles = UNIFORM_QUANTILES if is_binary else FINE_TAIL_QUANTILES
        bins, codes = bin_features(features, quantiles)
        known_propensity = _parse_propensity(propensity, features)
        if check_input and known_propensity is not None:
            check_propensity(known_propensity, is_treated, features)

        deviations = [
            column.compute_deviations(features[column.feature])
            for column in bins
            if not is_binary and supports_surface(column)
        ]
        order = _compute_canonical_order(codes, outcome, is_treated, known_propensity, deviations)
        deviations = [row[order] for row in deviations]
        codes = codes.take(order, axis=1)
        outcome = outcome[order]
        arm = is_treated[order].astype(int)
        if known_propensity is not None:
            propensities = known_propensity[order]
        elif propensity is not None or _has_arm_predictors(bins, codes, arm):
            propensities = _estimate_propensity(bins, codes, arm, self._draw_seed())
        else:
            propensities = np.full(len(arm), arm.mean())
        if check_input:
            _check_overlap(arm, propensities)
        model = fit_effect(bins, codes, outcome, arm.astype(float), propensities, deviations)
        return self._set_model(model)

    def predict(self, X: Any) -> FloatArray:
        """Predict each row's treatment effect.

        Parameters
        ----------
        X : data frame or array of shape (n_rows, n_features)
            A data frame's columns are matched by name, and an array's by position.

        Returns
        -------
        ndarray of shape (n_rows,)
            The CATE, in the outcome's units. For a binary outcome it is from −1 to 1.

        Raises
        ------
        InputError
            If a feature is absent, or a numeric feature cannot be parsed.
        """
        features = self._align_features(X)
        effect, _ = self.model_.predict(features)
        return effect

    def contributions(self, X: Any) -> pd.DataFrame:
        """Decompose each predicted effect into a part for each feature.

        The parts are exact Shapley values over the features and the fitted baseline, against
        independent draws from their training distributions. The baseline's value is then divided
        among the features in proportion to their parts in it, which is an approximation.

        Parameters
        ----------
        X : data frame or array of shape (n_rows, n_features)
            As for ``predict``.

        Returns
        -------
        DataFrame of shape (n_rows, 1 + n_features)
            The common base value in ``(start)``, then a column for each feature. Each row sums to
            its prediction.
        """
        features = self._align_features(X)
        base_value, values = compute_shapley_values(self.model_, self.model_.encode(features))
        table = pd.DataFrame(values.T, index=features.index, columns=list(self.feature_names_in_))
        table.insert(0, "(start)", base_value, allow_duplicates=True)
        return table

    def score(
        self, X: Any, y: ArrayLike, treatment: ArrayLike, propensity: ArrayLike | None = None
    ) -> float:
        """Return the negative mean squared error against AIPW (doubly robust) scores.

        Use held-out rows. The AIPW scores come from these rows alone, so two models' results differ
        by the difference in their true mean squared errors, apart from noise.

        Parameters
        ----------
        X : data frame or array of shape (n_rows, n_features)
            The features.
        y : array-like of shape (n_rows,)
            The outcome.
        treatment : array-like of shape (n_rows,)
            1 for treated and 0 for control.
        propensity : float or array-like of shape (n_rows,), optional
            Each row's probability of treatment, if it is known.

        Returns
        -------
        float
            Higher is better.
        """
        trial = Experiment(check_features(X, y, treatment), treatment, y, propensity=propensity)
        is_randomised = not find_arm_predictors(trial.features, trial.arm, trial.stratum)
        aipw_scores = compute_aipw_scores(trial, is_randomised=is_randomised).effect
        return -float(np.mean((aipw_scores - self.predict(X)) ** 2))

    @property
    def terms_(self) -> pd.DataFrame:
        table = pd.DataFrame(
            {
                "term": [term.name for term in self.model_.terms],
                "coefficient": self.model_.coefficients,
                "weight": self.model_.inclusion,
            }
        )
        return table.sort_values("weight", ascending=False, kind="stable", ignore_index=True)

    def to_json(self) -> str:
        """Serialise the fitted estimator.

        Returns
        -------
        str
            JSON for ``from_json``. It holds numbers and names, and no code.
        """
        check_is_fitted(self)
        seed = None if isinstance(self.random_state, np.random.RandomState) else self.random_state
        header = {"format_version": FORMAT_VERSION, "random_state": seed}
        return json.dumps(header | self.model_.to_dict(), allow_nan=False, default=int)

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Load a serialised estimator.

        Parameters
        ----------
        text : str
            The result of ``to_json``.

        Returns
        -------
        SteadyUplift
            A fitted estimator with exactly the same predictions.

        Raises
        ------
        InputError
            If ``text`` is not a serialised estimator, or has an unknown format version.
        """
        try:
            stored = json.loads(text)
            version = stored["format_version"]
            if version in range(1, FORMAT_VERSION + 1):
                return cls(stored["random_state"])._set_model(EffectModel.from_dict(stored))
        except (ValueError, TypeError, LookupError) as error:
            raise InputError(
                f"text is not a saved SteadyUplift ({error!r}). Pass the result of to_json()."
            ) from error
        raise InputError(f"This learner has format {version}. Upgrade Steadylift to read it.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.input_tags.sparse = True
        return tags

    def _draw_seed(self) -> int:
        if isinstance(self.random_state, np.random.RandomState):
            return int(self.random_state.randint(2**31))
        return self.random_state or 0

    def _align_features(self, X: Any) -> pd.DataFrame:
        """Return `X` as a data frame that has every training feature under its name."""
        check_is_fitted(self)
        features = to_data_frame(X)
        names = list(self.feature_names_in_)
        if isinstance(features.columns, pd.RangeIndex):
            if features.shape[1] != len(names):
                raise InputError(
                    f"X has {features.shape[1]} features, but SteadyUplift is expecting "
                    f"{len(names)} features as input. Reshape your data, or name its columns."
                )
            features = features.set_axis(names, axis="columns")
        features = features.rename(columns=str)
        missing_names = [name for name in names if name not in features]
        if missing_names:
            raise InputError(f"X lacks the features {missing_names}. Pass every training column.")
        return features

    def _set_model(self, model: EffectModel) -> Self:
        self.model_ = model
        self.feature_names_in_ = np.array([bins.feature for bins in model.bins[:-1]], dtype=object)
        self.n_features_in_ = len(self.feature_names_in_)
        return self


def _check_arm_sizes(is_treated: BoolArray) -> None:
    treated_count = is_treated.sum()
    control_count = (~is_treated).sum()
    if min(treated_count, control_count) < MIN_ARM_SIZE:
        raise InputError(
            f"Each arm needs at least {MIN_ARM_SIZE} customers, but treatment has "
            f"{treated_count:,} treated and {control_count:,} controls."
        )


def _check_overlap(arm: IntArray, propensity: FloatArray) -> None:
    unexplained_variance = np.mean((arm - propensity) ** 2)
    is_predictable = unexplained_variance < MIN_UNEXPLAINED_TREATMENT_VARIANCE * arm.var()
    if is_predictable or not np.any(propensity * (1 - propensity)):
        raise NoOverlapError(
            "The arms do not overlap: the features almost determine the treatment, so the effect "
            "is not identified. Remove any column that reveals the arm."
        )


def _parse_propensity(
    propensity: ArrayLike | str | None, features: pd.DataFrame
) -> FloatArray | None:
    """Return the known propensities, or None if `propensity` is None or "estimate"."""
    if isinstance(propensity, str):
        if propensity != "estimate":
            raise InputError(f'propensity must be numbers or "estimate", not {propensity!r}.')
        return None
    if propensity is None:
        return None
    return check_numbers("propensity", propensity, features, 0, 1)


def _compute_canonical_order(
    codes: BinCodes,
    outcome: FloatArray,
    is_treated: BoolArray,
    propensity: FloatArray | None,
    deviations: list[FloatArray],
) -> IntArray:
    """Order the rows by a hash of their content, so that even rounding ignores the input order."""
    unitless_outcome = (outcome / (np.abs(outcome).max() or 1)).round(OUTCOME_HASH_DECIMALS)
    rows = pd.DataFrame(codes.T).assign(
        outcome=unitless_outcome, treated=is_treated, known=propensity
    )
    return np.lexsort([*deviations[:1], outcome, hash_rows(rows)])


def _has_arm_predictors(bins: list[Bins], codes: BinCodes, arm: IntArray) -> bool:
    """Return whether the balance test finds a binned feature that predicts the arm."""
    columns = {
        column.feature: pd.Categorical(row) if column.cuts is None else row.astype(np.float32)
        for column, row in zip(bins, codes, strict=True)
    }
    strata = np.zeros_like(arm)
    return bool(find_arm_predictors(pd.DataFrame(columns, copy=False), arm, strata))


def _estimate_propensity(bins: list[Bins], codes: BinCodes, arm: IntArray, seed: int) -> FloatArray:
    """Cross-fit the propensity on numeric features' bin indexes and one-hot categories."""
    regressors = []
    for column, row in zip(bins, codes, strict=True):
        if column.cuts is None:
            regressors.append(row == np.unique(row)[:MAX_PROPENSITY_LEVELS, None])
        else:
            regressors.append(row[None])
    folds = assign_folds(np.arange(len(arm), dtype=np.uint64), seed, arm)
    return cross_fit_propensity(np.vstack(regressors).T.astype(float), arm, folds)[:, 1]
