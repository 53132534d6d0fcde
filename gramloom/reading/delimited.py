"""CSV and TSV with a header row.

Python's parser is used, not Arrow's, because it can be strict: Arrow lets one stray quote swallow
the records after it in silence. Quoted fields may hold line ends, so a file is never split.
"""

import csv
import io
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from gramloom.reading.batches import ENCODING_HINT, BadRecord, Batch, as_strings
from gramloom.reading.chunks import MAX_RECORD_BYTES, Chunker, decoded, reading, refuse_binary
from gramloom.reading.fields import find_columns, matches, wanted_fields
from gramloom.reading.inputs import Source
from gramloom.reading.splits import Extent
from gramloom.schemas.errors import InputError
from gramloom.schemas.settings import ReadSettings


class _Record(NamedTuple):
    lines: list[str]
    cells: list[str]
    fault: str | None = None


def read_delimited(
    extent: Extent, chunker: Chunker, settings: ReadSettings, delimiters: str
) -> Iterator[Batch]:
    """The delimiter is the first of `delimiters` that sets the text's column apart in the header."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    with reading(extent.source) as file:
        stream = io.BufferedReader(decoded(file, extent.source, settings.encoding), 1 << 20)
        refuse_binary(stream.peek(8), extent.source)
        lines = io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape", newline="")
        held = []
        for line in lines:
            held.append(_Record([line], []))
            if line.strip(f"{delimiters} \r\n"):
                break
        else:
            return
        delimiter, width, columns = _header(line, delimiters, settings, extent.source)
        size = consumed = 0
        for record in _records(lines, delimiter, width):
            held.append(record)
            size += sum(map(len, record.lines))
            if size >= chunker.size:
                yield _batch(held, columns, extent.file, file.tell() - consumed)
                held, size, consumed = [], 0, file.tell()
        if held:
            yield _batch(held, columns, extent.file, extent.source.size - consumed)


def _header(
    line: str, delimiters: str, settings: ReadSettings, source: Source
) -> tuple[str, int, list[int]]:
    if "\0" in line or line != line.encode(errors="replace").decode():
        raise InputError(f"the header of {source.location} is not UTF-8; {ENCODING_HINT}")
    text = wanted_fields(settings)["--text-field"]
    readings = {mark: next(csv.reader([line], delimiter=mark)) for mark in delimiters}
    delimiter = max(readings, key=lambda m: (bool(matches(readings[m], text)), len(readings[m])))
    hint = ", and make sure that the first row is the header, with no title above it"
    names = readings[delimiter]
    return delimiter, len(names), find_columns(names, settings, source, hint)


def _records(lines: Iterator[str], delimiter: str, width: int) -> Iterator[_Record]:
    """A line whose quotes never pair up is a record by itself, and parsing goes on after it."""
    taken: list[str] = []
    put_back: list[str] = []

    def next_line() -> str:
        taken.append(put_back.pop() if put_back else next(lines, ""))
        return taken[-1]

    while line := next_line():
        cells, fault = line.rstrip("\r\n").split(delimiter), None
        if '"' in line:
            put_back.append(taken.pop())
            try:
                parsed = next(csv.reader(iter(next_line, ""), delimiter=delimiter, strict=True))
            except csv.Error as error:
                parsed, fault = [], f"its quotes do not pair up ({error})"
            # Many TSV writers never quote. There a quote is just a character, unless it encloses a
            # field whose lines could not be records by themselves.
            literal = delimiter == "\t" and (
                len(parsed) != width
                or (len(taken) > 1 and all(each.count("\t") == width - 1 > 0 for each in taken))
            )
            if fault or literal:
                put_back += reversed(taken[1:])
                del taken[1:]
            cells = cells if literal else parsed
        if not line.strip(f"{delimiter} \r\n"):
            yield _Record(taken, [])
        elif len(cells) == width:
            yield _Record(taken, cells)
        else:
            yield _Record(
                taken, [], fault or f"it has {len(cells)} fields and the header has {width}"
            )
        taken = []


def _batch(records: list[_Record], columns: list[int], file: int, consumed: int) -> Batch:
    cells: list[list[str]] = []
    bad, fillers, starting_at = [], [], {}
    nothing = [""] * (max(columns) + 1)
    for record in records:
        row = len(cells)
        starting_at[row] = record
        cells.append(record.cells or nothing)
        if record.fault:
            bad.append(BadRecord(row, record.fault, _bytes("".join(record.lines)).rstrip(b"\r\n")))
        elif not record.cells:
            fillers.append(row)
        if len(record.lines) > 1:
            fillers += range(row + 1, row + len(record.lines))
            cells += [nothing] * (len(record.lines) - 1)

    def content(row: int) -> bytes:
        return _bytes("".join(starting_at[row].lines)).rstrip(b"\r\n")

    arrays, unreadable = [], dict[int, BadRecord]()
    for column in columns:
        strings, faults = as_strings(pa.array([_bytes(row[column]) for row in cells], pa.binary()))
        arrays.append(strings)
        unreadable |= {fault.row: fault._replace(content=content(fault.row)) for fault in faults}
    ids = arrays[1] if len(arrays) > 1 else None
    bad += unreadable.values()
    return Batch(arrays[0], [(file, len(cells))], consumed, bad, ids, fillers).screened(content)


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
