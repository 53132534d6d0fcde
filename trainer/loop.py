"""The training loop, for every model and device."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from gramloom.arrays import Array
from gramloom.progress import Progress
from gramloom.schemas.errors import SettingsError
from gramloom.schemas.manifest import Epoch, Shard
from gramloom.schemas.settings import TrainSettings, usual_rate
from gramloom.storage.locations import Location
from gramloom.trainer.checkpoint import Checkpoints, Position
from gramloom.trainer.corpus import TrainingCorpus
from gramloom.trainer.schedule import LossSums, ScheduledBlock, epoch_schedule

log = logging.getLogger(__name__)

_HOPELESS = (
    10  # A loss this many times an untrained model's has diverged, though it may stay finite.
)


class Learner(Protocol):
    """A model in training."""

    device_name: str
    empty_documents: int

    def learn(self, schedule: Iterable[ScheduledBlock]) -> Iterator[LossSums]: ...

    def held_out_loss(self, epoch: int) -> float | None: ...

    def uses_stored_triples(self, epoch: int) -> bool: ...

    def state(self) -> Sequence[Array]:
        """Every matrix that training changes, up to date, in main memory."""

    def start(self) -> None:
        """Called once `state` holds what training starts from."""

    def write(self, root: Location) -> list[Shard]: ...


def fit(
    learner: Learner, corpus: TrainingCorpus, settings: TrainSettings, checkpoints: Checkpoints
) -> list[Epoch]:
    at = checkpoints.restore(learner.state())
    learner.start()
    log.info("training %s on %s", settings.model, learner.device_name)
    tokens = corpus.dataset.manifest.totals.tokens
    per_block = tokens // len(corpus.blocks)
    # In nats, a guess costs no more than this under any loss.
    untrained = max((1 + corpus.sampler.settings.negatives) * math.log(2), math.log(corpus.rows))
    with checkpoints.catching_signals():
        for epoch in range(len(at.epochs), settings.epoch_count):
            name = f"epoch {epoch + 1}/{settings.epoch_count}"
            plan = epoch_schedule(corpus.blocks, epoch, settings)
            done = at.partial
            with Progress(name, per_block * (len(plan) - done.blocks), "tokens") as progress:
                while done.blocks < len(plan):
                    for outcome in learner.learn(_until_due(plan[done.blocks :], checkpoints)):
                        done += outcome
                        if not done.loss <= _HOPELESS * untrained * done.predictions:
                            checkpoints.file.delete()
                            raise diverged(settings)
                        progress.advance(per_block * outcome.blocks)
                    seconds = at.seconds + progress.seconds
                    if checkpoints.due:
                        position = Position(epochs=at.epochs, partial=done, seconds=seconds)
                        checkpoints.save(position, learner.state())
            report = Epoch(
                loss=done.mean_loss,
                held_out_loss=learner.held_out_loss(epoch),
                triples=done.triples,
                stored=learner.uses_stored_triples(epoch),
                seconds=at.seconds + progress.seconds,
            )
            log.info(
                "%s: %s, %.2fM tokens/s",
                name,
                report.losses(settings),
                tokens / report.seconds / 1e6,
            )
            at = Position(epochs=(*at.epochs, report))
    return list(at.epochs)


def diverged(settings: TrainSettings) -> SettingsError:
    return SettingsError(
        f"training diverged: the weights grew without bound at --learning-rate "
        f"{settings.learning_rate:g}; lower it (the default is "
        f"{usual_rate(settings.model, settings.loss):g})"
    )


def _until_due(
    plan: Sequence[ScheduledBlock], checkpoints: Checkpoints
) -> Iterator[ScheduledBlock]:
    for scheduled in plan:
        yield scheduled
        if checkpoints.due:
            return
