"""PostgreSQL with pgvector: `postgresql://user:password@host/database`, with vectors as `vector(n)`.

The user's table is a partitioned one with a single partition. A load fills and indexes a new table,
then puts it in that partition's place. Views and grants belong to the parent, so they survive, and
readers wait only for the swap. Deleting and inserting would leave the HNSW index full of dead rows.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg
import pyarrow as pa

from gramloom.schemas.commands import LoadSettings
from gramloom.schemas.errors import SettingsError
from gramloom.threads import map_ahead
from gramloom.warehouses.base import MARK, Existing, ReadBack, Staged, driver_error, fits, quoted
from gramloom.warehouses.binary_copy import HEADER, TRAILER, binary_rows
from gramloom.warehouses.contents import TableContents

_LONGEST_NAME = 63
_VALUES_AT_A_TIME = 1 << 19
_LOCK_SECONDS = 20
_TYPES = {
    "string": "text",
    "int32": "integer",
    "int64": "bigint",
    "float": "real",
    "vector": "vector({dim})",
}
_REFUSALS = ("authentication failed", "does not exist", "no password", "pg_hba.conf")
_KINDS = {  # By `pg_class.relkind`.
    "r": "table",
    "p": "table",
    "v": "view",
    "m": "materialized view",
    "f": "foreign table",
    "S": "sequence",
    "i": "index",
    "I": "index",
    "c": "type",
}


@contextmanager
def connect(url: str, settings: LoadSettings) -> Iterator["Postgres"]:
    for name in (*settings.tables, settings.namespace or ""):
        if len(name.encode()) > _LONGEST_NAME:
            raise SettingsError(f"PostgreSQL would cut the name {name!r} to {_LONGEST_NAME} bytes")
    try:
        options = {"connect_timeout": 15} | psycopg.conninfo.conninfo_to_dict(url)
        options |= {"client_encoding": "utf8"}
        with psycopg.connect(cursor_factory=psycopg.RawCursor, **options) as connection:  # type: ignore[arg-type]
            yield Postgres(connection, settings)
    except psycopg.Error as error:
        transient = (
            isinstance(error, psycopg.OperationalError)
            and not isinstance(error, psycopg.errors.ProgramLimitExceeded)
            and not any(refusal in str(error) for refusal in _REFUSALS)
        )
        raise driver_error("PostgreSQL", error, transient=transient) from None


class Postgres:
    """Everything happens in one transaction, so a killed load leaves nothing behind."""

    is_embedded = False

    def __init__(self, connection: psycopg.Connection[Any], settings: LoadSettings) -> None:
        self._connection, self._sql, self._wants_hnsw = (
            connection,
            connection.execute,
            settings.hnsw,
        )
        self._schema = settings.namespace or self._one("SELECT current_schema()")
        if self._schema and self._schema.startswith("pg_temp"):
            raise SettingsError(f"a table in {self._schema} would vanish as the load ends")
        for name in sorted(settings.tables):  # In one order, so that two loads cannot deadlock.
            self._sql("SELECT pg_advisory_xact_lock(hashtext($1))", [self._quoted(name)])
        if self._one("SELECT to_regtype('vector')") is None:
            self._sql("CREATE EXTENSION IF NOT EXISTS vector")

    def existing(self, contents: TableContents) -> Existing | None:
        table = self._quoted(contents.name)
        found = self._sql(
            "SELECT relkind, obj_description(oid, 'pg_class') FROM pg_class "
            "WHERE oid = to_regclass($1)",
            [table],
        ).fetchone()
        if found is None:
            return None
        kind, comment = found
        columns = self._sql(
            "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute "
            "WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
            [table],
        ).fetchall()
        is_alike = columns == list(contents.types(_TYPES).items())
        return Existing(comment, [name for name, _ in columns], is_alike, _KINDS.get(kind, kind))

    def stage(
        self, contents: TableContents, parts: Iterator[pa.Table], existing: Existing | None
    ) -> None:
        stage = self._quoted(contents.stage)
        self._sql(f"CREATE TABLE {stage} ({contents.declaration(_TYPES)})")
        step = max(1, _VALUES_AT_A_TIME // (contents.dim or len(contents.columns)))
        pieces = (part[at : at + step] for part in parts for at in range(0, len(part), step))
        # Frozen rows are visible even to a snapshot from before the load, which thus never sees none.
        statement = f"COPY {stage} FROM STDIN (FORMAT binary, FREEZE)"
        with self._connection.cursor().copy(statement) as copy:
            copy.write(HEADER)
            for rows in map_ahead(binary_rows, pieces, threads=1):
                copy.write(rows)
            copy.write(TRAILER)
        for index in dict.fromkeys(self._indexes(contents, existing)):
            self._sql(f"CREATE INDEX ON {stage} USING {index}")

    def read_back(self, contents: TableContents, keys: Sequence[str], *, staged: bool) -> ReadBack:
        if not staged and contents.dim and self._wants_hnsw and not self._has_hnsw(contents):
            return ReadBack(0, 0, [])  # The rows may be right, but the table lacks its index.
        table = self._quoted(contents.stage if staged else contents.name)
        row = ", ".join("vector::real[]" if name == "vector" else name for name in contents.columns)
        ((rows, of_this_run, found),) = self._sql(
            "SELECT count(*), count(*) FILTER (WHERE run_id = $1), "
            f"json_agg(json_build_array({row})) FILTER (WHERE {contents.key} = ANY($2)) FROM {table}",
            [contents.run_id, keys],
        )
        return ReadBack(rows, of_this_run, found or [])

    def swap(self, staged: Staged) -> None:
        self._lock([self._quoted(contents.name) for contents in staged if staged[contents]])
        for contents, existing in staged.items():
            self._exchange(contents, existing)
        self._connection.commit()

    def _indexes(self, contents: TableContents, existing: Existing | None) -> Iterator[str]:
        """The user's own indexes on the table are built on the stage too, not while readers wait."""
        if fits(existing):
            listed = self._sql(
                "SELECT pg_get_indexdef(indexrelid) FROM pg_index "
                "WHERE indrelid = to_regclass($1) AND NOT indisunique",
                [self._quoted(contents.name)],
            )
            yield from (definition.rpartition(" USING ")[2] for (definition,) in listed.fetchall())
        by_key = f"btree ({', '.join(contents.identity)})"
        if not contents.dim:  # Neighbours are only ever looked up.
            yield by_key
        elif self._wants_hnsw or self._has_hnsw(contents):
            yield from ("hnsw (vector vector_cosine_ops)", by_key)

    def _lock(self, tables: list[str]) -> None:
        """Takes every table from its readers, or gives up: those who come after us wait as we do.

        A reader that joins two tables may hold one and wait for the other. So with one in hand we wait
        only briefly, and then let go and start from the other. A deadlock could cost it its query.
        """
        deadline = time.monotonic() + _LOCK_SECONDS
        while True:
            milliseconds = max(1, int(1000 * (deadline - time.monotonic())))
            try:
                with self._connection.transaction():  # A savepoint, whose locks can be given back.
                    for table in tables:
                        self._sql(f"SET LOCAL lock_timeout = {milliseconds}")
                        self._sql(f"LOCK TABLE {table}")
                        milliseconds = 100
                break
            except psycopg.errors.LockNotAvailable:
                if time.monotonic() >= deadline:
                    raise
                tables = tables[::-1]
        self._sql(f"SET LOCAL lock_timeout = '{_LOCK_SECONDS}s'")

    def _exchange(self, contents: TableContents, existing: Existing | None) -> None:
        table = self._quoted(contents.name)
        if existing and existing.comment == MARK:
            listed = (
                "SELECT inhrelid::regclass::text FROM pg_inherits WHERE inhparent = to_regclass($1)"
            )
            for (partition,) in self._sql(listed, [table]).fetchall():
                self._sql(f"DROP TABLE {partition}")
            if contents.dim and not existing.fits:
                self._sql(f"ALTER TABLE {table} ALTER vector TYPE vector({contents.dim})")
        else:
            if existing:
                self._sql(f"DROP TABLE {table}")
            columns = contents.declaration(_TYPES)
            self._sql(f"CREATE TABLE {table} ({columns}) PARTITION BY LIST (run_id)")
            self._sql(f"COMMENT ON TABLE {table} IS '{MARK}'")
        self._sql(f"ALTER TABLE {table} ATTACH PARTITION {self._quoted(contents.stage)} DEFAULT")

    def _has_hnsw(self, contents: TableContents) -> bool:
        return bool(
            self._one(
                "SELECT count(*) FROM pg_inherits JOIN pg_index ON indrelid = inhrelid WHERE "
                "inhparent = to_regclass($1) AND pg_get_indexdef(indexrelid) LIKE '% USING hnsw %'",
                self._quoted(contents.name),
            )
        )

    def _quoted(self, table: str) -> str:
        return quoted(self._schema, table)

    def _one(self, query: str, *values: object) -> Any:
        return self._sql(query, values).fetchall()[0][0]
