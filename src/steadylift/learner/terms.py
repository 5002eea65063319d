"""Terms (products of basis functions), the fitted effect model, and sufficient statistics.

Throughout, `codes` holds bin indexes with shape (n_columns, n_rows).
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steadylift.arrays import FloatArray, IntArray, divide_or_nan
from steadylift.learner.basis import TABLE_WIDTH, BasisFunction, BinCodes, Bins

CHUNK_SIZE = 4_096  # Rows of the design matrix that are in memory at once.
MAX_TABULATED_COLUMNS = 2  # A joint lookup table of more columns would be too large.
MIN_SUM_OF_SQUARES = 1e-3  # A floor for divisors, since a term may be constant.
MAX_NAMED_FACTORS = 3
EXPONENTIAL_PREFIX = "exp of "  # In the name of each factor of an exponential single index.
STORED_BIN_FIELDS = ("feature", "cuts", "levels")


@dataclass(frozen=True)
class Term:
    """A product of basis functions, with its prior weight. With no factors it is the constant 1."""

    factors: tuple[BasisFunction, ...]
    prior: float = 1.0

    @property
    def name(self) -> str:
        names = [factor.name for factor in self.factors]
        if len(names) > MAX_NAMED_FACTORS and names[0].startswith(EXPONENTIAL_PREFIX):
            return f"{EXPONENTIAL_PREFIX}a linear index of {len(names)} features"
        return " × ".join(names)

    @property
    def columns(self) -> tuple[int, ...]:
        return tuple(factor.column for factor in self.factors)

    @property
    def key(self) -> frozenset[tuple[int, bytes]]:
        return frozenset(factor.key for factor in self.factors)


@dataclass(frozen=True)
class EffectModel:
    """A fitted CATE: effect(x) = intercept + Σ coefficient × term(x)."""

    bins: list[Bins]  # One for each feature, then one for the baseline index.
    baseline_tables: FloatArray  # (n_features, TABLE_WIDTH). They sum to the baseline index.
    terms: list[Term]
    coefficients: FloatArray  # (n_terms,)
    inclusion: FloatArray  # (n_terms,). See `susie.Posterior`. It is 1 for a stepwise term.
    intercept: float
    baseline_means: FloatArray  # (TABLE_WIDTH,). The pooled outcome in each baseline bin.
    treated_share: float
    shares: FloatArray  # (n_features + 1, TABLE_WIDTH). The fraction of training rows in each bin.
    max_effect: float | None = None  # Effects are clipped to ± this: 1 for a binary outcome.

    def encode(self, features: pd.DataFrame) -> BinCodes:
        """Return bin indexes of shape (n_features + 1, n_rows). The baseline's come last."""
        codes = np.array([bins.encode(features[bins.feature]) for bins in self.bins[:-1]])
        baseline_index = compute_baseline_index(self.baseline_tables, codes)
        return np.vstack([codes, self.bins[-1].encode(pd.Series(baseline_index))])

    def predict(self, features: pd.DataFrame) -> tuple[FloatArray, FloatArray]:
        """Return the effect and the expected outcome if treated, each of shape (n_rows,)."""
        return self.predict_binned(self.encode(features))

    def predict_binned(self, codes: BinCodes) -> tuple[FloatArray, FloatArray]:
        """Return the same as `predict`, from the result of `encode`."""
        effect = self.intercept + sum_terms(self.terms, self.coefficients, codes)
        if self.max_effect is not None:
            effect = effect.clip(-self.max_effect, self.max_effect)
        treated_outcome = self.baseline_means[codes[-1]] + (1 - self.treated_share) * effect
        return effect, treated_outcome

    def to_dict(self) -> dict[str, Any]:
        """Return the stored form, in which a term is a list of indexes into "shapes"."""
        basis_by_key = {factor.key: factor for term in self.terms for factor in term.factors}
        index_by_key = {key: index for index, key in enumerate(basis_by_key)}
        return {
            "bins": [
                {field: getattr(bins, field) for field in STORED_BIN_FIELDS} for bins in self.bins
            ],
            "baseline_tables": self.baseline_tables.tolist(),
            "shapes": [
                {"column": function.column, "name": function.name, "table": function.table.tolist()}
                for function in basis_by_key.values()
            ],
            "terms": [[index_by_key[factor.key] for factor in term.factors] for term in self.terms],
            "coefficients": self.coefficients.tolist(),
            "inclusion": self.inclusion.tolist(),
            "intercept": self.intercept,
            "baseline_means": self.baseline_means.tolist(),
            "treated_share": self.treated_share,
            "shares": [np.trim_zeros(row, "b").tolist() for row in self.shares],
            "max_effect": self.max_effect,
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """Return the model that `to_dict` stored, in any format."""
        basis = [
            BasisFunction(entry["column"], entry["name"], family="", table=np.array(entry["table"]))
            for entry in stored["shapes"]
        ]
        bins = [Bins(**fields) for fields in stored["bins"]]
        # Format 1 has no shares, so its bins are weighted equally.
        shares = stored.get("shares") or [_make_uniform_shares(column) for column in bins]
        return cls(
            bins=bins,
            baseline_tables=np.array(stored["baseline_tables"]),
            terms=[Term(tuple(basis[index] for index in term)) for term in stored["terms"]],
            coefficients=np.array(stored["coefficients"]),
            inclusion=np.array(stored["inclusion"]),
            intercept=stored["intercept"],
            baseline_means=np.array(stored["baseline_means"]),
            treated_share=stored["treated_share"],
            shares=np.array([np.pad(row, (0, TABLE_WIDTH - len(row))) for row in shares]),
            max_effect=stored.get("max_effect"),  # Formats 1 and 2 were not clipped.
        )


def _make_uniform_shares(bins: Bins) -> FloatArray:
    bin_count = len(bins.levels) if bins.levels else len(bins.cuts or []) + 1
    return np.full(bin_count, 1 / bin_count)


def compute_baseline_index(tables: FloatArray, codes: BinCodes) -> FloatArray:
    """Return the additive baseline's linear predictor, with shape (n_rows,)."""
    index = np.zeros(codes.shape[1])
    for table, column_codes in zip(tables, codes, strict=True):
        index += table.take(column_codes)
    return index


def evaluate_terms(
    terms: Sequence[Term], codes: BinCodes
) -> Iterator[tuple[slice, NDArray[np.float32]]]:
    """Yield each chunk's rows, and the terms' values there with shape (n_terms, n_chunk_rows)."""
    factors = {id(factor): factor for term in terms for factor in term.factors}
    tables = {key: factor.table.astype(np.float32) for key, factor in factors.items()}
    for start in range(0, codes.shape[1], CHUNK_SIZE):
        rows = slice(start, start + CHUNK_SIZE)
        chunk = codes[:, rows].astype(np.intp)
        factor_values = {
            key: tables[key].take(chunk[factor.column]) for key, factor in factors.items()
        }
        values = np.empty((len(terms), chunk.shape[1]), dtype=np.float32)
        for term_values, term in zip(values, terms, strict=True):
            term_values[:] = factor_values[id(term.factors[0])] if term.factors else 1
            for factor in term.factors[1:]:
                term_values *= factor_values[id(factor)]
        yield rows, values


def sum_terms(terms: Sequence[Term], coefficients: FloatArray, codes: BinCodes) -> FloatArray:
    """Return Σ coefficient × term, with shape (n_rows,).

    Terms on the same one or two columns are merged into a joint table, and share one lookup.
    """
    groups = defaultdict(list)
    for term, coefficient in zip(terms, coefficients, strict=True):
        groups[term.columns].append((coefficient, [factor.table for factor in term.factors]))
    total = np.zeros(codes.shape[1])
    for columns, group in groups.items():
        if 0 < len(columns) <= MAX_TABULATED_COLUMNS:
            joint_table = sum(
                reduce(np.multiply.outer, tables, coefficient) for coefficient, tables in group
            )
            total += np.take(joint_table, ravel_bin_codes(codes, columns))
        else:
            for coefficient, tables in group:
                factor_values = map(np.take, tables, codes[list(columns)], strict=True)
                total += math.prod(factor_values, start=coefficient)
    return total


def ravel_bin_codes(codes: BinCodes, columns: Sequence[int]) -> IntArray:
    """Return each row's index in a flattened table that has one axis for each of `columns`."""
    flat_indexes = codes[columns[0]].astype(np.intp)
    for column in columns[1:]:
        flat_indexes *= TABLE_WIDTH
        flat_indexes += codes[column]
    return flat_indexes


@dataclass(frozen=True)
class Moments:
    """Sufficient statistics for weighted least squares on terms centred at their `means`."""

    means: FloatArray  # (n_terms,)
    gram: FloatArray  # (n_terms, n_terms). Σ weight × term × term.
    scores: FloatArray  # (n_targets, n_terms). Σ term × target.
    # (n_targets, n_terms). Each score's robust variance divided by its homoscedastic variance.
    variance_inflation: FloatArray


def compute_moments(
    terms: Sequence[Term],
    codes: BinCodes,
    weights: FloatArray,
    targets: FloatArray,
    heteroscedastic: bool = False,
) -> Moments:
    """Reduce the rows to sufficient statistics, so that later steps' cost is free of n_rows.

    `weights` has shape (n_rows,). `targets` has shape (n_targets, n_rows), and is already weighted.
    With `heteroscedastic`, a term that isolates a few outliers gets a variance inflation above 1.
    """
    multipliers = np.vstack([weights, targets, targets**2]).astype(np.float32)
    gram = np.zeros((len(terms), len(terms)))
    sums = np.zeros((len(multipliers), len(terms)))
    quadratic_sums = np.zeros((len(targets), len(terms)))  # Σ target² × term²
    for rows, values in evaluate_terms(terms, codes):
        sums += multipliers[:, rows] @ values.T
        if heteroscedastic:
            quadratic_sums += multipliers[-len(targets) :, rows] @ np.square(values).T
        values *= np.sqrt(multipliers[0, rows])
        gram += values @ values.T

    means = sums[0] / weights.sum()
    raw_scores, linear_sums = np.split(sums[1:], 2)  # Σ target × term, and Σ target² × term
    gram -= weights.sum() * np.outer(means, means)
    scores = raw_scores - np.outer(targets.sum(axis=1), means)
    variance_inflation = np.ones_like(scores)
    if heteroscedastic:
        total_squares = (targets**2).sum(axis=1, keepdims=True)
        robust = quadratic_sums - 2 * means * linear_sums + total_squares * means**2
        homoscedastic = total_squares / weights.sum() * np.diag(gram).clip(MIN_SUM_OF_SQUARES)
        variance_inflation = np.fmax(1, divide_or_nan(robust, homoscedastic))
    return Moments(means, gram, scores, variance_inflation)
