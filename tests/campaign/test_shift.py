"""One rule for distribution shift, and the same validation for every customer table."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2, entropy

from steadylift import InputError, score
from steadylift.campaign.drift import ColumnProfile

from trials import add_outcome, make_customers, make_trial, run_plan


def add_columns(customers):
    row_count = len(customers)
    return customers.assign(
        region=random.choice(["north", "south", "east"], row_count),
        worth=(2.5 * customers["age"] * random.lognormal(0, 0.1, row_count)).round(2),
        fee=random.uniform(8, 12, row_count).round(2),
    )


random = np.random.default_rng(0)
TRIAL = make_trial(random, add_columns(make_customers(random, 4000)))
CUSTOMERS = add_columns(make_customers(random, 5000, 10_000))
PRICE_OPTIONS = {"value": "worth", "cost": "fee", "exclude": ["fee"]}


@pytest.fixture(scope="module")
def age_plan():
    return run_plan(TRIAL, exclude=["worth", "fee"])


@pytest.fixture(scope="module")
def price_plan():
    return run_plan(TRIAL, **PRICE_OPTIONS)


def test_divergence_is_kullback_leibler_minus_sampling_error():
    pilot = pd.Series(["a"] * 500 + ["b"] * 500, dtype="category")
    shifted = pd.Series(["a"] * 900 + ["b"] * 100, dtype="category")
    expected = entropy([0.9, 0.1], [0.5, 0.5]) - chi2.isf(0.001, 2) / 2 * (2 / 1000)
    comparison = ColumnProfile.from_values(pilot).compare(shifted)
    assert comparison.divergence == pytest.approx(expected)
    assert (comparison.resample() == "a").mean() == pytest.approx(0.5, abs=0.05)
    assert (comparison.resample()[900:] == "b").all()


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda age: 30,
        lambda age: age / 2,
        lambda age: age * 12,
        lambda age: -age,
        lambda age: age.mask(age.index % 100 < 45, -1),
        lambda age: age.mask(age.index % 100 < 15, 0),
        lambda age: age.mask(age.index % 100 < 75),
        lambda age: np.nan,
    ],
)
def test_shifted_key_feature_is_refused_unless_accepted(age_plan, corrupt):
    customers = CUSTOMERS.assign(age=corrupt(CUSTOMERS["age"]))
    with pytest.raises(InputError, match=r"'age' .* unlike the pilot's.*accept_drift='age'"):
        score(age_plan, customers)
    assert len(score(age_plan, customers, accept_drift=["Age"])) == 5000


@pytest.mark.parametrize(("name", "factor"), [("worth", 0.6), ("worth", 100), ("fee", 0)])
def test_shifted_value_or_cost_is_refused(price_plan, name, factor):
    with pytest.raises(InputError, match=f"'{name}' .* unlike the pilot's"):
        score(price_plan, CUSTOMERS.assign(**{name: CUSTOMERS[name] * factor}))


@pytest.mark.parametrize(
    "transform",
    [
        lambda table: table[:25],
        lambda table: table.assign(age=table["age"] + 5),
        lambda table: table.assign(age=table["age"].mask(table.index % 20 == 0)),
        lambda table: table.assign(region="west"),
        lambda table: table.assign(worth=table["worth"] * 1.1, fee=table["fee"] * 1.05),
    ],
)
def test_ordinary_or_irrelevant_drift_is_accepted(age_plan, price_plan, transform):
    for result in (age_plan, price_plan):
        assert score(result, transform(CUSTOMERS))["selected"].any()


def test_renamed_key_category_is_refused():
    trial = make_trial(random, TRIAL, 0.35 * (TRIAL["region"] == "east"), base_rate=0.5)
    with pytest.raises(InputError, match=r"'region' .*labels that the pilot hardly saw"):
        run_plan(trial, customers=CUSTOMERS.replace("east", "Ost"))


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda table, contact: table.assign(age=table["age"] / 2), "unlike the pilot's"),
        (lambda table, contact: table.assign(fee=table["fee"] * contact), r"\['fee'\] predict"),
        (lambda table, contact: table.replace("north", "N"), "labels"),
    ],
)
def test_history_customers_are_validated(age_plan, corrupt, message):
    results = add_outcome(random, score(age_plan, CUSTOMERS, explore=0.2), CUSTOMERS)
    history = [(results, corrupt(CUSTOMERS, results["contact"]))]
    constraints = {"group": "region", "max_group_share": {"north": 0.9}}
    with pytest.raises(InputError, match=message):
        run_plan(TRIAL, cost="fee", exclude=["worth"], history=history, **constraints)


def test_relabelled_group_is_refused_under_max_group_share():
    constraints = {"group": "region", "exclude": ["region"], "max_group_share": {"north": 0}}
    result = run_plan(TRIAL, **constraints)
    regions = CUSTOMERS["region"].mask(CUSTOMERS.index < 100, "North region")
    fully_relabelled = CUSTOMERS.replace("north", "North region")
    partly_relabelled = CUSTOMERS.assign(region=regions)
    for customers in (fully_relabelled, partly_relabelled):
        with pytest.raises(InputError, match=r"\['north region'\].*accept_drift='region'"):
            score(result, customers)
        with pytest.raises(InputError, match=r"\['north region'\]"):
            run_plan(TRIAL, customers=customers, **constraints)
    assert score(result, CUSTOMERS[CUSTOMERS["region"] == "south"])["selected"].any()
