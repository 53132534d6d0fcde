"""The whole pipeline: records in, a dataset folder out. `stages.py` says how stages are chained."""

from typing import TYPE_CHECKING, Unpack

import apache_beam as beam

from gramloom.pipelines.blocks import Blocks
from gramloom.pipelines.context import Context
from gramloom.pipelines.encode import WriteSequences
from gramloom.pipelines.events.baskets import TextsAsBaskets
from gramloom.pipelines.events.partitions import PlanSort
from gramloom.pipelines.events.sort import GroupEvents
from gramloom.pipelines.events.store import StoreEvents
from gramloom.pipelines.manifest import write_manifest
from gramloom.pipelines.ngrams.count import CountNgrams
from gramloom.pipelines.ngrams.estimate import EstimateNgrams, EstimateUnigrams
from gramloom.pipelines.ngrams.shared import CountShared, StoreShared
from gramloom.pipelines.phrases import CountPhraseWords, FindPhrases, JoinPhrases
from gramloom.pipelines.read import BatchTexts, reader_of
from gramloom.pipelines.running.restart import CheckKeptWork, Claimed, claim_output
from gramloom.pipelines.stages import Outcome, RunStage, Stage
from gramloom.pipelines.tokenize import StoreBlocks
from gramloom.pipelines.unique_ids import CheckIds
from gramloom.pipelines.vocabulary import BuildVocabulary
from gramloom.schemas.errors import SettingsError, system_errors
from gramloom.schemas.settings import PrepareSettings
from gramloom.schemas.signatures import takes
from gramloom.storage.locations import Location, PathLike
from gramloom.storage.locks import locked

if TYPE_CHECKING:
    from gramloom.schemas.keywords import PrepareKeywords


def first_stage(context: Context) -> StoreBlocks | StoreEvents:
    return StoreEvents(context) if context.settings.item_field else StoreBlocks(context)


def stages_after(first: StoreBlocks | StoreEvents, context: Context) -> list[Stage[Outcome]]:
    """The stages in order. Each is given the ones whose results it reads."""
    stages: list[Stage[Outcome]] = []
    blocks: Stage[Blocks]
    if isinstance(first, StoreEvents):
        plan = PlanSort(context, first)
        blocks = GroupEvents(context, plan)
        stages += [plan, blocks]
    elif context.settings.baskets:
        blocks = TextsAsBaskets(context, first)
        stages.append(blocks)
    else:
        blocks = first
    for round_ in range(1, context.settings.phrases + 1):
        words = CountPhraseWords(context, blocks, round_)
        phrases = FindPhrases(context, words)
        blocks = JoinPhrases(context, phrases)
        stages += [words, phrases, blocks]

    vocabulary = BuildVocabulary(context, blocks)
    sequences = WriteSequences(context, vocabulary)
    stages += [vocabulary, sequences]
    if context.settings.id_field:
        stages.append(CheckIds(context, sequences))
    if context.settings.order == 1:
        return [*stages, EstimateUnigrams(context, vocabulary, None)]

    partitions = CountNgrams(context, sequences)
    counts = CountShared(context, partitions)
    shared = StoreShared(context, counts)
    unigrams = EstimateUnigrams(context, vocabulary, counts)
    return [
        *stages,
        partitions,
        counts,
        shared,
        unigrams,
        EstimateNgrams(context, shared, unigrams),
    ]


def build_dataset(batches: beam.PCollection, claimed: Claimed) -> beam.PCollection:
    context = claimed.context
    first = first_stage(context)
    stages = stages_after(first, context)

    ready = first.expand_batches(batches, claimed.tokenizer)
    if claimed.has_kept_work:
        ready |= RunStage(CheckKeptWork(context, tuple(stages)))
    for stage in stages:
        ready |= RunStage(stage)
    return ready | "Write manifest" >> write_manifest(claimed, first, stages)


class Prepare(beam.PTransform):  # type: ignore[misc]
    """Makes the dataset `out` from texts or events. The keywords are those of `gramloom.prepare`.

    Input, from a bounded `PCollection`: strings; lists of tokens; dicts, `beam.Row`s or named tuples
    with the text in `text_field` (`"text"` by default) and perhaps an id in `id_field`; Arrow batches
    or tables with such columns; or what `ReadCorpus` gives. With `group_field` and `item_field`,
    each such row is an event.

    Output: one `str`, the dataset's address, once the dataset is complete.

    `out` is checked and claimed when the transform is applied.
    """

    @takes(PrepareSettings)
    def __init__(self, out: PathLike, **settings: "Unpack[PrepareKeywords]") -> None:
        super().__init__()
        self._out, self._given = Location.of(out), settings
        # The rest are checked now. These two need a time field, which `ReadCorpus` may name.
        PrepareSettings.parse({**settings, "session_gap": None, "time_unit": "auto"})

    def expand(self, texts: beam.PCollection) -> beam.PCollection:
        if reader := reader_of(texts):
            settings = reader.added_to(self._given, self._out)
        else:
            settings = PrepareSettings.parse(self._given)
            if settings.item_field and not (settings.time_field or settings.baskets):
                raise SettingsError(
                    "a PCollection has no order, so its events need --time-field, or else --baskets"
                )
            texts |= BatchTexts(settings, settings.largest_split)
        with system_errors(), locked(self._out):
            corpus = reader.corpus.with_checksums() if reader else None
            claimed = claim_output(self._out, settings, corpus, texts.pipeline)
        if claimed is None:
            return texts.pipeline | "Up to date" >> beam.Create([str(self._out)])
        return build_dataset(texts, claimed)
