"""Making a pipeline for the runner that the user chose, with the options that it needs to do well."""

import argparse
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, SetupOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from gramloom.pipelines.running import flink
from gramloom.pipelines.running.options import (
    environment_type,
    kind_of,
    parse_flags,
    runner_name,
    unknown_option,
)
from gramloom.pipelines.running.overhead import ReusedViews
from gramloom.pipelines.running.staging import wheel_of_this_installation
from gramloom.schemas.errors import SettingsError
from gramloom.threads import available_cores

# Without it, Flink and Spark start a new Python process for every step, which takes seconds each time.
_KEEP_WORKERS_MILLISECONDS = 60_000


def make_pipeline(flags: Sequence[str], workers: int | None) -> beam.Pipeline:
    runner = _make_runner(runner_name(flags))  # Which also declares its options.
    kind = kind_of(runner)
    given, for_job_server = parse_flags(flags, kind)
    ours: dict[str, Any] = {"save_main_session": False}  # `__main__` is the user's script.
    if kind == "local":
        ours |= {
            "direct_num_workers": workers or given.direct_num_workers or available_cores(),
            "direct_running_mode": "in_memory",  # The other modes listen on every interface.
            "pipeline_type_check": False,
        }
    elif kind == "dask":
        ours |= _dask_options(given)
    elif kind == "dataflow":
        _require_dataflow(given)
    else:
        _check_options_with_job_server(runner, for_job_server)
        if not given.environment_cache_millis:
            ours["environment_cache_millis"] = _KEEP_WORKERS_MILLISECONDS
        if type(runner).__name__ == "PortableRunner" and not given.job_endpoint:
            raise SettingsError("--runner=PortableRunner needs --job_endpoint=HOST:PORT")
        if master := flink.master_of(given.flink_master):
            flags = [*flink.default_flags(master, given), *flags]
    if kind in ("job server", "dataflow"):
        # Dataflow refuses a name that a job still has, and on Flink we find our job by its name.
        ours["job_name"] = f"{given.job_name or 'gramloom'}-{uuid.uuid4().hex[:8]}"
    try:
        return beam.Pipeline(runner, ReusedViews(list(flags), **ours))
    except ValueError as error:
        raise SettingsError(f"bad Beam options: {' '.join(str(error).split())}") from None


def stage_gramloom(pipeline: beam.Pipeline, folder: Path) -> None:
    """Has Beam install this very code on the workers, unless the user says how it gets there."""
    setup, given = pipeline.options.view_as(SetupOptions), pipeline.options.get_all_options()
    own_way = setup.setup_file or setup.extra_packages or given["sdk_container_image"]
    if environment_type(pipeline) != "LOOPBACK" and not own_way:
        setup.extra_packages = [str(wheel_of_this_installation(folder))]


def stop_job_server_with(cleanup: ExitStack, runner: Any) -> None:
    """A job server that Beam starts would otherwise live as long as the caller's process."""
    make_server = runner.default_job_server

    def stopped_later(options: PipelineOptions) -> Any:
        server = make_server(options)
        cleanup.callback(server.stop)
        return server

    runner.default_job_server = stopped_later


def _make_runner(name: str) -> Any:
    short = name.lower().removesuffix("runner")
    if short in ("direct", "fnapi"):  # Beam's DirectRunner would download a binary.
        return FnApiRunner()
    try:
        if short == "dask":
            from gramloom.pipelines.running.dask import DaskRunner

            return DaskRunner()
        return beam.runners.create_runner(name)
    except ImportError as error:
        raise SettingsError(
            f"--runner={name} is not installed ({error}); Dask needs gramloom's `dask` extra, "
            "and Dataflow needs apache-beam[gcp]"
        ) from None
    except ValueError as error:
        raise SettingsError(f"--runner={name}: {error}") from None


def _dask_options(given: argparse.Namespace) -> dict[str, Any]:
    if not (given.address or given.scheduler_file):
        raise SettingsError("--runner=DaskRunner needs --dask_client_address=tcp://HOST:PORT")
    # Beam's default would give 128 splits to one worker.
    return {} if given.npartitions or given.partition_size else {"partition_size": 1}


def _require_dataflow(given: argparse.Namespace) -> None:
    """Beam finds these out late, or goes to the network to make up for them."""
    missing = [f"--{name}" for name in ("project", "region") if not getattr(given, name)]
    if missing:
        raise SettingsError(f"--runner=DataflowRunner needs {' and '.join(missing)}")
    if given.template_location:
        raise SettingsError("a job claims --out for one run, so it cannot be a --template_location")
    try:
        from apache_beam.runners.dataflow.internal import apiclient  # noqa: F401
    except ImportError:
        raise SettingsError(
            "--runner=DataflowRunner needs Beam's Google packages; install apache-beam[gcp]"
        ) from None


def _check_options_with_job_server(runner: Any, names: Sequence[str]) -> None:
    """Once the runner has reached its job server, refuses the options that it does not know."""
    make_handle = runner.create_job_service_handle

    def checked_handle(service: Any, options: PipelineOptions) -> Any:
        handle = make_handle(service, options)
        known = handle.get_pipeline_options() if names else {}
        for name in names:
            if f"beam:option:{name}:v1" not in known:
                raise unknown_option(f"--{name}")
        return handle

    runner.create_job_service_handle = checked_handle
