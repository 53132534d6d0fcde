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


@dataclass(frozen=True)
class VectorWriter:
    root: Location
    settings: TrainSettings

    def write(
        self, table: Table, matrix: Array, labels: Iterable[pa.Table] = (), threads: int = 2
    ) -> list[Shard]:
        """`labels` are the table's other columns, in parts. Each thread holds about 130 MB."""
        parts = list(labels)
        named = pa.concat_tables(parts) if parts else pa.table({})

        def write_part(numbered: tuple[int, slice]) -> Shard:
            number, rows = numbered
            values = np.ascontiguousarray(matrix[rows])
            if not -_LARGEST_VALUE < values.min() <= values.max() < _LARGEST_VALUE:
                raise diverged(self.settings)
            block = table.of(*named[rows].columns, vector_column(values))
            shard = write_shard(self.root, table, number, [block])
            pa.default_memory_pool().release_unused()  # Writing is a run's peak of memory.
            return shard

        return list(map_ahead(write_part, enumerate(row_slices(matrix)), threads))
