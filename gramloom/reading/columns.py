"""Arrow columns as texts and ids, whether they come from Parquet or from a table in memory."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array, contiguous, offsets_of, to_numpy
from gramloom.reading.batches import BadRecord, Batch, as_strings
from gramloom.reading.fields import FieldPath

TOKENS = pa.list_(pa.string())

LARGEST_EXACT_FLOAT = 2**53  # Up to here, a float can only have been one whole number.
_BYTES_PER_VALUE = 8
_UUID_BYTES = 16
_MOST_DIGITS = 76


def pick(rows: pa.Table | pa.RecordBatch, paths: Sequence[FieldPath]) -> pa.Table:
    """The columns at `paths`, at the top level."""
    columns = [
        pc.struct_field(rows[name], list(inner)) if inner else rows[name] for name, *inner in paths
    ]
    return pa.table(columns, [".".join(path) for path in paths])


def in_slices(rows: pa.Table, size: int) -> Iterator[pa.Table]:
    """Runs of rows of about `size` bytes once they are decoded, which `nbytes` does not tell."""
    sizes = np.zeros(len(rows), np.int64)
    for column in rows.columns if len(rows) else ():
        sizes += np.concatenate([decoded_sizes(chunk) for chunk in column.chunks])
    starts = offsets_of(sizes)[:-1]
    firsts = np.flatnonzero(np.diff(starts // size, prepend=-1))
    return (rows[start:stop] for start, stop in pairwise([*firsts.tolist(), len(rows)]))


def decoded_sizes(values: pa.Array) -> Array:
    """Roughly the bytes of each value."""
    type_ = values.type
    if pa.types.is_dictionary(type_):
        sizes = pa.array(decoded_sizes(values.dictionary)).take(values.indices)
        return to_numpy(sizes.fill_null(_BYTES_PER_VALUE))
    if is_list(type_):
        ends = offsets_of(to_numpy(pc.list_value_length(values).fill_null(0)))
        return np.diff(offsets_of(decoded_sizes(values.flatten()))[ends]) + _BYTES_PER_VALUE
    if pa.types.is_struct(type_) and type_.num_fields:
        return np.asarray(sum(decoded_sizes(field) for field in values.flatten()))
    if pa.types.is_string_view(type_) or pa.types.is_binary_view(type_):
        # Each view is four 32-bit words, of which the first is the length.
        views = np.frombuffer(values.buffers()[1], np.int32, 4 * len(values), 16 * values.offset)
        return np.where(to_numpy(values.is_valid()), views[::4], 0) + _BYTES_PER_VALUE
    if is_bytes(type_):
        lengths = to_numpy(pc.binary_length(values).fill_null(0))
        return lengths.astype(np.int64) + _BYTES_PER_VALUE
    return np.full(len(values), _BYTES_PER_VALUE)


def batch_of(fields: pa.Table) -> Batch:
    """`fields` are the text and perhaps the id. Raises `TypeError` if they cannot be."""
    column, *id_column = map(contiguous, fields.columns)
    try:
        texts, bad = _as_texts(column)
        ids = as_ids(id_column[0]) if id_column else None
    except pa.ArrowNotImplementedError as error:
        raise TypeError from error

    batch = Batch(texts, [(0, len(texts))], texts.nbytes, bad, ids)
    return batch.screened(lambda row: json_of(fields, row))


def json_of(fields: pa.Table, row: int) -> bytes:
    """What is kept of a bad record that was not stored as text."""
    record = {
        name: python_value(fields[index][row]) for index, name in enumerate(fields.column_names)
    }
    return json.dumps(record, default=repr, ensure_ascii=False).encode()


def python_value(value: pa.Scalar) -> object:
    """Python's own times end at microseconds and at the year 9999. Any other comes as text."""
    try:
        return value.as_py()
    except (ValueError, OverflowError):
        return pa.repeat(value, 1).to_string(skip_new_lines=True)[1:-1]


def as_whole_number(value: object) -> object:
    """1 for 1.0, as pandas and spreadsheets write ids. Anything else stays as it is."""
    if isinstance(value, float) and value.is_integer() and abs(value) < LARGEST_EXACT_FLOAT:
        return int(value)
    if isinstance(value, Decimal) and value.is_finite() and value == int(value):
        return int(value)
    return value


def _as_texts(column: pa.Array) -> tuple[pa.Array, list[BadRecord]]:
    column = decoded(column)
    if is_bytes(column.type) or pa.types.is_null(column.type):
        return as_strings(column.cast(pa.binary()))
    if not is_list(column.type):
        raise TypeError
    items = decoded(column.flatten())
    if not (is_bytes(items.type) or pa.types.is_integer(items.type) or items.type == pa.null()):
        raise TypeError
    ends = offsets_of(to_numpy(pc.list_value_length(column).fill_null(0))).astype(np.int32)
    faults: list[BadRecord] = []
    if is_bytes(items.type):
        items, faults = as_strings(items.cast(pa.binary()))
    rows = ends.searchsorted([fault.row for fault in faults], "right") - 1
    bad = {row: fault._replace(row=row) for row, fault in zip(rows.tolist(), faults, strict=True)}
    lists = pa.ListArray.from_arrays(ends, items.cast(pa.string()), mask=column.is_null())
    return lists, list(bad.values())


def as_ids(column: pa.Array) -> pa.Array:
    column = decoded(column)
    if isinstance(column, pa.UuidArray):
        return pa.array([_hex_id(value) for value in column.storage.to_pylist()], pa.string())
    if pa.types.is_floating(column.type):  # pandas makes floats of whole numbers that have a gap.
        numbers = to_numpy(column.cast(pa.float64()))
        is_whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < LARGEST_EXACT_FLOAT)
        whole = pa.array(np.where(is_whole, numbers, 0).astype(np.int64)).cast(pa.string())
        written = pc.if_else(is_whole, whole, column.cast(pa.string()))
        return pc.if_else(np.isnan(numbers), None, written)
    if pa.types.is_decimal(column.type) and column.type.scale > 0:  # A warehouse's NUMERIC.
        whole = column.cast(pa.decimal256(_MOST_DIGITS), safe=False).cast(pa.string())
        return pc.if_else(pc.equal(pc.trunc(column), column), whole, column.cast(pa.string()))
    if "binary" in str(column.type) and is_bytes(column.type):
        values = column.cast(pa.binary()).to_pylist()
        return pa.array([_binary_id(value) for value in values], pa.string())
    if pa.types.is_nested(column.type):
        raise TypeError
    return column.cast(pa.string())


def _binary_id(value: bytes | None) -> str | None:
    """Some writers store strings as bytes. Any other bytes are a UUID or a hash."""
    with suppress(UnicodeError):
        if value and (text := value.decode()).isprintable():
            return text
    return _hex_id(value)


def _hex_id(value: bytes | None) -> str | None:
    if value is None:
        return None
    digits = value.hex()
    if len(value) != _UUID_BYTES:
        return digits
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def decoded(column: pa.Array) -> pa.Array:
    if not pa.types.is_dictionary(column.type):
        return column
    values = column.dictionary
    if pa.types.is_string_view(values.type):  # Polars's categories. Arrow cannot `take` from views.
        values = values.cast(pa.large_string())
    return values.take(column.indices)


def is_bytes(type_: pa.DataType) -> bool:
    """Whether it is any kind of string or binary."""
    is_plain = not (pa.types.is_nested(type_) or isinstance(type_, pa.BaseExtensionType))
    return is_plain and ("string" in str(type_) or "binary" in str(type_))


def is_list(type_: pa.DataType) -> bool:
    return pa.types.is_nested(type_) and "list" in str(type_).partition("<")[0]
