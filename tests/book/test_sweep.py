"""`run_sweep`, the command `sweep`, and the parameters that they add."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from steadylift import InputError, Settings, paper_learners, paper_regimes, run_study, run_sweep
from steadylift.cli import main
from steadylift.papers import runs
from steadylift.papers.runs import prepare_run
from steadylift.stats import estimate_mean

SETTINGS = Settings(n_seeds=2, workers=1)
FAST_OPTIONS = ["-p", "n_seeds", "3", "-p", "workers", "1"]
LEARNER_MODULE = """
from pathlib import Path

class CountingLearner:
    def fit(self, X, y, treatment):
        if len(X) == 400 and Path("interrupt").exists():
            raise KeyboardInterrupt
        with open("fits.txt", "a") as file:
            print(len(X), file=file)

    def predict(self, X):
        return X["x"]

def make_learners():
    return {"=mine": CountingLearner()}
"""


@pytest.fixture
def forbid_fits(monkeypatch):
    monkeypatch.setattr(runs, "score_split", lambda *_: pytest.fail("A model was fitted."))


@pytest.fixture
def simulation(tmp_path, monkeypatch):
    """A simulated trial in the working directory, and the parameters that name it."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.random(2000), "arm": rng.choice(["control", "call"], 2000)})
    table["tau"] = 0.5 * (table["x"] > 0.5)
    table["stayed"] = 1 * (rng.random(2000) < 0.3 + table["tau"] * (table["arm"] == "call"))
    table.to_csv("trial.csv", index=False)
    return {"data": "trial.csv", "treatment": "arm", "outcome": "stayed", "true_effect": "tau"}


def test_each_point_equals_run_study():
    grid = {"cost": [5, 40], "penalty": [1, 1000], "fractions": ["0.1", (0.05, 0.3)]}
    table = run_sweep(grid, SETTINGS)
    assert len(table) == 8 * 14
    for (cost, penalty, fractions), rows in table.groupby(list(grid)):
        study = run_study(replace(SETTINGS, cost=cost, penalty=penalty, fractions=fractions))
        expected = study.performance.merge(study.stability, on=["regime", "model"])
        pd.testing.assert_frame_equal(rows.iloc[:, 3:].reset_index(drop=True), expected)


def test_prices_share_their_fits(monkeypatch):
    seeds = []
    score_split = runs.score_split
    monkeypatch.setattr(runs, "score_split", lambda *a: seeds.append(a[2]) or score_split(*a))
    regimes = {"mine": paper_regimes(SETTINGS)["semisynthetic"]}
    run_sweep({"cost": range(5), "value": [100, 200]}, SETTINGS, regimes)
    assert seeds == [0, 1]


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        ({"cost": [5, -1]}, {}, "cost must be"),
        ({"cots": [5]}, {}, "Did you mean 'cost'"),
        ({"mc_runs": [5]}, {}, "cannot vary mc_runs"),
        ({"cost": 5}, {}, "must be a list"),
        ({"cost": []}, {}, "1 to 1,000 values"),
        ({"cost": range(10**9)}, {}, "1 to 1,000 values"),
        ({"cost": range(40), "value": range(1, 41)}, {}, "1,600 points"),
        ({"n_seeds": [2000], "penalty": range(1, 7)}, {}, "12,000 runs"),
        ({"train_size": [1000, 10]}, {}, "at least 100"),
        ({"penalty": [1, 2]}, {"learners": paper_learners(SETTINGS)}, "only the paper's models"),
        ({"scenario": ["weak"]}, {"regimes": paper_regimes(SETTINGS)}, "only the paper's regimes"),
    ],
)
def test_bad_grid_is_refused_before_fitting(forbid_fits, grid, options, message):
    with pytest.raises(InputError, match=message):
        run_sweep(grid, SETTINGS, **options)


@pytest.mark.parametrize("train_size", [500, 12_000])
def test_train_size_changes_only_training_rows(train_size):
    regime = paper_regimes(SETTINGS)["semisynthetic"]
    original, original_split = prepare_run(regime, 3, 0)
    resized, split = prepare_run(regime, 3, train_size)
    assert len(np.unique(resized.keys[split[0]])) == train_size
    for rows, original_rows in zip(split[1:], original_split[1:], strict=True):
        assert (resized.keys[rows] == original.keys[original_rows]).all()
        assert (resized.outcome[rows] == original.outcome[original_rows]).all()
    assert set(resized.features.index[split[0]]) <= set(original.features.index[original_split[0]])


def test_repeated_customers_get_new_treatments():
    experiment, (train_rows, _, _) = prepare_run(paper_regimes(SETTINGS)["semisynthetic"], 0, 9016)
    first, second = experiment.treatment[train_rows].reshape(2, -1)
    assert np.mean(first == second) == pytest.approx(0.5, abs=0.03)


def test_treated_share_and_scenario_reach_the_generator():
    baseline = paper_regimes(SETTINGS)["semisynthetic"](0)
    changed = paper_regimes(Settings(treated_share=0.2, scenario="Weak"))["semisynthetic"](0)
    assert changed.treatment.mean() == pytest.approx(0.2, abs=0.02)
    assert set(changed.propensity) == {0.2}
    assert changed.true_effect.max() == pytest.approx(baseline.true_effect.max() / 2)


def test_true_effect_gives_exact_revenue(simulation):
    table = run_sweep({"fractions": [0.1]}, replace(SETTINGS, **simulation)).set_index("model")
    assert table.loc[2, "mean_ir"] == pytest.approx(40 * (180 * 0.5 - 15))


def test_reversed_true_effect_is_refused(simulation, forbid_fits):
    pd.read_csv("trial.csv").eval("tau = -tau").to_csv("trial.csv", index=False)
    with pytest.raises(InputError, match="contradict column 'tau'"):
        run_sweep({"cost": [1]}, replace(SETTINGS, **simulation))


def test_train_size_above_users_data_is_refused(simulation, forbid_fits):
    with pytest.raises(InputError, match="only 1,280 training rows"):
        run_sweep({"train_size": [500, 5000]}, replace(SETTINGS, **simulation))


def test_command_writes_paired_differences_and_report(tmp_path):
    assert main(["sweep", "--grid", "cost", "5", "60", *FAST_OPTIONS, "--out", str(tmp_path)]) == 0
    revenues = [
        run_study(Settings(n_seeds=3, cost=cost)).runs.query("model == 2")["test_ir"].to_numpy()[:3]
        for cost in (5, 60)
    ]
    expected = estimate_mean(revenues[1] - revenues[0]).to_dict()
    row = pd.read_csv(tmp_path / "differences.csv").query("model == 2").iloc[0]
    assert row[list(expected)].to_dict() == pytest.approx(expected)
    assert row["high"] < 0
    assert len(pd.read_csv(tmp_path / "sweep.csv")) == 28
    assert "cost from 5 to 60" in (tmp_path / "report.html").read_text()


def test_command_resumes_then_refits_once_finished(simulation, tmp_path):
    (tmp_path / "sweep_learners.py").write_text(LEARNER_MODULE)
    parameters = simulation | {"learners": "sweep_learners:make_learners"}
    command = ["sweep", "--grid", "train_size", "300", "400", *FAST_OPTIONS, "--out", "sweep"]
    command += [*("-p", name, value) for name, value in parameters.items()]
    (tmp_path / "interrupt").touch()
    assert main(command) == 130
    (tmp_path / "interrupt").unlink()
    assert main(command) == 0
    assert (tmp_path / "fits.txt").read_text().split() == 3 * ["300"] + 3 * ["400"]
    assert "'=mine" in (tmp_path / "sweep/sweep.csv").read_text()
    assert main(command) == 0
    assert len((tmp_path / "fits.txt").read_text().split()) == 12


def test_users_function_receives_settings_of_each_point(simulation, tmp_path):
    source = """
class SignedLearner:
    def __init__(self, sign):
        self.sign = sign

    def fit(self, X, y, treatment):
        pass

    def predict(self, X):
        return self.sign * X["x"] + 1

def make_learners(settings):
    return {"mine": SignedLearner(1 if settings.penalty == 1 else -1)}
"""
    (tmp_path / "signed_learners.py").write_text(source)
    parameters = simulation | {"learners": "signed_learners:make_learners", "fractions": "0.1"}
    command = ["sweep", "--grid", "penalty", "1", "10", *FAST_OPTIONS, "--out", "sweep"]
    assert main([*command, *[*("-p", name, value) for name, value in parameters.items()]]) == 0
    revenues = pd.read_csv("sweep/sweep.csv").query("model == 'mine'")["mean_ir"]
    assert revenues.tolist() == pytest.approx([40 * (180 * 0.5 - 15), 40 * -15])
    report = (tmp_path / "sweep/report.html").read_text()
    assert "no model is clearly best at any point" in report


def test_repeated_learners_parameter_is_refused(tmp_path, capsys):
    options = ["-p", "learners", "first:make", "-p", "learners", "second:make"]
    assert main(["sweep", "--grid", "cost", "5", *options, "--out", str(tmp_path)]) == 2
    assert "learners is set twice" in capsys.readouterr().err


def test_comma_in_numeric_grid_is_refused_with_the_correct_form(tmp_path, capsys):
    assert main(["sweep", "--grid", "cost", "5,15", "--out", str(tmp_path)]) == 2
    assert "Separate its values by spaces" in capsys.readouterr().err
