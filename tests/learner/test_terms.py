"""Table lookups and chunked sums, against an explicit design matrix."""

import numpy as np
import pytest

from steadylift.learner.basis import TABLE_WIDTH, BasisFunction
from steadylift.learner.terms import Term, compute_moments, sum_terms


def test_sums_and_moments_match_dense_design_matrix():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, TABLE_WIDTH, (3, 5000), np.uint8)
    weights = rng.random(5000)
    first, second, third = (
        BasisFunction(column, name="", family="", table=rng.random(TABLE_WIDTH))
        for column in range(3)
    )
    terms = [Term((first,)), Term((third, second)), Term((first, second, third))]
    targets = rng.normal(size=(1, 5000))
    design = np.ones((len(terms), 5000))
    for row, term in zip(design, terms, strict=True):
        for factor in term.factors:
            row *= factor.table[codes[factor.column]]

    coefficients = np.array([1, 2, 3])
    assert sum_terms(terms, coefficients, codes) == pytest.approx(coefficients @ design)
    centred = design - np.average(design, axis=1, weights=weights)[:, None]
    moments = compute_moments(terms, codes, weights, targets)
    assert moments.gram == pytest.approx(centred * weights @ centred.T, abs=0.01)
    assert moments.scores == pytest.approx(targets @ centred.T, abs=0.001)
