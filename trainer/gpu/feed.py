"""Getting each batch of blocks onto the device as a stream of triples."""

from collections.abc import Iterable, Iterator

import torch

from gramloom.threads import map_ahead
from gramloom.trainer.corpus import Block, TrainingCorpus
from gramloom.trainer.gpu.draw import DeviceSampler, Lines
from gramloom.trainer.gpu.stream import Stream, joined, moved
from gramloom.trainer.schedule import Lesson

_BATCH_TOKENS = 1 << 23  # Long enough to hide the launches; about 1 GiB of temporary tensors.


class Feed:
    """Threads decode Parquet into pinned memory ahead of the device.

    Sequences stay on the device while they fit in `room` bytes; the rest are read for each epoch.
    """

    def __init__(
        self, corpus: TrainingCorpus, place: torch.device, room: int, threads: int | None
    ) -> None:
        self._corpus, self._place, self._room, self._threads = corpus, place, room, threads
        self._sampler = DeviceSampler(corpus.sampler, place)
        self._resident: dict[Block, Lines] = {}
        block_tokens = corpus.dataset.manifest.totals.tokens / len(corpus.blocks)
        self._batch = max(1, int(_BATCH_TOKENS / block_tokens))

    def batches(
        self, lessons: Iterable[Lesson], most: int | None = None
    ) -> Iterator[tuple[list[Lesson], Stream]]:
        """The lessons, all of one epoch, with at most `most` in a batch."""
        taken, parts = [], []
        for lesson, part in map_ahead(self._decode, lessons, self._threads):
            taken.append(lesson)
            parts.append(self._arrive(lesson.block, part))
            if len(taken) == (most or self._batch):
                yield taken, self._stream(parts, lesson.epoch)
                taken, parts = [], []
        if taken:
            yield taken, self._stream(parts, taken[0].epoch)

    def _decode(self, lesson: Lesson) -> tuple[Lesson, Stream | Lines]:
        corpus, block = self._corpus, lesson.block
        if corpus.is_stored(lesson.epoch):
            triples = corpus.triples(block, lesson.epoch)
            return lesson, Stream.of(triples, corpus.is_held_out(triples.document), self._place)
        if block in self._resident:
            return lesson, self._resident[block]
        sequences = corpus.sequences(block)
        return lesson, Lines.of(sequences, corpus.is_held_out(sequences.document), self._place)

    def _arrive(self, block: Block, part: Stream | Lines) -> Stream | Lines:
        part = moved(part, self._place)
        if isinstance(part, Lines) and block not in self._resident:
            self._room -= sum(tensor.nbytes for tensor in part)
            if self._room >= 0:
                self._resident[block] = part
        return part

    def _stream(self, parts: list[Stream | Lines], epoch: int) -> Stream:
        whole = joined(parts)
        return self._sampler.draw(whole, epoch) if isinstance(whole, Lines) else whole
