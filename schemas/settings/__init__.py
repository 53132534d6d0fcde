"""Each setting, declared once. Flags, API keywords and manifests all derive from these classes.

A field with `exclude=True` says how the work is run, not what it yields: it stays out of the
manifest, and changing it never makes a finished output stale.
"""

from gramloom.schemas.settings.base import FilePath, Settings, listed
from gramloom.schemas.settings.events import EventFieldSettings, EventSettings
from gramloom.schemas.settings.preparing import PrepareSettings
from gramloom.schemas.settings.reading import CorpusSettings, ReadSettings
from gramloom.schemas.settings.tokenizing import TokenizeSettings
from gramloom.schemas.settings.training import RunSettings, TrainSettings, usual_rate

__all__ = [
    "CorpusSettings",
    "EventFieldSettings",
    "EventSettings",
    "FilePath",
    "PrepareSettings",
    "ReadSettings",
    "RunSettings",
    "Settings",
    "TokenizeSettings",
    "TrainSettings",
    "listed",
    "usual_rate",
]
