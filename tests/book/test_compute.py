import numpy as np
import pytest

from steadylift import Settings, paper_regimes
from steadylift.book import compute
from steadylift.book.compute import stable_policies


class TreatmentEchoLearner:
    """Predicts the treatment that each training row had."""

    def fit(self, X, y, treatment):
        self.treatment = treatment
        return self

    def predict(self, X):
        return np.resize(self.treatment, len(X))


def test_two_periods_uses_first_run_as_current_pilot(monkeypatch, tmp_path):
    monkeypatch.setenv("STEADYLIFT_CACHE", str(tmp_path))
    monkeypatch.setattr(stable_policies, "SteadyUplift", TreatmentEchoLearner)
    settings = Settings(workers=1)
    periods = compute.two_periods(settings)
    regime = paper_regimes(settings)["semisynthetic"]
    assert np.array_equal(periods["score"], regime(0).treatment)
    assert np.array_equal(periods["last_score"], regime(1).treatment)
    assert periods["frequency"].mean() == pytest.approx(0.15, abs=1e-3)
