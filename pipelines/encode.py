"""Turning each block into shards of sequences, documents and triples."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gramloom.arrays import (
    Array,
    Ragged,
    contiguous,
    offsets_of,
    ranges,
    to_numpy,
    without_empty_rows,
)
from gramloom.pipelines import scratch
from gramloom.pipelines.blocks import load_groups, load_tokens, records_file
from gramloom.pipelines.context import Context, once_per_process, reconcile
from gramloom.pipelines.events.recent import recent_candidates, write_recent
from gramloom.pipelines.held_out import held_out_candidates, write_held_out
from gramloom.pipelines.layout import PlacedBlock, lay_out
from gramloom.pipelines.ngrams.partitions import Border, choose_borders, sample_records
from gramloom.pipelines.rejected import write_rejected
from gramloom.pipelines.stages import MapStage, Outcome, Plan
from gramloom.pipelines.vocabulary import BuildVocabulary, load_vocabulary
from gramloom.reading.batches import line_ids
from gramloom.sampling.triples import Sampler, Sequences
from gramloom.schemas.errors import InputError
from gramloom.schemas.manifest import Shard, by_table
from gramloom.schemas.tables import (
    DOCUMENTS,
    FIRST_WORD,
    GROUPS,
    IDS,
    SEQUENCES,
    TRIPLES,
    UNKNOWN,
    Table,
)
from gramloom.storage.shards import shard_number, write_shard
from gramloom.text.lexicon import Lexicon
from gramloom.text.tokens import Tokens

_LONGEST_ROW = 1 << 15
# The trainer shuffles row groups, so it wants many; each costs it a fixed fraction of a millisecond.
_ROW_GROUPS, _SMALLEST_GROUP, _LARGEST_GROUP = 128, 1 << 11, 1 << 18


class _Written(NamedTuple):
    shards: list[Shard]
    tokens: int = 0
    pairs: int = 0
    held_out: pa.Table | None = None
    ngram_sample: Array | None = None


@dataclass(frozen=True)
class WriteSequences(MapStage[PlacedBlock, _Written, Outcome]):
    """Also chooses the held-out lines, and the borders of the n-gram partitions."""

    vocabulary: BuildVocabulary
    title = "write sequences"

    def plan(self) -> Plan[PlacedBlock]:
        layout = lay_out(self.context, self.vocabulary.blocks.outcome().blocks)
        return Plan(layout.blocks, layout.tokens, "tokens")

    def work(self, item: PlacedBlock) -> _Written:
        context, block, number = self.context, item.block, item.number
        shards = []
        if block.origin.first_bad:
            shards.append(write_rejected(context, block.origin, item.first_line, number))
        if not block.tokens:
            return _Written(shards)

        totals = load_vocabulary(self.vocabulary).totals
        tokens = load_tokens(context, block.path)
        sequences = _sequences(context, _lexicon(self.vocabulary), item, tokens)
        groups = _row_groups(sequences, totals.tokens)
        documents = _documents(context, item, tokens)
        shards.append(write_shard(context.tables, SEQUENCES, number, groups))
        shards.append(write_shard(context.tables, DOCUMENTS, number, [documents]))
        if context.settings.events:
            times = _last_times(context, item, documents)
            shards.append(write_shard(context.tables, GROUPS, number, [times]))
            held_out = recent_candidates(context, totals, item, times, sequences)
        else:
            held_out = held_out_candidates(totals.tokens, item, tokens, sequences)
        pairs = 0
        for draw in range(context.settings.draws):
            drawn = [_sampler(self.vocabulary).draw(Sequences.of(group), draw) for group in groups]
            name = f"draw-{draw:02d}-{shard_number(number)}"
            parts = (part.to_arrow(draw) for part in drawn)
            shards.append(write_shard(context.tables, TRIPLES, name, parts))
            pairs += sum(len(part.context.values) for part in drawn)
        self.advance(block.tokens)
        return _Written(
            shards,
            len(tokens.ids),
            pairs,
            held_out,
            sample_records(context, Sequences.of(sequences), seed=number),
        )

    def conclude(self, results: list[_Written]) -> Outcome:
        context, vocabulary = self.context, load_vocabulary(self.vocabulary)
        reconcile("tokens written", vocabulary.totals.tokens, sum(part.tokens for part in results))
        if context.settings.draws and not any(part.pairs for part in results):
            raise InputError(
                "no two kept words share a line, so there is nothing to learn vectors from; "
                "try --sample 0 or a lower --min-count, or --draws 0 for n-grams alone"
            )
        samples = [part.ngram_sample for part in results if part.ngram_sample is not None]
        if samples:
            borders = choose_borders(context, np.concatenate(samples, axis=1))
            scratch.save_arrays(self.folder / "borders", {"words": borders.ravel()})
        candidates = [part.held_out for part in results if part.held_out is not None]
        shards = [shard for part in results for shard in part.shards]
        if context.settings.events:
            return Outcome(shards=shards + write_recent(context, vocabulary.totals, candidates))
        return Outcome(shards=shards + write_held_out(context, vocabulary.rows, candidates))

    def shards(self, table: Table) -> list[Shard]:
        return by_table(self.outcome().shards)[table.name]


@once_per_process
def load_borders(stage: WriteSequences) -> list[Border]:
    words = to_numpy(scratch.load_arrays(stage.folder / "borders")["words"])
    return list(map(tuple, words.reshape(-1, stage.context.settings.order).tolist()))


@once_per_process
def _lexicon(stage: BuildVocabulary) -> Lexicon:
    """Without the reserved tokens, since an item may be spelt like one."""
    return Lexicon.of(contiguous(load_vocabulary(stage).rows["token"])[FIRST_WORD:])


@once_per_process
def _sampler(stage: BuildVocabulary) -> Sampler:
    return Sampler(load_vocabulary(stage).rows, stage.context.settings)


def _sequences(context: Context, lexicon: Lexicon, placed: PlacedBlock, tokens: Tokens) -> pa.Table:
    """A row for each sentence; a long one becomes several, each with a margin on both sides."""

    def ids_of(words: pa.Array) -> Array:
        return FIRST_WORD + lexicon.ids(words, missing=UNKNOWN - FIRST_WORD)

    ids = ids_of(tokens.dictionary).take(tokens.ids)
    before = ids_of(pa.array(placed.before)) if placed.before else ids[:0]
    after = ids_of(pa.array(placed.after)) if placed.after else ids[:0]
    bounds, documents = without_empty_rows(tokens.sentences), without_empty_rows(tokens.offsets)
    reach = np.concatenate([[-len(before)], bounds[1:-1], [len(ids) + len(after)]])
    text = np.concatenate([ids, after, before])  # Negative indices reach the margin before.

    pieces = -(-np.diff(bounds) // _LONGEST_ROW)
    sentence = np.repeat(np.arange(len(pieces)), pieces)
    start = bounds[sentence] + ranges(np.zeros_like(pieces), pieces) * _LONGEST_ROW
    stop = np.append(start[1:], len(ids))
    document = documents.searchsorted(start, "right") - 1

    def between(starts: Array, stops: Array) -> pa.Array:
        sizes = stops - starts
        return Ragged(offsets_of(sizes), text[ranges(starts, sizes)]).to_arrow(IDS)

    return SEQUENCES.of(
        placed.first_document + document,
        Ragged(np.append(start, len(ids)), ids).to_arrow(IDS),
        start - documents[document] + np.where(document == 0, placed.offset, 0),
        between(np.maximum(start - context.margin, reach[sentence]), start),
        between(stop, np.minimum(stop + context.margin, reach[sentence + 1])),
    )


def _row_groups(sequences: pa.Table, corpus_tokens: int) -> list[pa.Table]:
    """Runs of rows with nearly equal numbers of tokens."""
    size = min(max(corpus_tokens // _ROW_GROUPS, _SMALLEST_GROUP), _LARGEST_GROUP)
    offsets = Ragged.of(sequences["tokens"]).offsets
    even = np.linspace(0, offsets[-1], 1 + max(1, round(offsets[-1] / size)))
    bounds = np.unique(np.searchsorted(offsets, even))
    return [sequences[start:stop] for start, stop in pairwise(bounds)]


def _documents(context: Context, placed: PlacedBlock, tokens: Tokens) -> pa.Table:
    """The documents that begin in this block."""
    rows = np.flatnonzero(np.diff(tokens.offsets))
    if context.settings.item_field:
        names, _ = load_groups(context, placed.block)
    elif context.settings.id_field:
        records = scratch.load_arrays(records_file(context, placed.block.origin.digest))
        names = records["ids"].take(rows)
    else:
        names = line_ids(*placed.origins(rows))
    documents = DOCUMENTS.of(placed.first_document + np.arange(len(rows)), names)
    return documents[1:] if placed.offset else documents


def _last_times(context: Context, placed: PlacedBlock, documents: pa.Table) -> pa.Table:
    """The `groups` table of these documents. Where lines are baskets, a later line is more recent."""
    numbers = documents["document"]
    if not context.settings.item_field:
        return GROUPS.of(numbers, numbers)
    _, times = load_groups(context, placed.block)
    return GROUPS.of(numbers, times[len(times) - len(numbers) :])
