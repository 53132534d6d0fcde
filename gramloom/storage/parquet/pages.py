"""The contents of a Parquet data page: integers as packed differences, and the levels of lists.

Both follow `Encodings.md` of the Parquet format.
"""

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from gramloom.arrays import Array
from gramloom.jit import kernel, step
from gramloom.storage.unaligned import low_bits, store, store_bytes

# A block's differences are stored less their least, and each miniblock has a width of its own. With
# 64 values, a miniblock fills whole words.
_MINIBLOCK, _MINIBLOCKS = 64, 4
_BLOCK = _MINIBLOCK * _MINIBLOCKS
_LONGEST_VARINT = 10
_SLACK = 64  # Room for a header, and for storing a whole word at the very end.
_ONE, _63 = np.uint64(1), np.uint64(63)


@kernel
def packed_differences(values: Array) -> Array:
    """DELTA_BINARY_PACKED. Differences wrap round at the width of the values, as the format says."""
    blocks = (len(values) + _BLOCK - 1) // _BLOCK
    largest_block = _LONGEST_VARINT + _MINIBLOCKS + _BLOCK * values.itemsize
    out = np.empty(blocks * largest_block + _SLACK, np.uint8)
    end = _put_varint(out, 0, _BLOCK)
    end = _put_varint(out, end, _MINIBLOCKS)
    end = _put_varint(out, end, len(values))
    end = _put_signed(out, end, values[0] if len(values) else 0)
    differences, excess = np.empty(_BLOCK, values.dtype), np.empty(_BLOCK, np.uint64)
    mask = low_bits(8 * values.itemsize)
    for start in range(1, len(values), _BLOCK):
        size = min(_BLOCK, len(values) - start)
        least = _differences(values, start, size, differences)
        for index in range(_BLOCK):
            excess[index] = (np.uint64(differences[index]) - np.uint64(least)) & mask
        widths = _put_signed(out, end, least)
        end = widths + _MINIBLOCKS
        for miniblock in range(_MINIBLOCKS):
            width = _width(excess, miniblock * _MINIBLOCK)
            out[np.uint64(widths + miniblock)] = width
            if width:
                _pack(excess, miniblock * _MINIBLOCK, width, out, end)
                end += _MINIBLOCK // 8 * width
    return out[:end]


@step
def _differences(values: Array, start: int, size: int, differences: Array) -> int:
    """Returns the least, and fills up a short last block with it."""
    for index in range(size):
        place = np.uint64(start + index)
        differences[np.uint64(index)] = values[place] - values[place - _ONE]
    least: int = differences[0]
    for index in range(size):
        least = min(least, differences[np.uint64(index)])
    for index in range(size, _BLOCK):
        differences[index] = least
    return least


@step
def _width(excess: Array, start: int) -> int:
    any_set = np.uint64(0)
    for index in range(_MINIBLOCK):
        any_set |= excess[np.uint64(start + index)]
    return 64 - int(np.int64(leading_zeros(any_set))) if any_set else 0


@step
def _pack(excess: Array, start: int, width: int, out: Array, end: int) -> None:
    """One miniblock, lowest bit first. Narrow values go four at a time, and most others in pairs."""
    bits, state = np.uint64(width), (end, np.uint64(0), np.uint64(0))
    if width <= 16:
        for index in range(start, start + _MINIBLOCK, 4):
            four = _pair(excess, index, bits) | _pair(excess, index + 2, bits) << (bits + bits)
            state = _append(out, state, four, bits * np.uint64(4))
    elif width <= 32:
        for index in range(start, start + _MINIBLOCK, 2):
            state = _append(out, state, _pair(excess, index, bits), bits + bits)
    else:
        for index in range(start, start + _MINIBLOCK):
            state = _append(out, state, excess[index], bits)


@step
def _pair(excess: Array, index: int, bits: np.uint64) -> np.uint64:
    return excess[np.uint64(index)] | excess[np.uint64(index + 1)] << bits  # type: ignore[no-any-return]


@step
def _append(
    out: Array, state: tuple[int, np.uint64, np.uint64], value: np.uint64, bits: np.uint64
) -> tuple[int, np.uint64, np.uint64]:
    """`state` is where the unfinished word goes, that word, and how many of its bits are used."""
    end, word, used = state
    word |= value << used
    store(out, end, word)
    spilt = value >> _ONE >> (_63 - used)  # A shift by 64 at once is undefined.
    is_full = bool(used + bits > _63)
    return end + 8 * is_full, spilt if is_full else word, (used + bits) & _63


@kernel
def list_levels(offsets: Array) -> tuple[Array, int]:
    """The repetition and the definition levels of lists that have no nulls, and how many of each.

    There is a level of each kind for every value, and for every empty list. Repetition is 0 at the
    start of a list, and is stored as bits. Definition is 0 for an empty list, and is stored as runs.
    """
    rows, empty = len(offsets) - 1, 0
    for row in range(rows):
        empty += offsets[row] == offsets[row + 1]
    count = offsets[rows] + empty
    size = (count + 7) // 8
    out = np.empty(size + (2 * empty + 1) * (_LONGEST_VARINT + 1) + _SLACK, np.uint8)

    bits = _put_varint(out, 4, size << 1 | 1)
    out[bits : bits + size] = 0xFF
    skipped = 0
    for row in range(rows):
        level = offsets[row] + skipped
        out[np.uint64(bits + (level >> 3))] &= ~(1 << (level & 7))
        skipped += offsets[row] == offsets[row + 1]
    runs = bits + size
    store_bytes(out, 0, 4, np.uint64(runs - 4))  # Each kind begins with its length.

    end, row = runs + 4, 0
    while row < rows:
        first, is_empty = row, offsets[row] == offsets[row + 1]
        while row < rows and (offsets[row] == offsets[row + 1]) == is_empty:
            row += 1
        end = _put_varint(
            out, end, (row - first if is_empty else offsets[row] - offsets[first]) << 1
        )
        out[end] = not is_empty
        end += 1
    store_bytes(out, runs, 4, np.uint64(end - runs - 4))
    return out[:end], count


@step
def _put_signed(out: Array, end: int, value: int) -> int:
    """The sign goes in the lowest bit."""
    wide = np.int64(value)
    return _put_varint(out, end, int(wide << 1 ^ wide >> 63))


@step
def _put_varint(out: Array, end: int, value: int) -> int:
    """Seven bits to a byte, lowest first. The top bit says that more follow."""
    rest = np.uint64(value)
    while rest > np.uint64(0x7F):
        out[np.uint64(end)] = rest | np.uint64(0x80)
        rest >>= np.uint64(7)
        end += 1
    out[np.uint64(end)] = rest
    return end + 1
