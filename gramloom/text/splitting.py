"""Splitting texts at some characters and numbering the distinct words, in two passes over the bytes.

Arrow's own split and dictionary encoding copy every word, and take three times as long.
"""

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, Ragged, read_only
from gramloom.jit import kernel, will_read
from gramloom.storage.unaligned import load_bytes, store
from gramloom.text import spans
from gramloom.text.lexicon import KEY_BYTES, first_slot, is_token, key_and_hash, next_slot
from gramloom.text.words import NumberedWords

_WORDS_AHEAD = 32  # A word's slot is asked for this long before it is needed. A power of two.


def split_at(texts: pa.Array, separators: str) -> NumberedWords:
    offsets, words = spans.split(Ragged.of_strings(texts.fill_null("")), separators)
    numbers, starts, letters = _number(*words, 1 << (2 * len(words.edges)).bit_length())
    buffers = pa.py_buffer(starts), pa.py_buffer(letters)
    distinct = pa.LargeStringArray.from_buffers(len(starts) - 1, *buffers).cast(texts.type)
    return NumberedWords(distinct, read_only(numbers), offsets)


@kernel
def _number(data: Array, edges: Array, size: int) -> tuple[Array, Array, Array]:
    """Each word's number among the distinct ones, and the offsets and the bytes of those.

    The table is that of `lexicon.py`, filled as the words come.
    """
    words = len(edges)
    numbers, offsets = np.empty(words, np.int32), np.empty(words + 1, np.int64)
    letters = np.empty((edges[-1, 1] - edges[0, 0] if words else 0) + 8, np.uint8)
    keys, slots = np.empty((words, 2), np.uint64), np.full(size, -1, np.int32)
    waiting = np.empty((_WORDS_AHEAD, 3), np.uint64)  # The key and the slot of each word ahead.
    offsets[0] = distinct = 0
    for ahead in range(words + _WORDS_AHEAD):
        turn = np.uint64(ahead & (_WORDS_AHEAD - 1))
        low, high, slot = waiting[turn, 0], waiting[turn, 1], waiting[turn, 2]
        if ahead < words:
            start, stop = edges[np.uint64(ahead), 0], edges[np.uint64(ahead), 1]
            waiting[turn, 0], waiting[turn, 1], hash_ = key_and_hash(data, start, stop)
            waiting[turn, 2] = first_slot(hash_, slots)
            will_read(slots, waiting[turn, 2])
        if ahead < _WORDS_AHEAD:
            continue
        word = np.uint64(ahead - _WORDS_AHEAD)
        start, length = edges[word, 0], edges[word, 1] - edges[word, 0]
        while slots[slot] >= 0:
            number = np.uint32(slots[slot])
            if (keys[number, 0] == low) & (keys[number, 1] == high) and (
                length <= KEY_BYTES or is_token(offsets, letters, slots[slot], data, start, length)
            ):
                break
            slot = next_slot(slot, slots)
        else:
            slots[slot], keys[distinct, 0], keys[distinct, 1] = distinct, low, high
            for done in range(0, length, 8):
                chunk = load_bytes(data, start + done, min(length - done, 8))
                store(letters, offsets[distinct] + done, chunk)
            offsets[distinct + 1] = offsets[distinct] + length
            distinct += 1
        numbers[word] = slots[slot]
    return numbers, offsets[: distinct + 1], letters[: offsets[distinct]]
