"""Texts as a Python caller gives them."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from gramloom.arrays import contiguous
from gramloom.schemas.errors import InputError

Text = str | Sequence[str]
"""A string goes through the corpus's tokenizer. A list of tokens is taken as it is."""


def as_texts(texts: Iterable[Text] | pa.Array) -> pa.Array:
    if isinstance(texts, str):
        raise InputError("expected several texts, not one string; put it in a list")
    try:
        is_arrow = isinstance(texts, pa.Array | pa.ChunkedArray)
        found = contiguous(texts if is_arrow else pa.array(list(texts)))
        wanted = pa.list_(pa.string()) if pa.types.is_nested(found.type) else pa.string()
        if found.type != wanted:  # Even a cast that does nothing shows in a small batch.
            found = found.cast(wanted)
    except (pa.ArrowException, UnicodeError) as error:
        raise InputError(f"texts must be all strings or all lists of tokens: {error}") from None
    if found.null_count:
        raise InputError("a text is None")
    return found


def in_batches(texts: pa.Array | pa.Table, size: int) -> list[pa.Array | pa.Table]:
    """At least one batch, each of about `size` bytes."""
    step = max(1, -(-len(texts) // max(1, round(texts.nbytes / size))))
    return [texts[start : start + step] for start in range(0, max(len(texts), 1), step)]
