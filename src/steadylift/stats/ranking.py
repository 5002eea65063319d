"""Uplift ranking metrics: observed uplift, the Qini curve, AUQC and Uplift@K.

Functions that evaluate a ranking take their rows in rank order, highest score first. Equation
numbers are those of Paper 1.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from steadylift.arrays import BoolArray, FloatArray, divide_or_nan
from steadylift.experiment import check_binary, check_numbers
from steadylift.sampling import compute_target_size


def observed_uplift(
    treatment: ArrayLike,
    outcome: ArrayLike,
    empty_arm: str = "undefined",
    propensity: ArrayLike | None = None,
) -> float:
    """Compute the treated customers' response rate minus the controls' (Paper 1, eq. 28).

    With `propensity`, each rate is a normalised inverse propensity weighted mean (eq. 17 and 18).

    Parameters
    ----------
    treatment : array-like of shape (n_customers,)
        1 for treated and 0 for control.
    outcome : array-like of shape (n_customers,)
        1 for the good outcome and 0 otherwise.
    empty_arm : {"undefined", "zero"}, default "undefined"
        Whether the response rate of an arm with no customers is NaN or 0.
    propensity : float or array-like of shape (n_customers,), optional
        The probability of treatment. By default, all customers have equal weight.

    Returns
    -------
    float
        The difference in response rates, from −1 to 1, or NaN.

    Raises
    ------
    InputError
        If `treatment` or `outcome` is not binary, `propensity` is outside [0, 1], or their lengths
        or pandas indexes differ.

    Examples
    --------
    >>> observed_uplift(treatment=[1, 1, 0, 0], outcome=[1, 1, 1, 0])
    0.5
    """
    is_treated, is_responder, weights = _check_metric_inputs(treatment, outcome, propensity)
    return subtract_arm_rates(is_treated, is_responder, weights, empty_arm)


def compute_uplift_standard_error(treatment: ArrayLike, outcome: ArrayLike) -> float:
    """Return the standard error of `observed_uplift` (Agresti and Caffo 2000).

    Adding one success and one failure to each arm keeps the variance positive at a rate of 0 or 1.
    """
    is_treated, is_responder, _ = _check_metric_inputs(treatment, outcome)
    arm_sizes = np.array([is_treated.sum(), (~is_treated).sum()])
    if not arm_sizes.all():
        return np.nan
    responder_counts = np.array([is_responder[is_treated].sum(), is_responder[~is_treated].sum()])
    rates = (responder_counts + 1) / (arm_sizes + 2)
    return float(np.sqrt(np.sum(rates * (1 - rates) / (arm_sizes + 2))))


def compute_inverse_weights(treatment: BoolArray, propensity: FloatArray) -> FloatArray:
    """Return 1 / e for the treated and 1 / (1 − e) for controls, for propensity e (eq. 18)."""
    return divide_or_nan(1, np.where(treatment, propensity, 1 - propensity))


def compute_response_rate(
    outcome: BoolArray, weights: FloatArray | BoolArray, empty_arm: str = "undefined"
) -> float:
    """Return Σ w Y / Σ w (eq. 17). If Σ w is 0, return NaN, or 0 if `empty_arm` is "zero"."""
    total_weight = float(weights.sum())
    if total_weight == 0:
        return 0.0 if empty_arm == "zero" else np.nan
    return float(weights[outcome].sum()) / total_weight


def subtract_arm_rates(
    treatment: BoolArray, outcome: BoolArray, weights: FloatArray, empty_arm: str
) -> float:
    """Return μ̂₁ − μ̂₀: the treated customers' weighted response rate minus the controls'."""
    treated_rate = compute_response_rate(outcome, weights * treatment, empty_arm)
    control_rate = compute_response_rate(outcome, weights * ~treatment, empty_arm)
    return treated_rate - control_rate


def qini_curve(
    treatment: ArrayLike, outcome: ArrayLike, propensity: ArrayLike | None = None
) -> FloatArray:
    """Compute the Qini curve of a ranking (Radcliffe 2007).

    For k from 0 to n, the curve is::

        Q(k) = (R_t(k) − R_c(k) N_t(k) / N_c(k)) / N_t(n)

    N counts the treated (t) or control (c) customers among the first k, and R the responders among
    them. Until both arms have appeared, the curve is interpolated linearly from the origin.

    Parameters
    ----------
    treatment : array-like of shape (n_customers,)
        1 for treated and 0 for control, in rank order, highest score first.
    outcome : array-like of shape (n_customers,)
        1 for the good outcome and 0 otherwise, in the same order.
    propensity : float or array-like of shape (n_customers,), optional
        The probability of treatment. If given, the counts are inverse propensity weighted
        (Paper 1, eq. 18).

    Returns
    -------
    ndarray of shape (n_customers + 1,)
        Q(0) to Q(n). Every value is NaN if an arm is empty.

    Raises
    ------
    InputError
        If `treatment` or `outcome` is not binary, `propensity` is outside [0, 1], or their lengths
        or pandas indexes differ.

    Examples
    --------
    >>> qini_curve(treatment=[1, 0, 1, 0], outcome=[1, 0, 0, 1]).tolist()
    [0.0, 0.25, 0.5, 0.5, 0.0]
    """
    is_treated, is_responder, weights = _check_metric_inputs(treatment, outcome, propensity)
    return compute_weighted_qini_curve(is_treated, is_responder, weights)


def compute_weighted_qini_curve(
    treatment: BoolArray, outcome: BoolArray, weights: FloatArray
) -> FloatArray:
    """Compute `qini_curve` from validated arrays and a weight for each row."""
    if treatment.all() or not treatment.any():
        return np.full(len(treatment) + 1, np.nan)
    start = int(np.argmax(treatment != treatment[0]))  # The first row of the second arm.
    indicators = [treatment, ~treatment, outcome & treatment, outcome & ~treatment]
    cumulative_counts = np.cumsum(weights * indicators, axis=1)[:, start:]
    treated, controls, treated_responders, control_responders = cumulative_counts
    gain = (treated_responders - control_responders * treated / controls) / treated[-1]
    interpolated_gain = gain[0] * np.arange(start + 1) / (start + 1)
    return np.concatenate([interpolated_gain, gain])


def compute_auqc(curve: FloatArray) -> float:
    """Return the area under a Qini curve (AUQC), against the share of customers contacted."""
    return float(np.trapezoid(curve, dx=1 / (len(curve) - 1)))


def compute_perfect_auqc(treatment: BoolArray, outcome: BoolArray, weights: FloatArray) -> float:
    """Return the AUQC of the oracle ranking: treated responders first, control responders last."""
    treated_responder_share = (outcome & treatment).mean()
    control_responder_share = (outcome & ~treatment).mean()
    treated_rate = compute_response_rate(outcome, weights * treatment)
    control_rate = compute_response_rate(outcome, weights * ~treatment)
    shares = [0, treated_responder_share, 1 - control_responder_share, 1]
    gains = [0, treated_rate, treated_rate, treated_rate - control_rate]
    return float(np.trapezoid(gains, x=shares))


def compute_qini_coefficient(
    treatment: BoolArray,
    outcome: BoolArray,
    scale: str = "hindsight",
    weights: FloatArray | None = None,
) -> float:
    """Return (AUQC − random AUQC) / (best AUQC − random AUQC), which is 0 for a random ranking.

    With `scale="hindsight"`, the best AUQC is `compute_perfect_auqc`. With `scale="ideal"`, it is
    that of a perfect model if every individual effect were +1 or −1 (persuadables and sleeping
    dogs). For an overall uplift u, the denominator is then (1 − u²) / 4.
    """
    if weights is None:
        weights = np.ones(len(treatment))
    curve = compute_weighted_qini_curve(treatment, outcome, weights)
    overall_uplift = curve[-1]
    random_auqc = overall_uplift / 2
    if scale == "ideal":
        max_improvement = (1 - overall_uplift**2) / 4
    else:
        max_improvement = compute_perfect_auqc(treatment, outcome, weights) - random_auqc
    return float(divide_or_nan(compute_auqc(curve) - random_auqc, max_improvement))


def compute_uplift_at_k(
    treatment: BoolArray,
    outcome: BoolArray,
    share: float,
    ranking: str = "together",
    empty_arm: str = "undefined",
    weights: FloatArray | None = None,
) -> float:
    """Return Uplift@K: the observed uplift in the top `share` of the rows.

    `ranking="together"` takes the top of all customers, and `ranking="by_arm"` that of each arm.
    """
    if weights is None:
        weights = np.ones(len(treatment))
    if ranking == "together":
        top_rows = np.arange(compute_target_size(share, len(treatment)))
    else:
        rows_by_arm = [np.flatnonzero(treatment), np.flatnonzero(~treatment)]
        top_rows = np.concatenate(
            [rows[: compute_target_size(share, len(rows))] for rows in rows_by_arm]
        )
    return subtract_arm_rates(treatment[top_rows], outcome[top_rows], weights[top_rows], empty_arm)


def _check_metric_inputs(
    treatment: ArrayLike, outcome: ArrayLike, propensity: ArrayLike | None = None
) -> tuple[BoolArray, BoolArray, FloatArray]:
    """Return boolean `treatment` and `outcome`, and inverse propensity weights (eq. 18)."""
    index = pd.RangeIndex(np.size(treatment))
    for values in (treatment, outcome, propensity):
        if isinstance(values, pd.Series) and len(values) == len(index):
            index = values.index
            break
    reference = pd.DataFrame(index=index)
    is_treated = check_binary("treatment", treatment, reference)
    is_responder = check_binary("outcome", outcome, reference)
    if propensity is None:
        return is_treated, is_responder, np.ones(len(reference))
    probability = check_numbers("propensity", propensity, reference, low=0, high=1)
    return is_treated, is_responder, compute_inverse_weights(is_treated, probability)
