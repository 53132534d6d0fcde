"""`neighbours` and `recommend`."""

import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

import gramloom
from gramloom import Embeddings, InputError, SettingsError
from gramloom.items import neighbours
from gramloom.items.recommend import Recommender
from gramloom.schemas import tables
from gramloom.trainer import events
from tests.items.shop import AISLES, FIELDS, SOLD, TRAINING, aisle_of, rows, sku


def lists(table):
    found = {}
    for row in table.to_pylist():
        found.setdefault(row["token"], []).append(row)
        assert row["rank"] == len(found[row["token"]])
    return found


def test_every_item_gets_what_is_bought_with_it(shop, cli, tmp_path):
    shutil.copytree(shop.model, tmp_path / "alone")  # It needs no dataset.
    assert (
        cli("neighbours", tmp_path / "alone", "--top", 8, "--out", tmp_path / "n.parquet").code == 0
    )
    table = pq.read_table(tmp_path / "n.parquet")
    assert table.schema == neighbours.neighbour_schema(labelled=True)
    assert table == gramloom.neighbours(shop.model, top=8, kind="together")
    found = lists(table)
    assert set(found) == {sku(a, n) for a in range(AISLES) for n in range(SOLD + 1)}
    for token, answers in found.items():
        others = [row["neighbour"] for row in answers]
        assert len({token, *others}) == 9
        assert {aisle_of(other) for other in others} == {aisle_of(token)}
        scores = [row["score"] for row in answers]
        assert scores == sorted(scores, reverse=True)
        assert np.exp(scores).sum() < 1
    assert found["03 4"][0]["label"] == "Thing 4 of 3"
    aisle, number = found["03 4"][0]["neighbour"].split()
    assert found["03 4"][0]["neighbour_label"] == f"Thing {number} of {int(aisle)}"


def test_scores_do_not_depend_on_the_length_of_the_lists(shop):
    short, whole = (lists(gramloom.neighbours(shop.model, top=top)) for top in (5, 1000))
    assert len(whole["03 4"]) == AISLES * SOLD - 1
    for token, answers in short.items():
        expected = [row["score"] for row in whole[token][:5]]
        assert [row["score"] for row in answers] == pytest.approx(expected, abs=1e-4)


def test_shards_and_batches_do_not_show(shop, tmp_path, monkeypatch):
    settings = TRAINING | {"epochs": 1}
    expected = gramloom.neighbours(gramloom.train(shop.dataset, tmp_path / "one", **settings))
    monkeypatch.setattr(events, "_ITEMS_PER_SHARD", 25)
    model = gramloom.train(shop.dataset, tmp_path / "many", **settings)
    monkeypatch.setattr(neighbours, "_ROWS_AT_A_TIME", 300)
    monkeypatch.setattr("gramloom.items.top._ANSWERS_AT_A_TIME", 32 * 40)
    monkeypatch.setattr("gramloom.items.together._CANDIDATES_AT_A_TIME", 80 * 7)
    found = gramloom.neighbours(model)
    assert len(model.shards(tables.COOCCURRENCES)) > 1 < len(found.to_batches())
    assert found.drop_columns("score") == expected.drop_columns("score")


def test_words_get_the_cosine_or_the_prediction(tmp_path):
    texts, settings = ["a b c d e f", "a b g h", "c d i j"] * 20, TRAINING | {"model": "cbow"}
    dataset, model = gramloom.run(texts=texts, out=tmp_path / "m", order=1, sample=0, **settings)
    vectors = Embeddings.load(model)
    gramloom.export(model, tmp_path / "v.bin", format="word2vec-binary")
    for source in (model, tmp_path / "v.bin"):
        found = lists(gramloom.neighbours(source, top=3))
        for word, answers in zip(vectors, vectors.similar_batch(vectors.tokens, 3), strict=True):
            assert [row["score"] for row in found[word]] == pytest.approx(
                [a[1] for a in answers], abs=1e-5
            )

    noise = dataset.read(tables.VOCABULARY)["noise_probability"]
    outputs = model.matrix(tables.weights("outputs"))[3:]
    scores = (vectors.vectors - outputs) @ outputs.T + np.log(noise[3:])
    np.fill_diagonal(scores, -np.inf)
    found = gramloom.neighbours(model, top=3, kind="together")
    assert found["score"].to_numpy() == pytest.approx(-np.sort(-scores)[:, :3].ravel(), abs=1e-4)
    assert gramloom.recommend(model, ["A"], 1)[0].token == lists(found)["a"][0]["neighbour"]
    with pytest.raises(SettingsError, match="one vector for each word"):
        gramloom.neighbours(tmp_path / "v.bin", kind="together")


def test_a_zero_vector_has_no_neighbours_and_is_nobodys(write):
    found = lists(gramloom.neighbours(write("3 2\na 1 0\nb 0 0\nc -1 0\n", "v.txt")))
    assert {word: [row["neighbour"] for row in found[word]] for word in found} == {
        "a": ["c"],
        "c": ["a"],
    }


def test_a_file_is_not_replaced_or_misnamed(shop, write, tmp_path):
    taken = write("mine", "n.parquet")
    with pytest.raises(gramloom.GramloomError, match="overwrite"):
        gramloom.neighbours(shop.model, taken)
    assert taken.read_text() == "mine"
    with pytest.raises(SettingsError, match="Parquet"):
        gramloom.neighbours(shop.model, tmp_path / "n.csv")


def test_a_basket_gets_the_mean_of_its_items_chances(shop, cli):
    table, basket = lists(gramloom.neighbours(shop.model, top=64)), ["03 4", "03 5", "07 1"]
    chances = {}
    for row in (row for item in basket for row in table[item] if row["neighbour"] not in basket):
        chances[row["neighbour"]] = chances.get(row["neighbour"], 0) + np.exp(row["score"]) / 3
    found = gramloom.recommend(shop.model, basket, 15)
    assert [each.token for each in found] == sorted(chances, key=chances.get, reverse=True)[:15]
    assert np.exp([each.score for each in found]) == pytest.approx(
        [chances[each.token] for each in found], rel=1e-3
    )
    token, score, label = found[0]
    assert cli("recommend", shop.model.location, *basket).out.startswith(
        f"{token}\t{score:.4f}\t{label}\n"
    )
    assert (
        json.loads(cli("recommend", shop.model.location, *basket, "--json").out)[0]["label"]
        == label
    )


def test_unknown_items_are_named(shop, tmp_path, caplog):
    shutil.copytree(shop.model, tmp_path / "model")
    recommender = Recommender.load(tmp_path / "model")
    shutil.rmtree(tmp_path / "model")  # A server outlives the folder.
    assert recommender.recommend(["03 4", "3 4"]) == recommender.recommend(["03 4"])
    assert "'3 4'" in caplog.text
    for items, message in [
        (["03", 4], "not know '03', '4'"),
        ([], "at least one"),
        ("03 4", "a list"),
    ]:
        with pytest.raises(InputError, match=message):
            recommender.recommend(items)


def test_order_counts_in_a_history(tmp_path):
    """Visitors page forward, and never back."""
    visits = [[f"p{(first + n) % 40}" for n in range(4)] for first in range(80)]
    model = gramloom.run(rows(visits), tmp_path / "site", **FIELDS, **TRAINING).model
    assert model.manifest.evidence is None  # They are too few to hold any out.
    assert gramloom.recommend(model, ["p5", "p20"])[0].token == "p21"
    assert gramloom.recommend(model, ["p20", "p5"])[0].token == "p6"


def test_ids_may_be_asked_for_as_numbers(tmp_path):
    groups = [["17850", "7", "22.0"]] * 5
    model = gramloom.run(rows(groups), tmp_path / "run", **FIELDS, **TRAINING, epochs=1).model
    vectors, recommender = Embeddings.load(model), Recommender.load(model)
    for number in (17850, 17850.0, np.int64(17850), np.float32(17850)):
        assert number in vectors
        assert vectors.similar(number) == vectors.similar("17850")
        assert recommender.recommend([number]) == recommender.recommend(["17850"])
    assert gramloom.similar(model, [17850]) == [vectors.similar("17850")]
    assert vectors.tokens[vectors.index(22.0)] == "22.0"
    with pytest.raises(InputError, match="no vector for '75'"):
        vectors.similar(75)
