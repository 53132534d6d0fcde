"""Finding the wanted fields, usually the text and the id, among a record's fields."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from gramloom.schemas.errors import InputError
from gramloom.schemas.settings import ReadSettings
from gramloom.schemas.settings.reading import RowField

FieldPath = tuple[str, ...]
"""A field's name, after those of the fields that it is nested in."""


def wanted_fields(settings: ReadSettings) -> list[RowField]:
    """The settings' row fields; or else the text's field, and then the id's if there is one."""
    if fields := settings.row_fields():
        return list(fields)
    wanted = {"--text-field": settings.text_field or "text", "--id-field": settings.id_field}
    return [RowField(name, flag) for flag, name in wanted.items() if name]


def wanted_names(settings: ReadSettings) -> list[str]:
    return [field.name for field in wanted_fields(settings)]


def matches(names: Sequence[str], wanted: str) -> list[int]:
    """Where `wanted` stands as it is written, or else apart from case and outer spaces."""
    exact = [index for index, name in enumerate(names) if name == wanted]
    loose = wanted.strip().casefold()
    return exact or [index for index, name in enumerate(names) if name.strip().casefold() == loose]


def find_columns(
    names: Sequence[str], settings: ReadSettings, shown: object, hint: str = ""
) -> list[int]:
    """Where the `wanted_fields` are among `names`. `shown` stands for their table in messages."""
    indices = []
    for field in wanted_fields(settings):
        found = matches(names, field.name)
        if len(found) != 1:
            listed = ", ".join(repr(name[:40]) for name in names[:20])
            raise InputError(
                f"{shown} needs one column named {field.name!r}, and has {len(found) or 'none'}; "
                f"its columns are {listed}. Name one with {field.flag}{hint}"
            )
        indices += found
    return indices


def find_fields(schema: pa.Schema, settings: ReadSettings, shown: object) -> list[FieldPath]:
    """The `wanted_fields` of a table. `a.b` is the column of that name, or else `b` inside `a`."""
    top = set(schema.names)
    paths = [path for path in _paths(schema) if len(path) == 1 or ".".join(path) not in top]
    return [paths[n] for n in find_columns([".".join(path) for path in paths], settings, shown)]


def path_in(record: Mapping[str, Any], name: str) -> FieldPath | None:
    """As `find_fields`, for a record of JSON or of Python."""
    if name in record:
        return (name,)
    for dot in (index for index, character in enumerate(name) if character == "."):
        inner = record.get(name[:dot])
        if isinstance(inner, Mapping) and (rest := path_in(inner, name[dot + 1 :])):
            return (name[:dot], *rest)
    return None


def value_in(record: Mapping[str, Any], name: str) -> Any:
    """`None` if there is no such field."""
    if name in record:
        return record[name]
    if not (path := path_in(record, name)):
        return None
    value: Any = record
    for key in path:
        value = value[key]
    return value


def _paths(fields: pa.Schema | pa.StructType) -> Iterator[FieldPath]:
    for field in fields:
        yield (field.name,)
        if pa.types.is_struct(field.type):
            yield from ((field.name, *inner) for inner in _paths(field.type))
