"""Pooling earlier campaigns with a pilot. Holdouts and exploration make each a randomised trial."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr
lazy from sklearn.ensemble import HistGradientBoostingRegressor

from steadylift.arrays import BoolArray, FloatArray, HashArray, IntArray, divide_or_nan
from steadylift.campaign.adjustment import (
    compute_outcome_offset,
    encode_covariates,
    encode_declared_covariates,
)
from steadylift.campaign.economics import CustomerEconomics, predict_offers
from steadylift.campaign.evaluation import PolicyEvaluator
from steadylift.campaign.fitting import allocate_rows, fit_offers
from steadylift.campaign.pilot import MAX_PILOT_ROWS
from steadylift.campaign.shift import CustomerSample, select_sample_rows
from steadylift.errors import InputError, Parameter
from steadylift.experiment import Experiment
from steadylift.hashing import hash_integers
from steadylift.parallel import limit_threads
from steadylift.sampling import draw_uniform
from steadylift.stats.aipw import cross_fit_aipw_scores
from steadylift.stats.balance import make_binary_splits

MAX_BALANCING_ROWS = 40_000
MIN_TRAINING_ROWS = 400  # From each period, however low its weight.
HISTORY_SAMPLE_SIZE = 50_000  # The expected number of rows in the sample of a large campaign.
DECISIVE_Z_SCORE = 6  # If the samples give a profit with this z-score, the other rows are not used.
HALF_WEIGHT_EXCESS = 3  # The excess of a squared z-score over its threshold that halves a weight.


@dataclass(frozen=True)
class Period:
    """The pilot or a campaign, with a row for each customer."""

    features: pd.DataFrame
    arm: IntArray
    outcome: FloatArray
    propensity: FloatArray  # Shape (n_customers, n_arms).
    customers: HashArray
    cluster: HashArray  # Equal to `customers` if there are no clusters.
    accounts: CustomerEconomics
    baseline_policies: pd.DataFrame
    share: float = 1.0  # The sampling fraction, if these rows are a sample of the campaign.
    title: str = ""  # Names the customer table in error messages.

    def draw_customer_sample(self) -> CustomerSample:
        rows = select_sample_rows(self.customers)
        return CustomerSample(
            title=self.title,
            features=self.features.iloc[rows].reset_index(drop=True),
            accounts=self.accounts.take(rows),
            keys=self.customers[rows],
            share=len(rows) / len(self.arm),
        )

    def sample(self, seed: int) -> Period:
        """Subsample a large campaign, oversampling the arms that have a low propensity.

        Every customer has the same marginal inclusion probability. The sample's propensities are
        as near uniform as that allows, so most of the dropped rows carry little information.
        """
        share = HISTORY_SAMPLE_SIZE / len(self.arm)
        if share > 0.5:
            return self
        is_possible = self.propensity > 0
        to_uniform = is_possible / is_possible.sum(axis=1, keepdims=True) - self.propensity
        # The step towards uniform at which an arm's inclusion probability reaches 1.
        max_step = np.where(
            to_uniform > 0, divide_or_nan(self.propensity / share - self.propensity, to_uniform), 1
        )
        step = max_step.min(axis=1, keepdims=True).clip(max=1)
        sample_propensity = self.propensity + step * to_uniform
        assigned = (np.arange(len(self.arm)), self.arm)
        keep_probability = share * divide_or_nan(
            sample_propensity[assigned], self.propensity[assigned]
        )
        rows = np.flatnonzero(draw_uniform(self.customers, seed, "sample") < keep_probability)
        return Period(
            features=self.features.iloc[rows],
            arm=self.arm[rows],
            outcome=self.outcome[rows],
            propensity=sample_propensity[rows],
            customers=self.customers[rows],
            cluster=self.cluster[rows],
            accounts=self.accounts.take(rows),
            baseline_policies=self.baseline_policies.iloc[rows],
            share=share,
        )


class PooledHistory(NamedTuple):
    evaluator: PolicyEvaluator
    customers: HashArray  # Each row's customer, who may appear in several periods.
    baseline_policies: pd.DataFrame
    period_summaries: list[dict[str, float]]


@dataclass(frozen=True)
class _StackedPeriods:
    """The rows of all periods, sorted by key. A row's stratum is the index of its period."""

    experiment: Experiment
    features: pd.DataFrame  # As concatenated, before `Experiment` normalises the labels.
    propensity: FloatArray
    customers: HashArray
    accounts: CustomerEconomics
    baseline_policies: pd.DataFrame


@dataclass(frozen=True)
class _SubgroupResiduals:
    """One offer's weighted CATE residuals. The totals have shape (n_subgroups, n_periods)."""

    residual_totals: FloatArray
    weight_totals: FloatArray
    unit_variance: FloatArray  # Each period's variance for a unit of weight.

    def compute_t_scores(self, period: int, period_weights: FloatArray) -> FloatArray:
        """Compare each subgroup's mean in `period` with its mean under `period_weights`."""
        weight = self.weight_totals[:, period]
        mean = divide_or_nan(self.residual_totals[:, period], weight)
        variance = divide_or_nan(self.unit_variance[period], weight)

        reference_weight = self.weight_totals @ period_weights
        reference_mean = divide_or_nan(self.residual_totals @ period_weights, reference_weight)
        reference_variance = divide_or_nan(
            self.weight_totals @ (self.unit_variance * period_weights**2), reference_weight**2
        )
        t_scores = divide_or_nan(mean - reference_mean, np.sqrt(variance + reference_variance))
        return np.nan_to_num(np.abs(t_scores))


def iterate_history_samples(campaigns: list[Period], seed: int) -> Iterator[list[Period]]:
    """Yield samples of the campaigns if any is large, and then the full campaigns."""
    samples = [campaign.sample(seed) for campaign in campaigns]
    if any(sample.share < 1 for sample in samples):
        yield samples
    yield campaigns


def pool_history(
    evaluator: PolicyEvaluator,
    baseline_policies: pd.DataFrame,
    clusters: HashArray | None,
    campaigns: list[Period],
    unadjusted_features: list[str],
    baseline: Collection[str],
) -> PooledHistory:
    """Pool the pilot and `campaigns`, oldest first, into one weighted experiment."""
    seed = evaluator.economics.seed
    periods = [_make_pilot_period(evaluator, baseline_policies, clusters), *campaigns]
    stacked = _stack_periods(periods)
    experiment = stacked.experiment

    columns, covariates = encode_covariates(stacked.features, experiment.outcome, experiment.arm)
    is_adjusted = [column.feature not in unadjusted_features for column in columns]
    information = _compute_information(stacked.propensity)
    pooled = _build_pooled_evaluator(
        evaluator, stacked, covariates[:, is_adjusted], information, baseline
    )

    # Training keeps a share of each period's rows equal to its recency weight. Evaluation uses the
    # cube of that weight, since outdated rows would bias the verdict.
    recency = _compute_recency_weights(pooled, information)
    training_share = np.maximum(recency, MIN_TRAINING_ROWS / np.bincount(experiment.stratum))
    is_kept = draw_uniform(experiment.keys, seed, "recent") < training_share[experiment.stratum]
    weights = _balance_weights(information * recency[experiment.stratum, None] ** 3, covariates)
    is_training_row = (information > 0) & is_kept[:, None]
    return PooledHistory(
        evaluator=replace(pooled, weights=weights, is_training_row=is_training_row),
        customers=stacked.customers,
        baseline_policies=stacked.baseline_policies,
        period_summaries=[
            {"rows": len(period.arm), "share": period.share, "weight": weight}
            for period, weight in zip(periods, recency, strict=True)
        ],
    )


def _make_pilot_period(
    evaluator: PolicyEvaluator, baseline_policies: pd.DataFrame, clusters: HashArray | None
) -> Period:
    pilot = evaluator.pilot
    return Period(
        features=pilot.features,
        arm=pilot.arm,
        outcome=pilot.outcome.astype(float),
        propensity=evaluator.aipw_scores.propensity,
        customers=pilot.keys,
        cluster=pilot.keys if clusters is None else clusters,
        accounts=evaluator.accounts,
        baseline_policies=baseline_policies,
    )


def _stack_periods(periods: list[Period]) -> _StackedPeriods:
    period_index = np.repeat(np.arange(len(periods)), [len(period.arm) for period in periods])
    if len(period_index) > MAX_PILOT_ROWS:
        raise InputError(
            t"The pilot and its history have {len(period_index):,} rows, past the limit of "
            t"{MAX_PILOT_ROWS:,}. Remove the oldest campaigns from {Parameter('history'):name}."
        )
    customers = np.concatenate([period.customers for period in periods])
    keys = hash_integers(customers + period_index.astype(np.uint64))
    order = np.argsort(keys)
    features = pd.concat([period.features for period in periods]).iloc[order].reset_index(drop=True)
    experiment = Experiment(
        features,
        np.concatenate([period.arm for period in periods])[order],
        np.concatenate([period.outcome for period in periods])[order],
        stratum=period_index[order],
        cluster=np.concatenate([period.cluster for period in periods])[order],
        keys=keys[order],
    )
    return _StackedPeriods(
        experiment=experiment,
        features=features,
        propensity=np.concatenate([period.propensity for period in periods])[order],
        customers=customers[order],
        accounts=CustomerEconomics.concatenate([period.accounts for period in periods]).take(order),
        baseline_policies=pd.concat([period.baseline_policies for period in periods]).iloc[order],
    )


def _compute_information(propensity: FloatArray) -> FloatArray:
    """Return e₀eₖ / (e₀ + eₖ), the inverse variance of each row's AIPW score for each offer k."""
    control, treated = np.hsplit(propensity, [1])
    return np.nan_to_num(divide_or_nan(control * treated, control + treated))


def _build_pooled_evaluator(
    pilot_evaluator: PolicyEvaluator,
    stacked: _StackedPeriods,
    covariates: FloatArray,
    information: FloatArray,
    baseline: Collection[str],
) -> PolicyEvaluator:
    """Return an unweighted evaluator, whose outcome model is fitted to the randomised rows."""
    experiment = stacked.experiment
    period_effects = encode_declared_covariates(stacked.features, baseline, experiment.stratum)
    covariates = np.hstack([covariates, period_effects])
    folds = experiment.assign_folds(pilot_evaluator.economics.seed)
    is_randomised = stacked.propensity.max(axis=1) < 1
    scores = cross_fit_aipw_scores(
        experiment, covariates, folds, stacked.propensity, is_randomised, is_randomised
    )
    return replace(
        pilot_evaluator,
        pilot=experiment,
        aipw_scores=scores,
        accounts=stacked.accounts,
        is_training_row=information > 0,
        offset=compute_outcome_offset(experiment, baseline, observed=is_randomised),
    )


def _compute_recency_weights(evaluator: PolicyEvaluator, information: FloatArray) -> FloatArray:
    """Return a weight for each period: 1, unless its effect differs from the later periods'.

    The residuals of one CATE model of all periods are compared in several subgroups. A period's
    weight falls with its largest squared z-score, and never exceeds the next period's weight.
    """
    period_count = evaluator.pilot.stratum.max() + 1
    residuals_by_offer = _sum_subgroup_residuals(evaluator, information)
    degrees_of_freedom = _count_degrees_of_freedom(evaluator.pilot, information.any(axis=1))

    # The first subgroup is the target set. The others' threshold allows for multiple testing.
    subgroup_count = len(residuals_by_offer[0].weight_totals)
    thresholds = np.full(subgroup_count, 2 * np.log(subgroup_count * len(residuals_by_offer)))
    thresholds[0] = 1

    recency = np.ones(period_count)
    for period in reversed(range(period_count - 1)):
        later_weights = recency * (np.arange(period_count) > period)
        excess = 0.0
        for residuals in residuals_by_offer:
            t_scores = residuals.compute_t_scores(period, later_weights)
            p_values = stdtr(degrees_of_freedom[period:].min(), -t_scores)
            z_scores = np.minimum(t_scores, -ndtri(p_values))
            excess = max(excess, np.max(z_scores**2 - thresholds))
        recency[period] = min(recency[period + 1], 1 / (1 + excess / HALF_WEIGHT_EXCESS))
    return recency


def _sum_subgroup_residuals(
    evaluator: PolicyEvaluator, information: FloatArray
) -> list[_SubgroupResiduals]:
    """Fit one CATE model per offer to all periods, and sum its residuals by subgroup and period.

    The subgroups are the offer's target set, and each side of each feature's binary splits.
    """
    experiment = evaluator.pilot
    all_rows = np.arange(len(experiment))
    models = fit_offers(evaluator, all_rows)
    effects, _ = predict_offers(models, experiment.features)
    scores = evaluator.aipw_scores.by_arm
    weighted_residuals = information * (scores[:, 1:] - scores[:, :1] - effects)
    offers = allocate_rows(evaluator, models, all_rows).offers

    feature_partitions = []
    for _, values in experiment.features.items():
        bins, splits = make_binary_splits(values)
        feature_partitions.append((bins, np.vstack([splits, ~splits])))

    residuals_by_offer = []
    for offer in range(len(models)):
        target_partition = ((offers == offer).astype(np.intp), np.array([[False, True]]))
        partitions = [target_partition, *feature_partitions]
        residual = weighted_residuals[:, offer]
        weight = information[:, offer]
        residuals_by_offer.append(
            _SubgroupResiduals(
                residual_totals=_sum_by_subgroup(residual, partitions, experiment.stratum),
                weight_totals=_sum_by_subgroup(weight, partitions, experiment.stratum),
                unit_variance=_estimate_unit_variance(experiment, residual, weight),
            )
        )
    return residuals_by_offer


def _sum_by_subgroup(
    values: FloatArray, partitions: list[tuple[IntArray, BoolArray]], period: IntArray
) -> FloatArray:
    """Return the totals of `values`, with shape (n_subgroups, n_periods).

    A partition is each row's bin, and a membership matrix of shape (n_subgroups, n_bins).
    """
    period_count = period.max() + 1
    totals = []
    for bins, membership in partitions:
        cell_count = membership.shape[1] * period_count
        cell_totals = np.bincount(bins * period_count + period, values, minlength=cell_count)
        totals.append(membership @ cell_totals.reshape(-1, period_count))
    return np.vstack(totals)


def _estimate_unit_variance(
    experiment: Experiment, residual: FloatArray, weight: FloatArray
) -> FloatArray:
    """Return each period's cluster-robust variance of the residuals, for a unit of weight."""
    period = experiment.stratum
    total_weight = np.bincount(period, weight)
    mean = np.nan_to_num(divide_or_nan(np.bincount(period, residual), total_weight))
    errors = pd.Series(residual - weight * mean[period])
    cluster_sums = errors.groupby([period, experiment.cluster]).sum()
    return np.nan_to_num(divide_or_nan((cluster_sums**2).groupby(level=0).sum(), total_weight))


def _count_degrees_of_freedom(experiment: Experiment, is_randomised: BoolArray) -> FloatArray:
    """Return each period's count of treated or control clusters, whichever is less, minus 1."""
    clusters = pd.Series(experiment.cluster)[is_randomised]
    period = experiment.stratum[is_randomised]
    is_treated = experiment.arm[is_randomised] > 0
    cluster_counts = clusters.groupby([period, is_treated]).nunique()
    return (cluster_counts.groupby(level=0).min().to_numpy() - 1).clip(1)


def _balance_weights(weights: FloatArray, covariates: FloatArray) -> FloatArray:
    """Divide `weights` by their mean given `covariates`, to preserve the covariate distribution.

    A campaign is most informative about its target set, and may give the other rows no weight.
    """
    conditional_mean = np.empty_like(weights)
    train = slice(MAX_BALANCING_ROWS)
    with limit_threads():
        for offer, offer_weights in enumerate(weights.T):
            model = HistGradientBoostingRegressor(
                loss="poisson",
                learning_rate=0.3,
                max_iter=25,
                max_leaf_nodes=8,
                min_samples_leaf=200,
                early_stopping=False,
            )
            model.fit(covariates[train], offer_weights[train] + 1e-9)
            conditional_mean[:, offer] = model.predict(covariates)
    balanced = weights / conditional_mean
    return balanced / balanced.mean(axis=0)
