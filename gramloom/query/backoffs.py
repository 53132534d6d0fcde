"""Giving each stored n-gram the backoff weight that it has as a context.

The two tables are sorted so that this needs no search. Among the n-grams that end in one word, the
order is that of their earlier words read backwards, in `ngrams` and in `contexts` alike. And every
n-gram is a context unless it ends in `</s>`. So one cursor for each last word walks the contexts.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, offsets_of, to_numpy
from gramloom.jit import kernel
from gramloom.schemas import tables
from gramloom.schemas.folders import Dataset
from gramloom.schemas.shards import read_shard
from gramloom.threads import map_ahead


def ngrams_with_backoffs(dataset: Dataset, order: int) -> Iterator[tuple[pa.Table, Array | None]]:
    """Each shard's words and probabilities, and its log10 backoffs unless the order is the top."""
    words = tables.word_columns(order)
    shards = _read(dataset, tables.ngrams(order), [*words, "log10_probability"])
    if order == dataset.manifest.settings.order:
        yield from ((rows, None) for rows in shards)
        return
    backoffs = np.empty(dataset.manifest.rows(tables.contexts(order).name), np.float32)
    ending_in, filled = np.zeros(dataset.manifest.rows(tables.VOCABULARY.name), np.int64), 0
    for rows in _read(dataset, tables.contexts(order), [words[-1], "log10_backoff"]):
        backoffs[filled : filled + len(rows)] = to_numpy(rows["log10_backoff"])
        np.add.at(ending_in, to_numpy(rows[words[-1]]), 1)
        filled += len(rows)
    bounds = offsets_of(ending_in)
    cursors = bounds[:-1].copy()
    for rows in shards:
        yield rows, _next_backoffs(to_numpy(rows[words[-1]]), cursors, bounds[1:], backoffs)


def _read(dataset: Dataset, table: tables.Table, columns: list[str]) -> Iterator[pa.Table]:
    return map_ahead(partial(read_shard, dataset.location, columns=columns), dataset.shards(table))


@kernel
def _next_backoffs(last_words: Array, cursors: Array, ends: Array, backoffs: Array) -> Array:
    found = np.zeros(len(last_words), np.float32)
    for row, word in enumerate(last_words):
        if cursors[word] < ends[word]:
            found[row] = backoffs[cursors[word]]
            cursors[word] += 1
    return found
