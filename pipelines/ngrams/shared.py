"""Adding up the counts under the contexts that partitions share, the unigrams' included.

Backing off never changes the word that an n-gram predicts. So the first shuffle is by that word, and
each key works through all the orders alone, however common a context is. The second is by context,
and stores each one where its partitions will look for it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gramloom.arrays import Array
from gramloom.discounts import counts_of_counts
from gramloom.pipelines import scratch
from gramloom.pipelines.context import reconcile
from gramloom.pipelines.exchange import ShuffleStage, group_by_key, keys_for
from gramloom.pipelines.ngrams.count import Counted, CountNgrams, CountsOutcome, add_up
from gramloom.pipelines.ngrams.partitions import partition_size
from gramloom.pipelines.ngrams.word_arrays import Counts, Levels, back_off
from gramloom.pipelines.stages import Outcome
from gramloom.storage.locations import Location

_HASH_MULTIPLIER = np.uint32(0x9E3779B1)


@dataclass(frozen=True)
class CountShared(ShuffleStage[int, Levels, Counted, CountsOutcome]):
    """Its outcome has the counts of counts of the whole corpus."""

    partitions: CountNgrams
    title = "count shared contexts"
    outcome_type = CountsOutcome
    rows_type = Levels

    def plan_shuffle(self) -> tuple[Sequence[int], int]:
        partitions = self.partitions.outcome()
        return partitions.keys, keys_for(partitions.rows_left, partition_size(self.context))

    def send(self, item: int) -> Levels:
        return self.partitions.partial_counts(item)

    def divide(self, rows: Levels, starts: range, keys: int) -> list[Levels]:
        return _divide(rows, starts, lambda words: words[-1] % keys)

    def receive(self, key: int, rows: Levels, keys: int) -> Counted:
        top = self.context.settings.order
        levels, level = {}, Counts.empty(top + 1)
        for order in range(top, 0, -1):
            level = levels[order] = back_off(level, rows.by_order[order])
        unigrams, shared = levels.pop(1), Levels(levels)
        scratch.save(self.folder / f"{key}.unigrams", *unigrams.pack())
        scratch.save(self.folder / f"{key}.shared", *shared.pack())
        tallied = {order: counts_of_counts(level.adjusted) for order, level in levels.items()}
        return Counted(key, tallied, int(unigrams.raw.sum()), shared.size)

    def conclude(self, results: list[Counted]) -> CountsOutcome:
        self.partitions.require_every_record(results)
        return add_up(results, [self.partitions.outcome().counts_of_counts])

    def unigrams(self) -> Iterator[Counts]:
        """Each word is in one part."""
        for key in self.outcome().keys:
            yield Counts.unpack(scratch.load(self.folder / f"{key}.unigrams"))


@dataclass(frozen=True)
class StoreShared(ShuffleStage[int, Levels, int, Outcome]):
    counts: CountShared
    title = "store shared contexts"
    rows_type = Levels

    def plan_shuffle(self) -> tuple[Sequence[int], int]:
        counts = self.counts.outcome()
        return counts.keys, keys_for(counts.rows_left, partition_size(self.context))

    def send(self, item: int) -> Levels:
        return Levels.unpack(scratch.load(self.counts.folder / f"{item}.shared"))

    def divide(self, rows: Levels, starts: range, keys: int) -> list[Levels]:
        return _divide(rows, starts, lambda words: _hash(words[:-1]) % keys)

    def receive(self, key: int, rows: Levels, keys: int) -> int:
        for level in rows.by_order.values():
            contexts = level.words[:-1]
            changes = np.flatnonzero((contexts[:, 1:] != contexts[:, :-1]).any(axis=0)) + 1
            for start, stop in pairwise([0, *changes.tolist(), level.size] if level.size else []):
                file = self._file(contexts[:, start].tolist())
                scratch.save(file, *level.part(start, stop).pack())
        return rows.size

    def conclude(self, results: list[int]) -> Outcome:
        reconcile("shared n-grams stored", self.counts.outcome().rows_left, sum(results))
        return Outcome()

    def under(self, context: Sequence[int]) -> Counts:
        """The whole counts under a context that a border runs through."""
        return Counts.unpack(scratch.load(self._file(context)))

    def _file(self, context: Sequence[int]) -> Location:
        return self.folder / "-".join(map(str, context))


def _divide(rows: Levels, starts: range, key_of: Callable[[Array], Array]) -> list[Levels]:
    if len(starts) == 1:
        return [rows]
    by_level = []
    for level in rows.by_order.values():
        order, bounds = group_by_key(key_of(level.words), starts)
        grouped = level.take(order)
        by_level.append([grouped.part(start, stop) for start, stop in pairwise(bounds)])
    return [Levels.of(levels) for levels in zip(*by_level, strict=True)]


def _hash(words: Array) -> Array:
    """Of each column."""
    hashes = np.zeros(words.shape[1], np.uint32)
    for row in words:
        hashes = (hashes + row.astype(np.uint32)) * _HASH_MULTIPLIER
    return hashes >> 8
