"""Plain text: a record on each line."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array
from gramloom.reading.batches import Batch, as_strings
from gramloom.reading.chunks import Chunker
from gramloom.reading.opening import Opened


def read_text(opened: Opened, chunker: Chunker, whole_records: bool) -> Iterator[Batch]:
    for chunk in chunker.chunks(opened):
        lines = split_lines(chunk.data)
        texts, bad = as_strings(lines)
        batch = Batch(
            texts,
            [(0, len(texts))],
            bad=bad,
            continues=chunk.continues,
            open_ended=chunk.open_ended,
            raw=lines if whole_records else None,
        )
        # Most chunks are clean, and this is the quickest way to know.
        yield batch.screened(bytes_of(lines)) if b"\0" in chunk.data else batch


def split_lines(data: bytes) -> pa.Array:
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    lines = pc.split_pattern(pa.array([data], pa.binary()), b"\n").values
    return lines[:-1] if data.endswith(b"\n") else lines


def spread(values: pa.Array, is_blank: Array) -> pa.Array:
    """One value for each line that is not blank, to a row for each line. The new rows are null."""
    if not is_blank.any():
        return values
    return values.take(pa.array(np.cumsum(~is_blank) - 1, mask=is_blank))


def bytes_of(lines: pa.Array) -> Callable[[int], bytes]:
    return lambda row: lines[row].as_py()
