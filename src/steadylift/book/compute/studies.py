"""The results of chapters 1 and 3 to 7, which follow the parameters `data` and `learners`."""

from dataclasses import replace

from steadylift.book.compute.shared import (
    make_seeds,
    reconstruct_paper_2,
    score_regime,
    score_telco_regimes,
    summarise_study,
)
from steadylift.book.user_inputs import (
    TRIAL_REGIME,
    compute_revenue_errors,
    read_trial,
    score_user_learners,
)
from steadylift.cache import cached
from steadylift.experiment import Experiment
from steadylift.io.hillstrom import CUSTOMER_COUNT, find_hillstrom, load_hillstrom
from steadylift.papers.hillstrom import make_purchase_experiment
from steadylift.papers.local_errors import LeafStudy, Simulation, run_leaf_study
from steadylift.papers.models import make_paper_models
from steadylift.papers.regimes import ContractProxy, Regime, Semisynthetic
from steadylift.papers.runs import Run, Runs, join_by_seed, score_run
from steadylift.papers.specifications import CORRECTED, RECONSTRUCTED, Specification
from steadylift.papers.study import Study, paper_learners, paper_regimes
from steadylift.settings import Settings


def main_regime(settings: Settings) -> str:
    """Return the name of the regime that the chapters discuss.

    Parameters
    ----------
    settings : Settings
        The book's parameters.

    Returns
    -------
    str
        ``"trial"`` if ``settings.data`` is set, and otherwise ``"semisynthetic"``.
    """
    return TRIAL_REGIME if settings.data else "semisynthetic"


def customers(settings: Settings) -> Experiment:
    """Return the customers with their observed outcomes.

    Parameters
    ----------
    settings : Settings
        The book's parameters.

    Returns
    -------
    Experiment
        The user's trial, or else the Telco data with every feature.
    """
    regime = read_trial(settings) or ContractProxy(contract_as_feature=True)
    return regime(0)


def experiment(settings: Settings) -> Experiment:
    """Return the data of the first run, whose seed is ``settings.seed``.

    Parameters
    ----------
    settings : Settings
        The book's parameters.

    Returns
    -------
    Experiment
        The user's trial, or else one draw of the semisynthetic regime.
    """
    return make_main_regime(settings)(settings.seed)


def first_run(settings: Settings) -> Run:
    """Fit the seven models on a logistic base learner in the first run, as chapter 3 does.

    Parameters
    ----------
    settings : Settings
        The book's parameters.

    Returns
    -------
    Run
        Each model's scores on the validation and test sets.
    """
    models = make_paper_models("logistic", settings.penalty, settings.tree_depth)
    return score_run(make_main_regime(settings), models, settings.seed)


def runs(settings: Settings) -> Runs:
    """Score every learner in every run, under the corrected specification.

    Parameters
    ----------
    settings : Settings
        The book's parameters.

    Returns
    -------
    dict of str to list of Run
        For each regime, one run for each seed.
    """
    trial = read_trial(settings)
    if trial:
        scores = {TRIAL_REGIME: score_regime(trial, settings, paper_learners(settings))}
    else:
        scores = score_telco_regimes(settings, CORRECTED)
    return _add_user_learners(settings, scores)


def reconstructed_runs(settings: Settings) -> Runs:
    """Return `runs` under the reconstructed specification, or no runs on a user's trial."""
    if settings.data:
        return {}
    return _add_user_learners(settings, score_telco_regimes(settings, RECONSTRUCTED))


def study(settings: Settings) -> Study:
    """Return paper 1's study, under the corrected specification.

    Parameters
    ----------
    settings : Settings
        The book's parameters.

    Returns
    -------
    Study
        The scores, and the tables of performance and stability. On a user's trial,
        ``mean_ir_se`` reflects the trial's sampling variance, not the variance between runs.
    """
    result = summarise_study(settings, runs(settings), settings.build(Specification))
    if settings.data and not settings.true_effect:
        result.performance["mean_ir_se"] = cached(compute_revenue_errors)(result, settings.value)
    return result


def reconstructed_study(settings: Settings) -> Study | None:
    """Return paper 1's study, under the reconstructed specification.

    Parameters
    ----------
    settings : Settings
        The book's parameters.

    Returns
    -------
    Study or None
        The scores, and the tables of performance and stability. None on a user's trial.
    """
    if settings.data:
        return None
    return summarise_study(settings, reconstructed_runs(settings), RECONSTRUCTED)


def leaf_customers(settings: Settings) -> Experiment:
    """Return the trial on which paper 2's tree is fitted, with numeric features.

    Parameters
    ----------
    settings : Settings
        The book's parameters.

    Returns
    -------
    Experiment
        The user's trial; or else Hillstrom's, which is simulated if its file is unavailable.
    """
    trial = read_trial(settings)
    return trial.to_numeric() if trial else make_purchase_experiment(load_hillstrom())


def leaf_size(settings: Settings, trial: Experiment) -> int:
    """Scale ``settings.min_leaf_size`` from Hillstrom's 64,000 customers to a trial's size.

    Parameters
    ----------
    settings : Settings
        The book's parameters.
    trial : Experiment
        The trial on which the tree is fitted.

    Returns
    -------
    int
        The minimum number of training customers in a leaf, at least 1.
    """
    return max(1, round(settings.min_leaf_size * len(trial) / CUSTOMER_COUNT))


def leaf_study(settings: Settings) -> LeafStudy:
    """Run paper 2's simulation of local errors, on ``settings.n_trees`` trees.

    Parameters
    ----------
    settings : Settings
        The book's parameters.

    Returns
    -------
    LeafStudy
        The leaves, the campaigns, and each campaign's uplift under the simulated errors.
    """
    trial = leaf_customers(settings)
    simulation = replace(settings.build(Simulation), min_leaf_size=leaf_size(settings, trial))
    is_real_data = bool(settings.data) or find_hillstrom() is not None
    seeds = make_seeds(settings, settings.n_trees)
    return run_leaf_study(trial, is_real_data, simulation, seeds, settings.workers)


def reconstructed_leaf_study(settings: Settings) -> LeafStudy | None:
    """Run paper 2's simulation on one tree, under the reconstructed specification.

    Parameters
    ----------
    settings : Settings
        The book's parameters.

    Returns
    -------
    LeafStudy or None
        As for `leaf_study`. None on a user's trial.
    """
    return None if settings.data else reconstruct_paper_2(settings)


def make_main_regime(settings: Settings) -> Regime:
    return read_trial(settings) or settings.build(Semisynthetic)


def _add_user_learners(settings: Settings, scores: Runs) -> Runs:
    """Add the scores of the user's learners, always fitted under the corrected specification.

    Both specifications have the same customers and splits.
    """
    if not settings.learners:
        return scores
    trial = read_trial(settings)
    regimes = {TRIAL_REGIME: trial} if trial else paper_regimes(settings)
    return {
        name: join_by_seed(scores[name], score_user_learners(settings, regime))
        for name, regime in regimes.items()
    }
