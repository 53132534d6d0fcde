"""What every reader yields: records in corpus order, a few megabytes at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array, Ragged, ranges, to_numpy
from gramloom.reading.inputs import Source

ENCODING_HINT = "if the file is text in another encoding, name it with --encoding"


class BadRecord(NamedTuple):
    row: int
    reason: str
    content: bytes


@dataclass(frozen=True)
class Batch:
    """A row for each line of the file, so that a row's position is its line number.

    A text is a string, or a list of ready-made tokens. It is empty where the record is bad, and on
    `fillers`: lines that start no record, such as a header or the rest of a quoted field.
    Records that are read for their `RowField`s have those as `columns`, and every text is null.
    """

    texts: pa.Array
    files: list[tuple[int, int]]  # Which file each run of rows is from, and its length.
    consumed: int = 0  # Bytes of the files as stored.
    bad: list[BadRecord] = field(default_factory=list)
    ids: pa.Array | None = None
    fillers: Sequence[int] = ()
    continues: bool = False  # The first text goes on from the batch before.
    open_ended: bool = False  # The last text goes on in the next batch.
    members: Sequence[str] = ("",)  # For each of `files`: its path inside an archive, if any.
    format: str = ""  # Of the first file: one of `--format`'s choices, or `json`.
    # Of a CSV or TSV file. The header has its line end. A BOM or a `sep=` line may come before it.
    delimiter: str = ""
    header: bytes = b""
    preamble: bytes = b""
    # Where whole records were asked for, Parquet has all its `columns`. The other formats have the
    # `raw` bytes of each record, without its line end.
    columns: pa.Table | None = None
    raw: pa.Array | None = None

    def __len__(self) -> int:
        return len(self.texts)

    @property
    def nbytes(self) -> int:
        return int((self.texts if self.columns is None else self.columns).nbytes)

    def is_sound(self) -> Array:
        """For each row, whether it is a record, and not a bad one."""
        sound = np.ones(len(self), bool)
        sound[[*self.fillers, *(record.row for record in self.bad)]] = False
        return sound

    def paths(self, sources: Sequence[Source]) -> list[tuple[str, int]]:
        """`files`, each by its path: `corpus.zip/a.txt` for a member of an archive."""
        runs = zip(self.files, self.members, strict=True)
        return [(f"{sources[file].location}{member}", rows) for (file, rows), member in runs]

    def screened(self, content: Callable[[int], bytes]) -> "Batch":
        """With missing texts and ids, and texts that hold a NUL, turned into bad records."""
        faults = {"the text is missing or null": self.texts.is_null()}
        if self.ids is not None:
            faults["the id is missing or empty"] = pc.equal(self.ids, "").fill_null(True)
        if pa.types.is_string(self.texts.type) and not Ragged.of_strings(self.texts).values.all():
            faults[f"it holds a NUL byte; {ENCODING_HINT}"] = pc.match_substring(self.texts, "\0")
        bad, blank = list(self.bad), ~self.is_sound()
        for reason, found in faults.items():
            rows = np.flatnonzero(to_numpy(found.fill_null(False)) & ~blank)
            bad += [BadRecord(row, reason, content(row)) for row in rows.tolist()]
            blank[rows] = True
        if not blank.any():
            return self
        nothing = pa.scalar("" if pa.types.is_string(self.texts.type) else [], self.texts.type)
        return replace(self, texts=pc.if_else(blank, nothing, self.texts), bad=sorted(bad))


def origins(
    files: Sequence[tuple[str, int]], first_line: int, rows: Array
) -> tuple[pa.Array, Array]:
    """The file and line of some rows. Only a batch's first file can have begun in an earlier one."""
    paths, runs = zip(*files, strict=True)
    starts = np.ones(len(runs), np.int64)
    starts[0] = first_line
    return pa.array(paths).take(np.repeat(np.arange(len(runs)), runs)[rows]), ranges(
        starts, np.array(runs)
    )[rows]


def line_ids(files: pa.Array, lines: Array) -> pa.Array:
    """What a document is called when it has no id of the user's."""
    return pc.binary_join_element_wise(files, pa.array(lines).cast(pa.string()), ":")


def as_strings(raw: pa.Array) -> tuple[pa.Array, list[BadRecord]]:
    """Bytes as strings. Those that are not UTF-8 are left empty and listed."""
    with suppress(pa.ArrowInvalid):
        return raw.cast(pa.string()), []
    values, bad = raw.to_pylist(), []
    for row, value in enumerate(values):
        try:
            (value or b"").decode()
        except UnicodeDecodeError as error:
            reason = f"byte {error.start + 1} (0x{value[error.start]:02x}) is not UTF-8"
            bad.append(BadRecord(row, f"{reason}; {ENCODING_HINT}", value))
            values[row] = b""
    return pa.array(values, pa.string()), bad


def coalesce(batches: Iterable[Batch], size: int) -> Iterator[Batch]:
    """Joins the batches of small files, so that later stages never see a crowd of tiny items."""
    held: list[Batch] = []
    held_bytes = 0
    for batch in batches:
        if held and (held_bytes >= size or not _can_follow(held[-1], batch)):
            yield join_batches(held)
            held, held_bytes = [], 0
        held.append(batch)
        held_bytes += batch.nbytes
    if held:
        yield join_batches(held)


def _can_follow(last: Batch, batch: Batch) -> bool:
    same_file = (batch.files[0][0], batch.members[0]) == (last.files[-1][0], last.members[-1])
    return not same_file and types_of(batch) == types_of(last)


def types_of(batch: Batch) -> tuple[pa.DataType, ...]:
    """Batches can be joined if these are the same."""
    return (batch.texts.type,) if batch.columns is None else tuple(batch.columns.schema.types)


def join_batches(batches: list[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    bad, fillers, rows = [], [], 0
    for batch in batches:
        bad += [record._replace(row=rows + record.row) for record in batch.bad]
        fillers += [rows + row for row in batch.fillers]
        rows += len(batch.texts)
    tables = [batch.columns for batch in batches if batch.columns is not None]
    return replace(
        batches[0],
        columns=pa.concat_tables(tables).combine_chunks() if tables else None,
        texts=pa.concat_arrays([batch.texts for batch in batches]),
        files=[run for batch in batches for run in batch.files],
        members=[member for batch in batches for member in batch.members],
        consumed=sum(batch.consumed for batch in batches),
        bad=bad,
        ids=None if batches[0].ids is None else pa.concat_arrays([b.ids for b in batches]),
        fillers=fillers,
        open_ended=batches[-1].open_ended,
    )
