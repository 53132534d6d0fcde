"""A backoff model as arrays, whether it came from a dataset or an ARPA file, and the walks over it.

    log p(w | h) = the stored log of hw, if there is one
                 = log backoff(h) + log p(w | h without its farthest word), if not

An index is closed: with each n-gram, it holds that n-gram without its last word, and without its
first. So a walk goes up through the orders, and stops for a position at its first miss.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gramloom.arrays import Array
from gramloom.jit import kernel, step
from gramloom.language import checked
from gramloom.language.checked import CheckedArray
from gramloom.language.level import (
    LOOKUPS_AT_A_TIME,
    BitLayout,
    Entries,
    Found,
    Level,
    backoff_of,
    log_of,
    look_up,
    will_look_up,
)
from gramloom.language.logs import exp10
from gramloom.schemas.tables import START
from gramloom.text.lexicon import Lexicon


class Match(NamedTuple):
    """At one order, for each prediction: the row of its context and its own row, or -1."""

    context: Array
    row: Array


class Index:
    """`unigrams` has a log probability and a log backoff for each id, which is also its row.
    `levels` are those of the orders from 2 up."""

    def __init__(self, lexicon: Lexicon, unigrams: Array, levels: Sequence[Level]) -> None:
        self.lexicon, self.unigrams, self.levels = lexicon, unigrams, list(levels)

    @classmethod
    def of(cls, arrays: Mapping[str, CheckedArray]) -> "Index":
        """From what `index_arrays` gave."""
        lexicon = Lexicon(*(arrays[f"token-{name}"].whole() for name in Lexicon._fields))
        layouts = arrays["layouts"].whole().tolist()
        levels = [Level(BitLayout(*layout), arrays["levels"]) for layout in layouts]
        return cls(lexicon, arrays["unigrams"].whole(), levels)

    @property
    def order(self) -> int:
        return 1 + len(self.levels)

    def size(self, order: int) -> int:
        """How many n-grams it has of this order."""
        return len(self.levels[order - 2]) if order > 1 else self.lexicon.size

    def entries(self, order: int) -> Entries:
        """Every n-gram of this order, by row. The unigrams' one context is row 0."""
        if order > 1:
            return self.levels[order - 2].entries()
        words = np.arange(self.lexicon.size, dtype=np.int32)
        return Entries(np.zeros(len(words), np.int64), words, *self.unigrams.T)

    def up_to(self, order: int) -> "Index":
        return Index(self.lexicon, self.unigrams, self.levels[: order - 1])

    def rows(self, ngrams: Array) -> Array:
        """The row of each of [n-grams, order] ids, or -1."""
        known, found = np.arange(len(ngrams)), ngrams[:, 0].astype(np.int64)
        for level, words in zip(self.levels, ngrams.T[1:], strict=False):
            lookups, found, _, _ = level.find(found, words.take(known))
            if len(lookups) < len(known):
                known = known.take(lookups)
        if len(found) == len(ngrams):
            return found
        rows = np.full(len(ngrams), -1)
        rows[known] = found
        return rows

    def score(self, ids: Array) -> tuple[Array, Array]:
        """For each position: its log10 probability, and the length of the longest n-gram known."""
        data = self._shared_data
        data.expect(len(ids))
        found = _score(
            self._layouts, data.unchecked, data.states, checked.BLOCK_BITS, self.unigrams, ids
        )
        data.confirm()
        return found

    def matches(self, ids: Array) -> list[Match]:
        """For each order, and every position but the first."""
        rows, contexts = [ids.astype(np.int64)], [np.zeros(1, np.int64)]
        for level in self.levels:
            contexts.append(rows[-1][:-1])
            rows.append(np.append(-1, level.rows(contexts[-1], ids[1:])))
        return [Match(context, row[1:]) for context, row in zip(contexts, rows, strict=True)]

    def distribution(self, history: Array) -> Array:
        """The probability of every id after these ids."""
        followers = list(self._followers(history))
        backoffs = [backoff for _, backoff, _ in followers]
        probabilities: Array = self._unigram_probabilities * 10 ** sum(backoffs)
        for order, (_, _, found) in enumerate(followers, 1):
            logs = found.logs.astype(np.float64) + sum(backoffs[order:])
            probabilities[found.lookups] = exp10(logs)
        return probabilities

    def matches_after(self, history: Array) -> list[Match]:
        """For each order, and every id as the word after these ids."""
        rows, contexts = np.full((self.order, self.lexicon.size), -1), np.full((self.order, 1), -1)
        rows[0], contexts[0] = np.arange(self.lexicon.size), 0
        for order, (context, _, found) in enumerate(self._followers(history), 1):
            rows[order, found.lookups], contexts[order] = found.rows, context
        return list(map(Match, contexts, rows))

    @cached_property
    def _unigram_probabilities(self) -> Array:
        return exp10(self.unigrams[:, 0])

    @cached_property
    def _layouts(self) -> Array:
        return _as_array([level.layout for level in self.levels])

    @cached_property
    def _shared_data(self) -> CheckedArray:
        """The levels of a stored index lie in one array, so that one kernel can walk them all."""
        return self.levels[0].data if self.levels else CheckedArray(np.empty(0, np.uint8))

    def _followers(self, history: Array) -> Iterator[tuple[int, float, Found]]:
        """For each known end of the history, from the shortest: its row, its backoff, and the
        n-grams that continue it, whose `lookups` are their last words."""
        recent = history[max(0, len(history) - len(self.levels)) :]
        ends = np.arange(len(recent))  # Where each known n-gram of the current order ends.
        rows, backoffs = recent.astype(np.int64), self.unigrams[recent, 1]
        words = np.arange(self.lexicon.size, dtype=np.int32)
        for level in self.levels:
            if not len(ends) or ends[-1] != len(recent) - 1:
                return
            found = level.find(np.full(len(words), rows[-1]), words)
            words = words.take(found.lookups)
            yield int(rows[-1]), float(backoffs[-1]), found._replace(lookups=words)
            lookups, rows, _, backoffs = level.find(rows[:-1], recent[ends[:-1] + 1])
            ends = ends[lookups] + 1


def index_arrays(
    lexicon: Lexicon, unigrams: Array, levels: Iterable[Level]
) -> Iterator[tuple[str, Array]]:
    """What is stored. `levels` may make each one only when it is asked for."""
    yield from ((f"token-{name}", array) for name, array in lexicon._asdict().items())
    yield "unigrams", unigrams
    yield "levels", np.empty(0, np.uint8)
    layouts = list[BitLayout]()
    for level in levels:
        layouts.append(level.layout.moved_to(layouts[-1].stop if layouts else 0))
        yield "levels", level.data.whole()
    yield "layouts", _as_array(layouts)


def _as_array(layouts: list[BitLayout]) -> Array:
    return np.array(layouts, np.int64).reshape(-1, len(BitLayout._fields))


@kernel
def _score(
    layouts: Array, data: Array, states: Array, block_bits: int, unigrams: Array, ids: Array
) -> tuple[Array, Array]:
    """Walks a window of positions at a time. `ends`, `rows` and `values` list the n-grams of the
    current order that were found: where each ends, its row, and its log and backoff."""
    logs, orders = np.empty(len(ids), np.float64), np.empty(len(ids), np.int8)
    size = LOOKUPS_AT_A_TIME + len(layouts) + 1
    ends, rows = np.empty(size, np.int64), np.empty(size, np.int64)
    hashes, values = np.empty(size, np.uint64), np.empty(size, np.uint64)
    backoffs = np.empty(size, np.float32)
    # A window starts early by the length of a context, and gets those first positions wrong. So go
    # from the last window to the first, and the next one puts them right.
    for stop in range(len(ids), 0, -LOOKUPS_AT_A_TIME):
        start = max(stop - LOOKUPS_AT_A_TIME - len(layouts), 0)
        count = stop - start
        for item in range(count):
            position = np.uint64(start + item)
            word = np.uint64(ids[position])
            logs[position], orders[position] = unigrams[word, 0], 1
            ends[item], rows[item], backoffs[item] = position, word, unigrams[word, 1]
        for level in range(len(layouts)):
            layout = _layout(layouts[level])
            count = _back_off(layout, data, ids[:stop], logs, ends, rows, backoffs[:count], hashes)
            look_up(layout, data, states, block_bits, hashes[:count], rows, values)
            found = np.uint64(0)
            for item in range(count):
                ends[found], rows[found], values[found] = ends[item], rows[item], values[item]
                found += np.uint64(rows[item] >= 0)
            count = int(np.int64(found))
            for item in range(count):
                position = np.uint64(ends[item])
                logs[position], orders[position] = log_of(values[item]), level + 2
                backoffs[item] = backoff_of(values[item])
    return logs, orders


@step
def _back_off(
    layout: BitLayout,
    data: Array,
    ids: Array,
    logs: Array,
    ends: Array,
    rows: Array,
    backoffs: Array,
    hashes: Array,
) -> int:
    """Charges each n-gram's backoff to the next position, as if the longer n-gram were missing.

    Then lists the longer n-grams that may exist, in `ends` and `hashes`, and returns how many.
    """
    count = np.uint64(0)
    ends[len(backoffs)] = -1  # So that the last n-gram has a next one to compare with.
    for item in range(len(backoffs)):
        position = ends[item] + 1
        if position < len(ids):
            word, has_suffix = ids[np.uint64(position)], ends[item + 1] == position
            logs[np.uint64(position)] += backoffs[item]
            ends[count], hashes[count] = position, will_look_up(layout, data, rows[item], word)
            count += np.uint64(has_suffix & (word != START))
    return int(np.int64(count))


@step
def _layout(row: Array) -> BitLayout:
    return BitLayout(row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7], row[8])
