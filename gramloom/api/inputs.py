"""What a caller names as a corpus: paths, a table in memory, or a stream of texts."""

import importlib
import os
import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import Any, Protocol, TypeAlias

import pyarrow as pa

from gramloom.reading.inputs import Corpus, find_inputs
from gramloom.reading.memory import MemoryReader, is_table
from gramloom.reading.spool import spooled
from gramloom.schemas.errors import GramloomError, InputError, SettingsError
from gramloom.schemas.settings import PrepareSettings
from gramloom.schemas.wording import is_on_command_line
from gramloom.storage.locations import Location, PathLike


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class HuggingFaceDataset(Protocol):
    def with_format(self, type: Any) -> Any: ...


Paths: TypeAlias = PathLike | Iterable[PathLike]
Table: TypeAlias = ArrowStream | HuggingFaceDataset
Inputs: TypeAlias = Paths | Table
Texts: TypeAlias = Iterable[str | Sequence[str] | Sequence[int] | Mapping[str, Any] | Table] | Table

_USE_TEXTS = "`inputs` takes paths or one table; pass texts themselves as texts=..., with out=..."
# It has a file's suffix, or it has a folder or a wildcard and no white space.
_LIKE_A_PATH = re.compile(r"[^\n\0]{1,255}\.[a-z][a-z0-9]{0,7}|\S*[/*]\S*")
_OBJECT = re.compile(r"(s3|gs|gcs|file|abfss?|hdfs)://")
_ROWS_CHECKED = 8


@contextmanager
def corpus_of(
    inputs: Inputs | None, texts: Texts | None, outputs: list[Location], settings: PrepareSettings
) -> Iterator[Corpus]:
    """The corpus, known by its content, for a dataset in the first of `outputs`."""
    if (inputs is None) == (texts is None):
        raise SettingsError("pass either `inputs` (paths or a table) or `texts`, and not both")
    if texts is None and not is_table(inputs):
        found = find_files(inputs, outputs)  # Before Beam is imported: a typing slip fails at once.
        with ThreadPoolExecutor(1) as pool:  # Files are hashed in the second that the import takes.
            hashed = pool.submit(found.with_checksums)
            importlib.import_module("gramloom.pipelines.running.submit")
        yield hashed.result()
        return
    tables = MemoryReader(settings).tables(inputs if texts is None else texts)
    if texts is None and not (settings.text_field or settings.row_fields()):
        tables = _refusing_paths(tables)
    near = Location.of(settings.scratch) if settings.scratch else outputs[0]
    with spooled(_refusing_missing_files(tables), near) as spool:
        yield spool


def find_files(inputs: Any, outputs: list[Location]) -> Corpus:
    if isinstance(inputs, str | os.PathLike):
        inputs = [inputs]
    if isinstance(inputs, Mapping) and any(map(is_table, inputs.values())):
        raise InputError(f"`inputs` takes one table; pick one of {list(inputs)[:5]}")
    if not isinstance(inputs, Iterable):
        raise InputError(f"{_USE_TEXTS}. This is a {type(inputs).__name__}")
    paths = []
    for each in inputs:
        if not isinstance(each, str | os.PathLike):
            raise InputError(f"{_USE_TEXTS}. These hold a {type(each).__name__}")
        paths.append(each)
    if not paths:
        raise SettingsError("name at least one input file, folder or glob")
    if is_on_command_line():
        return find_inputs(paths, outputs)
    for path in paths:
        if isinstance(path, str) and _is_text(path):
            raise InputError(f"{reprlib.repr(path)} is no file. {_USE_TEXTS}")
    return find_inputs(paths, outputs)


def _is_text(given: str) -> bool:
    """Whether it names no file, and was more likely meant as a text than as a path."""
    if _LIKE_A_PATH.fullmatch(given) and max(map(len, os.fsencode(given).split(b"/"))) <= 255:
        return False
    if _is_file(given):
        return False
    try:
        find_inputs([given], [])
    except (GramloomError, OSError, ValueError):
        return True
    return False


def _refusing_paths(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """A column of files' names would otherwise be trained on as if the names were the texts."""
    for table in islice(tables, 1):
        first = table[0][:_ROWS_CHECKED].to_pylist()
        if all(isinstance(text, str) and _is_file(text) for text in first):
            raise InputError(
                "this column holds the names of files. To read those, pass list(column); to train "
                "on the names themselves, pass texts=column"
            )
        yield table
    yield from tables


def _is_file(text: str) -> bool:
    """An object's address is taken on trust, so that no text causes a request."""
    return bool(_OBJECT.match(text)) or os.path.exists(text)  # noqa: PTH110 (Path's may raise.)


def _refusing_missing_files(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """The caller's own generator may open files, and trying again will not make one appear."""
    try:
        yield from tables
    except FileNotFoundError as error:
        raise InputError(f"the texts cannot be read: {error}") from error
