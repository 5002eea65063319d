import numpy as np
import pytest
from pytest import approx

from steadylift.papers.cvar_allocation import (
    cluster_leaves,
    compute_cvar,
    maximize_cvar,
    sample_from_clusters,
)
from steadylift.papers.leaves import Leaves

# Each error reverses one of two clusters, and the other 18 scenarios harm neither.
OUTCOMES = np.array([[-0.03, 0.01], [0.03, -0.01], *[[0.03, 0.01]] * 18])


def make_leaves(uplift, size):
    leaf = np.repeat(range(len(uplift)), size)
    keys = np.arange(len(leaf), dtype=np.uint64)
    unused = np.zeros(len(leaf), dtype=bool)
    return Leaves(["x"], keys[:, None] * 1.0, keys, unused, unused, leaf, np.array(uplift))


def test_compute_cvar_averages_lowest_5_percent():
    assert compute_cvar(np.arange(60.0)[::-1]) == 1
    assert compute_cvar(np.array([3.0, 2.0])) == 2


@pytest.mark.parametrize(
    ("max_shares", "min_mean", "expected_shares"),
    [
        ([1, 1], 0, [0.25, 0.75]),  # Both errors then end at zero.
        ([1, 0.6], 0, [0.4, 0.6]),
        ([1, 1], 0.018, [0.5, 0.5]),  # The clusters' means are 0.027 and 0.009.
    ],
)
def test_maximize_cvar_matches_worked_example(max_shares, min_mean, expected_shares):
    assert maximize_cvar(OUTCOMES, np.array(max_shares), min_mean) == approx(
        expected_shares, abs=1e-6
    )


def test_maximize_cvar_optimises_tail_mean_not_minimum():
    # The tail is 2 of 40 outcomes. The second cluster has the higher minimum and the lower CVaR.
    outcomes = np.array([[-3, -2], [1, -2], *[[1, 1]] * 38])
    assert maximize_cvar(outcomes, np.ones(2), 0) == approx([1, 0], abs=1e-6)


def test_maximize_cvar_ignores_outcomes_outside_tail():
    outcomes = np.array([[-3, 0], *[[9, 0]] * 19])
    assert maximize_cvar(outcomes, np.ones(2), 0) == approx([0, 1], abs=1e-6)


def test_maximize_cvar_rejects_infeasible_mean():
    with pytest.raises(ValueError, match="No allocation"):
        maximize_cvar(OUTCOMES, np.ones(2), 0.028)


def test_cluster_leaves_covers_positive_leaves_and_splits_by_baseline():
    leaves = make_leaves([0.2, 0.1, -0.1], 100)
    baseline = np.arange(300) % 2 == 0
    clusters = cluster_leaves(leaves, baseline, seed=0)
    assert (clusters >= 0).tolist() == (leaves.leaf < 2).tolist()
    assert set(clusters[200:]) == {-1}
    groups = set(zip(clusters[:200], leaves.leaf[:200], baseline[:200], strict=True))
    assert sorted(cluster for cluster, _, _ in groups) == list(range(2 * 2 * 24))


def test_sample_from_clusters_follows_shares():
    leaves = make_leaves([0.3, 0.2, 0.1], 20)
    selected = sample_from_clusters(leaves, leaves.leaf, np.array([0.26, 0, 0.74]), 10, seed=0)
    assert np.bincount(leaves.leaf[selected]).tolist() == [3, 0, 7]
