"""Choosing whom to contact in a retention campaign.

Slow imports are lazy, here and below, so that `steadylift --help` is quick.
"""

lazy from steadylift.book.sweep import run_sweep
lazy from steadylift.campaign.commands import Design, Plan, Review, design, plan, review, score
lazy from steadylift.errors import InputError, NoOverlapError
lazy from steadylift.experiment import Experiment
lazy from steadylift.learner.estimator import SteadyUplift
lazy from steadylift.learner.stability_selection import (
    change_curve,
    revise_list,
    selection_frequency,
)
lazy from steadylift.papers.study import Study, paper_learners, paper_regimes, run_study
lazy from steadylift.settings import Settings
lazy from steadylift.stats.estimates import Estimate
lazy from steadylift.stats.evaluation import UpliftEvaluation, evaluate_uplift
lazy from steadylift.stats.meta_learners import get_meta_learners
lazy from steadylift.stats.policy_value import value_of_list

__all__ = [
    "Design",
    "Estimate",
    "Experiment",
    "InputError",
    "NoOverlapError",
    "Plan",
    "Review",
    "Settings",
    "SteadyUplift",
    "Study",
    "UpliftEvaluation",
    "change_curve",
    "design",
    "evaluate_uplift",
    "get_meta_learners",
    "paper_learners",
    "paper_regimes",
    "plan",
    "review",
    "revise_list",
    "run_study",
    "run_sweep",
    "score",
    "selection_frequency",
    "value_of_list",
]
