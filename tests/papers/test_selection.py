from math import nan

import numpy as np
import pytest

from steadylift.papers.runs import ScoredSample
from steadylift.papers.selection import (
    choose_fraction,
    choose_winner,
    compute_revenue,
)
from steadylift.stats.policy_value import Prices
from steadylift.stats.ranking import compute_uplift_standard_error, observed_uplift

from samples import parse_bits


def test_revenue_follows_equation_15():
    sample = ScoredSample(
        keys=None,
        treatment=None,
        outcome=None,
        propensity=None,
        true_effect=np.array([0.3, 0.1, 0.9, -0.1]),
        scores=None,
        order=None,
    )
    assert compute_revenue(sample, [0, 1, 3], Prices(180, 15)) == pytest.approx(54 - 45)


def compute_ipw_uplift(treatment, outcome, propensity, empty_arm="undefined"):
    """Return the revenue per contact of targeting everyone, at a value of 1 and no cost."""
    sample = ScoredSample(None, treatment, outcome, propensity, None, None, None)
    return compute_revenue(sample, np.arange(len(outcome)), Prices(1, 0), empty_arm) / len(outcome)


def test_ipw_uplift_follows_equations_17_and_18():
    # Treated weights 2 and 100; control weights 4 and 20.
    uplift = compute_ipw_uplift(
        parse_bits("1100"), parse_bits("1010"), np.array([0.5, 0.01, 0.75, 0.95])
    )
    assert uplift == pytest.approx(2 / 102 - 4 / 24)


@pytest.mark.parametrize(("arms", "expected"), [("11", 0.5), ("00", -0.5)])
def test_ipw_uplift_is_nan_for_empty_arm_by_default(arms, expected):
    treatment = parse_bits(arms)
    outcome = parse_bits("10")
    propensity = np.full(2, 0.5)
    assert np.isnan(compute_ipw_uplift(treatment, outcome, propensity))
    assert compute_ipw_uplift(treatment, outcome, propensity, empty_arm="zero") == expected


def test_observed_uplift_follows_equation_28():
    assert observed_uplift(parse_bits("111100"), parse_bits("111010")) == 0.25
    expected = np.sqrt((4 / 6) * (2 / 6) / 6 + 0.25 / 4)
    assert compute_uplift_standard_error(
        parse_bits("111100"), parse_bits("111010")
    ) == pytest.approx(expected)


def test_uplift_standard_error_is_nan_for_empty_arm():
    assert np.isnan(compute_uplift_standard_error(parse_bits("111"), parse_bits("101")))


@pytest.mark.parametrize(
    ("revenues", "expected_index"),
    [
        ([60, 98, 100], 1),
        ([60, 94, 100], 2),
        ([95, 99, 100], 0),
        ([-9, -5, -7], 1),
        ([nan, -5, -1], 2),
        ([nan, 50, nan], 1),
        ([nan, nan, nan], 0),
    ],
)
def test_choose_fraction_follows_equation_20(revenues, expected_index):
    assert choose_fraction(revenues, [10, 20, 30]) == expected_index


def test_choose_winner_skips_nan_and_breaks_ties_at_random():
    assert choose_winner([nan, -3, -8], seed=0) == 1
    assert choose_winner([nan, nan], seed=0) is None
    assert {choose_winner([5, 1, 5], seed) for seed in range(20)} == {0, 2}
