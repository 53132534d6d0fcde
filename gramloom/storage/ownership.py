"""Deleting from a dataset or a model only the files that its manifest or its claim accounts for."""

import re
from collections.abc import Collection, Iterable

from gramloom.schemas.errors import InputError
from gramloom.schemas.filtering import RECORD_SUFFIX
from gramloom.schemas.manifest import MANIFEST, Manifest
from gramloom.storage.claims import claim_file, delete_scratch, read_claim
from gramloom.storage.folders import INDEX
from gramloom.storage.locations import Location
from gramloom.storage.replacement import WORK, read_manifest, staging

_TABLE_FOLDERS = (
    "vocabulary",
    "sequences",
    "documents",
    "groups",
    "triples",
    "ngrams",
    "rejected",
    "held-out",
    "phrases",
    "embeddings",
    "labels",
    "popularity",
    "cooccurrences",
    "families",
    "seen-groups",
    "weights",
    "records",
    "scores",
)
# A shard's name, or that of the hidden draft which a killed writer leaves.
_SHARD = re.compile(r"\.?(draw-\d+-)?\d{7,}(-\d{7,})?" + RECORD_SUFFIX + r"(\.[0-9a-f]{32}\.tmp)?")
_MANIFEST_DRAFT = re.compile(r"\.manifest\.json\.[0-9a-f]{32}\.tmp")
_INDEX_ENTRY = re.compile(r"[0-9a-f]{32}-.*")  # It starts with its dataset's fingerprint.


def remove_output(root: Location) -> None:
    """Deletes a dataset or a model, finished or not. Other files stay, and so do their folders.

    Safe to repeat from wherever a crash left it.
    """
    if (root / MANIFEST).is_file():
        try:
            read_manifest(root)
        except InputError:
            return  # Nothing says which of the files are ours.
        retire_manifest(root)
    if incoming := read_manifest(staging(root)):  # Some of its shards may have moved in.
        _delete(root, (root / shard.path for shard in incoming.shards()))
    if not delete_retired(root, None) and claim_file(root).exists():
        delete_unfinished(root)
    delete_work(root)
    root.delete_if_empty()


def retire_manifest(root: Location) -> None:
    """Hides a folder from readers, but keeps the list of its shards for `delete_retired`."""
    if (root / MANIFEST).is_file():
        (root / MANIFEST).move(_retired(root) / MANIFEST)


def has_retired_manifest(root: Location) -> bool:
    return (_retired(root) / MANIFEST).exists()


def delete_retired(root: Location, successor: Manifest | None) -> bool:
    """Deletes the retired manifest's files, but not `successor`'s. False if there is none."""
    if (old := read_manifest(_retired(root))) is None:
        return False
    kept = {shard.path for shard in successor.shards()} if successor else set()
    _delete(root, (root / shard.path for shard in old.shards() if shard.path not in kept))
    index = root / INDEX
    for entry in [] if index.is_file() else index.entries():
        if _INDEX_ENTRY.fullmatch(entry.base_name):
            root.at(entry.path).delete()
    index.delete_if_empty()
    return True


def delete_unfinished(root: Location, kept: Collection[str] = ()) -> None:
    """In a folder that was empty when it was claimed, deletes the shards that are not in `kept`."""
    tables = [root / name for name in _TABLE_FOLDERS]
    files = [file for table in tables if not table.is_file() for file in table.files()]
    ours = [file.path for file in files if _SHARD.fullmatch(file.base_name)]
    ours += [entry.path for entry in root.entries() if _MANIFEST_DRAFT.fullmatch(entry.base_name)]
    _delete(root, (root.at(path) for path in ours if path[len(root.path) + 1 :] not in kept))


def delete_work(root: Location, scratch: Location | None = None) -> None:
    """Deletes all that is kept for a rerun. The claim goes last, since it says what is ours."""
    delete_scratch(root, read_claim(root), scratch)
    clear_work(root)
    (root / WORK).delete()


def clear_work(root: Location) -> None:
    """Empties the work folder, but for the claim."""
    for entry in (root / WORK).entries():
        if entry.path != claim_file(root).path:
            root.at(entry.path).delete()


def _retired(root: Location) -> Location:
    return root / WORK / "retired"


def _delete(root: Location, files: Iterable[Location]) -> None:
    """Deletes files, and then the tables' folders that this has emptied."""
    tables = set()
    for file in files:
        if file.is_file():
            file.delete()
        tables.add(file.parent)
    for table in tables:
        table.delete_if_empty()
        if table.parent != root:
            table.parent.delete_if_empty()
