"""The results of chapters 11 and 12: the meta-learners, and paper 1's study at other parameters."""

from dataclasses import replace
from typing import Any

from steadylift.book.compute.shared import score_with_user_learners
from steadylift.book.compute.stable_policies import steady_runs
from steadylift.book.compute.studies import make_main_regime
from steadylift.cache import cached
from steadylift.papers.regimes import Semisynthetic
from steadylift.papers.runs import Run, score_run
from steadylift.papers.sensitivity import Sensitivity, evaluate_variants
from steadylift.papers.study import paper_learners
from steadylift.settings import Settings
from steadylift.stats.meta_learners import get_meta_learners
from steadylift.stats.policy_value import Prices

REFERENCE_VARIANT = "This build"
FAMILY_VARIANT = "More learners"
PENALTIES = (1, 30, 1_000, 30_000)
COST_VALUE_RATIOS = (1 / 36, 1 / 6)  # Costs of 5 and 30, at the paper's value.
RUNS_PER_SENSITIVITY_RUN = 5


def first_meta_run(settings: Settings) -> Run:
    """Fit Model 2 and the meta-learners on linear models in the first run, as chapter 11 does.

    Parameters
    ----------
    settings : Settings
        The book's parameters.

    Returns
    -------
    Run
        Each learner's scores on the validation and test sets.
    """
    learners = {2: paper_learners(Settings(penalty=settings.penalty))[2], **get_meta_learners()}
    return cached(score_run)(make_main_regime(settings), learners, settings.seed)


def sensitivity(settings: Settings) -> Sensitivity:
    """Repeat the semisynthetic study with one change at a time, at three costs.

    Parameters
    ----------
    settings : Settings
        The book's parameters.

    Returns
    -------
    Sensitivity
        The results of each variant, over ``n_seeds // 5`` runs, and at least 3.
    """
    run_count = min(settings.n_seeds, max(3, settings.n_seeds // RUNS_PER_SENSITIVITY_RUN))
    reference = replace(settings, n_seeds=run_count)
    reference_runs = _score_variant(settings)[:run_count]
    runs_by_variant = {REFERENCE_VARIANT: reference_runs}
    for name, changes in _list_changes(settings).items():
        variant = replace(reference, **changes)
        runs_by_variant[name] = reference_runs if variant == reference else _score_variant(variant)
    runs_by_variant[FAMILY_VARIANT] = steady_runs(settings)[:run_count]
    other_costs = [float(f"{settings.value * ratio:.2g}") for ratio in COST_VALUE_RATIOS]
    price_list = [Prices(settings.value, cost) for cost in sorted({settings.cost, *other_costs})]
    return cached(evaluate_variants)(runs_by_variant, settings.fractions, price_list)


def _list_changes(settings: Settings) -> dict[str, dict[str, Any]]:
    changes: dict[str, dict[str, Any]] = {
        f"Penalty {penalty:,}": {"base_learner": "logistic", "penalty": penalty}
        for penalty in PENALTIES
    }
    changes["Boosting"] = {"base_learner": "boosting"}
    for train_size in (1_000, 18_000):
        changes[f"{train_size:,} training rows"] = {"train_size": train_size}
    for treated_share in (0.2, 0.8):
        changes[f"{treated_share:.0%} treated"] = {"treated_share": treated_share}
    return changes


def _score_variant(settings: Settings) -> list[Run]:
    return score_with_user_learners(
        settings.build(Semisynthetic), settings, paper_learners(settings)
    )
