"""Failure rates and CVaR results, compared with a reference loop over the errors."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from steadylift import Experiment, Settings
from steadylift.book import compute
from steadylift.book.compute import evidence, shared, stable_policies, studies
from steadylift.papers import cvar_allocation, real_trial
from steadylift.papers.leaves import Leaves, grow_leaves, select_add_split
from steadylift.papers.local_errors import compute_radius_units, draw_error_centres
from steadylift.sampling import draw_uniform

from oracles import simulate_reference_errors
from samples import make_campaign_table

SETTINGS = Settings(mc_runs=150, n_trees=1, radii=[0, 1, 2], min_leaf_size=600, workers=1)


@pytest.fixture
def experiment(monkeypatch, tmp_path):
    """Replace Hillstrom's trial with 2,000 simulated customers."""
    table = make_campaign_table(0, 2000)
    experiment = Experiment(table[["x", "z"]], table["arm"], table["stayed"])
    for module in (evidence, shared, stable_policies, studies):
        monkeypatch.setattr(module, "load_hillstrom", lambda: table)
    monkeypatch.setenv("STEADYLIFT_CACHE", str(tmp_path))
    for module in (real_trial, cvar_allocation):
        monkeypatch.setattr(module, "make_purchase_experiment", lambda _: experiment)
    return experiment


def compute_expected_uplifts(leaves, campaigns, centres):
    """Return a row per error and positive radius, and a column per campaign."""
    unit = compute_radius_units(leaves)["all_customers"]
    runs = simulate_reference_errors(
        leaves.points, leaves.uplift[leaves.leaf], campaigns, centres, [unit, 2 * unit]
    )
    return runs.reshape(-1, len(campaigns))


@pytest.mark.parametrize(("mc_runs", "error_count"), [(300, 30), (1, 20)])
def test_leaf_checks_match_oracle_for_in_sample_and_honest_estimates(
    experiment, mc_runs, error_count
):
    results = compute.leaf_checks(replace(SETTINGS, mc_runs=mc_runs))
    assert set(results["seed"]) == {0, 1}
    rows = results.query("seed == 1 and law == 'Best leaf, to customers'").set_index("honest")
    is_training = draw_uniform(experiment.keys, 1, "honest half") < 0.5
    training = experiment.take(np.flatnonzero(is_training))
    holdout = experiment.take(np.flatnonzero(~is_training))
    trees = {False: grow_leaves(experiment, 600, 1), True: grow_leaves(training, 300, 1, holdout)}
    for is_honest, leaves in trees.items():
        campaigns = [leaves.leaf == 0, select_add_split(leaves, "feature", 1)]
        centres = draw_error_centres(leaves, "best_leaf", error_count, 1)
        failures = (compute_expected_uplifts(leaves, campaigns, centres) < 0).mean(axis=0)
        assert rows.loc[is_honest, ["classic", "add_split"]].tolist() == approx(failures)
        assert rows.loc[is_honest, "best_uplift"] == leaves.uplift[0]


def test_cvar_study_evaluates_on_independent_errors(experiment):
    results = compute.cvar_study(replace(SETTINGS, mc_runs=200))
    leaves = grow_leaves(experiment, 600, 0)
    baseline = select_add_split(leaves, "feature", 0)
    unit = compute_radius_units(leaves)["all_customers"]
    optimised = cvar_allocation.select_cvar_campaign(
        leaves, baseline, [unit, 2 * unit], "best_leaf", 100, 0
    )
    runs = pd.DataFrame(
        compute_expected_uplifts(
            leaves, [baseline, optimised], draw_error_centres(leaves, "box", 100, 1)
        )
    )
    rows = results.query("unit == 'all_customers' and solved_for == 'Best leaf'")
    rows = rows[rows["faced"] == "Bounding box"]
    assert rows["method"].tolist() == ["add_split", "programme"]
    assert rows["mean_uplift"].tolist() == approx(runs.mean().tolist(), abs=1e-6)
    tail_means = [runs[column].nsmallest(10).mean() for column in runs]
    assert rows["tail_uplift"].tolist() == approx(tail_means, abs=1e-6)
    assert set(results["campaign_size"]) == {baseline.sum()}


@pytest.mark.parametrize(
    ("baseline_rows", "expected_counts"),
    [
        (range(150, 250), [40, 60, 0]),  # Its mean is lower than that of the maximum-CVaR campaign.
        (range(50, 150), [55, 45, 0]),  # Its mean of 0.25, and a margin of 2%.
        (range(100), [100, 0, 0]),  # No other campaign reaches its mean.
    ],
)
def test_select_cvar_campaign_keeps_mean_at_or_above_baseline(
    baseline_rows, expected_counts, monkeypatch
):
    # An error reverses one of two distant leaves, so shares of 0.4 and 0.6 end at zero either
    # way. One error in ten hits each leaf, so the means are 0.8 of their uplifts.
    leaf = np.repeat(range(3), 100)
    keys = np.arange(300, dtype=np.uint64)
    unused = np.zeros(300, dtype=bool)
    uplift = np.array([0.3, 0.2, -0.1])
    leaves = Leaves(["x"], leaf[:, None] * 10.0, keys, unused, unused, leaf, uplift)
    centres = np.array([0, 10, *[99] * 8] * 2)[:, None]
    monkeypatch.setattr(cvar_allocation, "draw_error_centres", lambda *_: centres)
    monkeypatch.setattr(cvar_allocation, "cluster_leaves", lambda *_: leaf)
    is_selected = cvar_allocation.select_cvar_campaign(
        leaves, np.isin(range(300), baseline_rows), [1], "box", 20, 0
    )
    assert np.bincount(leaf[is_selected], minlength=3).tolist() == expected_counts
