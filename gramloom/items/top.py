"""Each query's best targets by inner product, in batches and in bounded memory.

A small search is exact, and skips what targets it can by their bounds. A large one probes the
cells of an inverted file: as many as it takes for a sample of the queries to find nearly all their
exact answers. Scores are exact either way.
"""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gramloom.arrays import Array
from gramloom.threads import map_ahead
from gramloom.vectors.nearest import nearest, with_column

if TYPE_CHECKING:
    from gramloom.items.bounds import Bounds
    from gramloom.items.cells import Cells

log = logging.getLogger(__name__)

_MOST_EXACT_PAIRS = 10**10  # About 20 s of one core, at dimension 64.
# Bounds repay their making only in a search of some size, and if they spare most targets.
_FEWEST_BOUNDED_PAIRS, _MOST_SHARE_SCORED = 10**8, 0.15
_LONGEST_BOUNDED_LIST = 256  # Answers are put in their places one by one.
_BOUNDED_AT_A_TIME = 2048
_ANSWERS_AT_A_TIME = 1 << 18
_PROBES_AT_A_TIME = 1 << 21
_RECALL = 0.97  # The manual promises 95%. The rest is for the sample's error.
_SAMPLE, _TRIAL = 500, 64
_FIRST_BAND = 4096


class Best(NamedTuple):
    """Row `i` answers query `start + i`, best first. Past its last answer, `found` is -1."""

    start: int
    found: Array
    scores: Array


def top_targets(
    queries: Array, targets: Array, top: int, *, bias: Array | None = None, own: Array | None = None
) -> Iterator[Best]:
    """The `top` targets by `queries[i] @ targets[j] + bias[j]`, for one batch of queries after another.

    Query `i` never finds `own[i]`, and no query finds a target whose bias is minus infinity.
    """
    top = min(top, len(targets))
    eligible = np.arange(len(targets)) if bias is None else np.flatnonzero(bias > -np.inf)
    position = np.full(len(targets) + 1, -1)  # The last is that of an `own` of -1.
    position[eligible] = np.arange(len(eligible))
    excluded = np.full(len(queries), -1) if own is None else position[own]
    if bias is not None:  # The bias is one more column, against a column of ones in the queries.
        targets = with_column(targets, bias)
    if len(eligible) < len(targets):
        targets = targets[eligible]

    search = _Search(queries, targets, excluded, top)
    is_large = len(queries) * len(targets) > _MOST_EXACT_PAIRS and top < len(targets)
    for start, rows, scores in search.through_cells() if is_large else search.exactly():
        found, is_answer = np.full(rows.shape, -1), scores > -np.inf
        found[is_answer] = eligible[rows[is_answer]]
        yield Best(start, found, scores)


@dataclass(frozen=True)
class _Search:
    queries: Array
    targets: Array  # With the bias, if any, as their last column.
    excluded: Array
    top: int

    def exactly(self) -> Iterator[Best]:
        queries, size = range(len(self.queries)), _ANSWERS_AT_A_TIME // max(self.top, 1)
        if bounds := self._useful_bounds():
            batches = _batches(queries, min(size, _BOUNDED_AT_A_TIME))
            return _on_every_core(partial(self._bounded, bounds), batches)
        return (Best(int(batch[0]), *self._exact(batch)) for batch in _batches(queries, size))

    def through_cells(self) -> Iterator[Best]:
        from gramloom.items.cells import Cells  # Faiss is slow to import, and seldom needed.

        cells = Cells(self.targets)
        for band in _bands(len(self.queries)):
            probes = self._enough_probes(cells, band)
            log.debug("queries from %d probe %d of %d cells", band.start, probes, cells.count)
            size = min(_PROBES_AT_A_TIME // probes, _ANSWERS_AT_A_TIME // self.top)
            yield from _on_every_core(partial(self._probe, cells, probes), _batches(band, size))

    def _useful_bounds(self) -> "Bounds | None":
        if len(self.queries) * len(self.targets) < _FEWEST_BOUNDED_PAIRS:
            return None
        if self.top > _LONGEST_BOUNDED_LIST or len(self.queries) < _BOUNDED_AT_A_TIME:
            return None
        from gramloom.items.bounds import Bounds  # Numba is slow to import.

        sample = np.random.default_rng(0).permutation(len(self.queries))[:_SAMPLE]
        with _one_blas_thread():
            bounds, tried = Bounds(self.targets, self._asked(sample)), sample[:_TRIAL]
            scored = bounds.search(self._asked(tried), self.excluded[tried], self.top)[2]
        return bounds if scored <= _MOST_SHARE_SCORED * len(tried) * len(self.targets) else None

    def _bounded(self, bounds: "Bounds", batch: Array) -> Best:
        rows, scores, _ = bounds.search(self._asked(batch), self.excluded[batch], self.top)
        return Best(int(batch[0]), rows, scores)

    def _enough_probes(self, cells: "Cells", band: range) -> int:
        sample = np.random.default_rng(0).permutation(band)[:_SAMPLE]
        sample = sample[self._asked(sample).any(axis=1)]  # To a zero query, all targets are equal.
        if not len(sample):
            return 1
        needed = cells.probes_to_find(self._asked(sample), self._exact(sample)[0])
        return math.ceil(float(np.quantile(needed, _RECALL)))

    def _probe(self, cells: "Cells", probes: int, batch: Array) -> Best:
        rows, scores = cells.search(self._asked(batch), self.top + 1, probes)
        is_own = rows == self.excluded[batch, None]
        kept = np.argsort(is_own, axis=1, kind="stable")[:, : self.top]
        rows, scores = (np.take_along_axis(each, kept, axis=1) for each in (rows, scores))
        short = np.flatnonzero((rows < 0).any(axis=1))  # Their cells held too few targets.
        rows[short], scores[short] = self._exact(batch[short])
        return Best(int(batch[0]), rows, scores)

    def _exact(self, batch: Array) -> tuple[Array, Array]:
        rows = np.full((len(batch), self.top), -1)
        scores = np.full((len(batch), self.top), -np.inf, np.float32)
        if width := min(self.top, len(self.targets)):
            rows[:, :width], scores[:, :width] = nearest(
                self.targets, self._asked(batch), self.excluded[batch, None], width
            )
        return rows, scores

    def _asked(self, batch: Array) -> Array:
        queries: Array = self.queries[batch]
        has_bias = self.targets.shape[1] > queries.shape[1]
        return with_column(queries, 1) if has_bias else queries


def _one_blas_thread() -> AbstractContextManager[object]:
    """BLAS's own threads gain nothing on small products, and spin while they wait for more."""
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, "blas")  # type: ignore[no-any-return]


def _on_every_core(search: Callable[[Array], Best], batches: Iterable[Array]) -> Iterator[Best]:
    with _one_blas_thread():
        yield from map_ahead(search, batches)


def _bands(count: int) -> Iterator[range]:
    """Ranges that each end four times as far on as the last.

    Queries come commonest first. The common ones matter most, and lie elsewhere than the many rare
    ones, which would be all that a single sample saw.
    """
    start, stop = 0, _FIRST_BAND
    while start < count:
        yield range(start, min(stop, count))
        start, stop = stop, 4 * stop


def _batches(rows: range, size: int) -> Iterator[Array]:
    size = max(size, 1)
    return (np.arange(start, min(start + size, rows.stop)) for start in rows[::size])
