"""The two ways in which we compile with Numba, and the one instruction that it lacks."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Called from Python: runs without the GIL, and is compiled once per machine."""
    return cast(F, numba.njit(function, cache=True, nogil=True, error_model="numpy"))


def step(function: F) -> F:
    """Called from a kernel, and inlined into it. A step allocates nothing."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(F, numba.njit(function, forceinline=True, error_model="numpy", **options))


def emit_prefetch(builder: Any, address: Any, *, writing: bool) -> None:
    flags = [
        ir.IntType(32)(flag) for flag in (int(writing), 2, 1)
    ]  # Then: keep it cached; it is data.
    pointer = builder.bitcast(address, cgutils.voidptr_t)
    type_ = ir.FunctionType(ir.VoidType(), [value.type for value in (pointer, *flags)])
    function = cgutils.get_or_insert_function(builder.module, type_, "llvm.prefetch.p0")
    builder.call(function, [pointer, *flags])


@numba.extending.intrinsic  # type: ignore[untyped-decorator]
def will_read(_: Any, array: Any, row: Any) -> Any:
    """Starts to fetch the start of a row. A row out of bounds does no harm."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        found = context.make_array(array)(context, builder, args[0])
        index = context.cast(builder, args[1], row, numba.int64)
        offset = builder.mul(index, builder.extract_value(found.strides, 0))
        emit_prefetch(builder, cgutils.pointer_add(builder, found.data, offset), writing=False)

    return numba.void(array, row), generate
