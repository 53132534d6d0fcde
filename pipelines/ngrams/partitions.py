"""Dividing the sorted records into ranges of equal size.

A range holds all that its n-grams depend on: their left extensions, the other continuations of their
contexts, and their lower orders. The exceptions are the contexts that a border runs through, which
are exactly the prefixes of that border. Those are called shared, and are added up apart. So however
hot a word or a phrase is, it is spread over as many partitions as it needs.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gramloom.arrays import Array, offsets_of
from gramloom.pipelines.context import Context
from gramloom.sampling.histories import histories
from gramloom.sampling.triples import Sequences

Border = tuple[int, ...]
"""The first record of a partition. That of the first partition is only the least that was sampled."""

_SAMPLES_PER_PARTITION = 64


class Partition(NamedTuple):
    """The first has no `lower` border and the last no `upper`."""

    number: int
    lower: Border | None
    upper: Border | None

    @classmethod
    def of(cls, borders: Sequence[Border], number: int) -> "Partition":
        upper = borders[number + 1] if number + 1 < len(borders) else None
        return cls(number, borders[number] if number else None, upper)


def partition_size(context: Context) -> int:
    """Records in a partition: about as many as in a split, so that both need the same memory."""
    return context.split_size // context.settings.bytes_per_token


def sample_records(context: Context, sequences: Sequences, seed: int) -> Array | None:
    """Random records, one in each column."""
    if context.settings.order == 1:
        return None
    ends = np.diff(sequences.after.offsets) == 0
    sizes, random = np.diff(sequences.tokens.offsets) + ends, np.random.default_rng(seed)
    starts = offsets_of(sizes)
    drawn = random.binomial(starts[-1], 1 / _records_per_sample(context))
    chosen = random.integers(starts[-1], size=drawn)
    # Only the rows that hold one are made into records.
    rows, is_needed = starts.searchsorted(chosen, "right") - 1, np.zeros(len(sizes), bool)
    is_needed[rows] = True
    records = histories(sequences.filter(is_needed), context.settings.order)
    return records[:, offsets_of(sizes * is_needed)[rows] + chosen - starts[rows]]


def choose_borders(context: Context, sample: Array) -> Array:
    """A border in each row. They are distinct records, so no partition is empty."""
    if not sample.size:
        return np.zeros((1, len(sample)), sample.dtype)
    ordered = sample.T[np.lexsort(sample[::-1])]
    step = partition_size(context) // _records_per_sample(context)
    borders: Array = np.unique(ordered[::step], axis=0)
    return borders


def _records_per_sample(context: Context) -> int:
    return max(1, partition_size(context) // _SAMPLES_PER_PARTITION)
