"""A dataset as the trainer sees it: blocks, each of which gives its triples for any epoch."""

from functools import partial
from typing import NamedTuple

import numpy as np

from gramloom.arrays import Array, ranges, to_numpy
from gramloom.sampling.triples import Sampler, Sequences, Triples
from gramloom.schemas.tables import FIRST_WORD, HELD_OUT, SEQUENCES, TRIPLES, VOCABULARY
from gramloom.storage.folders import Dataset
from gramloom.storage.shards import check_shard, read_block
from gramloom.threads import map_ahead

_DECODED_BYTES = 1 << 28  # Sequences up to this size are decoded once, not for every epoch.


class Block(NamedTuple):
    """A row group of `sequences`, and the same row group of each draw of `triples`."""

    shard: int
    group: int


class TrainingCorpus:
    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.rows = FIRST_WORD + dataset.manifest.totals.trained_words
        self.vocabulary = dataset.head(VOCABULARY, self.rows)
        self.trained_words = self.vocabulary.select(["id", "token", "count"])[FIRST_WORD:]
        self.counts = to_numpy(self.vocabulary["count"])[FIRST_WORD:]
        self.sampler = Sampler(self.vocabulary, dataset.manifest.settings)
        self._sequences, self._triples = dataset.shards(SEQUENCES), dataset.shards(TRIPLES)
        self.held_out = Sequences.of(dataset.read(HELD_OUT))
        totals = dataset.manifest.totals
        self._fits_in_memory = 4 * totals.tokens + 28 * totals.sentences < _DECODED_BYTES
        self._decoded: dict[Block, Sequences] = {}
        self.blocks = [
            Block(number, group)
            for number, shard in enumerate(self._sequences)
            for group in range(shard.blocks)
        ]

    def is_stored(self, epoch: int) -> bool:
        return epoch < self.dataset.manifest.settings.draws

    def is_held_out(self, documents: Array) -> Array:
        """For document numbers in rising order."""
        held, marks = self.held_out.document, np.zeros(len(documents), bool)
        if len(documents):
            held = held[held.searchsorted(documents[0]) : held.searchsorted(documents[-1], "right")]
            starts = documents.searchsorted(held)
            marks[ranges(starts, documents.searchsorted(held, "right") - starts)] = True
        return marks

    def check(self, draws: int, sequences: bool, threads: int | None) -> None:
        """Finds a damaged shard now, not hours into the run. The kernels trust the ids they get."""
        shards = self._triples[: draws * len(self._sequences)] + self._sequences * sequences
        for _ in map_ahead(partial(check_shard, self.dataset.location), shards, threads):
            pass

    def sequences(self, block: Block) -> Sequences:
        if (found := self._decoded.get(block)) is None:
            found = self._decode(block)
            if self._fits_in_memory:
                self._decoded[block] = found
        return found

    def _decode(self, block: Block) -> Sequences:
        shard = self._sequences[block.shard]
        return Sequences.of(read_block(self.dataset.location, shard, block.group, None))

    def triples(self, block: Block, epoch: int, *, noise: int = 1) -> Triples:
        """Stored or drawn, they are the same. No draw is ever used twice: that costs quality."""
        if not self.is_stored(epoch):
            return self.sampler.draw(self.sequences(block), epoch, noise=noise)
        shard = self._triples[epoch * len(self._sequences) + block.shard]
        columns = list(Triples._fields)
        return Triples.of(read_block(self.dataset.location, shard, block.group, columns))
