import numpy as np
import pandas as pd
import pytest
from scipy import stats

from steadylift.stats.estimates import (
    Estimate,
    correct_selection_bias,
    estimate_by_jackknife,
    estimate_cross_fitted_mean,
    estimate_mean,
    estimate_mean_difference,
)

VALUES = np.array([3.0, 1, 4, 1, 5, 9])


def test_estimate_subtract_adds_variances():
    assert Estimate(10, 3, 40).subtract(Estimate(4, 4, 9)) == Estimate(6, 5, 9)


def test_estimate_scale_keeps_standard_error_positive():
    assert Estimate(6, 5, 9).scale(-2) == Estimate(-12, 10, 9)


@pytest.mark.parametrize("comparisons", [1, 5])
def test_estimate_mean_matches_student_interval(comparisons):
    expected = stats.ttest_1samp(VALUES, 0).confidence_interval(1 - 0.05 / comparisons)
    mean = estimate_mean([*VALUES, np.nan], comparisons)
    assert (mean.low, mean.high) == pytest.approx(expected)


def test_jackknife_of_mean_matches_student_interval():
    mean = estimate_by_jackknife(lambda rows: VALUES[rows].mean(), len(VALUES))
    assert mean.low == pytest.approx(estimate_mean(VALUES).low)


def test_cross_fitted_mean_adds_variance_between_repeats():
    mean = estimate_cross_fitted_mean(np.array([[0.0, 2], [2, 4]]))
    within_variance = 1
    between_variance = 2
    assert mean.estimate == pytest.approx(2)
    assert mean.standard_error**2 == pytest.approx(within_variance + between_variance)


def test_cross_fitted_mean_sums_errors_within_clusters():
    scores = np.repeat(VALUES, 4)[None]
    mean = estimate_cross_fitted_mean(scores, cluster=np.repeat(np.arange(6), 4))
    assert mean.standard_error == pytest.approx(stats.sem(VALUES))


def test_cross_fitted_mean_bounds_variance_by_pooled_errors():
    mean = estimate_cross_fitted_mean(np.zeros((1, 2)), pooled_errors=np.array([[3.0, -3.0]]))
    assert mean.standard_error == pytest.approx(3)


@pytest.mark.parametrize(
    ("control_values", "equal_var"), [([0.0, 0.1, 0.2], True), ([-20.0, 0, 20], False)]
)
def test_mean_difference_uses_larger_of_pooled_and_welch_variances(control_values, equal_var):
    expected = stats.ttest_ind(VALUES, control_values, equal_var=equal_var)
    values = np.r_[VALUES, control_values]
    is_treated = np.arange(9) < 6
    difference = estimate_mean_difference(values, is_treated)
    assert difference.estimate / difference.standard_error == pytest.approx(expected.statistic)
    assert difference.degrees_of_freedom == 7

    clustered_difference = estimate_mean_difference(
        np.repeat(values, 5), np.repeat(is_treated, 5), cluster=np.repeat(np.arange(9), 5)
    )
    assert clustered_difference.to_dict() == pytest.approx(difference.to_dict())


def test_selection_bias_correction_solves_truncated_normal_equations():
    corrected = correct_selection_bias(Estimate(36, 10))
    critical_value = stats.norm.ppf(0.975)

    def make_truncated_normal(mean):
        return stats.truncnorm(critical_value - mean / 10, np.inf, loc=mean, scale=10)

    assert make_truncated_normal(corrected["estimate"]).mean() == pytest.approx(36, abs=0.01)
    assert make_truncated_normal(corrected["low"]).sf(36) == pytest.approx(0.025, abs=1e-4)


def test_selection_bias_correction_is_clipped_near_threshold():
    assert correct_selection_bias(Estimate(20, 10))["estimate"] == 5


def test_selection_bias_correction_is_skipped_far_above_threshold():
    profit = Estimate(120, 10)
    assert correct_selection_bias(profit) == profit.to_dict()


def test_selection_bias_correction_recovers_true_mean_on_average():
    true_mean = 3
    standard_error = 2.8
    estimates = np.random.default_rng(0).normal(true_mean, standard_error, 2000)
    significant_estimates = estimates[estimates > 5.5]  # Their uncorrected mean is 7.
    corrected = pd.DataFrame(
        correct_selection_bias(Estimate(estimate, standard_error))
        for estimate in significant_estimates
    )
    assert corrected["estimate"].mean() == pytest.approx(true_mean, abs=0.7)
    assert (corrected["low"] < true_mean).mean() > 0.95
