"""A word's vector as a weighted mean of rows: its own row, and a row for each of its features.

This is fastText's model, where the features are character n-grams. A step adds the word's whole
gradient to every row of its bag, so the mean moves just as a single row would.
"""

from typing import NamedTuple

import numpy as np

from gramloom.arrays import Array, Ragged, offsets_of, ranges, read_only
from gramloom.jit import kernel


class Bags(NamedTuple):
    """Word `w` is the sum of `shares[i] * matrix[rows[i]]` over `offsets[w] <= i < offsets[w + 1]`."""

    offsets: Array
    rows: Array
    shares: Array

    def vectors(self, matrix: Array) -> Array:
        return _weighted_sums(self, read_only(matrix))

    def by_row(self, words: Array, size: int) -> "Bags":
        """For each of `size` rows, the mean of the own rows of those `words` whose bags hold it."""
        lengths = np.diff(self.offsets)[words]
        rows = self.rows[ranges(self.offsets[words], lengths)]
        counts = np.bincount(rows, minlength=size)
        holders = np.repeat(words.astype(np.int32), lengths)[rows.argsort(kind="stable")]
        shares = np.repeat(1 / np.maximum(counts, 1), counts).astype(np.float32)
        return Bags(read_only(offsets_of(counts)), read_only(holders), read_only(shares))

    def solve_own_rows(self, matrix: Array, words: Array, wanted: Array) -> None:
        """Sets the own row of each of `words`, the first in its bag, so that its vector is `wanted`."""
        own = self.offsets[words]
        missing = wanted - self.vectors(matrix)[words]
        matrix[self.rows[own]] += missing / self.shares[own, None]


class FeatureRows(NamedTuple):
    """The features that some word has, in rising order, and the row of each."""

    features: Array
    rows: Array
    size: int  # All the rows: the words' own come first.


def make_bags(features: Ragged) -> tuple[Bags, FeatureRows]:
    """`features` lists those of each word. Word `w` has row `w` for its own.

    Features that belong to exactly the same words get the same gradients throughout. So they share
    one row, with a larger share. Above all, what only one word has joins that word's own row. For
    character n-grams this halves the rows, and takes a tenth off the work.
    """
    words, lengths = len(features.offsets) - 1, np.diff(features.offsets)
    owners = np.repeat(np.arange(words, dtype=np.int32), lengths)
    # A set of words is told by the sum of their random keys.
    keys = np.random.default_rng(0).integers(1, 2**64, words, np.uint64)
    sums = np.zeros(int(features.values.max(initial=0)) + 1, np.uint64)
    np.add.at(sums, features.values, keys[owners])
    present = np.flatnonzero(sums)
    _, firsts, group, sizes = np.unique(
        np.append(keys, sums[present]), return_index=True, return_inverse=True, return_counts=True
    )
    row_of_group = np.argsort(np.argsort(firsts))
    weight_of_row = sizes[np.argsort(firsts)].astype(np.float32)

    # A bag lists each group once, by the group's first feature.
    listed = np.full(len(sums), -1, np.int32)
    leads = firsts[firsts >= words]
    listed[present[leads - words]] = row_of_group[group[leads]]
    shared = listed[features.values]
    # A feature that a word has twice is listed once too, or its row would get the gradient twice.
    size = len(firsts)
    entries = owners[shared >= 0].astype(np.int64) * size + shared[shared >= 0]
    entries, repeats = np.unique(
        np.append(entries, np.arange(words) * (size + 1)), return_counts=True
    )
    rows = (entries % size).astype(np.int32)
    offsets = entries.searchsorted(np.arange(words + 1) * size)
    shares = weight_of_row[rows] * repeats / np.repeat(lengths + 1, np.diff(offsets))
    bags = Bags(read_only(offsets), read_only(rows), read_only(shares.astype(np.float32)))
    return bags, FeatureRows(present, row_of_group[group[words:]], size)


@kernel
def _weighted_sums(bags: Bags, matrix: Array) -> Array:
    sums = np.zeros((len(bags.offsets) - 1, matrix.shape[1]), np.float32)
    for word, summed in enumerate(sums):
        for entry in range(bags.offsets[word], bags.offsets[word + 1]):
            share, row = bags.shares[entry], matrix[bags.rows[entry]]
            for column in range(len(summed)):
                summed[column] += share * row[column]
    return sums
