"""Numbers at any byte of an array, for kernels that read packed records or text 8 bytes at a time.

Numbers are little-endian, as on every processor that Numba supports.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from gramloom.arrays import Array
from gramloom.jit import step


@step
def low_bits(count: int) -> np.uint64:
    """A mask of 0 to 64 bits. It shifts twice, since a shift by 64 is undefined."""
    half = np.uint64(count >> 1)
    return (np.uint64(1) << half << (np.uint64(count) - half)) - np.uint64(1)


@numba.extending.intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, data: Any, start: Any) -> Any:
    """The 8 bytes from `start`, which must all lie inside `data`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=1)

    return numba.uint64(data, numba.int64), generate


@numba.extending.intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, data: Any, start: Any, value: Any) -> Any:
    """Sets the 8 bytes from `start`, which must all lie inside `data`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=1)

    return numba.void(data, numba.int64, numba.uint64), generate


@step
def store_bytes(data: Array, start: int, count: int, value: np.uint64) -> None:
    """As `store`, but only the first `count` bytes change."""
    mask = low_bits(8 * count)
    store(data, start, (load(data, start) & ~mask) | (value & mask))


@step
def load_bytes(data: Array, start: int, count: int) -> np.uint64:
    """Up to 8 bytes, which may be the last of `data`."""
    if start + 8 <= len(data):
        return load(data, start) & low_bits(8 * count)  # type: ignore[no-any-return]
    value = np.uint64(0)
    while count > 0:
        count -= 1
        value = value << np.uint64(8) | np.uint64(data[np.uint64(start + count)])
    return value


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return cgutils.pointer_add(builder, array.data, args[1], ir.IntType(64).as_pointer())
