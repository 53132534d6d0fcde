"""One order of one partition in; out come a shard of its n-grams and a shard of their contexts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gramloom.arrays import Array
from gramloom.jit import kernel
from gramloom.pipelines.context import Context
from gramloom.pipelines.ngrams.kneser_ney import Estimate
from gramloom.pipelines.ngrams.levels import OWN, CountedLevel
from gramloom.pipelines.ngrams.word_arrays import Counts
from gramloom.schemas import tables
from gramloom.schemas.manifest import Shard
from gramloom.storage.shards import write_shard


class SharedContext(NamedTuple):
    """A context that a border runs through, with the n-grams of every partition under it."""

    context: tuple[int, ...]  # Nearest word first.
    ngrams: Counts
    estimate: Estimate

    def probabilities_of(self, words: Array) -> Array:
        rows: Array = self.ngrams.words[-1].searchsorted(words)
        return self.estimate.probability[rows]


def write_level(
    run: Context,
    partition: int,
    level: CountedLevel,
    estimate: Estimate,
    above: SharedContext | None,
) -> Iterator[Shard]:
    """The partition's own contexts, and after them the one that its upper border runs through."""
    order, pruning = level.order, run.settings.pruning
    is_written = level.kind == OWN
    if not above and not is_written.any():
        return
    rows, owners, continuations = _by_context(level.context, level.raw, pruning(order), is_written)
    if pruning(order - 1):  # A context's own count is the sum of its continuations' counts.
        is_written &= _is_kept(run, level.context_words(), np.bincount(level.context, level.raw))
    contexts = np.flatnonzero(is_written).astype(np.uint32)

    before = level.context_words()[::-1]
    own = level.word, level.raw, level.adjusted, log10(estimate.probability)
    ngram_columns = [*((words, owners) for words in before), *((values, rows) for values in own)]
    of_contexts = *before, continuations, log10(estimate.backoff)
    context_columns = [(values, contexts) for values in of_contexts]
    for table, columns, last in zip(
        (tables.ngrams(order), tables.contexts(order - 1)),
        (ngram_columns, context_columns),
        _columns_of(run, above) if above else (None, None),
        strict=True,
    ):
        ends = last or [values[:0] for values, _ in columns]
        arrays = [_gather(*column, end) for column, end in zip(columns, ends, strict=True)]
        yield write_shard(run.tables, table, partition, [table.of(*arrays)])


def _is_kept(run: Context, context_words: list[Array], counts: Array) -> Array:
    is_kept = counts > run.settings.pruning(len(context_words))
    return is_kept | (context_words[0] < tables.FIRST_WORD) if len(context_words) == 1 else is_kept


def _columns_of(run: Context, shared: SharedContext) -> tuple[list[Array], list[Array]]:
    """Its rows of the two tables."""
    (rows,) = np.nonzero(shared.ngrams.raw > run.settings.pruning(len(shared.context) + 1))
    ngrams, words = shared.ngrams.take(rows), list(np.array(shared.context, np.int32)[:, None])
    logs = log10(shared.estimate.probability[rows])
    context = *words[::-1], np.array([len(rows)], np.int32), log10(shared.estimate.backoff)
    is_kept = _is_kept(run, words, shared.ngrams.raw.sum(keepdims=True))
    return (
        [*ngrams.words[-2::-1], ngrams.words[-1], ngrams.raw, ngrams.adjusted, logs],
        [column[is_kept] for column in context],
    )


def log10(probabilities: Array) -> Array:
    with np.errstate(divide="ignore"):
        logs: Array = probabilities.astype(np.float32)
        np.log10(logs, out=logs)
    return np.minimum(logs, 0, out=logs)


@kernel
def _by_context(
    context: Array, raw: Array, pruning: int, is_written: Array
) -> tuple[Array, Array, Array]:
    """A counting sort of the n-grams that are written, which keeps each context's words in order.

    Returns their rows, their contexts, and how many each context has.
    """
    sizes = np.zeros(len(is_written), np.int32)
    for row, own in enumerate(context):
        sizes[own] += raw[row] > pruning
    # Those that are not written go to a spare place at the end, so that no loop branches.
    cursors, size = np.empty(len(sizes), np.uint32), 0
    for own in range(len(sizes)):
        cursors[own] = size
        size += sizes[own] * is_written[own]
    places = np.empty(len(context), np.uint32)
    for row, own in enumerate(context):
        is_kept = is_written[own] & (raw[row] > pruning)
        places[row] = cursors[own] if is_kept else size
        cursors[own] += is_kept
    rows, owners = np.empty(size + 1, np.uint32), np.empty(size + 1, np.uint32)
    for row, own in enumerate(context):
        place = places[row]
        rows[place], owners[place] = row, own
    return rows[:size], owners[:size], sizes


def gather(values: Array, rows: Array) -> Array:
    return _gather(values, rows, values[:0])


@kernel
def _gather(values: Array, rows: Array, end: Array) -> Array:
    """`values[rows]`, and then `end`. NumPy would first copy the rows into 64 bits."""
    gathered = np.empty(len(rows) + len(end), values.dtype)
    for place, row in enumerate(rows):
        gathered[place] = values[row]
    for place, value in enumerate(end):
        gathered[len(rows) + place] = value
    return gathered
