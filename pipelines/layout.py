"""Where each block stands in the corpus: its documents' numbers, its lines, and what it borders on."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, ranges
from gramloom.pipelines.context import Context
from gramloom.pipelines.reading.inputs import Corpus
from gramloom.pipelines.tokenize import Block, too_many_bad
from gramloom.schemas.errors import InputError
from gramloom.schemas.manifest import Dropped


@dataclass
class Place:
    """`offset`, `before` and `after` are set only where a giant line crosses the block's border."""

    number: int
    name: str
    files: list[tuple[str, int]]
    first_line: int
    first_document: int
    offset: int = 0
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)

    def origins(self, rows: Array) -> tuple[pa.Array, Array]:
        """The file and line of some of the block's texts."""
        paths, runs = zip(*self.files, strict=True)
        starts = np.ones(len(runs), np.int64)
        starts[0] = self.first_line
        files = np.repeat(np.arange(len(runs)), runs)[rows]
        return pa.array(paths).take(files), ranges(starts, np.array(runs))[rows]


@dataclass(frozen=True)
class Layout:
    places: list[Place]
    documents: int
    tokens: int
    dropped: Dropped


def lay_out(context: Context, corpus: Corpus, blocks: Sequence[Block]) -> Layout:
    places = _place(context, corpus, blocks)
    _add_what_follows(context, blocks, places)
    dropped = Dropped(hidden_files=corpus.hidden_files)
    for block, place in zip(blocks, places, strict=True):
        dropped += block.dropped
        if block.first_bad and dropped.bad_records > context.settings.max_bad_records:
            files, lines = place.origins(np.array([block.first_bad[0]]))
            raise too_many_bad(context, files[0].as_py(), lines[0], block.first_bad[1])
    tokens = sum(block.tokens for block in blocks)
    if not tokens:
        hint = "; --tokenizer whitespace keeps punctuation" * (context.tokenizer.name == "auto")
        raise InputError(f"the input has no words: its lines are blank or were dropped{hint}")
    documents = places[-1].first_document + blocks[-1].rows
    records = sum(block.texts - bool(block.head) for block in blocks)
    dropped += Dropped(empty_records=max(records - documents - dropped.bad_records, 0))
    return Layout(places, documents, tokens, dropped)


def _place(context: Context, corpus: Corpus, blocks: Sequence[Block]) -> list[Place]:
    places: list[Place] = []
    documents, lines_read = 0, dict[int, int]()
    open_length, open_tokens = 0, list[str]()  # Of the line that the last block left open.
    for number, block in enumerate(blocks):
        files = [(str(corpus.sources[file].location), run) for file, run in block.files]
        first_file = block.files[0][0]
        lines_read[first_file] = lines_read.get(first_file, 0) - bool(block.head)
        place = Place(number, block.name, files, lines_read[first_file] + 1, documents)
        if block.head and block.head.length and open_length:
            place.first_document -= 1
            place.offset, place.before = open_length, open_tokens
        if not (block.head and block.tail and block.texts == 1):
            open_length, open_tokens = 0, []
        if block.tail:
            open_length += block.tail.length
            open_tokens = (open_tokens + block.tail.tokens)[-context.margin :]
        for file, run in block.files:
            lines_read[file] = lines_read.get(file, 0) + run
        documents = place.first_document + block.rows
        places.append(place)
    return places


def _add_what_follows(context: Context, blocks: Sequence[Block], places: list[Place]) -> None:
    following: list[str] = []
    for block, place in zip(reversed(blocks), reversed(places), strict=True):
        if block.tail and block.tail.length:
            place.after = following
        if not (block.head and block.tail and block.texts == 1):
            following = []
        if block.head:
            following = (block.head.tokens + following)[: context.margin]
