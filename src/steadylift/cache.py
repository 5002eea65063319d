"""A content-keyed disk cache, so that chapters share results and a new price refits no model."""

import hashlib
import inspect
import math
import os
import pickle
import platform
import re
import time
from collections.abc import Callable
from functools import cache, partial, wraps
from importlib.metadata import requires, version
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from joblib import Memory
from platformdirs import user_cache_path
lazy import pandas as pd

from steadylift.errors import InputError

MAX_CACHE_SIZE = "2G"
EVICTION_INTERVAL_SECONDS = 10

_last_eviction_times: dict[Path, float] = {}  # By cache directory.


def cached[**Arguments, Result](
    compute: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Memoize a pure function on disk, keyed by its name and its arguments.

    An argument named `workers` does not affect the result, so it is excluded from the key.
    """

    @wraps(compute)
    def call_with_cache(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        arguments = inspect.signature(compute).bind(*args, **kwargs).arguments
        arguments.pop("workers", None)
        key = compute_cache_key(compute.__module__, compute.__qualname__, arguments)
        return load_or_compute(key, partial(compute, *args, **kwargs))

    return call_with_cache


def load_or_compute[Result](key: str, compute: Callable[[], Result]) -> Result:
    """Return the result stored under `key`. On a cache miss, call `compute` and store it."""
    memory, memoized_function = _open_cache()
    if not memoized_function.check_call_in_cache(key, compute):
        _evict_results(memory)
    return pickle.loads(memoized_function(key, compute))


def _evict_results(memory: Memory) -> None:
    """Enforce `MAX_CACHE_SIZE`, at intervals, because it scans the whole cache."""
    last_time = _last_eviction_times.get(memory.location, -math.inf)
    if time.monotonic() - last_time >= EVICTION_INTERVAL_SECONDS:
        memory.reduce_size(MAX_CACHE_SIZE)
        _last_eviction_times[memory.location] = time.monotonic()


def is_cached(key: str) -> bool:
    _, memoized_function = _open_cache()
    return memoized_function.check_call_in_cache(key, None)


def _open_cache() -> tuple[Memory, Any]:
    """Return the joblib store, and `_compute_pickled_result` memoized on its `key` alone."""
    try:
        memory = Memory(get_cache_directory() / "results", verbose=0)
        return memory, memory.cache(_compute_pickled_result, ignore=["compute"])
    except OSError as error:
        raise InputError(
            f"Cannot use the cache ({error}). Set STEADYLIFT_CACHE to a writable directory."
        ) from error


def _compute_pickled_result(key: str, compute: Callable[[], object]) -> bytes:
    return pickle.dumps(compute())  # joblib's pickler is slow on many small arrays.


def get_cache_directory() -> Path:
    """Return `STEADYLIFT_CACHE` if it is set, and otherwise the platform's user cache directory."""
    directory = os.environ.get("STEADYLIFT_CACHE")
    return Path(directory).expanduser().resolve() if directory else user_cache_path("steadylift")


def compute_cache_key(*values: object) -> str:
    """Hash `values`, every file in the package, and the versions of its dependencies."""
    digest = hashlib.sha256()
    pickler = _ContentPickler(SimpleNamespace(write=digest.update), protocol=4)
    pickler.dump((_compute_package_fingerprint(), values))
    return digest.hexdigest()


class _ContentPickler(pickle.Pickler):
    """Serializes equal values to equal bytes, and a path or data frame as a hash of its content."""

    def __init__(self, file: Any, protocol: int) -> None:
        super().__init__(file, protocol)
        self.fast = True  # Disables the memo, which would make the bytes depend on object identity.

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Path):
            return str, (hash_file(value),)
        # Testing the module first avoids triggering the lazy import of pandas.
        if type(value).__module__.startswith("pandas") and isinstance(value, pd.DataFrame):
            row_hashes = pd.util.hash_pandas_object(value).to_numpy()
            return tuple, ([list(value), row_hashes],)
        return NotImplemented


@cache
def _compute_package_fingerprint() -> tuple[dict[str, str], dict[str, str]]:
    """Return the hash of each file in the package, by relative path, and the library versions."""
    package_directory = Path(__file__).parent
    file_hashes = {
        path.relative_to(package_directory).as_posix(): hash_file(path)
        for path in sorted(package_directory.rglob("*"))
        if path.parent.name != "__pycache__" and path.is_file()
    }
    return file_hashes, get_library_versions()


@cache
def get_library_versions() -> dict[str, str]:
    """Return the versions of Python, the package and its required dependencies, by name."""
    requirements = [line for line in requires("steadylift") or [] if "extra" not in line]
    dependencies = [re.split(r"[^\w.-]", requirement)[0] for requirement in requirements]
    versions = {"python": platform.python_version()}
    for name in ["steadylift", *dependencies]:
        versions[name] = version(name)
    return versions


def hash_file(path: Path) -> str:
    """Return the file's SHA-256 digest in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
