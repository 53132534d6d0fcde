"""Telling a misspelt flag from an input or a Beam option, before the parser takes it for either."""

import difflib
import re
from collections.abc import Sequence
from itertools import pairwise, takewhile

from cyclopts import App

from gramloom.schemas.errors import SettingsError

_FLAG = re.compile(r"--?[A-Za-z]")
_BEAM_NAME = re.compile(r"--[a-z][a-z0-9_]*")
TAKE_BEAM_OPTIONS = ("run", "prepare", "filter")
_CLOSE, _VERY_CLOSE = 0.78, 0.85  # Beam has options that are rather like ours.


def refuse_unknown(app: App, arguments: Sequence[str]) -> None:
    if not arguments or arguments[0] not in app or {"--help", "-h", "--version"} & {*arguments}:
        return
    command, *rest = takewhile(lambda argument: argument != "--", arguments)
    declared = app[command].assemble_argument_collection()
    known = {name: each for each in declared for name in each.names}
    ours = [name for name in known if name.startswith("--")]
    is_value = False
    for argument, following in pairwise([*rest, None]):
        name, equals, _ = str(argument).partition("=")
        if is_value or not _FLAG.match(name):
            is_value = False
        elif (flag := known.get(name.replace("_", "-"))) is not None:
            is_value = not equals and not flag.is_flag()
        elif command not in TAKE_BEAM_OPTIONS:
            raise _unknown(command, name, ours, _CLOSE)
        elif difflib.get_close_matches(name, ours, 1, _VERY_CLOSE):
            raise _unknown(command, name, ours, _VERY_CLOSE)
        elif not equals and following is not None and not following.startswith("--"):
            _require_beam_switch(command, name, ours)


def split_beam_options(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """The inputs, and the options that are left for Beam."""
    options = [argument for argument in arguments if argument.startswith("-")]
    return [argument for argument in arguments if argument not in options], options


def _require_beam_switch(command: str, name: str, ours: list[str]) -> None:
    """What follows `name` is an input only if Beam knows it as an option that takes no value."""
    from gramloom.pipelines.running.options import parse_flags

    if not _BEAM_NAME.fullmatch(name):
        raise _unknown(command, name, ours, _CLOSE)
    _, unknown = parse_flags([name], "job server")  # It refuses a known one that needs a value.
    if unknown:
        raise _unknown(command, name, ours, _CLOSE)


def _unknown(command: str, name: str, ours: list[str], cutoff: float) -> SettingsError:
    if close := difflib.get_close_matches(name, ours, 1, cutoff):
        return SettingsError(f"there is no option {name}; did you mean {close[0]}?")
    hint = "; write a Beam option as --name=value" if command in TAKE_BEAM_OPTIONS else ""
    return SettingsError(f"`{command}` has no option {name}{hint}")
