"""The overlap of target sets: Jaccard index, Cohen's kappa and agreement (Paper 1, section 3.4)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from steadylift.arrays import BoolArray, FloatArray, HashArray, IntArray, divide_or_nan


@dataclass(frozen=True)
class TestSets:
    """The test sets of several runs."""

    membership: csr_array  # A 0/1 matrix of shape (n_runs, n_customers).
    runs_by_customer: csr_array  # Its transpose.
    shared_size: FloatArray  # [a, b] counts the customers in both runs' test sets (eq. 21).


@dataclass(frozen=True)
class Overlap:
    """Set sizes for every pair of runs, restricted to the customers in both test sets.

    Every field and property has shape (n_runs, n_runs).
    """

    intersection_size: FloatArray  # [a, b] counts the customers that both runs target.
    target_size: FloatArray  # [a, b] counts the customers that run a targets.
    shared_size: FloatArray  # [a, b] counts the customers in both test sets.

    @property
    def union_size(self) -> FloatArray:
        """The number of customers that either run targets."""
        return self.target_size + self.target_size.T - self.intersection_size

    @property
    def jaccard(self) -> FloatArray:
        """Intersection divided by union, or NaN where both target sets are empty (eq. 24, 25)."""
        return divide_or_nan(self.intersection_size, self.union_size)

    @property
    def kappa(self) -> FloatArray:
        """Cohen's kappa (Cohen 1960): 0 for random target sets of any size, and 1 for equal ones.

        It is (intersection − expected) / (mean size − expected), where the expected intersection
        is the product of the two sizes divided by `shared_size`.
        """
        expected_size = divide_or_nan(self.target_size * self.target_size.T, self.shared_size)
        mean_size = (self.target_size + self.target_size.T) / 2
        return divide_or_nan(self.intersection_size - expected_size, mean_size - expected_size)

    @property
    def agreement(self) -> FloatArray:
        """The share of customers who get the same decision from both runs (eq. 26)."""
        return 1 - divide_or_nan(self.union_size - self.intersection_size, self.shared_size)


def index_test_sets(keys_by_run: Sequence[HashArray]) -> TestSets:
    """Match customers across the test sets of several runs (Paper 1, eq. 21).

    Parameters
    ----------
    keys_by_run : sequence of ndarray of uint64
        For each run, the keys of its test customers, of shape (n_test_customers,).

    Returns
    -------
    TestSets
        The index to pass to `compute_pairwise_overlap`. Its `shared_size`, of shape
        (n_runs, n_runs), counts the customers that each pair of test sets has in common.

    Examples
    --------
    >>> import numpy as np
    >>> keys_by_run = np.array([[1, 2, 3], [2, 3, 4]], dtype=np.uint64)
    >>> index_test_sets(keys_by_run).shared_size.tolist()
    [[3.0, 2.0], [2.0, 3.0]]
    """
    customer_indices, _ = pd.factorize(np.concatenate(keys_by_run))
    run_offsets = np.cumsum([0, *map(len, keys_by_run)])
    membership = csr_array((np.ones(len(customer_indices)), customer_indices, run_offsets))
    runs_by_customer = membership.T.tocsr()
    return TestSets(membership, runs_by_customer, (membership @ runs_by_customer).toarray())


def compute_pairwise_overlap(test_sets: TestSets, selected_by_run: Sequence[BoolArray]) -> Overlap:
    """Compare the target sets of every pair of runs (Paper 1, eq. 21 to 26).

    Each pair is compared on the customers in both test sets. Products of sparse 0/1 matrices count
    all the intersections at once.

    Parameters
    ----------
    test_sets : TestSets
        The result of `index_test_sets`.
    selected_by_run : sequence of ndarray of bool
        For each run, a mask of its targeted customers, in the same order as its keys.

    Returns
    -------
    Overlap
        Its `jaccard`, `agreement` and `kappa` have shape (n_runs, n_runs).

    Examples
    --------
    >>> import numpy as np
    >>> test_sets = index_test_sets(np.array([[1, 2, 3], [2, 3, 4]], dtype=np.uint64))
    >>> selected_by_run = np.array([[True, True, True], [True, False, True]])
    >>> compute_pairwise_overlap(test_sets, selected_by_run).jaccard.tolist()
    [[1.0, 0.5], [0.5, 1.0]]
    """
    return compute_overlap_of_rows(test_sets, [np.flatnonzero(mask) for mask in selected_by_run])


def compute_overlap_of_rows(test_sets: TestSets, rows_by_run: Sequence[IntArray]) -> Overlap:
    """Compute `compute_pairwise_overlap` from the indices of each run's targeted rows."""
    membership = test_sets.membership
    entries = [offset + rows for offset, rows in zip(membership.indptr, rows_by_run, strict=False)]
    customers = membership.indices[np.concatenate(entries)]
    run_offsets = np.cumsum([0, *map(len, rows_by_run)])
    targeted = csr_array((np.ones(len(customers)), customers, run_offsets), membership.shape)
    return Overlap(
        intersection_size=(targeted @ targeted.T).toarray(),
        target_size=(targeted @ test_sets.runs_by_customer).toarray(),
        shared_size=test_sets.shared_size,
    )


def compute_population_overlap(target_sets: Sequence[BoolArray]) -> Overlap:
    """Compare target sets that are all masks of the same customers."""
    keys = np.arange(len(target_sets[0]), dtype=np.uint64)
    test_sets = index_test_sets([keys] * len(target_sets))
    return compute_pairwise_overlap(test_sets, target_sets)


def average_over_pairs(pairs: FloatArray) -> tuple[float, float]:
    """Average a pairwise statistic over the pairs of distinct runs.

    Pairs that share a run are dependent, so the standard error is the leave-one-run-out jackknife.

    Parameters
    ----------
    pairs : ndarray of shape (n_runs, n_runs)
        A symmetric matrix, such as Jaccard indices. The diagonal and NaN values are skipped.

    Returns
    -------
    mean : float
        The mean over the pairs.
    standard_error : float
        Its standard error, which is NaN with fewer than three runs.

    Examples
    --------
    >>> import numpy as np
    >>> jaccard = np.array([[1.0, 0.2, 0.4], [0.2, 1.0, 0.6], [0.4, 0.6, 1.0]])
    >>> mean, standard_error = average_over_pairs(jaccard)
    >>> round(mean, 2), round(standard_error, 2)
    (0.4, 0.23)
    """
    run_count = len(pairs)
    is_included = ~np.isnan(pairs) & ~np.eye(run_count, dtype=bool)
    run_sums = np.where(is_included, pairs, 0).sum(axis=1)
    pair_counts = is_included.sum(axis=1)
    mean = divide_or_nan(run_sums.sum(), pair_counts.sum())
    # Omitting a run removes its row and its column.
    replicates = divide_or_nan(run_sums.sum() - 2 * run_sums, pair_counts.sum() - 2 * pair_counts)
    standard_error = np.sqrt((run_count - 1) * np.var(replicates))
    return float(mean), float(standard_error)
