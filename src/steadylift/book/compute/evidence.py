"""The results of chapter 8 and the scorecard, which always use the papers' data."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from steadylift.arrays import FloatArray
from steadylift.book.compute.shared import (
    make_customer_simulation,
    make_risk_learner,
    make_seeds,
    reconstruct_paper_1,
    reconstruct_paper_2,
    score_regime,
)
from steadylift.book.scorecard import (
    apply_published_segments_by_run,
    collect_reproduced_numbers,
    compare_with_published,
)
from steadylift.book.user_inputs import fit_user_learners
from steadylift.cache import cached
from steadylift.formatting import format_interval
from steadylift.io.hillstrom import load_hillstrom
from steadylift.papers.claims import (
    Findings,
    collect_findings,
    evaluate_paper_1_claims,
    evaluate_paper_2_claims,
    evaluate_proxy_policies,
    evaluate_scenarios,
)
from steadylift.papers.real_trial import (
    TrialCase,
    evaluate_procedure,
    run_leaf_checks,
    run_real_trial,
)
from steadylift.papers.regimes import ContractProxy, Semisynthetic
from steadylift.papers.runs import Run
from steadylift.papers.scenarios import (
    BASELINE_SCENARIO,
    CHURN_RISK,
    Scenario,
    make_scenario_regimes,
    run_pilots,
)
from steadylift.papers.specification_steps import BALANCED, run_specification_steps
from steadylift.papers.specifications import CORRECTED, RECONSTRUCTED
from steadylift.papers.study import Study, paper_learners, paper_regimes
from steadylift.settings import Settings
from steadylift.stats.estimates import Estimate, estimate_mean
from steadylift.stats.learners import Label, Learner
from steadylift.stats.overlap import average_over_pairs
from steadylift.stats.policy_value import Prices


class _TrialInputs(NamedTuple):
    """The arguments of `run_real_trial`."""

    trial: pd.DataFrame | None
    learners: dict[Label, Learner]
    seeds: range


def specification_steps(settings: Settings) -> pd.DataFrame:
    """Step from the corrected specification to the reconstructed one, at the paper's prices."""
    regimes = {
        specification: paper_regimes(settings, specification)
        for specification in (CORRECTED, RECONSTRUCTED)
    }
    learners = {
        specification: paper_learners(settings, specification)
        for specification in (CORRECTED, BALANCED, RECONSTRUCTED)
    }
    return run_specification_steps(
        regimes, learners, settings.seeds, settings.workers, settings.train_size
    )


def scorecard(settings: Settings) -> pd.DataFrame:
    """Compare each published number with its reproduction."""
    paper_2_study = reconstruct_paper_2(settings)
    reproduced = collect_reproduced_numbers(reconstruct_paper_1(settings), paper_2_study)
    return compare_with_published(reproduced, settings, has_hillstrom=paper_2_study.real)


def scenarios(settings: Settings) -> dict[str, Scenario]:
    """Fit the seven models and a churn-risk model on repeated pilots in each scenario.

    Parameters
    ----------
    settings : Settings
        The book's parameters.

    Returns
    -------
    dict of str to Scenario
        By name. The baseline scenario has ``n_seeds // 2`` pilots, each other scenario has
        ``n_seeds // 4``, and all have at least 3.
    """
    prices = settings.build(Prices)
    results = {}
    for name, regime in make_scenario_regimes(settings.build(Semisynthetic)).items():
        seeds = _make_pilot_seeds(settings, name)
        learners = _make_learners_with_risk(settings)
        pilots = cached(run_pilots)(regime, learners, seeds, settings.workers, settings.train_size)
        results[name] = Scenario(*pilots, settings.fractions, prices)
    return results


def user_scenarios(settings: Settings) -> pd.DataFrame:
    """Evaluate the user's learners on the pilots of `scenarios`. Without any, it has no rows."""
    if not settings.learners:
        return pd.DataFrame()
    regimes = make_scenario_regimes(settings.build(Semisynthetic))
    baselines: dict[str, Label] = {"minus_model_4": 4, "minus_churn_risk": CHURN_RISK}
    rows = []
    for name, paper_scenario in scenarios(settings).items():
        seeds = _make_pilot_seeds(settings, name)
        runs, _ = fit_user_learners(run_pilots, settings, regimes[name], seeds)
        scenario = replace(paper_scenario, true_effect_runs=runs)
        for model in runs[0].models:
            revenues = scenario.compute_revenues(model)
            row: dict[str, object] = {"scenario": name, "model": model, "mean_ir": revenues.mean()}
            row["target_jaccard"], _ = average_over_pairs(scenario.compute_overlap(model).jaccard)
            for column, baseline in baselines.items():
                differences = revenues - paper_scenario.compute_revenues(baseline)
                row[column] = format_interval(estimate_mean(differences).to_dict())
            rows.append(row)
    return pd.DataFrame(rows)


def correlation_with_risk(settings: Settings) -> pd.Series:
    """Return the correlation of the true CATE with the true churn risk, in each scenario."""
    return _compute_risk_correlations(make_scenario_regimes(settings.build(Semisynthetic)))


def real_trial(settings: Settings) -> dict[str, TrialCase]:
    """Score the seven models and a risk model on Hillstrom's trial."""
    return _score_trial(_load_trial_inputs(settings), settings.workers)


def first_trial_fold(settings: Settings, case: str) -> tuple[Run, FloatArray] | None:
    """Return the first run of a case of `real_trial`, and its test customers' AIPW scores."""
    return _select_first_fold(_load_trial_inputs(settings), case, settings.workers)


def leaf_checks(settings: Settings) -> pd.DataFrame:
    """Test add split on twice as many trees as chapter 7, with a tenth of its errors on each."""
    simulation = make_customer_simulation(settings, max(20, settings.mc_runs // 10))
    seeds = make_seeds(settings, 2 * settings.n_trees)
    trial = load_hillstrom()
    return run_leaf_checks(trial, simulation, settings.radius_unit, seeds, settings.workers)


def findings(settings: Settings) -> Findings:
    """Test the papers' claims and the book's further questions."""
    proxy = settings.build(ContractProxy)
    proxy_experiment = proxy(0)
    proxy_runs = score_regime(proxy, settings, paper_learners(settings))
    paper_1_claims = _evaluate_paper_1(reconstruct_paper_1(settings))
    paper_2_claims = evaluate_paper_2_claims(reconstruct_paper_2(settings))
    scenario_results = evaluate_scenarios(scenarios(settings), settings.rule_depth)
    proxy_results = cached(evaluate_proxy_policies)(
        proxy_experiment, proxy_runs, settings.fractions, settings.build(Prices)
    )
    trial_results = _evaluate_trial(
        inputs=_load_trial_inputs(settings),
        fractions=settings.fractions,
        prices=Prices(settings.purchase_value, settings.email_cost),
        workers=settings.workers,
    )
    return collect_findings(
        paper_1_claims | paper_2_claims,
        scenario_results,
        proxy_results,
        trial_results,
        leaf_checks(settings),
    )


def _make_pilot_seeds(settings: Settings, scenario: str) -> range:
    runs_per_pilot = 2 if scenario == BASELINE_SCENARIO else 4
    return make_seeds(settings, max(3, settings.n_seeds // runs_per_pilot))


def _make_learners_with_risk(settings: Settings) -> dict[Label, Learner]:
    return paper_learners(settings) | {CHURN_RISK: make_risk_learner(settings)}


@cached
def _evaluate_paper_1(study: Study) -> dict[str, Estimate]:
    leaf_7_rates = apply_published_segments_by_run(study).query("leaf == '7'")["target_rate"]
    return evaluate_paper_1_claims(study) | {"segment": estimate_mean(leaf_7_rates - 0.5)}


def _load_trial_inputs(settings: Settings) -> _TrialInputs:
    return _TrialInputs(
        trial=load_hillstrom(),
        learners=_make_learners_with_risk(settings),
        seeds=make_seeds(settings, max(2, settings.n_seeds // 25)),
    )


def _score_trial(inputs: _TrialInputs, workers: int) -> dict[str, TrialCase]:
    return run_real_trial(inputs.trial, inputs.learners, inputs.seeds, workers)


@cached
def _select_first_fold(
    inputs: _TrialInputs, case: str, workers: int
) -> tuple[Run, FloatArray] | None:
    trial = _score_trial(inputs, workers).get(case)
    if trial is None:
        return None
    return trial.runs[0], trial.effects[trial.test_rows[0]]


@cached
def _evaluate_trial(
    inputs: _TrialInputs, fractions: tuple[float, ...], prices: Prices, workers: int
) -> pd.DataFrame:
    """Evaluate the procedure. It is cached, so that a new Telco price loads no trial scores."""
    return evaluate_procedure(_score_trial(inputs, workers), fractions, prices)


@cached
def _compute_risk_correlations(regimes: Mapping[str, Semisynthetic]) -> pd.Series:
    correlations = {}
    for name, regime in regimes.items():
        response = regime.get_response()
        correlations[name] = -response["effect"].corr(response["p0"])
    return pd.Series(correlations)
