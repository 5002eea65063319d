"""The sign and size of each finding, on scenarios small enough to compute by hand."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.metrics import cohen_kappa_score

from steadylift.io.ids import hash_ids
from steadylift.papers import claims
from steadylift.papers.claims import (
    ScenarioResults,
    collect_findings,
    compare_with_baselines,
    compute_winner_revenue,
    estimate_selection_cost,
    evaluate_model_4,
    evaluate_proxy_policies,
    evaluate_scenario,
    evaluate_trade_off,
)
from steadylift.papers.distillation import TargetedCustomers, describe_segments
from steadylift.papers.metrics import average_qini_curves, compute_ranking_metrics
from steadylift.papers.real_trial import TrialCase, evaluate_procedure
from steadylift.papers.runs import Run, ScoredSample
from steadylift.papers.scenarios import CHURN_RISK, Scenario, find_best_policies, sweep_prices
from steadylift.papers.selection import evaluate_runs
from steadylift.papers.telco import load_telco
from steadylift.stats.aipw import AIPWScores
from steadylift.stats.policy_value import Prices

from samples import parse_bits

# At these prices, contact earns 40 on customer a, 20 on b, 10 on c and -20 on d.
EFFECTS = [0.5, 0.3, 0.2, -0.1]
PRICES = Prices(100, 10)
MODELS = [1, 2, 3, 4, 5, 6, 7, CHURN_RISK]


def make_sample(orders, effects=EFFECTS, keys=None, arms="1010", outcomes="1000"):
    row_count = len(effects)
    keys = np.arange(row_count, dtype=np.uint64) if keys is None else keys
    treatment = np.resize(parse_bits(arms), row_count)
    outcome = np.resize(parse_bits(outcomes), row_count)
    scores = 0.5 - np.argsort(orders)  # Only the first of each ranking is above zero.
    return ScoredSample(
        keys,
        treatment,
        outcome,
        np.full(row_count, 0.5),
        np.array(effects),
        scores,
        np.array(orders),
    )


def make_run(held_out, seed=0):
    return Run(seed, MODELS, [model not in (1, CHURN_RISK) for model in MODELS], held_out, held_out)


def make_scenario(
    top_customers, default_top="cd", fractions=(0.5,), estimates=EFFECTS, prices=PRICES
):
    """Build four pilots. With "ab ac", a model ranks a, b first in one and a, c in the next."""
    known = []
    estimated = []
    for seed in range(4):
        orders = []
        for model in MODELS:
            top = (top_customers.get(model, default_top).split() * 4)[seed]
            ranking = dict.fromkeys(top + "abcd")
            orders.append(["abcd".index(customer) for customer in ranking])
        known.append(make_run(make_sample(orders), seed))
        validation = replace(known[-1].test, true_effect=None, estimated_effect=np.array(estimates))
        estimated.append(replace(known[-1], validation=validation))
    return Scenario(known, estimated, fractions, prices)


def get_point_estimates(results):
    return {name: result.estimate for name, result in results.items()}


def test_compare_with_baselines_subtracts_baseline_from_top_model_mean():
    rankings = {2: "ab", 4: "ab", 5: "ac", 6: "bc", 1: "cd", CHURN_RISK: "ab"}
    differences = compare_with_baselines(make_scenario(rankings, fractions=(0.25, 0.5)))
    top_model_mean = (60 + 60 + 50 + 30) / 4
    assert get_point_estimates(differences) == approx(
        {"beats_traditional": top_model_mean - -10, "beats_risk": top_model_mean - 60}
    )


def test_smallest_difference_reaches_the_lowest_lower_bound():
    results = pd.DataFrame({4: [10, 10, 10], 2: [9, 8, 9], 3: [9, 0, 5]})
    difference = claims.compute_smallest_difference(results, 4, [2, 3])
    assert difference.estimate == approx(4 / 3)
    assert difference.low == approx(claims.compute_smallest_difference(results, 4, [3]).low)


def test_smallest_difference_widens_interval_only_when_negative():
    results = pd.DataFrame({4: [5, 7, 6], 2: [1, 2, 3], 3: [9, 10, 11]})
    assert claims.compute_smallest_difference(results, 4, [2]).estimate == 4
    assert claims.compute_smallest_difference(results + [9, 0, 0], 4, [2, 3]).comparisons == 1  # noqa: RUF005
    negative_difference = claims.compute_smallest_difference(results, 4, [2, 3])
    assert (negative_difference.estimate, negative_difference.comparisons) == (-4, 2)


@pytest.mark.parametrize(
    ("baseline_rankings", "expected_difference"),
    [
        ({2: "bc"}, 20),
        ({2: "bc", 3: "ab cd"}, 20),  # Model 3 gives 25, with a lower confidence bound.
        ({2: "ab", 3: "ab cd"}, -10),  # A significant loss overrides a wide interval.
    ],
)
def test_model_4_estimate_uses_least_favourable_baseline(baseline_rankings, expected_difference):
    actual = evaluate_model_4(make_scenario({4: "ac"} | baseline_rankings))
    assert get_point_estimates(actual)["model_4"] == approx(expected_difference)


# Two target sets that share one customer have a Jaccard index of 1/3. Two of the six pairs of
# pilots agree, so a model that alternates between them has 5/9.
@pytest.mark.parametrize(
    ("highest_revenue", "alternative", "jaccard_difference", "sar_reverses"),
    [
        ("ab ad", "bc", 1 - 5 / 9, 30 - 40 * 5 / 9),
        ("ab ac", "bc", 1 - 5 / 9, 30 - 55 * 5 / 9),
        ("ab", "ab ad", 5 / 9 - 1, 40 * 5 / 9 - 60),
    ],
)
def test_trade_off_is_difference_from_highest_revenue_model(
    highest_revenue, alternative, jaccard_difference, sar_reverses
):
    actual = evaluate_trade_off(
        make_scenario({5: highest_revenue, 4: alternative}, default_top="bd cd ad bc")
    )
    assert get_point_estimates(actual) == approx(
        {"trade_off": jaccard_difference, "sar_reverses": sar_reverses}
    )


@pytest.mark.parametrize(
    "evaluate_claim",
    [
        evaluate_trade_off,
        lambda scenario: estimate_selection_cost(compute_winner_revenue(scenario)),
    ],
)
def test_claims_are_undefined_without_positive_revenue(evaluate_claim):
    actual = get_point_estimates(evaluate_claim(make_scenario({}, "ab ac", prices=(100, 60))))
    assert np.isnan(list(actual.values())).tolist() == [True, True]


def test_selection_cost_matches_worked_example():
    # The estimated profits are 40, -10, -10 and 80: target one under the cap, otherwise all four.
    scenario = make_scenario({}, "ab", fractions=(0.25, 0.5), estimates=[0.5, 0, 0, 0.9])
    assert compute_winner_revenue(scenario).mean().to_dict() == approx(
        {"truth_capped": 60, "estimates_capped": 40, "truth_uncapped": 70, "estimates_uncapped": 50}
    )
    assert get_point_estimates(estimate_selection_cost(compute_winner_revenue(scenario))) == approx(
        {"truth_not_needed": 40 - 0.9 * 60, "cap_is_cheap": 60 - 0.9 * 70}
    )


def test_rule_stability_is_overlap_minus_threshold():
    # The two features are independent here, so the rules overlap in one pair of pilots of three.
    telco = load_telco().groupby(["partner", "paperless_billing"]).head(50)
    features = ["partner", "partner", "paperless_billing"]
    orders = [np.argsort(telco[feature].to_numpy() != "Yes", kind="stable") for feature in features]
    runs = [
        make_run(make_sample([order] * len(MODELS), np.full(200, 0.2), hash_ids(telco.index)), seed)
        for seed, order in enumerate(orders)
    ]
    results, rules = evaluate_scenario(Scenario(runs, runs, (0.45,), PRICES), rule_depth=1)
    assert (rules["rules_overlap"], rules["feature_sets"]) == approx((1 / 3, 2))
    stable = results["segments_stable"]
    assert (stable.estimate, stable.degrees_of_freedom) == approx((1 / 3 - 0.75, 2))
    target_sets = [np.isin(range(200), order[:90]) for order in orders]
    kappas = [cohen_kappa_score(*pair) for pair in combinations(target_sets, 2)]
    assert rules["list_overlap"] == approx(np.mean(kappas))


def test_add_split_estimate_is_reduction_in_failure_rate():
    trees = pd.DataFrame(
        [(False, 0.3, 0.1), (False, 0.5, 0.1), (True, 0.1, 0.2), (True, 0.2, 0.3)],
        columns=["honest", "classic", "add_split"],
    )
    rankings = {2: "ab", 4: "ab", 5: "ab", 6: "ab", CHURN_RISK: "ac"}
    scenario_results = {
        "Tiny": ScenarioResults(
            compare_with_baselines(make_scenario(rankings)), {"rules_overlap": 1}
        )
    }
    proxy = pd.DataFrame({"seed": [0, 0, 1, 1], "model": [1, 2, 1, 2], "test_ir": [1, 5, 2, 8]})
    findings = collect_findings(
        {}, scenario_results, proxy, pd.DataFrame(), trees.assign(law="Box")
    )
    actual = findings.tests.set_index(["test", "case"])["estimate"]
    assert actual["proxy"].item() == -5
    assert actual["add_split", "Box"] == approx(0.3)
    assert actual["add_split_honest", "Box"] == approx(-0.1)
    assert actual["beats_risk", "Tiny"] == approx(60 - 50)


def test_sweep_prices_matches_worked_example_at_ratio_15_percent():
    # Net of the cost, the estimated effects are 0.35, -0.05, 0.25 and -0.15, and the true effects
    # 0.35, 0.15, 0.05 and -0.25.
    scenario = make_scenario(
        {CHURN_RISK: "ca", 1: "dc"}, "ab", (0.25, 0.5), estimates=[0.5, 0.1, 0.4, 0]
    )
    sweep = sweep_prices(scenario)
    assert sweep["ratio"].unique() == approx(np.linspace(0, 0.3, 31))
    rows = sweep.query("ratio == 0.15").set_index("policy")
    assert {name: (row["profit"], row["share"]) for name, row in rows.iterrows()} == {
        "Nobody": (0, 0),
        "Everyone": approx((300 / 4, 1)),
        "Churn risk": approx((400 / 4, 0.5)),
        "Model 2": approx((550 / 4, 0.75)),
        "Model 4, paper’s grid": approx((350 / 4, 0.25)),
        "Oracle": approx((550 / 4, 0.75)),
    }
    assert find_best_policies(sweep)[0.15] == "Model 2"


def test_evaluate_procedure_compares_with_nobody_random_and_everyone():
    # Each of five folds is the same four customers, and an outcome is worth half a purchase.
    runs = [make_scenario({}, "ab").true_effect_runs[0]] * 5
    trial = TrialCase(0.5, np.tile(EFFECTS, 5), runs, list(np.arange(20).reshape(5, 4)))
    results = evaluate_procedure({"": trial}, (0.5,), Prices(200, 10)).set_index("against")
    assert set(results["share"]) == {0.5}
    assert (results["estimate"] * 4 / 1000).to_dict() == approx(
        {"nobody": 60, "random": 60 - 50 / 2, "everyone": 60 - 50}
    )


@pytest.mark.parametrize(("model", "persuadable"), [(1, 3), (2, 1)])
def test_evaluate_runs_counts_target_set_members(model, persuadable):
    results = evaluate_runs(
        {"": make_scenario({}, "ab").true_effect_runs[:1]}, (0.75,), PRICES, "undefined"
    )
    counts = ["targeted_n", "treated_n", "control_n", "persuadable_n", "empty_arm"]
    assert results.set_index("model").loc[model, counts].tolist() == [3, 2, 1, persuadable, False]


def test_ranking_metrics_and_mean_curve_match_worked_example():
    # In ranked order, the arms alternate, and only the first and the sixth customers respond.
    held_out = make_sample([range(20)] * len(MODELS), np.zeros(20), outcomes="100001" + "0" * 14)
    row = compute_ranking_metrics({"": [make_run(held_out)]}).iloc[0]
    assert row.filter(like="uplift_at").to_dict() == approx(
        {"uplift_at_10": 1, "uplift_at_20": 0.5, "uplift_at_30": 0}
    )
    curve = average_qini_curves([make_run(held_out)])[2]
    assert (curve.index[[2, 20]].tolist(), curve.iloc[[2, 20]].tolist()) == ([0.1, 1], [0.1, 0])


def test_describe_segments_matches_worked_example():
    targets = TargetedCustomers(
        make_sample([range(4)], outcomes="1110"), pd.DataFrame(), parse_bits("1001")
    )
    (row,) = describe_segments(targets, {"abc": parse_bits("1110")}).to_dict("records")
    assert row == approx(
        {"rule": "abc", "n": 3, "share": 0.75, "targeted_n": 1, "target_rate": 1 / 3}
        | {"observed_uplift": 0, "true_uplift": 1 / 3}
        | {"observed_uplift_se": np.nan},  # One control is too few.
        nan_ok=True,
    )
    large_sample = TargetedCustomers(
        make_sample([range(20)], np.zeros(20), outcomes="1110"), None, np.ones(20, bool)
    )
    (row,) = describe_segments(large_sample, {"all": large_sample.selected}).to_dict("records")
    assert row["observed_uplift_se"] == approx(np.sqrt(11 / 144 / 12 + 1 / 4 / 12))


def test_proxy_policy_value_is_per_customer_in_population(monkeypatch, tmp_path):
    # Copies of the four customers, with a and b targeted. One target has no overlap.
    effects = np.tile(EFFECTS, 200)
    held_out = make_sample([np.argsort(-effects)] * len(MODELS), effects, arms="11110000")
    by_arm = np.c_[0 * effects, effects]
    aipw_scores = AIPWScores(by_arm, by_arm, effects, has_overlap=np.arange(800) > 0)
    monkeypatch.setenv("STEADYLIFT_CACHE", str(tmp_path))
    monkeypatch.setattr(claims, "compute_aipw_scores", lambda *_: aipw_scores)
    row = evaluate_proxy_policies(held_out, [make_run(held_out)], (0.25, 0.5), PRICES).iloc[0]
    assert row[["estimate", "out_of_reach", "refused"]].tolist() == approx([60 / 4, 1 / 400, False])
