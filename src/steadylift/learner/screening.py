"""Marginal screening: which of the dictionary's terms enter the fit, and with what prior.

A term's score is its log prior plus z² / 2, its approximate log evidence. Scores are computed from
sums within bins, so no term is evaluated on every row.

Throughout, `signals` has shape (1 + n_residuals, n_rows): the row weights, and then weighted
residuals of equal noise variance. The effect's residual comes first.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, combinations, product
from typing import NamedTuple

import numpy as np

from steadylift.arrays import FloatArray, IntArray
from steadylift.learner.basis import (
    TABLE_WIDTH,
    BasisFunction,
    BinCodes,
    Bins,
    make_interaction_basis,
    make_surface_basis,
    stack_tables,
    supports_surface,
)
from steadylift.learner.hyperparameters import TUNING
from steadylift.learner.terms import Term, evaluate_terms

# A term with a lower weighted variance is not eligible.
MIN_MAIN_EFFECT_VARIANCE = 1e-9
MIN_PRODUCT_VARIANCE = 0.015

type BasisByColumn = dict[int, list[BasisFunction]]


class ScoredTerm(NamedTuple):
    score: float  # The log of the prior times the evidence.
    term: Term


@dataclass(frozen=True)
class BasisDictionary:
    """The basis functions of all columns, and the searches over their products."""

    bins: list[Bins]  # One for each feature.
    codes: BinCodes  # (n_features + 1, n_rows). The last column is the baseline.
    main_basis: BasisByColumn
    baseline_basis: list[BasisFunction]
    # How a constant shift in log-odds, or a constant percentage, scales with the baseline.
    effect_scale: BasisFunction

    @property
    def column_prior(self) -> float:
        """Every feature is equally likely to modify the effect."""
        return 1 / max(len(self.main_basis), 1)

    def select_main_effects(self, signals: FloatArray) -> list[Term]:
        """Return the best one-factor terms for the effect and the outcome, and the baseline's."""
        effect_scores = self._score_columns(signals[:2]).values()
        terms = select_top_terms(chain.from_iterable(effect_scores), TUNING.max_main_effects)
        # Without a limit, the many correlated terms of one strong feature would displace the rest.
        joint_scores = [
            _select_top(scored, TUNING.max_main_effects_per_column)
            for scored in self._score_columns(signals).values()
        ]
        terms += select_top_terms(chain.from_iterable(joint_scores), TUNING.max_main_effects)
        for function in self.baseline_basis:
            prior = (
                TUNING.linear_baseline_prior
                if function.family == "line"
                else TUNING.nonlinear_baseline_prior
            )
            terms.append(Term((function,), prior * function.prior))
        terms.append(Term((self.effect_scale,), TUNING.effect_scale_prior))
        return deduplicate_terms(terms)

    def select_interactions(
        self, signals: FloatArray, residual_signals: FloatArray
    ) -> tuple[list[Term], list[list[Term]]]:
        """Return the best products, and the surfaces over the best pairs of numeric features.

        Pairs are scored on the whole effect, and on `residual_signals`, which is what the main
        effects leave unexplained.
        """
        basis: BasisByColumn = {}
        for column in self._select_interaction_columns(signals, residual_signals):
            functions = make_interaction_basis(column, self.bins[column], self.codes[column])
            if functions:
                basis[column] = functions

        effect_pairs, residual_pairs = _score_pairs(
            basis,
            self.codes,
            signals=np.vstack([signals[:2], residual_signals[1:]]),
            pair_prior=2 * TUNING.pair_prior * self.column_prior**2,
        )
        terms = select_top_terms(effect_pairs, TUNING.max_effect_pairs)
        terms += select_top_terms(residual_pairs, TUNING.max_residual_pairs)
        return terms, self._select_surfaces(effect_pairs, residual_pairs)

    def _score_columns(self, signals: FloatArray) -> dict[int, list[ScoredTerm]]:
        return {
            column: score_main_effects(
                basis, self.codes, signals, TUNING.main_effect_prior * self.column_prior
            )
            for column, basis in self.main_basis.items()
        }

    def _select_interaction_columns(
        self, signals: FloatArray, residual_signals: FloatArray
    ) -> list[int]:
        best_scores = {
            column: _select_top(scored, 1)[0].score
            for column, scored in self._score_columns(signals).items()
        }
        columns = sorted(best_scores, key=lambda column: -best_scores[column])
        if len(columns) > TUNING.max_interaction_columns:
            # Two features may interact although neither has a main effect.
            representatives = [
                max(self.main_basis[column], key=lambda function: function.prior)
                for column in columns
            ]
            interacting = _find_interacting_columns(representatives, self.codes, residual_signals)
            columns = list(dict.fromkeys([*interacting, *columns]))
        return sorted(columns[: TUNING.max_interaction_columns])

    def _select_surfaces(
        self, effect_pairs: list[ScoredTerm], residual_pairs: list[ScoredTerm]
    ) -> list[list[Term]]:
        """Return a tensor product of bumps for each of the best pairs of columns."""
        bumps = {
            column: make_surface_basis(column, self.bins[column], self.codes[column])
            for column in {column for _, term in effect_pairs for column in term.columns}
        }
        pair_scores: dict[tuple[int, ...], float] = {}
        for scored in (effect_pairs, residual_pairs):
            # In ascending order, each pair's best score is assigned last.
            ascending = sorted(scored, key=lambda entry: entry.score)
            best_scores = {term.columns: score for score, term in ascending}
            pair_scores = {
                pair: pair_scores.get(pair, 0) + score for pair, score in best_scores.items()
            }
        ranked_pairs = sorted(pair_scores, key=lambda pair: -pair_scores[pair])
        eligible_pairs = [pair for pair in ranked_pairs if all(map(bumps.get, pair))]

        pair_count = math.comb(
            sum(supports_surface(self.bins[column]) for column in self.main_basis), 2
        )
        surfaces = []
        for first, second in eligible_pairs[: TUNING.max_surfaces]:
            grid = product(bumps[first], bumps[second])
            surfaces.append([Term(factors, 1 / pair_count) for factors in grid])
        return surfaces


def deduplicate_terms(terms: list[Term]) -> list[Term]:
    """Drop repeated terms. Each keeps the position of its first copy and the prior of its last."""
    return list({term.key: term for term in terms}.values())


def select_top_terms(scored: Iterable[ScoredTerm], count: int) -> list[Term]:
    return [entry.term for entry in _select_top(scored, count)]


def _select_top(scored: Iterable[ScoredTerm], count: int) -> list[ScoredTerm]:
    return sorted(scored, key=lambda entry: -entry.score)[:count]


def score_main_effects(
    basis: list[BasisFunction], codes: BinCodes, signals: FloatArray, column_prior: float
) -> list[ScoredTerm]:
    """Score each basis function of one column as a term."""
    tables = stack_tables(basis)
    bin_sums = _sum_by_bin(codes[basis[0].column], signals, TABLE_WIDTH)
    log_evidence = _compute_log_evidence(
        linear_sums=bin_sums @ tables.T,
        square_sums=tables**2 @ bin_sums[0],
        signal_totals=bin_sums.sum(axis=1),
        min_variance=MIN_MAIN_EFFECT_VARIANCE,
    )
    terms = [Term((function,), column_prior * function.prior) for function in basis]
    return [
        ScoredTerm(np.log(term.prior) + evidence, term)
        for evidence, term in zip(log_evidence, terms, strict=True)
    ]


def _score_pairs(
    basis: BasisByColumn, codes: BinCodes, signals: FloatArray, pair_prior: float
) -> tuple[list[ScoredTerm], list[ScoredTerm]]:
    """Score the best products for every two columns: on the first residual, and on the others."""
    compact_codes = {}
    tables = {}
    priors = {}
    for column, functions in basis.items():
        # Most columns occupy few bins, so the empty ones are removed.
        occupied = np.flatnonzero(np.bincount(codes[column]))
        compact_codes[column] = np.searchsorted(occupied, codes[column]).astype(np.uint8)
        tables[column] = np.array([function.table[occupied] for function in functions])
        priors[column] = np.array([function.prior for function in functions])

    rankings: tuple[list[ScoredTerm], list[ScoredTerm]] = ([], [])
    signal_subsets = ([0, 1], [0, *range(2, len(signals))])
    signal_totals = signals.sum(axis=1)
    for first, second in combinations(basis, 2):
        height = tables[first].shape[1]
        width = tables[second].shape[1]
        joint_codes = compact_codes[first].astype(np.intp) * width + compact_codes[second]
        bin_sums = _sum_by_bin(joint_codes, signals, height * width).reshape(-1, height, width)
        linear_sums = (tables[first] @ bin_sums @ tables[second].T).reshape(len(signals), -1)
        square_sums = (tables[first] ** 2 @ bin_sums[0] @ tables[second].T ** 2).ravel()
        term_priors = pair_prior * np.outer(priors[first], priors[second]).ravel()
        for ranking, subset in zip(rankings, signal_subsets, strict=True):
            scores = np.log(term_priors) + _compute_log_evidence(
                linear_sums[subset], square_sums, signal_totals[subset], MIN_PRODUCT_VARIANCE
            )
            for index in _find_top_products(scores):
                first_index, second_index = divmod(index, len(basis[second]))
                factors = (basis[first][first_index], basis[second][second_index])
                ranking.append(ScoredTerm(scores[index], Term(factors, term_priors[index])))
    return rankings


def _find_interacting_columns(
    functions: list[BasisFunction], codes: BinCodes, signals: FloatArray
) -> list[int]:
    """Return the columns in the strongest products of two centred `functions`, one per column."""
    terms = [Term((function,)) for function in functions]
    weights, effect = signals[:2].astype(np.float32)
    means = np.array(
        [function.table.take(codes[function.column]).mean() for function in functions], np.float32
    )
    scores = np.zeros((len(functions), len(functions)))
    variances = np.zeros_like(scores)
    for rows, values in evaluate_terms(terms, codes):
        values -= means[:, None]
        scores += values * effect[rows] @ values.T
        variances += values**2 * weights[rows] @ values.T**2
    z_squared = np.triu(scores**2 / (variances + 1e-9), 1)
    strongest = np.argsort(-z_squared, axis=None, kind="stable")[: TUNING.max_pure_interactions]
    return [functions[index].column for pair in strongest for index in divmod(pair, len(functions))]


def _sum_by_bin(codes: BinCodes | IntArray, signals: FloatArray, bin_count: int) -> FloatArray:
    """Return each signal's sum in each bin, with shape (len(signals), bin_count)."""
    return np.array([np.bincount(codes, signal, bin_count) for signal in signals])


def _find_top_products(scores: FloatArray) -> list[int]:
    """Return the indexes of the highest scores, without ineligible terms."""
    indexes = np.argsort(-scores, kind="stable")[: TUNING.max_products_per_group]
    return indexes[scores[indexes] > -np.inf].tolist()


def _compute_log_evidence(
    linear_sums: FloatArray, square_sums: FloatArray, signal_totals: FloatArray, min_variance: float
) -> FloatArray:
    """Return z² / 2 for each term on the residual that it fits best, or −inf if it is ineligible.

    `linear_sums` is Σ signal × term, with shape (n_signals, n_terms). `square_sums` is
    Σ weight × term², with shape (n_terms,). `signal_totals` is Σ signal, with shape (n_signals,).
    """
    total_weight = signal_totals[0]
    means = linear_sums[0] / total_weight
    centred_squares = square_sums - total_weight * means**2
    scores = linear_sums[1:] - np.outer(signal_totals[1:], means)
    is_eligible = centred_squares > min_variance * total_weight
    log_evidence = (scores**2).max(axis=0) / (2 * np.where(is_eligible, centred_squares, 1))
    return np.where(is_eligible, log_evidence, -np.inf)
