"""Comparison of the plan with baseline policies: targeting by churn risk, or by a user's column."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from steadylift.arrays import FloatArray, IntArray
from steadylift.campaign.constraints import Constraints, allocate_single_offer
from steadylift.campaign.decision import Decision
from steadylift.campaign.evaluation import PolicyEvaluator
from steadylift.campaign.fitting import OutOfFoldPolicies
from steadylift.campaign.policy import LAUNCH_VERDICTS, Policy
from steadylift.campaign.records import BaselineComparison
from steadylift.errors import InputError, Parameter
from steadylift.io.cells import (
    FALSE_LABELS,
    TRUE_LABELS,
    is_boolean_column,
    parse_numbers,
    to_labels,
)
from steadylift.io.tables import Table
from steadylift.sampling import rank_descending
from steadylift.stats.allocation import NO_OFFER

RISK_BASELINE_NAME = "churn-risk list"
TOP_SHARE = 0.2


def read_baseline_policies(file: Table, names: Sequence[str]) -> pd.DataFrame:
    """Parse each column as a boolean target set, or as the percentile ranks of a score."""
    policies = {name: _read_baseline_policy(file, name) for name in names}
    return pd.DataFrame(policies, index=range(len(file.cells)))


def compare_with_baselines(
    evaluator: PolicyEvaluator,
    out_of_fold: OutOfFoldPolicies,
    decision: Decision,
    baseline_policies: pd.DataFrame,
) -> dict[str, BaselineComparison]:
    """Return the plan's profit minus each baseline's, and the baseline's own, per pilot customer.

    A baseline gives the plan's most frequent offer, to eligible customers. A score targets as many
    customers as the plan does, or `TOP_SHARE` if the plan targets everyone or does not launch.
    """
    customers = evaluator.unscored_customers
    is_eligible = evaluator.accounts.eligible
    plan_offers = _assign_plan_offers(evaluator, out_of_fold, decision.policy)
    is_launch = decision.policy.verdict in LAUNCH_VERDICTS
    if is_launch:
        offer = int(np.bincount(plan_offers[plan_offers != NO_OFFER], minlength=1).argmax())
    else:
        offer = int(np.argmax([profit.estimate for profit in decision.comparison.to_everyone]))

    target_counts = np.sum(plan_offers != NO_OFFER, axis=1, keepdims=True)
    score_size_rule = "same"
    if not is_launch or target_counts.min() == is_eligible.sum():
        max_count = np.sum(allocate_single_offer(offer, customers, evaluator.economics) != NO_OFFER)
        target_counts = np.array([[min(max_count, TOP_SHARE * len(is_eligible))]])
        score_size_rule = "top"

    def select_top(scores: FloatArray) -> IntArray:
        scores = np.where(is_eligible, np.where(np.isnan(scores), -1, scores), -np.inf)
        ranks = np.argsort(rank_descending(scores, evaluator.pilot.keys, evaluator.economics.seed))
        return np.where(ranks < target_counts, offer, NO_OFFER)

    constraints = Constraints.from_customers(customers, evaluator.economics)
    comparison_count = max(baseline_policies.shape[1], 1)

    def evaluate_baseline(offers: IntArray, size_rule: str) -> BaselineComparison:
        difference = evaluator.estimate_difference(plan_offers, offers)
        return BaselineComparison(
            estimate=difference.estimate,
            low=difference.low,
            high=difference.high,
            share=float(np.mean(offers != NO_OFFER)),
            size=size_rule,
            profit=evaluator.estimate_profit(offers, comparison_count).to_dict(),
            within_caps=size_rule != "own" or constraints.is_satisfied(offers[0], customers),
        )

    results = {RISK_BASELINE_NAME: evaluate_baseline(select_top(out_of_fold.risk), score_size_rule)}
    for name, values in baseline_policies.items():
        if values.dtype == bool:
            offers = np.where(values & is_eligible, offer, NO_OFFER)[None]
            results[name] = evaluate_baseline(offers, "own")
        else:
            results[name] = evaluate_baseline(select_top(values.to_numpy()), score_size_rule)
    return results


def _read_baseline_policy(file: Table, name: str) -> np.ndarray:
    values = file.cells[file.find_column(name)]
    if values.nunique() <= len(TRUE_LABELS) + len(FALSE_LABELS):
        labels = to_labels(values)
        if is_boolean_column(labels):
            return labels.isin(TRUE_LABELS).to_numpy()  # A missing value is not targeted.
    try:
        scores = parse_numbers(values, file.decimal)
    except InputError as error:
        raise InputError(
            t"{Parameter('compare'):name} needs yes and no, or a score. {error}"
        ) from None
    ranks = pd.Series(scores).rank(pct=True).to_numpy()  # Periods need not share a scale.
    if np.isnan(ranks).all():
        raise InputError(f"Column {name!r} is blank, so there is nothing to compare with.")
    return ranks


def _assign_plan_offers(
    evaluator: PolicyEvaluator, out_of_fold: OutOfFoldPolicies, policy: Policy
) -> IntArray:
    """Return the plan's offers on the pilot, with shape (n_repeats, n_customers)."""
    if policy.offer is not None:
        customers = evaluator.unscored_customers
        return allocate_single_offer(policy.offer, customers, evaluator.economics)[None]
    if policy.verdict == "nobody":
        return np.full_like(out_of_fold.targeted, NO_OFFER)
    return out_of_fold.targeted
