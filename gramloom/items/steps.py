"""Steps that several of the kernels in this folder share."""

from functools import partial

import numpy as np

from gramloom.arrays import Array
from gramloom.jit import step


@step
def offer(chosen: Array, keys: Array, start: int, stop: int, candidate: int, key: float) -> None:
    """`chosen[start:stop]` holds those with the greatest keys, in falling order. A tie comes last."""
    at = stop - 1
    if key <= keys[at]:
        return
    while at > start and keys[at - 1] < key:
        chosen[at], keys[at] = chosen[at - 1], keys[at - 1]
        at -= 1
    chosen[at], keys[at] = candidate, key


@partial(step, fastmath={"reassoc", "contract"})  # Adding in any order lets it be vectorized.
def dot(left: Array, right: Array) -> float:
    total = np.float32(0)
    for column in range(len(left)):
        total += left[column] * right[column]
    return total  # type: ignore[return-value]
