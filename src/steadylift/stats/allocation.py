"""Greedy allocation of offers, under a maximum share of customers and a budget."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from steadylift.arrays import FloatArray, HashArray, IntArray
from steadylift.sampling import rank_descending

NO_OFFER = -1
BISECTION_STEPS = 25
BUDGET_TOLERANCE = 1e-12  # Relative. It absorbs the rounding error of a cumulative sum.
MIN_SPEND = 1e-100  # Keeps the gain per unit of spend finite for a free offer.


class _Allocation(NamedTuple):
    offer: IntArray  # Each customer's offer index, or NO_OFFER.
    spend: FloatArray  # The spend on each customer.


def compute_max_selected(max_share: float, customer_count: int) -> int:
    """Return floor(max_share × customer_count), without floating-point error at an integer."""
    return math.floor(round(max_share * customer_count, 9))


def allocate_greedily(
    gain: FloatArray,
    spend: FloatArray,
    keys: HashArray,
    seed: int,
    max_share: float = 1.0,
    budget: float = math.inf,
) -> IntArray:
    """Return each customer's offer index, or `NO_OFFER`.

    `gain` and `spend` have shape (n_customers, n_offers). Every customer with a positive gain
    receives the offer with the highest gain, subject to `max_share` and `budget`. `keys` and
    `seed` break ties.
    """
    max_selected = compute_max_selected(max_share, len(gain))
    rows = np.arange(len(gain))

    def allocate_at_price(shadow_price: float) -> _Allocation:
        """Solve the Lagrangian relaxation, which charges `shadow_price` per unit of spend."""
        net_gain = gain - shadow_price * spend if shadow_price else gain
        offer = net_gain.argmax(axis=1)
        best_gain = net_gain.max(axis=1)
        offer[best_gain <= 0] = NO_OFFER
        if np.count_nonzero(best_gain > 0) > max_selected:
            offer[rank_descending(best_gain, keys, seed)[max_selected:]] = NO_OFFER
        return _Allocation(offer, np.where(offer == NO_OFFER, 0, spend[rows, offer]))

    allocation = allocate_at_price(0)
    if allocation.spend.sum() <= budget:
        return allocation.offer
    if gain.shape[1] > 1 or max_selected < len(gain):
        # A shadow price lets cheaper offers and customers replace the more expensive ones.
        max_price = float((gain / np.where(spend > 0, spend, np.inf)).max())
        allocation = allocate_at_price(_find_shadow_price(allocate_at_price, budget, max_price))
    return _trim_to_budget(allocation, gain=gain, budget=budget, keys=keys, seed=seed)


def _find_shadow_price(
    allocate_at_price: Callable[[float], _Allocation], budget: float, max_price: float
) -> float:
    """Bisect for the highest shadow price at which the allocation still exceeds `budget`."""
    low = 0.0
    high = max_price
    for _ in range(BISECTION_STEPS):
        middle = (low + high) / 2
        if allocate_at_price(middle).spend.sum() > budget:
            low = middle
        else:
            high = middle
    return low


def _trim_to_budget(
    allocation: _Allocation, gain: FloatArray, budget: float, keys: HashArray, seed: int
) -> IntArray:
    """Remove, in place, the offers with the lowest gain per unit of spend until `budget` holds."""
    offer, spend = allocation
    targeted_rows = np.flatnonzero(offer != NO_OFFER)
    targeted_gain = gain[targeted_rows, offer[targeted_rows]]
    gain_per_spend = targeted_gain / np.maximum(spend[targeted_rows], MIN_SPEND)
    order = targeted_rows[rank_descending(gain_per_spend, keys[targeted_rows], seed)]
    exceeds_budget = np.cumsum(spend[order]) > budget * (1 + BUDGET_TOLERANCE)
    offer[order[exceeds_budget]] = NO_OFFER
    return offer
