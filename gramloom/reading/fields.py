"""Finding the text and the id among a file's fields."""

from collections.abc import Sequence

from gramloom.reading.inputs import Source
from gramloom.schemas.errors import InputError
from gramloom.schemas.settings import ReadSettings


def wanted_fields(settings: ReadSettings) -> dict[str, str]:
    """By flag: the text's field, and then the id's if there is one."""
    wanted = {"--text-field": settings.text_field or "text", "--id-field": settings.id_field}
    return {flag: name for flag, name in wanted.items() if name}


def matches(names: Sequence[str], wanted: str) -> list[int]:
    """Where `wanted` stands as it is written, or else apart from case and outer spaces."""
    exact = [place for place, name in enumerate(names) if name == wanted]
    loose = wanted.strip().casefold()
    return exact or [place for place, name in enumerate(names) if name.strip().casefold() == loose]


def find_columns(
    names: Sequence[str], settings: ReadSettings, source: Source, hint: str = ""
) -> list[int]:
    """The places of the `wanted_fields`."""
    places = []
    for flag, wanted in wanted_fields(settings).items():
        found = matches(names, wanted)
        if len(found) != 1:
            shown = ", ".join(repr(name[:40]) for name in names[:20])
            raise InputError(
                f"{source.location} has {len(found) or 'no'} columns named {wanted!r}; "
                f"its columns are {shown}. Name one with {flag}{hint}"
            )
        places += found
    return places
