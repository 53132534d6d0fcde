"""The whole trainer: a dataset in, a model folder out."""

import logging
import math
from functools import partial

from gramloom.progress import Progress
from gramloom.schemas.errors import InputError
from gramloom.schemas.folders import Dataset, Model
from gramloom.schemas.manifest import Epoch, ModelManifest, by_table, recipe
from gramloom.schemas.output import Workspace, produce
from gramloom.schemas.settings import TrainSettings
from gramloom.schemas.storage import Location
from gramloom.trainer.corpus import TrainingCorpus
from gramloom.trainer.cpu.device import CpuDevice
from gramloom.trainer.schedule import lessons
from gramloom.trainer.vectors import diverged, initialize, write_embeddings

log = logging.getLogger(__name__)


def train(dataset: Dataset, out: Location, settings: TrainSettings) -> Model:
    wanted = recipe(settings, dataset=dataset.manifest.fingerprint())
    make = partial(_make, dataset, settings)
    return produce(out, ModelManifest, wanted, make, overwrite=settings.overwrite)


def _make(dataset: Dataset, settings: TrainSettings, space: Workspace) -> ModelManifest:
    corpus = TrainingCorpus(dataset)
    corpus.check(settings.epochs, settings.threads)
    device = CpuDevice(corpus, settings)
    log.info("training %s on %s", settings.model, device.name)
    initialize(device.inputs, settings.seed)
    epochs = [_epoch(corpus, device, settings, epoch) for epoch in range(settings.epochs)]
    if all(epoch.loss is None for epoch in epochs):
        raise InputError(
            f"no two kept words share a line in {dataset.location}, so there is nothing to learn; "
            "prepare it with --sample 0 or a lower --min-count"
        )
    return ModelManifest(
        settings=settings,
        tokenizer=dataset.manifest.tokenizer,
        dataset=dataset.manifest.fingerprint(),
        dataset_settings=dataset.manifest.settings,
        totals=dataset.manifest.totals,
        device=device.name,
        epochs=epochs,
        tables=by_table(write_embeddings(space.tables, corpus.vocabulary, device.inputs, settings)),
    )


def _epoch(corpus: TrainingCorpus, device: CpuDevice, settings: TrainSettings, epoch: int) -> Epoch:
    name, tokens = f"epoch {epoch + 1}/{settings.epochs}", corpus.dataset.manifest.totals.tokens
    loss, predictions, triples = 0.0, 0, 0
    with Progress(name, tokens, "tokens") as progress:
        for outcome in device.learn(lessons(corpus.blocks, epoch, settings)):
            if not math.isfinite(outcome.loss):
                raise diverged(settings)
            loss += outcome.loss
            predictions += outcome.predictions
            triples += outcome.triples
            progress.advance(tokens // len(corpus.blocks))
    mean, seconds = loss / predictions if predictions else None, progress.seconds
    log.info("%s: loss %.4f, %.1fM tokens/s", name, mean or 0, tokens / seconds / 1e6)
    return Epoch(loss=mean, triples=triples, stored=corpus.is_stored(epoch), seconds=seconds)
