"""A batch of tokenized texts."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, to_numpy
from gramloom.schemas.manifest import Dropped

MAX_TOKEN_BYTES = 1024
"""Longer words (base64, minified code) are dropped and counted."""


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

    def in_place_of(self, parts: Array, offsets: Array) -> "Tokens":
        """Texts made of these: the `i`th joins those numbered `parts[offsets[i] : offsets[i + 1]]`."""
        if (np.diff(self.offsets) == 1).all():
            ids, offsets = self.ids.take(parts), offsets.astype(np.int64)
        else:
            lists = pa.LargeListArray.from_arrays(self.offsets, self.ids).take(parts)
            ids, offsets = to_numpy(lists.values), to_numpy(lists.offsets)[offsets]
        return replace(self, ids=ids, offsets=offsets, sentences=offsets)
