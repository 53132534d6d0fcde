"""Keeping freed memory for reuse, in work that makes and drops arrays of a few megabytes."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# The options of glibc's `mallopt`, and the values that it ends up with by itself.
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3
_USUAL = {_TRIM_THRESHOLD: 64 << 20, _TOP_PAD: 128 << 10, _MMAP_THRESHOLD: 32 << 20}
_KEEPING = _USUAL | {_TRIM_THRESHOLD: 1 << 30, _TOP_PAD: 64 << 20}  # A thread's heaps are 64 MiB.


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """glibc unmaps a thread's heap as soon as it is empty, so each task would fault in all its pages
    again: a sixth of the processor's time in `prepare`. What was kept is given back at the end."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for option in _KEEPING.items():
        libc.mallopt(*option)
    try:
        yield
    finally:
        for option in _USUAL.items():
            libc.mallopt(*option)
        libc.malloc_trim(0)
