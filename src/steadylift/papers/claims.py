"""A statistical test of each claim in the two papers.

A test gives one estimate per case, signed so that the claim predicts a positive value. One case
is the reproduction, under the reconstructed specification. The others use the corrected
specification, in other scenarios or under other error distributions.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pandas as pd

from steadylift.arrays import BoolArray, FloatArray, HashArray, IntArray
from steadylift.cache import cached
from steadylift.errors import NoOverlapError
from steadylift.experiment import Experiment
from steadylift.papers.local_errors import LeafStudy
from steadylift.papers.runs import Run
from steadylift.papers.scenarios import CHURN_RISK, UNCAPPED_FRACTIONS, Scenario
from steadylift.papers.selection import evaluate_runs
from steadylift.papers.study import Study
from steadylift.papers.telco import get_telco_features
from steadylift.stats.aipw import compute_aipw_scores
from steadylift.stats.estimates import (
    UNDEFINED_ESTIMATE,
    Estimate,
    estimate_by_jackknife,
    estimate_mean,
)
from steadylift.stats.learners import Label
from steadylift.stats.overlap import (
    average_over_pairs,
    compute_pairwise_overlap,
    compute_population_overlap,
    index_test_sets,
)
from steadylift.stats.policy_value import Prices, estimate_policy_value
from steadylift.stats.surrogate_tree import fit_surrogate_tree

TOP_MODELS: list[Label] = [2, 4, 5, 6]  # The best four in the paper's Panel A.
MODEL_4_BASELINES = [2, 3, 5, 6, 7]
REPRODUCTION = "Reconstructed"  # The label of the case that uses the reconstructed specification.
TOLERATED_LOSS = 0.1  # As a fraction of the revenue of the ideal selection procedure.
STABLE_OVERLAP = 0.75  # The chance-corrected overlap above which rules count as stable.

type ClaimEstimates = dict[str, Estimate]  # One case's estimates, keyed by the test's name.


class ScenarioResults(NamedTuple):
    estimates: ClaimEstimates
    summary: dict[str, float]  # A row of `Findings.scenarios`.


@dataclass(frozen=True)
class Findings:
    """The tests of all claims, and the tables that they are computed from."""

    tests: pd.DataFrame  # One row per test and case: estimate, low and high.
    proxy: pd.DataFrame  # One row per run and model of the proxy regime.
    scenarios: pd.DataFrame  # One row per scenario: its rules' overlap and its winners' revenue.
    real_trial: pd.DataFrame  # From `evaluate_procedure`.
    leaves: pd.DataFrame  # From `run_leaf_checks`.


def collect_findings(
    reproduction_estimates: Mapping[str, Estimate],
    scenario_results: Mapping[str, ScenarioResults],
    proxy: pd.DataFrame,
    real_trial: pd.DataFrame,
    leaves: pd.DataFrame,
) -> Findings:
    """Collect all tests in one table. Without Hillstrom's trial, its tests have no cases."""
    rows = []

    def add_row(test: str, case: str, estimate: Estimate) -> None:
        rows.append({"test": test, "case": case, **estimate.to_dict()})

    for test, estimate in reproduction_estimates.items():
        add_row(test, REPRODUCTION, estimate)
    for scenario_name, results in scenario_results.items():
        for test, estimate in results.estimates.items():
            add_row(test, scenario_name, estimate)
    for (is_honest, distribution), trees in leaves.groupby(["honest", "law"], sort=False):
        test = "add_split_honest" if is_honest else "add_split"
        add_row(test, distribution, _estimate_failure_reduction(trees))
    add_row("proxy", "0/0 left undefined", _compare_model_1_with_others(proxy))

    tests = pd.DataFrame(rows)
    if len(real_trial):
        trial_tests = real_trial.assign(test="trial_beats_" + real_trial["against"])
        trial_tests = trial_tests[trial_tests["against"] != "nobody"]
        tests = pd.concat([tests, trial_tests], ignore_index=True)[list(tests)]

    summaries = {name: results.summary for name, results in scenario_results.items()}
    return Findings(
        tests=tests,
        proxy=proxy,
        scenarios=pd.DataFrame.from_dict(summaries, orient="index").rename_axis("scenario"),
        real_trial=real_trial,
        leaves=leaves,
    )


def evaluate_paper_1_claims(study: Study) -> ClaimEstimates:
    """Test paper 1's claims on the reconstructed study. Intervals show the variation over runs."""
    regime = study.runs["regime"]
    panel_a = study.runs[regime == "semisynthetic"].pivot(index="seed", columns="model")
    revenue = panel_a["test_ir"]

    runs = study.scores["semisynthetic"]
    test_sets = index_test_sets([run.test.keys for run in runs])
    jaccard = {}
    for model in TOP_MODELS:
        target_sets = [
            run.select_targets(model, fraction)
            for run, fraction in zip(runs, panel_a["target_fraction", model], strict=True)
        ]
        jaccard[model] = compute_pairwise_overlap(test_sets, target_sets).jaccard

    revenue_by_model = {model: revenue[model].to_numpy() for model in TOP_MODELS}
    return {
        "beats_traditional": estimate_mean(revenue[TOP_MODELS].mean(axis=1) - revenue[1]),
        **_compare_model_4_with_others(panel_a),
        **_estimate_trade_off(revenue_by_model, jaccard),
        "proxy": _compare_model_1_with_others(study.runs[regime == "proxy"]),
    }


def evaluate_paper_2_claims(study: LeafStudy) -> ClaimEstimates:
    """Test add split's failure rate over the positive radii, paired by error, on real data only."""
    if not study.real:
        return {}
    runs = study.runs.loc["all_customers"].query("radius > 0")
    failure_rates = (runs["uplift"] < 0).groupby(["error", "method"]).mean().unstack()
    return {"add_split": _estimate_failure_reduction(failure_rates)}


def _estimate_failure_reduction(failure_rates: pd.DataFrame) -> Estimate:
    return estimate_mean(failure_rates["classic"] - failure_rates["add_split"])


def _compare_model_1_with_others(results: pd.DataFrame) -> Estimate:
    revenue = results.pivot(index="seed", columns="model", values="test_ir")
    return compute_smallest_difference(revenue, 1, revenue.columns[1:])


def _compare_model_4_with_others(panel: pd.DataFrame) -> ClaimEstimates:
    """Compare win rates and revenues. `panel` has a row per seed and a column level of models."""
    wins = panel["winner"].astype(float)
    return {
        "model_4_wins": compute_smallest_difference(
            wins, 4, MODEL_4_BASELINES, _estimate_share_difference
        ),
        "model_4": compute_smallest_difference(panel["test_ir"], 4, MODEL_4_BASELINES),
    }


def _estimate_share_difference(differences: pd.Series) -> Estimate:
    """Estimate a mean of −1, 0 and 1. One added win and loss keep the variance above zero."""
    return replace(estimate_mean([*differences, -1, 1]), estimate=differences.mean())


def compute_smallest_difference(
    results: pd.DataFrame,
    model: Label,
    baselines: Sequence[Label],
    estimate_difference: Callable[[pd.Series], Estimate] = estimate_mean,
) -> Estimate:
    """Return the smallest paired difference, since `model` must exceed every baseline.

    One negative difference among several may be sampling error, so its interval is corrected for
    multiple comparisons. If none is significantly negative, the interval is widened to reach the
    lowest lower bound, so that it is above zero only if all of them are.
    """
    differences = []
    for baseline in baselines:
        difference = estimate_difference(results[model] - results[baseline])
        if not difference.estimate > 0:  # Includes NaN.
            difference = replace(difference, comparisons=len(baselines))
        differences.append(difference)
    if significantly_negative := [difference for difference in differences if difference.high < 0]:
        return min(significantly_negative, key=attrgetter("estimate"))
    least_certain = min(differences, key=lambda other: np.nan_to_num(other.low, nan=-np.inf))
    if not least_certain.margin > 0:
        return least_certain
    smallest = min(difference.estimate for difference in differences)
    widening = (smallest - least_certain.low) / least_certain.margin
    return replace(least_certain.scale(widening), estimate=smallest)


@cached
def evaluate_scenarios(
    scenarios: Mapping[str, Scenario], rule_depth: int
) -> dict[str, ScenarioResults]:
    return {name: evaluate_scenario(scenario, rule_depth) for name, scenario in scenarios.items()}


def evaluate_scenario(scenario: Scenario, rule_depth: int) -> ScenarioResults:
    """Test paper 1's claims in one scenario."""
    winner_revenue = compute_winner_revenue(scenario)
    rule_stability = compare_rules_across_pilots(scenario, rule_depth)
    overlap_margin = rule_stability["rules_overlap"] - STABLE_OVERLAP
    standard_error = rule_stability["rules_overlap_se"]
    degrees_of_freedom = len(scenario.true_effect_runs) - 1
    estimates = {
        **compare_with_baselines(scenario),
        **evaluate_model_4(scenario),
        **evaluate_trade_off(scenario),
        **estimate_selection_cost(winner_revenue),
        "segments_stable": Estimate(overlap_margin, standard_error, degrees_of_freedom),
    }
    return ScenarioResults(estimates, summary=rule_stability | winner_revenue.mean().to_dict())


def compare_with_baselines(scenario: Scenario) -> ClaimEstimates:
    """Compare `TOP_MODELS` with Model 1 and churn risk at one fraction, so only rankings differ."""
    top_revenue = np.mean([scenario.compute_revenues(model) for model in TOP_MODELS], axis=0)
    return {
        "beats_traditional": estimate_mean(top_revenue - scenario.compute_revenues(1)),
        "beats_risk": estimate_mean(top_revenue - scenario.compute_revenues(CHURN_RISK)),
    }


def evaluate_model_4(scenario: Scenario) -> ClaimEstimates:
    """Compare Model 4 with the other uplift models, each at its own chosen fraction."""
    results = scenario.evaluate_policies(scenario.true_effect_runs)
    return _compare_model_4_with_others(results.pivot(index="seed", columns="model"))


def evaluate_trade_off(scenario: Scenario) -> ClaimEstimates:
    """Test the trade-off between revenue and stability, at the largest fraction."""
    revenue = {model: scenario.compute_revenues(model) for model in TOP_MODELS}
    jaccard = {model: scenario.compute_overlap(model).jaccard for model in TOP_MODELS}
    return _estimate_trade_off(revenue, jaccard)


def _estimate_trade_off(
    revenue: Mapping[Label, FloatArray], jaccard: Mapping[Label, FloatArray]
) -> ClaimEstimates:
    """Estimate by how much another top model exceeds the one with the highest revenue.

    "trade_off" is the difference in mean Jaccard index, and "sar_reverses" the difference in
    stability-adjusted revenue (SAR). Standard errors come from a jackknife over runs.
    """
    best_model = max(TOP_MODELS, key=lambda model: revenue[model].mean())
    if not revenue[best_model].mean() > 0:
        # Without positive revenue there is no trade-off, and SAR rewards unstable target sets.
        return {"trade_off": UNDEFINED_ESTIMATE, "sar_reverses": UNDEFINED_ESTIMATE}
    other_models = [model for model in TOP_MODELS if model != best_model]
    run_count = len(revenue[best_model])

    def compute_stability(model: Label, runs: IntArray) -> float:
        return average_over_pairs(jaccard[model][np.ix_(runs, runs)])[0]

    def compute_sar(model: Label, runs: IntArray) -> float:
        return revenue[model][runs].mean() * compute_stability(model, runs)

    def estimate_difference(metric: Callable[[Label, IntArray], float]) -> Estimate:
        alternative = max(other_models, key=lambda model: metric(model, np.arange(run_count)))
        return estimate_by_jackknife(
            lambda runs: metric(alternative, runs) - metric(best_model, runs), run_count
        )

    return {
        "trade_off": estimate_difference(compute_stability),
        "sar_reverses": estimate_difference(compute_sar),
    }


def compute_winner_revenue(scenario: Scenario) -> pd.DataFrame:
    """Compute the true revenue of each pilot's winner, under four selection procedures.

    Selection uses true or estimated effects, with or without the paper's cap on the fraction.
    """
    all_fractions = tuple(sorted({*scenario.fractions, *UNCAPPED_FRACTIONS}))
    uncapped = replace(scenario, fractions=all_fractions)
    results_by_procedure = {
        "truth_capped": scenario.evaluate_policies(scenario.true_effect_runs),
        "estimates_capped": scenario.evaluate_policies(scenario.aipw_runs),
        "truth_uncapped": uncapped.evaluate_policies(scenario.true_effect_runs),
        "estimates_uncapped": uncapped.evaluate_policies(scenario.aipw_runs),
    }
    return pd.DataFrame(
        {
            procedure: results.query("winner")["test_ir"].to_numpy()
            for procedure, results in results_by_procedure.items()
        }
    )


def estimate_selection_cost(winner_revenue: pd.DataFrame) -> ClaimEstimates:
    """Test that estimated effects, and the cap, each cost less than `TOLERATED_LOSS`."""

    def estimate_margin(actual: str, ideal: str) -> Estimate:
        if not winner_revenue[ideal].mean() > 0:
            return UNDEFINED_ESTIMATE
        return estimate_mean(winner_revenue[actual] - (1 - TOLERATED_LOSS) * winner_revenue[ideal])

    return {
        "truth_not_needed": estimate_margin(actual="estimates_capped", ideal="truth_capped"),
        "cap_is_cheap": estimate_margin(actual="truth_capped", ideal="truth_uncapped"),
    }


def compare_rules_across_pilots(scenario: Scenario, rule_depth: int) -> dict[str, float]:
    """Fit a surrogate tree to the modal winner's target set in each pilot, and measure overlap."""
    winners = scenario.evaluate_policies(scenario.true_effect_runs).query("winner")
    model = winners["model"].mode().iloc[0]
    target_overlap, _ = average_over_pairs(scenario.compute_overlap(model).kappa)
    rule_stability = _compute_rule_stability(
        scenario.true_effect_runs[0].test.keys, scenario.select_target_sets(model), rule_depth
    )
    return {"model": model, "list_overlap": target_overlap} | rule_stability


@cached
def _compute_rule_stability(
    keys: HashArray, target_sets: list[BoolArray], depth: int
) -> dict[str, float]:
    features = get_telco_features(keys)
    trees = [fit_surrogate_tree(features, is_targeted, depth) for is_targeted in target_sets]
    overlap = compute_population_overlap([tree.select(features) for tree in trees])
    mean_overlap, standard_error = average_over_pairs(overlap.kappa)
    return {
        "rules_overlap": mean_overlap,
        "rules_overlap_se": standard_error,
        "feature_sets": len({tree.get_used_features() for tree in trees}),
    }


def evaluate_proxy_policies(
    experiment: Experiment, runs: list[Run], fractions: tuple[float, ...], prices: Prices
) -> pd.DataFrame:
    """Estimate the value of every target set in Panel B by AIPW.

    `refused` marks an undefined estimate, as when the overlap assumption fails. `out_of_reach` is
    the share of the target set without overlap.
    """
    results = evaluate_runs({"": runs}, fractions, prices)
    target_fractions = results.set_index(["seed", "model"])["target_fraction"].to_dict()
    aipw_scores = cached(compute_aipw_scores)(experiment, runs[0].seed)
    rows = []
    for run in runs:
        test_scores = aipw_scores.take(pd.Index(experiment.keys).get_indexer(run.test.keys))
        for model in run.models:
            is_targeted = run.select_targets(model, target_fractions[run.seed, model])
            try:
                value = estimate_policy_value(test_scores, run.test.treatment, is_targeted, prices)
            except NoOverlapError:
                value = UNDEFINED_ESTIMATE
            rows.append(
                {
                    "seed": run.seed,
                    "model": model,
                    "refused": np.isnan(value.estimate),
                    "out_of_reach": 1 - test_scores.has_overlap[is_targeted].mean(),
                    **value.to_dict(),
                }
            )
    return pd.DataFrame(rows).assign(test_ir=results["test_ir"])
