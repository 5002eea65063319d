"""Shapley values: the decomposition of each predicted effect by feature."""

from collections import defaultdict

import numpy as np
from numpy.polynomial.legendre import leggauss

from steadylift.arrays import FloatArray, IntArray, divide_or_nan
from steadylift.learner.basis import TABLE_WIDTH, BinCodes
from steadylift.learner.terms import MAX_TABULATED_COLUMNS, EffectModel, ravel_bin_codes

# Deviations count as cancelling once their sum is this many times smaller than their absolute sum.
CANCELLATION_RATIO = 10


def compute_shapley_values(
    model: EffectModel, codes: BinCodes, min_relative_coefficient: float = 0
) -> tuple[float, FloatArray]:
    """Return the base value, and the Shapley values with shape (n_features, n_rows).

    The base value is the effect when every basis function is at its training mean. `codes` is the
    result of `model.encode`. A term is omitted if its absolute coefficient is below
    `min_relative_coefficient` times the largest.
    """
    magnitudes = np.abs(model.coefficients)
    threshold = min_relative_coefficient * magnitudes.max(initial=0)
    groups = defaultdict(list)
    for index in np.flatnonzero(magnitudes >= threshold):
        term = model.terms[index]
        groups[term.columns].append((term.factors, model.coefficients[index]))

    base_value = model.intercept
    shapley_values = np.zeros(codes.shape)
    points: BinCodes | IntArray  # (len(columns), n_points). The bins at which a group is evaluated.
    for columns, group in groups.items():
        # With few columns, it is faster to evaluate every combination of bins and look rows up.
        is_tabulated = len(columns) <= MAX_TABULATED_COLUMNS
        if is_tabulated:
            points = np.indices([TABLE_WIDTH] * len(columns)).reshape(len(columns), -1)
        else:
            points = codes[list(columns)]
        group_values = np.zeros(points.shape)
        for factors, coefficient in group:
            means = np.array([[factor.table @ model.shares[factor.column]] for factor in factors])
            values = np.array(
                [factor.table.take(row) for factor, row in zip(factors, points, strict=True)]
            )
            base_value += coefficient * means.prod()
            group_values += coefficient * _decompose_product(means, values - means)
        if is_tabulated:
            group_values = group_values.take(ravel_bin_codes(codes, columns), axis=1)
        for column, column_values in zip(columns, group_values, strict=True):
            shapley_values[column] += column_values

    # The baseline is a function of the features, so its Shapley value is divided among them.
    by_feature = shapley_values[:-1] + shapley_values[-1] * _apportion_baseline(model, codes)
    if model.max_effect is not None:
        # Where the effect is clipped, the parts are scaled so that they still sum to it.
        total = by_feature.sum(axis=0)
        clipped_total = (base_value + total).clip(-model.max_effect, model.max_effect) - base_value
        is_clipped = (np.abs(base_value + total) > model.max_effect) & (total != 0)
        by_feature[:, is_clipped] *= clipped_total[is_clipped] / total[is_clipped]
    return base_value, by_feature


def _decompose_product(means: FloatArray, deviations: FloatArray) -> FloatArray:
    """Return the Shapley values of a product's factors, with shape (n_factors, n_points).

    Each is the factor's deviation times the mean of the other factors' product along the straight
    path from `means`. That product is a polynomial, so Gauss–Legendre quadrature is exact.
    """
    nodes, weights = leggauss((len(deviations) + 1) // 2)
    return deviations * sum(
        weight / 2 * _compute_leave_one_out_products(means + (node + 1) / 2 * deviations)
        for node, weight in zip(nodes, weights, strict=True)
    )


def _compute_leave_one_out_products(factors: FloatArray) -> FloatArray:
    """Return the product of all other rows for each row, from prefix and suffix products."""
    products = np.ones_like(factors)
    for order in (range(len(factors)), reversed(range(len(factors)))):
        running_product = np.ones(factors.shape[1])
        for index in order:
            products[index] *= running_product
            running_product *= factors[index]
    return products


def _apportion_baseline(model: EffectModel, codes: BinCodes) -> FloatArray:
    """Return each feature's fraction of the baseline, with shape (n_features, n_rows).

    The fractions sum to 1. They are proportional to the features' signed deviations in the baseline
    index, or to the absolute deviations where the signed ones cancel.
    """
    tables = model.baseline_tables
    deviations = np.take_along_axis(tables, codes[:-1], axis=1)
    deviations -= np.sum(tables * model.shares[:-1], axis=1, keepdims=True)
    total = deviations.sum(axis=0)
    absolute_total = np.abs(deviations).sum(axis=0)
    damped_square = total**2 + (absolute_total / CANCELLATION_RATIO) ** 2
    signed_fractions = np.nan_to_num(divide_or_nan(deviations * total, damped_square))
    absolute_fractions = np.nan_to_num(
        divide_or_nan(np.abs(deviations), absolute_total), nan=1 / len(deviations)
    )
    return signed_fractions + (1 - signed_fractions.sum(axis=0)) * absolute_fractions
