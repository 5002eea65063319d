from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from steadylift import Settings
from steadylift.book import compute
from steadylift.papers.local_errors import (
    average_over_radii,
    compute_error_factor,
    compute_uplift_under_errors,
    draw_error_centres,
)
from steadylift.stats.ranking import compute_uplift_standard_error

from oracles import simulate_reference_errors

SETTINGS = Settings(mc_runs=30, n_trees=2, radii=[0, 1.5, 2], workers=1)


@pytest.mark.parametrize(("centre", "distance"), [("customer", "customer"), ("box", "leaf_centre")])
def test_failure_table_matches_oracle(centre, distance):
    study = compute.leaf_study(replace(SETTINGS, error_centre=centre, error_distance=distance))
    leaves = study.leaves
    points = leaves.points if distance == "customer" else leaves.centres[leaves.leaf]
    distance_to_best = np.linalg.norm(
        leaves.points - leaves.points[leaves.leaf == 0].mean(axis=0), axis=1
    )
    units = {
        "all_customers": distance_to_best.mean(),
        "best_leaf": distance_to_best[leaves.leaf == 0].mean(),
    }
    for name, unit in units.items():
        runs = simulate_reference_errors(
            points,
            leaves.uplift[leaves.leaf],
            list(study.campaigns.values()),
            draw_error_centres(leaves, centre, 30, seed=0),
            [unit * radius for radius in SETTINGS.radii],
        )
        table = study.results[(study.results["seed"] == 0) & (study.results["unit"] == name)]
        assert table["mean_uplift"].to_numpy() == pytest.approx(runs.mean(axis=1).ravel(), abs=1e-7)
        assert table["failures"].tolist() == (runs < 0).sum(axis=1).ravel().tolist()
        for column, rows in {"success_uplift": runs >= 0, "failure_uplift": runs < 0}.items():
            means = np.ma.array(runs, mask=~rows).mean(axis=1).filled(np.nan).ravel()
            assert table[column].to_numpy() == pytest.approx(means, abs=1e-7, nan_ok=True)


def test_best_leaf_error_centres_are_its_customers():
    leaves = compute.leaf_study(SETTINGS).leaves
    best_leaf_points = set(map(tuple, leaves.points[leaves.leaf == 0]))
    assert set(map(tuple, draw_error_centres(leaves, "best_leaf", 50, 0))) <= best_leaf_points


def test_box_error_centres_are_uniform():
    leaves = compute.leaf_study(SETTINGS).leaves
    low = leaves.points.min(axis=0)
    high = leaves.points.max(axis=0)
    unit_points = (draw_error_centres(leaves, "box", 5000, 0) - low) / (high - low)
    assert np.quantile(unit_points, [0, 0.5, 1]) == pytest.approx([0, 0.5, 1], abs=0.01)


def test_leaf_table_numbers_leaves_from_best():
    study = compute.leaf_study(SETTINGS)
    leaves = study.leaves
    row = study.leaf_table.iloc[1]
    treatment = leaves.treatment[leaves.leaf == 1]
    outcome = leaves.outcome[leaves.leaf == 1]
    assert row[["leaf", "n", "conversions"]].tolist() == [2, len(treatment), outcome.sum()]
    assert row["leaf_uplift_se"] == compute_uplift_standard_error(treatment, outcome)


def test_average_over_radii_skips_zero_radius_and_pools_failures():
    results = pd.DataFrame(
        [(0, 9, 0, np.nan), (1, 4, 0, np.nan), (1.5, 2, 1, -1), (2, 0, 5, -4)],
        columns=["radius", "mean_uplift", "failures", "failure_uplift"],
    )
    table = average_over_radii(results.assign(method="a"), ["method"])
    assert table.loc["a"].tolist() == [2, 2, -3.5]


def test_leaf_study_is_identical_for_any_worker_count(monkeypatch, tmp_path):
    serial_csv = compute.leaf_study(SETTINGS).results.to_csv()
    monkeypatch.setenv("STEADYLIFT_CACHE", str(tmp_path))
    assert compute.leaf_study(replace(SETTINGS, workers=2)).results.to_csv() == serial_csv


def test_error_factor_follows_equation_1():
    factors = compute_error_factor(np.array([0, 1.5, 2, 3, 9]), radius=3)
    assert factors == pytest.approx([-1, 1 - np.sqrt(2), 0, 1, 1])
    assert compute_error_factor(np.array([0.0, 1.0]), radius=0).tolist() == [1, 1]


@pytest.mark.parametrize("seed", range(3))
def test_uplift_under_errors_matches_oracle(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(500, 7))
    uplift = rng.uniform(0, 0.01, 500)
    campaigns = rng.random((3, 500)) < 0.2
    centres = points[:21]
    radii = [0, 2.5, 6]
    contributions = (uplift * campaigns / campaigns.sum(axis=1, keepdims=True)).T
    expected = simulate_reference_errors(points, uplift, campaigns, centres, radii)
    assert compute_uplift_under_errors(points, contributions, centres, radii) == pytest.approx(
        expected, abs=2e-8
    )
