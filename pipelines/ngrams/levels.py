"""A partition's sorted records in; out come its n-grams of every order, with no further sort.

The contexts of each length are runs of the sorted records, and are numbered in that order. An n-gram
is then a word and a context's number, and the n-grams are kept by word, and within a word by context.
Dropping the farthest word of each context keeps that order, so one scan gives the next order down
(Pibiri and Venturini, "Handling massive n-gram datasets efficiently", 2019, also need one sort).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gramloom.arrays import Array
from gramloom.jit import kernel
from gramloom.pipelines.ngrams.bit_strings import common_fields, field, take_strings
from gramloom.pipelines.ngrams.partitions import Partition
from gramloom.pipelines.ngrams.records import PackedNgrams
from gramloom.pipelines.ngrams.word_arrays import Counts
from gramloom.schemas.tables import START

OWN, PADDED, SHARED = range(3)
"""The kinds of context. A padded one has `<s>` twice or more: its n-grams stand for shorter ones,
whose raw counts they carry down. Other partitions have a part of a shared one."""


class CountedLevel(NamedTuple):
    """The n-grams of one order. Under a shared context, only this partition's own n-grams of the
    order above are counted: `shared.py` backs off the others."""

    order: int
    bits: int
    # For each context:
    strings: Array  # A record that has it.
    kind: Array
    # For each n-gram:
    word: Array
    context: Array
    raw: Array
    adjusted: Array
    shorter: Array  # Where it is in the order below. Empty for unigrams.

    def context_words(self) -> list[Array]:
        """Nearest first."""
        return [field(self.strings, row, self.bits) for row in range(self.order - 1)]

    def context_at(self, context: int) -> tuple[int, ...]:
        return _words_of(self.strings, context, self.bits, self.order - 1)

    def own_counts_of_counts(self) -> list[int]:
        return list(_tally_own(self.kind, self.context, self.adjusted)[1:5].tolist())

    def under(self, context: int) -> Array:
        return np.flatnonzero(self.context == context)

    def shared_counts(self) -> Counts:
        parts = [Counts.empty(self.order)]
        for context in np.flatnonzero(self.kind == SHARED).tolist():
            rows = self.under(context)
            rows = rows[self.raw[rows] > 0]
            words = np.empty((self.order, len(rows)), np.int32)
            words[:-1] = np.reshape(self.context_at(context), (-1, 1))
            words[-1] = self.word[rows]
            parts.append(Counts(words, np.stack([self.raw[rows], self.adjusted[rows]])))
        return Counts.join(parts)


def levels_of(records: PackedNgrams, partition: Partition) -> Iterator[CountedLevel]:
    """From the top order down to 1."""
    top, bits, strings = records.order, records.bits, records.strings
    first, last = (_words_of(strings, column, bits, top) for column in (0, -1))
    # Each record begins as a context of its own, which the first step merges with its equals.
    context, firsts, common = _shorten(common_fields(strings, bits), top - 1)
    word = field(strings, top - 1, bits)
    word, context, raw = _by_word(word, int(word.max()), context, records.counts)
    adjusted = raw
    for order in range(top, 0, -1):
        strings = take_strings(strings, firsts)
        kind = np.full(len(firsts), OWN, np.uint8)
        for place, record, border in ((0, first, partition.lower), (-1, last, partition.upper)):
            if order == 1 or (border and border[: order - 1] == record[: order - 1]):
                kind[place] = SHARED
        if order > 2:
            np.putmask(kind, field(strings, order - 3, bits) == START, PADDED)
        level = CountedLevel(order, bits, strings, kind, word, context, raw, adjusted, context[:0])
        if order > 1:
            parent, firsts, common = _shorten(common, order - 2)
            word, context, raw, adjusted, shorter = _back_off(word, context, raw, kind, parent)
            level = level._replace(shorter=shorter)
        yield level


def _words_of(strings: Array, column: int, bits: int, length: int) -> tuple[int, ...]:
    whole = int.from_bytes(strings[:, column].astype(">u8").tobytes())
    shifts = range(64 * len(strings) - bits, -1, -bits)
    return tuple(whole >> shift & (1 << bits) - 1 for shift in shifts[:length])


@kernel
def _shorten(common: Array, length: int) -> tuple[Array, Array, Array]:
    """Cuts sorted contexts to `length` words. `common` is how many each shares with the one before.

    Returns what each became, the first that became each new one, and the new ones' `common`.
    """
    parent, firsts = np.empty(len(common), np.uint32), np.empty(len(common) + 1, np.uint32)
    size = 0
    for context in range(len(common)):
        firsts[np.uint64(size)] = context
        size += common[context] < length
        parent[context] = size - 1
    kept = np.empty(size, np.int16)
    for context in range(size):
        kept[context] = common[firsts[context]]
    return parent, firsts[:size], kept


@kernel
def _by_word(
    word: Array, last_word: int, context: Array, count: Array
) -> tuple[Array, Array, Array]:
    """A counting sort, which keeps the order of the contexts within each word."""
    cursors = np.zeros(last_word + 2, np.uint32)
    for each in word:
        cursors[np.uint32(each + 1)] += 1
    for each in range(1, len(cursors)):
        cursors[each] += cursors[each - 1]
    words, contexts, counts = np.empty_like(word), np.empty_like(context), np.empty_like(count)
    for each in range(len(cursors) - 1):
        words[cursors[each] : cursors[each + 1]] = each
    places = np.empty(len(word), np.uint32)
    for row in range(len(word)):
        places[row] = cursors[np.uint32(word[row])]
        cursors[np.uint32(word[row])] += 1
    for row, place in enumerate(places):
        contexts[place], counts[place] = context[row], count[row]
    return words, contexts, counts


@kernel
def _back_off(
    word: Array, context: Array, raw: Array, kind: Array, parent: Array
) -> tuple[Array, Array, Array, Array, Array]:
    """The next order down. An n-gram is one distinct left neighbour: it adds 1 to an adjusted count."""
    words, contexts, shorter = np.empty_like(word), np.empty_like(context), np.empty_like(context)
    raws, adjusteds = np.empty_like(raw), np.empty_like(raw)
    kinds = np.empty(len(word), np.uint8)
    for row in range(len(word)):
        kinds[row], shorter[row] = kind[context[row]], parent[context[row]]
    last = last_word = last_context = -1
    raw_sum = adjusted_sum = 0
    for row in range(len(word)):  # With no branch, since merges come at random.
        own_kind, short = kinds[row], int(np.int64(shorter[row]))
        is_new = (word[row] != last_word) | (short != last_context)
        last, last_word, last_context = last + is_new, word[row], short
        count = raw[row] * (own_kind != SHARED)
        raw_sum = raw_sum * (not is_new) + count
        adjusted_sum = adjusted_sum * (not is_new) + (1 if own_kind == OWN else count)
        place = np.uint64(last)
        words[place], contexts[place], shorter[row] = last_word, short, last
        raws[place], adjusteds[place] = raw_sum, adjusted_sum
    size = last + 1
    return words[:size], contexts[:size], raws[:size], adjusteds[:size], shorter


@kernel
def _tally_own(kind: Array, context: Array, adjusted: Array) -> Array:
    """Entry `k` from 1 to 4 is the number of own n-grams with the adjusted count `k`."""
    tallies = np.zeros((4, 6), np.int64)  # Four sets, so that one sum need not wait for the last.
    for row in range(len(context)):
        tallies[row & 3, np.uint64(min(adjusted[row], 5))] += kind[context[row]] == OWN
    return tallies[0] + tallies[1] + tallies[2] + tallies[3]  # type: ignore[no-any-return]
