"""One partition's events, and the groups that they make once they are sorted."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array, to_numpy
from gramloom.pipelines.events.store import group_hashes
from gramloom.pipelines.events.times import NANOSECONDS
from gramloom.pipelines.exchange import ArrowRows
from gramloom.schemas.manifest import Dropped
from gramloom.text.tokens import Tokens


class Events(ArrowRows):
    """Events as they are shuffled."""

    schema = pa.schema(
        {
            "group": pa.string(),
            "item": pa.string(),
            "time": pa.int64(),
            "position": pa.int64(),
            "partition": pa.int32(),
        }
    )

    def keys(self, count: int) -> Array:
        return to_numpy(self.rows["partition"])


class NamedGroups(NamedTuple):
    """Group `i` is text `i` of `items`. A session has the name of the group that it was cut from."""

    names: pa.Array
    first_times: Array
    last_times: Array
    items: Tokens

    @classmethod
    def of(cls, events: Events, gap_seconds: int | None) -> "NamedGroups":
        """In the order of the sort: by hash, and by name where two have one hash."""
        names, items = (events.rows[name].dictionary_encode() for name in ("group", "item"))
        by_name = pa.table({"hash": group_hashes(names.dictionary), "name": names.dictionary})
        sorted_names = pc.sort_indices(by_name, [("hash", "ascending"), ("name", "ascending")])
        ranks = np.empty(len(by_name), np.min_scalar_type(len(by_name)))
        ranks[to_numpy(sorted_names)] = np.arange(len(by_name))
        ranks, times = ranks[to_numpy(names.indices)], to_numpy(events.rows["time"])
        order = np.lexsort((to_numpy(events.rows["position"]), times, ranks))
        ranks, times = ranks[order], times[order]

        ends = ranks[1:] != ranks[:-1]
        if gap_seconds:
            ends |= is_pause(times[:-1], times[1:], gap_seconds)
        offsets = np.concatenate([[0], np.flatnonzero(ends) + 1, [len(order)]])
        ids = to_numpy(items.indices)[order]
        return cls(
            events.rows["group"].take(order[offsets[:-1]]),
            times[offsets[:-1]],
            times[offsets[1:] - 1],
            Tokens(items.dictionary, ids, offsets, offsets, Dropped()),
        )

    @property
    def sizes(self) -> Array:
        return np.diff(self.items.offsets)

    def between(self, start: int, stop: int) -> "NamedGroups":
        offsets = self.items.offsets[start : stop + 1]
        ids, offsets = self.items.ids[offsets[0] : offsets[-1]], offsets - offsets[0]
        items = Tokens(self.items.dictionary, ids, offsets, offsets, Dropped())
        times = self.first_times[start:stop], self.last_times[start:stop]
        return NamedGroups(self.names[start:stop], *times, items)

    def session_ids(self) -> pa.Array:
        """`name@time`, to the second of the first event. The gap is never shorter than a second."""
        seconds = pa.array(self.first_times // NANOSECONDS["s"]).view(pa.timestamp("s"))
        starts = pc.replace_substring(seconds.cast(pa.string()), " ", "T")
        return pc.binary_join_element_wise(self.names, starts, "@")


def is_pause(earlier: Array, later: Array, gap_seconds: int) -> Array:
    """Unsigned, since nanoseconds that lie three centuries apart overflow a signed difference."""
    pauses: Array = (later - earlier).view(np.uint64) > gap_seconds * NANOSECONDS["s"]
    return pauses


def without_unused_items(tokens: Tokens) -> Tokens:
    is_used = np.bincount(tokens.ids, minlength=len(tokens.dictionary)) > 0
    if is_used.all():
        return tokens
    renumbered = (np.cumsum(is_used) - 1).astype(np.int32)
    return replace(tokens, dictionary=tokens.dictionary.filter(is_used), ids=renumbered[tokens.ids])
