import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import gramloom
from gramloom.publish.job_file import JobFile
from gramloom.storage.locations import Location
from gramloom.warehouses.base import quoted
from tests.manual.pages import example
from tests.servers import postgres_server, process, wait_for
from tests.warehouses.contract import (
    ODD_TABLE,
    assert_holds,
    assert_same_neighbours,
    check_a_table_made_meanwhile_is_kept,
    check_loading,
)
from tests.warehouses.neighbours import check_neighbours

pytestmark = pytest.mark.services


@pytest.fixture(scope="module")
def url():
    with postgres_server() as address:
        yield address


@pytest.fixture
def sql(url):
    with psycopg.connect(url, autocommit=True) as connection:
        yield (
            lambda query: (
                cursor.fetchall() if (cursor := connection.execute(query)).description else []
            )
        )


def test_loading(url, sql, models):
    check_loading(url, sql, models, ODD_TABLE, quoted(ODD_TABLE))
    assert sql("SELECT count(*) FROM pg_tables WHERE tablename LIKE 'gramloom%'") == [(2,)]


def test_only_the_table_that_was_named_is_replaced(url, sql, models):
    gramloom.load(models[0], url, table="Words", run_id="first")
    gramloom.load(models[1], url, table="words", run_id="second")
    assert_holds(sql, '"Words"', models[0], "first")
    check_a_table_made_meanwhile_is_kept(url, sql, models)
    sql(
        "CREATE SEQUENCE numbers; CREATE MATERIALIZED VIEW frozen AS SELECT 1; CREATE TABLE bare ()"
    )
    for settings, message in [
        ({"table": "numbers", "replace_foreign": True}, r"\(sequence\)"),
        ({"table": "frozen", "replace_foreign": True}, r"\(materialized view\)"),
        ({"table": "bare"}, "did not create it"),
        ({"table": "t", "namespace": "pg_temp"}, "would vanish"),
        ({"table": "t", "namespace": "s" * 64}, "would cut the name"),
    ]:
        with pytest.raises(gramloom.SettingsError, match=message):
            gramloom.load(models[0], url, **settings)


def test_a_password_with_delimiters_logs_in_from_a_job_file(url, sql, models, write, monkeypatch):
    monkeypatch.setenv("S", "a&b=c/d@e%zz +#?")
    sql("CREATE ROLE odd SUPERUSER LOGIN PASSWORD 'a&b=c/d@e%zz +#?'")
    server = url.rpartition("@")[2]
    for written in (f"odd:${{S}}@{server}", f"odd@{server}?password=${{S}}"):
        text = (
            f'inputs = "i"\nout = "o"\n[[warehouses]]\ntable = "t"\nurl = "postgresql://{written}"'
        )
        job = JobFile.read(Location.of(write(text, "job.toml")))
        assert gramloom.load(models[0], job.url(job.warehouses[0]), table="by_odd").rows


def test_sql_finds_our_neighbours_through_the_index_and_grants_survive(url, sql, models):
    gramloom.load(models[1], url, table="word_vectors")
    sql("CREATE ROLE analyst; GRANT SELECT ON word_vectors TO analyst")
    sql("CREATE INDEX by_count ON word_vectors (count); CREATE INDEX ON word_vectors (token)")
    assert gramloom.load(models[1], url, table="word_vectors", hnsw=True).changed
    gramloom.load(models[0], url, table="word_vectors")
    assert sql(
        "SELECT count(*) FROM pg_index JOIN pg_inherits ON indrelid = inhrelid "
        "AND inhparent = 'word_vectors'::regclass"
    ) == [(3,)]
    query = example("warehouses.md", "<=>").text.replace("king", "t1w1")
    sql("SET ROLE analyst; SET enable_seqscan = off")
    assert_same_neighbours(sql(query), models[0], "t1w1")
    assert "vector_idx" in str(sql(f"EXPLAIN {query}"))


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ"])
def test_a_polling_reader_sees_the_old_table_or_the_new(url, sql, models, isolation):
    seen, stop = set(), threading.Event()
    rows = gramloom.load(models[0], url, table="polled", run_id="0").rows
    sql(f"SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL {isolation}")

    def poll():
        while not stop.is_set():
            try:
                seen.add(tuple(sql("SELECT run_id, count(*) FROM polled GROUP BY 1")))
            except psycopg.Error as error:
                seen.add(str(error))

    reader = threading.Thread(target=poll)
    reader.start()
    for run in range(1, 12):
        gramloom.load(models[run % 2], url, table="polled", run_id=str(run))
    stop.set()
    reader.join()
    assert len(seen) > 2
    assert seen <= {((str(run), rows),) for run in range(12)}


def test_a_load_that_is_killed_leaves_the_old_table(url, sql, models):
    gramloom.load(models[0], url, table="kept", run_id="old")
    tables = sql("SELECT count(*) FROM pg_tables")
    with psycopg.connect(url) as reader:  # Its lock holds the load up, in the middle of the swap.
        reader.execute("SELECT count(*) FROM kept")
        with process(
            sys.executable, "-m", "gramloom", "load", models[1].location, url, "--table=kept"
        ):
            wait_for(lambda: sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
    assert_holds(sql, "kept", models[0], "old")
    assert sql("SELECT count(*) FROM pg_tables") == tables


def test_a_wrong_password_is_a_bad_setting_and_is_not_shown(url, models):
    command = [
        sys.executable,
        "-m",
        "gramloom",
        "load",
        models[0].location,
        url.replace("secret", "wrong"),
        "--table=t",
    ]
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert (result.returncode, "authentication failed" in result.stderr) == (2, True)
    assert "hunter2" not in result.stderr


def test_neighbours(url, sql, shop_models):
    check_neighbours(url, sql, shop_models)
    sql("SET enable_seqscan = off")
    assert "token_rank_idx" in str(sql("EXPLAIN SELECT * FROM near WHERE token = 'sku1'"))


@pytest.mark.parametrize("order", [("a", "b"), ("b", "a")])
def test_a_reader_of_both_tables_sees_one_run_and_meets_no_deadlock(url, sql, shop_models, order):
    tables = {"table": "a", "neighbours_table": "b"}
    gramloom.load(shop_models[0], url, run_id="old", **tables)
    with ThreadPoolExecutor(1) as pool, psycopg.connect(url) as reader:
        reader.execute("SET deadlock_timeout = '500ms'")  # The reader would be the one to fail.
        seen = reader.execute(f"SELECT DISTINCT run_id FROM {order[0]}").fetchall()
        loading = pool.submit(gramloom.load, shop_models[1], url, run_id="new", **tables)
        wait_for(lambda: sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        seen += reader.execute(f"SELECT DISTINCT run_id FROM {order[1]}").fetchall()
    assert (seen, loading.result().changed) == ([("old",), ("old",)], True)
    assert sql("SELECT run_id FROM a UNION SELECT run_id FROM b") == [("new",)]
