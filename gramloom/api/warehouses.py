"""Loading a model into a warehouse."""

from typing import Any

from gramloom.schemas.commands import LoadSettings
from gramloom.schemas.errors import system_errors
from gramloom.schemas.signatures import takes
from gramloom.storage.folders import open_model
from gramloom.storage.locations import PathLike
from gramloom.storage.snapshots import one_version
from gramloom.warehouses.load import Loaded, load_vectors


@takes(LoadSettings)
@system_errors()
@one_version
def load(model: PathLike, url: str, *, run_id: str | None = None, **settings: Any) -> Loaded:
    """Replaces the rows of a warehouse's `table` with the model's vectors, in one transaction."""
    opened = open_model(model)
    run = opened.location.parent
    named = run.name if (run / "run.json").exists() else opened.manifest.fingerprint()[:16]
    return load_vectors(opened, url, run_id or named, LoadSettings.parse(settings))
