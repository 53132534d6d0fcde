"""Word and document vectors in training: every model but the NNLM."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array
from gramloom.items.catalog import Catalog
from gramloom.jit import kernel
from gramloom.schemas import tables
from gramloom.schemas.manifest import Shard
from gramloom.schemas.settings import TrainSettings
from gramloom.schemas.tables import FIRST_WORD
from gramloom.storage.locations import Location
from gramloom.storage.shards import write_table
from gramloom.threads import map_ahead
from gramloom.trainer.corpus import TrainingCorpus
from gramloom.trainer.cpu.copies import spare_rows
from gramloom.trainer.cpu.passes import Weights
from gramloom.trainer.cpu.simd import add, load, panels_of
from gramloom.trainer.devices import open_device
from gramloom.trainer.features import FeatureBags
from gramloom.trainer.frozen import FrozenSteps, keeping_every_word
from gramloom.trainer.matrices import Matrices
from gramloom.trainer.objective import Objective
from gramloom.trainer.schedule import LossSums, ScheduledBlock, rate_at
from gramloom.trainer.subwords import SubwordRows
from gramloom.trainer.vectors import VectorWriter
from gramloom.trainer.warm_start import Start, WarmStart

log = logging.getLogger(__name__)


class EmbeddingLearner:
    def __init__(
        self,
        device_type: str,
        corpus: TrainingCorpus,
        settings: TrainSettings,
        previous: Start | None,
        catalog: Catalog | None = None,
        part: TrainingCorpus | None = None,
    ) -> None:
        """With `part`, it learns from that part of the corpus until it is turned to another."""
        self._corpus, self._settings, self._device_type = corpus, settings, device_type
        self._part, self._catalog = part or corpus, catalog
        self._objective = objective = Objective.of(settings, corpus.counts)
        extra_inputs = corpus.dataset.manifest.totals.documents if objective.documents else 0
        self._subwords, self.features, bags = None, None, None
        if settings.subwords:
            self._subwords = SubwordRows(corpus.trained_words, settings)
            extra_inputs, bags = self._subwords.extra_rows, self._subwords.bags
        elif catalog and catalog.features:
            self.features = FeatureBags(corpus, catalog)
            extra_inputs, bags = self.features.extra_rows, self.features.bags
        spare = spare_rows(corpus, objective, settings)
        self.matrices = Matrices.zeros(settings.dim, corpus.rows, extra_inputs, spare, bags)
        self.matrices.randomize(settings.seed)
        self._document_starts = self.matrices.inputs[corpus.rows :, 0].copy()
        self._warm_start = previous and self._start_from(previous)
        self.device = open_device(device_type, self._part, objective, self.matrices, settings)
        self.device_name, self.empty_documents = self.device.name, 0

    def turn_to(self, part: TrainingCorpus, settings: TrainSettings) -> None:
        """Goes on with another part of the corpus, and the rate and epochs in `settings`."""
        self.device.download()
        del self.device  # A GPU may have no room for two.
        self._part = part
        self.device = open_device(self._device_type, part, self._objective, self.matrices, settings)

    def start(self) -> None:
        self.device.upload()

    def learn(self, schedule: Iterable[ScheduledBlock]) -> Iterator[LossSums]:
        share = self._warm_start.rate_share if self._warm_start else 1.0
        return self.device.learn(
            scheduled._replace(rates=(share * scheduled.rates[0], share * scheduled.rates[1]))
            for scheduled in schedule
        )

    def held_out_loss(self, epoch: int) -> float | None:
        """A word model is scored on the same draw each time, so that its epochs can be compared.

        A held-out document's own row is trained by this call, so it needs a new draw each time.
        """
        corpus, objective = self._part, self._objective
        draw = epoch if objective.documents else 0
        triples = corpus.sampler.draw(corpus.held_out, draw, noise=objective.noise)
        if not len(triples.center):
            return None
        return self.device.assess(triples, rate_at(epoch + 0.5, self._settings)).mean_loss

    def uses_stored_triples(self, epoch: int) -> bool:
        return self._part.is_stored(epoch)

    def state(self) -> Sequence[Array]:
        self.device.download()
        return self.matrices.inputs, self.matrices.outputs

    def word_weights(self) -> tuple[Array, Array]:
        """The input and output vector of each trained word, as they are now."""
        inputs, outputs = self.state()
        if not self._objective.words:
            self._stand_in_for_words(self._part)
        words = self.matrices.bags.vectors(inputs) if self.matrices.bags else inputs
        return np.array(words[FIRST_WORD : len(outputs)]), np.array(outputs[FIRST_WORD:])

    def write(self, root: Location) -> list[Shard]:
        (inputs, outputs), rows = self.state(), self._corpus.rows
        writer = VectorWriter(root, self._settings)
        if self._objective.documents:
            self._catch_up(inputs[rows:, 0] == self._document_starts)
        if not self._objective.words:
            self._stand_in_for_words(self._corpus)
        named = self._corpus.trained_words
        if self._subwords:
            words, others = self._subwords.vectors(inputs, outputs)
        elif self.features:
            named = pa.concat_tables([named, self.features.untrained])
            words = self.features.vectors(inputs)
            outputs = np.pad(outputs, ((0, len(self.features.untrained)), (0, 0)))
            others = [outputs]
        else:
            words, others = inputs[:rows], [inputs[rows:], outputs]
        if self._settings.adds_outputs:
            words += outputs
        if self._warm_start:
            self._warm_start.align(words, others)
        shards = writer.write(tables.EMBEDDINGS, words[FIRST_WORD:], [named])
        if self._catalog and self._catalog.labels is not None:
            labels = self._catalog.labels.take(self._catalog.rows_of(named["token"]))
            shards += write_table(root, tables.LABELS, tables.LABELS.of(labels))
        if self._subwords:
            shards += self._subwords.write(writer, inputs)
        shards += writer.write(tables.weights("outputs"), outputs)
        if self._objective.documents:
            names = self._corpus.dataset.stream(tables.DOCUMENTS, ["document_id"])
            shards += writer.write(tables.DOCUMENT_VECTORS, inputs[rows:], names)
        return shards

    def _start_from(self, previous: Start) -> WarmStart:
        # Earlier vectors of these items, even in a file, may have learnt the held-out groups.
        would_leak = self._part is not self._corpus
        start = WarmStart(previous, self._corpus.vocabulary, self._settings, align_only=would_leak)
        start.carry_over(self.matrices, self._subwords)
        if self.features and not would_leak:
            self.features.spread(self.matrices.inputs)
        return start

    def _catch_up(self, missed: Array) -> None:
        """Subsampling can pass over every word of a short document in every epoch."""
        corpus, steps = self._corpus, FrozenSteps(self._objective, self.matrices, self._settings)
        self.matrices.inputs[corpus.rows :][missed] = 0
        sampler = keeping_every_word(corpus.counts, corpus.dataset.manifest.settings)
        for sequences in map_ahead(corpus.sequences, corpus.blocks) if missed.any() else ():
            steps.train(sampler, sequences.filter(missed[sequences.document]))
        self.empty_documents = int(np.sum(~self.matrices.inputs[corpus.rows :][missed].any(axis=1)))
        if self.empty_documents:
            log.warning(
                "%d documents have no trained word; their vectors are zero", self.empty_documents
            )

    def _stand_in_for_words(self, corpus: TrainingCorpus) -> None:
        """PV-DBOW has no input words. A word gets the mean of its documents, less the mean of all."""
        inputs, rows = self.matrices.inputs, corpus.rows
        inputs[:rows], uses = 0, np.zeros(rows, np.int64)
        for triples in map_ahead(partial(corpus.triples, epoch=0, noise=0), corpus.blocks):
            _add_rows(self.matrices.padded, triples.center, rows + triples.document, uses)
        centre = inputs[:rows].sum(axis=0) / max(uses.sum(), 1)
        inputs[:rows] /= np.maximum(uses, 1)[:, None]
        inputs[:rows] -= centre


@kernel
def _add_rows(weights: Weights, targets: Array, sources: Array, uses: Array) -> None:
    inputs = weights.inputs
    for index, target in enumerate(targets):
        uses[target] += 1
        for panel in range(panels_of(inputs)):
            add(inputs, target, panel, load(inputs, sources[index], panel))
