"""Binning of features, and the basis functions of one feature with their prior probabilities.

Each column is binned first, so a basis function is a lookup table of shape (TABLE_WIDTH,).
Throughout, `codes` is one column's bin indexes, of shape (n_rows,), and `counts` is the number of
training rows in each bin, of shape (TABLE_WIDTH,).
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steadylift.arrays import FloatArray, IntArray
from steadylift.errors import InputError
from steadylift.io.cells import has_boolean_labels, normalize_labels, parse_feature, parse_quantity
from steadylift.learner.hyperparameters import TUNING

BinCodes = NDArray[np.uint8]

# Binning.
MAX_BINS = 62
RARE_BIN = MAX_BINS  # Rare and unseen categories.
MISSING_BIN = MAX_BINS + 1
TABLE_WIDTH = MAX_BINS + 2
MIN_LEVEL_COUNT = 5  # A rarer level is uninformative, and may be a person's name.
UNIFORM_QUANTILES = np.arange(1, MAX_BINS) / MAX_BINS
# A continuous outcome may change steeply in a feature's tails, so they get finer bins.
_LOWER_TAIL = 1 / 56 / np.array([16, 6, 2.4])
FINE_TAIL_QUANTILES = np.r_[_LOWER_TAIL, np.arange(1, 56) / 56, 1 - _LOWER_TAIL[::-1]]

# A basis function must vary as much as the indicator of this fraction of the rows.
MIN_SUPPORT_FRACTION = 0.01
MIN_FINE_SUPPORT_ROWS = 10  # The same limit for the fine basis, as a row count.
MAX_DISCRETE_BINS = 8  # A numeric feature with so few bins may be a code, so it gets indicators.
MIN_SURFACE_CUTS = 7
TABLE_DECIMALS = 4
DEVIATION_DECIMALS = 6  # So that a feature with few distinct values has none.

# Locations, as quantiles of the feature. A bump is a Gaussian, given by its centre and width.
MAIN_STEP_QUANTILES = (0.03, *np.arange(1, 16) / 16, 0.97)
INTERACTION_STEP_QUANTILES = np.arange(1, 8) / 8
FINE_STEP_QUANTILES = np.linspace(0, 1, 2_000)  # Dense enough to reach every cut.
MAIN_KNOT_QUANTILES = np.arange(1, 6) / 6
FINE_KNOT_QUANTILES = np.arange(10) / 10
MAIN_BUMPS = [(centre / 10, width) for width in (0.08, 0.18) for centre in range(1, 10)]
INTERACTION_BUMPS = [(centre, 0.15) for centre in (0.25, 0.5, 0.75)]
SURFACE_BUMPS = [(centre / 6, 0.11) for centre in range(7)]


# Linear functions are clipped at these z-scores.
MAX_MIDPOINT_Z_SCORE = 4
MAX_CENTRE_Z_SCORE = 8


@dataclass(frozen=True)
class Bins:
    """The binning of one feature: `cuts` if it is numeric, else its most frequent `levels`."""

    feature: str
    cuts: list[float] | None = None
    levels: list[str] | None = None
    centres: list[float] | None = None  # Each bin's mean. Used in fitting, and not stored.

    def encode(self, values: pd.Series) -> BinCodes:
        """Return the bin index of each value, with shape (n_rows,)."""
        if self.cuts is None:
            return self._encode_categories(values)
        numbers = _parse_floats(values)
        codes = np.searchsorted(self.cuts, numbers)
        return np.where(np.isnan(numbers), MISSING_BIN, codes).astype(np.uint8)

    def compute_deviations(self, values: pd.Series) -> FloatArray:
        """Return each number minus the value that its bin has in a linear term, as z-scores."""
        numbers = _parse_floats(values)
        is_finite = np.isfinite(numbers)
        codes = self.encode(values)[is_finite]
        centres = np.array(self.centres)
        magnitude = np.abs(centres).max()  # Dividing by it keeps the squares from overflowing.
        counts = count_bins(codes)
        weights = counts[: len(centres)]
        mean = np.average(centres / magnitude, weights=weights)
        std = np.sqrt(np.average((centres / magnitude - mean) ** 2, weights=weights))
        z_scores = (numbers[is_finite] / magnitude - mean) / std
        deviations = np.zeros(len(numbers))
        deviations[is_finite] = z_scores - standardise_bin_centres(self, counts)[codes]
        return deviations.round(DEVIATION_DECIMALS)

    def _encode_categories(self, values: pd.Series) -> BinCodes:
        label_indexes, labels = _factorize_labels(values)
        levels = self.levels or []
        is_flag = has_boolean_labels(normalize_labels(levels, is_flag=False))
        code_by_key: dict[str, int] = {"": MISSING_BIN}
        for code, key in enumerate(normalize_labels(levels, is_flag)):
            code_by_key.setdefault(key, code)
        # An exact match comes first, since a stored learner may have two spellings of a level.
        code_by_level = {level: code for code, level in enumerate(levels)}
        label_codes = [
            code_by_level.get(label, code_by_key.get(key, RARE_BIN))
            for label, key in zip(labels, normalize_labels(labels, is_flag), strict=True)
        ]
        # A missing value has index −1, which selects the last entry.
        return np.array([*label_codes, MISSING_BIN], dtype=np.uint8)[label_indexes]


def bin_features(
    features: pd.DataFrame, quantiles: FloatArray = UNIFORM_QUANTILES
) -> tuple[list[Bins], BinCodes]:
    """Return each feature's bins, and the bin indexes with shape (n_features, n_rows)."""
    bins = [fit_bins(values, quantiles) for _, values in features.items()]
    return bins, np.array([column.encode(features[column.feature]) for column in bins])


def fit_bins(values: pd.Series, quantiles: FloatArray = UNIFORM_QUANTILES) -> Bins:
    """Bin one feature. `quantiles` applies only if it has more than MAX_BINS distinct numbers."""
    values = parse_feature(values)
    if values.dtype.kind in "biuf":
        return _fit_numeric_bins(values, quantiles)
    return _fit_categorical_bins(values)


def _fit_numeric_bins(values: pd.Series, quantiles: FloatArray) -> Bins:
    """Cut halfway between consecutive observed values."""
    numbers = _parse_floats(values)
    distinct, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    lower_indexes = np.arange(len(distinct) - 1)
    if len(distinct) > MAX_BINS:
        quantile_indexes = np.searchsorted(np.cumsum(counts), quantiles * counts.sum())
        lower_indexes = np.unique(quantile_indexes.clip(max=len(distinct) - 2))
    cuts = distinct[lower_indexes] / 2 + distinct[lower_indexes + 1] / 2
    codes = np.searchsorted(cuts, distinct)
    weights_in_bin = counts / np.bincount(codes, counts)[codes]
    centres = np.bincount(codes, distinct * weights_in_bin)
    return Bins(str(values.name), cuts=cuts.tolist(), centres=centres.tolist())


def _fit_categorical_bins(values: pd.Series) -> Bins:
    label_indexes, labels = _factorize_labels(values)
    counts = pd.Series(np.bincount(label_indexes + 1, minlength=len(labels) + 1)[1:], labels)
    counts = counts.groupby(level=0).sum().sort_values(ascending=False, kind="stable")
    return Bins(str(values.name), levels=list(counts[counts >= MIN_LEVEL_COUNT].index[:MAX_BINS]))


def _parse_floats(values: pd.Series) -> NDArray[np.float64]:
    try:
        return parse_quantity(values).to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(t"Feature {values.name!r} was numeric in training. {error}") from error


def _factorize_labels(values: pd.Series) -> tuple[NDArray[np.intp], list[str]]:
    """Return each row's index in the distinct values (−1 if missing), and those values as text."""
    indexes, distinct = pd.factorize(values)
    # The category 1 must equal 1.0, which it becomes in a column with missing values.
    labels = [
        f"{value:.15g}" if isinstance(value, Real | np.bool_) else str(value) for value in distinct
    ]
    return indexes, labels


@dataclass(frozen=True)
class BasisFunction:
    """A function of one column, given by its value in each bin."""

    column: int
    name: str
    family: str
    table: FloatArray  # (TABLE_WIDTH,)
    prior: float = 1.0  # Prior probability among the basis functions of its column.

    @property
    def key(self) -> tuple[int, bytes]:
        return self.column, self.table.tobytes()


class _Prototype(NamedTuple):
    """A basis function before filtering, and before it has a column and a prior."""

    family: str
    name_template: str  # The first {} stands for the feature's name.
    table: FloatArray


def make_main_effect_basis(column: int, bins: Bins, codes: BinCodes) -> list[BasisFunction]:
    """Return the basis functions that can be a term alone."""
    counts = count_bins(codes)
    prototypes = list(_make_indicators(bins, counts))
    if _is_ordinal(bins, counts):
        ranks = _compute_mid_ranks(counts)
        prototypes.append(_Prototype("line", "rank of {}", TUNING.rank_amplitude * ranks))
        prototypes.append(_Prototype("line", "{}", _standardise_bin_midpoints(bins, counts) / 2))
        prototypes += _make_rank_hinges(ranks)
        prototypes += _make_bumps(ranks, MAIN_BUMPS)
    prototypes += _make_steps(bins, counts, MAIN_STEP_QUANTILES)
    return _build_basis(column, bins, counts, prototypes, TUNING.main_family_weights)


def make_interaction_basis(column: int, bins: Bins, codes: BinCodes) -> list[BasisFunction]:
    """Return a coarser basis for products, in which a step and its complement differ."""
    counts = count_bins(codes)
    prototypes = _make_binary_splits(bins, counts, INTERACTION_STEP_QUANTILES)
    if _is_ordinal(bins, counts):
        ranks = _compute_mid_ranks(counts)
        prototypes += [
            _Prototype("line", "high {}", TUNING.interaction_rank_amplitude * ranks),
            _Prototype("line", "low {}", TUNING.interaction_rank_amplitude * (1 - ranks)),
            _Prototype("line", "centred {}", TUNING.centred_rank_amplitude * (ranks - 0.5)),
        ]
        prototypes += _make_bumps(ranks, INTERACTION_BUMPS)
    return _build_basis(column, bins, counts, prototypes, TUNING.interaction_family_weights)


def make_surface_basis(column: int, bins: Bins, codes: BinCodes) -> list[BasisFunction]:
    """Return narrow bumps. The tensor product of two such bases approximates a smooth surface."""
    if not supports_surface(bins):
        return []
    counts = count_bins(codes)
    prototypes = list(_make_bumps(_compute_mid_ranks(counts), SURFACE_BUMPS))
    return _build_basis(column, bins, counts, prototypes, TUNING.main_family_weights)


def make_fine_basis(column: int, bins: Bins, codes: BinCodes) -> list[BasisFunction]:
    """Return a basis for strong signals: a step at every cut, and curves in the feature's units."""
    counts = count_bins(codes)
    prototypes = _make_binary_splits(bins, counts, FINE_STEP_QUANTILES)
    if _is_ordinal(bins, counts):
        z_scores = standardise_bin_centres(bins, counts)
        ranks = _compute_mid_ranks(counts)
        prototypes += [
            _Prototype("line", "{}", z_scores / 2),
            _Prototype("line", "{} squared", z_scores**2 / 4),
            _Prototype("line", "high {}", ranks),
            _Prototype("line", "low {}", 1 - ranks),
        ]
        prototypes += _make_z_score_hinges(z_scores, ranks, counts)
    min_support = MIN_FINE_SUPPORT_ROWS / len(codes)
    return _build_basis(column, bins, counts, prototypes, TUNING.main_family_weights, min_support)


def supports_surface(bins: Bins) -> bool:
    """Return whether a feature has enough distinct numbers to be an axis of a surface."""
    return len(bins.cuts or []) >= MIN_SURFACE_CUTS


def count_bins(codes: BinCodes) -> IntArray:
    """Return the number of rows in each bin of one column, with shape (TABLE_WIDTH,)."""
    return np.bincount(codes, minlength=TABLE_WIDTH)


def stack_tables(basis: list[BasisFunction]) -> FloatArray:
    """Return the lookup tables, with shape (len(basis), TABLE_WIDTH)."""
    return np.array([function.table for function in basis])


def standardise_bin_centres(bins: Bins, counts: IntArray) -> FloatArray:
    """Return each bin's mean as a z-score, with 0 for missing values."""
    centres = np.array(bins.centres)
    if np.count_nonzero(counts[: len(centres)]) < 2:
        return np.zeros(TABLE_WIDTH)
    return _make_z_score_table(centres, counts, MAX_CENTRE_Z_SCORE)


def _standardise_bin_midpoints(bins: Bins, counts: IntArray) -> FloatArray:
    """Return each bin's midpoint as a z-score. An outer bin takes its neighbour's width."""
    cuts = np.array(bins.cuts)
    edges = np.r_[2 * cuts[0] - cuts[1], cuts, 2 * cuts[-1] - cuts[-2]]
    midpoints = edges[:-1] / 2 + edges[1:] / 2
    return _make_z_score_table(midpoints, counts, MAX_MIDPOINT_Z_SCORE)


def _make_z_score_table(bin_values: FloatArray, counts: IntArray, max_z_score: int) -> FloatArray:
    weights = counts[: len(bin_values)]
    scaled = bin_values / np.abs(bin_values).max()  # So that the squares cannot overflow.
    centred = scaled - np.average(scaled, weights=weights)
    z_scores = centred / np.sqrt(np.average(centred**2, weights=weights))
    return np.pad(z_scores.clip(-max_z_score, max_z_score), (0, TABLE_WIDTH - len(z_scores)))


def _is_ordinal(bins: Bins, counts: IntArray) -> bool:
    """Return whether a feature is numeric, with more than two non-empty bins."""
    return bins.cuts is not None and bool(np.count_nonzero(counts[:MAX_BINS]) > 2)


def _compute_mid_ranks(counts: IntArray) -> FloatArray:
    """Return each bin's mid-rank among the rows, from 0 to 1. Missing values get 0.5."""
    observed = counts[:MAX_BINS]
    return np.r_[(np.cumsum(observed) - observed / 2) / observed.sum(), 0.5, 0.5]


def _make_rank_hinges(ranks: FloatArray) -> Iterator[_Prototype]:
    for knot in MAIN_KNOT_QUANTILES:
        above = TUNING.hinge_amplitude * (ranks - knot).clip(0) / (1 - knot)
        below = TUNING.hinge_amplitude * (knot - ranks).clip(0) / knot
        yield _Prototype("hinge", f"{{}} above its {knot:.0%} point", above)
        yield _Prototype("hinge", f"{{}} below its {knot:.0%} point", below)


def _make_z_score_hinges(
    z_scores: FloatArray, ranks: FloatArray, counts: IntArray
) -> Iterator[_Prototype]:
    """Yield hinges in the feature's units, each with a mean square of 1 on its support."""
    knot_rows = FINE_KNOT_QUANTILES * counts[:MAX_BINS].sum() + 1
    for knot in np.unique(np.searchsorted(np.cumsum(counts), knot_rows)):
        distances = {"above": z_scores - z_scores[knot], "below": z_scores[knot] - z_scores}
        for side, distance in distances.items():
            support_count = counts @ (distance > 0)
            if support_count:
                hinge = distance.clip(0)
                scale = np.sqrt(hinge**2 @ counts / support_count)
                yield _Prototype("hinge", f"{{}} {side} its {ranks[knot]:.0%} point", hinge / scale)


def _make_bumps(ranks: FloatArray, bumps: list[tuple[float, float]]) -> Iterator[_Prototype]:
    for centre, width in bumps:
        table = TUNING.bump_amplitude * np.exp(-(((ranks - centre) / width) ** 2) / 2)
        yield _Prototype("bump", f"{{}} near its {centre:.0%} point", table)


def _make_steps(
    bins: Bins, counts: IntArray, quantiles: tuple[float, ...] | FloatArray
) -> Iterator[_Prototype]:
    """Yield a step function at the cut nearest to each quantile."""
    if not bins.cuts:
        return
    cut_quantiles = np.cumsum(counts[: len(bins.cuts)]) / counts[:MAX_BINS].sum()
    distances = np.abs(cut_quantiles - np.array(quantiles)[:, None])
    bin_indexes = np.arange(TABLE_WIDTH)
    for cut_index in np.unique(distances.argmin(axis=1)):
        is_above = (cut_index < bin_indexes) & (bin_indexes < MAX_BINS)
        yield _Prototype("step", f"{{}} > {bins.cuts[cut_index]:.6g}", is_above.astype(float))


def _make_indicators(bins: Bins, counts: IntArray) -> Iterator[_Prototype]:
    """Yield indicators of missing values, of categories, and of a discrete feature's inner bins."""
    indicators = np.eye(TABLE_WIDTH)
    yield _Prototype("missing", "{} is missing", indicators[MISSING_BIN])
    if bins.levels is not None:
        # With two values, the second indicator would be collinear with the first.
        levels = bins.levels[:1] if np.count_nonzero(counts) == 2 else bins.levels
        for code, level in enumerate(levels):
            yield _Prototype("level", f"{{}} = {level}", indicators[code])
    elif bins.cuts and len(bins.cuts) < MAX_DISCRETE_BINS:
        for code in range(1, len(bins.cuts)):
            name = f"{{}} in {bins.cuts[code - 1]:.6g} to {bins.cuts[code]:.6g}"
            yield _Prototype("level", name, indicators[code])


def _make_binary_splits(bins: Bins, counts: IntArray, quantiles: FloatArray) -> list[_Prototype]:
    """Return the indicators and steps, followed by their complements."""
    splits = [*_make_indicators(bins, counts), *_make_steps(bins, counts, quantiles)]
    complements = [_Prototype(family, f"not ({name})", 1 - table) for family, name, table in splits]
    return splits + complements


def _build_basis(
    column: int,
    bins: Bins,
    counts: IntArray,
    prototypes: list[_Prototype],
    family_weights: Mapping[str, float],
    min_support: float = MIN_SUPPORT_FRACTION,
) -> list[BasisFunction]:
    """Filter the prototypes, and divide each family's prior equally among its members."""
    prototypes = list(_filter_prototypes(prototypes, counts, min_support))
    families = [prototype.family for prototype in prototypes]
    total_weight = sum(family_weights[family] for family in dict.fromkeys(families))
    return [
        BasisFunction(
            column=column,
            name=name_template.replace("{}", bins.feature, 1),
            family=family,
            table=table,
            prior=family_weights[family] / total_weight / families.count(family),
        )
        for family, name_template, table in prototypes
    ]


def _filter_prototypes(
    prototypes: list[_Prototype], counts: IntArray, min_support: float
) -> Iterator[_Prototype]:
    """Drop duplicates and near-constant functions, and impute the bins with no training rows."""
    weights = counts / counts.sum()
    is_observed = counts > 0
    min_variance = min_support * (1 - min_support)
    seen_keys = set()
    for family, name_template, table in prototypes:
        mean = weights @ table
        variance = weights @ (table - mean) ** 2
        key = table[is_observed].tobytes()
        if variance >= min_variance and key not in seen_keys:
            seen_keys.add(key)
            # An empty bin, such as that of unseen categories, takes the training mean.
            imputed = np.where(is_observed, table, mean).round(TABLE_DECIMALS)
            yield _Prototype(family, name_template, imputed)
