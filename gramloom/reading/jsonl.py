"""JSON records: an object on each line."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from gramloom.arrays import Array, contiguous, to_numpy
from gramloom.reading.archives import START_BYTES
from gramloom.reading.batches import BadRecord, Batch, as_strings
from gramloom.reading.chunks import Chunker
from gramloom.reading.columns import LARGEST_EXACT_FLOAT, TOKENS, as_ids, as_whole_number, pick
from gramloom.reading.fields import FieldPath, path_in, value_in, wanted_names
from gramloom.reading.json_array import json_as_lines
from gramloom.reading.opening import Opened
from gramloom.reading.rows import column_of, field_text, typed, with_columns
from gramloom.reading.text import bytes_of, split_lines, spread
from gramloom.schemas.settings import ReadSettings
from gramloom.schemas.settings.reading import RowField

_RECORDS_SAMPLED = 100  # For the type of a field that the first records lack.
# Python parses a large record as fast as Arrow does, and with fewer copies of it.
_MOST_BYTES_A_RECORD = 1 << 20
_PARSE_ERRORS = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    RecursionError,
    pa.ArrowException,
)


class _Lines(NamedTuple):
    data: bytes
    raw: pa.Array
    strings: pa.Array  # Empty where a line is not UTF-8, which `bad` then lists.
    is_blank: Array
    bad: list[BadRecord]

    @property
    def rows(self) -> Array:
        return np.flatnonzero(~self.is_blank)

    def batch(self, texts: pa.Array, ids: pa.Array | None = None) -> Batch:
        fillers = {*np.flatnonzero(self.is_blank).tolist()} - {record.row for record in self.bad}
        return Batch(texts, [(0, len(texts))], bad=self.bad, ids=ids, fillers=sorted(fillers))


def read_json(
    opened: Opened, chunker: Chunker, settings: ReadSettings, whole_records: bool
) -> Iterator[Batch]:
    names, fields, type_ = wanted_names(settings), settings.row_fields(), None
    for lines in map(_lines, _chunks(opened, chunker)):
        if fields:
            yield _rows(lines, fields, opened)
            continue
        type_ = (
            type_ or _type_at_start(opened, chunker, names[0]) or _text_type(lines.raw, names[0])
        )
        columns = _texts_together(lines, names)
        if columns is None or columns[0].type != type_:
            columns = _texts_apart(lines, names, type_ or pa.string())
        batch = lines.batch(*(spread(column, lines.is_blank) for column in columns))
        yield replace(batch.screened(bytes_of(lines.raw)), raw=lines.raw if whole_records else None)


def read_unparsed_json(opened: Opened, chunker: Chunker) -> Iterator[Batch]:
    for lines in map(_lines, _chunks(opened, chunker)):
        yield replace(lines.batch(pa.nulls(len(lines.raw))), raw=lines.raw)


def json_names(opened: Opened, chunker: Chunker) -> list[str]:
    for data in _chunks(opened, chunker):
        for line in split_lines(data):
            with suppress(ValueError, RecursionError):
                return list(_object(line.as_py().decode()))
    return []


def _chunks(opened: Opened, chunker: Chunker) -> Iterator[bytes]:
    if opened.format == "json":
        return json_as_lines(opened, chunker.size, chunker.encoding)
    return (chunk.data for chunk in chunker.chunks(opened))


def _lines(data: bytes) -> _Lines:
    raw = split_lines(data)
    strings, bad = as_strings(raw)
    is_blank = pc.or_(pc.ascii_is_space(strings), pc.equal(strings, ""))
    return _Lines(data, raw, strings, to_numpy(is_blank), bad)


def _rows(lines: _Lines, fields: Sequence[RowField], opened: Opened) -> Batch:
    parsed = _parse_together(lines, [field.name for field in fields])
    if parsed is not None and all(map(_is_exact, parsed, fields)):
        columns = [
            typed(column, field, opened) if pa.types.is_list(column.type) else as_ids(column)
            for column, field in zip(parsed, fields, strict=True)
        ]
    else:
        records = _parse_apart(lines, partial(_row_values, fields=fields), len(fields))
        columns = [column_of(values) for values in records]
    columns = [spread(column, lines.is_blank) for column in columns]
    batch = lines.batch(pa.nulls(len(lines.raw)))
    return with_columns(batch, columns, fields, bytes_of(lines.raw), opened)


def _is_exact(column: pa.Array, field: RowField) -> bool:
    """Whether Arrow's column is what Python would make of each record, and has no fault to explain."""
    if field.required and column.null_count:
        return False
    if pa.types.is_list(column.type):
        return not field.as_text and column.type in (TOKENS, pa.list_(pa.int64()))
    if pa.types.is_floating(column.type):  # A long whole number among floats has lost digits.
        return not pc.greater_equal(pc.abs(column), float(LARGEST_EXACT_FLOAT)).true_count
    return not pa.types.is_nested(column.type)


def _row_values(line: str, fields: Sequence[RowField]) -> list[Any]:
    record, values = _object(line), []
    for field in fields:
        if field.required:
            _require(record, field.name, field.flag)
        values.append(field_text(value_in(record, field.name), field))
    return values


def _type_at_start(opened: Opened, chunker: Chunker, name: str) -> pa.DataType | None:
    """A later part of a file must expect what the file's first record has."""
    if not opened.extent.start:
        return None
    opening = replace(opened.extent, start=0, stop=min(opened.extent.start, START_BYTES))
    chunks = chunker.chunks(replace(opened, extent=opening))
    return next((_text_type(split_lines(chunk.data), name) for chunk in chunks), None)


def _text_type(lines: pa.Array, name: str) -> pa.DataType | None:
    """Whether the first sound record has a string or a list of tokens."""
    for line in lines:
        with suppress(ValueError, RecursionError):
            text = value_in(_object(str(line.as_buffer(), "utf-8")), name)
            if isinstance(text, str | list):
                return TOKENS if isinstance(text, list) else pa.string()
    return None


def _texts_together(lines: _Lines, names: list[str]) -> list[pa.Array] | None:
    columns = _parse_together(lines, names)
    if columns is None or any(column.null_count for column in columns):
        return None
    texts, *ids = columns
    if texts.type not in (pa.string(), TOKENS, pa.list_(pa.int64())):
        return None
    if any(column.type not in (pa.string(), pa.int64()) for column in ids):
        return None
    texts = texts if texts.type == pa.string() else texts.cast(TOKENS)
    return [texts, *(column.cast(pa.string()) for column in ids)]


def _parse_together(lines: _Lines, names: list[str]) -> list[pa.Array] | None:
    """Arrow's parser, which is fast but takes all or nothing. The first records set the types."""
    rows, data = lines.rows, lines.data
    if lines.bad or len(data) > _MOST_BYTES_A_RECORD * len(rows):
        return None
    with suppress(*_PARSE_ERRORS):
        paths, types = _types(lines.strings, rows[:_RECORDS_SAMPLED], names)
        schema = pa.unify_schemas([pa.schema([field]) for field in map(_only, paths, types)])
        table = pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
        )
        table.validate(full=True)
        if len(table) == len(rows):
            return [contiguous(column) for column in pick(table, paths).columns]
    return None


def _types(lines: pa.Array, rows: Array, names: list[str]) -> tuple[list[FieldPath], list[Any]]:
    """Each field's path and its first value's type. Raises `KeyError` if these rows lack one."""
    found: dict[str, tuple[FieldPath, Any]] = {}
    for row in rows:
        record = json.loads(lines[row].as_py())
        for name in {*names} - found.keys():
            if (path := path_in(record, name)) and value_in(record, name) not in (None, []):
                found[name] = path, pa.infer_type([value_in(record, name)])
        if found.keys() == {*names}:
            break
    return [found[name][0] for name in names], [found[name][1] for name in names]


def _only(path: FieldPath, type_: pa.DataType) -> pa.Field:
    """A field that holds nothing but a value of this type, at `path`."""
    name, *inner = path
    return pa.field(name, pa.struct([_only(tuple(inner), type_)]) if inner else type_)


def _texts_apart(lines: _Lines, names: list[str], type_: pa.DataType) -> list[pa.Array]:
    def parse(line: str) -> list[Any]:
        values = _fields(line, names)
        if isinstance(values[0], list) != (type_ == TOKENS):
            raise ValueError(f"{names[0]!r} is a string on some lines and a list on others")
        return values

    texts, *ids = _parse_apart(lines, parse, len(names))
    return [pa.array(texts, type_), *(pa.array(values, pa.string()) for values in ids)]


def _parse_apart(lines: _Lines, parse: Callable[[str], list[Any]], width: int) -> list[list[Any]]:
    """Columns of values, record by record. Each record that is at fault is added to `lines.bad`."""
    records: list[list[Any]] = []
    rows = lines.rows
    strings = lines.strings if len(rows) == len(lines.strings) else lines.strings.take(rows)
    for row, line in zip(rows.tolist(), strings.to_pylist(), strict=True):
        try:
            records.append(parse(line))
        except (ValueError, RecursionError) as error:
            lines.bad.append(BadRecord(row, str(error), line.encode()))
            records.append([None] * width)
    return [[values[column] for values in records] for column in range(width)]


def _object(line: str) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"it is not a whole JSON object ({error.msg.removesuffix(' at')} at column {error.colno})"
        ) from None
    if not isinstance(record, dict):
        raise ValueError("it is not a JSON object with named fields")
    return record


def _require(record: dict[str, Any], name: str, flag: str) -> None:
    if path_in(record, name):
        return
    for key, value in record.items():
        if isinstance(value, list) and value and isinstance(value[0], dict) and name in value[0]:
            raise ValueError(f"it holds its records inside {key!r}; save them as JSON Lines")
    raise ValueError(f"it has no field {name!r} (see {flag}), only {list(record)[:20]}")


def _fields(line: str, names: list[str]) -> list[Any]:
    record = _object(line)
    for name, flag in zip(names, ("--text-field", "--id-field"), strict=False):
        _require(record, name, flag)
        if value_in(record, name) is None:
            raise ValueError(f"its field {name!r} is null")
    text, *ids = (value_in(record, name) for name in names)
    if isinstance(text, dict) and "0" in text:
        raise ValueError("it is a whole table by columns; in pandas, save it with orient='records'")
    if not isinstance(text, str | list):
        raise ValueError(f"its field {names[0]!r} is neither a string nor a list of tokens")
    return [
        list(map(_string, text)) if isinstance(text, list) else _string(text),
        *map(_string, ids),
    ]


def _string(value: object) -> str | None:
    value = as_whole_number(value)
    if value is not None and type(value) not in (str, int):
        raise ValueError(f"{json.dumps(value)[:40]} is neither a string nor a whole number")
    if isinstance(value, str):
        value.encode()  # Refuses half a surrogate pair.
    return None if value is None else str(value)
