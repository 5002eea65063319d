"""Hash-based sampling that ignores row order: tie-breaking, target sets, splits and folds."""

import math
import zlib
from functools import lru_cache

import numpy as np

from steadylift.arrays import BoolArray, FloatArray, HashArray, IntArray
from steadylift.hashing import hash_integers

TEST_SHARE = 0.2
FOLD_COUNT = 5


def draw_uniform(keys: HashArray, seed: int, purpose: str) -> FloatArray:
    """Draw a uniform number in [0, 1) for each customer, by hashing.

    A draw is the top 53 bits of the SplitMix64 hash (Steele, Lea and Flood 2014) of the
    customer's key, salted with `seed` and `purpose`. It does not depend on the other rows or on
    their order.

    Parameters
    ----------
    keys : ndarray of uint64, shape (n_customers,)
        Each customer's key, such as ``Experiment.keys``.
    seed : int
        A non-negative random seed.
    purpose : str
        The hash salt. Draws for different purposes are independent.

    Returns
    -------
    ndarray of float, shape (n_customers,)
        Each customer's draw.

    Raises
    ------
    ValueError
        If `seed` is negative.

    Examples
    --------
    >>> import numpy as np
    >>> keys = np.arange(5, dtype=np.uint64)
    >>> draws = draw_uniform(keys, seed=0, purpose="holdout")
    >>> np.array_equal(draw_uniform(keys[::-1], seed=0, purpose="holdout"), draws[::-1])
    True
    """
    seed_sequence = np.random.SeedSequence([seed, zlib.crc32(purpose.encode())])
    salt = seed_sequence.generate_state(1, np.uint64)
    return (hash_integers(keys ^ salt) >> np.uint64(11)) / 2.0**53


def rank_descending(scores: FloatArray, keys: HashArray, seed: int) -> IntArray:
    """Sort customers from the highest score to the lowest, breaking ties at random.

    Ties are broken by `draw_uniform`, so the order of the customers does not depend on the order
    of the rows.

    Parameters
    ----------
    scores : ndarray of float, shape (n_customers,) or (n_models, n_customers)
        Each customer's score. Each row of a two-dimensional array is ranked separately.
    keys : ndarray of uint64, shape (n_customers,)
        Each customer's key, such as ``Experiment.keys``.
    seed : int
        A non-negative random seed.

    Returns
    -------
    ndarray of int, with the shape of `scores`
        The customers' row indices, with that of the highest score first.

    Raises
    ------
    ValueError
        If `seed` is negative.

    Examples
    --------
    >>> import numpy as np
    >>> keys = np.arange(3, dtype=np.uint64)
    >>> rank_descending(np.array([0.1, 0.7, 0.4]), keys, seed=0).tolist()
    [1, 2, 0]
    """
    permutation = np.argsort(draw_uniform(keys, seed, "ties"))
    permuted_scores = np.asarray(scores)[..., permutation]
    return permutation[np.argsort(-permuted_scores, kind="stable")]


@lru_cache(1024)
def compute_target_size(fraction: float, row_count: int) -> int:
    """Return ceil(fraction × row_count), ignoring floating-point error: 0.07 × 100 is 7, not 8."""
    return math.ceil(round(fraction * row_count, 9))


def select_top_fraction(order: IntArray, fraction: float) -> BoolArray:
    """Return a mask of the first ceil(fraction × n) rows in `order`, which ranks all n rows."""
    is_selected = np.zeros(len(order), dtype=bool)
    is_selected[order[: compute_target_size(fraction, len(order))]] = True
    return is_selected


def split_train_test(keys: HashArray, seed: int, purpose: str) -> tuple[IntArray, IntArray]:
    """Split customers at random into a training set of 80% and a test set of 20%.

    Customers are sorted by `draw_uniform`, and the first 20%, rounded down, are the test set.
    Neither the sets nor the order within them depends on the order of the rows.

    Parameters
    ----------
    keys : ndarray of uint64, shape (n_customers,)
        Each customer's key, such as ``Experiment.keys``.
    seed : int
        A non-negative random seed.
    purpose : str
        The hash salt. Splits for different purposes are independent.

    Returns
    -------
    train_indices : ndarray of int, shape (n_train,)
        The row indices of the training set.
    test_indices : ndarray of int, shape (n_test,)
        The row indices of the test set.

    Raises
    ------
    ValueError
        If `seed` is negative.

    Examples
    --------
    >>> import numpy as np
    >>> train, test = split_train_test(np.arange(100, dtype=np.uint64), seed=0, purpose="test")
    >>> len(train), len(test)
    (80, 20)
    """
    permutation = np.argsort(draw_uniform(keys, seed, purpose))
    test_size = int(TEST_SHARE * len(keys))
    return permutation[test_size:], permutation[:test_size]


def split_train_validation_test(keys: HashArray, seed: int) -> tuple[IntArray, IntArray, IntArray]:
    """Split customers at random into sets of 64%, 16% and 20% (eq. 36).

    `split_train_test` holds out the test set, and then the validation set from the remainder.

    Parameters
    ----------
    keys : ndarray of uint64, shape (n_customers,)
        Each customer's key, such as ``Experiment.keys``.
    seed : int
        A non-negative random seed.

    Returns
    -------
    train_indices : ndarray of int, shape (n_train,)
        The row indices of the training set.
    validation_indices : ndarray of int, shape (n_validation,)
        The row indices of the validation set.
    test_indices : ndarray of int, shape (n_test,)
        The row indices of the test set.

    Raises
    ------
    ValueError
        If `seed` is negative.

    Examples
    --------
    >>> import numpy as np
    >>> keys = np.arange(100, dtype=np.uint64)
    >>> [len(indices) for indices in split_train_validation_test(keys, seed=0)]
    [64, 16, 20]
    """
    development, test = split_train_test(keys, seed, "test")
    train, validation = split_train_test(keys[development], seed, "validation")
    return development[train], development[validation], test


def assign_folds(keys: HashArray, seed: int, strata: IntArray | BoolArray) -> IntArray:
    """Return each customer's fold, from 0 to `FOLD_COUNT` - 1, balanced within each stratum."""
    order = np.lexsort((draw_uniform(keys, seed, "fold"), strata))
    folds = np.empty(len(keys), dtype=np.intp)
    folds[order] = np.arange(len(keys)) % FOLD_COUNT
    return folds
