"""An ablation of paper 1: from the corrected to the reconstructed specification, step by step."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from steadylift.cache import cached
from steadylift.papers.regimes import Regime
from steadylift.papers.runs import Runs, join_runs, score_runs
from steadylift.papers.specifications import CORRECTED, RECONSTRUCTED, Specification
from steadylift.papers.study import summarise_runs
from steadylift.settings import Settings
from steadylift.stats.learners import Label, Learner
from steadylift.stats.policy_value import Prices

# The fields of `Specification` that each step changes. The changes are cumulative.
STEPS: dict[str, dict[str, Any]] = {
    "Corrected": {},
    "Fewer features for Y*": {"fewer_features": True},
    "Balanced classes": {"balanced": True},
    "Contract as a flag": {"contract_flag": True},
    "Empty arm counts as 0": {"empty_arm": "zero"},
    "Uplift@10 by arm, unweighted": {"uplift_ranking": "by_arm", "propensity_weights": False},
}
DIRECT_MODELS = (1, 2, 3, 4)
Y_STAR_MODELS = (5, 6, 7)
PROXY_MODELS = (1,)
BALANCED = Specification(balanced=True)


@cached
def run_specification_steps(
    regimes: Mapping[Specification, Mapping[str, Regime]],
    learners: Mapping[Specification, Mapping[Label, Learner]],
    seeds: range,
    workers: int,
    train_size: int = 0,
) -> pd.DataFrame:
    """Fit the models that `STEPS` needs, and tabulate the steps at the paper's prices.

    A step changes either Models 1 to 4 or Models 5 to 7, so three sets of fits cover every step.
    """
    score_regime = partial(cached(score_runs), seeds=seeds, workers=workers, train_size=train_size)

    def score_specification(specification: Specification) -> Runs:
        return {
            name: score_regime(regime, learners[specification])
            for name, regime in regimes[specification].items()
        }

    corrected_runs = score_specification(CORRECTED)
    reconstructed_runs = score_specification(RECONSTRUCTED)
    balanced_runs = {}
    for name, models in {"semisynthetic": DIRECT_MODELS, "proxy": PROXY_MODELS}.items():
        balanced_learners: dict[int | str, Learner] = {
            model: learners[BALANCED][model] for model in models
        }
        balanced_runs[name] = score_regime(regimes[CORRECTED][name], balanced_learners)

    default_settings = Settings()
    return tabulate_specification_steps(
        corrected_runs=corrected_runs,
        balanced_runs=balanced_runs,
        reconstructed_runs=reconstructed_runs,
        fractions=default_settings.fractions,
        prices=default_settings.build(Prices),
    )


def tabulate_specification_steps(
    corrected_runs: Runs,
    balanced_runs: Runs,
    reconstructed_runs: Runs,
    fractions: tuple[float, ...],
    prices: Prices,
) -> pd.DataFrame:
    """Summarise Panel A, and Model 1 of Panel B, after each step."""
    summaries = {}
    specification = CORRECTED
    for step, changes in STEPS.items():
        specification = replace(specification, **changes)
        if specification.contract_flag:
            direct_runs = reconstructed_runs
        elif specification.balanced:
            direct_runs = balanced_runs
        else:
            direct_runs = corrected_runs
        y_star_runs = reconstructed_runs if specification.fewer_features else corrected_runs

        run_pairs = zip(direct_runs["semisynthetic"], y_star_runs["semisynthetic"], strict=True)
        runs_by_regime = {
            "semisynthetic": [
                join_runs((direct_run, DIRECT_MODELS), (y_star_run, Y_STAR_MODELS))
                for direct_run, y_star_run in run_pairs
            ],
            "proxy": [join_runs((run, PROXY_MODELS)) for run in direct_runs["proxy"]],
        }
        study = summarise_runs(runs_by_regime, fractions, prices, specification)
        summaries[step] = pd.concat([study.summary(regime) for regime in runs_by_regime])
    return pd.concat(summaries, names=["step"]).reset_index()
