"""From scored customers to a target list: the selection, the holdout and the exploration."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from steadylift.arrays import BoolArray, FloatArray, HashArray, IntArray
from steadylift.campaign.constraints import ScoredCustomers, check_feasibility
from steadylift.campaign.drift import describe_drift
from steadylift.campaign.economics import Economics
from steadylift.campaign.policy import Policy
from steadylift.campaign.previous import PreviousTargets
from steadylift.campaign.reasons import format_reasons
from steadylift.campaign.scoring import ScoredTable
from steadylift.campaign.stamps import Block, Stamp, compute_money_size
from steadylift.campaign.target_files import get_campaign_rows, get_id_column
from steadylift.errors import InputError, Parameter
from steadylift.io.cells import to_text
from steadylift.io.ids import hash_clusters, require_unique_ids
from steadylift.sampling import draw_uniform
from steadylift.stats.allocation import NO_OFFER
from steadylift.stats.surrogate_tree import get_segment_names

MIN_FORECAST_ROWS = 20  # In a smaller table, a negative forecast may be sampling noise.
MIN_CLUSTERS_PER_ARM = 2
DECIMAL_PLACES = 6


@dataclass(frozen=True)
class TargetList:
    table: pd.DataFrame  # As in `targets.csv`, in the order of the customer table.
    figures: dict[str, Any]  # Counts and money, under the keys of `summary.json`.
    scored: ScoredTable
    previous_status: FloatArray | None

    def to_frame(self) -> pd.DataFrame:
        """Return the table as users get it, with the figures in its `attrs`."""
        frame = self.table.copy(deep=False)
        frame.attrs = self.figures
        return frame


@dataclass(frozen=True)
class _HoldoutDraw:
    """A selected customer is held out if their uniform draw is below `threshold`."""

    uniform: FloatArray
    threshold: float
    probability: float


@dataclass(frozen=True)
class _Assignment:
    offer: IntArray  # For the selected and the explored.
    selected: BoolArray
    holdout: BoolArray
    holdout_probability: float
    exploration_probability: float


def build_targets(
    policy: Policy, scored: ScoredTable, previous: PreviousTargets | None, period: object
) -> TargetList:
    """Select customers under the policy's constraints, then draw the holdout and exploration."""
    previous_status = None if previous is None else _match_previous(scored, previous)
    assignment = _assign_customers(policy, scored, previous_status, period)
    table = _build_table(policy, scored, assignment)
    table["stamp"] = _stamp_rows(policy, table, scored.id_hashes)

    figures = _compute_figures(policy, scored, table)
    has_forecast = policy.forecast is not None and len(table) >= MIN_FORECAST_ROWS
    if has_forecast and figures["promised_per_contact"]["estimate"] < 0:
        raise InputError(
            "The campaign pays on customers like the pilot's, but would lose money on these. "
            f"{describe_drift(scored.drift)}"
        )
    if previous_status is not None:
        has_changed = np.where(assignment.selected, previous_status < 0, previous_status > 0)
        figures["in_last_file"] = int(np.count_nonzero(previous_status))
        figures["changed"] = int(has_changed.sum())
    return TargetList(table, figures, scored, previous_status)


def get_holdout_ids(targets: pd.DataFrame) -> list[str]:
    """Return the IDs of the holdout, and of everyone else in a cluster that is held out."""
    is_held_out = targets["holdout"].to_numpy(bool)
    if "cluster" in targets:
        clusters = hash_clusters(targets["cluster"])
        is_held_out = np.isin(clusters, clusters[is_held_out])
    return sorted(targets.iloc[is_held_out, 0].astype(str))


def _match_previous(scored: ScoredTable, previous: PreviousTargets) -> FloatArray:
    status = previous.get_status(require_unique_ids(scored.ids, scored.id_hashes))
    if not status.any():
        raise InputError(
            t"No ID in {Parameter('previous'):name} is among these customers, whose IDs look like "
            t"{scored.ids[0]!r}."
        )
    return status


def _assign_customers(
    policy: Policy, scored: ScoredTable, previous_status: FloatArray | None, period: object
) -> _Assignment:
    offer = policy.assign_offers(scored.customers, previous_status)
    selected = offer != NO_OFFER
    draw = _draw_holdout(policy, scored, selected, period)
    exploration_probability = 0.0
    if policy.forecast:
        check_feasibility(offer, scored.customers, policy.economics)
        if policy.economics.explore and selected.any():
            offer, exploration_probability = _add_exploration(
                offer, scored.customers, policy.economics, draw
            )
    return _Assignment(
        offer=offer,
        selected=selected,
        holdout=selected & (draw.uniform < draw.threshold),
        holdout_probability=draw.probability,
        exploration_probability=exploration_probability,
    )


def _draw_holdout(
    policy: Policy, scored: ScoredTable, selected: BoolArray, period: object
) -> _HoldoutDraw:
    """Draw afresh for each table: an earlier holdout's survivors are no random sample."""
    salt = f"file {scored.content_hash}" if period is None else f"period {period}"
    share = policy.economics.holdout
    seed = policy.economics.seed
    if scored.clusters is None:
        keys = scored.id_hashes if policy.schema.id else scored.customers.keys
        return _HoldoutDraw(draw_uniform(keys, seed, salt), threshold=share, probability=share)

    uniform = draw_uniform(hash_clusters(scored.clusters), seed, salt)
    cluster_draws = np.unique(uniform[selected])
    cluster_count = len(cluster_draws)
    if period is not None or not share or cluster_count < 2 * MIN_CLUSTERS_PER_ARM:
        return _HoldoutDraw(uniform, threshold=share, probability=share)
    # Independent draws among a few clusters might hold out too few to compare.
    holdout_count = max(round(share * cluster_count), MIN_CLUSTERS_PER_ARM)
    holdout_count = min(holdout_count, cluster_count - MIN_CLUSTERS_PER_ARM)
    return _HoldoutDraw(uniform, cluster_draws[holdout_count], holdout_count / cluster_count)


def _add_exploration(
    offer: IntArray, customers: ScoredCustomers, economics: Economics, draw: _HoldoutDraw
) -> tuple[IntArray, float]:
    """Give random offers to the unselected with the highest draws, within the budget.

    Returns every customer's offer, and the share of the eligible unselected who were explored.
    """
    selected = np.flatnonzero(offer != NO_OFFER)
    pool = np.flatnonzero((offer == NO_OFFER) & customers.accounts.eligible)
    pool = pool[np.argsort(-draw.uniform[pool])]
    uniform = draw.uniform[pool]
    # A draw's low bits serve as a second draw, which a cluster also shares.
    random_offer = (uniform * 2**20 % 1 * customers.gain.shape[1]).astype(np.intp)

    remaining_budget = economics.scale_budget(1) - customers.spend[selected, offer[selected]].sum()
    cumulative_spend = np.cumsum(customers.spend[pool, random_offer])
    affordable_count = int(np.searchsorted(cumulative_spend, remaining_budget, side="right"))
    count = min(round(economics.explore * len(pool)), affordable_count)
    # Customers with equal draws are a cluster, which is explored whole or not at all.
    threshold = uniform[count] if count < len(pool) else 0
    is_explored = uniform > max(threshold, draw.threshold)

    offer = offer.copy()
    offer[pool[is_explored]] = random_offer[is_explored]
    return offer, float(is_explored.sum() / max(len(pool), 1))


def _build_table(policy: Policy, scored: ScoredTable, assignment: _Assignment) -> pd.DataFrame:
    schema = policy.schema
    economics = policy.economics
    customers = scored.customers
    accounts = customers.accounts
    has_offer = assignment.offer != NO_OFFER
    # A row's figures are for the offer that is made, or else for the one that would be.
    default_offer = customers.gain.argmax(axis=1) if policy.offer is None else policy.offer
    shown_offer = np.where(has_offer, assignment.offer, default_offer)
    shown = (np.arange(len(shown_offer)), shown_offer)

    columns = {
        get_id_column(schema): scored.ids,
        "score": customers.gain[shown].round(DECIMAL_PLACES),
        "offer": pd.Categorical.from_codes(assignment.offer, schema.offers),
        "selected": assignment.selected.astype(np.int8),
        "holdout": assignment.holdout.astype(np.int8),
        "contact": (has_offer & ~assignment.holdout).astype(np.int8),
        "segment": pd.Categorical.from_codes(scored.segment, get_segment_names(policy.rules)),
        "uplift": scored.effect[shown].astype(float).round(DECIMAL_PLACES),
        "reason": format_reasons(policy, shown_offer, scored.reasons[shown]),
    }
    if economics.explore:
        propensity = np.where(
            assignment.selected,
            1 - assignment.holdout_probability,
            assignment.exploration_probability * accounts.eligible,
        )
        columns["explore"] = (has_offer & ~assignment.selected).astype(np.int8)
        columns["chance"] = propensity.round(DECIMAL_PLACES)
    if schema.value_column:
        columns["customer_value"] = np.array(accounts.value)
    if economics.price_columns:
        columns["customer_cost"] = accounts.cost[shown]
        columns["customer_incentive"] = accounts.incentive[shown]
    if economics.spend_varies:
        columns["expected_cost"] = (has_offer * customers.spend[shown]).round(DECIMAL_PLACES)
    if scored.clusters is not None:
        columns["cluster"] = to_text(scored.clusters)
    return pd.DataFrame(columns, copy=False)


def _stamp_rows(policy: Policy, table: pd.DataFrame, id_hashes: HashArray) -> pd.Categorical:
    """Return the list's stamp for each row with a probability of contact, and blanks elsewhere."""
    selected = table["selected"].to_numpy(bool)
    contact = table["contact"].to_numpy(bool)
    offer = table["offer"].cat.codes.to_numpy()
    without_ids = table.iloc[:, 1:]
    stamp = Stamp(
        plan=policy.name,
        customer_count=len(table),
        selected=Block.from_rows(id_hashes[selected], offer[selected], contact[selected]),
        selected_money_size=compute_money_size(without_ids[selected]),
    )
    is_stamped = selected
    if policy.economics.explore:
        pool = ~selected & (contact | (table["chance"].to_numpy() > 0))
        stamp = replace(
            stamp,
            exploration=Block.from_rows(id_hashes[pool], offer[pool], contact[pool]),
            explored_money_size=compute_money_size(without_ids[pool & contact]),
        )
        is_stamped = selected | pool
    return pd.Categorical.from_codes(is_stamped.astype(np.int8) - 1, [str(stamp)])


def _compute_figures(policy: Policy, scored: ScoredTable, table: pd.DataFrame) -> dict[str, Any]:
    contact = table["contact"] == 1
    contact_by_offer = table["offer"][contact].value_counts(sort=False)
    figures = {
        "plan": policy.name,
        "drift": scored.drift,
        "notices": list(scored.notices),
        "customers": len(table),
        "selected": int(table["selected"].sum()),
        "holdout": int(table["holdout"].sum()),
        "contact": int(contact.sum()),
        "contact_by_offer": contact_by_offer[contact_by_offer > 0].to_dict(),
    }
    if policy.forecast is None:
        return figures
    accounts = policy.forecast.compute_accounts(get_campaign_rows(policy, table), len(table))
    return figures | accounts.to_dict(include_parts=bool(policy.economics.explore))
