"""JSON Lines: an object on each line."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from gramloom.arrays import contiguous, to_numpy
from gramloom.reading.batches import BadRecord, Batch, as_strings
from gramloom.reading.chunks import Chunker
from gramloom.reading.fields import wanted_fields
from gramloom.reading.splits import Extent
from gramloom.reading.text import bytes_of, split_lines
from gramloom.schemas.settings import ReadSettings

_TOKENS = pa.list_(pa.string())


def read_jsonl(extent: Extent, chunker: Chunker, settings: ReadSettings) -> Iterator[Batch]:
    names = list(wanted_fields(settings).values())
    type_ = None
    if extent.start:  # Every part of a file must expect what its first record has.
        opening = chunker.chunks(replace(extent, start=0, stop=min(extent.start, 1 << 16)))
        type_ = next((_text_type(split_lines(chunk.data), names[0]) for chunk in opening), None)
    for chunk in chunker.chunks(extent):
        raw = split_lines(chunk.data)
        lines, bad = as_strings(raw)
        blank = to_numpy(pc.equal(pc.ascii_trim_whitespace(lines), ""))
        rows = np.flatnonzero(~blank)
        type_ = type_ or _text_type(raw, names[0])
        columns = None if bad else _parse_together(chunk.data, lines, rows, names)
        if columns is None or columns[0].type != type_:
            columns = _parse_apart(lines, rows, names, type_ or pa.string(), bad)
        if blank.any():
            place = pa.array(np.cumsum(~blank) - 1, mask=blank)
            columns = [column.take(place) for column in columns]
        fillers = sorted({*np.flatnonzero(blank).tolist()} - {record.row for record in bad})
        ids = columns[1] if settings.id_field else None
        batch = Batch(columns[0], [(extent.file, len(raw))], chunk.consumed, bad, ids, fillers)
        yield batch.screened(bytes_of(raw))


def _text_type(lines: pa.Array, name: str) -> pa.DataType | None:
    """Whether the first sound record has a string or a list of tokens."""
    for line in lines:
        with suppress(ValueError, RecursionError):
            return (
                _TOKENS
                if isinstance(_fields(line.as_py().decode(), [name])[0], list)
                else pa.string()
            )
    return None


def _parse_together(
    data: bytes, lines: pa.Array, rows: Any, names: list[str]
) -> list[pa.Array] | None:
    """Arrow's parser, which is fast but takes all or nothing. The first record sets the types."""
    try:
        first = json.loads(lines[rows[0]].as_py())
        schema = pa.schema({name: pa.infer_type([first[name]]) for name in names})
        table = pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
        )
        columns = [contiguous(table[name]) for name in names]
        texts, *ids = columns
        fits = texts.type in (pa.string(), _TOKENS, pa.list_(pa.int64())) and all(
            column.type in (pa.string(), pa.int64()) for column in ids
        )
        if not fits or len(table) != len(rows) or any(column.null_count for column in columns):
            return None
        texts.validate(full=True)
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError, pa.ArrowException):
        return None
    texts = texts if texts.type == pa.string() else texts.cast(_TOKENS)
    return [texts, *(column.cast(pa.string()) for column in ids)]


def _parse_apart(
    lines: pa.Array, rows: Any, names: list[str], type_: pa.DataType, bad: list[BadRecord]
) -> list[pa.Array]:
    """Record by record, adding to `bad` each one that is at fault, with the reason."""
    records: list[list[Any]] = []
    for row, line in zip(rows.tolist(), lines.take(rows).to_pylist(), strict=True):
        try:
            values = _fields(line, names)
            if isinstance(values[0], list) != (type_ == _TOKENS):
                raise ValueError(f"{names[0]!r} is a string on some lines and a list on others")
        except (ValueError, RecursionError) as error:
            bad.append(BadRecord(row, str(error), line.encode()))
            values = [None, None]
        records.append(values)
    types = [type_, pa.string()][: len(names)]
    return [pa.array([values[n] for values in records], each) for n, each in enumerate(types)]


def _fields(line: str, names: list[str]) -> list[Any]:
    try:
        record = json.loads(line)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"it is not a whole JSON object ({error.msg} at column {error.colno})"
        ) from None
    if not isinstance(record, dict):
        raise ValueError("it is not a JSON object; JSON Lines has one on each line")
    for name, flag in zip(names, ("--text-field", "--id-field"), strict=False):
        if name not in record:
            raise ValueError(f"it has no field {name!r} (see {flag}), only {list(record)[:20]}")
        if record[name] is None:
            raise ValueError(f"its field {name!r} is null")
    text, *ids = (record[name] for name in names)
    if not isinstance(text, str | list):
        raise ValueError(f"its field {names[0]!r} is neither a string nor a list of tokens")
    return [
        list(map(_string, text)) if isinstance(text, list) else _string(text),
        *map(_string, ids),
    ]


def _string(value: object) -> str | None:
    if value is not None and type(value) not in (str, int):
        raise ValueError(f"{json.dumps(value)[:40]} is neither a string nor a whole number")
    return None if value is None else str(value).encode().decode()  # Refuses half a surrogate pair.
