"""A block's kept records as the bytes of one file, in the format and compression that they came in."""

import bz2
import csv
import gzip
import io
import lzma
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gramloom.arrays import Array, Ragged
from gramloom.pipelines.filtering.blocks import RecordBlock, RecordFormat
from gramloom.pipelines.filtering.fields import (
    as_cells,
    json_lines,
    making_room,
    with_columns,
    with_json_fields,
)
from gramloom.reading.opening import reading
from gramloom.text.escaping import json_strings

# The usual levels of gzip and xz would take longer than the scoring.
_COMPRESSORS: dict[str, Callable[[Any], bytes | pa.Buffer]] = {
    "gz": partial(gzip.compress, compresslevel=3, mtime=0),
    "bz2": bz2.compress,
    "xz": partial(lzma.compress, preset=1),
    "zst": pa.Codec("zstd", 3).compress,
    "lz4": pa.Codec("lz4").compress,
}
_PARQUET_CODECS = {"UNCOMPRESSED": "none", "LZ4_RAW": "lz4", "UNKNOWN": "lz4"}  # Others: as named.


class File(NamedTuple):
    suffix: str
    data: bytes | pa.Buffer
    renamed: int  # How many of its records had a field in the way of ours.


def as_file(
    block: RecordBlock, kept: Array, scores: Mapping[str, pa.Array], *, annotating: bool
) -> File:
    """Plain text has no place for a score. It stays as it is, unless the score is all that is
    wanted (`annotating`): then it becomes JSON Lines."""
    stored_as = block.stored_as
    added = {name: values.filter(kept) for name, values in scores.items()}
    if stored_as.format == "parquet":
        return _parquet(block, block.columns(kept), added)
    raw, suffix, start, renamed = block.raw(kept), stored_as.format, b"", 0
    if stored_as.format == "jsonl":
        lines, renamed = with_json_fields(raw, added)
    elif stored_as.format == "text" and annotating:
        texts = json_strings(raw.view(pa.string())).view(pa.binary())
        lines = json_lines(pc.binary_join_element_wise(b'{"text": ', texts, b""), added)
        suffix = "jsonl"
    elif stored_as.format == "text":
        lines, suffix = pc.binary_join_element_wise(raw, b"\n", b""), "txt"
    else:
        start, lines, renamed = _delimited(stored_as, raw, added)
    offsets, body = Ragged.of_strings(lines.view(pa.string()))
    data = pa.py_buffer(body[offsets[0] : offsets[-1]])
    if start:
        data = b"".join([start, data])
    if compression := stored_as.compression:
        data, suffix = _COMPRESSORS[compression](data), f"{suffix}.{compression}"
    return File(suffix, data, renamed)


def _delimited(
    stored_as: RecordFormat, raw: pa.Array, added: Mapping[str, pa.Array]
) -> tuple[bytes, pa.Array, int]:
    """The start of the file, the records' lines, and how many of them have a renamed field."""
    delimiter, header = stored_as.delimiter.encode(), stored_as.header.rstrip(b"\r\n")
    line_end = stored_as.header[len(header) :] or b"\n"
    names = next(csv.reader([header.decode()], delimiter=stored_as.delimiter))
    renamed = 0
    if (changed := making_room(names, added)) != names:
        row = io.StringIO()
        csv.writer(row, delimiter=stored_as.delimiter, lineterminator="").writerow(changed)
        header, renamed = row.getvalue().encode(), len(raw)
    header = delimiter.join([header, *(name.encode() for name in added)])
    cells = [piece for values in added.values() for piece in (delimiter, as_cells(values, b""))]
    lines = pc.binary_join_element_wise(raw, *cells, line_end, b"")
    return stored_as.preamble + header + line_end, lines, renamed


def _parquet(block: RecordBlock, rows: pa.Table, added: Mapping[str, pa.Array]) -> File:
    names, sink = rows.schema.names, pa.BufferOutputStream()
    pq.write_table(with_columns(rows, added), sink, **_parquet_options(block))
    return File("parquet", sink.getvalue(), len(rows) if making_room(names, added) != names else 0)


def _parquet_options(block: RecordBlock) -> dict[str, Any]:
    """The input's codec, and Spark's old kind of timestamp if it has that: Spark refuses Arrow's."""
    part = block.parts[0]
    if part.batch.members[0] or block.stored_as.compression:  # Its footer is inside an archive.
        return {}
    with reading(part.source) as file:
        group = pq.read_metadata(file).row_group(0)
    columns = [group.column(index) for index in range(group.num_columns)]
    codec = max(columns, key=lambda column: column.total_compressed_size).compression
    return {
        "compression": _PARQUET_CODECS.get(codec, codec),
        "use_deprecated_int96_timestamps": any(each.physical_type == "INT96" for each in columns),
    }
