"""No combination of verdict and option gives a report that contradicts itself."""

import re
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest

from steadylift import design, plan, score
from steadylift.campaign import pages
from steadylift.campaign.sample import sample_customers, sample_last_period, sample_pilot

from trials import extract_text, make_customers, make_trial, run_plan

# The row count, and the effect as a function of the customers. `niche` is known only to a rule.
SCENARIOS = {
    "target": (2500, lambda table: 0.4 * (table["age"] < 40)),
    "everyone": (2500, lambda table: 0.9 * table["niche"]),
    "nobody": (4000, lambda table: 0.4 * table["niche"] - 0.15),
    "inconclusive": (600, lambda table: 0.1),
    "few events": (60, lambda table: 0.6),
}
OPTIONS = {
    "none": {},
    "compare": {"compare": ["niche", "risk"]},
    "compare, cap": {"compare": ["niche", "risk"], "max_share": 0.15},
    "explore": {"explore": 0.5, "cost": 22},
    "compare, explore, budget": {"compare": ["niche"], "explore": 0.1, "budget": 9000},
}
# No report may match both patterns of a pair.
CONTRADICTIONS = [
    (r"^Go", r"loses to choosing by [^.]*\.[^.]*customers\.(?! That rule does not)"),
    (r"^Go", r"Profit −|Profit \S+ \(−|not shown to pay on|is unproven|cannot tell"),
    (r"^No go", r"Choosing by \S+( \(its top \S+\))? pays: [^.]*customers\.(?! That rule)"),
    (r"^No go|^Keep choosing", r"Whom |How many"),
    (r"too few to trust", r"beats|loses to| pays:|95% interval|should settle"),
    (r"^Keep choosing", r"This plan: nobody|was not shown to do better"),
    (r"All of them", r"to explore"),
    (r"^", r"is the same as|undefined|\bnan\b|None\b"),
]


@cache
def make_plan(scenario, option):
    random = np.random.default_rng(1)
    row_count, effect = SCENARIOS[scenario]
    customers = make_customers(random, row_count).assign(niche=random.random(row_count) < 0.3)
    customers["risk"] = customers["niche"] + random.random(row_count)
    base_rate = 0.05 if scenario == "everyone" else 0.3
    trial = make_trial(random, customers, effect, base_rate=base_rate)
    unused_columns = {"niche", "risk"} - set(OPTIONS[option].get("compare", []))
    return run_plan(trial.drop(columns=list(unused_columns)), **OPTIONS[option])


@pytest.fixture(autouse=True)
def skip_figure(monkeypatch):
    monkeypatch.setattr(pages, "plot_profit_by_size", lambda summary: pages.Figure((1, 1)))


@pytest.mark.parametrize(("scenario", "option"), list(product(SCENARIOS, OPTIONS)))
def test_report_has_no_contradiction(scenario, option):
    result = make_plan(scenario, option)
    text = extract_text(pages.render_plan_page(result.summary, ""))
    text = re.sub(r"(?<=\d)\.(?=\d)", "", text)  # Remove decimal points, leaving full stops.
    for first, second in CONTRADICTIONS:
        assert not (re.search(first, text) and re.search(second, text)), (first, second)
    assert text.startswith("Go") == (result.summary["recommendation"] == "launch")
    if "Cost:" in repr(result):
        assert result.targets["contact"].any()


@pytest.mark.parametrize("verdict", ["everyone", "nobody"])
def test_better_current_rule_is_recommended(verdict):
    result = make_plan(verdict, "compare")
    assert result.verdict == verdict
    assert repr(result).startswith("Keep choosing by “niche”")
    assert result.summary["lead_over"]["risk"]["share"] == pytest.approx(0.2, abs=0.001)


def test_rule_that_exceeds_max_share_is_not_recommended():
    assert "Keep choosing by “niche”" not in repr(make_plan("nobody", "compare, cap"))


SAMPLE_OPTIONS = {
    "treatment": "group",
    "outcome": "churned",
    "good": "no",
    "value": 180,
    "workers": 1,
}


def test_required_pilot_size_is_consistent_with_reported_interval(restore_repeat_count):
    result = plan(sample_pilot()[:1500], **SAMPLE_OPTIONS, cost=2)
    text = repr(result).replace(",", "").replace("−", "-")
    estimate, _, high = map(float, re.search(r"is (\S+) \((\S+) to (\S+)\)", text).groups())
    expected = 1500 * (2.8 * (high - estimate) / 1.96 / estimate) ** 2
    assert int(re.search(r"about (\d+) customers", text)[1]) == pytest.approx(expected, rel=0.06)


def test_small_target_set_is_described_by_its_rule():
    result = plan(
        sample_pilot(30_000),
        **SAMPLE_OPTIONS,
        cost=15,
        max_share=0.02,
        customers=sample_customers(40_000, 1),
    )
    assert re.search(r"Whom: (All|9\d%) of them have .*months", repr(result))


def test_contacts_are_counted_by_offer():
    random = np.random.default_rng(0)
    offer_trial = make_trial(random, make_customers(random, 2000))
    gift_trial = make_trial(
        random, make_customers(random, 2000, 5000), lambda table: 0.3 * (table["age"] > 60)
    )
    trial = pd.concat([offer_trial, gift_trial.replace("offer", "gift")]).drop(
        columns="customer_id"
    )
    result = run_plan(trial, explore=0.1)
    counts = result.targets.groupby("offer")["contact"].sum()
    assert f"{counts['gift']:,} with “gift” and {counts['offer']:,} with “offer”" in repr(result)


def test_design_states_small_counts_and_effects():
    table = sample_last_period(sample_customers(3000, 1), 1)
    text = repr(design(table, outcome="churned", good="no", value=180, cost=0.03, size=100))
    assert "breaks even at 0.017 percentage points" in text
    assert re.search(r"about 1\d customers with the less common outcome", text)
    assert "rare" not in text


def test_score_repeats_that_a_current_rule_did_better(tmp_path, caplog):
    random = np.random.default_rng(4)
    customers = make_customers(random, 2500).assign(niche=1 * (random.random(2500) < 0.25))
    trial = make_trial(random, customers, 0.9 * customers["niche"], base_rate=0.05)
    result = run_plan(trial, compare=["niche"])
    assert result.summary["recommendation"] == "keep the current rule"
    result.save(tmp_path / "plan")
    caplog.clear()
    score(tmp_path / "plan", customers)
    assert "“niche” earned more than this plan" in caplog.text


def test_loss_forced_by_minimum_shares_does_not_ask_for_a_larger_pilot():
    random = np.random.default_rng(5)
    customers = make_customers(random, 4000)
    customers["region"] = np.where(customers["age"] < 28, "north", "south")
    trial = make_trial(random, customers, np.where(customers["age"] < 28, 0.35, -0.1))
    result = run_plan(trial, group="region", min_group_share=0.9)
    assert result.summary["recommendation"] == "no launch"
    assert "Lower --min-group-share" in repr(result)
