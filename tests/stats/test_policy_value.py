import numpy as np
import pandas as pd
import pytest
from scipy.stats import sem

from steadylift import Experiment, NoOverlapError, value_of_list
from steadylift.stats.policy_value import compute_gain_curves

from samples import TRUE_POLICY_VALUE, make_campaign_table, make_nonlinear_experiment, to_experiment

CUSTOMER_COUNT = 6000


def make_observational_experiment(compute_propensity):
    """Simulate a constant effect of 0.1, and an outcome that also depends on the feature x."""
    rng = np.random.default_rng(0)
    features = pd.DataFrame(rng.uniform(-1, 1, (CUSTOMER_COUNT, 2)), columns=["x", "z"])
    treatment = rng.random(CUSTOMER_COUNT) < compute_propensity(features)
    outcome = rng.random(CUSTOMER_COUNT) < 0.45 + 0.3 * features["x"] + 0.1 * treatment
    return Experiment(features, treatment, outcome)


@pytest.mark.parametrize("treated_share", [0.5, 0.9])
def test_value_of_list_interval_has_nominal_coverage(treated_share):
    is_covered = []
    for seed in range(200):
        experiment = make_nonlinear_experiment(seed, 1500, treated_share)
        profit = value_of_list(experiment, experiment.features["x"] > 0.6, value=180, cost=15)
        is_covered.append(profit.low <= TRUE_POLICY_VALUE <= profit.high)
    assert 0.91 <= np.mean(is_covered) <= 0.99


@pytest.mark.parametrize(
    "compute_propensity",
    [
        pytest.param(lambda features: 0.5 + 0.35 * features.x, id="confounded"),
        pytest.param(lambda features: 0.94, id="unequal arms"),
    ],
)
def test_value_of_list_recovers_effect_with_estimated_propensity(compute_propensity):
    experiment = make_observational_experiment(compute_propensity)
    effect = value_of_list(experiment, np.ones(CUSTOMER_COUNT), value=1, cost=0)
    assert effect.low < 0.1 < effect.high
    assert effect.high - effect.low < 0.15


@pytest.mark.parametrize(
    "compute_propensity",
    [
        pytest.param(lambda features: features.x > 0, id="linear"),
        pytest.param(lambda features: features.x.abs() > 0.5, id="nonlinear"),
        pytest.param(lambda features: features.x * features.z > 0, id="interaction"),
    ],
)
def test_value_of_list_rejects_deterministic_assignment(compute_propensity):
    experiment = make_observational_experiment(compute_propensity)
    with pytest.raises(NoOverlapError, match="do not overlap"):
        value_of_list(experiment, np.ones(CUSTOMER_COUNT), value=180, cost=15)


def test_value_of_list_requires_overlap_only_in_target_set():
    table = make_campaign_table(0)
    is_always_treated = table["z"] > 0.8
    table.loc[is_always_treated, "arm"] = True
    experiment = to_experiment(table, propensity=np.where(is_always_treated, 1, 0.5))

    def estimate_profit(selected):
        return value_of_list(experiment, selected, value=180, cost=15)

    assert np.isfinite(estimate_profit(table["z"] < 0.8).margin)
    assert estimate_profit(table["z"] > 1).high == 0
    with pytest.raises(NoOverlapError):
        estimate_profit(table["z"] > 0.5)
    with pytest.raises(NoOverlapError, match="0 control"):
        estimate_profit(table["arm"] & (table["z"] < 0.8))


def test_gain_curves_equal_sample_means_with_normal_margins():
    effects = np.random.default_rng(0).normal(size=100)
    order = np.argsort(effects)
    point = compute_gain_curves(effects, order).loc[0.3]
    targeted_effects = effects[order[:30]]
    samples = {"uplift": targeted_effects, "qini": np.r_[targeted_effects, np.zeros(70)]}
    for name, sample in samples.items():
        assert point[name] == pytest.approx(sample.mean())
        assert point[f"{name}_margin"] == pytest.approx(1.96 * sem(sample))


def test_gain_curves_match_worked_example():
    effects = np.array([-2.0, 5, 0, 1])
    curves = compute_gain_curves(effects, order=np.array([1, 3, 2, 0]), shares=np.array([0.5, 1]))
    assert curves[["qini", "uplift"]].to_numpy().tolist() == [[1.5, 3], [1, 1]]
    population_margin = 1.96 * sem(effects)
    expected_qini_margins = [1.96 * sem([5, 1, 0, 0]), population_margin]
    expected_uplift_margins = [1.96 * sem([5, 1]), population_margin]
    assert curves["qini_margin"].tolist() == pytest.approx(expected_qini_margins)
    assert curves["uplift_margin"].tolist() == pytest.approx(expected_uplift_margins)


def test_gain_curves_span_whole_population_by_default():
    curves = compute_gain_curves(np.ones(100), np.arange(100))
    assert curves["qini"].tolist() == pytest.approx(np.linspace(0.02, 1, 50))
