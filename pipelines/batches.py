"""What the first stage does with batches of records, whether they are texts or events.

A stored batch is named after its records. So a rerun reads the input again, but keeps the later
stages if the batches are the same as before.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import apache_beam as beam
import pyarrow as pa
import xxhash

from gramloom.pipelines.blocks import Origin
from gramloom.pipelines.read import DeferredSplit
from gramloom.pipelines.running.overhead import Keys, StatelessDoFn
from gramloom.pipelines.stages import Keyed, Outcome, Stage, stages_folder, step
from gramloom.reading.batches import BadRecord
from gramloom.reading.records import TextBatch
from gramloom.schemas.errors import TransientError
from gramloom.schemas.tokenizer import TokenizerSpec


class BatchSummary(Protocol):
    """What is known of a stored batch without opening it."""

    @property
    def origin(self) -> Origin: ...


class StoredBatches(Outcome):
    """The whole input, in order."""

    blocks: Sequence[Any]  # Each is a `BatchSummary`.
    run_id: str


Stored = TypeVar("Stored", bound=StoredBatches, covariant=True)


@dataclass(frozen=True)
class StoreBatches(Stage[Stored]):
    """Batches in; files on scratch storage out."""

    def store_block(self, texts: TextBatch, spec: TokenizerSpec) -> BatchSummary:
        raise NotImplementedError

    def expand_batches(self, batches: beam.PCollection, spec: TokenizerSpec) -> beam.PCollection:
        """The tokenizer is no field, since every later stage would carry its user dictionary."""
        store = beam.ParDo(_Store(self, spec)).with_output_types(Keyed)
        blocks = batches | self.title.capitalize() >> store
        # With this, the stage concludes even if there is no input.
        nothing = batches.pipeline | "Start" >> Keys(1)
        return (
            (blocks, nothing)
            | "Join start" >> beam.Flatten()
            | "Collect blocks" >> beam.GroupByKey()
            | "List blocks" >> step(self.context, self._list_blocks)
        )

    def _list_blocks(self, collected: tuple[int, Iterable[Any]]) -> list[Keyed]:
        blocks, earlier = _in_order([found for found in collected[1] if found]), None
        with suppress(TransientError):
            earlier = self.outcome()
        # A runner that repeats this step may have batched the records differently the second time.
        if earlier is None or earlier.run_id != self.context.run_id:
            if earlier is None or list(earlier.blocks) != blocks:
                stages_folder(self.context).delete()
            fields = {"blocks": blocks, "run_id": self.context.run_id}
            self.store(self.outcome_type.model_validate(fields))
        if local := self.context.local:
            local.finish()
        return [(0, None)]


class _Store(StatelessDoFn):
    def __init__(self, stage: StoreBatches[StoredBatches], spec: TokenizerSpec) -> None:
        self._stage, self._spec = stage, spec

    def process(self, element: TextBatch | DeferredSplit) -> Iterator[Keyed]:
        batches = [element] if isinstance(element, TextBatch) else element.read()
        for texts in batches:
            with self._stage.context.task():
                block = self._stage.store_block(texts, self._spec)
            yield 0, (texts.position, block)


def _in_order(found: Sequence[tuple[tuple[int, int] | None, BatchSummary]]) -> list[BatchSummary]:
    """Batches from files have a position. A `PCollection` has no order, so theirs is made up."""
    if found and found[0][0] is None:
        return sorted((block for _, block in found), key=lambda block: block.origin.digest)
    by_position = {position: block for position, block in found if position}
    return [by_position[position] for position in sorted(by_position)]


def bad_records(bad: Sequence[BadRecord]) -> dict[str, pa.Array]:
    """As `records_file` holds them."""
    return {
        "bad_rows": pa.array([record.row for record in bad], pa.int64()),
        "bad_reasons": pa.array([record.reason for record in bad], pa.string()),
        "bad_contents": pa.array([record.content for record in bad], pa.binary()),
    }


def digest_of(arrays: Iterable[pa.Array]) -> str:
    state = xxhash.xxh3_128()
    for array in arrays:
        state.update(pa.record_batch([array], [""]).serialize())
    return state.hexdigest()
