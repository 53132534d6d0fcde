"""A hash for each string of an Arrow array: Arrow has no such function, and Python's is salted."""

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, Ragged
from gramloom.jit import kernel


def hash_strings(strings: pa.Array) -> Array:
    """64-bit FNV-1a of each string's UTF-8, with the high half folded into the low."""
    return _fnv(*Ragged.of_strings(strings))


@kernel
def _fnv(offsets: Array, data: Array) -> Array:
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for index in range(len(hashes)):
        state = np.uint64(0xCBF29CE484222325)
        for byte in data[offsets[index] : offsets[index + 1]]:
            state = (state ^ np.uint64(byte)) * np.uint64(0x100000001B3)
        hashes[index] = state ^ (state >> np.uint64(32))
    return hashes
