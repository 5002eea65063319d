"""Saving is atomic, and never destroys an issued target list or a user's file."""

import json
import multiprocessing
import os
import sys
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from steadylift import InputError, plan
from steadylift.campaign import commands
from steadylift.cli import main

import samples
from samples import CALL_OPTIONS

PILOT = samples.make_call_pilot(np.random.default_rng(0), 1000, effect=0.3)
CRASH_EXIT_CODE = 9
# The audit events that precede a change to the file system.
FILE_SYSTEM_EVENTS = {"os.rename", "os.remove", "os.rmdir", "os.link", "os.mkdir", "ctypes.dlsym"}

linux_only = pytest.mark.skipif(
    sys.platform != "linux", reason="needs fork, resource limits, FIFOs or POSIX permissions"
)


@pytest.fixture(scope="module")
def old_plan():
    return plan(PILOT, **CALL_OPTIONS)


@pytest.fixture(scope="module")
def new_plan():
    return plan(PILOT, **CALL_OPTIONS, seed=1)


@pytest.fixture(autouse=True)
def stub_report(monkeypatch):
    """Replace the HTML report with the plan's ID, to avoid rendering its figure."""
    monkeypatch.setattr(commands, "render_plan_page", lambda summary, sql: summary["plan"])


def read_directory(directory):
    """Return the bytes of every file under `directory`, by relative path."""
    return {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file()
    }


def run_score_command(directory, customers, output_path):
    """Score `customers` with the plan in `directory / "plan"`, and return the exit code."""
    customers_path = directory / "customers.csv"
    customers.to_csv(customers_path, index=False)
    return main(["score", str(directory / "plan"), str(customers_path), "--out", str(output_path)])


def save_and_crash(result, directory, crash_step):
    """Save `result`, but exit just before the file-system event with index `crash_step`."""
    steps = count()

    def exit_at_crash_step(event, _):
        if event in FILE_SYSTEM_EVENTS and next(steps) == crash_step:
            os._exit(CRASH_EXIT_CODE)

    sys.addaudithook(exit_at_crash_step)
    result.save(directory)


def test_save_backs_up_old_plan_and_keeps_user_files(old_plan, new_plan, tmp_path):
    directory = tmp_path / "plan"
    old_plan.save(directory)
    old_files = read_directory(directory)
    old_plan.save(directory)
    assert [path.name for path in tmp_path.iterdir()] == ["plan"]

    (directory / "mine").mkdir()
    (directory / "mine/notes.txt").write_text("mine")
    directory.chmod(0o700)
    new_plan.save(directory)
    assert read_directory(tmp_path / "plan.earlier-1") == old_files
    assert (directory / "report.html").read_text() == new_plan.summary["plan"]
    assert (directory / "mine/notes.txt").read_text() == "mine"
    assert os.name == "nt" or directory.stat().st_mode & 0o777 == 0o700


def test_save_refuses_to_replace_plan_from_other_data(old_plan, tmp_path):
    old_plan.save(tmp_path)
    old_files = read_directory(tmp_path)
    with pytest.raises(InputError, match="may be under way"):
        plan(PILOT, **CALL_OPTIONS, customers=PILOT[:500]).save(tmp_path)
    assert read_directory(tmp_path) == old_files

    summary = json.loads(old_files["summary.json"])
    del summary["made_from"]  # As in format 1, whose holdout cannot be reproduced.
    (tmp_path / "summary.json").write_text(json.dumps(summary))
    with pytest.raises(InputError, match="may be under way"):
        old_plan.save(tmp_path)


def test_save_does_not_move_working_directory(old_plan, new_plan, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    old_plan.save(".")
    old_plan.save(".")
    with pytest.raises(InputError, match="in use"):
        new_plan.save(".")
    assert len(list(Path().iterdir())) == 5


@linux_only
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_save_is_atomic_when_process_crashes_at_any_step(old_plan, new_plan, tmp_path):
    valid_states = []
    for name, result in {"old": old_plan, "new": new_plan}.items():
        result.save(tmp_path / name)
        valid_states.append(read_directory(tmp_path / name) | {"notes.txt": b"mine"})

    state_indices = []
    for crash_step in count():
        directory = tmp_path / f"step {crash_step}" / "plan"
        old_plan.save(directory)
        (directory / "notes.txt").write_text("mine")
        process = multiprocessing.get_context("fork").Process(
            target=save_and_crash, args=(new_plan, directory, crash_step)
        )
        process.start()
        process.join()
        assert process.exitcode in {0, CRASH_EXIT_CODE}
        state_indices.append(valid_states.index(read_directory(directory)))

        # A retry keeps the old target list and removes the staging directory.
        new_plan.save(directory)
        assert valid_states[0]["targets.csv"] in read_directory(directory.parent).values()
        assert not list(directory.parent.glob(".writing*"))
        if process.exitcode == 0:
            break
    assert state_indices == sorted(state_indices)
    assert state_indices.count(0) > 2
    assert state_indices.count(1) > 2


@linux_only
def test_save_names_file_and_changes_nothing_on_write_error(old_plan, new_plan, tmp_path):
    import resource

    old_plan.save(tmp_path / "plan")
    PILOT.to_csv(tmp_path / "customers.csv", index=False)
    old_files = read_directory(tmp_path)
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, hard_limit))
    try:
        with pytest.raises(OSError, match=r"Cannot write targets\.csv: File too large"):
            new_plan.save(tmp_path / "plan")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))
    assert read_directory(tmp_path) == old_files


def test_score_backs_up_its_output_and_refuses_to_replace_other_files(old_plan, new_plan, tmp_path):
    output_path = tmp_path / "list.csv"
    backup_path = tmp_path / "list.earlier-1.csv"
    old_plan.save(tmp_path / "plan")
    for _ in range(2):
        assert run_score_command(tmp_path, PILOT, output_path) == 0
    first_output = output_path.read_bytes()
    assert not backup_path.exists()
    assert run_score_command(tmp_path, PILOT[1:], output_path) == 0
    assert backup_path.read_bytes() == first_output

    targets = pd.read_csv(output_path)
    for table in (
        targets[1:],
        targets.assign(contact=0),
        targets.assign(stayed=1),
        new_plan.targets,
    ):
        table.to_csv(output_path, index=False)
        expected = output_path.read_bytes()
        assert run_score_command(tmp_path, PILOT, output_path) == 2
        assert output_path.read_bytes() == expected


@linux_only
def test_score_writes_only_regular_csv_files(old_plan, tmp_path):
    old_plan.save(tmp_path / "plan")
    os.mkfifo(tmp_path / "pipe")
    assert run_score_command(tmp_path, PILOT, tmp_path / "pipe") == 2
    assert run_score_command(tmp_path, PILOT, tmp_path / "t.xlsx") == 2
    assert (tmp_path / "pipe").is_fifo()


def test_save_refuses_to_replace_launched_plan_with_empty_target_set(old_plan, new_plan, tmp_path):
    """`score` may have issued target lists from such a plan."""
    replace(old_plan, summary=old_plan.summary | {"selected": 0}).save(tmp_path)
    with pytest.raises(InputError, match="may be under way"):
        replace(new_plan, made_from=["other data"]).save(tmp_path)


@linux_only
def test_save_preserves_modes_and_groups(old_plan, new_plan, tmp_path):
    directory = tmp_path / "plan"
    old_plan.save(directory)
    group_id = 4242 if os.geteuid() == 0 else os.getgroups()[-1]
    modes = {directory: 0o750, directory / "targets.csv": 0o600, directory / "summary.json": 0o640}
    for path, mode in modes.items():
        os.chown(path, -1, group_id)
        path.chmod(mode)
    new_plan.save(directory)
    for path, mode in modes.items():
        assert path.stat().st_mode & 0o777 == mode
        assert path.stat().st_gid == group_id


def test_save_removes_staging_directory_of_other_host_only_when_stale(old_plan, tmp_path):
    recent_directory = tmp_path / ".writing-a-steadylift-999999999@0"
    stale_directory = tmp_path / ".writing-b-steadylift-999999999@0"
    recent_directory.mkdir()
    stale_directory.mkdir()
    os.utime(stale_directory, (0, 0))
    old_plan.save(tmp_path / "plan")
    assert recent_directory.exists()
    assert not stale_directory.exists()
