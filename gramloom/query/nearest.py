"""Exact nearest neighbours by cosine, for many queries at once."""

import numpy as np

from gramloom.arrays import Array

_SCORES_AT_A_TIME = 1 << 24
_GROUPS = 1024


def unit_rows(vectors: Array) -> Array:
    """Rows of length 1. A zero row stays zero."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    unit: Array = vectors / np.where(lengths > 0, lengths, 1)[:, None]
    return unit


def nearest(rows: Array, queries: Array, excluded: Array, top: int) -> tuple[Array, Array]:
    """The `top` rows with the greatest dot product with each query, and those products.

    `excluded[i]` lists rows that query `i` must not find; they score minus infinity.
    """
    top, width = min(top, len(rows)), -(-len(rows) // _GROUPS) * _GROUPS
    step = max(1, _SCORES_AT_A_TIME // width)
    found = np.empty((len(queries), top), np.int64)
    products = np.empty((len(queries), top), np.float32)
    buffer = np.full((min(step, len(queries)), width), -np.inf, np.float32)
    for start in range(0, len(queries), step):
        part = slice(start, start + step)
        scores = buffer[: len(queries[part])]
        np.matmul(queries[part], rows.T, out=scores[:, : len(rows)])
        np.put_along_axis(scores, excluded[part], -np.inf, axis=1)
        found[part] = _greatest(scores, top)
        products[part] = np.take_along_axis(scores, found[part], axis=1)
    return found, products


def _greatest(scores: Array, top: int) -> Array:
    """The best `top` scores lie in the `top` groups with the best maxima, so only those are sorted."""
    maxima = scores.reshape(len(scores), -1, _GROUPS).max(axis=1)
    groups = np.argpartition(-maxima, min(top, _GROUPS) - 1, axis=1)[:, :top]
    members = np.arange(0, scores.shape[1], _GROUPS)[:, None] + np.sort(groups)[:, None, :]
    candidates = members.reshape(len(scores), -1)
    order = np.argsort(-np.take_along_axis(scores, candidates, axis=1), axis=1)[:, :top]
    return np.take_along_axis(candidates, order, axis=1)
