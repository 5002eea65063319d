"""The README's findings and the reproduction errors, under the papers' parameters."""

import re
from pathlib import Path

import pytest

from steadylift import Settings, run_study
from steadylift.book import (
    compute,
    compute_mean_errors,
    describe_regularisation,
    format_abstract,
    tabulate_claims,
)
from steadylift.book.benchmark import load_benchmark
from steadylift.papers import CHURN_RISK

README = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
FINDINGS = " ".join(re.search(r"^## Findings$(.*?)^## ", README, re.M | re.S)[1].split())


@pytest.fixture(scope="module")
def scorecard(data_directory):
    return compute.scorecard(Settings())


def test_readme_findings_match_results(scorecard):
    tests = compute.findings(Settings()).tests
    regularisation = describe_regularisation(compute.sensitivity(Settings()), 15, is_brief=True)
    _, _, findings, _ = format_abstract(tests, scorecard, regularisation)
    assert findings.removeprefix("**Findings.** ") in FINDINGS
    for claim in tabulate_claims(tests).itertuples():
        assert f"| {claim.claim} | {claim.replication} | {claim.robustness} |" in FINDINGS


def test_readme_caption_matches_risk_model_revenue():
    models = compute.steady_study(Settings()).summary("semisynthetic")
    steady = models.loc[compute.STEADY]
    risk = models.loc[CHURN_RISK]
    assert risk["target_jaccard"] > steady["target_jaccard"]
    assert 0.98 < steady["mean_ir"] / risk["mean_ir"] < 1
    assert f"which earns {steady['mean_ir'] / risk['mean_ir']:.0%} as much" in README


def test_readme_counts_scenarios_against_best_tuned_baseline():
    differences = compute.steady_differences(Settings())
    tuned = differences[differences["baseline"].isin(compute.TUNED_BASELINES)]
    best = tuned.loc[tuned.groupby("case")["estimate"].idxmin()]
    ahead_count = (best["low"] > 0).sum()
    behind_count = (best["high"] < 0).sum()
    assert f"baseline in {ahead_count}, and behind in {behind_count}." in FINDINGS


def test_mean_errors_from_published_numbers_are_bounded(scorecard):
    max_errors = {
        "Semisynthetic: Mean IR": 400,
        "Semisynthetic: Target Jaccard": 0.08,
        "Contract proxy: Mean IR": 1_200,
        "Contract proxy: Uplift@10": 0.05,
        "Contract proxy: Target Jaccard": 0.11,
        "Paper 2: Failures": 25,
    }
    errors = compute_mean_errors(scorecard)["error"]
    assert [name for name, max_error in max_errors.items() if not errors[name] <= max_error] == []


def test_model_4_wins_and_models_5_and_6_are_most_stable():
    summary = run_study(as_published=True).summary("semisynthetic")
    assert summary["win_share"].idxmax() == summary["mean_ir"].idxmax() == 4
    assert set(summary["target_jaccard"].nlargest(2).index) == {5, 6}


def test_readme_learner_summary_matches_saved_results():
    benchmark = load_benchmark()
    error = benchmark.compute_ratios().loc["Stress test: error"]
    interval = f"(95% interval {error['low']:.2f} to {error['high']:.2f})"
    assert f"{error['ratio']:.2f} times that of the best tuned peer {interval}" in FINDINGS
    loss_count = (benchmark.compute_stress_ratios()["ratio"] > 1).sum()
    assert f"beats it on {loss_count} of the 10 designs" in FINDINGS

    differences = benchmark.trials.query("learner != 'SteadyUplift'")
    worst_differences = differences.groupby("trial")["lead_estimate"].min()
    trailing_count = (worst_differences < 0).sum()
    assert f"on {trailing_count} of {len(worst_differences)} real trials" in FINDINGS
    assert not (differences["lead_high"] < 0).any()
