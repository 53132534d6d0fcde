"""A mix of backoff models as one backoff model, as SRILM's `ngram -mix-lm` makes it.

It has every n-gram that any part has, with exactly the mix's probability. Other words back off, with
a weight that makes the context sum to 1. With sums over the words w that follow h, and h' for h
without its farthest word:

    backoff(h) = (1 - sum p(w | h)) / (1 - sum p(w | h'))
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gramloom.arrays import Array
from gramloom.language.index import Index
from gramloom.language.level import BitLayout, Entries, LevelBuilder
from gramloom.language.logs import exp10, log10
from gramloom.language.mixture import MixedModel
from gramloom.progress import Progress
from gramloom.schemas.tables import END, START

_LEAST_MASS = 1e-6  # Probabilities are known to about this, so less than this may be rounding.
_LINES_AT_A_TIME = 1 << 17


class MergedModel:
    """The n-grams of each order are sorted by their words. A context is a row one order down."""

    def __init__(self, mix: MixedModel, indexes: Sequence[Index]) -> None:
        """`indexes` are those of the mix's parts."""
        self._weights, self._size = mix.weights, mix.lexicon.size
        self._parts = [
            _Part(index, own_ids, shares, mix.lexicon.ids(index.lexicon.tokens))
            for index, own_ids, shares in zip(indexes, mix.own_ids, mix.shares, strict=True)
        ]
        self.orders = [self._unigrams()]
        # For each n-gram of the top order so far: the row of that n-gram without its first word.
        self._suffixes = self.orders[0].contexts
        top = max(index.order for index in indexes)
        with Progress("mix", top - 1, "orders") as progress:
            while len(self.orders) < top:
                self._add_order()
                progress.advance()

    def lines(self, order: int) -> Iterator[tuple[Array, Array, Array]]:
        """The words, logs and backoffs of this order, a part at a time. The top one has no backoffs."""
        _, _, logs, backoffs = self.orders[order - 1]
        for start in range(0, len(logs), _LINES_AT_A_TIME):
            part = slice(start, min(start + _LINES_AT_A_TIME, len(logs)))
            rows = np.arange(part.start, part.stop)
            words = np.empty((len(rows), order), np.int32)
            for column in reversed(range(order)):
                words[:, column] = self.orders[column].words.take(rows)
                rows = self.orders[column].contexts.take(rows)
            yield words, logs[part], backoffs[part] if order < len(self.orders) else backoffs[:0]

    def _unigrams(self) -> Entries:
        probabilities = self._mixed()
        probabilities[START] = 0
        words = np.arange(self._size, dtype=np.int32)
        return _entries(np.zeros(self._size, np.int64), words, probabilities / probabilities.sum())

    def _add_order(self) -> None:
        shorter, order = self.orders[-1], len(self.orders) + 1
        is_open = shorter.words != END
        own_keys = [part.keys(order, is_open, self._size) for part in self._parts]
        keys, rows = np.unique(
            np.concatenate([each.keys for each in own_keys]), return_inverse=True
        )
        contexts, words = keys // self._size, (keys % self._size).astype(np.int32)
        self._suffixes = self._rows(shorter, self._suffixes.take(contexts), words)
        bounds = np.cumsum([len(each.keys) for each in own_keys])[:-1]
        for part, own, merged in zip(self._parts, own_keys, np.split(rows, bounds), strict=True):
            part.advance(order, own.rows, merged, contexts, words, self._suffixes)

        probabilities, size = self._mixed(), len(shorter.words)
        listed = np.bincount(contexts, probabilities, size)
        room = 1 - np.bincount(contexts, exp10(shorter.logs.take(self._suffixes)), size)
        # Where no word is left to back off to, or no probability for one, the listed ones are scaled.
        has_room = room > _LEAST_MASS
        backoffs = np.where(
            has_room, np.maximum(1 - listed, _LEAST_MASS) / np.where(has_room, room, 1), 1
        )
        scales = (1 - backoffs * np.maximum(room, 0)) / np.where(listed > 0, listed, 1)
        shorter.backoffs[:] = np.log10(backoffs)
        self.orders.append(_entries(contexts, words, probabilities * scales.take(contexts)))

    def _mixed(self) -> Array:
        terms = (
            weight * exp10(part.logs)
            for weight, part in zip(self._weights, self._parts, strict=True)
        )
        return sum(terms, np.zeros(1))

    def _rows(self, among: Entries, contexts: Array, words: Array) -> Array:
        """The rows of n-grams that are all there. Hashing is several times faster than a search."""
        layout = BitLayout.of(
            len(among.words), int(among.contexts.max(initial=0)), self._size, is_top=True
        )
        builder, rows = LevelBuilder(layout), np.empty(len(among.words), np.int64)
        builder.count(among.contexts, among.words)
        rows[builder.place(among)] = np.arange(len(rows))
        return rows.take(builder.level().find(contexts, words).rows)


class _Keys(NamedTuple):
    rows: Array  # In a part's own level.
    keys: Array  # The merged row of the context, times the number of words, plus the word.


class _Part:
    """One model, and what it says of each merged n-gram of the top order so far."""

    def __init__(self, index: Index, own_ids: Array, shares: Array, merged_ids: Array) -> None:
        self._index, self._own_ids, self._merged_ids = index, own_ids, merged_ids
        self._has_word = shares > 0
        self._merged_rows = merged_ids.astype(np.int64)  # By its own row. -1 if it was left out.
        # By the merged row: its own row or -1, the log probability, and the log backoff.
        self._own_rows = own_ids.astype(np.int64)
        self.logs = np.where(self._has_word, index.unigrams[own_ids, 0], np.float32(-np.inf))
        self._backoffs = index.unigrams[own_ids, 1]

    def keys(self, order: int, is_open: Array, words: int) -> _Keys:
        """Its n-grams of the next order, less those with a marker where no sentence has one."""
        if order > self._index.order:
            return _Keys(np.empty(0, np.int64), np.empty(0, np.int64))
        own = self._index.entries(order)
        contexts = self._merged_rows.take(own.contexts)
        (rows,) = np.nonzero((contexts >= 0) & (own.words != START))
        rows = rows[is_open.take(contexts.take(rows))]
        return _Keys(
            rows, contexts.take(rows) * words + self._merged_ids.take(own.words.take(rows))
        )

    def advance(
        self,
        order: int,
        own_rows: Array,
        merged_rows: Array,
        contexts: Array,
        words: Array,
        suffixes: Array,
    ) -> None:
        """Goes on to the next order, whose merged n-grams have these contexts, words and suffixes."""
        self.logs = self.logs.take(suffixes)
        if order > self._index.order:
            return
        self.logs += self._backoffs.take(contexts)
        self._merged_rows = np.full(self._index.size(order), -1)
        self._merged_rows[own_rows] = merged_rows
        own_contexts = self._own_rows.take(contexts)
        (known,) = np.nonzero(own_contexts >= 0)
        found = self._index.levels[order - 2].find(
            own_contexts.take(known), self._own_ids.take(words.take(known))
        )
        rows = known.take(found.lookups)
        self.logs[rows] = np.where(self._has_word.take(words.take(rows)), found.logs, -np.inf)
        self._own_rows, self._backoffs = np.full(len(words), -1), np.zeros(len(words), np.float32)
        self._own_rows[rows], self._backoffs[rows] = found.rows, found.backoffs


def _entries(contexts: Array, words: Array, probabilities: Array) -> Entries:
    """ARPA files have -99 for a probability of 0."""
    logs = np.maximum(log10(probabilities), -99).astype(np.float32)
    return Entries(contexts, words, logs, np.zeros_like(logs))
