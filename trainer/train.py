"""The whole trainer: a dataset in, a model folder out."""

from functools import partial

from gramloom.schemas.errors import InputError
from gramloom.schemas.manifest import ModelManifest, Shard, by_table, model_recipe
from gramloom.schemas.settings import TrainSettings
from gramloom.schemas.tables import PHRASES
from gramloom.storage.claims import settings_to_resume
from gramloom.storage.folders import Dataset, Model
from gramloom.storage.locations import Location
from gramloom.storage.output import Workspace, produce
from gramloom.storage.shards import check_shard
from gramloom.trainer.checkpoint import Checkpoints
from gramloom.trainer.corpus import TrainingCorpus
from gramloom.trainer.devices import choose_device_type
from gramloom.trainer.embedding import EmbeddingLearner
from gramloom.trainer.epochs import with_epochs_chosen
from gramloom.trainer.loop import Learner, fit
from gramloom.trainer.warm_start import Start, identity_of, open_start


def train(dataset: Dataset, out: Location, settings: TrainSettings) -> Model:
    previous = open_start(settings)
    start = identity_of(previous)
    settings = settings_to_resume(out, settings, model_recipe(settings, dataset.manifest, start))
    wanted = model_recipe(settings, dataset.manifest, start)
    make = partial(_make, dataset, previous, settings)
    return produce(out, ModelManifest, wanted, make, overwrite=settings.overwrite)


def _make(
    dataset: Dataset, previous: Start | None, asked: TrainSettings, space: Workspace
) -> ModelManifest:
    settings = with_epochs_chosen(asked, dataset.manifest)
    device_type, corpus = choose_device_type(settings), TrainingCorpus(dataset)
    learner = _learner(device_type, corpus, settings, previous)
    stored = [learner.uses_stored_triples(epoch) for epoch in range(settings.epoch_count)]
    corpus.check(sum(stored), not all(stored) or settings.model.startswith("pv"), settings.threads)
    checkpoints = Checkpoints(space.checkpoint, settings.checkpoint_every)
    epochs = fit(learner, corpus, settings, checkpoints)
    if all(epoch.loss is None for epoch in epochs):
        raise InputError(
            f"no two kept words share a line in {dataset.location}, so there is nothing to learn; "
            "prepare it with --sample 0 or a lower --min-count"
        )
    shards = [*learner.write(space.tables), *_copy_phrases(dataset, space.tables)]
    return ModelManifest(
        settings=asked,
        tokenizer=dataset.manifest.tokenizer,
        dataset=dataset.manifest.fingerprint(),
        dataset_settings=dataset.manifest.settings_values,
        totals=dataset.manifest.totals,
        dropped=dataset.manifest.dropped,
        discounts=dataset.manifest.discounts,
        sample=dataset.manifest.sample,
        warm_start=start.fingerprint() if (start := identity_of(previous)) else None,
        device=learner.device_name,
        epochs=epochs,
        tables=by_table(shards),
        empty_documents=learner.empty_documents,
    )


def _copy_phrases(dataset: Dataset, root: Location) -> list[Shard]:
    """They are part of the tokenizer, and a model must answer queries without its dataset."""
    for shard in dataset.shards(PHRASES):
        (root / shard.path).write(check_shard(dataset.location, shard))
    return dataset.shards(PHRASES)


def _learner(
    device_type: str, corpus: TrainingCorpus, settings: TrainSettings, previous: Start | None
) -> Learner:
    if settings.model != "nnlm":
        return EmbeddingLearner(device_type, corpus, settings, previous)
    from gramloom.trainer.neural.nnlm import NnlmLearner

    return NnlmLearner(device_type, corpus, settings)
