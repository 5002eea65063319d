"""A campaign with exploration, from `plan` to `review` and on to `history`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from steadylift import InputError, review, score
from steadylift.campaign import planning
from steadylift.campaign.sentences import format_interval
from steadylift.cli import main

import samples
from trials import (
    add_outcome,
    compute_age_effect,
    extract_text,
    make_customers,
    make_trial,
    run_plan,
)

FORMAT_2 = Path(__file__).parents[1] / "format_2"
random = np.random.default_rng(0)
TRIAL = make_trial(random, make_customers(random, 4000))
CUSTOMERS = make_customers(random, 12_000, 10_000)


@pytest.fixture(scope="module")
def exploring_plan():
    return run_plan(TRIAL, customers=CUSTOMERS, explore=0.5, cost=20)


@pytest.fixture(scope="module")
def results(exploring_plan):
    return add_outcome(np.random.default_rng(1), exploring_plan.targets, CUSTOMERS)


def test_plan_and_review_account_for_the_whole_campaign(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TRIAL.to_csv("pilot.csv", index=False)
    CUSTOMERS.to_csv("customers.csv", index=False)
    options = "--treatment arm --outcome stayed --value 100 --cost 20 --explore 0.5 --workers 1"
    assert main(f"plan pilot.csv {options} --customers customers.csv --out plan".split()) == 0
    results = add_outcome(np.random.default_rng(1), pd.read_csv("plan/targets.csv"), CUSTOMERS)
    results.to_csv("results.csv", index=False)
    assert main(["review", "plan", "results.csv", "--out", "review"]) == 0
    plan_summary = json.loads(Path("plan/summary.json").read_bytes())
    review_summary = json.loads(Path("review/summary.json").read_bytes())

    contact_count = results["contact"].sum()
    true_profit = results["contact"] @ (100 * compute_age_effect(CUSTOMERS) - 20)
    assert plan_summary["contact"] == review_summary["contact"] == contact_count
    assert plan_summary["spend"] == review_summary["spend"] == 20 * contact_count
    assert plan_summary["contact_by_offer"] == {"offer": contact_count}
    assert sum(segment["contact"] for segment in plan_summary["segments"]) == contact_count
    assert review_summary["promised"] == pytest.approx(plan_summary["profit"])
    assert plan_summary["profit"]["low"] < true_profit < plan_summary["profit"]["high"]
    assert review_summary["realised"]["low"] < true_profit < review_summary["realised"]["high"]
    rates = results.groupby(["selected", "contact"])["stayed"].mean()
    for part, is_selected in {"targeted": 1, "exploring": 0}.items():
        count = results["contact"][results["selected"] == is_selected].sum()
        profit = count * (100 * (rates[is_selected, 1] - rates[is_selected, 0]) - 20)
        assert plan_summary[part]["contact"] == review_summary[part]["contact"] == count
        assert review_summary[part]["promised"] == pytest.approx(plan_summary[part]["profit"])
        assert review_summary[part]["realised"]["estimate"] == pytest.approx(profit)
    totals = {
        (row["value_factor"], row["cost_factor"]): row["total"]
        for row in plan_summary["sensitivity"]
    }
    assert totals[1, 2]["estimate"] == pytest.approx(
        plan_summary["profit"]["estimate"] - plan_summary["spend"]
    )

    plan_text = extract_text(Path("plan/report.html").read_text())
    review_text = extract_text(Path("review/report.html").read_text())
    assert plan_text.startswith("Expected to lose money")
    assert "All of them" not in plan_text
    assert review_summary["verdict"] == "stop"
    assert review_summary["targeted"]["verdict"] == "keep"
    assert "made money" not in review_text
    assert format_interval(plan_summary["profit"]) in plan_text
    assert format_interval(plan_summary["profit"]) in review_text


def unmark_explored(results):
    rows = results.index[(results["explore"] == 1) & (results["stayed"] == 0)][:3]
    edited = results.copy()
    edited.loc[rows, ["contact", "explore"]] = 0
    return edited


def swap_explored(results):
    unselected = results[results["selected"] == 0]
    rows = [unselected["explore"].idxmax(), unselected["explore"].idxmin()]
    swapped = results.copy()
    for name in ("contact", "explore", "offer"):
        swapped.loc[rows, name] = results.loc[rows[::-1], name].to_numpy()
    return swapped


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (unmark_explored, "marked otherwise"),
        (swap_explored, "counts are right"),
        (lambda results: results[results["selected"] == 1], "exploration rows are missing"),
    ],
)
def test_review_and_history_reject_edited_exploration_rows(exploring_plan, results, edit, message):
    with pytest.raises(InputError, match=message):
        review(exploring_plan, edit(results))
    with pytest.raises(InputError, match=message):
        run_plan(TRIAL, history=[(edit(results), CUSTOMERS)])


def test_review_includes_and_validates_exploration_of_format_2_targets():
    results = pd.read_csv(FORMAT_2 / "results.csv")
    plan_summary = json.loads((FORMAT_2 / "plan/summary.json").read_bytes())
    summary = review(FORMAT_2 / "plan", results).summary
    assert summary["contact"] == plan_summary["contact"]
    assert summary["spend"] == plan_summary["spend"]
    assert summary["promised"] == pytest.approx(plan_summary["profit"], abs=0.01)
    with pytest.raises(InputError, match=r"explored 83 of 276 rows, but .* marks 80"):
        review(FORMAT_2 / "plan", unmark_explored(results.assign(stayed=0)))


def test_history_is_read_from_a_workbook_with_several_sheets(tmp_path):
    customers = CUSTOMERS[:600]
    results = add_outcome(random, score(run_plan(TRIAL[:1500]), customers), customers)
    path = tmp_path / "campaign.xlsx"
    with pd.ExcelWriter(path) as workbook:
        for name, table in {"pilot": TRIAL[:1500], "results": results, "base": customers}.items():
            table.to_excel(workbook, sheet_name=name, index=False)
    expected = run_plan(TRIAL[:1500], history=[(results, customers)]).summary["profit"]
    for pilot, customer_source, options in [
        (path, path, {}),
        (TRIAL[:1500], f"{path}#base", {}),
        (TRIAL[:1500], path, {"customers_sheet": "base"}),
    ]:
        result = run_plan(pilot, history=[(path, customer_source)], **options)
        assert result.summary["profit"] == expected
    with pytest.raises(InputError, match=r"campaign\.xlsx#base"):
        run_plan(TRIAL[:1500], history=[(path, path)])


def test_seasonal_shift_does_not_widen_the_interval():
    def add_spend(table, is_affected, mean_spend):
        return table.assign(spend=random.normal(mean_spend, 20, len(table)) + 10 * is_affected)

    def compute_margin(result):
        return result.summary["profit"]["high"] - result.summary["profit"]["estimate"]

    trial = TRIAL[:2000]
    trial = add_spend(trial, (trial["arm"] == "offer") & (trial["age"] < 40), 100)
    options = {"outcome": "spend", "value": 1, "cost": 5, "exclude": ["stayed"]}
    customers = CUSTOMERS[:4000]
    initial_plan = run_plan(trial, **options)
    targets = score(initial_plan, customers)
    results = add_spend(targets, targets["contact"] * (customers["age"] < 40), 200)
    pooled_plan = run_plan(trial, history=[(results, customers)], **options)
    assert compute_margin(pooled_plan) < compute_margin(initial_plan)


class WeightsComputedError(Exception):
    """Stops `plan` once the weight of each period is known."""


def test_constant_effect_in_clusters_keeps_the_pilots_weight(monkeypatch):
    def make_stores(seed):
        return samples.make_clustered_pilot(
            np.random.default_rng(seed), 40, 50, base_rate_std=0.12, effect=0.25
        )

    options = samples.CALL_OPTIONS | {"cluster": "store", "holdout": 0.3}
    initial_plan = run_plan(make_stores(0), **options)
    weights = []
    original_pool_history = planning.pool_history

    def record_weight(*arguments, **keywords):
        periods = original_pool_history(*arguments, **keywords)[3]
        weights.append(periods[0]["weight"])
        raise WeightsComputedError

    monkeypatch.setattr(planning, "pool_history", record_weight)
    for seed in range(1, 11):
        customers = make_stores(100 + seed).drop(columns=["group", "stayed"])
        targets = score(initial_plan, customers)
        store_rate = np.repeat(random.normal(0.5, 0.12, 40), 50)
        stayed = random.random(2000) < store_rate + 0.25 * targets["contact"]
        history = [(targets.assign(stayed=stayed), customers)]
        with pytest.raises(WeightsComputedError):
            run_plan(make_stores(seed), history=history, **options)
    assert min(weights) > 1 / 3
    assert np.mean(weights) > 0.8


def test_review_rejects_edited_money_in_explored_rows(exploring_plan, results):
    edited = results.assign(score=results["score"].mask(results["explore"] == 1, 1_000))
    with pytest.raises(InputError, match="no longer hold the numbers"):
        review(exploring_plan, edited)


def test_nobody_is_explored_if_nobody_is_selected(exploring_plan):
    older_customers = CUSTOMERS[CUSTOMERS["age"] > 60]
    targets = score(exploring_plan, older_customers, accept_drift=["age"])
    assert targets["selected"].sum() == 0
    assert targets["contact"].sum() == 0


@pytest.mark.parametrize("fill_value", [0, 1])
def test_review_rejects_an_outcome_recorded_only_for_contacts(exploring_plan, results, fill_value):
    contacts_only = results["stayed"].where(results["contact"] == 1, fill_value)
    with pytest.raises(InputError, match="held-out customers have the same outcome"):
        review(exploring_plan, results.assign(stayed=contacts_only))
