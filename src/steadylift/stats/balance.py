"""Tests for non-random assignment and for post-treatment columns.

- Covariate imbalance: a column predicts the arm (`find_arm_predictors`).
- Outcome leakage: a column almost equals the outcome (`find_outcome_copies`).
- Clustered assignment: rows that share a value also share an arm, as in an enrolment batch, a
  store or a duplicated row (`measure_clustering`).
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import gammaln, ndtr, stdtr, xlogy
lazy from scipy.stats import fisher_exact

from steadylift.arrays import BoolArray, FloatArray, IntArray

SIGNIFICANCE_LEVEL = 0.001
MIN_SPLIT_SIZE = 50  # Rows on each side of a split.
MAX_SPLIT_LEVELS = 20  # Levels of a categorical column that get a split each.
MIN_COPY_CORRELATION = 0.9
MIN_ROWS_ABOVE_MINIMUM = 20  # For a zero-inflated column's indicator to be tested for leakage.
MIN_CLUSTER_AGREEMENT = 0.8
# The intraclass correlations of the arm that the clustering test uses as alternative hypotheses.
INTRACLASS_CORRELATIONS = (0.01, 0.1, 0.5, 0.98)


def make_binary_splits(values: pd.Series) -> tuple[IntArray, BoolArray]:
    """Bin a column, and list the binary splits that have `MIN_SPLIT_SIZE` rows on each side.

    A column is split at its deciles or on its most frequent levels, and on missingness. The result
    is each row's bin, and a mask of shape (n_splits, n_bins) of the bins on one side of each split.
    """
    if values.dtype.kind == "f":
        bins, splits = _split_numeric(values.to_numpy())
    else:
        bins, splits = _split_categorical(values)
    bin_count = splits.shape[1]
    missingness_split = np.arange(bin_count) == 0
    splits = np.vstack([missingness_split, splits])
    side_sizes = splits @ np.bincount(bins, minlength=bin_count)
    is_large_enough = (side_sizes >= MIN_SPLIT_SIZE) & (side_sizes <= len(values) - MIN_SPLIT_SIZE)
    return bins, splits[is_large_enough]


def _split_numeric(values: FloatArray) -> tuple[IntArray, BoolArray]:
    """Split at each decile and just below the maximum. Bin 0 holds the missing values."""
    is_missing = np.isnan(values)
    non_missing = values[~is_missing]
    thresholds = np.empty(0)
    if len(non_missing):
        deciles = np.unique(np.quantile(non_missing, np.arange(1, 10) / 10, method="lower"))
        thresholds = np.sort([*deciles, np.nextafter(non_missing.max(), -np.inf)])
    bins = np.where(is_missing, 0, 1 + np.searchsorted(thresholds, values))
    splits = np.arange(len(thresholds) + 2) > 1 + np.arange(len(thresholds))[:, None]
    return bins, splits


def _split_categorical(values: pd.Series) -> tuple[IntArray, BoolArray]:
    """Split on each frequent level. Bin 0 holds the missing values, and the last bin rare ones."""
    codes = pd.factorize(values)[0] + 1
    level_counts = np.bincount(codes)[1:]
    frequent_codes = 1 + np.argsort(-level_counts, kind="stable")[:MAX_SPLIT_LEVELS]
    bin_count = len(frequent_codes) + 2
    # get_indexer returns -1 for a rare level, which the modulo maps to the last bin.
    bins = pd.Index([0, *frequent_codes]).get_indexer(codes) % bin_count
    return bins, np.eye(bin_count, dtype=bool)[1:-1]


def find_arm_predictors(
    features: pd.DataFrame, arm: IntArray, stratum: IntArray, cluster: IntArray | None = None
) -> list[str]:
    """Return the columns that are imbalanced between an offer and the control, within strata.

    Every binary split of every column is tested for every offer, with a Bonferroni correction.
    """
    arm_count = int(arm.max()) + 1
    totals = _count_arms_by_group(stratum, arm, arm_count)
    cell_index = stratum * arm_count + arm
    p_values_by_column: dict[str, list[float]] = {}
    for name, values in features.items():
        bins, splits = make_binary_splits(values)
        bin_count = splits.shape[1]
        counts = np.bincount(bins * totals.size + cell_index, minlength=bin_count * totals.size)
        counts_by_bin = counts.reshape(bin_count, len(totals), arm_count)
        for split in splits:
            side_counts = counts_by_bin[split].sum(axis=0)
            for offer in range(1, arm_count):
                if cluster is None:
                    arms = [0, offer]
                    p_value = _compute_contingency_p_value(side_counts[:, arms], totals[:, arms])
                else:
                    indicator = split[bins] * 1.0
                    p_value = compute_imbalance_p_value(indicator, arm, offer, stratum, cluster)
                p_values_by_column.setdefault(name, []).append(p_value)
    test_count = sum(len(p_values) for p_values in p_values_by_column.values())
    return [
        name
        for name, p_values in p_values_by_column.items()
        if min(p_values) * test_count < SIGNIFICANCE_LEVEL
    ]


def compute_imbalance_p_value(
    values: FloatArray, arm: IntArray, offer: int, stratum: IntArray, cluster: IntArray | None
) -> float:
    """Test the within-stratum difference in the mean of `values` between `offer` and the control.

    The p-value is two-sided, and the variance is cluster-robust.
    """
    is_compared = (arm == 0) | (arm == offer)
    compared_strata = stratum[is_compared]
    centered_values = center_by_group(values[is_compared], compared_strata)
    centered_treatment = center_by_group(1.0 * (arm[is_compared] == offer), compared_strata)
    row_count = len(centered_values)
    unit = np.arange(row_count) if cluster is None else pd.factorize(cluster[is_compared])[0]

    unit_scores = np.bincount(unit, centered_values * centered_treatment)
    variance = unit_scores.var() * len(unit_scores)
    degrees_of_freedom = len(unit_scores) - 2
    # Student's t-test needs near-continuous terms, such as sums over a cluster's customers. If
    # each unit has a single value, the randomisation variance is a lower bound.
    if cluster is None or np.allclose(center_by_group(centered_values, unit), 0):
        unit_totals = np.bincount(unit, centered_values)
        randomisation_variance = unit_totals @ unit_totals * np.mean(centered_treatment**2)
        variance = max(variance, randomisation_variance)
        degrees_of_freedom = row_count
    t_statistic = abs(unit_scores.sum()) / np.sqrt(variance + 1e-12)
    return float(2 * stdtr(degrees_of_freedom, -t_statistic))


def center_by_group(values: FloatArray, group: IntArray) -> FloatArray:
    """Subtract from each value the mean of its group."""
    group_means = np.bincount(group, values) / np.bincount(group).clip(1)
    return values - group_means[group]


def _compute_contingency_p_value(side_counts: IntArray, totals: IntArray) -> float:
    """Fisher's exact test for one stratum, or the Mantel-Haenszel test for several.

    Both arrays have shape (n_strata, 2), control first. `side_counts` counts one side of a split.
    """
    size = totals.sum(axis=1) * 1.0
    side_size = side_counts.sum(axis=1)
    treated_size = totals[:, 1]
    excess = np.sum(side_counts[:, 1] - side_size * treated_size / size)
    margin_product = side_size * (size - side_size) * treated_size * (size - treated_size)
    variance = np.sum(margin_product / (size**2 * np.maximum(size - 1, 1)))
    z_score = max(abs(excess) - 0.5, 0) / np.sqrt(variance) if variance else 0.0
    # The exact test can change the decision only near the significance threshold.
    if len(totals) == 1 and 3 < z_score < 30:
        return float(fisher_exact([side_counts[0], totals[0] - side_counts[0]]).pvalue)
    return float(2 * ndtr(-z_score))


def _count_arms_by_group(group: IntArray, arm: IntArray, arm_count: int) -> IntArray:
    """Return the contingency table, of shape (n_groups, arm_count)."""
    group_count = group.max() + 1
    counts = np.bincount(group * arm_count + arm, minlength=group_count * arm_count)
    return counts.reshape(group_count, arm_count)


def find_outcome_copies(features: pd.DataFrame, outcome: FloatArray) -> list[str]:
    """Return the columns that leak the outcome.

    A column leaks it if the column, or an indicator derived from it, has an absolute correlation
    of at least `MIN_COPY_CORRELATION` with `outcome` or with `outcome != 0`.
    """
    targets = [_center_and_normalize(outcome), _center_and_normalize(outcome != 0)]
    copy_names = []
    for name, values in features.items():
        for representation in _generate_representations(values):
            correlations = np.dot(targets, _center_and_normalize(representation))
            if np.abs(correlations).max() >= MIN_COPY_CORRELATION:
                copy_names.append(name)
                break
    return copy_names


def _generate_representations(values: pd.Series) -> Iterator[FloatArray | BoolArray]:
    """Yield a numeric column itself, then the indicators derived from a column of any type."""
    if values.dtype.kind == "f":
        imputed = values.fillna(values.mean()).to_numpy()
        yield imputed
        # The deciles of a zero-inflated column may all be zero.
        is_above_minimum = imputed > np.nanmin(imputed)
        if is_above_minimum.sum() >= MIN_ROWS_ABOVE_MINIMUM:
            yield is_above_minimum
    bins, splits = make_binary_splits(values)
    yield from splits[:, bins]


def _center_and_normalize(values: FloatArray | BoolArray) -> FloatArray:
    """Scale to zero mean and unit norm, so that a dot product is a Pearson correlation."""
    deviations = values - np.mean(values, dtype=float)
    return deviations / (np.linalg.norm(deviations) or 1)


@dataclass(frozen=True)
class ClusteringTest:
    """The dependence of the arms within a column's groups of two or more rows.

    Attributes
    ----------
    log_evidence : float
        The log-likelihood ratio against independent assignment of rows. Under that null
        hypothesis it exceeds ln(1/p) with probability less than p.
    agreement : float
        The chance-corrected agreement of two rows' arms within a group: 0 under independence,
        and 1 if they always agree.
    groups : int
        The number of groups.
    control_groups : int
        The number of groups whose most frequent arm is the control.
    """

    log_evidence: float
    agreement: float
    groups: int
    control_groups: int

    @property
    def is_cluster_randomised(self) -> bool:
        """Whether whole groups were assigned to arms, as in cluster randomisation."""
        # A copy of the arm column also has high agreement, but only one control group.
        has_groups_in_both_arms = 2 <= self.control_groups <= self.groups - 2
        return self.agreement > MIN_CLUSTER_AGREEMENT and has_groups_in_both_arms


def measure_clustering(values: pd.Series, arm: IntArray, stratum: IntArray) -> ClusteringTest:
    """Test whether rows with equal `values`, in the same stratum, tend to share an arm.

    The statistic is a likelihood ratio of a Dirichlet-multinomial model, in which each group has
    its own arm probabilities, against a multinomial model with the stratum's arm shares.
    """
    codes = pd.factorize(values)[0]
    is_present = codes >= 0
    if not is_present.any():
        return ClusteringTest(log_evidence=0, agreement=0, groups=0, control_groups=0)
    counts, arm_shares = _tabulate_groups(
        codes[is_present], arm[is_present], stratum[is_present], arm_count=int(arm.max()) + 1
    )
    sizes = counts.sum(axis=1)
    expected_matches = sizes @ (arm_shares**2).sum(axis=1)
    if np.isclose(expected_matches, sizes.sum()):
        return ClusteringTest(log_evidence=0, agreement=0, groups=len(sizes), control_groups=0)

    observed_matches = np.sum((counts * (counts - 1)).sum(axis=1) / (sizes - 1))
    max_log_ratio = max(
        _compute_log_likelihood_ratio(counts, arm_shares, correlation)
        for correlation in INTRACLASS_CORRELATIONS
    )
    return ClusteringTest(
        log_evidence=max_log_ratio - np.log(len(INTRACLASS_CORRELATIONS)),  # Bonferroni correction.
        agreement=float((observed_matches - expected_matches) / (sizes.sum() - expected_matches)),
        groups=len(sizes),
        control_groups=int(np.sum(counts.argmax(axis=1) == 0)),
    )


def _tabulate_groups(
    codes: IntArray, arm: IntArray, stratum: IntArray, arm_count: int
) -> tuple[IntArray, FloatArray]:
    """Return the arm counts of each group of two or more rows, and its stratum's arm shares."""
    stratum_count = stratum.max() + 1
    group, group_labels = pd.factorize(codes * stratum_count + stratum)
    counts = _count_arms_by_group(group, arm, arm_count)
    stratum_totals = _count_arms_by_group(stratum, arm, arm_count)[group_labels % stratum_count]
    arm_shares = stratum_totals / stratum_totals.sum(axis=1)[:, None]
    has_several_rows = counts.sum(axis=1) > 1
    return counts[has_several_rows], arm_shares[has_several_rows]


def _compute_log_likelihood_ratio(
    counts: IntArray, arm_shares: FloatArray, correlation: float
) -> float:
    """Compare a Dirichlet-multinomial with intraclass `correlation` against a multinomial."""
    concentration = 1 / correlation - 1
    prior = concentration * arm_shares + 1e-12
    cell_terms = np.sum(gammaln(prior + counts) - gammaln(prior) - xlogy(counts, arm_shares))
    group_terms = np.sum(gammaln(concentration + counts.sum(axis=1)) - gammaln(concentration))
    return float(cell_terms - group_terms)


def compute_agreement(values: pd.Series, outcome: FloatArray) -> float:
    """Return the chance-corrected agreement of `outcome` between rows with equal `values`.

    It is 0 under independence, and 1 if such rows always have the same outcome.
    """
    group = pd.factorize(values)[0]
    outcome_codes = pd.factorize(outcome)[0]
    is_present = group >= 0
    group_sizes = np.bincount(group[is_present])
    pair_count = group_sizes @ (group_sizes - 1)
    if not pair_count:
        return 0.0
    cell_index = group[is_present] * (outcome_codes.max() + 1) + outcome_codes[is_present]
    _, cell_sizes = np.unique(cell_index, return_counts=True)
    observed = cell_sizes @ (cell_sizes - 1) / pair_count
    expected = np.sum((np.bincount(outcome_codes) / len(outcome_codes)) ** 2)
    return float((observed - expected) / (1 - expected))
