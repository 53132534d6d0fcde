"""Finding texts that repeat themselves, which an n-gram model cannot see and finds very likely.

As in LZ77, a pair of tokens that was seen before leads to the earlier passage, and the match is
extended both ways. Its length is judged in bytes, so that words, pieces and characters fare alike.
"""

import numpy as np

from gramloom.arrays import Array
from gramloom.jit import kernel, step

_TABLE_BITS = 15
_LONG_PASSAGE_BYTES = 32  # Five or six English words. Sound prose repeats shorter phrases freely.


@kernel
def repeated_tokens(tokens: Array, offsets: Array, sizes: Array) -> Array:
    """For each text, how many of its tokens copy an earlier passage of the same text.

    `tokens` are hashes of their spellings, and `sizes` are the texts' bytes.
    """
    repeated = np.zeros(len(sizes), np.int64)
    latest = np.zeros(1 << _TABLE_BITS, np.int32)  # By a pair's hash: where it last ended.
    for text in range(len(sizes)):
        start, stop = offsets[text], offsets[text + 1]
        long_passage = _LONG_PASSAGE_BYTES * (stop - start) / max(sizes[text], 1)
        if stop - start == 2 and tokens[start] == tokens[start + 1]:  # No pair can come twice.
            repeated[text] = 1
        counted, at = start, start + 1
        while at < stop:
            left, right = tokens[np.uint64(at - 1)], tokens[np.uint64(at)]
            slot = _slot(left, right)
            earlier, latest[slot] = latest[slot], at
            if earlier > start and tokens[earlier] == right and tokens[earlier - 1] == left:
                distance, first, end = at - earlier, at, at + 1
                earliest = max(counted, start + distance)
                while first > earliest and tokens[first - 1] == tokens[first - 1 - distance]:
                    first -= 1
                while end < stop and tokens[end] == tokens[end - distance]:
                    end += 1
                if _is_copy(end - first, distance, long_passage):
                    repeated[text] += end - first
                    counted, at = end, end - 1
            at += 1
    return repeated


@step
def _slot(left: np.uint64, right: np.uint64) -> np.uint64:
    mixed = (left * np.uint64(31) + right) * np.uint64(0x9E3779B97F4A7C15)
    return mixed >> np.uint64(64 - _TABLE_BITS)


@step
def _is_copy(length: int, distance: int, long_passage: float) -> bool:
    """A match counts if it follows its original at once or nearly so, or else if it is long."""
    if length < 3:
        return length >= distance
    return 3 * length >= 2 * distance or length >= long_passage
