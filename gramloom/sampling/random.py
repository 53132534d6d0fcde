"""Counter-based random numbers, and the alias method for drawing words with them."""

import numpy as np

from gramloom.arrays import Array
from gramloom.jit import kernel, step

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
MIXERS = (np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB))
LOW_32 = np.uint64(0xFFFFFFFF)
HALF = np.uint64(32)


@step
def random_bits(key: np.uint64, counter: int) -> np.uint64:
    """Output `counter` of the SplitMix64 stream that starts at `key`. It is a good key in turn."""
    bits = key + np.uint64(counter + 1) * GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * MIXERS[0]
    bits = (bits ^ (bits >> np.uint64(27))) * MIXERS[1]
    return bits ^ (bits >> np.uint64(31))


def scrambled(keys: Array) -> Array:
    """The first output of each key's stream, for NumPy's arrays."""
    bits: Array = random_bits.py_func(keys, 0)  # type: ignore[attr-defined]
    return bits


@step
def below(bits: np.uint64, limit: int) -> int:
    """A whole number under `limit`, from the low half of `bits`."""
    return np.int64(((bits & LOW_32) * np.uint64(limit)) >> HALF)  # type: ignore[return-value]


@step
def draw_from(table: Array, bits: np.uint64) -> int:
    """One outcome of an `alias_table`."""
    slot = below(bits, len(table))
    entry = table[np.uint64(slot)]
    alias = np.int64(entry & LOW_32)
    return int(alias + (slot - alias) * (bits >> HALF < entry >> HALF))  # No branch to mispredict.


@kernel
def alias_table(probabilities: Array) -> Array:
    """Vose's method. Each entry packs a slot's own share (high half) and its alias (low half)."""
    size = len(probabilities)
    shares = np.empty(size)
    table = np.empty(size, np.uint64)
    stack = np.empty(size, np.int64)  # Light slots grow from the left, heavy ones from the right.
    light, heavy = 0, size
    for slot in range(size):
        shares[slot] = probabilities[slot] * size
        table[slot] = slot  # Whatever is left over at the end is its own alias.
        if shares[slot] < 1:
            stack[light] = slot
            light += 1
        else:
            heavy -= 1
            stack[heavy] = slot
    while light > 0 and heavy < size:
        light -= 1
        slot, donor = stack[light], stack[heavy]
        table[slot] = np.uint64(shares[slot] * 2.0**32) << HALF | np.uint64(donor)
        shares[donor] = (shares[donor] + shares[slot]) - 1
        if shares[donor] < 1:
            heavy += 1
            stack[light] = donor
            light += 1
    return table
