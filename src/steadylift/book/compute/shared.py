"""The cached fits and tables that several chapters' results are made from."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from steadylift.book.user_inputs import score_user_learners
from steadylift.cache import cached
from steadylift.io.hillstrom import find_hillstrom, load_hillstrom
from steadylift.papers.hillstrom import make_purchase_experiment
from steadylift.papers.leaves import RECONSTRUCTED_SPLIT_SEED
from steadylift.papers.local_errors import LeafStudy, Simulation, run_leaf_study
from steadylift.papers.metrics import compute_ranking_metrics
from steadylift.papers.models import make_base_classifier
from steadylift.papers.regimes import Regime
from steadylift.papers.runs import Run, Runs, join_by_seed, score_runs
from steadylift.papers.scenarios import (
    ChurnRisk,
)
from steadylift.papers.specifications import RECONSTRUCTED, Specification
from steadylift.papers.study import Study, paper_learners, paper_regimes, summarise_runs
from steadylift.settings import Settings
from steadylift.stats.learners import Label, Learner
from steadylift.stats.policy_value import Prices


def make_seeds(settings: Settings, count: int) -> range:
    return range(settings.seed, settings.seed + count)


def make_risk_learner(settings: Settings) -> Learner:
    return ChurnRisk(make_base_classifier(settings.base_learner, settings.penalty))


def make_customer_simulation(settings: Settings, error_count: int) -> Simulation:
    """Return a simulation of errors that are centred on customers, at the nonzero radii."""
    return Simulation(
        mc_runs=error_count,
        radii=tuple(radius for radius in settings.radii if radius),
        min_leaf_size=settings.min_leaf_size,
        error_centre="customer",
        error_distance="customer",
        add_split_axis=settings.add_split_axis,
    )


def score_regime(
    regime: Regime, settings: Settings, learners: Mapping[Label, Learner]
) -> list[Run]:
    return cached(score_runs)(
        regime, learners, settings.seeds, settings.workers, settings.train_size
    )


def score_with_user_learners(
    regime: Regime, settings: Settings, learners: Mapping[Label, Learner]
) -> list[Run]:
    runs = score_regime(regime, settings, learners)
    if settings.learners:
        return join_by_seed(runs, score_user_learners(settings, regime))
    return runs


def score_telco_regimes(settings: Settings, specification: Specification) -> Runs:
    regimes = paper_regimes(settings, specification)
    learners = paper_learners(settings, specification)
    return {name: score_regime(regime, settings, learners) for name, regime in regimes.items()}


def summarise_study(settings: Settings, scores: Runs, specification: Specification) -> Study:
    tables = _tabulate_study(scores, settings.fractions, settings.build(Prices), specification)
    return replace(tables, scores=scores)


@cached
def _tabulate_study(
    scores: Runs, fractions: tuple[float, ...], prices: Prices, specification: Specification
) -> Study:
    """Return a study's tables without its scores, which are cached separately."""
    metrics = cached(compute_ranking_metrics)(scores, specification)  # Independent of prices.
    return replace(summarise_runs(scores, fractions, prices, specification, metrics), scores={})


def reconstruct_paper_1(settings: Settings) -> Study:
    return summarise_study(settings, score_telco_regimes(settings, RECONSTRUCTED), RECONSTRUCTED)


def reconstruct_paper_2(settings: Settings) -> LeafStudy:
    """Simulate one tree, like the paper's, with errors anywhere in the customers' bounding box."""
    simulation = Simulation(
        mc_runs=settings.mc_runs,
        radii=settings.radii,
        min_leaf_size=settings.min_leaf_size,
        error_centre="box",
        error_distance="customer",
        add_split_axis=settings.add_split_axis,
        split_seed=RECONSTRUCTED_SPLIT_SEED,
    )
    return _simulate_single_tree(find_hillstrom(), simulation, make_seeds(settings, 1))


@cached
def _simulate_single_tree(
    hillstrom_path: Path | None, simulation: Simulation, seeds: range
) -> LeafStudy:
    trial = make_purchase_experiment(load_hillstrom())
    is_real_data = hillstrom_path is not None
    return run_leaf_study(trial, is_real_data, simulation, seeds, 1)
