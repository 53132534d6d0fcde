"""BigQuery: `bigquery://project/dataset`, with vectors as `ARRAY<FLOAT64>`."""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import pyarrow as pa
from google.api_core import exceptions
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import GoogleAuthError, TransportError
from google.cloud import bigquery

from gramloom.schemas.commands import LoadSettings
from gramloom.schemas.errors import SettingsError
from gramloom.warehouses.base import (
    MARK,
    Existing,
    ReadBack,
    Staged,
    create_table,
    driver_error,
    fits,
    write_parquet,
)
from gramloom.warehouses.contents import TableContents

_URL = re.compile(r"bigquery://([\w.:-]+)/(\w+)/?", re.ASCII)
_TRANSIENT = (
    exceptions.ServerError,
    exceptions.RetryError,
    exceptions.TooManyRequests,
    TransportError,
    OSError,
)
_RETRY_SECONDS = 120
_TYPES = {
    "string": "STRING",
    "int32": "INT64",
    "int64": "INT64",
    "float": "FLOAT64",
    "vector": "FLOAT64",  # Repeated.
}


@contextmanager
def connect(url: str, settings: LoadSettings) -> Iterator["BigQuery"]:
    if not (parts := _URL.fullmatch(url)):
        raise SettingsError("write bigquery://project/dataset")
    project, dataset = parts[1], settings.namespace or parts[2]
    if not re.fullmatch(r"[\w -]+", "".join(settings.tables)) or not re.fullmatch(r"\w+", dataset):
        raise SettingsError("BigQuery's names hold only letters, digits, `_`, `-` and spaces")
    emulated = "BIGQUERY_EMULATOR_HOST" in os.environ
    try:
        with bigquery.Client(project, AnonymousCredentials() if emulated else None) as client:
            warehouse = BigQuery(client, bigquery.DatasetReference(project, dataset))
            try:
                yield warehouse
            finally:
                warehouse.drop_stages()
    except _TRANSIENT as error:
        raise driver_error("BigQuery", error, transient=True) from None
    except (exceptions.GoogleAPIError, GoogleAuthError) as error:
        busy = "concurrent update" in str(error) or "rateLimitExceeded" in str(error)
        raise driver_error("BigQuery", error, transient=busy) from None


class BigQuery:
    """The stage is a table that expires, in case a killed load leaves it behind."""

    is_embedded = False

    def __init__(self, client: bigquery.Client, dataset: bigquery.DatasetReference) -> None:
        self._client, self._dataset = client, dataset
        self._stages: list[bigquery.TableReference] = []

    def existing(self, contents: TableContents) -> Existing | None:
        retry = bigquery.DEFAULT_RETRY.with_timeout(_RETRY_SECONDS)
        try:
            table = self._client.get_table(self._dataset.table(contents.name), retry)
        except exceptions.NotFound:
            return None
        if table.table_type not in (None, "TABLE"):
            return Existing(kind=table.table_type.lower().replace("_", " "))
        if table.table_id != contents.name:  # A dataset can be set to ignore case.
            return Existing(other_spelling=table.table_id)
        names = [field.name for field in table.schema]
        return Existing(table.description, names, names == contents.columns)

    def stage(
        self, contents: TableContents, parts: Iterator[pa.Table], existing: Existing | None
    ) -> None:
        schema = [
            bigquery.SchemaField(name, type_, "REPEATED" if name == "vector" else "NULLABLE")
            for name, type_ in contents.types(_TYPES).items()
        ]
        stage = bigquery.Table(self._dataset.table(contents.stage), schema)
        stage.expires = datetime.now(UTC) + timedelta(days=1)
        self._client.create_table(stage)
        self._stages.append(stage.reference)
        options = bigquery.ParquetOptions()
        # Else a vector is a record that holds a list of records.
        options.enable_list_inference = True
        config = bigquery.LoadJobConfig(source_format="PARQUET", write_disposition="WRITE_APPEND")
        config.parquet_options = options
        with (
            tempfile.TemporaryDirectory() as folder,
            write_parquet(contents, parts, Path(folder)).open("rb") as file,
        ):
            self._client.load_table_from_file(file, stage.reference, job_config=config).result()

    def read_back(self, contents: TableContents, keys: Sequence[str], *, staged: bool) -> ReadBack:
        table = self._quoted(contents.stage if staged else contents.name)
        run_id = bigquery.ScalarQueryParameter("run_id", "STRING", contents.run_id)
        (counts,) = self._sql(f"SELECT COUNT(*), COUNTIF(run_id = @run_id) FROM {table}", run_id)
        wanted = bigquery.ArrayQueryParameter("keys", "STRING", list(keys))
        found = self._sql(f"SELECT * FROM {table} WHERE {contents.key} IN UNNEST(@keys)", wanted)
        return ReadBack(counts[0], counts[1] or 0, [row.values() for row in found])

    def swap(self, staged: Staged) -> None:
        """No transaction can create a table, so a new one appears before the others change."""
        refills = ""
        for contents, existing in staged.items():
            table, stage = self._quoted(contents.name), self._quoted(contents.stage)
            if fits(existing):  # The table itself stays, and with it its access policy.
                refills += f"DELETE FROM {table} WHERE TRUE; "
                refills += f"INSERT INTO {table} SELECT * FROM {stage}; "
            else:
                self._sql(
                    f"{create_table(existing)} {table} OPTIONS (description = '{MARK}') "
                    f"AS SELECT * FROM {stage}"
                )
        if refills:
            self._sql(f"BEGIN TRANSACTION; {refills}COMMIT TRANSACTION;")

    def drop_stages(self) -> None:
        """A failure here must not hide how the load ended, and a stage expires anyway."""
        for stage in self._stages:
            with suppress(exceptions.GoogleAPIError, GoogleAuthError, OSError):
                self._client.delete_table(stage, not_found_ok=True)

    def _quoted(self, table: str) -> str:
        return f"`{self._dataset.project}`.`{self._dataset.dataset_id}`.`{table}`"

    def _sql(self, query: str, *parameters: Any) -> list[bigquery.Row]:
        config = bigquery.QueryJobConfig(query_parameters=list(parameters))
        return list(self._client.query_and_wait(query, job_config=config))
