"""fastText's `.bin` models, as `FastText::saveModel` of its release 0.9 lays them out.

A file holds the training arguments, the dictionary, the input matrix and the output matrix. The input
matrix has a row for each word and then for each bucket of character n-grams. A word's vector is the
plain mean of its own row and its n-grams' rows.
"""

import io
import math
import mmap
import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, Ragged, offsets_of, read_only
from gramloom.formats.printing import VALUES_AT_A_TIME, Pieces, named_vectors
from gramloom.schemas import tables
from gramloom.storage.folders import Model
from gramloom.text.subword_vectors import SubwordVectors
from gramloom.text.subwords import Subwords
from gramloom.threads import map_ahead

_MAGIC, _VERSION = 793712314, 12
_HEADER = struct.Struct("<14id3i2q")
_ENTRY = struct.Struct("<xqb")  # After a word: NUL, its count, and whether it is a label.
_MATRIX = struct.Struct("<?2q")  # Whether it is quantized, its rows and its columns.
_NEGATIVE_SAMPLING = 2
_CBOW, _SKIPGRAM, _SUPERVISED = 1, 2, 3
_END_OF_SENTENCE = b"</s>"  # The one word that has no n-grams.
_BLOCK_BYTES = 1 << 24
_WORDS_AT_A_TIME = 1 << 14
_CUT_SHORT = "it is cut short"


class _Header(NamedTuple):
    magic: int
    version: int
    dim: int
    window: int
    epochs: int
    min_count: int
    negatives: int
    word_ngrams: int
    loss: int
    model: int
    buckets: int
    shortest: int
    longest: int
    rate_update_tokens: int
    sample: float
    entries: int  # The words, and then the labels.
    words: int
    labels: int
    tokens: int
    pruned_buckets: int  # -1 unless the model is quantized.


def fasttext_file(model: Model) -> Pieces:
    """Each word's own row is solved for, so that fastText's mean gives the model's vector."""
    settings, prepared = model.manifest.settings, model.manifest.dataset_settings
    ngrams = SubwordVectors.of(model) if settings.subword_lengths else None
    shortest, longest, buckets = ngrams.subwords if ngrams else (0, 0, 0)
    words = model.read(tables.EMBEDDINGS, ["token", "count"])
    header = _Header(
        magic=_MAGIC,
        version=_VERSION,
        dim=settings.dim,
        window=prepared.window,
        epochs=len(model.manifest.epochs),
        min_count=prepared.min_count,
        negatives=prepared.negatives,
        word_ngrams=1,
        loss=_NEGATIVE_SAMPLING,
        model=_CBOW if settings.model == "cbow" else _SKIPGRAM,
        buckets=buckets,
        shortest=shortest,
        longest=longest,
        rate_update_tokens=100,
        sample=model.manifest.sample,
        entries=len(words),
        words=len(words),
        labels=0,
        tokens=model.manifest.totals.tokens,
        pruned_buckets=-1,
    )
    yield _HEADER.pack(*header)
    entries = zip(words["token"].to_pylist(), words["count"].to_pylist(), strict=True)
    yield b"".join(token.encode() + _ENTRY.pack(count, 0) for token, count in entries)

    def own_rows(part: tuple[pa.Array, pa.Array]) -> bytes:
        tokens, vectors = part
        rows = Ragged.of(vectors).values.reshape(len(tokens), -1)
        if ngrams:
            sums, counts = ngrams.sums(Ragged.of_strings(tokens))
            rows = rows * (counts[:, None] + 1) - sums
        return _packed(rows)

    yield _MATRIX.pack(False, len(words) + buckets, settings.dim)
    yield from map_ahead(own_rows, named_vectors(model, documents=False))
    step = max(1, VALUES_AT_A_TIME // settings.dim)
    if ngrams:
        yield from (
            _packed(ngrams.of_buckets(slice(at, at + step))) for at in range(0, buckets, step)
        )

    # Only further training reads the output rows. Where ours do not fit that, it starts from zeros.
    yield _MATRIX.pack(False, len(words), settings.dim)
    if settings.loss == "negative" and settings.model in ("skipgram", "cbow") and not ngrams:
        outputs = model.matrix(tables.weights("outputs"))[tables.FIRST_WORD :]
    else:
        outputs = np.zeros((len(words), settings.dim), np.float32)
    yield from (_packed(outputs[at : at + step]) for at in range(0, len(outputs), step))


def read_fasttext(
    source: Path | io.BufferedReader,
) -> tuple[list[bytes], Array, SubwordVectors | None]:
    """The words, undecoded, their vectors, and the n-grams' rows, which stay mapped if in a file.

    A `ValueError` says what is wrong with the file.
    """
    data = _content(source)
    try:
        header = _Header(*_HEADER.unpack_from(data))
        if header.version > _VERSION:
            raise ValueError(
                f"its format is version {header.version}, and the last known is {_VERSION}"
            )
        entries, position = _dictionary(data, header)
        is_quantized, *shape = _MATRIX.unpack_from(data, position)
        if is_quantized:
            raise ValueError("it is quantized (.ftz); load the .bin that it was made from")
        rows = header.words + header.buckets
        if shape != [rows, header.dim] or min(header.words, header.dim) < 1 or header.buckets < 0:
            raise ValueError("its matrix does not fit its dictionary")
        inputs_at = position + _MATRIX.size
        outputs_at = inputs_at + 4 * math.prod(shape)
        _, *output_shape = _MATRIX.unpack_from(data, outputs_at)
    except struct.error:
        raise ValueError(_CUT_SHORT) from None
    if len(data) < outputs_at + _MATRIX.size + 4 * math.prod(output_shape):
        raise ValueError(_CUT_SHORT)

    matrix = np.frombuffer(data, "<f4", math.prod(shape), inputs_at).reshape(shape)
    words = entries[: header.words]
    # Version 11 wrote n-gram lengths for a classifier, but trained it without them.
    is_old_classifier = (header.version, header.model) == (11, _SUPERVISED)
    if not header.buckets or header.longest < 1 or is_old_classifier:
        return words, matrix[: header.words].copy(), None
    ngrams = SubwordVectors(
        Subwords(header.shortest, header.longest, header.buckets),
        np.arange(header.words, rows, dtype=np.int32),
        matrix,
    )
    return words, _word_vectors(words, ngrams), ngrams


def _content(source: Path | io.BufferedReader) -> mmap.mmap | bytearray:
    if isinstance(source, Path):
        with source.open("rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    data = bytearray()
    while block := source.read(_BLOCK_BYTES):
        data += block
    return data


def _dictionary(data: mmap.mmap | bytearray, header: _Header) -> tuple[list[bytes], int]:
    """The words and labels, and the position after the dictionary."""
    entries, position = [], _HEADER.size
    for _ in range(header.entries):
        if (end := data.find(b"\0", position)) < 0:
            raise ValueError(_CUT_SHORT)
        entries.append(bytes(data[position:end]))
        position = end + _ENTRY.size
    return entries, position + 8 * max(header.pruned_buckets, 0)


def _word_vectors(words: list[bytes], ngrams: SubwordVectors) -> Array:
    vectors = ngrams.matrix[: len(words)].copy()

    def add_ngrams(first: int) -> None:
        part = slice(first, first + _WORDS_AT_A_TIME)
        offsets = read_only(offsets_of(np.array([len(word) for word in words[part]])))
        sums, counts = ngrams.sums(Ragged(offsets, np.frombuffer(b"".join(words[part]), np.uint8)))
        vectors[part] += sums
        vectors[part] /= counts[:, None] + 1

    list(map_ahead(add_ngrams, range(0, len(words), _WORDS_AT_A_TIME)))
    if _END_OF_SENTENCE in words:
        row = words.index(_END_OF_SENTENCE)
        vectors[row] = ngrams.matrix[row]
    return vectors


def _packed(rows: Array) -> bytes:
    return rows.astype("<f4", copy=False).tobytes()
