"""Rank-weighted average treatment effects (RATE; Yadlowsky and others 2025), with their influence.

Each statistic is a mean of AIPW scores, weighted by a function of the customer's rank. A *weight
vector* has the weight of each rank, from the highest score down.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from steadylift.arrays import FloatArray, IntArray

SMOOTHING_BIN_COUNT = 20
WEIGHT_DECIMALS = 12


class Statistic(NamedTuple):
    """An estimate, whose error is approximately the mean of the customers' `influence`."""

    estimate: float
    influence: FloatArray


def make_autoc_weights(customer_count: int) -> FloatArray:
    """Return the weights of the area under the TOC curve: the mean of TOC(k / n) over all k."""
    inverse_ranks = 1 / np.arange(1, customer_count + 1)
    return np.cumsum(inverse_ranks[::-1])[::-1] - 1


def make_qini_weights(customer_count: int) -> FloatArray:
    """Return the weights of the mean of (k / n) TOC(k / n) over all k."""
    ranks = np.arange(1, customer_count + 1)
    return ((customer_count + 1) / 2 - ranks) / customer_count


def make_top_weights(customer_count: int, share: float) -> FloatArray:
    """Return 1 for the top `share` of the ranks and 0 for the rest, with a fraction in between."""
    return np.clip(share * customer_count - np.arange(customer_count), 0, 1)


@dataclass(frozen=True)
class RankedEffects:
    """AIPW scores, sorted by a model's score. Tied customers share their ranks equally."""

    order: IntArray  # The customers' rows, from the highest score down.
    effects: FloatArray  # This and the fields below are in that order.
    tie_group: IntArray
    tie_sizes: IntArray
    smoothed_effects: FloatArray  # The mean effect of the customers with a similar rank.

    @classmethod
    def from_scores(cls, scores: FloatArray, effects: FloatArray) -> Self:
        order = np.argsort(-scores)
        _, tie_group, tie_sizes = np.unique(-scores[order], return_inverse=True, return_counts=True)
        mid_ranks = (np.cumsum(tie_sizes) - tie_sizes / 2) / len(scores)
        bins = (SMOOTHING_BIN_COUNT * mid_ranks).astype(np.intp)[tie_group]
        bin_means = np.bincount(bins, effects[order]) / np.bincount(bins).clip(1)
        return cls(order, effects[order], tie_group, tie_sizes, bin_means[bins])

    def compute_statistic(self, weights: FloatArray) -> Statistic:
        """Return the mean of the effects under a weight vector.

        A customer has an influence through their own noise, and by moving everyone below them down
        a rank. The second part depends on how the effect falls with the rank.
        """
        if len(self.tie_sizes) == 1:
            # Without rounding, a sum of weights that should be 0 would look significant.
            mean_weight = round(float(weights.mean()), WEIGHT_DECIMALS)
            mean_effect = float(self.effects.mean())
            effects_by_row = self.effects[np.argsort(self.order)]
            return Statistic(
                mean_weight * mean_effect, mean_weight * (effects_by_row - mean_effect)
            )
        shared_weights = (np.bincount(self.tie_group, weights) / self.tie_sizes)[self.tie_group]
        noise_influence = shared_weights * (self.effects - self.smoothed_effects)
        decrements = -np.diff(self.smoothed_effects, append=0)
        rank_influence = np.cumsum((weights * decrements)[::-1])[::-1]
        influence = np.empty(len(weights))
        influence[self.order] = noise_influence + rank_influence
        return Statistic(
            float(np.mean(shared_weights * self.effects)), influence - influence.mean()
        )


def compute_calibration_slope(scores: FloatArray, effects: FloatArray) -> Statistic:
    """Regress AIPW scores on predicted effects. The slope is NaN if the predictions are equal."""
    if not np.ptp(scores):
        return Statistic(np.nan, np.full(len(scores), np.nan))
    centred_scores = scores - scores.mean()
    variance = np.mean(centred_scores**2)
    slope = float(np.mean(centred_scores * effects) / variance)
    residuals = effects - effects.mean() - slope * centred_scores
    return Statistic(slope, centred_scores * residuals / variance)
