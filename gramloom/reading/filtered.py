"""The output of `filter` as input: it stands for its records, and only once it is complete."""

import logging
import re
from collections.abc import Iterable

from pyarrow import fs

from gramloom.schemas.errors import InputError
from gramloom.schemas.filtering import RECORDS, SCORES
from gramloom.schemas.manifest import MANIFEST, CorpusManifest
from gramloom.storage.claims import claim_file
from gramloom.storage.locations import Location
from gramloom.storage.replacement import WORK, read_manifest

log = logging.getLogger(__name__)

_SHARD = re.compile(rf"(.*)/(?:{RECORDS}|{SCORES})/\d{{7,}}-\d{{7,}}\.[a-z0-9.]+")

Listed = tuple[fs.FileInfo, bool]
"""A file, and whether it is visible."""


def as_filtered(named: Location, files: Iterable[Listed], ours: tuple[str, ...]) -> list[Listed]:
    """The files that `named` led to, less those of a filtered corpus that are not to be read.

    A corpus that lies among the files that it was made from is left out, or its records would be
    read twice. `ours` are the starts of the addresses of this run's own outputs.
    """
    listed = list(files)
    shards = (_SHARD.fullmatch(info.path) for info, visible in listed if visible)
    roots = {found[1] for found in shards if found and f"/{WORK}/" not in found[0]}
    roots = {root for root in roots if not f"{named.at(root)}/".startswith(ours)}
    corpora = {root: found for root in sorted(roots) if (found := _manifest(named.at(root)))}
    if not corpora:
        return listed

    inside = tuple(f"{root}/" for root in corpora)
    wanted = [(info, visible) for info, visible in listed if not info.path.startswith(inside)]
    others = {str(named.at(info.path)) for info, visible in wanted if visible}
    others = {path for path in others if not path.startswith(ours)}
    by_path = {info.path: (info, visible) for info, visible in listed}
    for path, manifest in corpora.items():
        root = named.at(path)
        if any(file.path in others for file in manifest.inputs):
            log.info("%s is not read, since it was filtered from the files beside it", root)
            continue
        if others:
            raise InputError(
                f"{named} holds other files beside {root}, which `filter` wrote; name each of the "
                "files and folders to read"
            )
        for shard in manifest.tables.get(RECORDS, ()):
            entry = by_path.get((root / shard.path).path)
            is_wanted = entry is not None or (root / MANIFEST).path in by_path
            if is_wanted and (entry is None or entry[0].size != shard.size):
                raise InputError(f"shard {root / shard.path} is missing or damaged")
            if entry:
                wanted.append(entry)
    return wanted


def _manifest(root: Location) -> CorpusManifest | None:
    """None if the files only look like ours, as when they have been copied elsewhere."""
    manifest = read_manifest(root)
    if manifest is None and claim_file(root).exists():
        raise InputError(f"{root} is unfinished; run the command that made it again")
    return manifest if isinstance(manifest, CorpusManifest) else None
