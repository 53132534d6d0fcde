"""Giving each thread its own copy of the hottest output rows, for the length of one block.

Every step writes the top of the Huffman tree, or a few of the commonest words, and cores would spend
most of their time passing those rows back and forth. Adding up the changes to the copies would
overshoot, so they are averaged. An averaged row learns only as fast as one thread alone would teach
it. So a row is copied only if one thread's share of the run is ample for it, and the more threads
there are, the fewer rows that is.
"""

import queue
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from gramloom.schemas.settings import TrainSettings
from gramloom.threads import available_cores
from gramloom.trainer.corpus import TrainingCorpus
from gramloom.trainer.matrices import Matrices
from gramloom.trainer.objective import Objective
from gramloom.trainer.usage import Usage

_TOKENS_PER_HOT_ROW = 200  # Of a block, so that copying the rows costs little beside training.
# What one thread's share of the run must hold. With a quarter of those triples, copies cost .01 of
# MEN's score; so short a run has little time to save.
_AMPLE_TRIPLES = 4_000_000
_AMPLE_UPDATES = 20_000  # Of a row that is copied.


def training_threads(corpus: TrainingCorpus, settings: TrainSettings) -> int:
    """A thread takes a block at a time, so more threads than blocks would have nothing to do."""
    return min(settings.threads or available_cores(), len(corpus.blocks))


def spare_rows(corpus: TrainingCorpus, objective: Objective, settings: TrainSettings) -> int:
    """The rows that all the copies need. One thread needs none."""
    threads = training_threads(corpus, settings)
    if threads == 1:
        return 0
    usage, epochs_per_thread = Usage.of(corpus, objective), settings.epoch_count / threads
    if usage.centers.sum() * epochs_per_thread < _AMPLE_TRIPLES:
        return 0
    block = corpus.dataset.manifest.totals.tokens // len(corpus.blocks)
    busiest = usage.targets[: block // _TOKENS_PER_HOT_ROW]
    ample = np.flatnonzero(busiest * epochs_per_thread >= _AMPLE_UPDATES)
    return (int(ample[-1]) + 1) * threads if len(ample) else 0


class HotCopies:
    def __init__(self, matrices: Matrices, threads: int) -> None:
        self._all = matrices.layout.matrix(matrices.padded.outputs)
        self._rows, self._threads, self._lock = matrices.spare // threads, threads, threading.Lock()
        self._free = queue.SimpleQueue[int]()
        for thread in range(threads):
            self._free.put(len(matrices.outputs) + thread * self._rows)

    @contextmanager
    def borrowed(self) -> Iterator[tuple[int, int]]:
        """How many rows are copied, and the row at which this thread's copies start."""
        start = self._free.get()
        shared, own = self._all[: self._rows], self._all[start : start + self._rows]
        with self._lock:
            before = own[:] = shared.copy()
        try:
            yield self._rows, start
            with self._lock:
                shared += (own - before) / self._threads
        finally:
            self._free.put(start)
