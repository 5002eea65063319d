from dataclasses import replace

import numpy as np
import pytest

from steadylift import Settings
from steadylift.book import compute
from steadylift.book.compute import evidence
from steadylift.book.verdicts import CLAIMS, tabulate_verdicts
from steadylift.papers.claims import evaluate_model_4
from steadylift.papers.real_trial import evaluate_procedure
from steadylift.papers.regimes import Semisynthetic
from steadylift.papers.scenarios import (
    BASELINE_SCENARIO,
    find_best_policies,
    make_scenario_regimes,
    sweep_prices,
)
from steadylift.stats.policy_value import Prices

SETTINGS = Settings(n_seeds=3, mc_runs=20, n_trees=1, workers=1)


@pytest.fixture(scope="module")
def scenario():
    return compute.scenarios(SETTINGS)[BASELINE_SCENARIO]


def test_scenarios_span_correlation_of_effect_with_risk():
    regimes = make_scenario_regimes(SETTINGS.build(Semisynthetic))
    responses = {name: regime.get_response() for name, regime in regimes.items()}
    correlations = [
        np.corrcoef(truth["effect"], 1 - truth["p0"])[0, 1] for truth in responses.values()
    ]
    assert compute.correlation_with_risk(SETTINGS).tolist() == pytest.approx(correlations)
    baseline, _, half, unaligned, opposed = correlations
    assert baseline > 0.8 > half > 0.3 > abs(unaligned) and opposed < 0
    max_effects = {name: regime.get_response()["effect"].max() for name, regime in regimes.items()}
    assert max_effects["Weak"] == pytest.approx(max_effects["Baseline"] / 2)


def test_treated_probability_is_clipped_by_equation_32():
    p1 = Semisynthetic(30, 3, (1,) * 9).get_response()["p1"]
    assert (p1.min(), p1.max()) == (0.01, 0.95)


def test_real_trial_repeat_count_grows_with_n_seeds(monkeypatch):
    monkeypatch.setattr(evidence, "run_real_trial", lambda trial, learners, seeds, workers: seeds)
    assert [len(compute.real_trial(Settings(n_seeds=n))) for n in (3, 50, 100)] == [2, 2, 4]


def test_pilots_are_independent_and_share_held_out_population(scenario):
    first, second = scenario.true_effect_runs[:2]
    assert np.array_equal(first.test.keys, second.test.keys)
    assert not set(first.test.keys) & set(second.validation.keys)
    assert np.mean(first.validation.treatment == second.validation.treatment) < 0.56


def test_estimated_pilots_withhold_true_effect_only_in_validation(scenario):
    known = scenario.true_effect_runs[0]
    estimated = scenario.aipw_runs[0]
    assert estimated.validation.true_effect is None
    assert np.abs(estimated.validation.estimated_effect).max() > 1  # Possible for AIPW scores.
    assert np.array_equal(estimated.test.true_effect, known.test.true_effect)


def test_model_4_estimate_follows_ranking_quality(scenario):
    def estimate_with_oracle_ranking(sign):
        runs = []
        for run in scenario.true_effect_runs:
            samples = {}
            for part in ("validation", "test"):
                sample = getattr(run, part)
                order = sample.order.copy()
                order[run.models.index(4)] = np.argsort(-sign * sample.true_effect)
                samples[part] = replace(sample, order=order)
            runs.append(replace(run, **samples))
        repeated_runs = [replace(run, seed=seed) for seed, run in enumerate(runs * 4)]
        return evaluate_model_4(replace(scenario, true_effect_runs=repeated_runs))["model_4"]

    assert estimate_with_oracle_ranking(+1).low > 0 > estimate_with_oracle_ranking(-1).high


def test_sweep_prices_is_bounded_by_oracle_and_targets_nobody_at_high_cost(scenario):
    sweep = sweep_prices(scenario)
    profit = sweep.pivot(index="ratio", columns="policy", values="profit")
    assert (profit.max(axis=1) == profit["Oracle"]).all()
    truth = scenario.true_effect_runs[0].test.true_effect
    assert profit.loc[0.1, "Oracle"] == pytest.approx(1000 * np.maximum(truth - 0.1, 0).mean())
    assert find_best_policies(sweep).iloc[-1] == "Nobody"


def test_findings_cover_every_claim_and_reject_proxy_estimate(data_directory):
    findings = compute.findings(SETTINGS)
    assert set(findings.tests["test"]) == set(CLAIMS)
    assert findings.proxy.query("model == 1")["refused"].all()
    assert "generalises" not in tabulate_verdicts(findings.tests).loc["proxy", "verdict"]


def test_real_trial_tests_each_customer_once_per_repeat(data_directory):
    trials = compute.real_trial(SETTINGS)
    trial = trials["Men’s, purchases"]
    assert sorted(np.concatenate(trial.test_rows[:5])) == list(range(42_613))
    assert trial.effects.mean() == pytest.approx(267 / 21_307 - 122 / 21_306, abs=2e-4)
    assert trials["Men’s, visits"].purchases_per_outcome == 578 / 9394
    results = evaluate_procedure(trials, (1,), Prices(35, 0.1)).set_index(["against", "case"])
    assert (results.loc["everyone", "estimate"] == 0).all()
    profit = results.loc[("nobody", "Men’s, purchases"), "estimate"]
    assert profit == pytest.approx(1000 * (35 * trial.effects.mean() - 0.1))
