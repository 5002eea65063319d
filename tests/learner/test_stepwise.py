"""Stepwise selection for continuous outcomes, and Shapley values of the fitted models."""

from dataclasses import replace
from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest

from steadylift import SteadyUplift
from steadylift.learner.stepwise import select_stepwise
from steadylift.learner.terms import Term

NUMERIC_FEATURES = ["a", "b", "c", "d", "e", "f"]


def simulate_features(rng, row_count):
    X = pd.DataFrame(rng.normal(size=(row_count, 6)), columns=NUMERIC_FEATURES)
    return X.assign(plan=rng.choice(["basic", "plus", "max"], row_count))


def simulate_design(rng, row_count):
    """Return features and a balanced random treatment."""
    X = simulate_features(rng, row_count)
    return X, rng.random(row_count) < 0.5


def compute_nonadditive_baseline(X):
    return 4 * X.a * X.b * (X.c > 0) + 3 * np.abs(X.d) * (X.plan == "max")


def compute_strong_effect(X):
    return 2 + 3 * (X.e > 0.5) * X.a - 2 * (X.plan == "plus") * (X.f < 0)


def compute_test_rmse(model, effect):
    X_test = simulate_features(np.random.default_rng(99), 2000)
    return np.sqrt(np.mean((model.predict(X_test) - effect(X_test)) ** 2))


@pytest.fixture(scope="module")
def stepwise_model():
    rng = np.random.default_rng(0)
    X, treatment = simulate_design(rng, 4000)
    expected_outcome = compute_nonadditive_baseline(X) + treatment * compute_strong_effect(X)
    return SteadyUplift().fit(X, expected_outcome + rng.normal(size=4000), treatment)


def test_fit_recovers_strong_effect_with_nonadditive_baseline(stepwise_model):
    # The effect's standard deviation is 1.8, and the baseline's is 3.3.
    assert compute_test_rmse(stepwise_model, compute_strong_effect) < 0.45


def test_fit_recovers_constant_effect_with_nonadditive_baseline():
    errors = []
    for seed in range(1, 7):
        rng = np.random.default_rng(seed)
        X, treatment = simulate_design(rng, 4000)
        y = compute_nonadditive_baseline(X) + treatment * 0.5 + rng.normal(size=4000)
        errors.append(compute_test_rmse(SteadyUplift().fit(X, y, treatment), lambda X: 0.5))
    assert np.mean(errors) < 0.1


@pytest.mark.parametrize("sign", [1, -1])
def test_fit_recovers_exponential_single_index(sign):
    def compute_effect(X):
        return sign * (10 - np.exp(1.5 + 0.3 * X[NUMERIC_FEATURES].clip(-2, 2).sum(axis=1)))

    rng = np.random.default_rng(2)
    X, treatment = simulate_design(rng, 800)
    y = (treatment - 1) * compute_effect(X) + rng.normal(size=800)
    # The effect's standard deviation is 4.6.
    assert compute_test_rmse(SteadyUplift().fit(X, y, treatment), compute_effect) < 1.1


@pytest.mark.parametrize("seed", range(3))
def test_fit_finds_no_heterogeneity_in_heavy_tailed_noise(seed):
    rng = np.random.default_rng(seed)
    X, treatment = simulate_design(rng, 5000)
    spend = (rng.random(5000) < 0.1) * rng.lognormal(X.a / 2, 1)
    assert SteadyUplift().fit(X, spend, treatment).predict(X).std() < 0.03 * spend.std()


DEGENERATE_TRANSFORMS = {
    "constant": lambda X: X[["a"]] * 0,
    "all missing": lambda X: X.assign(b=np.nan),
    "mostly missing": lambda X: X.assign(a=X.a.where(X.b > 1)),
    "only categorical": lambda X: X[["plan"]],
    "one boolean": lambda X: X[["a"]] > 0,
    "collinear": lambda X: X.assign(b=X.a, c=-X.a),
    "extreme magnitude": lambda X: X.assign(a=X.a * 1e200, b=np.exp(9 * X.b)),
}


@pytest.mark.parametrize("transform", DEGENERATE_TRANSFORMS.values(), ids=DEGENERATE_TRANSFORMS)
@pytest.mark.parametrize(("noise_std", "treated_count"), [(0, 150), (1, 12)])
def test_fit_recovers_average_effect_with_degenerate_features(transform, noise_std, treated_count):
    rng = np.random.default_rng(3)
    X, _ = simulate_design(rng, 300)
    treatment = np.arange(300) < treated_count
    y = 5 * treatment + (X.a > 0) + noise_std * rng.normal(size=300)
    features = transform(X)
    model = SteadyUplift().fit(features, y, treatment)
    assert model.predict(features) == pytest.approx(5, abs=1.2)
    assert model.contributions(features).sum(axis=1).mean() == pytest.approx(5, abs=1.2)


def test_select_stepwise_drops_proxy_and_matches_best_subset():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 6))
    X[:, 0] = X[:, 1] - X[:, 2] + 0.3 * X[:, 0]  # A proxy for the signal, which enters first.
    y = X[:, 1] - X[:, 2] + 0.1 * rng.normal(size=200)
    penalty = 0.1

    def fit_subset(subset):
        coefficients = np.zeros(6)
        coefficients[list(subset)] = np.linalg.lstsq(X[:, subset], y)[0]
        return coefficients

    def compute_loss(coefficients):
        return np.sum((y - X @ coefficients) ** 2) + penalty * np.count_nonzero(coefficients)

    subsets = [subset for size in range(1, 7) for subset in combinations(range(6), size)]
    expected = min(map(fit_subset, subsets), key=compute_loss)
    actual = select_stepwise(X.T @ X, X.T @ y, np.full(6, penalty), initial_indexes=np.array([5]))
    assert actual == pytest.approx(expected)


def test_json_round_trip_preserves_stepwise_model(stepwise_model):
    X = simulate_features(np.random.default_rng(5), 50)
    restored = SteadyUplift.from_json(stepwise_model.to_json())
    assert np.array_equal(restored.predict(X), stepwise_model.predict(X))
    assert restored.contributions(X).equals(stepwise_model.contributions(X))


def test_contributions_sum_to_prediction_and_identify_effect_modifiers(stepwise_model):
    X = simulate_features(np.random.default_rng(5), 500).set_axis(range(1000, 1500))
    contributions = stepwise_model.contributions(X)
    assert contributions.index.equals(X.index)
    assert contributions.sum(axis=1).to_numpy() == pytest.approx(stepwise_model.predict(X))
    assert set(contributions.std().nlargest(4).index) == {"a", "e", "f", "plan"}
    first_row = stepwise_model.contributions(X.head(1))
    assert contributions.head(1).to_numpy() == pytest.approx(first_row.to_numpy())


def test_contributions_match_shapley_definition_for_three_factor_product(stepwise_model):
    estimator = SteadyUplift.from_json(stepwise_model.to_json())
    model = estimator.model_
    factor_by_column = {factor.column: factor for term in model.terms for factor in term.factors}
    columns = (0, 4, 5)
    factors = tuple(factor_by_column[column] for column in columns)
    estimator.model_ = replace(model, terms=[Term(factors)], coefficients=np.array([2.0]))
    X = simulate_features(np.random.default_rng(6), 1)
    codes = model.encode(X)[:, 0]

    expected = dict.fromkeys(columns, 0)
    orders = list(permutations(factors))
    for order in orders:
        values = {factor.column: factor.table @ model.shares[factor.column] for factor in factors}
        for factor in order:
            product_before = np.prod(list(values.values()))
            values[factor.column] = factor.table[codes[factor.column]]
            product_after = np.prod(list(values.values()))
            expected[factor.column] += 2 * (product_after - product_before) / len(orders)
    actual = estimator.contributions(X).iloc[0][["a", "e", "f"]]
    assert actual.tolist() == pytest.approx(list(expected.values()))


def test_contributions_attribute_baseline_term_to_prognostic_features():
    rng = np.random.default_rng(7)
    X, treatment = simulate_design(rng, 20_000)
    retention = 1 / (1 + np.exp(X.a - X.b))
    y = rng.random(20_000) < retention + treatment * 0.4 * (1 - retention)
    model = SteadyUplift().fit(X, y, treatment)
    contributions = model.contributions(X)
    assert contributions.sum(axis=1).to_numpy() == pytest.approx(model.predict(X))
    assert contributions["a"].corr(X.a) > 0.9
    assert contributions["b"].corr(X.b) < -0.9


def test_heavy_tailed_baseline_gives_no_effect():
    rng = np.random.default_rng(1)
    features = pd.DataFrame({"spend": rng.lognormal(4, 1, 2000), "age": rng.uniform(18, 80, 2000)})
    outcome = features["spend"] + rng.normal(0, 10, 2000)
    model = SteadyUplift().fit(features, outcome, rng.random(2000) < 0.5)
    assert np.abs(model.predict(features)).max() < 3  # The average effect's standard error is 0.45.


def test_confounding_with_poor_overlap_gives_constant_effect():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4))
    prognosis = X[:, 0] + X[:, 1] + 0.5 * X[:, 0] * X[:, 2]
    treatment = rng.random(3000) < 1 / (1 + np.exp(-3 * prognosis))
    outcome = 2 * np.sin(prognosis) + prognosis + 0.3 * treatment + rng.normal(0, 0.3, 3000)
    errors = SteadyUplift().fit(X, outcome, treatment).predict(X) - 0.3
    assert np.sqrt(np.mean(errors**2)) < 0.2


def test_noisy_rows_get_little_weight():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2))
    treatment = rng.random(2000) < 0.5
    outcome = treatment + np.where(X[:, 0] > 0.8, 20, 0.2) * rng.normal(size=2000)
    errors = SteadyUplift().fit(X, outcome, treatment).predict(X) - 1
    assert np.sqrt(np.mean(errors**2)) < 0.15  # Unweighted, the standard error would be 0.4.


def test_binary_effects_are_clipped_and_contributions_still_sum():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    treatment = rng.random(3000) < 0.5
    model = SteadyUplift().fit(X, treatment == (X.sum(axis=1) > 0), treatment)
    restored = SteadyUplift.from_json(model.to_json())
    assert (restored.predict(X).min(), restored.predict(X).max()) == (-1, 1)
    assert model.contributions(X).sum(axis=1).to_numpy() == pytest.approx(model.predict(X))


def test_random_state_instance_seeds_estimated_propensity():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 1))
    arguments = (X, rng.random(150), rng.random(150) < 0.5, "estimate")
    first, second = (SteadyUplift(np.random.RandomState(1)).fit(*arguments) for _ in range(2))
    assert SteadyUplift.from_json(first.to_json()).predict(X).tolist() == second.predict(X).tolist()
