"""Where an index lies, and how its arrays are written, opened and verified.

An index is a folder with a file for each array, `checksums` for their blocks, and `contents.json`.
It is derived from a dataset or an ARPA file, so a damaged or stale one is built again.
"""

import fcntl
import logging
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import xxhash

from gramloom.arrays import Array, offsets_of
from gramloom.language.checked import CheckedArray, DamagedIndexError, block_checksums, block_count
from gramloom.reading.inputs import Source
from gramloom.schemas.errors import SettingsError
from gramloom.schemas.record import Record, digest
from gramloom.storage.folders import INDEX, Dataset

log = logging.getLogger(__name__)

_LAYOUT = 3  # Part of the folder's name, so that a release never reads another's layout.

T = TypeVar("T")

Arrays = dict[str, CheckedArray]
Parts = Iterable[tuple[str, Array]]
"""Named arrays. Parts with the same name are joined end to end."""


class Store(NamedTuple):
    """The folders in which one index may lie, best first."""

    folders: list[Path]
    shown: str  # What it is an index of.
    version: str = ""  # Of a file, whose index keeps its folder when the file changes.
    local_file: str = ""

    @classmethod
    def of_dataset(cls, dataset: Dataset, part: str = "") -> "Store":
        """Beside the dataset if we can, so that the index goes when the dataset does."""
        name, shown = f"{dataset.manifest.fingerprint()}-{_LAYOUT}", str(dataset.location)
        if part:
            name, shown = f"{name}-{part}", f"the {part.replace('-', ' ')} of {shown}"
        beside = [Path(dataset.location.path, INDEX)] if dataset.location.is_local else []
        return cls([home / name for home in _homes(beside)], shown)

    @classmethod
    def of_file(cls, source: Source) -> "Store":
        """In the cache, since the folder that the file is in is not ours to write in."""
        location = source.location
        name = f"arpa-{digest(str(location))}-{_LAYOUT}"
        version = digest([source.size, source.checksum or (source.modified_ns, source.changed_ns)])
        local_file = location.path if location.is_local else ""
        return cls([home / name for home in _homes([])], str(source), version, local_file)


class _Contents(Record):
    arrays: dict[str, tuple[str, int, int]]  # Each one's dtype, columns, and size in bytes.
    local_file: str
    seal: str  # A digest of the rest, the checksums, the folder's name and the store's version.


def open_arrays(
    store: Store, parts: Callable[[], Parts], use: Callable[[Arrays], T], *, thorough: bool = False
) -> T:
    """What `use` makes of the index, which is built from `parts` if there is no sound one.

    `thorough` checks every block now. Readers that arrive together wait for one of them to build it.
    A killed builder blocks none.
    """
    writable = [folder for folder in store.folders if _may_write(folder.parent)]
    # A writable one comes first: it may have been built because a read-only one is damaged.
    for folder in dict.fromkeys([*writable, *store.folders]):
        with suppress(*_UNUSABLE):
            return use(_open(folder, store.version, thorough))
    if not writable:
        raise SettingsError(
            f"there is nowhere to write the index of {store.shown}; "
            "set GRAMLOOM_CACHE to a folder that you can write"
        )
    with _locked(own := writable[0]):
        with suppress(*_UNUSABLE):
            return use(_open(own, store.version, thorough))
        why = "this happens once"
        if own.exists():
            why = (
                "it has changed, or the index was damaged"
                if store.version
                else "the index was damaged"
            )
        log.info("indexing %s in %s; %s", store.shown, own.parent, why)
        _delete_leftovers(own)
        _write(own, store, parts())
        return use(_open(own, store.version, thorough=False))


def verify_index(dataset: Dataset) -> list[str]:
    """A line for each damaged index of the dataset. It is discarded, so that a query rebuilds it."""
    faults, folders = [], list[Path]()
    for main in Store.of_dataset(dataset).folders:
        with suppress(OSError):
            folders += [main, *sorted(main.parent.glob(f"{main.name}-*-counts"))]
    for folder in (each for each in folders if os.access(each, os.R_OK)):
        try:
            _open(folder, "", thorough=True)
        except DamagedIndexError as error:
            if not _may_write(folder.parent):
                faults.append(f"{error}; delete {folder}, and the next query will rebuild it")
                continue
            with _locked(folder):
                try:
                    _open(folder, "", thorough=True)  # A query may just have rebuilt it.
                except DamagedIndexError:
                    shutil.rmtree(folder, ignore_errors=True)
            faults.append(f"{error}; the index was discarded, and the next query will rebuild it")
    return faults


_UNUSABLE = (DamagedIndexError, NotADirectoryError, PermissionError)


def _homes(preferred: list[Path]) -> list[Path]:
    if chosen := os.environ.get("GRAMLOOM_CACHE"):
        return [Path(chosen)]
    return preferred + _own_cache()


def _own_cache() -> list[Path]:
    """A container's user may have no home, and so no cache."""
    with suppress(RuntimeError):
        return [Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "gramloom").expanduser()]
    return []


def _may_write(home: Path) -> bool:
    """Whether it can be written to, or else made."""
    nearest = next(path for path in (home, *home.parents) if os.access(path, os.F_OK))
    return nearest.is_dir() and os.access(nearest, os.W_OK)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    # An index holds all that its model does, and the model may be private.
    mode = 0o700 if folder.parent in _own_cache() else 0o777
    folder.parent.mkdir(mode, parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _open(folder: Path, version: str, thorough: bool) -> Arrays:
    try:
        contents = _Contents.model_validate_json((folder / "contents.json").read_bytes())
        checksums = np.frombuffer((folder / "checksums").read_bytes(), np.uint64)
        if contents.seal != _seal(folder, version, contents, checksums):
            raise DamagedIndexError(f"the list of contents of the index {folder} is damaged")
        sizes = {name: size for name, (_, _, size) in contents.arrays.items()}
        for name, size in sizes.items():
            if (folder / name).stat().st_size != size:
                raise DamagedIndexError(f"the index file {folder / name} has the wrong size")
        bounds = offsets_of(np.array([block_count(size) for size in sizes.values()]))
        arrays = {
            name: CheckedArray.mapped(folder / name, dtype, columns, sums)
            for (name, (dtype, columns, _)), sums in zip(
                contents.arrays.items(), np.split(checksums, bounds[1:-1]), strict=True
            )
        }
    except (FileNotFoundError, ValueError):
        raise DamagedIndexError(f"a file of the index {folder} is missing or damaged") from None
    if thorough:
        for array in arrays.values():
            array.whole()
    return arrays


def _delete_leftovers(folder: Path) -> None:
    """Its earlier layouts, and the indexes beside it of files that no longer exist."""
    name = folder.name.removesuffix(f"-{_LAYOUT}")
    for layout in range(1, _LAYOUT):
        shutil.rmtree(folder.with_name(f"{name}-{layout}"), ignore_errors=True)
    for listing in folder.parent.glob(f"arpa-*-{_LAYOUT}/contents.json"):
        with suppress(OSError, ValueError):
            file = _Contents.model_validate_json(listing.read_bytes()).local_file
            if file and not Path(file).exists():
                shutil.rmtree(listing.parent)


def _write(folder: Path, store: Store, parts: Parts) -> None:
    """Nothing is synced to disk: what a power cut tears, the checksums find."""
    draft = folder.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    try:
        arrays = {}
        for name, part in parts:
            with (draft / name).open("ab") as file:
                file.write(np.ascontiguousarray(part).data)
                arrays[name] = (part.dtype.str, part.shape[1] if part.ndim > 1 else 1, file.tell())
            del part  # Before the next is made.
        checksums = np.concatenate([block_checksums(draft / name) for name in arrays])
        (draft / "checksums").write_bytes(checksums.data)
        contents = _Contents(arrays=arrays, local_file=store.local_file, seal="")
        sealed = contents.model_copy(
            update={"seal": _seal(folder, store.version, contents, checksums)}
        )
        (draft / "contents.json").write_text(sealed.model_dump_json(), "utf-8")
        shutil.rmtree(folder, ignore_errors=True)
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _seal(folder: Path, version: str, contents: _Contents, checksums: Array) -> str:
    listed = list(contents.arrays.items())
    return digest(
        [
            folder.name,
            version,
            listed,
            contents.local_file,
            xxhash.xxh3_64_hexdigest(checksums.data),
        ]
    )
