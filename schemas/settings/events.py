"""How rows of events become groups of items."""

import re
from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from gramloom.schemas.settings.reading import CorpusSettings, RowField

_SECONDS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(d|h|m|min|s)", re.ASCII)
_LONGEST_GAP = 36_500 * _SECONDS["d"]


def _duration(given: object) -> str | None:
    """In the largest unit that it is a whole number of, so that `60m` and `1h` are one setting."""
    if given is None:
        return None
    if isinstance(given, timedelta):
        seconds = round(given.total_seconds())
    elif found := _DURATION.fullmatch(str(given).strip()):
        seconds = round(float(found[1]) * _SECONDS[found[2][0]])
    else:
        raise ValueError("write a number and a unit, as in 90s, 30m, 12h or 7d")
    if not 1 <= seconds <= _LONGEST_GAP:
        raise ValueError("it must be from a second to a hundred years")
    return next(f"{seconds // size}{unit}" for unit, size in _SECONDS.items() if not seconds % size)


class EventFieldSettings(CorpusSettings):
    """Which fields of a row make it an event."""

    group_field: str | None = Field(
        None,
        description="Read rows as events: the field with the order, user or session of each. "
        "Events have defaults of their own.",
    )
    item_field: str | None = Field(
        None, description="The field with an event's item. Ids stay exactly as written."
    )
    time_field: str | None = Field(
        None,
        description="The field with an event's time: a timestamp, ISO text or an epoch number. "
        "Default: the order of the input.",
    )

    def row_fields(self) -> tuple[RowField, ...]:
        """The group, the item and perhaps the time. A row that lacks one is counted, and is not bad."""
        if not (self.group_field and self.item_field):
            return ()
        fields = [
            RowField(self.group_field, "--group-field", required=False),
            RowField(self.item_field, "--item-field", required=False),
        ]
        if self.time_field:
            fields.append(RowField(self.time_field, "--time-field", as_text=False, required=False))
        return tuple(fields)

    @model_validator(mode="after")
    def _fields_make_an_event(self) -> Self:
        named = [name for name in (self.group_field, self.item_field, self.time_field) if name]
        if named and not (self.group_field and self.item_field):
            raise ValueError("events need both --group-field and --item-field")
        if len(set(named)) < len(named):
            raise ValueError("--group-field, --item-field and --time-field must all differ")
        if named and (self.text_field or self.id_field):
            raise ValueError("--text-field and --id-field are for texts, and events have none")
        return self


class EventSettings(EventFieldSettings):
    """How rows of events become groups of items."""

    time_unit: Literal["auto", "s", "ms", "us", "ns"] = Field(
        "auto",
        description="The unit of times that are numbers. `auto` takes the one that puts them "
        "between 1980 and 2100.",
    )
    session_gap: Annotated[str | None, BeforeValidator(_duration)] = Field(
        None, description="A pause longer than this, such as `30m`, starts a new group."
    )
    baskets: bool = Field(
        False,
        description="The order of a group's items means nothing. Without `--group-field`, each "
        "line or list of the input is a basket.",
    )

    @property
    def events(self) -> bool:
        """Whether the tokens are items, and not words."""
        return bool(self.item_field) or self.baskets

    @property
    def session_gap_seconds(self) -> int | None:
        if self.session_gap is None:
            return None
        return int(self.session_gap[:-1]) * _SECONDS[self.session_gap[-1]]

    @model_validator(mode="after")
    def _times_are_there(self) -> Self:
        if self.session_gap and not self.time_field:
            raise ValueError("--session-gap needs --time-field")
        if self.time_unit != "auto" and not self.time_field:
            raise ValueError("--time-unit needs --time-field")
        return self
