"""Point estimates with standard errors and confidence intervals."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_ndtr, stdtrit

from steadylift.arrays import BoolArray, FloatArray, IntArray

TAIL_PROBABILITY = 0.025  # On each side of a 95% interval.
# Selection bias is negligible once the lower bound is this many standard errors above zero.
MAX_CORRECTED_Z_SCORE = 8
MIN_CORRECTED_FRACTION = 0.25  # Of the uncorrected value.
CORRECTION_GRID_SIZE = 10_001


@dataclass(frozen=True)
class Estimate:
    """A point estimate with its standard error and 95% confidence interval.

    The interval is Student's t interval, with a Bonferroni correction if `comparisons` exceeds 1.

    Parameters
    ----------
    estimate : float
        The point estimate.
    standard_error : float
        Its standard error.
    degrees_of_freedom : float, default inf
        The degrees of freedom of the t distribution. The default gives a normal interval.
    comparisons : int, default 1
        The number of intervals that must hold simultaneously.

    Attributes
    ----------
    margin : float
        The half-width of the interval.
    low : float
        The lower bound of the interval.
    high : float
        The upper bound of the interval.

    Examples
    --------
    >>> profit = Estimate(10.0, standard_error=2.0)
    >>> round(profit.low, 2), round(profit.high, 2)
    (6.08, 13.92)
    """

    estimate: float
    standard_error: float
    degrees_of_freedom: float = np.inf
    comparisons: int = 1

    @property
    def margin(self) -> float:
        quantile = stdtrit(self.degrees_of_freedom, 1 - TAIL_PROBABILITY / self.comparisons)
        return float(quantile * self.standard_error)

    @property
    def low(self) -> float:
        return self.estimate - self.margin

    @property
    def high(self) -> float:
        return self.estimate + self.margin

    def scale(self, factor: float) -> Self:
        """Return the estimate of the quantity multiplied by `factor`."""
        return replace(
            self, estimate=factor * self.estimate, standard_error=abs(factor) * self.standard_error
        )

    def subtract(self, other: Estimate) -> Estimate:
        """Return this estimate minus `other`, which must be independent of it."""
        return Estimate(
            estimate=self.estimate - other.estimate,
            standard_error=float(np.hypot(self.standard_error, other.standard_error)),
            degrees_of_freedom=min(self.degrees_of_freedom, other.degrees_of_freedom),
        )

    def to_dict(self) -> dict[str, float]:
        """Return `estimate`, `low` and `high` by name."""
        return {"estimate": self.estimate, "low": self.low, "high": self.high}


UNDEFINED_ESTIMATE = Estimate(np.nan, np.nan)


def estimate_mean(values: ArrayLike, comparisons: int = 1) -> Estimate:
    """Estimate the mean of independent values, with Student's t interval.

    Parameters
    ----------
    values : array-like of shape (n_values,)
        The sample. NaN values are skipped.
    comparisons : int, default 1
        The number of simultaneous intervals, for the Bonferroni correction.

    Returns
    -------
    Estimate
        The sample mean. Its standard error is NaN if there are fewer than two values, and the
        mean is NaN if there are none.

    Examples
    --------
    >>> estimate_mean([1, 3, float("nan")])
    Estimate(estimate=2.0, standard_error=1.0, degrees_of_freedom=1, comparisons=1)
    """
    sample = np.asarray(values, dtype=float)
    sample = sample[~np.isnan(sample)]
    if len(sample) == 0:
        return UNDEFINED_ESTIMATE
    if len(sample) == 1:
        return Estimate(float(sample[0]), standard_error=np.nan)
    return Estimate(
        estimate=float(sample.mean()),
        standard_error=float(sample.std(ddof=1) / np.sqrt(len(sample))),
        degrees_of_freedom=len(sample) - 1,
        comparisons=comparisons,
    )


def estimate_by_jackknife(statistic: Callable[[IntArray], float], unit_count: int) -> Estimate:
    """Estimate a `statistic` of independent units, with a leave-one-out jackknife standard error.

    `statistic` receives the indices of the units to include.
    """
    units = np.arange(unit_count)
    replicates = [statistic(np.delete(units, unit)) for unit in units]
    return Estimate(
        estimate=statistic(units),
        standard_error=float(np.sqrt((unit_count - 1) * np.var(replicates))),
        degrees_of_freedom=unit_count - 1,
    )


def estimate_cross_fitted_mean(
    scores: FloatArray,
    comparisons: int = 1,
    cluster: IntArray | None = None,
    pooled_errors: FloatArray | None = None,
) -> Estimate:
    """Estimate the mean of `scores`, of shape (n_repeats, n_customers), over cross-fitting repeats.

    The variance is that of a single repeat plus the variance between the repeats' means. The second
    term accounts for the dependence between folds, whose models are trained on each other's rows.
    It is validated by simulation, not proved.

    With `cluster`, errors are summed within each cluster before they are squared. The variance of
    `pooled_errors`, shaped like `scores`, is a lower bound on the first term.
    """
    repeat_means = scores.mean(axis=1)
    within_variance = _compute_variance_of_mean(scores - repeat_means[:, None], cluster)
    if pooled_errors is not None:
        within_variance = max(within_variance, _compute_variance_of_mean(pooled_errors, cluster))
    between_variance = repeat_means.var(ddof=1) if len(repeat_means) > 1 else 0.0
    return Estimate(
        estimate=float(repeat_means.mean()),
        standard_error=float(np.sqrt(within_variance + between_variance)),
        comparisons=comparisons,
    )


def _compute_variance_of_mean(errors: FloatArray, cluster: IntArray | None) -> float:
    """Return the cluster-robust variance of a mean, averaged over the repeats (rows)."""
    customer_count = errors.shape[1]
    if cluster is not None:
        errors = np.array([np.bincount(cluster, repeat_errors) for repeat_errors in errors])
    unit_count = errors.shape[1]
    sum_of_squares = np.sum(errors**2, axis=1).mean()
    return float(sum_of_squares / customer_count**2 * unit_count / (unit_count - 1))


def compute_effective_cluster_count(cluster: IntArray) -> float:
    """Return Kish's effective sample size: the equivalent number of equal-sized clusters."""
    sizes = np.bincount(cluster).astype(float)
    return float(sizes.sum() ** 2 / (sizes @ sizes))


def estimate_mean_difference(
    values: FloatArray, treated: BoolArray, cluster: IntArray | None = None
) -> Estimate:
    """Estimate the treated mean minus the control mean, with a cluster-robust standard error.

    The variance is the larger of Welch's and the pooled variance, because a small arm may contain
    none of the rare large values and so understate its variance. The estimate is undefined if an
    arm has fewer than two units.
    """
    unit = np.arange(len(values)) if cluster is None else cluster
    means = np.empty(2)
    sums_of_squares = np.empty(2)
    unit_counts = np.empty(2)
    effective_counts = np.empty(2)
    for arm, is_in_arm in enumerate([~treated, treated]):
        arm_units = unit[is_in_arm]
        arm_values = values[is_in_arm]
        unit_counts[arm] = np.count_nonzero(np.bincount(arm_units))
        if unit_counts[arm] < 2:
            return UNDEFINED_ESTIMATE
        means[arm] = arm_values.mean()
        effective_counts[arm] = compute_effective_cluster_count(arm_units)
        sums_of_squares[arm] = np.sum(np.bincount(arm_units, arm_values - means[arm]) ** 2)

    arm_sizes = np.bincount(treated).astype(float)
    welch_variance = np.sum(sums_of_squares / arm_sizes**2 * unit_counts / (unit_counts - 1))
    pooled_divisor = np.sum(arm_sizes**2 / effective_counts * (1 - 1 / unit_counts))
    pooled_variance = sums_of_squares.sum() / pooled_divisor * np.sum(1 / effective_counts)
    return Estimate(
        estimate=float(means[1] - means[0]),
        standard_error=float(np.sqrt(max(welch_variance, pooled_variance))),
        degrees_of_freedom=float(max(effective_counts.sum() - 2, 1)),
    )


def correct_selection_bias(profit: Estimate) -> dict[str, float]:
    """Correct `profit.to_dict()` for the winner's curse (Ghosh and others 2008).

    Conditional on its interval being above zero, the estimate is a normal variable truncated below
    at its margin. `estimate` becomes the conditional maximum-likelihood estimate, and `low` the
    conditional lower bound. Both diverge to −∞ as the estimate approaches the margin, so each is
    clipped at `MIN_CORRECTED_FRACTION` of its uncorrected value.
    """
    standard_error = profit.standard_error
    if not 0 < profit.low < MAX_CORRECTED_Z_SCORE * standard_error:
        return profit.to_dict()
    z_score = profit.estimate / standard_error
    critical_value = profit.margin / standard_error

    # Candidates for the true mean, in standard errors.
    candidates = np.linspace(0, z_score, CORRECTION_GRID_SIZE)
    log_selection_probability = log_ndtr(candidates - critical_value)
    negative_log_likelihood = (z_score - candidates) ** 2 / 2 + log_selection_probability
    log_p_values = log_ndtr(candidates - z_score) - log_selection_probability
    estimate = float(candidates[np.argmin(negative_log_likelihood)])
    lower_bound = float(candidates[np.argmax(log_p_values >= log_ndtr(-critical_value))])
    return {
        "estimate": max(estimate * standard_error, MIN_CORRECTED_FRACTION * profit.estimate),
        "low": max(lower_bound * standard_error, MIN_CORRECTED_FRACTION * profit.low),
        "high": profit.high,
    }
