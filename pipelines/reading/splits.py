"""Cutting a corpus into work items, in a way that does not depend on the number of workers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from gramloom.pipelines.reading.inputs import Source
from gramloom.schemas.settings import PrepareSettings

COMPRESSION = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd"}

_USUAL_COMPRESSION_RATIO = 4
# Enough items to keep a machine busy; small enough that a worker needs a few hundred MB; large
# enough that the fixed cost of an item does not show.
_SPLITS, _SMALLEST, _LARGEST = 32, 1 << 19, 1 << 24


@dataclass(frozen=True)
class Extent:
    """Bytes `start` to `stop` of the corpus's file number `file`."""

    file: int
    source: Source
    start: int
    stop: int

    @property
    def is_whole(self) -> bool:
        return self.stop - self.start == self.source.size


@dataclass(frozen=True)
class Split:
    """One part of a large file, or any number of whole files."""

    number: int
    extents: tuple[Extent, ...]


def compression_of(source: Source) -> str | None:
    return COMPRESSION.get("." + source.location.name.lower().rpartition(".")[2])


def split_size(sources: Sequence[Source], settings: PrepareSettings) -> int:
    share = sum(map(_text_size, sources)) // _SPLITS
    return settings.split_size or min(max(share, _SMALLEST), _LARGEST)


def plan_splits(sources: Sequence[Source], settings: PrepareSettings) -> list[Split]:
    groups = _groups(sources, split_size(sources, settings), settings.encoding == "utf-8")
    return [Split(number, tuple(group)) for number, group in enumerate(filter(None, groups))]


def _groups(sources: Sequence[Source], size: int, seekable: bool) -> Iterator[list[Extent]]:
    group: list[Extent] = []
    held = 0
    for file, source in enumerate(sources):
        if held + _text_size(source) > size:
            yield group
            group, held = [], 0
        if source.size > size and seekable and not compression_of(source):
            parts = -(-source.size // size)
            bounds = (source.size * part // parts for part in range(parts + 1))
            yield from ([Extent(file, source, start, stop)] for start, stop in pairwise(bounds))
        else:
            group.append(Extent(file, source, 0, source.size))
            held += _text_size(source)
    yield group


def _text_size(source: Source) -> int:
    return source.size * (_USUAL_COMPRESSION_RATIO if compression_of(source) else 1)
