"""Which block is learnt when, and at what rate."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gramloom.schemas.settings import TrainSettings
from gramloom.trainer.corpus import Block

_LAST_RATE = 1e-4  # As a share of the first; word2vec's floor.


class Lesson(NamedTuple):
    """One block in one epoch, with the rate at its start and at its end."""

    epoch: int
    block: Block
    rates: tuple[float, float]


class Outcome(NamedTuple):
    loss: float
    predictions: int
    triples: int


def lessons(blocks: Sequence[Block], epoch: int, settings: TrainSettings) -> list[Lesson]:
    """Corpora arrive sorted by source or date, so each epoch takes the blocks in a new order."""
    order = np.random.default_rng([settings.seed, 1, epoch]).permutation(len(blocks))
    done = (epoch + np.linspace(0, 1, len(blocks) + 1)) / settings.epochs
    rates = (settings.learning_rate * (1 - done * (1 - _LAST_RATE))).tolist()
    return [
        Lesson(epoch, blocks[block], (rates[place], rates[place + 1]))
        for place, block in enumerate(order)
    ]
