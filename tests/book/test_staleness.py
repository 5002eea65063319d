"""Cache invalidation, tested by editing a copy of the package and starting a new process."""

import os
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

import steadylift
from steadylift.book.pages import get_source_directory

PACKAGE_DIRECTORY = Path(steadylift.__file__).parent
MEAN_EFFECT_SCRIPT = """
from steadylift import Settings
from steadylift.cache import cached
from steadylift.papers.regimes import Semisynthetic

print(cached(Semisynthetic.get_response)(Settings().build(Semisynthetic))["effect"].mean())
"""
PAGE_KEYS_SCRIPT = """
import sys
from pathlib import Path
from steadylift import Settings
from steadylift import cache
from steadylift.book.build import compute_page_key
from steadylift.book.pages import Page

def compute_key():
    for function in vars(cache).values():  # A process memoises the hashes of the package's files.
        if hasattr(function, "cache_clear"):
            function.cache_clear()
    return compute_page_key(Page(Path(sys.argv[1])), Settings(), None)

print(compute_key())
for name in sys.argv[2:]:
    with open(name, "ab") as file:
        file.write(b"\\n")
    print(compute_key())
"""


@pytest.fixture
def package_copy(tmp_path):
    return shutil.copytree(
        PACKAGE_DIRECTORY, tmp_path / "steadylift", ignore=shutil.ignore_patterns("__pycache__")
    )


def run_script(package, script, *arguments):
    environment = {"PYTHONPATH": str(package.parent), "STEADYLIFT_CACHE": "cache"}
    command = [sys.executable, "-c", script, *arguments]
    output = subprocess.check_output(command, cwd=package.parent, env=os.environ | environment)
    return output.split()


def test_cached_result_is_recomputed_after_source_edit(package_copy):
    (before,) = run_script(package_copy, MEAN_EFFECT_SCRIPT)
    regimes = package_copy / "papers/regimes.py"
    regimes.write_bytes(regimes.read_bytes().replace(b"0.18 * persuadable", b"0 * persuadable"))
    (after,) = run_script(package_copy, MEAN_EFFECT_SCRIPT)
    assert float(after) < float(before)


def test_page_key_changes_with_any_file_except_bytecode(package_copy):
    file_by_directory_and_suffix = {
        (path.parent, path.suffix): path for path in package_copy.rglob("*") if path.is_file()
    }
    files = [package_copy / "cli.py", *file_by_directory_and_suffix.values()]
    (package_copy / "__pycache__").mkdir()
    edited_files = [package_copy / "__pycache__/other.pyc", package_copy / "a_new_kind.sql", *files]
    page = get_source_directory() / "notebooks/10_your_campaign.py"
    initial_key, *keys = run_script(package_copy, PAGE_KEYS_SCRIPT, page, *edited_files)
    assert keys[0] == initial_key
    for path, (key_before, key_after) in zip(edited_files[1:], pairwise(keys), strict=True):
        assert key_after != key_before, path
