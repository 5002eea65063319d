import subprocess
import sys
from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import StandardScaler

from steadylift import InputError, Settings, paper_learners, paper_regimes, run_study
from steadylift.papers import models
from steadylift.papers.models import TwoModels
from steadylift.papers.runs import score_run
from steadylift.sampling import split_train_validation_test

from oracles import run_reference_study
from samples import ColumnRanker, make_campaign_experiment, make_campaign_table, to_experiment


def format_as_csv(study):
    return [table.to_csv() for table in (study.runs, study.performance, study.stability)]


def test_run_study_matches_oracle(settings, monkeypatch):
    # At the default tolerance, a customer at the threshold may change rank.
    monkeypatch.setattr(models, "SOLVER_TOLERANCE", 1e-9)
    study = run_study(settings)
    runs, stability = run_reference_study(paper_regimes(settings), settings)
    columns = ["regime", "seed", "model", "target_fraction", "validation_ir", "test_ir"]
    pd.testing.assert_frame_equal(study.runs[columns], runs[columns], rtol=1e-4)
    assert study.runs["qini"].to_numpy() == pytest.approx(runs["qini"], abs=1e-4)
    pd.testing.assert_frame_equal(study.stability[list(stability)], stability)
    mean_ir = runs.groupby(["regime", "model"], sort=False)["test_ir"].mean().to_numpy()
    sar = mean_ir * stability["target_jaccard"].to_numpy()
    assert study.stability["sar"].to_numpy() == pytest.approx(sar, rel=1e-4, nan_ok=True)


def test_winner_is_best_uplift_model_on_validation(study):
    for _, run in study.runs.groupby(["regime", "seed"]):
        (winner,) = run[run["winner"]].itertuples()
        assert winner.model != 1
        assert winner.validation_ir == pytest.approx(run.query("model != 1")["validation_ir"].max())


def test_held_out_rows_affect_neither_fitting_nor_selection():
    settings = Settings(n_seeds=2, workers=1)
    table = make_campaign_table(0)

    def make_original(seed):
        return to_experiment(table, ids=table.index)

    def make_perturbed(seed):
        test_rows = split_train_validation_test(make_original(seed).keys, seed)[2]
        perturbed = table.copy()
        perturbed.loc[test_rows, ["arm", "stayed"]] = ~perturbed.loc[test_rows, ["arm", "stayed"]]
        perturbed.loc[test_rows[::2], ["x", "z", "plan"]] = [np.nan, 1000, "new"]
        return to_experiment(perturbed, ids=table.index)

    before, after = (
        run_study(settings, {"custom": regime}) for regime in (make_original, make_perturbed)
    )
    choices = ["winner", "target_fraction", "validation_ir"]
    pd.testing.assert_frame_equal(before.runs[choices], after.runs[choices], check_exact=True)
    assert not before.runs["test_ir"].equals(after.runs["test_ir"])


def test_validation_outcomes_do_not_affect_fitting(settings):
    table = make_campaign_table(0)
    learners = paper_learners(settings)
    before = score_run(lambda _: to_experiment(table, ids=table.index), learners, 0)
    validation = split_train_validation_test(to_experiment(table, ids=table.index).keys, 0)[1]
    table.loc[validation, "stayed"] = True
    after = score_run(lambda _: to_experiment(table, ids=table.index), learners, 0)
    assert np.array_equal(before.test.scores, after.test.scores)


@pytest.mark.parametrize("with_ids", [True, False])
def test_run_study_ignores_row_order(settings, with_ids):
    def compute_tables(reorder_rows):
        def regime(seed):
            table = reorder_rows(make_campaign_table(seed).round(1))
            return to_experiment(table, ids=table.index if with_ids else None)

        return format_as_csv(run_study(settings, {"custom": regime}))

    original = compute_tables(lambda table: table)
    reordered = compute_tables(lambda table: table.sort_values(["stayed", "arm", "z"]))
    assert original == reordered


def test_run_study_is_identical_for_any_worker_count(settings):
    learners = paper_learners(settings) | {"forest": TwoModels(RandomForestClassifier(5))}
    serial, parallel = (run_study(replace(settings, workers=n), None, learners) for n in (1, 2))
    assert format_as_csv(serial) == format_as_csv(parallel)


def test_run_study_is_identical_with_threads_and_processes(study, settings, tmp_path, monkeypatch):
    for backend in ("threading", "loky"):
        monkeypatch.setenv("STEADYLIFT_CACHE", str(tmp_path / backend))
        with joblib.parallel_config(backend):
            assert format_as_csv(run_study(replace(settings, workers=2))) == format_as_csv(study)


class MutatingLearner(ColumnRanker):
    def fit(self, X, y, treatment):
        self.predict(X)
        y[:] = 0
        treatment[:] = 0

    def predict(self, X):
        StandardScaler(copy=False).fit_transform(X)
        X.iloc[:, 0] = 0.0
        X["new"] = 1
        return np.zeros(len(X))


def test_learner_that_mutates_input_affects_no_other_learner(settings):
    learners = paper_learners(settings)
    alone = score_run(make_campaign_experiment, learners, 0).test.scores
    after = score_run(
        make_campaign_experiment, {"mutating": MutatingLearner()} | learners, 0
    ).test.scores
    assert np.array_equal(after[1:], alone)


def test_run_study_accepts_custom_regimes_and_learners():
    learners = {"oracle": ColumnRanker("x"), "constant": ColumnRanker()}
    settings = Settings(n_seeds=30, fractions=[0.2], value=100, cost=10, workers=1)
    summary = run_study(settings, {"custom": make_campaign_experiment}, learners).summary("custom")
    assert summary.loc["oracle", "mean_ir"] == pytest.approx(60 * (100 * 0.4 - 10))
    assert summary.loc["oracle", "win_share"] == 1
    assert summary.loc["constant", "target_jaccard"] == pytest.approx(0.2 / 1.8, abs=0.02)


def test_proxy_revenue_of_model_1_is_undefined_unless_empty_arm_is_zero(settings):
    undefined, zero = (
        run_study(replace(settings, contract_as_feature=True, empty_arm=rule))
        .summary("proxy")
        .loc[1]
        for rule in ("undefined", "zero")
    )
    assert undefined["undefined_runs"] == zero["empty_arm_runs"] == settings.n_seeds
    assert np.isnan(undefined["mean_ir"])
    assert zero["mean_ir"] > 0


def test_score_run_rejects_single_nan_score():
    learner = ColumnRanker()
    learner.predict = lambda X: np.r_[np.nan, np.ones(len(X) - 1)]
    with pytest.raises(InputError, match="missing or infinite"):
        score_run(make_campaign_experiment, {"custom": learner}, 0)


def test_score_run_names_empty_quadrant():
    table = make_campaign_table(0).query("arm or stayed")
    with pytest.raises(InputError, match="hold 0 customers with treatment 0 and outcome 0"):
        score_run(lambda _: to_experiment(table), {"custom": ColumnRanker()}, 0)


class NanLearner(ColumnRanker):
    def predict(self, X):
        return np.full((len(X), self.column), np.nan)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"regimes": {}}, "at least one entry"),
        ({"regimes": {"custom": make_campaign_experiment(0)}}, "must be a function"),
        ({"regimes": {"custom": make_campaign_table}}, "not DataFrame"),
        ({"regimes": {"x": lambda s: to_experiment(make_campaign_table(s, 99, 1))}}, "treatment 0"),
        ({"learners": {"custom": ColumnRanker}}, "must be an object"),
        ({"learners": {"custom": RandomForestClassifier()}}, "must be an object"),
        ({"learners": {"custom": NanLearner(1)}}, "missing or infinite"),
        ({"learners": {"custom": NanLearner(2)}}, "one score per customer"),
    ],
)
def test_run_study_rejects_invalid_arguments(settings, arguments, message):
    with pytest.raises(InputError, match=message):
        run_study(settings, **arguments)


def test_table_3_imports_neither_learner_nor_campaign(tmp_path, monkeypatch):
    # An empty cache forces the fits, and with them every lazy import on their path.
    monkeypatch.setenv("STEADYLIFT_CACHE", str(tmp_path))
    script = """
import sys
from steadylift import Settings, run_study

run_study(Settings(n_seeds=2, workers=1)).performance
print(*sys.modules)
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    modules = process.stdout.split()
    assert "steadylift.papers.models" in modules
    extensions = ("steadylift.learner", "steadylift.campaign")
    assert [module for module in modules if module.startswith(extensions)] == []
