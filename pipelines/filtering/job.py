"""`gramloom filter`: files in, a filtered corpus out. `stages.py` says how stages are chained.

    score every record -> find the cutoff -> read the input again and write -> manifest

Records never go through a shuffle, nor to scratch storage: only their scores do.
"""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import cast

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions

from gramloom.pipelines.context import Context, reconcile
from gramloom.pipelines.filtering.choosing import Choose, share_of
from gramloom.pipelines.filtering.judge import Judge
from gramloom.pipelines.filtering.keeping import KeepRecords
from gramloom.pipelines.filtering.models import ModelAddress, open_models
from gramloom.pipelines.filtering.scoring import Input, ScoreRecords
from gramloom.pipelines.running.options import kind_of, require_reach
from gramloom.pipelines.running.overhead import Keys
from gramloom.pipelines.running.restart import CheckKeptWork
from gramloom.pipelines.running.submit import clearing_up, job_for, run_job
from gramloom.pipelines.stages import RunStage, stages_folder, step
from gramloom.reading.inputs import Corpus
from gramloom.reading.splits import plan_splits, split_size
from gramloom.schemas.filtering import DIFFERENCE, PERPLEXITY, RECORDS, FilterReport, Reason
from gramloom.schemas.manifest import CorpusManifest, Recipe, by_table
from gramloom.schemas.recorded import Recorded
from gramloom.schemas.settings import PrepareSettings
from gramloom.schemas.settings.filtering import ChoiceSettings, FilterSettings, RankSettings
from gramloom.storage.folders import Folder, open_folders
from gramloom.storage.locations import Location, PathLike
from gramloom.storage.output import Workspace, begin, finish

log = logging.getLogger(__name__)


def filter_corpus(
    model: PathLike,
    corpus: Corpus,
    out: Location,
    settings: FilterSettings,
    beam_options: Sequence[str],
) -> Folder[CorpusManifest]:
    choice = settings.only(ChoiceSettings)
    scratch = Location.of(settings.scratch) if settings.scratch else None
    with job_for(out, beam_options, settings.workers) as pipeline, ExitStack() as cleanup:
        models = open_models(model, settings)
        needed = [source.location for source in corpus.sources]
        for address in models:
            cleanup.callback(address.close)
            needed += address.locations()
        require_reach(pipeline, [out, scratch or out, *needed])
        recipe = Recipe(Recorded.of(choice), _fingerprints(models), corpus.fingerprints())
        space = begin(out, CorpusManifest, recipe, overwrite=settings.overwrite, scratch=scratch)
        if isinstance(space, Folder):
            return space
        with clearing_up(space):
            context = _context(pipeline, space, split_size(corpus.sources, choice))
            workers = pipeline.options.view_as(DirectOptions).direct_num_workers
            splits = plan_splits(corpus.sources, choice)
            breaks = models[0].open().tokenizer.breaks
            input_ = Input(splits, choice, breaks, workers if context.in_driver else 1)
            judge = Judge(
                models, choice.only(RankSettings), choice.min_order_gain if choice.keep else 0
            )
            scoring = ScoreRecords(context, input_, judge)
            _build(pipeline, scoring, recipe, corpus.hidden_files)
            run_job(pipeline, context)
        filtered = cast(Folder[CorpusManifest], open_folders(out)[0])
    _warn_of_a_shortfall(filtered.manifest.report, choice)
    return filtered


def _build(pipeline: beam.Pipeline, scoring: ScoreRecords, recipe: Recipe, hidden: int) -> None:
    context = scoring.context
    choosing = Choose(context, scoring)
    keeping = KeepRecords(context, scoring, choosing)
    stages = (scoring, choosing, keeping)

    ready = pipeline | "Start" >> Keys(1)
    if stages_folder(context).exists():
        ready |= RunStage(CheckKeptWork(context, stages))
    for stage in stages:
        ready |= RunStage(stage)
    ready | "Write manifest" >> step(context, _Finish(keeping, recipe, hidden), str)


@dataclass(frozen=True)
class _Finish:
    """Gathers the stages' outcomes into the manifest, which makes the corpus exist."""

    keeping: KeepRecords
    recipe: Recipe
    hidden_files: int

    def __call__(self, _: object) -> list[str]:
        scoring, settings = self.keeping.scoring, self.keeping.scoring.input.settings
        scored, kept = scoring.outcome(), self.keeping.outcome()
        choice = self.keeping.choosing.outcome()
        records, models = sum(choice.reasons), scoring.judge.models
        report = FilterReport(
            records=records,
            kept=records if settings.only_annotates else choice.reasons[Reason.NONE],
            reasons={reason.name.lower(): choice.reasons[reason] for reason in Reason if reason},
            bad_records=sum(block.bad_records for block in scored.blocks),
            hidden_files=self.hidden_files,
            renamed=kept.renamed + sum(block.written.renamed for block in scored.blocks),
            ranked_by=DIFFERENCE if len(models) > 1 else PERPLEXITY,
            cutoff=choice.last_kept,
            spread=choice.spread,
            samples=choice.samples,
        )
        manifest = CorpusManifest(
            settings=settings,
            tokenizer=models[0].open().tokenizer.spec,
            models=self.recipe.sources,
            inputs=self.recipe.inputs,
            report=report,
            tables=by_table([*scored.shards, *kept.shards]),
        )
        reconcile("records written", report.kept, manifest.rows(RECORDS))
        return [str(finish(scoring.context.space, manifest).location)]


def _fingerprints(models: Sequence[ModelAddress]) -> dict[str, str | None]:
    first, *general = (model.fingerprint for model in models)
    return {"model": first, "general_model": general[0] if general else None}


def _context(pipeline: beam.Pipeline, space: Workspace, size: int) -> Context:
    """No stage of this job reads the settings of a dataset, or shuffles bulk data."""
    return Context(
        run_id=space.probes[0].name,
        settings=PrepareSettings(),
        space=space,
        split_size=size,
        shuffle_rounds=0,
        inline_exchange=False,
        in_driver=kind_of(pipeline.runner) == "local",
    )


def _warn_of_a_shortfall(report: FilterReport, settings: ChoiceSettings) -> None:
    if not report.kept:
        log.warning("no record was kept")
    elif settings.keep and report.kept < (wanted := share_of(settings.keep, report.records)):
        log.warning(
            "%s records were wanted, but only %s qualify", f"{wanted:,}", f"{report.kept:,}"
        )
