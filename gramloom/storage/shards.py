"""Writing one Parquet shard, and reading it back only if it is the file that was written."""

from collections.abc import Iterable
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from gramloom.schemas.errors import InputError, ReplacedError
from gramloom.schemas.manifest import MANIFEST, Shard
from gramloom.schemas.tables import Table
from gramloom.storage.locations import Location
from gramloom.storage.replacement import complete_replacement, newest_manifest

_SHARD_BYTES = 64 << 20

_last_sound: dict[str, tuple[str, str]] = {}
"""For each file that this process found sound, its checksum and its stamp at that time."""


def write_shard(root: Location, table: Table, name: int | str, blocks: Iterable[pa.Table]) -> Shard:
    """Each block becomes one row group. The same rows give the same file, so a retry is safe."""
    sink, rows, count = pa.BufferOutputStream(), 0, 0
    with pq.ParquetWriter(
        sink,
        table.schema,
        use_dictionary=False,
        write_statistics=False,
        write_batch_size=16_384,
        **_column_options(table),
    ) as writer:
        for block in blocks:
            writer.write_table(block, row_group_size=max(len(block), 1))
            rows, count = rows + len(block), count + 1
    path = f"{table.name}/{name if isinstance(name, str) else shard_number(name)}.parquet"
    return store_shard(root, path, sink.getvalue(), rows, count)


def store_shard(
    root: Location, path: str, data: bytes | pa.Buffer, rows: int, blocks: int
) -> Shard:
    """Writes a file's bytes, and describes them for the manifest."""
    (root / path).write(data)
    checksum = xxhash.xxh3_64_hexdigest(data)
    return Shard(path=path, rows=rows, blocks=blocks, size=len(data), checksum=checksum)


def write_table(root: Location, table: Table, rows: pa.Table) -> list[Shard]:
    """Writes rows that are all in memory as shards of a moderate size."""
    step = max(1, len(rows) * _SHARD_BYTES // max(rows.nbytes, 1))
    return [
        write_shard(root, table, index, [rows.slice(start, step)])
        for index, start in enumerate(range(0, len(rows), step))
    ]


def shard_number(index: int) -> str:
    return f"{index:07d}"


def read_shard(root: Location, shard: Shard, columns: list[str] | None = None) -> pa.Table:
    """The rows of one shard, once its checksum has been confirmed."""
    with pq.ParquetFile(check_shard(root, shard)) as file:
        return file.read(columns, use_threads=False)


def check_shard(root: Location, shard: Shard) -> pa.Buffer:
    """The bytes of one shard, or an error that names it."""
    data = _sound_bytes(root / shard.path, shard)
    while data is None:  # Either it is damaged, or the folder is being replaced.
        stamp = _manifest_stamp(root)
        staged, newest = complete_replacement(root), newest_manifest(root)
        if newest and shard not in newest.tables.get(shard.table, ()):
            raise ReplacedError(f"{root} was replaced while it was being read; run again")
        for folder in [staged, root] if staged else [root]:  # The order in which it moves.
            if (data := _sound_bytes(folder / shard.path, shard)) is not None:
                return data
        if (stamp, staged) == (_manifest_stamp(root), complete_replacement(root)):
            if not (root / shard.path).exists():
                raise InputError(f"shard {root / shard.path} is missing")
            raise InputError(
                f"shard {root / shard.path} is damaged: its checksum is not the manifest's"
            )
    return data


def read_block(root: Location, shard: Shard, block: int, columns: list[str] | None) -> pa.Table:
    """One row group. The whole shard is hashed only if its file has changed since it last was."""
    file = root / shard.path
    if known := _last_sound.get(str(file)):
        with suppress(OSError, ValueError, pa.ArrowException), file.open() as stream:
            rows = _row_group(stream, block, columns)
            if known == (shard.checksum, file.stamp()):
                return rows
    return _row_group(check_shard(root, shard), block, columns)


def _row_group(file: pa.NativeFile | pa.Buffer, block: int, columns: list[str] | None) -> pa.Table:
    return pq.ParquetFile(file, pre_buffer=False).read_row_group(block, columns, use_threads=False)


def _sound_bytes(file: Location, shard: Shard) -> pa.Buffer | None:
    try:
        stamp, data = file.stamp(), file.read()
    except FileNotFoundError:
        return None
    if xxhash.xxh3_64_hexdigest(data) != shard.checksum:
        return None
    _last_sound[str(file)] = (shard.checksum, stamp)
    return data


def _manifest_stamp(root: Location) -> str | None:
    with suppress(FileNotFoundError):
        return (root / MANIFEST).stamp()
    return None


def _column_options(table: Table) -> dict[str, dict[str, str]]:
    """Each column is either packed or compressed: Snappy takes only a few percent off packed bits."""
    encodings, codecs = {}, {}
    for field in table.schema:
        is_list = pa.types.is_list(field.type)
        path = f"{field.name}.list.element" if is_list else field.name
        is_integer = pa.types.is_integer(field.type.value_type if is_list else field.type)
        is_packed = table.packed and is_integer and field.name not in table.repetitive
        encodings[path] = "DELTA_BINARY_PACKED" if is_packed else "PLAIN"
        codecs[path] = "none" if is_packed or field.name in table.incompressible else "snappy"
    return {"column_encoding": encodings, "compression": codecs}
