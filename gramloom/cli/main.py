"""Parsing the command, and turning every failure into one message and an exit code."""

import gc
import logging
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter
from pydantic import ValidationError

from gramloom.cli import build, language, query, schedule
from gramloom.schemas.errors import GramloomError, SettingsError, system_errors
from gramloom.schemas.settings import RunSettings

app = App(
    name="gramloom",
    help="Word embeddings and n-gram language models from large raw corpora.",
    default_parameter=Parameter(negative=()),
)
_COMMANDS: list[Callable[..., None]] = [
    *build.COMMANDS,
    *query.COMMANDS,
    *language.COMMANDS,
    *schedule.COMMANDS,
]
for place, command in enumerate(_COMMANDS):
    app.command(command, sort_key=place)


def main() -> NoReturn:
    signal.signal(signal.SIGTERM, _terminate)
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]  # Whatever cron's locale.
    _log_to_standard_error()
    # Importing Beam and Numba makes a million objects that live to the end. Searching them for
    # garbage, on the way up and again on the way down, would add a fifth to a small job.
    gc.set_threshold(200_000)
    code = execute(sys.argv[1:])
    gc.freeze()
    sys.exit(code)


def execute(arguments: Sequence[str]) -> int:
    """Runs one command line, and returns its exit code."""
    try:
        with system_errors():
            _dispatch(arguments)
            sys.stdout.flush()
    except GramloomError as error:
        print(f"gramloom: error: {error}", file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        print("gramloom: interrupted; run the same command to go on", file=sys.stderr)
        return 128 + signal.SIGINT
    except BrokenPipeError:  # Whoever read our output, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    return 0


def _dispatch(arguments: Sequence[str]) -> None:
    try:
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        if isinstance(error.__cause__, ValidationError):
            raise RunSettings.explain(error.__cause__) from None
        raise SettingsError(
            re.sub(r"://[^\s'\"]*", "://...", str(error))
        ) from None  # May be secret.
    command(*bound.args, **bound.kwargs)


def _terminate(number: int, _: object) -> NoReturn:
    """Unwinds like Ctrl-C does, so that workers stop and no draft file is left."""
    raise SystemExit(128 + number)


def _log_to_standard_error() -> None:
    handler = logging.StreamHandler()
    stamp = "" if sys.stderr.isatty() else "%(asctime)s "
    handler.setFormatter(logging.Formatter(f"{stamp}%(message)s", "%Y-%m-%d %H:%M:%S"))
    # Beam logs a worker's exception with its traceback before we report the cause in one line.
    handler.addFilter(logging.Filter("gramloom"))
    logging.getLogger().addHandler(handler)
    logging.getLogger("gramloom").setLevel(logging.INFO)
