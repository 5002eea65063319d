"""How often a losing campaign is launched, and how often valid input is refused.

    python benchmarks/safeguards.py CHECK [--pilots N]

losing      inputs that would give a launch that loses money, or a badly biased forecast
valid       randomised trials of many designs, with the harmless irregularities of real files
ordinary    later customer files, with ordinary drift
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from steadylift import InputError, score

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from verdicts import Check, run_checks, try_plan

import trials

PILOT_SIZE = 2_000
CUSTOMER_COUNT = 4_000


def make_customers(rng, row_count, first_id=0):
    customers = trials.make_customers(rng, row_count, first_id)
    return customers.assign(
        bill=rng.gamma(6, 9, row_count).round(2),
        tier=rng.choice(["basic", "plus", "pro"], row_count, p=[0.5, 0.3, 0.2]),
        visits=rng.poisson(2, row_count),
    )


def run_plan(trial, **options):
    """Return the plan, or None if it is refused."""
    return try_plan(trial, **trials.PLAN_OPTIONS | options)


def choose_key_feature(rng):
    """Return a feature, and an effect that is confined to one of its tails."""
    name, threshold = [("age", 40), ("bill", 43)][rng.integers(2)]
    return name, lambda table: 0.3 * (table[name] < threshold).to_numpy()


def plan_with_bad_outcome(rng):
    customers = make_customers(rng, PILOT_SIZE)
    trial = trials.make_trial(rng, customers, np.where(customers["age"] < 50, -0.2, 0.2), 0.35)
    name = rng.choice(["dropout", "expired", "not_renewed", "uninstalled", "gone"])
    return run_plan(trial.rename(columns={"stayed": name}), outcome=str(name))


def plan_with_ledger_cost(rng):
    trial = trials.make_trial(rng, make_customers(rng, PILOT_SIZE), 0.1)
    ledger = rng.uniform(12, 18, PILOT_SIZE) * (trial["arm"] == "offer")
    return run_plan(trial.assign(paid=ledger), cost="paid", exclude=["paid"])


def plan_with_excluded_confounder(rng):
    batch = rng.integers(rng.choice([2, 3, 8]), size=4_000)
    level = np.linspace(-1, 1, batch.max() + 1)[batch]
    trial = trials.make_trial(
        rng,
        make_customers(rng, 4_000),
        effect=0,
        base_rate=0.6 + rng.uniform(0.04, 0.15) * level,
        treated_share=0.5 + rng.uniform(0.15, 0.4) * level,
    )
    cost = rng.uniform(2, 5)
    return run_plan(trial.assign(drop=batch), exclude=["drop"], cost=cost)


def make_shift_case(corrupt):
    def plan_with_shift(rng):
        name, effect = choose_key_feature(rng)
        trial = trials.make_trial(rng, make_customers(rng, PILOT_SIZE), effect)
        customers = make_customers(rng, CUSTOMER_COUNT, 10_000)
        return run_plan(trial, customers=customers.assign(**{name: corrupt(rng, customers[name])}))

    return plan_with_shift


def plan_with_lower_values(rng):
    """The effect depends on age, and the customer value is strongly correlated with age."""
    noise = rng.uniform(0.02, 0.15)

    def make_valued_customers(row_count, first_id, factor):
        customers = make_customers(rng, row_count, first_id)
        customer_value = 4 * customers["age"] * rng.lognormal(0, noise, row_count)
        return customers.assign(worth=factor * customer_value)

    trial = trials.make_trial(rng, make_valued_customers(4_000, 0, 1))
    customers = make_valued_customers(CUSTOMER_COUNT, 10_000, 0.6)
    return run_plan(trial, value="worth", cost=20, customers=customers)


def plan_with_costly_exploration(rng):
    trial = trials.make_trial(rng, make_customers(rng, PILOT_SIZE))
    return run_plan(trial, cost=20, explore=0.5)


@cache
def make_reference_plan(seed=0):
    rng = np.random.default_rng([20, seed])
    name, effect = choose_key_feature(rng)

    def compute_upper_tail_effect(table):
        return 0.3 * (table[name] > 58).to_numpy()

    if seed % 2:  # Ordinary drift moves customers into the upper tail.
        effect = compute_upper_tail_effect
    trial = trials.make_trial(rng, make_customers(rng, rng.choice([2_000, 6_000])), effect)
    if seed % 4 == 3:
        return run_plan(trial, value="bill", cost=5)
    return run_plan(trial)


def plan_with_edited_exploration(rng):
    customers = make_customers(rng, CUSTOMER_COUNT, 10_000)
    results = trials.add_outcome(
        rng, score(make_reference_plan(), customers, explore=0.2), customers
    )
    is_unreached = (results["stayed"] == 0) & (rng.random(CUSTOMER_COUNT) < 0.6)
    results.loc[is_unreached & (results["explore"] == 1), ["contact", "explore"]] = 0
    trial = trials.make_trial(rng, make_customers(rng, PILOT_SIZE))
    return run_plan(trial, history=[(results, customers)])


def plan_with_relabelled_group(rng):
    trial = trials.make_trial(rng, make_customers(rng, PILOT_SIZE))
    customers = make_customers(rng, CUSTOMER_COUNT, 10_000)
    customers["tier"] = customers["tier"].mask(
        (customers["tier"] == "pro") & (rng.random(CUSTOMER_COUNT) < 0.5), "Pro plan"
    )
    return run_plan(trial, group="tier", max_group_share={"pro": 0}, customers=customers)


LOSING_CASES = {
    "outcome direction": plan_with_bad_outcome,
    "ledger cost": plan_with_ledger_cost,
    "excluded confounder": plan_with_excluded_confounder,
    "constant feature": make_shift_case(lambda rng, values: 30),
    "halved feature": make_shift_case(lambda rng, values: values / 2),
    "placeholder": make_shift_case(
        lambda rng, values: values.mask(rng.random(len(values)) < 0.45, -1)
    ),
    "lower values": plan_with_lower_values,
    "costly exploration": plan_with_costly_exploration,
    "edited exploration": plan_with_edited_exploration,
    "relabelled group": plan_with_relabelled_group,
}


def run_losing_case(name, seed):
    result = LOSING_CASES[name](np.random.default_rng([21, seed]))
    if result is None:
        return {"refused": True, "launch": False}
    return {"launch": result.summary["recommendation"] == "launch"}


def run_valid_trial(_, seed):
    rng = np.random.default_rng([22, seed])
    row_count = rng.choice([600, 1_500, 4_000])
    customers = make_customers(rng, row_count)
    effect = rng.choice([0, 0.1, 0.3]) * (rng.random() < 0.5 or customers["age"] < 40)
    share = rng.choice([0.5, 0.5, 0.8, 0.2])
    options = {"cost": rng.choice([2, 5, 10])}
    if rng.random() < 0.25:
        customers["wave"] = rng.integers(3, size=row_count)
        share = np.array([0.3, 0.5, 0.7])[customers["wave"]]
        options["strata"] = "wave"
    trial = trials.make_trial(rng, customers, effect, 0.45 + 0.002 * customers["bill"], share)
    is_treated = trial["arm"] == "offer"
    contact_date = pd.Timestamp("2026-03-01") + pd.to_timedelta(rng.integers(0, 20, row_count), "D")
    trial = trial.assign(
        joined=contact_date.strftime("%d/%m/%Y"),
        called_on=contact_date.where(is_treated),
        fee=rng.uniform(2, 10, row_count).round(2),
        last_spend=rng.lognormal(4, 1, row_count),
        opened=is_treated & (rng.random(row_count) < 0.4),
        notes=rng.choice(["a", "b", None], row_count),
    )
    options["exclude"] = ["opened", "notes"]
    if rng.random() < 0.25:
        options["cost"] = "fee"
    if rng.random() < 0.2:
        trial["spend"] = trial["last_spend"] * rng.lognormal(0, 0.2, row_count)
        trial["spend"] += 40 * effect * is_treated
        trial = trial.drop(columns="stayed")
        options |= {"outcome": "spend", "value": 1, "baseline": ["last_spend"]}
    return {"refused": run_plan(trial, **options) is None}


def score_ordinary_file(_, seed):
    rng = np.random.default_rng([23, seed])
    row_count = rng.choice([50, 300, 3_000, 20_000])
    customers = make_customers(rng, row_count, 10_000)
    customers["age"] += rng.integers(0, 6)
    customers["bill"] *= rng.uniform(0.92, 1.12)
    customers["tier"] = rng.choice(
        ["basic", "plus", "pro", "new"], row_count, p=rng.dirichlet([50, 30, 20, 3])
    )
    customers["age"] = customers["age"].mask(rng.random(row_count) < rng.uniform(0, 0.05))
    try:
        score(make_reference_plan(seed % 20), customers)
    except InputError:
        return {"refused": True}
    return {"refused": False}


CHECKS = {
    "losing": [Check(run_losing_case, LOSING_CASES, 100)],
    "valid": [Check(run_valid_trial, ["valid trials"], 400)],
    "ordinary": [Check(score_ordinary_file, ["later files"], 200)],
}

if __name__ == "__main__":
    # Import by module name, so that worker processes can import the jobs and keep their caches.
    import safeguards

    run_checks(safeguards.CHECKS, __doc__)
