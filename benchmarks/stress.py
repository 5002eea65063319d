"""A stress test of CATE learners: confounding, heavy tails, zeros and irrelevant features.

    python benchmarks/stress.py --development   # the instances that may be tuned on
    python benchmarks/stress.py                 # the held-out instances; saves the book's file

The two halves share the designs, and differ in their seeds, sizes and noise levels. Run
`make peers` first. The peers' predictions are cached.
"""

import argparse
import json
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from steadylift import Experiment

from quality import CONTINUOUS_OUTCOME_LEARNERS, STEADY_UPLIFT, predict_scores, tabulate_cases

TEST_ROW_COUNT = 2_000
OUTPUT_PATH = Path(__file__).parents[1] / "src/steadylift/book/stress.json"


class Instance(NamedTuple):
    seed: int  # Its parity, and that of its half, also select a design's variant.
    row_count: int
    feature_count: int
    noise_std: float


DEVELOPMENT = [
    Instance(0, 1_000, 6, 0.5),
    Instance(1, 2_000, 12, 1.0),
    Instance(2, 1_000, 12, 2.0),
    Instance(3, 2_000, 6, 0.3),
    Instance(200, 500, 6, 0.5),
    Instance(201, 1_000, 12, 1.0),
    Instance(202, 2_000, 6, 2.0),
    Instance(203, 1_000, 8, 0.3),
    Instance(204, 3_000, 12, 0.5),
    Instance(205, 700, 6, 1.0),
    Instance(206, 1_500, 20, 0.5),
    Instance(207, 1_000, 6, 3.0),
    Instance(208, 2_000, 10, 0.25),
    Instance(209, 600, 12, 0.7),
    Instance(210, 1_400, 7, 1.0),
    Instance(211, 2_400, 9, 1.2),
]
HELD_OUT = [
    Instance(100, 800, 10, 0.4),
    Instance(101, 1_500, 6, 1.5),
    Instance(102, 2_500, 8, 0.8),
    Instance(103, 1_200, 15, 0.25),
    Instance(104, 1_800, 7, 1.0),
    Instance(105, 900, 9, 0.6),
    Instance(106, 1_100, 11, 2.5),
    Instance(107, 2_200, 6, 0.35),
]


class Population(NamedTuple):
    features: np.ndarray
    propensity: np.ndarray | float
    control_outcome: np.ndarray
    treated_outcome: np.ndarray
    cate: np.ndarray


def add_noise(rng, instance, X, propensity, baseline, cate, noise=None):
    """Return a population whose outcome is baseline + (T − 0.5) × CATE + noise."""
    if noise is None:
        noise = rng.normal(size=len(X))
    outcome = baseline + instance.noise_std * noise
    cate = np.broadcast_to(cate, len(X))
    return Population(X, propensity, outcome - cate / 2, outcome + cate / 2, cate)


def simulate_setup_a(rng, shape, instance):
    """Nie and Wager (2021), setup A: difficult nuisance functions, and an easy effect."""
    X = rng.random(shape)
    wave = np.sin(np.pi * X[:, 0] * X[:, 1])
    baseline = wave + 2 * (X[:, 2] - 0.5) ** 2 + X[:, 3] + 0.5 * X[:, 4]
    return add_noise(rng, instance, X, wave.clip(0.1, 0.9), baseline, (X[:, 0] + X[:, 1]) / 2)


def simulate_setup_b(rng, shape, instance):
    """Setup B: a randomised trial."""
    X = rng.normal(size=shape)
    baseline = np.maximum(X[:, 0] + X[:, 1], X[:, 2]).clip(0) + (X[:, 3] + X[:, 4]).clip(0)
    return add_noise(rng, instance, X, 0.5, baseline, X[:, 0] + np.logaddexp(0, X[:, 1]))


def simulate_setup_c(rng, shape, instance):
    """Setup C: an easy propensity, a difficult baseline, and a constant effect."""
    X = rng.normal(size=shape)
    baseline = 2 * np.logaddexp(0, X[:, :3].sum(axis=1))
    return add_noise(rng, instance, X, expit(-X[:, 1] - X[:, 2]), baseline, 1.0)


def simulate_setup_d(rng, shape, instance):
    """Setup D: the arms' outcomes are unrelated."""
    X = rng.normal(size=shape)
    treated_mean = X[:, :3].sum(axis=1).clip(0)
    control_mean = (X[:, 3] + X[:, 4]).clip(0)
    propensity = 1 / (1 + np.exp(-X[:, 0]) + np.exp(-X[:, 1]))
    baseline = (treated_mean + control_mean) / 2
    return add_noise(rng, instance, X, propensity, baseline, treated_mean - control_mean)


def simulate_targeted_selection(rng, shape, instance):
    """After Hahn, Murray and Carvalho (2020): the propensity follows the control outcome."""
    X = rng.normal(size=shape)
    X[:, 3] = rng.integers(2, size=len(X))
    X[:, 4] = rng.integers(3, size=len(X))
    level_effect = np.choose(X[:, 4].astype(int), [2, -1, -4])
    if instance.seed % 2:
        control_mean = -6 + level_effect + 6 * np.abs(X[:, 2] - 1)
    else:
        control_mean = 1 + level_effect + X[:, 0] * X[:, 2]
    cate = 1 + 2 * X[:, 1] * X[:, 3] if instance.seed // 2 % 2 else 3.0
    selection = ndtr(3 * control_mean / control_mean.std() - 0.5 * X[:, 0])
    propensity = 0.8 * selection + 0.05 + rng.random(len(X)) / 10
    return add_noise(rng, instance, X, propensity, control_mean + cate / 2, cate)


def simulate_poor_overlap(rng, shape, instance):
    """The propensity is near 0 or 1 for half of the customers, and follows the outcome."""
    X = rng.normal(size=shape)
    prognosis = X[:, 0] + X[:, 1] + 0.5 * X[:, 0] * X[:, 2]
    cate = 0.5 + 0.5 * X[:, 3] if instance.seed % 2 else 0.3
    baseline = 2 * np.sin(prognosis) + prognosis
    return add_noise(rng, instance, X, expit(2.5 * prognosis), baseline, cate)


def simulate_heavy_tails(rng, shape, instance):
    """A trial whose outcome follows a log-normal feature, with Student's t noise."""
    X = rng.normal(size=shape)
    X[:, 0] = np.exp(1.2 * X[:, 0])
    baseline = 3 * X[:, 0] + X[:, 0] * (X[:, 1] > 0) + X[:, 2]
    cate = 0.5 + 0.8 * (X[:, 3] > 0) if instance.seed % 2 else 0.7
    return add_noise(rng, instance, X, 0.5, baseline, cate, rng.standard_t(3, len(X)))


def simulate_zero_inflation(rng, shape, instance):
    """A trial of spending: most customers buy nothing, and the offer raises the rate of buying."""
    X = rng.normal(size=shape)
    log_odds = -1.5 + 0.8 * X[:, 0] - 0.5 * X[:, 1]
    control_rate = expit(log_odds)
    treated_rate = expit(log_odds + 0.3 + 0.8 * (X[:, 2] > 0))
    mean_amount = np.exp(1 + 0.4 * X[:, 3])
    log_std = min(instance.noise_std, 1.2)
    amount = mean_amount * rng.lognormal(-(log_std**2) / 2, log_std, len(X))
    draw = rng.random(len(X))
    cate = (treated_rate - control_rate) * mean_amount
    return Population(X, 0.5, amount * (draw < control_rate), amount * (draw < treated_rate), cate)


def simulate_heteroskedasticity(rng, shape, instance):
    """The noise grows with a feature that affects neither the baseline nor the effect."""
    X = rng.normal(size=shape)
    baseline = X[:, 0] + np.abs(X[:, 1]) + X[:, 2] * X[:, 3]
    cate = np.tanh(X[:, 0]) + 0.5 * (X[:, 3] > 0.5)
    noise = np.exp(0.8 * X[:, 4]) * rng.normal(size=len(X))
    return add_noise(rng, instance, X, expit(0.7 * X[:, 1]), baseline, cate, noise)


def simulate_irrelevant_features(rng, shape, instance):
    """Six features matter, beside 150 or more that do not."""
    X = rng.normal(size=(shape[0], 150 + shape[1]))
    baseline = X[:, 0] + X[:, 1] * X[:, 2] + np.abs(X[:, 3])
    cate = 0.5 + 0.7 * X[:, 4] + (X[:, 5] > 0) * X[:, 0].clip(0)
    return add_noise(rng, instance, X, expit(0.5 * X[:, 0]), baseline, cate)


DESIGNS = {
    "Nie and Wager A": simulate_setup_a,
    "Nie and Wager B": simulate_setup_b,
    "Nie and Wager C": simulate_setup_c,
    "Nie and Wager D": simulate_setup_d,
    "Targeted selection": simulate_targeted_selection,
    "Poor overlap": simulate_poor_overlap,
    "Heavy tails": simulate_heavy_tails,
    "Zero inflation": simulate_zero_inflation,
    "Heteroskedastic noise": simulate_heteroskedasticity,
    "Irrelevant features": simulate_irrelevant_features,
}


def simulate_instance(design, instance):
    """Return a training experiment, and the features and CATE of new customers."""
    rng = np.random.default_rng([instance.seed, list(DESIGNS).index(design)])
    shape = (instance.row_count + TEST_ROW_COUNT, instance.feature_count)
    population = DESIGNS[design](rng, shape, instance)
    treatment = rng.random(shape[0]) < population.propensity
    outcome = np.where(treatment, population.treated_outcome, population.control_outcome)
    features = pd.DataFrame(population.features).add_prefix("x")
    train = slice(instance.row_count)
    test = slice(instance.row_count, None)
    known_propensity = population.propensity if np.ndim(population.propensity) == 0 else None
    pilot = Experiment(
        features[train], treatment[train], outcome[train], propensity=known_propensity
    )
    return pilot, features[test], population.cate[test]


def evaluate_instance(design, instance):
    """Return each learner's root mean squared error of the CATE."""
    pilot, test_features, cate = simulate_instance(design, instance)
    rows = []
    for learner in CONTINUOUS_OUTCOME_LEARNERS:
        error = np.sqrt(np.mean((predict_scores(learner, pilot, test_features) - cate) ** 2))
        rows.append({"design": design, "seed": instance.seed, "learner": learner, "error": error})
    return rows


def summarise_errors(results):
    """Divide SteadyUplift's error by the best peer's in each design, and the median peer's."""
    errors = results.pivot(index=["design", "seed"], columns="learner", values="error")
    geometric_means = np.exp(np.log(errors).groupby("design").mean())
    best_peer = geometric_means.drop(columns=STEADY_UPLIFT).min(axis=1)
    median_peer = errors.drop(columns=STEADY_UPLIFT).median(axis=1)
    return geometric_means.assign(
        ratio_to_best=geometric_means[STEADY_UPLIFT] / best_peer,
        max_ratio_to_median=(errors[STEADY_UPLIFT] / median_peer).groupby("design").max(),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--development", action="store_true")
    parser.add_argument("--workers", type=int, default=-1)
    options = parser.parse_args()
    cases = product(DESIGNS, DEVELOPMENT if options.development else HELD_OUT)
    results = tabulate_cases(evaluate_instance, cases, options.workers)
    print(summarise_errors(results).round(2).to_string())
    if not options.development:
        OUTPUT_PATH.write_text(json.dumps(results.to_dict("records"), indent=1) + "\n")


if __name__ == "__main__":
    main()
