"""Vectors for words that a model never saw: the mean of their character n-grams' rows."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, Ragged, offsets_of, read_only, to_numpy
from gramloom.bags import Bags
from gramloom.schemas import tables
from gramloom.schemas.tables import FIRST_WORD
from gramloom.storage.folders import Model
from gramloom.text.subwords import Subwords

INPUT_ROWS, WHITENING = tables.weights("inputs"), tables.weights("whitening")


class SubwordVectors(NamedTuple):
    """The n-grams in bucket `b` have the vector `matrix[rows[b]]`, or zero if `rows[b]` is -1.

    With a `whitening` matrix, that vector is then multiplied by it.
    """

    subwords: Subwords
    rows: Array
    matrix: Array
    whitening: Array | None = None

    @classmethod
    def of(cls, model: Model, *, as_trained: bool = False) -> "SubwordVectors":
        """For a model of `--subwords`. With `as_trained`, its whitening is left out."""
        lengths = model.manifest.settings.subword_lengths
        assert lengths
        subwords = Subwords(*lengths)
        buckets, stored_rows = map(to_numpy, model.read(tables.SUBWORDS).columns)
        rows = np.full(subwords.buckets, -1, np.int32)
        rows[buckets] = stored_rows
        whitening = None if as_trained else model.matrix(WHITENING)
        return cls(subwords, rows, model.matrix(INPUT_ROWS), whitening)

    def compose(self, words: pa.Array) -> Array:
        """A vector for each word. It is zero if none of the word's n-grams has a row."""
        sums, counts = self.sums(Ragged.of_strings(words))
        sums /= np.maximum(counts, 1)[:, None]
        return sums

    def sums(self, words: Ragged) -> tuple[Array, Array]:
        """For each word's UTF-8 bytes, the sum of its n-grams' vectors, and their number."""
        offsets, buckets = self.subwords.of_bytes(words)
        rows = self.rows[buckets]
        stored = rows >= 0
        bags = offsets_of(stored)[offsets], rows[stored], np.ones(stored.sum(), np.float32)
        return self._whitened(Bags(*map(read_only, bags)).vectors(self.matrix)), np.diff(offsets)

    def of_buckets(self, buckets: Array | slice) -> Array:
        rows = self.rows[buckets]
        vectors = np.zeros((len(rows), self.matrix.shape[1]), np.float32)
        vectors[rows >= 0] = self.matrix[rows[rows >= 0]]
        return self._whitened(vectors)

    def _whitened(self, vectors: Array) -> Array:
        return vectors if self.whitening is None else vectors @ self.whitening


def trained_inputs(model: Model) -> Array:
    """The words' input vectors as training left them: those that go with `weights/outputs`."""
    if model.manifest.settings.subwords:
        ngrams, named = (
            SubwordVectors.of(model, as_trained=True),
            model.read(tables.EMBEDDINGS, ["token"]),
        )
        sums, counts = ngrams.sums(Ragged.of_strings(named["token"]))
        sums += ngrams.matrix[FIRST_WORD : FIRST_WORD + len(sums)]  # Each word's own row.
        sums /= counts[:, None] + 1
        return sums
    words = model.matrix(tables.EMBEDDINGS)
    if model.manifest.settings.adds_outputs:
        words = words - model.matrix(tables.weights("outputs"))[FIRST_WORD:]
    return words
