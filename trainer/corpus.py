"""A dataset as the trainer sees it: blocks, each of which gives its triples for any epoch."""

from functools import partial
from typing import NamedTuple

from gramloom.sampling.triples import Sampler, Sequences, Triples
from gramloom.schemas.folders import Dataset
from gramloom.schemas.shards import check_shard, read_block
from gramloom.schemas.tables import FIRST_WORD, SEQUENCES, TRIPLES, VOCABULARY
from gramloom.threads import map_ahead


class Block(NamedTuple):
    """A row group of `sequences`, and the same row group of each draw of `triples`."""

    shard: int
    group: int


class TrainingCorpus:
    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.rows = FIRST_WORD + dataset.manifest.totals.trained_words
        self.vocabulary = dataset.head(VOCABULARY, self.rows)
        self.sampler = Sampler(self.vocabulary, dataset.manifest.settings)
        self._sequences, self._triples = dataset.shards(SEQUENCES), dataset.shards(TRIPLES)
        self.blocks = [
            Block(number, group)
            for number, shard in enumerate(self._sequences)
            for group in range(shard.blocks)
        ]

    def is_stored(self, epoch: int) -> bool:
        return epoch < self.dataset.manifest.settings.draws

    def check(self, epochs: int, threads: int | None) -> None:
        """Finds a damaged shard now, not hours into the run. The kernels trust the ids they get."""
        shards = self._triples[: epochs * len(self._sequences)]
        shards += [] if self.is_stored(epochs - 1) else self._sequences
        for _ in map_ahead(partial(check_shard, self.dataset.location), shards, threads):
            pass

    def sequences(self, block: Block) -> Sequences:
        shard = self._sequences[block.shard]
        return Sequences.of(read_block(self.dataset.location, shard, block.group, None))

    def triples(self, block: Block, epoch: int) -> Triples:
        """Stored or drawn, they are the same. No draw is ever used twice: that costs quality."""
        if not self.is_stored(epoch):
            return self.sampler.draw(self.sequences(block), epoch)
        shard = self._triples[epoch * len(self._sequences) + block.shard]
        columns = list(Triples._fields)
        return Triples.of(read_block(self.dataset.location, shard, block.group, columns))
