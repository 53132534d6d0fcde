"""Splitting texts at some characters and numbering the distinct words, in two passes over the bytes.

Arrow's own split and dictionary encoding copy every word, and take three times as long.
"""

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, Ragged, read_only
from gramloom.jit import kernel, step
from gramloom.text import spans
from gramloom.text.lexicon import key_and_hash
from gramloom.text.words import Split

_WHOLLY_IN_A_KEY = 15


def split_at(texts: pa.Array, separators: str) -> Split:
    offsets, words = spans.split(Ragged.of_strings(texts.fill_null("")), separators)
    numbers, firsts = _number(*words, 1 << (2 * len(words.edges)).bit_length())
    buffers = map(pa.py_buffer, _copy(*words, firsts))
    distinct = pa.LargeStringArray.from_buffers(len(firsts), *buffers).cast(texts.type)
    return Split(distinct, read_only(numbers), offsets)


@kernel
def _number(data: Array, edges: Array, size: int) -> tuple[Array, Array]:
    """Each word's number among the distinct ones, and where each of those first occurs."""
    numbers, firsts = np.empty(len(edges), np.int32), np.empty(len(edges), np.uint32)
    keys, slots = np.empty((len(edges), 2), np.uint64), np.full(size, -1, np.int32)
    mask, distinct = np.uint64(size - 1), 0
    for word in range(len(edges)):
        start, stop = edges[word, 0], edges[word, 1]
        low, high, hash_ = key_and_hash(data, start, stop)
        slot = hash_ >> np.uint64(32) & mask
        while slots[slot] >= 0:
            number = np.uint32(slots[slot])
            if (keys[number, 0] == low) & (keys[number, 1] == high) and (
                stop - start <= _WHOLLY_IN_A_KEY or _are_equal(data, edges, word, firsts[number])
            ):
                break
            slot = slot + np.uint64(1) & mask
        else:
            slots[slot], firsts[distinct] = distinct, word
            keys[distinct, 0], keys[distinct, 1] = low, high
            distinct += 1
        numbers[word] = slots[slot]
    return numbers, firsts[:distinct]


@step
def _are_equal(data: Array, edges: Array, word: int, other: int) -> bool:
    size, same = edges[word, 1] - edges[word, 0], 0
    if edges[other, 1] - edges[other, 0] != size:
        return False
    while same < size and data[edges[word, 0] + same] == data[edges[other, 0] + same]:
        same += 1
    return bool(same == size)


@kernel
def _copy(data: Array, edges: Array, words: Array) -> tuple[Array, Array]:
    """The offsets and the bytes of these words, end to end."""
    offsets = np.zeros(len(words) + 1, np.int64)
    for place, word in enumerate(words):
        offsets[place + 1] = offsets[place] + edges[word, 1] - edges[word, 0]
    letters = np.empty(offsets[-1], np.uint8)
    for place, word in enumerate(words):
        for letter in range(offsets[place + 1] - offsets[place]):
            letters[offsets[place] + letter] = data[edges[word, 0] + letter]
    return offsets, letters
