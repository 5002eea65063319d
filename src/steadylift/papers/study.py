"""Paper 1's whole study: Algorithm 1, and the Tables 3 and 4 that it produces."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import pandas as pd

from steadylift.cache import cached
from steadylift.errors import InputError, make_unknown_name_error
from steadylift.papers.metrics import compute_ranking_metrics
from steadylift.papers.regimes import ContractProxy, Regime, Semisynthetic
from steadylift.papers.runs import Runs, score_runs
from steadylift.papers.selection import measure_candidates, tabulate_policies
from steadylift.papers.specifications import CORRECTED, RECONSTRUCTED, Specification
from steadylift.papers.stability import tabulate_stability
from steadylift.settings import Settings, check_settings
from steadylift.stats.learners import Label, Learner, check_learners
from steadylift.stats.overlap import index_test_sets
from steadylift.stats.policy_value import Prices
lazy from steadylift.papers.models import make_paper_models

# Maps a column of `Study.performance` to the column of `Study.runs` that it averages.
AVERAGED_COLUMNS = {
    "win_share": "winner",
    "mean_ir": "test_ir",
    "mean_qini": "qini",
    "uplift_at_10": "uplift_at_10",
    "target_fraction": "target_fraction",
}


@dataclass(frozen=True, eq=False)
class Study:
    """The results of `run_study`.

    Attributes
    ----------
    runs : DataFrame
        One row per regime, seed and model: the target fraction, the incremental revenue (IR) on
        the validation and test sets, whether the model won, and the ranking metrics.
    performance : DataFrame
        One row per regime and model: means over runs, with standard errors (paper 1's Table 3).
    stability : DataFrame
        One row per regime and model: the mean overlap of target sets over pairs of runs
        (Table 4), and the stability-adjusted revenue, ``sar`` (eq. 27).
    scores : dict of str to list of Run
        Each regime's runs, with the scores of every validation and test customer.

    Examples
    --------
    >>> from steadylift import Settings, run_study
    >>> study = run_study(Settings(n_seeds=2, workers=1))
    >>> len(study.runs), len(study.performance)
    (28, 14)
    """

    runs: pd.DataFrame
    performance: pd.DataFrame
    stability: pd.DataFrame
    scores: Runs = field(repr=False)

    def summary(self, regime: str) -> pd.DataFrame:
        """Join one regime's performance and stability tables.

        Parameters
        ----------
        regime : str
            The name of the regime. The paper's are "semisynthetic" and "proxy".

        Returns
        -------
        DataFrame
            The columns of `performance` and `stability`, indexed by model.

        Raises
        ------
        InputError
            If the study has no regime of that name.

        Examples
        --------
        >>> from steadylift import Settings, run_study
        >>> study = run_study(Settings(n_seeds=2, workers=1))
        >>> study.summary("proxy").index.tolist()
        [1, 2, 3, 4, 5, 6, 7]
        """
        if regime not in self.scores:
            raise make_unknown_name_error("regime", str(regime), map(str, self.scores))
        table = join_performance_and_stability(self)
        return table[table["regime"] == regime].set_index("model")


def run_study(
    settings: Settings | None = None,
    regimes: Mapping[str, Regime] | None = None,
    learners: Mapping[Label, Learner] | None = None,
    *,
    as_published: bool = False,
) -> Study:
    """Fit, select and evaluate every learner in every regime, once for each seed.

    This is Algorithm 1 of Pacella, Papadia and Giliberti (2026). Each run fits the learners on a
    training set, chooses each one's target fraction and the winner on a validation set, and
    evaluates them on a test set. Stability is the overlap of target sets between runs.

    Parameters
    ----------
    settings : Settings, optional
        The prices, fractions and seeds, and the choices that the paper leaves open.
    regimes : mapping of str to callable, optional
        Functions from a seed to an `Experiment`, by name. By default, `paper_regimes`.
    learners : mapping of str or int to learner, optional
        Objects with ``fit(X, y, treatment=t)`` and ``predict(X)``, by name. By default,
        `paper_learners`. Fits are cached on disk only if `regimes` and `learners` are both None.
    as_published : bool, default False
        Use the reconstructed specification, our inference of what the authors did, in place of
        the corrected one. It includes unsound conventions and is only for comparison with the
        published numbers, so it cannot be combined with `regimes`.

    Returns
    -------
    Study
        The results of each run, and the paper's Tables 3 and 4.

    Raises
    ------
    InputError
        If an argument is invalid, a learner does not return one finite score per customer, or a
        training set has fewer than two customers for a combination of treatment and outcome.

    Examples
    --------
    >>> from steadylift import Settings, run_study
    >>> study = run_study(Settings(n_seeds=2, workers=1))
    >>> float(study.summary("semisynthetic")["win_share"].sum())
    1.0
    """
    settings = Settings() if settings is None else check_settings(settings)
    if as_published and regimes is not None:
        raise InputError(
            "as_published=True reproduces the paper, so it takes no regimes of your own. "
            "Omit either as_published or regimes."
        )
    if (settings.data and regimes is None) or (settings.learners and learners is None):
        raise InputError(
            "The settings data and learners are for the book. Pass run_study an Experiment "
            "through regimes, and learners as a dictionary."
        )
    specification = RECONSTRUCTED if as_published else settings.build(Specification)
    # The cache key cannot detect a change to a caller's code, so only the paper's is cached.
    is_cacheable = regimes is None and learners is None
    score_regime = cached(score_runs) if is_cacheable else score_runs
    if regimes is None:
        regimes = paper_regimes(settings, specification)
    if learners is None:
        learners = paper_learners(settings, specification)
    check_regimes_and_learners(regimes, learners)

    runs_by_regime = {
        name: score_regime(regime, learners, settings.seeds, settings.workers, settings.train_size)
        for name, regime in regimes.items()
    }
    return summarise_runs(runs_by_regime, settings.fractions, settings.build(Prices), specification)


def paper_regimes(
    settings: Settings, specification: Specification = CORRECTED
) -> dict[str, Regime]:
    """Return paper 1's two regimes on the Telco data (sections 4.1.1 and 4.1.2).

    "semisynthetic" simulates a randomised trial with known effects. "proxy" keeps the real
    outcomes, and takes a month-to-month contract as the treatment.

    Parameters
    ----------
    settings : Settings
        The parameters of the semisynthetic generator, and `contract_as_feature`.
    specification : Specification, optional
        The choices that the paper leaves open. By default, the corrected specification.

    Returns
    -------
    dict of str to callable
        The regimes by name. Each takes a seed and returns an `Experiment`.

    Raises
    ------
    InputError
        If `settings` is not a `Settings`.

    Examples
    --------
    >>> from steadylift import Settings, paper_regimes
    >>> experiment = paper_regimes(Settings())["proxy"](0)
    >>> len(experiment), int(experiment.treatment.sum())
    (7043, 3875)
    """
    check_settings(settings)
    contract_flag = specification.contract_flag
    return {
        "semisynthetic": replace(settings.build(Semisynthetic), contract_flag=contract_flag),
        "proxy": ContractProxy(
            contract_as_feature=not contract_flag and settings.contract_as_feature,
            contract_flag=contract_flag,
        ),
    }


def paper_learners(
    settings: Settings, specification: Specification = CORRECTED
) -> dict[Label, Learner]:
    """Return the seven models of paper 1's Table 1, unfitted.

    Model 1 is a response model, Model 2 a T-learner, Model 3 an S-learner and Model 4 a
    four-quadrant classifier. Models 5 to 7 classify the transformed outcome, with the base
    learner, linear discriminant analysis and a decision tree.

    Parameters
    ----------
    settings : Settings
        Supplies `base_learner`, `penalty` and `tree_depth`.
    specification : Specification, optional
        The choices that the paper leaves open. By default, the corrected specification.

    Returns
    -------
    dict of int to learner
        The models by number. Each has ``fit(X, y, treatment)`` and ``predict(X)``.

    Raises
    ------
    InputError
        If `settings` is not a `Settings`.

    Examples
    --------
    >>> from steadylift import Settings, paper_learners
    >>> list(paper_learners(Settings()))
    [1, 2, 3, 4, 5, 6, 7]
    """
    check_settings(settings)
    return make_paper_models(
        base_learner=settings.base_learner,
        penalty=settings.penalty,
        tree_depth=settings.tree_depth,
        specification=specification,
    )


def summarise_runs(
    runs_by_regime: Runs,
    fractions: tuple[float, ...],
    prices: Prices,
    specification: Specification = CORRECTED,
    ranking_metrics: pd.DataFrame | None = None,
) -> Study:
    """Apply lines 7 to 26, which follow the fitting. `ranking_metrics` may be precomputed."""
    (study,) = summarise_at_prices(
        runs_by_regime, fractions, [prices], specification, ranking_metrics
    )
    return study


def summarise_at_prices(
    runs_by_regime: Runs,
    fractions: tuple[float, ...],
    price_list: Iterable[Prices],
    specification: Specification = CORRECTED,
    ranking_metrics: pd.DataFrame | None = None,
) -> Iterator[Study]:
    """Yield the study at each pair of prices. The work that needs no price is done once."""
    if ranking_metrics is None:
        ranking_metrics = compute_ranking_metrics(runs_by_regime, specification)
    metrics = ranking_metrics.drop(columns=["regime", "seed", "model"])
    candidates = {}
    test_sets = {}
    for regime, runs in runs_by_regime.items():
        candidates[regime] = measure_candidates(runs, fractions, specification.empty_arm)
        test_sets[regime] = index_test_sets([run.test.keys for run in runs])

    for prices in price_list:
        policy_tables = []
        stability_rows = []
        for regime, runs in runs_by_regime.items():
            policies = tabulate_policies(regime, candidates[regime], prices)
            policy_tables.append(policies)
            stability_rows += tabulate_stability(runs, test_sets[regime], policies)
        results = pd.concat(policy_tables, ignore_index=True).join(metrics)
        performance = tabulate_performance(results)
        stability = performance[["regime", "model"]].join(pd.DataFrame(stability_rows))
        stability["sar"] = performance["mean_ir"] * stability["target_jaccard"]  # eq. 27
        yield Study(results, performance, stability, scores=runs_by_regime)


def join_performance_and_stability(study: Study) -> pd.DataFrame:
    """Return one row per regime and model, with the columns of Tables 3 and 4."""
    return study.performance.join(study.stability.drop(columns=["regime", "model"]))


def get_revenues(study: Study) -> pd.DataFrame:
    """Return the test revenues, with a row per seed and a column per regime and model."""
    columns = pd.MultiIndex.from_frame(study.performance[["regime", "model"]])
    revenues = study.runs.set_index(["seed", "regime", "model"])["test_ir"]
    return revenues.unstack(["regime", "model"], sort=False).reindex(columns=columns)


def tabulate_performance(results: pd.DataFrame) -> pd.DataFrame:
    """Compute Table 3. Means skip NaN, and `undefined_runs` counts the NaN revenues."""
    by_model = results.groupby(["regime", "model"], sort=False)
    averaged = by_model[list(AVERAGED_COLUMNS.values())]
    means = averaged.mean().set_axis(list(AVERAGED_COLUMNS), axis="columns")
    standard_errors = averaged.sem().set_axis(means.columns + "_se", axis="columns")
    table = pd.concat([means, standard_errors], axis="columns")
    table["sd_ir"] = by_model["test_ir"].std()
    table["empty_arm_runs"] = by_model["empty_arm"].sum()
    table["undefined_runs"] = by_model.size() - by_model["test_ir"].count()
    return table.reset_index()


def check_regimes_and_learners(
    regimes: Mapping[str, Regime], learners: Mapping[Label, Learner]
) -> None:
    for parameter, argument in {"regimes": regimes, "learners": learners}.items():
        if not isinstance(argument, Mapping) or not argument:
            raise InputError(f"{parameter} must be a dictionary with at least one entry.")
    for name, regime in regimes.items():
        if not callable(regime):
            raise InputError(
                f"Regime {name!r} must be a function from a seed to an Experiment, not "
                f"{type(regime).__name__}."
            )
    check_learners(learners)
