"""Evaluation of any model's held-out scores on a trial: RATE, curves, deciles and calibration."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy from matplotlib.figure import Figure

from steadylift.arrays import FloatArray
from steadylift.errors import InputError, NoOverlapError
from steadylift.experiment import MAX_MAGNITUDE, Experiment, check_binary, check_numbers
from steadylift.sampling import FOLD_COUNT
from steadylift.stats.aipw import MAX_NON_OVERLAP_SHARE, compute_aipw_scores
from steadylift.stats.estimates import Estimate, compute_effective_cluster_count
from steadylift.stats.learners import Label
from steadylift.stats.rate import (
    RankedEffects,
    Statistic,
    compute_calibration_slope,
    make_autoc_weights,
    make_qini_weights,
    make_top_weights,
)
lazy from steadylift.stats.evaluation_plot import plot_evaluation

CURVE_SHARES = np.arange(1, 21) / 20
DECILE_COUNT = 10
MIN_ARM_SIZE = 30
MAX_MODEL_COUNT = 50
DEFAULT_MODEL_NAME = "model"
INTERVAL_COLUMNS = ["estimate", "low", "high"]


@dataclass(frozen=True, eq=False)
class UpliftEvaluation:
    """The result of `evaluate_uplift`. Every ``low`` and ``high`` bounds a 95% interval.

    Attributes
    ----------
    metrics : DataFrame
        ``model``, ``metric``, ``estimate``, ``low`` and ``high``, for the metrics ``autoc``,
        ``qini`` and ``calibration_slope``. The slope is NaN for a constant score.
    differences : DataFrame
        Each metric of a ``model`` minus that of a ``baseline``, for every pair of models. The
        intervals are paired by customer.
    curves : DataFrame
        For each ``model``, the ``curve`` named ``toc`` and that named ``qini``, at each ``share``
        of customers from 0.05 to 1. The intervals are pointwise.
    deciles : DataFrame
        For each ``model`` and ``decile``, the ``mean_score`` and the estimated average effect.
        Decile 1 has the highest scores.
    average_effect : Estimate
        The average treatment effect.
    """

    metrics: pd.DataFrame
    differences: pd.DataFrame = field(repr=False)
    curves: pd.DataFrame = field(repr=False)
    deciles: pd.DataFrame = field(repr=False)
    average_effect: Estimate = field(repr=False)

    def plot(self) -> Figure:
        """Plot the TOC curves, the Qini curves and the effects by decile.

        Returns
        -------
        matplotlib.figure.Figure
            Three panels, with 95% intervals. Save it with its method ``savefig``.
        """
        return plot_evaluation(self.curves, self.deciles, self.average_effect.estimate)

    def __repr__(self) -> str:
        return self.metrics.to_string(index=False)


def evaluate_uplift(
    experiment: Experiment, scores: ArrayLike | Mapping[Label, ArrayLike], *, seed: int = 0
) -> UpliftEvaluation:
    """Evaluate how well scores rank and predict treatment effects, with confidence intervals.

    TOC(q), the targeting operator characteristic, is the average effect among the share q of
    customers with the highest scores, minus that among all. ``autoc`` is its mean over q, and
    ``qini`` the mean of q × TOC(q) (Yadlowsky and others 2025). Both are 0 for a random ranking.
    The Qini curve is q times the average effect in that share. ``calibration_slope`` is the slope
    of the effect on the score, which is 1 for calibrated predictions.

    The effects are cross-fitted AIPW scores. Tied customers share their ranks equally, so row
    order has no effect. The intervals come from influence functions, summed within any clusters.

    Parameters
    ----------
    experiment : Experiment
        Customers who were not used to fit the models, with two arms and a binary or continuous
        outcome. Without a `propensity`, it is the treated share of each `stratum` if there are
        strata, and is otherwise estimated from the features.
    scores : array-like of shape (n_customers,), or a mapping or DataFrame of them by model
        Higher for a larger predicted effect. A single array gets the name ``"model"``.
    seed : int, default 0
        The seed of the cross-fitting folds.

    Returns
    -------
    UpliftEvaluation
        The metrics, their paired differences, the curves and the deciles.

    Raises
    ------
    NoOverlapError
        If a known propensity is 0 or 1; if more than 2% of customers have a propensity for some
        arm below a tenth of that arm's share; or if an arm has under 30 customers or 5 clusters.
    InputError
        If the experiment has more than two arms, or a score is missing, infinite or misaligned.

    Examples
    --------
    >>> import numpy as np
    >>> from steadylift import Experiment
    >>> rng = np.random.default_rng(0)
    >>> x = rng.random(4000)
    >>> treatment = rng.random(4000) < 0.5
    >>> experiment = Experiment(x[:, None], treatment, treatment * x, propensity=0.5)
    >>> evaluate_uplift(experiment, x).metrics.set_index("metric")["estimate"].round(2).to_dict()
    {'autoc': 0.25, 'qini': 0.08, 'calibration_slope': 1.0}
    """
    if not isinstance(experiment, Experiment):
        raise InputError(f"experiment must be an Experiment, not a {type(experiment).__name__}.")
    check_binary("For evaluate_uplift, treatment", experiment.treatment, experiment.features)
    scores_by_model = _check_scores(scores, experiment)
    effects = _compute_effects(experiment, seed)
    intervals = _IntervalEstimator.from_experiment(experiment)

    statistics = {}
    curve_rows = []
    decile_rows = []
    for model, model_scores in scores_by_model.items():
        ranked = RankedEffects.from_scores(model_scores, effects)
        statistics[model] = _compute_metrics(ranked, model_scores, effects)
        curve_rows += _tabulate_curves(model, ranked, intervals)
        decile_rows += _tabulate_deciles(model, ranked, model_scores, intervals)

    metric_rows = [
        {"model": model, "metric": metric, **intervals.estimate(statistic).to_dict()}
        for model, metrics in statistics.items()
        for metric, statistic in metrics.items()
    ]
    average_effect = Statistic(float(effects.mean()), effects - effects.mean())
    return UpliftEvaluation(
        metrics=pd.DataFrame(metric_rows),
        differences=_tabulate_differences(statistics, intervals),
        curves=pd.DataFrame(curve_rows),
        deciles=pd.DataFrame(decile_rows),
        average_effect=intervals.estimate(average_effect),
    )


@dataclass(frozen=True)
class _IntervalEstimator:
    """Turns a statistic's influence into a standard error that is robust to clustering."""

    cluster: np.ndarray | None
    degrees_of_freedom: float

    @classmethod
    def from_experiment(cls, experiment: Experiment) -> _IntervalEstimator:
        if experiment.cluster is None:
            return cls(None, len(experiment) - 1)
        _, cluster = experiment.get_assignment_units()
        return cls(cluster, max(compute_effective_cluster_count(cluster) - 2, 1))

    def estimate(self, statistic: Statistic) -> Estimate:
        errors = statistic.influence / len(statistic.influence)
        if self.cluster is not None:
            errors = np.bincount(self.cluster, errors)
        variance = np.sum(errors**2) * len(errors) / (len(errors) - 1)
        return Estimate(statistic.estimate, float(np.sqrt(variance)), self.degrees_of_freedom)


def _check_scores(
    scores: ArrayLike | Mapping[Label, ArrayLike], experiment: Experiment
) -> dict[Label, FloatArray]:
    if isinstance(scores, Mapping | pd.DataFrame):
        named_scores = list(scores.items())
    else:
        named_scores = [(DEFAULT_MODEL_NAME, scores)]
    if not 1 <= len(named_scores) <= MAX_MODEL_COUNT:
        raise InputError(
            f"scores must have 1 to {MAX_MODEL_COUNT} models, not {len(named_scores)}."
        )
    checked = {}
    for model, values in named_scores:
        if model in checked:
            raise InputError(f"scores has two models named {model!r}. Rename one.")
        if np.ndim(values) == 0:
            raise InputError(
                f"scores[{model!r}] must have a score for each customer, not {values!r}."
            )
        is_column = np.shape(values) == (len(experiment), 1)  # As causalml returns.
        checked[model] = check_numbers(
            f"scores[{model!r}]",
            np.ravel(values) if is_column else values,
            experiment.features,
            low=-MAX_MAGNITUDE,
            high=MAX_MAGNITUDE,
        )
    return checked


def _compute_effects(experiment: Experiment, seed: int) -> FloatArray:
    """Return the AIPW scores of the effect, or raise `NoOverlapError` if they are unreliable."""
    first_rows, _ = experiment.get_assignment_units()
    for unit_name, arm, min_count in [
        ("customers", experiment.arm, MIN_ARM_SIZE),
        ("clusters", experiment.arm[first_rows], FOLD_COUNT),
    ]:
        control_count, treated_count = np.bincount(arm, minlength=2)
        if min(control_count, treated_count) < min_count:
            raise NoOverlapError(
                f"The experiment has {treated_count:,} treated and {control_count:,} control "
                f"{unit_name}, and needs at least {min_count} of each."
            )
    if experiment.propensity is not None and np.isin(experiment.propensity, [0, 1]).any():
        raise NoOverlapError(
            "The arms do not overlap: some customers have a propensity of 0 or 1, so their effect "
            "cannot be estimated. Remove them."
        )
    aipw_scores = compute_aipw_scores(
        experiment, seed, is_randomised=bool(experiment.stratum.any())
    )
    non_overlap_share = 1 - aipw_scores.has_overlap.mean()
    if non_overlap_share > MAX_NON_OVERLAP_SHARE:
        raise NoOverlapError(
            f"The arms do not overlap: {non_overlap_share:.0%} of the customers have a propensity "
            f"near 0 or 1, and the limit is {MAX_NON_OVERLAP_SHARE:.0%}. Evaluate on a randomised "
            "trial, and pass its propensity."
        )
    return aipw_scores.effect


def _compute_metrics(
    ranked: RankedEffects, scores: FloatArray, effects: FloatArray
) -> dict[str, Statistic]:
    return {
        "autoc": ranked.compute_statistic(make_autoc_weights(len(effects))),
        "qini": ranked.compute_statistic(make_qini_weights(len(effects))),
        "calibration_slope": compute_calibration_slope(scores, effects),
    }


def _tabulate_curves(
    model: Label, ranked: RankedEffects, intervals: _IntervalEstimator
) -> list[dict[str, object]]:
    rows: list[dict[str, object]] = []
    for share in CURVE_SHARES:
        is_top = make_top_weights(len(ranked.order), share)
        for curve, weights in {"toc": is_top / share - 1, "qini": is_top}.items():
            estimate = intervals.estimate(ranked.compute_statistic(weights))
            rows.append({"model": model, "curve": curve, "share": share, **estimate.to_dict()})
    return rows


def _tabulate_deciles(
    model: Label, ranked: RankedEffects, scores: FloatArray, intervals: _IntervalEstimator
) -> list[dict[str, object]]:
    rows: list[dict[str, object]] = []
    for decile in range(1, DECILE_COUNT + 1):
        is_above = make_top_weights(len(scores), (decile - 1) / DECILE_COUNT)
        weights = DECILE_COUNT * (make_top_weights(len(scores), decile / DECILE_COUNT) - is_above)
        estimate = intervals.estimate(ranked.compute_statistic(weights))
        mean_score = float(np.mean(weights * scores[ranked.order]))
        rows.append(
            {"model": model, "decile": decile, "mean_score": mean_score, **estimate.to_dict()}
        )
    return rows


def _tabulate_differences(
    statistics: Mapping[Label, Mapping[str, Statistic]], intervals: _IntervalEstimator
) -> pd.DataFrame:
    rows = []
    for model, baseline in combinations(statistics, 2):
        for metric, first in statistics[model].items():
            second = statistics[baseline][metric]
            difference = Statistic(
                first.estimate - second.estimate, first.influence - second.influence
            )
            interval = intervals.estimate(difference).to_dict()
            rows.append({"model": model, "baseline": baseline, "metric": metric, **interval})
    return pd.DataFrame(rows, columns=["model", "baseline", "metric", *INTERVAL_COLUMNS])
