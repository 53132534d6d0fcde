"""A file as chunks of UTF-8 that end at a line's end or, in a giant line, between two tokens."""

import codecs
import io
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from gramloom.reading.archives import START_BYTES
from gramloom.reading.opening import Opened
from gramloom.schemas.errors import InputError

MAX_RECORD_BYTES = 1 << 28
"""The most that can be held between two places where text may be cut."""

_LINE_END = re.compile(rb"\r\n?|\n")
_LINE_FEED = re.compile(rb"\n")
_LOOKAHEAD = 1 << 16  # A line is cut only if it runs on for longer than this.
_LONGEST_BREAK = 4
_NOWHERE = -1

Read = Callable[[int, int], bytes]
"""Takes a position and a size. It returns less only at the end."""


class Cut(NamedTuple):
    position: int
    inside_line: bool


class Chunk(NamedTuple):
    data: bytes
    continues: bool  # Its first line began in the chunk before.
    open_ended: bool  # Its last line goes on in the next.


@dataclass(frozen=True)
class Chunker:
    """`breaks` matches the bytes after which a line may be cut. Without it, lines stay whole."""

    size: int
    encoding: str
    breaks: bytes | None
    lone_cr_ends_line: bool = True

    def chunks(self, opened: Opened) -> Iterator[Chunk]:
        return self._stream(opened) if opened.is_stream else self._part(opened)

    def _part(self, opened: Opened) -> Iterator[Chunk]:
        """Neighbours agree on their border, because a cut depends only on the bytes after it."""
        extent, file = opened.extent, opened.file

        def read(position: int, size: int) -> bytes:
            if position >= extent.source.size:  # GCS refuses a range that starts at the end.
                return b""
            data: bytes = file.read_at(min(size, extent.source.size - position), position)
            return data

        start = (
            self._cut(read, extent.start, opened, extent.stop) if extent.start else Cut(0, False)
        )
        if start.position == _NOWHERE:  # The extent lies inside a record that an earlier one reads.
            return
        stop = self._cut(read, extent.stop, opened)
        if start.position < stop.position:
            yield _chunk(read, start, stop)

    def _stream(self, opened: Opened) -> Iterator[Chunk]:
        is_small = len(opened.start) < min(START_BYTES, self.size)
        if is_small and self.encoding == "utf-8":  # It has been read already, to tell its format.
            if opened.start:
                yield Chunk(opened.start.removeprefix(codecs.BOM_UTF8), False, False)
            return
        window, start = _Window(opened.as_utf8(self.encoding)), Cut(0, False)
        while window.read(start.position, 1):
            stop = self._cut(window.read, start.position + self.size, opened)
            chunk = _chunk(window.read, start, stop)
            window.forget(stop.position)
            yield chunk
            start = stop

    def _cut(self, read: Read, position: int, opened: Opened, before: float = math.inf) -> Cut:
        """The first break from `position` on, or a line's end if one follows soon.

        The search may be given up at `before`, and the cut is then at `_NOWHERE`.
        """
        line_end = _LINE_END if self.lone_cr_ends_line else _LINE_FEED
        either = re.compile(line_end.pattern + b"|" + self.breaks) if self.breaks else line_end
        for start in range(position, position + MAX_RECORD_BYTES, _LOOKAHEAD):
            if start >= before:
                return Cut(_NOWHERE, False)
            ahead = read(start, 2 * _LOOKAHEAD + _LONGEST_BREAK)
            may_match = self.breaks or b"\n" in ahead or b"\r" in ahead  # Far quicker than `re`.
            first = either.search(ahead, 0, _LOOKAHEAD + _LONGEST_BREAK) if may_match else None
            if first and first.start() < _LOOKAHEAD:
                end = line_end.search(ahead, first.start())
                if end and end.start() < first.start() + _LOOKAHEAD:
                    return Cut(start + end.end(), False)
                return Cut(start + first.end(), True)
            if len(ahead) <= _LOOKAHEAD:
                return Cut(start + len(ahead), False)
        raise InputError(
            f"{opened} has over {MAX_RECORD_BYTES >> 20} MiB with no place to cut it, "
            f"from byte {position:,} on; is it text?"
        )


def _chunk(read: Read, start: Cut, stop: Cut) -> Chunk:
    data = read(start.position, stop.position - start.position)
    if start.position == 0:
        data = data.removeprefix(codecs.BOM_UTF8)
    return Chunk(data, start.inside_line, stop.inside_line)


class _Window:
    """Lets a stream be read by position, as long as what is forgotten is not asked for again."""

    def __init__(self, stream: io.BufferedReader) -> None:
        self._stream, self._held, self._start = stream, bytearray(), 0

    def read(self, position: int, size: int) -> bytes:
        start = position - self._start
        while (missing := start + size - len(self._held)) > 0:
            if not (more := self._stream.read(missing)):
                break
            self._held += more
        with memoryview(self._held) as view:
            return bytes(view[start : start + size])

    def forget(self, position: int) -> None:
        del self._held[: position - self._start]
        self._start = position
