"""SteadyUplift's accuracy, input handling, serialisation and scikit-learn interface."""

import datetime
import json
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from scipy.sparse import csr_matrix
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from steadylift import Experiment, InputError, NoOverlapError, SteadyUplift

from samples import make_campaign_table

FEATURES = ["x", "z", "plan"]


class SimulatedTrial(NamedTuple):
    X: pd.DataFrame
    y: pd.Series
    treatment: np.ndarray
    true_effect: np.ndarray


def simulate_trial(effect, row_count=12_000, propensity=lambda X: 0.5, seed=0):
    """Simulate a binary outcome. `effect` and `propensity` are functions of the features."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.random((row_count, 3)), columns=["x", "z", "noise"])
    X["plan"] = rng.choice(["basic", "plus", "max"], row_count)
    treatment = rng.random(row_count) < propensity(X)
    true_effect = effect(X) + np.zeros(row_count)
    y = rng.random(row_count) < 0.2 + 0.3 * X["z"] + treatment * true_effect
    return SimulatedTrial(X, y, treatment, true_effect)


@pytest.fixture(scope="module")
def pilot():
    return make_campaign_table(0, 3000)


@pytest.fixture(scope="module")
def fitted_model(pilot):
    return SteadyUplift(random_state=0).fit(pilot[FEATURES], pilot["stayed"], pilot["arm"])


@pytest.mark.parametrize(
    "effect",
    [
        pytest.param(lambda X: 0.3 * X.x, id="line"),
        pytest.param(lambda X: 0.25 * (X.x > 0.7), id="step"),
        pytest.param(lambda X: 0.3 * (X.x > 0.5) * (X.plan == "max"), id="product"),
        pytest.param(lambda X: 0.3 * np.exp(-(((X.x - 0.5) / 0.15) ** 2)), id="bump"),
        pytest.param(lambda X: 0.15 * np.sin(7 * (X.x + X.noise)), id="ridge"),
    ],
)
@pytest.mark.parametrize("treated_share", [0.5, 0.8])
def test_predict_recovers_effect_in_outcome_units(effect, treated_share):
    X, y, treatment, true_effect = simulate_trial(
        effect, row_count=25_000, propensity=lambda X: treated_share
    )
    errors = SteadyUplift().fit(X, y, treatment=treatment).predict(X) - true_effect
    assert np.sqrt(np.mean(errors**2)) < 0.45 * true_effect.std()


@pytest.mark.parametrize("seed", range(3))
def test_predict_shrinks_to_average_effect_without_heterogeneity(seed):
    X, y, treatment, _ = simulate_trial(lambda X: 0.1, seed=seed)
    predictions = SteadyUplift().fit(X, y, treatment).predict(X)
    assert predictions.mean() == pytest.approx(0.1, abs=0.025)
    assert predictions.std() < 0.02


def test_predict_scales_with_units_of_continuous_outcome():
    X, has_purchased, treatment, true_effect = simulate_trial(lambda X: 0.25 * (X.x > 0.5))
    spend = has_purchased * np.random.default_rng(1).exponential(80, len(X))
    predictions = SteadyUplift().fit(X, spend, treatment).predict(X)
    assert np.abs(predictions - 80 * true_effect).mean() < 4
    predictions_in_cents = SteadyUplift().fit(X, 100 * spend, treatment).predict(X)
    # Rounding may move a few rows across a cut.
    assert np.abs(predictions_in_cents - 100 * predictions).mean() < 1


def test_fit_separates_step_effect_from_pooled_baseline():
    errors = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.random((6000, 3)))
        treatment = rng.random(6000) < 0.5
        true_effect = 0.25 * (X[0] < 0.375)
        y = rng.random(6000) < 0.5 + treatment * true_effect
        predictions = SteadyUplift().fit(X, y, treatment).predict(X)
        errors.append(np.sqrt(np.mean((predictions - true_effect) ** 2)))
    assert np.mean(errors) < 0.032


@pytest.mark.parametrize("mode", ["known", "estimate", "default"])
def test_fit_adjusts_for_confounding(mode):
    def compute_propensity(X):
        return 0.15 + 0.7 * X.z

    X, y, treatment, true_effect = simulate_trial(
        lambda X: 0.2 * (X.x > 0.5), propensity=compute_propensity
    )
    propensity = {"known": compute_propensity(X), "estimate": "estimate", "default": None}[mode]
    predictions = SteadyUplift().fit(X, y, treatment, propensity=propensity).predict(X)
    assert np.abs(predictions - true_effect).mean() < 0.035


def test_fit_rejects_arms_without_overlap():
    X, y, treatment, _ = simulate_trial(
        lambda X: 0.1, row_count=3000, propensity=lambda X: X.plan == "max"
    )
    with pytest.raises(NoOverlapError):
        SteadyUplift().fit(X, y, treatment)


def test_fit_rejects_propensity_inconsistent_with_treated_count():
    X, y, treatment, _ = simulate_trial(lambda X: 0.1, row_count=3000, propensity=lambda X: 0.9)
    with pytest.raises(InputError, match="about 1,500 of 3,000 customers were treated"):
        SteadyUplift().fit(X, y, treatment, propensity=0.5)


def test_experiment_rejects_reversed_propensity():
    X, y, treatment, _ = simulate_trial(lambda X: 0.1, row_count=3000, propensity=lambda X: X.z)
    with pytest.raises(InputError, match="By the propensity"):
        Experiment(X, treatment, y, propensity=1 - X["z"])


def test_fit_accepts_missing_values_dates_and_unseen_categories():
    X, y, treatment, true_effect = simulate_trial(lambda X: 0.3 * (X.x > 0.7))
    X = X.assign(x=X["x"].mask(X["x"] > 0.7), empty=np.nan, constant="a", name=X.index.astype(str))
    X["joined"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(X["noise"] * 900, "D")
    model = SteadyUplift().fit(X, y, treatment)
    assert model.terms_["term"][0] == "x is missing"
    X_new = X.assign(plan="unseen", z=np.inf)[X.columns[::-1]]
    assert np.corrcoef(model.predict(X_new), true_effect)[0, 1] > 0.95


@pytest.mark.parametrize("outcome", [0, 1, 7.5])
def test_predict_returns_zero_for_constant_outcome(pilot, outcome):
    model = SteadyUplift().fit(pilot[FEATURES], np.full(len(pilot), outcome), pilot["arm"])
    assert model.predict(pilot) == pytest.approx(0)


def test_fit_is_invariant_to_row_order(pilot, fitted_model):
    shuffled = pilot.sample(frac=1, random_state=0)
    refitted = clone(fitted_model).fit(shuffled[FEATURES], shuffled["stayed"], shuffled["arm"])
    assert refitted.to_json() == fitted_model.to_json()


def test_predict_is_independent_of_other_rows(pilot, fitted_model):
    assert np.array_equal(fitted_model.predict(pilot[7:9]), fitted_model.predict(pilot)[7:9])


def test_json_round_trip_preserves_predictions(pilot, fitted_model):
    restored = SteadyUplift.from_json(fitted_model.to_json())
    assert np.array_equal(restored.predict(pilot), fitted_model.predict(pilot))


@pytest.mark.parametrize(
    ("text", "message"), [(json.dumps({"format_version": 99}), "format 99"), ("[]", "not a saved")]
)
def test_from_json_rejects_unknown_format(text, message):
    with pytest.raises(InputError, match=message):
        SteadyUplift.from_json(text)


def test_input_errors_name_the_cause(pilot, fitted_model):
    with pytest.raises(InputError, match=r"lacks the features \['plan'\]"):
        fitted_model.predict(pilot[["x", "z"]])
    with pytest.raises(InputError, match="only 0 and 1"):
        SteadyUplift().fit(pilot[FEATURES], pilot["stayed"], treatment=pilot["plan"])
    with pytest.raises(InputError, match="0 controls"):
        SteadyUplift().fit(pilot[FEATURES], pilot["stayed"], treatment=np.ones(len(pilot)))


def convert_to_timestamps(days):
    return pd.Timestamp(0) + pd.to_timedelta(days, "D")


DAY_CONVERTERS = {
    "decimal": lambda days: days.map(lambda day: Decimal(day) / 4),
    "duration": lambda days: pd.to_timedelta(days, "D"),
    "timedelta": lambda days: days.map(datetime.timedelta).astype(object),
    "date": lambda days: days.map(lambda day: datetime.date(2020, 1, 1) + datetime.timedelta(day)),
    "ISO date": lambda days: convert_to_timestamps(days).astype(str),
    "Arrow": lambda days: convert_to_timestamps(days).astype("date32[pyarrow]"),
    "text": lambda days: days.map("{:,.2f} EUR".format),
    "objects": lambda days: days.astype(object).mask(days == 7, None),
}


@pytest.mark.parametrize("convert_days", DAY_CONVERTERS.values(), ids=DAY_CONVERTERS)
def test_fit_parses_numeric_feature_in_any_representation(pilot, convert_days):
    X = pilot[FEATURES].assign(x=convert_days((pilot["x"] * 5000).astype(int)))
    model = SteadyUplift().fit(X, pilot["stayed"], pilot["arm"])
    assert np.corrcoef(model.predict(X), pilot["effect"])[0, 1] > 0.9
    assert model.predict(X[:3]) == pytest.approx(model.predict(X)[:3])


def test_polars_columns_are_matched_by_name(pilot, fitted_model):
    expected = fitted_model.predict(pilot)
    assert fitted_model.predict(pl.from_pandas(pilot[FEATURES[::-1]])) == pytest.approx(expected)
    refitted = SteadyUplift(0).fit(pl.from_pandas(pilot[FEATURES]), pilot["stayed"], pilot["arm"])
    assert refitted.to_json() == fitted_model.to_json()


def test_fit_accepts_dense_and_sparse_arrays(pilot):
    train = pilot.sample(frac=0.8, random_state=0)  # A shuffled index, as from `train_test_split`.
    X = train[["x", "z"]].to_numpy()
    dense_model = SteadyUplift().fit(X, train["stayed"], train["arm"])
    sparse_model = SteadyUplift().fit(csr_matrix(X), train["stayed"], train["arm"])
    assert sparse_model.predict(csr_matrix(X)) == pytest.approx(dense_model.predict(X))
    with pytest.raises(InputError, match="has 3 features, but SteadyUplift is expecting 2"):
        dense_model.predict(np.c_[X[:, 1], X])
    with pytest.raises(InputError, match="different indexes"):
        SteadyUplift().fit(X, train["stayed"], train["arm"].sort_index())


def test_score_difference_matches_difference_in_true_error():
    train = make_campaign_table(0, 4000)
    test = make_campaign_table(1, 40_000)
    features = ["x", "z"]
    models = [
        SteadyUplift().fit(train[features], y, train["arm"])
        for y in (train["stayed"], ~train["stayed"])
    ]
    scores = [model.score(test[features], test["stayed"], test["arm"]) for model in models]
    errors = [np.mean((model.predict(test) - test["effect"]) ** 2) for model in models]
    assert scores[0] - scores[1] == pytest.approx(errors[1] - errors[0], rel=0.06)


def test_estimator_follows_sklearn_conventions(pilot):
    assert SteadyUplift(random_state=3).get_params() == {"random_state": 3}
    with pytest.raises(NotFittedError):
        SteadyUplift().predict(pilot)
    pipeline = make_pipeline(StandardScaler(), SteadyUplift())
    pipeline.fit(pilot[["x", "z"]], pilot["stayed"], steadyuplift__treatment=pilot["arm"])
    assert np.corrcoef(pipeline.predict(pilot[["x", "z"]]), pilot["effect"])[0, 1] > 0.9


def test_grid_search_selects_by_score_with_metadata_routing():
    pilot = make_campaign_table(0, 4000)
    column_selector = FunctionTransformer(lambda X, name: X[[name]])
    grid = {"functiontransformer__kw_args": [{"name": name} for name in ("z", "x", "plan")]}
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(make_pipeline(column_selector, SteadyUplift()), grid, cv=2)
        search.fit(pilot[FEATURES], pilot["stayed"], treatment=pilot["arm"])
    assert search.best_index_ == 1


class AlternatingTreatmentUplift(SteadyUplift):
    """Supplies an alternating treatment, since scikit-learn's checks pass none."""

    def fit(self, X, y):
        row_count = X.shape[0] if hasattr(X, "shape") else len(np.asarray(X))
        return super().fit(X, y, np.arange(row_count) % 2, check_input=False)

    def score(self, X, y):
        return super().score(X, y, np.arange(len(y)) % 2)


def test_estimator_passes_sklearn_checks():
    results = check_estimator(AlternatingTreatmentUplift(), on_fail=None, on_skip=None)
    failed_checks = {result["check_name"] for result in results if result["status"] == "failed"}
    assert failed_checks == {"check_fit1d"}  # A single feature may be passed as a 1-D array.
    assert len(results) > 30
