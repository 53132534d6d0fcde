"""An inverted file: the targets in k-means cells, so that a query is scored against a few cells only.

Faiss makes the cells, ranks them and keeps the heaps. Its own indexes scan for one query at a time,
and lose close neighbours where they compress. Here a cell meets all its queries in one matrix product,
which is exact, and several times as fast.
"""

import math

import faiss
import numpy as np

from gramloom.arrays import Array, offsets_of
from gramloom.vectors.nearest import unit_rows, with_column

_ROWS_AT_A_TIME = 1 << 16
_SCORES_AT_A_TIME = 1 << 18  # They stay in the cache until the heaps have seen them.
_TRAINING_ROWS_PER_CELL = 40


class Cells:
    """One more column brings every target to the same length, and then the greatest inner product is
    at the least distance, which is what k-means goes by (Bachrach et al., RecSys 2014)."""

    def __init__(self, targets: Array) -> None:
        self._targets = targets
        self.count = max(1, min(2 * math.isqrt(len(targets)), len(targets) // 100))
        squares = np.einsum("ij,ij->i", targets, targets)
        self._length = math.sqrt(squares.max())
        padding = np.sqrt(squares.max() - squares)

        size = self.count * _TRAINING_ROWS_PER_CELL
        sample = np.random.default_rng(0).permutation(len(targets))[:size]
        means = faiss.Kmeans(targets.shape[1] + 1, self.count, niter=8, min_points_per_centroid=1)
        means.train(with_column(targets[sample], padding[sample]))
        self._centres = means.index

        self._cell_of = np.empty(len(targets), np.int64)
        for start in range(0, len(targets), _ROWS_AT_A_TIME):
            part = slice(start, start + _ROWS_AT_A_TIME)
            self._cell_of[part] = self._centres.assign(
                with_column(targets[part], padding[part]), 1
            ).T
        self._members = _places_of_each(self._cell_of, self.count)

    def probes_to_find(self, queries: Array, answers: Array) -> Array:
        """For each of a query's `answers`, how many cells it must probe to meet that target."""
        rank_of_cell = np.argsort(self._ranked(queries, self.count), axis=1)
        return np.take_along_axis(rank_of_cell, self._cell_of[answers], axis=1) + 1

    def search(self, queries: Array, top: int, probes: int) -> tuple[Array, Array]:
        """The best targets in each query's `probes` nearest cells (-1 if too few), and their scores."""
        faiss.omp_set_num_threads(1)  # For this thread only. The caller has one for each core.
        heaps = faiss.ResultHeap(len(queries), top, keep_max=True)
        visits = _places_of_each(self._ranked(queries, probes).ravel(), self.count)
        for members, visitors in zip(self._members, visits, strict=True):
            rows, step = self._targets[members], 1 + _SCORES_AT_A_TIME // max(len(members), 1)
            for start in range(0, len(visitors) if len(members) else 0, step):
                asking = visitors[start : start + step] // probes
                heaps.add_result_subset(asking, queries[asking] @ rows.T, members)
        heaps.finalize()
        return heaps.I, heaps.D

    def _ranked(self, queries: Array, probes: int) -> Array:
        """Each query's nearest cells, nearest first."""
        lifted = with_column(unit_rows(queries) * self._length, 0)
        cells: Array = self._centres.assign(lifted, probes)
        return cells


def _places_of_each(cells: Array, count: int) -> list[Array]:
    """For each cell, where `cells` holds it."""
    narrow = cells.astype(np.min_scalar_type(count))  # NumPy sorts 16 bits by radix.
    ends = offsets_of(np.bincount(narrow, minlength=count))[1:-1]
    return np.split(np.argsort(narrow, kind="stable"), ends)
