"""Getting each batch of blocks onto the device as a stream of triples."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice

import torch

from gramloom.threads import map_ahead
from gramloom.trainer.corpus import Block, TrainingCorpus
from gramloom.trainer.gpu.stream import Lines, Stream, joined, moved
from gramloom.trainer.schedule import ScheduledBlock

_BATCH_TOKENS = 1 << 23  # Long enough to hide the launches; about 1 GiB of temporary tensors.


class Feed:
    """Threads read or draw triples into pinned memory ahead of the device."""

    def __init__(self, corpus: TrainingCorpus, device: torch.device, threads: int | None) -> None:
        self._corpus, self._device, self._threads = corpus, device, threads
        block_tokens = corpus.dataset.manifest.totals.tokens / len(corpus.blocks)
        self._batch = max(1, int(_BATCH_TOKENS / block_tokens))

    def batches(
        self, schedule: Iterable[ScheduledBlock], most: int | None = None
    ) -> Iterator[tuple[list[ScheduledBlock], Stream]]:
        """The blocks, all of one epoch, with at most `most` in a batch."""
        blocks = iter(schedule)
        while batch := list(islice(blocks, most or self._batch)):
            yield batch, self._stream([each.block for each in batch], batch[0].epoch)

    def _stream(self, blocks: list[Block], epoch: int) -> Stream:
        def read(block: Block) -> Stream:
            triples = self._corpus.triples(block, epoch)
            return Stream.of(triples, self._corpus.is_held_out(triples.document), self._device)

        return joined(
            [moved(part, self._device) for part in map_ahead(read, blocks, self._threads)]
        )


class DrawingFeed(Feed):
    """Epochs that are not stored are drawn on the GPU.

    Sequences stay there while they fit in `room` bytes; the rest are read again for each epoch,
    as are baskets, whose items have another order each time.
    """

    def __init__(
        self, corpus: TrainingCorpus, device: torch.device, threads: int | None, room: int
    ) -> None:
        from gramloom.trainer.gpu.draw import DeviceSampler  # It needs Triton.

        super().__init__(corpus, device, threads)
        self._sampler = DeviceSampler(corpus.sampler, device)
        self._room = 0 if corpus.sampler.settings.baskets else room
        self._resident: dict[Block, Lines] = {}

    def _stream(self, blocks: list[Block], epoch: int) -> Stream:
        if self._corpus.is_stored(epoch):
            return super()._stream(blocks, epoch)
        missing = [block for block in blocks if block not in self._resident]
        arrived = {}
        read = map_ahead(partial(self._read, epoch=epoch), missing, self._threads)
        for block, lines in zip(missing, read, strict=True):
            arrived[block] = moved(lines, self._device)
            if (size := sum(tensor.nbytes for tensor in lines)) <= self._room:
                self._resident[block], self._room = arrived[block], self._room - size
        parts = [arrived.get(block) or self._resident[block] for block in blocks]
        return self._sampler.draw(joined(parts), epoch)

    def _read(self, block: Block, epoch: int) -> Lines:
        sequences = self._corpus.sampler.arranged(self._corpus.sequences(block), epoch)
        return Lines.of(sequences, self._corpus.is_held_out(sequences.document), self._device)
