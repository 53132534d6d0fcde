"""What every reader yields: records in corpus order, a few megabytes at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pyarrow as pa


class BadRecord(NamedTuple):
    row: int
    reason: str
    content: bytes


@dataclass(frozen=True)
class Batch:
    """One text for each record. A bad record keeps its row, with an empty text."""

    texts: pa.Array
    files: list[tuple[int, int]]  # Which file each run of rows is from, and its length.
    consumed: int
    bad: list[BadRecord] = field(default_factory=list)
    continues: bool = False  # The first text goes on from the batch before.
    open_ended: bool = False  # The last text goes on in the next batch.


def coalesce(batches: Iterable[Batch], size: int) -> Iterator[Batch]:
    """Joins the batches of small files, so that later stages never see a crowd of tiny items."""
    held: list[Batch] = []
    held_bytes = 0
    for batch in batches:
        if held and (batch.continues or batch.files[0][0] == held[-1].files[-1][0]):
            yield _join(held)
            held, held_bytes = [], 0
        held.append(batch)
        held_bytes += batch.texts.nbytes
        if held_bytes >= size:
            yield _join(held)
            held, held_bytes = [], 0
    if held:
        yield _join(held)


def _join(batches: list[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    bad, rows = [], 0
    for batch in batches:
        bad += [record._replace(row=rows + record.row) for record in batch.bad]
        rows += len(batch.texts)
    return replace(
        batches[0],
        texts=pa.concat_arrays([batch.texts for batch in batches]),
        files=[run for batch in batches for run in batch.files],
        consumed=sum(batch.consumed for batch in batches),
        bad=bad,
        open_ended=batches[-1].open_ended,
    )
