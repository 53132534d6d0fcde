"""What must hold for the table of neighbours in every warehouse. `sql` runs a query there."""

import pytest

import gramloom
from gramloom import Embeddings, SettingsError, TransientError
from gramloom.warehouses import load
from tests.shops import LABELS
from tests.warehouses.contract import assert_holds

TABLES = {"table": "items", "neighbours_table": "near"}
RUNS = "SELECT run_id FROM items UNION DISTINCT SELECT run_id FROM near"


def check_neighbours(url, sql, shop_models):
    plain, labelled = shop_models
    done = gramloom.load(plain, url, run_id="1", top=3, **TABLES)
    assert (done.neighbours_table, done.neighbour_rows) == ("near", 3 * done.rows)
    assert [tuple(row) for row in sql("SELECT COUNT(*), COUNT(label) FROM near")] == [(360, 0)]
    assert not gramloom.load(plain, url, run_id="1", top=3, **TABLES).changed
    assert gramloom.load(plain, url, run_id="1", top=3, kind="alike", **TABLES).changed
    sql("CREATE VIEW shown AS SELECT * FROM near")

    def garbling(contents, sample, parts=load._sampled):
        """The vectors are staged well, and then the neighbours are not."""
        for part in parts(contents, sample):
            yield part if contents.dim else part.set_column(2, part.field(2), part["token"])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(load, "_sampled", garbling)
        with pytest.raises(TransientError, match="nothing was changed"):
            gramloom.load(labelled, url, run_id="2", **TABLES)
    assert [tuple(row) for row in sql(RUNS)] == [("1",)]

    gramloom.load(labelled, url, run_id="2", top=4, kind="alike", **TABLES)
    assert_holds(sql, "items", labelled, "2")
    vectors, labels = Embeddings.load(labelled), LABELS | {"new": "New mug"}
    assert dict(sql("SELECT token, label FROM items")) == {t: labels.get(t) for t in vectors.tokens}
    rows = {tuple(row[:2]): tuple(row[2:]) for row in sql("SELECT * FROM shown")}
    assert rows == {
        (token, rank): (
            other,
            pytest.approx(cosine, abs=1e-5),
            labels.get(token),
            labels.get(other),
            "2",
        )
        for token, found in zip(
            vectors.tokens, vectors.similar_batch(vectors.tokens, 4), strict=True
        )
        for rank, (other, cosine) in enumerate(found, 1)
    }

    sql("CREATE TABLE sales AS SELECT 1 AS x")
    with pytest.raises(SettingsError, match="'sales' exists and gramloom did not create it"):
        gramloom.load(plain, url, run_id="3", table="items", neighbours_table="sales")
    assert [tuple(row) for row in sql(RUNS)] == [("2",)]


def check_one_transaction_refills_both(url, shop_models, warehouse):
    """For a warehouse whose stand-in cannot show what a reader would see meanwhile."""
    statements, real = [], warehouse._sql
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(warehouse, "_sql", lambda *given: statements.append(given[1]) or real(*given))
        gramloom.load(shop_models[0], url, run_id="4", **TABLES)
    verbs = [each.split()[0] for text in statements for each in text.split(";") if each]
    assert verbs[-6:] == ["BEGIN", "DELETE", "INSERT", "DELETE", "INSERT", "COMMIT"]
