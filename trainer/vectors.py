"""The start and the end of a matrix of vectors: random values in, checked shards out."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, Ragged
from gramloom.schemas.errors import SettingsError
from gramloom.schemas.manifest import Shard
from gramloom.schemas.settings import TrainSettings
from gramloom.schemas.shards import write_shard
from gramloom.schemas.storage import Location
from gramloom.schemas.tables import EMBEDDINGS, FIRST_WORD, VECTOR

_VALUES_AT_A_TIME = 1 << 23  # Keeps temporary copies small beside a large matrix.
# Trained vectors have values of a few units. Beyond this, a run has blown up but not yet overflowed.
_LARGEST_VALUE = 1e4


def initialize(matrix: Array, seed: int) -> None:
    """Uniform within 1/dim of zero, as in gensim."""
    random, dim = np.random.default_rng([seed, 0]), matrix.shape[1]
    for rows in _parts(matrix, 0):
        matrix[rows] = (2 * random.random(matrix[rows].shape, np.float32) - 1) / dim


def write_embeddings(
    root: Location, vocabulary: pa.Table, matrix: Array, settings: TrainSettings
) -> Iterator[Shard]:
    for number, rows in enumerate(_parts(matrix, FIRST_WORD)):
        values = np.ascontiguousarray(matrix[rows])
        if not np.abs(values).max() < _LARGEST_VALUE:
            raise diverged(settings)
        vectors = Ragged(np.arange(len(values) + 1) * values.shape[1], values.ravel())
        words = vocabulary[rows]
        block = EMBEDDINGS.of(words["id"], words["token"], words["count"], vectors.to_arrow(VECTOR))
        yield write_shard(root, EMBEDDINGS, number, [block])


def diverged(settings: TrainSettings) -> SettingsError:
    return SettingsError(
        f"training diverged: the weights grew without bound at --learning-rate "
        f"{settings.learning_rate:g}; lower it (the default is {TrainSettings().learning_rate:g})"
    )


def _parts(matrix: Array, start: int) -> Iterator[slice]:
    step = max(1, _VALUES_AT_A_TIME // matrix.shape[1])
    return (slice(row, row + step) for row in range(start, len(matrix), step))
