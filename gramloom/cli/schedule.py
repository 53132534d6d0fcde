"""Commands for a scheduler."""

import json as json_module
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import gramloom
from gramloom.cli.options import Flags, Json, keywords, show
from gramloom.schemas.commands import JobSettings, LoadSettings
from gramloom.schemas.errors import GramloomError

if TYPE_CHECKING:
    from gramloom.publish.job import Summary


def load(
    model: str,
    url: str,
    /,
    *,
    settings: Annotated[LoadSettings, Flags],
    run_id: str | None = None,
    json: Json = False,
) -> None:
    """Replace a warehouse table's rows with a model's vectors, in one transaction.

    Args:
        model: A model, or the output of `run`.
        url: `duckdb:///file.db`, `postgresql://...`, `bigquery://...` or `snowflake://...`.
        run_id: What each row's `run_id` says. Default: the job's run, or the model's fingerprint.
    """
    done = gramloom.load(model, url, run_id=run_id, **keywords(settings))
    state = "now holds" if done.changed else "already holds"
    show(json, asdict(done), [f"{done.table} {state} {done.rows:,} rows of run {done.run_id}"])


def job(file: str, /, *, settings: Annotated[JobSettings, Flags]) -> None:
    """Prepare, train, check, publish and load, as a job file says. Ends with a line of JSON.

    Args:
        file: The job's TOML file.
    """
    with _reporting() as summary:
        gramloom.job(file, summary=summary, **keywords(settings))


def rollback(file: str, /, *, only_from: Annotated[str | None, Parameter("--from")] = None) -> None:
    """Make the previous run live again, in the warehouses too.

    Args:
        file: The job's TOML file.
        only_from: The run to withdraw. With it, the command is safe to repeat.
    """
    with _reporting() as summary:
        gramloom.rollback(file, only_from, summary=summary)


@contextmanager
def _reporting() -> Iterator["Summary"]:
    from gramloom.publish.job import Summary

    summary, failure = Summary(), {}
    try:
        yield summary
    except GramloomError as error:
        failure = {"error": str(error), "exit_code": error.exit_code}
        raise
    finally:
        print(json_module.dumps(summary.to_json() | failure, ensure_ascii=False))


COMMANDS = (load, job, rollback)
