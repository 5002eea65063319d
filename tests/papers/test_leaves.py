import numpy as np
import pytest
from scipy.stats import zscore

from steadylift import Experiment, InputError
from steadylift.papers.leaves import Leaves, grow_leaves, select_campaigns

from samples import make_campaign_table


def make_collinear_leaves(uplift=(0.010, 0.009, 0.008, 0.001, -0.001)):
    """Return leaves of 12 customers, centred on each of 0, 1, 4, 6 and 20."""
    leaf = np.repeat(range(5), 12)
    x = np.array([0, 1, 4, 6, 20])[leaf] + np.tile(np.linspace(-0.3, 0.3, 12), 5)
    keys = np.arange(60, dtype=np.uint64)
    unused = np.zeros(60, dtype=bool)
    return Leaves(["x"], x[:, None], keys, unused, unused, leaf, np.array(uplift))


@pytest.mark.parametrize("axis", ["feature", "centres"])
def test_select_campaigns_matches_worked_example(axis):
    leaves = make_collinear_leaves()
    campaigns = select_campaigns(leaves, axis, seed=0)
    counts = {
        method: np.bincount(leaves.leaf[mask], minlength=5).tolist()
        for method, mask in campaigns.items()
    }
    assert counts == {
        "classic": [12, 0, 0, 0, 0],
        "best_2": [6, 6, 0, 0, 0],
        "best_3": [4, 4, 4, 0, 0],
        "max_dist": [6, 0, 0, 6, 0],  # The farthest leaf has a negative uplift.
        "tradeoff": [6, 0, 6, 0, 0],  # Equation 4 gives 0.001, 0.0005 and 0.0015.
        "add_split": [6, 6, 0, 0, 0],
    }
    assert np.flatnonzero(campaigns["add_split"]).tolist() == [*range(6), *range(18, 24)]


def test_select_campaigns_uses_best_three_leaves_when_few_are_positive():
    leaves = make_collinear_leaves((0.1, -0.1, -0.2, -1, -1))
    campaigns = select_campaigns(leaves, "feature", seed=0)
    assert set(leaves.leaf[campaigns["max_dist"]]) == {0, 2}
    assert set(leaves.leaf[campaigns["best_3"]]) == {0, 1, 2}


def test_select_campaigns_rejects_single_leaf():
    with pytest.raises(InputError, match="only one leaf"):
        select_campaigns(make_collinear_leaves((0.1,)), "feature", seed=0)


def test_grow_leaves_computes_leaf_uplift_regardless_of_row_order():
    table = make_campaign_table(0, 4000).round(1)

    def fit_leaves(rows):
        return grow_leaves(Experiment(rows[["x", "z"]], rows["arm"], rows["stayed"]), 300, seed=1)

    leaves = fit_leaves(table)
    shuffled_leaves = fit_leaves(table.sample(frac=1, random_state=0))
    assert np.bincount(leaves.leaf).min() >= 300
    assert np.sort(leaves.points, axis=0) == pytest.approx(zscore(np.sort(table[["x", "z"]], 0)))
    for leaf, uplift in enumerate(leaves.uplift):
        y = leaves.outcome[leaves.leaf == leaf]
        t = leaves.treatment[leaves.leaf == leaf]
        assert uplift == pytest.approx(y[t].mean() - y[~t].mean())
    assert (np.diff(leaves.uplift) <= 0).all()
    for name in ("points", "leaf", "outcome", "uplift"):
        assert np.array_equal(getattr(leaves, name), getattr(shuffled_leaves, name))


def test_grow_leaves_uses_holdout_for_uplift_but_not_ranking():
    table = make_campaign_table(0, 4000)
    experiment = Experiment(table[["x", "z"]], table["arm"], table["stayed"])
    inverted = Experiment(table[["x", "z"]], table["arm"], ~table["stayed"])
    in_sample = grow_leaves(experiment, 300, 0)
    honest = grow_leaves(experiment, 300, 0, holdout=inverted)
    assert honest.uplift == pytest.approx(-in_sample.uplift)
