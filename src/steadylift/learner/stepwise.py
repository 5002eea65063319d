"""Forward-backward stepwise regression (MARS; Friedman 1991) for a continuous outcome.

It models the outcome in both arms. Each round screens the basis functions that could multiply a
term in the model, and then reselects the model. A term enters only at a high z-score.

Throughout, `codes` has shape (n_columns, n_rows). `arm_weights` has shape (2, n_rows): the square
root of each row's weight under its own arm, control or treated, and 0 under the other.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from steadylift.arrays import BoolArray, FloatArray, IntArray
from steadylift.learner.basis import (
    TABLE_WIDTH,
    BasisFunction,
    BinCodes,
    Bins,
    make_fine_basis,
    stack_tables,
)
from steadylift.learner.hyperparameters import TUNING
from steadylift.learner.single_index import INDEX_FAMILY, MIN_NOISE_VARIANCE, fit_single_index
from steadylift.learner.terms import Term, evaluate_terms, sum_terms

# A regressor's multiplier in the control arm and in the treated arm.
BOTH_ARMS = (1, 1)
TREATED_ARM = (0, 1)
CONTROL_ARM = (1, 0)


MAX_PARENT_DEGREE = 2
RIDGE_JITTER = 1e-3  # Keeps the Gram matrix invertible.
DEGREES_OF_FREEDOM_PER_REGRESSOR = 2  # More than 1, to allow for the selection.

# The noise estimate falls quickly at first, so the early rounds repeat the selection.
EARLY_ROUND_COUNT = 2
EARLY_ROUND_REPEATS = 3
MAX_SELECTION_STEPS = 120
MIN_SELECTION_GAIN = 1e-9
FUNCTIONS_PER_EXTENSION = 2


@dataclass(frozen=True)
class Candidate:
    """One regressor: a term that is active in one arm or both."""

    arms: tuple[int, int]
    term: Term
    penalty: float  # The squared z-score that it must reach.

    @classmethod
    def from_factors(cls, arms: tuple[int, int], factors: tuple[BasisFunction, ...]) -> Candidate:
        # The intercept and the average effect are not penalised.
        is_unpenalised = not factors and arms != CONTROL_ARM
        penalty = 0 if is_unpenalised else TUNING.penalty_by_degree[len(factors)]
        return cls(arms, Term(factors), penalty)

    @cached_property
    def key(self) -> tuple[object, ...]:
        return self.arms, self.term.key

    @property
    def factors(self) -> tuple[BasisFunction, ...]:
        return self.term.factors

    @property
    def is_single_index(self) -> bool:
        return any(factor.family == INDEX_FAMILY for factor in self.factors)


@dataclass(frozen=True)
class StepwiseData:
    """The training rows. The columns are the features, the baseline, and any nuisances."""

    bins: list[Bins]
    codes: BinCodes
    outcome: FloatArray
    treatment: FloatArray
    precision: FloatArray  # Each row's weight, with mean 1.
    nuisance_count: int = 0  # The last columns. They may change the baseline, but not the effect.

    @property
    def derived_columns(self) -> list[int]:
        """The columns after the features."""
        return list(range(len(self.bins) - self.nuisance_count - 1, len(self.bins)))

    def has_nuisance(self, term: Term) -> bool:
        return any(column >= len(self.bins) - self.nuisance_count for column in term.columns)


@dataclass(frozen=True)
class StepwiseModel:
    """A stepwise fit: its values on the training rows, and the terms of its effect."""

    control_outcome: FloatArray  # (n_rows,)
    effect: FloatArray  # (n_rows,)
    effect_terms: list[tuple[Term, float]]  # Each with its coefficient.

    def compute_residual(self, outcome: FloatArray, treatment: FloatArray) -> FloatArray:
        return outcome - self.compute_mean(treatment)

    def compute_mean(self, propensity: FloatArray) -> FloatArray:
        return self.control_outcome + propensity * self.effect


class StepwiseFit(NamedTuple):
    """Two fits of the same regressors."""

    fold_model: StepwiseModel  # To the rows that selected them.
    full_model: StepwiseModel  # To all rows.


def fit_stepwise_models(
    data: StepwiseData, columns: list[int], is_train: BoolArray, seed: int
) -> StepwiseFit:
    """Select regressors on the training rows. Return their fit to those rows, and to all rows.

    `columns` lists the features to search. `seed` chooses a subsample of a large training set.
    """
    scale = data.outcome.std()
    root_weights = np.sqrt(data.precision)
    target = root_weights * (data.outcome - data.outcome.mean()) / scale
    arm_weights = root_weights * np.array([1 - data.treatment, data.treatment])
    train_rows = np.flatnonzero(is_train)
    rows = np.sort(np.random.default_rng(seed).permutation(train_rows)[: TUNING.max_search_rows])
    model, noise_variance = _search_model(
        data, data.codes[:, rows], target[rows], arm_weights[:, rows], columns
    )

    gram = _make_ridge_matrix(model, noise_variance)
    scores = np.zeros(len(model))
    fits = []
    for part in (train_rows, np.flatnonzero(~is_train)):
        for chunk in np.array_split(part, 1 + len(part) // TUNING.max_search_rows):
            values = _evaluate_candidates(model, data.codes[:, chunk], arm_weights[:, chunk])
            gram += values @ values.T
            scores += values @ target[chunk]
        fits.append(_build_model(model, scale * np.linalg.solve(gram, scores), data))
    return StepwiseFit(*fits)


def _build_model(
    model: list[Candidate], coefficients: FloatArray, data: StepwiseData
) -> StepwiseModel:
    terms = [candidate.term for candidate in model]
    control_slopes, treated_slopes = (
        np.transpose([candidate.arms for candidate in model]) * coefficients
    )
    effect_slopes = treated_slopes - control_slopes
    return StepwiseModel(
        control_outcome=data.outcome.mean() + sum_terms(terms, control_slopes, data.codes),
        effect=sum_terms(terms, effect_slopes, data.codes),
        effect_terms=[
            (term, slope)
            for term, slope in zip(terms, effect_slopes, strict=True)
            if slope and term.factors
        ],
    )


def _search_model(
    data: StepwiseData,
    codes: BinCodes,
    target: FloatArray,
    arm_weights: FloatArray,
    columns: list[int],
) -> tuple[list[Candidate], float]:
    """Return the selected regressors, the largest first, and the residual variance."""
    screener = _ExtensionScreener(data.bins, codes, arm_weights, columns + data.derived_columns)
    unweighted_target = target / arm_weights.sum(axis=0)
    single_indexes = _fit_index_candidates(
        data.bins, codes, unweighted_target, arm_weights[1] > 0, columns
    )
    model = [Candidate.from_factors(BOTH_ARMS, ()), Candidate.from_factors(TREATED_ARM, ())]
    arm_means = arm_weights @ target / np.sum(arm_weights**2, axis=1).clip(RIDGE_JITTER)
    residual = target - arm_means @ arm_weights
    noise_variance = max(MIN_NOISE_VARIANCE, float(residual.var()))
    for round_index in range(TUNING.max_rounds):
        proposals = [
            candidate
            for candidate in screener.propose_candidates(model, residual)
            if candidate.arms == BOTH_ARMS or not data.has_nuisance(candidate.term)
        ]
        pool = _deduplicate_candidates([*model, *single_indexes, *proposals])
        values = _evaluate_candidates(pool, codes, arm_weights)
        gram = values @ values.T
        scores = values @ target
        # A robust variance raises the penalty of a regressor that isolates a few outliers.
        variance_ratios = values**2 @ residual**2 / (np.diag(gram) * residual.var() + 1e-12)
        penalties = np.fmax(1, variance_ratios) * [candidate.penalty for candidate in pool]

        selected = np.arange(len(model))
        for _ in range(EARLY_ROUND_REPEATS if round_index < EARLY_ROUND_COUNT else 1):
            coefficients = select_stepwise(
                gram=gram + _make_ridge_matrix(pool, noise_variance),
                scores=scores,
                penalties=noise_variance * penalties,
                initial_indexes=selected,
            )
            selected = np.flatnonzero(coefficients)
            residual = target - coefficients @ values
            degrees = max(len(target) - DEGREES_OF_FREEDOM_PER_REGRESSOR * len(selected), 1)
            noise_variance = max(MIN_NOISE_VARIANCE, residual @ residual / degrees)
        if selected.tolist() == list(range(len(model))):
            break
        importance = np.where(penalties == 0, np.inf, np.abs(coefficients) * values.std(axis=1))
        order = np.argsort(-importance[selected], kind="stable")
        model = [pool[index] for index in selected[order]]
    return model, noise_variance


def _fit_index_candidates(
    bins: list[Bins], codes: BinCodes, target: FloatArray, is_treated: BoolArray, columns: list[int]
) -> list[Candidate]:
    """Fit an exponential single index in each arm."""
    candidates = []
    for arms, rows in ((CONTROL_ARM, ~is_treated), (TREATED_ARM, is_treated)):
        index = fit_single_index(bins, codes[:, rows], target[rows], columns)
        if index is not None and TUNING.has_exponential_index:
            candidates.append(Candidate(arms, index.term, index.penalty))
    return candidates


def select_stepwise(
    gram: FloatArray, scores: FloatArray, penalties: FloatArray, initial_indexes: IntArray
) -> FloatArray:
    """Add or drop one regressor at a time, while the squared error plus the penalties falls.

    `gram` is X'X, with shape (n_regressors, n_regressors). `scores` is X'y. It, `penalties` and the
    returned coefficients have shape (n_regressors,). An unselected regressor's coefficient is 0.
    """
    tableau = np.block([[gram, scores[:, None]], [scores, 0]])
    is_selected = np.zeros(len(scores), dtype=bool)
    for index in initial_indexes:
        _sweep_regressor(tableau, is_selected, index)
    for _ in range(MAX_SELECTION_STEPS):
        net_benefits = tableau[-1, :-1] ** 2 / np.abs(np.diag(tableau)[:-1]) - penalties
        gains = np.where(is_selected, -net_benefits, net_benefits)
        if gains.max() <= MIN_SELECTION_GAIN:
            break
        _sweep_regressor(tableau, is_selected, int(gains.argmax()))
    return np.where(is_selected, tableau[-1, :-1], 0)


def _sweep_regressor(tableau: FloatArray, is_selected: BoolArray, index: int) -> None:
    """Toggle one regressor in place. The sweep operator updates every partial regression."""
    pivot = tableau[index, index]
    row = tableau[index].copy()
    tableau -= np.outer(row, row / pivot)
    tableau[index] = tableau[:, index] = (-row if is_selected[index] else row) / pivot
    tableau[index, index] = -1 / pivot
    is_selected[index] = not is_selected[index]


class _ExtensionScreener:
    """Scores every product of a parent and one more basis function, from sums within bins.

    Unlike in `screening`, the statistic is partial: a product is adjusted for its parent, not for
    the intercept. All parents are scored at once, in one sparse float32 product.
    """

    def __init__(
        self, bins: list[Bins], codes: BinCodes, arm_weights: FloatArray, columns: list[int]
    ) -> None:
        basis = {column: make_fine_basis(column, bins[column], codes[column]) for column in columns}
        self.codes = codes
        self.arm_weights = arm_weights
        self.columns = [column for column in columns if basis[column]]
        self.bases = [basis[column] for column in self.columns]
        self.tables = [stack_tables(functions) for functions in self.bases]

        column_count = len(self.columns)
        indexes = (codes[self.columns].T + TABLE_WIDTH * np.arange(column_count)).ravel()
        row_starts = column_count * np.arange(codes.shape[1] + 1)
        # The one-hot encoding of the bins, with shape (column_count × TABLE_WIDTH, n_rows).
        self.one_hot = csr_array(
            (np.ones(indexes.size, np.float32), indexes, row_starts),
            shape=(codes.shape[1], TABLE_WIDTH * column_count),
        ).T

    def propose_candidates(self, model: list[Candidate], residual: FloatArray) -> list[Candidate]:
        """Return the model's products in every arm, and the best extensions with their parents."""
        products = [candidate.factors for candidate in model if not candidate.is_single_index]
        parents = _make_parents(products[: TUNING.max_parents])
        scores, best_functions = self._score_extensions(parents, residual)
        candidates = _expand_over_arms(products)
        for flat_index in np.argsort(-scores, kind="stable")[: TUNING.max_extensions]:
            if scores[flat_index] > 0:
                column_index, parent_index = divmod(int(flat_index), len(parents))
                parent = parents[parent_index]
                candidates.append(parent)
                for function_index in best_functions[column_index][:, parent_index]:
                    factors = (*parent.factors, self.bases[column_index][function_index])
                    candidates.append(Candidate.from_factors(parent.arms, factors))
        return candidates

    def _score_extensions(
        self, parents: list[Candidate], residual: FloatArray
    ) -> tuple[FloatArray, list[IntArray]]:
        """Return the best penalised z² of each column and parent, flattened in that order.

        Also returns, for each column, the indexes of its best basis functions, with shape
        (FUNCTIONS_PER_EXTENSION, n_parents).
        """
        values = _evaluate_candidates(parents, self.codes, self.arm_weights).T.astype(
            np.float32, order="C"
        )
        shape = (len(self.columns), TABLE_WIDTH, len(parents))
        cross_sums = (self.one_hot @ (values * residual[:, None].astype(np.float32))).reshape(shape)
        square_sums = (self.one_hot @ values**2).reshape(shape)
        residual_variance = residual.var()
        scores = []
        best_functions: list[IntArray] = []
        for column, tables, cross, squares in zip(
            self.columns, self.tables, cross_sums, square_sums, strict=True
        ):
            means = tables @ squares / (squares.sum(axis=0) + 1e-9)
            centred_squares = tables**2 @ squares - squares.sum(axis=0) * means**2
            centred_cross = tables @ cross - means * cross.sum(axis=0)
            z_squared = centred_cross**2 / (centred_squares + 1) / residual_variance
            ranking = np.argsort(-z_squared, axis=0, kind="stable")
            best_functions.append(ranking[:FUNCTIONS_PER_EXTENSION])
            thresholds = [_get_screening_threshold(parent, column) for parent in parents]
            scores.append(z_squared.max(axis=0) - thresholds)
        return np.ravel(scores), best_functions


def _get_screening_threshold(parent: Candidate, column: int) -> float:
    """Return half of the extension's selection penalty. A product may not repeat a column."""
    if column in parent.term.columns:
        return np.inf
    return TUNING.penalty_by_degree[len(parent.factors) + 1] / 2


def _make_parents(products: list[tuple[BasisFunction, ...]]) -> list[Candidate]:
    """Return each product, whole and with one factor removed, up to MAX_PARENT_DEGREE factors."""
    subsets: list[tuple[BasisFunction, ...]] = []
    for factors in products:
        min_degree = max(len(factors) - 1, 0)
        max_degree = min(len(factors), MAX_PARENT_DEGREE)
        for degree in range(min_degree, max_degree + 1):
            subsets += combinations(factors, degree)
    return _expand_over_arms(subsets)


def _expand_over_arms(products: list[tuple[BasisFunction, ...]]) -> list[Candidate]:
    return _deduplicate_candidates(
        Candidate.from_factors(arms, factors)
        for factors in products
        for arms in (BOTH_ARMS, TREATED_ARM, CONTROL_ARM)
    )


def _deduplicate_candidates(candidates: Iterable[Candidate]) -> list[Candidate]:
    return list({candidate.key: candidate for candidate in candidates}.values())


def _evaluate_candidates(
    candidates: list[Candidate], codes: BinCodes, arm_weights: FloatArray
) -> FloatArray:
    """Return the regressors' values, with shape (n_candidates, n_rows)."""
    terms = [candidate.term for candidate in candidates]
    values = np.hstack([chunk for _, chunk in evaluate_terms(terms, codes)])
    arm_multipliers = np.array([candidate.arms for candidate in candidates], np.float32)
    return (values * (arm_multipliers @ arm_weights.astype(np.float32))).astype(float)


def _make_ridge_matrix(candidates: list[Candidate], noise_variance: float) -> FloatArray:
    is_penalised = np.array([candidate.penalty != 0 for candidate in candidates])
    return np.diag(RIDGE_JITTER + np.where(is_penalised, TUNING.ridge_penalty * noise_variance, 0))
