"""Stability selection, target sets with a change cost, and the allocators."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

from steadylift import (
    InputError,
    Settings,
    SteadyUplift,
    change_curve,
    paper_learners,
    revise_list,
    selection_frequency,
)
from steadylift.papers.cvar_allocation import compute_cvar, maximize_cvar
from steadylift.stats.allocation import NO_OFFER, allocate_greedily

from samples import make_campaign_table

FEATURES = ["x", "z", "plan"]


@pytest.fixture(scope="module")
def pilot():
    return make_campaign_table(0, 3000)


def test_selection_frequency_has_stable_core(pilot):
    X = pilot[FEATURES]
    frequency = selection_frequency(
        SteadyUplift(), X, pilot["stayed"], pilot["arm"], X, share=0.5, refits=6, workers=1
    )
    assert frequency.mean() == pytest.approx(0.5)
    assert frequency[pilot["x"] > 0.65].min() == 1
    assert frequency[pilot["x"] < 0.35].mean() < 0.01


def test_selection_frequency_encodes_features_for_paper_learner(pilot):
    learner = paper_learners(Settings())[2]
    X = pilot[FEATURES]
    customers = pilot[FEATURES[::-1]]
    frequency = selection_frequency(
        learner, X, pilot["stayed"], pilot["arm"], customers, share=0.3, refits=4, workers=1
    )
    assert np.average(pilot["effect"], weights=frequency) > 0.38
    with pytest.raises(InputError, match="take numbers"):
        learner.fit(X, pilot["stayed"], pilot["arm"])


@pytest.mark.parametrize("seed", range(6))
def test_revise_list_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    gain = rng.normal(size=8)
    previous = rng.random(8) < 0.5
    change_cost = rng.random()

    def compute_net_gain(is_targeted):
        return gain[is_targeted].sum() - change_cost * (is_targeted != previous).sum()

    feasible = [np.array(mask) for mask in product([False, True], repeat=8) if sum(mask) <= 3]
    expected = max(feasible, key=compute_net_gain)
    assert (revise_list(gain, previous, change_cost, max_share=3 / 8) == expected).all()


def test_revise_list_and_change_curve_align_series_by_index():
    gain = pd.Series([1.0, -1.0], index=["a", "b"])
    previous = pd.Series([1, 0], index=["b", "a"])
    assert revise_list(gain, previous, change_cost=5).tolist() == [False, True]
    assert change_curve(gain, previous)["changed"].tolist()[0] == 2
    with pytest.raises(InputError, match="different indexes"):
        revise_list(gain, previous.set_axis(["b", "c"]), change_cost=5)


@pytest.mark.parametrize(
    ("gain", "previous", "message"),
    [
        ([1, 2], [0], r"shapes are \(2,\) and \(1,\)"),
        ([1, np.nan], [0, 1], "missing or infinite for 1 of 2"),
        ([1, 2], [0, 2], "only 0 and 1, but it holds 2"),
    ],
)
def test_revise_list_error_names_invalid_value(gain, previous, message):
    with pytest.raises(InputError, match=message):
        revise_list(gain, previous, change_cost=1)


def test_change_curve_runs_from_optimal_to_previous_targets():
    curve = change_curve([5, 1, -2, -4], [0, 0, 1, 1])
    assert curve["changed"].tolist() == [4, 3, 2, 1, 0]
    assert curve["profit"].tolist() == [6, 5, 3, -1, -6]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("max_share", [1, 0.3])
def test_allocate_greedily_is_feasible_and_near_linear_programme_bound(seed, max_share):
    gain = np.random.default_rng(seed).normal(size=(300, 2)) * [1, 3]
    spend = np.tile([1.0, 5.0], (300, 1))
    keys = np.arange(300, dtype=np.uint64)
    offers = allocate_greedily(gain, spend, keys, 0, max_share, budget=200)
    rows = np.flatnonzero(offers != NO_OFFER)
    assert spend[rows, offers[rows]].sum() <= 200
    assert len(rows) <= 300 * max_share

    constraints = np.vstack([np.kron(np.eye(300), [1, 1]), spend.ravel(), np.ones(600)])
    upper_bounds = [*np.ones(300), 200, 300 * max_share]
    optimum = -linprog(-gain.ravel(), constraints, upper_bounds).fun
    assert gain[rows, offers[rows]].sum() > 0.97 * optimum


def test_maximize_cvar_matches_grid_search():
    outcomes = np.random.default_rng(0).normal([1.0, 0.6, 0.2], [1.0, 0.5, 0.1], (200, 3))
    shares = maximize_cvar(outcomes, np.array([1, 0.5, 1]), min_mean=0.6)
    feasible_cvars = []
    for first in range(101):
        for second in range(min(50, 100 - first) + 1):
            portfolio = outcomes @ (np.array([first, second, 100 - first - second]) / 100)
            if portfolio.mean() >= 0.6:
                feasible_cvars.append(compute_cvar(portfolio))
    expected = max(feasible_cvars)
    assert (outcomes @ shares).mean() >= 0.6 - 1e-6
    assert expected <= compute_cvar(outcomes @ shares) + 1e-9 <= expected + 0.01
