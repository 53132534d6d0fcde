"""The whole trainer: a dataset in, a model folder out."""

from functools import partial
from typing import NamedTuple

from gramloom.allocator import keeping_freed_memory
from gramloom.items.catalog import Catalog
from gramloom.schemas.errors import InputError, SettingsError
from gramloom.schemas.manifest import ModelManifest, Recipe, Shard, by_table, model_recipe
from gramloom.schemas.settings import TrainSettings
from gramloom.schemas.tables import EMBEDDINGS, PHRASES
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
from gramloom.trainer.events import EventTraining, with_event_epochs
from gramloom.trainer.loop import Learner, fit
from gramloom.trainer.warm_start import Start, identity_of, open_start


class Sources(NamedTuple):
    """All that a model is made from, besides its settings."""

    dataset: Dataset
    previous: Start | None
    catalog: Catalog | None

    @classmethod
    def open(cls, dataset: Dataset, settings: TrainSettings) -> "Sources":
        catalog = Catalog.of(settings, dataset.manifest.settings)
        return cls(dataset, open_start(settings), catalog)

    def recipe(self, settings: TrainSettings) -> Recipe:
        start = identity_of(self.previous)
        return model_recipe(settings, self.dataset.manifest, start, self.catalog)


def train(dataset: Dataset, out: Location, settings: TrainSettings) -> Model:
    if settings.model == "nnlm" and (dataset.manifest.settings.events or settings.items):
        raise SettingsError(
            "--model nnlm is a language model, so it takes no events and no --items"
        )
    sources = Sources.open(dataset, settings)
    settings = settings_to_resume(out, settings, sources.recipe(settings))
    make = partial(_make, sources, settings)
    return produce(out, ModelManifest, sources.recipe(settings), make, overwrite=settings.overwrite)


@keeping_freed_memory()
def _make(sources: Sources, asked: TrainSettings, space: Workspace) -> ModelManifest:
    dataset, previous, catalog = sources
    settings = with_epochs_chosen(with_event_epochs(asked, dataset.manifest), dataset.manifest)
    device_type, corpus = choose_device_type(settings), TrainingCorpus(dataset)
    if catalog:
        catalog.check_against(corpus.trained_words["token"])
    events = EventTraining(corpus, settings) if dataset.manifest.settings.events else None
    learner = _learner(device_type, corpus, settings, sources, events.earlier if events else None)
    stored = [learner.uses_stored_triples(epoch) for epoch in range(settings.epoch_count)]
    corpus.check(sum(stored), not all(stored) or settings.model.startswith("pv"), settings.threads)
    checkpoints = Checkpoints(space.checkpoint, settings.checkpoint_every)
    if events:
        assert isinstance(learner, EmbeddingLearner)
        epochs = events.fit(learner, checkpoints)
    else:
        epochs = fit(learner, corpus, settings, checkpoints)
    if all(epoch.loss is None for epoch in epochs):
        raise _nothing_to_learn(dataset)
    shards = [*learner.write(space.tables), *_copy_phrases(dataset, space.tables)]
    if events:
        items = sum(shard.rows for shard in shards if shard.table == EMBEDDINGS.name)
        shards += events.write(space.tables, items)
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
        items=catalog.fingerprint() if catalog else None,
        evidence=events.evidence if events else None,
    )


def _nothing_to_learn(dataset: Dataset) -> InputError:
    if dataset.manifest.settings.events:
        return InputError(
            f"no two kept items share a group in {dataset.location}, so there is nothing to "
            "learn; check --group-field, --session-gap and --min-count"
        )
    return InputError(
        f"no two kept words share a line in {dataset.location}, so there is nothing to learn; "
        "prepare it with --sample 0 or a lower --min-count"
    )


def _copy_phrases(dataset: Dataset, root: Location) -> list[Shard]:
    """They are part of the tokenizer, and a model must answer queries without its dataset."""
    for shard in dataset.shards(PHRASES):
        (root / shard.path).write(check_shard(dataset.location, shard))
    return dataset.shards(PHRASES)


def _learner(
    device_type: str,
    corpus: TrainingCorpus,
    settings: TrainSettings,
    sources: Sources,
    part: TrainingCorpus | None,
) -> Learner:
    if settings.model != "nnlm":
        return EmbeddingLearner(
            device_type, corpus, settings, sources.previous, sources.catalog, part
        )
    from gramloom.trainer.neural.nnlm import NnlmLearner

    return NnlmLearner(device_type, corpus, settings)
