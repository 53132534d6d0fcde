"""Counting the n-grams of every order with one shuffle of the longest ones."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gramloom.pipelines import scratch
from gramloom.pipelines.context import reconcile
from gramloom.pipelines.encode import WriteSequences, load_borders
from gramloom.pipelines.exchange import ShuffleStage
from gramloom.pipelines.ngrams.levels import levels_of
from gramloom.pipelines.ngrams.partitions import Partition
from gramloom.pipelines.ngrams.records import PackedNgrams
from gramloom.pipelines.ngrams.word_arrays import Levels
from gramloom.pipelines.stages import Outcome
from gramloom.pipelines.vocabulary import load_vocabulary
from gramloom.sampling.histories import histories
from gramloom.sampling.triples import Sequences
from gramloom.schemas.manifest import Shard
from gramloom.schemas.tables import FIRST_WORD, SEQUENCES
from gramloom.storage.shards import read_shard


class Counted(NamedTuple):
    """What one key of a shuffle found, and how many rows it left for the next stage."""

    key: int
    counts_of_counts: dict[int, list[int]]
    records: int
    rows_left: int


class CountsOutcome(Outcome):
    keys: list[int]
    counts_of_counts: dict[int, list[int]]  # By order, from 2 up.
    rows_left: int


def add_up(
    results: Sequence[Counted], earlier: Iterable[Mapping[int, list[int]]] = ()
) -> CountsOutcome:
    tallies = [*earlier, *(result.counts_of_counts for result in results)]
    return CountsOutcome(
        keys=[result.key for result in results],
        counts_of_counts={
            order: np.sum([tally[order] for tally in tallies], axis=0).tolist()
            for order in tallies[0]
        },
        rows_left=sum(result.rows_left for result in results),
    )


@dataclass(frozen=True)
class CountNgrams(ShuffleStage[Shard, PackedNgrams, Counted, CountsOutcome]):
    """Each partition stores its records, and its part of the counts that others have a part of."""

    sequences: WriteSequences
    title = "count n-grams"
    outcome_type = CountsOutcome
    rows_type = PackedNgrams

    def plan_shuffle(self) -> tuple[Sequence[Shard], int]:
        return self.sequences.shards(SEQUENCES), len(load_borders(self.sequences))

    def send(self, item: Shard) -> PackedNgrams:
        sequences = Sequences.of(read_shard(self.context.tables, item))
        last_id = FIRST_WORD + load_vocabulary(self.sequences.vocabulary).totals.words - 1
        return PackedNgrams.of(
            histories(sequences, self.context.settings.order), last_id.bit_length()
        )

    def divide(self, rows: PackedNgrams, starts: range, keys: int) -> Iterator[PackedNgrams]:
        borders = load_borders(self.sequences)
        return rows.divide(np.array([borders[start] for start in starts], np.int32).T.copy())

    def receive(self, key: int, rows: PackedNgrams, keys: int) -> Counted:
        scratch.save(self.folder / f"{key}.records", *rows.pack())
        shared, tallied = [], {}
        for level in levels_of(rows, Partition.of(load_borders(self.sequences), key)):
            shared.append(level.shared_counts())
            if level.order > 1:
                tallied[level.order] = level.own_counts_of_counts()
        partial = Levels.of(shared)
        scratch.save(self.folder / f"{key}.partial", *partial.pack())
        return Counted(key, tallied, int(rows.counts.sum()), partial.size)

    def conclude(self, results: list[Counted]) -> CountsOutcome:
        self.require_every_record(results)
        return add_up(results)

    def require_every_record(self, results: list[Counted]) -> None:
        totals = self.sequences.vocabulary.outcome().totals
        found = sum(result.records for result in results)
        reconcile("n-grams counted", totals.tokens + totals.sentences, found)

    def records(self, partition: int) -> PackedNgrams:
        return PackedNgrams.unpack(scratch.load(self.folder / f"{partition}.records"))

    def partial_counts(self, partition: int) -> Levels:
        return Levels.unpack(scratch.load(self.folder / f"{partition}.partial"))
