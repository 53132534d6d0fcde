"""The one bulk shuffle: rows go from the tasks that make them to the task that owns their key.

If every sender wrote to every key, there would be senders x keys messages, which is quadratic in the
corpus. So rows travel in up to three rounds, as in a radix sort. A task divides its range of keys
into at most a few hundred parts, and sends each part to a relay, which merges what it is sent and
divides it further. Every task holds about one split's worth of rows, and messages grow as the splits.

A message goes through the runner's `GroupByKey`, or waits in a scratch file while its address does.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, Self, TypeVar

import apache_beam as beam
import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, offsets_of
from gramloom.pipelines import scratch
from gramloom.pipelines.scratch import Bytes
from gramloom.pipelines.stages import END_MARK, Item, Keyed, MapStage, Out, Plan, Result, step
from gramloom.storage.locations import Location
from gramloom.threads import map_ahead

MOST_ROUNDS = 3

# A round costs a merge of every row, and a message costs as much as merging a few thousand. So a task
# may send one message for each 16 KiB of its text before another round becomes the cheaper way.
_TEXT_PER_MESSAGE, _SMALLEST_FAN_OUT = 1 << 14, 16
_FEWEST_ROWS_PER_KEY = 1 << 20
_CONCURRENT_DOWNLOADS = 8


class Mergeable(Protocol):
    """What can be shuffled: rows that can be merged, as counts are by adding them."""

    @property
    def size(self) -> int: ...

    def pack(self) -> list[Bytes]: ...

    @classmethod
    def unpack(cls, data: memoryview) -> Self: ...

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self: ...


R = TypeVar("R", bound=Mergeable)


@dataclass(frozen=True)
class ArrowRows:
    """`Mergeable` rows that are an Arrow batch. A subclass gives the schema."""

    rows: pa.RecordBatch
    schema: ClassVar[pa.Schema]

    @classmethod
    def of(cls, *columns: Any) -> Self:
        return cls(pa.record_batch(list(columns), schema=cls.schema))

    @property
    def size(self) -> int:
        return len(self.rows)

    def pack(self) -> list[Bytes]:
        return [memoryview(self.rows.serialize())]

    @classmethod
    def unpack(cls, data: memoryview) -> Self:
        return cls(pa.ipc.read_record_batch(pa.py_buffer(data), cls.schema))

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        return cls(pa.concat_batches([part.rows for part in parts]))

    def keys(self, count: int) -> Array:
        """Each row's key, below `count`."""
        raise NotImplementedError

    def divide(self, starts: range, keys: int) -> list[Self]:
        if len(starts) == 1:
            return [self]
        order, bounds = group_by_key(self.keys(keys), starts)
        rows = self.rows.take(order)
        return [type(self)(rows.slice(start, stop - start)) for start, stop in pairwise(bounds)]


def rounds_for(keys: int, split_size: int, most: int = MOST_ROUNDS) -> int:
    fan_out = max(_SMALLEST_FAN_OUT, split_size // _TEXT_PER_MESSAGE)
    return next((rounds for rounds in range(1, most) if keys <= fan_out**rounds), most)


def keys_for(rows: int, rows_per_key: int) -> int:
    """For rows that are spread by a hash, where the number of keys does not show in the output."""
    return 1 + rows // max(rows_per_key, _FEWEST_ROWS_PER_KEY)


def group_by_key(keys: Array, starts: range) -> tuple[Array, list[int]]:
    """An order of the rows that puts each range of keys together, and where each range begins."""
    part = ((keys - starts.start) // starts.step).astype(np.min_scalar_type(len(starts)))
    bounds = offsets_of(np.bincount(part, minlength=len(starts)))
    return np.argsort(part, kind="stable"), bounds.tolist()


class Route(NamedTuple):
    """The shape of one shuffle.

    A task with `left` rounds to go holds the keys from `first` to `first + fan_out**left`. A wide
    range has too many rows for one task, so several share it, each in a lane of its own. The task's
    number is `lane * keys + first`.
    """

    senders: int
    keys: int
    rounds: int

    def next_tasks(self, task: int, left: int) -> tuple[range, list[int]]:
        """The first key of each part of the task's range, and the task that the part goes to."""
        lane, first = divmod(task, self.keys)
        width = self._fan_out ** (left - 1)
        starts = range(first, min(first + width * self._fan_out, self.keys), width)
        lanes = 1 if left == 1 else math.ceil(self.senders / math.ceil(self.keys / width))
        return starts, [lane % lanes * self.keys + start for start in starts]

    @property
    def _fan_out(self) -> int:
        root = round(self.keys ** (1 / self.rounds))
        return int(root if root**self.rounds >= self.keys else root + 1)


@dataclass(frozen=True)
class ShuffleStage(MapStage[Item, Result, Out], Generic[Item, R, Result, Out]):
    """A stage that sends rows from each item, and has a result for each key that gets any."""

    rows_type: ClassVar[type[Mergeable]]

    def plan_shuffle(self) -> tuple[Sequence[Item], int]:
        """The items, and the number of keys."""
        raise NotImplementedError

    def send(self, item: Item) -> R:
        raise NotImplementedError

    def divide(self, rows: R, starts: range, keys: int) -> Iterable[R]:
        """For each of `starts`, the rows with a key from it up to the next."""
        raise NotImplementedError

    def receive(self, key: int, rows: R, keys: int) -> Result:
        raise NotImplementedError

    def task_size(self) -> int:
        """The bytes of text that are as much work as one task's rows. It bounds the fan-out."""
        return self.context.split_size

    def tasks(self) -> tuple[Plan[Any], None]:
        items, keys = self.plan_shuffle()
        rounds = rounds_for(keys, self.task_size(), self.context.shuffle_rounds)
        route = tuple(Route(len(items), keys, rounds))
        return Plan([(route, 0, item) for item in items], len(items) * rounds + keys), None

    def expand_tasks(self, tasks: beam.PCollection) -> beam.PCollection:
        for left in range(self.context.shuffle_rounds, -1, -1):
            name = f"Send {self.context.shuffle_rounds - left + 1}" if left else "Receive"
            tasks |= f"Group for {name.lower()}" >> beam.GroupByKey()
            tasks |= name >> step(self.context, partial(self._round, left))
        return tasks

    def tidy(self) -> None:
        self._exchange.delete()

    def _round(self, left: int, grouped: tuple[int, Iterable[Any]]) -> list[Keyed]:
        """A value is the route, its sender, and a message or, before the first round, an item."""
        task, values = grouped
        if task == END_MARK:
            return [(END_MARK, None) if left else (0, (END_MARK, None))]
        if self.is_done():
            return []
        values = list(values)
        route = Route(*values[0][0])
        if left > route.rounds:  # The graph has more steps than this shuffle needs.
            return [(task, values[0])]
        if left == route.rounds:
            rows, task = self.send(values[0][2]), task * route.keys
        else:
            by_sender = {sender: message for _, sender, message in values}
            rows = self._merge(self._read(left + 1, sorted(by_sender.items())))
        if left:
            outputs = self._write(rows, route, task, left)
        else:
            outputs = [(0, (task, self.receive(task, rows, route.keys)))]
        self.advance()
        return outputs

    def _write(self, rows: R, route: Route, task: int, left: int) -> list[Keyed]:
        starts, receivers = route.next_tasks(task, left)
        parts = zip(receivers, self.divide(rows, starts, route.keys), strict=True)
        name = f"{left}-{task}"
        messages: dict[int, Any] = {
            receiver: scratch.seal(part.pack(), name) for receiver, part in parts if part.size
        }
        if messages and not self.context.inline_exchange:
            (self._exchange / name).write(b"".join(messages.values()))
            sizes = [len(data) for data in messages.values()]
            spans = zip(accumulate(sizes, initial=0), sizes, strict=False)
            messages = dict(zip(messages, spans, strict=True))
        return [(to, (tuple(route), task, message)) for to, message in messages.items()]

    def _read(self, sent_at: int, messages: Sequence[tuple[int, Any]]) -> Iterator[R]:
        exchange = self._exchange

        def read(sent: tuple[int, Any]) -> R:
            sender, message = sent
            name = f"{sent_at}-{sender}"
            if not self.context.inline_exchange:
                message = memoryview((exchange / name).read(*message))
            data = scratch.unseal(message, name, f"a message of the stage '{self.name}'")
            return self.rows_type.unpack(data)  # type: ignore[return-value]

        if self.context.inline_exchange or exchange.is_local:
            return map(read, messages)
        return map_ahead(read, messages, _CONCURRENT_DOWNLOADS)

    def _merge(self, parts: Iterable[R]) -> R:
        """Merges along the way, so that many repeats of the same rows are never held at once."""
        limit = max(self.context.split_size // 2, _FEWEST_ROWS_PER_KEY)
        held: list[R] = []
        room = limit
        for part in parts:
            held.append(part)
            if (room := room - part.size) < 0:
                held = [part.merged(held)]
                room = max(limit // 2, held[0].size)
        return held[0].merged(held)

    @property
    def _exchange(self) -> Location:
        return self.context.scratch / f"exchange/{self.folder.name}"
