"""Backward compatibility with the summaries and manifest in `format_1`, written by version 0.1.1.

The tests in `campaign` load its policies, target lists and learner.
"""

import json
import shutil
from pathlib import Path

import pytest

from steadylift import InputError, plan, review, score
from steadylift.book.build import lock_output_directory, publish_book, read_manifest
from steadylift.campaign.sample import sample_churn, sample_pilot

FORMAT_1 = Path(__file__).parent / "format_1"


@pytest.fixture(scope="module")
def current_outputs():
    pilot = sample_pilot(4000)
    result = plan(
        pilot, treatment="group", outcome="churned", good="no", value=400, cost=15, workers=1
    )
    results = result.targets.assign(churned=sample_churn(pilot, result.targets["contact"], 1))
    return {"plan": result, "review": review(result, results)}


def read_summary(directory):
    return json.loads((directory / "summary.json").read_bytes())


def collect_field_paths(value, path=""):
    """Return the dotted path of every field. The first item of a list represents the list."""
    if isinstance(value, list) and value:
        return collect_field_paths(value[0], path)
    paths = {path}
    if isinstance(value, dict):
        for name, item in value.items():
            paths |= collect_field_paths(item, f"{path}.{name}")
    return paths


@pytest.mark.parametrize("kind", ["plan", "review"])
def test_summary_keeps_stored_fields(current_outputs, kind, tmp_path):
    current_outputs[kind].save(tmp_path)
    stored = read_summary(FORMAT_1 / kind)
    current = read_summary(tmp_path)
    assert stored["format_version"] == current["format_version"]
    assert collect_field_paths(stored) - collect_field_paths(current) == set()


def test_stored_plan_is_scored_but_not_replaced(current_outputs, tmp_path):
    directory = shutil.copytree(FORMAT_1 / "plan", tmp_path / "plan")
    stored = read_summary(directory)
    assert score(directory, sample_pilot(4000))["selected"].sum() == stored["selected"]
    with pytest.raises(InputError, match="may be under way"):
        current_outputs["plan"].save(directory)


def test_review_replaces_stored_review(current_outputs, tmp_path):
    directory = shutil.copytree(FORMAT_1 / "review", tmp_path / "review")
    current_outputs["review"].save(directory)
    assert current_outputs["plan"].summary["plan"] in (directory / "report.html").read_text()


def test_stored_manifest_identifies_replaceable_files(tmp_path):
    for name in ("html/index.html", "html/old.html", "tables/runs.csv", ".steadylift/lock"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(b"0.1.1\n")
    shutil.copy(FORMAT_1 / "manifest.json", tmp_path / ".steadylift")
    output, pages = read_manifest(tmp_path)
    assert list(pages) == ["index"]
    with lock_output_directory(tmp_path) as staging_directory:
        (staging_directory / "new/html").mkdir(parents=True)
        (staging_directory / "new/html/index.html").write_text("new")
        publish_book(output, staging_directory / "new", {})
    assert [path.read_text() for path in tmp_path.glob("[!.]*/*")] == ["new"]
