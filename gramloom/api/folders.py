"""Describing and checking a folder that gramloom wrote."""

from typing import Any

from gramloom.schemas.errors import InputError, system_errors
from gramloom.schemas.manifest import DatasetManifest
from gramloom.storage.folders import Folder, open_folders
from gramloom.storage.locations import Location, PathLike
from gramloom.storage.replacement import RUN_PARTS, belong_together
from gramloom.storage.snapshots import one_version
from gramloom.storage.summary import summarize
from gramloom.storage.verification import verify_folder


@system_errors()
def info(path: PathLike) -> dict[str, dict[str, Any]]:
    """The settings, totals and tables of what `path` holds, by kind: `dataset`, `model` or `corpus`."""
    return {folder.manifest.kind: summarize(folder) for folder in open_folders(path)}


@system_errors()
@one_version
def verify(path: PathLike) -> dict[str, int]:
    """Checks every shard, the n-gram index, and that a run's model is of its dataset.

    Returns the number of shards, by the kind of folder.
    """
    root, folders = Location.of(path), open_folders(path)
    if folders[0].location != root:
        for part in (folders[0].location.parent / name for name in RUN_PARTS):
            if part.exists():
                open_folders(part)  # So that an unfinished one fails.
    checked = {folder.manifest.kind: verify_folder(folder) for folder in folders}
    for folder in folders:
        if isinstance(folder.manifest, DatasetManifest):
            from gramloom.language.index_files import verify_index

            if faults := verify_index(Folder(folder.location, folder.manifest)):
                raise InputError("\n  ".join(faults))
    if not belong_together([folder.manifest for folder in folders]):
        raise InputError(
            f"the model in {root} was not trained on the dataset beside it; "
            "repeat `run` with --overwrite to train it again"
        )
    return checked
