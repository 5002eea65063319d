"""The workloads that `speed.py` times, each in a fresh process.

Each `prepare_*` function makes the input, and returns the function to time.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import steadylift
from steadylift import Settings, SteadyUplift, paper_regimes, run_study
from steadylift.campaign.sample import sample_churn, sample_customers, sample_pilot
from steadylift.papers.hillstrom import simulate_purchase_experiment
from steadylift.papers.leaves import grow_leaves, select_campaigns
from steadylift.papers.local_errors import Simulation, draw_error_centres, simulate_errors
from steadylift.stats.overlap import average_over_pairs, compute_pairwise_overlap, index_test_sets

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import oracles
import peers
from measuring import ELAPSED_TIME_PATH

MIN_LEAF_SIZE = 4_800
RADIUS_UNIT = 3.0
TELCO_SIZE = 7_043
TEST_SET_SIZE = 1_408


def prepare_study(seed_count):
    return lambda: run_study(Settings(n_seeds=seed_count)).performance["mean_ir"]


def prepare_reference_study(seed_count):
    threadpool_limits(1)  # These small fits are faster on one thread than on several.

    def compute_mean_revenue():
        settings = Settings(n_seeds=seed_count)
        runs, _ = oracles.run_reference_study(paper_regimes(settings), settings, tolerance=1e-4)
        return runs.groupby(["regime", "model"], sort=False)["test_ir"].mean()

    return compute_mean_revenue


def _make_leaf_campaigns():
    leaves = grow_leaves(simulate_purchase_experiment(), MIN_LEAF_SIZE, 0)
    return leaves, select_campaigns(leaves, "feature", 0)


def prepare_simulation(run_count):
    leaves, campaigns = _make_leaf_campaigns()
    simulation = Simulation(
        run_count, Settings().radii, MIN_LEAF_SIZE, "customer", "customer", "feature"
    )
    return lambda: simulate_errors(leaves, campaigns, simulation, {"": RADIUS_UNIT}, 0)["uplift"]


def prepare_reference_simulation(run_count):
    leaves, campaigns = _make_leaf_campaigns()
    centres = draw_error_centres(leaves, "customer", run_count, 0)
    uplift = leaves.uplift[leaves.leaf]
    target_masks = list(campaigns.values())
    radii = [RADIUS_UNIT * radius for radius in Settings().radii]
    return lambda: oracles.simulate_reference_errors(
        leaves.points, uplift, target_masks, centres, radii
    )


def _make_target_sets(seed_count):
    """Return each run's test keys, and a target mask that selects about 15% of them."""
    rng = np.random.default_rng(0)
    test_keys = [rng.permutation(TELCO_SIZE)[:TEST_SET_SIZE] for _ in range(seed_count)]
    target_masks = [keys + rng.normal(0, 500, TEST_SET_SIZE) < 1_050 for keys in test_keys]
    return test_keys, target_masks


def prepare_stability(seed_count):
    test_keys, target_masks = _make_target_sets(seed_count)

    def compute_mean_overlap():
        overlap = compute_pairwise_overlap(index_test_sets(test_keys), target_masks)
        return [average_over_pairs(pairs)[0] for pairs in (overlap.jaccard, overlap.agreement)]

    return compute_mean_overlap


def prepare_reference_stability(seed_count):
    test_keys, target_masks = _make_target_sets(seed_count)
    target_sets = [
        set(keys[mask].tolist()) for keys, mask in zip(test_keys, target_masks, strict=True)
    ]
    return lambda: oracles.compute_pairwise_overlap(
        [set(keys.tolist()) for keys in test_keys], target_sets
    )


def _make_trial(row_count, column_count):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((row_count, column_count)))
    treated = rng.random(row_count) < 0.5
    y = rng.random(row_count) < 0.2 + 0.2 * X[0] + 0.1 * treated * (X[1] > 0.6)
    return X, y, treated


def prepare_learner(row_count, column_count):
    X, y, treated = _make_trial(row_count, column_count)
    return lambda: SteadyUplift().fit(X, y, treatment=treated).predict(X[:10])


def prepare_continuous_learner(row_count, column_count):
    """The outcome has strong interactions, so the fit includes stepwise selection."""
    X, _, treated = _make_trial(row_count, column_count)
    y = 8 * X[0] * (X[2] > 0.5) + np.sin(6 * X[3]) + 4 * treated * X[1] * (X[4] < 0.7)
    y += np.random.default_rng(1).normal(0, 0.5, row_count)
    return lambda: SteadyUplift().fit(X, y, treatment=treated).predict(X[:10])


def prepare_meta_learners(row_count, column_count):
    X, y, treated = _make_trial(row_count, column_count)
    learners = steadylift.get_meta_learners().values()
    return lambda: [learner.fit(X, y, treated).predict(X[:10]) for learner in learners]


def prepare_evaluation(row_count, column_count):
    X, y, treated = _make_trial(row_count, column_count)
    trial = steadylift.Experiment(X, treated, y)
    return lambda: steadylift.evaluate_uplift(trial, X[1]).metrics["estimate"]


def time_fastest_forest(row_count, column_count):
    """Return the seconds of the faster peer forest, with 100 trees on every core and no tuning."""
    X, y, treated = _make_trial(row_count, column_count)
    arrays = (X, y.astype(int), treated.astype(int), np.full(row_count, 0.5), X[:10])
    options = {"tree_count": 100, "n_jobs": -1}
    return min(
        peers.run_peer("uplift_forest", *arrays, **options).seconds,
        peers.run_peer("causal_forest", *arrays, **options, tune=False).seconds,
    )


def prepare_plan(row_count):
    pilot = sample_pilot(row_count)
    options = {"treatment": "group", "outcome": "churned", "good": "no", "value": 180, "cost": 15}
    return lambda: steadylift.plan(pilot, **options).verdict


def prepare_score(row_count):
    """This and `prepare_review` need the directory `plan`, which `steadylift plan` writes."""
    customers = sample_customers(row_count, 1)
    return lambda: steadylift.score("plan", customers)["selected"].sum()


def prepare_review(row_count):
    customers = sample_customers(row_count, 1)
    results = steadylift.score("plan", customers)
    results["churned"] = sample_churn(customers, results["contact"], 2)
    return lambda: steadylift.review("plan", results).verdict


WORKLOADS = {
    "study": prepare_study,
    "reference_study": prepare_reference_study,
    "simulation": prepare_simulation,
    "reference_simulation": prepare_reference_simulation,
    "stability": prepare_stability,
    "reference_stability": prepare_reference_stability,
    "learner": prepare_learner,
    "continuous_learner": prepare_continuous_learner,
    "meta_learners": prepare_meta_learners,
    "evaluation": prepare_evaluation,
    "plan": prepare_plan,
    "score": prepare_score,
    "review": prepare_review,
}


def time_workload(name, *sizes):
    """Run a workload. Write its seconds to `ELAPSED_TIME_PATH`, and its result to `NAME.csv`."""
    workload = WORKLOADS[name](*sizes)
    start = time.perf_counter()
    result = workload()
    ELAPSED_TIME_PATH.write_text(str(time.perf_counter() - start))
    pd.DataFrame(np.ravel(result)).to_csv(f"{name}.csv", index=False)


if __name__ == "__main__":
    time_workload(sys.argv[1], *map(int, sys.argv[2:]))
