"""The n-grams of one order, in a hash table that is exact, has no empty slots, and is small.

An n-gram's key is its last word and the row of its context in the level below (Pauls and Klein,
2011). The key is scrambled, one to one. The high bits of the result name a bucket of a few n-grams,
so only the low bits need to be stored: a byte, the tag, and then the rest. A level is these bytes:

    directory   the first row of each bucket, and the end of the last
    buckets     each has its n-grams' tags, and then their records
    padding     so that a load of 8 bytes never leaves the level

A record is the rest, a float32 log10 probability and, below the top order, a float32 log10 backoff.
Rows and rests take as many bytes as they need. One load compares all of a bucket's tags.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gramloom.arrays import Array, offsets_of, read_only
from gramloom.jit import kernel, step, will_read
from gramloom.language import checked
from gramloom.language.checked import CheckedArray, note_read
from gramloom.storage.unaligned import load, low_bits, store_bytes

LOOKUPS_AT_A_TIME = 512
"""How many lookups take each step together. Each waits for memory twice, and these waits overlap."""

_AHEAD = 32  # Lookups between asking for memory and reading it.
_MOST_IN_BUCKET = 5  # On average. With more, too many buckets would have over 8 tags.
_PADDING = 16
_FIRST_ODD, _SECOND_ODD = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9
_FIRST_INVERSE, _SECOND_INVERSE = (pow(odd, -1, 2**64) for odd in (_FIRST_ODD, _SECOND_ODD))
_EACH_BYTE, _BYTE, _HALF = np.uint64(0x0101010101010101), np.uint64(8), np.uint64(32)


class BitLayout(NamedTuple):
    rows: int
    word_bits: int
    key_bits: int
    stored_bits: int  # Those of a scrambled key that do not name its bucket.
    row_bytes: int
    rest_bytes: int
    record_bytes: int
    start: int  # Of the directory, in an array that several levels may share.
    first_bucket: int

    @classmethod
    def of(cls, rows: int, contexts: int, words: int, *, is_top: bool) -> "BitLayout":
        key_bits = words.bit_length() + contexts.bit_length()
        bucket_bits = max(rows // _MOST_IN_BUCKET, 1).bit_length()
        row_bytes, rest_bytes = -(-rows.bit_length() // 8), max(key_bits - bucket_bits - 1, 0) // 8
        return cls(
            rows=rows,
            word_bits=words.bit_length(),
            key_bits=key_bits,
            stored_bits=key_bits - bucket_bits,
            row_bytes=row_bytes,
            rest_bytes=rest_bytes,
            record_bytes=rest_bytes + (4 if is_top else 8),
            start=0,
            first_bucket=((1 << bucket_bits) + 1) * row_bytes,
        )

    @property
    def buckets(self) -> int:
        return 1 << (self.key_bits - self.stored_bits)

    @property
    def stop(self) -> int:
        return self.first_bucket + self.rows * (1 + self.record_bytes) + _PADDING

    def moved_to(self, start: int) -> "BitLayout":
        return self._replace(start=start, first_bucket=self.first_bucket - self.start + start)


class Entries(NamedTuple):
    """N-grams of one order. Contexts and words are int64 and int32; the rest is float32."""

    contexts: Array
    words: Array
    logs: Array
    backoffs: Array


class Found(NamedTuple):
    """The lookups that succeeded, by their index, and what each found."""

    lookups: Array
    rows: Array
    logs: Array
    backoffs: Array


class Level:
    def __init__(self, layout: BitLayout, data: CheckedArray) -> None:
        self.layout, self.data = layout, data

    def __len__(self) -> int:
        return self.layout.rows

    def find(self, contexts: Array, words: Array) -> Found:
        data, wanted = self.data, (read_only(contexts), read_only(words))
        data.expect(len(words))
        found = _find(self.layout, data.unchecked, data.states, checked.BLOCK_BITS, *wanted)
        data.confirm()
        return Found(*found)

    def rows(self, contexts: Array, words: Array) -> Array:
        """The row of each n-gram, or -1. A context may be -1 too."""
        rows, known = np.full(len(words), -1), np.flatnonzero(contexts >= 0)
        found = self.find(contexts.take(known), words.take(known))
        rows[known.take(found.lookups)] = found.rows
        return rows

    def entries(self) -> Entries:
        """Every n-gram, by row."""
        return Entries(*_entries(self.layout, self.data.whole()))


class LevelBuilder:
    """Takes all the n-grams twice, in batches: first to `count`, and then to `place`."""

    def __init__(self, layout: BitLayout) -> None:
        self._layout, self._data = layout, np.zeros(layout.stop, np.uint8)
        self._sizes = np.zeros(layout.buckets, np.int32)
        self._is_placing = False

    def count(self, contexts: Array, words: Array) -> None:
        _count(self._layout, self._sizes, read_only(contexts), read_only(words))

    def place(self, entries: Entries) -> Array:
        """Returns each one's row, or -1 if it was placed before."""
        if not self._is_placing:
            self._write_directory()
        return _place(self._layout, self._data, self._sizes, *map(read_only, entries))

    def level(self) -> Level:
        return Level(self._layout, CheckedArray(self._data))

    def _write_directory(self) -> None:
        starts = offsets_of(self._sizes).view(np.uint8).reshape(-1, 8)
        self._data[: self._layout.first_bucket] = starts[:, : self._layout.row_bytes].ravel()
        self._sizes[:] = 0
        self._is_placing = True


@step
def _hash(layout: BitLayout, context: int, word: int) -> np.uint64:
    key = np.uint64(context) << np.uint64(layout.word_bits) | np.uint64(word)
    return _scramble(layout, key, np.uint64(_FIRST_ODD), np.uint64(_SECOND_ODD))


@step
def will_look_up(layout: BitLayout, data: Array, context: int, word: int) -> np.uint64:
    """The n-gram's hash. It also starts to fetch its entry of the directory."""
    hash_ = _hash(layout, context, word)
    will_read(data, _in_directory(layout, hash_))
    return hash_


@step
def look_up(
    layout: BitLayout,
    data: Array,
    states: Array,
    block_bits: int,
    hashes: Array,
    rows: Array,
    values: Array,
) -> None:
    """Sets each hash's row, or -1, and its `values`, which `log_of` and `backoff_of` take apart."""
    for item in range(len(hashes)):  # Until the second loop, `values` has the buckets' sizes.
        rows[item], values[item] = _bucket(layout, data, _in_directory(layout, hashes[item]))
    if len(states):
        for item in range(len(hashes)):
            entry, stop = _in_directory(layout, hashes[item]), rows[item] + np.int64(values[item])
            note_read(states, block_bits, entry, entry + 2 * layout.row_bytes)
            note_read(states, block_bits, _tags(layout, rows[item]), _tags(layout, stop))
    for item in range(min(_AHEAD, len(hashes))):
        _will_search(layout, data, rows[item], int(np.int64(values[item])))
    for item in range(len(hashes)):
        later = np.uint64(min(item + _AHEAD, len(hashes) - 1))
        _will_search(layout, data, rows[later], int(np.int64(values[later])))
        first, size = rows[item], int(np.int64(values[item]))
        index, is_found = _search(layout, data, first, size, hashes[item])
        rows[item] = (first + index) | (np.int64(is_found) - 1)
        values[item] = _values(layout, data, _record(layout, first, size, index))


@step
def log_of(values: np.uint64) -> np.float32:
    return np.uint32(values).view(np.float32)


@step
def backoff_of(values: np.uint64) -> np.float32:
    """It is 0 at the top order."""
    return np.uint32(values >> _HALF).view(np.float32)


@kernel
def _find(
    layout: BitLayout, data: Array, states: Array, block_bits: int, contexts: Array, words: Array
) -> tuple[Array, Array, Array, Array]:
    lookups, found_rows = np.empty(len(words), np.int64), np.empty(len(words), np.int64)
    logs, backoffs = np.empty(len(words), np.float32), np.empty(len(words), np.float32)
    hashes, values = np.empty(LOOKUPS_AT_A_TIME, np.uint64), np.empty(LOOKUPS_AT_A_TIME, np.uint64)
    rows, found = np.empty(LOOKUPS_AT_A_TIME, np.int64), np.uint64(0)
    for first in range(0, len(words), LOOKUPS_AT_A_TIME):
        count = min(LOOKUPS_AT_A_TIME, len(words) - first)
        for item in range(count):
            lookup = np.uint64(first + item)
            hashes[item] = will_look_up(layout, data, contexts[lookup], words[lookup])
        look_up(layout, data, states, block_bits, hashes[:count], rows, values)
        for item in range(count):
            lookups[found], found_rows[found] = first + item, rows[item]
            logs[found], backoffs[found] = log_of(values[item]), backoff_of(values[item])
            found += np.uint64(rows[item] >= 0)
    return lookups[:found], found_rows[:found], logs[:found], backoffs[:found]


@kernel
def _count(layout: BitLayout, sizes: Array, contexts: Array, words: Array) -> None:
    for entry in range(len(words)):
        sizes[_hash(layout, contexts[entry], words[entry]) >> np.uint64(layout.stored_bits)] += 1


@kernel
def _place(
    layout: BitLayout,
    data: Array,
    filled: Array,
    contexts: Array,
    words: Array,
    logs: Array,
    backoffs: Array,
) -> Array:
    rows, hashes = np.empty(len(words), np.int64), np.empty(len(words), np.uint64)
    last, shift = len(words) - 1, np.uint64(layout.stored_bits)
    for entry in range(len(words)):
        hashes[entry] = _hash(layout, contexts[entry], words[entry])
    for entry in range(len(words)):
        far, near = hashes[min(entry + 2 * _AHEAD, last)], hashes[min(entry + _AHEAD, last)]
        will_read(data, _in_directory(layout, far))
        will_read(filled, far >> shift)
        first, size = _bucket(layout, data, _in_directory(layout, near))
        _will_search(layout, data, first, size)

        hash_ = hashes[entry]
        first, size = _bucket(layout, data, _in_directory(layout, hash_))
        index = filled[hash_ >> shift]
        found, is_found = _search(layout, data, first, size, hash_)
        if is_found and found < index:  # The later places are still zeros, which may match.
            rows[entry] = -1
            continue
        rows[entry], filled[hash_ >> shift] = first + index, index + 1
        values = np.uint64(np.float32(logs[entry]).view(np.uint32))
        values |= np.uint64(np.float32(backoffs[entry]).view(np.uint32)) << _HALF
        record, rest = _record(layout, first, size, index), layout.rest_bytes
        store_bytes(data, record, rest, hash_ >> _BYTE)
        store_bytes(data, record + rest, layout.record_bytes - rest, values)
        data[np.uint64(_tags(layout, first) + index)] = np.uint8(hash_)
    return rows


@kernel
def _entries(layout: BitLayout, data: Array) -> tuple[Array, Array, Array, Array]:
    contexts, words = np.empty(layout.rows, np.int64), np.empty(layout.rows, np.int32)
    logs, backoffs = np.empty(layout.rows, np.float32), np.empty(layout.rows, np.float32)
    for bucket in range(1 << (layout.key_bits - layout.stored_bits)):
        first, size = _bucket(layout, data, layout.start + bucket * layout.row_bytes)
        for index in range(size):
            record, row = _record(layout, first, size, index), first + index
            stored = load(data, record) << _BYTE | np.uint64(data[_tags(layout, first) + index])
            hash_ = np.uint64(bucket) << np.uint64(layout.stored_bits) | stored & low_bits(
                layout.stored_bits
            )
            key = _scramble(layout, hash_, np.uint64(_SECOND_INVERSE), np.uint64(_FIRST_INVERSE))
            contexts[row], words[row] = (
                key >> np.uint64(layout.word_bits),
                key & low_bits(layout.word_bits),
            )
            values = _values(layout, data, record)
            logs[row], backoffs[row] = log_of(values), backoff_of(values)
    return contexts, words, logs, backoffs


@step
def _scramble(layout: BitLayout, key: np.uint64, first: np.uint64, second: np.uint64) -> np.uint64:
    """One to one, within a key's bits. The multipliers' inverses, swapped, undo it."""
    mask = low_bits(layout.key_bits)
    key = key * first & mask
    key ^= key >> np.uint64((layout.key_bits + 1) >> 1)
    return key * second & mask


@step
def _in_directory(layout: BitLayout, hash_: np.uint64) -> int:
    return layout.start + int(np.int64(hash_ >> np.uint64(layout.stored_bits))) * layout.row_bytes


@step
def _bucket(layout: BitLayout, data: Array, entry: int) -> tuple[int, int]:
    """Its first row and its size. It is inside the level, even if the directory is damaged."""
    mask = low_bits(8 * layout.row_bytes)
    stop = min(int(np.int64(load(data, entry + layout.row_bytes) & mask)), layout.rows)
    first = min(int(np.int64(load(data, entry) & mask)), stop)
    return first, stop - first


@step
def _tags(layout: BitLayout, first: int) -> int:
    return layout.first_bucket + first * (1 + layout.record_bytes)


@step
def _record(layout: BitLayout, first: int, size: int, index: int) -> int:
    return _tags(layout, first) + size + index * layout.record_bytes


@step
def _will_search(layout: BitLayout, data: Array, first: int, size: int) -> None:
    will_read(data, _tags(layout, first))
    will_read(data, _tags(layout, first + size))


@step
def _search(
    layout: BitLayout, data: Array, first: int, size: int, hash_: np.uint64
) -> tuple[int, bool]:
    """An index up to `size`, and whether it is the hash's. Nearly always, no branch tells which."""
    tag, tags = np.uint8(hash_), _tags(layout, first)
    differences = load(data, tags) ^ np.uint64(tag) * _EACH_BYTE
    zero_bytes = (differences - _EACH_BYTE) & ~differences & (_EACH_BYTE << np.uint64(7))
    index = min(int(np.int64(trailing_zeros(zero_bytes))) >> 3, size)
    # The tag was another n-gram's, or is not among the first 8. Written as two conditions, this would
    # be compiled to two branches, the first of which is a coin toss.
    doubt = _rest_differs(layout, data, _record(layout, first, size, index), hash_)
    if np.uint64(size - index) * (doubt | np.uint64(index >> 3)):
        while index < size and (
            data[np.uint64(tags + index)] != tag
            or _rest_differs(layout, data, _record(layout, first, size, index), hash_)
        ):
            index += 1
    return index, index < size


@step
def _rest_differs(layout: BitLayout, data: Array, record: int, hash_: np.uint64) -> np.uint64:
    """The bits in which it does."""
    return np.uint64((load(data, record) ^ hash_ >> _BYTE) & low_bits(8 * layout.rest_bytes))


@step
def _values(layout: BitLayout, data: Array, record: int) -> np.uint64:
    size = layout.record_bytes - layout.rest_bytes
    return np.uint64(load(data, record + layout.rest_bytes) & low_bits(8 * size))
