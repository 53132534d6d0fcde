"""Tokenizing: the half of the work that needs no vocabulary."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Unpack

import apache_beam as beam
import pyarrow as pa
import xxhash

from gramloom.pipelines import scratch
from gramloom.pipelines.blocks import (
    Blocks,
    Origin,
    TokenizedBlock,
    load_tokens,
    records_file,
    save_tokens,
    summarize,
)
from gramloom.pipelines.read import FILE_SETTINGS, BatchTexts, DeferredSplit
from gramloom.pipelines.running.overhead import Keys, StatelessDoFn
from gramloom.pipelines.stages import Keyed, Stage, stages_folder, step
from gramloom.reading.batches import Batch
from gramloom.reading.records import TextBatch
from gramloom.schemas.errors import TransientError
from gramloom.schemas.manifest import Dropped
from gramloom.schemas.settings import TokenizeSettings
from gramloom.schemas.signatures import takes
from gramloom.schemas.tokenizer import TokenizerSpec
from gramloom.text.tokenizer import Tokenizer
from gramloom.text.tokens import Tokens
from gramloom.text.user_dictionary import tokenizer_spec

if TYPE_CHECKING:
    from gramloom.schemas.keywords import TokenizeKeywords


class Tokenize(beam.PTransform):  # type: ignore[misc]
    """Cuts texts into tokens, as `Prepare` does.

    Input: as for `Prepare`. Output: a `list[str]` for each text that has a token, or for each
    sentence with `split_sentences`. With `id_field`, each is a dict of the id and that list.
    """

    @takes(TokenizeSettings, without=FILE_SETTINGS)
    def __init__(self, **settings: "Unpack[TokenizeKeywords]") -> None:
        super().__init__()
        self._settings = TokenizeSettings.parse(settings)
        self._tokenizer = tokenizer_spec(self._settings)

    def expand(self, texts: beam.PCollection) -> beam.PCollection:
        element = dict[str, Any] if self._settings.id_field else list[str]
        tokenize = beam.FlatMap(token_lists, self._tokenizer, self._settings)
        return texts | BatchTexts(self._settings) | tokenize.with_output_types(element)


def token_lists(texts: TextBatch, spec: TokenizerSpec, settings: TokenizeSettings) -> list[Any]:
    tokens = Tokenizer(spec).encode(texts.batch.texts)
    words = tokens.between(0, len(tokens.ids))
    spans = [span for span in pairwise(tokens.sentences.tolist()) if span[0] < span[1]]
    lists = [words[start:stop] for start, stop in spans]
    if not settings.id_field or texts.batch.ids is None:
        return lists
    rows = tokens.offsets.searchsorted([start for start, _ in spans], "right") - 1
    ids, text_field = texts.batch.ids.take(rows).to_pylist(), settings.text_field or "text"
    return [{settings.id_field: id_, text_field: row} for id_, row in zip(ids, lists, strict=True)]


class _RunBlocks(Blocks):
    run_id: str


@dataclass(frozen=True)
class StoreBlocks(Stage[Blocks]):
    """The first stage: batches in, blocks on scratch storage out.

    A block is named after its records. So a rerun reads the input again, but tokenizes only what
    is not yet stored, and keeps the later stages only if the blocks are the same as before.
    """

    title = "tokenize"
    outcome_type = _RunBlocks

    def expand_batches(self, batches: beam.PCollection, spec: TokenizerSpec) -> beam.PCollection:
        """The tokenizer is no field, since every later stage would carry its user dictionary."""
        blocks = batches | "Tokenize" >> beam.ParDo(_Store(self, spec)).with_output_types(Keyed)
        # With this, the stage concludes even if there is no text.
        nothing = batches.pipeline | "Start" >> Keys(1)
        return (
            (blocks, nothing)
            | "Join start" >> beam.Flatten()
            | "Collect blocks" >> beam.GroupByKey()
            | "List blocks" >> step(self.context, self._list_blocks)
        )

    def store_block(self, texts: TextBatch, spec: TokenizerSpec) -> TokenizedBlock:
        context, batch = self.context, texts.batch
        records = _ids_and_bad_records(batch)
        digest = _digest([batch.texts, *records.values()])
        path = f"blocks/{digest}"
        tokens = self._kept(path)
        if tokens is None:
            tokens = Tokenizer(spec).encode(batch.texts)
            save_tokens(context, path, tokens)
        if records:
            scratch.save_arrays(records_file(context, digest), records)
        origin = Origin(
            digest=digest,
            files=texts.files,
            fillers=len(batch.fillers),
            ready_made=pa.types.is_list(batch.texts.type),
            continues=batch.continues,
            open_ended=batch.open_ended,
            dropped=tokens.dropped + Dropped(bad_records=len(batch.bad)),
            first_bad=batch.bad[0][:2] if batch.bad else None,
        )
        self.advance(batch.consumed)
        return summarize(context, origin, path, tokens)

    def _kept(self, path: str) -> Tokens | None:
        with suppress(TransientError):  # It is missing or damaged.
            return load_tokens(self.context, path)
        return None

    def _list_blocks(self, collected: tuple[int, Iterable[Any]]) -> list[Keyed]:
        blocks, earlier = _in_order([found for found in collected[1] if found]), None
        with suppress(TransientError):
            earlier = self.outcome()
        # A runner that repeats this step may have batched the texts differently the second time.
        if not isinstance(earlier, _RunBlocks) or earlier.run_id != self.context.run_id:
            if earlier is None or list(earlier.blocks) != blocks:
                stages_folder(self.context).delete()
            self.store(_RunBlocks(blocks=blocks, run_id=self.context.run_id))
        if local := self.context.local:
            local.finish()
        return [(0, None)]


class _Store(StatelessDoFn):
    def __init__(self, stage: StoreBlocks, spec: TokenizerSpec) -> None:
        self._stage, self._spec = stage, spec

    def process(self, element: TextBatch | DeferredSplit) -> Iterator[Keyed]:
        batches = [element] if isinstance(element, TextBatch) else element.read()
        for texts in batches:
            with self._stage.context.task():
                block = self._stage.store_block(texts, self._spec)
            yield 0, (texts.position, block)


def _in_order(
    found: Sequence[tuple[tuple[int, int] | None, TokenizedBlock]],
) -> list[TokenizedBlock]:
    """Batches from files have a position. A `PCollection` has no order, so theirs is made up."""
    if found and found[0][0] is None:
        return sorted((block for _, block in found), key=lambda block: block.path)
    by_position = {position: block for position, block in found if position}
    return [by_position[position] for position in sorted(by_position)]


def _ids_and_bad_records(batch: Batch) -> dict[str, pa.Array]:
    if not batch.bad and batch.ids is None:
        return {}
    return {
        "ids": pa.array([], pa.string()) if batch.ids is None else batch.ids,
        "bad_rows": pa.array([record.row for record in batch.bad], pa.int64()),
        "bad_reasons": pa.array([record.reason for record in batch.bad], pa.string()),
        "bad_contents": pa.array([record.content for record in batch.bad], pa.binary()),
    }


def _digest(arrays: Iterable[pa.Array]) -> str:
    state = xxhash.xxh3_128()
    for array in arrays:
        state.update(pa.record_batch([array], [""]).serialize())
    return state.hexdigest()
