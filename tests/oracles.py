"""Naive reference implementations of both papers, used as test oracles and as speed baselines.

They share only the random draws with the package: the splits, the tie-breakers and the experiments.
"""

import math
from fractions import Fraction
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from steadylift.sampling import draw_uniform, split_train_validation_test


def make_logistic(tolerance=1e-10, penalty=1.0):
    model = LogisticRegression(alpha=penalty, solver="newton-cholesky", tol=tolerance)
    return make_pipeline(StandardScaler(), model)


def fit_discriminant(X, label, weights):
    """Fit weighted linear discriminant analysis, and return its `predict_proba`.

    The discriminant has the direction of weighted least squares. Its scale follows from the class
    means and the pooled variance of the fitted values.
    """
    if np.ptp(weights) == 0:
        return LinearDiscriminantAnalysis().fit(X, label).predict_proba
    regression = LinearRegression().fit(X, label, weights)
    fitted = regression.predict(X)
    negative_mean = np.average(fitted[~label], weights=weights[~label])
    positive_mean = np.average(fitted[label], weights=weights[label])
    residuals = fitted - np.where(label, positive_mean, negative_mean)
    slope = (positive_mean - negative_mean) / np.average(residuals**2, weights=weights)
    midpoint = (negative_mean + positive_mean) / 2
    prior_log_odds = np.log(weights[label].sum() / weights[~label].sum())

    def predict_proba(X_new):
        log_odds = slope * (regression.predict(X_new) - midpoint) + prior_log_odds
        return np.c_[expit(-log_odds), expit(log_odds)]

    return predict_proba


def compute_model_scores(X, y, t, new, seed, tolerance=1e-10, propensity=None):
    """Fit Paper 1's seven models, and return their out-of-sample scores by model number."""

    def fit_predict(features, label, **fit_options):
        return make_logistic(tolerance).fit(features, label, **fit_options).predict_proba(new)[:, 1]

    if propensity is None:
        propensity = t.mean()
    weights = np.where(t, 2 - 2 * propensity, 2 * propensity)
    weight_option = {"logisticregression__sample_weight": weights}

    s_learner = make_logistic(tolerance).fit(np.c_[X, t], y)
    treated_response = s_learner.predict_proba(np.c_[new, np.ones(len(new))])[:, 1]
    control_response = s_learner.predict_proba(np.c_[new, np.zeros(len(new))])[:, 1]

    quadrant = np.where(t, np.where(y, "TR", "TN"), np.where(y, "CR", "CN"))
    quadrant_model = make_logistic(tolerance).fit(X, quadrant, **weight_option)
    quadrant_probability = dict(
        zip(quadrant_model.classes_, quadrant_model.predict_proba(new).T, strict=True)
    )

    transformed_outcome = (t & y) | (~t & ~y)
    tree = DecisionTreeClassifier(max_depth=4, min_samples_leaf=50, random_state=seed)
    return {
        1: fit_predict(X, t & y),
        2: fit_predict(X[t], y[t]) - fit_predict(X[~t], y[~t]),
        3: treated_response - control_response,
        4: 2 * (quadrant_probability["TR"] + quadrant_probability["CN"]) - 1,
        5: 2 * fit_predict(X, transformed_outcome, **weight_option) - 1,
        6: 2 * fit_discriminant(X, transformed_outcome, weights)(new)[:, 1] - 1,
        7: 2 * tree.fit(X, transformed_outcome, weights).predict_proba(new)[:, 1] - 1,
    }


def encode_features(features, train):
    """Impute numeric columns with the training median, and one-hot encode the others."""
    columns = []
    for _, values in features.items():
        if values.dtype.kind in "if":
            columns.append(values.fillna(values.iloc[train].median()))
        else:
            columns.append(pd.get_dummies(values, drop_first=values.nunique() == 2))
    return pd.concat(columns, axis=1).to_numpy(dtype=float)


def compute_qini(t, y, propensity=0.5):
    """Compute the Qini coefficient from the curve's definition, for rows in rank order."""
    treated_weights = t / propensity
    control_weights = ~t / (1 - propensity)
    treated_count = np.cumsum(treated_weights)
    control_count = np.cumsum(control_weights)

    # The curve is defined once both arms have a row.
    rows = np.flatnonzero(treated_count * control_count)
    treated_responses = np.cumsum(treated_weights * y)[rows]
    control_responses = np.cumsum(control_weights * y)[rows]
    expected_responses = control_responses * treated_count[rows] / control_count[rows]
    curve = (treated_responses - expected_responses) / treated_count[-1]
    area = np.trapezoid([0, *curve], [0, *(rows + 1) / len(t)])

    step_up = treated_weights @ y / treated_count[-1] / (t & y).sum()
    step_down = control_weights @ y / control_count[-1] / (~t & y).sum()
    perfect_curve = np.cumsum(np.sort((t & y) * step_up - (~t & y) * step_down)[::-1])
    perfect_area = np.trapezoid([0, *perfect_curve], dx=1 / len(t))

    random_area = curve[-1] / 2
    return (area - random_area) / (perfect_area - random_area)


def compute_revenue(experiment, rows, propensity, value, cost):
    """Compute the incremental revenue of `rows`, from the true effect if known, or else by IPW."""
    if experiment.true_effect is not None:
        return value * experiment.true_effect[rows].sum() - cost * len(rows)
    treated = experiment.treatment[rows]
    outcome = experiment.outcome[rows]
    row_propensity = propensity[rows]
    if treated.all() or not treated.any():
        return math.nan
    treated_mean = np.average(outcome[treated], weights=1 / row_propensity[treated])
    control_mean = np.average(outcome[~treated], weights=1 / (1 - row_propensity[~treated]))
    return (value * (treated_mean - control_mean) - cost) * len(rows)


def select_top_fraction(ranked, fraction):
    """Return the top `fraction` of `ranked`, rounding the count up in exact arithmetic."""
    return ranked[: math.ceil(Fraction(str(fraction)) * len(ranked))]


def choose_fraction(revenues, ranked):
    """Among the fractions within 5% of the highest revenue, maximise revenue per contact."""
    defined = {fraction: total for fraction, total in revenues.items() if not math.isnan(total)}
    if not defined:
        return next(iter(revenues))
    best = max(defined, key=defined.get)
    if defined[best] <= 0:
        return best
    near_best = [fraction for fraction in defined if defined[fraction] >= 0.95 * defined[best]]
    return max(
        near_best,
        key=lambda fraction: defined[fraction] / len(select_top_fraction(ranked, fraction)),
    )


def evaluate_split(experiment, seed, settings, tolerance):
    """Yield each model's results on the train-validation-test split of `seed`."""
    train, validation, test = split_train_validation_test(experiment.keys, seed)
    X = encode_features(experiment.features, train)
    t = experiment.treatment
    y = experiment.outcome
    tie_breaker = draw_uniform(experiment.keys, seed, "ties")
    propensity = experiment.propensity
    if experiment.true_effect is None:
        fit_rows = np.r_[train, validation]
        propensity_model = make_logistic(tolerance).fit(X[fit_rows], t[fit_rows])
        propensity = propensity_model.predict_proba(X)[:, 1].clip(0.05, 0.95)

    def rank_rows(rows, score):
        return rows[np.lexsort((tie_breaker[rows], -score[rows]))]

    def evaluate_targets(rows):
        return compute_revenue(experiment, rows, propensity, settings.value, settings.cost)

    scores = compute_model_scores(
        X[train], y[train], t[train], X, seed, tolerance, propensity[train]
    )
    for model, score in scores.items():
        ranked_validation = rank_rows(validation, score)
        ranked_test = rank_rows(test, score)
        revenues = {
            fraction: evaluate_targets(select_top_fraction(ranked_validation, fraction))
            for fraction in settings.fractions
        }
        target_fraction = choose_fraction(revenues, ranked_validation)
        targeted = select_top_fraction(ranked_test, target_fraction)
        yield {
            "model": model,
            "target_fraction": target_fraction,
            "validation_ir": revenues[target_fraction],
            "test_ir": evaluate_targets(targeted),
            "qini": compute_qini(t[ranked_test], y[ranked_test], propensity[ranked_test]),
            "tested": set(test.tolist()),
            "listed": set(targeted.tolist()),
            "persuadable": {row for row in targeted.tolist() if model == 1 or score[row] > 0},
        }


def compute_pairwise_overlap(tested, listed):
    """Return the mean Jaccard index and agreement of target sets, over all pairs of runs."""
    jaccards = []
    agreements = []
    for i, j in combinations(range(len(tested)), 2):
        shared = tested[i] & tested[j]
        targets_i = listed[i] & shared
        targets_j = listed[j] & shared
        agreements.append(1 - len(targets_i ^ targets_j) / len(shared))
        if targets_i | targets_j:
            jaccards.append(len(targets_i & targets_j) / len(targets_i | targets_j))
    mean_jaccard = np.mean(jaccards) if jaccards else math.nan
    return mean_jaccard, np.mean(agreements)


def run_reference_study(regimes, settings, tolerance=1e-10):
    """Run Paper 1's study, and return its table of runs and its stability table."""
    records = []
    for regime, make_experiment in regimes.items():
        for seed in range(settings.seed, settings.seed + settings.n_seeds):
            for result in evaluate_split(make_experiment(seed), seed, settings, tolerance):
                records.append({"regime": regime, "seed": seed} | result)
    runs = pd.DataFrame(records)

    stability = []
    for _, model_runs in runs.groupby(["regime", "model"], sort=False):
        tested = list(model_runs["tested"])
        target_jaccard, target_agreement = compute_pairwise_overlap(
            tested, list(model_runs["listed"])
        )
        persuadable_jaccard, _ = compute_pairwise_overlap(tested, list(model_runs["persuadable"]))
        stability.append((target_jaccard, persuadable_jaccard, target_agreement))
    columns = ["target_jaccard", "persuadable_jaccard", "target_agreement"]
    return runs, pd.DataFrame(stability, columns=columns)


def simulate_reference_errors(points, uplift, campaigns, centres, radii):
    """Run Paper 2's local-error simulation, looping over radii, centres and campaigns."""
    result = np.empty((len(radii), len(centres), len(campaigns)))
    members = [(points[selected], uplift[selected]) for selected in campaigns]
    for i, radius in enumerate(radii):
        for j, centre in enumerate(centres):
            for k, (member_points, member_uplift) in enumerate(members):
                distance = np.linalg.norm(member_points - centre, axis=1)
                is_affected = (distance <= radius) & (radius > 0)
                realised = member_uplift.copy()
                realised[is_affected] *= 1 - 2 * np.cos(
                    np.pi * distance[is_affected] / (2 * radius)
                )
                result[i, j, k] = realised.mean()
    return result
