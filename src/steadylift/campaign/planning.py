"""From validated inputs to a decision and a target list: check, cross-fit, decide, select."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from steadylift.campaign.adjustment import compute_outcome_offset
from steadylift.campaign.checks import CheckedPilot, check_pilot, check_prices
from steadylift.campaign.decision import Decision, build_profiles, check_confounders, make_decision
from steadylift.campaign.evaluation import PolicyEvaluator
from steadylift.campaign.fitting import OutOfFoldPolicies, fit_pilot, measure_stability
from steadylift.campaign.history import (
    DECISIVE_Z_SCORE,
    Period,
    iterate_history_samples,
    pool_history,
)
from steadylift.campaign.inputs import PlanInputs
from steadylift.campaign.options import PlanOptions
from steadylift.campaign.pilot import MIN_EVENT_COUNT
from steadylift.campaign.scoring import score_customers
from steadylift.campaign.shift import check_distribution_shift
from steadylift.campaign.targeting import TargetList, build_targets
from steadylift.io.ids import hash_clusters
lazy from steadylift.campaign.paper_models import evaluate_paper_models


@dataclass(frozen=True)
class Analysis:
    """The evidence for a plan, and the decision that follows from it."""

    checked: CheckedPilot
    pilot_evaluator: PolicyEvaluator  # On the pilot alone.
    evaluator: PolicyEvaluator  # On the pilot and any history.
    baseline_policies: pd.DataFrame  # For the rows of `evaluator`.
    out_of_fold: OutOfFoldPolicies
    decision: Decision
    periods: list[dict[str, float]] | None  # The size and weight of each, if there is a history.
    paper_models: list[dict[str, Any]] | None
    stability: dict[str, float] | None = None


def analyse_pilot(inputs: PlanInputs, options: PlanOptions) -> Analysis:
    """Check the pilot, cross-fit the learner, and reach a verdict."""
    checked, pilot_evaluator = _check_trial(inputs, options.observational)
    # A sample of a large history is tried first, and all of it only if that is not decisive.
    for history in iterate_history_samples(inputs.history, options.seed):
        analysis = _fit_and_decide(inputs, options, checked, pilot_evaluator, history)
        if _is_decisive(analysis.decision):
            break

    evaluator = analysis.evaluator
    decision = analysis.decision
    # With a history, the strata are the periods, and the first is the pilot.
    is_pilot_row = (evaluator.pilot.stratum == 0) | (not inputs.history)
    check_confounders(evaluator, analysis.out_of_fold, decision, checked.confounders, is_pilot_row)
    has_target_set = decision.policy.verdict in {"target", "inconclusive"}
    if has_target_set and evaluator.min_event_count >= MIN_EVENT_COUNT:
        stability = measure_stability(evaluator, decision.offers, options.workers)
        return replace(analysis, stability=stability)
    return analysis


def select_targets(inputs: PlanInputs, analysis: Analysis, options: PlanOptions) -> TargetList:
    """Apply the policy to the customers, unless its forecast would rest on distribution shift."""
    policy = analysis.decision.policy
    scored = score_customers(policy, inputs.customers)
    if policy.forecast:
        for campaign in inputs.history:
            pilot_profiles = build_profiles(analysis.pilot_evaluator, inputs.schema)
            sample = campaign.draw_customer_sample()
            check_distribution_shift(policy, pilot_profiles, sample, inputs.accepted_columns)
        if options.customers is not None:
            check_distribution_shift(
                policy, policy.profiles, scored.sample, inputs.accepted_columns
            )
    return build_targets(policy, scored, inputs.previous, options.period)


def _check_trial(inputs: PlanInputs, observational: bool) -> tuple[CheckedPilot, PolicyEvaluator]:
    trial = inputs.trial
    economics = inputs.economics
    prices = trial.accounts.get_columns(inputs.schema, economics)
    check_prices(prices, trial.experiment, observational)
    checked = check_pilot(
        trial.experiment,
        trial.metadata,
        trial.table.cells,
        observational=observational,
        baseline=trial.baseline_columns,
        seed=economics.seed,
    )
    evaluator = PolicyEvaluator(
        pilot=trial.experiment,
        aipw_scores=checked.scores,
        economics=economics,
        accounts=trial.accounts,
        customer_count=len(inputs.customers.table.cells),
        offset=compute_outcome_offset(trial.experiment, trial.baseline_columns),
    )
    return checked, evaluator


def _fit_and_decide(
    inputs: PlanInputs,
    options: PlanOptions,
    checked: CheckedPilot,
    pilot_evaluator: PolicyEvaluator,
    history: list[Period],
) -> Analysis:
    trial = inputs.trial
    evaluator = pilot_evaluator
    customer_keys = trial.experiment.keys
    baseline_policies = trial.baseline_policies
    periods = None
    if history:
        clusters = None
        if inputs.schema.cluster:
            clusters = hash_clusters(trial.table.cells[inputs.schema.cluster])[trial.metadata.rows]
        evaluator, customer_keys, baseline_policies, periods = pool_history(
            pilot_evaluator,
            baseline_policies,
            clusters,
            history,
            checked.unadjusted_features,
            trial.baseline_columns,
        )
    if inputs.previous is not None:
        evaluator = replace(evaluator, previous_status=inputs.previous.get_status(customer_keys))
    evaluator.check_constraints()

    paper_models = None
    if options.paper_models:
        paper_models = evaluate_paper_models(evaluator, inputs.schema, options.workers)
    fitted = fit_pilot(evaluator, options.workers)
    return Analysis(
        checked=checked,
        pilot_evaluator=pilot_evaluator,
        evaluator=evaluator,
        baseline_policies=baseline_policies,
        out_of_fold=fitted.out_of_fold,
        decision=make_decision(evaluator, fitted, inputs.schema),
        periods=periods,
        paper_models=paper_models,
    )


def _is_decisive(decision: Decision) -> bool:
    evidence = decision.evidence
    is_clear = evidence.estimate > DECISIVE_Z_SCORE * evidence.standard_error
    return decision.policy.verdict == "target" and is_clear
