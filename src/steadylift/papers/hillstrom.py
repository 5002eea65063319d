"""Paper 2's data: Kevin Hillstrom's e-mail trial, or simulated customers if it is unavailable.

`trial` is a numeric data frame, whose column `segment` is the arm.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from steadylift.experiment import Experiment
from steadylift.hashing import hash_rows
from steadylift.io.ids import disambiguate_duplicate_hashes

FEATURES = ["recency", "history", "mens", "womens", "newbie", "zip_code", "channel"]
CONTROL_CODE = 0  # The value of `segment` for no e-mail.
EMAIL_CODES = {"mens": 1, "womens": 2}
SIMULATED_ROW_COUNT = 64_000


def make_email_experiment(
    trial: pd.DataFrame, email: str = "either", outcome: str = "conversion"
) -> Experiment:
    """Compare the "mens" e-mail, the "womens" e-mail or "either" with no e-mail."""
    if email == "either":
        propensity = 2 / 3
    else:
        propensity = 1 / 2
        trial = trial[trial["segment"].isin([CONTROL_CODE, EMAIL_CODES[email]])]
    treatment = trial["segment"] > CONTROL_CODE
    return _make_experiment(trial[FEATURES], treatment, trial[outcome], propensity)


def make_purchase_experiment(trial: pd.DataFrame | None) -> Experiment:
    """Compare either e-mail with none, on purchases. If `trial` is None, simulate the data."""
    return simulate_purchase_experiment() if trial is None else make_email_experiment(trial)


def simulate_purchase_experiment() -> Experiment:
    """Simulate customers with Hillstrom's columns. They are no evidence about the real trial."""
    rng = np.random.default_rng(0)
    row_count = SIMULATED_ROW_COUNT
    propensity = 2 / 3
    mens = rng.random(row_count) < 0.5
    features = pd.DataFrame(
        {
            "recency": rng.integers(1, 13, row_count),
            "history": rng.lognormal(5, 1, row_count).round(2),
            "mens": mens,
            "womens": ~mens | (rng.random(row_count) < 0.2),
            "newbie": rng.random(row_count) < 0.5,
            "zip_code": rng.integers(0, 3, row_count),
            "channel": rng.integers(0, 3, row_count),
        }
    ).astype(float)
    engagement = (13 - features["recency"]) / 12 + features["history"].rank(pct=True)
    baseline = 0.002 + 0.005 * engagement
    effect = 0.004 + 0.006 * engagement * features["womens"]
    treatment = rng.random(row_count) < propensity
    outcome = rng.random(row_count) < baseline + treatment * effect
    return _make_experiment(features, treatment, outcome, propensity)


def _make_experiment(
    features: pd.DataFrame, treatment: ArrayLike, outcome: ArrayLike, propensity: float
) -> Experiment:
    """The trial has no IDs, so a key is a hash of the features, in the order of `FEATURES`."""
    keys = disambiguate_duplicate_hashes(
        hash_rows(features), np.asarray(treatment), np.asarray(outcome)
    )
    return Experiment(features, treatment, outcome, propensity=propensity, keys=keys)
