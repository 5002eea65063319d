import numpy as np
import pandas as pd
import pytest

from steadylift import Settings, run_study
from steadylift.book import compute
from steadylift.book.published import load_published_numbers
from steadylift.book.scorecard import (
    KEY_COLUMNS,
    collect_reproduced_numbers,
    compare_with_published,
    compute_mean_errors,
    format_scorecard,
    select_headline_numbers,
)

MODEL_4_REVENUE = "Semisynthetic, Model 4: Mean IR"  # Published as 3706.0.


def make_scorecard(settings=None, has_hillstrom=True, quantity=MODEL_4_REVENUE, **overrides):
    """Return a scorecard in which every number is reproduced exactly, except for `quantity`."""
    published = load_published_numbers()
    reproduced = published[KEY_COLUMNS].assign(ours=published["published"], spread=0.0)
    quantities = compare_with_published(reproduced, Settings(), has_hillstrom=True)["quantity"]
    for column, value in overrides.items():
        reproduced.loc[quantities == quantity, column] = value
    scorecard = compare_with_published(reproduced, settings or Settings(), has_hillstrom)
    return scorecard.set_index("quantity", drop=False)


@pytest.mark.parametrize(
    ("quantity", "ours", "spread", "verdict"),
    [
        (MODEL_4_REVENUE, 4070, 0, "matches"),
        (MODEL_4_REVENUE, 4080, 0, "differs"),
        (MODEL_4_REVENUE, 3330, 0, "differs"),
        (MODEL_4_REVENUE, 4080, 140, "too noisy to tell"),
        (MODEL_4_REVENUE, 4080, 130, "differs"),
        (MODEL_4_REVENUE, np.nan, 0, "differs"),
        ("Add split, radius 2: Failures", 988, 300, "too noisy to tell"),  # Published as 437.
        ("Leaf 6: Observed uplift", 0.044, 0.08, "too noisy to tell"),  # Published as −0.041.
        ("Semisynthetic, Model 3: Mean IR", -1824, 0, "fitted"),
        ("Contract proxy, Model 3: Mean IR", -12648, 0, "matches"),
        ("Semisynthetic, Model 3: Win share", 0, 0, "zero"),
        ("Semisynthetic, Model 3: Win share", 0.3, 0, "differs"),
        ("Add split, radius 2: Successes", 563, 0, "repeat"),
        ("Add split: Failures", 143.4, 0, "repeat"),
        ("Covariates", 18, 0, "input"),
    ],
)
def test_verdict_follows_documented_rule(quantity, ours, spread, verdict):
    assert (
        make_scorecard(quantity=quantity, ours=ours, spread=spread)["verdict"][quantity] == verdict
    )


def test_scorecard_has_six_fitted_numbers_and_twelve_headlines_per_paper():
    scorecard = make_scorecard().reset_index(drop=True)
    assert (
        scorecard["source"].str.startswith("Paper 1") & (scorecard["verdict"] == "fitted")
    ).sum() == 6
    for paper in ("Paper 1", "Paper 2"):
        assert len(select_headline_numbers(scorecard, paper)) == 12


def test_mean_errors_are_mean_absolute_errors():
    errors = compute_mean_errors(make_scorecard(ours=3706 - 84).reset_index(drop=True))
    assert errors.loc["Semisynthetic: Mean IR"].tolist() == pytest.approx([84 / 7, 84 / 3])
    assert errors["error"].sum() == pytest.approx(84 / 7)


def test_format_scorecard_adds_one_digit_except_to_counts():
    scorecard = pd.DataFrame(
        {"published": [0.25, 7043], "ours": [-0.1234, 7043], "decimals": [2, 0]}
    )
    formatted = format_scorecard(scorecard.assign(quantity="", spread=0.0, verdict=""))
    assert formatted["published"].tolist() == ["0.25", "7,043"]
    assert formatted["ours"].tolist() == ["−0.123", "7,043"]


def test_scorecard_skips_changed_parameters_and_missing_data():
    scorecard = make_scorecard(Settings(cost=10), has_hillstrom=False)
    by_paper = scorecard.groupby(scorecard["source"].str[:7])["verdict"].agg(set)
    assert by_paper.tolist() == [{"not compared"}, {"not run"}]


def test_published_tables_are_mutually_consistent():
    numbers = load_published_numbers().set_index(["source", "measure"]).sort_index()
    by_radius = numbers.loc["Paper 2, Table 2", "failures"].groupby("item")["published"].sum() / 7
    summary = numbers.loc["Paper 2, Table 1", "failures"].set_index("item")["published"]
    assert by_radius.to_dict() == pytest.approx(summary.to_dict(), abs=0.051)
    wins = numbers.loc["Paper 1, Table 3", "win_share"].groupby("group")["published"].sum()
    assert wins.tolist() == pytest.approx([1, 1])


def test_every_published_number_has_reproduction_and_spread(settings, data_directory):
    study = run_study(settings, as_published=True)
    leaves = compute.reconstructed_leaf_study(Settings(mc_runs=50, workers=1))
    reproduced = collect_reproduced_numbers(study, leaves)
    published = load_published_numbers()
    assert len(published.merge(reproduced, on=KEY_COLUMNS, validate="1:1")) == len(published)
    reproduced = reproduced.set_index(KEY_COLUMNS).sort_index()
    runs = study.runs.query("regime == 'semisynthetic' and model == 4")["test_ir"]
    row = reproduced.loc["Paper 1, Table 3", "semisynthetic", "4", "mean_ir"]
    assert row.tolist() == pytest.approx([runs.mean(), runs.sem()])
    results = leaves.results.query("unit == 'all_customers' and radius == 2 and method == 'best_2'")
    failures = results["failures"].item()
    row = reproduced.loc["Paper 2, Table 2", "2", "best_2", "failures"]
    assert row.tolist() == pytest.approx([failures, np.sqrt(failures * (50 - failures) / 49)])
