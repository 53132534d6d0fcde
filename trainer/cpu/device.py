"""Threads that train the weights where they lie."""

from collections.abc import Iterable, Iterator

import numpy as np

from gramloom.arrays import Ragged, read_only
from gramloom.sampling.triples import Triples
from gramloom.schemas.settings import PrepareSettings, TrainSettings
from gramloom.threads import map_ahead
from gramloom.trainer.corpus import TrainingCorpus
from gramloom.trainer.cpu.bags import Summed, safe_stretch, train_bags
from gramloom.trainer.cpu.bands import Bands, safe_repeats
from gramloom.trainer.cpu.by_triple import ByTriple
from gramloom.trainer.cpu.copies import HotCopies, training_threads
from gramloom.trainer.cpu.fixed_point import FixedRows
from gramloom.trainer.cpu.kernel import ArrangedBlock, train_block
from gramloom.trainer.cpu.passes import Pass
from gramloom.trainer.matrices import Matrices
from gramloom.trainer.objective import Objective
from gramloom.trainer.schedule import LossSums, ScheduledBlock
from gramloom.trainer.usage import Usage

_SHARING = 4  # A power of two. Eight is hardly faster.
_ROWS_IN_CACHE = 4096  # A smaller vocabulary gains nothing from sharing negatives.


class CpuDevice:
    def __init__(
        self,
        corpus: TrainingCorpus,
        objective: Objective,
        matrices: Matrices,
        settings: TrainSettings,
    ) -> None:
        self._corpus, self._objective = corpus, objective
        stretch = 1
        if matrices.bags is not None:
            uses = Usage.of(corpus, objective).centers
            stretch = safe_stretch(matrices.bags, uses, len(matrices.inputs))
        self._sharing = _SHARING if corpus.rows > _ROWS_IN_CACHE else 1
        self._steps = CpuSteps(objective, matrices, stretch)
        self._first_rate = settings.learning_rate
        self._threads = training_threads(corpus, settings)
        self._copies = HotCopies(matrices, self._threads)
        self.name = f"cpu ({self._threads} thread{'s' * (self._threads > 1)})"

    def learn(self, schedule: Iterable[ScheduledBlock]) -> Iterator[LossSums]:
        return map_ahead(self._learn, schedule, self._threads)

    def assess(self, triples: Triples, rate: float) -> LossSums:
        return self._steps.frozen(triples, rate, self._bands(self._first_rate))

    def upload(self) -> None:
        self._steps.upload()

    def download(self) -> None:
        self._steps.download()

    def _learn(self, scheduled: ScheduledBlock) -> LossSums:
        noise = self._objective.noise * self._sharing
        triples = self._corpus.triples(scheduled.block, scheduled.epoch, noise=noise)
        held_out = self._corpus.is_held_out(triples.document)
        with self._copies.borrowed() as (hot_rows, at):
            how = Pass(*scheduled.rates, False, held_out, self._sharing, hot_rows, at)
            return self._steps.take(triples, how, self._bands(how.first_rate))

    def _bands(self, rate: float) -> PrepareSettings | None:
        """A high rate, with a wide window or many negatives, must fall before bands are safe."""
        objective, drawing = self._objective, self._corpus.sampler.settings
        suits = objective.noise and not objective.pooled and self._sharing > 1
        return drawing if suits and safe_repeats(rate, drawing) >= 2 else None


class CpuSteps:
    def __init__(self, objective: Objective, matrices: Matrices, stretch: int = 1) -> None:
        """With bags, they are summed and written back every `stretch` triples."""
        self._objective, self._matrices, self._stretch = objective, matrices, stretch
        self._longest_path = objective.paths.longest
        self._largest_bag = int(np.diff(matrices.bags.offsets).max()) if matrices.bags else 0
        self._shared: FixedRows | None = None

    def upload(self) -> None:
        """Only the rows that bags share are trained in a copy."""
        matrices = self._matrices
        if matrices.bags is not None:
            words = len(matrices.bags.offsets) - 1
            self._shared = FixedRows.zeros(matrices.layout, words, len(matrices.inputs))
            self._shared.copy_from(matrices.inputs)

    def download(self) -> None:
        if self._shared:
            self._shared.copy_to(self._matrices.inputs)

    def take(self, triples: Triples, how: Pass, bands: PrepareSettings | None = None) -> LossSums:
        """To learn the triples in bands, give the settings that drew them."""
        matrices, layout, size = self._matrices, self._matrices.layout, len(triples.center)
        block: ArrangedBlock
        if bands:
            block = Bands.of(triples, how, bands)
            sources = Ragged(read_only(np.arange(size + 1, dtype=np.int32)), triples.center)
        else:
            block = ByTriple.of(layout, self._objective, triples, self._longest_path)
            sources = triples.context
        arguments = matrices.padded, block.scratch(layout), block, how
        if matrices.bags is None:
            loss, predictions = train_block(*arguments, sources.values)
        else:
            assert self._shared
            summed = Summed.of(layout, sources, self._stretch, self._largest_bag)
            loss, predictions = train_bags(*arguments, sources, matrices.bags, self._shared, summed)
        return LossSums(loss, round(predictions), size, blocks=1)

    def frozen(
        self, triples: Triples, rate: float, bands: PrepareSettings | None = None
    ) -> LossSums:
        """Only documents' rows change."""
        return self.take(
            triples, Pass(rate, rate, True, np.zeros(len(triples.center), bool)), bands
        )
