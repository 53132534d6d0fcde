"""Indexing a dataset's n-grams: their probabilities at once, and their counts when first needed."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, contiguous, to_numpy
from gramloom.discounts import counts_of_counts, estimate_discounts
from gramloom.language.checked import CheckedArray
from gramloom.language.index import Index, index_arrays
from gramloom.language.index_files import Parts, Store, open_arrays
from gramloom.language.level import BitLayout, Entries, Level, LevelBuilder
from gramloom.progress import Progress
from gramloom.schemas import tables
from gramloom.schemas.errors import system_errors
from gramloom.storage.contexts import Contexts, read_ahead
from gramloom.storage.folders import Dataset
from gramloom.text.lexicon import Lexicon
from gramloom.threads import map_ahead


class IndexedCounts(NamedTuple):
    """The raw or the adjusted counts of one order. The unigrams' one context is row 0."""

    count: CheckedArray  # type: ignore[assignment]  # By the n-gram's row.
    total: CheckedArray  # By the context's row: the sum of the counts of its n-grams,
    followers: CheckedArray  # their number,
    discounted: CheckedArray  # and the sum of their discounts.
    discounts: CheckedArray  # Modified Kneser-Ney's, for a count of 0, 1, 2, and 3 or more.


class DatasetIndex:
    """A lookup raises `DamagedIndexError` if it meets damage. `thorough` mends all on opening."""

    def __init__(self, dataset: Dataset, *, thorough: bool = False) -> None:
        self.dataset, self._thorough = dataset, thorough
        self.fingerprint = dataset.manifest.fingerprint()
        parts = partial(_probabilities, dataset)
        self.index = open_arrays(Store.of_dataset(dataset), parts, Index.of, thorough=thorough)
        self._counts: dict[tuple[int, bool], IndexedCounts] = {}

    def counts(self, order: int, *, adjusted: bool) -> IndexedCounts:
        adjusted = adjusted and order < self.index.order  # At the top order they are the same.
        if (order, adjusted) not in self._counts:
            self._counts[order, adjusted] = self._open_counts(order, adjusted)
        return self._counts[order, adjusted]

    @system_errors()
    def _open_counts(self, order: int, adjusted: bool) -> IndexedCounts:
        name = f"{order}-gram-{'adjusted-' if adjusted else ''}counts"
        return open_arrays(
            Store.of_dataset(self.dataset, name),
            partial(_counts, self.dataset, self.index, order, adjusted),
            lambda arrays: IndexedCounts(**arrays),
            thorough=self._thorough,
        )


def _probabilities(dataset: Dataset) -> Parts:
    orders = range(1, dataset.manifest.settings.order + 1)
    sizes = [dataset.manifest.rows(tables.ngrams(order).name) for order in orders]
    lexicon = Lexicon.of(contiguous(dataset.head(tables.VOCABULARY, sizes[0])["token"]))
    words, unigrams = _Order(dataset, 1, None), np.zeros((sizes[0], 2), np.float32)
    for entries, as_contexts in words.entries():
        unigrams[entries.words] = np.stack([entries.logs, entries.backoffs], axis=1)
        words.rows[as_contexts] = entries.words
    yield from index_arrays(
        lexicon, unigrams, _levels(dataset, sizes, words.context_of_each_longer())
    )


def _levels(dataset: Dataset, sizes: list[int], contexts: Array) -> Iterator[Level]:
    """`contexts` has the row of each bigram's context."""
    with Progress("index", sum(sizes[1:]), "n-grams") as progress:
        for order in range(2, len(sizes) + 1):
            layout = BitLayout.of(
                sizes[order - 1], sizes[order - 2], sizes[0], is_top=order == len(sizes)
            )
            builder, stored = LevelBuilder(layout), _Order(dataset, order, contexts)
            for shard_contexts, words, _ in stored.read([]):
                builder.count(shard_contexts, words)
            for entries, as_contexts in stored.entries():
                stored.rows[as_contexts] = builder.place(entries)
                progress.advance(len(entries.words))
            yield builder.level()
            contexts = stored.context_of_each_longer()
            del builder, stored  # Before the next order's are made.


class _Order:
    """The tables of one order. They are sorted so that no context needs to be looked up.

    `contexts` has the row of each n-gram's context. The caller fills in `rows`: the index's row for
    each row of this order's table of contexts.
    """

    def __init__(self, dataset: Dataset, order: int, contexts: Array | None) -> None:
        self._dataset, self._order, self._contexts = dataset, order, contexts
        self._as_contexts = Contexts(dataset, order, ["log10_backoff", "continuations"])
        size = dataset.manifest.rows(tables.ngrams(order).name)
        self.rows = np.zeros(
            len(self._as_contexts.columns["continuations"]), np.min_scalar_type(size)
        )

    def read(self, columns: list[str]) -> Iterator[tuple[Array, Array, pa.Table]]:
        """For each shard: its n-grams' contexts, their last words, and these other columns."""
        last, start = tables.word_columns(self._order)[-1], 0
        for shard in read_ahead(self._dataset, tables.ngrams(self._order), [last, *columns]):
            contexts = np.zeros(len(shard), np.int64)
            if self._contexts is not None:
                contexts[:] = self._contexts[start : start + len(shard)]
            yield contexts, to_numpy(shard[last]), shard
            start += len(shard)

    def entries(self) -> Iterator[tuple[Entries, Array]]:
        """Each shard's n-grams, and their rows in the table of contexts."""
        for contexts, words, shard in self.read(["log10_probability"]):
            found = self._as_contexts.rows_of_next(words)
            backoffs = self._as_contexts.columns["log10_backoff"].take(found)
            yield Entries(contexts, words, to_numpy(shard["log10_probability"]), backoffs), found

    def context_of_each_longer(self) -> Array:
        return np.repeat(self.rows, self._as_contexts.columns["continuations"])


def _counts(dataset: Dataset, index: Index, order: int, adjusted: bool) -> Parts:
    manifest, column = dataset.manifest, "adjusted_count" if adjusted else "count"
    whole = np.uint32 if manifest.totals.tokens + manifest.totals.sentences < 2**32 else np.int64

    def locate(shard: pa.Table) -> tuple[Array, Array]:
        *words, counts = map(to_numpy, shard.columns)
        return index.rows(np.stack(words).T), counts

    count: Array = np.zeros(index.size(order), whole)
    shards = read_ahead(dataset, tables.ngrams(order), [*tables.word_columns(order), column])
    with Progress("index", len(count), "counts") as progress:
        for rows, counts in map_ahead(locate, shards):
            count[rows] = counts
            progress.advance(len(rows))
    yield "count", count

    if order == 1:  # `<s>` has a raw count, but never follows anything.
        count = np.delete(count, tables.START)
        contexts, size = np.zeros(len(count), np.int64), 1
    else:
        contexts, size = index.entries(order).contexts, index.size(order - 1)
    if adjusted:
        estimate = manifest.discounts[order - 1]
    else:
        estimate = estimate_discounts(order, counts_of_counts(count))
    discounts = np.array([0, *estimate.values])
    yield "discounts", discounts
    yield "total", np.bincount(contexts, count, size).astype(whole)
    yield "followers", np.bincount(contexts, count > 0, size).astype(np.uint32)
    taken = discounts.take(np.minimum(count, 3))
    yield "discounted", np.bincount(contexts, taken, size).astype(np.float32)
