"""Exact nearest neighbours by dot product or cosine, for many queries at once."""

import numpy as np

from gramloom.arrays import Array, ranges

# A tile of scores stays in the cache. Within it, only the maximum of each group of rows is looked at,
# unless that could still be among a query's best.
_QUERIES, _SCORES, _GROUP = 1024, 1 << 21, 32


def unit_rows(vectors: Array) -> Array:
    """Rows of length 1. A zero row stays zero."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    unit: Array = vectors / np.where(lengths > 0, lengths, 1)[:, None]
    return unit


def with_column(rows: Array, values: Array | float) -> Array:
    wider = np.empty((len(rows), rows.shape[1] + 1), np.float32)
    wider[:, :-1], wider[:, -1] = rows, values
    return wider


def nearest(rows: Array, queries: Array, excluded: Array, top: int) -> tuple[Array, Array]:
    """The `top` rows with the greatest dot product with each query, and those products.

    `excluded[i]` lists rows that query `i` must not find; they score minus infinity. Of rows with
    equal products, the earlier comes first.
    """
    top = min(top, len(rows))
    found, products = np.empty((len(queries), top), np.int64), np.empty((len(queries), top), "f4")
    for start in range(0, len(queries), _QUERIES):
        part = slice(start, start + _QUERIES)
        query, row, product = _candidates(rows, queries[part], top + excluded.shape[1])
        product[(excluded[part][query] == row[:, None]).any(axis=1)] = -np.inf
        order = np.lexsort((-product, query))
        firsts = query[order].searchsorted(np.arange(len(queries[part])))
        best = order[ranges(firsts, np.full(len(firsts), top))].reshape(-1, top)
        found[part], products[part] = row[best], product[best]
    return found, products


def _candidates(rows: Array, queries: Array, top: int) -> tuple[Array, Array, Array]:
    """(query, row, product) for each query's best `top`, and a few more."""
    step = _SCORES // len(queries) // _GROUP * _GROUP
    buffer = np.empty((min(step, len(rows) + _GROUP), len(queries)), np.float32)
    leaders, found = np.full((len(queries), top), -np.inf, np.float32), []
    floor = leaders[:, 0]
    for start in range(0, len(rows), step):
        tile = rows[start : start + step]
        scores = buffer[: -(-len(tile) // _GROUP) * _GROUP]
        np.matmul(tile, queries.T, out=scores[: len(tile)])
        scores[len(tile) :] = -np.inf
        groups = scores.reshape(-1, _GROUP, len(queries))
        maxima, earlier_floor = groups.max(axis=1), floor
        leaders = np.sort(np.concatenate([leaders, maxima.T], axis=1), axis=1)[:, -top:]
        # A row that only ties with enough earlier ones has lost. Keeping such rows would take
        # memory without bound, since a zero query ties with every row.
        floor = leaders[:, 0].copy()
        least = np.maximum(floor, np.nextafter(earlier_floor, np.inf))
        group, query = np.divmod(np.flatnonzero(maxima >= least), len(queries))
        members = groups[group, :, query]
        hit, member = np.nonzero(members >= least[query, None])
        found.append((query[hit], start + group[hit] * _GROUP + member, members[hit, member]))
    query, row, product = map(np.concatenate, zip(*found, strict=True))
    kept = product >= floor[query]
    return query[kept], row[kept], product[kept]
