"""Step 3, fit: cross-fit SteadyUplift to evaluate the method, then refit it on the whole pilot."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steadylift.arrays import BoolArray, FloatArray, IntArray, divide_or_nan
from steadylift.campaign.constraints import ScoredCustomers, allocate_offers
from steadylift.campaign.economics import compute_gain_and_spend, predict_offers
from steadylift.campaign.evaluation import PolicyEvaluator
from steadylift.io.features import NO_FEATURE
from steadylift.learner.contributions import compute_shapley_values
from steadylift.learner.stability_selection import retrain_rows_half_samples
from steadylift.learner.terms import EffectModel
from steadylift.parallel import map_parallel
from steadylift.sampling import FOLD_COUNT, rank_descending
from steadylift.stats.allocation import NO_OFFER
from steadylift.stats.overlap import compute_population_overlap
from steadylift.stats.surrogate_tree import Node, fit_surrogate_tree
lazy from steadylift.learner.estimator import SteadyUplift

RULE_DEPTH = 3
# A pilot is sorted by hash, so its first rows are a random sample. The surrogate tree, the
# stability measures and the feature importances use this many.
MAX_SAMPLE_ROWS = 20_000
REFIT_COUNT = 8
MIN_CORE_FREQUENCY = 0.75
MIN_RELATIVE_IMPORTANCE = 0.2


@dataclass(frozen=True)
class OutOfFoldPolicies:
    """Each customer's offers under the models of the other folds, as (n_repeats, n_customers)."""

    targeted: IntArray  # An offer or `NO_OFFER`, under the constraints.
    best_offer: IntArray  # `NO_OFFER` only for ineligible customers.
    rank: FloatArray  # By gain, from 0 for the highest to 1.
    by_rules: IntArray  # The offer under the surrogate tree.
    risk: FloatArray  # The negated expected outcome without contact.
    unconstrained: IntArray | None = None  # The best offer, wherever its gain is positive.

    def select_top(self, share: float) -> IntArray:
        return np.where(self.rank < share, self.best_offer, NO_OFFER)


@dataclass(frozen=True)
class Allocation:
    """Customers' expected gain and spend under each offer, and the offers allocated to them."""

    customers: ScoredCustomers
    offers: IntArray
    risk: FloatArray


@dataclass(frozen=True)
class FittedPilot:
    out_of_fold: OutOfFoldPolicies
    models: list[EffectModel]  # Fitted on the whole pilot, one for each offer.
    allocation: Allocation  # In sample: by `models`, on the pilot.


@dataclass(frozen=True)
class _FoldResult:
    """The fields of `OutOfFoldPolicies`, for the test `rows` of one fold."""

    rows: IntArray
    targeted: IntArray
    best_offer: IntArray
    rank: FloatArray
    by_rules: IntArray
    risk: FloatArray
    unconstrained: IntArray


def fit_pilot(evaluator: PolicyEvaluator, workers: int) -> FittedPilot:
    out_of_fold = cross_fit_policies(evaluator, workers)
    all_rows = np.arange(len(evaluator.pilot))
    models = fit_offers(evaluator, all_rows)
    return FittedPilot(out_of_fold, models, allocate_rows(evaluator, models, all_rows))


def fit_offers(evaluator: PolicyEvaluator, rows: IntArray) -> list[EffectModel]:
    """Fit a CATE model for each offer against the control, on `rows`."""
    pilot = evaluator.pilot
    propensity = evaluator.aipw_scores.propensity
    outcome = pilot.outcome if evaluator.offset is None else pilot.outcome - evaluator.offset
    models = []
    for arm in range(1, propensity.shape[1]):
        train = rows[np.isin(pilot.arm[rows], [0, arm])]
        if evaluator.is_training_row is not None:
            train = train[evaluator.is_training_row[train, arm - 1]]
        learner = SteadyUplift().fit(
            pilot.features.iloc[train],
            outcome[train],
            treatment=pilot.arm[train] == arm,
            propensity=propensity[train, arm] / (propensity[train, 0] + propensity[train, arm]),
            check_input=False,
        )
        models.append(learner.model_)
    return models


def allocate_rows(
    evaluator: PolicyEvaluator, models: list[EffectModel], rows: IntArray
) -> Allocation:
    """Score `rows` with `models`, and allocate offers under constraints scaled to their number."""
    economics = evaluator.economics
    accounts = evaluator.accounts.take(rows)
    effect, treated_outcome = predict_offers(models, evaluator.pilot.features.iloc[rows])
    gain, spend = compute_gain_and_spend(economics, accounts, effect, treated_outcome)
    customers = ScoredCustomers(
        gain=gain,
        spend=spend,
        keys=evaluator.pilot.keys[rows],
        accounts=accounts,
        budget_share=len(rows) / evaluator.customer_count,
        is_sample=True,
    )
    previous_status = None if evaluator.previous_status is None else evaluator.previous_status[rows]
    risk = (effect - treated_outcome).mean(axis=1)
    if evaluator.offset is not None:
        risk -= evaluator.offset[rows]
    return Allocation(customers, allocate_offers(customers, economics, previous_status), risk)


def choose_repeat_count(row_count: int) -> int:
    """Return the number of cross-fitting repeats. A large pilot's folds vary less."""
    if row_count < 20_000:
        return 5
    if row_count < 100_000:
        return 3
    if row_count < 300_000:
        return 2
    return 1


def cross_fit_policies(evaluator: PolicyEvaluator, workers: int) -> OutOfFoldPolicies:
    """Allocate each fold by models of the others, so that no row's outcome affects its offer."""
    row_count = len(evaluator.pilot)
    repeat_count = choose_repeat_count(row_count)
    shape = (repeat_count, row_count)
    targeted = np.empty(shape, np.intp)
    best_offer = np.empty(shape, np.intp)
    rank = np.empty(shape)
    by_rules = np.empty(shape, np.intp)
    risk = np.empty(shape)
    unconstrained = np.empty(shape, np.intp)

    jobs = list(product(range(repeat_count), range(FOLD_COUNT)))
    results = map_parallel(partial(_fit_fold, evaluator), jobs, workers, "Cross-fitting")
    for (repeat, _), fold in zip(jobs, results, strict=True):
        targeted[repeat, fold.rows] = fold.targeted
        best_offer[repeat, fold.rows] = fold.best_offer
        rank[repeat, fold.rows] = fold.rank
        by_rules[repeat, fold.rows] = fold.by_rules
        risk[repeat, fold.rows] = fold.risk
        unconstrained[repeat, fold.rows] = fold.unconstrained
    return OutOfFoldPolicies(targeted, best_offer, rank, by_rules, risk, unconstrained)


def _fit_fold(evaluator: PolicyEvaluator, job: tuple[int, int]) -> _FoldResult:
    repeat, test_fold = job
    pilot = evaluator.pilot
    seed = evaluator.economics.seed
    folds = pilot.assign_folds(1_000 * seed + repeat)
    train = np.flatnonzero(folds != test_fold)
    test = np.flatnonzero(folds == test_fold)
    train_sample = train[:MAX_SAMPLE_ROWS]

    models = fit_offers(evaluator, train)
    allocation = allocate_rows(evaluator, models, test)
    targeted = allocation.offers
    if evaluator.economics.limits_groups:
        # A fold may hold only a few rows of a group, so they are ranked among more of its rows.
        targeted = allocate_rows(evaluator, models, np.r_[test, train_sample]).offers[: len(test)]

    gain = allocation.customers.gain
    is_eligible = allocation.customers.accounts.eligible
    best_gain = np.where(is_eligible, gain.max(axis=1), -np.inf)
    best_offer = np.where(is_eligible, gain.argmax(axis=1), NO_OFFER)
    rule_offers = _predict_rule_offers(evaluator, models, train_sample, test)
    return _FoldResult(
        rows=test,
        targeted=targeted,
        best_offer=best_offer,
        rank=np.argsort(rank_descending(best_gain, pilot.keys[test], seed)) / len(test),
        by_rules=np.where(is_eligible, rule_offers, NO_OFFER),
        risk=allocation.risk,
        unconstrained=np.where(best_gain > 0, best_offer, NO_OFFER),
    )


def _predict_rule_offers(
    evaluator: PolicyEvaluator, models: list[EffectModel], train: IntArray, test: IntArray
) -> IntArray:
    """Fit a surrogate tree to the allocation of `train`, and return its offers for `test`."""
    features = evaluator.pilot.features
    train_features = features.iloc[train]
    offers = allocate_rows(evaluator, models, train).offers
    rules = fit_rules(train_features, offers)
    segment_offers = find_segment_offers(rules, rules.assign_segments(train_features), offers)
    return segment_offers[rules.assign_segments(features.iloc[test])]


def fit_rules(features: pd.DataFrame, offers: IntArray) -> Node:
    """Fit a surrogate tree to `offers`, on at most `MAX_SAMPLE_ROWS` rows."""
    offers = offers[:MAX_SAMPLE_ROWS]
    return fit_surrogate_tree(features[:MAX_SAMPLE_ROWS], offers != NO_OFFER, RULE_DEPTH, offers)


def find_segment_offers(rules: Node, segment: NDArray[np.int8], offers: IntArray) -> IntArray:
    """Return each segment's most frequent offer, or `NO_OFFER` if `rules` do not target it."""
    leaves = rules.get_leaves()
    segment_offers = np.full(len(leaves), NO_OFFER)
    for index, leaf in enumerate(leaves):
        if leaf.is_targeted:
            offer_counts = np.bincount(offers[(segment == index) & (offers != NO_OFFER)])
            segment_offers[index] = offer_counts.argmax()
    return segment_offers


def measure_stability(
    evaluator: PolicyEvaluator, offers: IntArray, workers: int
) -> dict[str, float]:
    """Measure the overlap of target sets that are refitted on half-samples of the pilot.

    Complementary halves are independent pilots, so the Jaccard index is averaged over those pairs.
    `core_share` is the share of the target set that `MIN_CORE_FREQUENCY` of the refits select.
    """
    evaluator = replace(evaluator, previous_status=None)
    is_targeted = offers[:MAX_SAMPLE_ROWS] != NO_OFFER

    def refit_target_set(rows: IntArray, refit_index: int) -> BoolArray:
        models = fit_offers(evaluator, rows)
        return allocate_rows(evaluator, models, np.arange(len(is_targeted))).offers != NO_OFFER

    target_sets = retrain_rows_half_samples(
        evaluator.pilot, refit_target_set, REFIT_COUNT, evaluator.economics.seed, workers
    )
    overlap = compute_population_overlap(target_sets)
    is_core = np.mean(target_sets, axis=0) >= MIN_CORE_FREQUENCY
    complementary_pairs = (np.arange(0, REFIT_COUNT, 2), np.arange(1, REFIT_COUNT, 2))
    return {
        "jaccard": pd.Series(overlap.jaccard[complementary_pairs]).mean(),
        "beyond_chance": pd.Series(overlap.kappa[complementary_pairs]).mean(),
        "core_share": float(divide_or_nan((is_core & is_targeted).sum(), is_targeted.sum())),
    }


def find_decisive_features(evaluator: PolicyEvaluator, models: list[EffectModel]) -> list[str]:
    """Return the features that move the predicted effects most, by mean absolute Shapley value."""
    features = evaluator.pilot.features[:MAX_SAMPLE_ROWS]
    contributions = [compute_shapley_values(model, model.encode(features))[1] for model in models]
    importance = pd.Series(np.abs(contributions).mean(axis=(0, 2)), features.columns)
    importance = importance.drop(NO_FEATURE, errors="ignore").sort_values(ascending=False)
    return list(importance.index[importance > MIN_RELATIVE_IMPORTANCE * importance.max()])
