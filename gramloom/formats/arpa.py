"""The ARPA backoff format, which KenLM, SRILM and speech decoders read."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, Ragged, read_only, to_numpy
from gramloom.jit import kernel, step
from gramloom.progress import Progress
from gramloom.schemas import tables
from gramloom.storage.contexts import Contexts, read_ahead
from gramloom.storage.folders import Dataset
from gramloom.threads import map_ahead

_LINES_AT_A_TIME = 1 << 17
_LONGEST_NUMBER = len("-99.123456")
_TAB, _NEWLINE, _SPACE, _MINUS, _POINT, _ZERO = b"\t\n -.0"

Part = tuple[Array, Array, Array]
"""Some n-grams: int32 [n, order] ids, then float32 log10 probabilities and backoffs. The top order's
backoffs are empty."""


def arpa_file(dataset: Dataset) -> Iterator[bytes | memoryview]:
    orders = range(1, dataset.manifest.settings.order + 1)
    sizes = [dataset.manifest.rows(tables.ngrams(order).name) for order in orders]
    tokens = dataset.read(tables.VOCABULARY, ["token"])["token"]
    yield from arpa_text(tokens, sizes, partial(_parts, dataset))


def arpa_text(
    tokens: pa.Array, sizes: Sequence[int], parts: Callable[[int], Iterable[Part]]
) -> Iterator[bytes | memoryview]:
    """`sizes` counts the n-grams of each order from 1, and `parts(order)` gives them."""
    spelling = Ragged.of_strings(tokens)
    yield b"\\data\\\n"
    yield "".join(f"ngram {order}={size}\n" for order, size in enumerate(sizes, 1)).encode()
    with Progress("export", sum(sizes), "n-grams") as progress:
        for order in range(1, len(sizes) + 1):
            yield f"\n\\{order}-grams:\n".encode()
            for count, text in map_ahead(partial(_text, spelling), _in_slices(parts(order))):
                yield text
                progress.advance(count)
    yield b"\n\\end\\\n"


def _parts(dataset: Dataset, order: int) -> Iterator[Part]:
    words, backoffs = tables.word_columns(order), np.empty(0, np.float32)
    is_top = order == dataset.manifest.settings.order
    contexts = None if is_top else Contexts(dataset, order, ["log10_backoff"])
    for rows in read_ahead(dataset, tables.ngrams(order), [*words, "log10_probability"]):
        *ids, logs = map(to_numpy, rows.columns)
        if contexts:
            backoffs = contexts.columns["log10_backoff"].take(contexts.rows_of_next(ids[-1]))
        # `<s>` is written as `lmplz` writes it.
        yield np.stack(ids, axis=1), np.where(np.isinf(logs), np.float32(0), logs), backoffs


def _in_slices(parts: Iterable[Part]) -> Iterator[Part]:
    for words, logs, backoffs in parts:
        for start in range(0, len(logs), _LINES_AT_A_TIME):
            lines = slice(start, start + _LINES_AT_A_TIME)
            yield words[lines], logs[lines], backoffs[lines]


def _text(spelling: Ragged, part: Part) -> tuple[int, memoryview]:
    return len(part[1]), _lines(spelling, *(read_only(np.ascontiguousarray(x)) for x in part)).data


@kernel
def _lines(spelling: Ragged, words: Array, logs: Array, backoffs: Array) -> Array:
    """Arrow's own number formatting and joining take several times as long as the disk does."""
    offsets, letters = spelling
    size = len(logs) * 2 * (_LONGEST_NUMBER + 1) + words.size
    for word in words.ravel():
        size += offsets[word + 1] - offsets[word]
    text, end = np.empty(size, np.uint8), 0
    for line in range(len(logs)):
        end, gap = _put_number(text, end, logs[line]), _TAB
        for word in words[line]:
            end = _put(text, end, gap)
            for letter in letters[offsets[word] : offsets[word + 1]]:
                end = _put(text, end, letter)
            gap = _SPACE
        if len(backoffs):
            end = _put_number(text, _put(text, end, _TAB), backoffs[line])
        end = _put(text, end, _NEWLINE)
    return text[:end]


@step
def _put(text: Array, end: int, byte: int) -> int:
    text[np.uint64(end)] = byte
    return end + 1


@step
def _put_number(text: Array, end: int, value: float) -> int:
    """To six decimals, and from -99 to 99."""
    millionths = np.uint32(min(abs(np.float64(value)), 99.0) * 1e6 + 0.5)
    if millionths == 0:
        return _put(text, end, _ZERO)
    if value < 0:
        end = _put(text, end, _MINUS)
    if millionths >= 10_000_000:
        end = _put(text, end, _ZERO + _digit(millionths, 10_000_000))
    end = _put(text, _put(text, end, _ZERO + _digit(millionths, 1_000_000)), _POINT)
    for unit in (100_000, 10_000, 1_000, 100, 10, 1):
        end = _put(text, end, _ZERO + _digit(millionths, unit))
    return end


@step
def _digit(number: np.uint32, unit: int) -> int:
    return np.int64(number // np.uint32(unit) % np.uint32(10))  # type: ignore[return-value]
