"""Error rates of the verdicts, and coverage of the intervals, in simulation.

    python benchmarks/verdicts.py CHECK [--pilots N]

scenarios   five simulated scenarios
worthless   pilots with a null effect, and an assignment or outcome that invites a false positive
promises    forecasts that are marginally significant, or that a post-treatment column would bias
power       the power lost to the variance floor, for a profitable offer
clean       the refusal rate on valid pilots, and on the real trials
reviews     four quarters with attrition; losing campaigns with heavy tails; few clusters
trials      Starbucks and Hillstrom, ten seeds each
coverage    `value_of_list`, 1,000 trials at each treated share
"""

import argparse
import sys
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd

from steadylift import InputError, plan, review, score, value_of_list
from steadylift.campaign.policy import LAUNCH_VERDICTS
from steadylift.parallel import map_parallel
from steadylift.stats.estimates import estimate_cross_fitted_mean

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import campaigns
import samples

# For each case: the function that simulates a pilot, and the options for `plan`.
NULL_EFFECT_CASES = {
    "joined": (samples.make_duplicated_pilot, {}),
    "joined, no ID": (
        lambda rng: samples.make_duplicated_pilot(rng).drop(columns="customer_id"),
        {},
    ),
    "waves": (samples.make_batched_pilot, {}),
    "waves, excluded": (samples.make_batched_pilot, {"exclude": ["sent", "customer_id"]}),
    "waves, --strata": (samples.make_batched_pilot, {"strata": "sent"}),
    "stores, excluded": (samples.make_clustered_pilot, {"exclude": ["store"]}),
    "stores, --cluster": (samples.make_clustered_pilot, {"cluster": "store"}),
    "stores 3:1, --cluster": (
        partial(samples.make_clustered_pilot, treated_share=0.75),
        {"cluster": "store"},
    ),
    "households": (
        partial(samples.make_clustered_pilot, clusters=700, size=3, base_rate_std=0.4),
        {},
    ),
    "households, --cluster": (
        partial(samples.make_clustered_pilot, clusters=700, size=3, base_rate_std=0.4),
        {"cluster": "store"},
    ),
    "big spenders, 90:10": (samples.make_heavy_tailed_pilot, samples.SPEND_OPTIONS),
    "big spenders, 50:50": (
        partial(samples.make_heavy_tailed_pilot, treated_share=0.5),
        samples.SPEND_OPTIONS,
    ),
    "big spenders, 10:90": (
        partial(samples.make_heavy_tailed_pilot, treated_share=0.1),
        samples.SPEND_OPTIONS,
    ),
}
FORECAST_CASES = {  # The function that simulates a pilot, and the true profit per contact.
    "only just passes": (partial(samples.make_call_pilot, row_count=1200, effect=0.04), 3),
    "survey, effect 0.05": (partial(samples.make_post_treatment_pilot, effect=0.05), 4),
    "survey, effect 0.1": (samples.make_post_treatment_pilot, 9),
}
TRIALS = {  # The file name, the treatment column, the outcome column, and the options for `plan`.
    "Starbucks": (
        "trials/starbucks_train.csv",
        "Promotion",
        "purchase",
        {"value": 10, "cost": 0.15},
    ),
    "Hillstrom": (
        "hillstrom.csv",
        "segment",
        "spend",
        {"value": 0.3, "cost": 0.1, "control": "No E-Mail", "exclude": ["visit", "conversion"]},
    ),
    "Insurance": ("trials/information_train.csv.gz", "TREATMENT", "PURCHASE", {}),
    "Voting": ("trials/gotv_social.csv.gz", "messages", "primary2006", {"good": 1}),
}


class Check(NamedTuple):
    """`job(case, seed)` returns a dictionary of metrics, which are summed over the seeds."""

    job: Callable
    cases: Iterable
    default_seed_count: int


class ValidationPassedError(Exception):
    """Stops `plan` after it has validated the pilot, and before it fits a model."""


def try_plan(pilot, **options):
    """Return the plan, or None if it is refused. The stability refits change no decision."""
    with patch("steadylift.campaign.planning.measure_stability", return_value=None):
        try:
            return plan(pilot, **samples.CALL_OPTIONS | options)
        except InputError:
            return None


def is_covered(interval, true_value):
    return interval["low"] - 1e-6 <= true_value <= interval["high"] + 1e-6


def run_scenario(scenario, seed):
    effect, correct_verdicts = samples.SCENARIOS[scenario]
    options = {"treatment": "arm", "outcome": "bought", "value": 180, "cost": 15, "seed": seed}
    result = try_plan(samples.make_scenario_pilot(effect, seed), **options)
    if result is None:
        return {"stopped": True}
    policy = result.policy
    population = samples.make_scenario_pilot(effect, 10**6, 50_000)
    if policy.verdict in {"target", "inconclusive"}:
        is_targeted = 180 * policy.models[0].predict(population)[0] > 15
    else:
        is_targeted = np.full(len(population), policy.verdict == "everyone")
    true_profit = np.mean(is_targeted * (180 * effect(population) - 15))
    return {
        "right": policy.verdict in correct_verdicts,
        "go": policy.verdict in LAUNCH_VERDICTS,
        "covered": is_covered(result.summary["profit_per_customer"], true_profit),
    }


def run_null_effect_case(case, seed):
    simulate_pilot, options = NULL_EFFECT_CASES[case]
    result = try_plan(simulate_pilot(np.random.default_rng([4, seed])), **options)
    if result is None:
        return {"stopped": True}
    true_profit = -result.policy.economics.costs[0]
    return {
        "go": result.verdict in LAUNCH_VERDICTS,
        "covered": is_covered(result.summary["everyone"]["call"], true_profit),
    }


def run_forecast_case(case, seed):
    simulate_pilot, true_profit = FORECAST_CASES[case]
    result = try_plan(simulate_pilot(np.random.default_rng([5, seed])))
    if result is None:
        return {"stopped": True}
    if result.verdict not in LAUNCH_VERDICTS:
        return {"covered": is_covered(result.summary["everyone"]["call"], true_profit)}
    forecast = result.summary["promised_per_contact"]
    return {
        "go": True,
        "covered": is_covered(forecast, true_profit),
        "go, covered": is_covered(forecast, true_profit),
        "sum of promises": forecast["estimate"],
    }


def run_valid_pilot(_, seed):
    pilot = samples.make_realistic_pilot(np.random.default_rng([6, seed]))
    with patch("steadylift.campaign.planning.fit_pilot", side_effect=ValidationPassedError):
        try:
            return {"stopped": try_plan(pilot) is None}
        except ValidationPassedError:
            return {"stopped": False}


def run_power_case(treated_share, seed):
    """The offer adds 5 on average to a heavy-tailed spend."""
    rng = np.random.default_rng([9, seed])
    pilot = samples.make_heavy_tailed_pilot(rng, treated_share)
    pilot["spend"] += 20 * (pilot["group"] == "call") * (rng.random(len(pilot)) < 0.25)
    evaluator = samples.make_evaluator(pilot, "spend", 1, 0.15)
    without_floor = estimate_cross_fitted_mean(evaluator.profits.T)
    with_floor = evaluator.estimate_profit(np.zeros(len(pilot), dtype=int))
    return {"passes": with_floor.low > 0, "would pass with no floor": without_floor.low > 0}


def run_real_trial(name, seed):
    file_name, treatment, outcome, options = TRIALS[name]
    pilot = campaigns.read_data_file(file_name)
    result = try_plan(pilot, treatment=treatment, outcome=outcome, seed=seed, **options)
    if result is None:
        return {"stopped": True}
    return {f"{result.verdict} {result.summary['offer'] or ''}": True}


@cache
def make_plan_for_review(case):
    rng = np.random.default_rng(7)
    if case == "stores":
        return try_plan(samples.make_clustered_pilot(rng, 40, effect=0.3), cluster="store")
    if case == "attrition":
        return try_plan(samples.make_call_pilot(rng, base_rate=0.5, effect=0.21))
    pilot = samples.make_heavy_tailed_pilot(rng, 0.5)
    pilot["spend"] = pilot["spend"].clip(upper=50) + 5 * (pilot["group"] == "call")
    return try_plan(pilot, **samples.SPEND_OPTIONS)


def run_review_case(case, seed):
    campaign_plan = make_plan_for_review(case)
    rng = np.random.default_rng([8, seed])
    if case == "attrition":
        return review_four_quarters(campaign_plan, rng)
    if case == "stores":
        customers = samples.make_clustered_pilot(rng, 30, 60)
        results = score(campaign_plan, customers).assign(stayed=customers["stayed"])
        true_profit = -1
    else:
        targets = score(campaign_plan, samples.make_subscribers(rng, 4000))
        results = targets.assign(spend=samples.draw_heavy_tailed_spend(rng, 4000))
        true_profit = -0.15
    campaign_review = review(campaign_plan, results)
    return {
        "keep": campaign_review.verdict == "keep",
        "covered": is_covered(campaign_review.summary["realised_per_contact"], true_profit),
    }


def review_four_quarters(campaign_plan, rng):
    """Baseline retention varies by customer, and those who leave are absent from the next file."""
    customers = samples.make_subscribers(rng, 20_000)
    retention = rng.uniform(0.1, 0.79, 20_000)
    coverage = {}
    for quarter in range(1, 5):
        targets = score(campaign_plan, customers)
        stayed = rng.random(len(targets)) < retention + 0.21 * targets["contact"].to_numpy()
        summary = review(campaign_plan, targets.assign(stayed=stayed.astype(int))).summary
        coverage[f"quarter {quarter} covered"] = is_covered(summary["realised_per_contact"], 20)
        customers = customers[stayed]
        retention = retention[stayed]
    return coverage


def run_policy_value_case(treated_share, seed):
    trial = samples.make_nonlinear_experiment(seed, 4_000, treated_share)
    policy_value = value_of_list(trial, trial.features["x"] > 0.6, 180, 15)
    return {"covered": is_covered(policy_value.to_dict(), samples.TRUE_POLICY_VALUE)}


CHECKS = {
    "scenarios": [Check(run_scenario, samples.SCENARIOS, 400)],
    "worthless": [Check(run_null_effect_case, NULL_EFFECT_CASES, 200)],
    "promises": [Check(run_forecast_case, FORECAST_CASES, 200)],
    "power": [Check(run_power_case, [0.5, 0.9], 200)],
    "clean": [Check(run_valid_pilot, ["fair pilots"], 400), Check(run_real_trial, TRIALS, 1)],
    "reviews": [Check(run_review_case, ["attrition", "big spenders", "stores"], 400)],
    "trials": [Check(run_real_trial, ["Starbucks", "Hillstrom"], 10)],
    "coverage": [Check(run_policy_value_case, [0.5, 0.9], 1_000)],
}


def run_checks(checks, description):
    """Run the entry of `checks` that the command line names, and print each case's totals."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("check", choices=checks)
    parser.add_argument("--pilots", type=int)
    parser.add_argument("--only", default="", help="run only the cases with this name prefix")
    parser.add_argument("--workers", type=int, default=0)
    options = parser.parse_args()
    for check in checks[options.check]:
        seed_count = check.default_seed_count
        if options.pilots and seed_count > 10:  # The real trials keep their seed counts.
            seed_count = options.pilots
        for case in check.cases:
            if not str(case).startswith(options.only):
                continue
            job = partial(check.job, case)
            rows = map_parallel(job, range(seed_count), options.workers, str(case))
            totals = pd.DataFrame(rows).astype(float).sum()
            fields = [f"{name} {total:.6g};" for name, total in totals.items()]
            print(f"{case}, of {seed_count}:", *fields, flush=True)


if __name__ == "__main__":
    # Import by module name, so that worker processes can import the jobs and keep their caches.
    import verdicts

    run_checks(verdicts.CHECKS, __doc__)
