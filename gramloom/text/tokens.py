"""A batch of tokenized texts."""

from dataclasses import dataclass

import pyarrow as pa

from gramloom.arrays import Array
from gramloom.schemas.manifest import Dropped

MAX_TOKEN_BYTES = 1024
"""Longer tokens (base64, minified code) are dropped and counted."""


@dataclass(frozen=True)
class Tokens:
    """Text `i` is `dictionary[ids[offsets[i] : offsets[i + 1]]]`.

    `sentences` fences the sentences in the same way. A text has one or more, which may be empty.
    """

    dictionary: pa.Array
    ids: Array
    offsets: Array
    sentences: Array
    dropped: Dropped

    def between(self, start: int, stop: int) -> list[str]:
        tokens: list[str] = self.dictionary.take(self.ids[start:stop]).to_pylist()
        return tokens
