"""Every figure of a plan's report, under the keys of `summary.json`. Nothing here decides."""

from dataclasses import asdict, replace
from typing import Any, cast

import numpy as np

from steadylift.arrays import IntArray
from steadylift.campaign.baseline_policies import compare_with_baselines
from steadylift.campaign.constraints import Constraints, allocate_offers
from steadylift.campaign.decision import compute_required_sample_size
from steadylift.campaign.economics import Economics
from steadylift.campaign.fitting import find_decisive_features
from steadylift.campaign.forecast import ScoreCorrection, Totals
from steadylift.campaign.inputs import PlanInputs
from steadylift.campaign.options import PlanOptions
from steadylift.campaign.pilot import MIN_EVENT_COUNT
from steadylift.campaign.planning import Analysis
from steadylift.campaign.recommendation import DecisionRecord
from steadylift.campaign.records import PlanSummary
from steadylift.campaign.segments import summarise_segments, summarise_target_rules
from steadylift.campaign.sensitivity import compute_holdout_power, compute_sensitivity
from steadylift.campaign.storage import SUMMARY_FORMAT
from steadylift.campaign.targeting import TargetList
from steadylift.stats.allocation import NO_OFFER

type Entries = dict[str, Any]  # A part of the summary.

MIN_CLEAR_Z_SCORE = 3  # Below it, the correction for selection bias is large.
MIN_MARGIN_SHARE = 0.1  # Of a contact's cost. A thinner margin is not worth a larger pilot.
MIN_HOLDOUT_UNITS = 2
CURVE_SHARES = np.arange(21) / 20
ZERO_PROFIT = {"estimate": 0.0, "low": 0.0, "high": 0.0}


def summarise_plan(
    inputs: PlanInputs, analysis: Analysis, targets: TargetList, options: PlanOptions
) -> PlanSummary:
    """Money is for these customers, except in `profit_by_size` and `lead_over`: the pilot's."""
    policy = analysis.decision.policy
    selected_by_offer = targets.table["offer"][targets.table["selected"] == 1].value_counts(
        sort=False
    )
    selected_by_offer = selected_by_offer[selected_by_offer > 0]
    segments = summarise_segments(analysis.decision, targets)
    summary: Entries = {
        "format_version": SUMMARY_FORMAT,
        "verdict": policy.verdict,
        "offer": selected_by_offer.index[0] if len(selected_by_offer) == 1 else None,
        "profit_per_customer": ZERO_PROFIT,
        "profit": ZERO_PROFIT,
        "spend": 0.0,
        "outlay_per_customer": 0.0,
        "adjusted_for_drift": False,
        "marginal": False,
        **targets.figures,
        "selected_by_offer": selected_by_offer.to_dict(),
        **_summarise_alternatives(analysis, targets),
        **_summarise_constraints(analysis, targets),
        **_summarise_evidence(inputs, analysis),
        "segments": segments,
        "whom": summarise_target_rules(policy.rules, segments),
        "observational": options.observational,
        "scored_pilot": options.customers is None,
        "notices": inputs.notices,
    }
    if policy.forecast:
        summary |= _summarise_launch(analysis, targets)
    if policy.verdict == "inconclusive":
        summary["profit_per_customer"] = {name: summary["list"][name] for name in ZERO_PROFIT}
        summary["outlay_per_customer"] = summary["list"]["spend"] / summary["customers"]
        summary |= _summarise_required_pilot(analysis)
    if summary["contact"] or (policy.verdict == "inconclusive" and summary["list"]["customers"]):
        summary["sensitivity"] = _tabulate_sensitivity(summary)
    record = DecisionRecord.from_summary(cast(PlanSummary, summary))
    summary["recommendation"] = record.action.value
    return cast(PlanSummary, summary)


def _get_selected_offers(targets: TargetList) -> IntArray:
    table = targets.table
    return table["offer"].where(table["selected"] == 1).cat.codes.to_numpy(np.intp)


def _summarise_alternatives(analysis: Analysis, targets: TargetList) -> Entries:
    """Forecast the model's list, each offer to everyone, and the rules, on these customers."""
    decision = analysis.decision
    policy = decision.policy
    customers = targets.scored.customers
    customer_count = len(targets.table)
    constraints = Constraints.from_customers(customers, policy.economics)

    def forecast(correction: ScoreCorrection, offers: IntArray) -> Entries:
        totals = Totals.from_offers(offers, customers)
        return {
            **correction.forecast_profit(totals, customer_count),
            "customers": totals.count,
            "share": totals.count / customer_count,
            "spend": totals.spend,
            "within_caps": constraints.is_satisfied(offers, customers),
        }

    if policy.verdict == "target":
        model_offers = _get_selected_offers(targets)
    else:
        model_offers = allocate_offers(customers, policy.economics, targets.previous_status)
    everyone = {
        name: forecast(decision.to_everyone[offer], customers.assign_to_eligible(offer))
        for offer, name in enumerate(policy.schema.offers)
    }
    summary: Entries = {"list": forecast(decision.targeted, model_offers), "everyone": everyone}
    if analysis.stability:
        segment_offers = decision.segment_offers[targets.scored.segment]
        rule_offers = np.where(customers.accounts.eligible, segment_offers, NO_OFFER)
        summary["rules"] = forecast(decision.by_rules, rule_offers)
    return summary


def _summarise_constraints(analysis: Analysis, targets: TargetList) -> Entries:
    policy = analysis.decision.policy
    schema = policy.schema
    customers = targets.scored.customers
    accounts = customers.accounts
    roles = {
        "value_column": schema.value_column,
        "eligible": schema.eligible,
        "group": schema.group,
    }
    summary: Entries = {"terms": asdict(policy.economics) | roles}
    if schema.eligible:
        summary["eligible"] = accounts.eligible.sum()
    if accounts.group is not None:
        marks = targets.table[["selected", "contact"]].astype(int)
        marks = marks.assign(customers=1, eligible=accounts.eligible)
        counts = marks.groupby(accounts.group).sum().rename_axis("group").reset_index()
        counts["share"] = counts["selected"] / counts["customers"]
        summary["groups"] = counts.to_dict("records")
    if policy.forecast and policy.economics.limits_groups:
        unconstrained = replace(policy, economics=_remove_group_limits(policy.economics))
        best_offers = unconstrained.assign_offers(customers, targets.previous_status)
        best_score = Totals.from_offers(best_offers, customers).score
        actual_score = Totals.from_offers(_get_selected_offers(targets), customers).score
        summary["price_of_limits"] = best_score - actual_score
    return summary


def _remove_group_limits(economics: Economics) -> Economics:
    return replace(economics, min_group_share={}, max_group_share={})


def _summarise_evidence(inputs: PlanInputs, analysis: Analysis) -> Entries:
    """Report what the pilot showed, which does not depend on the customer table."""
    evaluator = analysis.evaluator
    out_of_fold = analysis.out_of_fold
    policy = analysis.decision.policy
    decisive_features = []
    if policy.verdict == "target":
        decisive_features = find_decisive_features(evaluator, policy.models)
        decisive_features += inputs.trial.accounts.get_columns(inputs.schema, inputs.economics)
    summary: Entries = {
        "pilot": _summarise_pilot(inputs, analysis),
        "profit_by_size": [
            {"share": share, **evaluator.estimate_profit(out_of_fold.select_top(share)).to_dict()}
            for share in CURVE_SHARES
        ],
        "lead_over": compare_with_baselines(
            evaluator, out_of_fold, analysis.decision, analysis.baseline_policies
        ),
        "not_adjusted_for": analysis.checked.unadjusted_features,
        "baseline": inputs.trial.baseline_columns,
        "possible_confounders": [
            confounder.name
            for confounder in analysis.checked.confounders
            if confounder.exceeds_margin
        ],
        "decisive_features": list(dict.fromkeys(decisive_features)),
    }
    optional_entries = {
        "stability": analysis.stability,
        "history": analysis.periods,
        "paper_models": analysis.paper_models,
    }
    return summary | {name: entry for name, entry in optional_entries.items() if entry}


def _summarise_pilot(inputs: PlanInputs, analysis: Analysis) -> Entries:
    pilot = inputs.trial.experiment
    metadata = inputs.trial.metadata
    schema = inputs.schema
    sizes = np.bincount(pilot.arm)
    means = np.bincount(pilot.arm, pilot.outcome) / sizes
    return {
        "rows": len(pilot),
        "control": schema.arms[0],
        "good_outcome": str(schema.outcome),
        "amount": schema.outcome.is_continuous,
        "arms": [
            {"arm": arm, "n": size, "mean": schema.outcome.restore_sign(mean)}
            for arm, size, mean in zip(schema.arms, sizes, means, strict=True)
        ],
        "fewest_events": analysis.pilot_evaluator.min_event_count,
        "id": schema.id,
        "cluster": schema.cluster,
        "clusters": len(pilot.get_assignment_units()[0]) if schema.cluster else None,
        "features": [feature.name for feature in schema.features],
        "left_out": metadata.left_out,
        "arms_set_aside": metadata.arms_set_aside,
        "repeats": len(analysis.out_of_fold.targeted),
        "share": np.mean(analysis.decision.offers != NO_OFFER),
    }


def _summarise_launch(analysis: Analysis, targets: TargetList) -> Entries:
    decision = analysis.decision
    evidence = decision.evidence
    table = targets.table
    selected = table["selected"] == 1
    profit_per_contact = targets.figures["promised_per_contact"]["estimate"]

    # Under a cap, an offer to everyone reaches only some of those whom the pilot evaluated.
    reach = 1
    if decision.policy.verdict == "everyone":
        reach = selected.mean() / np.mean(decision.offers != NO_OFFER)
    profit_change = profit_per_contact * selected.mean() - reach * decision.pilot_profit

    is_clustered = "cluster" in table
    unit_count = targets.figures["selected"]
    holdout_count = targets.figures["holdout"]
    if is_clustered:
        unit_count = table["cluster"][selected].nunique()
        holdout_count = table["cluster"][table["holdout"] == 1].nunique()
    power = compute_holdout_power(
        revenue_std=analysis.evaluator.compute_revenue_std(decision.assignment, is_clustered),
        unit_count=unit_count,
        holdout_share=holdout_count / (unit_count or 1),
        expected_profit=profit_per_contact,
    )
    if power["share_for_80_percent_power"] * unit_count < MIN_HOLDOUT_UNITS:
        power["share_for_80_percent_power"] = MIN_HOLDOUT_UNITS / unit_count
    return {
        "adjusted_for_drift": abs(profit_change) > reach * evidence.standard_error / 2,
        "marginal": evidence.estimate < MIN_CLEAR_Z_SCORE * evidence.standard_error,
        "holdout_power": power,
    }


def _summarise_required_pilot(analysis: Analysis) -> Entries:
    evaluator = analysis.evaluator
    comparison = analysis.decision.comparison
    min_margin = MIN_MARGIN_SHARE * evaluator.accounts.cost.mean(axis=0).min()
    size, basis, is_lower_bound = compute_required_sample_size(
        len(evaluator.pilot), evaluator.min_event_count, comparison, min_margin
    )
    offers = zip(analysis.decision.policy.schema.offers, comparison.to_everyone, strict=True)
    offer = next((name for name, profit in offers if profit is basis), None)
    if offer is not None:
        policy = "everyone"
    elif basis is comparison.targeted:
        policy = "list"
    else:
        policy = "top fifth"
    return {
        "pilot_needed": size,
        "pilot_needed_for": {"policy": policy, "offer": offer, "is_lower_bound": is_lower_bound},
        "too_few_events": evaluator.min_event_count < MIN_EVENT_COUNT,
    }


def _tabulate_sensitivity(summary: Entries) -> list[Entries]:
    """Give each entry per customer, and as the `total` for the campaign or the unproven list."""
    entries = compute_sensitivity(summary["profit_per_customer"], summary["outlay_per_customer"])
    if summary["contact"]:
        totals = compute_sensitivity(summary["profit"], summary["spend"])
    else:
        profit = {name: summary["list"][name] * summary["customers"] for name in ZERO_PROFIT}
        totals = compute_sensitivity(profit, summary["list"]["spend"])
    return [
        {**entry, "total": {name: total[name] for name in ZERO_PROFIT}}
        for entry, total in zip(entries, totals, strict=True)
    ]
