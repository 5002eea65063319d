"""Off-policy evaluation of any assignment of offers, from a pilot's AIPW scores."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from steadylift.arrays import BoolArray, FloatArray, IntArray, divide_or_nan
from steadylift.campaign.constraints import ScoredCustomers
from steadylift.campaign.economics import CustomerEconomics, Economics
from steadylift.campaign.pilot import count_events
from steadylift.errors import InputError, Parameter
from steadylift.experiment import Experiment
from steadylift.sampling import FOLD_COUNT
from steadylift.stats.aipw import AIPWScores
from steadylift.stats.allocation import NO_OFFER
from steadylift.stats.estimates import (
    Estimate,
    compute_effective_cluster_count,
    estimate_cross_fitted_mean,
)


@dataclass(frozen=True)
class PolicyEvaluator:
    """Estimates the profit per pilot customer of an assignment of offers.

    An assignment holds an offer index or `NO_OFFER` for each customer. Its shape is
    (n_customers,), or (n_repeats, n_customers) under repeated cross-fitting.
    """

    pilot: Experiment
    aipw_scores: AIPWScores
    economics: Economics
    accounts: CustomerEconomics
    customer_count: int  # The number of customers to which the budget applies.
    # 1 in the previous target set, −1 outside it, and 0 for a new customer.
    previous_status: FloatArray | None = None
    # With earlier campaigns, these two have shape (n_customers, n_offers).
    weights: FloatArray | float = 1.0
    is_training_row: BoolArray | None = None
    offset: FloatArray | None = None  # Subtracted from the outcome before the learner is fitted.

    @cached_property
    def profits(self) -> FloatArray:
        """Each customer's doubly robust profit under each offer."""
        control, treated = np.hsplit(self.aipw_scores.by_arm, [1])
        return self.weights * self.economics.compute_gain(self.accounts, treated - control, treated)

    @cached_property
    def pooled_errors(self) -> FloatArray:
        """Each row's error in `profits`, if the residuals had the same distribution in all arms.

        A small control arm may contain none of the large outcomes that the other arms do.
        """
        value = self.economics.value * self.accounts.value[:, None]
        control_propensity, offer_propensity = np.hsplit(self.aipw_scores.propensity, [1])
        offer_variance = (value - self.accounts.incentive) ** 2 / offer_propensity
        variance = offer_variance + value**2 / control_propensity
        residual = self.aipw_scores.residual
        signed_residual = np.where(self.pilot.arm == 0, -residual, residual)
        return self.weights * signed_residual[:, None] * np.sqrt(variance)

    @cached_property
    def degrees_of_freedom(self) -> float:
        """The smallest effective cluster count of any arm, minus 1; infinite without clusters."""
        cluster = self.pilot.cluster
        if cluster is None:
            return np.inf
        cluster_counts = [
            compute_effective_cluster_count(cluster[self.pilot.arm == arm])
            for arm in set(self.pilot.arm)
        ]
        return max(min(cluster_counts) - 1, 1)

    @cached_property
    def unscored_customers(self) -> ScoredCustomers:
        """The pilot's customers without a model: the spend uses each offer's mean success rate."""
        success_rate = self.aipw_scores.by_arm[:, 1:].mean(axis=0).clip(0, 1)
        spend = self.accounts.compute_spend(success_rate)
        return ScoredCustomers(
            gain=spend,
            spend=spend,
            keys=self.pilot.keys,
            accounts=self.accounts,
            budget_share=len(self.pilot) / self.customer_count,
            is_sample=True,
        )

    @cached_property
    def min_event_count(self) -> int:
        """The minimum of `count_events` over the arms."""
        return int(count_events(self.pilot.arm, self.pilot.outcome).min())

    def check_constraints(self) -> None:
        """Raise `InputError` if the constraints allow less than one pilot contact per fold."""
        if not self.accounts.eligible.any():
            raise InputError(
                t"Nobody in the pilot is eligible, so no policy can be evaluated on it. Check the "
                t"column that {Parameter('eligible'):name} names."
            )
        row_count = len(self.pilot)
        budget = self.economics.scale_budget(row_count / self.customer_count)
        min_spend = self.unscored_customers.spend.mean(axis=0).min()
        if self.economics.max_share * row_count < FOLD_COUNT:
            cap = Parameter("max_share", self.economics.max_share)
        elif budget < FOLD_COUNT * min_spend:
            cap = Parameter("budget", self.economics.budget)
        else:
            return
        raise InputError(
            t"Scaled to the pilot, {cap} allows under {FOLD_COUNT} contacts, which is too few to "
            t"judge. Raise it, or choose among fewer customers."
        )

    def compute_change_cost(self, offers: IntArray) -> FloatArray:
        """Return `change_cost` for each customer who enters or leaves the target set, else 0."""
        previous_status = 0 if self.previous_status is None else self.previous_status
        is_changed = previous_status * np.where(offers == NO_OFFER, 1, -1) > 0
        return np.where(is_changed, self.economics.change_cost, 0.0)

    def estimate_profit(self, offers: IntArray, comparison_count: int = 1) -> Estimate:
        """Estimate the profit of `offers`, with an interval corrected for multiple comparisons."""
        profits = select_by_offer(self.profits, offers)
        errors = select_by_offer(self.pooled_errors, offers)
        return self.estimate_mean(profits, errors, comparison_count)

    def estimate_difference(
        self, offers: IntArray, baseline_offers: IntArray, extra_cost: FloatArray | float = 0
    ) -> Estimate:
        """Estimate the paired difference in profit from `baseline_offers`, minus `extra_cost`."""

        def subtract_baseline(values: FloatArray) -> FloatArray:
            return select_by_offer(values, offers) - select_by_offer(values, baseline_offers)

        return self.estimate_mean(
            subtract_baseline(self.profits) - extra_cost, subtract_baseline(self.pooled_errors)
        )

    def estimate_mean(
        self, profits: FloatArray, pooled_errors: FloatArray, comparison_count: int = 1
    ) -> Estimate:
        estimate = estimate_cross_fitted_mean(
            profits, comparison_count, self.pilot.cluster, pooled_errors
        )
        return replace(estimate, degrees_of_freedom=self.degrees_of_freedom)

    def compute_targeted_rates(self, assignment: IntArray) -> dict[str, float]:
        """Return the target set's mean outcome, with its offers and without them."""
        control, treated = np.hsplit(self.aipw_scores.by_arm, [1])
        weights = self.weights * np.ones_like(treated)
        total_weight = select_by_offer(weights, assignment).sum()

        def compute_weighted_mean(scores: FloatArray) -> float:
            total = select_by_offer(weights * scores, assignment).sum()
            return float(divide_or_nan(total, total_weight))

        return {
            "contacted": compute_weighted_mean(treated),
            "held_out": compute_weighted_mean(control),
        }

    def compute_revenue_std(self, assignment: IntArray, by_cluster: bool) -> float:
        """Return the standard deviation of revenue in the target set, or of its cluster means."""
        pilot = self.pilot
        is_targeted = (assignment != NO_OFFER).any(axis=0)
        revenue = pd.Series(self.economics.value * self.accounts.value * pilot.outcome)[is_targeted]
        if by_cluster and pilot.cluster is not None:
            revenue -= revenue.groupby(pilot.arm[is_targeted]).transform("mean")
            revenue = revenue.groupby(pilot.cluster[is_targeted]).mean()
        return float(revenue.std(ddof=0))


def select_by_offer(values: FloatArray, offers: IntArray) -> FloatArray:
    """Return `values[customer, offer]`, or 0 for `NO_OFFER`, as (n_repeats, n_customers)."""
    selected = values[np.arange(len(values)), np.atleast_2d(offers)]
    return np.where(offers == NO_OFFER, 0.0, selected)
