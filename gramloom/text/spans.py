"""Words as spans of the bytes of their text, which spares copying them into strings."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, Ragged, read_only
from gramloom.jit import kernel, step

_LETTER, _SEPARATOR, _MAY_START_SEPARATOR = range(3)


class Spans(NamedTuple):
    """Word `i` is `data[edges[i, 0] : edges[i, 1]]`."""

    data: Array
    edges: Array

    @classmethod
    def of(cls, words: pa.Array) -> "Spans":
        offsets, data = Ragged.of_strings(words)
        return cls(data, np.stack([offsets[:-1], offsets[1:]], axis=1))

    def take(self, words: Array) -> "Spans":
        return Spans(self.data, self.edges.take(words.ravel(), axis=0))


def split(texts: Ragged, separators: str, longest: int | None = None) -> tuple[Array, Spans]:
    """Where the words of each UTF-8 text start among those of all, and the words.

    `separators` are characters below U+10000. Words of more than `longest` bytes are left out.
    """
    offsets, edges = _split(
        texts.offsets, texts.values, *_tables(separators), longest or len(texts.values)
    )
    return offsets, Spans(texts.values, edges)


@cache
def _tables(separators: str) -> tuple[Array, Array]:
    """The kind of each byte, and whether each code point is a separator."""
    kinds, is_separator = np.full(256, _LETTER, np.uint8), np.zeros(1 << 16, np.uint8)
    for character in separators:
        kinds[character.encode()[0]] = _SEPARATOR if character.isascii() else _MAY_START_SEPARATOR
        is_separator[ord(character)] = 1
    return read_only(kinds), read_only(is_separator)


@kernel
def _split(
    bounds: Array, data: Array, kinds: Array, is_separator: Array, longest: int
) -> tuple[Array, Array]:
    """Every position is written as the next edge, and is kept only if it is one. A branch there
    would be mispredicted twice in each word."""
    edges = np.empty(bounds[-1] - bounds[0] + len(bounds), np.int64)
    offsets = np.zeros(len(bounds), np.int64)
    count = 0
    for text in range(len(bounds) - 1):
        position, stop, before = bounds[text], bounds[text + 1], _SEPARATOR
        while position < stop:
            edges[np.uint64(count)] = position
            kind = int(np.int64(kinds[data[np.uint64(position)]]))
            if kind == _MAY_START_SEPARATOR:
                code, size = _character(data, position)
                kind = int(np.int64(is_separator[np.uint64(code)]))
                position += size - 1
            count += kind ^ before
            before = kind
            position += 1
        edges[np.uint64(count)] = stop
        count += before == _LETTER
        if stop - bounds[text] > longest:
            count = _drop_long(edges, 2 * offsets[text], count, longest)
        offsets[text + 1] = count >> 1
    return offsets, edges[:count].reshape(count >> 1, 2)


@step
def _drop_long(edges: Array, first: int, count: int, longest: int) -> int:
    """Among the edges from `first` up to `count`. Returns how many edges are left in all."""
    kept = first
    for edge in range(first, count, 2):
        start, stop = edges[edge], edges[edge + 1]
        edges[kept], edges[kept + 1] = start, stop
        if stop - start <= longest:
            kept += 2
    return kept


@step
def _character(data: Array, start: int) -> tuple[int, int]:
    """The code point and the size of a character of two or three bytes."""
    first, second = int(np.int64(data[start])), int(np.int64(data[start + 1])) & 0x3F
    if first < 0xE0:
        return (first & 0x1F) << 6 | second, 2
    return (first & 0x0F) << 12 | second << 6 | int(np.int64(data[start + 2])) & 0x3F, 3
