"""Tables, columns and iterables of texts that a Python caller holds, as a stream of Arrow tables.

In: whatever exports Arrow (Polars, DuckDB, Arrow itself), pandas, Hugging Face datasets, and
iterables of strings, token lists or dicts. Out: tables of the wanted columns, the text first, with a
row for each record. None of those libraries is imported here, and none is needed.
"""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby, islice
from typing import Any

import numpy as np
import pyarrow as pa

from gramloom.reading.batches import ENCODING_HINT
from gramloom.reading.columns import TOKENS, batch_of, in_slices, pick
from gramloom.reading.fields import find_columns, find_fields, wanted_names
from gramloom.reading.reader import too_many_bad
from gramloom.reading.records import as_text, text_and_id
from gramloom.reading.rows import (
    as_mapping,
    column_from_python,
    plain_text,
    table_from_python,
    typed,
)
from gramloom.schemas.errors import InputError, SettingsError
from gramloom.schemas.settings import CorpusSettings
from gramloom.schemas.settings.reading import RowField

log = logging.getLogger(__name__)

NAME = "texts"
"""What stands for a file's path in the manifest, in messages and in the ids of documents."""

_ROWS_AT_A_TIME = 1 << 13
_BYTES_AT_A_TIME = 1 << 23
_ITEMS_AT_A_TIME = 1 << 20  # Characters or tokens that are held as Python objects.
_BAD_RECORDS_SHOWN = 10
_TOKEN_LISTS = (list, tuple, np.ndarray)


def is_table(data: object) -> bool:
    """Whether `data` is a table or a column."""
    return _exports_arrow(data) or _library(data) is not None


class MemoryReader:
    """Reads its data once. A bad record keeps its row as a null, which the pipeline sets aside."""

    def __init__(self, settings: CorpusSettings) -> None:
        for name in sorted(settings.model_fields_set & {"format", "encoding", "csv_escape"}):
            if getattr(settings, name) != type(settings).model_fields[name].default:
                raise SettingsError(f"`{name}` is for files, and these texts are in memory")
        self._settings, self._fields = settings, wanted_names(settings)
        self._row_fields = settings.row_fields()
        self._schema: pa.Schema | None = None
        self._rows = self._bad = 0

    def tables(self, data: Any) -> Iterator[pa.Table]:
        return (table for table in self._read(data) if len(table))

    def _read(self, data: Any) -> Iterator[pa.Table]:
        if isinstance(data, str | bytes | os.PathLike):
            raise InputError(
                "`texts` takes several texts: put one in a list, or a path in `inputs`"
            )
        if isinstance(data, Mapping):
            raise InputError(
                f"a {type(data).__name__} is not a table or a stream of texts; pick one of its "
                f"parts, such as {list(data)[:5]}, or make a table of its columns"
            )
        if _library(data) == "pandas" and hasattr(data, "iloc"):
            return self._read_pandas(data)
        if _library(data) == "datasets" and hasattr(data, "with_format"):
            return self._read_hugging_face(data)
        if _exports_arrow(data):
            return self._read_arrow(data)
        if not isinstance(data, Iterable):
            hint = "; call its collect()" if hasattr(data, "collect") else ""
            raise InputError(f"a {type(data).__name__} is not a table or a stream of texts{hint}")
        return self._read_records(data)

    def _read_arrow(self, data: Any) -> Iterator[pa.Table]:
        for part in _arrow_parts(data):
            if not isinstance(part, pa.RecordBatch):
                self._require_no_ids()
                fields = pa.table([part], [NAME])
            elif self._is_whole_text(part.num_columns) and not self._settings.id_field:
                fields = pa.table(part)
            else:
                fields = pick(part, find_fields(part.schema, self._settings, "the table"))
            yield from self._slices(fields)

    def _slices(self, fields: pa.Table) -> Iterator[pa.Table]:
        for start in range(0, len(fields), _ROWS_AT_A_TIME):
            rows = fields[start : start + _ROWS_AT_A_TIME]
            yield from map(self._checked, in_slices(rows, _BYTES_AT_A_TIME))

    def _read_pandas(self, data: Any) -> Iterator[pa.Table]:
        """pandas' own export converts every column at once, and fails on any that mixes types."""
        if data.ndim == 1:
            data = data.to_frame(self._fields[0])
        columns = [(str(name), column.array) for name, column in data.items()]
        if self._is_whole_text(len(columns)):
            columns = [(self._fields[0], columns[0][1])]
        for name in data.index.names:
            if name is not None and name not in data.columns:
                columns.append((str(name), data.index.get_level_values(name).array))
        names = [name for name, _ in columns]
        if holders := self._holders(names):
            wanted = {name: column for name, column in columns if name in holders}
            rows = zip(*wanted.values(), strict=True)
            yield from self._read_records(dict(zip(wanted, row, strict=True)) for row in rows)
            return
        arrays = [columns[at][1] for at in find_columns(names, self._settings, "the table")]
        if (
            self._row_fields
        ):  # Converted whole, since a column's type may show only in its last rows.
            converted = list(map(_row_column, arrays, self._row_fields))
            yield from self._slices(pa.table(converted, self._fields))
            return
        for start in range(0, len(data), _ROWS_AT_A_TIME):
            parts = [array[start : start + _ROWS_AT_A_TIME] for array in arrays]
            if (fields := _typed_columns(parts)) is not None:
                yield from map(self._checked, in_slices(fields, _BYTES_AT_A_TIME))
            else:
                values = (part.to_numpy(object, na_value=None, copy=True) for part in parts)
                yield self._from_values(*(each.tolist() for each in values))

    def _read_hugging_face(self, data: Any) -> Iterator[pa.Table]:
        """It is asked for rows, since its `data` is the table before any `shuffle` or `filter`."""
        if getattr(data, "format", {}).get("type") == "custom":  # `with_format` drops a transform.
            yield from self._read_records(data)
            return
        names = data.column_names  # A streamed dataset may not know them.
        if names and not self._is_whole_text(len(names)):  # The others may be images.
            wanted = self._holders(names) or {
                names[at] for at in find_columns(names, self._settings, "the table")
            }
            data = data.select_columns(sorted(wanted))
        for table in data.with_format("arrow").iter(1000):
            yield from self._read_arrow(table)

    def _read_records(self, records: Iterable[Any]) -> Iterator[pa.Table]:
        return self._read_rows(records) if self._row_fields else self._read_texts(records)

    def _read_rows(self, records: Iterable[Any]) -> Iterator[pa.Table]:
        for are_tables, run in groupby(records, _is_chunk):
            if are_tables:
                yield from (table for chunk in run for table in self._read(chunk))
                continue
            mappings = (as_mapping(record, self._row_fields) for record in run)
            while held := list(islice(mappings, _ROWS_AT_A_TIME)):
                yield self._checked(table_from_python(held, self._row_fields))

    def _read_texts(self, records: Iterable[Any]) -> Iterator[pa.Table]:
        texts: list[Any] = []
        ids: list[Any] = []
        held, with_ids = 0, len(self._fields) > 1
        for record in records:
            text, id_ = record, None
            if not isinstance(record, str | list):
                if isinstance(record, Mapping) or hasattr(record, "_asdict"):
                    text, id_ = text_and_id(record, self._fields, self._settings)
                elif _is_chunk(record):
                    if texts:
                        yield self._from_values(texts, ids)
                        texts, ids, held = [], [], 0
                    yield from self._read(record)
                    continue
            elif with_ids:
                self._require_no_ids()
            if isinstance(text, _TOKEN_LISTS):
                text = list(text)  # The caller may fill the same list again.
            texts.append(text)
            ids.append(id_)
            held += len(text) if isinstance(text, str | bytes | list) else 0
            if held >= _ITEMS_AT_A_TIME or len(texts) >= _ROWS_AT_A_TIME:
                yield self._from_values(texts, ids)
                texts, ids, held = [], [], 0
        if texts:
            yield self._from_values(texts, ids)

    def _is_whole_text(self, columns: int) -> bool:
        """A table's only column is its text, whatever its name."""
        return columns == 1 and not (self._settings.text_field or self._row_fields)

    def _holders(self, names: Sequence[str]) -> set[str]:
        """If a wanted field is nested, as `a.b` is in `a`, the columns that hold the wanted ones."""
        holders = {n for n in names for field in self._fields if f"{field}.".startswith(f"{n}.")}
        return holders if holders - {*self._fields} else set()

    def _require_no_ids(self) -> None:
        if self._settings.id_field or self._row_fields:
            flag = self._row_fields[0].flag if self._row_fields else "--id-field"
            raise SettingsError(f"{flag} needs a table or dicts, and these are bare texts")

    def _from_values(self, texts: list[Any], ids: Sequence[Any] = ()) -> pa.Table:
        kinds = set(map(type, texts))
        has_lists = any(issubclass(kind, _TOKEN_LISTS) for kind in kinds)
        if has_lists and any(issubclass(kind, str | bytes) for kind in kinds):
            raise mixed_texts()
        type_ = TOKENS if has_lists else pa.string()
        reasons: dict[int, str] = {}
        try:
            columns = [pa.array(texts, type_)]
        except (pa.ArrowException, UnicodeError):  # Only now are they gone through in Python.
            sound = []
            for row, text in enumerate(texts):
                try:
                    sound.append(as_text(text, type_))
                except ValueError as error:
                    sound.append(None)
                    reasons[row] = str(error)
            columns = [pa.array(sound, type_)]
        if self._settings.id_field:
            columns.append(pa.array(map(_id, ids), pa.string()))
        return self._checked(pa.table(columns, self._fields), reasons)

    def _checked(self, fields: pa.Table, reasons: Mapping[int, str] | None = None) -> pa.Table:
        """`reasons` say why some rows have already been made null."""
        if self._row_fields:
            return self._typed_rows(fields)
        # A slice shares its whole column's bytes, which would be scanned for every slice.
        copies = [pa.concat_arrays(column.chunks) for column in fields.columns]
        try:
            batch = batch_of(pa.table(copies, fields.column_names))
        except TypeError:
            raise InputError(
                "the text must be strings or lists of tokens, and an id must be a plain value, but "
                f"the columns are of type {', '.join(map(str, fields.schema.types))}"
            ) from None
        texts, is_bad = batch.texts, np.zeros(len(fields), bool)
        for row, reason, _ in batch.bad:
            self._set_aside(self._rows + row + 1, (reasons or {}).get(row, reason))
            is_bad[row] = True
        if is_bad.all():  # Missing values do not say whether the others are strings or lists.
            texts = pa.nulls(len(texts))
        elif batch.bad:
            texts = texts.take(pa.array(np.arange(len(texts)), mask=is_bad))
        self._rows += len(texts)
        return pa.table(dict(zip(self._fields, [texts, batch.ids], strict=False)))

    def _typed_rows(self, fields: pa.Table) -> pa.Table:
        """In the types of the first rows. Bad records are found when the stored table is read."""
        pairs = zip(fields.columns, self._row_fields, strict=True)
        # A column that serves two fields is stored once, in its own type if either wants that.
        ordered = sorted(pairs, key=lambda pair: not pair[1].as_text)
        rows = pa.table(
            {field.name: typed(column, field, "the table") for column, field in ordered}
        )
        if self._schema is None:
            self._schema = rows.schema
        try:
            return rows.cast(self._schema)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InputError(f"a column changes its type after the first rows: {error}") from None

    def _set_aside(self, line: int, reason: str) -> None:
        where, reason = f"{NAME}, line {line}", reason.removesuffix(f"; {ENCODING_HINT}")
        self._bad += 1
        if self._bad > self._settings.max_bad_records:
            raise too_many_bad(where, reason, self._settings.max_bad_records)
        if self._bad <= _BAD_RECORDS_SHOWN:
            log.warning("%s is set aside: %s", where, reason)


def mixed_texts() -> InputError:
    return InputError(
        "texts must be all strings or all lists of tokens, and these are of both kinds"
    )


def _is_chunk(record: object) -> bool:
    """Whether an item of an iterable is itself a table, as when a file is read in chunks."""
    return not isinstance(record, dict) and is_table(record) and hasattr(record, "columns")


def _row_column(array: Any, field: RowField) -> pa.Array:
    if str(array.dtype) != "object":
        return pa.array(array, from_pandas=True)
    return column_from_python(array.to_numpy(object, na_value=None, copy=True).tolist(), field)


def _exports_arrow(data: object) -> bool:
    ways = ("__arrow_c_stream__", "__arrow_c_array__", "to_batches")
    return any(hasattr(type(data), way) for way in ways)


def _library(data: object) -> str | None:
    """Which of the libraries that need care `data` is from, even as a user's subclass."""
    homes = {type_.__module__.partition(".")[0] for type_ in type(data).__mro__}
    return next(iter(homes & {"pandas", "datasets", "polars"}), None)


def _arrow_parts(data: Any) -> Iterator[pa.RecordBatch | pa.Array]:
    """A table's batches, as they are made, or a column's chunks."""
    if hasattr(data, "__arrow_c_array__") and not hasattr(data, "__arrow_c_stream__"):
        chunks = [pa.array(data)]
    elif not hasattr(data, "__arrow_c_stream__"):  # Arrow's `Dataset` and `Scanner`.
        yield from data.to_batches()
        return
    else:
        try:
            reader = pa.RecordBatchReader.from_stream(data)
        except pa.ArrowInvalid:  # It has no fields, so it is a column.
            chunks = pa.chunked_array(data).chunks
        else:
            yield from reader
            return
    for chunk in chunks:
        yield pa.RecordBatch.from_struct_array(chunk) if pa.types.is_struct(chunk.type) else chunk


def _typed_columns(arrays: Sequence[Any]) -> pa.Table | None:
    """None for pandas' `object`, where Arrow would read a string among lists as its characters."""
    if str(arrays[0].dtype) != "object":
        with suppress(pa.ArrowException, UnicodeError):
            columns = [pa.array(array, from_pandas=True) for array in arrays]
            return pa.table(columns, ["text", "id"][: len(columns)])
    return None


def _id(value: object) -> str | None:
    with suppress(ValueError):
        return plain_text(value)
    return None
