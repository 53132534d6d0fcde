"""What every class of settings builds on."""

import difflib
import os
from collections.abc import Mapping
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
)

from gramloom.schemas.errors import SettingsError

S = TypeVar("S", bound="Settings")


def _path_as_text(path: object) -> object:
    return os.fspath(path) if isinstance(path, os.PathLike) else path


def listed(value: object) -> object:
    """`0,0,1` is as good as a list."""
    parts = value if isinstance(value, list | tuple) else [value]
    return [item for part in parts for item in str(part).replace(",", " ").split()]


FilePath = Annotated[str | None, BeforeValidator(_path_as_text)]


class Settings(BaseModel):
    """Frozen, self-checking settings."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Checks `values`, raising a `SettingsError` that names the flag at fault."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise cls.explain(error) from None

    @classmethod
    def explain(cls, error: ValidationError) -> SettingsError:
        """The first complaint of a failed validation, in the words of the command line."""
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        message = first["msg"].removeprefix("Value error, ")
        if not first["loc"]:
            return SettingsError(message)
        name = str(first["loc"][0])
        if first["type"] == "extra_forbidden":
            close = difflib.get_close_matches(name, cls.model_fields, n=1)
            hint = f"; did you mean {close[0]!r}?" if close else ""
            return SettingsError(f"there is no setting {name!r}{hint}")
        # A missing field's "input" is all the other values, and an address may hold a password.
        first_input = first["input"]
        is_plain = isinstance(first_input, str | int | float) and "://" not in str(first_input)
        flag = f"--{name.replace('_', '-')}"
        return SettingsError(
            f"{flag} {first_input}: {message}" if is_plain else f"{flag}: {message}"
        )

    def only(self, part: type[S]) -> S:
        """The fields that belong to `part`. Those that were left to their defaults still are."""
        given = self.model_fields_set & part.model_fields.keys()
        return part.parse({name: getattr(self, name) for name in given})


class SharedSettings(Settings):
    """What `prepare` and `train` both take."""

    seed: int = Field(1, ge=0, lt=2**63, description="Seed of every random choice.")
    overwrite: bool = Field(
        False,
        exclude=True,
        description="Replace an output that was made from other inputs or settings.",
    )
