"""SteadyUplift with each component removed in turn, against the whole learner.

    python benchmarks/ablation.py binary       # on the evaluation campaigns
    python benchmarks/ablation.py continuous   # on the stress suite's first instances, and IHDP

A ratio above 1 means that the component helps.
"""

import sys
from dataclasses import asdict
from itertools import product

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import gmean

from steadylift.learner import hyperparameters
from steadylift.stats.estimates import estimate_by_jackknife

import campaigns
import stress
from quality import STEADY_UPLIFT, evaluate_campaign, predict_scores

NEGLIGIBLE = 1e-12
DEFAULTS = asdict(hyperparameters.Hyperparameters())


def remove_family(family):
    names = ("main_family_weights", "interaction_family_weights")
    return {name: {**DEFAULTS[name], family: NEGLIGIBLE} for name in names}


BINARY_ABLATIONS = {
    "Surfaces": {"max_surfaces": 0},
    "Products of two": {"max_effect_pairs": 0, "max_residual_pairs": 0},
    "Pairs without a main effect": {"max_pure_interactions": 0},
    "Terms in the baseline": dict.fromkeys(
        ["linear_baseline_prior", "nonlinear_baseline_prior", "effect_scale_prior"], NEGLIGIBLE
    )
    | {"min_baseline_z_squared": 1e9},
    "Integrating out the baseline": {"min_baseline_z_squared": 1e9},
    "Roles shared with the outcome": {"role_odds": (4, 1.35, NEGLIGIBLE, NEGLIGIBLE)},
    "Bumps": remove_family("bump"),
    "Hinges": remove_family("hinge"),
    "Variance weights": {"binary_variance_floor": 1},
}
CONTINUOUS_ABLATIONS = {
    "The stepwise stage": {"min_stepwise_rows": np.inf},
    "The smooth baseline": {"max_smooth_columns": 0},
    "The prior on a constant effect": {"homogeneity_odds_factor": 1},
    "The exponential index": {"has_exponential_index": False},
    "Shrinkage by overlap": {"overlap_penalty": 0},
    "Variance weights": {"continuous_variance_floor": 1},
    "The variation within bins": {"min_within_bin_z_squared": 1e12},
}


def set_hyperparameters(changes):
    for name, value in (DEFAULTS | changes).items():
        object.__setattr__(hyperparameters.TUNING, name, value)  # The instance is frozen.


def measure_campaign(changes, name):
    set_hyperparameters(changes)
    (row,) = evaluate_campaign(name, campaigns.HELD_OUT[name], [STEADY_UPLIFT])
    return row["regret"], row["churn"]


def measure_error(changes, load_case, *case):
    set_hyperparameters(changes)
    pilot, features, cate = load_case(*case)
    return np.sqrt(np.mean((predict_scores(STEADY_UPLIFT, pilot, features) - cate) ** 2))


def format_ratio(losses, reference, average):
    log_ratio = estimate_by_jackknife(
        lambda rows: np.log(average(losses[rows]) / average(reference[rows])), len(losses)
    )
    estimate, low, high = np.exp(list(log_ratio.to_dict().values()))
    return f"{estimate:.3f} ({low:.2f} to {high:.2f})"


def report_ablations(ablations, measure, average):
    """Print a ratio of averages for each array of losses that `measure(changes)` returns."""
    references = measure({})
    for name, changes in ablations.items():
        pairs = zip(measure(changes), references, strict=True)
        ratios = [format_ratio(losses, reference, average) for losses, reference in pairs]
        print(f"{name:36}", *ratios, sep="   ", flush=True)


def measure_binary(changes):
    jobs = (delayed(measure_campaign)(changes, name) for name in campaigns.HELD_OUT)
    return np.transpose(Parallel(-1)(jobs))


def measure_continuous(changes):
    suites = {
        stress.simulate_instance: product(stress.DESIGNS, stress.DEVELOPMENT[:4]),
        campaigns.split_benchmark: product(["IHDP"], campaigns.INSTANCES, [False, True]),
    }
    return [
        np.array(Parallel(-1)(delayed(measure_error)(changes, load_case, *case) for case in cases))
        for load_case, cases in suites.items()
    ]


if __name__ == "__main__":
    if sys.argv[1] == "binary":
        print("Regret, and Jaccard distance")
        report_ablations(BINARY_ABLATIONS, measure_binary, np.mean)
    else:
        print("Error on the stress suite, and on IHDP")
        report_ablations(CONTINUOUS_ABLATIONS, measure_continuous, gmean)
