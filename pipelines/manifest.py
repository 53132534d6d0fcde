"""The last step: gathering the stages' outcomes into the manifest, which makes the dataset exist."""

from collections.abc import Sequence
from functools import partial
from typing import TypeVar

import apache_beam as beam

from gramloom.pipelines.batches import StoredBatches
from gramloom.pipelines.events.sort import GroupEvents
from gramloom.pipelines.ngrams.estimate import EstimateUnigrams
from gramloom.pipelines.running.restart import Claimed
from gramloom.pipelines.stages import Outcome, Stage, step
from gramloom.pipelines.tokenize import VERBATIM
from gramloom.pipelines.vocabulary import BuildVocabulary
from gramloom.reading.records import SOURCE
from gramloom.schemas.manifest import DatasetManifest, Dropped, InputFile, by_table
from gramloom.schemas.record import digest
from gramloom.storage.output import finish

S = TypeVar("S")


def write_manifest(
    claimed: Claimed, first: Stage[StoredBatches], stages: Sequence[Stage[Outcome]]
) -> beam.PTransform:
    return step(claimed.context, partial(_finish, claimed, first, stages), str)


def _finish(
    claimed: Claimed, first: Stage[StoredBatches], stages: Sequence[Stage[Outcome]], _: object
) -> list[str]:
    context, tokenizer = claimed.context, claimed.tokenizer
    vocabulary = _find(stages, BuildVocabulary).outcome()
    if vocabulary.ready_made:  # Queries must not be changed where the corpus was not.
        tokenizer = VERBATIM if context.settings.baskets else tokenizer.for_ready_made_tokens()
    dropped, events = vocabulary.dropped + Dropped(hidden_files=claimed.hidden_files), None
    if context.settings.item_field:
        grouped = _find(stages, GroupEvents).outcome()
        dropped, events = dropped + grouped.dropped, grouped.totals
    manifest = DatasetManifest(
        settings=context.settings,
        tokenizer=tokenizer,
        inputs=claimed.inputs or [_as_input(first.outcome())],
        totals=vocabulary.totals,
        dropped=dropped,
        events=events,
        sample=vocabulary.sample,
        discounts=_find(stages, EstimateUnigrams).outcome().discounts,
        tables=by_table(shard for stage in stages for shard in stage.outcome().shards),
    )
    return [str(finish(context.space, manifest).location)]


def _find(stages: Sequence[object], type_: type[S]) -> S:
    return next(stage for stage in stages if isinstance(stage, type_))


def _as_input(batches: StoredBatches) -> InputFile:
    """A `PCollection` cannot be known before it is read, so no later run finds this up to date."""
    checksum = digest([block.origin.digest for block in batches.blocks])
    return InputFile(path=SOURCE, size=0, modified_ns=None, checksum=checksum)
