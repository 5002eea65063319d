"""Each choice of the reconstructed specification, against scikit-learn or a worked example."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from steadylift import InputError, Settings, paper_learners, paper_regimes, run_study
from steadylift.book import compute
from steadylift.papers.specifications import RECONSTRUCTED
from steadylift.stats.encoding import encode_features, fit_encoding
from steadylift.stats.ranking import compute_qini_coefficient

from samples import parse_bits


@pytest.fixture(scope="module")
def reconstructed_study(settings):
    return run_study(settings, as_published=True)


def test_reconstructed_models_use_balanced_classes_or_fewer_features(settings):
    experiment = paper_regimes(settings, RECONSTRUCTED)["semisynthetic"](0)
    X = encode_features(experiment.features, fit_encoding(experiment.features))
    y = experiment.outcome
    t = experiment.treatment
    models = paper_learners(settings, RECONSTRUCTED)

    def predict_probability(features, label, class_weight):
        model = LogisticRegression(class_weight=class_weight, solver="newton-cholesky", tol=1e-8)
        fitted = make_pipeline(StandardScaler(), model).fit(features, label)
        return fitted.predict_proba(features)[:, 1]

    assert models[1].fit(X, y, t).predict(X) == pytest.approx(
        predict_probability(X, y & t, "balanced"), abs=1e-3
    )
    excluded = X.filter(regex="gender|senior|partner|dependents|contract|paperless|payment")
    expected = 2 * predict_probability(X.drop(columns=excluded.columns), y == t, None) - 1
    assert models[5].fit(X, y, t).predict(X) == pytest.approx(expected, abs=1e-3)


def test_reconstructed_model_1_revenue_counts_every_retained_target_without_controls(
    reconstructed_study,
):
    run = reconstructed_study.scores["proxy"][0]
    is_targeted = run.select_targets(1, 0.15)
    assert run.test.treatment[is_targeted].all()
    revenue = reconstructed_study.runs.query("regime == 'proxy' and model == 1")["test_ir"].iloc[0]
    assert revenue == pytest.approx(180 * run.test.outcome[is_targeted].sum() - 15 * 212)


def test_ideal_qini_scale_is_1_for_perfect_ranking():
    # Persuadables, and then sleeping dogs, with the arms alternating.
    treatment = parse_bits("10" * 1000)
    outcome = parse_bits("10" * 500 + "01" * 500)
    assert compute_qini_coefficient(treatment, outcome, "ideal") == pytest.approx(1, abs=0.01)
    assert compute_qini_coefficient(treatment[::-1], outcome[::-1], "ideal") == pytest.approx(
        -1, abs=0.01
    )


def test_specification_steps_run_from_corrected_to_reconstructed(
    settings, study, reconstructed_study
):
    steps = (
        compute.specification_steps(settings).set_index(["regime", "step", "model"]).sort_index()
    )
    columns = ["mean_ir", "target_jaccard", "uplift_at_10"]
    for step, expected_study in {
        "Corrected": study,
        "Uplift@10 by arm, unweighted": reconstructed_study,
    }.items():
        for regime in expected_study.scores:
            actual = steps.loc[regime, step][columns]
            assert np.allclose(actual, expected_study.summary(regime).loc[actual.index, columns])


def test_run_study_rejects_custom_regimes_with_as_published_and_data_setting(settings):
    with pytest.raises(InputError, match="no regimes of your own"):
        run_study(settings, paper_regimes(settings), as_published=True)
    with pytest.raises(InputError, match="are for the book"):
        run_study(Settings(data="trial.csv"))
