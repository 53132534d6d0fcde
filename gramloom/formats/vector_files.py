"""Opening other tools' vector files: finding the one that is meant, its format and its words."""

import codecs
import hashlib
import io
import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from gramloom.arrays import Array
from gramloom.formats.word2vec import read_word2vec, shape_of
from gramloom.reading.archives import Member, is_packed_name, open_members
from gramloom.schemas.errors import InputError
from gramloom.storage.locations import Location, PathLike

if TYPE_CHECKING:
    from gramloom.text.subword_vectors import SubwordVectors

log = logging.getLogger(__name__)

_FASTTEXT_START = b"\xba\x16\x4f\x2f"
_PICKLE_STARTS = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
_NAME_THE_ENCODING = "name its encoding with --encoding (a file for --warm-start must be UTF-8)"
# A wrong encoding spoils most words that are not ASCII. Stray bytes in a corpus spoil very few.
_MOST_STRAY_WORDS = 0.01


class FileVectors(NamedTuple):
    """`vectors[i]` belongs to `tokens[i]`. Only fastText's models have `subwords`."""

    tokens: list[str]
    vectors: Array
    subwords: "SubwordVectors | None" = None


@dataclass(frozen=True)
class VectorFile:
    """`member` is a path inside the archive, with a leading slash, or is empty."""

    location: Location
    member: str = ""

    def __str__(self) -> str:
        return f"{self.location}{self.member}"

    @classmethod
    def at(cls, path: PathLike) -> "VectorFile | None":
        """None if `path` is not a file. It may lead into an archive: `glove.zip/100d.txt`."""
        named = file = Location.of(path)
        if named.is_file():
            return cls(named)
        while (file := file.parent).name:
            if is_packed_name(file.name) and file.is_file():
                return cls(file, named.path.removeprefix(file.path))
        return None

    def fingerprint(self) -> str:
        """It changes with the file's content, and not with its name or its time."""
        return self._checksum + self.member

    @cached_property
    def _checksum(self) -> str:
        algorithm: Any = xxhash.xxh3_128
        with self.location.open() as file:
            return str(hashlib.file_digest(file, algorithm).hexdigest())

    def read(self, encoding: str = "utf-8") -> FileVectors:
        """An archive may hold other files too, but only one of vectors unless `member` chooses."""
        found, vector_paths, paths = None, [], []
        location = self.location
        with location.open() as file, open_members(file, location.name, location) as members:
            for member in members:
                paths.append(member.path)
                if self.member not in ("", member.path):
                    continue
                member, word_encoding = _ascii_compatible(member, encoding)
                if member.start.startswith(_FASTTEXT_START) or shape_of(member.start):
                    vector_paths.append(member.path)
                    found = found or self._read_member(member, word_encoding)
                elif self.member or not member.path:
                    raise InputError(f"{self} {_why_not_vectors(member.start)}")
        if len(vector_paths) > 1:
            raise InputError(
                f"{self} holds several files of vectors ({_listed(vector_paths)}); "
                f"name one, as in {location}{vector_paths[0]}"
            )
        if not found:
            wanted = self.member[1:] or "file of vectors"
            raise InputError(f"{location} holds no {wanted}; it has {_listed(paths) or 'nothing'}")
        return found

    def _read_member(self, member: Member, encoding: str) -> FileVectors:
        shown, shape = f"{self.location}{member.path}", shape_of(member.start)
        is_fasttext = member.start.startswith(_FASTTEXT_START)
        try:
            if shape and not is_fasttext:
                return _decoded(*read_word2vec(member.stream, shape), encoding, shown)
            from gramloom.formats.fasttext import read_fasttext  # Only this format needs Numba.

            is_plain = self.location.is_local and self.location.read(0, 4) == _FASTTEXT_START
            source = Path(self.location.path) if is_plain else member.stream
            words, vectors, subwords = read_fasttext(source)
            # A query's n-grams are hashed as UTF-8, so they would not match another encoding's.
            usable = subwords if encoding == "utf-8" else None
            return _decoded(words, vectors, encoding, shown)._replace(subwords=usable)
        except ValueError as error:
            kind = "fastText model" if is_fasttext else "word2vec file"
            raise InputError(f"{shown} is not a sound {kind}: {error}") from None


def _ascii_compatible(member: Member, encoding: str) -> tuple[Member, str]:
    """Records are split before their words are decoded, which UTF-16 and UTF-32 do not allow."""
    if "0 1\n".encode(encoding) == b"0 1\n":
        return member, encoding
    stream = pa.transcoding_input_stream(pa.PythonFile(member.stream, "r"), encoding, "utf-8")
    start = member.start.decode(encoding, "ignore").encode()
    return member._replace(start=start, stream=io.BufferedReader(stream)), "utf-8"


def _why_not_vectors(start: bytes) -> str:
    if not start.strip():
        return "is empty"
    if start.startswith(_PICKLE_STARTS):
        return (
            "is a pickle, such as gensim's `save` writes, and loading one runs its code; "
            "write the vectors with `save_word2vec_format`"
        )
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return f"is UTF-16; {_NAME_THE_ENCODING}"
    return (
        "is not a word2vec, GloVe or fastText file: its lines are not a word and numbers, "
        "with spaces or tabs between them"
    )


def _decoded(words: list[bytes], vectors: Array, encoding: str, shown: str) -> FileVectors:
    """Leaves out, and counts, the words that are repeated, blank or undecodable."""
    rows: dict[str, int] = {}
    repeated, blank = [], 0
    undecodable: list[UnicodeDecodeError] = []
    for row, word in enumerate(words):
        try:
            token = word.decode(encoding)
        except UnicodeDecodeError as error:
            undecodable.append(error.with_traceback(None))
            continue
        if not token:
            blank += 1
        elif rows.setdefault(token, row) != row:
            repeated.append(token)

    # word2vec cuts a long word at a number of bytes, which may be inside a character.
    stray = [error for error in undecodable if error.reason != "unexpected end of data"]
    if stray and len(stray) > _MOST_STRAY_WORDS * sum(not word.isascii() for word in words):
        raise InputError(
            f"{len(undecodable):,} of the {len(words):,} words in {shown} are not "
            f"{encoding.upper()}, such as {stray[0].object[:40]!r}; {_NAME_THE_ENCODING}"
        )
    if undecodable:
        log.warning(
            "%s: left out %d words that are cut inside a character or are not %s, such as %r",
            *(shown, len(undecodable), encoding.upper(), undecodable[0].object[:40]),
        )
    if repeated:
        log.warning(
            "%s: left out %d repeats of words, such as %r; each word keeps its first vector",
            *(shown, len(repeated), repeated[0]),
        )
    if blank:
        log.warning("%s: left out %d vectors whose word is blank", shown, blank)
    if not rows:
        raise ValueError("it has no words")

    tokens = list(rows)
    if len(tokens) < len(words):
        vectors = _compacted(vectors, np.fromiter(rows.values(), np.int64))
    if not (finite := np.isfinite(vectors.sum(axis=1))).all():
        raise ValueError(f"the values of {tokens[int(finite.argmin())]!r} are not all finite")
    return FileVectors(tokens, vectors)


def _compacted(vectors: Array, kept: Array) -> Array:
    """`vectors[kept]` for rising rows, in place: one repeated word must not double the memory."""
    for first in range(0, len(kept), 4096):
        rows = kept[first : first + 4096]
        vectors[first : first + len(rows)] = vectors[rows]
    return vectors[: len(kept)]


def _listed(paths: list[str]) -> str:
    return ", ".join(path[1:] for path in paths[:10]) + (", ..." if len(paths) > 10 else "")
