"""Where the replacement of a finished folder waits, so that readers can follow it as it moves in.

A replacement is built in `_gramloom/next`. Once it is complete, the writer takes the old manifest
away, moves the shards, and moves the new manifest last. So a folder without a manifest is read from
its complete replacement, if it has one, and a crash in mid-move leaves it readable.

`run` replaces two folders as one. It builds both in its own `_gramloom/next`, and neither counts as
complete until the file `ready` lies beside them.
"""

from collections.abc import Callable, Collection
from contextlib import suppress

from gramloom.schemas.errors import InputError
from gramloom.schemas.manifest import (
    MANIFEST,
    CorpusManifest,
    DatasetManifest,
    Manifest,
    ModelManifest,
    parse_manifest,
)
from gramloom.storage.locations import Location
from gramloom.storage.pointer import live_run

WORK = "_gramloom"
"""Holds a run's unfinished work, and marks the folder as ours until there is a manifest."""

RUN_PARTS = ("dataset", "model")
READY = "ready"

_LOOKS = 3  # Further tries, when a folder's manifests are missing or do not match.

Found = dict[Location, Manifest]
"""Finished folders, each with its manifest."""


def staging(root: Location) -> Location:
    """Where a replacement of `root` is built."""
    return root / WORK / "next"


def read_manifest(root: Location) -> DatasetManifest | ModelManifest | CorpusManifest | None:
    """The manifest that lies in `root` itself."""
    file, refused = root / MANIFEST, None
    with suppress(FileNotFoundError):
        while file.is_file():
            data = file.read().to_pybytes()
            try:
                return parse_manifest(data, str(file))
            except InputError:
                # An object that is replaced in mid-read comes cut to its old length.
                if data == refused:
                    raise
                refused = data
    return None


def complete_replacement(root: Location) -> Location | None:
    """The folder whose contents are to move into `root`, or are moving now."""
    if root.name in RUN_PARTS:
        both = staging(root.parent)
        with suppress(OSError):  # The user may lack permission to look outside `root`.
            if (both / READY).is_file() and (both / root.name / MANIFEST).is_file():
                return both / root.name
    return staging(root) if (staging(root) / MANIFEST).is_file() else None


def newest_manifest(root: Location) -> Manifest | None:
    """That of the complete replacement of `root` if it has one, or else its own."""
    staged = complete_replacement(root)
    return (read_manifest(staged) if staged else None) or read_manifest(root)


def find_manifests(root: Location) -> Found:
    """The dataset or model at `root`, or both if it is the output of `run` or of a job."""
    found = _look(root, read_manifest)
    if not found and (run := live_run(root)):
        return find_manifests(run)
    # A manifest may be on the move, and the two halves of a run do not move at the same instant.
    for _ in range(_LOOKS):
        if root in found or (len(found) == len(RUN_PARTS) and belong_together(found.values())):
            break
        found = _look(root, newest_manifest)
    return found


def belong_together(manifests: Collection[Manifest]) -> bool:
    """Whether each model among them was trained on each dataset among them."""
    return all(
        model.dataset == dataset.fingerprint()
        for model in manifests
        for dataset in manifests
        if isinstance(model, ModelManifest) and isinstance(dataset, DatasetManifest)
    )


def _look(root: Location, read: Callable[[Location], Manifest | None]) -> Found:
    if manifest := read(root):
        return {root: manifest}
    return {root / name: manifest for name in RUN_PARTS if (manifest := read(root / name))}
