"""Walking the trie for many positions at once."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gramloom.arrays import Array
from gramloom.jit import kernel
from gramloom.query.language.index import Level

_IN_STEP = 1024


class Match(NamedTuple):
    """At one order, for each prediction: the row of its context and its own row, or -1."""

    context: Array
    row: Array


def walk(levels: list[Level], ids: Array) -> list[Array]:
    """For each order, the row of the n-gram that ends at each position, or -1."""
    rows = [ids.astype(np.int64)]
    for shorter, longer in pairwise(levels):
        rows.append(_extend(shorter.followers, longer.word, rows[-1], ids))
    return rows


@kernel
def _extend(followers: Array, words: Array, shorter: Array, ids: Array) -> Array:
    """Binary searches, a thousand in step and free of branches, so their cache misses overlap."""
    found = np.full(len(ids), -1, np.int64)
    places, lows = np.empty(_IN_STEP, np.uint64), np.empty(_IN_STEP, np.uint64)
    sizes, searching = np.empty(_IN_STEP, np.uint64), np.empty(_IN_STEP, np.uint64)
    one = np.uint64(1)
    for start in range(1, len(ids), _IN_STEP):
        count = np.uint64(0)
        for place in range(start, min(start + _IN_STEP, len(ids))):
            places[count] = place
            count += np.uint64(shorter[place - 1] >= 0)
        active = np.uint64(0)
        for item in range(count):
            context = np.uint64(shorter[places[item] - one])
            lows[item] = followers[context, 0]
            sizes[item] = followers[context, 1] - followers[context, 0]
            searching[active] = item
            active += np.uint64(sizes[item] > one)
        while active:
            remaining = np.uint64(0)
            for index in range(active):
                slot = searching[index]
                half = sizes[slot] >> one
                lows[slot] += half * np.uint64(words[lows[slot] + half] <= ids[places[slot]])
                sizes[slot] -= half
                searching[remaining] = slot
                remaining += np.uint64(sizes[slot] > one)
            active = remaining
        for item in range(count):
            if sizes[item]:
                hit = words[lows[item]] == ids[places[item]]
                found[places[item]] = (np.int64(lows[item]) + 1) * hit - 1
    return found
