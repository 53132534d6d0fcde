"""Naming a setting as the user wrote it: `--min-count 1` in a shell, and `min_count=1` in Python.

Every message is written once, with flags. `worded` rewrites it unless a command line is being run,
and `as_toml` rewrites the flags that a job file has keys for.
"""

import importlib
import json
import pkgutil
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal, get_args, get_origin

# Quoted text is the user's own, such as a word or a column's name, and is passed over.
_QUOTED_OR_FLAG = re.compile(
    r"""(?<!\w)(['"])(?:\\.|(?!\1).)*\1(?!\w)"""
    r"|(?<![^\s(])--(?P<flag>[a-z]+(?:-[a-z]+)*)(?![\w=/-]|\.\w)"
    r"(?: (?P<value>[^\s'\"]+?)(?=[:,;.)]*(?:\s|$)))?"
)
_LITERAL = re.compile(r"-?\d[\d.]*(e[+-]?\d+)?|True|False|None")
# Flags that are plain arguments of their function, and no field of a settings class.
_ARGUMENTS = {"out": "out", "from": "only_from"}

_on_command_line = False  # For the whole process, since worker threads build messages too.


def is_on_command_line() -> bool:
    return _on_command_line


def set_on_command_line(value: bool) -> None:
    global _on_command_line
    _on_command_line = value


@contextmanager
def on_command_line() -> Iterator[None]:
    before = _on_command_line
    set_on_command_line(True)
    try:
        yield
    finally:
        set_on_command_line(before)


def worded(message: str) -> str:
    """Beam's options stay as they are, since Python passes them as flags too."""
    if _on_command_line or "--" not in message:
        return message
    return _QUOTED_OR_FLAG.sub(_as_keyword, message)


def as_toml(message: str, keys: Mapping[str, Any]) -> str:
    """`keys` has the type of each key. Other flags stay as they are."""

    def assigned(name: str, value: str, is_text: bool) -> str:
        return f"{name} = {json.dumps(value, ensure_ascii=False) if is_text else value.lower()}"

    def as_key(found: re.Match[str]) -> str:
        name = (found["flag"] or "").replace("-", "_")
        return _rewritten(found, name, [keys[name]], assigned) if name in keys else found[0]

    return _QUOTED_OR_FLAG.sub(as_key, message)


def _as_keyword(found: re.Match[str]) -> str:
    def assigned(name: str, value: str, is_text: bool) -> str:
        return f"{name}={value!r}" if is_text else f"{name}={value}"

    if not found["flag"]:
        return found[0]
    name = found["flag"].replace("-", "_")
    types = list(_declared_types(name))
    if not types and name not in _ARGUMENTS:
        return found[0]
    return _rewritten(found, _ARGUMENTS.get(name, name), types, assigned)


def _rewritten(
    found: re.Match[str], name: str, types: list[Any], assigned: Callable[[str, str, bool], str]
) -> str:
    value = found["value"]
    if value and _LITERAL.fullmatch(value):
        return assigned(name, value, False)
    # A flag's value is known from the next word of the sentence by being a choice, or by a colon.
    is_choice = any(value in _choices(type_) for type_ in types)
    if value and (is_choice or found.string.startswith(":", found.end())):
        return assigned(name, value, True)
    keyword = assigned(name, "True", False) if bool in types else f"`{name}`"
    return f"{keyword} {value}" if value else keyword


def _declared_types(name: str) -> Iterator[Any]:
    # Both import the errors, which import this module.
    from gramloom.schemas import commands, settings

    parts = pkgutil.iter_modules(settings.__path__, f"{settings.__name__}.")
    modules = [commands, *(importlib.import_module(part.name) for part in parts)]
    for each in (value for module in modules for value in vars(module).values()):
        is_settings = isinstance(each, type) and issubclass(each, settings.Settings)
        if is_settings and name in each.model_fields:
            yield each.model_fields[name].annotation


def _choices(type_: Any) -> list[object]:
    if get_origin(type_) is Literal:
        return list(get_args(type_))
    return [choice for part in get_args(type_) for choice in _choices(part)]
