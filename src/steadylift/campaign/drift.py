"""Covariate drift: the distance of a customer table's columns from the pilot's."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
lazy from scipy.special import chdtri, xlogy

from steadylift.arrays import FloatArray, IntArray
from steadylift.io.features import OTHER_LEVEL

# The conventional thresholds for the population stability index (PSI).
MODERATE_PSI = 0.1
LARGE_PSI = 0.25
MIN_BIN_SHARE = 1e-3  # Keeps the PSI finite where a bin is empty.
SIGNIFICANCE_LEVEL = 0.001
RANGE_TOLERANCE = 0.25  # How far past the pilot's range a value may lie, as a share of that range.


@dataclass(frozen=True)
class ColumnProfile:
    """A pilot column's histogram, by decile or by category. Bin 0 holds the missing values."""

    cuts: list[float] | None  # The distinct deciles, or None for a categorical column.
    counts: list[int]
    ends: list[float] | None = None  # The minimum and maximum of a numeric column.

    @classmethod
    def from_values(cls, values: pd.Series) -> Self:
        cuts = None
        ends = None
        if values.dtype.kind == "f":
            cuts = values.quantile(np.arange(1, 10) / 10).dropna().unique().tolist()
            ends = [float(values.min()), float(values.max())] if cuts else None
        counts = cls(cuts, counts=[]).count(values)
        return cls(cuts, counts.tolist(), ends)

    def count(self, values: pd.Series) -> IntArray:
        bin_count = len(values.cat.categories) + 1 if self.cuts is None else len(self.cuts) + 2
        return np.bincount(self.find_bins(values), minlength=bin_count)

    def find_bins(self, values: pd.Series) -> IntArray:
        if self.cuts is None:
            return values.cat.codes.to_numpy() + 1
        numbers = values.to_numpy()
        bins = (~np.isnan(numbers)).astype(np.int8)
        for cut in self.cuts:
            bins += numbers > cut
        return bins

    def compute_psi(self, counts: IntArray) -> float:
        """Return the PSI of `counts`, Σ (q − p) ln(q / p), minus its mean under no drift."""
        expected = np.maximum(np.divide(self.counts, np.sum(self.counts)), MIN_BIN_SHARE)
        observed = np.maximum(np.divide(counts, np.sum(counts)), MIN_BIN_SHARE)
        psi = np.sum((observed - expected) * np.log(observed / expected))
        null_mean = (np.count_nonzero(self.counts) - 1) * (1 / sum(self.counts) + 1 / counts.sum())
        return max(0.0, float(psi - null_mean))

    def compare(self, values: pd.Series) -> ColumnComparison:
        """Bin `values` as the pilot's were, with one more bin for those outside its support."""
        bins = self.find_bins(values).astype(np.intp)
        if self.cuts:
            low, high = self.ends or (-np.inf, np.inf)  # Format 1 has no range.
            margin = RANGE_TOLERANCE * (high - low)
            # Growth past the range gives many distinct values, but a sentinel value is the mode.
            is_mode = values.isin(values.mode().head(1))
            is_far = (values < low - margin) | (values > high + margin)
            is_outside = (values < low) | (values > high)
            bins[is_far | (is_outside & is_mode)] = len(self.counts)
        return ColumnComparison(self, values, bins)


@dataclass(frozen=True)
class ColumnComparison:
    """A column of a customer table, in the bins of the pilot's profile and one more."""

    profile: ColumnProfile
    values: pd.Series
    bins: IntArray

    @property
    def expected(self) -> FloatArray:
        return np.append(self.profile.counts, 0) / sum(self.profile.counts)

    @property
    def observed(self) -> FloatArray:
        return np.bincount(self.bins, minlength=len(self.expected)) / len(self.bins)

    @property
    def divergence(self) -> float:
        """The Kullback-Leibler divergence from the pilot, minus its null critical value."""
        pilot_size = sum(self.profile.counts)
        density_ratio = self.observed / np.maximum(self.expected, 1 / pilot_size)
        critical_value = chdtri(np.count_nonzero(self.expected), SIGNIFICANCE_LEVEL)
        sampling_error = critical_value / 2 * (1 / pilot_size + 1 / len(self.bins))
        return float(xlogy(self.observed, density_ratio).sum() - sampling_error)

    def resample(self) -> pd.Series:
        """Move as few values as possible from bin to bin, to give the pilot's distribution."""
        rng = np.random.default_rng(0)
        keep_probability = self.expected[self.bins] / self.observed[self.bins]
        moved_rows = np.flatnonzero(rng.random(len(self.bins)) > keep_probability)
        deficit = np.maximum(self.expected - self.observed, 0)[:-1]
        new_bins = rng.choice(len(deficit), len(moved_rows), p=deficit / deficit.sum())
        if self.profile.cuts is None:
            codes = self.bins - 1
            codes[moved_rows] = new_bins - 1
            return pd.Series(pd.Categorical.from_codes(codes, dtype=self.values.dtype))
        numbers = self.values.to_numpy(copy=True)
        numbers[moved_rows] = self._get_typical_values()[new_bins]
        return pd.Series(numbers)

    def _get_typical_values(self) -> FloatArray:
        """Return each bin's upper edge. The last bin is taken to be as wide as the one before."""
        cuts = self.profile.cuts or [np.nan]
        highest = self.profile.ends[1] if self.profile.ends else np.inf
        last_width = cuts[-1] - cuts[-2] if len(cuts) > 1 else np.inf
        last_value = min(cuts[-1] + last_width, highest)
        return np.array([np.nan, *cuts, last_value if np.isfinite(last_value) else cuts[-1] + 1])

    def describe(self) -> str:
        """Describe the bin whose share has increased most."""
        index = int(np.argmax(self.observed - self.expected))
        bin_values = self.values[self.bins == index]
        if index == 0:
            content = "blank or unreadable"
        elif self.profile.cuts is None:
            label = bin_values.iloc[0]
            content = "labels that the pilot hardly saw" if label == OTHER_LEVEL else repr(label)
        elif bin_values.nunique() == 1:
            content = f"{bin_values.iloc[0]:,.6g}"
        else:
            content = f"from {bin_values.min():,.6g} to {bin_values.max():,.6g}"
        description = f"{self.observed[index]:.0%} of its values are {content}"
        if index == len(self.profile.counts) and self.profile.ends:
            low, high = self.profile.ends
            return f"{description}, where the pilot's run from {low:,.6g} to {high:,.6g}"
        return f"{description}, against {self.expected[index]:.0%} at most in the pilot"


def describe_drift(shifts: dict[str, float]) -> str:
    """Describe in words which columns have drifted from the pilot.

    A column is named if its population stability index (PSI) is at least 0.1. From 0.25, the
    advice is to check the file or plan again.

    Parameters
    ----------
    shifts : dict of str to float
        The PSI of each column, as in ``attrs["drift"]`` of the table that `score` returns.

    Returns
    -------
    str
        The drifted columns in descending order of PSI, with advice; or a statement of no drift.

    Examples
    --------
    >>> describe_drift({"months": 0.12, "region": 0.01})
    'Drift from the pilot, by population stability index: months (0.12). Keep a holdout.'
    """
    drifted = [name for name, psi in shifts.items() if psi >= MODERATE_PSI]
    if not drifted:
        return (
            f"No drift: the features and scores are like the pilot's (index under {MODERATE_PSI})."
        )
    drifted.sort(key=lambda name: -shifts[name])
    columns = ", ".join(f"{name} ({shifts[name]:.2f})" for name in drifted)
    is_large = shifts[drifted[0]] >= LARGE_PSI
    advice = "Check the file, or plan again." if is_large else "Keep a holdout."
    return f"Drift from the pilot, by population stability index: {columns}. {advice}"
