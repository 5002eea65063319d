"""The strong effects on a continuous outcome: stepwise models, validated by held-out R-loss.

A stepwise model fits each arm's outcome, so its effect may really be confounding, an outlier or an
extrapolation. The R-loss (Nie and Wager 2021) is first-order insensitive to the first, and holding
rows out exposes the second. The third is removed by shrinking where the arms do not overlap.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from steadylift.arrays import FloatArray, IntArray
from steadylift.learner.basis import FINE_TAIL_QUANTILES, BinCodes, fit_bins
from steadylift.learner.hyperparameters import TUNING
from steadylift.learner.smooth_baseline import fit_smooth_baseline
from steadylift.learner.stepwise import (
    StepwiseData,
    StepwiseFit,
    StepwiseModel,
    fit_stepwise_models,
)
from steadylift.learner.terms import Term, compute_moments, sum_terms

PROPENSITY_MARGIN = 1e-4  # Keeps the log-odds finite.
MIN_RESIDUAL_LEVERAGE = 1e-3  # A floor for 1 minus a row's leverage.
GRAM_JITTER = 1e-6  # For each row. The folds' terms may be collinear.


class StrongEffects(NamedTuple):
    residual: FloatArray  # Y − m(x) − (T − e) × the effect of `terms`.
    terms: list[tuple[Term, float]]  # Each with its coefficient.
    precision: FloatArray  # Each row's inverse noise variance, from held-out residuals.


class _Validation(NamedTuple):
    """The weights that the held-out rows give to the stepwise models, each from 0 to 1."""

    baseline_weight: float
    effect_weight: float
    noise_to_signal: float  # The noise variance, divided by that of (T − e) × the effect.


def fit_strong_effects(
    data: StepwiseData,
    propensity: FloatArray,
    baseline: FloatArray,
    ranked_columns: list[int],
    fit_precision: Callable[[FloatArray], FloatArray],
) -> StrongEffects | None:
    """Cross-fit stepwise models, or return None if nothing is better than the additive `baseline`.

    `ranked_columns` lists the features to search, the most relevant first. `fit_precision` turns
    residuals into inverse variances.
    """
    row_count = len(data.outcome)
    if row_count < TUNING.min_stepwise_rows or not np.ptp(data.outcome):
        return None
    columns = sorted(ranked_columns[: TUNING.max_search_columns])
    treatment_residual = data.treatment - propensity
    fold = np.arange(row_count) % TUNING.stepwise_fold_count  # The rows are in the order of a hash.
    if np.ptp(propensity):
        # Otherwise the treatment would serve as a proxy for whatever the propensity follows (Hahn,
        # Murray and Carvalho 2020).
        log_odds = logit(propensity.clip(PROPENSITY_MARGIN, 1 - PROPENSITY_MARGIN))
        data = _add_nuisance_column(data, log_odds)

    # The first fold decides whether the baseline is smooth, and whether to go on.
    first_fit = fit_stepwise_models(data, columns, fold != 0, seed=0)
    residual = first_fit.fold_model.compute_residual(data.outcome, data.treatment)
    held_out_residual = np.where(fold == 0, residual, np.nan)
    smooth_baseline = fit_smooth_baseline(
        data, propensity, baseline, ranked_columns, competing_residual=held_out_residual
    )
    if smooth_baseline is not None:
        baseline = smooth_baseline
        data = _add_nuisance_column(data, baseline)
        first_fit = fit_stepwise_models(data, columns, fold != 0, seed=0)
        residual = first_fit.fold_model.compute_residual(data.outcome, data.treatment)
    if not _is_better_than_baseline(data, residual, baseline, treatment_residual):
        if smooth_baseline is None:
            return None
        return StrongEffects(data.outcome - baseline, terms=[], precision=fit_precision(residual))

    data = replace(data, precision=fit_precision(residual))
    other_fits = [
        fit_stepwise_models(data, columns, fold != fold_index, seed=fold_index)
        for fold_index in range(1, TUNING.stepwise_fold_count)
    ]
    return _combine_folds([first_fit, *other_fits], fold, data, propensity, baseline, fit_precision)


def _combine_folds(
    fits: list[StepwiseFit],
    fold: IntArray,
    data: StepwiseData,
    propensity: FloatArray,
    baseline: FloatArray,
    fit_precision: Callable[[FloatArray], FloatArray],
) -> StrongEffects:
    """Average the folds' models, and keep as much of them as the held-out rows confirm."""
    treatment_residual = data.treatment - propensity
    held_out_mean = np.choose(fold, [fit.fold_model.compute_mean(propensity) for fit in fits])
    held_out_effect = np.choose(fold, [fit.fold_model.effect for fit in fits])
    models = [fit.full_model for fit in fits]
    precision = fit_precision(data.outcome - held_out_mean - treatment_residual * held_out_effect)
    validation = _validate(
        target=data.outcome - baseline,
        baseline_change=held_out_mean - baseline,
        effect=held_out_effect,
        treatment_residual=treatment_residual,
        precision=precision,
    )
    terms, coefficients = _average_terms(models if validation.effect_weight else [])
    coefficients *= validation.effect_weight
    if terms and np.ptp(propensity):
        coefficients = _shrink_by_overlap(terms, coefficients, data.codes, propensity, validation)

    stepwise_mean = np.mean([model.compute_mean(propensity) for model in models], axis=0)
    mean = baseline + validation.baseline_weight * (stepwise_mean - baseline)
    effect = sum_terms(terms, coefficients, data.codes)
    residual = data.outcome - mean - treatment_residual * effect
    return StrongEffects(residual, list(zip(terms, coefficients, strict=True)), precision)


def _add_nuisance_column(data: StepwiseData, values: FloatArray) -> StepwiseData:
    """Append a column that the baseline may depend on, but the effect may not."""
    column = pd.Series(values)
    bins = fit_bins(column, FINE_TAIL_QUANTILES)
    return replace(
        data,
        bins=[*data.bins, bins],
        codes=np.vstack([data.codes, bins.encode(column)]),
        nuisance_count=data.nuisance_count + 1,
    )


def _is_better_than_baseline(
    data: StepwiseData, residual: FloatArray, baseline: FloatArray, treatment_residual: FloatArray
) -> bool:
    """Compare absolute errors, since fitting a few outliers always lowers the squared error."""
    additive_residual = data.outcome - baseline
    average_effect = treatment_residual @ additive_residual / np.sum(treatment_residual**2)
    additive_residual -= treatment_residual * average_effect
    weights = np.sqrt(data.precision)
    return bool(
        weights @ np.abs(residual) < TUNING.max_mae_ratio * weights @ np.abs(additive_residual)
    )


def _validate(
    target: FloatArray,
    baseline_change: FloatArray,
    effect: FloatArray,
    treatment_residual: FloatArray,
    precision: FloatArray,
) -> _Validation:
    """Minimise the R-loss over multiples of the held-out baseline and effect, by least squares."""
    effect_weights = precision * treatment_residual**2
    heterogeneity = effect - np.average(effect, weights=effect_weights)
    design = np.column_stack(
        [
            np.ones(len(target)),
            baseline_change,
            treatment_residual,
            treatment_residual * heterogeneity,
        ]
    )
    # Equal norms make the rank tolerance independent of the outcome's unit.
    norms = np.linalg.norm(design, axis=0) + np.finfo(float).tiny
    root_precision = np.sqrt(precision)
    solver = (
        np.linalg.pinv(design / norms * root_precision[:, None]) * root_precision / norms[:, None]
    )
    _, baseline_slope, _, effect_slope = slopes = solver @ target
    residual = target - design @ slopes

    # The HC3 variance, in which a row of high leverage cannot hide its own residual.
    leverage = np.einsum("ij,ji->i", design, solver)
    influence = solver[-1] * residual / (1 - leverage).clip(MIN_RESIDUAL_LEVERAGE)
    threshold = TUNING.min_effect_z_score * np.linalg.norm(influence)
    baseline_weight = float(np.clip(baseline_slope, 0, 1))
    signal = np.average(heterogeneity**2, weights=effect_weights)
    if effect_slope <= threshold or signal <= np.finfo(float).eps * target.var():
        return _Validation(baseline_weight, effect_weight=0.0, noise_to_signal=np.inf)
    effect_weight = min(effect_slope * (1 - (threshold / effect_slope) ** 2), 1.0)
    return _Validation(baseline_weight, effect_weight, residual.var() / (effect_weight**2 * signal))


def _average_terms(models: list[StepwiseModel]) -> tuple[list[Term], FloatArray]:
    """Return the models' distinct terms, and their mean coefficients."""
    terms = {}
    coefficients: dict[object, float] = {}
    for model in models:
        for term, coefficient in model.effect_terms:
            terms[term.key] = term
            coefficients[term.key] = coefficients.get(term.key, 0) + coefficient / len(models)
    return list(terms.values()), np.array(list(coefficients.values()), dtype=float)


def _shrink_by_overlap(
    terms: list[Term],
    coefficients: FloatArray,
    codes: BinCodes,
    propensity: FloatArray,
    validation: _Validation,
) -> FloatArray:
    """Keep the effect where e(1 − e) is high, and elsewhere shrink it towards its average.

    The result minimises the e(1 − e)-weighted squared distance from the given effect, plus a
    penalty on the variance of the effect over all rows. The penalty grows with the share of the
    effect that the held-out rows did not confirm.
    """
    no_targets = np.zeros((1, len(propensity)))
    overlap_gram = compute_moments(terms, codes, propensity * (1 - propensity), no_targets).gram
    overlap_gram += GRAM_JITTER * len(propensity) * np.eye(len(terms))
    population_gram = compute_moments(terms, codes, np.ones(len(propensity)), no_targets).gram
    penalty = TUNING.overlap_penalty * (1 - validation.effect_weight) * validation.noise_to_signal
    return np.linalg.solve(overlap_gram + penalty * population_gram, overlap_gram @ coefficients)
