"""Synthetic experiments, pilots and customer tables for tests and benchmarks."""

from unittest.mock import patch

import numpy as np
import pandas as pd

from steadylift import Experiment
from steadylift.campaign import checks
from steadylift.campaign.economics import CustomerEconomics, Economics
from steadylift.campaign.evaluation import PolicyEvaluator
from steadylift.campaign.pilot import read_pilot
from steadylift.io.tables import read_table

# Options of `plan` for the tables of `call_pilot`, and overrides for those of `big_spenders`.
CALL_OPTIONS = {"treatment": "group", "outcome": "stayed", "value": 100, "cost": 1, "workers": 1}
SPEND_OPTIONS = {"outcome": "spend", "value": 1, "cost": 0.15}

# The profit per customer of the policy x > 0.6 in `fresh_trial`, at value 180 and cost 15.
TRUE_POLICY_VALUE = 0.4 * (180 * 0.3 * 0.8 - 15)

# For each scenario, the CATE as a function of the features, and the correct verdicts.
SCENARIOS = {
    "half respond": (lambda table: 0.18 * (table["x1"] > 0.5), {"target"}),
    "all respond": (lambda table: 0.15, {"everyone"}),
    "harm": (lambda table: -0.03, {"nobody"}),
    "no effect": (lambda table: 0.0, {"nobody"}),
    "break-even": (lambda table: 1 / 12, {"nobody", "inconclusive"}),
}


def parse_bits(text):
    """Convert a string of 0s and 1s to a Boolean array."""
    return np.array([digit == "1" for digit in text])


def make_campaign_table(seed, row_count=1500, treated_share=0.5):
    """Simulate a trial with a CATE of 0.4 where x > 0.5. The features do not depend on `seed`."""
    feature_random = np.random.default_rng(0)
    random = np.random.default_rng([1, seed])
    table = pd.DataFrame(
        {"x": feature_random.random(row_count), "z": feature_random.random(row_count)}
    )
    table["plan"] = feature_random.choice(["basic", "plus", "max"], row_count)
    table["effect"] = np.where(table["x"] > 0.5, 0.4, 0.0)
    table["arm"] = random.random(row_count) < treated_share
    table["stayed"] = (
        random.random(row_count) < 0.2 + 0.3 * table["z"] + table["arm"] * table["effect"]
    )
    return table


def to_experiment(table, **options):
    return Experiment(table[["x", "z", "plan"]], table["arm"], table["stayed"], **options)


def make_campaign_experiment(seed):
    """Return an experiment whose true effect and propensity are known."""
    table = make_campaign_table(seed)
    return to_experiment(table, true_effect=table["effect"], propensity=0.5)


class ColumnRanker:
    """A stub learner that predicts the values of `column`, or zeros if it is None."""

    def __init__(self, column=None):
        self.column = column

    def fit(self, X, y, treatment):
        return self

    def predict(self, X):
        return X[self.column] if self.column else np.zeros(len(X))


def make_nonlinear_experiment(seed, row_count, treated_share):
    """Simulate an experiment with a nonlinear baseline, drawing new features for each seed."""
    random = np.random.default_rng([2, seed])
    table = pd.DataFrame(random.random((row_count, 3)), columns=["x", "z", "noise"])
    treated = random.random(row_count) < treated_share
    probability = 0.35 + 0.2 * np.sin(7 * table["z"]) + 0.3 * table["x"] * treated
    return Experiment(
        table, treated, random.random(row_count) < probability, propensity=treated_share
    )


def make_scenario_pilot(effect, seed, row_count=7000, treated_share=0.5):
    """Simulate a pilot with five uniform features, whose CATE is `effect(table)`."""
    random = np.random.default_rng([3, seed])
    table = pd.DataFrame(random.random((row_count, 5)), columns=["x1", "x2", "x3", "x4", "x5"])
    table["arm"] = 1 * (random.random(row_count) < treated_share)
    probability = 0.2 + 0.2 * table["x2"] + table["arm"] * effect(table)
    table["bought"] = 1 * (random.random(row_count) < probability)
    return table


def make_subscribers(random, row_count, first_id=100_000):
    return pd.DataFrame(
        {
            "customer_id": first_id + np.arange(row_count),
            "months": random.integers(1, 73, row_count),
            "bill": random.gamma(9, 6, row_count).round(2),
            "city": random.choice(["Zürich", "Besançon", "Århus", "Porto"], row_count),
        }
    )


def make_call_pilot(random, row_count=3000, treated_share=0.5, base_rate=0.6, effect=0.0):
    """Simulate a trial of a retention call.

    The propensity, the base rate and the effect are each a scalar or have one entry per customer.
    `effect` may also be a function of the table.
    """
    table = make_subscribers(random, row_count)
    treated = random.random(row_count) < treated_share
    uplift = effect(table) if callable(effect) else effect
    stayed = random.random(row_count) < base_rate + treated * uplift
    return table.assign(group=np.where(treated, "call", "control"), stayed=1 * stayed)


def compute_tenure_effect(table):
    """Return a CATE of 0.25 for a tenure below 24 months, and 0 otherwise."""
    return 0.25 * (table["months"] < 24)


def make_subscribers_with_costs(random, row_count, first_id=100_000):
    """Simulate subscribers with individual costs, eligibility and two baseline policies."""
    table = make_subscribers(random, row_count, first_id)
    return table.assign(
        call_cost=(2 + random.gamma(2, 3, row_count)).round(2),
        voucher=random.choice([0, 5], row_count),
        reachable=np.where(random.random(row_count) < 0.8, "yes", "no"),
        at_risk=np.where(table["bill"] > 62, "yes", "no"),
        rfm=(random.normal(0, 25, row_count) - table["months"]).round(1),
    )


def compute_base_rate(table):
    """Return each customer's retention probability without treatment."""
    return 0.65 - 0.003 * table["bill"].clip(upper=120)


def simulate_pilot(random, table, effect):
    """Assign the customers to two arms at random, and simulate their outcomes."""
    treated = random.random(len(table)) < 0.5
    stayed = random.random(len(table)) < compute_base_rate(table) + treated * effect(table)
    return table.assign(group=np.where(treated, "call", "control"), stayed=1 * stayed)


def simulate_campaign(random, table, targets, effect):
    """Return `targets` with the simulated outcomes of contacting its `contact` rows."""
    probability = compute_base_rate(table) + targets["contact"].to_numpy() * effect(table)
    return targets.assign(stayed=1 * (random.random(len(table)) < probability.to_numpy()))


def compute_true_gain(table, effect, cost, incentive=0):
    """Return each contact's expected profit. `cost` and `incentive` are numbers or column names."""
    costs = table.get(cost, cost)
    incentives = table.get(incentive, incentive)
    uplift = effect(table)
    return np.asarray(100 * uplift - costs - incentives * (compute_base_rate(table) + uplift))


def make_duplicated_pilot(random):
    """Simulate a pilot in which a one-to-many join has repeated each row three times."""
    return pd.concat([make_call_pilot(random, 1000)] * 3, ignore_index=True)


def make_batched_pilot(random, row_count=4000):
    """Simulate two enrolment batches that differ in both propensity and base rate."""
    is_late = np.arange(row_count) >= row_count / 2
    table = make_call_pilot(
        random, row_count, np.where(is_late, 0.65, 0.35), np.where(is_late, 0.75, 0.55)
    )
    return table.assign(sent=np.where(is_late, "2026-04-01", "2026-03-01"))


def make_clustered_pilot(
    random, clusters=20, size=100, base_rate_std=0.1, treated_share=0.5, effect=0.0
):
    """Simulate a cluster-randomised pilot, with a normally distributed base rate for each store."""
    store_index = np.repeat(np.arange(clusters), size)
    treated = random.permutation(clusters) < treated_share * clusters
    base_rates = random.normal(0.5, base_rate_std, clusters)
    table = make_call_pilot(
        random, len(store_index), treated[store_index], base_rates[store_index], effect
    )
    return table.assign(store=[f"s{index}" for index in store_index])


def draw_heavy_tailed_spend(random, row_count):
    """Draw zero-inflated log-normal amounts."""
    return ((random.random(row_count) < 0.1) * random.lognormal(3, 2, row_count)).round(2)


def make_heavy_tailed_pilot(random, treated_share=0.9, row_count=4000):
    """Simulate a pilot with a heavy-tailed continuous outcome and no effect."""
    table = make_call_pilot(random, row_count, treated_share).drop(columns="stayed")
    return table.assign(spend=draw_heavy_tailed_spend(random, row_count))


def make_post_treatment_pilot(random, effect=0.1, row_count=4000):
    """Simulate a pilot with a post-treatment survey score, correlated 0.7 with the outcome."""
    table = make_call_pilot(random, row_count, base_rate=0.5, effect=effect)
    return table.assign(survey=(table["stayed"] + random.normal(0, 0.51, row_count)).round(2))


def make_realistic_pilot(random):
    """Simulate a valid pilot with ID and date columns that must not fail a randomisation check."""
    row_count = random.choice([600, 2000, 8000])
    propensity = random.choice([0.5, 0.5, 0.8, 0.93, 0.15])
    table = make_call_pilot(random, row_count, propensity, effect=compute_tenure_effect)
    day = pd.Timestamp("2026-03-01") + pd.to_timedelta(random.integers(0, 20, row_count), "D")
    return table.assign(
        store_id=random.integers(0, 150, row_count),
        household=[f"h{number}" for number in random.integers(0, row_count, row_count)],
        sent=day.strftime("%d/%m/%Y"),
        called_on=day.where(table["group"] == "call"),
        left_on=day.where(table["stayed"] == 0),
        last_year=random.lognormal(3, 1.5, row_count).round(2),
    )


def make_evaluator(table, outcome="stayed", value=100, cost=1, incentive=0, baseline=(), **roles):
    """Build a `PolicyEvaluator` from AIPW scores, with no learner and no randomisation check."""
    parsed_table = read_table(table, [], 10**6)
    pilot, metadata = read_pilot(parsed_table, "group", outcome, **roles)
    economics = Economics(
        value=value,
        costs=[cost],
        incentives=[incentive],
        max_share=1,
        budget=None,
        change_cost=0,
        holdout=0,
        seed=0,
    )
    with patch.object(checks, "check_assignment", return_value=(pd.DataFrame(), pd.DataFrame())):
        aipw_scores = checks.check_pilot(pilot, metadata, None, False, baseline, 0).scores
    accounts = CustomerEconomics.read(parsed_table, metadata.schema, economics).take(metadata.rows)
    return PolicyEvaluator(pilot, aipw_scores, economics, accounts, len(table))
