"""A hash for each string of an Arrow array: Arrow has no such function, and Python's is salted."""

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, Ragged, read_only
from gramloom.jit import kernel


def hash_strings(strings: pa.Array) -> Array:
    """64-bit FNV-1a of each string's UTF-8, with the high half folded into the low."""
    return _fnv(*Ragged.of_strings(strings))


def hash_texts(dictionary: pa.Array, ids: Array, offsets: Array) -> Array:
    """A hash of each text's tokens, whatever ids they have in this dictionary."""
    return _chain(hash_strings(dictionary), read_only(ids), offsets.astype(np.int64))


@kernel
def _chain(hashes: Array, ids: Array, offsets: Array) -> Array:
    chained = np.empty(len(offsets) - 1, np.uint64)
    for text in range(len(chained)):
        state = np.uint64(0)
        for token in ids[offsets[text] : offsets[text + 1]]:
            state = (state + hashes[np.uint64(token)]) * np.uint64(0x9E3779B97F4A7C15)
            state ^= state >> np.uint64(29)
        chained[text] = state * np.uint64(0xBF58476D1CE4E5B9)
    return chained


@kernel
def _fnv(offsets: Array, data: Array) -> Array:
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for index in range(len(hashes)):
        state = np.uint64(0xCBF29CE484222325)
        for byte in data[offsets[index] : offsets[index + 1]]:
            state = (state ^ np.uint64(byte)) * np.uint64(0x100000001B3)
        hashes[index] = state ^ (state >> np.uint64(32))
    return hashes
