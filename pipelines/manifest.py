"""The last step: gathering the stages' outcomes into the manifest, which makes the dataset exist."""

from collections.abc import Sequence
from functools import partial
from typing import TypeVar

import apache_beam as beam

from gramloom.pipelines.blocks import Blocks
from gramloom.pipelines.ngrams.estimate import EstimateUnigrams
from gramloom.pipelines.running.restart import Claimed
from gramloom.pipelines.stages import Outcome, Stage, step
from gramloom.pipelines.vocabulary import BuildVocabulary
from gramloom.reading.records import SOURCE
from gramloom.schemas.manifest import DatasetManifest, Dropped, InputFile, by_table
from gramloom.schemas.record import digest
from gramloom.storage.output import finish

S = TypeVar("S")


def write_manifest(
    claimed: Claimed, blocks: Stage[Blocks], stages: Sequence[Stage[Outcome]]
) -> beam.PTransform:
    return step(claimed.context, partial(_finish, claimed, blocks, stages), str)


def _finish(
    claimed: Claimed, blocks: Stage[Blocks], stages: Sequence[Stage[Outcome]], _: object
) -> list[str]:
    context, tokenizer = claimed.context, claimed.tokenizer
    vocabulary = _find(stages, BuildVocabulary).outcome()
    if vocabulary.ready_made:  # Queries must not be changed where the corpus was not.
        tokenizer = tokenizer.model_copy(update={"name": "whitespace", "split_sentences": False})
    manifest = DatasetManifest(
        settings=context.settings,
        tokenizer=tokenizer,
        inputs=claimed.inputs or [_as_input(blocks.outcome())],
        totals=vocabulary.totals,
        dropped=vocabulary.dropped + Dropped(hidden_files=claimed.hidden_files),
        sample=vocabulary.sample,
        discounts=_find(stages, EstimateUnigrams).outcome().discounts,
        tables=by_table(shard for stage in stages for shard in stage.outcome().shards),
    )
    return [str(finish(context.space, manifest).location)]


def _find(stages: Sequence[object], type_: type[S]) -> S:
    return next(stage for stage in stages if isinstance(stage, type_))


def _as_input(blocks: Blocks) -> InputFile:
    """A `PCollection` cannot be known before it is read, so no later run finds this up to date."""
    checksum = digest([block.origin.digest for block in blocks.blocks])
    return InputFile(path=SOURCE, size=0, modified_ns=None, checksum=checksum)
