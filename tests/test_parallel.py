"""Fault tolerance on a real Dask scheduler with worker processes, all on the loopback interface."""

import operator
import os
import threading
import time
from functools import partial

import joblib
from distributed import Client, LocalCluster

from steadylift import Settings, run_study
from steadylift.parallel import map_parallel

from samples import make_campaign_table, to_experiment


def test_run_study_gives_identical_results_after_worker_crash(tmp_path):
    tables = {seed: make_campaign_table(seed) for seed in range(8)}
    crash_marker = tmp_path / "killed"
    parent_pid = os.getpid()

    def make_experiment_or_crash(seed):
        if seed == 4 and os.getpid() != parent_pid and not crash_marker.exists():
            crash_marker.touch()
            os._exit(1)
        from steadylift import Experiment

        table = tables[seed]
        return Experiment(table[["x", "z", "plan"]], table["arm"], table["stayed"])

    expected = run_study(
        Settings(n_seeds=8, workers=1), {"mine": lambda seed: to_experiment(tables[seed])}
    )
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, **options) as cluster,
        Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        actual = run_study(Settings(n_seeds=8), {"mine": make_experiment_or_crash})
    assert crash_marker.exists()
    assert actual.runs.to_csv() == expected.runs.to_csv()
    assert actual.stability.to_csv() == expected.stability.to_csv()


class PickleRecorder:
    """A job that records the thread of each request to pickle it."""

    def __init__(self):
        self.thread_ids = []

    def __call__(self, item):
        time.sleep(0.05)  # So that some items go to the worker.
        return -item

    def __reduce__(self):
        self.thread_ids.append(threading.get_ident())
        return partial, (operator.neg,)


def test_job_is_pickled_once_before_any_thread_runs_it():
    job = PickleRecorder()
    assert map_parallel(job, [1, 2, 3, 4], 2, "") == [-1, -2, -3, -4]
    assert job.thread_ids == [threading.get_ident()]
