"""Paper 1's models with a tuned ridge penalty, which the paper leaves at its default."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from steadylift.arrays import BoolArray, FloatArray, IntArray, divide_or_nan
from steadylift.papers.models import make_paper_models
from steadylift.stats.learners import Label, Learner, fit_learner
from steadylift.stats.regression import make_ridge, to_float_array

PENALTIES = (10.0, 300.0, 10_000.0)
FOLD_COUNT = 2
TUNED_MODELS = (2, 4)  # The T-learner, and the paper's winner.


def make_tuned_models() -> dict[Label, Learner]:
    return {f"Model {number}, tuned": TunedModel(number) for number in TUNED_MODELS}


@dataclass(eq=False, repr=False)
class TunedModel(BaseEstimator):
    """A model on logistic regression, whose penalty is chosen by cross-validation.

    The criterion is the correlation of the held-out scores with noisy unbiased estimates of the
    effect. It ignores the scores' scale, as a ranking does.
    """

    number: int
    needs_numbers = True
    uses_propensity = True

    def fit(
        self, X: ArrayLike, y: ArrayLike, treatment: ArrayLike, propensity: ArrayLike | None = None
    ) -> Self:
        features = to_float_array(X)
        outcome = np.asarray(y, int)
        is_treated = np.asarray(treatment, bool)
        probability = np.full(len(outcome), is_treated.mean() if propensity is None else propensity)

        def fit_model(penalty: float, rows: BoolArray | slice) -> Any:
            model = make_paper_models("logistic", penalty, tree_depth=1)[self.number]
            return fit_learner(
                model, features[rows], outcome[rows], is_treated[rows], probability[rows]
            )

        baseline = make_ridge(features.shape[1]).fit(features, outcome).predict(features)
        weights = (is_treated - probability) / (probability * (1 - probability))
        effects = weights * (outcome - baseline)
        fold = _assign_folds(2 * is_treated + outcome)

        def compute_correlation(penalty: float) -> float:
            """Return the held-out correlation, up to a factor that no penalty changes."""
            scores = np.empty(len(outcome))
            for fold_index in range(FOLD_COUNT):
                is_test = fold == fold_index
                fold_scores = fit_model(penalty, ~is_test).predict(features[is_test])
                scores[is_test] = fold_scores - fold_scores.mean()
            return float(np.nan_to_num(divide_or_nan(scores @ effects, scores.std())))

        self.penalty_ = max(PENALTIES, key=compute_correlation)
        self.model_ = fit_model(self.penalty_, slice(None))
        return self

    def predict(self, X: ArrayLike) -> FloatArray:
        return self.model_.predict(X)


def _assign_folds(quadrant: IntArray) -> IntArray:
    """Alternate the folds within each combination of treatment and outcome."""
    return np.argsort(np.argsort(quadrant, kind="stable")) % FOLD_COUNT
