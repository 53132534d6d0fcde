"""A job's first two stages: preparing a run's dataset, and training its model."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from gramloom.api import build
from gramloom.arrays import contiguous
from gramloom.items.catalog import Catalog
from gramloom.publish.job_file import JobFile, expand
from gramloom.publish.releases import Releases
from gramloom.publish.runs import RunFolder
from gramloom.publish.window import DatedInputs, days_of
from gramloom.schemas.errors import InputError, SettingsError
from gramloom.schemas.settings import PrepareSettings, Settings, TrainSettings
from gramloom.schemas.tables import EMBEDDINGS, FIRST_WORD, VOCABULARY
from gramloom.storage.folders import Dataset, Model, open_dataset, open_model
from gramloom.storage.locations import Location
from gramloom.storage.verification import verify_folder

log = logging.getLogger(__name__)

_SCRATCH_PART = re.compile(r"gramloom-[0-9a-f]{16}")


def prepare(
    job: JobFile, job_file: Location, releases: Releases, run: RunFolder, overwrite: bool
) -> None:
    def resolve(path: str) -> str:
        return job.path(path.replace("{run_id}", run.run_id))

    inputs = [resolve(each) for each in job.top.inputs if each not in job.top.dated_inputs]
    given = _given(job.prepare)
    paths = ("user_dict", "abbreviations", "scratch")
    given |= {name: job.path(given[name]) for name in paths if given.get(name)}
    if job.prepare.tokenizer_file:
        given["tokenizer"] = job.path(job.prepare.tokenizer_file)
    settings = PrepareSettings.parse(given | {"overwrite": overwrite})
    options = [expand(each.replace("{run_id}", run.run_id)) for each in job.top.beam_options]

    outputs = [run.dataset, *releases.own_paths()]
    days = days_of(job.top, run.run_id)
    dated = DatedInputs.find(job.top.dated_inputs, days, resolve, outputs)
    inputs += dated.paths

    named = [f"{Location.of(each)}/" for each in inputs]
    others = [job_file, releases.root, *_side_files(job, settings)]
    # What `inputs` names, or reaches into, is wanted even so: `out = "."` may hold the corpus.
    others = [path for path in others if not any(n.startswith(f"{path}/") for n in named)]
    # Events without a time are as recent as their place in the input says.
    by_day = dated.oldest_first() if settings.events else []
    dataset = build.prepare_into(inputs, [*outputs, *others], settings, options, by_day)
    if days:
        dated.window(dataset.manifest.inputs, settings).write(run.window_file)
    else:
        run.window_file.delete()


def check_items(job: JobFile) -> None:
    """A wrong path or column is better found before the log is prepared."""
    Catalog.check(TrainSettings.parse(_training(job)), job.prepare)


def train(
    job: JobFile,
    run: RunFolder,
    baseline: Callable[[], tuple[str, Model] | None],
    overwrite: bool,
) -> None:
    dataset, trained = open_dataset(run.dataset), run.is_trained()
    # The run that a finished model started from may no longer be the latest: no reason to redo it.
    # But --overwrite may follow a mended table of items, which only the trainer can tell.
    may_stand = trained and not (overwrite and job.train.items)
    if may_stand and _is_up_to_date(run, dataset, job.train, thorough=overwrite):
        return
    start = None
    if job.top.warm_start and job.train.model != "nnlm" and (found := baseline()):
        earlier, start = found
        if start.manifest.settings.dim != job.train.dim or not _share_a_word(start, dataset):
            log.warning("run %s has another dimension or other words, so this starts cold", earlier)
            start = None
    decided = {"warm_start": start, "overwrite": overwrite or not trained}
    build.train(dataset, run.model, **_training(job) | decided)


def _training(job: JobFile) -> dict[str, Any]:
    given = _given(job.train)
    if job.train.items:
        given["items"] = job.path(job.train.items)
    return given


def _is_up_to_date(run: RunFolder, dataset: Dataset, settings: Settings, thorough: bool) -> bool:
    model = open_model(run.model)
    if thorough:
        try:
            verify_folder(model)
        except InputError:
            return False
    same_dataset = model.manifest.dataset == dataset.manifest.fingerprint()
    return same_dataset and model.manifest.was_made_with(settings)


def _share_a_word(model: Model, dataset: Dataset) -> bool:
    """If not, a warm start would fail, and the gates would never get to say what is wrong."""
    known = contiguous(model.read(EMBEDDINGS, ["token"])["token"])
    trained = dataset.head(VOCABULARY, FIRST_WORD + dataset.manifest.totals.trained_words)
    return bool(pc.any(pc.is_in(trained["token"], known)).as_py())


def _given(settings: Settings) -> dict[str, Any]:
    return {name: getattr(settings, name) for name in settings.model_fields_set}


def _side_files(job: JobFile, settings: PrepareSettings) -> Iterator[Location]:
    """What the job reads or writes besides its corpus and `out`. It may lie in an input folder."""
    lists = (settings.user_dict, settings.abbreviations, settings.tokenizer_file)
    yield from (Location.of(file) for file in lists if file)
    if settings.scratch:  # The folder itself may hold the corpus, and other runs' work.
        scratch = Location.of(settings.scratch)
        yield from (
            scratch.at(entry.path)
            for entry in scratch.entries()
            if _SCRATCH_PART.fullmatch(entry.base_name)
        )
    # A `${NAME}` that only later stages need may be unset on this host, which is no error.
    for file in filter(None, (*job.gates.evaluation_files, job.train.items)):
        with suppress(SettingsError):
            yield Location.of(job.path(file))
    for target in job.warehouses:
        with suppress(SettingsError):
            scheme, _, file = job.url(target).partition(":///")
            if scheme == "duckdb":
                yield from (Location.of(file + suffix) for suffix in ("", ".wal", ".tmp"))
    for stream in ("/dev/fd/1", "/dev/fd/2"):  # Where the summary and the log are redirected.
        if Path(stream).is_file():
            yield Location.of(stream)
