"""Fixtures that control how many times the campaign tests refit the learner."""

import pytest

from steadylift.campaign import fitting

ORIGINAL_CHOOSE_REPEAT_COUNT = fitting.choose_repeat_count


@pytest.fixture(scope="package", autouse=True)
def reduce_refits():
    """Cross-fit once and refit twice, which is enough for the large effects of most tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fitting, "choose_repeat_count", lambda row_count: 1)
        patch.setattr(fitting, "REFIT_COUNT", 2)
        yield


@pytest.fixture
def restore_repeat_count(monkeypatch):
    monkeypatch.setattr(fitting, "choose_repeat_count", ORIGINAL_CHOOSE_REPEAT_COUNT)
