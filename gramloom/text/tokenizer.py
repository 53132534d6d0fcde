"""Texts in, dictionary-encoded tokens out.

Only the split on ASCII white space touches every byte. Everything dearer (normalising, finding
words, segmenting Chinese) is done once for each distinct piece between spaces.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array, contiguous, offsets_of, to_numpy
from gramloom.schemas.manifest import Dropped, TokenizerSpec
from gramloom.schemas.tables import END, RESERVED, START
from gramloom.text.words import Words, find_words, normalize

MAX_TOKEN_BYTES = 1024
"""Longer tokens (base64, minified code) are dropped and counted."""


@dataclass(frozen=True)
class Tokens:
    """Text `i` is `dictionary[ids[offsets[i] : offsets[i + 1]]]`."""

    dictionary: pa.Array
    ids: Array
    offsets: Array
    dropped: Dropped

    def between(self, start: int, stop: int) -> list[str]:
        tokens: list[str] = self.dictionary.take(self.ids[start:stop]).to_pylist()
        return tokens


class Tokenizer:
    def __init__(self, spec: TokenizerSpec) -> None:
        self.spec = spec

    @property
    def breaks(self) -> bytes:
        """A pattern for the bytes after which a text can be cut without changing its tokens."""
        return (r"[ \t]|。" if self.spec.name == "auto" else r"[ \t]").encode()

    def normalize(self, words: pa.Array) -> pa.Array:
        """Single words as this tokenizer would spell them."""
        return normalize(words) if self.spec.name == "auto" else words

    def tokenize(self, text: str) -> list[str]:
        tokens = self.encode(pa.array([text]))
        return tokens.between(0, len(tokens.ids))

    def encode(self, texts: pa.Array) -> Tokens:
        split = Words.of(pc.ascii_split_whitespace(texts))
        pieces = split.flat.dictionary_encode()
        if self.spec.name == "auto":
            words = find_words(normalize(pieces.dictionary))
        else:
            words = Words.of(pc.utf8_split_whitespace(pieces.dictionary))
        return _expand(words, to_numpy(pieces.indices), split.offsets)


def _expand(words: Words, pieces: Array, offsets: Array) -> Tokens:
    """Replaces each piece by its words, less those that cannot be tokens."""
    sizes = to_numpy(pc.binary_length(words.flat))
    long = sizes > MAX_TOKEN_BYTES
    marker = to_numpy(pc.is_in(words.flat, pa.array([RESERVED[START], RESERVED[END]])))

    def occurrences(chosen: Array) -> int:
        return int(np.diff(offsets_of(chosen)[words.offsets])[pieces].sum()) if chosen.any() else 0

    dropped = Dropped(long_tokens=occurrences(long), marker_tokens=occurrences(marker))
    kept = words.filter((sizes > 0) & ~long & ~marker)
    encoded = contiguous(kept.flat.dictionary_encode())
    word_ids, lengths = to_numpy(encoded.indices), np.diff(kept.offsets)
    if (lengths == 1).all():
        return Tokens(encoded.dictionary, word_ids.take(pieces), offsets.astype(np.int64), dropped)
    lists = pa.LargeListArray.from_arrays(kept.offsets, word_ids).take(pieces)
    return Tokens(
        encoded.dictionary, to_numpy(lists.values), to_numpy(lists.offsets)[offsets], dropped
    )
