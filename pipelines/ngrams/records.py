"""Records: each predicted word with its full context, padded with `<s>` near a line's start."""

import numpy as np

from gramloom.arrays import Array
from gramloom.jit import kernel
from gramloom.pipelines.ngrams.counts import Counts
from gramloom.sampling.triples import Sequences
from gramloom.schemas.tables import END, START


def records_of(sequences: Sequences, order: int) -> Counts:
    """One record for every token and every line's end."""
    words = _records(sequences, order)
    return Counts(words, np.ones((1, words.shape[1]), np.int64))


def by_order(records: Counts) -> dict[int, Counts]:
    """Sorted records as n-grams: one that reaches `<s>` early is an n-gram of a lower order."""
    top = len(records.words)
    orders = np.full(records.size, top, np.int8)
    for row in records.words[: top - 2]:
        orders -= row == START
    columns = {order: np.flatnonzero(orders == order) for order in range(2, top + 1)}
    return {
        order: Counts(
            np.stack([records.words[row].take(chosen) for row in (*range(order - 1), -1)]),
            records.tallies.take(chosen, axis=1),
        )
        for order, chosen in columns.items()
    }


@kernel
def _records(sequences: Sequences, order: int) -> Array:
    tokens, before, after = sequences.tokens, sequences.before, sequences.after
    rows = len(sequences.document)
    size = len(tokens.values)
    for row in range(rows):
        size += after.offsets[row] == after.offsets[row + 1]
    words = np.empty((order, size), np.int32)
    predicted, column = words[order - 1], 0
    starts = np.empty(rows, np.int64)
    for row in range(rows):
        starts[row] = column
        for word in tokens.values[tokens.offsets[row] : tokens.offsets[row + 1]]:
            predicted[np.uint64(column)] = word
            column += 1
        if after.offsets[row] == after.offsets[row + 1]:
            predicted[column] = END
            column += 1
    for distance in range(1, order):  # Each row is the one before it, moved on by a word.
        nearer, farther = words[distance - 2 if distance > 1 else order - 1], words[distance - 1]
        for column in range(size - 1):
            farther[column + 1] = nearer[column]
        for row in range(rows):
            place = before.offsets[row + 1] - distance
            farther[starts[row]] = before.values[place] if place >= before.offsets[row] else START
    return words
