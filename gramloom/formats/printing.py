"""What the writers of vector files share: a model's rows in parts, and Arrow columns as lines."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Ragged, contiguous
from gramloom.storage.folders import Model, vector_table

Pieces = Iterable[bytes | memoryview]
"""The content of a file, in order. A piece must not change once it is given."""

VALUES_AT_A_TIME = 1 << 19


def named_vectors(model: Model, documents: bool) -> Iterator[tuple[pa.Array, pa.Array]]:
    """The tokens or ids and their vectors, a few megabytes at a time."""
    table, name = vector_table(model, documents)
    step = max(1, VALUES_AT_A_TIME // model.manifest.settings.dim)
    for rows in model.stream(table, [name, "vector"]):
        names, vectors = map(contiguous, rows.columns)
        yield from (
            (names[at : at + step], vectors[at : at + step]) for at in range(0, len(rows), step)
        )


def printed(vectors: pa.Array, separator: str) -> pa.Array:
    """Arrow prints the fewest digits that read back as the same float."""
    offsets, values = Ragged.of(vectors)
    return pc.binary_join(
        pa.ListArray.from_arrays(offsets, pc.cast(values, pa.string())), separator
    )


def lines(*cells: pa.Array | bytes) -> memoryview:
    """Each row's cells end to end, and then a line feed."""
    joined = pc.binary_join_element_wise(
        *(pc.cast(cell, pa.binary()) for cell in cells), b"\n", b""
    )
    return memoryview(joined.buffers()[2])[: pc.sum(pc.binary_length(joined)).as_py()]
