"""The rows that a load writes: a model's vectors, and the table of its neighbours."""

import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from gramloom.arrays import Ragged, contiguous
from gramloom.items.neighbours import default_kind, neighbour_batches, neighbour_schema
from gramloom.schemas.commands import Kind, LoadSettings
from gramloom.schemas.tables import LABELS
from gramloom.storage.folders import Model, vector_table
from gramloom.storage.shards import read_shard
from gramloom.threads import map_ahead

_NEIGHBOURS_AT_A_TIME = 1 << 18
_RUN_ID = pa.field("run_id", pa.string())


@dataclass(frozen=True, eq=False)
class TableContents:
    """What one table is to hold."""

    name: str
    schema: pa.Schema  # It ends with `run_id`.
    identity: tuple[str, ...]  # The columns that tell one row from another.
    rows: int
    run_id: str
    read: Callable[[], Iterator[pa.Table]]  # The rows in parts, which may lack columns.
    dim: int | None = None  # Of its vectors, if it has any.
    stage: str = field(default_factory=lambda: f"gramloom_{uuid.uuid4().hex}")

    @property
    def columns(self) -> list[str]:
        return list(self.schema.names)

    @property
    def key(self) -> str:
        """The column by which rows are looked up."""
        return self.identity[0]

    def parts(self) -> Iterator[pa.Table]:
        for part in self.read():
            part = part.append_column(_RUN_ID, pa.repeat(self.run_id, len(part)))
            columns = [
                part[each.name]
                if each.name in part.column_names
                else pa.nulls(len(part), each.type)
                for each in self.schema
            ]
            yield pa.table(columns, schema=self.schema)

    def types(self, names: Mapping[str, str]) -> dict[str, str]:
        """Each column's type, given a warehouse's `names` for Arrow's. A vector's may hold `{dim}`."""
        return {
            each.name: names["vector" if each.name == "vector" else str(each.type)].format(
                dim=self.dim
            )
            for each in self.schema
        }

    def declaration(self, names: Mapping[str, str]) -> str:
        """The columns as `CREATE TABLE` lists them."""
        return ", ".join(f"{column} {type_}" for column, type_ in self.types(names).items())


def vector_contents(model: Model, run_id: str, settings: LoadSettings) -> TableContents:
    """Documents with a zero vector are left out, since their cosine is NaN."""
    source, key = vector_table(model, settings.documents)
    dim, stored = (
        model.manifest.settings.dim,
        [name for name in source.schema.names if name != "id"],
    )
    fields = [source.schema.field(name) for name in stored]
    left_out = model.manifest.empty_documents if settings.documents else 0
    is_labelled = not settings.documents and _has_label_columns(model)
    if is_labelled:
        fields.append(pa.field("label", pa.string()))

    def read() -> Iterator[pa.Table]:
        labels, first = contiguous(model.read(LABELS)["label"]), 0
        shards = model.shards(source)
        for part in map_ahead(partial(read_shard, model.location, columns=stored), shards, 1):
            if is_labelled and len(labels):
                part = part.append_column("label", labels[first : first + len(part)])
                first += len(part)
            if left_out:
                vectors = Ragged.of(part["vector"]).values.reshape(len(part), dim)
                part = part.filter(vectors.any(axis=1))
            yield part

    rows = model.manifest.rows(source.name) - left_out
    schema = pa.schema([*fields, _RUN_ID])
    return TableContents(settings.table, schema, (key,), rows, run_id, read, dim)


class Searches(AbstractContextManager["Searches"]):
    """A model's tables of neighbours, in temporary files, so that several loads share each search."""

    def __init__(self, model: Model) -> None:
        self._model, self._folders = model, ExitStack()
        self._files: dict[tuple[int, Kind], Path] = {}

    def __exit__(self, *_: object) -> None:
        self._folders.close()

    def file(self, top: int, kind: Kind | None) -> Path:
        search = top, kind or default_kind(self._model)
        if search not in self._files:
            folder = self._folders.enter_context(tempfile.TemporaryDirectory(prefix="gramloom-"))
            file = Path(folder, "neighbours.parquet")
            batches = neighbour_batches(self._model, *search)
            with pq.ParquetWriter(file, batches.schema) as writer:
                for batch in batches:
                    writer.write_batch(batch)
            self._files[search] = file
        return self._files[search]


def neighbour_contents(
    model: Model, run_id: str, name: str, settings: LoadSettings, searches: Searches
) -> TableContents:
    """The search runs now, so that no warehouse is kept waiting for it."""
    file = searches.file(settings.top, settings.kind)

    def read() -> Iterator[pa.Table]:
        with pq.ParquetFile(file) as stored:
            yield from map(pa.table, stored.iter_batches(_NEIGHBOURS_AT_A_TIME))

    schema = neighbour_schema(_has_label_columns(model)).append(_RUN_ID)
    rows = pq.read_metadata(file).num_rows
    return TableContents(name, schema, ("token", "rank"), rows, run_id, read)


def _has_label_columns(model: Model) -> bool:
    """A model of events always has, so that a job can gain `--items`, or roll back past that night."""
    return model.manifest.dataset_settings.events or bool(model.shards(LABELS))
