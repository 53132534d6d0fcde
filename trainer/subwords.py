"""The bags of a vocabulary under `--subwords`, and their part of a model."""

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, Ragged
from gramloom.bags import make_bags
from gramloom.schemas import tables
from gramloom.schemas.manifest import Shard
from gramloom.schemas.settings import TrainSettings
from gramloom.schemas.tables import FIRST_WORD
from gramloom.storage.shards import write_table
from gramloom.text.subword_vectors import SubwordVectors
from gramloom.text.subwords import Subwords
from gramloom.trainer.vectors import VectorWriter


class SubwordRows:
    """Input rows past the words' own belong to n-grams that several words have."""

    def __init__(self, trained_words: pa.Table, settings: TrainSettings) -> None:
        assert settings.subword_lengths
        self._lengths, self._settings = settings.subword_lengths, settings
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
            old_rows = previous.rows[self._features.features]
            rows, first = np.unique(self._features.rows[old_rows >= 0], return_index=True)
            inputs[rows] = scale * previous.matrix[old_rows[old_rows >= 0][first]]
        bags.solve_own_rows(inputs, words, wanted)

    def vectors(self, inputs: Array, outputs: Array) -> tuple[Array, list[Array]]:
        """The words' vectors, and the matrices that must turn with them."""
        return self.bags.vectors(inputs), [inputs, outputs]

    def write(self, writer: VectorWriter, inputs: Array) -> list[Shard]:
        buckets = tables.SUBWORDS.of(self._features.features, self._features.rows)
        shards = write_table(writer.root, tables.SUBWORDS, buckets)
        return shards + writer.write(tables.weights("inputs"), inputs)
