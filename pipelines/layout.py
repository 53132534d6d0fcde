"""Where each block stands in the corpus: its documents' numbers, its lines, and what it borders on."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from gramloom.arrays import Array
from gramloom.pipelines.blocks import TokenizedBlock
from gramloom.pipelines.context import Context
from gramloom.pipelines.rejected import first_lines, total_dropped
from gramloom.reading.batches import origins
from gramloom.schemas.errors import InputError
from gramloom.schemas.manifest import Dropped


@dataclass
class PlacedBlock:
    """A block, and what only the blocks around it can tell.

    `offset`, `before` and `after` are set only where a giant line crosses the block's border: they
    are the tokens of the line so far, and the tokens just beyond each border.
    """

    number: int
    block: TokenizedBlock
    first_line: int
    first_document: int
    offset: int = 0
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)

    def origins(self, rows: Array) -> tuple[pa.Array, Array]:
        """The file and line of some of the block's texts."""
        return origins(self.block.origin.files, self.first_line, rows)


@dataclass(frozen=True)
class Layout:
    blocks: list[PlacedBlock]
    documents: int
    sentences: int
    tokens: int
    dropped: Dropped


def lay_out(context: Context, blocks: Sequence[TokenizedBlock]) -> Layout:
    """Also refuses a corpus with too many bad records, or with no words."""
    placed_blocks = _number(blocks)
    _add_margins(context, placed_blocks)
    dropped = total_dropped(context, [block.origin for block in blocks])
    records = sum(block.texts - block.origin.continues - block.origin.fillers for block in blocks)
    if not (tokens := sum(block.tokens for block in blocks)):
        raise _no_words(context, blocks)
    documents = placed_blocks[-1].first_document + blocks[-1].documents
    sentences = sum(placed.block.sentences - bool(placed.before) for placed in placed_blocks)
    dropped += Dropped(empty_records=max(records - documents - dropped.bad_records, 0))
    return Layout(placed_blocks, documents, sentences, tokens, dropped)


def _no_words(context: Context, blocks: Sequence[TokenizedBlock]) -> InputError:
    message = "the input has no words: its records are blank or were dropped"
    if bad := [block.origin.first_bad for block in blocks if block.origin.first_bad]:
        message += f"; the first bad one: {bad[0][1]}"
    elif blocks and context.settings.tokenizer == "auto":
        message += "; --tokenizer whitespace keeps punctuation"
    return InputError(message)


def _number(blocks: Sequence[TokenizedBlock]) -> list[PlacedBlock]:
    placed_blocks: list[PlacedBlock] = []
    lines = first_lines([block.origin for block in blocks])
    documents = 0
    open_length = 0  # The tokens so far of the line that the last block left open.
    for number, block in enumerate(blocks):
        placed = PlacedBlock(number, block, lines[number], documents)
        if block.head and block.head.length and open_length:
            placed.first_document, placed.offset = documents - 1, open_length
        if not (block.head and block.tail and block.texts == 1):  # Else the line runs through it.
            open_length = 0
        if block.tail:
            open_length += block.tail.length
        documents = placed.first_document + block.documents
        placed_blocks.append(placed)
    return placed_blocks


def _add_margins(context: Context, placed_blocks: list[PlacedBlock]) -> None:
    """Hands each cut sentence the tokens beyond the cut, over any blocks that hold few or none."""
    behind: list[str] = []
    for placed in placed_blocks:
        block = placed.block
        placed.before = behind if block.head and block.head.tokens else []
        behind = behind if block.head and block.parts == 1 else []
        behind = (behind + block.tail.tokens)[-context.margin :] if block.tail else []
    ahead: list[str] = []
    for placed in reversed(placed_blocks):
        block = placed.block
        placed.after = ahead if block.tail and block.tail.tokens else []
        ahead = ahead if block.tail and block.parts == 1 else []
        ahead = (block.head.tokens + ahead)[: context.margin] if block.head else []
