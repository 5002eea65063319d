import numpy as np
import pandas as pd
import pytest

from steadylift.papers.models import make_paper_models

from oracles import compute_model_scores
from samples import make_campaign_table


def make_arrays(row_count):
    table = make_campaign_table(0, row_count)
    return table[["x", "z"]].to_numpy(), table["stayed"].to_numpy(), table["arm"].to_numpy()


def test_models_match_scikit_learn_oracle():
    X, y, t = make_arrays(1500)
    expected = compute_model_scores(X, y, t, X, seed=0)
    for number, model in make_paper_models("logistic", 1, 4).items():
        assert model.fit(X, y, treatment=t).predict(X) == pytest.approx(expected[number], abs=1e-4)


def test_scores_equal_marginal_rates_with_constant_features():
    t = np.repeat([1, 1, 0, 0], [300, 100, 200, 200])
    y = np.repeat([1, 0, 1, 0], [300, 100, 200, 200])
    X = np.zeros((800, 1))
    models = make_paper_models("logistic", 0.001, 4)
    scores = {
        number: model.fit(X, y, treatment=t).predict(X)[0] for number, model in models.items()
    }
    assert scores == pytest.approx({1: 3 / 8} | dict.fromkeys(range(2, 8), 0.25), abs=1e-4)


@pytest.mark.parametrize("base", ["forest", "boosting"])
def test_tree_ensembles_detect_threshold_effect(base):
    X, y, t = make_arrays(3000)
    for number in (2, 3, 4, 5):
        scores = make_paper_models(base, 1, 4)[number].fit(X, y, treatment=t).predict(X)
        assert scores[X[:, 0] > 0.5].mean() - scores[X[:, 0] <= 0.5].mean() > 0.15


def test_models_accept_mixed_numeric_and_boolean_columns():
    X, y, t = make_arrays(500)
    table = pd.DataFrame({"x": X[:, 0], "high": X[:, 1] > 0.5})
    for model in make_paper_models("logistic", 1, 4).values():
        expected = model.fit(table.astype(float), y, t).predict(table.astype(float))
        assert model.fit(table, y, t).predict(table) == pytest.approx(expected)


def test_discriminant_handles_collinear_one_hot_columns():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = np.c_[np.eye(3)[rng.integers(3, size=1500)], rng.random((1500, 2))]
        y, t = rng.random((2, 1500)) < 0.5
        scores = make_paper_models("logistic", 1, 4)[6].fit(X, y, t, propensity=0.5).predict(X)
        assert scores.mean() == pytest.approx(2 * np.mean(y == t) - 1, abs=0.002)
