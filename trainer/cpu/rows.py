"""How a weight matrix lies in memory: rows of one or more panels, each of which fits in registers."""

from dataclasses import dataclass

import numpy as np

from gramloom.arrays import Array
from gramloom.trainer.cpu.simd import CACHE_LINE, LANES, REGISTERS, RowShape, row_dtype

_SPARE_REGISTERS = 3  # For what a panel is multiplied by, or added to.


@dataclass(frozen=True)
class RowLayout:
    """The padding after `dim` is zero, and training leaves it zero."""

    dim: int
    shape: RowShape

    @classmethod
    def of(cls, dim: int) -> "RowLayout":
        units = -(-dim // LANES)
        panels = -(-units // (REGISTERS - _SPARE_REGISTERS))
        return cls(dim, RowShape(panels, -(-units // panels), LANES))

    @property
    def dtype(self) -> np.dtype[np.void]:
        """Rows share no cache line, or cores would pass lines back and forth for nothing."""
        return row_dtype(self.shape, alignment=CACHE_LINE)

    def zeros(self, rows: int) -> Array:
        return aligned_zeros(rows, self.dtype)

    def matrix(self, rows: Array) -> Array:
        """A float32 [rows, dim] view of what `zeros` made."""
        return rows.view(np.float32).reshape(-1, rows.itemsize // 4)[:, : self.dim]


def aligned_zeros(count: int, dtype: np.dtype[np.generic]) -> Array:
    """They start on a cache line, so that no load straddles two."""
    memory = np.zeros(count * dtype.itemsize + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + count * dtype.itemsize].view(dtype)
