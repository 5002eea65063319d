"""The results of chapter 9: SteadyUplift, stability selection and the CVaR campaign."""

from dataclasses import replace

import pandas as pd

from steadylift.book.compute.shared import (
    make_customer_simulation,
    make_risk_learner,
    score_regime,
    score_with_user_learners,
    summarise_study,
)
from steadylift.cache import cached
from steadylift.io.hillstrom import load_hillstrom
from steadylift.papers.regimes import Regime, Semisynthetic
from steadylift.papers.runs import Run, join_by_seed
from steadylift.papers.scenarios import (
    CHURN_RISK,
    make_scenario_regimes,
)
from steadylift.papers.selection import choose_policies, measure_candidates
from steadylift.papers.specifications import Specification
from steadylift.papers.study import Study, paper_learners
from steadylift.papers.tuning import make_tuned_models
from steadylift.settings import Settings
from steadylift.stats.estimates import estimate_mean
from steadylift.stats.learners import Label, Learner
from steadylift.stats.meta_learners import get_meta_learners
from steadylift.stats.policy_value import Prices
lazy from steadylift.learner.estimator import SteadyUplift
lazy from steadylift.learner.stability_selection import selection_frequency
lazy from steadylift.papers.cvar_allocation import run_cvar_study

STEADY = "SteadyUplift"
STEADY_SHARE = 0.15
TUNED_BASELINES = [*make_tuned_models(), *get_meta_learners()]


def steady_runs(settings: Settings) -> list[Run]:
    """Score the seven models, SteadyUplift and its baselines in the semisynthetic runs."""
    regime = settings.build(Semisynthetic)
    paper_runs = score_with_user_learners(regime, settings, paper_learners(settings))
    additional_runs = score_regime(regime, settings, _make_additional_learners(settings))
    return join_by_seed(paper_runs, additional_runs)


def steady_study(settings: Settings) -> Study:
    """Compare the learners of `steady_runs`, as paper 1 compares its models."""
    scores = {"semisynthetic": steady_runs(settings)}
    return summarise_study(settings, scores, settings.build(Specification))


def steady_differences(settings: Settings) -> pd.DataFrame:
    """Estimate SteadyUplift's true revenue minus each baseline's, in each scenario.

    All target the largest fraction. The fits are slow, so only the build's own scenario, whose runs
    `steady_study` shares, uses every seed.
    """
    fractions = (max(settings.fractions),)
    prices = settings.build(Prices)
    reduced_settings = replace(settings, n_seeds=max(3, settings.n_seeds // 10))
    rows = []
    for name, regime in make_scenario_regimes(settings.build(Semisynthetic)).items():
        run_settings = settings if regime.scenario == settings.scenario else reduced_settings
        runs = score_with_user_learners(regime, run_settings, _make_additional_learners(settings))
        policies = choose_policies(measure_candidates(runs, fractions), prices)
        revenues = pd.DataFrame(policies.test_revenue, columns=runs[0].models)
        for baseline in revenues.columns.drop(STEADY):
            difference = estimate_mean(revenues[STEADY] - revenues[baseline]).to_dict()
            rows.append({"case": name, "baseline": baseline, "runs": len(runs)} | difference)
    return pd.DataFrame(rows)


def two_periods(settings: Settings) -> pd.DataFrame:
    """Score the Telco customers with SteadyUplift on two independent semisynthetic pilots.

    Parameters
    ----------
    settings : Settings
        The book's parameters.

    Returns
    -------
    pandas.DataFrame
        One row for each customer, with ``true_effect``; ``last_score`` and ``score``, from the
        previous and the current pilot; and ``frequency``, the share of 10 refits on the current
        pilot that rank the customer in the top `STEADY_SHARE`.
    """
    return _score_two_periods(settings.build(Semisynthetic), settings.seed, settings.workers)


def cvar_study(settings: Settings) -> pd.DataFrame:
    """Compare the CVaR-optimal campaign with paper 2's campaigns, under simulated errors."""
    simulation = make_customer_simulation(settings, max(40, settings.mc_runs // 2))
    return run_cvar_study(load_hillstrom(), simulation, settings.seed, settings.workers)


def _make_additional_learners(settings: Settings) -> dict[Label, Learner]:
    return {
        **make_tuned_models(),
        **get_meta_learners(settings),
        STEADY: SteadyUplift(),
        CHURN_RISK: make_risk_learner(settings),
    }


@cached
def _score_two_periods(regime: Regime, seed: int, workers: int) -> pd.DataFrame:
    previous_pilot = regime(seed + 1)
    current_pilot = regime(seed)
    table = pd.DataFrame({"true_effect": current_pilot.true_effect})
    for column, pilot in {"last_score": previous_pilot, "score": current_pilot}.items():
        model = SteadyUplift().fit(pilot.features, pilot.outcome, pilot.treatment)
        table[column] = model.predict(pilot.features)
    table["frequency"] = selection_frequency(
        SteadyUplift(),
        current_pilot.features,
        current_pilot.outcome,
        current_pilot.treatment,
        current_pilot.features,
        STEADY_SHARE,
        refits=10,
        seed=seed,
        workers=workers,
    )
    return table
