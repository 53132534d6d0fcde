"""The exact n-th smallest of more scores than memory holds.

A float32 is 32 bits that sort as its value does. One pass counts the scores by their upper 16 bits,
and a second counts by the lower 16 those that share the upper bits of a wanted one.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gramloom.arrays import Array, offsets_of

_HALF = 16
_BINS = 1 << _HALF
_SIGN = np.uint32(1 << 31)

ReadScores = Callable[[], Iterable[Array]]
"""Each call reads all the scores again, block by block in the order of the input."""


class Ranked(NamedTuple):
    score: float
    lower: int  # How many scores are lower.


class Cutoff(NamedTuple):
    """Lets in each score under `score`. Of those equal to it, the earliest in the input get in:
    all of them before block number `block`, and the first `ties` in that block."""

    score: float
    block: int
    ties: int

    def admits(self, block: int, scores: Array) -> Array:
        admitted: Array = scores < np.float32(self.score)
        (tied,) = np.nonzero(scores == np.float32(self.score))
        if block <= self.block:
            admitted[tied if block < self.block else tied[: self.ties]] = True
        return admitted


def at_positions(read: ReadScores, positions: Sequence[int]) -> list[Ranked]:
    """The scores that would stand at these positions, from 0, if all were sorted."""
    counts = np.zeros(_BINS, np.int64)
    for scores in read():
        counts += np.bincount(_keys(scores) >> _HALF, minlength=_BINS)
    starts = offsets_of(counts)
    uppers = (starts.searchsorted(positions, "right") - 1).tolist()

    within = {upper: np.zeros(_BINS, np.int64) for upper in uppers}
    for scores in read():
        keys = _keys(scores)
        for upper, counts in within.items():
            np.add.at(counts, keys[keys >> _HALF == upper] % _BINS, 1)
    found = []
    for position, upper in zip(positions, uppers, strict=True):
        before = starts[upper] + offsets_of(within[upper])
        lower = int(before.searchsorted(position, "right")) - 1
        found.append(Ranked(_score(upper << _HALF | lower), int(before[lower])))
    return found


def find_cutoff(read: ReadScores, wanted: int) -> Cutoff:
    """What lets in exactly the `wanted` lowest. There must be as many, and at least one."""
    (last,) = at_positions(read, [wanted - 1])
    missing = wanted - last.lower
    for block, scores in enumerate(read()):
        tied = int(np.count_nonzero(scores == np.float32(last.score)))
        if tied >= missing:
            return Cutoff(last.score, block, missing)
        missing -= tied
    raise AssertionError("the scores changed between two readings")


def _keys(scores: Array) -> Array:
    bits = scores.view(np.uint32)
    return np.where(bits >= _SIGN, ~bits, bits | _SIGN)


def _score(key: int) -> float:
    bits = np.uint32(key)
    return as_written((bits ^ _SIGN if bits >= _SIGN else ~bits).view(np.float32))


def as_written(score: np.floating) -> float:
    """With the fewest digits that name this float32, as in the records."""
    return float(str(score))
