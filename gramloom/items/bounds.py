"""An exact search that scores few of the targets, where a few directions decide most of a score.

They do in a model's prediction: popular items are likely after anything. Turn the vectors so that
those directions come first, and cut each into a short head and a tail. By Cauchy and Schwarz,

    query · target <= head(query) · head(target) + |tail(query)| |tail(target)|

A narrow matrix product gives these bounds. A target is scored in full only if its bound is over the
query's last answer so far.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.cpython.unsafe.numbers import trailing_zeros

from gramloom.arrays import Array
from gramloom.items.steps import dot, offer
from gramloom.jit import kernel
from gramloom.vectors.nearest import with_column

_HEAD = 22
_QUERIES, _TARGETS = 512, 256  # Their bounds stay in a core's cache.
_RUN = 64  # The bounds that are compared at once: one for each bit of an integer.
# A tail counts as longer by this share of its vector's length, which covers rounding.
_SLACK = 0.005


class Bounds:
    def __init__(self, targets: Array, sample: Array) -> None:
        """`sample` has some of the queries."""
        self._targets = np.ascontiguousarray(targets)
        self._mean = targets.mean(axis=0)  # It adds the same to all the scores of a query.
        centred = targets - self._mean
        self._directions = _leading_directions(sample, centred)
        cut = np.pad(with_column(self._cut(centred), 1), ((0, -len(targets) % _TARGETS), (0, 0)))
        self._tiles = cut.reshape(-1, _TARGETS, cut.shape[1])

    def search(self, queries: Array, excluded: Array, top: int) -> tuple[Array, Array, int]:
        """Each query's best targets but for `excluded[i]`, their scores, and how many were scored."""
        found = np.full((len(queries), top), -1)
        scores = np.full((len(queries), top), -np.inf, np.float32)
        lengths = np.linalg.norm(queries, axis=1) * np.linalg.norm(self._mean)
        cut = with_column(self._cut(queries), queries @ self._mean + _SLACK**2 * lengths)
        buffer, scored = np.empty((_QUERIES, _TARGETS), np.float32), 0
        for start in range(0, len(queries), _QUERIES):
            part = slice(start, start + _QUERIES)
            asked, bounds = cut[part], buffer[: len(cut[part])]
            state = queries[part], excluded[part], found[part], scores[part]
            for number, tile in enumerate(self._tiles):
                np.matmul(asked, tile.T, out=bounds)
                scored += _score_hopeful(bounds, self._targets, number * _TARGETS, *state)
        return found, scores, scored

    def _cut(self, rows: Array) -> Array:
        """Each row's head, and then the length of its tail."""
        heads = rows @ self._directions
        tails = np.linalg.norm(rows - heads @ self._directions.T, axis=1)
        return with_column(heads, tails + _SLACK * np.linalg.norm(rows, axis=1))


def _leading_directions(queries: Array, targets: Array) -> Array:
    """Orthogonal unit columns, which hold as much as they can of both kinds of vector."""
    spreads = [(rows.T @ rows).astype(float) for rows in (queries, targets)]
    spread = np.sum([each / (each.trace() or 1) for each in spreads], axis=0)
    return np.linalg.eigh(spread)[1][:, -_HEAD:].astype(np.float32)


@kernel
def _score_hopeful(
    bounds: Array,
    targets: Array,
    first: int,
    queries: Array,
    excluded: Array,
    found: Array,
    scores: Array,
) -> int:
    """`bounds[i, j]` is that of query `i` and target `first + j`."""
    top, scored = found.shape[1], 0
    for row in range(len(bounds)):
        for start in range(0, bounds.shape[1], _RUN):
            hopeful = _over(bounds[row, start:], scores[row, top - 1])
            while hopeful:
                target = first + start + int(trailing_zeros(hopeful))
                hopeful &= hopeful - 1
                if target < len(targets) and target != excluded[row]:
                    score = dot(queries[row], targets[target])
                    offer(found[row], scores[row], 0, top, target, score)
                    scored += 1
    return scored


@numba.extending.intrinsic  # type: ignore[untyped-decorator]
def _over(_: Any, bounds: Any, floor: Any) -> Any:
    """Bit `j` says whether `bounds[j]` is over the floor. LLVM would compare them one at a time."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        run = ir.VectorType(ir.FloatType(), _RUN)
        address = context.make_array(bounds)(context, builder, args[0]).data
        values = builder.load(builder.bitcast(address, run.as_pointer()), align=4)
        first = builder.insert_element(run(None), args[1], ir.IntType(32)(0))
        floors = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), _RUN)(None))
        return builder.bitcast(builder.fcmp_ordered(">", values, floors), ir.IntType(_RUN))

    return numba.int64(bounds, numba.float32), generate
