"""64-bit hashes whose values are part of the stored formats.

Holdouts, folds and checksums are derived from these, so no output may ever change. They equal
the hashes of pandas 3.1, which guarantees no stability between releases.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
lazy import pyarrow

from steadylift.arrays import HashArray, IntArray

CHUNK_SIZE = 16_384  # The state of this many strings fits in the CPU cache.
MISSING_HASH = np.uint64(2**64 - 1)
SIPHASH_KEY = np.frombuffer(b"0123456789123456", "<u8")
SIPHASH_CONSTANTS = np.frombuffer(b"somepseudorandomlygeneratedbytes", ">u8")
BYTE_MASKS = np.array([2 ** (8 * count) - 1 for count in range(8)], dtype=np.uint64)


def hash_integers(values: NDArray[Any]) -> HashArray:
    """Apply the SplitMix64 finaliser (Steele, Lea and Flood 2014) to each integer."""
    hashes = values.astype(np.uint64)
    hashes ^= hashes >> 30
    hashes *= 0xBF58476D1CE4E5B9
    hashes ^= hashes >> 27
    hashes *= 0x94D049BB133111EB
    hashes ^= hashes >> 31
    return hashes


def hash_strings(strings: pd.Series) -> HashArray:
    """Hash each string's UTF-8 bytes with SipHash-2-4 (Aumasson and Bernstein 2012)."""
    hashes = np.empty(len(strings), dtype=np.uint64)
    for start in range(0, len(strings), CHUNK_SIZE):
        rows = slice(start, start + CHUNK_SIZE)
        words, offsets = _encode_strings(strings.iloc[rows])
        hashes[rows] = _compute_siphash(words, offsets)
    return hash_integers(hashes)


def hash_rows(table: pd.DataFrame) -> HashArray:
    """Combine the hashes of each row's cells, in column order. The index is ignored."""
    hashes = np.full(len(table), 0x345678, dtype=np.uint64)
    multiplier = 1_000_003
    for index, (_, values) in enumerate(table.items()):
        hashes ^= _hash_column(values)
        hashes *= multiplier
        multiplier += 82_520 + 2 * (table.shape[1] - index)
    return hashes + 97_531


def _hash_column(values: pd.Series) -> HashArray:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biufmM":
        numbers = values.to_numpy()
        if numbers.dtype.kind == "f":  # NaN and zero each have several bit patterns.
            numbers = np.where(np.isnan(numbers), np.nan, numbers + 0.0)
        return hash_integers(numbers.view(f"u{numbers.itemsize}"))
    codes, distinct = pd.factorize(values)
    levels = pd.Series(np.asarray(distinct))
    if levels.dtype.kind == "O":
        level_hashes = hash_strings(levels.astype("str"))
    else:
        level_hashes = _hash_column(levels)
    return np.append(level_hashes, MISSING_HASH)[codes]


def _encode_strings(strings: pd.Series) -> tuple[HashArray, IntArray]:
    """Return the 64-bit word that starts at each byte, and the strings' byte offsets."""
    array = pyarrow.chunked_array(pyarrow.array(strings, pyarrow.large_string())).combine_chunks()
    _, offset_buffer, data_buffer = array.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[array.offset : array.offset + len(array) + 1]
    content = data_buffer[offsets[0] : offsets[-1]].to_pybytes() + bytes(8)
    words: HashArray = np.ndarray(len(content) - 7, "<u8", buffer=content, strides=(1,))
    return words, offsets - offsets[0]


def _compute_siphash(words: HashArray, offsets: IntArray) -> HashArray:
    lengths = np.diff(offsets)
    block_counts = lengths // 8
    initial_state = SIPHASH_CONSTANTS ^ np.tile(SIPHASH_KEY, 2)
    hashes = np.empty(len(lengths), dtype=np.uint64)
    # Strings with the same number of complete 8-byte blocks are hashed together.
    for block_count in pd.unique(block_counts):
        rows = np.flatnonzero(block_counts == block_count)
        state = np.repeat(initial_state[:, None], len(rows), axis=1)
        for block_index in range(block_count + 1):
            block = words[offsets[rows] + 8 * block_index]
            if block_index == block_count:  # The remaining bytes, and the length.
                block &= BYTE_MASKS[lengths[rows] % 8]
                block |= lengths[rows].astype(np.uint64) << 56
            state[3] ^= block
            _apply_rounds(state, 2)
            state[0] ^= block
        state[2] ^= 0xFF
        _apply_rounds(state, 4)
        hashes[rows] = np.bitwise_xor.reduce(state)
    return hashes


def _apply_rounds(state: HashArray, round_count: int) -> None:
    """Apply SipRound in place to `state`, of shape (4, n_strings)."""
    v0, v1, v2, v3 = state
    for _ in range(round_count):
        _mix_words(v0, v1, 13)
        _rotate_left(v0, 32)
        _mix_words(v2, v3, 16)
        _mix_words(v0, v3, 21)
        _mix_words(v2, v1, 17)
        _rotate_left(v2, 32)


def _mix_words(first: HashArray, second: HashArray, bit_count: int) -> None:
    """Apply one add-rotate-XOR step in place."""
    first += second
    _rotate_left(second, bit_count)
    second ^= first


def _rotate_left(words: HashArray, bit_count: int) -> None:
    high_bits = words >> (64 - bit_count)
    words <<= bit_count
    words |= high_bits
