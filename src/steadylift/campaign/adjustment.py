"""Covariate adjustment: what the outcome model may use to reduce the variance of an estimate."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from steadylift.arrays import BoolArray, FloatArray, IntArray
from steadylift.errors import InputError, Parameter
from steadylift.experiment import Experiment
from steadylift.stats.balance import SIGNIFICANCE_LEVEL, center_by_group, compute_imbalance_p_value
from steadylift.stats.encoding import EncodedColumn, encode_features, fit_encoding
from steadylift.stats.regression import make_ridge

MAX_COVARIATES = 60
# If a column with a higher correlation with the outcome were post-treatment, adjusting for it would
# remove part of the effect, and no test would reliably detect that.
MAX_UNDECLARED_CORRELATION = 0.3


def select_covariates(
    pilot: Experiment, features: pd.DataFrame, baseline: Collection[str], observational: bool
) -> tuple[FloatArray, list[str]]:
    """Return the outcome model's covariates, and the features that are withheld from it."""
    columns, covariates = encode_covariates(features, pilot.outcome, pilot.arm)
    unadjusted: list[str] = []
    if not observational:
        feature_names = np.array([column.feature for column in columns])
        unadjusted = _find_possible_post_treatment(pilot, feature_names, covariates, baseline)
        covariates = covariates[:, ~np.isin(feature_names, unadjusted)]
    declared = encode_declared_covariates(features, baseline, pilot.stratum)
    if declared.size:
        covariates = np.hstack([covariates, declared])
    return covariates, unadjusted


def encode_covariates(
    features: pd.DataFrame, outcome: FloatArray, arm: IntArray
) -> tuple[list[EncodedColumn], FloatArray]:
    """Encode features as ranks and indicators; keep those most correlated with outcome or arm."""
    features = features.apply(
        lambda values: values.rank(pct=True) if values.dtype.kind == "f" else values
    )
    columns = fit_encoding(features)
    if len(columns) > MAX_COVARIATES:
        targets = np.column_stack([outcome, pd.get_dummies(arm)]).astype(float)
        targets = (targets - targets.mean(axis=0)) / targets.std(axis=0).clip(1e-300)
        encoded = (encode_features(features, [column]).to_numpy()[:, 0] for column in columns)
        relevance = [
            np.abs(values @ targets).max() / (values.std() or np.inf) for values in encoded
        ]
        top_indices = np.argsort(relevance, kind="stable")[-MAX_COVARIATES:]
        columns = [columns[index] for index in top_indices]
    return columns, encode_features(features, columns).to_numpy()


def encode_declared_covariates(
    features: pd.DataFrame, baseline: Collection[str], stratum: IntArray
) -> FloatArray:
    """Return the numeric baseline columns in their own units, and an indicator for each stratum.

    A continuous outcome is nearly linear in its own earlier value, but not in that value's rank.
    """
    numeric = features[[name for name in features if name in baseline]].select_dtypes(float)
    covariates = encode_features(numeric, fit_encoding(numeric)).to_numpy()
    if 0 < stratum.max() < MAX_COVARIATES:
        return np.hstack([covariates, stratum[:, None] == np.arange(stratum.max() + 1)])
    return covariates


def compute_outcome_offset(
    experiment: Experiment, baseline: Collection[str], observed: BoolArray | slice = slice(None)
) -> FloatArray | None:
    """Predict a continuous outcome from the baseline columns and the strata or periods (CUPED).

    The learner is fitted to the outcome minus this, which leaves every effect unchanged.
    """
    covariates = encode_declared_covariates(experiment.features, baseline, experiment.stratum)
    if experiment.outcome.dtype == bool or not covariates.size:
        return None
    model = make_ridge(1e-6).fit(covariates[observed], experiment.outcome[observed])
    return model.predict(covariates) - experiment.outcome[observed].mean()


def is_close_to_outcome(covariates: FloatArray, outcome: FloatArray) -> bool:
    """Test whether one feature's covariates predict the outcome too well to adjust for."""
    predicted = make_ridge(1).fit(covariates, outcome).predict(covariates)
    return bool(predicted.std() > MAX_UNDECLARED_CORRELATION * outcome.std())


def _find_possible_post_treatment(
    pilot: Experiment, feature_names: np.ndarray, covariates: FloatArray, baseline: Collection[str]
) -> list[str]:
    """Return the features that are too close to the outcome to adjust for.

    Under random assignment the adjusted and the unadjusted estimate agree, since the features
    predict the same outcome in every arm. Where they disagree, `InputError` is raised.
    """
    offers = range(1, pilot.arm.max() + 1)
    outcome = center_by_group(pilot.outcome, pilot.stratum * (len(offers) + 1) + pilot.arm)
    scaler, regression = make_ridge(covariates.shape[1]).fit(covariates, outcome)
    slopes = regression.coef_ / scaler.scale_
    undeclared = [name for name in dict.fromkeys(feature_names.tolist()) if name not in baseline]
    imbalance = {}
    predicted = np.zeros(len(outcome))
    close_features = []
    for name in undeclared:
        feature_covariates = covariates[:, feature_names == name]
        if is_close_to_outcome(feature_covariates, outcome):
            close_features.append(name)
        contribution = center_by_group(
            feature_covariates @ slopes[feature_names == name], pilot.stratum
        )
        imbalance[name] = np.ptp(np.bincount(pilot.arm, contribution) / np.bincount(pilot.arm))
        predicted += contribution
    p_value = min(
        compute_imbalance_p_value(predicted, pilot.arm, offer, pilot.stratum, pilot.cluster)
        for offer in offers
    )
    if p_value * len(offers) < SIGNIFICANCE_LEVEL:
        threshold = max(imbalance.values()) / 2
        names = ", ".join(repr(name) for name in undeclared if imbalance[name] >= threshold)
        raise InputError(
            t"Adjusting for {names} changes the estimate by more than random assignment allows. "
            t"If a column was recorded after assignment, leave it out with "
            t"{Parameter('post_treatment')}. If it was known before, say so with "
            t"{Parameter('baseline')}."
        )
    return close_features
