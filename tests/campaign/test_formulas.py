"""The decision rules and formulas of `campaign`, compared with closed-form results."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from steadylift import Estimate, plan, review
from steadylift.campaign.decision import (
    PolicyComparison,
    choose_verdict,
    compare_policies,
    compute_required_sample_size,
)
from steadylift.campaign.drift import ColumnProfile
from steadylift.campaign.fitting import OutOfFoldPolicies
from steadylift.campaign.pages import render_plan_page
from steadylift.campaign.results import choose_review_verdict
from steadylift.campaign.targeting import get_holdout_ids
from steadylift.stats.balance import INTRACLASS_CORRELATIONS, measure_clustering

import samples
from samples import make_evaluator

POSITIVE = Estimate(5, 1)
INSIGNIFICANT = Estimate(0, 1)
NEGATIVE = Estimate(-5, 1)


@pytest.mark.parametrize(
    ("targeted", "everyone", "difference", "top_fifth", "expected"),
    [
        (POSITIVE, NEGATIVE, POSITIVE, POSITIVE, "target"),
        (POSITIVE, POSITIVE, POSITIVE, POSITIVE, "target"),
        (POSITIVE, POSITIVE, INSIGNIFICANT, POSITIVE, "everyone"),
        (INSIGNIFICANT, NEGATIVE, POSITIVE, NEGATIVE, "nobody"),
        (INSIGNIFICANT, NEGATIVE, POSITIVE, INSIGNIFICANT, "inconclusive"),
    ],
)
def test_plan_verdict_follows_decision_table(targeted, everyone, difference, top_fifth, expected):
    verdict, _ = choose_verdict(20, targeted, [everyone], {0: difference}, top_fifth)
    assert verdict == expected


@pytest.mark.parametrize(
    ("realised", "forecast_error", "expected"),
    [
        (NEGATIVE, NEGATIVE, "stop"),
        (POSITIVE, NEGATIVE, "plan again"),
        (POSITIVE, INSIGNIFICANT, "keep"),
        (INSIGNIFICANT, INSIGNIFICANT, "too early to tell"),
    ],
)
def test_review_verdict_follows_decision_table(realised, forecast_error, expected):
    assert choose_review_verdict(realised, forecast_error) == expected


def test_required_sample_size_matches_power_formula_at_z_score_of_one():
    # The top fifth has a higher z-score, but cannot justify a launch.
    top_fifth = Estimate(3.8, 2)
    comparison = PolicyComparison("inconclusive", None, NEGATIVE, [Estimate(2, 2)], top_fifth)
    assert compute_required_sample_size(1000, 100, comparison, 0)[0] == 7800  # 2.8² × 1,000


def test_psi_matches_definition_minus_sampling_bias():
    raw_psi = 0.25 * np.log(0.75 / 0.5) - 0.25 * np.log(0.25 / 0.5)
    psi = ColumnProfile(None, [50, 50]).compute_psi(np.array([75, 25]))
    assert psi == pytest.approx(raw_psi - 2 / 100)


def test_clustering_evidence_is_beta_binomial_likelihood_ratio():
    arm = np.array([0, 0, 0, 1, 1, 0, 1, 1])
    result = measure_clustering(pd.Series(list("aaabbbcc")), arm, np.zeros(8, dtype=int))
    treated_counts = [0, 2, 2]
    group_sizes = [3, 3, 2]

    def compute_log_likelihood(correlation):
        shape = (1 / correlation - 1) / 2
        return stats.betabinom.logpmf(treated_counts, group_sizes, shape, shape).sum()

    independent = stats.binom.logpmf(treated_counts, group_sizes, 0.5).sum()
    correlated = max(map(compute_log_likelihood, INTRACLASS_CORRELATIONS))
    assert result.log_evidence == pytest.approx(correlated - independent - np.log(4))
    assert result.agreement == pytest.approx((3 + 1 + 2 - 4) / (8 - 4))


def test_variance_floor_is_pooled_variance_of_mean_difference():
    table = samples.make_call_pilot(np.random.default_rng(0), 4000, treated_share=0.8)
    arm_sizes = table["group"].value_counts()
    expected = table["stayed"].var() * (70**2 / arm_sizes["call"] + 100**2 / arm_sizes["control"])
    errors = make_evaluator(table, incentive=30).pooled_errors
    assert np.mean(errors**2) / 4000 == pytest.approx(expected, rel=0.02)


def test_clustered_evaluator_uses_smaller_arm_and_cluster_means():
    table = samples.make_clustered_pilot(np.random.default_rng(0), 24, 50, treated_share=0.75)
    evaluator = make_evaluator(table, cluster="store")
    assert evaluator.degrees_of_freedom == 5
    store_means = 100 * table.groupby(["group", "store"])["stayed"].mean()
    expected_std = np.std(store_means - store_means.groupby("group").transform("mean"))
    treat_all = np.zeros((1, 1200), dtype=int)
    assert evaluator.compute_revenue_std(treat_all, True) == pytest.approx(expected_std)


def test_compare_policies_accounts_for_top_fifth_and_change_cost():
    table = samples.make_call_pilot(
        np.random.default_rng(0),
        6000,
        base_rate=0.3,
        effect=lambda table: 0.5 * (table["months"] < 15),
    )
    # The target set is empty, but the top fifth is profitable, so the verdict is not "nobody".
    evaluator = make_evaluator(table, cost=25)
    rank = evaluator.pilot.features["months"].to_numpy()[None] / 72
    no_offer = np.full(rank.shape, -1)
    best_offer = np.full(rank.shape, 0)
    policies = OutOfFoldPolicies(no_offer, best_offer, rank, no_offer, rank)
    assert compare_policies(evaluator, policies).verdict == "inconclusive"

    # Treating all is profitable. An arbitrary subset is better only if additions have a high cost.
    evaluator = make_evaluator(table)
    targeted = np.where(np.arange(6000) < 5000, 0, -1)[None]
    policies = OutOfFoldPolicies(targeted, best_offer, rank, no_offer, None)
    assert compare_policies(evaluator, policies).verdict == "everyone"
    change_cost_evaluator = replace(
        evaluator,
        economics=replace(evaluator.economics, change_cost=50),
        previous_status=2.0 * targeted[0] + 1,
    )
    assert compare_policies(change_cost_evaluator, policies).verdict == "target"


def test_holdout_ids_include_every_member_of_held_out_cluster():
    targets = pd.DataFrame({"id": list("abc"), "holdout": [1, 0, 0], "cluster": ["x", "X", "y"]})
    assert get_holdout_ids(targets) == ["a", "b"]


def compute_u_shaped_effect(table):
    return 0.5 * ((table["months"] < 30) | (table["months"] > 62))


PILOT = samples.make_call_pilot(
    np.random.default_rng(0), 4000, base_rate=0.2, effect=compute_u_shaped_effect
)


@pytest.fixture(scope="module")
def fitted_plan():
    previous = PILOT.assign(selected=PILOT["months"] < 30)
    options = samples.CALL_OPTIONS | {"cost": 10}
    return plan(PILOT, **options, incentive=10, previous=previous, change_cost=0.01)


def test_summary_reports_rules_turnover_and_segment_interval(fitted_plan):
    summary = fitted_plan.summary
    assert [group["rule"][:8] for group in summary["whom"]] == ["months ≤", "months >"]
    assert summary["changed"] == np.sum(fitted_plan.targets["selected"] != (PILOT["months"] < 30))
    largest = max(summary["segments"], key=lambda segment: segment["selected"])
    profit = largest["profit_per_contact"]
    standard_error = np.sqrt((90**2 * 0.21 + 100**2 * 0.16) / (largest["selected"] / 2))
    assert profit["high"] - profit["estimate"] == pytest.approx(1.96 * standard_error, rel=0.15)


def test_review_matches_worked_example(fitted_plan):
    """Half of the contacted customers stay, and one of the holdout."""
    targets = fitted_plan.targets
    contact_count = fitted_plan.summary["contact"]
    holdout_count = fitted_plan.summary["holdout"]
    selected_count = contact_count + holdout_count
    stayed = targets["contact"] * (targets["contact"].cumsum() % 2)
    is_first_holdout = targets.index == targets["holdout"].idxmax()
    summary = review(fitted_plan, targets.assign(stayed=stayed + is_first_holdout)).summary

    profit = 90 * stayed.sum() - 10 * contact_count - 100 * contact_count / holdout_count
    assert summary["realised"]["estimate"] == pytest.approx(profit)
    per_customer = profit / contact_count * selected_count / 4000
    assert summary["profit_per_customer"]["estimate"] == pytest.approx(per_customer)
    pilot_rate = PILOT["stayed"][(PILOT["group"] == "call") & (targets["selected"] == 1)].mean()
    assert summary["rates"]["contacted"]["pilot"] == pytest.approx(pilot_rate, abs=0.04)

    pooled_variance = (
        45**2 * contact_count / selected_count * (1 / contact_count + 1 / holdout_count)
    )
    unobserved_event_variance = 2 * 100**2 * (1 / contact_count**2 + 1 / holdout_count**2)
    expected_margin = 1.96 * np.sqrt(pooled_variance + unobserved_event_variance)
    per_contact = summary["realised_per_contact"]
    assert per_contact["high"] - per_contact["estimate"] == pytest.approx(expected_margin, rel=0.01)


def test_sensitivity_table_marks_intervals_that_include_zero(fitted_plan):
    page = render_plan_page(fitted_plan.summary, "")
    cells = re.findall(r'data-label="Cost × [\d.]+"[^>]*>([^<]*)', page)
    includes_zero = [row["low"] <= 0 <= row["high"] for row in fitted_plan.summary["sensitivity"]]
    assert [cell.endswith("?") for cell in cells] == includes_zero
    assert any(includes_zero)
