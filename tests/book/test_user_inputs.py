"""The book on a user's trial, and with a user's learners."""

import re
import subprocess
import sys
from unittest.mock import Mock

import nbformat
import numpy as np
import pandas as pd
import pytest

from steadylift import InputError, Settings
from steadylift.book import compute, user_inputs
from steadylift.book.build import _iterate_ready_pages
from steadylift.book.pages import find_page
from steadylift.book.user_inputs import load_learners, read_trial
from steadylift.cli import main
from steadylift.errors import Parameter

from pages import run_page
from samples import make_campaign_table

TRIAL_PARAMETERS = {"data": "trial.csv", "treatment": "arm", "outcome": "stayed"}
FAST_PARAMETERS = {"n_seeds": 3, "mc_runs": 20, "n_trees": 1, "workers": 1, "value": 50, "cost": 2}
MARKUP_COLUMN_NAME = "=x<b>*$^$_`|"
LEARNER_TEMPLATE = """
class Ranker:
    def fit(self, X, y, treatment):
        return self

    def predict(self, X):
        return {sign} * X.iloc[:, 0]

def make():
    return {{"<i>mine": Ranker()}}
"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "mine.py").write_text(LEARNER_TEMPLATE.format(sign="+1"))
    return tmp_path


def save_trial(row_count=3000, treated_share=0.7, transform=lambda table: table, **options):
    table = make_campaign_table(0, row_count, treated_share).drop(columns="effect")
    transform(table.astype({"arm": int, "stayed": int})).to_csv("trial.csv", index=False, **options)
    return table


@pytest.mark.parametrize("chapter", ["1", "3", "4", "5", "6", "7", "index"])
def test_chapter_describes_user_trial_and_learner(chapter):
    save_trial(transform=lambda table: table.rename(columns={"x": MARKUP_COLUMN_NAME}))
    result = run_page(
        find_page(chapter), TRIAL_PARAMETERS | FAST_PARAMETERS | {"learners": "mine:make"}
    )
    assert "runs on trial.csv" in result.text
    assert not re.search(
        r"Telco data|Hillstrom|ublished|Paper \d,|emisynthetic|\bnan\b", result.text
    )
    assert not re.search(r"(?<!\\)<[bi]>", result.text)
    assert "Same as the package: False" not in result.stdout
    for name, table in result.tables.items():
        assert not table.astype(str).stack().str.startswith("=").any()
        if "model" in table:
            assert "<i>mine" in set(table["model"]), name
    if chapter == "6":
        assert result.tables["segments"]["rule"].str.contains("x<b>", regex=False).any()


def test_chapters_run_when_treatment_only_harms():
    save_trial(
        600,
        transform=lambda table: table.assign(
            stayed=table["stayed"] & 1 - table["arm"] * (table["z"] < 0.9)
        ),
    )
    parameters = TRIAL_PARAMETERS | FAST_PARAMETERS
    assert "too small to tell" in run_page(find_page("4"), parameters).text
    assert "contact customers who do not respond" in run_page(find_page("7"), parameters).text


def test_unequal_arms_do_not_bias_scores():
    # With 85% treated and 90% staying, the transformed outcome would report an uplift of 0.56.
    stayed = np.random.default_rng(3).random(8000) < 0.9
    save_trial(8000, 0.85, lambda table: table.assign(stayed=stayed))
    _, scores = compute.first_run(Settings(**TRIAL_PARAMETERS)).to_frames("test")
    assert scores.drop(columns=1).mean().abs().max() < 0.06


def test_revenue_standard_error_reflects_trial_sampling_variance():
    rates = save_trial().groupby("arm")["stayed"]
    settings = Settings(**TRIAL_PARAMETERS | FAST_PARAMETERS | {"fractions": 1, "n_seeds": 20})
    row = compute.study(settings).summary("trial").loc[2]
    standard_error = 50 * 600 * np.sqrt(rates.sem().pow(2).sum())
    assert row["mean_ir_se"] == pytest.approx(standard_error * np.sqrt(1 + 4 / 20), rel=0.05)
    assert row["mean_ir"] == pytest.approx(
        600 * (50 * rates.mean().diff().iloc[1] - 2), abs=standard_error
    )


def test_untidy_file_gives_same_result_as_clean_file():
    save_trial()
    expected = compute.study(Settings(**TRIAL_PARAMETERS | FAST_PARAMETERS)).runs

    def make_untidy(table):
        arms = np.where(table.pop("arm"), np.where(table.index % 2, "Call", "Letter"), "None sent")
        churned = np.where(table.pop("stayed"), "No", "Yes")
        return table.assign(Group=arms, Churn=churned, opened=arms == "Call", a=1)[::-1]

    save_trial(transform=make_untidy, sep=";", decimal=",")
    roles = {"treatment": "group", "control": "none sent", "outcome": "churn", "good": "no"}
    settings = Settings(**TRIAL_PARAMETERS | FAST_PARAMETERS | roles, exclude="opened, a")
    pd.testing.assert_frame_equal(compute.study(settings).runs, expected)


@pytest.mark.parametrize(
    ("parameters", "transform", "message"),
    [
        ({"data": ""}, None, "treatment and outcome can be set only with data"),
        ({"data": "absent.csv"}, None, "no such file"),
        ({"outcome": ""}, None, "also set outcome"),
        ({"outcome": "staid"}, None, "Did you mean 'stayed'"),
        ({"outcome": "z", "exclude": "stayed", "good": "high"}, None, "is a continuous outcome"),
        ({}, lambda table: table.head(499), "needs 500"),
        (
            {},
            lambda table: table.assign(kept=table["stayed"]),
            "copy the outcome.*-p post_treatment",
        ),
        ({}, lambda table: table.assign(z=table["z"] + table["arm"] / 3), "predict the arm"),
        ({}, lambda table: table.replace({"arm": {0: "a", 1: "b"}}), "-p control"),
    ],
)
def test_read_trial_rejects_invalid_input(parameters, transform, message):
    save_trial(transform=transform or (lambda table: table))
    with pytest.raises(InputError, match=message):
        read_trial(Settings(**TRIAL_PARAMETERS | parameters))


def test_read_trial_spells_parameters_for_book(monkeypatch):
    save_trial()
    error = InputError(
        t"Use {Parameter('post_treatment', 'opened')} or {Parameter('good')}, "
        t"or {Parameter('strata', 'wave')} with {Parameter('observational', True)}."
    )
    monkeypatch.setattr(user_inputs, "_read_trial_file", Mock(side_effect=error))
    with pytest.raises(InputError) as raised:
        read_trial(Settings(**TRIAL_PARAMETERS))
    assert str(raised.value) == (
        "Use -p post_treatment 'opened' or -p good, or --strata 'wave' with --observational. "
        "The book has no --strata or --observational: use steadylift plan for that."
    )


@pytest.mark.parametrize(
    ("reference", "source", "message"),
    [
        ("mine", "", "module:function"),
        ("absent:make", "", "No module named 'absent'"),
        ("mine:make", "def make(): return []", "must return a dictionary"),
        ("mine:make", "def make(): return {4: None}", "numbers are the paper's"),
        ("mine.py:make", "def make(): return {'a': 1}", r"fit\(X, y, treatment=t\)"),
    ],
)
def test_load_learners_rejects_invalid_input(working_directory, reference, source, message):
    (working_directory / "mine.py").write_text(source)
    with pytest.raises(InputError, match=message):
        load_learners(reference)


def test_edited_learner_is_refitted_in_notebook_and_workers(working_directory):
    settings = Settings(n_seeds=4, workers=2, learners="mine:make")
    score_sums = []
    for sign in ("+1", "- 1"):
        (working_directory / "mine.py").write_text(LEARNER_TEMPLATE.format(sign=sign))
        runs = compute.reconstructed_runs(settings)["semisynthetic"]
        score_sums.append([run.to_frames("test")[1]["<i>mine"].sum() for run in runs])
    assert score_sums[0] == [-total for total in score_sums[1]]
    assert score_sums[0] != [0] * 4


def test_build_on_trial_computes_no_telco_results(monkeypatch):
    save_trial()
    for name in ("findings", "scorecard", "steady_differences"):
        monkeypatch.delattr(compute, name)
    pages = [find_page("index")]
    settings = Settings(**TRIAL_PARAMETERS | FAST_PARAMETERS)
    assert list(_iterate_ready_pages(pages, settings, hillstrom_path=None)) == pages


def test_build_tracks_learner_edits_and_omits_telco_pages(working_directory):
    save_trial(
        transform=lambda table: table.rename(columns={"x": MARKUP_COLUMN_NAME}).assign(
            a=1, b=table["stayed"]
        )
    )
    parameters = [
        *(TRIAL_PARAMETERS | FAST_PARAMETERS).items(),
        ("learners", "mine:make"),
        ("exclude", "b"),
        ("exclude", "a"),
    ]
    options = [str(part) for pair in parameters for part in ("-p", *pair)]
    revenues = []
    for sign in ("+1", "- 1"):
        (working_directory / "mine.py").write_text(LEARNER_TEMPLATE.format(sign=sign))
        command = [sys.executable, "-m", "steadylift", "book", "--only=6", "--only=4", *options]
        process = subprocess.run(command, capture_output=True, text=True)
        assert process.stdout.strip().endswith("06_distillation.html"), process.stderr
        revenues.append(pd.read_csv("_build/tables/performance.csv")["mean_ir"])
    assert (revenues[0] != revenues[1]).tolist() == [False] * 7 + [True]
    assert not re.search(
        "x<b>|<i>mine", (working_directory / "_build/html/06_distillation.html").read_text()
    )
    assert "needs Telco" in (working_directory / "_build/html/08_findings.html").read_text()
    assert main(["book", "--only=8", *options]) == 2

    assert main(["notebooks", "class", *options]) == 0
    assert not (working_directory / "class/08_findings.ipynb").exists()
    cells = nbformat.read(working_directory / "class/04_selection.ipynb", 4).cells
    assert any("exclude = ['b', 'a']" in cell.source for cell in cells)
