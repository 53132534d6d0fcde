"""A file as the streams that it holds: itself, its decompressed bytes, or an archive's members.

The `archivey` library knows the formats. Importing it takes a tenth of a second, so it is asked only
about files that do not begin as text.
"""

import codecs
import io
import logging
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from gramloom.schemas.errors import InputError

if TYPE_CHECKING:
    import archivey

_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zstd", ".lz4")
_ARCHIVES = (".zip", ".tar", ".tgz", ".tbz2", ".txz", ".tzst", ".7z")

HIDDEN = (".", "_")
"""Hadoop, Spark, Arrow and macOS start bookkeeping files so: _SUCCESS, .crc, .git, __MACOSX."""

START_BYTES = 1 << 16
"""How much of a stream is looked at to tell what it holds."""

_READ_BYTES = 1 << 20  # Each read of an object is a request.
_DEEPEST = 4  # Archives within archives. One can be made to hold itself.

# The library logs the damage that it then raises, and logging's last resort would print that too.
logging.getLogger("archivey").addHandler(logging.NullHandler())


class Member(NamedTuple):
    """One stream of a file. It can be read forwards only, and only until the next is asked for."""

    name: str  # Without a compression suffix, so that it tells the format: `train.jsonl`.
    path: str  # Inside the archive, with a leading slash. Empty if the file is no archive.
    start: bytes  # The first `START_BYTES`, which `stream` also gives.
    stream: io.BufferedReader


def is_packed_name(name: str) -> bool:
    return name.lower().endswith(_COMPRESSED + _ARCHIVES)


def without_compression(name: str) -> str:
    return name.rpartition(".")[0] if name.lower().endswith(_COMPRESSED) else name


def is_packed(name: str, start: bytes) -> bool:
    """Whether a file with this name and these first bytes is compressed or an archive."""
    if is_packed_name(name):
        return True
    if _is_text(start):
        return False
    import archivey

    try:
        archivey.detect_format(io.BytesIO(start), config=_config())
    except archivey.ArchiveyError:
        return False
    return True


@contextmanager
def open_members(file: pa.NativeFile, name: str, shown: object) -> Iterator[Iterator[Member]]:
    """The streams of an open file, in their stored order. A plain or compressed file has one.

    `name` is the file's name as the user gave it, and `shown` stands for the file in messages.
    An archive's hidden files and links are left out. Any read of a cut or damaged stream raises
    `InputError`, and the last checksum is verified only when the members are exhausted.
    """
    with closing(_members(file, name, "", str(shown), 0)) as members:
        yield members


def replayed(start: bytes, rest: Any) -> io.BufferedReader:
    """A stream with the bytes that were already taken from it put back. Closing it spares `rest`."""
    if isinstance(rest, pa.NativeFile):
        rest = io.BufferedReader(_Seekable(rest), _READ_BYTES)
    return io.BufferedReader(_Replayed(start, rest), START_BYTES)


def _members(
    stream: Any, name: str, path: str, shown: str, depth: int
) -> Generator[Member, None, None]:
    start = stream.read(START_BYTES)
    if not is_packed(name, start):
        yield Member(name, path, start, replayed(start, stream))
        return
    if not start:
        raise InputError(f"{shown}{path} is cut short: it has no bytes")
    if depth == _DEEPEST:
        raise InputError(f"{shown}{path} is packed more than {_DEEPEST} times over; unpack it")
    import archivey

    if (inner_name := without_compression(name)) != name:  # Twice as quick to open as an archive.
        packed = replayed(start, stream)
        with _explained(shown + path), archivey.open_stream(packed, config=_config()) as unpacked:
            checked = io.BufferedReader(_Checked(unpacked, shown + path), START_BYTES)
            yield from _members(checked, inner_name, path, shown, depth + 1)
            while checked.read(_READ_BYTES):  # A tar file ends before the checksum round it.
                pass
        return
    if stream.seekable():  # Then a zip file is read by its directory, and a 7z file can be read.
        stream.seek(0)
        stream = io.BufferedReader(_Seekable(stream), _READ_BYTES)
    else:
        stream = replayed(start, stream)
    with (
        _explained(shown + path),
        archivey.open_archive(stream, streaming=True, config=_config()) as archive,
    ):
        is_archive = archive.format.container != archivey.ContainerFormat.RAW_STREAM
        for entry, content in archive.stream_members():
            if content is None or not entry.is_file:
                continue
            checked = io.BufferedReader(_Checked(content, shown + path), START_BYTES)
            if not is_archive:
                yield from _members(checked, name, path, shown, depth + 1)
                continue
            inner = PurePosixPath(entry.name.lstrip("/").encode(errors="replace").decode())
            if not any(part.startswith(HIDDEN) and part != ".." for part in inner.parts):
                yield from _members(checked, inner.name, f"{path}/{inner}", shown, depth + 1)


def _is_text(start: bytes) -> bool:
    try:
        codecs.getincrementaldecoder("utf-8")().decode(start)
    except UnicodeError:
        return False
    return b"\0" not in start


@cache
def _config() -> "archivey.ArchiveyConfig":
    """A corpus may have millions of members. Bytes that would be skipped or are missing stop it."""
    import archivey

    code = archivey.DiagnosticCode
    damage = frozenset(
        {
            code.ARCHIVE_EOF_MARKER_MISSING,
            code.ARCHIVE_TRAILING_DATA,
            code.ARCHIVE_UNLISTED_DATA,
            code.DIGEST_UNVERIFIABLE,
        }
    )
    return archivey.ArchiveyConfig(
        listing_limits=archivey.ListingLimits.UNLIMITED,
        diagnostic_policy=archivey.DiagnosticPolicy(
            raise_on=damage, ignore=frozenset(code) - damage
        ),
        read_link_targets=False,
    )


@contextmanager
def _explained(shown: str) -> Iterator[None]:
    import archivey

    try:
        yield
    except archivey.FormatDetectionError:
        raise InputError(
            f"{shown} is cut short or damaged, or is not compressed as its name says"
        ) from None
    except archivey.EncryptionError:
        raise InputError(f"{shown} needs a password; unpack it first") from None
    except (archivey.CorruptionError, archivey.DiagnosticRaisedError) as error:
        raise InputError(f"{shown} is cut short or damaged: {error.raw_message}") from None
    except archivey.ArchiveyError as error:
        raise InputError(f"{shown} cannot be unpacked here: {error.raw_message}") from None


class _Checked(io.RawIOBase):
    """A stream of the library's whose failures are our errors, wherever it is read."""

    def __init__(self, stream: Any, shown: str) -> None:
        self._stream, self._shown = stream, shown

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _explained(self._shown):
            return int(self._stream.readinto(buffer))


class _Replayed(io.RawIOBase):
    def __init__(self, start: bytes, rest: Any) -> None:
        self._start, self._rest = io.BytesIO(start), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._start.readinto(buffer) or int(self._rest.readinto(buffer))


class _Seekable(io.RawIOBase):
    """An Arrow file that can be sought to its end and beyond, as a Python one can.

    A cut archive leads past the end, and GCS refuses even the end itself. So the file moves only
    when there is something to read.
    """

    def __init__(self, file: pa.NativeFile) -> None:
        self._file, self._size = file, int(file.size())
        self._position = self._file_position = int(file.tell())

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        self._position = min(max(origin + offset, 0), self._size)
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position == self._size:
            return 0
        if self._position != self._file_position:
            self._file.seek(self._position)
        count = int(self._file.readinto(buffer))
        self._position = self._file_position = self._position + count
        return count
