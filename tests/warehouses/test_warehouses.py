import json
import subprocess
import sys

import pytest

import gramloom
from gramloom.warehouses.bigquery import BigQuery
from tests.manual.pages import example
from tests.servers import free_port
from tests.warehouses.bigquery_mock import bigquery_server
from tests.warehouses.contract import (
    assert_same_neighbours,
    check_a_table_made_meanwhile_is_kept,
    check_case_is_not_ignored,
    check_loading,
)
from tests.warehouses.neighbours import check_neighbours, check_one_transaction_refills_both


@pytest.mark.parametrize("password", ["hunter2-secret", "hunter2@sec/ret", "hunter2%zz"])
def test_an_unreachable_server_is_worth_retrying_and_the_password_is_not_shown(
    cli, models, password
):
    port = free_port()
    # The options pin the connection to loopback, however the odd passwords are misread.
    url = f"postgresql://me:{password}@127.0.0.1:{port}/db?hostaddr=127.0.0.1&port={port}"
    result = cli("load", models[0].location, url, "--table=t")
    assert result.code == 75 if password == "hunter2-secret" else result.code in (2, 75)
    assert "hunter2" not in result.err


def test_bigquery_against_a_mock(models, shop_models, monkeypatch):
    with bigquery_server() as (address, mock):
        monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", address)
        url = "bigquery://project/data"

        def sql(query):
            return mock.sql(query).fetchall()

        check_loading(url, sql, models, "my 向量", "`my 向量`")
        assert {name for (name,) in mock.db.execute("SHOW TABLES").fetchall()} == {
            "my 向量",
            "theirs",
        }
        check_case_is_not_ignored(url, sql, models)
        check_a_table_made_meanwhile_is_kept(url, sql, models)
        check_neighbours(url, sql, shop_models)
        check_one_transaction_refills_both(url, shop_models, BigQuery)
        with pytest.raises(gramloom.SettingsError, match="names hold only"):
            gramloom.load(models[0], url, table="a`; DROP TABLE theirs")


def test_clickhouse_reads_our_parquet_with_the_documented_query(models):
    query = (
        example("warehouses.md", "cosineDistance")
        .text.replace("MODEL", str(models[0].location))
        .replace("king", "t1w1")
    )
    script = "import chdb, sys; print(chdb.query(sys.argv[1], 'JSONCompact'))"
    result = subprocess.run(
        [sys.executable, "-c", script, query], check=True, stdout=subprocess.PIPE
    )
    assert_same_neighbours(json.loads(result.stdout)["data"], models[0], "t1w1")
