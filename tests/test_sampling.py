import numpy as np
import pytest
from scipy.stats import kstest

from steadylift.sampling import (
    compute_target_size,
    draw_uniform,
    rank_descending,
    select_top_fraction,
    split_train_validation_test,
)

KEYS = np.arange(7043, dtype=np.uint64)


@pytest.mark.parametrize(
    ("fraction", "row_count", "expected_size"), [(0.07, 100, 7), (0.15, 1408, 212), (1, 3, 3)]
)
def test_target_size_is_ceiling_of_fraction(fraction, row_count, expected_size):
    assert compute_target_size(fraction, row_count) == expected_size
    order = rank_descending(np.zeros(row_count), KEYS[:row_count], seed=0)
    assert select_top_fraction(order, fraction).sum() == expected_size


def test_draws_are_uniform_and_independent_across_seeds_and_purposes():
    samples = [draw_uniform(KEYS, seed, purpose) for seed in (0, 1) for purpose in "ab"]
    assert all(kstest(sample, "uniform").pvalue > 0.001 for sample in samples)
    assert np.abs(np.corrcoef(samples) - np.eye(4)).max() < 0.04


@pytest.mark.parametrize("seed", range(5))
def test_rank_descending_ignores_row_order_with_ties(seed):
    rng = np.random.default_rng(seed)
    scores = rng.integers(0, 4, len(KEYS)).astype(float)
    permutation = rng.permutation(len(KEYS))
    order = rank_descending(scores, KEYS, seed)
    assert (np.diff(scores[order]) <= 0).all()
    permuted_keys = KEYS[permutation]
    permuted_order = rank_descending(scores[permutation], permuted_keys, seed)
    assert np.array_equal(permuted_keys[permuted_order], KEYS[order])


def test_split_partitions_rows_into_published_sizes():
    splits = split_train_validation_test(KEYS, 0)
    assert [len(indices) for indices in splits] == [4508, 1127, 1408]
    assert sorted(np.concatenate(splits)) == list(range(len(KEYS)))
    assert set(splits[2]) != set(split_train_validation_test(KEYS, 1)[2])
