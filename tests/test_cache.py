from dataclasses import replace

import pandas as pd
import pytest

from steadylift import cache, run_study
from steadylift.papers import runs


@pytest.fixture
def forbid_fitting(study, monkeypatch):
    """Fill the cache through `study`, and raise LookupError on any later fit."""

    def raise_on_fit(*_, **__):
        raise LookupError("refitted")

    monkeypatch.setattr(runs, "score_run", raise_on_fit)


def test_run_study_reuses_fits_for_new_prices_and_fractions(forbid_fitting, study, settings):
    repriced = run_study(replace(settings, value=360, cost=30))
    assert repriced.runs["test_ir"].equals(2 * study.runs["test_ir"])
    assert set(run_study(replace(settings, fractions=[0.5])).runs["target_fraction"]) == {0.5}


@pytest.mark.parametrize(
    "overrides",
    [
        {"seed": 11},
        {"n_seeds": 7},
        {"base_learner": "forest"},
        {"penalty": 2},
        {"tree_depth": 2},
        {"effect_scale": 0.55},
        {"effect_sharpness": 9},
        {"signal_weights": range(9)},
    ],
    ids=str,
)
def test_run_study_refits_when_model_setting_changes(forbid_fitting, settings, overrides):
    with pytest.raises(LookupError):
        run_study(replace(settings, **overrides))


def test_load_or_compute_recomputes_truncated_result(tmp_path, monkeypatch):
    monkeypatch.setenv("STEADYLIFT_CACHE", str(tmp_path))
    expected = cache.load_or_compute("key", lambda: "first" * 99)
    assert cache.load_or_compute("key", lambda: "second") == expected
    (result_path,) = tmp_path.rglob("output.pkl")
    result_path.write_bytes(result_path.read_bytes()[:20])
    assert cache.load_or_compute("key", lambda: "third") == "third"


def test_cache_evicts_results_above_max_size(tmp_path, monkeypatch):
    monkeypatch.setenv("STEADYLIFT_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_CACHE_SIZE", 25_000)
    monkeypatch.setattr(cache, "EVICTION_INTERVAL_SECONDS", 0)
    for key in range(10):
        cache.load_or_compute(str(key), lambda: bytes(10_000))
    assert len(list(tmp_path.rglob("output.pkl"))) == 3


def test_cache_key_covers_every_argument_except_workers(tmp_path):
    calls = []
    input_path = tmp_path / "trial.csv"

    @cache.cached
    def count_calls(table, path, workers):
        calls.append(table)
        return len(calls)

    input_path.write_text("1")
    table = pd.DataFrame({"a": [1.0, 2.0], "b": ["x", "x"]})
    assert (
        count_calls(table, input_path, 1)
        == count_calls(table.copy(), path=input_path, workers=2)
        == 1
    )
    assert count_calls(table.assign(a=[1.0, 3.0]), input_path, 1) == 2
    assert count_calls(table.rename(columns={"a": "c"}), input_path, 1) == 3
    input_path.write_text("2")
    assert count_calls(table, input_path, 1) == 4
