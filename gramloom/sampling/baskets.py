"""A fresh order of each basket for each draw, so that a window holds a random few of its items."""

import numpy as np

from gramloom.arrays import Array, Ragged
from gramloom.jit import kernel
from gramloom.sampling.random import below, random_bits


@kernel
def shuffled_rows(baskets: Ragged, documents: Array, seed: np.uint64, draw: int) -> Array:
    """The values, with each row shuffled (Fisher and Yates) by bits keyed by its document."""
    items = np.empty(len(baskets.values), np.int32)
    draw_key = random_bits(random_bits(seed, 1), draw)
    for row in range(len(documents)):
        key, start = random_bits(draw_key, documents[row]), baskets.offsets[row]
        for filled in range(baskets.offsets[row + 1] - start):
            slot = np.uint64(start + below(random_bits(key, filled), filled + 1))
            items[np.uint64(start + filled)] = items[slot]
            items[slot] = baskets.values[np.uint64(start + filled)]
    return items
