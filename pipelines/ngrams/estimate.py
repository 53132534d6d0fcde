"""Estimating: the discounts and unigrams on one worker, then each partition's n-gram tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gramloom.arrays import Array, to_numpy
from gramloom.discounts import counts_of_counts, estimate_discounts
from gramloom.pipelines import scratch
from gramloom.pipelines.context import once_per_process
from gramloom.pipelines.encode import load_borders
from gramloom.pipelines.ngrams.kneser_ney import (
    interpolate,
    interpolate_one_context,
    unigram_probabilities,
)
from gramloom.pipelines.ngrams.levels import levels_of
from gramloom.pipelines.ngrams.partitions import Border, Partition
from gramloom.pipelines.ngrams.shared import CountShared, StoreShared
from gramloom.pipelines.ngrams.writing import SharedContext, gather, log10, write_level
from gramloom.pipelines.stages import MapStage, Outcome, Plan, Stage
from gramloom.pipelines.vocabulary import BuildVocabulary, load_vocabulary
from gramloom.schemas import tables
from gramloom.schemas.manifest import Discounts, Shard
from gramloom.storage.shards import write_table


class UnigramsOutcome(Outcome):
    discounts: list[Discounts]  # Of every order.


@dataclass(frozen=True)
class EstimateUnigrams(Stage[UnigramsOutcome]):
    """At order 1 there are no `counts`, and a word's adjusted count is its raw count."""

    vocabulary: BuildVocabulary
    counts: CountShared | None
    title = "estimate unigrams"
    outcome_type = UnigramsOutcome

    def conclude(self, results: list[Any]) -> UnigramsOutcome:
        words = load_vocabulary(self.vocabulary).rows
        raw = to_numpy(words["count"]).copy()
        raw[tables.START] = 0  # It is never predicted.
        adjusted = _continuation_counts(self.counts, raw) if self.counts else raw
        tallied = {1: counts_of_counts(adjusted)}
        if self.counts:
            tallied |= self.counts.outcome().counts_of_counts
        discounts = [estimate_discounts(order, tallied[order]) for order in sorted(tallied)]

        kept = (raw > self.context.settings.pruning(1)) | (np.arange(len(raw)) < tables.FIRST_WORD)
        probability = unigram_probabilities(adjusted, discounts[0], kept)
        scratch.save_arrays(self.folder / "probability", {"probability": probability})
        table = tables.ngrams(1)
        rows = table.of(words["id"], words["count"], adjusted, log10(probability))
        shards = write_table(self.context.tables, table, rows.filter(kept))
        return UnigramsOutcome(shards=shards, discounts=discounts)


def _continuation_counts(counts: CountShared, raw: Array) -> Array:
    """How many distinct words come before each word."""
    adjusted = np.zeros_like(raw)
    for unigrams in counts.unigrams():
        adjusted[unigrams.words[0]] = unigrams.adjusted
    return adjusted


@once_per_process
def _load_unigrams(stage: EstimateUnigrams) -> tuple[Array, Sequence[Discounts]]:
    probability = scratch.load_arrays(stage.folder / "probability")["probability"]
    return to_numpy(probability), stage.outcome().discounts


@dataclass(frozen=True)
class EstimateNgrams(MapStage[Partition, list[Shard], Outcome]):
    shared: StoreShared
    unigrams: EstimateUnigrams
    title = "estimate n-grams"

    def plan(self) -> Plan[Partition]:
        borders = load_borders(self.shared.counts.partitions.sequences)
        partitions = [Partition.of(borders, number) for number in range(len(borders))]
        return Plan(partitions, len(partitions))

    def work(self, item: Partition) -> list[Shard]:
        levels = list(levels_of(self.shared.counts.partitions.records(item.number), item))
        unigrams, discounts = _load_unigrams(self.unigrams)
        probability = unigrams.take(levels.pop().word)
        borders = self._under_border(item.lower), self._under_border(item.upper)
        shards: list[Shard] = []
        for below, above in zip(*borders, strict=True):
            level = levels.pop()
            kept = level.raw > self.context.settings.pruning(level.order)
            lower = gather(probability, level.shorter)
            estimate = interpolate(
                level.context, level.adjusted, lower, discounts[level.order - 1], kept
            )
            probability = estimate.probability
            for context, shared in ((0, below), (len(level.kind) - 1, above)):
                if shared and level.context_at(context) == shared.context:
                    rows = level.under(context)
                    probability[rows] = shared.probabilities_of(level.word[rows])
            if below and above and below.context == above.context:
                continue  # A shared context is written by the first partition that has it.
            shards += write_level(self.context, item.number, level, estimate, above)
        self.advance()
        return shards

    def conclude(self, results: list[list[Shard]]) -> Outcome:
        return Outcome(shards=[shard for shards in results for shard in shards])

    def _under_border(self, border: Border | None) -> Iterator[SharedContext | None]:
        """For each order from 2 up, the context that a border runs through, from its whole counts."""
        unigrams, discounts = _load_unigrams(self.unigrams)
        shorter = None
        for order in range(2, self.context.settings.order + 1):
            if not border or tables.START in border[: order - 2]:  # No n-gram has `<s>` twice.
                yield None
                continue
            ngrams = self.shared.under(border[: order - 1])
            words, kept = ngrams.words[-1], ngrams.raw > self.context.settings.pruning(order)
            lower = shorter.probabilities_of(words) if shorter else unigrams.take(words)
            estimate = interpolate_one_context(ngrams.adjusted, lower, discounts[order - 1], kept)
            shorter = SharedContext(border[: order - 1], ngrams, estimate)
            yield shorter
