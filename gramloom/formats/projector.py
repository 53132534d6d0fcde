"""The three files that TensorBoard's embedding projector opens."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import contiguous
from gramloom.formats.printing import Pieces, lines, named_vectors, printed
from gramloom.schemas.tables import LABELS
from gramloom.storage.folders import Model
from gramloom.threads import map_ahead

_CONFIG = b'embeddings {\n  tensor_path: "vectors.tsv"\n  metadata_path: "metadata.tsv"\n}\n'


def projector_files(model: Model, documents: bool) -> dict[str, Pieces]:
    return {
        "vectors.tsv": map_ahead(
            lambda part: lines(printed(part[1], "\t")), named_vectors(model, documents)
        ),
        "metadata.tsv": _metadata(model, documents),
        "projector_config.pbtxt": [_CONFIG],
    }


def _metadata(model: Model, documents: bool) -> Iterator[bytes | memoryview]:
    """The projector wants a header over several columns, and none over one. It shows the first."""
    parts = (names for names, _ in named_vectors(model, documents))
    if documents or not model.shards(LABELS):
        yield from (lines(_as_cells(names)) for names in parts)
        return
    yield b"label\ttoken\n"
    labels, first = contiguous(model.read(LABELS)["label"]), 0
    for tokens in parts:
        shown = pc.coalesce(labels[first : first + len(tokens)], tokens)
        yield lines(_as_cells(shown), b"\t", _as_cells(tokens))
        first += len(tokens)


def _as_cells(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, r"[\t\r\n]", " ")
