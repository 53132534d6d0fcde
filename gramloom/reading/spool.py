"""Writing texts from memory to a temporary Parquet file, which is then read like any other input.

One pass over the data yields both the file, which workers can read in parallel and more than once,
and a checksum, which tells whether a finished dataset was made from the same texts.
"""

import os
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import xxhash
from pyarrow import fs

from gramloom.arrays import contiguous, to_numpy
from gramloom.reading.columns import TOKENS, in_slices
from gramloom.reading.inputs import Corpus, Source
from gramloom.reading.memory import NAME, mixed_texts
from gramloom.schemas.errors import InputError
from gramloom.schemas.manifest import InputFile
from gramloom.storage.locations import Location

# A row group is never split, so small data needs small ones. They grow with the file, since every
# worker reads the list of them all.
_SMALLEST_GROUP, _LARGEST_GROUP, _GROUPS = 1 << 18, 1 << 23, 128


class _SpoolFile(Location):
    """Ids, messages and the manifest name the texts, and not the file that they pass through."""

    def __str__(self) -> str:
        return NAME

    @property
    def name(self) -> str:
        return f"{NAME}.parquet"


@dataclass(frozen=True, kw_only=True)
class Spool(Corpus):
    """A corpus of one file, which only this process can open until it is copied."""

    content: InputFile

    def fingerprints(self) -> list[InputFile]:
        return [self.content]

    def copied_to(self, folder: Location) -> "Spool":
        """For workers in other processes. The copy goes when `folder` does."""
        (source,), copy = self.sources, folder / f"{NAME}.parquet"
        with source.location.open() as stream, copy.open_output() as target:
            target.upload(stream, buffer_size=1 << 23)
        return replace(self, sources=[replace(source, location=_SpoolFile(**vars(copy)))])


@contextmanager
def spooled(tables: Iterable[pa.Table], near: Location) -> Iterator[Spool]:
    """The file has no name, so it dies with the process. It lies on the disk of `near`, if local."""
    with tempfile.TemporaryFile(dir=_folder_near(near)) as file:
        content = _write(tables, file)
        location = _SpoolFile(fs.LocalFileSystem(), f"/dev/fd/{file.fileno()}")
        yield Spool([Source(location, location.info().size, None)], 0, content=content)


def _folder_near(near: Location) -> Path | None:
    """/tmp is often small, or is memory. A folder's own inside is avoided, for on NFS a deleted
    file shows until it is closed, and an output must hold no strange file."""
    if not near.is_local:
        return None
    folder = next(path for path in (Path(near.path), *Path(near.path).parents) if path.is_dir())
    if folder == Path(near.path) and not folder.is_mount() and os.access(folder.parent, os.W_OK):
        return folder.parent
    return folder


def _write(tables: Iterable[pa.Table], file: IO[bytes]) -> InputFile:
    """The caller's iterator stays on the caller's thread. Another stores each group meanwhile."""
    groups, checksum = _row_groups(tables), _Checksum()
    if (first := next(groups, None)) is None:
        raise InputError(
            "there are no texts or rows; if they come from an iterator, it may be used up"
        )
    with (
        pa.OSFile(f"/dev/fd/{file.fileno()}", "wb") as stream,
        _writer(stream, first.schema) as writer,
        ThreadPoolExecutor(1) as pool,
    ):

        def store(group: pa.Table) -> None:
            if group.schema[0].type not in (writer.schema[0].type, pa.null()):
                raise mixed_texts()
            group = group.cast(writer.schema)
            checksum.update(group)
            writer.write_table(group, len(group))

        stored = pool.submit(store, first)
        for group in groups:
            stored.result()
            stored = pool.submit(store, group)
        stored.result()
    return InputFile(path=NAME, size=checksum.size, modified_ns=None, checksum=checksum.digest())


def _writer(stream: pa.NativeFile, schema: pa.Schema) -> pq.ParquetWriter:
    """Nothing is compressed, which would take longer than the disk does."""
    if pa.types.is_null(schema[0].type):
        schema = schema.set(0, schema[0].with_type(pa.string()))
    return pq.ParquetWriter(
        stream, schema, compression="none", use_dictionary=False, write_statistics=False
    )


def _row_groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    held: list[pa.Table] = []
    held_bytes = written = 0
    for table in tables:
        size = min(max(written // _GROUPS, _SMALLEST_GROUP), _LARGEST_GROUP)
        for part in in_slices(table, size // 2):
            held.append(part)
            held_bytes += part.nbytes + len(part)  # A null takes no bytes.
            if held_bytes >= size:
                yield _joined(held)
                held, held_bytes, written = [], 0, written + held_bytes
    if held:
        yield _joined(held)


def _joined(tables: list[pa.Table]) -> pa.Table:
    try:
        return pa.concat_tables(tables, promote_options="default")
    except pa.ArrowTypeError:
        raise mixed_texts() from None


class _Checksum:
    """Of the values alone: it is the same whichever library held them, in whatever chunks.

    Each column's lengths, its tokens' lengths and its bytes are hashed apart, for that reason.
    """

    def __init__(self) -> None:
        self.size = 0
        self._states: dict[tuple[int, str], xxhash.xxh3_64] = {}

    def update(self, table: pa.Table) -> None:
        for number, column in enumerate(table.columns):
            values = contiguous(column)
            if pa.types.is_integer(values.type) or pa.types.is_timestamp(values.type):
                self._add_numbers(number, values)
                continue
            if values.type != TOKENS:
                values = values.cast(pa.string())
            if pa.types.is_list(values.type):
                self._add((number, "tokens"), pc.list_value_length(values))
                values = values.flatten()
            self._add((number, "lengths"), pc.binary_length(values))
            values = values.drop_null().cast(pa.large_binary())
            if len(values) and (data := values.buffers()[2]):
                offsets = memoryview(values.buffers()[1]).cast("q")
                start, stop = offsets[values.offset], offsets[values.offset + len(values)]
                self._state((number, "bytes")).update(data[start:stop])
                self.size += stop - start

    def digest(self) -> str:
        parts = (self._states[key].digest() for key in sorted(self._states))
        return xxhash.xxh3_64_hexdigest(b"".join(parts))

    def _add_numbers(self, column: int, values: pa.Array) -> None:
        self._state((column, str(values.type))).update(to_numpy(values.drop_null()).tobytes())
        self._state((column, "nulls")).update(to_numpy(values.is_null()).tobytes())
        self.size += len(values) * values.type.byte_width

    def _add(self, key: tuple[int, str], lengths: pa.Array) -> None:
        self._state(key).update(lengths.cast(pa.int64()).fill_null(-1).to_numpy())

    def _state(self, key: tuple[int, str]) -> xxhash.xxh3_64:
        return self._states.setdefault(key, xxhash.xxh3_64())
