"""The numbers in a plan's summary are correct, and identical in every report."""

import re

import numpy as np
import pytest

from steadylift import plan, review
from steadylift.campaign.forecast import ProfitForecast, ScoreCorrection, Totals
from steadylift.campaign.pages import format_price
from steadylift.campaign.sensitivity import (
    compute_holdout_power,
    compute_reversed_profit,
    compute_sensitivity,
)
from steadylift.campaign.sentences import format_interval
from steadylift.formatting import format_money
from steadylift.stats.estimates import Estimate

import samples
from samples import CALL_OPTIONS
from trials import extract_text

# Contacting a responder gains 25 and costs 8, for a profit of 17.
PILOT = samples.make_call_pilot(
    np.random.default_rng(1), 6000, base_rate=0.5, effect=samples.compute_tenure_effect
)
CUSTOMERS = samples.make_subscribers(np.random.default_rng(9), 9000)
RECENT_CUSTOMERS = CUSTOMERS[CUSTOMERS["months"] < 40]
OPTIONS = CALL_OPTIONS | {"cost": 8}


def render_report_text(result, directory):
    result.save(directory)
    return extract_text((directory / "report.html").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def fitted_plan():
    return plan(PILOT, **OPTIONS, customers=RECENT_CUSTOMERS, accept_drift=["months"])


def test_summary_and_reports_match_target_list(fitted_plan, tmp_path):
    summary = fitted_plan.summary
    targets = fitted_plan.targets
    contact_count = targets["contact"].sum()
    selected_count = targets["selected"].sum()
    spend = 8 * contact_count
    assert summary["contact"] == contact_count
    assert summary["spend"] == spend
    assert summary["outlay_per_customer"] * len(targets) == pytest.approx(8 * selected_count)
    assert summary["list"]["share"] == selected_count / len(targets)
    assert summary["profit"]["low"] < 17 * contact_count < summary["profit"]["high"]
    per_contact = summary["profit_per_customer"]["estimate"] * len(targets) / selected_count
    assert summary["profit"]["estimate"] == pytest.approx(per_contact * contact_count)

    plan_text = render_report_text(fitted_plan, tmp_path / "plan")
    review_result = review(fitted_plan, targets.assign(stayed=targets.index % 2))
    review_text = render_report_text(review_result, tmp_path / "review")
    profit_text = format_interval(summary["profit"])
    for text in (repr(fitted_plan), plan_text[:600], repr(review_result), review_text):
        for expected in (f"{contact_count:,}", f"{spend:,}", profit_text):
            assert expected in text
    assert re.search(r"Whom (All|9\d%) of them have months ≤ 2[234]", plan_text[:200])
    assert f"This plan {contact_count:,} {spend:,} {profit_text}" in plan_text
    assert re.search(rf"Value × 1 \S+ {format_money(summary['profit']['estimate'])} ", plan_text)
    assert f"plan {summary['plan']}" in repr(review_result)
    assert f"Plan {summary['plan']}" in plan_text
    assert "do not keep to your cap" not in plan_text
    assert targets["customer_id"][targets["holdout"] == 1].iloc[0] not in plan_text


def test_baselines_and_segments_describe_scored_customers(fitted_plan):
    summary = fitted_plan.summary
    customer_count = len(RECENT_CUSTOMERS)
    everyone = summary["everyone"]["call"]
    assert everyone["low"] < 25 * (RECENT_CUSTOMERS["months"] < 24).mean() - 8 < everyone["high"]
    assert everyone["spend"] == 8 * customer_count
    assert summary["rules"]["estimate"] == pytest.approx(summary["list"]["estimate"], rel=0.15)

    largest = max(summary["segments"], key=lambda segment: segment["selected"])
    assert largest["profit_per_contact"]["low"] < 17 < largest["profit_per_contact"]["high"]
    # If the segment's effect is reversed, each of its contacts loses 25 instead of gaining 25.
    reversed_profit = (17 * summary["selected"] - 2 * 25 * largest["selected"]) / customer_count
    assert largest["if_reversed"]["estimate"] == pytest.approx(reversed_profit, rel=0.2)

    curve = {point["share"]: point["estimate"] for point in summary["profit_by_size"]}
    assert curve[0] == pytest.approx(0, abs=1.2)
    assert curve[0.3] == pytest.approx(0.3 * 17, abs=1.2)
    rates = fitted_plan.policy.forecast.rates
    assert rates["contacted"] == pytest.approx(0.75, abs=0.04)
    assert rates["held_out"] == pytest.approx(0.5, abs=0.04)
    assert summary["stability"]["core_share"] > 0.7
    assert summary["stability"]["jaccard"] > 0.7


def test_holdout_power_matches_two_sample_formula(fitted_plan):
    summary = fitted_plan.summary
    revenue_std = 100 * np.sqrt(0.625 * 0.375)
    standard_error = revenue_std * np.sqrt(1 / summary["contact"] + 1 / summary["holdout"])
    detectable_profit = summary["holdout_power"]["detectable_per_contact"]
    assert detectable_profit == pytest.approx(2.8 * standard_error, rel=0.03)

    # Holding out 100 of 1,000, at a standard deviation of 30, gives a standard error of √10.
    power = compute_holdout_power(30, 1000, 0.1, 2.8 * np.sqrt(10))
    assert power["power"] == pytest.approx(0.8, abs=1e-3)
    assert power["share_for_80_percent_power"] == pytest.approx(0.1, abs=1e-3)


def test_sensitivity_and_reversed_profit_match_worked_example():
    profit = {"estimate": 6, "low": 4, "high": 8}  # Revenue 10 minus cost 4.
    rows = {
        (row["value_factor"], row["cost_factor"]): row for row in compute_sensitivity(profit, 4)
    }
    assert [rows[0.5, 2][name] for name in profit] == [-3, -4, -2]
    assert rows[1, 1]["estimate"] == 6
    assert rows[1.25, 0.75]["estimate"] == 9.5
    assert compute_reversed_profit(profit, 7) == {"estimate": -8, "low": -10, "high": -6}


def test_score_correction_matches_worked_example():
    """The scores sum to 300 and the pilot estimates 200: a correction of −0.1 per unit of value."""
    correction = ScoreCorrection.from_estimate(Estimate(2, 0.5), 100, Totals(10, 300, 50, 1000))
    totals = Totals(4, 40, 20, 200)  # Half the value per contact.
    assert correction.forecast_profit(totals)["estimate"] == pytest.approx(20)
    assert correction.estimate_per_contact(totals) == Estimate(5, 2.5)

    stored = {"per_contact": 12, "standard_error": 2, "rates": {}, "segments": {"A": None}}
    without_value = ProfitForecast.from_format_1(stored, None).overall
    assert without_value.estimate_per_contact(totals) == Estimate(12, pytest.approx(2))
    with_value = ProfitForecast.from_format_1(stored, 100).overall
    assert with_value.estimate_per_contact(totals) == Estimate(10, pytest.approx(1))


def test_report_states_whether_each_policy_fits_budget(tmp_path):
    pilot = samples.make_call_pilot(np.random.default_rng(0), effect=0.3)
    pilot = pilot.replace({"call": 1, "control": 0})
    result = plan(pilot, **CALL_OPTIONS | {"value": 1_234_567, "cost": 8}, budget=8000)
    text = render_report_text(result, tmp_path)
    assert result.summary["selected"] == 1000
    contact_count = result.summary["contact"]
    profit_text = format_interval(result.summary["profit"])
    assert f"This plan {contact_count:,} {8 * contact_count:,} {profit_text} yes" in text
    assert re.search(r"Everyone gets the offer 3,000 24,000 [^)]*\) no", text)
    assert "worth 1,234,567" in text
    assert "“1”" not in text
    assert format_price(0.00001) == "0.00001"
    assert format_price(2.5e6) == "2,500,000"


@pytest.mark.parametrize("max_share", [0.9, 0.3])
def test_report_warns_only_when_rules_exceed_max_share(tmp_path, max_share):
    result = plan(PILOT, **OPTIONS | {"cost": 12}, max_share=max_share)
    exceeds_cap = result.summary["rules"]["customers"] > max_share * 6000
    assert ("do not keep to your cap" in render_report_text(result, tmp_path)) == exceeds_cap


def test_profit_is_zero_for_empty_target_set(tmp_path):
    non_responders = CUSTOMERS[CUSTOMERS["months"] > 40]
    result = plan(PILOT, **OPTIONS, customers=non_responders, accept_drift=["months"])
    assert set(result.summary["profit"].values()) == {0}
    assert result.summary["rules"]["high"] == 0
    assert " earn " not in render_report_text(result, tmp_path)
