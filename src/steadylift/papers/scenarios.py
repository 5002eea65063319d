"""Independent pilots in several simulated scenarios, all evaluated on one fixed population.

A scenario is a variant of the semisynthetic generator. A pilot is one simulated trial in it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from steadylift.arrays import BoolArray, FloatArray
from steadylift.papers.models import UpliftModel, predict_positive_class
from steadylift.papers.regimes import Regime, Semisynthetic
from steadylift.papers.runs import Run, join_runs, resize_training_set, score_split
from steadylift.papers.selection import (
    choose_policies,
    compute_revenue,
    evaluate_runs,
    measure_candidates,
)
from steadylift.parallel import map_parallel
from steadylift.sampling import split_train_validation_test
from steadylift.stats.aipw import compute_aipw_scores
from steadylift.stats.learners import Label, Learner
from steadylift.stats.overlap import Overlap, compute_population_overlap
from steadylift.stats.policy_value import Prices
lazy from steadylift.stats.regression import to_float_array

CHURN_RISK = "Churn risk"  # The label of the `ChurnRisk` baseline.
ORACLE_POLICY = "Oracle"  # The label of the policy that knows the true effects.
UNCAPPED_FRACTIONS = tuple(step / 20 for step in range(1, 21))
# The cost of a contact divided by the value of a positive outcome.
COST_VALUE_RATIOS = np.arange(31) / 100
BASELINE_SCENARIO = "Baseline"
# How each scenario differs from the baseline scenario. All keep equation 31 and the paper's signs.
SCENARIOS = {
    BASELINE_SCENARIO: "The generator that chapter 2 describes.",
    "Weak": "The effect of contact is halved.",
    "Half aligned": "Churn risk depends partly on traits that are unrelated to the effect.",
    "Unaligned": "Churn risk depends only on traits that are unrelated to the effect.",
    "Opposed": "Customers at low risk of churn tend to respond most.",
}


def make_scenario_regimes(regime: Semisynthetic) -> dict[str, Semisynthetic]:
    """Return the regime of each of `SCENARIOS`, with the other parameters of `regime`.

    They vary the correlation of the CATE with churn risk, which the paper does not report.
    """
    return {name: replace(regime, scenario=name.lower().replace(" ", "_")) for name in SCENARIOS}


class ChurnRisk(UpliftModel):
    """The usual baseline in industry: 1 − p0(x), the probability of churn without treatment."""

    estimates_uplift = False

    def fit(self, X: ArrayLike, y: ArrayLike, treatment: ArrayLike) -> Self:
        is_control = ~np.asarray(treatment, bool)
        self.model_ = self.fit_classifier(to_float_array(X)[is_control], np.asarray(y)[is_control])
        return self

    def predict(self, X: ArrayLike) -> FloatArray:
        return 1 - predict_positive_class(self.model_, X)


@dataclass(frozen=True)
class Scenario:
    """One scenario's pilots, with the fractions and prices that determine their target sets.

    All pilots share one test population, which none of them uses for training or validation.
    """

    true_effect_runs: list[Run]  # The validation customers have true effects, as in the paper.
    aipw_runs: list[Run]  # The same pilots with AIPW scores instead, as in a real trial.
    fractions: tuple[float, ...]
    prices: Prices

    def evaluate_policies(self, runs: list[Run]) -> pd.DataFrame:
        return evaluate_runs({"": runs}, self.fractions, self.prices)

    def select_target_sets(self, model: Label) -> list[BoolArray]:
        """Return each pilot's target set in the test population, at the largest fraction."""
        return [run.select_targets(model, max(self.fractions)) for run in self.true_effect_runs]

    def compute_revenues(self, model: Label) -> FloatArray:
        """Compute the true revenue of each target set from `select_target_sets`."""
        population = self.true_effect_runs[0].test
        revenues = [
            compute_revenue(population, np.flatnonzero(is_targeted), self.prices)
            for is_targeted in self.select_target_sets(model)
        ]
        return np.array(revenues)

    def compute_overlap(self, model: Label) -> Overlap:
        return compute_population_overlap(self.select_target_sets(model))


def run_pilots(
    regime: Regime,
    learners: Mapping[Label, Learner],
    seeds: range,
    workers: int,
    train_size: int = 0,
) -> tuple[list[Run], list[Run]]:
    """Run one pilot per seed, and return the two lists of runs of a `Scenario`."""
    run_pilot = partial(
        _run_pilot, regime, learners, population_seed=seeds[0], train_size=train_size
    )
    pairs = map_parallel(run_pilot, seeds, workers, "Pilots")
    return [run for run, _ in pairs], [run for _, run in pairs]


def _run_pilot(
    regime: Regime,
    learners: Mapping[Label, Learner],
    seed: int,
    population_seed: int,
    train_size: int,
) -> tuple[Run, Run]:
    experiment = regime(seed)
    split = split_train_validation_test(experiment.keys, population_seed)
    experiment, split = resize_training_set(regime, experiment, split, train_size, seed)
    run = score_split(experiment, learners, seed, split)

    # Cross-fit the AIPW scores, with the validation and training rows as the two folds.
    train_rows, validation_rows, _ = split
    folds = np.repeat([0, 1], [len(validation_rows), len(train_rows)])
    pilot = experiment.take(np.r_[validation_rows, train_rows])
    aipw_scores = compute_aipw_scores(pilot, fold=folds).effect
    validation = replace(
        run.validation, true_effect=None, estimated_effect=aipw_scores[: len(validation_rows)]
    )
    return run, replace(run, validation=validation)


class _PolicyCurve(NamedTuple):
    """A policy's true profit per customer and share contacted, at each cost-to-value ratio."""

    profit: FloatArray
    share: FloatArray


def sweep_prices(scenario: Scenario) -> pd.DataFrame:
    """Compute the true profit of six targeting policies over a grid of cost-to-value ratios.

    Each model chooses its target fraction (paper 1, eq. 20) from the AIPW scores of a pilot's
    validation customers, as it would in a real trial. Only the oracle uses the true effects.

    Parameters
    ----------
    scenario : Scenario
        Pilots that include Model 2, Model 4 and the churn-risk baseline.

    Returns
    -------
    DataFrame
        One row per ``ratio`` and ``policy``, with the ``profit`` per 1,000 customers in units of
        the value, and the ``share`` contacted. Both are means over pilots. The ratios are 0 to 0.3
        in steps of 0.01, and the scenario's own.

    Examples
    --------
    >>> from steadylift import Settings, paper_learners, paper_regimes
    >>> settings = Settings(workers=1)
    >>> learners = paper_learners(settings)
    >>> learners[CHURN_RISK] = ChurnRisk(learners[2].classifier)
    >>> regime = paper_regimes(settings)["semisynthetic"]
    >>> known, estimated = run_pilots(regime, learners, seeds=range(2), workers=1)
    >>> sweep = sweep_prices(Scenario(known, estimated, settings.fractions, Prices(180, 15)))
    >>> sweep.groupby("policy")["profit"].mean().idxmax()
    'Oracle'
    """
    true_effect = np.asarray(scenario.true_effect_runs[0].test.true_effect)
    ratios = np.union1d(
        COST_VALUE_RATIOS, [round(scenario.prices.cost / scenario.prices.value, 12)]
    )
    all_fractions = (0.0, *UNCAPPED_FRACTIONS)
    margin = true_effect - ratios[:, None]
    curves = {
        "Nobody": _PolicyCurve(profit=np.zeros(len(ratios)), share=np.zeros(len(ratios))),
        "Everyone": _PolicyCurve(profit=true_effect.mean() - ratios, share=np.ones(len(ratios))),
        CHURN_RISK: _compute_policy_curve(scenario, CHURN_RISK, all_fractions, ratios),
        "Model 2": _compute_policy_curve(scenario, 2, all_fractions, ratios),
        "Model 4, paper’s grid": _compute_policy_curve(scenario, 4, scenario.fractions, ratios),
        ORACLE_POLICY: _PolicyCurve(
            profit=margin.clip(0).mean(axis=1), share=(margin > 0).mean(axis=1)
        ),
    }
    tables = [
        pd.DataFrame({"ratio": ratios, "policy": policy, "profit": 1000 * profit, "share": share})
        for policy, (profit, share) in curves.items()
    ]
    return pd.concat(tables, ignore_index=True)


def find_best_policies(sweep: pd.DataFrame) -> pd.Series:
    """Find the most profitable policy at each cost-to-value ratio, excluding the oracle.

    Parameters
    ----------
    sweep : DataFrame
        The result of `sweep_prices`.

    Returns
    -------
    Series of str
        The name of the policy, indexed by ratio. A tie goes to the first in `sweep`.

    Examples
    --------
    >>> sweep = pd.DataFrame({"policy": ["Nobody", "Model 2", "Oracle"], "profit": [0, 5, 9]})
    >>> find_best_policies(sweep.assign(ratio=0.1)).to_dict()
    {0.1: 'Model 2'}
    """
    feasible = sweep[sweep["policy"] != ORACLE_POLICY]
    best_rows = feasible.groupby("ratio")["profit"].idxmax()
    return feasible.loc[best_rows].set_index("ratio")["policy"]


def _compute_policy_curve(
    scenario: Scenario, model: Label, fractions: tuple[float, ...], ratios: FloatArray
) -> _PolicyCurve:
    runs = [join_runs((run, [model])) for run in scenario.aipw_runs]
    candidates = measure_candidates(runs, fractions)
    population_size = len(runs[0].test.keys)
    profits = []
    shares = []
    for ratio in ratios:
        policies = choose_policies(candidates, Prices(value=1, cost=ratio))
        profits.append(policies.test_revenue.mean() / population_size)
        shares.append(policies.target_size.mean() / population_size)
    return _PolicyCurve(np.array(profits), np.array(shares))
