"""Commands for a scheduler."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import gramloom
from gramloom.cli.options import Flags, Json, keywords, show
from gramloom.cli.terminal import json_text
from gramloom.schemas.commands import JobSettings, LoadSettings
from gramloom.schemas.errors import GramloomError
from gramloom.schemas.redaction import redact

if TYPE_CHECKING:
    from gramloom.publish.records import Summary

_PROSE = ("error", "message")  # The summary's keys that hold free text.


def load(
    model: str,
    url: str,
    /,
    *,
    settings: Annotated[LoadSettings, Flags],
    run_id: str | None = None,
    json: Json = False,
) -> None:
    """Replace warehouse tables' rows with a model's vectors and neighbours, in one swap.

    Args:
        model: A model, or the output of `run`.
        url: `duckdb:///file.db`, `postgresql://...`, `bigquery://...` or `snowflake://...`.
        run_id: What each row's `run_id` says. Default: the job's run, or the model's fingerprint.
    """
    done = gramloom.load(model, url, run_id=run_id, **keywords(settings))
    state = "now holds" if done.changed else "already holds"
    rows = {done.table: done.rows, done.neighbours_table: done.neighbour_rows}
    lines = [
        f"{table} {state} {rows[table]:,} rows of run {done.run_id}" for table in settings.tables
    ]
    show(json, asdict(done), lines)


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
    """Prints the summary, however the block ends."""
    from gramloom.publish.records import Summary

    summary = Summary()
    try:
        yield summary
    except BaseException as error:
        with suppress(OSError):  # A broken output must not hide the job's own failure.
            print(json_text(_redacted(summary.to_json() | _failure(error))))
        raise
    print(json_text(_redacted(summary.to_json())))


def _failure(error: BaseException) -> dict[str, object]:
    if isinstance(error, GramloomError):
        return {"error": str(error), "exit_code": error.exit_code}
    if isinstance(error, KeyboardInterrupt):
        return {"error": "interrupted", "exit_code": 128 + signal.SIGINT}
    if isinstance(error, SystemExit):
        return {"error": "terminated", "exit_code": error.code}
    return {"error": f"{type(error).__name__}: {error}", "exit_code": 1}


def _redacted(value: Any, key: str = "") -> Any:
    """Only prose is masked. A run's id or status must stay exact, even if a variable equals it."""
    if isinstance(value, dict):
        return {name: _redacted(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return [_redacted(each, key) for each in value]
    return redact(value) if isinstance(value, str) and key in _PROSE else value


COMMANDS = (load, job, rollback)
