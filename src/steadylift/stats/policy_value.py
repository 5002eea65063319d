"""The value of a targeting policy, from AIPW scores."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from steadylift.arrays import BoolArray, FloatArray, IntArray, divide_or_nan
from steadylift.errors import InputError, NoOverlapError
from steadylift.experiment import Experiment, check_binary
from steadylift.sampling import FOLD_COUNT, compute_target_size
from steadylift.settings import Settings
from steadylift.stats.aipw import MAX_NON_OVERLAP_SHARE, AIPWScores, compute_aipw_scores
from steadylift.stats.estimates import Estimate, estimate_mean
from steadylift.stats.power import Z_ALPHA

MIN_ARM_SIZE = 5  # Customers of each arm in a target set.
CURVE_SHARES = np.arange(1, 51) / 50


class Prices(NamedTuple):
    """The prices that convert uplift into profit: `value` × uplift − `cost` per contact.

    Parameters
    ----------
    value : float
        The value of one additional retained customer (V in Paper 1).
    cost : float
        The cost of one contact (C in Paper 1).

    Examples
    --------
    >>> prices = Prices(value=180, cost=15)
    >>> prices.value * 0.25 - prices.cost
    30.0
    """

    value: float
    cost: float


def value_of_list(
    experiment: Experiment, selected: ArrayLike, value: float, cost: float, seed: int = 0
) -> Estimate:
    """Estimate the profit of contacting a target set, relative to contacting nobody.

    The estimate is the mean of ``selected * (value * score - cost)``, where ``score`` is the
    cross-fitted AIPW score of the treatment effect (Chernozhukov and others 2018). It is valid for
    any ratio of arm sizes. It is biased upwards if the target set was chosen with these customers'
    outcomes.

    Parameters
    ----------
    experiment : Experiment
        Customers who were not used to choose the target set. It must have two arms, a binary
        outcome, and no strata or clusters.
    selected : array-like of shape (n_customers,)
        1 or True for each customer in the target set, and 0 or False otherwise.
    value : float
        The value of one additional good outcome.
    cost : float
        The cost of one contact.
    seed : int, default 0
        The seed of the fold assignment.

    Returns
    -------
    Estimate
        The profit per customer in the experiment, targeted or not, with a 95% interval.

    Raises
    ------
    NoOverlapError
        If more than 2% of the target set have a propensity for some arm below a tenth of that arm's
        overall share; or if an arm has fewer than five customers in a non-empty target set, or
        fewer than ten in the experiment.
    InputError
        If an argument has the wrong type, shape or range.

    Examples
    --------
    >>> import numpy as np
    >>> from steadylift import Experiment
    >>> rng = np.random.default_rng(0)
    >>> X = rng.random((2000, 1))
    >>> treatment = rng.random(2000) < 0.5
    >>> is_persuadable = X[:, 0] > 0.5
    >>> outcome = rng.random(2000) < 0.3 + 0.4 * treatment * is_persuadable
    >>> experiment = Experiment(X, treatment, outcome, propensity=0.5)
    >>> profit = value_of_list(experiment, is_persuadable, value=100, cost=10)
    >>> profit.low < 0.5 * (100 * 0.4 - 10) < profit.high
    True
    """
    if not isinstance(experiment, Experiment):
        raise InputError(f"experiment must be an Experiment, not a {type(experiment).__name__}.")
    settings = Settings(value=value, cost=cost, seed=seed)  # Validates the same ranges as a study.
    is_targeted = check_binary("selected", selected, experiment.features)
    experiment.require_two_arm_binary_design("value_of_list")
    _check_arm_sizes(experiment.treatment, subject="The experiment", min_size=2 * FOLD_COUNT)
    scores = compute_aipw_scores(experiment, settings.seed)
    return estimate_policy_value(scores, experiment.treatment, is_targeted, settings.build(Prices))


def estimate_policy_value(
    scores: AIPWScores, treatment: BoolArray, is_targeted: BoolArray, prices: Prices
) -> Estimate:
    """Estimate mean(is_targeted × (value × Γ − cost)), where Γ is the AIPW score of the effect.

    Raises `NoOverlapError` if the target set lacks overlap, or has too few customers in an arm.
    """
    if is_targeted.any():
        non_overlap_share = 1 - scores.has_overlap[is_targeted].mean()
        if non_overlap_share > MAX_NON_OVERLAP_SHARE:
            raise NoOverlapError(
                f"The arms do not overlap: {non_overlap_share:.0%} of the targeted customers have "
                "a propensity near 0 or 1, so the other arm has no comparable customers. Only a "
                "randomised pilot can estimate the value of this target set."
            )
        _check_arm_sizes(treatment[is_targeted], subject="The target set", min_size=MIN_ARM_SIZE)
    return estimate_mean(is_targeted * (prices.value * scores.effect - prices.cost))


def _check_arm_sizes(treatment: BoolArray, subject: str, min_size: int) -> None:
    treated_count = int(treatment.sum())
    control_count = int((~treatment).sum())
    if min(treated_count, control_count) < min_size:
        raise NoOverlapError(
            f"{subject} has {treated_count:,} treated and {control_count:,} control customers, "
            f"and needs at least {min_size} of each."
        )


def compute_gain_curves(
    effects: FloatArray, order: IntArray, shares: FloatArray = CURVE_SHARES
) -> pd.DataFrame:
    """Compute the Qini and uplift curves of a ranking, from AIPW scores.

    Each point is a mean of scores, with a pointwise 95% margin under the normal approximation. The
    Qini curve is due to Radcliffe (2007).

    Parameters
    ----------
    effects : ndarray of shape (n_customers,)
        The AIPW scores of the treatment effect, from `compute_aipw_scores`.
    order : ndarray of int, shape (n_customers,)
        Row indices, from the first customer to contact to the last.
    shares : ndarray of shape (n_shares,), optional
        The shares of customers contacted, in (0, 1]. By default, 0.02, 0.04, ..., 1.

    Returns
    -------
    DataFrame of shape (n_shares, 4)
        Indexed by share. `qini` is the incremental outcome per customer in the whole population,
        and `uplift` is the mean effect among those contacted. `qini_margin` and `uplift_margin`
        are the half-widths of their intervals.

    Examples
    --------
    >>> import numpy as np
    >>> effects = np.array([-2.0, 5.0, 0.0, 1.0])
    >>> curves = compute_gain_curves(effects, np.array([1, 3, 2, 0]), np.array([0.5, 1.0]))
    >>> curves[["qini", "uplift"]].to_dict("list")
    {'qini': [1.5, 1.0], 'uplift': [3.0, 1.0]}
    """
    customer_count = len(order)
    target_sizes = np.array([compute_target_size(share, customer_count) for share in shares])
    ranked_effects = effects[order]
    sums = np.cumsum(ranked_effects)[target_sizes - 1]
    sums_of_squares = np.cumsum(ranked_effects**2)[target_sizes - 1]
    # The Qini curve averages over all customers, with a score of zero for those not contacted.
    sample_sizes = {"qini": np.full(len(target_sizes), customer_count), "uplift": target_sizes}
    curves = {}
    for name, sample_size in sample_sizes.items():
        squared_deviations = np.maximum(sums_of_squares - sums**2 / sample_size, 0)
        variance = divide_or_nan(squared_deviations, sample_size - 1)
        curves[name] = sums / sample_size
        curves[f"{name}_margin"] = Z_ALPHA * np.sqrt(variance / sample_size)
    return pd.DataFrame(curves, index=pd.Index(shares, name="share"))
