"""Training the rows of new documents against a finished model."""

import queue

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, Ragged, read_only, without_empty_rows
from gramloom.sampling.probabilities import sampling_tables
from gramloom.sampling.triples import Sampler, Sequences
from gramloom.schemas import tables
from gramloom.schemas.errors import needing_extra
from gramloom.schemas.settings import PrepareSettings, TrainSettings
from gramloom.schemas.tables import FIRST_WORD
from gramloom.storage.folders import Model
from gramloom.text.hashing import hash_texts
from gramloom.text.tokens import Tokens
from gramloom.trainer.cpu.device import CpuSteps
from gramloom.trainer.matrices import Matrices
from gramloom.trainer.objective import Objective
from gramloom.trainer.schedule import rate_at

BATCH_TEXTS = 1 << 13


class FrozenSteps:
    """Trains documents' rows alone, for all the epochs of `settings`."""

    def __init__(self, objective: Objective, matrices: Matrices, settings: TrainSettings) -> None:
        self._objective, self._matrices, self._settings = objective, matrices, settings
        self._steps = CpuSteps(objective, matrices)

    def train(self, sampler: Sampler, sequences: Sequences, keys: Array | None = None) -> None:
        objective, window = self._objective, sampler.settings.window
        for epoch in range(self._settings.epoch_count if len(sequences.document) else 0):
            triples = sampler.draw(sequences, epoch, noise=objective.noise, keys=keys)
            rate = rate_at(epoch + 0.5, self._settings)
            if self._settings.loss == "softmax":
                with needing_extra("torch"):
                    from gramloom.trainer.neural.softmax import frozen_softmax_steps
                frozen_softmax_steps(objective, self._matrices, triples, window, rate)
            else:
                self._steps.frozen(triples, rate)


def keeping_every_word(counts: Array, drawing: PrepareSettings) -> Sampler:
    return Sampler(pa.table(sampling_tables(counts, 0, drawing)), drawing)


class FrozenTraining:
    """Rows start at zero, and every random choice is keyed by the text, so nothing else matters."""

    def __init__(self, model: Model, counts: Array, epochs: int | None, threads: int) -> None:
        manifest, drawing = model.manifest, model.manifest.dataset_settings
        self._settings = manifest.settings.model_copy(
            update={"epochs": epochs or len(manifest.epochs)}
        )
        self._objective = objective = Objective.of(self._settings, counts)
        self._matrices = Matrices.zeros(
            self._settings.dim, objective.word_rows, threads * BATCH_TEXTS
        )
        self._matrices.inputs[FIRST_WORD : objective.word_rows] = model.matrix(tables.EMBEDDINGS)
        self._matrices.outputs[:] = model.matrix(tables.weights("outputs"))
        self._steps = FrozenSteps(objective, self._matrices, self._settings)
        # The second is for texts so short that the first never kept a word of them.
        usual = Sampler(pa.table(sampling_tables(counts, manifest.sample, drawing)), drawing)
        self._samplers = usual, keeping_every_word(counts, drawing)
        self._free = queue.SimpleQueue[int]()  # Each thread borrows a range of document rows.
        for thread in range(threads):
            self._free.put(thread * BATCH_TEXTS)

    def vectors(self, tokens: Tokens, ids: Array, wanted: Array) -> Array:
        first = self._free.get()
        start = self._objective.word_rows + first
        try:
            rows = self._matrices.inputs[start : start + len(wanted)]
            rows[:] = 0
            keys = hash_texts(tokens.dictionary, tokens.ids, tokens.offsets).view(np.int64)
            sequences, texts = _sequences(tokens, ids, first)
            for sampler in self._samplers:
                left = (wanted & ~rows.any(axis=1))[texts]
                self._steps.train(sampler, sequences.filter(left), keys[texts[left]])
            return rows.copy()
        finally:
            self._free.put(first)


def _sequences(tokens: Tokens, ids: Array, first: int) -> tuple[Sequences, Array]:
    """A row for each sentence, and the text that each belongs to."""
    bounds = without_empty_rows(tokens.sentences)
    texts = tokens.offsets.searchsorted(bounds[:-1], "right") - 1
    no_margin = Ragged(read_only(np.zeros(len(bounds), np.int32)), ids[:0])
    words = Ragged(read_only(bounds.astype(np.int32)), ids)
    offsets = read_only(bounds[:-1] - tokens.offsets[texts])
    return Sequences(read_only(first + texts), offsets, no_margin, words, no_margin), texts
