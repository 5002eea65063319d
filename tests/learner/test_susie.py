"""The Gibbs sampler, against exact posteriors."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from steadylift.learner import susie

TERM_PRIOR = np.array([0.5, 0.3, 0.2])


def make_problem(terms, scores, treated_share):
    return susie.SusieProblem(
        gram=terms @ terms.T,
        scores=scores,
        variance_inflation=np.ones((2, 3)),
        prior=TERM_PRIOR,
        is_effect_only=np.zeros(3, bool),
        is_linear_in_baseline=np.zeros(3, bool),
        treated_share=treated_share,
    )


def make_role_directions(treated_share):
    """Return, for each role, the (outcome, effect) direction of each of its coefficients."""
    roles = [[(1, 0)], [(0, 1)], [(treated_share, 1)], [(1, 0), (0, 1)]]
    return [np.array(directions) for directions in roles]


def test_single_effect_matches_exact_posterior():
    """The oracle is Bayes' rule, with the multivariate normal density of the rows."""
    rng = np.random.default_rng(0)
    treated_share = 0.7
    row_count = 40
    prior_scale = 0.25
    effect_std = np.sqrt(treated_share * (1 - treated_share))
    terms = rng.normal(size=(3, row_count))
    data = rng.normal(size=2 * row_count) + 0.3 * np.tile(terms[1], 2)

    evidence = multivariate_normal(cov=np.eye(2 * row_count)).pdf(data)
    weighted_effects = np.zeros(3)
    roles = make_role_directions(treated_share)
    for index, term in enumerate(terms):
        for odds, unit_directions in zip(susie.TUNING.role_odds, roles, strict=True):
            directions = prior_scale * unit_directions
            design = np.kron(directions * [1, effect_std], term).T
            covariance = np.eye(2 * row_count) + design @ design.T
            weight = odds * TERM_PRIOR[index] * multivariate_normal(cov=covariance).pdf(data)
            posterior_mean = design.T @ np.linalg.solve(covariance, data)
            evidence += weight
            weighted_effects[index] += weight * directions[:, susie.EFFECT] @ posterior_mean

    scores = np.array([terms @ data[:row_count], effect_std * terms @ data[row_count:]])
    problem = make_problem(terms, scores, treated_share)
    precision = np.array([problem.gram, effect_std**2 * problem.gram])
    single_effect = susie.SingleEffect(problem, precision, prior_scale, TERM_PRIOR)
    posterior, *_ = single_effect.update(
        np.tile(scores, (susie.TUNING.chain_count, 1, 1)),
        susie.GumbelMaxSampler(rng, max_options=12),
    )
    expected = weighted_effects / evidence
    assert posterior.coefficients[susie.EFFECT] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("homogeneity_odds_factor", [1, 16])
def test_gibbs_sampler_matches_exact_posterior_with_correlated_terms(
    monkeypatch, homogeneity_odds_factor
):
    """The oracle enumerates every state of two single effects."""
    rng = np.random.default_rng(1)
    treated_share = 0.5
    row_count = 300
    prior_scales = (0.3, 0.15)
    monkeypatch.setattr(susie, "TUNING", replace(susie.TUNING, prior_scales=prior_scales))
    terms = rng.normal(size=(3, row_count)) + rng.normal(size=row_count)
    data = rng.normal(size=(2, row_count)) + [[0.05], [0.06]] * (terms[0] + terms[1])
    scores = np.array([[1], [0.5]]) * data @ terms.T

    # A state is its prior odds, and its directions over the six coefficients. The first is null.
    states = [(1.0, np.empty((0, 6)))]
    for odds, directions in zip(
        susie.TUNING.role_odds, make_role_directions(treated_share), strict=True
    ):
        for index in range(3):
            states.append((odds * TERM_PRIOR[index], np.kron(directions, np.eye(3)[index])))
    information = np.kron(np.diag([1, treated_share * (1 - treated_share)]), terms @ terms.T)
    evidence = 0
    weighted_means = np.zeros(6)
    for (first_odds, first), (second_odds, second) in product(states, repeat=2):
        design = np.vstack([prior_scales[0] * first, prior_scales[1] * second])
        precision = np.eye(len(design)) + design @ information @ design.T
        state_scores = design @ scores.ravel()
        slopes = np.linalg.solve(precision, state_scores)
        bayes_factor = np.exp(state_scores @ slopes / 2) / np.linalg.det(precision) ** 0.5
        weight = first_odds * second_odds * bayes_factor
        if not design[:, 3:].any():
            weight *= homogeneity_odds_factor
        evidence += weight
        weighted_means += weight * slopes @ design
    expected = weighted_means / evidence

    problem = make_problem(terms, scores, treated_share)
    problem = replace(problem, homogeneity_odds_factor=homogeneity_odds_factor)
    posterior = susie.fit_single_effects(problem, sweep_count=1500)
    assert np.abs(expected).max() > 0.05
    assert posterior.coefficients[susie.EFFECT] == pytest.approx(expected[3:], abs=0.006)
    if homogeneity_odds_factor == 1:  # Only the effect's coefficients are reweighted.
        assert posterior.coefficients[susie.OUTCOME] == pytest.approx(expected[:3], abs=0.006)
