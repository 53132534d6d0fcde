"""What several commands share."""

import json
from collections.abc import Iterable
from typing import Annotated, Any

from cyclopts import Parameter

from gramloom.schemas.settings import Settings

Flags = Parameter(name="*")
"""Marks a settings argument: each of its fields becomes a flag."""

Json = Annotated[bool, Parameter(help="Print the result as JSON.")]


def keywords(settings: Settings | None) -> dict[str, Any]:
    return dict(settings or {})


def show(as_json: bool, value: object, lines: Iterable[str]) -> None:
    print(json.dumps(value, ensure_ascii=False) if as_json else "\n".join(lines))
