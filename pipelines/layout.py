"""Where each block stands in the corpus: its documents' numbers, its lines, and what it borders on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array
from gramloom.pipelines.blocks import Block
from gramloom.pipelines.context import Context
from gramloom.reading.batches import origins
from gramloom.reading.inputs import Corpus
from gramloom.schemas.errors import InputError
from gramloom.schemas.manifest import Dropped


@dataclass
class Place:
    """`offset`, `before` and `after` are set only where a giant line crosses the block's border."""

    number: int
    block: Block
    files: list[tuple[str, int]]
    first_line: int
    first_document: int
    offset: int = 0
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)

    def origins(self, rows: Array) -> tuple[pa.Array, Array]:
        """The file and line of some of the block's texts."""
        return origins(self.files, self.first_line, rows)


@dataclass(frozen=True)
class Layout:
    places: list[Place]
    documents: int
    sentences: int
    tokens: int
    dropped: Dropped


def lay_out(context: Context, corpus: Corpus, blocks: Sequence[Block]) -> Layout:
    places = _number(corpus, blocks)
    _add_margins(context, places)
    dropped, records = Dropped(hidden_files=corpus.hidden_files), 0
    for place in places:
        origin = place.block.origin
        dropped += origin.dropped
        records += place.block.texts - origin.continues - origin.fillers
        if origin.first_bad and dropped.bad_records > context.settings.max_bad_records:
            files, lines = place.origins(np.array([origin.first_bad[0]]))
            raise context.reader.too_many_bad(files[0].as_py(), lines[0], origin.first_bad[1])
    if not (tokens := sum(block.tokens for block in blocks)):
        hint = "; --tokenizer whitespace keeps punctuation" * (context.tokenizer.name == "auto")
        if bad := next(
            (block.origin.first_bad for block in blocks if block.origin.first_bad), None
        ):
            hint = f"; the first bad one: {bad[1]}"
        raise InputError(f"the input has no words: its records are blank or were dropped{hint}")
    documents = places[-1].first_document + blocks[-1].documents
    sentences = sum(place.block.sentences - bool(place.before) for place in places)
    dropped += Dropped(empty_records=max(records - documents - dropped.bad_records, 0))
    return Layout(places, documents, sentences, tokens, dropped)


def _number(corpus: Corpus, blocks: Sequence[Block]) -> list[Place]:
    places: list[Place] = []
    lines_read = Counter[int]()
    documents = open_length = 0  # The tokens so far of the line that the last block left open.
    for number, block in enumerate(blocks):
        runs = block.origin.files
        files = [(str(corpus.sources[file].location), run) for file, run in runs]
        lines_read[runs[0][0]] -= block.origin.continues
        place = Place(number, block, files, lines_read[runs[0][0]] + 1, documents)
        if block.head and block.head.length and open_length:
            place.first_document, place.offset = documents - 1, open_length
        passes_through = block.head and block.texts == 1
        open_length = block.tail.length + open_length * bool(passes_through) if block.tail else 0
        lines_read.update(dict(runs))
        documents = place.first_document + block.documents
        places.append(place)
    return places


def _add_margins(context: Context, places: list[Place]) -> None:
    """Hands each cut sentence the tokens beyond the cut, over any blocks that hold few or none."""
    behind: list[str] = []
    for place in places:
        block = place.block
        place.before = behind if block.head and block.head.tokens else []
        behind = behind if block.head and block.parts == 1 else []
        behind = (behind + block.tail.tokens)[-context.margin :] if block.tail else []
    ahead: list[str] = []
    for place in reversed(places):
        block = place.block
        place.after = ahead if block.tail and block.tail.tokens else []
        ahead = ahead if block.tail and block.parts == 1 else []
        ahead = (block.head.tokens + ahead)[: context.margin] if block.head else []
