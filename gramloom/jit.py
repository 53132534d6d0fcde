"""The two ways in which we compile with Numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Called from Python: runs without the GIL, and is compiled once per machine."""
    return cast(F, numba.njit(function, cache=True, nogil=True, error_model="numpy"))


def step(function: F) -> F:
    """Called from a kernel, and inlined into it. A step allocates nothing."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(F, numba.njit(function, forceinline=True, error_model="numpy", **options))
