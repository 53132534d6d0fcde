"""The two ways in which we compile with Numba, and the one instruction that it lacks."""

import functools
import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

log = logging.getLogger(__name__)

F = TypeVar("F", bound=Callable[..., Any])

STEP_OPTIONS = {
    "forceinline": True,
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "_nrt": False,
}


def kernel(function: F) -> F:
    """Called from Python: runs without the GIL, and is compiled once per machine."""
    compiled = numba.njit(function, nogil=True, error_model="numpy")
    try:
        compiled._cache = _QuickCache(function)  # As `cache=True` does with its own class.
    except RuntimeError:
        # Neither the package's folder nor the home can be written. The temporary folder is no way
        # out: a cache is code, and other users could plant their own there.
        _warn_of_no_cache()
    return cast(F, compiled)


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Numba sets up its whole compiler before it looks in a cache, which takes a quarter of a
    second. Code that is already compiled needs only the allocator, and a miss sets up the rest.

    A kernel that calls one of NumPy's reductions, such as `max` or `cumsum`, still loads Numba's
    module of them, and SciPy with it.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        try:
            return self._load_overload(sig, target_context)
        except (AttributeError, ImportError):
            # An upgrade leaves the old cache, which Numba unpickles before it sees that it is stale.
            self.flush()  # It names a class that has gone.
            return None


@functools.cache
def _warn_of_no_cache() -> None:
    log.warning(
        "compiled code cannot be cached, so every run compiles it again; "
        "set NUMBA_CACHE_DIR to a folder that only you can write"
    )


def step(function: F, **more: Any) -> F:
    """Called from a kernel, and inlined into it. A step allocates nothing."""
    return cast(F, numba.njit(function, **STEP_OPTIONS | more))


def emit_prefetch(builder: Any, address: Any, *, writing: bool) -> None:
    # LLVM's arguments: keep it in all levels of cache, or in all but the first; it is not code.
    locality, data_cache = 3 if writing else 2, 1
    flags = [ir.IntType(32)(flag) for flag in (int(writing), locality, data_cache)]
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
