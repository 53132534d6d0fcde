"""Records: each predicted word with its full context, padded with `<s>` near a sentence's start."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gramloom.arrays import Array
from gramloom.jit import kernel, step
from gramloom.pipelines.ngrams.bit_strings import pack_fields, sort_order, take_strings
from gramloom.pipelines.scratch import Bytes, pack_integers, unpack_integers

_HALF = np.uint64(32)


class PackedNgrams(NamedTuple):
    """A record is a string of bits (see `bit_strings.py`): the words of its context, nearest first,
    and then the word that it predicts. Sorted, the records of one context are adjacent, whatever
    its length."""

    order: int
    bits: int  # Of each word.
    strings: Array
    counts: Array  # int64

    @classmethod
    def of(cls, words: Array, bits: int) -> "PackedNgrams":
        """From a record in each column, as `histories` gives them."""
        return cls(len(words), bits, pack_fields(words, bits), np.ones(words.shape[1], np.int64))

    @property
    def size(self) -> int:
        return len(self.counts)

    @classmethod
    def merged(cls, parts: Sequence["PackedNgrams"]) -> "PackedNgrams":
        """Sorted, with the counts of equal records added up."""
        order, bits = parts[0].order, parts[0].bits
        strings = np.concatenate([part.strings for part in parts], axis=1)
        counts = np.concatenate([part.counts for part in parts])
        columns, counts = _add_up(counts, *sort_order(strings, order * bits))
        return cls(order, bits, take_strings(strings, columns), counts)

    def divide(self, borders: Array) -> Iterator["PackedNgrams"]:
        """The records from each border to the next. The first part also has any before its border.

        They are not sorted, and only those that equal a border are added up. That is enough to keep
        partitions even, since any record that would fill one has been chosen as a border.
        """
        strings, counts, bounds = _divide(
            self.strings, self.counts, pack_fields(borders, self.bits)
        )
        for start, stop in pairwise(bounds.tolist()):
            yield self._replace(strings=strings[:, start:stop], counts=counts[start:stop])

    def pack(self) -> list[Bytes]:
        limbs = list(self.strings)
        if _half_a_limb_is_spare(self.order, self.bits):
            limbs[-1] = (limbs[-1] >> _HALF).astype(np.uint32)
        counts = pack_integers(self.counts, np.uint8)
        return [bytes([self.order, self.bits]), *counts, *(limb.data for limb in limbs)]

    @classmethod
    def unpack(cls, data: memoryview) -> "PackedNgrams":
        order, bits = data[:2]
        counts, rest = unpack_integers(data[2:], np.uint8, np.int64)
        strings = np.empty((-(-order * bits // 64), len(counts)), np.uint64)
        whole = strings[:-1] if _half_a_limb_is_spare(order, bits) else strings
        whole.ravel()[:] = np.frombuffer(rest, np.uint64, whole.size)
        if len(whole) < len(strings):
            np.left_shift(np.frombuffer(rest[whole.nbytes :], np.uint32), _HALF, out=strings[-1])
        return cls(order, bits, strings, counts)


def _half_a_limb_is_spare(order: int, bits: int) -> bool:
    return -order * bits % 64 >= 32


@kernel
def _add_up(counts: Array, order: Array, repeats: Array) -> tuple[Array, Array]:
    """A column for each distinct record, in order, and the sum of its counts."""
    is_new = np.ones(len(order), np.uint8)
    is_new[repeats] = 0
    size = len(order) - len(repeats)
    columns, sums = np.empty(size, np.uint32), np.empty(size, np.int64)
    last, total = -1, 0
    for place in range(len(order)):
        last += is_new[place]
        total = counts[order[place]] + (0 if is_new[place] else total)
        columns[np.uint64(last)], sums[np.uint64(last)] = order[place], total
    return columns, sums


@kernel
def _divide(strings: Array, counts: Array, borders: Array) -> tuple[Array, Array, Array]:
    """The records part by part, and where each part begins."""
    parts, is_border = _parts_of(strings, borders)
    sizes = np.zeros(borders.shape[1], np.int64)
    border_counts = np.zeros(len(sizes), np.int64)
    for column, part in enumerate(parts):
        if is_border[column]:
            border_counts[part] += counts[column]
        else:
            sizes[part] += 1
    bounds = np.zeros(len(sizes) + 1, np.int64)
    cursors = np.empty(len(sizes), np.int64)
    for part in range(len(sizes)):  # A part's border comes before its other records.
        cursors[part] = bounds[part] + (border_counts[part] > 0)
        bounds[part + 1] = cursors[part] + sizes[part]

    places = np.empty(len(parts), np.uint32)
    for column, part in enumerate(parts):
        places[column] = bounds[part] if is_border[column] else cursors[part]
        cursors[part] += not is_border[column]
    divided, sums = np.empty((len(strings), bounds[-1]), np.uint64), np.zeros(bounds[-1], np.int64)
    for limb in range(len(strings)):
        source, target = strings[limb], divided[limb]
        for column, place in enumerate(places):
            target[place] = source[column]
    for column, place in enumerate(places):
        sums[place] += counts[column]
    return divided, sums, bounds


@kernel
def _parts_of(strings: Array, borders: Array) -> tuple[Array, Array]:
    """The last border that each record is not less than, or 0, and whether the two are equal."""
    first, first_of_borders = strings[0], borders[0]
    parts, is_border = np.zeros(len(first), np.uint32), np.zeros(len(first), np.bool_)
    # A binary search on the first limb, for all the records in step, so that nothing branches.
    # Each step appends a bit to the part's number. Without AVX-512, a choice of two would branch.
    steps, last = 0, len(first_of_borders) - 1
    while last >> steps:
        steps += 1
    middles = np.empty(1 << steps, np.uint64)
    for done in range(steps):
        for prefix in range(1 << done):
            middles[prefix] = first_of_borders[min((2 * prefix + 1) << (steps - done - 1), last)]
        for column in range(len(first)):
            parts[column] = 2 * parts[column] + (middles[parts[column]] <= first[column])
    for column in range(len(first)):
        parts[column] = min(parts[column], last)
        if first_of_borders[parts[column]] == first[column]:  # The later limbs decide.
            low, high = 0, int(np.int64(parts[column])) + 1
            while high - low > 1:
                middle = (low + high) // 2
                is_less = _compare(strings, column, borders, middle) < 0
                low, high = (low, middle) if is_less else (middle, high)
            parts[column], is_border[column] = low, _compare(strings, column, borders, low) == 0
    return parts, is_border


@step
def _compare(strings: Array, column: int, others: Array, other: int) -> int:
    for limb in range(len(strings)):
        if strings[limb, column] != others[limb, other]:
            return 1 if strings[limb, column] > others[limb, other] else -1
    return 0
