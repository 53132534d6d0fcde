"""The vocabulary, with its subsampling and noise tables."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gramloom.arrays import contiguous, to_numpy
from gramloom.pipelines.context import once_per_process
from gramloom.pipelines.layout import lay_out
from gramloom.pipelines.stages import Outcome
from gramloom.pipelines.word_counts import KeyTotals, WordCounting
from gramloom.sampling.probabilities import sample_threshold, sampling_tables
from gramloom.schemas.errors import InputError
from gramloom.schemas.manifest import Dropped, Totals
from gramloom.schemas.settings import PrepareSettings
from gramloom.schemas.tables import FIRST_WORD, RESERVED, VOCABULARY
from gramloom.storage.shards import read_shard, write_table


class VocabularyOutcome(Outcome):
    totals: Totals
    dropped: Dropped
    sample: float  # The subsampling threshold.
    ready_made: bool  # Every text came as a list of tokens.


class Vocabulary(NamedTuple):
    rows: pa.Table
    totals: Totals


@dataclass(frozen=True)
class BuildVocabulary(WordCounting[VocabularyOutcome]):
    title = "count words"
    outcome_type = VocabularyOutcome

    def conclude(self, results: list[KeyTotals]) -> VocabularyOutcome:
        settings, blocks = self.context.settings, self.blocks.outcome().blocks
        layout = lay_out(self.context, blocks)
        words = self.commonest(results, layout.tokens)
        counts = to_numpy(words["count"])
        trained = counts[counts >= settings.min_count]
        _require_two_words(words, len(trained), settings)

        sample = sample_threshold(trained, settings)
        unknown = layout.tokens - int(counts.sum())
        rows = VOCABULARY.of(
            np.arange(FIRST_WORD + len(words), dtype=np.int32),
            pa.concat_arrays([pa.array(RESERVED), contiguous(words["token"])]),
            np.concatenate([[unknown, layout.sentences, layout.sentences], counts]),
            *sampling_tables(trained, sample, settings, len(words) - len(trained)).values(),
        )
        totals = Totals(
            documents=layout.documents,
            sentences=layout.sentences,
            tokens=layout.tokens,
            words=len(words),
            trained_words=len(trained),
            unknown_tokens=unknown,
            words_over_max_vocab=sum(result.words for result in results) - len(words),
        )
        return VocabularyOutcome(
            shards=write_table(self.context.tables, VOCABULARY, rows),
            totals=totals,
            dropped=layout.dropped,
            sample=sample,
            ready_made=all(block.origin.ready_made for block in blocks if block.tokens),
        )


@once_per_process
def load_vocabulary(stage: BuildVocabulary) -> Vocabulary:
    outcome = stage.outcome()
    parts = [read_shard(stage.context.tables, shard) for shard in outcome.shards]
    return Vocabulary(pa.concat_tables(parts).combine_chunks(), outcome.totals)


def _require_two_words(words: pa.Table, trained: int, settings: PrepareSettings) -> None:
    word, text = ("item", "events") if settings.events else ("word", "text")
    if len(words) < 2:
        found = f"1 distinct {word}" if len(words) else f"0 distinct {word}s"
        flag = "--item-field" if settings.events else "--tokenizer"
        raise InputError(
            f"the input has {found}, and at least 2 are needed; give it more varied {text}, "
            f"or check {flag}"
        )
    if trained < 2:
        raise InputError(
            f"fewer than 2 {word}s occur {settings.min_count} times or more; give it more {text}, "
            f"or lower --min-count to {words['count'][1]}"
        )
