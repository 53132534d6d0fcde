"""Planning the sort of all events by their group's hash, their time and their position in the input.

Equal ranges of hashes make equal partitions, unless one group is huge. A sample of the events finds
such a group, and gives further borders inside it, so that no task holds more than its share.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gramloom.arrays import Array, ranges, to_numpy
from gramloom.pipelines import scratch
from gramloom.pipelines.context import once_per_process
from gramloom.pipelines.events.store import (
    SAMPLES_PER_PARTITION,
    EventBatch,
    StoreEvents,
    partition_events,
)
from gramloom.pipelines.events.times import Clock, choose_clock
from gramloom.pipelines.exchange import rounds_for
from gramloom.pipelines.rejected import first_lines, total_dropped, write_rejected
from gramloom.pipelines.stages import Outcome, Stage
from gramloom.schemas.errors import InputError
from gramloom.schemas.manifest import Dropped
from gramloom.schemas.settings import PrepareSettings

log = logging.getLogger(__name__)

_EARLIEST = np.iinfo(np.int64).min
_TEXT_PER_EVENT = 16  # Bytes of text that cost as much to shuffle.
_FEWEST_STORED_BYTES = 4  # Of an event in a well-compressed Parquet file.


def partition_size(settings: PrepareSettings) -> int:
    """A partition's work, in bytes of text."""
    return partition_events(settings) * _TEXT_PER_EVENT


def rounds_for_events(input_size: int, settings: PrepareSettings) -> int:
    """The graph is built before the events are counted, so it allows for the most that there may be."""
    partitions = input_size // _FEWEST_STORED_BYTES // partition_events(settings)
    return rounds_for(partitions, partition_size(settings))


class SortKeys(NamedTuple):
    """A column for each part of the key."""

    hashes: Array
    times: Array
    positions: Array

    def take(self, rows: Array) -> "SortKeys":
        return SortKeys(*(column[rows] for column in self))

    def sorted(self) -> "SortKeys":
        return self.take(np.lexsort(self[::-1]))

    def partitions(self, borders: "SortKeys") -> Array:
        """How many of the sorted `borders` are at or below each key."""
        low, high = (borders.hashes.searchsorted(self.hashes, side) for side in ("left", "right"))
        while len(rows := np.flatnonzero(low < high)):  # A search among the borders inside a group.
            middle = (low[rows] + high[rows]) // 2
            times, border_times = self.times[rows], borders.times[middle]
            is_past = np.where(
                times == border_times,
                self.positions[rows] >= borders.positions[middle],
                times > border_times,
            )
            low[rows[is_past]], high[rows[~is_past]] = middle[is_past] + 1, middle[~is_past]
        partitions: Array = low
        return partitions


class PlacedBatch(NamedTuple):
    batch: EventBatch
    events_before: int

    def keys(self, hashes: Array, times: Array, positions: Array, clock: Clock) -> SortKeys:
        """Some of the batch's events, in the terms of the whole input."""
        if not self.batch.is_in_order:
            return SortKeys(hashes, clock.ticks(times), positions)
        positions = positions + self.events_before
        return SortKeys(hashes, clock.ticks(times) if self.batch.times else positions, positions)


class SortPlan(Outcome):
    clock: Clock
    dropped: Dropped
    events: int
    first_time: str | None = None
    last_time: str | None = None


@dataclass(frozen=True)
class PlanSort(Stage[SortPlan]):
    """Also refuses bad input, and writes the `rejected` table."""

    batches: StoreEvents
    title = "plan groups"
    outcome_type = SortPlan

    def placed_batches(self) -> list[PlacedBatch]:
        placed, events = [], 0
        for batch in self.batches.outcome().blocks:
            placed.append(PlacedBatch(batch, events))
            events += batch.events
        return placed

    def conclude(self, results: list[Any]) -> SortPlan:
        context, placed = self.context, self.placed_batches()
        origins = [each.batch.origin for each in placed]
        dropped = total_dropped(context, origins)
        events = sum(each.batch.events for each in placed)
        _report_incomplete(events, dropped, context.settings)
        time_ranges = [each.batch.times for each in placed if each.batch.times]
        clock = choose_clock(time_ranges, context.settings) if time_ranges else Clock()
        ranges_of_hashes = -(-events // partition_events(context.settings))
        borders = choose_borders(_sample(placed, clock), ranges_of_hashes)
        scratch.save_arrays(self.folder / "borders", borders._asdict())
        lines = zip(origins, first_lines(origins), strict=True)
        return SortPlan(
            shards=[
                write_rejected(context, origin, line, number)
                for number, (origin, line) in enumerate(lines)
                if origin.first_bad
            ],
            clock=clock,
            dropped=dropped,
            events=events,
            first_time=clock.shown(min((each.least for each in time_ranges), default=0)),
            last_time=clock.shown(max((each.most for each in time_ranges), default=0)),
        )


def _report_incomplete(events: int, dropped: Dropped, settings: PrepareSettings) -> None:
    lacking = {
        settings.group_field: dropped.events_without_group,
        settings.item_field: dropped.events_without_item,
        settings.time_field: dropped.events_without_time,
    }
    rows = events + sum(lacking.values()) + dropped.bad_records
    found = [f"{count:,} have no {field!r}" for field, count in lacking.items() if count]
    if not events:
        reasons = found or ["all are bad records"]
        detail = f": of its {rows:,} rows, {', '.join(reasons)}" if rows else ""
        raise InputError(f"the input has no events{detail}")
    if found:
        log.warning("of %s rows, %s, and are left out", f"{rows:,}", ", ".join(found))


@once_per_process
def load_plan(stage: PlanSort) -> tuple[Clock, SortKeys]:
    """The clock, and the borders."""
    borders = scratch.load_arrays(stage.folder / "borders")
    return stage.outcome().clock, SortKeys(*map(to_numpy, borders.values()))


def choose_borders(sample: SortKeys, ranges_of_hashes: int) -> SortKeys:
    """A group is cut after each half partition's worth of it, if it has at least that much more."""
    step = SAMPLES_PER_PARTITION // 2
    sample = sample.sorted()
    _, starts, sizes = np.unique(sample.hashes, return_index=True, return_counts=True)
    cuts = np.maximum(sizes // step - 1, 0)
    inside = sample.take(np.repeat(starts, cuts) + step * ranges(np.ones_like(cuts), cuts))
    hashes = np.array(
        [(n << 64) // ranges_of_hashes for n in range(1, ranges_of_hashes)], np.uint64
    )
    between = SortKeys(hashes, *np.full((2, len(hashes)), _EARLIEST))
    return _joined([inside, between]).sorted()


def _sample(placed: Sequence[PlacedBatch], clock: Clock) -> SortKeys:
    parts = [SortKeys(np.empty(0, np.uint64), *np.empty((2, 0), np.int64))]
    for each in placed:
        if each.batch.sample:
            hashes, times, positions = zip(*each.batch.sample, strict=True)
            parts.append(
                each.keys(np.array(hashes, np.uint64), np.array(times), np.array(positions), clock)
            )
    return _joined(parts)


def _joined(parts: Sequence[SortKeys]) -> SortKeys:
    return SortKeys(*map(np.concatenate, zip(*parts, strict=True)))
