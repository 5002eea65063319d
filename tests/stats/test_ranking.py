import numpy as np
import pytest

from steadylift.stats.ranking import (
    compute_auqc,
    compute_qini_coefficient,
    compute_uplift_at_k,
    qini_curve,
)

import oracles
from samples import parse_bits


def test_qini_metrics_match_worked_example():
    treatment = parse_bits("1010")
    outcome = parse_bits("1001")
    curve = qini_curve(treatment, outcome)
    assert curve.tolist() == [0, 0.25, 0.5, 0.5, 0]
    assert compute_auqc(curve) == 0.3125
    assert compute_qini_coefficient(treatment, outcome) == pytest.approx(0.3125 / 0.375)


def test_qini_curve_is_nan_with_one_arm():
    curve = qini_curve(parse_bits("111"), parse_bits("101"))
    assert np.isnan(curve).tolist() == [True] * 4


@pytest.mark.parametrize("seed", range(10))
def test_qini_coefficient_matches_reference_implementation(seed):
    rng = np.random.default_rng(seed)
    treatment, outcome = rng.random((2, 300)) < rng.uniform(0.15, 0.85, (2, 1))
    expected = oracles.compute_qini(treatment, outcome)
    assert compute_qini_coefficient(treatment, outcome) == pytest.approx(expected)


def test_qini_coefficient_averages_zero_for_random_rankings_with_unequal_arms():
    rng = np.random.default_rng(0)
    trials = rng.random((300, 2, 1000)) < [[0.8], [0.6]]
    coefficients = [compute_qini_coefficient(treatment, outcome) for treatment, outcome in trials]
    assert np.mean(coefficients) == pytest.approx(0, abs=0.006)


def test_uplift_at_k_ranks_together_or_by_arm():
    treatment = parse_bits("11101000")
    outcome = parse_bits("10010100")
    assert compute_uplift_at_k(treatment, outcome, share=0.5) == pytest.approx(1 / 3 - 1)
    assert compute_uplift_at_k(treatment, outcome, share=0.5, ranking="by_arm") == 1 / 2 - 1
    assert np.isnan(compute_uplift_at_k(treatment, outcome, share=0.25))
