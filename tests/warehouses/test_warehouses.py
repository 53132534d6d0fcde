import json
import re
import subprocess
import sys

import duckdb
import pytest

import gramloom
from gramloom.warehouses.base import quoted
from gramloom.warehouses.snowflake import Snowflake
from tests.servers import free_port, process
from tests.warehouses.bigquery_mock import bigquery_server
from tests.warehouses.contract import (
    ODD_TABLE,
    assert_same_neighbours,
    check_loading,
    documented_query,
)


def test_duckdb(models, tmp_path):
    def sql(query):
        with duckdb.connect(tmp_path / "my db.duckdb") as connection:
            return connection.execute(query).fetchall()

    url = f"duckdb:///{tmp_path}/my db.duckdb"
    check_loading(url, sql, models, ODD_TABLE, quoted(ODD_TABLE))
    gramloom.load(models[0], url, table="word_vectors")
    assert sql("SELECT DISTINCT typeof(vector) FROM word_vectors") == [("FLOAT[8]",)]
    assert_same_neighbours(
        sql(documented_query("DuckDB").replace("king", "t1w1")), models[0], "t1w1"
    )


def test_a_locked_duckdb_file_is_worth_retrying(cli, models, tmp_path):
    script = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); input()"
    with process(
        sys.executable,
        "-c",
        script,
        tmp_path / "a.db",
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as holder:
        holder.stdout.readline()
        assert cli("load", models[0].location, f"duckdb:///{tmp_path}/a.db", "--table=t").code == 75


@pytest.mark.parametrize("password", ["hunter2-secret", "hunter2@sec/ret", "hunter2%zz"])
def test_an_unreachable_server_is_worth_retrying_and_the_password_is_not_shown(
    cli, models, password
):
    port = (
        free_port()
    )  # The options pin the connection there, however the odd passwords are misread.
    url = f"postgresql://me:{password}@127.0.0.1:{port}/db?hostaddr=127.0.0.1&port={port}"
    result = cli("load", models[0].location, url, "--table=t")
    assert result.code == 75 if password == "hunter2-secret" else result.code in (2, 75)
    assert "hunter2" not in result.err


def test_bigquery_against_a_mock(models, monkeypatch):
    with bigquery_server() as (address, mock):
        monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", address)
        url = "bigquery://project/data"
        check_loading(url, lambda query: mock.sql(query).fetchall(), models, "my 向量", "`my 向量`")
        assert {name for (name,) in mock.db.execute("SHOW TABLES").fetchall()} == {
            "my 向量",
            "theirs",
        }
        with pytest.raises(gramloom.SettingsError, match="names hold only"):
            gramloom.load(models[0], url, table="a`; DROP TABLE theirs")


def test_snowflake_against_fakesnow(models, monkeypatch):
    import fakesnow
    import snowflake.connector

    def lasting(self, statement, *values, real=Snowflake._sql):
        """fakesnow has no VECTOR type, and its COPY cannot find a temporary table."""
        statement = statement.replace("TEMPORARY TABLE", "TABLE")
        return real(self, re.sub(r"::VECTOR\(FLOAT, [58]\)", "", statement), *values)

    monkeypatch.setattr(Snowflake, "_sql", lasting)
    with fakesnow.patch():
        cursor = snowflake.connector.connect(database="db", schema="data").cursor()
        url = "snowflake://me:secret@account/db/data?warehouse=small"
        check_loading(
            url, lambda query: cursor.execute(query).fetchall(), models, "vectors", "vectors"
        )


def test_clickhouse_reads_our_parquet_with_the_documented_query(models):
    query = (
        documented_query("ClickHouse")
        .replace("MODEL", str(models[0].location))
        .replace("king", "t1w1")
    )
    script = "import chdb, sys; print(chdb.query(sys.argv[1], 'JSONCompact'))"
    result = subprocess.run(
        [sys.executable, "-c", script, query], check=True, stdout=subprocess.PIPE
    )
    assert_same_neighbours(json.loads(result.stdout)["data"], models[0], "t1w1")
