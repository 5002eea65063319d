"""Stored holdouts and checksums depend on these values, so they must never change."""

import numpy as np
import pandas as pd

from steadylift import hashing
from steadylift.hashing import hash_integers, hash_rows, hash_strings


def test_hashes_equal_those_of_stored_formats():
    strings = pd.Series(["", "Zürich-Nord 123456789"])
    table = pd.DataFrame(
        {
            "double": [1.5, np.nan, -0.0],
            "single": np.float32([1, np.nan, 2]),
            "category": pd.Categorical(["x", None, "y"]),
        }
    )
    assert hash_integers(np.array([7])).tolist() == [1346066267577507604]
    assert hash_strings(strings).tolist() == [1760245841805064774, 3921428003961921189]
    assert hash_rows(table).tolist() == [
        13582380861824864032,
        4785164675720407292,
        12436558199260440464,
    ]


def test_siphash_matches_published_test_vector(monkeypatch):
    """Appendix A of Aumasson and Bernstein (2012)."""
    monkeypatch.setattr(hashing, "SIPHASH_KEY", np.frombuffer(bytes(range(16)), "<u8"))
    message = pd.Series([bytes(range(15)).decode()])
    expected = hash_integers(np.array([0xA129CA6149BE45E5], dtype=np.uint64))
    assert hash_strings(message) == expected


def test_string_hash_is_independent_of_other_rows(monkeypatch):
    strings = pd.Series(["é" * length for length in range(30)])
    expected = [hash_strings(strings[index : index + 1])[0] for index in range(30)]
    monkeypatch.setattr(hashing, "CHUNK_SIZE", 7)
    assert hash_strings(strings).tolist() == expected
