"""The text and binary files of word2vec, which gensim, fastText (`.vec`) and GloVe also write.

A first line gives the number of words and the dimension; GloVe leaves it out. Each record is a word
and its values: printed on one line, or as little-endian float32 after one space.
"""

import codecs
import io
import re
import statistics
from collections.abc import Iterator
from functools import partial
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array, Ragged, to_numpy
from gramloom.formats.printing import Pieces, lines, named_vectors, printed
from gramloom.schemas.errors import InputError
from gramloom.storage.folders import Model, vector_table
from gramloom.threads import map_ahead

_BLOCK_BYTES = 1 << 22
_HEADER = re.compile(rb"[ \t]*(\d+)[ \t]+([1-9]\d*)[ \t]*(?:\r?\n|\r|\Z)")
_NUMBER = re.compile(rb"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_SHORT_NUMBER = re.compile(rb"\d+(?:\.\d)?")  # As in `route 66` and `web 2.0`.
_PRINTABLE = re.compile(rb"[ -~\s]*")
_LINES_FOR_THE_DIMENSION = 20


class FileShape(NamedTuple):
    """What the start of a file says about the rest."""

    header_bytes: int
    promised: int | None  # The number of words in the header, if there is one.
    dim: int
    line_end: bytes | None  # None in a binary file.


class _BadLineError(ValueError):
    """Its arguments are the line's index in its block, and the fault."""


def word2vec_file(model: Model, documents: bool, *, binary: bool) -> Pieces:
    dim = model.manifest.settings.dim
    yield f"{model.manifest.rows(vector_table(model, documents)[0].name)} {dim}\n".encode()

    def records(part: tuple[pa.Array, pa.Array]) -> memoryview:
        names, vectors = part
        if spaced := names.filter(pc.match_substring_regex(names, r"[\s\p{Z}]"))[:1].to_pylist():
            raise InputError(f"the id {spaced[0]!r} holds white space, which word2vec files cannot")
        if not binary:
            return lines(names, b" ", printed(vectors, " "))
        values = pa.py_buffer(Ragged.of(vectors).values.astype(np.dtype("<f4"), copy=False))
        return lines(
            names, b" ", pa.Array.from_buffers(pa.binary(4 * dim), len(names), [None, values])
        )

    yield from map_ahead(records, named_vectors(model, documents))


def shape_of(start: bytes) -> FileShape | None:
    """None if these are not the first bytes of a vector file."""
    skipped = len(codecs.BOM_UTF8) if start.startswith(codecs.BOM_UTF8) else 0
    line_end = b"\r" if b"\r" in start and b"\n" not in start else b"\n"
    if header := _HEADER.match(start, skipped):
        promised, dim = map(int, header.groups())
        is_text = _is_text(start[header.end() :], dim)
        return FileShape(header.end(), promised, dim, line_end if is_text else None)
    # A word may be a number, or end in one, so no single line can be trusted for the dimension.
    rows = [line.split() for line in start[skipped:].splitlines()[:_LINES_FOR_THE_DIMENSION]]
    dims = [len(list(takewhile(_NUMBER.fullmatch, row[:0:-1]))) for row in rows if row]
    dim = statistics.mode(dims) if dims else 0
    return FileShape(skipped, None, dim, line_end) if dim else None


def read_word2vec(stream: io.BufferedReader, shape: FileShape) -> tuple[list[bytes], Array]:
    """The words, undecoded, and their vectors. A `ValueError` says what is wrong with the file."""
    stream.read(shape.header_bytes)
    parts = _text_parts(stream, shape) if shape.line_end else _binary_parts(stream, shape.dim)
    words: list[bytes] = []
    values = bytearray()  # It grows in place, where joining the parts would double the memory.
    for part_words, part_values in parts:
        words += part_words
        values += part_values
    if shape.promised not in (None, len(words)):
        raise ValueError(
            f"its first line promises {shape.promised:,} words, but it has {len(words):,}"
        )
    return words, np.frombuffer(values, "<f4").reshape(-1, shape.dim)


def _is_text(records: bytes, dim: int) -> bool:
    first_line = next(iter(records.lstrip().splitlines()), b"")
    last_cells = first_line.split()[1:][-2:]
    if len(last_cells) >= min(dim, 2) and all(map(_NUMBER.fullmatch, last_cells)):
        return True
    # A text file whose first record is malformed must not be read as floats.
    return bool(_PRINTABLE.fullmatch(records.partition(b" ")[2][: max(4 * dim, 64)]))


def _binary_parts(stream: io.BufferedReader, dim: int) -> Iterator[tuple[list[bytes], bytes]]:
    record = re.compile(rb"\n?([^ \n]*) (.{%d})" % (4 * dim), re.DOTALL)
    rest, count = b"", 0
    while block := stream.read(max(_BLOCK_BYTES, 8 * dim)):
        data, position, words, values = rest + block, 0, [], []
        while found := record.match(data, position):
            words.append(found[1])
            values.append(found[2])
            position = found.end()
        rest, count = data[position:], count + len(words)
        if not words:
            break
        yield words, b"".join(values)
    if rest.strip():
        raise ValueError(f"it is cut short or malformed after {count:,} words")


def _text_parts(
    stream: io.BufferedReader, shape: FileShape
) -> Iterator[tuple[list[bytes], memoryview]]:
    assert shape.line_end
    parse = partial(_parse_lines, dim=shape.dim, line_end=shape.line_end)
    first_line = 1 if shape.promised is None else 2
    try:
        for line_count, words, values in map_ahead(parse, _whole_lines(stream, shape.line_end)):
            first_line += line_count
            yield words, values.data
    except _BadLineError as error:
        index, fault = error.args
        raise ValueError(f"line {first_line + index:,} {fault}") from None


def _whole_lines(stream: io.BufferedReader, line_end: bytes) -> Iterator[bytes]:
    """Blocks of lines, each without its last line end."""
    rest = b""
    while block := stream.read(_BLOCK_BYTES):
        whole, found, rest = (rest + block).rpartition(line_end)
        if found:
            yield whole
    yield rest


def _parse_lines(block: bytes, dim: int, line_end: bytes) -> tuple[int, list[bytes], Array]:
    """The number of lines, the words and all their values. Blank lines are passed over."""
    all_lines = pc.split_pattern(pa.array([block], pa.binary()), line_end).flatten()
    # Arrow's ASCII functions take strings only, but never decode them, so any encoding will do.
    trimmed = pc.ascii_rtrim_whitespace(all_lines.view(pa.string()))
    indices = np.flatnonzero(to_numpy(pc.binary_length(trimmed)))
    records = trimmed if len(indices) == len(trimmed) else trimmed.take(indices)
    # Split from the right, so that a word may hold spaces.
    cells = pc.ascii_split_whitespace(records, max_splits=dim, reverse=True)
    wrong = f"is not one word and {dim} numbers"
    if len(short := np.flatnonzero(to_numpy(cells.value_lengths()) <= dim)):
        raise _BadLineError(indices[short[0]], wrong)

    words = pc.ascii_ltrim_whitespace(pc.list_element(cells, 0)).view(pa.binary())
    for row in np.flatnonzero(to_numpy(pc.match_substring_regex(words, r"[ \t]"))):
        if _has_a_value_too_many(records.view(pa.binary())[row].as_py(), words[row].as_py()):
            hint = "; if its word ends in a number, put a tab after the word"
            raise _BadLineError(indices[row], wrong + hint)

    is_value = np.ones((len(cells), dim + 1), bool)
    is_value[:, 0] = False
    numbers = cells.flatten().filter(is_value.ravel())
    try:
        return len(all_lines), words.to_pylist(), to_numpy(numbers.cast(pa.float32()))
    except (pa.ArrowInvalid, UnicodeError):
        for at, cell in enumerate(numbers.view(pa.binary()).to_pylist()):
            if not _NUMBER.fullmatch(cell):
                shown = cell[:40].decode(errors="replace")
                raise _BadLineError(indices[at // dim], f"{wrong}: it has {shown!r}") from None
        raise


def _has_a_value_too_many(line: bytes, word: bytes) -> bool:
    """Whether the end of a word with spaces is more likely to be the first of the line's values."""
    last, values = word.split()[-1], line.lstrip()[len(word) :]
    if b"\t" in word:
        return True
    if not _NUMBER.fullmatch(last) or values.startswith(b"\t"):
        return False
    return not _SHORT_NUMBER.fullmatch(last) or all(map(_SHORT_NUMBER.fullmatch, values.split()))
