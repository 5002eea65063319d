"""`score` and `review`: holdout assignment, and integrity checks of the issued target list."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from steadylift import InputError, plan, review, score
from steadylift.campaign import scoring
from steadylift.campaign.sample import sample_churn, sample_customers

import samples
from samples import CALL_OPTIONS

FORMAT_1 = Path(__file__).parents[1] / "format_1"
CUSTOMERS = samples.make_subscribers(np.random.default_rng(9), 6000)


@pytest.fixture(scope="module")
def fitted_plan():
    pilot = samples.make_call_pilot(
        np.random.default_rng(1), 6000, base_rate=0.5, effect=samples.compute_tenure_effect
    )
    return plan(pilot, **CALL_OPTIONS | {"cost": 8})


@pytest.fixture(scope="module")
def results(fitted_plan):
    targets = score(fitted_plan, CUSTOMERS)
    probability = 0.5 + targets["contact"] * samples.compute_tenure_effect(CUSTOMERS)
    return targets.assign(stayed=1 * (np.random.default_rng(2).random(6000) < probability))


def draw_holdout(fitted_plan, customers, **options):
    targets = score(fitted_plan, customers, **options)
    return set(targets["customer_id"][targets["holdout"] == 1].astype(int))


def test_holdout_is_redrawn_only_when_customer_data_changes(fitted_plan, tmp_path):
    holdout = draw_holdout(fitted_plan, CUSTOMERS)
    shuffled_path = tmp_path / "again.csv"
    CUSTOMERS.sample(frac=1, random_state=0).to_csv(shuffled_path, sep=";", index=False)
    assert draw_holdout(fitted_plan, shuffled_path) == holdout
    padded_ids = CUSTOMERS["customer_id"].map("{:09d}".format)
    assert draw_holdout(fitted_plan, CUSTOMERS.assign(customer_id=padded_ids)) == holdout
    for changed in (CUSTOMERS[1:], CUSTOMERS.assign(bill=CUSTOMERS["bill"] + 1)):
        shared_ids = draw_holdout(fitted_plan, changed) & holdout
        assert len(shared_ids) / len(holdout) == pytest.approx(0.1, abs=0.07)


def test_score_is_invariant_to_chunk_size(fitted_plan, monkeypatch):
    expected = score(fitted_plan, CUSTOMERS)
    monkeypatch.setattr(scoring, "CHUNK_SIZE", 700)
    actual = score(fitted_plan, CUSTOMERS)
    pd.testing.assert_frame_equal(actual, expected)
    assert actual.attrs == expected.attrs


def test_holdout_is_consistent_across_files_of_one_period(fitted_plan):
    holdout = draw_holdout(fitted_plan, CUSTOMERS, period="Q1")
    parts = (CUSTOMERS[:2500], CUSTOMERS[2500:])
    assert set.union(*(draw_holdout(fitted_plan, part, period="Q1") for part in parts)) == holdout
    assert len(draw_holdout(fitted_plan, CUSTOMERS, period="Q2") & holdout) < len(holdout) / 4

    targets = pd.concat(score(fitted_plan, part, period="Q1") for part in parts)
    summary = review(fitted_plan, targets.assign(stayed=np.arange(6000) % 2)).summary
    assert summary["customers"] == 6000
    assert summary["holdout"] == len(holdout)


def test_review_is_unbiased_under_attrition():
    random = np.random.default_rng(0)
    result = plan(samples.make_call_pilot(random, base_rate=0.5, effect=0.21), **CALL_OPTIONS)
    customers = samples.make_subscribers(random, 60_000)
    base_rates = random.uniform(0.1, 0.79, 60_000)
    for _ in range(4):
        targets = score(result, customers)
        stayed = random.random(len(targets)) < base_rates + 0.21 * targets["contact"].to_numpy()
        summary = review(result, targets.assign(stayed=1 * stayed)).summary
        assert summary["realised_per_contact"]["estimate"] == pytest.approx(20, abs=3)
        customers = customers[stayed]
        base_rates = base_rates[stayed]


def is_unreached(table):
    """Select half of the contacted customers who churned, as if their calls had failed."""
    return (table["contact"] == 1) & (table["stayed"] == 0) & (table.index % 2 == 0)


def set_values(table, rows, **values):
    return table.assign(**{name: table[name].mask(rows, value) for name, value in values.items()})


def make_unknown_rows(table):
    rows = table[table["contact"] == 1][:50]
    return rows.assign(customer_id="x" + rows["customer_id"])


def swap_contact_and_holdout(table):
    contact_index = table.index[table["contact"] == 1][0]
    holdout_index = table.index[table["holdout"] == 1][0]
    table = set_values(table, table.index == contact_index, contact=0, holdout=1)
    return set_values(table, table.index == holdout_index, contact=1, holdout=0)


def replace_plan_id(table):
    return table.assign(stamp=table["stamp"].str.replace("^p......", "pabcdef", regex=True))


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda table: table[~is_unreached(table)], "selected rows are missing"),
        (
            lambda table: table.drop(table.index[table["holdout"] == 1][:1]),
            "^1 selected rows are missing",
        ),
        (
            lambda table: set_values(table, is_unreached(table), contact=0, holdout=1),
            "marked otherwise",
        ),
        (
            lambda table: set_values(table, is_unreached(table), contact=0, selected=0),
            "no longer marked",
        ),
        (
            lambda table: set_values(table, table["selected"] == 0, holdout=1, selected=1),
            "have no stamp",
        ),
        (lambda table: pd.concat([table, make_unknown_rows(table)]), "^50 rows have been added"),
        (
            lambda table: pd.concat([table, make_unknown_rows(table).assign(stamp=None)]),
            "^50 rows .* no stamp",
        ),
        (lambda table: pd.concat([table, table[:99]]), "repeats IDs"),
        (lambda table: table.assign(score=table["score"] * 1000), "no longer hold the numbers"),
        (swap_contact_and_holdout, "counts are right"),
        (
            lambda table: table.assign(customer_id=table["customer_id"].to_numpy()[::-1]),
            "counts are right",
        ),
        (lambda table: table.drop(columns="stamp"), "lacks the list's column 'stamp'"),
        (replace_plan_id, "issued by plan abcdef"),
    ],
)
def test_review_rejects_results_that_differ_from_target_list(
    fitted_plan, results, corrupt, message
):
    with pytest.raises(InputError, match=message):
        review(fitted_plan, corrupt(results))


@pytest.mark.parametrize(
    "transform",
    [
        lambda table: table.sample(frac=1, random_state=0),
        lambda table: table[table["selected"] == 1],
        lambda table: table.assign(
            stamp=table["stamp"].astype("str").fillna("NA"), score=table["score"].round(2)
        ),
        lambda table: table.assign(customer_id="000" + table["customer_id"]),
        lambda table: pd.concat([table, pd.DataFrame({"customer_id": ["x1"], "stayed": [1]})]),
    ],
    ids=["shuffled", "selected rows only", "saved from R", "zero-padded IDs", "outer join"],
)
def test_review_is_invariant_to_benign_transformations(fitted_plan, results, transform):
    actual = review(fitted_plan, transform(results)).summary
    expected = review(fitted_plan, results).summary
    for name in ("realised", "promised", "profit_per_customer"):
        assert actual[name] == pytest.approx(expected[name], rel=1e-3)


def test_plan_score_and_review_share_forecast_for_lower_value_customers():
    random = np.random.default_rng(0)
    pilot = samples.make_call_pilot(random, 6000, base_rate=0.4, effect=0.3)
    customers = CUSTOMERS.assign(worth=1.8 * CUSTOMERS["bill"])
    result = plan(
        pilot.assign(worth=3 * pilot["bill"]),
        **CALL_OPTIONS | {"value": "worth", "cost": 5},
        customers=customers,
        incentive=10,
        accept_drift=["worth"],
    )
    summary = result.summary
    true_profit = 0.3 * customers["worth"].mean() - 5 - 10 * 0.7
    assert summary["promised_per_contact"]["estimate"] == pytest.approx(true_profit, abs=2.5)
    assert summary["spend"] / summary["contact"] == pytest.approx(12, abs=0.3)

    stayed = random.random(6000) < 0.4 + 0.3 * result.targets["contact"]
    review_result = review(result, result.targets.assign(stayed=stayed))
    assert review_result.summary["promised"] == summary["profit"]
    assert review_result.verdict == "keep"
    assert review_result.summary["spend"] == summary["spend"]

    assert score(result, customers, accept_drift=["worth"]).attrs["profit"] == summary["profit"]
    with pytest.raises(InputError, match="would lose money on these"):
        score(result, customers.assign(worth=customers["worth"] / 3), accept_drift=["worth"])


def test_review_verdict_agrees_with_interval_when_events_are_rare(fitted_plan, results):
    review_result = review(fitted_plan, results.assign(stayed=1 * (results.index % 100 == 0)))
    assert review_result.summary["fewest_events"] < 20
    assert review_result.verdict == "stop"
    assert review_result.summary["realised"]["high"] < 0

    # With no events, a small sample cannot exclude a profitable effect.
    small_results = score(fitted_plan, CUSTOMERS[:300]).assign(stayed=0)
    assert review(fitted_plan, small_results).summary["realised"]["high"] > 0


@pytest.fixture(scope="module")
def format_1_results():
    targets = pd.read_csv(FORMAT_1 / "targets.csv", dtype={"customer_id": str})
    return targets.assign(churned=sample_churn(sample_customers(600, 3), targets["contact"], 4))


def test_review_reproduces_estimates_for_format_1_targets(format_1_results):
    for results in (format_1_results, format_1_results.astype({"customer_id": int})):
        summary = review(FORMAT_1, results).summary
        stayed = results["churned"] == "no"
        rates = stayed.groupby([results["selected"], results["contact"]]).mean()
        expected = 180 * (rates[1, 1] - rates[1, 0]) - 15
        assert summary["realised_per_contact"]["estimate"] == pytest.approx(expected)
        assert summary["promised_per_contact"]["estimate"] == pytest.approx(14.723670650755036)


def test_review_rejects_edited_format_1_targets(format_1_results):
    is_edited = (format_1_results["contact"] == 1) & (format_1_results.index % 4 > 0)
    with pytest.raises(InputError, match="rows are missing"):
        review(FORMAT_1, format_1_results[~is_edited])
    message = f"In {is_edited.sum()} rows `holdout` is not as it was issued"
    with pytest.raises(InputError, match=message):
        review(FORMAT_1, set_values(format_1_results, is_edited, contact=0, holdout=1))


def test_format_1_plan_issues_targets_with_checksum():
    customers = sample_customers(600, 3)
    targets = score(FORMAT_1, customers)
    stored_targets = pd.read_csv(FORMAT_1 / "targets.csv")
    assert targets["selected"].tolist() == stored_targets["selected"].tolist()
    results = targets.assign(churned=sample_churn(customers, targets["contact"], 4))
    assert review(FORMAT_1, results).summary["promised"] == targets.attrs["profit"]


def test_format_1_plan_supports_value_column_incentive_and_budget():
    directory = FORMAT_1 / "valued"
    customers = sample_customers(600, 3)
    targets = pd.read_csv(directory / "targets.csv", dtype={"customer_id": str})
    assert score(directory, customers)["selected"].tolist() == targets["selected"].tolist()

    results = targets.assign(churned=sample_churn(customers, targets["contact"], 4))
    summary = review(directory, results).summary
    policy = json.loads((directory / "policy.json").read_bytes())
    retention_rate = policy["promise"]["rates"]["contacted"]
    assert summary["spend"] == pytest.approx((2 + 3 * retention_rate) * targets["contact"].sum())
    mean_score = targets["score"][targets["selected"] == 1].mean()
    assert summary["promised_per_contact"]["estimate"] == pytest.approx(mean_score)
