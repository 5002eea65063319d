"""Unbalanced arms, and the input types that the metrics accept."""

import numpy as np
import pandas as pd
import pytest

from steadylift import (
    Experiment,
    InputError,
    Settings,
    paper_learners,
    revise_list,
    run_study,
    value_of_list,
)
from steadylift.papers import RECONSTRUCTED, compute_ranking_metrics, observed_uplift, qini_curve

import samples

TREATMENT = [1, 0, 1, 1, 0, 0, 1, 0]
OUTCOME = [1, 1, 1, 1, 1, 0, 0, 0]
FEATURES = pd.DataFrame(np.random.default_rng(0).normal(size=(8000, 2)), columns=["x", "z"])
SETTINGS = Settings(n_seeds=3, workers=1)


@pytest.mark.parametrize("convert", [list, np.array, np.float32, pd.Series, np.bool_])
def test_metrics_accept_any_binary_type(convert):
    assert observed_uplift(convert(TREATMENT), convert(OUTCOME)) == 0.25
    curve = qini_curve(convert(TREATMENT), convert(OUTCOME))
    assert curve[2:] == pytest.approx([0, 0, 0, 0, 0.25, 1 / 12, 0.25])


@pytest.mark.parametrize(
    ("treatment", "outcome", "message"),
    [
        ([1, 2], [1, 0], "treatment must hold only 0 and 1"),
        ([1, 0], [1, np.nan], "outcome must hold only 0 and 1"),
        ([1, 0], [1], "outcome needs one value"),
        (pd.Series([1, 0]), pd.Series([1, 0], [1, 0]), "different indexes"),
    ],
)
def test_metrics_reject_invalid_input(treatment, outcome, message):
    for metric in (observed_uplift, qini_curve):
        with pytest.raises(InputError, match=message):
            metric(treatment, outcome)


@pytest.mark.parametrize("is_declared", [True, False])
@pytest.mark.parametrize("treated_share", [0.85, 0.2])
def test_uplift_models_are_profitable_with_unbalanced_arms(treated_share, is_declared):
    propensity = treated_share if is_declared else None
    effect = 0.2 * (FEATURES["x"] < -0.5).to_numpy()

    def simulate_trial(seed):
        rng = np.random.default_rng(seed)
        treated = rng.random(8000) < treated_share
        stayed = rng.random(8000) < 0.55 + 0.25 * np.tanh(FEATURES["x"]) + treated * effect
        return Experiment(FEATURES, treated, stayed, effect, propensity)

    revenue = run_study(SETTINGS, {"trial": simulate_trial}).summary("trial")["mean_ir"]
    assert (revenue[[4, 5, 6, 7]] > 0.4 * revenue[2]).all()
    assert revenue[2] > 0


@pytest.mark.parametrize("model", [4, 5, 6, 7])
def test_fit_corrects_for_treated_share_without_propensity(model):
    rng = np.random.default_rng(1)
    treated = rng.random(8000) < 0.85
    stayed = rng.random(8000) < 0.8 - 0.1 * treated
    scores = paper_learners(SETTINGS)[model].fit(FEATURES, stayed, treated).predict(FEATURES)
    assert scores.mean() == pytest.approx(-0.1, abs=0.04)


def test_ranking_metrics_are_weighted_unless_reconstructed():
    propensity = 0.5 + 0.4 * np.tanh(FEATURES["z"].to_numpy())

    def simulate_trial(seed):
        rng = np.random.default_rng(seed)
        stayed = rng.random(8000) < 0.5 + 0.4 * np.tanh(FEATURES["x"] * FEATURES["z"])
        return Experiment(FEATURES, rng.random(8000) < propensity, stayed, None, propensity)

    study = run_study(
        Settings(n_seeds=8, workers=1), {"null": simulate_trial}, {"x": samples.ColumnRanker("x")}
    )
    weighted = study.summary("null").loc["x"]
    assert weighted["mean_qini"] == pytest.approx(0, abs=0.03)
    assert weighted["uplift_at_10"] == pytest.approx(0, abs=0.08)
    assert compute_ranking_metrics(study.scores, RECONSTRUCTED)["uplift_at_10"].mean() > 0.2


@pytest.mark.parametrize(
    ("call", "parameter"),
    [
        (lambda trial, is_targeted: value_of_list(trial, is_targeted, -1, 15), "value"),
        (lambda trial, is_targeted: value_of_list(trial, is_targeted, np.nan, 15), "value"),
        (lambda trial, is_targeted: value_of_list(trial, is_targeted, 180, "cheap"), "cost"),
        (
            lambda trial, is_targeted: value_of_list(trial.features, is_targeted, 180, 15),
            "experiment",
        ),
        (lambda trial, is_targeted: run_study({"n_seeds": 2}), "settings"),
        (lambda trial, is_targeted: paper_learners({}), "settings"),
        (
            lambda trial, is_targeted: revise_list(is_targeted * 1.0, is_targeted, None),
            "change_cost",
        ),
    ],
)
def test_input_error_names_invalid_parameter(call, parameter):
    trial = samples.make_campaign_experiment(0)
    with pytest.raises(InputError, match=f"^{parameter} must be"):
        call(trial, trial.features["x"] > 0.5)
