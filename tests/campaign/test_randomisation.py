"""Randomisation checks, and inference under stratified or clustered assignment.

`benchmarks/verdicts.py` measures the same properties over many more simulated pilots.
"""

import numpy as np
import pandas as pd
import pytest

from steadylift import InputError, plan, review, score
from steadylift.campaign import planning
from steadylift.campaign.pilot import read_pilot
from steadylift.io.tables import read_table

import samples
from samples import CALL_OPTIONS


def generate_pilot(make_pilot, *arguments, seed=0, **options):
    return make_pilot(np.random.default_rng(seed), *arguments, **options)


def estimate_treat_all_profit(table, **options):
    offers = np.zeros(len(table), dtype=int)
    return samples.make_evaluator(table, **options).estimate_profit(offers)


class ChecksPassedError(Exception):
    """`plan` passed its checks and was about to fit the learner."""


@pytest.fixture
def stop_before_fitting(monkeypatch):
    def raise_checks_passed(*arguments, **options):
        raise ChecksPassedError

    monkeypatch.setattr(planning, "fit_pilot", raise_checks_passed)


DUPLICATED = generate_pilot(samples.make_duplicated_pilot)
BATCHED = generate_pilot(samples.make_batched_pilot)
BATCHED_RANDOM_IDS = BATCHED.assign(customer_id=np.random.default_rng(0).permutation(4000))
TIMESTAMPS = pd.to_datetime(BATCHED["sent"]) + pd.to_timedelta(BATCHED.index * 7, "s")
STORES = generate_pilot(samples.make_clustered_pilot)
STORE_PREFIXED_IDS = STORES["store"] + "-" + STORES.index.astype(str)
HOUSEHOLDS = generate_pilot(samples.make_clustered_pilot, 700, 3).rename(columns={"store": "home"})
SORTED_BY_ARM = generate_pilot(samples.make_call_pilot).sort_values("group", ignore_index=True)

# Each case is a table, the options of `plan`, and the pattern of the expected error.
INVALID_PILOTS = {
    "duplicates": (DUPLICATED, {}, "'customer_id' repeats IDs"),
    "duplicates, unrecognised ID name": (
        DUPLICATED.rename(columns={"customer_id": "ref"}),
        {},
        "repeated.*'ref'",
    ),
    "duplicates, ID excluded": (
        DUPLICATED,
        {"exclude": ["customer_id"]},
        "repeated.*'customer_id'",
    ),
    "duplicates, no ID": (DUPLICATED.drop(columns="customer_id"), {}, "Customers are repeated"),
    "duplicates, renumbered": (
        DUPLICATED.assign(row_id=DUPLICATED.index),
        {},
        "'customer_id' repeats",
    ),
    "batches by date": (BATCHED_RANDOM_IDS, {}, "arm: 'sent'[^=]*strata='sent'"),
    "batches by ID": (BATCHED.drop(columns="sent"), {}, "arm: 'customer_id'[^=]*strata="),
    "batches by text ID": (
        BATCHED.drop(columns="sent").assign(customer_id=BATCHED.index.map("C{}".format)),
        {},
        "arm: 'customer_id'",
    ),
    "batches by timestamp": (
        BATCHED_RANDOM_IDS.assign(sent=TIMESTAMPS.dt.strftime("%d/%m/%Y %H:%M:%S")),
        {},
        "arm: 'sent'",
    ),
    "batches by missing value": (
        BATCHED_RANDOM_IDS.assign(sent=TIMESTAMPS.where(BATCHED.index < 2000)),
        {},
        "arm: 'sent'",
    ),
    "arms by ID": (SORTED_BY_ARM.assign(customer_id=SORTED_BY_ARM.index), {}, "arm: 'customer_id'"),
    "stores in the index": (STORES.set_index("store"), {}, "cluster='store'"),
    "stores in the ID": (
        STORES.assign(customer_id=STORE_PREFIXED_IDS).drop(columns="store"),
        {},
        "start of customer_id",
    ),
    "batches as clusters": (
        BATCHED_RANDOM_IDS.assign(sent=BATCHED.index // 200),
        {"cluster": "sent"},
        "strata= instead",
    ),
    "stores": (STORES, {}, "cluster='store'"),
    "stores, excluded": (STORES, {"exclude": ["store"]}, "cluster='store'"),
    "stores, observational": (STORES, {"observational": True}, "cluster='store'"),
    "stores as strata": (STORES, {"strata": "store"}, "with cluster= instead"),
    "stores, clustered by household": (
        STORES.assign(home=STORES.index // 2),
        {"cluster": "home"},
        "cluster='store'",
    ),
    "too few stores": (
        generate_pilot(samples.make_clustered_pilot, 8),
        {"cluster": "store"},
        "4 clusters in 'store', and needs 5",
    ),
    "households": (HOUSEHOLDS, {}, "cluster='home'"),
    "treatment leakage with clusters": (
        STORES.assign(answered=(STORES["group"] == "call") & (STORES["months"] < 30)),
        {"cluster": "store"},
        "arm: 'answered'",
    ),
    "post-treatment survey": (
        generate_pilot(samples.make_post_treatment_pilot, 0.13),
        {},
        "'survey'.*post_treatment=",
    ),
}


@pytest.mark.parametrize("case", INVALID_PILOTS)
def test_plan_rejects_invalid_randomisation_and_names_remedy(stop_before_fitting, case):
    table, options, message = INVALID_PILOTS[case]
    with pytest.raises(InputError, match=message):
        plan(table, **CALL_OPTIONS | options)


IS_TREATED = SORTED_BY_ARM["group"] == "call"
VALID_PILOTS = {
    "batches as strata": (BATCHED, {"strata": "sent"}),
    "stores as clusters": (STORES, {"cluster": "store"}),
    "sorted, with row numbers": (SORTED_BY_ARM.assign(row_number=SORTED_BY_ARM.index), {}),
    "numbered after assignment": (
        SORTED_BY_ARM.assign(customer_id=SORTED_BY_ARM.index),
        {"id": "customer_id", "exclude": ["customer_id"]},
    ),
    "copy of the arm": (
        SORTED_BY_ARM.assign(creative=IS_TREATED * (1 + SORTED_BY_ARM.index % 5)),
        {"exclude": ["creative"]},
    ),
    "post-treatment visits": (
        SORTED_BY_ARM.assign(store_visits=IS_TREATED + SORTED_BY_ARM.index % 3),
        {"exclude": ["store_visits"]},
    ),
    "identical feature rows": (SORTED_BY_ARM[["city", "group", "stayed"]], {}),
} | {
    f"realistic {seed}": (generate_pilot(samples.make_realistic_pilot, seed=seed), {})
    for seed in range(12)
}


@pytest.mark.parametrize("case", VALID_PILOTS)
def test_plan_accepts_valid_randomisation(stop_before_fitting, case):
    table, options = VALID_PILOTS[case]
    with pytest.raises(ChecksPassedError):
        plan(table, **CALL_OPTIONS | options)


@pytest.mark.parametrize("options", [{}, {"strata": "sent"}])
def test_observational_plan_adjusts_for_enrolment_batches(options):
    result = plan(BATCHED_RANDOM_IDS, **CALL_OPTIONS | options, observational=True)
    everyone = result.summary["everyone"]["call"]
    assert everyone["low"] < -1 < everyone["high"]


@pytest.mark.parametrize(
    ("file_name", "treatment", "outcome", "options"),
    [
        ("trials/starbucks_train.csv", "Promotion", "purchase", {}),
        ("trials/information_train.csv.gz", "TREATMENT", "PURCHASE", {}),
        ("trials/gotv_social.csv.gz", "messages", "primary2006", {"good": 1}),
        (
            "hillstrom.csv",
            "segment",
            "spend",
            {"control": "No E-Mail", "exclude": ["visit", "conversion"]},
        ),
    ],
)
def test_plan_accepts_public_trials(
    stop_before_fitting, data_directory, file_name, treatment, outcome, options
):
    roles = {"treatment": treatment, "outcome": outcome}
    with pytest.raises(ChecksPassedError):
        plan(data_directory / file_name, **CALL_OPTIONS | options | roles)


def test_interval_has_nominal_coverage_under_cluster_randomisation():
    tables = [
        generate_pilot(samples.make_clustered_pilot, 20, 40, 0.15, seed=seed) for seed in range(40)
    ]
    profits = [estimate_treat_all_profit(table, cluster="store") for table in tables]
    assert sum(profit.low < -1 < profit.high for profit in profits) >= 36

    store_means = tables[0].groupby(["group", "store"])["stayed"].mean() * 100
    expected_error = np.sqrt((store_means.groupby("group").sem() ** 2).sum())
    assert profits[0].standard_error == pytest.approx(expected_error, rel=0.25)
    assert profits[0].degrees_of_freedom == 9


def test_folds_holdout_and_review_do_not_split_clusters():
    result = plan(
        generate_pilot(samples.make_clustered_pilot, 30, 50, effect=0.35),
        **CALL_OPTIONS,
        cluster="store",
    )
    pilot, _ = read_pilot(read_table(STORES, [], 10**6), "group", "stayed", cluster="store")
    assert (pd.Series(pilot.assign_folds(0)).groupby(pilot.cluster).nunique() == 1).all()
    assert np.bincount(pilot.assign_folds(0) * 2 + pilot.arm).tolist() == [200] * 10

    customers = generate_pilot(samples.make_clustered_pilot, 30, 50, seed=1)
    targets = score(result, customers)
    assert sorted(targets.groupby("cluster")["holdout"].mean()) == [0] * 27 + [1] * 3

    summary = review(result, targets.assign(stayed=customers["stayed"])).summary
    realised = summary["realised_per_contact"]
    means = (100 * customers["stayed"]).groupby([targets["contact"], targets["cluster"]]).mean()
    assert realised["estimate"] == pytest.approx(means[1].mean() - means[0].mean() - 1)
    assert realised["high"] - realised["estimate"] > 1.9 * means.std() * np.sqrt(1 / 3 + 1 / 27)


@pytest.mark.parametrize("treated_share", [0.9, 0.1])
def test_interval_keeps_false_positive_rate_with_heavy_tails(treated_share):
    profits = []
    for seed in range(60):
        table = generate_pilot(samples.make_heavy_tailed_pilot, treated_share, 2000, seed=seed)
        profits.append(estimate_treat_all_profit(table, outcome="spend", value=1, cost=0))
    assert sum(profit.low > 0 or profit.high < 0 for profit in profits) <= 5


def test_outcome_correlate_is_adjusted_for_only_if_declared_as_baseline():
    table = generate_pilot(samples.make_post_treatment_pilot, 0.04)
    rates = table.groupby("group")["stayed"].mean()
    unadjusted_profit = 100 * (rates["call"] - rates["control"]) - 1
    undeclared = estimate_treat_all_profit(table)
    declared = estimate_treat_all_profit(table, baseline=["survey"])
    assert undeclared.estimate == pytest.approx(unadjusted_profit, abs=0.2)
    assert declared.standard_error / undeclared.standard_error == pytest.approx(0.71, abs=0.05)


def test_forecast_corrects_selection_bias_of_marginal_launch(restore_repeat_count):
    tables = (
        generate_pilot(samples.make_call_pilot, 1200, effect=0.04, seed=seed) for seed in range(99)
    )
    marginal_pilot = next(table for table in tables if 0 < estimate_treat_all_profit(table).low < 1)
    result = plan(marginal_pilot, **CALL_OPTIONS)
    uncorrected = estimate_treat_all_profit(marginal_pilot)
    forecast = result.summary["promised_per_contact"]
    assert result.summary["marginal"]
    assert 0 < forecast["low"] < forecast["estimate"] < uncorrected.estimate / 2
    assert forecast["high"] == pytest.approx(uncorrected.high, abs=1e-4)


def test_plan_is_invariant_to_column_order_without_id():
    table = generate_pilot(samples.make_call_pilot, effect=0.2).drop(columns="customer_id")
    expected = plan(table, **CALL_OPTIONS)
    actual = plan(table[table.columns[::-1]], **CALL_OPTIONS)
    assert actual.summary == expected.summary
    pd.testing.assert_frame_equal(actual.targets, expected.targets)
