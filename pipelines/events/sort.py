"""The sort of all events, which leaves blocks of groups.

Where a border runs through a group, the part on each side is a block of its own, a piece. Once all
are known, pieces in order are linked as those of a giant line are, and a basket's are merged.
"""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import offsets_of, to_numpy
from gramloom.pipelines.blocks import (
    Blocks,
    Origin,
    TokenizedBlock,
    load_tokens,
    save_groups,
    save_tokens,
    summarize,
)
from gramloom.pipelines.context import reconcile
from gramloom.pipelines.events.baskets import as_baskets, distinct_items
from gramloom.pipelines.events.groups import Events, NamedGroups, is_pause, without_unused_items
from gramloom.pipelines.events.partitions import (
    PlacedBatch,
    PlanSort,
    SortPlan,
    load_plan,
    partition_size,
)
from gramloom.pipelines.events.store import group_hashes, load_events, partition_events
from gramloom.pipelines.exchange import ShuffleStage
from gramloom.schemas.errors import InputError
from gramloom.schemas.manifest import Dropped, EventTotals
from gramloom.text.tokens import Tokens

log = logging.getLogger(__name__)

# One id with this share of this many events is more likely a robot, or a word for "none".
_SUSPECT_SHARE, _SUSPECT_EVENTS = 0.1, 10_000


class _Piece(NamedTuple):
    """The one group of a block that lies at a border, and may go on beyond it."""

    name: str
    first_time: int
    last_time: int
    events: int


class _Partition(NamedTuple):
    blocks: list[tuple[TokenizedBlock, _Piece | None]]
    events: int
    largest_ids: dict[str, int]  # The events of the largest id, and of those at the two ends.


class GroupedEvents(Blocks):
    totals: EventTotals
    dropped: Dropped  # Before grouping. Each block knows what it dropped itself.


@dataclass(frozen=True)
class GroupEvents(ShuffleStage[list[PlacedBatch], Events, _Partition, GroupedEvents]):
    sort: PlanSort
    title = "group events"
    outcome_type = GroupedEvents
    rows_type = Events

    def plan_shuffle(self) -> tuple[Sequence[list[PlacedBatch]], int]:
        senders: dict[int, list[PlacedBatch]] = {}
        size = partition_events(self.context.settings)
        for placed in self.sort.placed_batches():
            if placed.batch.events:
                senders.setdefault(placed.events_before // size, []).append(placed)
        _, borders = load_plan(self.sort)
        return list(senders.values()), len(borders.hashes) + 1

    def task_size(self) -> int:
        return partition_size(self.context.settings)

    def send(self, item: list[PlacedBatch]) -> Events:
        return Events.merged([self._events_of(placed) for placed in item])

    def _events_of(self, placed: PlacedBatch) -> Events:
        clock, borders = load_plan(self.sort)
        group, item, time, position = load_events(self.context, placed.batch).values()
        keys = placed.keys(group_hashes(group), to_numpy(time), to_numpy(position), clock)
        partitions = keys.partitions(borders).astype(np.int32)
        return Events.of(group, item, keys.times, keys.positions, partitions)

    def divide(self, rows: Events, starts: range, keys: int) -> list[Events]:
        return rows.divide(starts, keys)

    def receive(self, key: int, rows: Events, keys: int) -> _Partition:
        groups = NamedGroups.of(rows, self.context.settings.session_gap_seconds)
        count, borders = len(groups.names), load_plan(self.sort)[1].hashes
        first, last = group_hashes(groups.names.take([0, count - 1]))
        at_borders = set()
        if key > 0 and borders[key - 1] == first:
            at_borders.add(0)
        if key < len(borders) and borders[key] == last:
            at_borders.add(count - 1)
        blocks: list[tuple[TokenizedBlock, _Piece | None]] = []
        for start, stop in pairwise(sorted({0, count, *at_borders, *(n + 1 for n in at_borders)})):
            store = self._store_piece if start in at_borders else self._store_whole
            blocks.append(store(f"{key}-{start}", groups.between(start, stop)))
        return _Partition(blocks, rows.size, _largest_ids(groups))

    def _store_whole(self, name: str, groups: NamedGroups) -> tuple[TokenizedBlock, None]:
        if self.context.settings.baskets:
            groups = groups._replace(items=as_baskets(groups.items, group_hashes(groups.names)))
        return self._store(name, groups), None

    def _store_piece(self, name: str, group: NamedGroups) -> tuple[TokenizedBlock, _Piece]:
        times = int(group.first_times[0]), int(group.last_times[0])
        piece = _Piece(group.names[0].as_py(), *times, int(group.sizes[0]))
        if self.context.settings.baskets:
            group = group._replace(items=distinct_items(group.items, group_hashes(group.names)))
        return self._store(name, group, is_piece=True), piece

    def _store(self, name: str, groups: NamedGroups, *, is_piece: bool = False) -> TokenizedBlock:
        context, path = self.context, self.scratch_path(name)
        items = without_unused_items(groups.items)
        ids = groups.session_ids() if context.settings.session_gap else groups.names
        save_tokens(context, path, items)
        save_groups(context, path, ids, groups.last_times)
        origin = Origin(dropped=items.dropped, continues=is_piece, open_ended=is_piece)
        return summarize(context, origin, path, items)

    def conclude(self, results: list[_Partition]) -> GroupedEvents:
        plan = self.sort.outcome()
        reconcile("events grouped", plan.events, sum(result.events for result in results))
        blocks: list[TokenizedBlock] = []
        parts = [part for result in results for part in result.blocks]
        start = 0
        for stop in range(1, len(parts) + 1):
            if stop == len(parts) or not self._goes_on(parts[stop - 1][1], parts[stop][1]):
                blocks += self._joined(start, parts[start:stop])
                start = stop
        if all(block.tokens == block.texts and not block.tail for block in blocks):
            raise _nothing_in_common(self.context.settings.session_gap)
        return GroupedEvents(blocks=blocks, totals=_totals(plan, results), dropped=plan.dropped)

    def _goes_on(self, earlier: _Piece | None, later: _Piece | None) -> bool:
        if not earlier or not later or earlier.name != later.name:
            return False
        gap = self.context.settings.session_gap_seconds
        times = np.array([earlier.last_time]), np.array([later.first_time])
        return not (gap and is_pause(*times, gap)[0])

    def _joined(
        self, number: int, parts: list[tuple[TokenizedBlock, _Piece | None]]
    ) -> list[TokenizedBlock]:
        """The blocks of one group's pieces, or the one block of whole groups."""
        blocks, pieces = [block for block, _ in parts], [piece for _, piece in parts if piece]
        if not pieces:
            return blocks
        whole = pieces[0]._replace(
            last_time=pieces[-1].last_time, events=sum(piece.events for piece in pieces)
        )
        if self.context.settings.baskets:
            return [self._merged(f"merged-{number}", blocks, whole)]
        blocks[0] = blocks[0].model_copy(update={"head": None, "last_time": whole.last_time})
        blocks[-1] = blocks[-1].model_copy(update={"tail": None})
        return blocks

    def _merged(self, name: str, pieces: list[TokenizedBlock], whole: _Piece) -> TokenizedBlock:
        """A piece of a basket has each item once, so its dictionary is all that it holds."""
        dictionaries = [load_tokens(self.context, piece.path).dictionary for piece in pieces]
        encoded = pa.concat_arrays(dictionaries).dictionary_encode()
        offsets = offsets_of(np.array([len(encoded)]))
        items = Tokens(encoded.dictionary, to_numpy(encoded.indices), offsets, offsets, Dropped())
        names = pa.array([whole.name])
        basket = as_baskets(items, group_hashes(names), np.array([whole.events]))
        times = np.array([whole.first_time]), np.array([whole.last_time])
        return self._store(name, NamedGroups(names, *times, basket))


def _totals(plan: SortPlan, partitions: list[_Partition]) -> EventTotals:
    sizes = Counter[str]()
    for partition in partitions:
        sizes.update(partition.largest_ids)
    largest = min(sizes, key=lambda name: (-sizes[name], name))
    if sizes[largest] > max(_SUSPECT_SHARE * plan.events, _SUSPECT_EVENTS):
        log.warning(
            "the group %.60r has %.0f%% of the events; if it is a robot, or stands for a missing "
            "id, leave its rows out",
            largest,
            100 * sizes[largest] / plan.events,
        )
    return EventTotals(
        events=plan.events,
        largest_group=sizes[largest],
        largest_group_id=largest,
        first_time=plan.first_time,
        last_time=plan.last_time,
    )


def _largest_ids(groups: NamedGroups) -> dict[str, int]:
    names = groups.names.dictionary_encode()
    sizes = np.bincount(to_numpy(names.indices), groups.sizes).astype(np.int64)
    largest = np.flatnonzero(sizes == sizes.max())
    first_by_name = largest[pc.sort_indices(names.dictionary.take(largest))[0].as_py()]
    return {names.dictionary[n].as_py(): int(sizes[n]) for n in (0, first_by_name, len(sizes) - 1)}


def _nothing_in_common(gap: str | None) -> InputError:
    hint = "check --group-field and --session-gap" if gap else "check --group-field"
    return InputError(f"no group has two items, so there is nothing to learn; {hint}")
