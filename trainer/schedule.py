"""Which block is learnt when, and at what rate."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import NamedTuple

import numpy as np

from gramloom.schemas.settings import TrainSettings
from gramloom.trainer.corpus import Block

_LAST_RATE = 1e-4  # As a share of the first; word2vec's floor.


class ScheduledBlock(NamedTuple):
    """One block in one epoch, with the rate at its start and at its end."""

    epoch: int
    block: Block
    rates: tuple[float, float]

    def generator_seed(self, seed: int) -> int:
        """For random choices that must come out the same when a run is resumed."""
        return int(np.random.SeedSequence([seed, self.epoch, *self.block]).generate_state(1)[0])


@dataclass(frozen=True)
class LossSums:
    """Sums over some blocks."""

    loss: float = 0.0
    predictions: int = 0
    triples: int = 0
    blocks: int = 0

    def __add__(self, other: "LossSums") -> "LossSums":
        return LossSums(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def mean_loss(self) -> float | None:
        return self.loss / self.predictions if self.predictions else None


def rate_at(done: float, settings: TrainSettings) -> float:
    """The learning rate after `done` epochs."""
    return settings.learning_rate * (1 - done / settings.epoch_count * (1 - _LAST_RATE))


def shuffled(blocks: Sequence[Block], epoch: int, seed: int) -> list[Block]:
    """Corpora arrive sorted by source or date, so each epoch takes the blocks in a new order."""
    return [blocks[at] for at in np.random.default_rng([seed, 1, epoch]).permutation(len(blocks))]


def epoch_schedule(
    blocks: Sequence[Block], epoch: int, settings: TrainSettings
) -> list[ScheduledBlock]:
    rates = [rate_at(epoch + done / len(blocks), settings) for done in range(len(blocks) + 1)]
    return [
        ScheduledBlock(epoch, block, (rates[done], rates[done + 1]))
        for done, block in enumerate(shuffled(blocks, epoch, settings.seed))
    ]
