"""Parsing the command, and turning every failure into one message and an exit code."""

import gc
import signal
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter
from pydantic import ValidationError

from gramloom.cli import (
    build,
    filtering,
    flags,
    items,
    language,
    query,
    schedule,
    startup,
    terminal,
)
from gramloom.schemas.errors import GramloomError, SettingsError, system_errors
from gramloom.schemas.redaction import hide_credentials
from gramloom.schemas.settings import RunSettings
from gramloom.schemas.wording import on_command_line

app = App(
    name="gramloom",
    help="Word embeddings and n-gram language models from large raw corpora.",
    default_parameter=Parameter(negative=()),
)
_COMMANDS: list[Callable[..., None]] = [
    *build.COMMANDS,
    *query.COMMANDS,
    *items.COMMANDS,
    *language.COMMANDS,
    *filtering.COMMANDS,
    *schedule.COMMANDS,
]
for position, command in enumerate(_COMMANDS):
    app.command(command, sort_key=position)


def main() -> NoReturn:
    signal.signal(signal.SIGTERM, _terminate)
    terminal.open_streams()
    terminal.log_to_standard_error()
    startup.collect_garbage_rarely()
    try:
        code = execute(sys.argv[1:], owns_process=True)
    finally:
        terminal.flush_streams()
    gc.freeze()  # Or Python would search all that was imported for garbage on its way out.
    sys.exit(code)


@on_command_line()
def execute(arguments: Sequence[str], *, owns_process: bool = False) -> int:
    """Runs one command line, and returns its exit code."""
    hide_credentials(*arguments)
    try:
        with system_errors():
            _dispatch(arguments, owns_process)
            sys.stdout.flush()
    except GramloomError as error:
        terminal.tell(f"error: {error}")
        return error.exit_code
    except KeyboardInterrupt:
        terminal.tell("interrupted; run the same command to go on")
        return 128 + signal.SIGINT
    except BrokenPipeError:  # Whoever read our output, such as `head`, has had enough.
        return 128 + signal.SIGPIPE
    return 0


def _dispatch(arguments: Sequence[str], owns_process: bool) -> None:
    flags.refuse_unknown(app, arguments)
    try:
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        if isinstance(error.__cause__, ValidationError):
            raise RunSettings.explain(error.__cause__) from None
        raise SettingsError(str(error)) from None
    if owns_process and command in _COMMANDS:  # Not for --help.
        startup.spare_imports(arguments)
    command(*bound.args, **bound.kwargs)


def _terminate(number: int, _: object) -> NoReturn:
    """Unwinds like Ctrl-C does, so that workers stop and no draft file is left."""
    raise SystemExit(128 + number)
