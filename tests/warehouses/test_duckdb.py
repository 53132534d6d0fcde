import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

import gramloom
from gramloom import SettingsError
from gramloom.cli.main import _terminate
from gramloom.warehouses.base import quoted
from tests.manual.pages import example
from tests.servers import process
from tests.warehouses.contract import (
    ODD_TABLE,
    assert_holds,
    assert_same_neighbours,
    check_case_is_not_ignored,
    check_loading,
)
from tests.warehouses.neighbours import check_neighbours


@pytest.fixture
def url(tmp_path):
    return f"duckdb:///{tmp_path}/my db.duckdb"


@pytest.fixture
def sql(tmp_path):
    def sql(query, connect=duckdb.connect):
        with connect(tmp_path / "my db.duckdb") as connection:
            return connection.execute(query).fetchall()

    return sql


def test_loading(url, sql, models):
    check_loading(url, sql, models, ODD_TABLE, quoted(ODD_TABLE))
    with ThreadPoolExecutor() as pool:  # Where signal handlers cannot be set.
        pool.submit(gramloom.load, models[0], url, table="word_vectors").result()
    assert sql("SELECT DISTINCT typeof(vector) FROM word_vectors") == [("FLOAT[8]",)]
    query = example("warehouses.md", "array_cosine_similarity").text.replace("king", "t1w1")
    assert_same_neighbours(sql(query), models[0], "t1w1")


def test_only_the_table_that_was_named_is_replaced(url, sql, models):
    check_case_is_not_ignored(url, sql, models)
    with pytest.raises(SettingsError, match="ignores case"):
        gramloom.load(models[1], url, table="Words", namespace="MAIN")

    sql('CREATE TABLE "É" AS SELECT 1')  # DuckDB does tell these two apart.
    gramloom.load(models[0], url, table="é")
    for database in ("my db", "temp"):  # Where a schema belongs, DuckDB also takes a database.
        with pytest.raises(SettingsError, match="does not exist"):
            gramloom.load(models[0], url, table="É", namespace=database)
    assert sql('FROM "É"') == [(1,)]


@pytest.mark.parametrize("name", ["a.parquet", "a.csv", "a.json", "a.csv.gz", "a.db"])
def test_a_file_of_another_format_is_refused(cli, models, tmp_path, name):
    duckdb.connect().execute(f"COPY (SELECT 1 AS x) TO '{tmp_path / name}'")
    before = (tmp_path / name).read_bytes()
    result = cli("load", models[0].location, f"duckdb:///{tmp_path / name}", "--table=t")
    assert (result.code, result.out) == (2, "")
    assert "DuckDB database" in result.err
    assert (tmp_path / name).read_bytes() == before


@pytest.mark.parametrize("path", [":memory:", "a.db?access_mode=read_only", "file:///a.db", ""])
def test_what_is_not_a_plain_path_makes_no_oddly_named_file(models, tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SettingsError, match="a local file, with no options"):
        gramloom.load(models[0], f"duckdb:///{path.replace('/a', f'{tmp_path}/a')}", table="t")
    assert not list(tmp_path.iterdir())


def test_a_locked_file_is_worth_retrying(cli, models, tmp_path):
    script = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with process(sys.executable, "-c", script, tmp_path / "a.db", **pipes) as holder:
        holder.stdout.readline()
        assert cli("load", models[0].location, f"duckdb:///{tmp_path}/a.db", "--table=t").code == 75


class Signalled:
    """A real connection, whose process gets a signal while DuckDB is running a chosen statement."""

    def __init__(self, connection, statement, number):
        self.connection, self.statement, self.number = connection, statement, number
        connection.create_function("send_signal", self.send, [], "BOOLEAN", side_effects=True)

    def send(self):
        threading.Timer(0.01, os.kill, (os.getpid(), self.number)).start()
        return True

    def execute(self, query, *values):
        if query.startswith(self.statement):
            query += "; SELECT send_signal(); SELECT sleep_ms(200)"
        return self.connection.execute(query, *values)

    def __getattr__(self, name):
        return getattr(self.connection, name)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.connection.close()


@pytest.mark.parametrize(
    ("statement", "number", "error", "told", "held"),
    [
        ("COMMIT", signal.SIGINT, KeyboardInterrupt, "was committed, and holds run 1", 1),
        ("COMMIT", signal.SIGTERM, SystemExit, "was committed, and holds run 1", 1),
        ("INSERT", signal.SIGINT, KeyboardInterrupt, "is unchanged", 0),
    ],
)
def test_an_interrupted_load_tells_what_the_table_holds(
    url, sql, models, monkeypatch, caplog, request, statement, number, error, told, held
):
    gramloom.load(models[0], url, table="t", run_id="0")
    handler = signal.default_int_handler if number == signal.SIGINT else _terminate
    before = signal.signal(number, handler)
    request.addfinalizer(lambda: signal.signal(number, before))
    connect = duckdb.connect
    monkeypatch.setattr(duckdb, "connect", lambda file: Signalled(connect(file), statement, number))
    with pytest.raises(error):
        gramloom.load(models[1], url, table="t", run_id="1")
    assert f"table t {told}" in caplog.text
    assert_holds(sql, "t", models[held], str(held))
    assert signal.getsignal(number) is handler


def test_neighbours(url, sql, shop_models):
    check_neighbours(url, sql, shop_models)


def test_a_model_of_words_has_neighbours_too_and_no_labels(cli, url, sql, models):
    result = cli("load", models[0].location, url, "--table=words", "--neighbours-table=near")
    assert "near now holds" in result.out
    assert [row[0] for row in sql("DESCRIBE near")] == [
        "token",
        "rank",
        "neighbour",
        "score",
        "run_id",
    ]
    found = sql(
        "SELECT neighbour, score FROM near WHERE token = 't1w1' AND rank <= 10 ORDER BY rank"
    )
    assert_same_neighbours(found, models[0], "t1w1")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"top": 5}, "add `neighbours_table`"),
        ({"neighbours_table": "T"}, "needs another name"),
        ({"neighbours_table": "near", "documents": True}, "takes no documents"),
    ],
)
def test_neighbours_need_a_table_of_their_own(url, models, settings, message):
    with pytest.raises(SettingsError, match=message):
        gramloom.load(models[2], url, table="t", **settings)
