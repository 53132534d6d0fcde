"""PostgreSQL's binary `COPY` format, made a column at a time.

Each row is its number of fields, then each field's size and bytes, all big-endian.
"""

import struct

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array, Ragged, contiguous, to_numpy

HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
TRAILER = b"\xff\xff"

_NULL = -1  # As a field's size.


def binary_rows(rows: pa.Table) -> memoryview:
    pieces = [piece for column in rows.columns for piece in _pieces(contiguous(column))]
    joined = pc.binary_join_element_wise(struct.pack(">h", rows.num_columns), *pieces, b"")
    return memoryview(joined.buffers()[2])[: pc.sum(pc.binary_length(joined)).as_py()]


def _pieces(column: pa.Array) -> list[pa.Array]:
    """Binary columns that, joined, give each row's field."""
    if pa.types.is_string(column.type):
        sizes = to_numpy(pc.binary_length(column).fill_null(_NULL)).astype(">i4")
        return [_as_bytes(sizes), column.cast(pa.binary()).fill_null(b"")]
    if pa.types.is_list(column.type):
        values = Ragged.of(column).values.reshape(len(column), -1)
        dim = values.shape[1]
        fields = np.empty(len(column), [("size", ">i4"), ("dim", ">i4"), ("value", ">f4", (dim,))])
        fields["dim"] = dim << 16  # pgvector has 16 bits for it, and then 16 unused.
    else:
        values = to_numpy(column)
        fields = np.empty(len(column), [("size", ">i4"), ("value", values.dtype.newbyteorder(">"))])
    fields["size"] = fields.itemsize - 4
    fields["value"] = values
    return [_as_bytes(fields)]


def _as_bytes(records: Array) -> pa.Array:
    offsets = np.arange(len(records) + 1, dtype=np.int32) * records.itemsize
    return pa.Array.from_buffers(
        pa.binary(), len(records), [None, *map(pa.py_buffer, (offsets, records.view(np.uint8)))]
    )
