"""Finding collocations, and joining them in every block. Each pass can join two tokens into one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array, contiguous, to_numpy
from gramloom.pipelines import scratch
from gramloom.pipelines.blocks import Blocks, TokenizedBlock, load_tokens, save_tokens, summarize
from gramloom.pipelines.context import once_per_process
from gramloom.pipelines.exchange import ShuffleStage, keys_for
from gramloom.pipelines.ngrams.partitions import partition_size
from gramloom.pipelines.ngrams.word_arrays import Counts
from gramloom.pipelines.stages import MapStage, Outcome, Plan
from gramloom.pipelines.word_counts import KeyTotals, WordCounting
from gramloom.schemas.settings import PrepareSettings
from gramloom.schemas.tables import PHRASES
from gramloom.storage.shards import read_shard, write_shard
from gramloom.text.lexicon import Lexicon
from gramloom.text.phrases import join_phrases
from gramloom.text.tokens import MAX_TOKEN_BYTES

_USUAL_THRESHOLDS = {"mikolov": 100.0, "npmi": 0.5}


class _PhraseWords(Outcome):
    tokens: int


@dataclass(frozen=True)
class CountPhraseWords(WordCounting[_PhraseWords]):
    """Stores the words that are common enough to be part of a phrase."""

    round: int
    outcome_type = _PhraseWords

    @property
    def name(self) -> str:
        return f"phrases {self.round} count words"

    def conclude(self, results: list[KeyTotals]) -> _PhraseWords:
        tokens = sum(block.tokens for block in self.blocks.outcome().blocks)
        words = self.commonest(results, tokens)
        common = np.count_nonzero(to_numpy(words["count"]) >= self.context.settings.min_count)
        words = words[: max(1, common)]
        scratch.save_arrays(self.folder / "words", {"token": words[0], "count": words[1]})
        return _PhraseWords(tokens=tokens)


class _Words(NamedTuple):
    lexicon: Lexicon
    counts: Array
    tokens: int


@once_per_process
def _load_words(stage: CountPhraseWords) -> _Words:
    words = scratch.load_arrays(stage.folder / "words")
    lexicon = Lexicon.of(contiguous(words["token"]))
    return _Words(lexicon, to_numpy(words["count"]), stage.outcome().tokens)


@dataclass(frozen=True)
class FindPhrases(ShuffleStage[tuple[TokenizedBlock, int], Counts, pa.Table, Outcome]):
    """Counts and scores adjacent pairs, and writes this pass's shard of the `phrases` table.

    A pair is shuffled as (key, left, right). The key depends on both words, so that a common word
    does not make a large key.
    """

    words: CountPhraseWords
    rows_type = Counts

    @property
    def name(self) -> str:
        return f"phrases {self.words.round} count pairs"

    def plan_shuffle(self) -> tuple[Sequence[tuple[TokenizedBlock, int]], int]:
        blocks = self.words.blocks.outcome().blocks
        keys = keys_for(sum(block.tokens for block in blocks), 2 * partition_size(self.context))
        return [(block, keys) for block in blocks], keys

    def send(self, item: tuple[TokenizedBlock, int]) -> Counts:
        block, keys = item
        tokens = load_tokens(self.context, block.path)
        ids = _load_words(self.words).lexicon.ids(tokens.dictionary, missing=-1).take(tokens.ids)
        counted = np.append((ids[:-1] >= 0) & (ids[1:] >= 0), False)
        counted[tokens.sentences[1:] - 1] = False
        starts = np.flatnonzero(counted)
        left, right = ids[starts], ids[starts + 1]
        pairs = np.stack([(left + right) % keys, left, right])
        return Counts.merged([Counts(pairs, np.ones((1, len(starts)), np.int64))])

    def divide(self, rows: Counts, starts: range, keys: int) -> Iterator[Counts]:
        return rows.divide([(start,) for start in starts[1:]])

    def receive(self, key: int, rows: Counts, keys: int) -> pa.Table:
        settings = self.context.settings
        lexicon, counts, tokens = _load_words(self.words)
        _, left, right = rows.words
        scores = score_pairs(rows.raw, counts[left], counts[right], tokens, settings)
        threshold = settings.phrase_threshold
        if threshold is None:
            threshold = _USUAL_THRESHOLDS[settings.phrase_score]
        chosen = np.flatnonzero((scores > threshold) & (rows.raw >= settings.min_count))
        spellings = lexicon.tokens.take(left[chosen]), lexicon.tokens.take(right[chosen])
        rounds = np.full(len(chosen), self.words.round, np.int32)
        phrases = PHRASES.of(rounds, *spellings, rows.raw[chosen], scores[chosen])
        size = pc.add(*map(pc.binary_length, spellings))
        return phrases.filter(pc.less(size, MAX_TOKEN_BYTES))

    def conclude(self, results: list[pa.Table]) -> Outcome:
        rows = pa.concat_tables(results or [PHRASES.schema.empty_table()])
        rows = rows.sort_by(
            [("score", "descending"), ("left", "ascending"), ("right", "ascending")]
        )
        return Outcome(shards=[write_shard(self.context.tables, PHRASES, self.words.round, [rows])])


def score_pairs(
    pair: Array, left: Array, right: Array, tokens: int, settings: PrepareSettings
) -> Array:
    """From the counts of each pair and of its two words. Mikolov et al. 2013; Bouma 2009."""
    by_chance = left.astype(np.float64) * right / tokens
    if settings.phrase_score == "mikolov":
        return (pair - settings.min_count) / by_chance  # type: ignore[no-any-return]
    return np.log(pair / by_chance) / np.log(tokens / pair)


@dataclass(frozen=True)
class JoinPhrases(MapStage[tuple[int, TokenizedBlock], TokenizedBlock, Blocks]):
    """Stores every block again, with this pass's phrases as single tokens."""

    phrases: FindPhrases
    outcome_type = Blocks

    @property
    def name(self) -> str:
        return f"phrases {self.phrases.words.round} join"

    def plan(self) -> Plan[tuple[int, TokenizedBlock]]:
        blocks = self.phrases.words.blocks.outcome().blocks
        return Plan(list(enumerate(blocks)), sum(block.tokens for block in blocks), "tokens")

    def work(self, item: tuple[int, TokenizedBlock]) -> TokenizedBlock:
        number, block = item
        tokens = join_phrases(load_tokens(self.context, block.path), _load_phrases(self.phrases))
        path = self.scratch_path(number)
        save_tokens(self.context, path, tokens)
        self.advance(block.tokens)
        return summarize(self.context, block.origin, path, tokens)

    def conclude(self, results: list[TokenizedBlock]) -> Blocks:
        return Blocks(blocks=results)


@once_per_process
def _load_phrases(stage: FindPhrases) -> pa.Table:
    return read_shard(stage.context.tables, stage.outcome().shards[0], ["left", "right"])
