import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from steadylift import Experiment
from steadylift.stats.aipw import compute_aipw_scores

from samples import make_campaign_table, to_experiment


def fit_ridge(X, y):
    return make_pipeline(StandardScaler(), Ridge(3)).fit(X, y)


def test_aipw_scores_match_reference_formula():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y = rng.random(200)
    propensity = rng.uniform(0.2, 0.8, 200)
    treatment = (rng.random(200) < propensity).astype(int)
    experiment = Experiment(X, treatment, y, propensity=propensity)
    fold = experiment.assign_folds(0)

    expected = np.empty(200)
    for fold_index in range(5):
        is_test = fold == fold_index
        control_rows = ~is_test & (treatment == 0)
        treated_rows = ~is_test & (treatment == 1)
        control_mean = fit_ridge(X[control_rows], y[control_rows]).predict(X)
        treated_mean = fit_ridge(X[treated_rows], y[treated_rows]).predict(X)
        treated_score = treated_mean + treatment * (y - treated_mean) / propensity
        control_score = control_mean + (1 - treatment) * (y - control_mean) / (1 - propensity)
        expected[is_test] = (treated_score - control_score)[is_test]

    assert compute_aipw_scores(experiment).effect == pytest.approx(expected)


def test_aipw_scores_ignore_row_order():
    table = make_campaign_table(0)
    shuffled_table = table.sample(frac=1, random_state=0)
    scores = compute_aipw_scores(to_experiment(table)).effect
    shuffled_scores = compute_aipw_scores(to_experiment(shuffled_table)).effect
    assert np.array_equal(scores[shuffled_table.index], shuffled_scores)
