"""Blocks of rows in, a Parquet file out: a row group for each block, and a page for each column.

The numbers that stand for fields and choices are those of `parquet.thrift`.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, Ragged, contiguous, to_numpy
from gramloom.storage.parquet.pages import list_levels, packed_differences
from gramloom.storage.parquet.thrift import Long, Struct, serialize

_MAGIC = b"PAR1"
_TYPES = {pa.int32(): 1, pa.int64(): 2, pa.float32(): 4, pa.float64(): 5}
_PLAIN, _RLE, _DELTA_BINARY_PACKED = 0, 3, 5
_UNCOMPRESSED, _SNAPPY = 0, 1
_REQUIRED, _REPEATED = 0, 2
_DATA_PAGE, _LIST = 0, 3

# Counts and backoffs shrink to a half or less. Words and probabilities shrink by a few percent, which
# is not worth the time of either the writer or the reader. The middle of a page tells which it is.
_SAMPLE_BYTES, _WORTH_COMPRESSING = 1 << 13, 0.8


def holds_only_numbers(schema: pa.Schema) -> bool:
    """Whether `parquet_file` can write it: numbers or lists of them, and no nulls."""
    return all(
        not (field.nullable or _leaf(field).nullable) and _leaf(field).type in _TYPES
        for field in schema
    )


def parquet_file(schema: pa.Schema, blocks: Iterable[pa.Table], *, packed: bool) -> pa.Buffer:
    """Integers are `packed` as differences, or else plain."""
    pieces, end = [_as_bytes(_MAGIC)], len(_MAGIC)
    groups: list[Struct] = []
    rows = 0
    for block in blocks:
        if not block.schema.equals(schema):
            raise ValueError(f"rows of\n{block.schema}\ncannot be written as\n{schema}")
        chunks: list[Struct] = []
        size = 0
        for field, column in zip(schema, block.columns, strict=True):
            page, described, unpacked_size = _page(field, contiguous(column), end, packed)
            chunks.append({2: Long(0), 3: described})  # ColumnChunk: a disused offset, meta_data
            pieces += page
            end += sum(map(len, page))
            size += unpacked_size
        groups.append({1: chunks, 2: Long(size), 3: Long(len(block))})  # RowGroup
        rows += len(block)
    # FileMetaData: version, schema, num_rows, row_groups, created_by
    footer = serialize({1: 2, 2: list(_elements(schema)), 3: Long(rows), 4: groups, 6: "gramloom"})
    pieces.append(_as_bytes(footer + len(footer).to_bytes(4, "little") + _MAGIC))
    return pa.py_buffer(np.concatenate(pieces))


def _page(
    field: pa.Field, column: pa.Array, start: int, packed: bool
) -> tuple[list[Array], Struct, int]:
    """The page that is to be at `start`, its `ColumnMetaData`, and its size without compression."""
    if pa.types.is_list(field.type):
        offsets, values = Ragged.of(column)
        levels, count = list_levels(offsets)
        body, path = [levels], [field.name, "list", "element"]
    else:
        values, count, body, path = to_numpy(column), len(column), [], [field.name]
    if column.null_count:
        raise ValueError(f"the column {field.name} cannot hold nulls")
    encoding = _DELTA_BINARY_PACKED if packed and values.dtype.kind == "i" else _PLAIN
    body.append(values.view(np.uint8) if encoding == _PLAIN else packed_differences(values))
    size, codec = sum(map(len, body)), _SNAPPY if _compresses_well(body[-1]) else _UNCOMPRESSED
    if codec == _SNAPPY:
        body = [_as_bytes(pa.compress(np.concatenate(body) if body[1:] else body[0], "snappy"))]
    stored = sum(map(len, body))
    # DataPageHeader: num_values, and the encodings of the values and of both kinds of level
    contents: Struct = {1: count, 2: encoding, 3: _RLE, 4: _RLE}
    header = serialize({1: _DATA_PAGE, 2: size, 3: stored, 5: contents})
    described: Struct = {
        1: _TYPES[_leaf(field).type],
        2: [_RLE, encoding],
        3: path,
        4: codec,
        5: Long(count),
        6: Long(len(header) + size),
        7: Long(len(header) + stored),
        9: Long(start),
    }
    return [_as_bytes(header), *body], described, len(header) + size


def _compresses_well(data: Array) -> bool:
    sample = data[max(len(data) - _SAMPLE_BYTES, 0) // 2 :][:_SAMPLE_BYTES]
    return len(pa.compress(sample, "snappy")) < _WORTH_COMPRESSING * len(sample)


def _elements(fields: Sequence[pa.Field]) -> Iterator[Struct]:
    """The schema's tree, parents first: type, repetition, name, children, and two marks of a list."""
    yield {3: _REQUIRED, 4: "schema", 5: len(fields)}
    for field in fields:
        name = field.name
        if pa.types.is_list(field.type):
            yield {3: _REQUIRED, 4: name, 5: 1, 6: _LIST, 10: {_LIST: {}}}
            yield {3: _REPEATED, 4: "list", 5: 1}
            name = "element"
        yield {1: _TYPES[_leaf(field).type], 3: _REQUIRED, 4: name}


def _leaf(field: pa.Field) -> pa.Field:
    return field.type.value_field if pa.types.is_list(field.type) else field


def _as_bytes(data: bytes | pa.Buffer) -> Array:
    return np.frombuffer(data, np.uint8)
