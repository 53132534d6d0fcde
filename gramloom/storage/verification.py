"""Checking a finished folder against its manifest."""

import re

from gramloom.progress import Progress
from gramloom.schemas.errors import InputError
from gramloom.schemas.filtering import RECORD_SUFFIX, RECORDS
from gramloom.schemas.manifest import Manifest, Shard
from gramloom.storage.folders import Folder
from gramloom.storage.replacement import complete_replacement
from gramloom.storage.shards import check_shard
from gramloom.threads import map_ahead

_FAULTS_SHOWN = 20


def verify_folder(folder: Folder[Manifest], *, allow_strays: bool = False) -> int:
    """The number of shards, or an error that names those that are missing, damaged or stray.

    A stray is a file of their kind that lies among the shards, and that the manifest does not list.
    """
    root, shards = folder.location, list(folder.manifest.shards())
    with Progress("verify", sum(shard.size for shard in shards), "bytes") as progress:

        def fault(shard: Shard) -> str | None:
            progress.advance(shard.size)
            try:
                check_shard(root, shard)
            except InputError as error:
                return str(error)
            return None

        faults = list(filter(None, map_ahead(fault, shards)))
    # While a replacement moves in, the old shards lie among the new.
    if not (allow_strays or complete_replacement(root)):
        faults += _strays(folder)
    if len(faults) > _FAULTS_SHOWN:
        faults[_FAULTS_SHOWN:] = [f"and {len(faults) - _FAULTS_SHOWN:,} more"]
    if faults:
        raise InputError("\n  ".join(faults))
    return len(shards)


def _strays(folder: Folder[Manifest]) -> list[str]:
    root = folder.location
    listed = {(root / shard.path).path for shard in folder.manifest.shards()}
    return [
        f"{root.at(file.path)} is not in the manifest, and a glob would read it"
        for table in folder.manifest.tables
        for file in (root / table).files()
        if file.path not in listed and _is_like_a_shard(table, file.path)
    ]


def _is_like_a_shard(table: str, path: str) -> bool:
    """Only the records that `filter` keeps are in other formats than Parquet."""
    return bool(re.search(f"{RECORD_SUFFIX}$" if table == RECORDS else r"\.parquet$", path))
