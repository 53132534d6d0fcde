"""Stage 1. Reads and tokenizes each split, once."""

from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa

from gramloom.pipelines.blocks import Block, Origin, store_block
from gramloom.pipelines.context import Context
from gramloom.pipelines.engine import parcels
from gramloom.pipelines.engine.jobs import Engine, Job
from gramloom.reading.inputs import Source
from gramloom.reading.splits import Split, plan_splits
from gramloom.schemas.manifest import Dropped
from gramloom.text.tokenizer import Tokenizer


def tokenize(engine: Engine, context: Context, sources: Sequence[Source]) -> list[Block]:
    """The blocks of the corpus, in order."""
    job = Job("tokenize", Block, sum(source.size for source in sources), "bytes")
    return engine.map(job, plan_splits(sources, context.settings), partial(_tokenize, context))


def _tokenize(context: Context, split: Split) -> Iterator[Block]:
    tokenizer = Tokenizer(context.tokenizer)
    for number, batch in enumerate(context.reader.read(split.extents)):
        tokens = tokenizer.encode(batch.texts)
        origin = Origin(
            name=f"{split.number}-{number}",
            consumed=batch.consumed,
            files=batch.files,
            fillers=len(batch.fillers),
            ready_made=pa.types.is_list(batch.texts.type),
            continues=batch.continues,
            open_ended=batch.open_ended,
            dropped=tokens.dropped + Dropped(bad_records=len(batch.bad)),
            first_bad=batch.bad[0][:2] if batch.bad else None,
        )
        block = store_block(context, origin, 0, tokens)
        if batch.bad or batch.ids is not None:
            records = {
                "ids": pa.array([], pa.string()) if batch.ids is None else batch.ids,
                "bad_rows": pa.array([record.row for record in batch.bad], pa.int64()),
                "bad_reasons": pa.array([record.reason for record in batch.bad], pa.string()),
                "bad_contents": pa.array([record.content for record in batch.bad], pa.binary()),
            }
            parcels.save(block.files(context).records, records)
        yield block
