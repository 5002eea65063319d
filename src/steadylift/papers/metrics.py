"""Paper 1, section 4.5: the ranking metrics of each run, on its test customers.

`steadylift.stats.ranking` has the formulas. Under the corrected specification, each customer is
weighted by the inverse probability of their observed arm.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from steadylift.arrays import BoolArray, FloatArray
from steadylift.papers.runs import Run, Runs
from steadylift.papers.specifications import CORRECTED, Specification
from steadylift.stats.ranking import (
    compute_auqc,
    compute_inverse_weights,
    compute_qini_coefficient,
    compute_uplift_at_k,
    compute_weighted_qini_curve,
)

TOP_PERCENTS = (10, 20, 30)  # The values of K in eq. 37.


class _RankedSample(NamedTuple):
    """A run's test customers, by one model's descending score."""

    treatment: BoolArray
    outcome: BoolArray
    weights: FloatArray


def compute_ranking_metrics(
    runs_by_regime: Runs, specification: Specification = CORRECTED
) -> pd.DataFrame:
    """Compute the Qini coefficient, AUQC and Uplift@K of each model in each run.

    These are the metrics of paper 1, section 4.5. AUQC is the area under the Qini curve
    (Radcliffe 2007), and Uplift@K is the observed uplift in the top K% of a ranking (eq. 37).

    Parameters
    ----------
    runs_by_regime : dict of str to list of Run
        The scored runs of each regime, such as `Study.scores`.
    specification : Specification, optional
        The conventions for weighting, scaling and empty arms. By default, the corrected ones.

    Returns
    -------
    DataFrame
        One row per ``regime``, ``seed`` and ``model``, with the columns ``qini``, ``auqc``,
        ``uplift_at_10``, ``uplift_at_20`` and ``uplift_at_30``.

    Examples
    --------
    >>> from steadylift import Settings, run_study
    >>> study = run_study(Settings(n_seeds=2, workers=1))
    >>> compute_ranking_metrics(study.scores).shape  # 2 regimes, 2 seeds and 7 models
    (28, 8)
    """
    rows = []
    for regime, runs in runs_by_regime.items():
        for run in runs:
            for model_index, model in enumerate(run.models):
                sample = _rank_test_sample(run, model_index, specification)
                metrics = _compute_sample_metrics(sample, specification)
                rows.append({"regime": regime, "seed": run.seed, "model": model, **metrics})
    return pd.DataFrame(rows)


def average_qini_curves(runs: list[Run], specification: Specification = CORRECTED) -> pd.DataFrame:
    """Average each model's Qini curve (Radcliffe 2007) over runs.

    Parameters
    ----------
    runs : list of Run
        The scored runs of one regime, with test sets of equal size.
    specification : Specification, optional
        Its `propensity_weights` decides whether the curves are weighted. By default, they are.

    Returns
    -------
    DataFrame, shape (n_test_customers + 1, n_models)
        One curve per column, indexed by the fraction of customers targeted, from 0 to 1.

    Examples
    --------
    >>> from steadylift import Settings, run_study
    >>> study = run_study(Settings(n_seeds=2, workers=1))
    >>> average_qini_curves(study.scores["semisynthetic"]).shape
    (1409, 7)
    """
    mean_curves = {}
    for model_index, model in enumerate(runs[0].models):
        curves = []
        for run in runs:
            treatment, outcome, weights = _rank_test_sample(run, model_index, specification)
            curves.append(compute_weighted_qini_curve(treatment, outcome, weights))
        mean_curves[model] = np.mean(curves, axis=0)
    return pd.DataFrame(mean_curves, index=np.linspace(0, 1, len(runs[0].test.keys) + 1))


def _rank_test_sample(run: Run, model_index: int, specification: Specification) -> _RankedSample:
    order = run.test.order[model_index]
    treatment = run.test.treatment[order]
    if specification.propensity_weights:
        weights = compute_inverse_weights(treatment, run.test.propensity[order])
    else:
        weights = np.ones(len(order))
    return _RankedSample(treatment, run.test.outcome[order], weights)


def _compute_sample_metrics(
    sample: _RankedSample, specification: Specification
) -> dict[str, float]:
    treatment, outcome, weights = sample
    metrics = {
        "qini": compute_qini_coefficient(treatment, outcome, specification.qini_scale, weights),
        "auqc": compute_auqc(compute_weighted_qini_curve(treatment, outcome, weights)),
    }
    for percent in TOP_PERCENTS:
        metrics[f"uplift_at_{percent}"] = compute_uplift_at_k(
            treatment,
            outcome,
            percent / 100,
            specification.uplift_ranking,
            specification.empty_arm,
            weights,
        )
    return metrics
