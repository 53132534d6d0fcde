"""Snowflake: `snowflake://user@account/database/schema?warehouse=...&private_key_file=...`.

Vectors are `VECTOR(FLOAT, n)`. `COPY` cannot load that type, so they come as arrays and are cast.
"""

import json
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

import pyarrow as pa
import snowflake.connector
from snowflake.connector import errors

from gramloom.schemas.commands import LoadSettings
from gramloom.schemas.errors import SettingsError
from gramloom.storage.locations import Location
from gramloom.warehouses.base import (
    MARK,
    Existing,
    ReadBack,
    Staged,
    create_table,
    driver_error,
    fits,
    quoted,
    write_parquet,
)
from gramloom.warehouses.contents import TableContents

# At login the connector would ask every cloud's metadata address where it is running. From version 5
# this variable is the only way to stop it. It stays set, since a background thread reads it.
os.environ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] = "true"

_URL = re.compile(
    r"snowflake://(?:(?P<user>[^:/]*)(?::(?P<password>[^/]*))?@)?(?P<account>[\w.-]+)(?::443)?"
    r"/(?P<database>[^/]+)/(?P<schema>[^/]+)/?"
)
_TYPES = {
    "string": "VARCHAR",
    "int32": "INTEGER",
    "int64": "BIGINT",
    "float": "FLOAT",
    "vector": "ARRAY",  # Until it is cast.
}


@contextmanager
def connect(url: str, settings: LoadSettings) -> Iterator["Snowflake"]:
    options = _options(url, settings.namespace)
    try:
        with closing(snowflake.connector.connect(**options)) as connection:
            yield Snowflake(connection.cursor())
    except errors.Error as error:
        raise driver_error("Snowflake", error, transient=_is_transient(error)) from None


def _options(url: str, namespace: str | None) -> dict[str, Any]:
    address, _, query = url.partition("?")
    if not (parts := _URL.fullmatch(address)):
        raise SettingsError(
            "write snowflake://user@account/database/schema?warehouse=name&private_key_file=path, "
            "with any `/`, `?` or `%` in a name or password percent-encoded"
        )
    # Log out even with a statement running, so that an interrupted load's session does not linger.
    options: dict[str, Any] = {"enable_server_session_keep_alive_auto_detection": False}
    options |= {name: unquote(value) for name, value in parts.groupdict().items() if value}
    if namespace:
        options["schema"] = namespace
    options |= parse_qsl(query)
    if "private_key_file" in options:
        options["private_key_file"] = Location.of(options["private_key_file"]).path
    return options | {"paramstyle": "qmark"}


def _is_transient(error: errors.Error) -> bool:
    """At login, a lost connection or a 502 has the class and the code of a bad key.

    Only the message tells that the connector itself took the failure to be worth retrying.
    """
    return isinstance(error, errors.OperationalError) or "failed after retries" in str(error)


class Snowflake:
    """The stage is a temporary table, which ends with the session."""

    is_embedded = False

    def __init__(self, cursor: Any) -> None:
        self._cursor = cursor

    def existing(self, contents: TableContents) -> Existing | None:
        found = self._sql(
            "SELECT comment, table_type FROM information_schema.tables "
            "WHERE table_schema = CURRENT_SCHEMA() AND table_name = ?",
            _stored_name(contents),
        )
        if not found:
            return None
        comment, kind = found[0]
        if kind != "BASE TABLE":
            return Existing(kind=kind.lower())
        table = quoted(_stored_name(contents))
        names = [row[0].lower() for row in self._sql(f"DESCRIBE TABLE {table}")]
        is_alike = names == contents.columns and comment == MARK
        if is_alike and contents.dim:
            first = self._sql(f"SELECT vector FROM {table} LIMIT 1")
            is_alike = bool(first) and len(_floats(first[0][0])) == contents.dim
        return Existing(comment, names, is_alike)

    def stage(
        self, contents: TableContents, parts: Iterator[pa.Table], existing: Existing | None
    ) -> None:
        stage = contents.stage.upper()
        self._sql(f"CREATE TEMPORARY STAGE {stage}_FILES")
        with tempfile.TemporaryDirectory() as folder:
            file = write_parquet(contents, parts, Path(folder))
            self._sql(f"PUT 'file://{file}' @{stage}_FILES AUTO_COMPRESS = FALSE")
        copied = f"{stage}_ARRAYS" if contents.dim else stage
        self._sql(f"CREATE TEMPORARY TABLE {copied} ({contents.declaration(_TYPES)})")
        self._sql(
            f"COPY INTO {copied} FROM @{stage}_FILES FILE_FORMAT = (TYPE = PARQUET) "
            "MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE"
        )
        if contents.dim:
            cast = f"vector::VECTOR(FLOAT, {contents.dim}) AS vector"
            columns = ", ".join(cast if name == "vector" else name for name in contents.columns)
            self._sql(f"CREATE TEMPORARY TABLE {stage} AS SELECT {columns} FROM {copied}")

    def read_back(self, contents: TableContents, keys: Sequence[str], *, staged: bool) -> ReadBack:
        table = contents.stage if staged else quoted(_stored_name(contents))
        ((rows, of_this_run),) = self._sql(
            f"SELECT COUNT(*), COUNT_IF(run_id = ?) FROM {table}", contents.run_id
        )
        wanted = ", ".join("?" * len(keys))
        found = self._sql(f"SELECT * FROM {table} WHERE {contents.key} IN ({wanted})", *keys)
        if contents.dim:
            at = contents.columns.index("vector")
            found = [(*row[:at], _floats(row[at]), *row[at + 1 :]) for row in found]
        return ReadBack(rows, of_this_run or 0, found)

    def swap(self, staged: Staged) -> None:
        """Making a table commits by itself, so a new one appears before the others change."""
        refills = []
        for contents, existing in staged.items():
            table, rows = quoted(_stored_name(contents)), f"SELECT * FROM {contents.stage}"
            if fits(existing):
                refills += [f"DELETE FROM {table}", f"INSERT INTO {table} {rows}"]
            else:
                grants = " COPY GRANTS" if existing else ""
                self._sql(f"{create_table(existing)} {table}{grants} COMMENT = '{MARK}' AS {rows}")
        if refills:
            for statement in ("BEGIN", *refills, "COMMIT"):
                self._sql(statement)

    def _sql(self, statement: str, *values: object) -> list[Any]:
        return self._cursor.execute(statement, values or None).fetchall()  # type: ignore[no-any-return]


def _stored_name(contents: TableContents) -> str:
    """A plain name is stored in upper case, so that queries need no quotes."""
    is_plain = re.fullmatch(r"[A-Za-z_]\w*", contents.name, re.ASCII)
    return contents.name.upper() if is_plain else contents.name


def _floats(vector: Any) -> Any:
    return json.loads(vector) if isinstance(vector, str) else vector
