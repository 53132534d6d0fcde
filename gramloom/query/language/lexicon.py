"""Between tokens and ids, for one word or a million, with no table to build first."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array, to_numpy
from gramloom.schemas.tables import UNKNOWN
from gramloom.text.hashing import hash_strings


class Lexicon(NamedTuple):
    tokens: pa.Array
    hashes: Array  # Sorted.
    owners: Array  # The id of each hash.

    @classmethod
    def of(cls, tokens: pa.Array) -> "Lexicon":
        hashes = hash_strings(tokens)
        owners = np.argsort(hashes).astype(np.int32)
        return cls(tokens, hashes[owners], owners)

    def ids(self, words: pa.Array) -> Array:
        wanted = hash_strings(words)
        order = np.argsort(wanted)  # A search for sorted keys stays in the cache.
        ids = np.empty(len(words), np.int32)
        ids[order] = self.owners.take(self.hashes.searchsorted(wanted[order]), mode="clip")
        ids[~to_numpy(pc.equal(self.tokens.take(ids), words))] = UNKNOWN
        return ids
