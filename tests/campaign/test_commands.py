"""End-to-end tests of the `plan`, `score` and `review` commands and their output files."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from steadylift import InputError, SteadyUplift, review, score
from steadylift.book.execute import KernelPool, execute_page
from steadylift.book.pages import Page
from steadylift.campaign.sample import sample_churn, sample_customers, sample_pilot
from steadylift.cli import main

FORMAT_1 = Path(__file__).parents[1] / "format_1"
SCRIPT_TAG = "<script>alert(1)</script>"


def run_cli(*arguments):
    return main([str(argument) for argument in arguments])


def run_plan_command(workspace, *arguments):
    options = "--treatment group --outcome churned --good no --value 180 --cost 15 --workers 1"
    return run_cli("plan", workspace / "pilot.csv", *options.split(), *arguments)


def read_files(paths):
    return {path: path.read_bytes() for path in paths}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """A directory with `pilot.csv`, whose labels and IDs need escaping, and its saved `plan`."""
    directory = tmp_path_factory.mktemp("campaign")
    pilot = sample_pilot().replace({"call": f"={SCRIPT_TAG}"})
    pilot.loc[:2, "customer_id"] = ["=1+1", "-5", "@x"]
    pilot.to_csv(directory / "pilot.csv", index=False)
    assert run_plan_command(directory, "--out", directory / "plan") == 0
    return directory


def test_plan_writes_files_with_formulas_and_html_escaped(workspace):
    summary = json.loads((workspace / "plan/summary.json").read_bytes())
    assert summary["format_version"] == 1
    assert summary["verdict"] == "target"

    targets = pd.read_csv(workspace / "plan/targets.csv", dtype=str)
    assert list(targets) == [
        "customer_id",
        "score",
        "offer",
        "selected",
        "holdout",
        "contact",
        "segment",
        "uplift",
        "reason",
        "stamp",
    ]
    assert targets["customer_id"][:4].tolist() == ["'=1+1", "-5", "'@x", "0000004"]
    assert set(targets["offer"].dropna()) == {f"'={SCRIPT_TAG}"}

    page = (workspace / "plan/report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert "http" not in page.split("base64")[0]
    assert str(workspace) not in page


def test_plan_output_is_identical_for_any_worker_count(workspace, tmp_path):
    shutil.copytree(workspace / "plan", tmp_path / "plan")
    assert run_plan_command(workspace, "--workers", 2, "--out", tmp_path / "plan") == 0
    for path in (tmp_path / "plan").iterdir():
        assert path.read_bytes() == (workspace / "plan" / path.name).read_bytes(), path.name


def test_score_reproduces_targets_and_reports_drift(workspace, tmp_path, capsys):
    plan_directory = workspace / "plan"
    output_path = tmp_path / "t.csv"
    assert run_cli("score", plan_directory, workspace / "pilot.csv", "--out", output_path) == 0
    assert output_path.read_bytes() == (plan_directory / "targets.csv").read_bytes()
    assert "No drift" in capsys.readouterr().out

    customers = sample_customers(3000, 5)
    shifted = customers.assign(months=customers["months"] + 30, region="moon")
    drift = score(plan_directory, shifted, accept_drift=["months"]).attrs["drift"]
    assert {name for name, psi in drift.items() if psi > 0.1} == {"months", "region", "the scores"}
    with pytest.raises(InputError, match="Unknown column 'months'"):
        score(plan_directory, customers.drop(columns="months"))


def test_score_reads_and_writes_files_in_notebook_kernel(workspace, tmp_path):
    arguments = ["score", workspace / "plan", workspace / "pilot.csv", "--out", tmp_path / "t.csv"]
    source = f"from steadylift.cli import main; assert main({list(map(str, arguments))}) == 0"
    (tmp_path / "mine.py").write_text(f"# %%\n{source}\n", encoding="utf-8")
    execute_page(Page(tmp_path / "mine.py"), {}, KernelPool(tmp_path, {}))
    assert (tmp_path / "t.csv").read_bytes() == (workspace / "plan/targets.csv").read_bytes()


def test_commands_do_not_overwrite_inputs_or_user_files(workspace, tmp_path, capsys):
    pilot_path = workspace / "pilot.csv"
    plan_directory = shutil.copytree(workspace / "plan", tmp_path / "plan")
    with (plan_directory / "targets.csv").open("a") as file:
        file.write("my note\n")
    user_file = tmp_path / "mine.csv"
    user_file.write_text("id,won,score,offer,selected,holdout,contact,segment\n")
    original_files = read_files([*plan_directory.iterdir(), pilot_path, user_file])

    assert run_plan_command(workspace, "--out", plan_directory) == 2
    assert run_cli("review", plan_directory, pilot_path, "--out", plan_directory) == 2
    for output_path in (pilot_path, user_file, plan_directory / "policy.json"):
        assert run_cli("score", plan_directory, pilot_path, "--out", output_path) == 2
    assert run_plan_command(workspace, "--id", "nope", "--out", tmp_path / "new") == 2

    assert read_files(original_files) == original_files
    assert not (tmp_path / "new").exists()
    assert "Traceback" not in capsys.readouterr().err


def test_plan_writes_nothing_when_target_file_is_locked(workspace, monkeypatch, capsys):
    original_open = Path.open

    def open_with_windows_lock(path, mode="r", *arguments, **options):
        if path.name == "targets.csv" and mode != "rb":
            raise PermissionError
        return original_open(path, mode, *arguments, **options)

    original_files = read_files((workspace / "plan").iterdir())
    monkeypatch.setattr(Path, "open", open_with_windows_lock)
    assert run_plan_command(workspace, "--seed", 1, "--out", workspace / "plan") == 2
    assert "targets.csv is open in another program" in capsys.readouterr().err
    assert read_files((workspace / "plan").iterdir()) == original_files


def test_commands_reject_invalid_decimal_mark_and_worker_count(workspace, capsys):
    with pytest.raises(InputError, match="a point or a comma"):
        score(workspace / "plan", workspace / "pilot.csv", decimal="comma")
    assert run_plan_command(workspace, "--workers=-3", "--out", workspace / "new") == 2
    assert "workers must be a whole number" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("row_count", "effect_scale", "verdict"),
    [
        (60_000, 1, "keep"),
        (60_000, 0, "stop"),
        (60_000, 0.45, "plan again"),
        (400, 1, "too early to tell"),
    ],
)
def test_review_verdict_follows_realised_effect(
    workspace, tmp_path, row_count, effect_scale, verdict
):
    customers = sample_customers(row_count, 7)
    targets = score(workspace / "plan", customers)
    results = targets.assign(churned=sample_churn(customers, effect_scale * targets["contact"], 8))
    results_path = tmp_path / "results.csv"
    results.to_csv(results_path, index=False)
    assert run_cli("review", workspace / "plan", results_path, "--out", tmp_path / "out") == 0

    summary = json.loads((tmp_path / "out/summary.json").read_bytes())
    stayed = results["churned"] == "no"
    rates = stayed.groupby([results["selected"], results["contact"]]).mean()
    expected = 180 * (rates[1, 1] - rates[1, 0]) - 15
    assert summary["realised_per_contact"]["estimate"] == pytest.approx(expected)
    assert summary["verdict"] == verdict
    with pytest.raises(InputError, match="as the plan wrote them"):
        review(workspace / "plan", results.assign(contact=results["selected"]))


def test_format_1_policy_and_learner_reproduce_stored_predictions():
    expected = pd.read_csv(FORMAT_1 / "expected.csv", dtype={"customer_id": str})
    targets = score(FORMAT_1, expected)
    for name in ("selected", "segment"):
        assert targets[name].tolist() == expected[name].tolist()
    assert targets["score"].tolist() == pytest.approx(expected["score"].tolist())
    learner = SteadyUplift.from_json((FORMAT_1 / "learner.json").read_text(encoding="utf-8"))
    assert learner.predict(expected) == pytest.approx(expected["effect"].to_numpy())
