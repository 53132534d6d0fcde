"""`--items`: labels and features."""

import json

import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import gramloom
from gramloom import Embeddings, InputError, SettingsError
from gramloom.items.catalog import Catalog
from gramloom.schemas import tables
from gramloom.schemas.settings import PrepareSettings, TrainSettings
from tests.items.shop import AISLES, FIELDS, SOLD, TRAINING, aisle_of, baskets, catalog, rows, sku


def read(path, **settings):
    return Catalog.of(
        TrainSettings.parse({"items": path, **settings}), PrepareSettings(encoding="latin-1")
    )


def test_an_item_that_was_never_sold_has_a_vector_like_its_aisles(shop):
    vectors, stored = Embeddings.load(shop.model), shop.model.read(tables.EMBEDDINGS)
    unsold = [sku(aisle, SOLD) for aisle in range(AISLES)]
    assert vectors.tokens[AISLES * SOLD :] == unsold
    assert stored["count"].to_pylist()[AISLES * SOLD :] == [0] * AISLES
    assert stored["id"].to_pylist() == list(range(3, 3 + len(vectors)))
    for token, found in zip(unsold, vectors.similar_batch(unsold), strict=True):
        assert {aisle_of(each.token) for each in found} == {aisle_of(token)}


def test_labels_show_in_answers(shop, cli):
    (found,) = gramloom.similar(shop.model, ["00 1"], 12)
    names = dict(zip(*catalog().select(["sku", "name"]).to_pydict().values(), strict=True))
    assert found.labels == [names[token] for token, _ in found]
    assert None in found.labels
    lines = [
        line.split("\t") for line in cli("similar", shop.model.location, "00 1").out.splitlines()
    ]
    assert [cells[2] for cells in lines] == [label or "" for label in found.labels[:10]]
    objects = json.loads(cli("similar", shop.model.location, "00 1", "--json").out)["00 1"]
    assert [each["label"] for each in objects] == found.labels[:10]
    with pytest.raises(InputError, match="is a label; ask by its id, '03 4'"):
        gramloom.similar(shop.model, ["Thing 4 of 3"])


def test_rare_items_and_a_warm_start_use_features_too(shop, products, tmp_path):
    """The start has more vectors than it trained, and this log is too short to hold any out."""
    log = rows([*baskets(90), [sku(3, SOLD)] * 2 + ["03 1"]])
    described = {"items": products, "item_features": ["aisle"], "warm_start": shop.model}
    run = gramloom.run(
        log, tmp_path / "run", **FIELDS, **TRAINING, **described, min_count=2, epochs=1
    )
    vectors, before = Embeddings.load(run.model), Embeddings.load(shop.model)
    counts = run.model.read(tables.EMBEDDINGS)["count"].to_pylist()
    assert counts == sorted(counts, reverse=True)
    assert len(vectors) == len(before)
    rare = vectors.tokens[counts.index(1)]
    assert aisle_of(vectors.similar(rare)[0].token) == aisle_of(rare)
    assert vectors.unit_vectors[0] @ before.unit_vectors[before.index(vectors.tokens[0])] > 0.95


def test_what_is_read_from_the_file_is_part_of_the_recipe(shop, tmp_path):
    def train(table, name="items.csv"):
        (pyarrow.csv.write_csv if name.endswith("csv") else pq.write_table)(table, tmp_path / name)
        settings = {"items": tmp_path / name, "item_label": "name", "epochs": 1}
        return gramloom.train(shop.dataset, tmp_path / "model", **TRAINING, **settings)

    table = catalog().drop_columns("shelf tags")
    first = train(table)
    assert train(table.drop_columns("aisle"), "items.parquet").manifest == first.manifest
    with pytest.raises(gramloom.GramloomError, match="its items changed"):
        train(table[1:])


def test_rows_become_labels_and_features(write, caplog):
    path = write(
        b"code,name,colour,size\n007,Old,red,\n7,,red,red\n007,Caf\xe9,blue,\n", "items.csv"
    )
    found = read(path, item_label="name", item_features="colour, size,name")
    assert (found.ids.to_pylist(), found.labels.to_pylist()) == (["007", "7"], ["Café", None])
    assert found.features.offsets.tolist() == [0, 2, 4]
    assert len(set(found.features.values)) == 4  # A red colour is not a red size.
    assert "1 rows" in caplog.text


def test_spellings_of_one_value_are_one_feature(write):
    path = write("code,brand\na,Acme\nb,ACME \nc,Bolt\nd, \n", "items.csv")
    assert read(path, item_features="brand").features.values.tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"item_label": "title"}, InputError, "title"),
        ({}, SettingsError, "needs"),
        ({"item_label": "name", "items": None}, SettingsError, "name columns of"),
        ({"item_label": "name", "items": "nowhere.csv"}, InputError, "nowhere.csv"),
        ({"item_features": "aisle", "model": "pv-dm"}, SettingsError, "skipgram"),
    ],
)
def test_mistakes_are_found_before_the_log_is_prepared(
    products, tmp_path, settings, error, message
):
    with pytest.raises(error, match=message):
        gramloom.run(rows(baskets(5)), tmp_path / "run", **FIELDS, **{"items": products} | settings)
    assert not (tmp_path / "run" / "dataset").exists()


def test_ids_that_match_nothing_are_an_error(shop, write, tmp_path):
    path = write("name,code\nMug,03 4\n", "items.csv")
    with pytest.raises(InputError, match="such as 'Mug', and none is among"):
        gramloom.train(shop.dataset, tmp_path / "model", items=path, item_label="name")


def test_row_numbers_are_never_taken_for_the_ids(write):
    def ids(header):
        path = write(f"{header},name\n0,1,Mug\n1,2,Jug\n", "items.csv")
        settings = TrainSettings.parse({"items": path, "item_label": "name"})
        return Catalog.of(settings, PrepareSettings(**FIELDS)).ids.to_pylist()

    assert ids("row,SKU ") == ids(",sku") == ["1", "2"]
    for header in (",code", "Unnamed: 0,code"):
        with pytest.raises(InputError, match="may only number its rows"):
            ids(header)


def test_a_row_without_an_id_is_left_out(write, caplog):
    found = read(write("sku,name\n007,Mug\n,Total\n8,Jug\n", "items.csv"), item_label="name")
    assert (found.ids.to_pylist(), found.labels.to_pylist()) == (["007", "8"], ["Mug", "Jug"])
    assert "1 rows of" in caplog.text
    with pytest.raises(InputError, match="has no rows with an id"):
        read(write("sku,name\n,Total\n", "none.csv"), item_label="name")


def test_the_projector_shows_labels_and_ids(shop, tmp_path, monkeypatch):
    monkeypatch.setattr("gramloom.formats.printing.VALUES_AT_A_TIME", 1000)
    gramloom.export(shop.model, tmp_path / "p", format="projector")
    names = {row["sku"]: row["name"] for row in catalog().to_pylist()}
    expected = [f"{names[token] or token}\t{token}" for token in Embeddings.load(shop.model)]
    assert (tmp_path / "p/metadata.tsv").read_text().splitlines() == ["label\ttoken", *expected]
