"""The options of `design` and `plan`, each evaluated against a simulated ground truth.

    python benchmarks/programme.py CHECK [--pilots N]

power       the power of a designed pilot, at the effects that it reports as detectable
coverage    coverage of the intervals for the profit and for `lead_over`, with each option
break_even  the launch rate of an offer that only breaks even, with each option
budget      the target set's total score under a budget, divided by the optimum or its LP bound
segment     a segment that starts to respond after the pilot
quarters    four quarters with a drifting effect: replanning against the pilot's unchanged plan
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np
from scipy.optimize import LinearConstraint, milp

from steadylift import design, score
from steadylift.campaign.baseline_policies import RISK_BASELINE_NAME
from steadylift.campaign.policy import LAUNCH_VERDICTS

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from verdicts import Check, is_covered, run_checks, try_plan

import samples
from samples import (
    compute_true_gain,
    make_subscribers_with_costs,
    simulate_campaign,
    simulate_pilot,
)

PILOT_SIZE = 5_000
CUSTOMER_COUNT = 12_000
FIRST_CUSTOMER_ID = 10**6
COST = 8
# Retention as a linear function of tenure in months: the slope and the intercept.
RETENTION_CURVES = {"even": (0.004, 0.4), "steep": (0.009, 0.05), "rare": (0.001, 0.03)}
OPTIONS = {
    "compare": {"compare": ["at_risk", "rfm"]},
    "cost columns, budget": {"cost": "call_cost", "incentive": "voucher", "budget": 15_000},
    "eligible, groups": {
        "eligible": "reachable",
        "group": "city",
        "max_share": 0.3,
        "min_group_share": {"Porto": 0.5},
        "max_group_share": {"Zürich": 0.1},
    },
    "explore": {"explore": 0.1},
    "history": {"explore": 0.1},
    "history, not explored": {},
    "history, effect halved": {"explore": 0.1},
}


def compute_newcomer_effect(table):
    return 0.3 * (table["months"] < 24)


def make_pilot(rng, effect=compute_newcomer_effect):
    return simulate_pilot(rng, make_subscribers_with_costs(rng, PILOT_SIZE), effect)


def run_plan(pilot, **options):
    """Plan without the baseline-policy and eligibility columns that `options` does not name."""
    used_columns = {*options.get("compare", []), options.get("eligible")}
    unused_columns = {"at_risk", "rfm", "reachable"} - used_columns
    return try_plan(pilot.drop(columns=list(unused_columns)), **{"cost": COST} | options)


def run_design_case(curve, seed):
    """Apply `plan`'s test of an offer to everyone, against zero and against break-even."""
    rng = np.random.default_rng([10, seed])
    customers = samples.make_subscribers(rng, 12_000)
    slope, intercept = RETENTION_CURVES[curve]
    retention = intercept + slope * customers["months"]
    customers["stayed"] = (rng.random(len(customers)) < retention).astype(int)
    pilot_design = design(customers, outcome="stayed", value=100, cost=4, seed=seed)
    pilot = pilot_design.pilot.rename(columns={"arm": "group"})
    is_treated = pilot["group"] == "contact"
    metrics = {"size": pilot_design.summary["size"]}
    for effect_name, cost in {"detectable_effect": 0, "effect_for_a_go": 4}.items():
        effect = pilot_design.summary[effect_name]
        retention = intercept + slope * pilot["months"] + effect * is_treated
        results = pilot.assign(stayed=(rng.random(len(pilot)) < retention).astype(int))
        evaluator = samples.make_evaluator(results, "stayed", 100, cost)
        metrics[effect_name] = evaluator.estimate_profit(np.zeros(len(pilot), int)).low > 0
    return metrics


def plan_with_option(case, rng, pilot_effect, later_effect):
    """Return a plan with `OPTIONS[case]`, its customers, and the effect that applies to them."""
    options = OPTIONS[case]
    customers = make_subscribers_with_costs(rng, CUSTOMER_COUNT, FIRST_CUSTOMER_ID)
    pilot = make_pilot(rng, pilot_effect)
    if not case.startswith("history"):
        return run_plan(pilot, customers=customers, **options), customers, pilot_effect
    # Use an earlier plan's targets, so that a history exists even if this pilot is inconclusive.
    targets = score(make_earlier_plan(), customers, **options)
    history = [(simulate_campaign(rng, customers, targets, later_effect), customers)]
    return run_plan(pilot, customers=customers, history=history), customers, later_effect


@cache
def make_earlier_plan():
    return run_plan(make_pilot(np.random.default_rng(0)))


def select_baseline_targets(plan, customers, target_count):
    """Return the target mask of each baseline policy, computed independently of `plan`'s own."""
    model = plan.policy.models[0]
    uplift, treated_outcome = model.predict(customers.assign(city=customers["city"].str.lower()))
    return {
        "at_risk": customers["at_risk"] == "yes",
        "rfm": customers["rfm"].rank(ascending=False, method="first") <= target_count,
        RISK_BASELINE_NAME: np.argsort(np.argsort(treated_outcome - uplift)) < target_count,
    }


def run_coverage_case(case, seed):
    effect_scale = 0.5 if "halved" in case else 1

    def compute_later_effect(table):
        return effect_scale * compute_newcomer_effect(table)

    rng = np.random.default_rng([11, seed])
    plan, customers, effect = plan_with_option(
        case, rng, compute_newcomer_effect, compute_later_effect
    )
    if plan is None or plan.verdict not in LAUNCH_VERDICTS:
        return {"no go": True}
    options = OPTIONS[case]
    gain = compute_true_gain(
        customers, effect, options.get("cost", COST), options.get("incentive", 0)
    )
    true_profit = gain @ plan.targets["contact"]
    metrics = {"go": True, "profit": is_covered(plan.summary["profit"], true_profit)}
    if case == "compare":
        is_selected = plan.targets["selected"].to_numpy(bool)
        baselines = select_baseline_targets(plan, customers, is_selected.sum())
        for name, baseline_targets in baselines.items():
            true_difference = np.mean(gain * (is_selected.astype(float) - baseline_targets))
            metrics[name] = is_covered(plan.summary["lead_over"][name], true_difference)
    return metrics


def run_break_even_case(case, seed):
    options = OPTIONS[case]

    def compute_break_even_effect(table):
        cost = table.get(options.get("cost"), COST)
        incentive = table.get(options.get("incentive"), 0)
        return (cost + incentive * samples.compute_base_rate(table)) / (100 - incentive)

    rng = np.random.default_rng([12, seed])
    plan, _, _ = plan_with_option(case, rng, compute_break_even_effect, compute_break_even_effect)
    if plan is None:
        return {"stopped": True}
    return {"go": plan.verdict in LAUNCH_VERDICTS}


def run_budget_case(customer_count, seed):
    rng = np.random.default_rng([13, seed])
    pilot = make_pilot(rng)
    customers = make_subscribers_with_costs(rng, customer_count, FIRST_CUSTOMER_ID)
    budget = customer_count * rng.uniform(0.3, 1.5)
    targets = run_plan(pilot, customers=customers, cost="call_cost", budget=budget).targets
    scores = targets["score"].to_numpy()
    costs = customers["call_cost"].to_numpy()
    solution = milp(
        -scores,
        integrality=customer_count < 1_000,  # A larger problem gets the LP relaxation's bound.
        bounds=(0, 1),
        constraints=LinearConstraint(costs, ub=budget),
    )
    share_of_bound = scores @ targets["selected"] / -solution.fun
    return {
        "share of the bound": share_of_bound,
        "under 99%": share_of_bound < 0.99,
        "over budget": costs @ targets["selected"] > budget,
    }


def run_new_segment_case(explore, seed):
    def compute_later_effect(table):
        segment_effect = 0.25 * (table["months"] >= 24) * (table["city"] == "Porto")
        return compute_newcomer_effect(table) + segment_effect

    rng = np.random.default_rng([14, seed])
    pilot = make_pilot(rng)
    customers = make_subscribers_with_costs(rng, 20_000, FIRST_CUSTOMER_ID)
    first_plan = run_plan(pilot, customers=customers, explore=explore)
    results = simulate_campaign(rng, customers, first_plan.targets, compute_later_effect)
    second_plan = run_plan(pilot, customers=customers, history=[(results, customers)])
    gain = compute_true_gain(customers, compute_later_effect, COST)
    attainable_gain = gain.clip(0).sum()
    first_share = gain @ first_plan.targets["selected"] / attainable_gain
    second_share = gain @ second_plan.targets["selected"] / attainable_gain
    return {
        "share before": first_share,
        "share of the attainable": second_share,
        "at least 85%": second_share >= 0.85,
    }


def run_four_quarters(scenario, seed):
    """The responsive tenure range may shift each quarter. Consecutive files share some IDs."""
    shift_months = {"moving": 9, "still": 0}[scenario]

    def make_effect(quarter):
        min_months = shift_months * quarter
        return lambda table: 0.3 * table["months"].between(min_months, 23 + min_months)

    rng = np.random.default_rng([15, seed])
    pilot = make_pilot(rng, make_effect(0))
    static_plan = run_plan(pilot)
    history = []
    static_profit = 0
    adaptive_profit = 0
    for quarter in range(1, 5):
        effect = make_effect(quarter)
        customers = make_subscribers_with_costs(
            rng, CUSTOMER_COUNT, FIRST_CUSTOMER_ID + 4_000 * quarter
        )
        plan = run_plan(pilot, customers=customers, history=history, explore=0.1)
        gain = compute_true_gain(customers, effect, COST)
        static_profit += gain @ score(static_plan, customers)["contact"]
        adaptive_profit += gain @ plan.targets["contact"]
        if plan.verdict in LAUNCH_VERDICTS:
            results = simulate_campaign(rng, customers, plan.targets, effect)
            history = [*history, (results, customers)]
    return {
        "unchanged": static_profit,
        "learning": adaptive_profit,
        "learning is ahead": adaptive_profit > static_profit,
    }


CHECKS = {
    "power": [Check(run_design_case, RETENTION_CURVES, 400)],
    "coverage": [Check(run_coverage_case, OPTIONS, 200)],
    "break_even": [Check(run_break_even_case, list(OPTIONS)[:-1], 200)],
    "budget": [Check(run_budget_case, [100, 20_000], 12)],
    "segment": [Check(run_new_segment_case, [0.1], 40)],
    "quarters": [Check(run_four_quarters, ["moving", "still"], 12)],
}

if __name__ == "__main__":
    # Import by module name, so that worker processes can import the jobs and keep their caches.
    import programme

    run_checks(programme.CHECKS, __doc__)
