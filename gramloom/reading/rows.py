"""Records that have no text, such as events: the columns that a list of `RowField` asks for.

Every format finds its columns in its own way. Here they get their types and are checked.
"""

import reprlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array, contiguous, offsets_of, to_numpy
from gramloom.reading.batches import BadRecord, Batch, origins
from gramloom.reading.columns import (
    TOKENS,
    as_ids,
    as_whole_number,
    decoded,
    is_bytes,
    is_list,
    json_of,
    python_value,
)
from gramloom.reading.fields import value_in
from gramloom.schemas.errors import InputError
from gramloom.schemas.settings.reading import RowField


@dataclass(frozen=True)
class Rows:
    """Sound records, with a column for each `RowField`."""

    columns: pa.Table
    files: Sequence[tuple[str, int]]  # These three are the arguments of `origins`.
    first_line: int
    rows: Array

    def where(self, row: int) -> str:
        paths, lines = origins(self.files, self.first_line, self.rows[[row]])
        return f"{paths[0]}, line {lines[0]}"


def sound_rows(batch: Batch) -> tuple[pa.Table, Array]:
    """The columns of a batch's sound records, and the row of each in the batch."""
    columns: pa.Table = batch.columns
    rows = np.flatnonzero(batch.is_sound())
    return columns if len(rows) == len(batch) else columns.take(rows), rows


def batch_of_rows(stored: pa.Table, fields: Sequence[RowField], shown: object) -> Batch:
    """`stored` has a column for each field, in the type that Parquet or a table gives it."""
    batch = Batch(pa.nulls(len(stored)), [(0, len(stored))], stored.nbytes)
    columns = [typed(*pair, shown) for pair in zip(stored.columns, fields, strict=True)]
    return with_columns(batch, columns, fields, lambda row: json_of(stored, row), shown)


def typed(column: pa.Array | pa.ChunkedArray, field: RowField, shown: object) -> pa.Array:
    values = decoded(contiguous(column))
    with suppress(TypeError, pa.ArrowNotImplementedError):
        if is_list(values.type) and not field.as_text:
            ends = offsets_of(to_numpy(pc.list_value_length(values).fill_null(0))).astype(np.int32)
            return pa.ListArray.from_arrays(ends, as_ids(values.flatten()), mask=values.is_null())
        if field.as_text or is_bytes(values.type) or isinstance(values, pa.UuidArray):
            return as_ids(values)
        if pa.types.is_floating(values.type):  # pandas writes a missing number as NaN.
            return pc.if_else(pc.is_nan(values), None, values)
        if not (pa.types.is_nested(values.type) or isinstance(values, pa.ExtensionArray)):
            return values.cast(pa.string()) if pa.types.is_null(values.type) else values
    raise _wrong_type(column.type, field, shown)


def with_columns(
    batch: Batch,
    columns: Sequence[pa.Array],
    fields: Sequence[RowField],
    content: Callable[[int], bytes],
    shown: object,
) -> Batch:
    """Converts the columns, and makes a bad record of each row that lacks what it must have."""
    bad, unsound, checked = list(batch.bad), ~batch.is_sound(), []
    for column, field in zip(columns, fields, strict=True):
        values = converted = _without_empty_strings(column)
        if field.convert:
            try:
                converted = field.convert(values)
            except TypeError:
                raise _wrong_type(values.type, field, shown) from None
        checked.append(converted)
        if not converted.null_count:
            continue
        faulty = to_numpy(converted.is_null()) & ~unsound
        if not field.required:
            faulty &= to_numpy(values.is_valid())
        unsound |= faulty
        rows = np.flatnonzero(faulty)
        for row, value in zip(rows.tolist(), map(python_value, values.take(rows)), strict=True):
            found = (
                "missing or empty"
                if value is None
                else f"{reprlib.repr(value)}, not {field.expected}"
            )
            bad.append(BadRecord(row, f"its {field.name!r} is {found}", content(row)))
    table = pa.table(checked, [field.name for field in fields])
    return replace(batch, bad=sorted(bad), columns=table)


def column_of(values: Sequence[Any]) -> pa.Array:
    """Strings, lists of strings or `None`. Among lists, a string is a list of one."""
    if list not in set(map(type, values)):
        return pa.array(values, pa.string())
    return pa.array([[value] if isinstance(value, str) else value for value in values], TOKENS)


def plain_text(value: object) -> str | None:
    """A value of JSON or Python, written as Arrow casts a column of them to strings."""
    if value is None or (isinstance(value, float) and np.isnan(value)):
        return None
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dict | list | tuple | set | np.ndarray):
        raise ValueError(f"{reprlib.repr(value)} is not a plain value")
    written = value if isinstance(value, bytes) else str(as_whole_number(value)).encode()
    return written.decode()  # Refuses half a surrogate pair, and bytes that are not UTF-8.


def field_text(value: object, field: RowField) -> str | list[str | None] | None:
    if isinstance(value, list | tuple | np.ndarray) and not field.as_text:
        return [plain_text(item) for item in value]
    return plain_text(value)


def as_mapping(record: Any, fields: Sequence[RowField]) -> Mapping[str, Any]:
    """The wanted fields of a dict, a named tuple or a `beam.Row`, which the caller may use again."""
    if hasattr(record, "_asdict"):
        record = record._asdict()
    if not isinstance(record, Mapping):
        raise InputError(
            f"{fields[0].flag} needs a table or dicts, and a record is a {type(record).__name__}"
        )
    return {field.name: value_in(record, field.name) for field in fields}


def table_from_python(records: Sequence[Mapping[str, Any]], fields: Sequence[RowField]) -> pa.Table:
    columns = [
        column_from_python([each[field.name] for each in records], field) for field in fields
    ]
    return pa.table(columns, [field.name for field in fields])


def column_from_python(values: Sequence[Any], field: RowField) -> pa.Array:
    """Dates and times keep their type. All else becomes text, so that batches agree in type."""
    with suppress(pa.ArrowException, UnicodeError, OverflowError, TypeError):
        column = pa.array(values, from_pandas=True)
        if pa.types.is_temporal(column.type) and not field.as_text:
            return column
        if column.type in (pa.string(), pa.int64(), pa.null()):
            return column.cast(pa.string())
    try:
        return column_of([field_text(value, field) for value in values])
    except ValueError as error:
        raise InputError(f"{field.flag} {field.name}: {error}") from None


def _without_empty_strings(values: pa.Array) -> pa.Array:
    if not pa.types.is_string(values.type):
        return values
    is_empty = pc.equal(pc.binary_length(values), 0)
    return pc.if_else(is_empty, None, values) if is_empty.true_count else values


def _wrong_type(type_: pa.DataType, field: RowField, shown: object) -> InputError:
    return InputError(
        f"{shown}: the column {field.name!r} is of type {type_}, and each value must be "
        f"{field.expected}. Name another with {field.flag}"
    )
