"""Showing a function's `**settings` one by one, in `help()`, `inspect.signature` and notebooks."""

import inspect
import os
import textwrap
from collections.abc import Callable, Collection, Sequence
from functools import reduce
from operator import or_
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from pydantic import BeforeValidator
from pydantic.fields import FieldInfo

from gramloom.schemas.settings import FilePath, Settings, listed
from gramloom.schemas.settings.language import FilePaths
from gramloom.schemas.settings.training import comma_separated

F = TypeVar("F", bound=Callable[..., Any])


class _Automatic:
    """Stands for a default that depends on other settings."""

    def __repr__(self) -> str:
        return "..."


def takes(settings: type[Settings], *, without: Collection[str] = ()) -> Callable[[F], F]:
    """Describes the function, and does not wrap it: it still gets only the settings that are given."""

    def describe(function: Any) -> Any:
        signature = inspect.signature(function)
        own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        fields = {
            name: field
            for name, field in settings.model_fields.items()
            if name not in signature.parameters and name not in without
        }
        added = [parameter_for(name, field) for name, field in fields.items()]
        function.__signature__ = signature.replace(parameters=[*own, *added])
        lines = (
            textwrap.fill(f"{name}: {field.description}", 96, subsequent_indent="    ")
            for name, field in fields.items()
        )
        listing = textwrap.indent("\n".join(lines), "    ")
        function.__doc__ = f"{inspect.getdoc(function) or ''}\n\nKeyword Args:\n{listing}".lstrip()
        return function

    return describe


def parameter_for(name: str, field: FieldInfo) -> inspect.Parameter:
    default = _Automatic() if field.default_factory else field.default
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if field.is_required() else default,
        annotation=_accepted_type(field),
    )


def _accepted_type(field: FieldInfo) -> Any:
    """What a caller may pass, which is more than the field holds once it is checked."""
    held = _plain(field.annotation)
    if get_args(FilePath)[1] in field.metadata:
        return str | os.PathLike[str] | None
    if any(BeforeValidator(split) in field.metadata for split in (listed, comma_separated)):
        item = _plain(get_args(held)[0])
        several = Sequence[item] | str  # type: ignore[valid-type]
        return several | float if item is float else several
    if get_args(FilePaths)[1] in field.metadata:
        return Sequence[str | os.PathLike[str]] | str | os.PathLike[str] | None
    return held


def _plain(type_: Any) -> Any:
    """Without pydantic's constraints."""
    if get_origin(type_) is Annotated:
        return _plain(get_args(type_)[0])
    if get_origin(type_) in (Union, UnionType):
        return reduce(or_, map(_plain, get_args(type_)))
    return type_
