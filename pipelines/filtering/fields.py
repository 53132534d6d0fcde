"""Adding fields to records, and leaving all the rest of them as it is.

A record may have a `perplexity` already, from another model. That field is kept as
`previous_perplexity`, and one of that name gains another `previous_`, so that nothing is lost.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array, Ragged, read_only, to_numpy
from gramloom.jit import kernel, step

Name = TypeVar("Name")
Rows = TypeVar("Rows", pa.Table, pa.RecordBatch)

PREVIOUS = "previous_"
_QUOTE, _BACKSLASH, _COLON = b'"\\:'
_OPEN, _CLOSE = b"{}"


def making_room(names: Sequence[Name], added: Collection[str]) -> list[Name | str]:
    """`names`, with those changed that are in the way. Case is ignored, as in most warehouses."""
    taken = {name.lower() for name in names if isinstance(name, str)}.intersection(added)
    return [
        f"{PREVIOUS}{name}" if isinstance(name, str) and _stem(name) in taken else name
        for name in names
    ]


def with_columns(rows: Rows, added: Mapping[str, pa.Array]) -> Rows:
    names = making_room(rows.schema.names, added)
    metadata = dict(rows.schema.metadata or {})
    # Spark reads the columns that its own copy of the schema lists, and would not see the new ones.
    metadata.pop(b"org.apache.spark.sql.parquet.row.metadata", None)
    if names != rows.schema.names:  # These describe each column under its old name.
        metadata.pop(b"pandas", None)
        metadata.pop(b"huggingface", None)
    rows = rows.rename_columns(names)
    for name, values in added.items():
        rows = rows.append_column(name, values)
    return rows.replace_schema_metadata(metadata or None)


def with_json_fields(objects: pa.Array, added: Mapping[str, pa.Array]) -> tuple[pa.Array, int]:
    """Each of the JSON objects as a line, and how many of them had a field in the way.

    The bytes are spliced, since parsing and writing again would change numbers and escapes.
    """
    objects, renamed = _renamed(objects, added)
    trimmed = pc.ascii_rtrim_whitespace(objects.view(pa.string())).view(pa.binary())
    return json_lines(pc.binary_slice(trimmed, 0, -1), added), renamed


def json_lines(unclosed: pa.Array, added: Mapping[str, pa.Array]) -> pa.Array:
    """`unclosed` are objects that have a field, and lack their last brace."""
    pieces = [unclosed]
    for name, values in added.items():
        pieces += [f', "{name}": '.encode(), as_cells(values, b"null")]
    return pc.binary_join_element_wise(*pieces, b"}\n", b"")


def as_cells(numbers: pa.Array, null: bytes) -> pa.Array:
    return numbers.cast(pa.string()).cast(pa.binary()).fill_null(null)


def _stem(name: str) -> str:
    name = name.lower()
    while name.startswith(PREVIOUS):
        name = name.removeprefix(PREVIOUS)
    return name


def _renamed(objects: pa.Array, added: Collection[str]) -> tuple[pa.Array, int]:
    offsets, data = Ragged.of_strings(objects.view(pa.string()))
    bounds = _long_keys(offsets, data, min(map(len, added)))
    if not len(bounds):
        return objects, 0
    keys = _between(data, bounds).take(np.arange(0, len(bounds), 2)).dictionary_encode()
    names = [json.loads(b'"' + key + b'"').lower() for key in keys.dictionary.to_pylist()]
    stems, which, starts = list(map(_stem, names)), to_numpy(keys.indices), bounds[::2]
    rows, moved = offsets.searchsorted(starts, "right") - 1, np.zeros(len(starts), bool)
    for wanted in added:
        in_the_way = np.zeros(len(objects), bool)
        in_the_way[rows[np.array([name == wanted for name in names])[which]]] = True
        moved |= np.array([stem == wanted for stem in stems])[which] & in_the_way[rows]
    if not moved.any():
        return objects, 0
    cuts = starts[moved]
    pieces = _between(data, np.concatenate([offsets[:1], cuts, offsets[-1:]]))
    prefix = pa.scalar(PREVIOUS.encode(), pa.large_binary())
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(pieces)], pieces), prefix)
    grown = offsets - offsets[0] + len(PREVIOUS) * cuts.searchsorted(offsets)
    return _between(joined.buffers()[2], grown).cast(pa.binary()), len(np.unique(rows[moved]))


def _between(data: Array | pa.Buffer, bounds: Array) -> pa.Array:
    """The bytes from each of the bounds to the next, without a copy."""
    buffers = [None, pa.py_buffer(read_only(bounds)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, buffers)


@kernel
def _long_keys(offsets: Array, data: Array, least: int) -> Array:
    """Where each top-level key of at least `least` bytes starts and ends, in sound JSON objects."""
    found = []
    at, stop, depth, start, end = offsets[0], offsets[-1], 0, 0, 0
    while at < stop:
        byte = data[at]
        if byte == _QUOTE:
            start = at = at + 1
            at = _next_special(data, at, stop)
            while at < stop and data[at] == _BACKSLASH:
                at = _next_special(data, at + 2, stop)
            end = at
        elif byte == _OPEN:
            depth += 1
        elif byte == _CLOSE:
            depth -= 1
        elif byte == _COLON and depth == 1 and end - start >= least:
            found.append(start)
            found.append(end)
        at += 1
    return np.array(found, np.int64)


@step
def _next_special(data: Array, at: int, stop: int) -> int:
    """The next quote or backslash."""
    while at < stop and data[np.uint64(at)] != _QUOTE and data[np.uint64(at)] != _BACKSLASH:
        at += 1
    return at
