"""Allocation under individual costs, eligibility and group quotas, checked against a MILP."""

import os
import sqlite3
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import LinearConstraint, milp

from steadylift import InputError, plan, review, score
from steadylift.campaign.constraints import (
    ScoredCustomers,
    allocate_offers,
    allocate_single_offer,
    check_feasibility,
)
from steadylift.campaign.economics import CustomerEconomics, Economics

from samples import (
    CALL_OPTIONS,
    compute_true_gain,
    make_subscribers_with_costs,
    simulate_campaign,
    simulate_pilot,
)

UNCONSTRAINED = Economics(
    value=1,
    costs=["cost"],
    incentives=[0],
    max_share=1,
    budget=None,
    change_cost=0,
    holdout=0,
    seed=0,
)


def make_scored_customers(seed, row_count, offer_count):
    random = np.random.default_rng(seed)
    spend = random.gamma(1.5, 3, (row_count, offer_count))
    group = pd.Categorical(random.choice(list("abc"), row_count, p=[0.5, 0.3, 0.2]))
    gain = random.normal(6, 6, (row_count, offer_count)) - spend - 9 * (group == "c")[:, None]
    eligible = random.random(row_count) < 0.9
    accounts = CustomerEconomics(np.ones(row_count), spend, 0 * spend, eligible, group)
    return ScoredCustomers(gain, spend, np.arange(row_count, dtype=np.uint64), accounts)


@pytest.mark.parametrize("has_quotas", [False, True])
@pytest.mark.parametrize(("row_count", "offer_count"), [(30, 1), (60, 2), (700, 1), (400, 3)])
def test_allocation_is_feasible_and_near_optimal(row_count, offer_count, has_quotas):
    customers = make_scored_customers(row_count, row_count, offer_count)
    economics = replace(UNCONSTRAINED, budget=0.6 * row_count, max_share=0.35)
    # The MILP has one binary variable for each pair of a customer and an offer.
    offers_by_customer = np.repeat(np.eye(row_count), offer_count, axis=1)
    constraints = [
        LinearConstraint(customers.spend.ravel(), 0, 0.6 * row_count),
        LinearConstraint(np.ones(row_count * offer_count), 0, 0.35 * row_count),
        LinearConstraint(offers_by_customer, 0, customers.accounts.eligible),
    ]
    if has_quotas:
        economics = replace(economics, min_group_share={"C": 0.3}, max_group_share={"a": 0.2})
        group = np.repeat(customers.accounts.group, offer_count)
        constraints += [
            LinearConstraint(group == "c", 0.3 * np.sum(group == "c") / offer_count, row_count),
            LinearConstraint(group == "a", 0, 0.2 * np.sum(group == "a") / offer_count),
        ]
    gain = customers.gain.ravel()
    optimal_gain = -milp(-gain, integrality=1, bounds=(0, 1), constraints=constraints).fun

    offers = allocate_offers(customers, economics)
    solution = (offers[:, None] == np.arange(offer_count)).ravel().astype(float)
    assert min(np.min(constraint.residual(solution)) for constraint in constraints) > -1e-9
    assert gain @ solution > 0.995 * optimal_gain


def test_allocation_suppresses_solver_output(monkeypatch, capfd):
    writes = []

    def solve_verbosely(*arguments, **options):
        writes.append(os.write(1, b"debugging"))
        return milp(*arguments, **options)

    monkeypatch.setattr("steadylift.campaign.constraints.milp", solve_verbosely)
    allocate_offers(make_scored_customers(0, 100, 1), replace(UNCONSTRAINED, budget=20))
    os.write(1, b"the verdict")
    assert len(writes) == 1
    assert capfd.readouterr().out == "the verdict"


def test_allocation_breaks_ties_at_random_regardless_of_row_order():
    economics = replace(UNCONSTRAINED, budget=1000)
    customers = replace(
        make_scored_customers(0, 3000, 1), gain=np.ones((3000, 1)), spend=np.full((3000, 1), 2.0)
    )
    selected = allocate_offers(customers, economics) == 0
    assert selected.sum() == 500
    assert np.flatnonzero(selected).mean() == pytest.approx(1500, abs=150)

    order = np.arange(3000)[::-1]
    reversed_customers = ScoredCustomers(
        customers.gain, customers.spend, customers.keys[order], customers.accounts.take(order)
    )
    assert np.array_equal(allocate_offers(reversed_customers, economics)[order] == 0, selected)


def test_single_offer_respects_quotas_and_eligibility():
    customers = make_scored_customers(1, 2000, 2)
    economics = replace(UNCONSTRAINED, max_group_share={"": 0.5, "b": 0})
    offers = allocate_single_offer(1, customers, economics)
    shares = pd.Series(offers == 1).groupby(customers.accounts.group).mean()
    assert shares.tolist() == pytest.approx([0.5, 0, 0.5], abs=0.002)
    assert (offers[~customers.accounts.eligible] == -1).all()


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ({"min_group_share": {"": 1}}, "eligible"),
        ({"min_group_share": {"": 0.5}, "max_share": 0.3}, "max_share allows 60"),
        ({"min_group_share": {"": 0.5}, "budget": 20}, "budget leaves 20"),
        ({"explore": 0.5, "budget": 20}, "whole budget"),
    ],
)
def test_check_feasibility_names_conflicting_constraints(constraints, message):
    customers = make_scored_customers(2, 200, 1)
    economics = replace(UNCONSTRAINED, **constraints)
    with pytest.raises(InputError, match=message):
        check_feasibility(allocate_offers(customers, economics), customers, economics)


def test_allocation_keeps_heuristic_solution_when_solver_is_worse(monkeypatch):
    def select_nothing(loss, **options):
        return SimpleNamespace(x=np.zeros(len(loss)))

    customers = make_scored_customers(0, 100, 1)
    economics = replace(UNCONSTRAINED, budget=60)
    optimal_gain = customers.gain[allocate_offers(customers, economics) == 0].sum()
    monkeypatch.setattr("steadylift.campaign.constraints.milp", select_nothing)
    heuristic_gain = customers.gain[allocate_offers(customers, economics) == 0].sum()
    assert 0.8 * optimal_gain < heuristic_gain <= optimal_gain


def compute_effect(table):
    return 0.3 * (table["months"] < 24)


random = np.random.default_rng(0)
PILOT = simulate_pilot(random, make_subscribers_with_costs(random, 5000), compute_effect)
CUSTOMERS = make_subscribers_with_costs(random, 15_000, 10**6)
TRUE_GAIN = compute_true_gain(CUSTOMERS, compute_effect, "call_cost", "voucher")
OPTIONS = CALL_OPTIONS | {
    "cost": "Call_Cost",
    "incentive": "voucher",
    "eligible": "reachable",
    "group": "city",
    "compare": ["at_risk", "rfm"],
    "customers": CUSTOMERS,
}


@pytest.fixture(scope="module")
def constrained_plan():
    return plan(PILOT, **OPTIONS, budget=22_000, min_group_share={"PORTO": 0.45})


def test_plan_satisfies_constraints_and_reports_their_cost(constrained_plan):
    targets = constrained_plan.targets
    summary = constrained_plan.summary
    selected = targets["selected"] == 1
    assert len(targets) == len(CUSTOMERS)
    assert not selected[CUSTOMERS["reachable"] == "no"].any()
    assert 21_900 < targets["expected_cost"][selected].sum() <= 22_000.01
    assert CUSTOMERS["call_cost"][selected].mean() < 0.85 * CUSTOMERS["call_cost"].mean()
    shares = selected.groupby(CUSTOMERS["city"].str.lower()).mean()
    assert {row["group"]: row["share"] for row in summary["groups"]} == pytest.approx(dict(shares))
    assert shares["porto"] == pytest.approx(0.45, abs=0.001)
    assert summary["profit"]["low"] < TRUE_GAIN @ targets["contact"] < summary["profit"]["high"]
    assert {"reachable", "at_risk", "rfm"}.isdisjoint(summary["pilot"]["features"])

    relaxed_economics = replace(constrained_plan.policy.economics, min_group_share={})
    relaxed_policy = replace(constrained_plan.policy, economics=relaxed_economics)
    relaxed = score(replace(constrained_plan, policy=relaxed_policy), CUSTOMERS)
    quota_cost = relaxed["score"] @ relaxed["selected"] - targets["score"] @ selected
    assert summary["price_of_limits"] == pytest.approx(quota_cost, abs=0.1)
    assert quota_cost > 1000


def test_paired_difference_covers_true_value_for_each_baseline(constrained_plan):
    selected = constrained_plan.targets["selected"]
    eligible = CUSTOMERS["reachable"] == "yes"
    baselines = {"at_risk": eligible & (CUSTOMERS["at_risk"] == "yes")}
    for name, column in {"rfm": "rfm", "churn-risk list": "bill"}.items():
        baselines[name] = CUSTOMERS[column].where(eligible).rank(ascending=False) <= selected.sum()
    for name, baseline_selected in baselines.items():
        difference = constrained_plan.summary["lead_over"][name]
        true_difference = np.mean(TRUE_GAIN * (selected - baseline_selected))
        assert difference["low"] < true_difference < difference["high"], name
        assert difference["share"] == pytest.approx(baseline_selected.mean(), abs=0.02)
    assert "The list beats choosing by “at_risk”" in repr(constrained_plan)


def test_saved_plan_applies_individual_costs_and_eligibility(constrained_plan, tmp_path):
    constrained_plan.save(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "at least 45% of “PORTO”" in page
    assert "a churn-risk list of the same size" in page

    pd.testing.assert_frame_equal(score(tmp_path, CUSTOMERS), constrained_plan.targets)
    with pytest.raises(InputError, match="reachable"):
        score(tmp_path, CUSTOMERS.drop(columns="reachable"))
    has_consent = CUSTOMERS["months"] % 4 > 0
    targets = score(tmp_path, CUSTOMERS.assign(consent=has_consent), eligible="consent")
    assert not targets["contact"][~has_consent].any()

    with closing(sqlite3.connect(":memory:")) as database:
        CUSTOMERS.to_sql("customers", database)
        query_result = pd.read_sql(constrained_plan.sql, database)
    contact_counts = query_result["contact"].groupby(CUSTOMERS["reachable"]).sum()
    assert contact_counts["no"] == 0
    assert contact_counts["yes"] > 0

    results = simulate_campaign(
        np.random.default_rng(1), CUSTOMERS, constrained_plan.targets, compute_effect
    )
    rows = results.join(CUSTOMERS[["call_cost", "voucher"]]).query("selected == 1")
    profit = 100 * rows.stayed - rows.contact * (rows.call_cost + rows.voucher * rows.stayed)
    realised = review(tmp_path, results).summary["realised_per_contact"]["estimate"]
    assert realised == pytest.approx(profit.groupby(rows.contact).mean().diff()[1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cost": "call_costs"}, "or a column"),
        ({"cost": "stayed"}, "known before"),
        ({"cost": "rfm"}, "negative"),
        ({"eligible": "city"}, "yes or no"),
        ({"eligible": "consent", "customers": None}, "consent"),
        ({"compare": ["city"]}, "yes and no, or a score"),
        ({"compare": ["stayed"]}, "must be different columns"),
        ({"group": "bill"}, "up to 100"),
        ({"group": None, "min_group_share": 0.1}, "need group"),
        ({"max_group_share": {"Lisbon": 0.1}}, "the groups are"),
        ({"min_group_share": 0.5, "max_group_share": {"porto": 0.1}}, "is above"),
        ({"explore": 0.7}, "explore must be"),
    ],
)
def test_plan_rejects_invalid_constraint_options(options, message):
    with pytest.raises(InputError, match=message):
        plan(PILOT, **OPTIONS | options)
