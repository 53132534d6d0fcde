"""Each query's best targets by inner product, in batches and in bounded memory."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gramloom.arrays import Array
from gramloom.vectors.nearest import nearest

_ANSWERS_AT_A_TIME = 1 << 18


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
    own = np.full(len(queries), -1) if own is None else own
    eligible = np.arange(len(targets)) if bias is None else np.flatnonzero(bias > -np.inf)
    position = np.full(len(targets) + 1, -1)  # The last is that of an `own` of -1.
    position[eligible] = np.arange(len(eligible))
    if bias is not None:  # The bias is one more column, against a column of ones in the queries.
        targets = _with_column(targets, bias)
    if len(eligible) < len(targets):
        targets = targets[eligible]

    step = max(1, _ANSWERS_AT_A_TIME // max(top, 1))
    for start in range(0, len(queries), step):
        batch, excluded = queries[start : start + step], position[own[start : start + step]]
        if bias is not None:
            batch = _with_column(batch, 1)
        found = np.full((len(batch), top), -1)
        scores = np.full((len(batch), top), -np.inf, np.float32)
        if width := min(top, len(targets)):
            rows, scores[:, :width] = nearest(targets, batch, excluded[:, None], width)
            found[:, :width] = np.where(scores[:, :width] > -np.inf, eligible[rows], -1)
        yield Best(start, found, scores)


def _with_column(rows: Array, values: Array | float) -> Array:
    wider = np.empty((len(rows), rows.shape[1] + 1), np.float32)
    wider[:, :-1], wider[:, -1] = rows, values
    return wider
