"""Blocks: a few megabytes of tokenized text on scratch storage, and a short summary of each.

A block holds ids into its own dictionary. They are mapped to the corpus's ids once those are known.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from pydantic import Field

from gramloom.arrays import Array, read_only, to_numpy
from gramloom.pipelines import scratch
from gramloom.pipelines.context import Context
from gramloom.pipelines.stages import Outcome
from gramloom.schemas.manifest import Dropped
from gramloom.schemas.record import Record
from gramloom.storage.locations import Location
from gramloom.text.tokens import Tokens


class Edge(Record):
    """A text at a block's border: its length, and the tokens of its sentence nearest the border."""

    length: int
    tokens: list[str]


class Origin(Record):
    """What the reader knew, which no later pass over the tokens changes. See `Batch`.

    A block of grouped events comes from no one batch, and so has no digest and no files.
    """

    dropped: Dropped
    digest: str = ""  # Of the records. It names the files of the block as it was first tokenized.
    files: list[tuple[str, int]] = Field(default_factory=list)
    fillers: int = 0
    ready_made: bool = False  # The records were lists of tokens.
    continues: bool = False
    open_ended: bool = False
    first_bad: tuple[int, str] | None = None  # Its row, and the reason.


class TokenizedBlock(Record):
    """`head` and `tail` are set where a giant line crosses that border."""

    origin: Origin
    path: str  # Of its files, below the scratch folder.
    texts: int
    documents: int  # Texts with a token.
    parts: int  # Sentences, empty ones included.
    sentences: int
    tokens: int
    words: int
    head: Edge | None
    tail: Edge | None
    last_time: int | None = None  # Of a group of events that begins here and ends in a later block.


class Blocks(Outcome):
    """The whole corpus, in order."""

    blocks: Sequence[TokenizedBlock]


def records_file(context: Context, digest: str) -> Location:
    """A block's ids of the user's and its bad records, if it has any."""
    return context.scratch / f"blocks/{digest}.records"


def load_words(context: Context, path: str) -> dict[str, pa.Array]:
    """A block's dictionary, as `token` and `count`."""
    return scratch.load_arrays(context.scratch / f"{path}.words")


def load_tokens(context: Context, path: str) -> Tokens:
    arrays = scratch.load_arrays(context.scratch / f"{path}.tokens")
    ids, _ = scratch.unpack_integers(to_numpy(arrays["ids"]).data, np.uint16, np.int32)
    return Tokens(
        load_words(context, path)["token"],
        read_only(ids),
        to_numpy(arrays["offsets"]),
        to_numpy(arrays["sentences"]),
        Dropped.model_validate_json(arrays["dropped"][0].as_py()),
    )


def save_tokens(context: Context, path: str, tokens: Tokens) -> None:
    counts = np.bincount(tokens.ids, minlength=len(tokens.dictionary))
    words = {"token": tokens.dictionary, "count": counts}
    scratch.save_arrays(context.scratch / f"{path}.words", words)
    packed = b"".join(scratch.pack_integers(tokens.ids.astype(np.int32, copy=False), np.uint16))
    arrays = {
        "ids": np.frombuffer(packed, np.uint8),
        "offsets": tokens.offsets,
        "sentences": tokens.sentences,
        "dropped": pa.array([tokens.dropped.model_dump_json()]),
    }
    scratch.save_arrays(context.scratch / f"{path}.tokens", arrays)


def save_groups(context: Context, path: str, ids: pa.Array, last_times: Array) -> None:
    scratch.save_arrays(context.scratch / f"{path}.groups", {"ids": ids, "times": last_times})


def load_groups(context: Context, block: TokenizedBlock) -> tuple[pa.Array, Array]:
    """Of a block of grouped events: each group's id, and the time of its last event."""
    ids, stored = scratch.load_arrays(context.scratch / f"{block.path}.groups").values()
    times = to_numpy(stored)
    return ids, times if block.last_time is None else np.append(times[:-1], block.last_time)


def summarize(context: Context, origin: Origin, path: str, tokens: Tokens) -> TokenizedBlock:
    total, texts, sentences = len(tokens.ids), np.diff(tokens.offsets), np.diff(tokens.sentences)
    head = tail = None
    if origin.continues:
        head = Edge(length=texts[0], tokens=tokens.between(0, min(sentences[0], context.margin)))
    if origin.open_ended:
        start = total - min(sentences[-1], context.margin)
        tail = Edge(length=texts[-1], tokens=tokens.between(start, total))
    return TokenizedBlock(
        origin=origin,
        path=path,
        texts=len(texts),
        documents=int(np.count_nonzero(texts)),
        parts=len(sentences),
        sentences=int(np.count_nonzero(sentences)),
        tokens=total,
        words=len(tokens.dictionary),
        head=head,
        tail=tail,
    )
