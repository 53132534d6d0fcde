"""Finding texts that repeat themselves, which an n-gram model cannot see and finds very likely.

As in LZ77, a pair of tokens that was seen before leads to the earlier passage, and the match is
extended both ways. Its length is judged in bytes, so that words, pieces and characters fare alike.
"""

import numpy as np
import pyarrow.compute as pc

from gramloom.arrays import Array, read_only, to_numpy
from gramloom.jit import kernel, step
from gramloom.text.hashing import hash_strings
from gramloom.text.tokens import Tokens

_TABLE_BITS = 15
_LONG_PASSAGE_BYTES = 24  # About five English words. Sound prose repeats shorter phrases freely.


def repeated_tokens(tokens: Tokens) -> Array:
    """For each text, how many of its tokens copy an earlier passage of the same text."""
    # Hashes of the spellings, since ids depend on the batch, and so would the table's collisions.
    hashes = hash_strings(tokens.dictionary)
    sizes = to_numpy(pc.binary_length(tokens.dictionary)).astype(np.int32)
    return _repeated(read_only(tokens.ids), tokens.offsets.astype(np.int64), hashes, sizes)


@kernel
def _repeated(ids: Array, offsets: Array, hashes: Array, sizes: Array) -> Array:
    repeated = np.zeros(len(offsets) - 1, np.int64)
    latest = np.zeros(1 << _TABLE_BITS, np.int32)  # By a pair's hash: where it last ended.
    for text in range(len(repeated)):
        start, stop = offsets[text], offsets[text + 1]
        if stop - start == 2 and ids[start] == ids[start + 1]:  # Too short to hold a pair twice.
            repeated[text] = 1
        counted, at = start, start + 1
        while at < stop:
            slot = _slot(hashes[np.uint32(ids[at - 1])], hashes[np.uint32(ids[at])])
            earlier, latest[slot] = latest[slot], at
            if earlier > start and ids[earlier] == ids[at] and ids[earlier - 1] == ids[at - 1]:
                distance, first, end = at - earlier, at, at + 1
                while (
                    first > max(counted, start + distance)
                    and ids[first - 1] == ids[first - 1 - distance]
                ):
                    first -= 1
                while end < stop and ids[end] == ids[end - distance]:
                    end += 1
                if _is_copy(ids, sizes, first, end, distance):
                    repeated[text] += end - first
                    counted, at = end, end - 1
            at += 1
    return repeated


@step
def _slot(left: np.uint64, right: np.uint64) -> np.uint64:
    mixed = (left * np.uint64(31) + right) * np.uint64(0x9E3779B97F4A7C15)
    return mixed >> np.uint64(64 - _TABLE_BITS)


@step
def _is_copy(ids: Array, sizes: Array, first: int, end: int, distance: int) -> bool:
    """A match counts if it follows its original at once or nearly so, or else if it is long."""
    length = end - first
    if length < 3:
        return length >= distance
    size = 0
    for at in range(first, end):
        size += sizes[ids[at]]
    return 3 * length >= 2 * distance or size >= _LONG_PASSAGE_BYTES
