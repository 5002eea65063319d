"""The sum of single effects (SuSiE; Wang, Sarkar, Carbonetto and Stephens 2020), for two arms.

Two regressions share the same terms: one of the outcome, and one of the effect. Randomisation makes
them independent. The posterior is explored by Gibbs sampling, with all chains vectorised.

An axis of length 2 is indexed by OUTCOME and EFFECT, and is in units of the outcome's noise.
`precision`, of shape (2, n_terms, n_terms), is the likelihood's precision in each regression.
`residual_scores`, of shape (n_chains, 2, n_terms), is what the other single effects leave
unexplained of the scores.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from steadylift.arrays import BoolArray, FloatArray, IntArray
from steadylift.learner.hyperparameters import TUNING
from steadylift.learner.terms import MIN_SUM_OF_SQUARES

OUTCOME = 0
EFFECT = 1


# A single effect has one of four roles, or is null.
# Whether each role has a coefficient in each direction: outcome, effect, and treated arm.
ROLE_DIRECTIONS = np.array(
    [
        [1, 0, 0],  # The baseline outcome only.
        [0, 1, 0],  # The effect only.
        [0, 0, 1],  # The treated arm only.
        [1, 1, 0],  # The baseline outcome and the effect, with independent coefficients.
        [0, 0, 0],  # Null.
    ]
)
ROLE_CHANGES_OUTCOME = (True, False, True, True)


GUMBEL_BUFFER_MARGIN = 10_000  # Extra variates, so that even the largest draw has a random offset.
MIN_LOG_ODDS = -40  # Clipping here prevents float32 underflow.
MIN_Z_SQUARED_DIFFERENCE = -60


@dataclass(frozen=True)
class SusieProblem:
    """The sufficient statistics and the prior of the two regressions."""

    gram: FloatArray  # (n_terms, n_terms), of the centred terms.
    scores: FloatArray  # (2, n_terms). Inner products with the outcome and effect signals.
    variance_inflation: FloatArray  # (2, n_terms). Each score's variance, relative to `gram`.
    # (n_terms,). The prior probability of each term, or of the surface that it belongs to.
    prior: FloatArray
    # (n_terms,). Terms that use the baseline were fitted to the outcome, so may not explain it.
    is_effect_only: BoolArray
    is_linear_in_baseline: BoolArray  # (n_terms,). A subset of `is_effect_only`.
    treated_share: float
    # Indexes of terms that enter as a group, under a ridge prior.
    surfaces: Sequence[IntArray] = ()
    # Multiplies the prior odds that no component changes the effect.
    homogeneity_odds_factor: float = 1


@dataclass(frozen=True)
class Posterior:
    """Posterior means."""

    coefficients: FloatArray  # (2, n_terms)
    # (n_terms,). The expected number of single effects in which a term modifies the effect.
    inclusion: FloatArray


class _Update(NamedTuple):
    """The result of redrawing one component in every chain."""

    posterior: Posterior  # Conditional on the other components, and averaged over the chains.
    explained_scores: FloatArray  # By each chain's draw, with the shape of `residual_scores`.
    effect_probability: FloatArray  # (n_chains,). That the component changes the effect.
    changes_effect: BoolArray  # (n_chains,). Whether each chain's draw does.


def fit_single_effects(problem: SusieProblem, sweep_count: int = TUNING.sweep_count) -> Posterior:
    """Estimate the posterior by collapsed Gibbs sampling.

    Strong linear terms in the baseline are integrated out. They are collinear with the features, so
    the Gibbs chain would not mix between the two.
    """
    share = problem.treated_share
    # A row is less informative about the effect than the outcome, especially with unequal arms.
    precision = np.array([problem.gram, share * (1 - share) * problem.gram])
    prior_variances = _compute_baseline_prior_variances(problem, np.diag(precision[EFFECT]))
    collapsed = np.flatnonzero(prior_variances)

    # Integrating out Gaussian coefficients leaves the Schur complement.
    scores = problem.scores.copy()
    cross_precision = precision[EFFECT, collapsed]
    collapsed_scores = scores[EFFECT, collapsed]
    covariance = np.linalg.inv(
        np.diag(1 / prior_variances[collapsed]) + cross_precision[:, collapsed]
    )
    scores[EFFECT] -= collapsed_scores @ covariance @ cross_precision
    precision[EFFECT] -= cross_precision.T @ covariance @ cross_precision

    posterior = _run_gibbs_sampler(problem, precision, scores, sweep_count)
    unexplained = collapsed_scores - cross_precision @ posterior.coefficients[EFFECT]
    posterior.coefficients[EFFECT, collapsed] += covariance @ unexplained
    return posterior


def _compute_baseline_prior_variances(
    problem: SusieProblem, effect_precision: FloatArray
) -> FloatArray:
    """Return empirical Bayes prior variances for the terms to integrate out, and 0 for the rest."""
    effect_precision = effect_precision.clip(MIN_SUM_OF_SQUARES)
    z_squared = problem.scores[EFFECT] ** 2 / (
        effect_precision * problem.variance_inflation[EFFECT]
    )
    # An effect also moves the pooled baseline, so most of a term's outcome score must be due to
    # the control outcome.
    score_from_effect = problem.scores[EFFECT] / (1 - problem.treated_share)
    is_prognostic = abs(problem.scores[OUTCOME] - score_from_effect) > abs(score_from_effect)
    threshold = max(
        TUNING.min_baseline_z_squared, TUNING.min_baseline_z_squared_ratio * z_squared.max()
    )
    is_eligible = problem.is_linear_in_baseline & is_prognostic & (z_squared > threshold)

    differences = z_squared - z_squared.max(where=is_eligible, initial=0)
    weights = is_eligible * np.exp(differences.clip(MIN_Z_SQUARED_DIFFERENCE, 0) / 2)
    return (
        weights
        / (weights.sum() or 1)
        * (z_squared - TUNING.min_baseline_z_squared)
        / effect_precision
    )


def _run_gibbs_sampler(
    problem: SusieProblem, precision: FloatArray, scores: FloatArray, sweep_count: int
) -> Posterior:
    """Redraw each component given the others, and average the conditional posterior means."""
    components = _make_components(problem, precision)
    sampler = GumbelMaxSampler(np.random.default_rng(0), len(TUNING.role_odds) * len(problem.prior))
    residual_scores: Any = np.tile(scores.astype(np.float32), (TUNING.chain_count, 1, 1))
    explained_scores = np.zeros((len(components), *residual_scores.shape), np.float32)
    changes_effect = np.zeros((len(components), TUNING.chain_count), bool)
    posteriors = []
    homogeneity_probabilities = []
    for sweep in range(TUNING.burn_in_sweeps + sweep_count):
        for index, component in enumerate(components):
            residual_scores += explained_scores[index]
            update = component.update(residual_scores, sampler)
            explained_scores[index] = update.explained_scores
            residual_scores -= explained_scores[index]
            changes_effect[index] = update.changes_effect
            if sweep >= TUNING.burn_in_sweeps:
                posteriors.append(update.posterior)
                are_others_null = changes_effect.sum(axis=0) == update.changes_effect
                homogeneity_probabilities.append(are_others_null * (1 - update.effect_probability))

    # A state in which no component changes the effect adds nothing to the effect's coefficients, so
    # more prior weight on those states only raises the normalising constant.
    normaliser = 1 + (problem.homogeneity_odds_factor - 1) * np.mean(homogeneity_probabilities)
    coefficients = np.sum([draw.coefficients for draw in posteriors], axis=0, dtype=float)
    coefficients[EFFECT] /= normaliser
    inclusion = np.sum([draw.inclusion for draw in posteriors], axis=0, dtype=float) / normaliser
    return Posterior(coefficients / sweep_count, inclusion / sweep_count)


def _make_components(
    problem: SusieProblem, precision: FloatArray
) -> list[SingleEffect | SurfaceEffect]:
    term_prior = problem.prior.copy()
    for term_indexes in problem.surfaces:
        term_prior[term_indexes] = 0
    # A single effect holds no chain state, so those with the same scale share one object.
    by_scale = {
        scale: SingleEffect(problem, precision, scale, term_prior)
        for scale in set(TUNING.prior_scales)
    }
    components: list[SingleEffect | SurfaceEffect] = [
        by_scale[scale] for scale in TUNING.prior_scales
    ]
    if problem.surfaces:  # Updated last, so that simple terms take precedence.
        components.append(SurfaceEffect(problem, precision))
    return components


class SingleEffect:
    """A component that is one term in one role, or null."""

    def __init__(
        self,
        problem: SusieProblem,
        precision: FloatArray,
        prior_scale: float,
        term_prior: FloatArray,
    ) -> None:
        # (3, 2). What a coefficient of one prior standard deviation adds to the outcome and effect.
        # A term on the treated arm alone also moves the pooled outcome, by the treated share.
        directions = prior_scale * np.array([[1, 0], [0, 1], [problem.treated_share, 1]])
        diagonals = np.diagonal(precision, axis1=1, axis2=2).clip(0) / problem.variance_inflation
        variance = 1 / (1 + directions**2 @ diagonals)
        with np.errstate(divide="ignore"):  # Some terms have a prior of 0.
            log_prior = np.log(np.outer(TUNING.role_odds, term_prior))
            log_offset = log_prior + _append_joint_role(np.log(variance) / 2)
        log_offset[np.outer(ROLE_CHANGES_OUTCOME, problem.is_effect_only)] = -np.inf

        self.precision = precision
        self.directions = directions.astype(np.float32)
        self.posterior_variance = variance.astype(np.float32)  # (3, n_terms)
        # (4, n_terms). The part of each role's log posterior odds that is free of the scores.
        self.log_offset = log_offset.astype(np.float32)
        self.variance_inflation = problem.variance_inflation.astype(np.float32)

    def update(self, residual_scores: FloatArray, sampler: GumbelMaxSampler) -> _Update:
        """Draw a role, a term and its coefficients in each chain."""
        scores = self.directions @ (residual_scores / self.variance_inflation)
        means = scores * self.posterior_variance  # (n_chains, 3, n_terms)
        log_odds = self.log_offset + _append_joint_role(scores * means / 2)
        probabilities, choices = sampler.sample(log_odds)
        inclusion = probabilities[:, 1:].sum(axis=(0, 1))
        effect_probability = probabilities[:, 1:].sum(axis=(1, 2))
        # The joint role uses the first two directions.
        probabilities[:, :2] += probabilities[:, 3:]
        coefficients = self.directions.T @ (probabilities[:, :3] * means).sum(axis=0)

        roles, terms = np.divmod(choices, scores.shape[-1])
        mean = means[np.arange(TUNING.chain_count), :, terms]
        std = np.sqrt(self.posterior_variance[:, terms].T)
        # The noise takes the mean's sign, so that negating the outcome negates every draw.
        draws = mean + np.sign(mean) * std * sampler.rng.normal(size=mean.shape)
        slopes = (ROLE_DIRECTIONS[roles] * draws) @ self.directions
        explained_scores = slopes[:, :, None] * self.precision[:, terms].swapaxes(0, 1)
        posterior = Posterior(coefficients / TUNING.chain_count, inclusion / TUNING.chain_count)
        changes_effect = ROLE_DIRECTIONS[roles, 1:].any(axis=1)
        return _Update(posterior, explained_scores, effect_probability, changes_effect)


def _append_joint_role(log_evidence: FloatArray) -> FloatArray:
    """Extend (..., 3, n_terms) to (..., 4, n_terms). The joint role's is the first two's sum."""
    joint = log_evidence[..., :1, :] + log_evidence[..., 1:2, :]
    return np.concatenate([log_evidence, joint], axis=-2)


class _SurfaceRidge(NamedTuple):
    """The ridge regression on one surface at one prior scale, in its eigenbasis."""

    is_member: BoolArray  # Over the terms of all surfaces.
    variance_inflation: float
    eigenvectors: FloatArray
    posterior_variance: FloatArray  # Along each eigenvector.
    log_offset: float  # The part of the log posterior odds that is free of the scores.


class SurfaceEffect:
    """A component that is one whole surface of bumps in the effect, or null."""

    def __init__(self, problem: SusieProblem, precision: FloatArray) -> None:
        self.term_indexes = np.concatenate(problem.surfaces)
        self.precision = precision[EFFECT, self.term_indexes]
        self.ridges = []
        for indexes in problem.surfaces:
            inflation = problem.variance_inflation[EFFECT, indexes].mean()
            surface_precision = precision[EFFECT][np.ix_(indexes, indexes)] / inflation
            eigenvalues, eigenvectors = np.linalg.eigh(surface_precision)
            log_prior = np.log(
                TUNING.surface_odds * problem.prior[indexes[0]] / len(TUNING.surface_prior_scales)
            )
            for scale in TUNING.surface_prior_scales:
                variance = 1 / (1 / scale**2 + eigenvalues.clip(0))
                ridge = _SurfaceRidge(
                    is_member=np.isin(self.term_indexes, indexes),
                    variance_inflation=inflation,
                    eigenvectors=eigenvectors,
                    posterior_variance=variance,
                    log_offset=log_prior + np.log(variance / scale**2).sum() / 2,
                )
                self.ridges.append(ridge)

    def update(self, residual_scores: FloatArray, sampler: GumbelMaxSampler) -> _Update:
        """Draw a surface in each chain, at its posterior mean."""
        # The last option is null, and its means stay 0.
        means = np.zeros((TUNING.chain_count, len(self.ridges) + 1, len(self.term_indexes)))
        log_odds = []
        for index, ridge in enumerate(self.ridges):
            member_scores = residual_scores[:, EFFECT, self.term_indexes[ridge.is_member]]
            scores = member_scores @ ridge.eigenvectors / ridge.variance_inflation
            rotated_means = ridge.posterior_variance * scores
            means[:, index, ridge.is_member] = rotated_means @ ridge.eigenvectors.T
            log_odds.append(ridge.log_offset + scores**2 @ ridge.posterior_variance / 2)
        probabilities, choices = sampler.sample(np.transpose(log_odds))

        coefficients = np.zeros(residual_scores.shape[1:])
        summed_means = np.tensordot(probabilities, means[:, :-1])
        coefficients[EFFECT, self.term_indexes] = summed_means / TUNING.chain_count
        inclusion = np.zeros(residual_scores.shape[2])
        member_weights = [ridge.is_member / ridge.is_member.sum() for ridge in self.ridges]
        inclusion[self.term_indexes] = probabilities.mean(axis=0) @ member_weights
        explained_scores = np.zeros_like(residual_scores)
        explained_scores[:, EFFECT] = means[np.arange(TUNING.chain_count), choices] @ self.precision
        return _Update(
            posterior=Posterior(coefficients, inclusion),
            explained_scores=explained_scores,
            effect_probability=probabilities.sum(axis=1),
            changes_effect=choices < len(self.ridges),
        )


class GumbelMaxSampler:
    """Categorical sampling by Gumbel-max, which rounding affects less than a cumulative sum."""

    def __init__(self, rng: Generator, max_options: int) -> None:
        self.rng = rng
        # Each draw reuses a random window of these, since generating them would dominate the time.
        buffer_size = TUNING.chain_count * (max_options + 1) + GUMBEL_BUFFER_MARGIN
        self.gumbel_buffer = rng.gumbel(size=buffer_size).astype(np.float32)

    def sample(self, log_odds: FloatArray) -> tuple[FloatArray, IntArray]:
        """Draw one option in each chain, from `log_odds` against null of shape (n_chains, ...).

        Returns the probabilities, with the shape of `log_odds`, and each chain's choice as a flat
        index. The null option's index is one past the last.
        """
        logits = np.zeros((TUNING.chain_count, log_odds[0].size + 1), np.float32)
        logits[:, :-1] = log_odds.reshape(TUNING.chain_count, -1)
        logits -= logits.max(axis=1, keepdims=True)
        start = self.rng.integers(len(self.gumbel_buffer) - logits.size + 1)
        noise = self.gumbel_buffer[start : start + logits.size].reshape(TUNING.chain_count, -1)
        choices = (logits + noise).argmax(axis=1)
        probabilities = np.exp(logits.clip(MIN_LOG_ODDS))
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        return probabilities[:, :-1].reshape(log_odds.shape), choices
