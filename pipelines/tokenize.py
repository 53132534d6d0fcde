"""Tokenizing: the half of the work that needs no vocabulary."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Unpack

import apache_beam as beam
import pyarrow as pa

from gramloom.pipelines import scratch
from gramloom.pipelines.batches import StoreBatches, StoredBatches, bad_records, digest_of
from gramloom.pipelines.blocks import (
    Blocks,
    Origin,
    TokenizedBlock,
    load_tokens,
    records_file,
    save_tokens,
    summarize,
)
from gramloom.pipelines.read import FILE_SETTINGS, BatchTexts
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


VERBATIM = TokenizerSpec(name="verbatim")
"""For baskets that come as lists, whose ids may hold anything."""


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


class _TokenizedBatches(StoredBatches, Blocks):
    blocks: Sequence[TokenizedBlock]


@dataclass(frozen=True)
class StoreBlocks(StoreBatches[_TokenizedBatches]):
    """The first stage for texts. A rerun tokenizes only the batches that are not yet stored."""

    title = "tokenize"
    outcome_type = _TokenizedBatches

    def store_block(self, texts: TextBatch, spec: TokenizerSpec) -> TokenizedBlock:
        context, batch = self.context, texts.batch
        records = _ids_and_bad_records(batch)
        digest = digest_of([batch.texts, *records.values()])
        path = f"blocks/{digest}"
        tokens = self._kept(path)
        is_lists = pa.types.is_list(batch.texts.type)
        if tokens is None:
            spec = VERBATIM if is_lists and context.settings.baskets else spec
            tokens = Tokenizer(spec).encode(batch.texts)
            save_tokens(context, path, tokens)
        if records:
            scratch.save_arrays(records_file(context, digest), records)
        origin = Origin(
            digest=digest,
            files=texts.files,
            fillers=len(batch.fillers),
            ready_made=is_lists,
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


def _ids_and_bad_records(batch: Batch) -> dict[str, pa.Array]:
    if not batch.bad and batch.ids is None:
        return {}
    ids = pa.array([], pa.string()) if batch.ids is None else batch.ids
    return {"ids": ids, **bad_records(batch.bad)}
