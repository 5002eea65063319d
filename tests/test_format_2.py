"""The files in `format_2` were written by version 0.2.0, and must never be regenerated."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from steadylift import SteadyUplift, plan, review, score
from steadylift.book.build import lock_output_directory, publish_book, read_manifest

FORMAT_2 = Path(__file__).parent / "format_2"
# The holdout size and the checksum of each stored target list.
STORED_LISTS = {
    "plan": (34, "p26b63e-500-140-34-87208400-268"),
    "budget": (34, "p25e0ea-500-110-34-331350929-393"),
    "no_id": (33, "p26b63e-500-155-33-240984304-271"),
}


@pytest.mark.parametrize("name", STORED_LISTS)
def test_score_reproduces_stored_holdout_and_checksum(name):
    holdout_count, checksum = STORED_LISTS[name]
    expected = pd.read_csv(FORMAT_2 / name / "targets.csv")
    targets = score(FORMAT_2 / name, FORMAT_2 / "customers.csv")

    assert targets["holdout"].sum() == holdout_count
    assert targets["stamp"].dropna().iloc[0].startswith(checksum)
    assert list(targets) == list(expected)
    for column in expected.columns.drop("stamp"):
        actual = targets[column].astype(expected[column].dtype)
        pd.testing.assert_series_equal(actual, expected[column])


def test_review_reproduces_stored_profit_per_contact():
    expected = json.loads((FORMAT_2 / "review/summary.json").read_bytes())
    summary = review(FORMAT_2 / "plan", FORMAT_2 / "results.csv").summary
    for name in ("realised_per_contact", "promised_per_contact"):
        assert summary[name] == pytest.approx(expected[name])
    assert expected.keys() - summary.keys() == {"files"}


def test_review_replaces_stored_review(tmp_path):
    directory = shutil.copytree(FORMAT_2 / "review", tmp_path / "review")
    review(FORMAT_2 / "plan", FORMAT_2 / "results.csv").save(directory)
    assert {path.name for path in directory.iterdir()} == {"report.html", "summary.json"}


def test_plan_reads_stored_design():
    pilot = pd.read_csv(FORMAT_2 / "design/pilot.csv")
    stayed = (pilot.index % 4 == 0) != (pilot["arm"] == "contact")
    result = plan(
        pilot.assign(stayed=stayed), treatment="arm", outcome="stayed", value=180, cost=1, workers=1
    )
    assert [arm["n"] for arm in result.summary["pilot"]["arms"]] == [100, 100]


def test_stored_learner_reproduces_predictions():
    expected = pd.read_csv(FORMAT_2 / "learner_predictions.csv")
    learner = SteadyUplift.from_json((FORMAT_2 / "learner.json").read_text(encoding="utf-8"))
    assert learner.predict(expected) == pytest.approx(expected["effect"].to_numpy())


def test_stored_manifest_identifies_replaceable_files(tmp_path):
    for name in ("html/index.html", "html/old.html", "tables/runs.csv", ".steadylift/lock"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(b"0.2.0\n")
    shutil.copy(FORMAT_2 / "manifest.json", tmp_path / ".steadylift")
    output, pages = read_manifest(tmp_path)
    assert list(pages) == ["index"]
    with lock_output_directory(tmp_path) as staging_directory:
        (staging_directory / "new/html").mkdir(parents=True)
        (staging_directory / "new/html/index.html").write_text("new")
        publish_book(output, staging_directory / "new", {})
    assert [path.read_text() for path in tmp_path.glob("[!.]*/*")] == ["new"]
