"""`evaluate_uplift`, against the definitions of its metrics and a jackknife."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy.stats import linregress

from steadylift import Experiment, InputError, NoOverlapError, evaluate_uplift
from steadylift.stats import compute_aipw_scores
from steadylift.stats.rate import RankedEffects, make_autoc_weights, make_qini_weights


def compute_rates_by_definition(ranked_effects):
    count = len(ranked_effects)
    toc = [np.mean(ranked_effects[:k]) - np.mean(ranked_effects) for k in range(1, count + 1)]
    return np.mean(toc), np.mean(np.arange(1, count + 1) / count * toc)


def make_trial(row_count=1500, seed=0, **options):
    rng = np.random.default_rng(seed)
    x = rng.random(row_count)
    treatment = rng.random(row_count) < options.setdefault("propensity", 0.3)
    outcome = x + treatment * 2 * x + rng.normal(size=row_count)
    return Experiment(pd.DataFrame({"x": x}), treatment, outcome, **options), x


def get_metrics(experiment, scores):
    return evaluate_uplift(experiment, scores).metrics.set_index("metric")


def test_metrics_follow_their_definitions():
    experiment, x = make_trial()
    effects = compute_aipw_scores(experiment).effect
    evaluation = evaluate_uplift(experiment, x)
    ranked_effects = effects[np.argsort(-x)]
    expected = [*compute_rates_by_definition(ranked_effects), linregress(x, effects).slope]
    assert list(evaluation.metrics) == ["model", "metric", "estimate", "low", "high"]
    assert evaluation.metrics["estimate"].tolist() == pytest.approx(expected)
    assert (evaluation.metrics["low"] > 0).all()

    curves = evaluation.curves.set_index(["curve", "share"])["estimate"]
    assert curves["toc", 0.2] == pytest.approx(ranked_effects[:300].mean() - effects.mean())
    assert curves["qini", 0.2] == pytest.approx(ranked_effects[:300].sum() / 1500)
    expected_deciles = ranked_effects.reshape(10, -1).mean(axis=1)
    assert evaluation.deciles["estimate"].tolist() == pytest.approx(expected_deciles)


def test_tied_scores_average_over_every_order():
    effects = np.array([5.0, 1.0, -2.0, 4.0, 0.0])
    ranked = RankedEffects.from_scores(np.array([2, 1, 1, 1, 0]), effects)
    orders = [[0, *tied, 4] for tied in permutations([1, 2, 3])]
    expected = np.mean([compute_rates_by_definition(effects[order]) for order in orders], axis=0)
    weights = [make_autoc_weights(5), make_qini_weights(5)]
    assert [ranked.compute_statistic(w).estimate for w in weights] == pytest.approx(expected)


@pytest.mark.parametrize("decimals", [0, 9], ids=["ties", "distinct"])
@pytest.mark.parametrize("make_weights", [make_autoc_weights, make_qini_weights])
def test_influence_matches_jackknife_standard_error(make_weights, decimals):
    rng = np.random.default_rng(0)
    scores = (3 * rng.random(600)).round(decimals)
    effects = 3 * scores + rng.normal(size=600)  # So strong that the ranks' variance dominates.

    def compute_statistic(rows):
        ranked = RankedEffects.from_scores(scores[rows], effects[rows])
        return ranked.compute_statistic(make_weights(len(rows)))

    rows = np.arange(600)
    replicates = [compute_statistic(np.delete(rows, row)).estimate for row in rows]
    standard_error = compute_statistic(rows).influence.std() / np.sqrt(600)
    assert standard_error == pytest.approx(np.sqrt(599 * np.var(replicates)), rel=0.1)


def test_constant_score_has_zero_rate_and_no_slope():
    experiment, _ = make_trial()
    metrics = get_metrics(experiment, np.ones(1500))
    bounds = metrics.loc[["autoc", "qini"], ["low", "high"]].to_numpy()
    assert (bounds == 0).all()
    assert np.isnan(metrics.loc["calibration_slope", "estimate"])


def test_row_order_changes_nothing():
    experiment, x = make_trial()
    order = np.random.default_rng(1).permutation(1500)
    shuffled = get_metrics(experiment.take(order), x.round(1)[order])
    pd.testing.assert_frame_equal(shuffled, get_metrics(experiment, x.round(1)))


def test_differences_are_paired():
    experiment, x = make_trial()
    evaluation = evaluate_uplift(experiment, {"x": x, "scaled": 2 * x, "reversed": -x})
    qini = evaluation.differences.query("metric == 'qini'").set_index(["model", "baseline"])
    assert qini.loc[("x", "scaled"), ["low", "high"]].tolist() == pytest.approx([0, 0])
    assert qini.loc[("x", "reversed"), "low"] > 0
    assert len(evaluation.plot().axes) == 3


def test_copies_within_clusters_do_not_narrow_intervals():
    experiment, x = make_trial()
    rows = np.repeat(np.arange(1500), 4)
    features = experiment.features.iloc[rows].reset_index(drop=True)
    copies = Experiment(
        features, experiment.treatment[rows], experiment.outcome[rows], cluster=rows
    )
    object.__setattr__(copies, "propensity", np.full(6000, 0.3))
    widths = [
        metrics["high"] - metrics["low"]
        for metrics in (get_metrics(copies, x[rows]), get_metrics(experiment, x))
    ]
    assert (widths[0] / widths[1]).tolist() == pytest.approx([1, 1, 1], abs=0.05)


def test_unequal_propensities_do_not_fake_a_ranking():
    propensity = np.where(np.random.default_rng(0).random(4000) < 0.5, 0.15, 0.85)
    treatment = np.random.default_rng(1).random(4000) < propensity
    outcome = 5 * propensity + treatment + np.random.default_rng(2).normal(size=4000)
    experiment = Experiment(np.zeros((4000, 1)), treatment, outcome, propensity=propensity)
    evaluation = evaluate_uplift(experiment, propensity)
    assert ((evaluation.metrics["low"] < 0) & (evaluation.metrics["high"] > 0)).all()
    assert evaluation.average_effect.low < 1 < evaluation.average_effect.high


def test_poor_overlap_is_refused():
    experiment, x = make_trial()
    with pytest.raises(NoOverlapError, match="do not overlap"):
        evaluate_uplift(replace(experiment, treatment=x > 0.5, propensity=None), x)


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        (np.ones(3), "1,500 rows"),
        (np.full(1500, np.nan), "none missing"),
        ({"mine": 1.0}, "score for each customer"),
        ({}, "1 to 50 models"),
        (pd.Series(np.ones(1500), index=range(1, 1501)), "different indexes"),
    ],
)
def test_invalid_scores_are_refused(scores, message):
    with pytest.raises(InputError, match=message):
        evaluate_uplift(make_trial()[0], scores)
