"""A memory-mapped array, each block of which is compared with its checksum before it is trusted.

An index may be far larger than the part that one query reads, so checking all of it at the start
would make `predict` as slow as the disk. So a reader notes the blocks that it has read, and calls
`confirm` before it uses what it found there. Once all are confirmed, reading costs nothing extra.
"""

import ctypes
import mmap
import threading
from pathlib import Path

import numpy as np
import pyarrow as pa
import xxhash

from gramloom.arrays import Array, read_only
from gramloom.jit import step
from gramloom.schemas.errors import InputError

BLOCK_BITS = 16
"""Linux maps 64 KiB of a file on each page fault, so a smaller block would save no reading."""

_HUGE_PAGE_BYTES = 2 << 20
_HUGE_PAGES = getattr(mmap, "MADV_HUGEPAGE", 0)  # Only Linux has this advice.
_UNREAD, _READ, _SOUND = range(3)


class DamagedIndexError(InputError):
    """Part of an index is not as it was built."""


class CheckedArray:
    """`unchecked` is the array itself. `states` has an entry for each block, until all are sound."""

    def __init__(self, values: Array, checksums: Array | None = None, name: object = "") -> None:
        """Without `checksums`, as for an array that was just made, it is taken to be sound."""
        self.unchecked, self._name = read_only(values), name
        self._checksums = np.empty(0, np.uint64) if checksums is None else checksums
        self.states = np.full(len(self._checksums), _UNREAD, np.uint8)
        self._lock = threading.Lock()
        self._may_take_huge_pages = bool(_HUGE_PAGES and len(self._checksums))

    @classmethod
    def mapped(cls, file: Path, dtype: str, columns: int, checksums: Array) -> "CheckedArray":
        values = _mapped(file).view(dtype)
        return cls(values if columns == 1 else values.reshape(-1, columns), checksums, file)

    def __len__(self) -> int:
        return len(self.unchecked)

    def fingerprint(self) -> str:
        return xxhash.xxh3_64_hexdigest(self._checksums.data)

    def expect(self, lookups: int) -> None:
        """Once lookups would touch most huge pages anyway, has the file read in those. That takes
        fewer reads, and makes later lookups faster. A short query still reads little."""
        if self._may_take_huge_pages and lookups * _HUGE_PAGE_BYTES >= self.unchecked.nbytes:
            self._may_take_huge_pages = False
            start, size = self.unchecked.ctypes.data, self.unchecked.nbytes
            # It is only advice, so a kernel that refuses it is no error.
            ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), _HUGE_PAGES)

    def whole(self) -> Array:
        if len(states := self.states):
            self.expect(len(states))
            self._check(np.flatnonzero(states != _SOUND))
        return self.unchecked

    def take(self, rows: Array) -> Array:
        """For an array of one column."""
        if len(states := self.states):
            blocks = rows * self.unchecked.itemsize >> BLOCK_BITS
            states[blocks[states[blocks] != _SOUND]] = _READ
            self.confirm()
        return self.unchecked.take(rows)

    def confirm(self) -> None:
        """Checks the blocks that `note_read` has marked. Past half of all, it checks the rest too."""
        if len(states := self.states):
            if 2 * np.count_nonzero(states) > len(states):
                self.whole()
            else:
                self._check(np.flatnonzero(states == _READ))

    def _check(self, blocks: Array) -> None:
        with self._lock:
            if not len(self.states):
                return
            blocks = blocks[self.states[blocks] != _SOUND]
            if (_checksums(self.unchecked, blocks) != self._checksums[blocks]).any():
                raise DamagedIndexError(f"the index file {self._name} is damaged")
            self.states[blocks] = _SOUND
            if (self.states == _SOUND).all():
                self.states = np.empty(0, np.uint8)


@step
def note_read(states: Array, block_bits: int, start: int, stop: int) -> None:
    """Marks the blocks of these bytes. A race with another thread at worst has one checked twice."""
    block = start >> block_bits
    while block < len(states) and block << block_bits < stop:
        if states[block] == _UNREAD:
            states[block] = _READ
        block += 1


def block_count(size: int) -> int:
    return -(-size >> BLOCK_BITS)


def block_checksums(file: Path) -> Array:
    data = _mapped(file)
    return _checksums(data, np.arange(block_count(len(data))))


def _mapped(file: Path) -> Array:
    with pa.memory_map(str(file)) as opened:  # Unlike `mmap`, it keeps no file open.
        return np.frombuffer(opened.read_buffer(), np.uint8)


def _checksums(values: Array, blocks: Array) -> Array:
    data = values.reshape(-1).view(np.uint8).data
    parts = (data[block << BLOCK_BITS : block + 1 << BLOCK_BITS] for block in blocks.tolist())
    return np.fromiter(map(xxhash.xxh3_64_intdigest, parts), np.uint64, len(blocks))
