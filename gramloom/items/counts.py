"""What a model of events keeps of its log: each item's popularity, and its commonest partners.

A pair of items is counted in two ways, and each again with older groups counting less:

|          | In baskets                       | In order                                  |
| `count`  | The baskets that have both       | 1 / distance, within five places each way |
| `weight` | 1 / (basket's size - 1) for each | The times that the partner came next      |

`count` is the usual baseline. An item's weights add up to about its number of events.
"""

import threading
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, Ragged, offsets_of, to_numpy, vector_column
from gramloom.schemas.tables import COOCCURRENCES, FIRST_WORD, IDS, POPULARITY, VECTOR
from gramloom.storage.folders import Model
from gramloom.storage.shards import read_shard

PARTNERS = 48
BY_COUNT = 10
"""An item's first partners are those with the greatest `count`, in that order."""
MEASURES = tuple(COOCCURRENCES.schema.names[1:])


class Popularity(NamedTuple):
    """By item. `recent_counts` has a column for each of several half-lives."""

    counts: Array
    recent_counts: Array
    log_group_size: Array  # The mean, over its events.

    @classmethod
    def of(cls, model: Model) -> "Popularity":
        rows = model.read(POPULARITY)
        recent = Ragged.of(rows["recent_counts"]).values.reshape(len(rows), -1)
        return cls(to_numpy(rows["count"]), recent, to_numpy(rows["log_group_size"]))

    def to_arrow(self) -> pa.Table:
        return POPULARITY.of(self.counts, vector_column(self.recent_counts), self.log_group_size)


class Partners(NamedTuple):
    """Of some items: `items` is [items, PARTNERS], ending in -1s, and `measures` has a third axis."""

    items: Array
    measures: Array

    @classmethod
    def none(cls, size: int) -> "Partners":
        items = np.full((size, PARTNERS), -1, np.int32)
        return cls(items, np.zeros((size, PARTNERS, len(MEASURES)), np.float32))

    @classmethod
    def of(cls, rows: pa.Table) -> "Partners":
        partners, (offsets, ids) = cls.none(len(rows)), Ragged.of(rows["partners"])
        filled = np.arange(PARTNERS) < np.diff(offsets)[:, None]
        partners.items[filled] = ids - FIRST_WORD
        for column, name in enumerate(MEASURES):
            partners.measures[..., column][filled] = Ragged.of(rows[name]).values
        return partners

    def to_arrow(self) -> pa.Table:
        filled = self.items >= 0
        offsets = offsets_of(filled.sum(axis=1))
        ids = Ragged(offsets, self.items[filled] + FIRST_WORD).to_arrow(IDS)
        columns = np.ascontiguousarray(self.measures[filled].T)
        return COOCCURRENCES.of(ids, *(Ragged(offsets, each).to_arrow(VECTOR) for each in columns))


PartnersOf = Callable[[Array], Partners]


def stored_partners(model: Model, shards_kept: int | None) -> PartnersOf:
    """Reads a shard when one of its items is asked for. With `shards_kept` None, reads all now."""
    shards = model.shards(COOCCURRENCES)
    starts = offsets_of(np.array([shard.rows for shard in shards]))
    read = lru_cache(shards_kept)(partial(read_shard, model.location))
    reading = threading.Lock()
    if shards_kept is None:
        for shard in shards:
            read(shard)

    def partners_of(items: Array) -> Partners:
        found, numbers = Partners.none(len(items)), starts.searchsorted(items, "right") - 1
        for number in np.unique(numbers):
            here = numbers == number
            with reading:  # Or two threads would each decode the same shard.
                rows = read(shards[number])
            part = Partners.of(rows.take(items[here] - starts[number]))
            found.items[here], found.measures[here] = part
        return found

    return partners_of
