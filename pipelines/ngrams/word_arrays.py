"""N-grams of one order as plain arrays of words, for those that partitions share, and for phrases."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gramloom.arrays import Array
from gramloom.pipelines.ngrams.bit_strings import pack_fields, sort_order
from gramloom.pipelines.scratch import Bytes, pack_integers, unpack_integers


class Counts(NamedTuple):
    """One n-gram in each column.

    The rows of `words` are its context, nearest word first, and then the word that it predicts.
    Sorted this way, n-grams with one context are adjacent, and so are all their left extensions.
    The rows of `tallies` are the raw count and, once it is known, the adjusted count.
    """

    words: Array  # int32 [order, size]
    tallies: Array  # int64 [1 or 2, size]

    @classmethod
    def empty(cls, order: int) -> "Counts":
        return cls(np.empty((order, 0), np.int32), np.empty((2, 0), np.int64))

    @classmethod
    def join(cls, parts: Sequence["Counts"]) -> "Counts":
        return cls(*(np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True)))

    @classmethod
    def merged(cls, parts: Sequence["Counts"]) -> "Counts":
        """Sorted, with the tallies of equal n-grams added up."""
        words, tallies = cls.join(parts)
        bits = int(words.max(initial=1)).bit_length()
        strings = pack_fields(np.ascontiguousarray(words), bits)
        order, repeats = sort_order(strings, len(words) * bits)
        firsts = np.delete(np.arange(len(order)), repeats)
        sums = np.add.reduceat(tallies.take(order, axis=1), firsts, axis=1)
        return cls(words.take(order[firsts], axis=1), sums)

    def pack(self) -> list[Bytes]:
        return [
            bytes([len(self.words), len(self.tallies)]),
            *pack_integers(self.words, np.uint16),
            *pack_integers(self.tallies, np.uint8),
        ]

    @classmethod
    def unpack(cls, data: memoryview) -> "Counts":
        return cls.unpack_first(data)[0]

    @classmethod
    def unpack_first(cls, data: memoryview) -> tuple["Counts", memoryview]:
        """The n-grams at the start of `data`, and the bytes after them."""
        words, rest = unpack_integers(data[2:], np.uint16, np.int32)
        tallies, rest = unpack_integers(rest, np.uint8, np.int64)
        return cls(words.reshape(data[0], -1), tallies.reshape(data[1], -1)), rest

    @property
    def size(self) -> int:
        return int(self.words.shape[1])

    @property
    def raw(self) -> Array:
        return self.tallies[0]  # type: ignore[no-any-return]

    @property
    def adjusted(self) -> Array:
        """At the top order and after `<s>` there is no word to the left: it is the raw count."""
        return self.tallies[-1]  # type: ignore[no-any-return]

    def part(self, start: int, stop: int | None = None) -> "Counts":
        return Counts(self.words[:, start:stop], self.tallies[:, start:stop])

    def span(self, prefix: Sequence[int]) -> tuple[int, int]:
        """Where the n-grams that start with `prefix` are, or would be."""
        start, stop = 0, self.size
        for row, word in zip(self.words, np.asarray(prefix, np.int32), strict=False):
            among = row[start:stop]
            start, stop = (
                start + among.searchsorted(word),
                start + among.searchsorted(word, "right"),
            )
        return int(start), int(stop)

    def divide(self, borders: Sequence[Sequence[int]]) -> Iterator["Counts"]:
        """The n-grams before the first border, and then those from each border to the next."""
        bounds = [0, *(self.span(border)[0] for border in borders), self.size]
        return (self.part(start, stop) for start, stop in pairwise(bounds))

    def take(self, columns: Array) -> "Counts":
        return Counts(self.words.take(columns, axis=1), self.tallies.take(columns, axis=1))


class Levels(NamedTuple):
    """The n-grams of several orders. Levels that are merged have the same orders."""

    by_order: dict[int, Counts]

    @classmethod
    def of(cls, levels: Iterable[Counts]) -> "Levels":
        return cls({len(level.words): level for level in levels})

    @property
    def size(self) -> int:
        return sum(level.size for level in self.by_order.values())

    @classmethod
    def merged(cls, parts: Sequence["Levels"]) -> "Levels":
        orders = parts[0].by_order
        return cls.of(Counts.merged([part.by_order[order] for part in parts]) for order in orders)

    def pack(self) -> list[Bytes]:
        return [piece for level in self.by_order.values() for piece in level.pack()]

    @classmethod
    def unpack(cls, data: memoryview) -> "Levels":
        levels = []
        while len(data):
            level, data = Counts.unpack_first(data)
            levels.append(level)
        return cls.of(levels)


def back_off(longer: Counts, others: Counts) -> Counts:
    """The next order down: `longer` without its farthest word, merged with `others`.

    Each n-gram of `longer` is one distinct left neighbour, so it adds 1 to an adjusted count.
    """
    tallies = np.stack([longer.raw, np.ones(longer.size, np.int64)])
    return Counts.merged([Counts(np.delete(longer.words, -2, axis=0), tallies), others])
