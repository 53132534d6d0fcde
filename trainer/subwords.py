"""The bags of a vocabulary under `--subwords`, and their part of a model."""

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, Ragged, read_only, to_numpy
from gramloom.bags import make_bags
from gramloom.schemas import tables
from gramloom.schemas.manifest import Shard
from gramloom.schemas.settings import TrainSettings
from gramloom.schemas.tables import FIRST_WORD
from gramloom.storage.shards import write_table
from gramloom.text.subword_vectors import INPUT_ROWS, WHITENING, SubwordVectors
from gramloom.text.subwords import BUCKETS, Subwords
from gramloom.trainer.matrices import transform
from gramloom.trainer.postprocessing import (
    add_outputs,
    affix_weights,
    restoring_weights,
    row_weights,
    whitening,
)
from gramloom.trainer.vectors import VectorWriter


class SubwordRows:
    """Input rows past the words' own belong to n-grams that several words have."""

    def __init__(self, trained_words: pa.Table, settings: TrainSettings) -> None:
        assert settings.subword_lengths
        self._lengths, self._settings = settings.subword_lengths, settings
        self._words = trained_words
        offsets, buckets = Subwords(*self._lengths).of(trained_words["token"])
        by_id = Ragged(np.pad(offsets, (FIRST_WORD, 0)), buckets)
        self.bags, self._features = make_bags(by_id)
        self.extra_rows = self._features.size - FIRST_WORD - len(trained_words)

    def carry_over(
        self, inputs: Array, words: Array, previous: SubwordVectors | None, scale: float
    ) -> None:
        """The own rows of `words` hold their earlier vectors, which their bags must now add up to.

        An n-gram starts from its earlier row, times `scale`, or else from the mean of its words.
        """
        wanted, bags = inputs[words], self.bags
        shared = slice(len(bags.offsets) - 1, None)
        inputs[shared] += bags.by_row(words, len(inputs)).vectors(inputs)[shared]
        if previous and previous.subwords == Subwords(*self._lengths):
            is_old = previous.rows[self._features.features] >= 0
            rows, first = np.unique(self._features.rows[is_old], return_index=True)
            inputs[rows] = scale * previous.of_buckets(self._features.features[is_old][first])
        bags.solve_own_rows(inputs, words, wanted)

    def vectors(self, inputs: Array, outputs: Array) -> tuple[Array, list[Array]]:
        """The words' final vectors, and the matrices that must turn with them."""
        bags, weights = self.bags, row_weights(*self._describe_rows(), sum(self._lengths) / 2)
        holders = np.bincount(bags.rows, minlength=len(inputs))
        weights *= affix_weights(holders, len(self._words)) * restoring_weights(holders, inputs)
        shares = bags.shares * weights.astype(np.float32)[bags.rows]
        words = bags._replace(shares=read_only(shares)).vectors(inputs)
        if self._settings.loss != "hierarchical":  # A tree's output rows are not words'.
            counts = to_numpy(self._words["count"])
            add_outputs(words[FIRST_WORD:], outputs[FIRST_WORD:], counts)
        self._whitening = whitening(words[FIRST_WORD:])
        transform([words], self._whitening)
        return words, [self._whitening]

    def write(self, writer: VectorWriter, inputs: Array) -> list[Shard]:
        buckets = tables.SUBWORDS.of(self._features.features, self._features.rows)
        return [
            *write_table(writer.root, tables.SUBWORDS, buckets),
            *writer.write(INPUT_ROWS, inputs, threads=1),
            *writer.write(WHITENING, self._whitening),
        ]

    def _describe_rows(self) -> tuple[Array, Array]:
        """The mean length of the n-grams that use each row, and the share that start a word."""
        (shortest, longest), size = self._lengths, self._features.size
        row_of_bucket = np.zeros(BUCKETS, np.int32)
        row_of_bucket[self._features.features] = self._features.rows
        uses, characters, prefixes = np.zeros((3, size))
        for length in range(shortest, longest + 1):
            offsets, buckets = Subwords(length, length).of(self._words["token"])
            rows = row_of_bucket[buckets]
            counts = np.bincount(rows, minlength=size)
            uses += counts
            characters += length * counts
            if length > 1:  # A single character does not show where it stood.
                prefixes += np.bincount(rows[offsets[:-1][np.diff(offsets) > 0]], minlength=size)
        own = slice(FIRST_WORD + len(self._words))  # Such a row counts as one of the longest.
        uses[own], characters[own], prefixes[own] = 1, longest, 0
        return characters / uses, prefixes / uses
