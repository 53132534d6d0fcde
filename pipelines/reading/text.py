"""Plain text: a record on each line."""

from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from gramloom.pipelines.reading.batches import BadRecord, Batch
from gramloom.pipelines.reading.chunks import Chunk, Chunker
from gramloom.pipelines.reading.splits import Extent

_HINT = "if the file is text in another encoding, name it with --encoding"


def read_text(extent: Extent, chunker: Chunker) -> Iterator[Batch]:
    for chunk in chunker.chunks(extent):
        texts, bad = split_lines(chunk)
        files = [(extent.file, len(texts))]
        yield Batch(texts, files, chunk.consumed, bad, chunk.continues, chunk.open_ended)


def split_lines(chunk: Chunk) -> tuple[pa.Array, list[BadRecord]]:
    """The lines as strings. One that is not text is left empty and listed."""
    data = chunk.data
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    lines = pc.split_pattern(pa.array([data], pa.binary()), b"\n").values
    if data.endswith(b"\n"):
        lines = lines[:-1]
    if b"\0" not in data:
        with suppress(pa.ArrowInvalid):
            return lines.cast(pa.string()), []
    raw: list[bytes] = lines.to_pylist()
    bad = [BadRecord(row, why, line) for row, line in enumerate(raw) if (why := _fault(line))]
    for record in bad:
        raw[record.row] = b""
    return pa.array(raw, pa.string()), bad


def _fault(line: bytes) -> str | None:
    try:
        line.decode()
    except UnicodeDecodeError as error:
        return f"byte {error.start + 1} (0x{line[error.start]:02x}) is not UTF-8; {_HINT}"
    return f"it holds a NUL byte; {_HINT}" if b"\0" in line else None
