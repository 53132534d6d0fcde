"""What `neighbours` and `recommend` list."""

from typing import Literal

from pydantic import Field

from gramloom.schemas.commands import FileSettings, VectorFileSettings
from gramloom.schemas.settings.base import Settings

Kind = Literal["together", "alike"]


class NeighbourSettings(Settings):
    """Which neighbours a table of neighbours has."""

    top: int = Field(20, ge=1, le=1000, description="How many neighbours of each item or word.")
    kind: Kind | None = Field(
        None,
        description="`together` lists what comes with it, and `alike` what could stand in for it. "
        "Default: `together` for a model of events, and `alike` for any other.",
    )


class NeighbourFileSettings(NeighbourSettings, VectorFileSettings, FileSettings):
    """What `neighbours` writes."""


class RecommendSettings(Settings):
    """How many items `recommend` lists."""

    top: int = Field(10, ge=1, le=1000, description="How many items.")
