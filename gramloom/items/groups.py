"""A dataset's groups of events in memory, oldest first."""

from typing import NamedTuple

import numpy as np

from gramloom.arrays import Array, Ragged, offsets_of, ranges, to_numpy
from gramloom.schemas.tables import FIRST_WORD, GROUPS, SEQUENCES
from gramloom.storage.folders import Dataset

MOST_EVENTS = 100_000_000
"""Of a longer log, only about this many of the latest events are counted. They take 3 GB."""


class Pairs(NamedTuple):
    """Each item of some groups with the next, unless that is the same item again."""

    group: Array
    item: Array
    next: Array

    def filter(self, keep: Array) -> "Pairs":
        return Pairs(*(column[keep] for column in self))


class Groups(NamedTuple):
    """An item is a row of a model's `embeddings`, or -1 if it has none."""

    documents: Array
    items: Ragged

    @classmethod
    def of(cls, dataset: Dataset, rows: Array) -> "Groups":
        """`rows[i]` is the item that the dataset's id `FIRST_WORD + i` stands for."""
        totals = dataset.manifest.totals
        order = to_numpy(dataset.read(GROUPS, ["time"])["time"]).argsort(kind="stable")
        order = order[-max(1, len(order) * MOST_EVENTS // totals.tokens) :]
        is_wanted = np.zeros(totals.documents, bool)
        is_wanted[order] = True
        by_id = np.pad(rows.astype(np.int32), (FIRST_WORD, 1), constant_values=-1)
        sizes, parts = np.zeros(totals.documents, np.int64), []
        for shard in dataset.stream(SEQUENCES, ["document", "tokens"]):
            shard = shard.filter(is_wanted[to_numpy(shard["document"])])
            offsets, ids = Ragged.of(shard["tokens"])
            np.add.at(sizes, to_numpy(shard["document"]), np.diff(offsets))  # A long group is cut.
            parts.append(by_id.take(ids, mode="clip"))
        stored = Ragged(offsets_of(sizes), np.concatenate(parts))
        return cls(np.arange(totals.documents), stored).take(order)

    def take(self, groups: Array) -> "Groups":
        offsets, values = self.items
        sizes = np.diff(offsets)[groups]
        items = Ragged(offsets_of(sizes), values[ranges(offsets[groups], sizes)])
        return Groups(self.documents[groups], items)

    def among(self, documents: Array) -> "Groups":
        return self.take(np.flatnonzero(np.isin(self.documents, documents)))

    def keeping(self, items: Array) -> "Groups":
        """With -1 in the place of each item that `items` does not mark."""
        offsets, values = self.items
        return Groups(self.documents, Ragged(offsets, np.where(items[values], values, -1)))

    def group_of_each_event(self) -> Array:
        sizes = np.diff(self.items.offsets)
        return np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)

    def has_a_pair(self) -> bool:
        """Whether any group has two events of known items."""
        known = offsets_of(self.items.values >= 0)[self.items.offsets]
        return bool((np.diff(known) > 1).any())

    def pairs(self) -> Pairs:
        group, items = self.group_of_each_event(), self.items.values
        differ = (items[:-1] != items[1:]) | (items[1:] < 0)
        first = np.flatnonzero((group[:-1] == group[1:]) & differ)
        return Pairs(group[first], items[first], items[first + 1])
