"""Choosing the most recent groups, on which a model of events is judged.

They stay in every other table, and the `held-out` table is a copy of their sequences. Only their
times and sizes decide, never their items, so what is held out is as hard to predict as tomorrow is.
"""

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, Ragged, to_numpy
from gramloom.pipelines.context import Context
from gramloom.pipelines.layout import PlacedBlock
from gramloom.schemas.manifest import Shard, Totals
from gramloom.schemas.tables import HELD_OUT
from gramloom.storage.shards import write_table

_ONE_IN, _MOST_EVENTS, _FEWEST_GROUPS = 10, 200_000, 100
_LARGEST_GROUP, _LARGEST_SHARE = 5_000, 0.05  # One robot must not be the whole test.
# Groups are spread by a hash, so each block has nearly its share of the recent ones.
_SPARE_SHARES = 4


def recent_candidates(
    context: Context, totals: Totals, placed: PlacedBlock, groups: pa.Table, sequences: pa.Table
) -> pa.Table | None:
    """The rows of one block's `sequences` that may be among the latest, each with its `time`."""
    block = placed.block
    if totals.documents < _FEWEST_GROUPS or block.head or block.tail:
        return None
    times = to_numpy(groups["time"])[to_numpy(sequences["document"]) - placed.first_document]
    rows = sequences.append_column("time", pa.array(times))
    largest = min(_LARGEST_GROUP, _LARGEST_SHARE * totals.tokens)
    rows = rows.filter((_sizes(rows) <= largest) & (to_numpy(rows["offset"]) == 0))
    if context.settings.item_field:
        share = _SPARE_SHARES * _MOST_EVENTS * block.tokens // totals.tokens
        return _latest(rows, len(rows), share + _LARGEST_GROUP)
    first = totals.documents - min(totals.documents // _ONE_IN, _MOST_EVENTS)
    return rows.filter(to_numpy(rows["document"]) >= first)


def write_recent(context: Context, totals: Totals, candidates: list[pa.Table]) -> list[Shard]:
    if not candidates:
        return []
    rows = _latest(pa.concat_tables(candidates), totals.documents // _ONE_IN, _MOST_EVENTS)
    return write_table(context.tables, HELD_OUT, rows.drop_columns("time").combine_chunks())


def _latest(rows: pa.Table, most_groups: int, most_events: int) -> pa.Table:
    """In the order that they had. Among equal times, that order is a hash's."""
    latest = np.argsort(to_numpy(rows["time"]), kind="stable")[::-1][:most_groups]
    return rows.take(np.sort(latest[np.cumsum(_sizes(rows)[latest]) <= most_events]))


def _sizes(rows: pa.Table) -> Array:
    return np.diff(Ragged.of(rows["tokens"]).offsets)
