"""Training the rows of new documents against a finished model."""

import queue

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, Ragged, read_only, without_empty_rows
from gramloom.sampling.probabilities import sampling_tables
from gramloom.sampling.triples import Sampler, Sequences, Triples
from gramloom.schemas import tables
from gramloom.schemas.errors import needing_extra
from gramloom.schemas.folders import Model
from gramloom.schemas.tables import FIRST_WORD
from gramloom.text.hashing import hash_texts
from gramloom.text.tokens import Tokens
from gramloom.trainer.cpu.device import CpuSteps
from gramloom.trainer.matrices import Matrices
from gramloom.trainer.objective import Objective
from gramloom.trainer.schedule import rate_at

BATCH_TEXTS = 1 << 13


class FrozenTraining:
    """Rows start at zero, and every random choice is keyed by the text, so nothing else matters."""

    def __init__(self, model: Model, counts: Array, epochs: int | None, threads: int) -> None:
        manifest, drawing = model.manifest, model.manifest.dataset_settings
        self._settings = manifest.settings.model_copy(
            update={"epochs": epochs or manifest.settings.epochs}
        )
        self._objective = objective = Objective.of(self._settings, counts)
        self._matrices = Matrices.zeros(
            self._settings.dim, objective.word_rows, threads * BATCH_TEXTS
        )
        self._matrices.inputs[FIRST_WORD : objective.word_rows] = model.matrix(tables.EMBEDDINGS)
        self._matrices.outputs[:] = model.matrix(tables.weights("outputs"))
        self._steps = CpuSteps(objective, self._matrices)
        # The second keeps every word. It is for texts so short that the first never kept one.
        self._samplers = [
            Sampler(pa.table(sampling_tables(counts, threshold, drawing)), drawing)
            for threshold in (manifest.sample, 0)
        ]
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
                if (left := wanted & ~rows.any(axis=1)).any():
                    mask = np.repeat(left, np.diff(tokens.offsets))
                    words = sequences.tokens._replace(values=read_only(ids * mask))
                    self._train(sampler, sequences._replace(tokens=words), keys[texts])
            return rows.copy()
        finally:
            self._free.put(first)

    def _train(self, sampler: Sampler, sequences: Sequences, keys: Array) -> None:
        for epoch in range(self._settings.epochs):
            triples = sampler.draw(sequences, epoch, noise=self._objective.noise, keys=keys)
            self._step(triples, rate_at(epoch + 0.5, self._settings))

    def _step(self, triples: Triples, rate: float) -> None:
        if self._settings.loss != "softmax":
            self._steps.frozen(triples, rate)
            return
        with needing_extra("torch"):
            from gramloom.trainer.gpu.softmax import frozen_softmax_steps
        frozen_softmax_steps(
            self._objective, self._matrices, triples, self._samplers[0].settings.window, rate
        )


def _sequences(tokens: Tokens, ids: Array, first: int) -> tuple[Sequences, Array]:
    """A row for each sentence, and the text that each belongs to."""
    bounds = without_empty_rows(tokens.sentences)
    texts = tokens.offsets.searchsorted(bounds[:-1], "right") - 1
    no_margin = Ragged(read_only(np.zeros(len(bounds), np.int32)), ids[:0])
    words = Ragged(read_only(bounds.astype(np.int32)), ids)
    offsets = read_only(bounds[:-1] - tokens.offsets[texts])
    return Sequences(read_only(first + texts), offsets, no_margin, words, no_margin), texts
