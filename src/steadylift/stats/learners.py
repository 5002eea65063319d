"""The protocol of an uplift learner, its validation and seeded cloning."""

import inspect
from collections.abc import Mapping
from typing import Any, Protocol

lazy from sklearn.base import clone

from steadylift.errors import InputError

type Label = int | str


class Learner(Protocol):
    """A model that scores customers. Those with higher scores are contacted first.

    Three optional attributes describe it:

    - `estimates_uplift = False` marks a baseline whose scores are not CATE estimates.
    - `needs_numbers = True` requests encoded features, without text or missing values.
    - `uses_propensity = True` makes `fit` receive the keyword `propensity` too.
    """

    def fit(self, X: Any, y: Any, treatment: Any) -> Any: ...

    def predict(self, X: Any) -> Any: ...


def clone_with_seed(learner: Learner, seed: int) -> Learner:
    """Return an unfitted clone in which every unset `random_state`, at any depth, is `seed`."""
    model = clone(learner, safe=False)
    if hasattr(model, "get_params"):
        seeds = {
            name: seed
            for name, value in model.get_params().items()
            if name.endswith("random_state") and value is None
        }
        model.set_params(**seeds)
    return model


def fit_learner(learner: Any, X: Any, y: Any, treatment: Any, propensity: Any) -> Any:
    """Fit and return `learner`, which receives `propensity` only if it sets `uses_propensity`."""
    options = {"propensity": propensity} if getattr(learner, "uses_propensity", False) else {}
    learner.fit(X, y, treatment=treatment, **options)
    return learner


def check_learners(learners: Mapping[Label, Learner]) -> None:
    """Raise `InputError` unless every value is an instance that implements `Learner`."""
    for label, learner in learners.items():
        if isinstance(learner, type) or not _implements_learner(learner):
            raise InputError(
                f"Learner {label!r} must be an object with fit(X, y, treatment=t) and predict(X)."
            )


def _implements_learner(learner: Learner) -> bool:
    try:
        inspect.signature(learner.fit).bind("X", "y", treatment="t")
    except AttributeError, TypeError:
        return False
    return hasattr(learner, "predict")
