"""Stage 2. Adds up the blocks' word counts, and writes the vocabulary with its sampling tables."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array, contiguous, to_numpy
from gramloom.pipelines.context import Context, reconcile
from gramloom.pipelines.engine import parcels
from gramloom.pipelines.engine.jobs import Engine, Job, Parcels, Result
from gramloom.pipelines.engine.parcels import Parcel
from gramloom.pipelines.layout import Layout
from gramloom.pipelines.tokenize import Block, BlockFiles
from gramloom.sampling.probabilities import (
    keep_probabilities,
    noise_probabilities,
    sample_threshold,
)
from gramloom.sampling.triples import Sampler
from gramloom.schemas.errors import InputError
from gramloom.schemas.manifest import Shard, Totals
from gramloom.schemas.settings import PrepareSettings
from gramloom.schemas.shards import read_shard, write_table
from gramloom.schemas.storage import Location
from gramloom.schemas.tables import FIRST_WORD, RESERVED, UNKNOWN, VOCABULARY

_BY_RANK = [("count", "descending"), ("token", "ascending")]


@dataclass(frozen=True)
class Vocabulary:
    """A reference to the stored table, small enough to send to workers."""

    root: Location
    shards: tuple[Shard, ...]
    totals: Totals
    sample: float

    @property
    def rows(self) -> pa.Table:
        return _load(self.root, self.shards)

    def ids(self, dictionary: pa.Array) -> Array:
        """The id of each of these distinct tokens."""
        # Hashing the small side keeps this cheap beside a vocabulary of millions.
        places = pc.index_in(contiguous(self.rows["token"]), dictionary)
        ids = np.full(len(dictionary), UNKNOWN, np.int32)
        ids[to_numpy(places.drop_null())] = np.flatnonzero(to_numpy(places.is_valid()))
        return ids

    def encode(self, tokens: list[str]) -> Array:
        if not tokens:
            return np.empty(0, np.int32)
        encoded = pa.array(tokens).dictionary_encode()
        return self.ids(encoded.dictionary).take(to_numpy(encoded.indices))

    def sampler(self, settings: PrepareSettings) -> Sampler:
        return _sampler(self, settings)


class _Counted(Result):
    key: int
    tokens: int
    words: int


def build_vocabulary(
    engine: Engine, context: Context, blocks: Sequence[Block], layout: Layout
) -> Vocabulary:
    settings = context.settings
    keys = 1 + sum(block.words for block in blocks) * 8 // context.split_size
    counted = engine.shuffle(
        Job("count words", _Counted, len(blocks) + keys),
        [block.name for block in blocks],
        partial(_scatter, context, keys),
        partial(_gather, context),
    )
    reconcile("tokens counted", layout.tokens, sum(part.tokens for part in counted))
    parts = (pa.table(parcels.load(_counts_file(context, part.key))) for part in counted)
    words = _commonest(parts, settings.max_vocab)
    counts = to_numpy(words["count"])
    trained = counts[counts >= settings.min_count]
    _require_two_words(words, len(trained), settings.min_count)

    sample = sample_threshold(trained, settings)
    untrained = (FIRST_WORD, len(words) - len(trained))
    unknown = layout.tokens - int(counts.sum())
    rows = VOCABULARY.of(
        np.arange(FIRST_WORD + len(words), dtype=np.int32),
        pa.concat_arrays([pa.array(RESERVED), contiguous(words["token"])]),
        np.concatenate([[unknown, layout.documents, layout.documents], counts]),
        np.pad(keep_probabilities(trained, sample, settings.subsample_rule), untrained),
        np.pad(noise_probabilities(trained, settings.noise_exponent), untrained),
    )
    totals = Totals(
        documents=layout.documents,
        tokens=layout.tokens,
        words=len(words),
        trained_words=len(trained),
        unknown_tokens=unknown,
        words_over_max_vocab=sum(part.words for part in counted) - len(words),
    )
    shards = tuple(write_table(context.tables, VOCABULARY, rows))
    return Vocabulary(context.tables, shards, totals, sample)


def _require_two_words(words: pa.Table, trained: int, min_count: int) -> None:
    if len(words) < 2:
        raise InputError(
            f"the input has {len(words)} distinct word{'s' * (len(words) != 1)}, and at least 2 "
            "are needed; give it more varied text, or check --tokenizer"
        )
    if trained < 2:
        raise InputError(
            f"fewer than 2 words occur {min_count} times or more; give it more text, "
            f"or lower --min-count to {words['count'][1]}"
        )


def _scatter(context: Context, keys: int, name: str) -> Iterator[tuple[int, Parcel]]:
    return parcels.by_hash(parcels.load(BlockFiles.of(context, name).dictionary), "token", keys)


def _gather(context: Context, key: int, received: Parcels) -> Iterator[_Counted]:
    held: list[pa.Table] = []
    room = context.split_size
    for parcel in received:
        held.append(pa.table(parcel))
        if (room := room - held[-1].nbytes) < 0:
            held = [_add_up(held)]
            room = max(context.split_size, held[0].nbytes)
    words = _add_up(held)
    tokens = pc.sum(words["count"]).as_py()
    words = words.filter(pc.not_equal(words["token"], RESERVED[UNKNOWN]))
    parcels.save(_counts_file(context, key), {name: words[name] for name in words.column_names})
    yield _Counted(key=key, tokens=tokens, words=len(words))


def _add_up(parts: list[pa.Table]) -> pa.Table:
    words = pa.concat_tables(parts)
    encoded = contiguous(words["token"]).dictionary_encode()
    counts = np.zeros(len(encoded.dictionary), np.int64)
    np.add.at(counts, to_numpy(encoded.indices), to_numpy(words["count"]))
    return pa.table({"token": encoded.dictionary, "count": counts})


def _commonest(parts: Iterable[pa.Table], limit: int) -> pa.Table:
    """The first `limit` words by rank, never holding much more than twice as many."""
    held: list[pa.Table] = []
    for part in parts:
        held.append(part)
        if sum(map(len, held)) > 2 * limit:
            held = [_ranked(held, limit)]
    return _ranked(held, limit)


def _ranked(parts: list[pa.Table], limit: int) -> pa.Table:
    words = pa.concat_tables(parts).combine_chunks()
    return words.take(pc.sort_indices(words, _BY_RANK)[:limit])


def _counts_file(context: Context, key: int) -> Location:
    return context.scratch / f"words/{key}"


@lru_cache(maxsize=1)
def _load(root: Location, shards: tuple[Shard, ...]) -> pa.Table:
    return pa.concat_tables(read_shard(root, shard) for shard in shards).combine_chunks()


@lru_cache(maxsize=1)
def _sampler(vocabulary: Vocabulary, settings: PrepareSettings) -> Sampler:
    return Sampler(vocabulary.rows, settings)
