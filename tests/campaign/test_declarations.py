"""`plan` asks for a declaration when a column's role is ambiguous, and accepts valid trials."""

import multiprocessing

import numpy as np
import pandas as pd
import pytest

from steadylift import InputError, design, score
from steadylift.campaign import planning

from trials import add_outcome, make_customers, make_trial, run_plan


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def trial(random):
    return make_trial(random, make_customers(random, 2000))


@pytest.fixture(autouse=True)
def skip_stability(monkeypatch):
    monkeypatch.setattr(planning, "measure_stability", lambda *arguments, **options: None)


@pytest.mark.parametrize("name", ["dropout", "expired", "not_renewed", "uninstalled", "y"])
def test_outcome_direction_must_be_declared(trial, name):
    with pytest.raises(InputError, match="good="):
        run_plan(trial.rename(columns={"stayed": name}), outcome=name)


def test_declared_bad_outcome_selects_the_responders(trial):
    table = trial.assign(dropout=1 - trial.pop("stayed"))
    selected = run_plan(table, outcome="dropout", good=0).targets["selected"]
    assert np.mean(selected == (trial["age"] < 40)) > 0.9


@pytest.mark.parametrize("name", ["withheld", "suppressed", "is_control", "untouched"])
def test_control_label_must_be_declared(trial, name):
    table = trial.assign(**{name: 1 * (trial.pop("arm") == "control")})
    with pytest.raises(InputError, match="control="):
        run_plan(table, treatment=name)


@pytest.mark.parametrize(
    "options",
    [{}, {"exclude": ["ledger"]}, {"exclude": ["ledger"], "observational": True}],
)
@pytest.mark.parametrize("role", ["cost", "incentive", "value"])
def test_price_that_depends_on_arm_is_refused(trial, role, options):
    table = trial.assign(ledger=15.0 * (trial["arm"] == "offer"))
    message = "'ledger' holds a value or a cost, but depends on the arm"
    with pytest.raises(InputError, match=message):
        run_plan(table, **{role: "ledger"}, **options)


def make_batched_trial(random, labels, treated_shares=(0.8, 0.2), effect=0):
    """Simulate two enrolment batches, labelled in column `drop`, that confound the effect."""
    is_early = random.random(4000) < 0.5
    trial = make_trial(
        random,
        make_customers(random, 4000),
        effect,
        base_rate=np.where(is_early, 0.6, 0.4),
        treated_share=np.where(is_early, *treated_shares),
    )
    return trial.assign(drop=np.where(is_early, *labels))


@pytest.mark.parametrize(
    ("labels", "treated_shares"),
    [
        (("spring", "autumn"), (0.8, 0.2)),
        (("2026-03-01", "2026-04-01"), (0.75, 0.25)),
        ((1.0, np.nan), (0.8, 0.2)),
        ((1, 0), (1, 0.4)),
    ],
)
def test_excluded_confounder_must_be_declared(random, labels, treated_shares):
    trial = make_batched_trial(random, labels, treated_shares)
    with pytest.raises(InputError, match=r"strata='drop'.*post_treatment='drop'"):
        run_plan(trial, exclude=["drop"], cost=5)


def test_confounder_is_adjusted_for_as_strata_but_not_as_post_treatment(random):
    trial = make_batched_trial(random, ("spring", "autumn"))
    stratified = run_plan(trial, exclude=["drop"], strata="drop", cost=5)
    assert stratified.summary["everyone"]["offer"]["estimate"] == pytest.approx(-5, abs=4)
    assert run_plan(trial, post_treatment=["drop"], cost=5).verdict == "everyone"


def test_confounder_that_changes_no_decision_is_only_reported(random):
    trial = make_batched_trial(random, ("spring", "autumn"), effect=0.3)
    result = run_plan(trial, exclude=["drop"], cost=5)
    assert result.verdict == "everyone"
    assert "“drop” predicts the arm" in repr(result)


def test_excluded_post_treatment_columns_need_no_declaration(random, trial):
    is_treated = trial["arm"] == "offer"
    records = {
        "opened": is_treated & (random.random(2000) < 0.4),
        "is_control": ~is_treated,
        "logged_in": (trial["stayed"] == 1) | (random.random(2000) < 0.1 * is_treated),
    }
    assert run_plan(trial.assign(**records), exclude=list(records)).verdict == "target"


def test_repr_names_decisive_features(random, trial):
    result = run_plan(trial.assign(noise=random.random(2000)))
    assert "Rests on: Mainly age. This holds only if the pilot recorded it before" in repr(result)


def test_baseline_is_accepted_and_reduces_variance(random):
    customers = make_customers(random, 2000).assign(last_spend=random.lognormal(4, 1, 2000))
    last_period = customers.assign(spend=customers["last_spend"] + random.normal(0, 10, 2000))
    trial = make_trial(random, last_period, 0).drop(columns="stayed")
    trial["spend"] += 10 * (trial["arm"] == "offer") * (trial["age"] < 40)
    options = {"outcome": "spend", "value": 1, "cost": 5}
    with pytest.raises(InputError, match="baseline="):
        run_plan(trial, **options)

    result = run_plan(trial, **options, baseline=["last_spend"])
    everyone = result.summary["everyone"]["offer"]
    assert everyone["high"] - everyone["low"] < 2.5  # Unadjusted, it is about 20.
    assert np.mean(result.targets["selected"] == (trial["age"] < 40)) > 0.95
    assert result.targets["uplift"].abs().max() < 15
    summary = design(last_period, **options, baseline=["last_spend"], size=400).summary
    assert summary["detectable_effect"] == pytest.approx(2.8 * 2 * 10 / np.sqrt(400), rel=0.1)


def test_plan_rejects_complement_of_treatment(random):
    trial = make_trial(random, make_customers(random, 3000), 0, base_rate=0.02)
    trial = trial.drop(columns="customer_id").assign(is_control=trial["arm"] == "control")
    with pytest.raises(InputError, match=r"^Column 'is_control' determines the arm"):
        run_plan(trial)


def test_undeclared_cluster_is_not_reported_as_duplicates(random):
    store = random.integers(0, 600, 12_000)
    trial = pd.DataFrame({"store": store, "age": random.integers(18, 80, 12_000)})
    trial = trial.assign(arm=random.permutation(600)[store] % 2, spend=random.normal(50, 9, 12_000))
    with pytest.raises(InputError, match=r"^Rows that share a value of 'store'.*cluster='store'"):
        run_plan(trial, outcome="spend")


@pytest.mark.parametrize("row_count", [3, 16])
def test_plan_drops_arm_with_too_few_rows(random, row_count):
    trial = make_trial(random, make_customers(random, 2000), 0.25, base_rate=0.5)
    trial.loc[: row_count - 1, "arm"] = "visit"
    result = run_plan(trial, cost={"offer": 10, "visit": 50})
    assert result.verdict == "everyone"
    assert len(result.targets) == 2000
    assert f"“visit” was set aside: it has {row_count} customers" in repr(result)


def test_max_group_share_holds_for_many_groups(random):
    pilot = make_customers(random, 2000, 2000).assign(shop=random.integers(0, 100, 2000))
    customers = make_customers(random, 20_000, 20_000).assign(shop=random.integers(0, 100, 20_000))
    trial = make_trial(random, pilot, 0.45 * (pilot["age"] < 40), base_rate=0.5)
    constraints = {"group": "shop", "exclude": ["shop"], "max_group_share": 0.1}
    result = run_plan(trial, cost=20, customers=customers, **constraints)
    assert result.verdict == "target"
    assert result.targets["selected"].groupby(customers["shop"]).mean().between(0.09, 0.1).all()
    true_profit = result.targets["contact"] @ (45 * (customers["age"] < 40) - 20)
    assert result.summary["profit"]["low"] < true_profit < result.summary["profit"]["high"]


def test_strata_may_be_absent_from_customer_tables(random):
    trial = make_batched_trial(random, ("spring", "autumn"), effect=0.3)
    customers = make_customers(random, 500, 10_000)
    assert run_plan(trial, strata="drop", customers=customers).summary["selected"] == 500
    assert score(run_plan(trial, strata="drop"), customers)["selected"].all()


def test_plan_rejects_stratum_with_one_arm(random):
    trial = make_batched_trial(random, ("spring", "autumn"), (1, 0.5))
    with pytest.raises(InputError, match=r"Stratum drop='spring' has none .* in arm 'control'"):
        run_plan(trial, strata="drop")


def test_previous_targets_match_with_reserved_id_name_and_text_value(trial):
    table = trial.rename(columns={"customer_id": "Contact"})
    result = run_plan(table, id="Contact", value="100")
    targets = score(result, table, previous=result.targets, change_cost=1)
    assert targets.attrs["in_last_file"] == 2000
    assert targets.attrs["changed"] == 0
    assert result.summary["terms"]["value"] == 100


@pytest.mark.parametrize(
    "options",
    [
        {"treatment": pd.Series([0, 1])},
        {"exclude": None},
        {"good": [1]},
        {"value": pd.Series([1, 2])},
        {"observational": "no"},
        {"history": "results.csv"},
        {"encoding": 1250},
    ],
)
def test_plan_rejects_option_of_wrong_type(trial, options):
    with pytest.raises(InputError, match=f"^{next(iter(options))} must be"):
        run_plan(trial, **options)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_plan_runs_in_a_pool_worker(trial):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(run_plan, [trial], {"workers": 2}).verdict == "target"


def test_design_learns_from_all_rows_and_samples_the_eligible(random):
    customers = make_customers(random, 6000)
    has_churned = random.random(6000) < 0.2
    table = customers.assign(stayed=~has_churned, active=~has_churned)
    result = design(table, outcome="stayed", value=180, cost=15, eligible="active")
    assert set(result.assignment["customer_id"]) < set(customers["customer_id"][~has_churned])
    assert result.summary["greatest_effect"] == pytest.approx(0.2, abs=0.02)


def test_design_draws_independent_sample_each_period(random):
    customers = make_customers(random, 6000)

    def design_next_period():
        last_period = add_outcome(random, customers.assign(contact=0), customers)
        return design(last_period, outcome="stayed", value=99, cost=5, size=600).assignment

    shared = design_next_period().merge(design_next_period(), on="customer_id")
    assert len(shared) == pytest.approx(60, abs=30)


def test_plan_preserves_row_numbers_of_design(random):
    table = make_trial(random, make_customers(random, 6000), 0).drop(columns=["customer_id", "arm"])
    pilot = design(table, outcome="stayed", value=100, cost=5, size=600).pilot
    result = run_plan(pilot.assign(stayed=random.random(600) < 0.5))
    assert result.targets["row"].tolist() == pilot["row"].astype(int).tolist()
    assert table["age"].iloc[result.targets["row"] - 1].tolist() == pilot["age"].tolist()
