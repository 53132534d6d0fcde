"""Records that a program hands over, rather than files: checking them and putting them in batches."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from numbers import Integral
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, contiguous
from gramloom.reading.batches import BadRecord, Batch, join_batches, types_of
from gramloom.reading.columns import as_whole_number, batch_of, in_slices, pick
from gramloom.reading.fields import find_fields, path_in, value_in, wanted_names
from gramloom.reading.lists import with_lists_read
from gramloom.reading.reader import too_many_bad
from gramloom.reading.rows import (
    as_mapping,
    batch_of_rows,
    plain_text,
    sound_rows,
    table_from_python,
)
from gramloom.schemas.errors import InputError
from gramloom.schemas.settings import CorpusSettings

SOURCE = "PCollection"
"""What stands for the file's name, in the ids of documents and in the `rejected` table."""

_STRINGS, _TOKENS = pa.string(), pa.list_(pa.string())
_BYTES_PER_TOKEN = 8
_BYTES_PER_RECORD = 16  # So that a run of empty records fills a batch too.


@dataclass(frozen=True)
class TextBatch:
    """A few megabytes of records. Iterating gives their texts: strings, or lists of tokens."""

    batch: Batch
    files: list[tuple[str, int]]  # Where each run of rows is from, and its length.
    position: tuple[int, int] | None = None  # From files: the split, and the batch within it.

    @property
    def has_no_texts(self) -> bool:
        return bool(pa.types.is_null(self.batch.texts.type))

    def to_arrow(self) -> pa.RecordBatch:
        """The sound records, as `text` and, if they have ids, `id`; or events, by their fields."""
        if self.has_no_texts:
            fields, _ = self.rows()
            return pa.record_batch(list(map(contiguous, fields.columns)), fields.column_names)
        columns = {"text": self.batch.texts, "id": self.batch.ids}
        rows = pa.record_batch(
            {name: array for name, array in columns.items() if array is not None}
        )
        return rows.filter(self.batch.is_sound())

    def rows(self) -> tuple[pa.Table, Array]:
        """Of records without a text: the sound ones' fields, and the row of each in the batch."""
        return sound_rows(self.batch)

    def __iter__(self) -> Iterator[Any]:
        rows = self.to_arrow()
        yield from (rows if self.has_no_texts else rows["text"]).to_pylist()


class Batcher:
    """Gathers records into batches of about `size` bytes. Strings and token lists are kept apart."""

    def __init__(self, settings: CorpusSettings, size: int) -> None:
        self._settings, self._size = settings, size
        self._fields = wanted_names(settings)
        self._values: dict[pa.DataType, list[Sequence[Any]]] = {_STRINGS: [], _TOKENS: []}
        self._strings, self._lists = self._values.values()
        self._batches: list[Batch] = []
        self._held = 0

    def add(self, element: object) -> list[TextBatch]:
        """Takes a record or an Arrow batch of them. Returns the batches that are now full."""
        if isinstance(element, str):
            self._strings.append((element, None))
            self._held += len(element) + _BYTES_PER_RECORD
        elif isinstance(element, TextBatch):
            return self._add_batch(self._as_read(element.batch))
        elif isinstance(element, pa.RecordBatch | pa.Table | pa.Array | pa.ChunkedArray):
            parts = in_slices(self._wanted_columns(element), self._size)
            return [full for part in parts for full in self._add_batch(_from_arrow(part))]
        else:
            self._add_record(element)
        return self.flush() if self._held >= self._size else []

    def flush(self) -> list[TextBatch]:
        for type_, records in self._values.items():
            if records:
                self._batches.append(_from_values(records, type_, bool(self._settings.id_field)))
                records.clear()
        batches, self._batches, self._held = self._batches, [], 0
        alike = ([batch for batch in batches if batch.texts.type == t] for t in self._values)
        return [self._checked(join_batches(group)) for group in alike if group]

    def _add_record(self, record: object) -> None:
        values: list[Any] = [record]
        if isinstance(record, Mapping) or hasattr(record, "_asdict"):
            values = list(text_and_id(record, self._fields, self._settings))
        text, id_, *_ = *values, None
        if isinstance(text, list | tuple | np.ndarray):
            self._lists.append((text, id_))
            self._held += len(text) * _BYTES_PER_TOKEN
        else:
            self._strings.append((text, id_))
            self._held += len(text) if isinstance(text, str | bytes) else 0
        self._held += _BYTES_PER_RECORD

    def _add_batch(self, batch: Batch) -> list[TextBatch]:
        if len(batch.texts):
            self._batches.append(batch)
            self._held += batch.texts.nbytes
        return self.flush() if self._held >= self._size else []

    def _as_read(self, batch: Batch) -> Batch:
        if self._settings.id_field and batch.ids is None:
            raise InputError("these records were read without ids; give id_field to ReadCorpus too")
        return batch if self._settings.id_field else replace(batch, ids=None)

    def _wanted_columns(self, rows: Any) -> pa.Table:
        if isinstance(rows, pa.Array | pa.ChunkedArray):
            rows = pa.table([rows], self._fields[:1])
        return pick(rows, find_fields(rows.schema, self._settings, "the table"))

    def _checked(self, batch: Batch) -> TextBatch:
        batch = with_lists_read(batch, self._settings, "the input")
        return _within_allowance(batch, self._settings)


class RowBatcher:
    """As `Batcher`, for records that have the settings' `row_fields` in place of a text."""

    def __init__(self, settings: CorpusSettings, size: int) -> None:
        self._settings, self._size, self._fields = settings, size, settings.row_fields()
        self._records: list[Mapping[str, Any]] = []
        self._batches: list[Batch] = []
        self._held = 0

    def add(self, element: object) -> list[TextBatch]:
        if isinstance(element, TextBatch):
            element = element.to_arrow()
        if isinstance(element, pa.RecordBatch | pa.Table):
            self._convert_records()
            columns = pick(element, find_fields(element.schema, self._settings, "the table"))
            parts = in_slices(columns, self._size)
            return [full for part in parts for full in self._add_table(part)]
        self._records.append(as_mapping(element, self._fields))
        self._held += _BYTES_PER_RECORD * len(self._fields)
        return self.flush() if self._held >= self._size else []

    def flush(self) -> list[TextBatch]:
        self._convert_records()
        batches, self._batches, self._held = self._batches, [], 0
        alike = (join_batches(list(run)) for _, run in groupby(batches, types_of))
        return [_within_allowance(batch, self._settings) for batch in alike]

    def _add_table(self, columns: pa.Table) -> list[TextBatch]:
        self._batches.append(batch_of_rows(columns, self._fields, "the table"))
        self._held += columns.nbytes
        return self.flush() if self._held >= self._size else []

    def _convert_records(self) -> None:
        if self._records:
            columns = table_from_python(self._records, self._fields)
            self._batches.append(batch_of_rows(columns, self._fields, "the input"))
            self._records = []


def _within_allowance(batch: Batch, settings: CorpusSettings) -> TextBatch:
    if len(batch.bad) > (allowed := settings.max_bad_records):
        record = batch.bad[allowed]
        shown = record.content[:80].decode(errors="replace")
        raise too_many_bad(f"the record {shown}", record.reason, allowed)
    return TextBatch(batch, [(SOURCE, len(batch))])


def _from_arrow(rows: pa.Table) -> Batch:
    """Columns of the wrong type are gone through in Python, which gives each record its reason."""
    with suppress(TypeError):
        return batch_of(rows)
    texts, *ids = rows.columns
    type_ = _TOKENS if pa.types.is_nested(texts.type) else _STRINGS
    names = ids[0].to_pylist() if ids else [None] * len(texts)
    return _from_values(list(zip(texts.to_pylist(), names, strict=True)), type_, bool(ids))


def _from_values(records: Sequence[Sequence[Any]], type_: pa.DataType, with_ids: bool) -> Batch:
    """Arrow converts a sound batch at once. Only one with a fault is gone through in Python."""
    texts, ids = zip(*records, strict=True)
    with suppress(pa.ArrowException, UnicodeError):
        return _screened(pa.array(texts, type_), pa.array(ids, _STRINGS) if with_ids else None)
    converted, bad = [], []
    for row, (text, id_) in enumerate(records):
        try:
            converted.append((as_text(text, type_), plain_text(id_) if with_ids else None))
        except ValueError as error:
            bad.append(BadRecord(row, str(error), _shown(text)))
            converted.append((None, None))
    texts, ids = zip(*converted, strict=True)
    return _screened(pa.array(texts, type_), pa.array(ids, _STRINGS) if with_ids else None, bad)


def text_and_id(record: Any, names: Sequence[str], settings: CorpusSettings) -> tuple[Any, Any]:
    """Of a dict, a named tuple or a `beam.Row`. `names` are the text's field, and perhaps the id's."""
    fields = record if isinstance(record, Mapping) else record._asdict()
    text = value_in(fields, names[0])
    if text is None and not settings.max_bad_records and not path_in(fields, names[0]):
        raise InputError(
            f"the text is missing: a record has no field {names[0]!r}, but {list(fields)[:20]}. "
            "Name one with --text-field"
        )
    return text, value_in(fields, names[1]) if len(names) > 1 else None


def as_text(text: Any, type_: pa.DataType) -> str | list[str | None] | None:
    if type_ == _TOKENS and isinstance(text, list | tuple | np.ndarray):
        return [as_name(token) for token in text]
    if not isinstance(text, str | bytes | None):
        raise ValueError(f"its text is a {type(text).__name__}, not a string or a list of tokens")
    return as_name(text)


def as_name(value: object) -> str | None:
    """A text or a token. Bytes must be UTF-8, and a string must not hold half a surrogate pair."""
    if value is None:
        return None
    value = as_whole_number(value)
    if isinstance(value, UUID):
        value = str(value)
    if isinstance(value, bool) or not isinstance(value, str | bytes | Integral):
        raise ValueError(f"{value!r:.40} is neither a string nor a whole number")
    return (value if isinstance(value, bytes) else str(value).encode()).decode()


def _screened(texts: pa.Array, ids: pa.Array | None, bad: Sequence[BadRecord] = ()) -> Batch:
    texts.validate(full=True)
    batch = Batch(texts, [(0, len(texts))], texts.nbytes, list(bad), ids)
    return batch.screened(lambda row: _shown(texts[row].as_py()))


def _shown(text: object) -> bytes:
    return repr(text).encode()
