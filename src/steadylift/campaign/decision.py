"""Step 4, decide: compare the targeting policy with one offer to everyone, and with no contact."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from steadylift.arrays import BoolArray, IntArray
from steadylift.campaign.confounding import Confounder
from steadylift.campaign.constraints import ScoredCustomers, allocate_single_offer
from steadylift.campaign.drift import ColumnProfile
from steadylift.campaign.evaluation import PolicyEvaluator
from steadylift.campaign.fitting import (
    FittedPilot,
    OutOfFoldPolicies,
    find_segment_offers,
    fit_rules,
)
from steadylift.campaign.forecast import ProfitForecast, ScoreCorrection, Totals
from steadylift.campaign.pilot import MIN_EVENT_COUNT, TableSchema
from steadylift.campaign.policy import LAUNCH_VERDICTS, Policy
from steadylift.stats.allocation import NO_OFFER
from steadylift.stats.estimates import Estimate
from steadylift.stats.power import Z_POWER
from steadylift.stats.surrogate_tree import get_segment_names

MIN_DILUTED_Z_SCORE = 3  # Strict, since it is a second test of the targeting policy.
MIN_SEGMENT_SIZE = 30  # In a smaller segment, the profit per customer is too noisy to report.
MIN_SIZE_RATIO = 1.5  # Of a recommended pilot's size to this pilot's.


@dataclass(frozen=True)
class PolicyComparison:
    """The verdict and the out-of-fold profits behind it, each per pilot customer."""

    verdict: str
    offer: int | None
    targeted: Estimate
    to_everyone: list[Estimate]
    top_fifth: Estimate


@dataclass(frozen=True)
class Decision:
    """A policy, its results on the pilot, and the corrections that forecast its alternatives."""

    policy: Policy
    comparison: PolicyComparison
    offers: IntArray
    assignment: IntArray  # The out-of-fold offers by which the policy is evaluated.
    evidence: Estimate  # The profit per pilot customer, without selection-bias correction.
    targeted: ScoreCorrection
    to_everyone: list[ScoreCorrection]
    by_rules: ScoreCorrection
    segment_offers: IntArray
    pilot_profit: float  # The forecast profit per pilot customer.


@dataclass(frozen=True)
class _Candidate:
    """A policy that the verdict may select."""

    offers: IntArray  # From the models of the whole pilot.
    assignment: IntArray  # Out of fold, with shape (n_repeats, n_customers).
    profit: Estimate  # Of `assignment`.
    correction: ScoreCorrection


def make_decision(evaluator: PolicyEvaluator, fitted: FittedPilot, schema: TableSchema) -> Decision:
    """Take the verdict from the out-of-fold policies, and the policy from the whole pilot."""
    features = evaluator.pilot.features
    row_count = len(evaluator.pilot)
    customers = fitted.allocation.customers
    comparison = compare_policies(evaluator, fitted.out_of_fold)

    def make_candidate(offers: IntArray, assignment: IntArray, profit: Estimate) -> _Candidate:
        totals = Totals.from_offers(offers, customers)
        # A target set far smaller than the out-of-fold ones cannot earn all of their profit.
        share = min(1, 2 * totals.count / max(row_count * np.mean(assignment != NO_OFFER), 1))
        correction = ScoreCorrection.from_estimate(
            profit.scale(share), row_count, totals, is_launch=comparison.verdict in LAUNCH_VERDICTS
        )
        return _Candidate(offers, assignment, profit, correction)

    targeted = make_candidate(
        fitted.allocation.offers, fitted.out_of_fold.targeted, comparison.targeted
    )
    to_everyone = []
    for index, profit in enumerate(comparison.to_everyone):
        offers = customers.assign_to_eligible(index)
        to_everyone.append(make_candidate(offers, offers[None], profit))
    verdict, offer, selected = _select_candidate(comparison, targeted, to_everyone)
    if offer is not None:
        to_everyone[offer] = selected

    rules = fit_rules(features, selected.offers)
    segment = rules.assign_segments(features)
    segment_offers = find_segment_offers(rules, segment, selected.offers)
    by_rules = make_candidate(
        offers=np.where(customers.accounts.eligible, segment_offers[segment], NO_OFFER),
        assignment=fitted.out_of_fold.by_rules,
        profit=evaluator.estimate_profit(fitted.out_of_fold.by_rules),
    )

    forecast = None
    if verdict in LAUNCH_VERDICTS:
        segment_masks = {
            name: segment == index for index, name in enumerate(get_segment_names(rules))
        }
        forecast = _build_forecast(evaluator, customers, verdict, selected, segment_masks)
    policy = Policy(
        schema=schema,
        economics=evaluator.economics,
        verdict=verdict,
        offer=offer,
        models=fitted.models,
        rules=rules,
        profiles=build_profiles(evaluator, schema),
        score_profile=ColumnProfile.from_values(pd.Series(customers.gain.max(axis=1))),
        forecast=forecast,
    )
    totals = Totals.from_offers(selected.offers, customers)
    return Decision(
        policy=policy,
        comparison=comparison,
        offers=selected.offers,
        assignment=selected.assignment,
        evidence=selected.profit,
        targeted=targeted.correction,
        to_everyone=[candidate.correction for candidate in to_everyone],
        by_rules=by_rules.correction,
        segment_offers=segment_offers,
        pilot_profit=selected.correction.forecast_profit(totals, row_count)["estimate"],
    )


def compare_policies(
    evaluator: PolicyEvaluator, out_of_fold: OutOfFoldPolicies
) -> PolicyComparison:
    """Estimate the profit of targeting and of each offer to everyone, and choose the verdict."""
    customers = evaluator.unscored_customers
    offer_count = evaluator.profits.shape[1]
    blanket_offers = [customers.assign_to_eligible(offer) for offer in range(offer_count)]
    to_everyone = [evaluator.estimate_profit(offers, offer_count) for offers in blanket_offers]

    targeted_change_cost = evaluator.compute_change_cost(out_of_fold.targeted)
    extra_change_cost = targeted_change_cost - evaluator.compute_change_cost(blanket_offers[0])
    paired_differences = {}
    for offer, offers in enumerate(blanket_offers):
        is_feasible = (allocate_single_offer(offer, customers, evaluator.economics) == offers).all()
        if is_feasible:
            paired_differences[offer] = evaluator.estimate_difference(
                out_of_fold.targeted, offers, extra_change_cost
            )

    targeted = evaluator.estimate_profit(out_of_fold.targeted)
    if targeted.low <= 0:
        diluted = _estimate_diluted_profit(evaluator, out_of_fold)
        if diluted is not None:
            targeted = diluted
    top_fifth = evaluator.estimate_profit(out_of_fold.select_top(0.2))
    verdict, best_offer = choose_verdict(
        evaluator.min_event_count, targeted, to_everyone, paired_differences, top_fifth
    )
    return PolicyComparison(verdict, best_offer, targeted, to_everyone, top_fifth)


def choose_verdict(
    event_count: int,
    targeted: Estimate,
    to_everyone: Sequence[Estimate],
    paired_differences: Mapping[int, Estimate],
    top_fifth: Estimate,
) -> tuple[str, int | None]:
    """Return the verdict and, for `everyone`, the offer. The first rule that applies decides.

    `event_count` is the minimum over the arms. `paired_differences` is the profit of targeting
    minus that of an offer to everyone, for each offer that the constraints allow everyone to get.
    """
    if event_count < MIN_EVENT_COUNT:
        return "inconclusive", None
    profitable = [offer for offer, profit in enumerate(to_everyone) if profit.low > 0]
    feasible = [offer for offer in profitable if offer in paired_differences]
    best = max(feasible or profitable, key=lambda offer: to_everyone[offer].estimate, default=None)
    if targeted.low > 0 and (best not in feasible or paired_differences[best].low > 0):
        return "target", None
    if best is not None:
        return "everyone", best
    if all(profit.high < 0 for profit in (*to_everyone, top_fifth)):
        return "nobody", None
    return "inconclusive", None


def build_profiles(evaluator: PolicyEvaluator, schema: TableSchema) -> dict[str, ColumnProfile]:
    """Return the distribution of each feature, and of each column of values or costs."""
    columns = dict(evaluator.pilot.features.items())
    for name, amounts in evaluator.accounts.get_columns(schema, evaluator.economics).items():
        columns.setdefault(name, amounts)
    return {name: ColumnProfile.from_values(values) for name, values in columns.items()}


def check_confounders(
    evaluator: PolicyEvaluator,
    out_of_fold: OutOfFoldPolicies,
    decision: Decision,
    confounders: Sequence[Confounder],
    is_pilot_row: BoolArray,
) -> None:
    """Raise `InputError` if adjusting for an excluded column would change the decision."""
    original = decision.comparison
    for confounder in confounders:
        shift = np.outer(is_pilot_row, np.r_[0, confounder.shift])
        scores = replace(evaluator.aipw_scores, by_arm=evaluator.aipw_scores.by_arm + shift)
        adjusted = compare_policies(replace(evaluator, aipw_scores=scores), out_of_fold)
        if original.verdict == "target":
            is_unchanged = adjusted.targeted.low > 0
        elif original.offer is not None:
            is_unchanged = adjusted.to_everyone[original.offer].low > 0
        else:
            is_unchanged = adjusted.verdict == original.verdict
        if not is_unchanged:
            raise confounder.make_error()


def compute_required_sample_size(
    row_count: int, event_count: int, comparison: PolicyComparison, min_effect_size: float
) -> tuple[int, Estimate, bool]:
    """Return the pilot size at which a verdict has 80% power, if the estimates are right.

    A launch needs targeting or one offer to be profitable. `nobody` needs every offer and the top
    fifth to be unprofitable. Also returns the estimate that decides the size, and whether the size
    is a lower bound, because that estimate is nearer zero than `min_effect_size` or a quarter of
    its standard error.
    """
    basis = max([*comparison.to_everyone, comparison.targeted], key=_compute_z_score)
    if basis.estimate <= 0:
        basis = max([*comparison.to_everyone, comparison.top_fifth], key=_compute_z_score)
    effect_size = max(abs(basis.estimate), min_effect_size, basis.standard_error / 4)
    if event_count < MIN_EVENT_COUNT:  # The estimates are unreliable, so only the events count.
        size_ratio = 2 * MIN_EVENT_COUNT / max(event_count, 1)
    elif effect_size:
        size_ratio = ((basis.margin + Z_POWER * basis.standard_error) / effect_size) ** 2
    else:
        size_ratio = 1
    size = row_count * max(size_ratio, MIN_SIZE_RATIO)
    rounded_size = int(float(f"{size:.2g}"))
    is_lower_bound = size_ratio > MIN_SIZE_RATIO and effect_size > abs(basis.estimate)
    return rounded_size, basis, is_lower_bound


def _compute_z_score(profit: Estimate) -> float:
    return profit.estimate / profit.standard_error if profit.standard_error else -math.inf


def _estimate_diluted_profit(
    evaluator: PolicyEvaluator, out_of_fold: OutOfFoldPolicies
) -> Estimate | None:
    """Evaluate a policy that fills each group's maximum share at random from those who gain.

    The real policy takes the largest gains, so this estimate is conservative. It is far more
    precise where the constraints select few pilot rows. Returns None unless it is clearly positive.
    """
    economics = evaluator.economics
    group = evaluator.accounts.group
    if group is None or out_of_fold.unconstrained is None or not economics.max_group_share:
        return None
    # A minimum share or a change cost can select customers whose gain is negative.
    if economics.min_group_share or evaluator.previous_status is not None:
        return None
    targeted_count = np.bincount(group.codes, np.sum(out_of_fold.targeted != NO_OFFER, axis=0))
    gaining_count = np.bincount(group.codes, np.sum(out_of_fold.unconstrained != NO_OFFER, axis=0))
    probability = np.minimum(targeted_count / gaining_count.clip(1), 1)[group.codes]
    weighted = replace(evaluator, weights=evaluator.weights * probability[:, None])
    profit = weighted.estimate_profit(out_of_fold.unconstrained)
    if profit.low > 0 and profit.estimate > MIN_DILUTED_Z_SCORE * profit.standard_error:
        return profit
    return None


def _select_candidate(
    comparison: PolicyComparison, targeted: _Candidate, to_everyone: list[_Candidate]
) -> tuple[str, int | None, _Candidate]:
    """Return the final verdict, its offer if it is `everyone`, and the policy to apply.

    `target` is revised if the whole pilot's models select nobody, or give everyone one offer.
    """
    if comparison.offer is not None:
        return comparison.verdict, comparison.offer, to_everyone[comparison.offer]
    if comparison.verdict == "nobody":
        return "nobody", None, replace(targeted, offers=np.full(len(targeted.offers), NO_OFFER))
    if comparison.verdict == "target":
        if (targeted.offers == NO_OFFER).all():
            return "inconclusive", None, targeted
        offer = int(targeted.offers.max())
        if (targeted.offers == to_everyone[offer].offers).all():
            return "everyone", offer, targeted
    return comparison.verdict, None, targeted


def _build_forecast(
    evaluator: PolicyEvaluator,
    customers: ScoredCustomers,
    verdict: str,
    selected: _Candidate,
    segment_masks: Mapping[str, BoolArray],
) -> ProfitForecast:
    overall = selected.correction
    segments = {}
    for name, is_in_segment in segment_masks.items():
        assignment = np.where(is_in_segment, selected.assignment, NO_OFFER)
        segments[name] = _compute_segment_correction(evaluator, overall, assignment)
    untargeted = overall
    if verdict == "target":
        untargeted = _compute_exploration_correction(evaluator, customers, selected.assignment)
    rates = evaluator.compute_targeted_rates(selected.assignment)
    return ProfitForecast(overall, segments, rates, others=untargeted)


def _compute_segment_correction(
    evaluator: PolicyEvaluator, overall: ScoreCorrection, assignment: IntArray
) -> ScoreCorrection | None:
    """Return `overall` with one segment's standard error, so that the segments sum to the total."""
    is_targeted = assignment != NO_OFFER
    mean_value = float(np.mean(is_targeted * evaluator.accounts.value))
    if is_targeted.mean(axis=0).sum() < MIN_SEGMENT_SIZE or not mean_value:
        return None
    if is_targeted.all():
        return overall
    return overall.with_error(evaluator.estimate_profit(assignment).scale(1 / mean_value))


def _compute_exploration_correction(
    evaluator: PolicyEvaluator, customers: ScoredCustomers, assignment: IntArray
) -> ScoreCorrection:
    """Return the correction for a random offer to eligible customers outside the target set."""
    is_untargeted = (assignment == NO_OFFER) & customers.accounts.eligible
    profit = evaluator.estimate_mean(
        profits=is_untargeted * evaluator.profits.mean(axis=1),
        pooled_errors=is_untargeted * evaluator.pooled_errors.mean(axis=1),
    )
    frequency = is_untargeted.mean(axis=0)
    total_score = frequency @ customers.gain.mean(axis=1)
    total_value = frequency @ customers.accounts.value
    totals = Totals(0, total_score, 0, total_value)
    return ScoreCorrection.from_estimate(profit, len(frequency), totals)
