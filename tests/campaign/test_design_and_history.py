"""Successive periods: pilot design, exploration, and pooling past campaigns with `history`."""

import html
import json
import re
import shlex
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from steadylift import InputError, design, plan, review, score
from steadylift.campaign import history
from steadylift.cli import main

from samples import (
    CALL_OPTIONS,
    compute_base_rate,
    compute_true_gain,
    make_subscribers,
    simulate_campaign,
    simulate_pilot,
)

PLAN_OPTIONS = CALL_OPTIONS | {"cost": 8}
DESIGN_OPTIONS = {"outcome": "stayed", "value": 100, "cost": 4}


def compute_pilot_effect(table):
    return 0.3 * (table["months"] < 24)


def compute_shifted_effect(table):
    """Return the CATE of a later period, in which customers in Porto also respond."""
    return 0.3 * ((table["months"] < 24) | (table["city"] == "Porto"))


random = np.random.default_rng(0)
PILOT = simulate_pilot(random, make_subscribers(random, 4000), compute_pilot_effect)
CUSTOMERS = make_subscribers(random, 16_000, 102_000)  # The IDs overlap with the pilot's.
LAST_PERIOD = CUSTOMERS.assign(
    stayed=1 * (random.random(len(CUSTOMERS)) < compute_base_rate(CUSTOMERS))
)
TRUE_GAIN = compute_true_gain(CUSTOMERS, compute_pilot_effect, 8)


def simulate_results(targets, seed, effect=compute_pilot_effect):
    return simulate_campaign(np.random.default_rng(seed), CUSTOMERS, targets, effect)


def test_design_is_balanced_and_matches_power_formula():
    result = design(LAST_PERIOD, **DESIGN_OPTIONS)
    summary = result.summary
    z_score = norm.ppf(0.975) + norm.ppf(0.8)
    base_rate = LAST_PERIOD["stayed"].mean()
    expected_size = 4 * base_rate * (1 - base_rate) * (z_score / 0.04) ** 2
    assert summary["size"] == pytest.approx(expected_size, rel=0.04)
    assert summary["detectable_effect"] == pytest.approx(0.04, rel=0.02)
    assert summary["effect_for_a_go"] == pytest.approx(0.08, rel=0.01)

    arm = result.pilot["arm"]
    assert list(result.assignment) == ["customer_id", "arm"]
    assert arm.value_counts().to_dict() == dict.fromkeys(["control", "contact"], len(arm) / 2)
    bill_imbalance = result.pilot["bill"].groupby(arm).mean().diff().iloc[1]
    assert abs(bill_imbalance) < 0.15  # Simple randomisation gives about 0.5.
    assert result.pilot["bill"].mean() == pytest.approx(CUSTOMERS["bill"].mean(), abs=0.8)

    shuffled = design(LAST_PERIOD.sample(frac=1, random_state=0), **DESIGN_OPTIONS).assignment
    assert dict(shuffled.to_numpy()) == dict(result.assignment.to_numpy())
    reseeded = design(LAST_PERIOD, **DESIGN_OPTIONS, seed=1).assignment
    shared = reseeded.merge(shuffled, on="customer_id")
    assert (shared["arm_x"] == shared["arm_y"]).mean() == pytest.approx(0.5, abs=0.05)


def test_design_uses_id_column_or_row_numbers():
    renamed = LAST_PERIOD.rename(columns={"customer_id": "Account No"})
    with pytest.raises(InputError, match=r"'Account No' might do.*id="):
        design(renamed, **DESIGN_OPTIONS)
    assignment = design(renamed, **DESIGN_OPTIONS, id="account no").assignment
    assert list(assignment) == ["Account No", "arm"]

    without_id = LAST_PERIOD.drop(columns="customer_id")
    pilot = design(without_id, **DESIGN_OPTIONS, size=200).pilot
    assert list(pilot["bill"]) == list(without_id["bill"].iloc[pilot["row"].astype(int) - 1])
    results = pilot.assign(stayed=np.arange(200) % 2)
    result = plan(results, treatment="arm", **DESIGN_OPTIONS, customers=without_id, workers=1)
    assert list(result.targets["row"][:2]) == [1, 2]


def test_command_in_design_report_preserves_eligibility(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table = LAST_PERIOD[:3000].assign(consent=np.arange(3000) % 3 > 0)
    table.to_csv("customers.csv", index=False)
    design("customers.csv", **DESIGN_OPTIONS, eligible="consent", size=600).save("design")
    pilot = pd.read_csv("design/pilot.csv")
    stayed = np.random.default_rng(0).random(600) < 0.3 + 0.5 * (pilot["arm"] == "contact")
    pilot.assign(stayed=stayed).to_csv("results.csv", index=False)

    report = Path("design/report.html").read_text()
    command = html.unescape(re.sub("<.*?>", "", re.search("<pre>(.*)</pre>", report, re.S)[1]))
    assert main([*shlex.split(command)[1:], "--explore=0.1", "--workers=1"]) == 0
    assert list(pd.read_csv("plan/targets.csv")["selected"]) == list(table["consent"])
    stdout = capsys.readouterr().out
    assert "Whom: Everyone who is eligible." in stdout
    assert "at random" not in stdout


def test_design_output_feeds_plan_and_is_never_overwritten(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    LAST_PERIOD.to_csv("base.csv", index=False, sep=";", decimal=",")
    command = shlex.split(
        "design base.csv --outcome stayed --value 100 --cost 4 --size 1501 --out design"
    )
    assert main(command) == 0
    assert "may well be inconclusive" in capsys.readouterr().out
    assert json.loads((tmp_path / "design/summary.json").read_bytes())["size"] == 1501

    for name in ("assignment", "pilot"):
        table = pd.read_csv(f"design/{name}.csv")
        probability = 0.4 + 0.3 * (table["arm"] == "contact")
        table["stayed"] = np.random.default_rng(0).random(1501) < probability
        result = plan(table, treatment="arm", **DESIGN_OPTIONS, workers=1)
        assert result.verdict == "everyone"
        assert result.summary["selected"] == 1501
        assert ("no features" in repr(result)) == (name == "assignment")
        result.save(name)
        assert len(score(name, CUSTOMERS)) == len(CUSTOMERS)

    original_assignment = (tmp_path / "design/assignment.csv").read_bytes()
    assert main([*command, "--seed", "1"]) == 0
    assert (tmp_path / "design.earlier-1/assignment.csv").read_bytes() == original_assignment
    LAST_PERIOD[1:].to_csv("base.csv", index=False)
    assert main(command) == 2


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (LAST_PERIOD, {"size": 20_000}, "only 16,000"),
        (LAST_PERIOD, {"cost": 100}, "cannot pay"),
        (LAST_PERIOD[:20], {}, "needs 30"),
        (LAST_PERIOD.assign(left=1 - LAST_PERIOD["stayed"]), {}, "copy the outcome"),
        (LAST_PERIOD.rename(columns={"city": "Arm"}), {}, "Rename"),
        (pd.concat([LAST_PERIOD] * 2), {}, "repeats IDs"),
    ],
)
def test_design_rejects_invalid_input(table, options, message):
    with pytest.raises(InputError, match=message):
        design(table, **DESIGN_OPTIONS | options)


@pytest.fixture(scope="module")
def initial_plan():
    return plan(
        PILOT, **PLAN_OPTIONS, customers=CUSTOMERS, explore=0.15, budget=48_000, holdout=0.2
    )


def test_exploration_is_random_and_counted_in_budget_and_profit(initial_plan):
    targets = initial_plan.targets
    summary = initial_plan.summary
    unselected = targets[targets["selected"] == 0]
    assert unselected["contact"].equals(unselected["explore"])
    assert unselected["chance"].unique() == pytest.approx([unselected["contact"].mean()], abs=1e-6)
    assert unselected["contact"].mean() == pytest.approx(0.15, abs=0.001)
    assert abs(unselected["score"].corr(unselected["contact"])) < 0.03
    assert set(targets["chance"][targets["selected"] == 1]) == {0.8}

    assert 47_900 < 8 * (targets["selected"] + targets["explore"]).sum() <= 48_000
    assert summary["spend"] == 8 * summary["contact"] == 8 * targets["contact"].sum()
    for totals, column in ((summary, "contact"), (summary["exploring"], "explore")):
        assert totals["profit"]["low"] < TRUE_GAIN @ targets[column] < totals["profit"]["high"]
    assert review(initial_plan, simulate_results(targets, seed=1)).verdict == "keep"
    assert "explore" not in score(initial_plan, CUSTOMERS, explore=0)


def test_uplift_and_reason_columns_match_model(initial_plan):
    targets = initial_plan.targets
    is_responder = CUSTOMERS["months"] < 20
    assert targets["score"].to_numpy() == pytest.approx(100 * targets["uplift"] - 8, abs=1e-3)
    assert targets["uplift"][is_responder].mean() == pytest.approx(0.3, abs=0.06)
    assert targets["reason"][is_responder].str.startswith("months is low").all()
    assert not targets["reason"][CUSTOMERS["months"] > 40].str.contains("months").any()


@pytest.mark.parametrize("share", [0.05, 0.4])
def test_period_sample_is_representative_and_has_correct_propensities(share, monkeypatch):
    row_count = 200_000
    random = np.random.default_rng(0)
    stratum_shares = np.array([0.2, 0.5, 0.3])
    stratum_propensities = np.array([[0.1, 0.9, 0], [0.9, 0.05, 0.05], [1, 0, 0]])
    stratum = random.choice(3, row_count, p=stratum_shares)
    propensity = stratum_propensities[stratum]
    arm = (random.random((row_count, 1)) > propensity.cumsum(axis=1)).sum(axis=1)
    keys = pd.util.hash_array(np.arange(row_count))
    features = pd.DataFrame({"stratum": stratum})
    period = history.Period(features, arm, arm, propensity, keys, keys, MagicMock(), features)

    monkeypatch.setattr(history, "HISTORY_SAMPLE_SIZE", share * row_count)
    sample = period.sample(0)
    sampled_stratum = sample.features["stratum"].to_numpy()
    sampled_shares = np.bincount(sampled_stratum) / row_count
    assert sampled_shares == pytest.approx(share * stratum_shares, rel=0.06)
    reported = pd.DataFrame(sample.propensity).groupby(sampled_stratum).mean().to_numpy()
    observed = pd.crosstab(sampled_stratum, sample.arm, normalize="index").to_numpy()
    assert observed == pytest.approx(reported, abs=0.03)
    assert reported[0, 0] == pytest.approx(min(0.5, 0.1 / share))


@pytest.mark.parametrize(("cost", "is_decisive"), [(8, True), (29, False)])
def test_history_is_subsampled_only_when_sample_is_decisive(cost, is_decisive, monkeypatch):
    monkeypatch.setattr(history, "HISTORY_SAMPLE_SIZE", 4000)
    targets = plan(PILOT, **PLAN_OPTIONS, customers=CUSTOMERS, explore=0.1).targets
    campaigns = [(simulate_results(targets, seed=1), CUSTOMERS)]
    result = plan(PILOT, **PLAN_OPTIONS | {"cost": cost}, customers=CUSTOMERS, history=campaigns)
    assert result.summary["history"][1]["share"] == (0.25 if is_decisive else 1)
    if is_decisive:
        profit = result.summary["profit"]
        assert profit["low"] < TRUE_GAIN @ result.targets["contact"] < profit["high"]


def test_history_detects_newly_responsive_segment(initial_plan):
    results = simulate_results(initial_plan.targets, seed=2, effect=compute_shifted_effect)
    pilot = PILOT.assign(today=PILOT["months"] < 24)
    customers = CUSTOMERS.assign(today=CUSTOMERS["months"] < 24)
    result = plan(
        pilot,
        **PLAN_OPTIONS,
        customers=CUSTOMERS,
        history=[(results, customers[::-1])],
        compare=["today"],
    )
    summary = result.summary
    gain = compute_true_gain(CUSTOMERS, compute_shifted_effect, 8)
    assert gain @ result.targets["selected"] > 0.95 * gain.clip(0).sum()
    assert summary["profit"]["low"] < gain @ result.targets["contact"] < summary["profit"]["high"]
    difference = summary["lead_over"]["today"]
    true_difference = gain @ (result.targets["selected"] - customers["today"]) / len(CUSTOMERS)
    assert 0 < difference["low"] < true_difference < difference["high"]
    assert summary["history"][0]["weight"] < 0.4 < summary["history"][1]["weight"]


def test_history_overrides_pilot_only_when_effect_changes(initial_plan):
    # Target lists of version 0.1 have no checksum column.
    targets = score(initial_plan, CUSTOMERS, explore=0).drop(columns="stamp")

    def plan_after_campaign(effect):
        results = simulate_results(targets, seed=3, effect=effect)
        results["stayed"] = results["stayed"].where(results["selected"] == 1)
        return plan(PILOT, **PLAN_OPTIONS, history=[(results, CUSTOMERS)])

    same_effect_plan = plan_after_campaign(compute_pilot_effect)
    no_effect_plan = plan_after_campaign(lambda table: 0)
    assert same_effect_plan.verdict == "target"
    assert no_effect_plan.verdict == "nobody"
    assert same_effect_plan.summary["history"][0]["weight"] > 0.5
    # The campaign observed only responders, which must not bias the treat-all estimate.
    everyone = same_effect_plan.summary["everyone"]["call"]
    assert everyone["low"] < TRUE_GAIN.mean() < everyone["high"]


def mask_uncontacted_outcomes(results):
    return results.assign(stayed=results["stayed"].where(results["contact"] == 1))


@pytest.mark.parametrize(
    ("make_history", "message"),
    [
        (
            lambda results: [(results[results["stayed"] == 1], CUSTOMERS)],
            "selected rows are missing",
        ),
        (
            lambda results: [(results.drop(columns=["chance", "stamp"]), CUSTOMERS)],
            "lacks the list's column 'chance'",
        ),
        (
            lambda results: [(results.drop(columns="stamp").assign(chance=0.5), CUSTOMERS)],
            "By its column",
        ),
        (lambda results: [(mask_uncontacted_outcomes(results), CUSTOMERS)], "blank"),
        (lambda results: [(results.assign(offer="mail"), CUSTOMERS)], "not among the pilot's"),
        (lambda results: [(results, CUSTOMERS[5:])], "5 customers"),
        (lambda results: [(results, CUSTOMERS), (results[::-1], CUSTOMERS)], "twice"),
        (lambda results: (results, CUSTOMERS), "list of pairs"),
    ],
)
def test_plan_rejects_invalid_history(initial_plan, make_history, message):
    results = simulate_results(initial_plan.targets, seed=2)
    with pytest.raises(InputError, match=message):
        plan(PILOT, **PLAN_OPTIONS, history=make_history(results))
