"""Reading an ARPA file, as KenLM, SRILM and IRSTLM write it, into ids and numbers.

    \\data\\
    ngram 1=COUNT                       a line for each order
    \\1-grams:
    LOG10_P  WORD...  [LOG10_BACKOFF]   a section for each order
    \\end\\

A file is read once, a megabyte of lines at a time, on every core. Each fault names its line.
"""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array, Ragged, read_only, to_numpy
from gramloom.reading.archives import open_members
from gramloom.reading.inputs import Source
from gramloom.reading.opening import reading
from gramloom.schemas.errors import InputError
from gramloom.schemas.tables import END, RESERVED, START, UNKNOWN
from gramloom.text.lexicon import Lexicon
from gramloom.text.spans import Spans, split
from gramloom.threads import map_ahead

MISSING_UNKNOWN = -100.0
"""KenLM's log10 probability for `<unk>` in a model that has none."""

_CHUNK_BYTES = 1 << 20
_SEPARATORS = " \t\r\n"  # As in KenLM. A form feed or a no-break space is part of a word.
_ROUNDING = 1e-3  # IRSTLM writes some probabilities of 1 as slightly more.
_HIGHEST_ORDER = np.iinfo(np.int8).max
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_COUNT = re.compile(r"ngram\s+(\d{1,9})\s*=\s*(\d{1,18})", re.ASCII)
_OTHER_FORMATS = {
    rb"mmap lm http": "is in KenLM's binary format; name the ARPA file that it was built from",
    rb"\s*(iARPA|qARPA|Q?blmt)": "is in a format of IRSTLM's own; "
    "convert it with `compile-lm --text=yes`",
}


class Ngrams(NamedTuple):
    """Some lines of one section. A backoff that is left out is 0."""

    words: Array  # [n-grams, order]
    logs: Array
    backoffs: Array
    lines: Sequence[int] | Array


class _Lines(NamedTuple):
    first: int  # The number of the first, from 1.
    text: Ragged

    def line(self, index: int) -> str:
        offsets, data = self.text
        return data[offsets[index] : offsets[index + 1]].tobytes().decode(errors="replace").strip()

    def filled(self) -> Iterator[tuple[int, str]]:
        """Each line that is not blank, with its number. Only for the few outside the sections."""
        lines = map(self.line, range(len(self.text.offsets) - 1))
        return ((number, line) for number, line in enumerate(lines, self.first) if line)


class _Heading(NamedTuple):
    line: int
    text: str  # Empty at the end of the file.


class ArpaReader:
    """Call `unigrams`, and then exhaust `ngrams` for each higher order in turn."""

    def __init__(self, stream: io.BufferedReader, shown: object) -> None:
        self._shown, self._parts = shown, _parts(stream)
        self._heading = _Heading(0, "")
        self._unknown = RESERVED[UNKNOWN]
        self.sizes = self._header()

    def fault(self, line: int, what: str) -> InputError:
        return InputError(f"{self._shown}, line {line:,}: {what}")

    def unigrams(self) -> tuple[Lexicon, Array]:
        """The reserved words and then the others, likeliest first; and their logs and backoffs."""
        parts = list(map_ahead(self._unigrams, self._section(1)))
        self._close_section(1, sum(len(words) for words, _, _ in parts))
        words = pa.concat_arrays([pa.array([], pa.large_string()), *(part[0] for part in parts)])
        if not len(words):
            raise InputError(f"{self._shown} has no words")
        values, lines = (np.concatenate([part[field] for part in parts]) for field in (1, 2))
        listed = Lexicon.of(words)
        if len(repeats := np.flatnonzero(listed.ids(words) != np.arange(len(words)))):
            raise self.fault(
                lines[repeats[0]], f"the word {words[repeats[0]].as_py()!r} is listed twice"
            )

        *reserved, capital = listed.ids(pa.array([*RESERVED, "<UNK>"]), missing=-1)
        for marker in (START, END):
            if reserved[marker] < 0:
                raise InputError(
                    f"{self._shown} has no {RESERVED[marker]} among its 1-grams, so it cannot score "
                    "sentences; train it on text with sentence markers"
                )
        if reserved[UNKNOWN] < 0 and capital >= 0:
            reserved[UNKNOWN], self._unknown = capital, "<UNK>"
        elif reserved[UNKNOWN] < 0:
            reserved[UNKNOWN] = len(values)
            values = np.concatenate([values, np.array([[MISSING_UNKNOWN, 0]], np.float32)])
        others = np.argsort(-values[:, 0], kind="stable")
        others = others[~np.isin(others, reserved)]
        tokens = pa.concat_arrays([pa.array(RESERVED, words.type), words.take(others)])
        return Lexicon.of(tokens), values[np.concatenate([reserved, others])]

    def ngrams(self, order: int, lexicon: Lexicon) -> Iterator[Ngrams]:
        if self._unknown != RESERVED[UNKNOWN]:
            spelling = pa.array([self._unknown], pa.large_string())
            lexicon = Lexicon.of(pa.concat_arrays([spelling, lexicon.tokens[START:]]))
        count = 0
        for ngrams in map_ahead(partial(self._ngrams, order, lexicon), self._section(order)):
            count += len(ngrams.logs)
            yield ngrams
        self._close_section(order, count)

    def _header(self) -> list[int]:
        """Whatever comes before `\\data\\` is a comment."""
        while self._heading.text != "\\data\\":
            list(self._body())
            self._require_more()
        sizes: list[int] = []
        for number, line in (each for lines in self._body() for each in lines.filled()):
            count = _COUNT.fullmatch(line)
            if not count or int(count[1]) != len(sizes) + 1:
                raise self.fault(
                    number, f"expected `ngram {len(sizes) + 1}=COUNT`, not {line[:60]!r}"
                )
            if len(sizes) == _HIGHEST_ORDER:
                raise self.fault(number, f"the order is over {_HIGHEST_ORDER}")
            sizes.append(int(count[2]))
        self._require_more()
        if not sizes:
            raise self.fault(self._heading.line, "expected `ngram 1=COUNT` before this")
        return sizes

    def _body(self) -> Iterator[_Lines]:
        """The lines up to the next heading, which becomes the current one."""
        for part in self._parts:
            if isinstance(part, _Heading):
                self._heading = part
                return
            yield part

    def _section(self, order: int) -> Iterator[_Lines]:
        """An order with no n-grams may have no heading."""
        if self.sizes[order - 1] or self._heading.text == f"\\{order}-grams:":
            self._expect(f"\\{order}-grams:")
            yield from self._body()

    def _close_section(self, order: int, count: int) -> None:
        self._require_more()
        if not re.fullmatch(r"\\(\d+-grams:|end\\)", self._heading.text):
            raise self.fault(
                self._heading.line, f"{self._heading.text[:60]!r} is no n-gram and no heading"
            )
        if count != self.sizes[order - 1]:
            raise self.fault(
                self._heading.line,
                f"the {order}-grams end here after {count:,}, "
                f"but the header counts {self.sizes[order - 1]:,}",
            )
        if order == len(self.sizes):
            self._expect("\\end\\")
            after = next((number for lines in self._body() for number, _ in lines.filled()), None)
            if after or self._heading.text:
                raise self.fault(after or self._heading.line, "the file goes on after \\end\\")

    def _expect(self, heading: str) -> None:
        if self._heading.text != heading:
            raise self.fault(
                self._heading.line, f"expected {heading}, not {self._heading.text[:60]}"
            )

    def _require_more(self) -> None:
        if not self._heading.text:
            raise self.fault(
                self._heading.line, "the file ends here, with no \\end\\; it is cut short"
            )

    def _unigrams(self, lines: _Lines) -> tuple[pa.Array, Array, Array]:
        fields, found = self._fields(1, lines)
        words = _strings(fields, found.words)
        try:
            words = words.cast(pa.large_string())
        except pa.ArrowInvalid:
            line = found.lines[_first_refused(words, pa.large_string())]
            raise self.fault(line, "the word is not UTF-8; convert the file with `iconv`") from None
        return (
            words,
            np.stack([found.logs, found.backoffs], axis=1),
            np.array(found.lines, np.int64),
        )

    def _ngrams(self, order: int, lexicon: Lexicon, lines: _Lines) -> Ngrams:
        fields, found = self._fields(order, lines)
        ids, _ = lexicon.find(fields.take(found.words), missing=-1)
        if ids.min(initial=0) < 0:
            first = int(ids.argmin())
            word = _shown(_strings(fields, found.words), first)
            raise self.fault(found.lines[first // order], f"{word} is not among the 1-grams")
        return found._replace(words=ids.reshape(-1, order))

    def _fields(self, order: int, lines: _Lines) -> tuple[Spans, Ngrams]:
        """The fields of all the lines, and n-grams whose words are still indices into them."""
        offsets, fields = split(lines.text, _SEPARATORS)
        firsts, counts = offsets[:-1], np.diff(offsets)
        numbers: Sequence[int] | Array = range(lines.first, lines.first + len(counts))
        if not counts.all():
            (filled,) = np.nonzero(counts)
            firsts, counts, numbers = firsts[filled], counts[filled], lines.first + filled

        def refuse(wrong: Array, why: str) -> None:
            if wrong.any():
                number = numbers[int(wrong.argmax())]
                raise self.fault(number, f"{why}: {lines.line(number - lines.first)[:80]!r}")

        has_backoff = counts == order + 2
        refuse(
            ~has_backoff & (counts != order + 1),
            f"expected a log10 probability, a {order}-gram, and perhaps a backoff",
        )
        logs, backoffs = _numbers(_strings(fields, firsts)), np.zeros(len(firsts), np.float32)
        backoffs[has_backoff] = _numbers(_strings(fields, firsts[has_backoff] + order + 1))
        refuse(np.isnan(logs), "the log10 probability is not a number")
        refuse(logs > _ROUNDING, "the log10 probability is above 0")
        refuse(np.isnan(backoffs) | (backoffs == np.inf), "the backoff is not a number")
        if order == len(self.sizes) and order > 1:
            refuse(backoffs != 0, "an n-gram of the highest order has a backoff")
        words = firsts[:, None] + np.arange(1, order + 1)
        return fields, Ngrams(words, np.minimum(logs, 0), backoffs, numbers)


@contextmanager
def open_arpa(source: Source) -> Iterator[ArpaReader]:
    """What was read counts only if the block ends well, since a checksum comes last."""
    with reading(source) as file, open_members(file, source.name, source) as members:
        member = next(members, None)
        start = member.start.removeprefix(_BYTE_ORDER_MARK) if member else b""
        for pattern, why in _OTHER_FORMATS.items():
            if re.match(pattern, start):
                raise InputError(f"{source} {why}")
        if not member or not re.search(rb"^\\data\\\s*$", start, re.MULTILINE):
            raise InputError(
                f"{source} is not a language model: an ARPA file is UTF-8 text with a line \\data\\ "
                "near its start, and a dataset is a folder"
            )
        member.stream.read(len(member.start) - len(start))
        yield ArpaReader(member.stream, f"{source}{member.path}")
        if other := next(members, None):
            raise InputError(f"{source} also holds {other.path[1:]}; unpack the model from it")


def _parts(stream: io.BufferedReader) -> Iterator[_Lines | _Heading]:
    """Each line that starts with a backslash, the lines between them, and then an empty heading."""
    number = 1
    while chunk := stream.read(_CHUNK_BYTES) + stream.readline():
        data = np.frombuffer(chunk, np.uint8)
        ends = np.flatnonzero(data[:-1] == ord("\n")) + 1
        offsets = read_only(np.concatenate([[0], ends, [len(data)]]))
        lines, start = _Lines(number, Ragged(offsets, data)), 0
        for heading in np.flatnonzero(data.take(offsets[:-1]) == ord("\\")).tolist():
            yield _Lines(number + start, Ragged(offsets[start : heading + 1], data))
            yield _Heading(number + heading, lines.line(heading))
            start = heading + 1
        yield _Lines(number + start, Ragged(offsets[start:], data))
        number += len(offsets) - 1
    yield _Heading(number - 1, "")


def _strings(fields: Spans, chosen: Array) -> pa.Array:
    """Fields and the gaps between them alternate, so they are an Arrow array as they lie."""
    edges = fields.edges.ravel()
    buffers = [None, pa.py_buffer(edges), pa.py_buffer(fields.data)]
    both = pa.Array.from_buffers(pa.large_binary(), max(len(edges) - 1, 0), buffers)
    return pc.take(both, 2 * chosen.ravel(), boundscheck=False)


def _numbers(fields: pa.Array) -> Array:
    """The first that is no number gives NaN."""
    try:
        return to_numpy(fields.cast(pa.float32()))
    except pa.ArrowInvalid:
        numbers = np.zeros(len(fields), np.float32)
        numbers[_first_refused(fields, pa.float32())] = np.nan
        return numbers


def _first_refused(fields: pa.Array, type_: pa.DataType) -> int:
    """Arrow does not say which value a cast failed on, so halve until one is left."""
    if len(fields) == 1:
        return 0
    half = len(fields) // 2
    try:
        fields[:half].cast(type_)
    except pa.ArrowInvalid:
        return _first_refused(fields[:half], type_)
    return half + _first_refused(fields[half:], type_)


def _shown(words: pa.Array, index: int) -> str:
    return repr(words[index].as_py()[:60].decode(errors="replace"))
