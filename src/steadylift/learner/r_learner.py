"""The R-learner (Nie and Wager 2021), from binned features to a fitted `EffectModel`.

It regresses Y − m(x) on (T − e(x)) × effect(x), where the effect is a sparse sum of terms. T − e(x)
is the treatment residual. Arrays have shape (n_rows,) unless stated otherwise.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, pairwise

import numpy as np
import pandas as pd

from steadylift.arrays import FloatArray, divide_or_nan
from steadylift.learner.baseline import AdditiveBaseline, fit_baseline
from steadylift.learner.basis import (
    TABLE_WIDTH,
    BasisFunction,
    BinCodes,
    Bins,
    count_bins,
    fit_bins,
    make_main_effect_basis,
)
from steadylift.learner.hyperparameters import TUNING
from steadylift.learner.noise import compute_binary_precision, fit_precision, predict_within_bins
from steadylift.learner.screening import (
    BasisByColumn,
    BasisDictionary,
    deduplicate_terms,
)
from steadylift.learner.stepwise import StepwiseData
from steadylift.learner.strong_effects import fit_strong_effects
from steadylift.learner.susie import (
    EFFECT,
    Posterior,
    SusieProblem,
    fit_single_effects,
)
from steadylift.learner.terms import (
    EffectModel,
    Moments,
    Term,
    compute_moments,
    sum_terms,
)

MIN_RELATIVE_TERM_SIZE = 1e-3  # Of the largest term's contribution. Smaller terms are dropped.
BIN_SHARE_DECIMALS = 6


@dataclass(frozen=True)
class _Residuals:
    """What the first-stage models leave for SuSiE."""

    effect_target: FloatArray  # Regressed on the treatment residual times the effect.
    outcome_target: FloatArray  # The target of the outcome regression.
    noise: FloatArray  # The residual without the average effect, for estimating variances.
    stepwise_terms: list[tuple[Term, float]] = field(default_factory=list)  # With coefficients.


@dataclass(frozen=True)
class _Regressions:
    """The data of the outcome and effect regressions, in units of `noise_std`."""

    codes: BinCodes  # (n_features + 1, n_rows). The last column is the baseline.
    weights: FloatArray
    outcome_signal: FloatArray  # Weighted and centred.
    effect_signal: FloatArray  # precision × (T − e) × residual. Its mean is linear in the effect.
    effect_weights: FloatArray  # What a unit of effect adds to `effect_signal`.
    average_effect: float  # In the outcome's units. It is removed from `effect_signal`.
    noise_std: float
    treated_share: float
    is_continuous: bool


def fit_effect(
    bins: list[Bins],
    codes: BinCodes,
    outcome: FloatArray,
    treatment: FloatArray,
    propensity: FloatArray,
    deviations: Sequence[FloatArray] = (),
) -> EffectModel:
    """Fit the CATE. `codes` has shape (n_features, n_rows), and `treatment` is 0.0 or 1.0.

    `deviations` are those of `Bins.compute_deviations`, for a continuous outcome.
    """
    is_binary = is_binary_outcome(outcome)
    treatment_residual = treatment - propensity
    main_basis: BasisByColumn = {}
    for column, column_bins in enumerate(bins):
        functions = make_main_effect_basis(column, column_bins, codes[column])
        if functions:
            main_basis[column] = functions

    def fit_pooled_baseline(values: FloatArray) -> tuple[FloatArray, AdditiveBaseline]:
        pooled = values - _project_onto(treatment_residual, values - values.mean())
        return pooled, fit_baseline(main_basis, codes, values, pooled, is_binary)

    # 1. Fit the baseline m(x), without the average effect, and append it as a column.
    pooled_outcome, baseline = fit_pooled_baseline(outcome)
    within_bins = predict_within_bins(deviations, pooled_outcome - baseline.prediction)
    if within_bins.any():
        outcome = outcome - within_bins
        pooled_outcome, baseline = fit_pooled_baseline(outcome)
    baseline_bins = fit_bins(pd.Series(baseline.index, name="baseline"))
    codes = np.vstack([codes, baseline_bins.encode(pd.Series(baseline.index))])
    baseline_basis = make_main_effect_basis(len(bins), baseline_bins, codes[-1])

    # 2. Estimate each row's noise. For a continuous outcome, fit the strong effects first.
    residuals = _Residuals(
        effect_target=outcome - baseline.prediction,
        # The baseline's linear part stays in this target, for the single effects to explain.
        outcome_target=pooled_outcome - (baseline.prediction - baseline.index),
        noise=pooled_outcome - baseline.prediction,
    )
    if is_binary:
        precision = compute_binary_precision(baseline.prediction, residuals.noise)
    else:
        noise_basis = main_basis | ({len(bins): baseline_basis} if baseline_basis else {})
        fit_noise_model = partial(fit_precision, noise_basis, codes)
        precision = fit_noise_model(residuals.noise)
        ranked_columns = sorted(main_basis, key=lambda column: -baseline.chi_squared[column])
        data = StepwiseData([*bins, baseline_bins], codes, outcome, treatment, precision)
        strong_effects = fit_strong_effects(
            data, propensity, baseline.prediction, ranked_columns, fit_noise_model
        )
        if strong_effects is not None:
            effect_target, strong_terms, precision = strong_effects
            noise = effect_target - _project_onto(treatment_residual, effect_target)
            residuals = _Residuals(effect_target, noise, noise, stepwise_terms=strong_terms)

    # 3. Weight the rows.
    regressions = _build_regressions(
        residuals,
        codes=codes,
        treatment=treatment,
        propensity=propensity,
        precision=precision,
        is_binary=is_binary,
    )

    # 4. Screen the dictionary, and fit SuSiE on the best terms.
    dictionary = BasisDictionary(
        bins=bins,
        codes=codes,
        main_basis=main_basis,
        baseline_basis=baseline_basis,
        effect_scale=_make_effect_scale(baseline.prediction, codes, is_binary),
    )
    terms, posterior, moments = _fit_terms(regressions, dictionary)

    # 5. Drop negligible terms, and add those of the stepwise model.
    coefficients = regressions.noise_std * posterior.coefficients[EFFECT]
    sizes = np.abs(coefficients) * np.sqrt(np.diag(moments.gram).clip(0))
    retained = np.flatnonzero(sizes > MIN_RELATIVE_TERM_SIZE * sizes.max())
    stepwise_terms = residuals.stepwise_terms
    centring_offset = float(coefficients[retained] @ moments.means[retained])
    return EffectModel(
        bins=[*bins, baseline_bins],
        baseline_tables=baseline.tables,
        terms=[term for term, _ in stepwise_terms] + [terms[index] for index in retained],
        coefficients=np.r_[[slope for _, slope in stepwise_terms], coefficients[retained]],
        inclusion=np.r_[np.ones(len(stepwise_terms)), posterior.inclusion[retained]],
        intercept=regressions.average_effect - centring_offset,
        baseline_means=_average_by_bin(baseline.prediction, codes[-1]),
        treated_share=regressions.treated_share,
        shares=np.round([count_bins(row) / len(row) for row in codes], BIN_SHARE_DECIMALS),
        max_effect=1.0 if is_binary else None,
    )


def is_binary_outcome(outcome: FloatArray) -> bool:
    return bool(np.isin(outcome, [0, 1]).all())


def _project_onto(regressor: FloatArray, values: FloatArray) -> FloatArray:
    """Return the least-squares fit of `values` by a multiple of `regressor`."""
    return regressor * (regressor @ values) / (regressor @ regressor)


def _build_regressions(
    residuals: _Residuals,
    *,
    codes: BinCodes,
    treatment: FloatArray,
    propensity: FloatArray,
    precision: FloatArray,
    is_binary: bool,
) -> _Regressions:
    """Weight each row by its inverse noise variance times e(1 − e), where e is the propensity."""
    noise = residuals.noise
    noise_std = float(np.std(noise if is_binary else np.sqrt(precision) * noise)) or 1.0
    treatment_residual = treatment - propensity
    contrast = precision * treatment_residual
    average_effect = float(contrast @ residuals.effect_target / (contrast @ treatment_residual))
    share = float(treatment.mean())
    weights = precision * propensity * (1 - propensity) / (share * (1 - share))
    outcome_mean = np.average(residuals.outcome_target, weights=weights)
    centred_effect_target = residuals.effect_target - treatment_residual * average_effect
    return _Regressions(
        codes=codes,
        weights=weights,
        outcome_signal=weights * (residuals.outcome_target - outcome_mean) / noise_std,
        effect_signal=contrast * centred_effect_target / noise_std,
        effect_weights=contrast * treatment_residual,
        average_effect=average_effect,
        noise_std=noise_std,
        treated_share=share,
        is_continuous=not is_binary,
    )


def _make_effect_scale(baseline: FloatArray, codes: BinCodes, is_binary: bool) -> BasisFunction:
    """Return m(1 − m) for a binary outcome, else m: a constant log-odds or percentage effect."""
    scale = baseline * (1 - baseline) if is_binary else baseline
    table = _average_by_bin(scale / (np.abs(scale).mean() or 1), codes[-1])
    return BasisFunction(column=len(codes) - 1, name="baseline scale", family="line", table=table)


def _average_by_bin(values: FloatArray, codes: BinCodes) -> FloatArray:
    """Return the mean of `values` in each bin of one column. An empty bin has the overall mean."""
    means = divide_or_nan(np.bincount(codes, values, TABLE_WIDTH), count_bins(codes))
    return np.nan_to_num(means, nan=values.mean())


def _fit_terms(
    regressions: _Regressions, dictionary: BasisDictionary
) -> tuple[list[Term], Posterior, Moments]:
    """Fit the main effects, screen interactions on their residuals, and then fit all terms."""
    share = regressions.treated_share
    effect_std = np.sqrt(share * (1 - share))  # Each signal is scaled to equal noise variance.
    signals = np.array(
        [regressions.weights, regressions.effect_signal / effect_std, regressions.outcome_signal]
    )
    main_effects = dictionary.select_main_effects(signals)
    posterior, moments = _fit_posterior(regressions, main_effects, surfaces=[], sweep_count=1)

    fitted_outcome, fitted_effect = (
        sum_terms(main_effects, slopes, regressions.codes) - slopes @ moments.means
        for slopes in posterior.coefficients
    )
    outcome_residual = regressions.outcome_signal - regressions.weights * fitted_outcome
    effect_residual = regressions.effect_signal - regressions.effect_weights * fitted_effect
    treated_arm_residual = (effect_residual + share * outcome_residual) / np.sqrt(share)
    residual_signals = np.array(
        [regressions.weights, effect_residual / effect_std, treated_arm_residual]
    )
    interactions, surfaces = dictionary.select_interactions(signals, residual_signals)

    terms = deduplicate_terms(main_effects + interactions)
    posterior, moments = _fit_posterior(regressions, terms, surfaces, TUNING.sweep_count)
    return [*terms, *chain.from_iterable(surfaces)], posterior, moments


def _fit_posterior(
    regressions: _Regressions, terms: list[Term], surfaces: list[list[Term]], sweep_count: int
) -> tuple[Posterior, Moments]:
    """Fit SuSiE. The results cover `terms`, and then the terms of each surface."""
    all_terms = [*terms, *chain.from_iterable(surfaces)]
    moments = compute_moments(
        all_terms,
        regressions.codes,
        weights=regressions.weights,
        targets=np.array([regressions.outcome_signal, regressions.effect_signal]),
        heteroscedastic=regressions.is_continuous,
    )
    baseline_column = len(regressions.codes) - 1
    is_linear_in_baseline = [
        term.columns == (baseline_column,) and term.factors[0].family == "line"
        for term in all_terms
    ]
    boundaries = np.cumsum([len(terms), *map(len, surfaces)])
    problem = SusieProblem(
        gram=moments.gram,
        scores=moments.scores,
        variance_inflation=moments.variance_inflation,
        prior=np.array([term.prior for term in all_terms]),
        is_effect_only=np.array([baseline_column in term.columns for term in all_terms]),
        is_linear_in_baseline=np.array(is_linear_in_baseline),
        treated_share=regressions.treated_share,
        surfaces=[np.arange(start, stop) for start, stop in pairwise(boundaries)],
        homogeneity_odds_factor=TUNING.homogeneity_odds_factor if regressions.is_continuous else 1,
    )
    return fit_single_effects(problem, sweep_count), moments
