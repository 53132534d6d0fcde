"""Passing columns between Arrow and NumPy without copying them."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gramloom.schemas.tables import VECTOR

Array: TypeAlias = NDArray[Any]


class Ragged(NamedTuple):
    """Row `i` is `values[offsets[i] : offsets[i + 1]]`."""

    offsets: Array
    values: Array

    @classmethod
    def of(cls, lists: pa.Array | pa.ChunkedArray) -> "Ragged":
        whole = contiguous(lists)
        offsets = whole.offsets.to_numpy()
        return cls(read_only(offsets - offsets[0]), whole.flatten().to_numpy())

    @classmethod
    def of_strings(cls, strings: pa.Array | pa.ChunkedArray) -> "Ragged":
        """The UTF-8 bytes of each string."""
        whole = contiguous(strings)
        is_small = isinstance(whole, pa.StringArray)  # A cast takes longer than a short query.
        if not is_small:
            whole = whole.cast(pa.large_string())
        _, offsets, data = whole.buffers()
        stored = np.frombuffer(
            offsets, np.int32 if is_small else np.int64, whole.offset + len(whole) + 1
        )
        bounds = stored[whole.offset :].astype(np.int64, copy=False)
        return cls(read_only(bounds), read_only(np.frombuffer(data, np.uint8)))

    @property
    def longest(self) -> int:
        return int(np.diff(self.offsets).max(initial=0))

    def filter(self, keep: Array) -> "Ragged":
        starts, lengths = self.offsets[:-1][keep], np.diff(self.offsets)[keep]
        offsets = offsets_of(lengths).astype(self.offsets.dtype)
        return Ragged(read_only(offsets), read_only(self.values[ranges(starts, lengths)]))

    def to_arrow(self, type_: pa.DataType) -> pa.Array:
        return pa.ListArray.from_arrays(
            self.offsets.astype(np.int32, copy=False), self.values, type_
        )


def vector_column(matrix: Array) -> pa.Array:
    offsets = np.arange(len(matrix) + 1) * matrix.shape[1]
    return Ragged(offsets, np.ascontiguousarray(matrix).ravel()).to_arrow(VECTOR)


def contiguous(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def to_numpy(column: pa.Array | pa.ChunkedArray) -> Array:
    return read_only(contiguous(column).to_numpy(zero_copy_only=False))


def read_only(array: Array) -> Array:
    """Arrow's arrays are read-only, and Numba would compile again for ones that are not."""
    view = array.view()
    view.flags.writeable = False
    return view


def offsets_of(lengths: Array) -> Array:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def without_empty_rows(offsets: Array) -> Array:
    return np.append(offsets[0], offsets[1:][offsets[1:] > offsets[:-1]])


def ranges(starts: Array, lengths: Array) -> Array:
    """`arange(start, start + length)` for each pair, end to end."""
    offsets = offsets_of(lengths)
    indices: Array = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
    return indices
