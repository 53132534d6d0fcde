"""Rows of small integers as strings of bits, which compare as the rows do and sort far faster.

An array of strings is uint64 [limbs, size]. Column `i` is one string, highest bit first.
"""

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from gramloom.arrays import Array
from gramloom.jit import kernel, step

_ONE, _63 = np.uint64(1), np.uint64(63)


@kernel
def pack_fields(fields: Array, bits: int) -> Array:
    """Each column of `fields` as one string, with `bits` bits for each row."""
    strings = np.zeros(((len(fields) * bits + 63) // 64, fields.shape[1]), np.uint64)
    for row in range(len(fields)):
        limb, used = divmod(row * bits, 64)
        values, high = fields[row], strings[limb]
        for column in range(len(values)):
            high[column] |= np.uint64(values[column]) << np.uint64(64 - bits) >> np.uint64(used)
        if used + bits > 64:
            low = strings[limb + 1]
            for column in range(len(values)):
                low[column] = np.uint64(values[column]) << np.uint64(128 - used - bits)
    return strings


@kernel
def field(strings: Array, row: int, bits: int) -> Array:
    """One row of what `pack_fields` was given."""
    high, low, used = _limbs_at(strings, row * bits)
    values = np.empty(len(high), np.int32)
    for column in range(len(values)):
        values[column] = _joined(high[column], low[column], used) >> np.uint64(64 - bits)
    return values


@kernel
def _limbs_at(strings: Array, position: int) -> tuple[Array, Array, np.uint64]:
    """The two limbs that hold the 64 bits from `position` on. Past the end, the last one repeats."""
    limb = position // 64
    return strings[limb], strings[min(limb + 1, len(strings) - 1)], np.uint64(position % 64)


@step
def _joined(high: np.uint64, low: np.uint64, used: np.uint64) -> np.uint64:
    return high << used | low >> _ONE >> (_63 - used)  # A shift by 64 at once is undefined.


@kernel
def common_fields(strings: Array, bits: int) -> Array:
    """How many leading fields each string shares with the one before, if they differ. -1 at first."""
    fields_in = (np.arange(64 * len(strings)) // bits).astype(np.int16)
    common = np.full(strings.shape[1], -1, np.int16)
    for limb in range(len(strings) - 1, -1, -1):
        values = strings[limb]
        for column in range(1, len(values)):
            difference = values[column] ^ values[column - 1]
            found = fields_in[np.uint64(64 * limb) + leading_zeros(difference | _ONE)]
            common[column] = found if difference else common[column]
    return common


@kernel
def take_strings(strings: Array, columns: Array) -> Array:
    taken = np.empty((len(strings), len(columns)), np.uint64)
    for limb in range(len(strings)):
        source, target = strings[limb], taken[limb]
        for place in range(len(columns)):
            target[place] = source[columns[place]]
    return taken


def sort_order(strings: Array, length: int) -> tuple[Array, Array]:
    """The order of strings of `length` bits, and the places in it that repeat the string before.

    NumPy sorts plain integers with SIMD, many times faster than it argsorts. So a pass sorts keys of
    64 bits: a group of tied strings, as many of their next bits as fit, and each string's rank. Only
    the strings that are still tied go on to the next pass.
    """
    size = strings.shape[1]
    order, places = np.arange(size, dtype=np.uint32), np.arange(size, dtype=np.uint32)
    groups = np.zeros(size, np.uint32)
    # All the strings begin with what the least and the greatest share.
    position = 64 - int(strings[0].min() ^ strings[0].max()).bit_length() if size else 0
    while len(places) > 1 and position < length:
        rank_bits, group_bits = (len(places) - 1).bit_length(), int(groups[-1]).bit_length()
        width = 64 - rank_bits - group_bits
        keys, columns = _keys(strings, order, places, groups, position, width, rank_bits)
        keys.sort()
        places, groups = _reorder(keys, rank_bits, columns, places, order)
        position += width
    return order, places[1:][groups[1:] == groups[:-1]]


@kernel
def _keys(
    strings: Array,
    order: Array,
    places: Array,
    groups: Array,
    position: int,
    width: int,
    rank_bits: int,
) -> tuple[Array, Array]:
    high, low, used = _limbs_at(strings, position)
    keys, columns = np.empty(len(places), np.uint64), np.empty(len(places), np.uint32)
    for rank in range(len(places)):
        columns[rank] = order[places[rank]]
    for rank in range(len(places)):
        column = columns[rank]
        digit = _joined(high[column], low[column], used) >> np.uint64(64 - width)
        key = np.uint64(groups[rank]) << np.uint64(width) | digit
        keys[rank] = key << np.uint64(rank_bits) | np.uint64(rank)
    return keys, columns


@kernel
def _reorder(
    keys: Array, rank_bits: int, columns: Array, places: Array, order: Array
) -> tuple[Array, Array]:
    """Writes the sorted columns into `order`. Returns the places that are tied, and their groups."""
    shift = np.uint64(rank_bits)
    mask = (_ONE << shift) - _ONE
    for rank in range(len(keys)):
        order[places[rank]] = columns[keys[rank] & mask]
    tied, groups = np.empty(len(keys) + 1, np.uint32), np.empty(len(keys) + 1, np.uint32)
    size, group, follows = 0, -1, False
    for rank in range(len(keys)):  # With no branch, since ties come and go at random.
        leads = rank + 1 < len(keys) and (keys[rank] ^ keys[rank + 1]) <= mask
        group += leads & ~follows
        tied[np.uint64(size)], groups[np.uint64(size)] = places[rank], group
        size += leads | follows
        follows = leads
    return tied[:size], groups[:size]
