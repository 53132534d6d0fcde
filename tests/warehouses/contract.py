"""What must hold in every warehouse. `sql` runs a query there and returns its rows."""

import json

import numpy as np
import pytest

import gramloom
from gramloom import Embeddings, SettingsError, TransientError
from gramloom.warehouses import load

TOKENS = ["it's", '"q"', "a;DROP--", "北京", "\\N", "NULL", "%s", "007", "?", "$1"]
ODD_TABLE = 'my "vectors"; -- 向量%s\''


def assert_holds(sql, table, model, run_id, documents=False):
    expected = Embeddings.load(model, documents=documents)
    rows = sql(f"SELECT {'document_id' if documents else 'token'}, vector, run_id FROM {table}")
    assert sorted(row[0] for row in rows) == sorted(key for key in expected if expected[key].any())
    for key, vector, run in rows:
        assert np.allclose(
            json.loads(vector) if isinstance(vector, str) else vector, expected[key], atol=1e-6
        )
        assert run == run_id


def check_loading(url, sql, models, name, table):
    """`table` is `name` as SQL writes it."""
    assert gramloom.load(models[0], url, table=name, run_id="1").changed
    assert_holds(sql, table, models[0], "1")
    sql(f"CREATE VIEW mine AS SELECT * FROM {table}")
    assert not gramloom.load(models[0], url, table=name, run_id="1").changed
    assert gramloom.load(models[1], url, table=name, run_id="1").changed
    assert_holds(sql, "mine", models[1], "1")

    def dying(contents, sample, parts=load._sampled):
        yield from parts(contents, sample)
        raise KeyboardInterrupt

    def garbling(contents, sample, parts=load._sampled):
        yield from (part[:-1] for part in parts(contents, sample))

    for fault, error in ((dying, KeyboardInterrupt), (garbling, TransientError)):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(load, "_sampled", fault)
            with pytest.raises(error):
                gramloom.load(models[0], url, table=name, run_id="2")
        assert_holds(sql, "mine", models[1], "1")

    for replace in (False, True):
        with pytest.raises(SettingsError, match=r"not an ordinary table \(view\)"):
            gramloom.load(models[0], url, table="mine", replace_foreign=replace)
    assert_holds(sql, "mine", models[1], "1")

    sql("DROP VIEW mine")
    gramloom.load(models[2], url, table=name, run_id="it's 3")
    assert_holds(sql, table, models[2], "it's 3")

    with pytest.raises(SettingsError, match="has the columns"):
        gramloom.load(models[2], url, table=name, documents=True)
    gramloom.load(models[2], url, table=name, run_id="3", documents=True, replace_foreign=True)
    assert_holds(sql, table, models[2], "3", documents=True)

    sql("CREATE TABLE theirs AS SELECT 1 AS x")
    with pytest.raises(SettingsError, match="did not create it; pass replace_foreign=True"):
        gramloom.load(models[2], url, table="theirs")
    assert [tuple(row) for row in sql("SELECT * FROM theirs")] == [(1,)]
    gramloom.load(models[2], url, table="theirs", run_id="4", documents=True, replace_foreign=True)
    assert_holds(sql, "theirs", models[2], "4", documents=True)
    assert not gramloom.load(models[2], url, table="theirs", run_id="4", documents=True).changed


def check_case_is_not_ignored(url, sql, models):
    """For a warehouse in which `Words` and `words` are one table."""
    gramloom.load(models[0], url, table="Words", run_id="first")
    for replace in (False, True):
        with pytest.raises(SettingsError, match=r"'words' would replace '(main\.)?Words'"):
            gramloom.load(models[1], url, table="words", replace_foreign=replace)
    assert_holds(sql, "Words", models[0], "first")


def check_a_table_made_meanwhile_is_kept(url, sql, models):
    def racing(contents, sample, parts=load._sampled):
        sql("CREATE TABLE raced AS SELECT 1 AS x")
        yield from parts(contents, sample)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(load, "_sampled", racing)
        with pytest.raises(SettingsError, match="already exists"):
            gramloom.load(models[0], url, table="raced")
    assert [tuple(row) for row in sql("SELECT * FROM raced")] == [(1,)]


def assert_same_neighbours(rows, model, word):
    expected = Embeddings.load(model).similar(word)
    assert [row[0] for row in rows] == [each.token for each in expected]
    assert [row[1] for row in rows] == pytest.approx(
        [each.similarity for each in expected], abs=1e-5
    )
