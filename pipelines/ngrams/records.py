"""Records: each predicted word with its full context, padded with `<s>` near a line's start."""

import numpy as np

from gramloom.pipelines.ngrams.counts import Counts
from gramloom.sampling.histories import histories
from gramloom.sampling.triples import Sequences
from gramloom.schemas.tables import START


def records_of(sequences: Sequences, order: int) -> Counts:
    """One record for every token and every line's end."""
    words = histories(sequences, order)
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
