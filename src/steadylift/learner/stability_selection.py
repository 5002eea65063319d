"""Stable target sets: stability selection on half-samples, and revision under a change cost."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from steadylift.arrays import BoolArray, FloatArray, IntArray
from steadylift.domains import Number, parse_parameter
from steadylift.errors import InputError
from steadylift.experiment import (
    MAX_MAGNITUDE,
    Experiment,
    check_binary,
    check_features,
    check_numbers,
)
from steadylift.io.cells import parse_feature
from steadylift.io.ids import hash_features
from steadylift.parallel import map_parallel
from steadylift.sampling import draw_uniform, rank_descending, select_top_fraction
from steadylift.settings import Settings
from steadylift.stats.allocation import NO_OFFER, allocate_greedily
from steadylift.stats.encoding import encode_features, fit_encoding
from steadylift.stats.learners import Learner, check_learners, clone_with_seed

SHARE_RANGE = Number(0, 1, excludes_low=True)
MAX_REFITS = 10_000
COST_GRID_SIZE = 40
COST_GRID_MARGIN = 1.01  # The grid ends above the largest gain, where no change is profitable.


def selection_frequency(
    learner: Learner,
    X: Any,
    y: ArrayLike,
    treatment: ArrayLike,
    customers: Any,
    share: float = 0.15,
    refits: int = 20,
    seed: int = 0,
    workers: int = 0,
) -> FloatArray:
    """Return the fraction of refits that put each customer in the target set.

    This is stability selection, applied to customers: the learner is refitted on complementary
    random halves of the pilot. Customers near 1 are the stable core of the target set, and those
    with intermediate frequencies are marginal.

    Parameters
    ----------
    learner : estimator
        Has ``fit(X, y, treatment=...)`` and ``predict(X)``. It is cloned for each refit.
    X : data frame or array of shape (n_rows, n_features)
        The pilot's features.
    y : array-like of shape (n_rows,)
        The pilot's outcome.
    treatment : array-like of shape (n_rows,)
        1 for treated and 0 for control.
    customers : data frame or array of shape (n_customers, n_features)
        The customers to rank, with the same columns as ``X``.
    share : float, default 0.15
        The fraction of ``customers`` in each refit's target set.
    refits : int, default 20
        The number of half-samples.
    seed : int, default 0
        Determines the half-samples, and breaks ties.
    workers : int, default 0
        The number of processes. 0 is one for each core.

    Returns
    -------
    ndarray of shape (n_customers,)
        Frequencies from 0 to 1.

    Raises
    ------
    InputError
        If an argument is invalid, or ``customers`` lacks a column of ``X``.

    Examples
    --------
    >>> import numpy as np
    >>> from steadylift import SteadyUplift
    >>> rng = np.random.default_rng(0)
    >>> X = rng.random((1000, 1))
    >>> treatment = rng.random(1000) < 0.5
    >>> y = rng.random(1000) < 0.1 + 0.8 * treatment * X[:, 0]
    >>> customers = np.array([[0.1], [0.9]])
    >>> selection_frequency(
    ...     SteadyUplift(), X, y, treatment, customers, share=0.5, refits=2, workers=1
    ... )
    array([0., 1.])
    """
    share = parse_parameter("share", SHARE_RANGE, share)
    refits = parse_parameter("refits", Number(1, MAX_REFITS, is_integer=True), refits)
    Settings(seed=seed, workers=workers)  # Validates their ranges.
    check_learners({"learner": learner})
    features = check_features(X, y, treatment)
    outcome = check_numbers("y", y, features, -MAX_MAGNITUDE, MAX_MAGNITUDE)
    is_treated = check_binary("treatment", treatment, features)
    customer_features = check_features(customers)
    missing_names = [name for name in features if name not in customer_features]
    if missing_names:
        raise InputError(f"customers lacks the features {missing_names}. Pass every column of X.")
    customer_features = customer_features[features.columns]
    pilot = Experiment(features, is_treated, outcome)
    customer_keys = hash_features(customer_features)
    if getattr(learner, "needs_numbers", False):
        encoding = fit_encoding(pilot.features)
        features = encode_features(pilot.features, encoding)
        parsed_columns = {name: parse_feature(values) for name, values in customer_features.items()}
        customer_features = encode_features(pd.DataFrame(parsed_columns), encoding)

    def select_targets(rows: IntArray, refit_index: int) -> BoolArray:
        refit_seed = seed + refit_index
        model = clone_with_seed(learner, refit_seed)
        model.fit(features.iloc[rows], outcome[rows], treatment=is_treated[rows].astype(int))
        scores = np.asarray(model.predict(customer_features), dtype=float)
        return select_top_fraction(rank_descending(scores, customer_keys, refit_seed), share)

    return np.mean(retrain_rows_half_samples(pilot, select_targets, refits, seed, workers), axis=0)


def retrain_rows_half_samples(
    experiment: Experiment,
    select_targets: Callable[[IntArray, int], BoolArray],
    refit_count: int,
    seed: int,
    workers: int,
) -> list[BoolArray]:
    """Return `select_targets(rows, refit_index)` for each of `refit_count` half-samples.

    Refits 2k and 2k + 1 use complementary halves, stratified by arm, with clusters kept whole. A
    half-sample estimate varies about the full-sample estimate much as that varies about the truth.
    A bootstrap would repeat rows, which a Bayesian learner would count as independent evidence.
    """
    unit_rows, unit_of_row = experiment.get_assignment_units()

    def run_refit(refit_index: int) -> BoolArray:
        pair_index, half = divmod(refit_index, 2)
        draws = draw_uniform(experiment.keys[unit_rows], seed, f"half {pair_index}")
        unit_ranks = np.argsort(np.lexsort((draws, experiment.arm[unit_rows])))
        ranks = unit_ranks[unit_of_row]
        rows = np.lexsort((experiment.keys, ranks))
        return select_targets(rows[ranks[rows] % 2 == half], refit_index)

    return map_parallel(run_refit, range(refit_count), workers, "Refits")


def revise_list(
    gain: ArrayLike, previous: ArrayLike, change_cost: float, max_share: float = 1.0, seed: int = 0
) -> BoolArray:
    """Return the target set that maximises the total gain minus the cost of changes.

    The objective is separable, so greedy selection is exact once ``change_cost`` is added to the
    gain of each previous target and subtracted from every other gain.

    Parameters
    ----------
    gain : array-like of shape (n_customers,)
        The expected profit from contacting each customer: value × effect − cost.
    previous : array-like of shape (n_customers,)
        1 for each customer in the previous target set, else 0. Two Series are aligned by index.
    change_cost : float
        The cost of adding or dropping one customer.
    max_share : float, default 1.0
        The largest fraction of customers that may be targeted.
    seed : int, default 0
        Breaks ties at ``max_share``.

    Returns
    -------
    ndarray of bool, shape (n_customers,)
        Whether each customer is targeted, in the order of ``gain``.

    Raises
    ------
    InputError
        If ``gain`` and ``previous`` cannot be aligned, or a value is missing or out of range.

    Examples
    --------
    >>> revise_list([5, 1, -2, -4], previous=[0, 0, 1, 1], change_cost=3).tolist()
    [True, False, True, False]
    """
    gains, was_targeted = _align_previous(gain, previous)
    change_cost = parse_parameter("change_cost", Number(0, math.inf), change_cost)
    max_share = parse_parameter("max_share", SHARE_RANGE, max_share)
    seed = Settings(seed=seed).seed
    # Keeping a previous target avoids the change cost, and adding a new one incurs it.
    adjusted_gains = (gains + change_cost * (2.0 * was_targeted - 1))[:, None]
    keys = np.arange(len(gains), dtype=np.uint64)
    offers = allocate_greedily(adjusted_gains, np.zeros_like(adjusted_gains), keys, seed, max_share)
    return offers != NO_OFFER


def change_curve(gain: ArrayLike, previous: ArrayLike, max_share: float = 1.0) -> pd.DataFrame:
    """Tabulate profit against turnover, by running ``revise_list`` on a grid of change costs.

    Parameters
    ----------
    gain : array-like of shape (n_customers,)
        The expected profit from contacting each customer.
    previous : array-like of shape (n_customers,)
        1 for each customer in the previous target set, else 0. Two Series are aligned by index.
    max_share : float, default 1.0
        The largest fraction of customers that may be targeted.

    Returns
    -------
    DataFrame
        The ``change_cost``, the number of customers ``changed``, and the ``profit`` before change
        costs. It has one row for each distinct number of changes.

    Raises
    ------
    InputError
        If ``gain`` and ``previous`` cannot be aligned, or a value is missing or out of range.

    Examples
    --------
    >>> curve = change_curve([5, 1, -2, -4], previous=[0, 0, 1, 1])
    >>> curve["changed"].tolist()
    [4, 3, 2, 1, 0]
    >>> curve["profit"].tolist()
    [6.0, 5.0, 3.0, -1.0, -6.0]
    """
    gains, was_targeted = _align_previous(gain, previous)
    is_changed = revise_list(gains, was_targeted, 0, max_share) != was_targeted
    change_gains = np.abs(gains[is_changed]) if is_changed.any() else np.zeros(1)
    quantile_grid = np.quantile(change_gains, np.linspace(0, 1, COST_GRID_SIZE))
    uniform_grid = np.linspace(0, COST_GRID_MARGIN, COST_GRID_SIZE) * change_gains.max()
    rows = []
    for change_cost in np.unique(np.r_[0, quantile_grid, uniform_grid]):
        is_targeted = revise_list(gains, was_targeted, change_cost, max_share)
        rows.append((change_cost, (is_targeted != was_targeted).sum(), gains[is_targeted].sum()))
    table = pd.DataFrame(rows, columns=["change_cost", "changed", "profit"])
    return table.drop_duplicates("changed", ignore_index=True)


def _align_previous(gain: ArrayLike, previous: ArrayLike) -> tuple[FloatArray, FloatArray]:
    """Validate both arguments, and return them as arrays in the order of `gain`."""
    if isinstance(gain, pd.Series) and isinstance(previous, pd.Series):
        index = gain.index
        if not index.equals(previous.index):
            is_permutation = (
                index.is_unique and len(index) == len(previous) and index.isin(previous.index).all()
            )
            if not is_permutation:
                raise InputError("gain and previous have different indexes. Align them first.")
            previous = previous.loc[index]
    gains = np.asarray(gain, dtype=float)
    was_targeted = np.asarray(previous)
    if gains.ndim != 1 or gains.shape != was_targeted.shape:
        raise InputError(
            "gain and previous need one value for each customer, but their shapes are "
            f"{gains.shape} and {was_targeted.shape}."
        )
    non_finite_count = np.count_nonzero(~np.isfinite(gains))
    if non_finite_count:
        raise InputError(
            f"gain is missing or infinite for {non_finite_count:,} of {len(gains):,} customers. "
            "Pass a finite number for each."
        )
    is_binary = np.isin(was_targeted, [0, 1])
    if not is_binary.all():
        invalid_value = was_targeted[~is_binary].tolist()[0]
        raise InputError(f"previous must hold only 0 and 1, but it holds {invalid_value!r}.")
    return gains, was_targeted
