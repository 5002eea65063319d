"""`evaluate_uplift`, the meta-learners and sweeps: coverage, accuracy and speed.

python benchmarks/evaluation.py coverage   # of each 95% interval, in four designs
python benchmarks/evaluation.py econml     # against EconML; run `make peers` first
python benchmarks/evaluation.py sweeps     # run it in an empty directory
"""

import sys
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.special import expit

import steadylift
from steadylift.stats.meta_learners import RIDGE_PENALTIES

import peers
from measuring import measure_command

TRIAL_COUNT = 500
ROW_COUNT = 3_000
POPULATION_SIZE = 2_000_000
CLUSTER_SIZE = 30
DESIGNS = ("equal arms", "unequal propensities", "ties", "clusters")


def simulate_trial(design, row_count, seed):
    """Return an experiment with a binary outcome, two models' scores, and the true effects."""
    rng = np.random.default_rng([DESIGNS.index(design), seed])
    cluster = np.arange(row_count) // (CLUSTER_SIZE if design == "clusters" else 1)
    X = rng.normal(size=(row_count, 4))
    cluster_traits = rng.normal(size=(cluster[-1] + 1, 3))[cluster]
    if design == "clusters":
        X[:, 0] = 0.7 * (X[:, 0] + cluster_traits[:, 0])
    propensity = 0.15 + 0.7 * expit(X[:, 1] + X[:, 0]) if design.startswith("unequal") else 0.5
    treatment = rng.random(cluster[-1] + 1)[cluster] < propensity
    control_rate = 0.1 + 0.5 * expit(X[:, 1] + cluster_traits[:, 1])
    effect = 0.4 * expit(2 * X[:, 0] + cluster_traits[:, 2]) - 0.1
    outcome = rng.random(row_count) < control_rate + treatment * effect
    scores = {"good": 0.1 * (X[:, 0] + 0.5 * X[:, 2]), "poor": 0.1 * (0.3 * X[:, 0] + X[:, 3])}
    if design == "ties":
        scores = {name: values.round(1).clip(-0.1, 0.1) for name, values in scores.items()}
    experiment = steadylift.Experiment(
        X,
        treatment,
        outcome,
        propensity=propensity,
        cluster=cluster if design == "clusters" else None,
    )
    return experiment, scores, effect


def compute_true_values(design):
    """Apply the definitions to a large population, with ties in random order."""
    _, scores, effect = simulate_trial(design, POPULATION_SIZE, seed=TRIAL_COUNT)
    shares = np.arange(1, POPULATION_SIZE + 1) / POPULATION_SIZE
    values = {}
    for model, score in scores.items():
        ranked = effect[np.argsort(-score, kind="stable")]
        gain = np.cumsum(ranked) / POPULATION_SIZE
        toc = gain / shares - effect.mean()
        values[model, "autoc"] = toc.mean()
        values[model, "qini"] = np.mean(shares * toc)
        values[model, "calibration_slope"] = np.polyfit(score, effect, 1)[0]
        for step in range(1, 20):
            index = step * POPULATION_SIZE // 20 - 1
            values[model, "toc curve", step] = toc[index]
            values[model, "qini curve", step] = gain[index]
        for index, mean in enumerate(ranked.reshape(10, -1).mean(axis=1)):
            values[model, "decile", index + 1] = mean
    for metric in ("autoc", "qini", "calibration_slope"):
        values["difference", metric] = values["good", metric] - values["poor", metric]
    return values


def check_intervals(design, seed, true_values):
    experiment, scores, _ = simulate_trial(design, ROW_COUNT, seed)
    result = steadylift.evaluate_uplift(experiment, scores)
    intervals = {(row.model, row.metric): row for row in result.metrics.itertuples()}
    intervals |= {("difference", row.metric): row for row in result.differences.itertuples()}
    intervals |= {(row.model, "decile", row.decile): row for row in result.deciles.itertuples()}
    for row in result.curves.itertuples():
        intervals[row.model, f"{row.curve} curve", round(20 * row.share)] = row
    return [
        intervals[key].low <= value <= intervals[key].high for key, value in true_values.items()
    ]


def report_coverage():
    for design in DESIGNS:
        true_values = compute_true_values(design)
        jobs = (delayed(check_intervals)(design, seed, true_values) for seed in range(TRIAL_COUNT))
        coverage = pd.Series(np.mean(Parallel(-1)(jobs), axis=0))
        ranges = coverage.groupby([key[1] for key in true_values]).agg(["min", "mean", "max"])
        print(f"\n{design}\n{ranges.round(3)}")


def report_econml():
    for row_count in (64_000, 640_000):
        experiment, scores, _ = simulate_trial("equal arms", row_count, seed=0)
        X = experiment.features.to_numpy()
        for name, propensity in {"known": 0.5, "estimated": None}.items():
            trial = steadylift.Experiment(
                X, experiment.treatment, experiment.outcome, None, propensity
            )
            start = time.perf_counter()
            metrics = steadylift.evaluate_uplift(trial, scores["good"]).metrics
            seconds = time.perf_counter() - start
            estimates = metrics["estimate"].round(4).tolist()
            print(f"{row_count:,} rows, {name} propensity: {seconds:.2f} s {estimates}")
        if row_count == 64_000:
            arrays = (X, 1.0 * experiment.outcome, experiment.arm, scores["good"])
            peer = peers.run_peer("dr_tester", *arrays)
            print(f"DRTester: {peer.seconds:.2f} s {peer.output.round(4).tolist()}")

    rows = []
    for design, seed in product(DESIGNS[:2], range(20)):
        experiment, _, effect = simulate_trial(design, ROW_COUNT, seed)
        X = experiment.features.to_numpy()
        arrays = (X, 1.0 * experiment.outcome, experiment.arm)
        for name, learner in steadylift.get_meta_learners().items():
            predictions = {
                "ours": learner.fit(*arrays).predict(X),
                "EconML": peers.run_peer(
                    "econml_meta_learner", *arrays, RIDGE_PENALTIES, learner=name
                ).output,
            }
            target = np.polyval(np.polyfit(X[:, 0], effect, 7), X[:, 0])  # The CATE given X.
            errors = {key: np.std(values - target, mean=0) for key, values in predictions.items()}
            rows.append({"design": design, "learner": name, **errors})
    errors = pd.DataFrame(rows).groupby(["design", "learner"]).mean()
    print(errors.assign(ratio=errors["ours"] / errors["EconML"]).round(4))


def report_sweeps():
    def measure_sweep(title, *grid):
        return measure_command(title, ["steadylift", "sweep", *grid, "--out", "sweep"]).seconds

    one_price = measure_sweep("1 price", "--grid", "cost", 15)
    many_prices = measure_sweep("20 prices", "--grid", "cost", *range(2, 42, 2))
    print(f"  ratio {many_prices / one_price:.2f}")
    grid = ["--grid", "penalty", 1, 10, 100, 1000, "--grid", "cost", *range(3, 33, 3)]
    sweep = measure_sweep("4 penalties by 10 prices", *grid)
    workload = [sys.executable, Path(__file__).with_name("workloads.py"), "reference_study", 50]
    plain_loop = measure_command("A plain loop at one grid point", workload).seconds
    print(f"  40 such loops take {40 * plain_loop / sweep:.1f}x the sweep's time")


if __name__ == "__main__":
    {"coverage": report_coverage, "econml": report_econml, "sweeps": report_sweeps}[sys.argv[1]]()
