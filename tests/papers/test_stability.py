import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from steadylift.stats.overlap import (
    average_over_pairs,
    compute_pairwise_overlap,
    compute_population_overlap,
    index_test_sets,
)

import oracles
from samples import parse_bits


def test_pairwise_overlap_counts_only_shared_test_customers():
    test_sets = index_test_sets([np.arange(1, 7), np.arange(2, 8)])
    overlap = compute_pairwise_overlap(test_sets, [parse_bits("111000"), parse_bits("011001")])
    assert (overlap.jaccard[0, 1], overlap.agreement[0, 1]) == pytest.approx((1 / 3, 3 / 5))


def test_mean_jaccard_skips_pairs_of_empty_sets():
    overlap = compute_pairwise_overlap(
        index_test_sets([np.arange(2)] * 4), [parse_bits(bits) for bits in ("00", "00", "10", "10")]
    )
    assert average_over_pairs(overlap.jaccard)[0] == pytest.approx(1 / 5)


@pytest.mark.parametrize("seed", range(5))
def test_pairwise_overlap_matches_oracle(seed):
    rng = np.random.default_rng(seed)
    test_keys = [rng.permutation(80)[: rng.integers(30, 60)] for _ in range(7)]
    masks = [rng.random(len(keys)) < rng.uniform(0, 0.4) for keys in test_keys]
    overlap = compute_pairwise_overlap(index_test_sets(test_keys), masks)
    target_sets = [set(keys[mask]) for keys, mask in zip(test_keys, masks, strict=True)]
    actual = [average_over_pairs(pairs)[0] for pairs in (overlap.jaccard, overlap.agreement)]
    assert actual == pytest.approx(
        oracles.compute_pairwise_overlap([set(keys) for keys in test_keys], target_sets)
    )


def test_jackknife_equals_standard_error_for_additive_metric():
    values = np.random.default_rng(0).random(9)
    mean, error = average_over_pairs(np.add.outer(values, values) / 2)
    assert (mean, error) == pytest.approx((values.mean(), values.std(ddof=1) / 3))


@pytest.mark.parametrize("shares", [(0.03, 0.03), (0.15, 0.15), (0.03, 0.4)])
def test_corrected_overlap_is_cohens_kappa(shares):
    first, second = np.random.default_rng(0).random((2, 20_000)) < np.c_[list(shares)]
    corrected = compute_population_overlap([first, second, first, first | second]).kappa
    assert corrected[0, 1] == pytest.approx(0, abs=0.02)
    assert corrected[0, 2] == pytest.approx(1)
    assert corrected[0, 3] == pytest.approx(cohen_kappa_score(first, first | second))
