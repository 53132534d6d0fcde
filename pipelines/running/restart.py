"""Claiming the output, and deciding how much of an earlier run's work can stand."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import apache_beam as beam

from gramloom.pipelines import scratch
from gramloom.pipelines.context import Context
from gramloom.pipelines.events.partitions import rounds_for_events
from gramloom.pipelines.exchange import MOST_ROUNDS, rounds_for
from gramloom.pipelines.running.options import carries_bulk, require_reach
from gramloom.pipelines.stages import MapStage, Outcome, Plan, Stage, stages_folder
from gramloom.reading.inputs import Corpus
from gramloom.reading.splits import split_size, text_size
from gramloom.reading.spool import Spool
from gramloom.schemas.errors import InputError, TransientError
from gramloom.schemas.manifest import DatasetManifest, InputFile, Shard, dataset_recipe
from gramloom.schemas.settings import PrepareSettings
from gramloom.schemas.tokenizer import TokenizerSpec
from gramloom.storage.folders import Folder
from gramloom.storage.locations import Location
from gramloom.storage.output import begin
from gramloom.storage.shards import check_shard
from gramloom.text.user_dictionary import tokenizer_spec

log = logging.getLogger(__name__)

_FILES_PER_TASK = 8


class Claimed(NamedTuple):
    """An output that this run may write to, and what its manifest will say of the input."""

    context: Context
    tokenizer: TokenizerSpec
    inputs: list[InputFile]
    hidden_files: int
    has_kept_work: bool


def claim_output(
    out: Location,
    settings: PrepareSettings,
    corpus: Corpus | None,
    pipeline: beam.Pipeline,
    *,
    in_driver: bool = False,
) -> Claimed | None:
    """None if `out` is already up to date. There is no `corpus` if texts do not come from files."""
    sources = corpus.sources if corpus else []
    folder = Location.of(settings.scratch) if settings.scratch else None
    files = [] if isinstance(corpus, Spool) else [source.location for source in sources]
    require_reach(pipeline, [out, folder or out, *files])
    tokenizer = tokenizer_spec(settings)
    inputs = corpus.fingerprints() if corpus else []
    recipe = dataset_recipe(settings, inputs, tokenizer)
    space = begin(out, DatasetManifest, recipe, overwrite=settings.overwrite, scratch=folder)
    if isinstance(space, Folder):
        return None

    size, rounds = settings.split_size or settings.largest_split, MOST_ROUNDS
    if corpus:
        size = split_size(sources, settings)
        rounds = rounds_for(math.floor(sum(map(text_size, sources)) / size), size)
        if settings.item_field:
            rounds = max(rounds, rounds_for_events(sum(map(text_size, sources)), settings))
    inline = (
        carries_bulk(pipeline) if settings.exchange == "auto" else settings.exchange == "inline"
    )
    context = Context(space.probes[0].name, settings, space, size, rounds, inline, in_driver)
    hidden_files = corpus.hidden_files if corpus else 0
    return Claimed(context, tokenizer, inputs, hidden_files, stages_folder(context).exists())


class _Check(NamedTuple):
    stage: int
    files: Sequence[Shard | str]


@dataclass(frozen=True)
class CheckKeptWork(MapStage[_Check, int | None, Outcome]):
    """Reads every file of the finished stages. The first with a fault and all after it are redone.

    Nothing that a stage stores is deleted before the dataset is complete, so any stage can be redone.
    """

    stages: tuple[Stage[Outcome], ...]
    title = "check kept work"

    @property
    def folder(self) -> Location:
        return self.context.scratch / f"checked-{self.context.run_id}"

    def plan(self) -> Plan[_Check]:
        checks = []
        for number, outcome in enumerate(self._kept_outcomes()):
            files: list[Shard | str] = [*outcome.shards, *outcome.scratch_files]
            starts = range(0, len(files), _FILES_PER_TASK)
            checks += [_Check(number, files[start : start + _FILES_PER_TASK]) for start in starts]
        return Plan(checks, len(checks))

    def work(self, item: _Check) -> int | None:
        """The stage's number, if a file of it is missing or damaged."""
        stage = self.stages[item.stage]
        self.advance()
        try:
            for file in item.files:
                if isinstance(file, Shard):
                    check_shard(self.context.tables, file)
                else:
                    scratch.load(stage.folder / file)
        except (InputError, TransientError) as error:
            log.warning("%s will be done again: %s", stage.name, str(error).partition(";")[0])
            return item.stage
        return None

    def conclude(self, results: list[int | None]) -> Outcome:
        damaged = [number for number in results if number is not None]
        for stage in self.stages[min([len(self._kept_outcomes()), *damaged]) :]:
            stage.outcome_file.delete()
        return Outcome()

    def _kept_outcomes(self) -> list[Outcome]:
        outcomes = []
        for stage in self.stages:
            try:
                outcomes.append(stage.outcome())
            except TransientError:  # It never finished, or its outcome is damaged.
                break
        return outcomes
