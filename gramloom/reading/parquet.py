"""Parquet. A record's line is its row number, and a row group belongs to the extent it starts in."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from gramloom.reading.batches import Batch
from gramloom.reading.columns import batch_of, decoded_sizes, in_slices, pick
from gramloom.reading.fields import find_fields
from gramloom.reading.opening import Opened
from gramloom.reading.rows import batch_of_rows
from gramloom.schemas.errors import InputError, is_storage_failure
from gramloom.schemas.settings import ReadSettings

# A row group's stored size says little of its decoded size, since a repeated text is stored once.
# So it is decoded in steps, of as many rows as could fill `_STEP_BYTES`.
_STEP_BYTES = 1 << 25
# Where only the mean size of a row is known, some rows may be far larger. Then a step is of this
# many rows, or of this many bytes at the mean if that is more.
_CAUTIOUS_ROWS, _CAUTIOUS_BYTES = 1 << 9, 1 << 19
# A column that stays dictionary-encoded in memory costs a copy of its dictionary at each step.
_ENCODED_STEP_ROWS = 1 << 16
_BYTES_PER_VALUE = 8

_open = partial(pq.ParquetFile, buffer_size=1 << 20, pre_buffer=False)


def read_parquet(
    opened: Opened, size: int, settings: ReadSettings, whole_records: bool
) -> Iterator[Batch]:
    with _parquet_file(opened) as (stream, file):
        paths = find_fields(file.schema_arrow, settings, opened)
        names = None if whole_records else list(dict.fromkeys(map(".".join, paths)))
        groups = {n: file.metadata.row_group(n) for n in _own_row_groups(file.metadata, opened)}
        steps = (
            step
            for n in groups
            for step in file.iter_batches(
                _step(stream, file, n, names), [n], names, use_threads=False
            )
        )
        stored = sum(c.total_compressed_size for g in groups.values() for c in _columns(g, None))
        all_rows = sum(group.num_rows for group in groups.values())
        for rows in _regrouped(steps, size):
            batch = _batch(pick(rows, paths), settings, opened)
            yield replace(
                batch,
                consumed=stored * len(rows) // all_rows,
                columns=rows if whole_records else batch.columns,
            )


def parquet_names(opened: Opened) -> list[str]:
    with _parquet_file(opened) as (_, file):
        return list(file.schema_arrow.names)


@contextmanager
def _parquet_file(opened: Opened) -> Iterator[tuple[pa.NativeFile, pq.ParquetFile]]:
    with _seekable(opened) as stream:
        if not stream.size():
            raise InputError(f"{opened} is cut short: it has no bytes")
        try:
            yield stream, _open(stream, page_checksum_verification=True)
        except (pa.ArrowInvalid, OSError) as error:
            if is_storage_failure(error):
                raise
            raise InputError(f"{opened} is cut short, damaged or not Parquet: {error}") from None


@contextmanager
def _seekable(opened: Opened) -> Iterator[pa.NativeFile]:
    """Parquet is read from its end, so a member of an archive is copied to a temporary file."""
    if opened.member is None:
        yield opened.file
        return
    with tempfile.NamedTemporaryFile(prefix="gramloom-member-") as copy:
        shutil.copyfileobj(opened.member.stream, copy, 1 << 20)
        copy.flush()
        with pa.OSFile(copy.name) as file:
            yield file


def _own_row_groups(metadata: pq.FileMetaData, opened: Opened) -> Iterator[int]:
    extent = opened.extent
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        if group.num_rows and (
            extent.is_whole or extent.start <= group.column(0).data_page_offset < extent.stop
        ):
            yield number


def _columns(group: pq.RowGroupMetaData, names: list[str] | None) -> list[pq.ColumnChunkMetaData]:
    """The stored columns that make up the named ones: a list or a struct has its own within it."""
    columns = [group.column(index) for index in range(group.num_columns)]
    prefixes = ("",) if names is None else tuple(f"{name}." for name in names)
    return [column for column in columns if f"{column.path_in_schema}.".startswith(prefixes)]


def _step(stream: pa.NativeFile, file: pq.ParquetFile, number: int, names: list[str] | None) -> int:
    """How many rows of a row group to decode at a time."""
    group = file.metadata.row_group(number)
    columns = _columns(group, names)
    most_bytes = least_bytes = 1
    for column in columns:
        largest_value = _BYTES_PER_VALUE
        if column.has_dictionary_page and column.physical_type == "BYTE_ARRAY":
            path = [column.path_in_schema]
            encoded = _open(stream, metadata=file.metadata, read_dictionary=path)
            first_row = next(encoded.iter_batches(1, [number], path, use_threads=False))
            largest_value += _longest_in_dictionary(first_row.column(0))
        most_bytes += max(largest_value * column.num_values, column.total_uncompressed_size)
        least_bytes += max(_BYTES_PER_VALUE * column.num_values, column.total_uncompressed_size)
    fields = (field for field in file.schema_arrow if names is None or field.name in names)
    if any("dictionary<" in str(field.type) for field in fields):
        most_rows = _ENCODED_STEP_ROWS
    elif any("DELTA_BYTE_ARRAY" in column.encodings for column in columns):  # It shares prefixes.
        most_rows = _CAUTIOUS_ROWS
    else:
        most_rows = max(_CAUTIOUS_ROWS, _CAUTIOUS_BYTES * group.num_rows // least_bytes)
    return int(min(1 + _STEP_BYTES * group.num_rows // most_bytes, most_rows))


def _longest_in_dictionary(values: pa.Array) -> int:
    while pa.types.is_nested(values.type):
        values = values.field(0) if pa.types.is_struct(values.type) else values.values
    if not pa.types.is_dictionary(values.type):
        return 0
    return int(decoded_sizes(values.dictionary).max(initial=0))


def _regrouped(steps: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.Table]:
    """The same rows, in tables of up to twice `size` bytes: a split is usually one batch."""
    held: list[pa.RecordBatch] = []
    held_bytes = 0
    for step in steps:
        step_bytes = step.get_total_buffer_size()
        if held and held_bytes + step_bytes > 2 * size:
            yield from _in_bounds(held, held_bytes, size)
            held, held_bytes = [], 0
        held.append(step)
        held_bytes += step_bytes
    if held:
        yield from _in_bounds(held, held_bytes, size)


def _in_bounds(steps: list[pa.RecordBatch], stored: int, size: int) -> Iterable[pa.Table]:
    rows = pa.Table.from_batches(steps)
    is_decoded = not any("dictionary<" in str(type_) for type_ in rows.schema.types)
    return [rows] if is_decoded and stored <= 2 * size else in_slices(rows, size)


def _batch(fields: pa.Table, settings: ReadSettings, opened: Opened) -> Batch:
    if row_fields := settings.row_fields():
        return batch_of_rows(fields, row_fields, opened)
    try:
        return batch_of(fields)
    except TypeError:
        found = ", ".join(f"{field.name}: {field.type}" for field in fields.schema)
        raise InputError(
            f"{opened}: the text must be strings or lists of tokens, and an id must be a plain "
            f"value, but the columns are {found}"
        ) from None
