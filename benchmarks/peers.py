"""The peer CATE learners, each tuned by cross-validation as an expert user would tune it.

Their libraries need an older Python (`make peers`), so `run_peer` starts this file as a subprocess
in that environment, and it imports nothing from the package. Each learner takes the features `X`,
outcomes `y`, treatments `t`, propensities and new features `X_new`, and returns scores for `X_new`.
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

PYTHON_PATH = Path(__file__).resolve().parents[1] / ".venv-peers/bin/python"
TREE_COUNT = 200
MIN_LARGE_SAMPLE_SIZE = 5_000  # From this row count up, tuning tries larger leaves.

if __name__ == "__main__":
    import lightgbm
    from causalml.inference.tree import UpliftRandomForestClassifier
    from econml.dml import NonParamDML
    from econml.dr import DRLearner
    from econml.grf import CausalForest
    from econml.metalearners import XLearner
    from econml.validate import DRTester
    from sklearn.linear_model import LassoCV, LogisticRegression, Ridge, RidgeCV
    from sklearn.model_selection import KFold, cross_val_predict
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from stochtree import BCFModel


class PeerResult(NamedTuple):
    output: np.ndarray
    seconds: float  # Excludes imports.


class OutcomeFit(NamedTuple):
    model: Any
    out_of_fold_predictions: np.ndarray


def run_peer(name, *arrays, **options):
    """Call `FUNCTIONS[name]` in the peers' environment."""
    server = _start_server()
    with tempfile.TemporaryDirectory() as directory:
        np.savez(f"{directory}/arrays.npz", *arrays)
        print(json.dumps([directory, name, options]), file=server.stdin, flush=True)
        seconds = float(server.stdout.readline())
        return PeerResult(np.load(f"{directory}/result.npy"), seconds)


@cache
def _start_server():
    command = [PYTHON_PATH, "-W", "ignore", __file__]
    return subprocess.Popen(command, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def list_versions():
    return [f"{library} {version(library)}" for library in ("econml", "lightgbm", "stochtree")]


def fit_boosted_trees(X, y):
    """Fit LightGBM, choosing the tree size and the number of trees by cross-validation."""
    folds = list(KFold(3, shuffle=True, random_state=0).split(X))
    grid = [(3, 20), (8, 10)] if len(y) < MIN_LARGE_SAMPLE_SIZE else [(3, 100), (8, 50)]
    candidates = []
    for leaf_count, min_leaf_size in grid:
        options = {
            "num_leaves": leaf_count,
            "min_data_in_leaf": min_leaf_size,
            "learning_rate": 0.06,
            "objective": "l2",
            "verbose": -1,
            "num_threads": 1,
            "seed": 0,
        }
        cv_results = lightgbm.cv(
            options,
            lightgbm.Dataset(X, y),
            num_boost_round=1_000,
            folds=folds,
            callbacks=[lightgbm.early_stopping(25, verbose=False)],
            return_cvbooster=True,
        )
        candidates.append((cv_results["valid l2-mean"][-1], options, cv_results["cvbooster"]))
    _, options, cv_booster = min(candidates, key=lambda candidate: candidate[0])
    predictions = np.empty(len(y))
    for booster, (_, rows) in zip(cv_booster.boosters, folds, strict=True):
        predictions[rows] = booster.predict(X[rows], num_iteration=cv_booster.best_iteration)
    model = lightgbm.train(options, lightgbm.Dataset(X, y), cv_booster.best_iteration)
    return OutcomeFit(model, predictions)


def fit_outcome_model(X, y):
    """Fit boosted trees and a ridge regression, and keep the lower out-of-fold squared error."""
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-1, 5, 13)))
    ridge_predictions = cross_val_predict(ridge, X, y, cv=KFold(3, shuffle=True, random_state=0))
    fits = [fit_boosted_trees(X, y), OutcomeFit(ridge.fit(X, y), ridge_predictions)]
    return min(fits, key=lambda fit: np.mean((y - fit.out_of_fold_predictions) ** 2))


def predict_x_learner(X, y, t, propensity, X_new):
    """X-learner (Künzel et al. 2019). Each arm's CATE is weighted by the other arm's share."""
    is_control = t == 0
    is_treated = t == 1
    control_model = fit_outcome_model(X[is_control], y[is_control]).model
    treated_model = fit_outcome_model(X[is_treated], y[is_treated]).model
    imputed_effect = np.where(t, y - control_model.predict(X), treated_model.predict(X) - y)
    control_cate = fit_outcome_model(X[is_control], imputed_effect[is_control]).model.predict(X_new)
    treated_cate = fit_outcome_model(X[is_treated], imputed_effect[is_treated]).model.predict(X_new)
    return t.mean() * control_cate + (1 - t.mean()) * treated_cate


def predict_lasso_r_learner(X, y, t, propensity, X_new):
    """R-learner (Nie and Wager 2021) with a lasso.

    The basis has a linear term and steps at the quintiles, for each feature and for the baseline.
    """
    model, baseline = fit_outcome_model(X, y)
    X_all = np.r_[np.c_[X, model.predict(X)], np.c_[X_new, model.predict(X_new)]]
    steps = [
        column > threshold
        for column in X_all.T
        for threshold in np.unique(np.quantile(column, [0.2, 0.4, 0.6, 0.8]))
    ]
    basis = StandardScaler().fit_transform(np.c_[X_all, np.transpose(steps)])
    treatment_residual = t - propensity
    outcome_residual = y - baseline
    ate = treatment_residual @ outcome_residual / (treatment_residual @ treatment_residual)
    lasso = LassoCV(alphas=25, eps=0.01, cv=5, tol=1e-3, fit_intercept=False)
    lasso.fit(
        basis[: len(X)] * treatment_residual[:, None], outcome_residual - treatment_residual * ate
    )
    return ate + lasso.predict(basis[len(X) :])


def predict_causal_forest(X, y, t, propensity, X_new, tree_count=TREE_COUNT, n_jobs=1, tune=True):
    """Causal forest on a locally centred outcome, with the leaf size chosen by out-of-bag R-loss.

    With `tune=False`, the outcome is centred on its mean and the leaf size is fixed.
    """
    treatment_residual = t - propensity

    def fit_forest(outcome_residual, min_leaf_size):
        forest = CausalForest(
            tree_count, min_samples_leaf=min_leaf_size, random_state=0, n_jobs=n_jobs
        )
        forest.fit(X, treatment_residual, outcome_residual)
        return forest

    if not tune:
        return fit_forest(y - y.mean(), min_leaf_size=50).predict(X_new).ravel()

    outcome_residual = y - fit_outcome_model(X, y).out_of_fold_predictions

    def compute_r_loss(forest):
        return np.mean((outcome_residual - treatment_residual * forest.oob_predict(X).ravel()) ** 2)

    leaf_sizes = [5, 25] if len(y) < MIN_LARGE_SAMPLE_SIZE else [50, 200]
    forests = (fit_forest(outcome_residual, leaf_size) for leaf_size in leaf_sizes)
    return min(forests, key=compute_r_loss).predict(X_new).ravel()


def predict_bayesian_causal_forest(X, y, t, propensity, X_new):
    """Bayesian causal forest (Hahn, Murray and Carvalho 2020). Its priors replace tuning."""
    model = BCFModel()
    options = {"random_seed": 0, "num_threads": 1}
    model.sample(X, t * 1.0, y * 1.0, propensity, num_gfr=10, num_mcmc=200, general_params=options)
    new_treatment = np.ones(len(X_new))
    new_propensity = np.full(len(X_new), t.mean())
    return model.predict(X_new, new_treatment, new_propensity, type="mean", terms="cate")


def predict_risk(X, y, t, propensity, X_new):
    """Return the negated predicted control outcome. This is a ranking, not a CATE estimate."""
    return -fit_outcome_model(X[t == 0], y[t == 0]).model.predict(X_new)


def predict_uplift_forest(X, y, t, propensity, X_new, tree_count=TREE_COUNT // 2, n_jobs=1):
    """causalml's uplift random forest. It is used only for timing."""
    forest = UpliftRandomForestClassifier(
        control_name="0",
        n_estimators=tree_count,
        max_features=max(3, X.shape[1] // 3),
        max_depth=6,
        min_samples_leaf=100,
        min_samples_treatment=20,
        evaluationFunction="ED",
        random_state=0,
        n_jobs=n_jobs,
    )
    forest.fit(X=X, treatment=t.astype(str), y=y)
    return forest.predict(X_new).ravel()


def predict_econml_meta_learner(X, y, t, penalties, learner):
    """EconML's X-, R- or DR-learner on tuned ridge regressions. `X` must be standardised."""
    ridge = RidgeCV(penalties)
    logistic = LogisticRegression()
    if learner == "X-learner":
        model = XLearner(models=ridge, propensity_model=logistic)
    elif learner == "R-learner":
        options = {"discrete_treatment": True, "cv": 3, "random_state": 0}
        model = NonParamDML(model_y=ridge, model_t=logistic, model_final=ridge, **options)
    else:
        options = {"model_final": ridge, "cv": 3, "random_state": 0}
        model = DRLearner(model_regression=ridge, model_propensity=logistic, **options)
    model.fit(y, t, X=X)
    return model.effect(X)


class FixedScores:
    """A fitted CATE model whose predictions are the last column of its features."""

    def effect(self, X, T0, T1):
        return X[:, -1]


def evaluate_with_dr_tester(X, y, t, scores):
    """Return the AUTOC, Qini and calibration slope from EconML's `DRTester`, with its defaults."""
    X = np.column_stack([X, scores])
    tester = DRTester(
        model_regression=Ridge(), model_propensity=LogisticRegression(), cate=FixedScores()
    )
    # It takes its thresholds from a training set, for which a small one is enough.
    train = slice(5_000)
    tester.fit_nuisance(X, t, y, X[train], t[train], y[train])
    results = tester.evaluate_all(X, X[train])
    return [results.toc.params[0], results.qini.params[0], results.blp.params[0]]


FUNCTIONS = {
    "dr_tester": evaluate_with_dr_tester,
    "econml_meta_learner": predict_econml_meta_learner,
    "versions": list_versions,
    "x_learner": predict_x_learner,
    "lasso_r_learner": predict_lasso_r_learner,
    "causal_forest": predict_causal_forest,
    "bayesian_causal_forest": predict_bayesian_causal_forest,
    "risk_list": predict_risk,
    "uplift_forest": predict_uplift_forest,
}


def handle_requests():
    """Answer each request line from `run_peer` with the elapsed seconds, on standard output."""
    for line in sys.stdin:
        directory, name, options = json.loads(line)
        arrays = list(np.load(f"{directory}/arrays.npz").values())
        start = time.perf_counter()
        with redirect_stdout(sys.stderr):
            np.save(f"{directory}/result.npy", FUNCTIONS[name](*arrays, **options))
        print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    handle_requests()
