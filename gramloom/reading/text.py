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
        lines = split_lines(chunk.data, at_lone_cr=chunker.lone_cr_ends_line)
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


def split_lines(data: bytes, *, at_lone_cr: bool = True) -> pa.Array:
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n")
        if at_lone_cr:
            data = data.replace(b"\r", b"\n")
    size = len(data) - 1 if data.endswith(b"\n") else len(data)
    buffers = [None, pa.py_buffer(np.array([0, size], np.int32)), pa.py_buffer(data)]
    whole = pa.Array.from_buffers(pa.binary(), 1, buffers)  # A view, since a line may be giant.
    return whole if data.find(b"\n", 0, size) < 0 else pc.split_pattern(whole, b"\n").values


def spread(values: pa.Array, is_blank: Array) -> pa.Array:
    """One value for each line that is not blank, to a row for each line. The new rows are null."""
    if not is_blank.any():
        return values
    return values.take(pa.array(np.cumsum(~is_blank) - 1, mask=is_blank))


def bytes_of(lines: pa.Array) -> Callable[[int], bytes]:
    return lambda row: lines[row].as_py()
