"""The ARPA backoff format, which KenLM, SRILM and speech decoders read."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import int64, void
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.lib.stride_tricks import sliding_window_view

from gramloom.arrays import Array, Ragged, contiguous, read_only, to_numpy
from gramloom.jit import kernel, step
from gramloom.progress import Progress
from gramloom.schemas import tables
from gramloom.schemas.errors import InputError
from gramloom.schemas.manifest import Shard
from gramloom.storage.contexts import Contexts
from gramloom.storage.folders import Dataset
from gramloom.storage.shards import read_shard
from gramloom.text.words import matches
from gramloom.threads import map_ahead

_LINES_AT_A_TIME = 1 << 15
_LONGEST_NUMBER = len("-99.123456")
_CHUNK = 16
_TAB, _NEWLINE, _SPACE, _MINUS, _ZERO = b"\t\n -0"

Part = tuple[Array, Array, Array]
"""Some n-grams: int32 [n, order] ids, then float32 log10 probabilities and backoffs. The top order's
backoffs are empty."""


class _Spelling(NamedTuple):
    """The tokens' bytes. Nearly every token fits in a chunk, and is then found with one load."""

    chunks: Array  # For each token, its first bytes, and last its size, or `_CHUNK` if it has more.
    offsets: Array
    letters: Array

    @classmethod
    def of(cls, tokens: pa.Array) -> "_Spelling":
        offsets, letters = Ragged.of_strings(tokens)
        letters = _padded(letters.tobytes())
        chunks = sliding_window_view(letters, _CHUNK)[offsets[:-1]]
        chunks[:, -1] = np.minimum(np.diff(offsets), _CHUNK)
        return cls(chunks.ravel(), offsets, letters)


def arpa_file(dataset: Dataset) -> Iterator[bytes | memoryview]:
    orders = range(1, dataset.manifest.settings.order + 1)
    sizes = [dataset.manifest.rows(tables.ngrams(order).name) for order in orders]
    tokens = contiguous(dataset.read(tables.VOCABULARY, ["token"])["token"])
    yield from arpa_text(tokens, sizes, partial(_parts, dataset))


def arpa_text(
    tokens: pa.Array, sizes: Sequence[int], parts: Callable[[int], Iterable[Part]]
) -> Iterator[bytes | memoryview]:
    """`sizes` counts the n-grams of each order from 1, and `parts(order)` gives them."""
    _require_words(tokens)
    spelling = _Spelling.of(tokens)
    yield b"\\data\\\n"
    yield "".join(f"ngram {order}={size}\n" for order, size in enumerate(sizes, 1)).encode()
    with Progress("export", sum(sizes), "n-grams") as progress:
        for order in range(1, len(sizes) + 1):
            yield f"\n\\{order}-grams:\n".encode()
            for count, text in map_ahead(partial(_text, spelling), _in_slices(parts(order))):
                yield text
                progress.advance(count)
    yield b"\n\\end\\\n"


def _require_words(tokens: pa.Array) -> None:
    """The ids of items are stored as they came, unlike the tokens of any text."""
    if spaced := tokens.filter(matches(tokens, r"[\x00\t\n\r ]"))[:1].to_pylist():
        raise InputError(f"the id {spaced[0]!r} holds white space, which ARPA files cannot")
    items = tokens[tables.FIRST_WORD :]
    if marks := items.filter(pc.is_in(items, pa.array(tables.RESERVED))).to_pylist():
        raise InputError(f"the id {marks[0]!r} has a meaning of its own in ARPA files")


def _parts(dataset: Dataset, order: int) -> Iterator[Part]:
    def read(shard: Shard) -> tuple[Array, Array]:
        columns = [*tables.word_columns(order), "log10_probability"]
        *words, logs = map(to_numpy, read_shard(dataset.location, shard, columns).columns)
        if order == 1:  # `<s>` is written as `lmplz` writes it.
            logs = np.where(np.isinf(logs), np.float32(0), logs)
        return np.stack(words).T, logs

    is_top, backoffs = order == dataset.manifest.settings.order, np.empty(0, np.float32)
    contexts = None if is_top else Contexts(dataset, order, ["log10_backoff"])
    for words, logs in map_ahead(read, dataset.shards(tables.ngrams(order))):
        if contexts:
            rows = contexts.rows_of_next(read_only(words[:, -1]))
            backoffs = contexts.columns["log10_backoff"].take(rows)
        yield words, logs, backoffs


def _in_slices(parts: Iterable[Part]) -> Iterator[Part]:
    for words, logs, backoffs in parts:
        for start in range(0, len(logs), _LINES_AT_A_TIME):
            lines = slice(start, start + _LINES_AT_A_TIME)
            yield words[lines], logs[lines], backoffs[lines]


def _text(spelling: _Spelling, part: Part) -> tuple[int, memoryview]:
    words, logs, backoffs = part
    arrays = (read_only(np.ascontiguousarray(array)) for array in (words.T, logs, backoffs))
    return len(logs), _lines(spelling, _NUMBER_PARTS, *arrays).data


def _padded(text: bytes) -> Array:
    """So that a whole chunk can be read from anywhere in it."""
    return np.frombuffer(text + bytes(_CHUNK), np.uint8)


# Four bytes each: "000" to "999", and then from `_WHOLES` on, "0." to "99.".
_WHOLES = 1000
_NUMBER_PARTS = _padded(
    "".join([*(f"{n:03} " for n in range(1000)), *(f"{n}.".ljust(4) for n in range(100))]).encode()
)


@kernel
def _lines(
    spelling: _Spelling, numbers: Array, words: Array, logs: Array, backoffs: Array
) -> Array:
    """Arrow's own number formatting and joining take several times as long as the disk does.

    Text is copied in whole chunks, and what a chunk has too much is written over by the next.
    """
    size = len(logs) * 2 * (_LONGEST_NUMBER + 1) + words.size + _CHUNK
    for word in words.ravel():
        size += _size_of(spelling, np.uint32(word))
    text, end = np.empty(size, np.uint8), 0
    for line in range(len(logs)):
        end, gap = _put_number(text, end, logs[line], numbers), _TAB
        for position in range(len(words)):
            end, gap = _put(text, end, gap), _SPACE
            end = _put_word(text, end, spelling, np.uint32(words[position, line]))
        if len(backoffs):
            end = _put_number(text, _put(text, end, _TAB), backoffs[line], numbers)
        end = _put(text, end, _NEWLINE)
    return text[:end]


@step
def _size_of(spelling: _Spelling, word: np.uint32) -> int:
    size = int(np.int64(spelling.chunks[np.uint64(_CHUNK * (word + 1) - 1)]))
    return size if size < _CHUNK else spelling.offsets[word + 1] - spelling.offsets[word]


@step
def _put_word(text: Array, end: int, spelling: _Spelling, word: np.uint32) -> int:
    size = _size_of(spelling, word)
    if size < _CHUNK:
        _copy_chunk(text, end, spelling.chunks, _CHUNK * word)
    else:
        for done in range(0, size, _CHUNK):
            _copy_chunk(text, end + done, spelling.letters, spelling.offsets[word] + done)
    return end + size


@step
def _put(text: Array, end: int, byte: int) -> int:
    text[np.uint64(end)] = byte
    return end + 1


@step
def _put_number(text: Array, end: int, value: float, numbers: Array) -> int:
    """To six decimals, and from -99 to 99."""
    millionths = np.uint32(min(abs(np.float64(value)), 99.0) * 1e6 + 0.5)
    if millionths == 0:
        return _put(text, end, _ZERO)
    if value < 0:
        end = _put(text, end, _MINUS)
    whole, thousandths = np.int64(millionths) // 1_000_000, np.int64(millionths) // 1000
    _copy_chunk(text, end, numbers, 4 * (_WHOLES + whole))
    end += 3 if whole >= 10 else 2
    _copy_chunk(text, end, numbers, 4 * (thousandths - 1000 * whole))
    _copy_chunk(text, end + 3, numbers, 4 * (millionths - 1000 * thousandths))
    return end + 6


@intrinsic  # type: ignore[untyped-decorator]
def _copy_chunk(_: Any, target: Any, end: Any, source: Any, start: Any) -> Any:
    """`target[end : end + _CHUNK] = source[start : start + _CHUNK]`, as one load and one store."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        to = builder.gep(context.make_array(target)(context, builder, args[0]).data, [args[1]])
        from_ = builder.gep(context.make_array(source)(context, builder, args[2]).data, [args[3]])
        cgutils.raw_memcpy(builder, to, from_, context.get_constant(int64, _CHUNK), 1)

    return void(target, int64, source, int64), generate
