"""Stage 1. Reads and tokenizes each split once, into blocks on scratch storage.

A block holds ids into its own dictionary. They are mapped to the corpus's ids once those are known.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from gramloom.pipelines.context import Context
from gramloom.pipelines.engine import parcels
from gramloom.pipelines.engine.jobs import Engine, Job, Result
from gramloom.pipelines.reading.batches import Batch, coalesce
from gramloom.pipelines.reading.chunks import Chunker
from gramloom.pipelines.reading.inputs import Source
from gramloom.pipelines.reading.splits import Extent, Split, plan_splits
from gramloom.pipelines.reading.text import read_text
from gramloom.schemas.errors import InputError
from gramloom.schemas.manifest import Dropped
from gramloom.schemas.storage import Location
from gramloom.text.tokenizer import Tokenizer, Tokens


class Edge(Result):
    """A text that runs over a block's border: its length, and its tokens nearest that border."""

    length: int
    tokens: list[str]


class Block(Result):
    name: str
    consumed: int
    files: list[tuple[int, int]]
    texts: int
    rows: int  # Texts with at least one token.
    tokens: int
    words: int
    dropped: Dropped
    first_bad: tuple[int, str] | None
    head: Edge | None
    tail: Edge | None

    @property
    def progress(self) -> int:
        return self.consumed


@dataclass(frozen=True)
class BlockFiles:
    """Counting needs only the first, which is small."""

    dictionary: Location
    content: Location

    @classmethod
    def of(cls, context: Context, name: str) -> "BlockFiles":
        folder = context.scratch / "blocks"
        return cls(folder / f"{name}.dictionary", folder / f"{name}.content")


def tokenize(engine: Engine, context: Context, sources: Sequence[Source]) -> list[Block]:
    """The blocks of the corpus, in order."""
    job = Job("tokenize", Block, sum(source.size for source in sources), "bytes")
    return engine.map(job, plan_splits(sources, context.settings), partial(_tokenize, context))


def _tokenize(context: Context, split: Split) -> Iterator[Block]:
    tokenizer = Tokenizer(context.tokenizer)
    chunker = Chunker(context.split_size, context.settings.encoding, tokenizer.breaks)
    batches = coalesce(_read(context, split, chunker), context.split_size)
    for number, batch in enumerate(batches):
        yield _store(context, f"{split.number}-{number}", batch, tokenizer.encode(batch.texts))


def _read(context: Context, split: Split, chunker: Chunker) -> Iterator[Batch]:
    """Stops at once if this split alone has too many bad records; the driver adds up the rest."""
    allowed = context.settings.max_bad_records
    for extent in split.extents:
        lines = 0
        for batch in read_text(extent, chunker):
            lines -= batch.continues and lines > 0
            if len(batch.bad) > allowed:
                record = batch.bad[allowed]
                line = _lines_before(extent, chunker) + lines + record.row + 1
                raise too_many_bad(context, str(extent.source.location), line, record.reason)
            allowed, lines = allowed - len(batch.bad), lines + len(batch.texts)
            yield batch


def _lines_before(extent: Extent, chunker: Chunker) -> int:
    starts = range(0, extent.start, chunker.size)
    parts = (Extent(0, extent.source, at, min(at + chunker.size, extent.start)) for at in starts)
    return sum(len(b.texts) - b.open_ended for part in parts for b in read_text(part, chunker))


def too_many_bad(context: Context, file: str, line: int, reason: str) -> InputError:
    limit = context.settings.max_bad_records
    advice = (
        f"There are more bad records than --max-bad-records {limit}"
        if limit
        else "To set such records aside, use --max-bad-records"
    )
    return InputError(f"{file}, line {line}: {reason}. {advice}")


def _store(context: Context, name: str, batch: Batch, tokens: Tokens) -> Block:
    files, lengths = BlockFiles.of(context, name), np.diff(tokens.offsets)
    counts = np.bincount(tokens.ids, minlength=len(tokens.dictionary))
    parcels.save(files.dictionary, {"token": tokens.dictionary, "count": counts})
    parcels.save(
        files.content,
        {
            "ids": tokens.ids,
            "lengths": lengths,
            "bad_rows": pa.array([record.row for record in batch.bad], pa.int64()),
            "bad_reasons": pa.array([record.reason for record in batch.bad], pa.string()),
            "bad_contents": pa.array([record.content for record in batch.bad], pa.binary()),
        },
    )
    total, first, last = len(tokens.ids), int(lengths[0]), int(lengths[-1])
    head = Edge(length=first, tokens=tokens.between(0, min(first, context.margin)))
    tail = Edge(length=last, tokens=tokens.between(total - min(last, context.margin), total))
    return Block(
        name=name,
        consumed=batch.consumed,
        files=batch.files,
        texts=len(lengths),
        rows=np.count_nonzero(lengths),
        tokens=total,
        words=len(tokens.dictionary),
        dropped=tokens.dropped + Dropped(bad_records=len(batch.bad)),
        first_bad=batch.bad[0][:2] if batch.bad else None,
        head=head if batch.continues else None,
        tail=tail if batch.open_ended else None,
    )
