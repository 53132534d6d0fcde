"""Where a dataset's index lies, and how its arrays are written, opened and verified.

An index is a folder with a file for each array, `checksums` for their blocks, and `contents.json`.
It is derived from the dataset, so a damaged one is thrown away and built again.
"""

import fcntl
import logging
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np

from gramloom.arrays import Array, offsets_of
from gramloom.language.checked import CheckedArray, DamagedIndexError, block_checksums, block_count
from gramloom.schemas.errors import SettingsError
from gramloom.schemas.record import Record, digest
from gramloom.storage.folders import INDEX, Dataset
from gramloom.threads import map_ahead

log = logging.getLogger(__name__)

_LAYOUT = 2  # Part of the folder's name, so that a release never reads another's layout.

Arrays = dict[str, CheckedArray]
Parts = Iterable[tuple[str, Array]]
"""Named arrays. Parts with the same name are joined end to end."""


class _Contents(Record):
    arrays: dict[str, tuple[str, int, int]]  # Each one's dtype, columns, and size in bytes.
    seal: str  # A digest of `arrays` and of the folder's name, which names the dataset.


def open_arrays(dataset: Dataset, parts: Callable[[], Parts], *, thorough: bool = False) -> Arrays:
    """The index, built from `parts` if there is no sound one. `thorough` checks every block now.

    Readers that arrive together wait for one of them to build it. A killed builder blocks none.
    """
    folders = _folders(dataset)
    writable = [folder for folder in folders if _may_write(folder.parent)]
    # A writable one comes first: it may have been built because a read-only one is damaged.
    for folder in dict.fromkeys([*writable, *folders]):
        if arrays := _open_if_sound(folder, thorough):
            return arrays
    if not writable:
        raise SettingsError(
            f"there is nowhere to write the index of {dataset.location}; "
            "set GRAMLOOM_CACHE to a folder that you can write"
        )
    with _locked(own := writable[0]):
        if arrays := _open_if_sound(own, thorough):
            return arrays
        why = "the index was damaged" if own.exists() else "this happens once"
        log.info("indexing %s in %s; %s", dataset.location, own.parent, why)
        _write(own, parts())
        return _open(own, thorough=False)


def verify_index(dataset: Dataset) -> list[str]:
    """A line for each damaged index of the dataset. It is discarded, so that a query rebuilds it."""
    faults = []
    for folder in (each for each in _folders(dataset) if os.access(each, os.R_OK)):
        try:
            _open(folder, thorough=True)
        except DamagedIndexError as error:
            if not _may_write(folder.parent):
                faults.append(f"{error}; delete {folder}, and the next query will rebuild it")
                continue
            with _locked(folder):
                if not _open_if_sound(folder, thorough=True):  # A query may just have rebuilt it.
                    shutil.rmtree(folder, ignore_errors=True)
            faults.append(f"{error}; the index was discarded, and the next query will rebuild it")
    return faults


def _folders(dataset: Dataset) -> list[Path]:
    """Beside the dataset if we can, so that the index goes when the dataset does."""
    if chosen := os.environ.get("GRAMLOOM_CACHE"):
        homes = [Path(chosen)]
    else:
        homes = [Path(dataset.location.path, INDEX)] if dataset.location.is_local else []
        with suppress(RuntimeError):  # A container's user may have no home.
            homes.append(
                Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "gramloom").expanduser()
            )
    return [home / f"{dataset.manifest.fingerprint()}-{_LAYOUT}" for home in homes]


def _may_write(home: Path) -> bool:
    """Whether it can be written to, or else made."""
    nearest = next(path for path in (home, *home.parents) if os.access(path, os.F_OK))
    return nearest.is_dir() and os.access(nearest, os.W_OK)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _open_if_sound(folder: Path, thorough: bool) -> Arrays | None:
    try:
        return _open(folder, thorough)
    except (DamagedIndexError, NotADirectoryError, PermissionError):
        return None


def _open(folder: Path, thorough: bool) -> Arrays:
    try:
        contents = _Contents.model_validate_json((folder / "contents.json").read_bytes())
        if contents.seal != _seal(folder, contents.arrays):
            raise DamagedIndexError(f"the index file {folder / 'contents.json'} is damaged")
        sizes = {name: size for name, (_, _, size) in contents.arrays.items()}
        bounds = offsets_of(np.array([block_count(size) for size in sizes.values()]))
        for name, size in (sizes | {"checksums": 8 * bounds[-1]}).items():
            if (folder / name).stat().st_size != size:
                raise DamagedIndexError(f"the index file {folder / name} has the wrong size")
        checksums = np.split(np.fromfile(folder / "checksums", np.uint64), bounds[1:-1])
        arrays = {
            name: CheckedArray(folder / name, dtype, columns, sums)
            for (name, (dtype, columns, _)), sums in zip(
                contents.arrays.items(), checksums, strict=True
            )
        }
    except (FileNotFoundError, ValueError):
        raise DamagedIndexError(f"a file of the index {folder} is missing or damaged") from None
    if thorough:
        for array in arrays.values():
            array.whole()
    return arrays


def _write(folder: Path, parts: Parts) -> None:
    """Nothing is synced to disk: what a power cut tears, the checksums find."""
    draft, fingerprint = folder.with_suffix(".draft"), folder.name.rpartition("-")[0]
    older = [folder.with_name(f"{fingerprint}-{layout}") for layout in range(1, _LAYOUT)]
    for stale in (folder, draft, *older):
        shutil.rmtree(stale, ignore_errors=True)
    draft.mkdir()
    try:
        arrays = {}
        with ExitStack() as stack:
            files = {}
            for name, part in parts:
                if name not in files:
                    files[name] = stack.enter_context((draft / name).open("wb"))
                files[name].write(np.ascontiguousarray(part).data)
                columns = part.shape[1] if part.ndim > 1 else 1
                arrays[name] = (part.dtype.str, columns, files[name].tell())
        checksums = map_ahead(block_checksums, [draft / name for name in arrays])
        np.concatenate(list(checksums)).tofile(draft / "checksums")
        contents = _Contents(arrays=arrays, seal=_seal(folder, arrays))
        (draft / "contents.json").write_text(contents.model_dump_json())
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _seal(folder: Path, arrays: dict[str, tuple[str, int, int]]) -> str:
    return digest([folder.name, list(arrays.items())])
