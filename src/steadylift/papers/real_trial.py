"""Both papers' methods on Hillstrom's randomised trial, evaluated out of sample."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from steadylift.arrays import FloatArray, IntArray
from steadylift.cache import cached
from steadylift.experiment import Experiment
from steadylift.papers.hillstrom import make_email_experiment, make_purchase_experiment
from steadylift.papers.leaves import grow_leaves, select_add_split
from steadylift.papers.local_errors import Simulation, compute_radius_units, simulate_errors
from steadylift.papers.runs import Run, score_split
from steadylift.papers.selection import evaluate_runs
from steadylift.parallel import map_parallel
from steadylift.sampling import FOLD_COUNT, draw_uniform, split_train_test
from steadylift.stats.aipw import compute_aipw_scores
from steadylift.stats.estimates import estimate_cross_fitted_mean
from steadylift.stats.learners import Label, Learner
from steadylift.stats.policy_value import Prices

# The e-mail and outcome of each case. Each e-mail is compared with the control separately,
# because Models 4 to 7 need balanced arms.
CASES = {
    "Men’s, purchases": ("mens", "conversion"),
    "Women’s, purchases": ("womens", "conversion"),
    "Men’s, visits": ("mens", "visit"),
    "Women’s, visits": ("womens", "visit"),
}
# Display labels for the values of `Simulation.error_centre` and `Simulation.error_distance`.
CENTRE_LABELS = {"customer": "Any customer", "best_leaf": "Best leaf", "box": "Bounding box"}
DISTANCE_LABELS = {"customer": "to customers", "leaf_centre": "to centres"}


@dataclass(frozen=True)
class TrialCase:
    """Repeated cross-fitting for one e-mail and outcome. Each repeat tests every customer once."""

    purchases_per_outcome: float
    effects: FloatArray  # Each customer's AIPW score.
    runs: list[Run]  # `FOLD_COUNT` consecutive runs for each repeat.
    test_rows: list[IntArray]  # For each run, the indices of its test customers in `effects`.


@cached
def run_real_trial(
    trial: pd.DataFrame | None, learners: Mapping[Label, Learner], seeds: range, workers: int
) -> dict[str, TrialCase]:
    """Cross-fit paper 1's models for each of `CASES`. If `trial` is None, there are no cases."""
    if trial is None:
        return {}
    cross_fit_case = partial(_cross_fit_case, trial, learners, seeds)
    cases = map_parallel(cross_fit_case, list(CASES.values()), workers, "Real trial")
    return dict(zip(CASES, cases, strict=True))


def _cross_fit_case(
    trial: pd.DataFrame, learners: Mapping[Label, Learner], seeds: range, case: tuple[str, str]
) -> TrialCase:
    email, outcome = case
    experiment = make_email_experiment(trial, email, outcome)
    experiment = experiment.take(np.argsort(experiment.keys))
    runs = []
    test_rows_by_run: list[IntArray] = []
    for seed in seeds:
        folds = experiment.assign_folds(seed)
        for fold in range(FOLD_COUNT):
            test_rows = np.flatnonzero(folds == fold)
            other_rows = np.flatnonzero(folds != fold)
            train, validation = split_train_test(experiment.keys[other_rows], seed, "validation")
            split = (other_rows[train], other_rows[validation], test_rows)
            runs.append(score_split(experiment, learners, seed, split))
            test_rows_by_run.append(test_rows)
    return TrialCase(
        purchases_per_outcome=float(trial["conversion"].sum() / trial[outcome].sum()),
        effects=compute_aipw_scores(experiment, seeds[0]).effect,
        runs=runs,
        test_rows=test_rows_by_run,
    )


def evaluate_procedure(
    cases: Mapping[str, TrialCase], fractions: tuple[float, ...], purchase_prices: Prices
) -> pd.DataFrame:
    """Estimate the profit per 1,000 customers of Algorithm 1's policy, minus each baseline's.

    The baselines target nobody, a random set of the same size, and everyone.
    """
    rows = []
    for name, case in cases.items():
        prices = Prices(purchase_prices.value * case.purchases_per_outcome, purchase_prices.cost)
        policy, random_policy = _build_out_of_fold_policies(case, fractions, prices)
        contact_profit = 1000 * (prices.value * case.effects - prices.cost)
        baselines: dict[str, FloatArray | int] = {
            "nobody": 0,
            "random": random_policy,
            "everyone": 1,
        }
        for baseline_name, baseline in baselines.items():
            gain = estimate_cross_fitted_mean((policy - baseline) * contact_profit)
            rows.append(
                {"case": name, "against": baseline_name, "share": policy.mean(), **gain.to_dict()}
            )
    return pd.DataFrame(rows, columns=["case", "against", "share", "estimate", "low", "high"])


def _build_out_of_fold_policies(
    case: TrialCase, fractions: tuple[float, ...], prices: Prices
) -> tuple[FloatArray, FloatArray]:
    """Return the contact probabilities under each run's winner, and under random targeting.

    Both have shape (n_repeats, n_customers). A run without a winner contacts nobody.
    """
    results = evaluate_runs({"": case.runs}, fractions, prices)
    run_indices = np.arange(len(results)) // len(case.runs[0].models)
    policy = np.zeros((len(case.runs) // FOLD_COUNT, len(case.effects)))
    random_policy = np.zeros_like(policy)
    for run_index, winner in results.set_index(run_indices).query("winner").iterrows():
        run = case.runs[run_index]
        is_targeted = run.select_targets(winner["model"], winner["target_fraction"])
        repeat = run_index // FOLD_COUNT
        test_rows = case.test_rows[run_index]
        policy[repeat, test_rows] = is_targeted
        random_policy[repeat, test_rows] = is_targeted.mean()
    return policy, random_policy


@cached
def run_leaf_checks(
    trial: pd.DataFrame | None, simulation: Simulation, unit: str, seeds: range, workers: int
) -> pd.DataFrame:
    """Compute the failure rates of the classic and add-split methods.

    There is one row per tree (`seed`), error distribution (`law`) and kind of uplift estimate. An
    `honest` estimate uses only customers who were not used to fit the tree or rank its leaves.
    """
    if trial is None:
        return pd.DataFrame(columns=["seed", "honest", "law", "classic", "add_split"])
    compute_rates = partial(
        _compute_failure_rates, make_purchase_experiment(trial), simulation, unit
    )
    return pd.concat(map_parallel(compute_rates, seeds, workers, "Trees"), ignore_index=True)


def _compute_failure_rates(
    experiment: Experiment, simulation: Simulation, unit: str, seed: int
) -> pd.DataFrame:
    is_training = draw_uniform(experiment.keys, seed, "honest half") < 0.5
    in_sample_leaves = grow_leaves(experiment, simulation.min_leaf_size, seed)
    honest_leaves = grow_leaves(
        experiment.take(np.flatnonzero(is_training)),
        simulation.min_leaf_size // 2,
        seed,
        holdout=experiment.take(np.flatnonzero(~is_training)),
    )
    rows = []
    for is_honest, leaves in [(False, in_sample_leaves), (True, honest_leaves)]:
        campaigns = {
            "classic": leaves.leaf == 0,
            "add_split": select_add_split(leaves, simulation.add_split_axis, seed),
        }
        units = {unit: compute_radius_units(leaves)[unit]}
        for centre, distance in product(CENTRE_LABELS, DISTANCE_LABELS):
            variant = replace(simulation, error_centre=centre, error_distance=distance)
            is_failure = simulate_errors(leaves, campaigns, variant, units, seed)["uplift"] < 0
            rows.append(
                {
                    "seed": seed,
                    "honest": is_honest,
                    "best_uplift": leaves.uplift[0],
                    "law": f"{CENTRE_LABELS[centre]}, {DISTANCE_LABELS[distance]}",
                    **is_failure.groupby("method").mean().to_dict(),
                }
            )
    return pd.DataFrame(rows)
