"""Between tokens and ids: a hash table made of plain arrays, so that it can be stored and mapped.

A token's key is its first 15 bytes and its length. So nearly every word is told from all others by
two comparisons, and only a longer one is compared with the token itself.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, Ragged, read_only
from gramloom.jit import kernel, step, will_read
from gramloom.schemas.tables import UNKNOWN
from gramloom.storage.unaligned import load_bytes
from gramloom.text.spans import Spans

KEY_BYTES = 15
_IN_STEP = 256  # Words that go through each step of a lookup together, so that their waits overlap.
_FIRST_ODD, _SECOND_ODD = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)
_HALF = np.uint64(32)


class Lexicon(NamedTuple):
    offsets: Array  # Of each token in `letters`.
    letters: Array
    keys: Array  # [tokens, 2]
    slots: Array  # Ids, or -1. Its length is a power of two, and collisions take the next free one.

    @classmethod
    def of(cls, tokens: pa.Array) -> "Lexicon":
        """A token that is given twice keeps its first id."""
        keys, slots = _fill(*Spans.of(tokens), 1 << (2 * len(tokens)).bit_length())
        return cls(*Ragged.of_strings(tokens), read_only(keys), read_only(slots))

    @property
    def size(self) -> int:
        return len(self.keys)

    @property
    def tokens(self) -> pa.Array:
        buffers = pa.py_buffer(self.offsets), pa.py_buffer(self.letters)
        return pa.LargeStringArray.from_buffers(self.size, *buffers)

    def ids(self, words: pa.Array, missing: int = UNKNOWN) -> Array:
        return self.find(Spans.of(words), missing)[0]

    def find(self, words: Spans, missing: int = UNKNOWN) -> tuple[Array, Array]:
        """Each word's id, and a 64-bit hash of its spelling, which tells missing words apart."""
        return _find(*self, *words, missing)


@kernel
def _fill(data: Array, edges: Array, size: int) -> tuple[Array, Array]:
    keys, slots = np.empty((len(edges), 2), np.uint64), np.full(size, -1, np.int32)
    for token in range(len(edges)):
        keys[token, 0], keys[token, 1], hash_ = key_and_hash(data, edges[token, 0], edges[token, 1])
        slot = first_slot(hash_, slots)
        while slots[slot] >= 0:
            slot = next_slot(slot, slots)
        slots[slot] = token
    return keys, slots


@kernel
def _find(
    offsets: Array,
    letters: Array,
    keys: Array,
    slots: Array,
    data: Array,
    edges: Array,
    missing: int,
) -> tuple[Array, Array]:
    ids, hashes = np.empty(len(edges), np.int32), np.empty(len(edges), np.uint64)
    wanted = np.empty((_IN_STEP, 2), np.uint64)
    for first in range(0, len(edges), _IN_STEP):
        count = min(_IN_STEP, len(edges) - first)
        for item in range(count):
            word = np.uint64(first + item)
            low, high, hashes[word] = key_and_hash(data, edges[word, 0], edges[word, 1])
            wanted[item, 0], wanted[item, 1] = low, high
            will_read(slots, first_slot(hashes[word], slots))
        for item in range(count):
            will_read(keys, slots[first_slot(hashes[np.uint64(first + item)], slots)])
        for item in range(count):
            word = np.uint64(first + item)
            slot, start, size = (
                first_slot(hashes[word], slots),
                edges[word, 0],
                edges[word, 1] - edges[word, 0],
            )
            ids[word] = missing
            while slots[slot] >= 0:
                token = np.uint64(slots[slot])
                is_alike = keys[token, 0] == wanted[item, 0] and keys[token, 1] == wanted[item, 1]
                if is_alike and (
                    size <= KEY_BYTES or is_token(offsets, letters, slots[slot], data, start, size)
                ):
                    ids[word] = token
                    break
                slot = next_slot(slot, slots)
    return ids, hashes


@step
def key_and_hash(data: Array, start: int, stop: int) -> tuple[np.uint64, np.uint64, np.uint64]:
    """The two halves of a word's key, and a hash of all of its bytes."""
    size = stop - start
    low = load_bytes(data, start, min(size, 8))
    high = load_bytes(data, start + 8, min(max(size, 8), KEY_BYTES) - 8)
    high |= np.uint64(min(size, 255)) << np.uint64(56)
    state = _absorb(low * _FIRST_ODD + np.uint64(size), high)
    position = start + KEY_BYTES
    while position < stop:
        state = _absorb(state, load_bytes(data, position, min(stop - position, 8)))
        position += 8
    return low, high, state


@step
def _absorb(state: np.uint64, block: np.uint64) -> np.uint64:
    state = ((state ^ (state >> _HALF)) + block) * _SECOND_ODD
    return (state ^ (state >> _HALF)) * _FIRST_ODD


@step
def first_slot(hash_: np.uint64, slots: Array) -> np.uint64:
    return (hash_ >> _HALF) & np.uint64(len(slots) - 1)


@step
def next_slot(slot: np.uint64, slots: Array) -> np.uint64:
    return (slot + np.uint64(1)) & np.uint64(len(slots) - 1)


@step
def is_token(
    offsets: Array, letters: Array, token: int, data: Array, start: int, size: int
) -> bool:
    first, same = offsets[token], 0
    if offsets[token + 1] - first != size:
        return False
    while same < size and letters[first + same] == data[start + same]:
        same += 1
    return same == size
