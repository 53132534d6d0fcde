"""Stage 3. Turns each block into shards of sequences, documents and triples."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array, Ragged, offsets_of, ranges, to_numpy
from gramloom.pipelines.context import Context, reconcile
from gramloom.pipelines.engine import parcels
from gramloom.pipelines.engine.jobs import Engine, Job, Result
from gramloom.pipelines.layout import Layout, Place
from gramloom.pipelines.ngrams.partitions import sample_records
from gramloom.pipelines.tokenize import BlockFiles
from gramloom.pipelines.vocabulary import Vocabulary
from gramloom.sampling.triples import Sequences
from gramloom.schemas.errors import InputError
from gramloom.schemas.manifest import Shard
from gramloom.schemas.shards import shard_number, write_shard
from gramloom.schemas.tables import DOCUMENTS, IDS, REJECTED, SEQUENCES, TRIPLES

_LONGEST_ROW = 1 << 15
# The trainer shuffles row groups, so it wants many; each costs it a fixed fraction of a millisecond.
_GROUPS, _SMALLEST_GROUP, _LARGEST_GROUP = 128, 1 << 11, 1 << 18


class Encoded(Result):
    shards: list[Shard]
    tokens: int = 0
    pairs: int = 0
    ngram_sample: Sequence[list[int]] = ()

    @property
    def progress(self) -> int:
        return self.tokens


def encode(
    engine: Engine, context: Context, layout: Layout, vocabulary: Vocabulary
) -> list[Encoded]:
    job = Job("write sequences", Encoded, layout.tokens, "tokens")
    encoded = engine.map(job, layout.places, partial(_encode, context, vocabulary))
    reconcile("tokens written", layout.tokens, sum(part.tokens for part in encoded))
    if context.settings.draws and not any(part.pairs for part in encoded):
        raise InputError(
            "no two kept words share a line, so there is nothing to learn vectors from; "
            "try --sample 0 or a lower --min-count, or --draws 0 for n-grams alone"
        )
    return encoded


def _encode(context: Context, vocabulary: Vocabulary, place: Place) -> Iterator[Encoded]:
    files, root = BlockFiles.of(context, place.name), context.tables
    block = parcels.load(files.content)
    if len(block["bad_rows"]):
        origins = place.origins(to_numpy(block["bad_rows"]))
        rejected = REJECTED.of(*origins, block["bad_reasons"], block["bad_contents"])
        yield Encoded(shards=[write_shard(root, REJECTED, place.number, [rejected])])
    if not len(block["ids"]):
        return
    ids = vocabulary.ids(parcels.load(files.dictionary)["token"]).take(to_numpy(block["ids"]))
    lengths = to_numpy(block["lengths"])
    sequences = _sequences(context, vocabulary, place, ids, lengths[lengths > 0])
    groups = _row_groups(sequences, vocabulary.totals.tokens)
    shards = [
        write_shard(root, SEQUENCES, place.number, groups),
        write_shard(root, DOCUMENTS, place.number, [_documents(place, np.flatnonzero(lengths))]),
    ]
    pairs = 0
    for draw in range(context.settings.draws):
        sampler = vocabulary.sampler(context.settings)
        drawn = [sampler.draw(Sequences.of(group), draw) for group in groups]
        name = f"draw-{draw:02d}-{shard_number(place.number)}"
        shards.append(write_shard(root, TRIPLES, name, (part.to_arrow(draw) for part in drawn)))
        pairs += sum(len(part.context.values) for part in drawn)
    sample = sample_records(context, Sequences.of(sequences), seed=place.number)
    yield Encoded(shards=shards, tokens=len(ids), pairs=pairs, ngram_sample=sample)


def _sequences(
    context: Context, vocabulary: Vocabulary, place: Place, ids: Array, lengths: Array
) -> pa.Table:
    """A row for each document; a long one becomes several, each with a margin on both sides."""
    before, after = (vocabulary.encode(tokens) for tokens in (place.before, place.after))
    text = np.concatenate([before, ids, after])
    bounds = len(before) + offsets_of(lengths)
    reach = np.concatenate([[0], bounds[1:-1], [len(text)]])

    pieces = -(-lengths // _LONGEST_ROW)
    document = np.repeat(np.arange(len(lengths)), pieces)
    offset = ranges(np.zeros_like(pieces), pieces) * _LONGEST_ROW
    start = bounds[document] + offset
    stop = np.minimum(start + _LONGEST_ROW, bounds[document + 1])

    def between(starts: Array, stops: Array) -> pa.Array:
        sizes = stops - starts
        return Ragged(offsets_of(sizes), text[ranges(starts, sizes)]).to_arrow(IDS)

    return SEQUENCES.of(
        place.first_document + document,
        Ragged(offsets_of(stop - start), ids).to_arrow(IDS),
        offset + np.where(document == 0, place.offset, 0),
        between(np.maximum(start - context.margin, reach[document]), start),
        between(stop, np.minimum(stop + context.margin, reach[document + 1])),
    )


def _row_groups(sequences: pa.Table, corpus_tokens: int) -> list[pa.Table]:
    """Runs of rows with nearly equal numbers of tokens."""
    size = min(max(corpus_tokens // _GROUPS, _SMALLEST_GROUP), _LARGEST_GROUP)
    offsets = Ragged.of(sequences["tokens"]).offsets
    even = np.linspace(0, offsets[-1], 1 + max(1, round(offsets[-1] / size)))
    bounds = np.unique(np.searchsorted(offsets, even))
    return [sequences[start:stop] for start, stop in pairwise(bounds)]


def _documents(place: Place, rows: Array) -> pa.Table:
    """The documents that begin in this block."""
    files, lines = place.origins(rows)
    names = pc.binary_join_element_wise(files, pa.array(lines).cast(pa.string()), ":")
    return DOCUMENTS.of(place.first_document + np.arange(len(rows)), names)[bool(place.offset) :]
