"""SteadyUplift and `Experiment` parse features as `plan` does."""

import numpy as np
import pandas as pd
import pytest

from steadylift import Experiment, InputError, SteadyUplift

rng = np.random.default_rng(0)
TYPED_FEATURES = pd.DataFrame(
    {
        "bill": rng.gamma(4, 15, 1500).round(2),
        "tier": rng.choice(["pro", "basic"], 1500),
        "autopay": rng.choice(["yes", "no"], 1500),
        "calls": rng.integers(0, 6, 1500),
    }
)
TYPED_FEATURES.loc[:2, "bill"] = np.nan
TRUE_EFFECT = 0.2 * (
    (TYPED_FEATURES["bill"] > 60) * 1
    + (TYPED_FEATURES["tier"] == "pro")
    + (TYPED_FEATURES["autopay"] == "no")
)
TREATMENT = rng.random(1500) < 0.5
OUTCOME = rng.random(1500) < 0.2 + TREATMENT * TRUE_EFFECT
TEXT_FEATURES = TYPED_FEATURES.astype("str").fillna("unknown")
TEXT_FEATURES.loc[::3] = TEXT_FEATURES.loc[::3].replace({"pro": " PRO", "yes": "TRUE", "no": "N"})


def test_predictions_match_for_text_and_typed_features():
    model = SteadyUplift().fit(TYPED_FEATURES, OUTCOME, TREATMENT)
    expected = model.predict(TYPED_FEATURES)
    assert np.corrcoef(expected, TRUE_EFFECT)[0, 1] > 0.8
    assert model.predict(TEXT_FEATURES) == pytest.approx(expected)
    assert SteadyUplift().fit(TEXT_FEATURES, OUTCOME, TREATMENT).predict(
        TYPED_FEATURES
    ) == pytest.approx(expected)


def test_experiment_parses_text_cells():
    features = Experiment(TEXT_FEATURES, TREATMENT, OUTCOME).features
    assert features["bill"].equals(TYPED_FEATURES["bill"])
    assert features[["tier", "autopay"]].astype("str").equals(TYPED_FEATURES[["tier", "autopay"]])


def test_fit_error_names_unparseable_number():
    with pytest.raises(InputError, match="'ask Ann' in column 'bill'"):
        SteadyUplift().fit(TEXT_FEATURES.replace("unknown", "ask Ann"), OUTCOME, TREATMENT)
