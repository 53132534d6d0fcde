"""DuckDB: `duckdb:///relative.db` or `duckdb:////absolute.db`, with vectors as `FLOAT[n]`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from gramloom.schemas.commands import LoadSettings
from gramloom.schemas.errors import SettingsError
from gramloom.storage.locations import Location
from gramloom.storage.signals import signals_deferred
from gramloom.warehouses.base import (
    MARK,
    Existing,
    ReadBack,
    Staged,
    create_table,
    driver_error,
    fits,
    quoted,
)
from gramloom.warehouses.contents import TableContents

_URL = re.compile(r"duckdb:///(?!(?:.*/)?:memory:|.*://|.*\?\w+=)(.+)", re.DOTALL)
_INCOMING = "gramloom incoming rows"
_TYPES = {
    "string": "VARCHAR",
    "int32": "INTEGER",
    "int64": "BIGINT",
    "float": "FLOAT",
    "vector": "FLOAT[{dim}]",
}


@contextmanager
def connect(url: str, settings: LoadSettings) -> Iterator["DuckDb"]:
    file = _file(url)
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with duckdb.connect(file) as connection:
            yield DuckDb(connection, settings.namespace)
    except duckdb.Error as error:
        busy = any(word in str(error).lower() for word in ("set lock", "conflict", "no space"))
        raise driver_error("DuckDB", error, transient=busy) from None


class DuckDb:
    """The transaction is the stage: nobody sees the rows until it commits."""

    is_embedded = True

    def __init__(self, connection: duckdb.DuckDBPyConnection, namespace: str | None) -> None:
        self._connection = connection
        self._sql("SET enable_progress_bar = false; BEGIN")
        ((database, schema, path, engine),) = self._sql(
            "SELECT database_name, current_schema(), path, type FROM duckdb_databases() "
            "WHERE database_name = current_database()"
        )
        # DuckDB opens a Parquet, CSV or JSON file as a database in memory, which stores nothing.
        if path is None or engine != "duckdb":
            raise SettingsError("the URL names a file that is not a DuckDB database; name another")
        self._database, self._schema = database, namespace or schema

    def existing(self, contents: TableContents) -> Existing | None:
        listed = self._sql(
            "SELECT table_schema, table_name, table_type, table_comment "
            "FROM information_schema.tables WHERE table_catalog = current_database()"
        )
        names = (self._schema, contents.name)
        found = [row for row in listed if _folded(row[:2]) == _folded(names)]
        if not found:
            return None
        schema, name, kind, comment = found[0]
        if kind != "BASE TABLE":
            return Existing(kind=kind.lower())
        if (schema, name) != names:
            return Existing(other_spelling=f"{schema}.{name}")
        described = self._sql(f"DESCRIBE {self._table(contents)}")
        types, wanted = {column: type_ for column, type_, *_ in described}, contents.types(_TYPES)
        is_alike = list(types) == list(wanted) and types.get("vector") == wanted.get("vector")
        return Existing(comment, list(types), is_alike)

    def stage(
        self, contents: TableContents, parts: Iterator[pa.Table], existing: Existing | None
    ) -> None:
        table = self._table(contents)
        if fits(existing):
            self._sql(f"DELETE FROM {table}")  # Which keeps the user's indexes.
        else:
            self._sql(f"{create_table(existing)} {table} ({contents.declaration(_TYPES)})")
            self._sql(f"COMMENT ON TABLE {table} IS '{MARK}'")
        for part in parts:
            with signals_deferred():
                self._connection.register(_INCOMING, part)
            self._sql(f"INSERT INTO {table} SELECT * FROM {quoted(_INCOMING)}")

    def read_back(self, contents: TableContents, keys: Sequence[str], *, staged: bool) -> ReadBack:
        table = self._table(contents)
        ((rows, of_this_run),) = self._sql(
            f"SELECT count(*), count_if(run_id = ?) FROM {table}", contents.run_id
        )
        found = self._sql(f"SELECT * FROM {table} WHERE {contents.key} IN ?", keys)
        return ReadBack(rows, of_this_run or 0, found)

    def swap(self, staged: Staged) -> None:
        self._sql("COMMIT")

    def _table(self, contents: TableContents) -> str:
        # Without the database, a schema called `temp`, or called as the file is, would mean a database.
        return quoted(self._database, self._schema, contents.name)

    def _sql(self, statement: str, *values: object) -> list[Any]:
        # DuckDB turns a signal into a RuntimeError, and may then finish the statement all the same.
        with signals_deferred():
            return self._connection.execute(statement, values).fetchall()


def _file(url: str) -> Path:
    if not (parts := _URL.fullmatch(url)):
        raise SettingsError(
            "write duckdb:///relative.db or duckdb:////absolute.db: a local file, with no options"
        )
    return Path(Location.of(parts[1]).path)


def _folded(names: Sequence[str]) -> list[bytes]:
    """DuckDB ignores the case of ASCII letters in a name, even a quoted one, and of no others."""
    return [name.encode().lower() for name in names]
