"""Paper 1, section 3.3 and Algorithm 1, lines 7 to 15: revenue, target fraction and winning model.

The grid of fractions (eq. 14) and the prices are arguments. `Settings` defaults to the paper's.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from steadylift.arrays import FloatArray, IntArray, divide_or_nan
from steadylift.papers.runs import Run, Runs, ScoredSample
from steadylift.sampling import compute_target_size
from steadylift.stats.policy_value import Prices
from steadylift.stats.ranking import compute_inverse_weights

NEAR_BEST_RATIO = 0.95


@dataclass(frozen=True)
class Candidates:
    """Every candidate target set of one regime, measured without prices.

    Each array has shape (n_runs, n_models, n_fractions). A gain is the number of good outcomes
    that contacting a set adds. The counts are of targeted test customers.
    """

    runs: list[Run]
    fractions: tuple[float, ...]
    validation_gain: FloatArray
    validation_size: IntArray
    test_gain: FloatArray
    test_size: IntArray
    treated_count: IntArray
    persuadable_count: IntArray


@dataclass(frozen=True)
class Policies:
    """The candidate that each model chooses. Each array has shape (n_runs, n_models)."""

    fraction_index: IntArray
    validation_revenue: FloatArray
    test_revenue: FloatArray
    target_size: IntArray


def compute_gains(
    sample: ScoredSample, order: IntArray, sizes: Sequence[int], empty_arm: str = "undefined"
) -> FloatArray:
    """Compute the gain from the first rows of `order`, for each number of rows in `sizes`.

    `order` has one ranking, or a ranking in each row. The gain is the sum of the effects if
    `sample` has them, and is otherwise estimated by inverse propensity weighting (IPW).
    """
    if sample.effect is not None:
        return _sum_first_rows(sample.effect, order, sizes)  # eq. 15
    weights = compute_inverse_weights(sample.treatment, sample.propensity)  # eq. 18
    rates = []
    for is_in_arm in (sample.treatment, ~sample.treatment):
        total_weight = _sum_first_rows(weights * is_in_arm, order, sizes)
        responder_weight = _sum_first_rows(weights * is_in_arm * sample.outcome, order, sizes)
        rate = divide_or_nan(responder_weight, total_weight)  # eq. 17
        rates.append(np.where(total_weight == 0, 0, rate) if empty_arm == "zero" else rate)
    treated_rate, control_rate = rates
    return np.asarray(sizes) * (treated_rate - control_rate)  # eq. 16


def _sum_first_rows(values: NDArray[Any], order: IntArray, sizes: Sequence[int]) -> NDArray[Any]:
    ranked_values = values[np.asarray(order)[..., : max(sizes)]]
    return np.cumulative_sum(ranked_values, axis=-1, include_initial=True)[..., sizes]


def compute_revenue(
    sample: ScoredSample, rows: IntArray, prices: Prices, empty_arm: str = "undefined"
) -> float:
    """Compute the incremental revenue (IR) of targeting `rows`."""
    (gain,) = compute_gains(sample, rows, [len(rows)], empty_arm)
    value, cost = prices
    return float(value * gain - cost * len(rows))


def compute_revenue_by_fraction(
    sample: ScoredSample,
    model_index: int,
    fractions: tuple[float, ...],
    prices: Prices,
    empty_arm: str,
) -> list[float]:
    """Compute the incremental revenue of one model's target set at each fraction.

    This is paper 1's Algorithm 1, lines 7 to 10. It sums the customers' effects where `sample`
    has them (eq. 15), and otherwise uses inverse propensity weighting (eq. 16 to 18).

    Parameters
    ----------
    sample : ScoredSample
        The validation or test customers of a run.
    model_index : int
        The index of the model in `Run.models`.
    fractions : tuple of float
        The fractions of `sample` to target, from the highest score down.
    prices : Prices
        The value of a positive outcome and the cost of a contact.
    empty_arm : {"undefined", "zero"}
        The response rate of an arm that has no customers in the target set.

    Returns
    -------
    list of float
        One revenue per fraction. It is NaN where it depends on an undefined response rate.

    Examples
    --------
    >>> from steadylift import Settings, run_study
    >>> run = run_study(Settings(n_seeds=2, workers=1)).scores["semisynthetic"][0]
    >>> prices = Prices(value=0, cost=1)  # The revenue is minus the number of contacts.
    >>> compute_revenue_by_fraction(run.test, 0, (0.25, 0.5), prices, "undefined")
    [-352.0, -704.0]
    """
    order = sample.order[model_index]
    sizes = [compute_target_size(fraction, len(order)) for fraction in fractions]
    gains = compute_gains(sample, order, sizes, empty_arm)
    return (prices.value * gains - prices.cost * np.array(sizes)).tolist()


def choose_fraction(revenues: ArrayLike, contact_counts: ArrayLike) -> IntArray:
    """Return the index of the chosen target set, among sets of increasing size on the last axis.

    This is equation 20 and its refinement: among profitable sets within 95% of the highest
    revenue, choose the highest revenue per contact. If none is profitable, choose the smallest
    loss. A NaN revenue ranks last. Ties, and an all-NaN grid, go to the smallest set.
    """
    revenue = np.fmax(revenues, -np.inf)  # Replaces NaN.
    max_revenue = revenue.max(axis=-1, keepdims=True)
    # Every contact costs the same, so this ranks as revenue per euro does, even at zero cost.
    revenue_per_contact = np.round(revenue / np.maximum(contact_counts, 1), 9)
    is_near_best = revenue >= NEAR_BEST_RATIO * max_revenue
    efficiency = np.where(is_near_best, revenue_per_contact, -np.inf)
    return np.where(max_revenue > 0, efficiency, revenue).argmax(axis=-1)


def choose_winner(revenues: ArrayLike, seed: int) -> int | None:
    """Return the index of the highest revenue, breaking ties at random, or None if all are NaN."""
    revenue = np.asarray(revenues).round(6)
    if np.isnan(revenue).all():
        return None
    tied_indices = np.flatnonzero(revenue == np.nanmax(revenue))
    return int(np.random.default_rng(seed).choice(tied_indices))


def measure_candidates(
    runs: list[Run], fractions: tuple[float, ...], empty_arm: str = "undefined"
) -> Candidates:
    """Measure each model's target set at each fraction, on the validation and test customers."""
    measures = defaultdict(list)
    for run in runs:
        for part, sample in {"validation": run.validation, "test": run.test}.items():
            sizes = [compute_target_size(fraction, len(sample.keys)) for fraction in fractions]
            measures[f"{part}_gain"].append(compute_gains(sample, sample.order, sizes, empty_arm))
            measures[f"{part}_size"].append(np.tile(sizes, (len(run.models), 1)))
        test_sizes = measures["test_size"][-1]
        treated_counts = _sum_first_rows(run.test.treatment, run.test.order, test_sizes[0].tolist())
        measures["treated_count"].append(treated_counts)
        measures["persuadable_count"].append(
            np.minimum(test_sizes, run.count_persuadables()[:, None])
        )
    arrays: dict[str, Any] = {name: np.array(rows) for name, rows in measures.items()}
    return Candidates(runs, fractions, **arrays)


def choose_policies(candidates: Candidates, prices: Prices) -> Policies:
    """Choose each model's fraction on the validation set, and evaluate it on the test set."""
    value, cost = prices
    validation_revenue = value * candidates.validation_gain - cost * candidates.validation_size
    test_revenue = value * candidates.test_gain - cost * candidates.test_size
    fraction_index = choose_fraction(validation_revenue, candidates.validation_size)  # line 11
    return Policies(
        fraction_index=fraction_index,
        validation_revenue=_take_chosen(validation_revenue, fraction_index),
        test_revenue=_take_chosen(test_revenue, fraction_index),  # lines 12 and 13
        target_size=_take_chosen(candidates.test_size, fraction_index),
    )


def _take_chosen(values: NDArray[Any], fraction_index: IntArray) -> NDArray[Any]:
    return np.take_along_axis(values, fraction_index[..., None], axis=-1)[..., 0]


def tabulate_policies(regime: str, candidates: Candidates, prices: Prices) -> pd.DataFrame:
    """Return one row per seed and model, with its chosen target set and whether it won."""
    runs = candidates.runs
    policies = choose_policies(candidates, prices)
    is_winner = np.zeros(policies.target_size.shape, dtype=bool)
    for run_index, run in enumerate(runs):
        # A model that does not estimate uplift, such as Model 1, cannot win.
        revenues = np.where(run.estimates_uplift, policies.validation_revenue[run_index], np.nan)
        winner_index = choose_winner(revenues, run.seed)  # line 15
        if winner_index is not None:
            is_winner[run_index, winner_index] = True
    treated_count = _take_chosen(candidates.treated_count, policies.fraction_index)
    control_count = policies.target_size - treated_count
    columns = {
        "winner": is_winner,
        "target_fraction": np.array(candidates.fractions)[policies.fraction_index],
        "validation_ir": policies.validation_revenue,
        "test_ir": policies.test_revenue,
        "targeted_n": policies.target_size,
        "persuadable_n": _take_chosen(candidates.persuadable_count, policies.fraction_index),
        "treated_n": treated_count,
        "control_n": control_count,
        "empty_arm": (treated_count == 0) | (control_count == 0),
    }
    row_keys = {
        "regime": regime,
        "seed": [run.seed for run in runs for _ in run.models],
        "model": [model for run in runs for model in run.models],
    }
    return pd.DataFrame(row_keys | {name: values.ravel() for name, values in columns.items()})


def evaluate_runs(
    runs_by_regime: Runs, fractions: tuple[float, ...], prices: Prices, empty_arm: str = "undefined"
) -> pd.DataFrame:
    """Apply lines 7 to 15 to every run, and return one row per regime, seed and model."""
    tables = [
        tabulate_policies(regime, measure_candidates(runs, fractions, empty_arm), prices)
        for regime, runs in runs_by_regime.items()
    ]
    return pd.concat(tables, ignore_index=True)
