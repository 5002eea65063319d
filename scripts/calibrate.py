"""Calibrate the parameters that the papers omit against a few published numbers.

    python scripts/calibrate.py [reading | generator | split]...

Each step takes a few minutes, and prints the values in `papers/specifications.py`, `regimes.py` or
`leaves.py`. The seeds are disjoint from the book's. The scorecard marks every target as fitted.
"""

import sys
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from scipy.stats import qmc

from steadylift import Settings
from steadylift.book.published import get_published_panel, get_published_table
from steadylift.book.scorecard import GENERATOR_TARGETS
from steadylift.io.hillstrom import load_hillstrom
from steadylift.papers.hillstrom import make_purchase_experiment
from steadylift.papers.leaves import grow_leaves, select_campaigns
from steadylift.papers.runs import score_runs
from steadylift.papers.specifications import RECONSTRUCTED, Y_STAR_FEATURES
from steadylift.papers.study import paper_learners, paper_regimes, summarise_runs
from steadylift.parallel import map_parallel
from steadylift.stats.policy_value import Prices

SETTINGS = Settings()
SEEDS = range(1_000, 1_100)
FEATURE_GROUPS = {  # The groups of variables in paper 1's Table 2.
    "key": ("internet_service", "payment_method", "monthly_charges", "online_security"),
    "household": ("gender", "senior_citizen", "partner", "dependents"),
    "services": Y_STAR_FEATURES[:9],
    "billing": ("paperless_billing", "payment_method"),
    "spending": Y_STAR_FEATURES[9:],
}
# Approximate standard errors of a published mean over 50 runs.
PANEL_A_STANDARD_ERRORS = {"mean_ir": 100, "target_jaccard": 0.02}
PANEL_B_STANDARD_ERRORS = {
    "mean_ir": 900,
    "target_fraction": 0.005,
    "mean_qini": 0.01,
    "uplift_at_10": 0.01,
    "target_jaccard": 0.03,
}
# The finite-difference step is large, because a small one changes few binary outcomes.
JACOBIAN_STEP = 0.15


def compute_panel(regime_name, regime, learners):
    runs = {regime_name: score_runs(regime, learners, SEEDS, workers=0)}
    study = summarise_runs(runs, SETTINGS.fractions, SETTINGS.build(Prices), RECONSTRUCTED)
    return study.summary(regime_name)


def calibrate_specification():
    """Rank the sets of feature groups for Models 5 and 6 by their chi-squared on Panel B alone."""
    regime = paper_regimes(SETTINGS, RECONSTRUCTED)["proxy"]
    models = paper_learners(SETTINGS)
    published = get_published_panel("proxy")
    standard_errors = pd.Series(PANEL_B_STANDARD_ERRORS)
    chi_squared = {}
    for group_count in range(1, len(FEATURE_GROUPS) + 1):
        for groups in combinations(FEATURE_GROUPS, group_count):
            features = tuple(feature for group in groups for feature in FEATURE_GROUPS[group])
            learners = {model: replace(models[model], features=features) for model in (5, 6)}
            errors = compute_panel("proxy", regime, learners) - published
            residuals = errors[standard_errors.index].dropna() / standard_errors
            chi_squared[" + ".join(groups)] = (residuals**2).sum(axis=None)
    print(pd.Series(chi_squared).nsmallest(8).round(1).to_string())


def calibrate_generator():
    """Fit the baseline's shift and slope and three thresholds by penalised least squares.

    The prior is centred on Telco's own baseline, and on thresholds of one standard deviation.
    """
    prior_mean = np.array([0, 1, 1, 1, 1.0])
    prior_std = np.array([1, 0.5, 1, 1, 1])
    default_regime = paper_regimes(SETTINGS, RECONSTRUCTED)["semisynthetic"]
    models = paper_learners(SETTINGS, RECONSTRUCTED)
    published = get_published_panel("semisynthetic")
    targets = [
        (int(model), metric)
        for metric, target_models in GENERATOR_TARGETS.items()
        for model in target_models
    ]
    learners = {model: models[model] for model, _ in targets}

    def compute_residuals(coefficients):
        shift, slope, *thresholds = coefficients
        regime = replace(
            default_regime, baseline_shift=shift, baseline_slope=slope, thresholds=tuple(thresholds)
        )
        panel = compute_panel("semisynthetic", regime, learners)
        residuals = [
            (panel.loc[model, metric] - published.loc[model, metric])
            / PANEL_A_STANDARD_ERRORS[metric]
            for model, metric in targets
        ]
        return np.r_[residuals, (coefficients - prior_mean) / prior_std]

    def compute_jacobian(coefficients):
        differences = [
            compute_residuals(coefficients + step) - compute_residuals(coefficients - step)
            for step in JACOBIAN_STEP * np.eye(len(coefficients))
        ]
        return np.transpose(differences) / (2 * JACOBIAN_STEP)

    # The loss has several local minima, so start from the best point of a Sobol sample.
    sobol_points = qmc.Sobol(len(prior_mean), scramble=False).random(64)
    candidates = prior_mean + prior_std * (3 * sobol_points - 1.5)
    initial = min(candidates, key=lambda candidate: np.sum(compute_residuals(candidate) ** 2))
    fit = least_squares(compute_residuals, initial, compute_jacobian, max_nfev=8)
    print("Shift, slope and thresholds:", fit.x.round(2), "Misfit:", fit.fun.round(1))


def summarise_tree(experiment, seed):
    """Return the size of each campaign, and the number of leaves with a positive uplift."""
    leaves = grow_leaves(experiment, SETTINGS.min_leaf_size, seed)
    sizes = {name: mask.sum() for name, mask in select_campaigns(leaves, "centres", 0).items()}
    return sizes | {"positive_leaves": np.sum(leaves.uplift > 0)}


def calibrate_split():
    """Find the split, among 1,000, whose tree is nearest to paper 2's. No error is simulated."""
    job = partial(summarise_tree, make_purchase_experiment(load_hillstrom()))
    trees = pd.DataFrame(map_parallel(job, range(1_000), 0, "Splits"))
    leaf_count = get_published_table("Paper 2, text")["positive_leaves"].item()
    published_sizes = get_published_table("Paper 2, Table 2").loc["0", "campaign_size"]
    candidates = trees[trees["positive_leaves"] == leaf_count].drop(columns="positive_leaves")
    distance = (candidates - published_sizes).abs().sum(axis=1)
    print(
        f"{len(candidates)} trees have {leaf_count:.0f} positive leaves.",
        "The nearest in its sizes is",
    )
    print(candidates.loc[[distance.idxmin()]].rename_axis("seed"))


STEPS = {
    "reading": calibrate_specification,
    "generator": calibrate_generator,
    "split": calibrate_split,
}

if __name__ == "__main__":
    for step_name in sys.argv[1:] or STEPS:
        STEPS[step_name]()
