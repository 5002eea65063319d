"""The verdict, target set and profit estimate of `plan`, on pilots with a known CATE."""

import numpy as np
import pandas as pd
import pytest

from steadylift import InputError, NoOverlapError, plan, score
from steadylift.campaign.constraints import ScoredCustomers, allocate_single_offer
from steadylift.campaign.economics import CustomerEconomics, Economics

from samples import SCENARIOS, make_scenario_pilot

OPTIONS = {"treatment": "arm", "outcome": "bought", "value": 180, "cost": 15, "workers": 1}


def compute_effect(table):
    return 0.3 * (table["x1"] > 0.5)


def run_plan(table, **options):
    return plan(table, **OPTIONS | options)


def assert_interval_covers(result, true_profit):
    profit = result.summary["profit_per_customer"]
    assert profit["low"] <= true_profit <= profit["high"]


def compute_true_profit(result, customers, value=180):
    """Return the target set's true profit per customer, at the default cost."""
    return np.mean(result.targets["selected"] * (value * compute_effect(customers) - 15))


def get_targeted_segments(result):
    return [segment for segment in result.summary["segments"] if segment["rules_contact"]]


@pytest.fixture(scope="module")
def pilot():
    return make_scenario_pilot(compute_effect, 0, 4000)


@pytest.fixture(scope="module")
def default_plan(pilot):
    return run_plan(pilot)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_verdict_is_correct_in_each_scenario(scenario, restore_repeat_count):
    effect, expected_verdicts = SCENARIOS[scenario]
    result = run_plan(make_scenario_pilot(effect, 0))
    assert result.verdict in expected_verdicts
    assert result.summary["pilot"]["repeats"] == 5
    assert result.targets["selected"].any() == (result.verdict in {"target", "everyone"})


def test_verdict_is_inconclusive_for_small_pilot_with_noise_features():
    table = make_scenario_pilot(lambda table: 1 / 12, 1, 1500)
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(1500, 25))).add_prefix("n")
    result = run_plan(table.join(noise))
    assert result.verdict == "inconclusive"
    assert_interval_covers(result, 0)
    assert result.summary["pilot_needed"] > 1500


def test_estimate_and_counts_match_target_set(pilot, default_plan):
    assert_interval_covers(default_plan, compute_true_profit(default_plan, pilot))
    targets = default_plan.targets
    assert (targets["contact"] + targets["holdout"] == targets["selected"]).all()
    assert targets["holdout"].sum() / targets["selected"].sum() == pytest.approx(0.1, abs=0.02)
    segment_sizes = [segment["customers"] for segment in get_targeted_segments(default_plan)]
    assert default_plan.summary["rules"]["customers"] == sum(segment_sizes)


def test_unbalanced_pilot_is_inconclusive_only_with_too_few_events():
    large = run_plan(make_scenario_pilot(lambda table: 0.3, 0, 8000, treated_share=0.94))
    assert large.verdict == "everyone"
    assert_interval_covers(large, 180 * 0.3 - 15)
    small = run_plan(make_scenario_pilot(lambda table: 0.55, 0, 600, treated_share=0.94))
    assert small.verdict == "inconclusive"
    assert small.summary["too_few_events"] is True


def test_plan_is_invariant_to_row_order_arm_labels_and_outcome_direction(pilot, default_plan):
    table = pilot.assign(arm=pilot["arm"].map({1: "Alpha", 0: "Zulu"}), churned=1 - pilot["bought"])
    table = table.drop(columns="bought").sample(frac=1, random_state=0)
    with pytest.raises(InputError, match="is the control"):
        run_plan(table, outcome="churned", good=0)
    with pytest.raises(InputError, match="the good one"):
        run_plan(table, outcome="churned", control="zulu")

    result = run_plan(table, outcome="churned", control="zulu", good=0)
    assert result.summary["profit_per_customer"] == default_plan.summary["profit_per_customer"]
    expected_contact = default_plan.targets["contact"][table.index]
    assert result.targets["contact"].tolist() == expected_contact.tolist()
    assert "churned = no" in repr(result)


def test_plan_drops_id_and_date_columns_and_keeps_identical_rows(pilot):
    table = pilot.round(0).assign(
        serial=np.arange(4000), joined="03/04/2021", code=pilot.index.map("k{}".format)
    )
    table.loc[::2, "joined"] = "5 Jan 2020"
    result = run_plan(table.assign(band=[f"Decile {index % 7}" for index in range(4000)]))
    assert set(result.summary["pilot"]["left_out"]) == {"serial", "joined", "code"}
    assert len(result.targets) == result.summary["pilot"]["rows"] == 4000


def test_plan_learns_from_integer_codes_with_missing_values():
    def is_responder(table):
        return (table["x1"] * 6 // 1).isin([1, 4])

    table = make_scenario_pilot(lambda table: 0.35 * is_responder(table), 0, 5000)
    coded = table.assign(x1=(table["x1"] * 6).astype(int), x3=table["x3"].mask(table["x4"] > 0.8))
    result = run_plan(coded.set_axis(coded.index[::-1]))
    assert np.mean(result.targets["selected"] == is_responder(table)) > 0.95


@pytest.mark.parametrize(
    ("make_column", "message"),
    [
        (
            lambda table: table["arm"] * (table["x3"] > 0.7),
            "predict the arm: 'leak'.*strata=.*observational=True",
        ),
        (lambda table: table["x3"].where(table["bought"] == 1), "copy the outcome: 'leak'"),
    ],
)
def test_plan_rejects_treatment_and_outcome_leakage(pilot, make_column, message):
    with pytest.raises(InputError, match=message):
        run_plan(pilot.assign(leak=make_column))


def test_plan_adjusts_for_confounder_if_stratified_or_observational():
    # Shop b has a higher propensity and a higher base rate. Neither shop has an effect.
    shop_a = make_scenario_pilot(lambda table: 0.0, 0, 3000, treated_share=0.2).assign(shop="a")
    shop_b = make_scenario_pilot(lambda table: 0.0, 1, 3000, treated_share=0.8).assign(shop="b")
    shop_b["bought"] |= shop_b["x5"] < 0.5
    table = pd.concat([shop_a, shop_b], ignore_index=True)
    with pytest.raises(InputError, match="predict the arm: 'shop'"):
        run_plan(table)

    stratified = run_plan(table, strata="shop")
    observational = run_plan(table, observational=True)
    for result in (stratified, observational):
        everyone = result.summary["everyone"]["1"]
        assert everyone["estimate"] == pytest.approx(-15, abs=9)  # Unadjusted, it is about +23.
    assert "not randomised" in repr(observational)
    with pytest.raises(NoOverlapError, match="shop"):
        run_plan(table.assign(arm=table["shop"] == "b"), observational=True)


def test_plan_assigns_most_profitable_of_several_offers():
    effects = {
        "gift": compute_effect,
        "call": lambda table: 0.3 * (table["x1"] < 0.3),
        "none": lambda table: 0.0,
    }
    arms = [
        make_scenario_pilot(effect, seed, 2500, treated_share=1).assign(arm=arm)
        for seed, (arm, effect) in enumerate(effects.items())
    ]
    table = pd.concat(arms, ignore_index=True)
    result = run_plan(table, control="none", cost={"Gift": 25, "call": 15})
    assert {segment["offer"] for segment in get_targeted_segments(result)} == {"gift", "call"}
    offer = result.targets["offer"]
    assert np.mean(offer[table["x1"] > 0.55] == "gift") > 0.95
    assert np.mean(offer[table["x1"] < 0.25] == "call") > 0.95
    with pytest.raises(InputError, match=r"No cost is given for \['call'\]"):
        run_plan(table, control="none", cost={"gift": 1})


def test_incentive_is_charged_for_every_contacted_buyer(pilot):
    result = run_plan(pilot, cost=0, incentive=50)
    effect = compute_effect(pilot)
    gain = 180 * effect - 50 * (0.2 + 0.2 * pilot["x2"] + effect)
    assert_interval_covers(result, np.mean(result.targets["selected"] * gain))
    assert np.abs(result.targets["score"] - gain).mean() < 5


def test_plan_uses_value_column(pilot):
    values = np.where(pilot["x5"] > 0.5, 300, 10)
    result = run_plan(pilot.assign(worth=values), value="worth")
    assert result.targets["selected"][values == 10].sum() == 0
    assert_interval_covers(result, compute_true_profit(result, pilot, values))


def test_plan_supports_continuous_outcome(pilot):
    result = run_plan(pilot.assign(bought=pilot["bought"] * 400 * (0.5 + pilot["x4"])), value=0.45)
    assert result.verdict == "target"
    assert_interval_covers(result, compute_true_profit(result, pilot))


@pytest.mark.parametrize("cap", [{"max_share": 0.2}, {"budget": 15 * 2000}])
def test_cap_applies_to_target_set_and_estimate(pilot, cap):
    result = run_plan(pilot, customers=make_scenario_pilot(compute_effect, 9, 10_000), **cap)
    assert result.verdict == "target"
    assert result.summary["selected"] == 2000
    assert result.summary["list"]["share"] == 0.2
    assert_interval_covers(result, 0.2 * (180 * 0.3 - 15))


def test_plan_keeps_previous_targets_at_high_change_cost(pilot):
    table = pilot.assign(user_id=pilot.index)
    previous = table[["user_id"]].assign(selected=table["x1"] > 0.7)
    result = run_plan(table, previous=previous, change_cost=500)
    assert result.targets["selected"].tolist() == previous["selected"].tolist()
    assert result.summary["list"]["share"] == pytest.approx(previous["selected"].mean())


def test_profit_is_adjusted_for_covariate_shift(pilot, tmp_path):
    customers = make_scenario_pilot(compute_effect, 9, 6000)
    customers["x1"] **= 3  # The share of responders falls from 50% to 21%.
    result = run_plan(pilot, customers=customers, accept_drift=["x1"])
    assert result.summary["adjusted_for_drift"]
    assert_interval_covers(result, compute_true_profit(result, customers))
    assert "Drift from the pilot" in repr(result)

    empty_plan = run_plan(pilot, customers=customers[customers["x1"] < 0.3], accept_drift=["x1"])
    empty_plan.save(tmp_path)
    assert empty_plan.summary["profit_per_customer"]["high"] == 0
    assert "Contact none" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_plan_rejects_treat_all_policy_for_lower_value_customers():
    table = make_scenario_pilot(lambda table: 0.3, 0, 3000)
    table["worth"] = 150 + 60 * table["x5"]
    customers = table.assign(worth=table["worth"] / 10)
    with pytest.raises(InputError, match="would lose money on these"):
        run_plan(table, value="worth", customers=customers, accept_drift=["worth"])


def test_single_offer_sampling_is_independent_of_spend():
    economics = Economics(
        value=1,
        costs=[0],
        incentives=[1],
        max_share=0.1,
        budget=None,
        change_cost=0,
        holdout=0,
        seed=0,
    )
    spend = np.linspace(0, 1, 5000)[:, None]
    accounts = CustomerEconomics(np.ones(5000), spend, 0 * spend, np.ones(5000, bool))
    customers = ScoredCustomers(spend, spend, np.arange(5000, dtype=np.uint64), accounts)
    selected = allocate_single_offer(0, customers, economics) == 0
    assert selected.sum() == 500
    assert np.flatnonzero(selected).mean() == pytest.approx(2500, abs=200)


def test_score_preserves_row_numbers_after_empty_row(pilot, default_plan):
    customers = pilot.head(4).astype(float)
    customers.iloc[1] = np.nan
    assert score(default_plan, customers)["row"].tolist() == [1, 3, 4]


def test_arm_means_keep_sign_of_continuous_outcome(pilot):
    table = pilot.assign(margin=30 * pilot["bought"] - 50 + pilot["x5"]).drop(columns="bought")
    expected = table.groupby("arm")["margin"].mean().tolist()
    for good in ("high", "low"):
        arms = run_plan(table, outcome="margin", good=good).summary["pilot"]["arms"]
        assert [arm["mean"] for arm in arms] == pytest.approx(expected)


def test_paper_models_option_reports_all_seven_models(pilot):
    table = pd.DataFrame(run_plan(pilot, paper_models=True).summary["paper_models"])
    assert table["model"].tolist() == list(range(1, 8))
    assert table["win_share"].sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("transform", "options", "message"),
    [
        (lambda table: table, {"outcome": "bougth"}, "Did you mean 'bought'.*header.*'x1'"),
        (lambda table: table, {"budget": 20}, "too few to judge"),
        (
            lambda table: table.assign(row_id=table.index, user_id=table.index),
            {},
            "which of .* is the .* ID",
        ),
        (
            lambda table: table.assign(id=table.index),
            {"previous": pd.DataFrame({"id": ["x"], "selected": 1}), "change_cost": 1},
            "No ID in previous",
        ),
        (lambda table: table, {"value": 0}, "value must be"),
        (lambda table: table, {"max_share": 20}, "max_share must be"),
        (lambda table: table, {"outcome": "arm"}, "must be different columns"),
        (lambda table: table, {"treatment": "x1"}, "from 1 to 10 offers"),
        (lambda table: table.assign(k=table.index // 2), {"id": "k"}, "repeats IDs"),
        (
            lambda table: table.assign(bought=table["bought"].mask(table.index < 3)),
            {},
            "blank in 3 of",
        ),
        (lambda table: table.assign(bought=0), {}, "never varies"),
        (
            lambda table: table.rename(columns={"arm": "is_control"}),
            {"treatment": "is_control"},
            "control=",
        ),
    ],
)
def test_plan_rejects_invalid_input(pilot, transform, options, message):
    with pytest.raises(InputError, match=message):
        run_plan(transform(pilot), **options)
