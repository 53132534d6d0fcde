"""Counting words, with no process holding many more of them than `--max-vocab` allows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self, Unpack

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array, to_numpy
from gramloom.pipelines import scratch
from gramloom.pipelines.blocks import Blocks, TokenizedBlock, load_words
from gramloom.pipelines.context import reconcile
from gramloom.pipelines.exchange import ArrowRows, ShuffleStage, keys_for
from gramloom.pipelines.layout import lay_out
from gramloom.pipelines.read import FILE_SETTINGS, BatchTexts
from gramloom.pipelines.stages import Out, Stage
from gramloom.reading.records import TextBatch
from gramloom.schemas.settings import TokenizeSettings
from gramloom.schemas.signatures import takes
from gramloom.schemas.tables import RESERVED, UNKNOWN
from gramloom.schemas.tokenizer import TokenizerSpec
from gramloom.text.hashing import hash_strings
from gramloom.text.tokenizer import Tokenizer
from gramloom.text.user_dictionary import tokenizer_spec

if TYPE_CHECKING:
    from gramloom.schemas.keywords import TokenizeKeywords

_BY_RANK = [("count", "descending"), ("token", "ascending")]
_BYTES_PER_WORD = 8
_PUBLIC_KEYS = 128


class StringCounts(ArrowRows):
    """Strings with a count each, as they are shuffled."""

    schema = pa.schema({"token": pa.string(), "count": pa.int64()})

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        rows = super().merged(parts).rows
        encoded = rows["token"].dictionary_encode()
        counts = np.zeros(len(encoded.dictionary), np.int64)
        np.add.at(counts, to_numpy(encoded.indices), to_numpy(rows["count"]))
        return cls.of(encoded.dictionary, counts)

    def keys(self, count: int) -> Array:
        return hash_strings(self.rows["token"]) % np.uint64(count)


class CountWords(beam.PTransform):  # type: ignore[misc]
    """Counts every token, after tokenizing as `Prepare` does.

    Input: as for `Prepare`. Output: `tuple[str, int]`, a token and its count.
    """

    @takes(TokenizeSettings, without=FILE_SETTINGS)
    def __init__(self, **settings: "Unpack[TokenizeKeywords]") -> None:
        super().__init__()
        self._settings = TokenizeSettings.parse(settings)
        self._tokenizer = tokenizer_spec(self._settings)

    def expand(self, texts: beam.PCollection) -> beam.PCollection:
        return (
            texts
            | BatchTexts(self._settings)
            | beam.FlatMap(_count_batch, self._tokenizer)
            | beam.CombinePerKey(_add_packed)
            | beam.FlatMapTuple(_as_pairs)
        )


def _count_batch(texts: TextBatch, spec: TokenizerSpec) -> Iterator[tuple[int, bytes]]:
    tokens = Tokenizer(spec).encode(texts.batch.texts)
    counts = np.bincount(tokens.ids, minlength=len(tokens.dictionary))
    parts = StringCounts.of(tokens.dictionary, counts).divide(range(_PUBLIC_KEYS), _PUBLIC_KEYS)
    return ((key, b"".join(part.pack())) for key, part in enumerate(parts) if part.size)


def _add_packed(packed: Iterable[bytes]) -> bytes:
    parts = [StringCounts.unpack(memoryview(data)) for data in packed]
    return b"".join(StringCounts.merged(parts or [StringCounts.of([], [])]).pack())


def _as_pairs(_: int, packed: bytes) -> Iterator[tuple[str, int]]:
    rows = StringCounts.unpack(memoryview(packed)).rows
    return zip(rows["token"].to_pylist(), rows["count"].to_pylist(), strict=True)


class KeyTotals(NamedTuple):
    key: int
    tokens: int
    words: int
    likely_words: int


@dataclass(frozen=True)
class WordCounting(ShuffleStage[TokenizedBlock, StringCounts, KeyTotals, Out]):
    """Adds up the blocks' word counts. A subclass concludes from `commonest`.

    Words are spread by a hash, so each key has nearly the same share of the commonest ones. It
    stores twice that share as "likely", and the rest apart, which is almost never read.
    """

    blocks: Stage[Blocks]
    rows_type = StringCounts

    def plan_shuffle(self) -> tuple[Sequence[TokenizedBlock], int]:
        blocks = self.blocks.outcome().blocks
        lay_out(self.context, blocks)  # Bad input should fail before any more work is done.
        words = sum(block.words for block in blocks)
        return blocks, keys_for(words, self.context.split_size // _BYTES_PER_WORD)

    def send(self, item: TokenizedBlock) -> StringCounts:
        return StringCounts.of(*load_words(self.context, item.path).values())

    def divide(self, rows: StringCounts, starts: range, keys: int) -> list[StringCounts]:
        return rows.divide(starts, keys)

    def receive(self, key: int, rows: StringCounts, keys: int) -> KeyTotals:
        tokens = pc.sum(rows.rows["count"]).as_py()
        words = rows.rows
        if not self.context.settings.events:  # In a text it marks a word that is already unknown.
            words = words.filter(pc.not_equal(words["token"], RESERVED[UNKNOWN]))
        likely = min(len(words), 1 + 2 * self.context.settings.max_vocab // keys)
        if likely < len(words):
            words = words.take(pc.sort_indices(words, _BY_RANK))
            self._save(f"{key}.rest", words[likely:])
        self._save(f"{key}.likely", words[:likely])
        return KeyTotals(key, tokens, len(words), likely)

    def commonest(self, results: Sequence[KeyTotals], tokens: int) -> pa.Table:
        """The first `--max-vocab` words by rank, as `token` and `count`."""
        reconcile("tokens counted", tokens, sum(result.tokens for result in results))
        likely = {result.key: self._load(f"{result.key}.likely") for result in results}
        words = self._ranked(list(likely.values()))
        # If a key's last likely word was chosen, then some of its other words may belong too.
        cut = [result.key for result in results if result.likely_words < result.words]
        last = pa.array([likely[key]["token"][-1] for key in cut], pa.string())
        chosen = set(words["token"].filter(pc.is_in(words["token"], last)).to_pylist())
        for key, token in zip(cut, last.to_pylist(), strict=True):
            if token in chosen:
                words = self._ranked([words, self._load(f"{key}.rest")])
        return words

    def _ranked(self, parts: list[pa.Table]) -> pa.Table:
        words = pa.concat_tables(parts).combine_chunks()
        return words.take(pc.sort_indices(words, _BY_RANK)[: self.context.settings.max_vocab])

    def _save(self, name: str, words: pa.RecordBatch) -> None:
        scratch.save(self.folder / name, *StringCounts(words).pack())

    def _load(self, name: str) -> pa.Table:
        return pa.table(StringCounts.unpack(scratch.load(self.folder / name)).rows)
