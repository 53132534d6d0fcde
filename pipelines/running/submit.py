"""`prepare` and `filter` are each one Beam job, which the driver follows to its end or cancels."""

import logging
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

import apache_beam as beam
from apache_beam.options.pipeline_options import TestOptions

from gramloom.pipelines.context import Context
from gramloom.pipelines.prepare import build_dataset, first_stage
from gramloom.pipelines.read import CorpusReader, ReadCorpus
from gramloom.pipelines.running import flink, root_logger_left_alone
from gramloom.pipelines.running.failures import job_failure, submitting
from gramloom.pipelines.running.local import running_locally
from gramloom.pipelines.running.options import carries_bulk, kind_of
from gramloom.pipelines.running.restart import claim_output
from gramloom.pipelines.running.runners import make_pipeline, stage_gramloom, stop_job_server_with
from gramloom.pipelines.stages import status_file
from gramloom.reading.inputs import Corpus
from gramloom.reading.spool import Spool
from gramloom.schemas.errors import InputError, SettingsError, TransientError
from gramloom.schemas.settings import PrepareSettings
from gramloom.storage.claims import claim_file
from gramloom.storage.folders import Dataset, open_dataset
from gramloom.storage.locations import Location
from gramloom.storage.locks import locked
from gramloom.storage.output import Workspace, abandon
from gramloom.storage.replacement import read_manifest
from gramloom.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOOKS = 1.0


def prepare(
    corpus: Corpus, out: Location, settings: PrepareSettings, beam_options: Sequence[str] = ()
) -> Dataset:
    """`ReadCorpus | Prepare`, but the driver keeps the output locked and clears up after a failure."""
    with job_for(out, beam_options, settings.workers) as pipeline:
        kind = kind_of(pipeline.runner)
        if claimed := claim_output(out, settings, corpus, pipeline, in_driver=kind == "local"):
            context = claimed.context
            with clearing_up(context.space):
                if isinstance(corpus, Spool) and kind != "local":
                    corpus = corpus.copied_to(context.scratch)
                # A basket's repeats can only be found in the whole line.
                breaks = None if settings.events else Tokenizer(claimed.tokenizer).breaks
                reader = CorpusReader(corpus, settings, breaks, context.task, kind == "dask")
                build_dataset(pipeline | ReadCorpus.using(reader), claimed)
                size = sum(source.size for source in corpus.sources)
                run_job(pipeline, context, (first_stage(context).title, size))
        return open_dataset(out)


@contextmanager
def job_for(out: Location, flags: Sequence[str], workers: int | None) -> Iterator[beam.Pipeline]:
    """An empty pipeline for the runner that `flags` choose. `out` stays locked meanwhile."""
    with root_logger_left_alone():
        pipeline = make_pipeline(flags, workers)
        try:
            with locked(out):
                yield pipeline
        finally:  # Beam removes this only if the pipeline runs.
            shutil.rmtree(pipeline.local_tempdir, ignore_errors=True)


@contextmanager
def clearing_up(space: Workspace) -> Iterator[None]:
    """Surrounds the building and running of a job, and deletes work that no rerun could use."""
    try:
        yield
    except Exception as error:
        if not _is_complete(space):
            abandon(space, error)
            raise
        log.warning("the %s was complete before the job failed: %s", space.claim.kind, error)


def run_job(
    pipeline: beam.Pipeline, context: Context, reading: tuple[str, int] | None = None
) -> None:
    """`reading` has the name and the bytes of a first stage that has no plan to start its bar."""
    if not context.in_driver:
        _run_on_cluster(pipeline, context)
        return
    with running_locally(context.run_id) as run:
        if reading:
            run.start(*reading, "bytes")
        pipeline.run().wait_until_finish()


def _is_complete(space: Workspace) -> bool:
    """A runner that loses a worker at the very end repeats tasks, which find their work gone."""
    with suppress(OSError, InputError):
        manifest = None if claim_file(space.root).exists() else read_manifest(space.root)
        return manifest is not None and manifest.recipe().digest() == space.claim.recipe
    return False


def _run_on_cluster(pipeline: beam.Pipeline, context: Context) -> None:
    runner = type(pipeline.runner).__name__
    with ExitStack() as cleanup:
        cleanup.enter_context(_sigterm_as_exit())
        cleanup.callback(_withdraw_probes, context)
        if carries_bulk(pipeline):
            stage_gramloom(pipeline, Path(cleanup.enter_context(tempfile.TemporaryDirectory())))
        if kind_of(pipeline.runner) == "job server":
            stop_job_server_with(cleanup, pipeline.runner)
        with submitting(runner), _sigint_left_alone():
            result = pipeline.run()
        if kind_of(pipeline.runner) == "dataflow" and pipeline.options.view_as(TestOptions).dry_run:
            raise SettingsError("the job is sound, but with --dry_run it is not sent to Dataflow")
        if kind_of(pipeline.runner) == "dask":
            cleanup.callback(result.client.close)
        job, on_flink = _job_id(result), flink.job_of(pipeline)
        try:
            log.info("%s has started job %s", runner, job)
            cleanup.enter_context(_logging_status(context, on_flink))
            state = result.wait_until_finish()
        except Exception as error:
            raise job_failure(runner, error) from error
        except BaseException:
            log.info("cancelling job %s", job)
            _cancel([on_flink, result] if on_flink else [result])
            raise
    if state != "DONE":
        raise TransientError(f"{runner} left job {job} in the state {state}")


def _job_id(result: Any) -> str:
    if hasattr(result, "job_id"):  # Dataflow
        return str(result.job_id())
    if hasattr(result, "client"):  # Dask has no jobs, and lists work by its client.
        return str(result.client.id)
    return str(result._job_id)  # Beam has no public name for a job server's id.


def _cancel(handles: Sequence[Any]) -> None:
    """Ctrl-C also reaches a job server that Beam started, which may thus be gone already."""
    refusals = []
    for handle in handles:
        try:
            handle.cancel()
        except Exception as error:
            refusals.append(type(error).__name__)
    if len(refusals) == len(handles):
        log.warning("the runner did not confirm (%s); the job stops at its next task", refusals[0])


def _withdraw_probes(context: Context) -> None:
    """Stops every task that is still to run, whether or not the runner heeds a cancellation."""
    for probe in context.space.probes:
        with suppress(OSError):
            probe.delete()


@contextmanager
def _logging_status(context: Context, on_flink: flink.FlinkJob | None) -> Iterator[None]:
    """Flink, Spark and Dask give a job's metrics only at its end, if at all."""
    ended = threading.Event()

    def follow() -> None:
        last = b""
        while not ended.wait(_SECONDS_BETWEEN_LOOKS):
            if on_flink:
                on_flink.look_up()
            with suppress(OSError):
                if (line := status_file(context).read().to_pybytes()) != last:
                    log.info("%s", line.decode(errors="replace"))
                    last = line

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


@contextmanager
def _sigterm_as_exit() -> Iterator[None]:
    """By default SIGTERM ends Python on the spot, and the job would run on."""

    def leave(number: int, _: object) -> NoReturn:
        raise SystemExit(128 + number)

    ours = _is_main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    if ours:
        signal.signal(signal.SIGTERM, leave)
    try:
        yield
    finally:
        if ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextmanager
def _sigint_left_alone() -> Iterator[None]:
    """Beam would answer Ctrl-C by stopping its job server, through which we must first cancel."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    finally:
        if _is_main_thread():
            signal.signal(signal.SIGINT, handler)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
