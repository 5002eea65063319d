"""Fixtures and hooks shared by the whole test suite."""

import os
from pathlib import Path

import pytest

from steadylift import Settings, run_study


@pytest.fixture(scope="session", autouse=True)
def isolate_cache_and_network(tmp_path_factory):
    """Use a temporary cache directory, and disable the Hillstrom download."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STEADYLIFT_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("STEADYLIFT_HILLSTROM_URL", "off")
        yield


@pytest.fixture(scope="session")
def data_directory():
    """The directory of the public data sets. The test is skipped if they are absent."""
    directory = Path(os.environ.get("STEADYLIFT_DATA", "absent"))
    if not (directory / "hillstrom.csv").exists():
        pytest.skip("STEADYLIFT_DATA does not contain the public data sets")
    return directory


@pytest.fixture(scope="session")
def settings():
    return Settings(n_seeds=3, workers=1)


@pytest.fixture(scope="session")
def study(settings):
    return run_study(settings)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Assign xdist groups: one for all tests that use `book`, otherwise one per file."""
    for item in items:
        group = "book" if "book" in item.fixturenames else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))
