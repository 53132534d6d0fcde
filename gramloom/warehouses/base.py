"""What every warehouse must be able to do."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

from gramloom.schemas.errors import GramloomError, SettingsError, TransientError
from gramloom.warehouses.contents import TableContents

MARK = "Written by gramloom, which replaces all its rows with each load."
"""The comment by which we know our own tables."""


class Existing(NamedTuple):
    """Whatever the warehouse would take the table's name to mean."""

    comment: str | None = None
    columns: Sequence[str] = ()
    fits: bool = False  # Whether it has the new columns, with vectors of their length.
    kind: str = "table"  # Or a view, an index and so on, in the warehouse's own words.
    other_spelling: str | None = None  # Its name, if that differs in case from the one asked for.


Staged: TypeAlias = Mapping[TableContents, Existing | None]
"""The tables that wait to be swapped in, each with what it replaces."""


class ReadBack(NamedTuple):
    rows: int
    of_this_run: int
    found: Sequence[Sequence[Any]]  # The whole rows of the keys that were asked for.


class Warehouse(Protocol):
    """A connection that is used for one load. Closing it undoes whatever was not swapped in."""

    is_embedded: bool  # Whether it runs in this process, so that a swap waits for nobody.

    def existing(self, contents: TableContents) -> Existing | None: ...

    def stage(
        self, contents: TableContents, parts: Iterator[pa.Table], existing: Existing | None
    ) -> None:
        """Writes the rows where no reader of the table sees them."""

    def read_back(self, contents: TableContents, keys: Sequence[str], *, staged: bool) -> ReadBack:
        """Counts the table's or the stage's rows, and fetches those of `keys`."""

    def swap(self, staged: Staged) -> None:
        """Puts the staged rows in the tables' places, in one transaction as far as it can."""


def quoted(*names: str | None) -> str:
    """A dotted name in standard SQL."""
    return ".".join('"' + name.replace('"', '""') + '"' for name in names if name)


def fits(existing: Existing | None) -> bool:
    """Whether the table can stay, and have only its rows replaced."""
    return existing is not None and existing.fits


def create_table(existing: Existing | None) -> str:
    """A load replaces only what it has looked at, never a table that somebody made meanwhile."""
    return "CREATE OR REPLACE TABLE" if existing else "CREATE TABLE"


def driver_error(warehouse: str, error: Exception, *, transient: bool) -> GramloomError:
    """A driver's error as one of ours, on one line."""
    message = f"{warehouse}: {' '.join(str(error).split())}"
    return TransientError(message) if transient else SettingsError(message)


def write_parquet(contents: TableContents, parts: Iterator[pa.Table], folder: Path) -> Path:
    """One file for a warehouse's own loader, with only the plainest encodings."""
    file = folder / "rows.parquet"
    # BigQuery refuses a REQUIRED column for a NULLABLE one. These are the modes that its
    # own client writes: nullable columns, and for a REPEATED one a required list of nullable values.
    vector = pa.field("vector", pa.list_(pa.field("element", pa.float32())), nullable=False)
    schema = pa.schema(
        vector if field.name == "vector" else field.with_nullable(True) for field in contents.schema
    )
    with pq.ParquetWriter(file, schema, use_dictionary=["run_id"]) as writer:
        for part in parts:
            writer.write_table(part.cast(schema))
    return file
