"""A split as blocks: runs of whole records that can go into one file.

Both passes over the input read the same blocks, so the second needs only a verdict for each record.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, contiguous
from gramloom.reading.batches import Batch
from gramloom.reading.inputs import Source
from gramloom.reading.reader import Reader
from gramloom.reading.splits import Split

_COMPRESSION_BY_SUFFIX = {
    **dict.fromkeys(("gz", "tgz", "zip", "7z"), "gz"),
    **dict.fromkeys(("bz2", "tbz2"), "bz2"),
    **dict.fromkeys(("xz", "txz"), "xz"),
    **dict.fromkeys(("zst", "zstd", "tzst"), "zst"),
    "lz4": "lz4",
}


class RecordFormat(NamedTuple):
    """How records are stored. The last four are only for CSV and TSV, or for Parquet."""

    format: str
    compression: str | None
    text_type: pa.DataType
    preamble: bytes
    header: bytes
    delimiter: str
    schema: pa.Schema | None


class Part(NamedTuple):
    """A batch of one file, and how many of that file's lines came before it in this split."""

    source: Source
    path: str
    lines_before: int
    batch: Batch


@dataclass(frozen=True)
class RecordBlock:
    """Every array that it gives has a row for each sound record."""

    split: int
    number: int
    stored_as: RecordFormat
    parts: list[Part]

    @property
    def consumed(self) -> int:
        return sum(part.batch.consumed for part in self.parts)

    def texts(self) -> pa.Array:
        return self._sound([part.batch.texts for part in self.parts])

    def ids(self) -> pa.Array:
        return self._sound([part.batch.ids for part in self.parts])

    def raw(self, kept: Array) -> pa.Array:
        """The stored bytes of the kept records."""
        stored = pa.chunked_array([part.batch.raw for part in self.parts])
        return contiguous(stored.filter(self._among_rows(kept)))

    def columns(self, kept: Array) -> pa.Table:
        """The kept records of Parquet files."""
        rows = pa.concat_tables([part.batch.columns for part in self.parts])
        chosen = self._among_rows(kept)
        try:
            return rows.filter(chosen)
        except pa.ArrowNotImplementedError:
            # Arrow cannot filter string views, but slices anything.
            runs = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)
            return pa.concat_tables(rows[start:stop] for start, stop in runs.tolist())

    def origins(self) -> tuple[pa.Array, Array]:
        """Each record's file, and its line as counted from the start of the split."""
        rows = [np.flatnonzero(part.batch.is_sound()) for part in self.parts]
        files = np.repeat(np.arange(len(rows), dtype=np.int32), list(map(len, rows)))
        lines = [part.lines_before + 1 + own for part, own in zip(self.parts, rows, strict=True)]
        paths = pa.array([part.path for part in self.parts])
        return pa.DictionaryArray.from_arrays(files, paths), np.concatenate(lines)

    def _is_sound(self) -> Array:
        return np.concatenate([part.batch.is_sound() for part in self.parts])

    def _sound(self, arrays: list[pa.Array]) -> pa.Array:
        whole, sound = contiguous(pa.chunked_array(arrays)), self._is_sound()
        return whole if sound.all() else whole.filter(sound)

    def _among_rows(self, kept: Array) -> Array:
        chosen = self._is_sound()
        chosen[chosen.copy()] = kept
        return chosen


def read_blocks(reader: Reader, split: Split) -> Iterator[RecordBlock]:
    """Small files that are stored alike share a block, up to the reader's size."""
    number, held, stored_as, size = 0, list[Part](), None, 0
    for part in _parts(reader, split):
        batch, wanted = part.batch, _format_of(part)
        if stored_as and (size >= reader.size or wanted != stored_as or part.path == held[-1].path):
            yield RecordBlock(split.number, number, stored_as, held)
            number, held, size = number + 1, [], 0
        held.append(part)
        stored_as = wanted
        size += batch.nbytes if batch.raw is None else batch.raw.nbytes
    if stored_as:
        yield RecordBlock(split.number, number, stored_as, held)


def _parts(reader: Reader, split: Split) -> Iterator[Part]:
    sources = {extent.file: extent.source for extent in split.extents}
    last_path, lines = "", 0
    for batch in reader.read(split.extents):
        source = sources[batch.files[0][0]]
        path = f"{source.location}{batch.members[0]}"
        if path != last_path:
            last_path, lines = path, 0
        yield Part(source, path, lines, batch)
        lines += len(batch)


def _format_of(part: Part) -> RecordFormat:
    batch = part.batch
    return RecordFormat(
        "jsonl" if batch.format == "json" else batch.format,
        _COMPRESSION_BY_SUFFIX.get(part.source.name.lower().rpartition(".")[2]),
        batch.texts.type,
        batch.preamble,
        batch.header,
        batch.delimiter,
        None if batch.columns is None else batch.columns.schema,
    )
