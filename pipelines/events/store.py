"""The first stage for events: each batch of rows goes to scratch storage as it was read."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array, contiguous, to_numpy
from gramloom.pipelines import scratch
from gramloom.pipelines.batches import StoreBatches, StoredBatches, bad_records, digest_of
from gramloom.pipelines.blocks import Origin, records_file
from gramloom.pipelines.context import Context
from gramloom.pipelines.events.times import EXPECTED, TimeRange, Times, read_times, shown_time
from gramloom.reading.batches import BadRecord
from gramloom.reading.records import TextBatch
from gramloom.sampling.random import scrambled
from gramloom.schemas.errors import InputError
from gramloom.schemas.manifest import Dropped
from gramloom.schemas.record import Record
from gramloom.schemas.settings import PrepareSettings
from gramloom.schemas.tokenizer import TokenizerSpec
from gramloom.text.hashing import hash_strings

SAMPLES_PER_PARTITION = 32

_PARTITION_EVENTS = 1 << 18  # Some 20 MB, whose sort stays in a processor's last cache.
_BYTES_PER_EVENT = 64


def partition_events(settings: PrepareSettings) -> int:
    """How many events one task sorts. The files' sizes have no say, so neither has their format."""
    given = settings.split_size
    return max(given // _BYTES_PER_EVENT, SAMPLES_PER_PARTITION) if given else _PARTITION_EVENTS


def group_hashes(names: pa.Array) -> Array:
    return scrambled(hash_strings(names))


class EventBatch(Record):
    """A batch's summary. An event's `position` puts it in order among those of the same time."""

    origin: Origin
    events: int
    is_in_order: bool  # It is from files. A `PCollection` has no order.
    times: TimeRange | None
    sample: list[
        tuple[int, int | float, int]
    ]  # The group's hash, time and position of a few events.


class EventBatches(StoredBatches):
    blocks: Sequence[EventBatch]


def load_events(context: Context, batch: EventBatch) -> dict[str, pa.Array]:
    """`group`, `item`, `time` and `position`."""
    return scratch.load_arrays(context.scratch / f"blocks/{batch.origin.digest}.events")


@dataclass(frozen=True)
class StoreEvents(StoreBatches[EventBatches]):
    title = "read events"
    outcome_type = EventBatches

    def store_block(self, texts: TextBatch, spec: TokenizerSpec) -> EventBatch:
        fields, rows = texts.rows()
        group, item, *time_column = map(contiguous, fields.columns)
        times, bad = None, list(texts.batch.bad)
        is_kept = np.ones(len(rows), bool)
        if time_column:
            times = self._read_times(time_column[0], texts)
            bad = sorted([*bad, *self._unreadable(group, item, time_column[0], rows, times)])
            is_kept[times.unreadable] = False
        columns = {"group": group, "item": item}
        columns["time"] = times.values if times else pa.array(np.zeros(len(rows), np.int64))
        missing = {}
        for name, column in columns.items():
            is_missing = is_kept & to_numpy(column.is_null())
            missing[f"events_without_{name}"] = int(is_missing.sum())
            is_kept &= ~is_missing
        if not is_kept.all():
            columns = {name: column.filter(is_kept) for name, column in columns.items()}
        columns["position"] = pa.array(_positions(columns["item"], texts.position is not None))

        records = bad_records(bad) if bad else {}
        digest = digest_of([*columns.values(), *records.values()])
        scratch.save_arrays(self.context.scratch / f"blocks/{digest}.events", columns)
        if records:
            scratch.save_arrays(records_file(self.context, digest), records)
        self.advance(texts.batch.consumed)
        return EventBatch(
            origin=Origin(
                digest=digest,
                files=texts.files,
                dropped=Dropped(bad_records=len(bad), **missing),
                first_bad=bad[0][:2] if bad else None,
            ),
            events=len(columns["item"]),
            is_in_order=texts.position is not None,
            times=_time_range(times, columns["time"]),
            sample=self._sample(columns, digest),
        )

    def _read_times(self, column: pa.Array, texts: TextBatch) -> Times:
        """Stops at once if no time can be read, which is no fault of any one line."""
        settings, file = self.context.settings, texts.files[0][0]
        try:
            times = read_times(column)
        except TypeError:
            raise InputError(
                f"{file}: the field {settings.time_field!r} holds {column.type}, and --time-field "
                "takes timestamps, dates, ISO text or epoch numbers"
            ) from None
        if not times.examples and len(times.unreadable) > max(settings.max_bad_records, 1):
            raise InputError(
                f"{file}: the field {settings.time_field!r} has times such as "
                f"{shown_time(column, times.unreadable[0])!r}. No order of day and month is "
                f"guessed: --time-field takes {EXPECTED}"
            )
        return times

    def _unreadable(
        self, group: pa.Array, item: pa.Array, time: pa.Array, rows: Array, times: Times
    ) -> list[BadRecord]:
        """No more than it takes to exceed `--max-bad-records`."""
        settings, bad = self.context.settings, []
        for index in times.unreadable[: settings.max_bad_records + 1].tolist():
            shown = shown_time(time, index)
            record = {
                settings.group_field: group[index].as_py(),
                settings.item_field: item[index].as_py(),
                settings.time_field: shown,
            }
            reason = f"its {settings.time_field!r} is {shown!r}, not {EXPECTED}"
            content = json.dumps(record, ensure_ascii=False).encode()
            bad.append(BadRecord(int(rows[index]), reason, content))
        return bad

    def _sample(self, columns: dict[str, pa.Array], digest: str) -> list[tuple[int, float, int]]:
        random, events = np.random.default_rng(int(digest, 16)), len(columns["item"])
        share = SAMPLES_PER_PARTITION / partition_events(self.context.settings)
        rows = random.choice(events, random.binomial(events, share), replace=False)
        hashes = group_hashes(columns["group"].take(rows)).tolist()
        times, positions = (columns[name].take(rows).to_pylist() for name in ("time", "position"))
        return list(zip(hashes, times, positions, strict=True))


def _positions(items: pa.Array, is_in_order: bool) -> Array:
    """With no order of input, equal times go by item, so that every run gives the same groups."""
    positions = np.arange(len(items))
    if not is_in_order:
        positions |= (hash_strings(items) >> 33 << 32).view(np.int64)
    return positions


def _time_range(times: Times | None, kept: pa.Array) -> TimeRange | None:
    if times is None or not len(kept):
        return None
    extremes = pc.min_max(kept).as_py()
    return TimeRange(examples=times.examples, least=extremes["min"], most=extremes["max"])
