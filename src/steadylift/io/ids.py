"""Customer keys: a 64-bit hash of each customer's ID or, without IDs, of the features."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
lazy import pyarrow

from steadylift.arrays import HashArray
from steadylift.errors import InputError
from steadylift.hashing import hash_integers, hash_rows, hash_strings
from steadylift.io.cells import MAX_EXACT_INTEGER, require_non_null, to_labels, to_text

MAX_INTEGER_ID_DIGITS = 18  # Longer IDs are hashed as strings.
MAX_EXACT_FLOAT32_INTEGER = 2**24


def hash_ids(ids: ArrayLike) -> HashArray:
    """Return each customer's key. Raise InputError for a missing or duplicate ID."""
    values = pd.Series(ids)
    if (
        values.dtype.kind in "iu"
        and values.between(0, 10**MAX_INTEGER_ID_DIGITS - 1).all()
        and values.is_unique
    ):
        return hash_integers(values.to_numpy(np.uint64))  # A fast path to the same keys.
    text, keys = read_ids(values)
    return require_unique_ids(text, keys)


def read_ids(values: pd.Series) -> tuple[pd.Series, HashArray]:
    """Return the IDs as text, and their hashes.

    007 and 7 have the same hash, because a spreadsheet drops leading zeros.
    """
    text = require_non_null(to_text(values))
    _require_exact_ids(values, text)
    digits = text.str.removesuffix(".0")
    is_integer = digits.str.fullmatch(f"[0-9]{{1,{MAX_INTEGER_ID_DIGITS}}}").to_numpy()
    integers = pyarrow.array(digits[is_integer]).cast("uint64")
    keys = np.empty(len(text), dtype=np.uint64)
    keys[is_integer] = hash_integers(integers.to_numpy())
    keys[~is_integer] = hash_strings(text[~is_integer])
    return text, keys


def _require_exact_ids(values: pd.Series, text: pd.Series) -> None:
    """Reject IDs that were stored as floating point with more digits than its precision."""
    if values.dtype.kind == "f":
        limit = MAX_EXACT_FLOAT32_INTEGER if values.dtype.itemsize < 8 else MAX_EXACT_INTEGER
        rounded_ids = text[values.abs() >= limit]
    else:
        candidates = text[text.str.contains("+", regex=False)]  # Faster than the pattern.
        rounded_ids = candidates[candidates.str.fullmatch(r"\d([.,]\d+)?[eE]\+\d+")]
    if len(rounded_ids):
        raise InputError(
            f"Column {values.name!r} holds IDs such as {rounded_ids.iloc[0]} as numbers, with too "
            "many digits to be stored exactly. Export the column again as text."
        )


def require_unique_ids(ids: pd.Series, keys: HashArray) -> HashArray:
    """Return unique keys, or raise InputError for a duplicate ID.

    Distinct IDs whose keys collide, such as 007 and 7, are rehashed as strings.
    """
    sorted_keys = np.sort(keys)
    duplicate_keys = sorted_keys[1:][sorted_keys[1:] == sorted_keys[:-1]]
    if not len(duplicate_keys):
        return keys
    has_collision = np.isin(keys, duplicate_keys)
    colliding_ids = ids[has_collision]
    duplicate_ids = colliding_ids[colliding_ids.duplicated()]
    if len(duplicate_ids):
        raise InputError(
            f"Column {ids.name!r} repeats IDs, such as {duplicate_ids.iloc[0]!r}: "
            f"{len(duplicate_ids):,} extra rows. Give each customer one row; a join may have "
            "repeated them."
        )
    keys = keys.copy()
    keys[has_collision] = hash_strings(colliding_ids)
    return keys


def hash_clusters(values: pd.Series) -> HashArray:
    """Return a case-insensitive hash of each customer's cluster, such as a store or household."""
    labels = require_non_null(to_labels(values))
    _, level_hashes = read_ids(pd.Series(labels.cat.categories))
    return level_hashes[labels.cat.codes]


def hash_features(features: pd.DataFrame, *tie_breakers: NDArray[Any]) -> HashArray:
    """Return a unique key for each row, from its features and its rank among identical rows."""
    return disambiguate_duplicate_hashes(hash_rows(features[sorted(features)]), *tie_breakers)


def disambiguate_duplicate_hashes(hashes: HashArray, *tie_breakers: NDArray[Any]) -> HashArray:
    """Rehash each hash with its rank among the equal hashes.

    Ranks follow `tie_breakers`, such as the treatment and outcome, and not the row order.
    """
    order = np.lexsort([*tie_breakers, hashes])
    sorted_hashes = hashes[order]
    duplicate_ranks = np.arange(len(order)) - np.searchsorted(sorted_hashes, sorted_hashes)
    keys = np.empty_like(hashes)
    keys[order] = hash_integers(sorted_hashes + duplicate_ranks.astype(np.uint64))
    return keys
