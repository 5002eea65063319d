"""How a forecast changes if its assumptions fail, and what a holdout can detect."""

from itertools import product

import numpy as np
from scipy.special import ndtr

from steadylift.arrays import divide_or_nan
from steadylift.campaign.records import Interval
from steadylift.stats.power import DETECTABLE_Z_SCORE, Z_ALPHA

VALUE_FACTORS = (0.5, 0.75, 1, 1.25)
COST_FACTORS = (0.75, 1, 1.5, 2)


def compute_sensitivity(profit: Interval, spend: float) -> list[dict[str, float]]:
    """Return the profit of the same contacts at multiples of the assumed value and cost."""
    entries = []
    for value_factor, cost_factor in product(VALUE_FACTORS, COST_FACTORS):
        entry = {"value_factor": value_factor, "cost_factor": cost_factor}
        for name, end in profit.items():
            entry[name] = value_factor * end + (value_factor - cost_factor) * spend
        entries.append(entry)
    return entries


def compute_reversed_profit(profit: Interval, segment_revenue: float) -> Interval:
    """Return the profit if a segment's effect changes sign. The margin stays the same."""
    estimate = profit["estimate"] - 2 * segment_revenue
    margin = profit["high"] - profit["estimate"]
    return {"estimate": estimate, "low": estimate - margin, "high": estimate + margin}


def compute_holdout_power(
    revenue_std: float, unit_count: int, holdout_share: float, expected_profit: float
) -> dict[str, float]:
    """Return the power of a holdout among `unit_count` customers or clusters, per contact."""
    effective_count = unit_count * holdout_share * (1 - holdout_share)
    standard_error = float(divide_or_nan(revenue_std, np.sqrt(effective_count)))
    power = 0.0
    if holdout_share:
        power = float(ndtr(divide_or_nan(expected_profit, standard_error) - Z_ALPHA))

    # The share h with 80% power solves h (1 − h) = c, which has no solution for c above 1/4.
    c = float(
        divide_or_nan((DETECTABLE_Z_SCORE * revenue_std) ** 2, unit_count * expected_profit**2)
    )
    return {
        "detectable_per_contact": DETECTABLE_Z_SCORE * standard_error,
        "power": power,
        "share_for_80_percent_power": 0.5 - np.sqrt(0.25 - c) if c <= 0.25 else np.nan,
        "promised_per_contact": expected_profit,
    }
