"""The weights in main memory, and the threads that train them."""

from collections.abc import Iterable, Iterator

from gramloom.arrays import Array
from gramloom.schemas.settings import TrainSettings, available_cores
from gramloom.threads import map_ahead
from gramloom.trainer.corpus import TrainingCorpus
from gramloom.trainer.cpu.kernel import Scratch, Weights, train_block
from gramloom.trainer.cpu.rows import RowLayout
from gramloom.trainer.schedule import Lesson, Outcome


class CpuDevice:
    def __init__(self, corpus: TrainingCorpus, settings: TrainSettings) -> None:
        self._corpus, self._settings = corpus, settings
        self._threads = settings.threads or available_cores()
        self._layout = layout = RowLayout.of(settings.dim)
        self._weights = Weights(layout.zeros(corpus.rows), layout.zeros(corpus.rows), layout.panels)
        self.name = f"cpu ({self._threads} thread{'s' * (self._threads > 1)})"

    @property
    def inputs(self) -> Array:
        """The input vectors, [rows, dim], by word id."""
        return self._layout.matrix(self._weights.inputs)

    @property
    def outputs(self) -> Array:
        return self._layout.matrix(self._weights.outputs)

    def learn(self, lessons: Iterable[Lesson]) -> Iterator[Outcome]:
        return map_ahead(self._learn, lessons, self._threads)

    def _learn(self, lesson: Lesson) -> Outcome:
        triples = self._corpus.triples(lesson.block, lesson.epoch)
        scratch = Scratch.of(self._layout, triples.context.longest, 1 + triples.negatives.longest)
        pooled = self._settings.model == "cbow"
        loss, predictions = train_block(self._weights, scratch, triples, pooled, lesson.rates)
        return Outcome(loss, predictions, len(triples.center))
