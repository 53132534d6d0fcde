"""Finding the files that paths, folders and globs name, and telling whether one has changed."""

import fnmatch
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import accumulate
from pathlib import Path

import xxhash
from pyarrow import fs

from gramloom.reading.archives import HIDDEN, without_compression
from gramloom.reading.filtered import as_filtered
from gramloom.reading.formats import tells_format
from gramloom.schemas.errors import InputError, SettingsError
from gramloom.schemas.manifest import InputFile
from gramloom.storage.locations import Location, PathLike
from gramloom.threads import map_ahead

_WILDCARD = re.compile(r"[*?[]")
_DIGITS = re.compile(r"\d+")
_MOST_KINDS = 32  # Of the files in a corpus, that are looked into before the work starts.
# Hashing runs at gigabytes a second, but in one process. Past this much, a cluster would wait for it.
_MOST_BYTES_HASHED = 4 << 30
_REQUESTS_AT_A_TIME = 32


class NoFilesError(InputError):
    """A path, folder or glob has no file to read."""


@dataclass(frozen=True)
class Source:
    """An input file as it was found. The first fields are those of `InputFile`."""

    location: Location
    size: int
    modified_ns: int | None
    changed_ns: int | None = None
    checksum: str | None = None
    link: str = ""  # The path of the link that led to it, if that is what tells its format.
    found_in: str = ""  # The folder or the glob that it was found by.

    @cached_property
    def name(self) -> str:
        return self.link.rpartition("/")[2] or self.location.name

    def __str__(self) -> str:
        return self.link or str(self.location)

    def has_changed(self) -> bool:
        """Whether the file now has other bytes, or may have."""
        if not self.location.is_local:
            return self.checksum is not None and self.location.stamp() != self.checksum
        changed_ns = int(self.location.stamp())
        if self.changed_ns in (None, changed_ns):
            return False
        # A new mode or hard link changes the ctime too, and so does a worker's own copy of the file.
        return self.checksum is None or _checksum(self.location.path, changed_ns) != self.checksum


@dataclass(frozen=True)
class Corpus:
    sources: list[Source]
    hidden_files: int

    def fingerprints(self) -> list[InputFile]:
        return [
            InputFile(
                path=str(source.location),
                size=source.size,
                modified_ns=source.modified_ns,
                changed_ns=source.changed_ns,
                checksum=source.checksum,
            )
            for source in self.sources
        ]

    def ending_with(self, files: Sequence[str]) -> "Corpus":
        """The same files, with these at the end and in this order."""
        places = {file: place for place, file in enumerate(files)}
        ordered = sorted(self.sources, key=lambda source: places.get(str(source.location), -1))
        return replace(self, sources=ordered)

    def with_checksums(self) -> "Corpus":
        """The same files, known by their content: a file's size and time can both stay as they were."""
        local = [source for source in self.sources if source.location.is_local]
        remote = [source for source in self.sources if not source.location.is_local]
        stamps = map_ahead(_with_stamp, remote, _REQUESTS_AT_A_TIME)
        known = {source.location: source for source in stamps}
        for source, total in zip(local, accumulate(each.size for each in local), strict=True):
            if total <= _MOST_BYTES_HASHED:
                with readable(source):
                    checksum = _checksum.__wrapped__(source.location.path, source.changed_ns)
                known[source.location] = replace(source, checksum=checksum)
        return replace(self, sources=[known.get(each.location, each) for each in self.sources])


@contextmanager
def readable(source: Source) -> Iterator[None]:
    """Surrounds the use of an input file that may have gone, or may be closed to us."""
    try:
        yield
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"cannot read {source.location}: {error.strerror or error}") from None


def find_inputs(inputs: Sequence[PathLike], outputs: Sequence[Location]) -> Corpus:
    """Each file once, sorted by path. `outputs`, files or folders, are left out wherever they lie."""
    found: dict[str, Source] = {}
    hidden: set[str] = set()
    ours = tuple(f"{output}/" for output in outputs)
    for given in inputs:
        named, matched = Location.of(given), False
        if named in outputs:
            raise SettingsError(f"{named} is both an input and the output; choose another --out")
        for info, visible in as_filtered(named, _expand(named), ours):
            file = named.at(str(Path(info.path).resolve()) if named.is_local else info.path)
            if f"{file}/".startswith(ours):
                if str(named).startswith(ours) or named == file:
                    raise SettingsError(f"the input {named} lies inside --out; choose another")
                continue
            if visible:
                changed_ns = int(file.stamp()) if file.is_local else None
                is_named = info.path == named.path
                path = os.fspath(given) if is_named and named.is_local else info.path
                source = Source(
                    file,
                    info.size,
                    info.mtime_ns,
                    changed_ns,
                    link=path if _names_format(path, file) else "",
                    found_in="" if is_named else str(named),
                )
                if str(file) not in found or source.link:
                    found[str(file)] = source
                matched = True
            else:
                hidden.add(str(file))
        if not matched:
            raise NoFilesError(f"{named} {_why_nothing(named)}")
    return Corpus([found[path] for path in sorted(found)], len(hidden - found.keys()))


def one_of_each_kind(sources: Sequence[Source]) -> list[Source]:
    """Files are of a kind if they were found together, and their suffixes or names are alike."""
    kinds: dict[tuple[str, str], Source] = {}
    for source in sources:
        stem, dot, suffix = without_compression(source.name).rpartition(".")
        kind = suffix if dot and suffix.isalpha() else _DIGITS.sub("", stem + suffix)
        if source.size or tells_format(source.name):
            kinds.setdefault((source.found_in, kind if source.size else f"empty {kind}"), source)
    # A folder of oddly named files must not crowd out the file whose name tells its format.
    return sorted(kinds.values(), key=lambda source: not tells_format(source.name))[:_MOST_KINDS]


def _names_format(path: str, file: Location) -> bool:
    """Whether `path` is a link's, as in Hugging Face's cache, where the file's own name is a hash."""
    name = path.rpartition("/")[2]
    return name != file.name and tells_format(name)


def _with_stamp(source: Source) -> Source:
    with readable(source):
        return replace(source, checksum=source.location.stamp())


@lru_cache(maxsize=1024)
def _checksum(path: str, changed_ns: int | None) -> str:
    """`changed_ns` is only the cache's key, so that each worker hashes a touched file once."""
    checksum = xxhash.xxh3_64()
    with Path(path).open("rb", buffering=0) as file:
        # Large reads, since this thread waits its turn for the interpreter's lock after each.
        for data in iter(lambda: file.read(1 << 23), b""):
            checksum.update(data)
    return checksum.hexdigest()


def _why_nothing(named: Location) -> str:
    if named.info().type == fs.FileType.Unknown:
        return "is not a regular file; save it to one first"
    if named.exists():
        return "holds no files to read (names that start with . or _ are skipped)"
    return "matches no files" if _WILDCARD.search(named.path) else "does not exist"


def _expand(named: Location) -> Iterator[tuple[fs.FileInfo, bool]]:
    """Files, and whether each is visible. A path that exists is never taken for a glob."""
    if named.exists():
        yield from _walk(named, named.info())
    elif _WILDCARD.search(named.path):
        base, parts = named.parent, [named.name]
        while _WILDCARD.search(base.path) and not base.exists():
            base, parts = base.parent, [base.name, *parts]
        for info, shown in _glob(base, parts):
            yield from ((file, shown and visible) for file, visible in _walk(named, info))


def _walk(named: Location, info: fs.FileInfo) -> Iterator[tuple[fs.FileInfo, bool]]:
    if info.is_file:
        yield info, True
    elif info.type == fs.FileType.Directory:
        if named.is_local:
            _refuse_broken_links(Path(info.path), "[!._]*", deep=True)
        for file in named.at(info.path).files():
            names = file.path.removeprefix(info.path).split("/")
            yield file, not any(name.startswith(HIDDEN) for name in names)


def _glob(folder: Location, parts: list[str]) -> Iterator[tuple[fs.FileInfo, bool]]:
    """As a shell does it, with `**` for any depth, but on any file system."""
    if folder.is_file():
        return
    pattern, *rest = parts
    if pattern == "**" and rest:
        yield from _glob(folder, rest)
        rest = parts
    elif folder.is_local:
        _refuse_broken_links(Path(folder.path), pattern, deep=False)
    for entry in folder.entries():
        if fnmatch.fnmatchcase(name := entry.base_name, pattern):
            visible = name[0] not in HIDDEN or name[0] == pattern[0]
            found = _glob(folder.at(entry.path), rest) if rest else [(entry, True)]
            yield from ((info, visible and shown) for info, shown in found)


def _refuse_broken_links(folder: Path, pattern: str, *, deep: bool) -> None:
    """Arrow lists a folder as if they were not there, and part of the corpus would be missing."""
    for parent, folders, names in os.walk(folder):
        folders[:] = fnmatch.filter(folders, pattern) if deep else []
        for name in fnmatch.filter(names, pattern):
            if not Path(parent, name).exists():
                raise InputError(f"{Path(parent, name)} is a link to a file that does not exist")
