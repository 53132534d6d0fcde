"""Cutting a corpus into work items, in a way that does not depend on the number of workers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from gramloom.reading.archives import is_packed_name
from gramloom.reading.formats import format_by_name
from gramloom.reading.inputs import Source
from gramloom.reading.opening import Extent, can_split
from gramloom.reading.reader import Reader
from gramloom.schemas.settings import CorpusSettings, ReadSettings

_USUAL_COMPRESSION_RATIO = 4
# Enough items to keep a machine busy, and large enough that the fixed cost of one does not show.
_SPLITS, _SMALLEST_SPLIT = 32, 1 << 19


@dataclass(frozen=True)
class Split:
    """One part of a large file, or any number of whole files."""

    number: int
    extents: tuple[Extent, ...]


def split_size(sources: Sequence[Source], settings: CorpusSettings) -> int:
    share = sum(map(text_size, sources)) // _SPLITS
    return settings.split_size or min(max(share, _SMALLEST_SPLIT), settings.largest_split)


def plan_splits(sources: Sequence[Source], settings: CorpusSettings) -> list[Split]:
    size = split_size(sources, settings)
    Reader(settings, size).survey(sources)
    groups = _groups(sources, size, settings)
    return [Split(number, tuple(group)) for number, group in enumerate(filter(None, groups))]


def _groups(sources: Sequence[Source], size: int, settings: ReadSettings) -> Iterator[list[Extent]]:
    group: list[Extent] = []
    held = 0
    for file, source in enumerate(sources):
        if held + text_size(source) > size:
            yield group
            group, held = [], 0
        if _can_split(source, settings) and source.size > size:
            parts = -(-source.size // size)
            bounds = (source.size * part // parts for part in range(parts + 1))
            yield from ([Extent(file, source, start, stop)] for start, stop in pairwise(bounds))
        else:
            group.append(Extent(file, source, 0, source.size))
            held += text_size(source)
    yield group


def _can_split(source: Source, settings: ReadSettings) -> bool:
    format_ = format_by_name(source.name) if settings.format == "auto" else settings.format
    return can_split(format_ or "text", settings) and not is_packed_name(source.name)


def text_size(source: Source) -> int:
    return source.size * (_USUAL_COMPRESSION_RATIO if is_packed_name(source.name) else 1)
