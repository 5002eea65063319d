"""The X-, R- and DR-learners, and paper 1's tuned models, on data with known effects."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from steadylift import InputError, Settings, get_meta_learners
from steadylift.papers.tuning import PENALTIES, TunedModel

NAMES = ["X-learner", "R-learner", "DR-learner"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("is_propensity_known", [True, False])
def test_learner_recovers_linear_effect_under_confounding(name, is_propensity_known):
    rng = np.random.default_rng(0)
    features = pd.DataFrame({"x": rng.normal(size=3000), "plan": rng.choice(["a", "b"], 3000)})
    propensity = expit(features["x"] - 0.7)
    treatment = rng.random(3000) < propensity
    effect = 1 + features["x"] - 2 * (features["plan"] == "b")
    outcome = 2 * features["x"] + treatment * effect + rng.normal(0, 0.5, 3000)
    learner = get_meta_learners()[name]
    learner.fit(features, outcome, treatment, propensity if is_propensity_known else None)
    assert np.sqrt(np.mean((learner.predict(features) - effect) ** 2)) < 0.15


@pytest.mark.parametrize("name", NAMES)
def test_tuning_shrinks_absent_effect(name):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 40))
    treatment = rng.random(1000) < 0.5
    learner = get_meta_learners()[name].fit(X, rng.normal(size=1000), treatment, 0.5)
    assert learner.predict(X).std() < 0.15  # Least squares would give 0.4.


def test_boosting_finds_nonlinear_effect():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 1))
    treatment = rng.random(800) < 0.5
    effect = 1.0 * (np.abs(X[:, 0]) > 1)
    learner = get_meta_learners(Settings(base_learner="boosting"))["R-learner"]
    learner.fit(X, treatment * effect + rng.normal(0, 0.3, 800), treatment, 0.5)
    assert np.corrcoef(learner.predict(X), effect)[0, 1] > 0.9


def test_tiny_arm_is_refused():
    with pytest.raises(InputError, match="An arm has 2 customers"):
        get_meta_learners()["X-learner"].fit(np.eye(20), np.ones(20), np.arange(20) < 2)


@pytest.mark.parametrize("number", [2, 4])
def test_tuned_model_keeps_low_penalty_where_shrinkage_hurts(number):
    rng = np.random.default_rng(0)
    common, contrast = rng.normal(size=(2, 4000))
    X = np.column_stack([common, common + 0.2 * contrast])
    treatment = rng.random(4000) < 0.5
    outcome = rng.random(4000) < expit(2 * common * ~treatment + 3 * contrast * treatment)
    model = TunedModel(number).fit(X, outcome, treatment)
    assert model.penalty_ == min(PENALTIES)
    assert np.corrcoef(model.predict(X), contrast)[0, 1] > 0.4
