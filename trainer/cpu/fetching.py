"""Asking memory for rows a few at a time, in between the arithmetic.

A core can wait for only so many cache lines. Asked for a whole step's rows at once, it stalls; so
they queue here, and each block of a product asks for one.
"""

from typing import NamedTuple

import numpy as np

from gramloom.arrays import Array
from gramloom.jit import step
from gramloom.trainer.cpu.simd import address_of, prefetch_at

_ROOM = 256  # A power of two. What does not fit is not fetched ahead, which costs only time.


class Wanted(NamedTuple):
    addresses: Array
    counts: Array  # Of the rows that were queued, and of those that were asked for.

    @classmethod
    def empty(cls) -> "Wanted":
        return cls(np.zeros(_ROOM, np.int64), np.zeros(2, np.uint64))


@step
def want(wanted: Wanted, matrix: Array, row: int) -> None:
    wanted.addresses[wanted.counts[0] & np.uint64(_ROOM - 1)] = address_of(matrix, row)
    wanted.counts[0] += np.uint64(1)


@step
def fetch_one(wanted: Wanted, like: Array) -> None:
    """The rows are as long as those of `like`."""
    if wanted.counts[1] < wanted.counts[0]:
        prefetch_at(like, wanted.addresses[wanted.counts[1] & np.uint64(_ROOM - 1)])
        wanted.counts[1] += np.uint64(1)


@step
def fetch_all(wanted: Wanted, like: Array) -> None:
    while wanted.counts[1] < wanted.counts[0]:
        fetch_one(wanted, like)
