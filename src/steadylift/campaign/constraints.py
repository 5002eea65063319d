"""Offer allocation under constraints: eligibility, a maximum share, a budget and group shares.

Every target set is chosen here, both in the pilot's folds and for the customer table.
"""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from threading import Lock
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from scipy.optimize import LinearConstraint, milp

from steadylift.arrays import BoolArray, FloatArray, HashArray, IntArray
from steadylift.campaign.economics import EVERY_GROUP, CustomerEconomics, Economics
from steadylift.errors import InputError, Parameter
from steadylift.hashing import hash_strings
from steadylift.io.roles import find_label
from steadylift.sampling import draw_uniform
from steadylift.stats.allocation import NO_OFFER, allocate_greedily, compute_max_selected

# The number of customers on each side of the selection threshold whom the MILP solver allocates.
MILP_BOUNDARY_SIZE = 20
MAX_LOG_MULTIPLIER = 25.0
BUDGET_TOLERANCE = 1e-9
_STDOUT_LOCK = Lock()


@dataclass(frozen=True)
class ScoredCustomers:
    """Candidates for allocation. `gain` and `spend` have shape (n_customers, n_offers)."""

    gain: FloatArray
    spend: FloatArray
    keys: HashArray
    accounts: CustomerEconomics
    budget_share: float = 1  # These rows' share of all customers, and so of the budget.
    is_sample: bool = False  # The rows represent a larger table, whose groups are larger too.

    def assign_to_eligible(self, offer: int) -> IntArray:
        return np.where(self.accounts.eligible, offer, NO_OFFER)


@dataclass(frozen=True)
class Constraints:
    """Bounds on a target set of eligible customers. The arrays have an entry for each group."""

    max_selected: int
    budget: float
    min_in_group: IntArray
    max_in_group: IntArray

    @classmethod
    def from_customers(cls, customers: ScoredCustomers, economics: Economics) -> Constraints:
        min_in_group, max_in_group = _compute_group_bounds(customers, economics)
        return cls(
            max_selected=compute_max_selected(
                economics.max_share, len(customers.accounts.eligible)
            ),
            budget=_compute_targeting_budget(customers, economics),
            min_in_group=min_in_group,
            max_in_group=max_in_group,
        )

    def is_satisfied(self, offers: IntArray, customers: ScoredCustomers) -> bool:
        """Test `offers` against every upper bound. The groups' lower bounds are not tested."""
        targeted = np.flatnonzero(offers != NO_OFFER)
        group = customers.accounts.group
        group_counts = np.array([len(targeted)])
        if group is not None and len(self.max_in_group) > 1:
            group_counts = np.bincount(group.codes[targeted], minlength=len(group.categories))
        total_spend = customers.spend[targeted, offers[targeted]].sum()
        return bool(
            total_spend <= self.budget * (1 + BUDGET_TOLERANCE)
            and len(targeted) <= self.max_selected
            and all(group_counts <= self.max_in_group)
        )


class _RelaxedSolution(NamedTuple):
    """The optimum of the Lagrangian relaxation of the budget, at one multiplier."""

    offers: IntArray
    net_gain: FloatArray  # gain − multiplier × spend, for each customer's best offer.
    total_spend: float


def allocate_offers(
    customers: ScoredCustomers, economics: Economics, previous_status: FloatArray | None = None
) -> IntArray:
    """Return each customer's offer, or `NO_OFFER`, to maximise the gain under the constraints.

    `previous_status` is 1 in the previous target set, −1 outside it, and 0 for a new customer.
    """
    accounts = customers.accounts
    constraints = Constraints.from_customers(customers, economics)
    offers = np.full(len(customers.keys), NO_OFFER)
    if not accounts.eligible.any():
        return offers
    gain = customers.gain
    if previous_status is not None:
        gain = gain + economics.change_cost * previous_status[:, None]
    rows = slice(None) if accounts.eligible.all() else accounts.eligible
    gain = gain[rows]
    spend = customers.spend[rows]
    keys = customers.keys[rows]

    if accounts.group is not None and economics.limits_groups:
        group = accounts.group.codes[rows]
    elif economics.price_columns and economics.budget:
        group = np.zeros(len(keys), np.int8)
    else:  # Greedy allocation is sufficient.
        max_share = constraints.max_selected / len(keys)
        offers[rows] = allocate_greedily(
            gain, spend, keys, economics.seed, max_share, constraints.budget
        )
        return offers

    # Sorting by a hash makes the result independent of row order. The jitter only breaks ties.
    uniform = draw_uniform(keys, economics.seed, "ties")
    order = np.argsort(group + uniform)
    gain = gain - 1e-7 * np.abs(gain).max() * uniform[:, None]
    eligible_offers = np.empty(len(keys), np.intp)
    eligible_offers[order] = optimise_allocation(
        gain[order], spend[order], group[order], constraints
    )
    offers[rows] = eligible_offers
    return offers


def allocate_single_offer(offer: int, customers: ScoredCustomers, economics: Economics) -> IntArray:
    """Assign `offer` to all eligible customers, or to as many as are allowed, at random."""
    uniform = draw_uniform(customers.keys, economics.seed, "everyone")
    spend = customers.spend[:, [offer]]
    if economics.limits_groups:
        # Each customer gets a positive gain, with a random ratio of gain to spend.
        gain = (2 - uniform[:, None]) * (spend + 1e-3 * (spend.mean() or 1))
        offers = allocate_offers(replace(customers, gain=gain, spend=spend), economics)
        return np.where(offers == NO_OFFER, NO_OFFER, offer)
    constraints = Constraints.from_customers(customers, economics)
    order = np.argsort(uniform)
    candidates = order[customers.accounts.eligible[order]][: constraints.max_selected]
    is_affordable = np.cumsum(spend[candidates, 0]) <= constraints.budget * (1 + 1e-12)
    offers = np.full(len(uniform), NO_OFFER)
    offers[candidates[is_affordable]] = offer
    return offers


def optimise_allocation(
    gain: FloatArray, spend: FloatArray, group: IntArray, constraints: Constraints
) -> IntArray:
    """Maximise the total gain under `constraints`. The rows must be sorted by `group`.

    Bisection on the budget's Lagrange multiplier allocates all customers but those near the
    selection threshold. A mixed-integer linear program (MILP, solved by HiGHS) allocates those.
    """
    rows = np.arange(len(gain))
    group_starts = np.searchsorted(group, np.arange(len(constraints.min_in_group) + 1))

    def solve_relaxation(multiplier: float) -> _RelaxedSolution:
        net_gain = gain - multiplier * spend
        best_offer = net_gain.argmax(axis=1)
        best_net_gain = net_gain[rows, best_offer]
        is_selected = _select_within_counts(best_net_gain, group_starts, constraints)
        return _RelaxedSolution(
            offers=np.where(is_selected, best_offer, NO_OFFER),
            net_gain=best_net_gain,
            total_spend=spend[rows, best_offer] @ is_selected,
        )

    solution = solve_relaxation(0)
    if solution.total_spend <= constraints.budget:
        return solution.offers

    # The bisection is on a log scale, since a minimum share may need a very large multiplier.
    over_budget_offers = solution.offers
    scale = np.abs(gain).max() / spend.max()
    low = -MAX_LOG_MULTIPLIER
    high = MAX_LOG_MULTIPLIER
    solution = solve_relaxation(scale * np.exp(high))
    while (
        high - low > 1e-10
        and np.count_nonzero(over_budget_offers != solution.offers) > MILP_BOUNDARY_SIZE
    ):
        middle = (low + high) / 2
        candidate = solve_relaxation(scale * np.exp(middle))
        if candidate.total_spend > constraints.budget:
            low = middle
            over_budget_offers = candidate.offers
        else:
            high = middle
            solution = candidate
    is_boundary = _find_boundary(solution, over_budget_offers)
    return _solve_boundary(gain, spend, group, constraints, solution.offers, is_boundary)


def check_share_bounds(accounts: CustomerEconomics, economics: Economics) -> None:
    """Raise `InputError` if a group's minimum share exceeds its maximum share."""
    if accounts.group is None:
        return
    min_shares = _expand_group_shares(economics.min_group_share, accounts.group, default=0)
    max_shares = _expand_group_shares(economics.max_group_share, accounts.group, default=1)
    if (min_shares > max_shares).any():
        labels = list(accounts.group.categories[min_shares > max_shares])
        raise InputError(
            t"A group's {Parameter('min_group_share'):name} is above its "
            t"{Parameter('max_group_share'):name}. Correct the shares of {labels}."
        )


def check_feasibility(offers: IntArray, customers: ScoredCustomers, economics: Economics) -> None:
    """Raise an `InputError` that names the conflicting constraints, if there are any."""
    constraints = Constraints.from_customers(customers, economics)
    if economics.explore and not constraints.budget:
        raise InputError(
            t"Exploring would take the whole budget. Lower {Parameter('explore'):name}, or raise "
            t"{Parameter('budget'):name}."
        )
    group = customers.accounts.group
    if group is None or not economics.min_group_share:
        return

    eligible_counts = np.bincount(group.codes, customers.accounts.eligible, len(group.categories))
    infeasible_groups = list(group.categories[eligible_counts < constraints.min_in_group])
    if infeasible_groups:
        raise InputError(
            t"Too few customers in {infeasible_groups} are eligible for "
            t"{Parameter('min_group_share'):name}."
        )
    min_selected = constraints.min_in_group.sum()
    if min_selected > constraints.max_selected:
        raise InputError(
            t"{Parameter('min_group_share'):name} needs {min_selected:,} customers, and "
            t"{Parameter('max_share'):name} allows {constraints.max_selected:,}."
        )
    targeted = np.flatnonzero(offers != NO_OFFER)
    total_spend = customers.spend[targeted, offers[targeted]].sum()
    if total_spend > constraints.budget * (1 + BUDGET_TOLERANCE):
        raise InputError(
            t"{Parameter('min_group_share'):name} needs {total_spend:,.0f}, and "
            t"{Parameter('budget'):name} leaves {constraints.budget:,.0f}."
        )


def _compute_targeting_budget(customers: ScoredCustomers, economics: Economics) -> float:
    """Return the most that the target set may cost, after the expected cost of exploration."""
    budget = economics.scale_budget(customers.budget_share)
    if not economics.explore:
        return budget
    # Solves: target spend + explore × (spend on everyone − target spend) = budget.
    spend_on_everyone = customers.spend[customers.accounts.eligible].mean(axis=1).sum()
    return max((budget - economics.explore * spend_on_everyone) / (1 - economics.explore), 0)


def _compute_group_bounds(
    customers: ScoredCustomers, economics: Economics
) -> tuple[IntArray, IntArray]:
    """Return the minimum and maximum number of customers to select in each group."""
    group = customers.accounts.group
    if group is None or not economics.limits_groups:
        return np.zeros(1, np.intp), np.array([len(customers.accounts.eligible)])
    sizes = np.bincount(group.codes, minlength=len(group.categories))
    lower = (_expand_group_shares(economics.min_group_share, group, default=0) * sizes).round(9)
    upper = (_expand_group_shares(economics.max_group_share, group, default=1) * sizes).round(9)
    if customers.is_sample:  # Randomised rounding keeps each share unbiased.
        group_keys = hash_strings(pd.Series(group.categories)) ^ customers.keys.min()
        offset = draw_uniform(group_keys, economics.seed, "rounding")
        lower = np.floor(lower + offset)
        upper = np.floor(upper + offset)
    max_in_group = np.floor(upper).astype(np.intp)
    # If the two shares are equal, there may be no integer between the bounds.
    min_in_group = np.minimum(np.ceil(lower), max_in_group).astype(np.intp)
    return min_in_group, max_in_group


def _expand_group_shares(
    share_by_label: dict[str, float], group: pd.Categorical, default: float
) -> FloatArray:
    """Return a share for each category of `group`."""
    shares = np.full(len(group.categories), share_by_label.get(EVERY_GROUP, default), dtype=float)
    for label in share_by_label.keys() - {EVERY_GROUP}:
        index = find_label(label, list(group.categories))
        if index is not None:
            shares[index] = share_by_label[label]
    return shares


def _select_largest(values: FloatArray, count: int) -> BoolArray:
    is_selected = np.full(len(values), count >= len(values))
    if 0 < count < len(values):
        is_selected[np.argpartition(-values, count)[:count]] = True
    return is_selected


def _select_within_counts(
    net_gain: FloatArray, group_starts: IntArray, constraints: Constraints
) -> BoolArray:
    """Select each group's minimum count, then the largest positive gains up to the maximums."""
    priority = net_gain.copy()
    group_views = np.split(priority, group_starts[1:-1])
    for group_priority, min_count, max_count in zip(
        group_views, constraints.min_in_group, constraints.max_in_group, strict=True
    ):
        is_required = _select_largest(group_priority, min_count)
        is_allowed = _select_largest(group_priority, max_count)
        group_priority[is_required] = np.inf
        group_priority[~is_allowed] = -np.inf
    return (priority > 0) & _select_largest(priority, constraints.max_selected)


def _find_boundary(solution: _RelaxedSolution, over_budget_offers: IntArray) -> BoolArray:
    """Mark the worst selected, the best unselected, and those on whom the solutions differ."""
    is_selected = solution.offers != NO_OFFER
    selected_loss = np.where(is_selected, -solution.net_gain, -np.inf)
    unselected_gain = np.where(is_selected, -np.inf, solution.net_gain)
    is_boundary = _select_largest(selected_loss, MILP_BOUNDARY_SIZE)
    is_boundary |= _select_largest(unselected_gain, MILP_BOUNDARY_SIZE)
    differing_rows = np.flatnonzero(over_budget_offers != solution.offers)
    is_boundary[differing_rows[: 2 * MILP_BOUNDARY_SIZE]] = True
    return is_boundary


def _solve_boundary(
    gain: FloatArray,
    spend: FloatArray,
    group: IntArray,
    constraints: Constraints,
    offers: IntArray,
    is_boundary: BoolArray,
) -> IntArray:
    """Improve `offers` in place, by a MILP with a binary variable per boundary row and offer."""
    offer_count = gain.shape[1]
    fixed_rows = np.flatnonzero((offers != NO_OFFER) & ~is_boundary)
    fixed_counts = np.bincount(group[fixed_rows], minlength=len(constraints.min_in_group))
    remaining_budget = constraints.budget - spend[fixed_rows, offers[fixed_rows]].sum()
    spend_scale = spend.max()

    customer_matrix = np.repeat(np.eye(is_boundary.sum()), offer_count, axis=1)
    variable_group = np.repeat(group[is_boundary], offer_count)
    group_matrix = variable_group == np.arange(len(fixed_counts))[:, None]
    linear_constraints = [
        LinearConstraint(customer_matrix, ub=1),
        LinearConstraint(
            group_matrix,
            lb=constraints.min_in_group - fixed_counts,
            ub=constraints.max_in_group - fixed_counts,
        ),
        LinearConstraint(group_matrix.any(axis=0), ub=constraints.max_selected - len(fixed_rows)),
        LinearConstraint(
            spend[is_boundary].ravel() / spend_scale, ub=remaining_budget / spend_scale
        ),
    ]
    # A node limit is deterministic, which a time limit would not be.
    options = {"mip_rel_gap": 0.003, "node_limit": 100, "presolve": False}
    loss = -gain[is_boundary].ravel() / np.abs(gain).max()
    with _suppress_stdout():
        result = milp(
            loss, integrality=1, bounds=(0, 1), constraints=linear_constraints, options=options
        )
    if result.x is None:
        return offers

    is_assigned = result.x.reshape(-1, offer_count) > 0.5
    # The budget is checked again, since the solver's feasibility tolerance is looser.
    solver_spend = spend[is_boundary][is_assigned].sum()
    is_affordable = solver_spend <= remaining_budget + BUDGET_TOLERANCE * spend_scale
    incumbent_rows = np.flatnonzero(is_boundary & (offers != NO_OFFER))
    incumbent = (incumbent_rows, offers[incumbent_rows])
    is_better = gain[is_boundary][is_assigned].sum() >= gain[incumbent].sum()
    if is_affordable and (is_better or spend[incumbent].sum() > remaining_budget):
        offers[is_boundary] = np.where(
            is_assigned.any(axis=1), is_assigned.argmax(axis=1), NO_OFFER
        )
    return offers


@contextmanager
def _suppress_stdout() -> Iterator[None]:
    """Redirect file descriptor 1: HiGHS may print a debug line from C that no option disables."""
    flush = ctypes.CDLL("ucrtbase" if os.name == "nt" else None).fflush
    with (
        _STDOUT_LOCK,
        open(os.devnull, "w") as null_device,  # noqa: PTH123
        open(os.dup(1), "w") as original_stdout,  # noqa: PTH123
    ):
        flush(None)
        os.dup2(null_device.fileno(), 1)
        try:
            yield
        finally:
            flush(None)
            os.dup2(original_stdout.fileno(), 1)
