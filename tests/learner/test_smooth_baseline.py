"""The kernel baseline of a continuous outcome."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from steadylift import SteadyUplift
from steadylift.learner import smooth_baseline


def simulate_ridge_function(seed, row_count=300):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(row_count, 4))
    treatment = rng.integers(2, size=row_count).astype(float)
    outcome = np.sin(features[:, 0] + features[:, 1]) + rng.normal(0, 0.1, row_count)
    return features, outcome, treatment, rng.uniform(0.5, 1.5, row_count)


def test_gradients_match_finite_differences():
    features, outcome, treatment, precision = simulate_ridge_function(0)
    metric = np.random.default_rng(1).normal(0, 0.4, (4, 4))
    model = smooth_baseline._fit_kernel_ridge(features, outcome, treatment, precision, metric)
    no_contrast = np.full(len(features), 0.5)
    differences = [
        model.predict(features + step, no_contrast) - model.predict(features - step, no_contrast)
        for step in 1e-5 * np.eye(4)
    ]
    expected = np.transpose(differences) / 2e-5
    np.testing.assert_allclose(model.compute_gradients(features), expected, atol=1e-5)


def test_held_out_prediction_ignores_own_outcome(monkeypatch):
    monkeypatch.setattr(smooth_baseline, "PENALTIES", np.array([0.1, 0.1]))
    features, outcome, treatment, precision = simulate_ridge_function(0)
    predictions = []
    for shift in (0, 5):
        shifted = outcome + shift * (np.arange(len(outcome)) == 7)
        model = smooth_baseline._fit_kernel_ridge(
            features, shifted, treatment, precision, np.eye(4)
        )
        held_out = model.predict(features, treatment) - model.own_influence
        np.testing.assert_allclose(held_out, shifted - model.held_out_residual, atol=1e-6)
        predictions.append(held_out[7])
    assert predictions[0] == pytest.approx(predictions[1], abs=1e-6)


def test_learnt_metric_finds_direction_of_ridge_function():
    model = smooth_baseline._fit_in_learnt_metric(*simulate_ridge_function(0))
    direction = np.linalg.svd(model.metric).U[:, 0]
    assert abs(direction @ [1, 1, 0, 0]) / np.sqrt(2) > 0.99
    assert model.held_out_residual.std() < 0.13


def test_fit_removes_confounding_by_function_of_sum_of_features():
    """The difference in the arms' means is about 4, and the effect is 0.5."""
    errors = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.normal(size=(1200, 6))).add_prefix("x")
        index = X.iloc[:, :4].sum(axis=1) / 1.5
        treatment = rng.random(1200) < expit(2.5 * index)
        y = index + 2 * np.sin(1.5 * index) + 0.5 * treatment + rng.normal(0, 0.3, 1200)
        errors.append(np.sqrt(np.mean((SteadyUplift().fit(X, y, treatment).predict(X) - 0.5) ** 2)))
    assert np.mean(errors) < 0.08
