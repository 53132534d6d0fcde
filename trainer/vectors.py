"""Writing matrices as tables of vectors, only if they are sound."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, vector_column
from gramloom.schemas.manifest import Shard
from gramloom.schemas.settings import TrainSettings
from gramloom.schemas.tables import Table
from gramloom.storage.locations import Location
from gramloom.storage.shards import write_shard
from gramloom.threads import map_ahead
from gramloom.trainer.loop import diverged
from gramloom.trainer.matrices import row_slices

# Trained vectors have values of a few units. Beyond this, a run has blown up but not yet overflowed.
_LARGEST_VALUE = 1e3
# Small shards use the same memory again and again, and fresh pages cost more than the encoding does.
_SMALL_SHARD, _MOST_SMALL_SHARDS = 1 << 20, 64  # Values, and shards.


@dataclass(frozen=True)
class VectorWriter:
    root: Location
    settings: TrainSettings

    def write(
        self, table: Table, matrix: Array, labels: Iterable[pa.Table] = (), threads: int = 2
    ) -> list[Shard]:
        """`labels` are the table's other columns, in parts. Each thread holds up to 130 MB."""
        parts = list(labels)
        named = pa.concat_tables(parts) if parts else pa.table({})

        def write_part(numbered: tuple[int, slice]) -> Shard:
            number, rows = numbered
            values = np.ascontiguousarray(matrix[rows])
            if not -_LARGEST_VALUE < values.min() <= values.max() < _LARGEST_VALUE:
                raise diverged(self.settings)
            block = table.of(*named[rows].columns, vector_column(values))
            return write_shard(self.root, table, number, [block])

        values = max(matrix.size // _MOST_SMALL_SHARDS, _SMALL_SHARD)
        shards = list(map_ahead(write_part, enumerate(row_slices(matrix, values)), threads))
        pa.default_memory_pool().release_unused()  # Writing is a run's peak of memory.
        return shards
