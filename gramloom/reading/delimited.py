"""CSV and TSV with a header row.

Arrow's parser lets one stray quote swallow the records after it in silence. So it gets only chunks in
which each line is plainly one record, and Python's, which can be strict, gets the others. Quoted
fields may hold line ends, so a file is never split.
"""

import codecs
import csv
import io
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gramloom.arrays import contiguous, to_numpy
from gramloom.reading.batches import ENCODING_HINT, BadRecord, Batch, as_strings
from gramloom.reading.chunks import MAX_RECORD_BYTES, Chunker
from gramloom.reading.fields import find_columns, matches, wanted_names
from gramloom.reading.opening import Opened
from gramloom.reading.rows import with_columns
from gramloom.reading.text import split_lines, spread
from gramloom.schemas.errors import InputError
from gramloom.schemas.settings import ReadSettings

_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*[\r\n]*', re.IGNORECASE)  # Written for Excel.
_BACKSLASHED = re.compile(r'\\(["\\])')


class Header(NamedTuple):
    delimiter: str
    names: list[str]
    lines: int  # Its own, and those above it.
    line: str  # With its line end.

    @property
    def is_spaced(self) -> bool:
        """Whether a space follows each delimiter, as in `id, text`. It is then no part of a field."""
        return (
            self.delimiter != "\t"
            and self.line.count(f"{self.delimiter} ") == len(self.names) - 1 > 0
        )

    @property
    def repeats(self) -> list[str]:
        """How the header shows again where files were joined. With one column, it may be a record."""
        row = self.line.rstrip("\r\n")
        return [row, f"\ufeff{row}"] if len(self.names) > 1 else []


class _Record(NamedTuple):
    lines: list[str]
    cells: list[str]
    fault: str | None = None


class _Parsed(NamedTuple):
    """The wanted columns, with a row for each line. The other fields are as in `Batch`."""

    columns: list[pa.Array]
    raw: pa.Array
    bad: list[BadRecord]
    fillers: list[int]


def read_delimited(
    opened: Opened, chunker: Chunker, settings: ReadSettings, whole_records: bool
) -> Iterator[Batch]:
    chunks = (chunk.data for chunk in chunker.chunks(opened))
    header, data = find_header(chunks, wanted_names(settings), opened)
    if header is None:
        return
    hint = ", and make sure that the first row is the header, with no title above it"
    if opened.format == "tsv" and len(header.names) == 1 and re.search("[,;|]", header.names[0]):
        hint = ", or pass --format csv if they are not parted by tabs"
    wanted = find_columns(header.names, settings, opened, hint)
    backslashes = settings.csv_escape == "backslash"
    above = "".join(islice(_lines(data), header.lines - 1))
    bom = codecs.BOM_UTF8 if opened.start.startswith(codecs.BOM_UTF8) else b""
    while data:
        parsed = None if backslashes and b"\\" in data else _parse_together(data, header, wanted)
        if parsed:
            parts = iter([parsed])
        else:
            records = _records(data, chunks, header, backslashes)
            parts = (_parse_apart(group, wanted) for group in _groups(records, chunker.size))
        for part in parts:
            batch = _batch(part, settings, opened)
            yield replace(
                batch,
                delimiter=header.delimiter,
                header=_bytes(header.line),
                preamble=bom + _bytes(above),
                raw=part.raw if whole_records else None,
            )
        header, data = header._replace(lines=0), next(chunks, b"")


def find_header(
    chunks: Iterator[bytes], wanted: list[str], opened: Opened
) -> tuple[Header | None, bytes]:
    """Also returns the chunks that it took. The delimiter is the one that sets most of the `wanted`
    columns apart, and then the most columns."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    delimiters = "\t" if opened.format == "tsv" else ",;\t|"
    taken, lines = [], 0
    for data in chunks:
        taken.append(data)
        for line in _lines(data):
            lines += 1
            if declared := _SEPARATOR_LINE.fullmatch(line):
                delimiters = declared[1]
            elif line.strip(f"{delimiters} \r\n"):
                if "\0" in line or line != line.encode(errors="replace").decode():
                    raise InputError(f"the header of {opened} is not UTF-8; {ENCODING_HINT}")
                readings = (Header(mark, _names(line, mark), lines, line) for mark in delimiters)
                return max(readings, key=lambda header: _fit(header, wanted)), b"".join(taken)
    return None, b""


def _names(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=delimiter != " "))


def _fit(header: Header, wanted: list[str]) -> tuple[int, int]:
    return sum(bool(matches(header.names, name)) for name in wanted), len(header.names)


def _lines(data: bytes) -> Iterator[str]:
    """Each with its line end as it is."""
    return io.TextIOWrapper(io.BytesIO(data), "utf-8", "surrogateescape", newline="")


def _batch(parsed: _Parsed, settings: ReadSettings, opened: Opened) -> Batch:
    def content(row: int) -> bytes:
        return bytes(parsed.raw[row].as_py())

    rows = len(parsed.raw)
    batch = Batch(pa.nulls(rows), [(0, rows)], bad=parsed.bad, fillers=parsed.fillers)
    if fields := settings.row_fields():
        return with_columns(batch, parsed.columns, fields, content, opened)
    texts, *ids = parsed.columns
    return replace(batch, texts=texts, ids=ids[0] if ids else None).screened(content)


def _parse_together(data: bytes, header: Header, wanted: list[int]) -> _Parsed | None:
    """Arrow's parser, if every line is a whole record with a field for each column, or is blank."""
    raw = split_lines(data)
    lines, bad = as_strings(raw)
    if bad or not header.delimiter.isascii():
        return None
    if b'"' in data:
        if header.is_spaced:
            return None
        mark = f"\\x{ord(header.delimiter):02x}"
        field = f'(?:"(?:[^"]|"")*"|[^"{mark}][^{mark}]*|)'
        if pc.match_substring_regex(
            raw[header.lines :], f"^{field}(?:{mark}{field})*$"
        ).false_count:
            return None
    is_blank = pc.equal(pc.ascii_trim(lines, f"{header.delimiter} "), "")
    is_filler = to_numpy(is_blank).copy()
    for repeat in header.repeats:
        is_filler |= to_numpy(pc.equal(lines, repeat))
    is_filler[: header.lines] = True
    if is_filler.any():
        kept = raw.filter(~is_filler)
        data = pc.binary_join(pa.ListArray.from_arrays([0, len(kept)], kept), b"\n")[0].as_py()
    names = [str(column) for column in range(len(header.names))]
    types = {names[column]: pa.string() for column in wanted}
    if data.startswith(codecs.BOM_UTF8):  # Arrow would drop it, wherever the chunk is in the file.
        return None
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(delimiter=header.delimiter),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=types, include_columns=list(types)
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns = [spread(contiguous(table[names[column]]), is_filler) for column in wanted]
    if header.is_spaced:
        columns = [pc.ascii_ltrim(column, " ") for column in columns]
    return _Parsed(columns, raw, [], np.flatnonzero(is_filler).tolist())


def _records(
    data: bytes, chunks: Iterator[bytes], header: Header, backslashes: bool
) -> Iterator[_Record]:
    """The records of `data`. A quoted field may go on in later `chunks`, which are then parsed too.

    A line whose quotes never pair up is a record by itself, and parsing goes on after it.
    """
    delimiter, width, spaced = header.delimiter, len(header.names), header.is_spaced
    repeats = header.repeats
    lines, taken = deque(_lines(data)), list[str]()

    def next_line() -> str:
        if not lines:
            lines.extend(_lines(next(chunks, b"")))
        if not lines:
            return ""
        taken.append(lines.popleft())
        return taken[-1]

    def next_line_with_quotes_doubled() -> str:
        return _BACKSLASHED.sub(lambda found: '""' if found[1] == '"' else "\\", next_line())

    for_parser = next_line_with_quotes_doubled if backslashes else next_line
    parser = partial(csv.reader, delimiter=delimiter, skipinitialspace=spaced, strict=True)
    for _ in range(header.lines):
        yield _Record([lines.popleft()], [])
    while lines:
        line = next_line()
        row = line.rstrip("\r\n")
        cells, fault = row.split(delimiter), None
        if '"' in line or spaced:
            lines.appendleft(taken.pop())
            try:
                parsed = next(parser(iter(for_parser, "")))
            except csv.Error as error:
                parsed, fault = [], f"its quotes do not pair up ({error})"
            # Many TSV writers never quote. There a quote is just a character, unless it encloses a
            # field whose lines could not be records by themselves.
            literal = delimiter == "\t" and (
                len(parsed) != width
                or (len(taken) > 1 and all(each.count("\t") == width - 1 > 0 for each in taken))
            )
            if fault or literal:
                lines.extendleft(reversed(taken[1:]))
                del taken[1:]
            cells = cells if literal else parsed
        if not row.strip(f"{delimiter} ") or row in repeats:
            yield _Record(taken, [])
        elif len(cells) == width:
            yield _Record(taken, cells)
        else:
            fault = fault or f"it has {len(cells)} fields and the header has {width}"
            if '\\"' in line and not backslashes:
                fault += '; if \\" stands for a quote, as in Spark, pass --csv-escape backslash'
            yield _Record(taken, [], fault)
        taken = []


def _groups(records: Iterator[_Record], size: int) -> Iterator[list[_Record]]:
    held, held_size = [], 0
    for record in records:
        held.append(record)
        held_size += sum(map(len, record.lines))
        if held_size >= size + size // 2:  # A chunk is a little over `size`, and stays together.
            yield held
            held, held_size = [], 0
    if held:
        yield held


def _parse_apart(records: list[_Record], wanted: list[int]) -> _Parsed:
    cells: list[list[str]] = []
    raw: list[bytes | None] = []
    bad, fillers = {}, []
    nothing = [""] * (max(wanted) + 1)
    for record in records:
        row, stored = len(cells), _bytes("".join(record.lines)).rstrip(b"\r\n")
        cells.append(record.cells or nothing)
        raw.append(stored)
        if record.fault:
            bad[row] = BadRecord(row, record.fault, stored)
        elif not record.cells:
            fillers.append(row)
        if later_lines := len(record.lines) - 1:
            fillers += range(row + 1, row + 1 + later_lines)
            cells += [nothing] * later_lines
            raw += [None] * later_lines
    columns = []
    for column in wanted:
        strings, faults = as_strings(pa.array([_bytes(row[column]) for row in cells], pa.binary()))
        columns.append(strings)
        bad |= {fault.row: fault._replace(content=raw[fault.row] or b"") for fault in faults}
    return _Parsed(columns, pa.array(raw, pa.binary()), sorted(bad.values()), fillers)


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
