"""The text and binary formats of the original word2vec tool."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Ragged, contiguous
from gramloom.schemas.folders import Model
from gramloom.schemas.tables import EMBEDDINGS
from gramloom.threads import map_ahead

_VALUES_AT_A_TIME = 1 << 19


def word2vec_file(model: Model, *, binary: bool) -> Iterator[bytes | memoryview]:
    dim = model.manifest.settings.dim
    yield f"{model.manifest.rows(EMBEDDINGS.name)} {dim}\n".encode()
    step = max(1, _VALUES_AT_A_TIME // dim)
    shards = model.stream(EMBEDDINGS, ["token", "vector"])
    parts = (rows[start : start + step] for rows in shards for start in range(0, len(rows), step))
    yield from map_ahead(lambda rows: _lines(rows, dim, binary), parts)


def _lines(rows: pa.Table, dim: int, binary: bool) -> memoryview:
    """Arrow prints the fewest digits that read back as the same float."""
    vectors = contiguous(rows["vector"])
    if binary:
        values = pa.py_buffer(Ragged.of(vectors).values.astype(np.dtype("<f4"), copy=False))
        bodies = pa.Array.from_buffers(pa.binary(4 * dim), len(rows), [None, values])
    else:
        bodies = pc.binary_join(vectors.cast(pa.list_(pa.string())), " ")
    tokens = contiguous(rows["token"]).cast(pa.binary())
    lines = pc.binary_join_element_wise(tokens, b" ", bodies.cast(pa.binary()), b"\n", b"")
    return memoryview(lines.buffers()[2])[: pc.sum(pc.binary_length(lines)).as_py()]
