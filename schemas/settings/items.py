"""What `neighbours` and `recommend` list."""

from pydantic import Field

from gramloom.schemas.commands import FileSettings, NeighbourSettings, VectorFileSettings
from gramloom.schemas.settings.base import Settings


class NeighbourFileSettings(NeighbourSettings, VectorFileSettings, FileSettings):
    """What `neighbours` writes."""


class RecommendSettings(Settings):
    """How many items `recommend` lists."""

    top: int = Field(10, ge=1, le=1000, description="How many items.")
