import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from matplotlib import font_manager, image

import gramloom
from gramloom import Embeddings
from gramloom.pictures.labels import place_labels
from gramloom.pictures.plot import draw_map
from tests import shops

TRICKY = ["</script><script>alert(1)</script>", "$x$", "$\\frac{$", "<!--", "a&b", "北京", "上海"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    (folder / "text.txt").write_text((" ".join(TRICKY) + "\n") * 30)
    return gramloom.run(
        folder / "text.txt",
        folder / "run",
        format="text",
        tokenizer="whitespace",
        dim=6,
        sample=0,
        order=1,
    ).model


@pytest.mark.parametrize("method", ["tsne", "pca"])
def test_tokens_stay_text_in_an_svg(cli, model, tmp_path, method):
    assert cli("plot", model.location, "--out", tmp_path / "map.svg", "--method", method).code == 0
    labels = {each.text for each in ElementTree.parse(tmp_path / "map.svg").iterfind(".//{*}text")}
    assert labels == {TRICKY[0][:29] + "…", *TRICKY[1:]}


def test_a_png_has_chinese_glyphs_or_says_what_to_install(
    cli, trained, model, tmp_path, monkeypatch
):
    assert cli("plot", trained, "t0w0", "t1w0", "--top=12", "--out", tmp_path / "map.png").code == 0
    assert image.imread(tmp_path / "map.png").std() > 0.01
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    result = cli("plot", model.location, "--out", tmp_path / "zh.png")
    assert (result.code, "no installed font has Chinese" in result.err) == (2, True)


def test_the_report_is_self_contained_and_tokens_stay_data(cli, model, tmp_path):
    class Scripts(HTMLParser):
        def handle_starttag(self, tag, attributes):
            assert not {"src", "href"} & dict(attributes).keys()

        def handle_data(self, text):
            if self.lasttag == "script" and text.strip():
                scripts.append(text)

    assert cli("report", model.location, "--out", tmp_path / "r.html").code == 0
    scripts, page = [], (tmp_path / "r.html").read_text()
    Scripts().feed(page)
    data, code = scripts
    assert "<" not in data
    assert not re.search("innerHTML|https?:", code)
    assert set(json.loads(data)["tokens"]) == set(TRICKY)


def test_the_reports_search_reaches_past_its_map(trained, tmp_path):
    gramloom.report(trained, tmp_path / "r.html", method="pca", top=5, search_words=20)
    data = json.loads(re.search('json">(.*?)</script>', (tmp_path / "r.html").read_text())[1])
    assert (len(data["points"]), len(data["near"])) == (5, 20)
    expected = Embeddings.load(trained).similar_batch(data["tokens"][:20])
    for near, cosines, wanted in zip(data["near"], data["thousandths"], expected, strict=True):
        found = {data["tokens"][row]: each / 1000 for row, each in zip(near, cosines, strict=True)}
        assert found == pytest.approx(dict(wanted), abs=1e-3)


def test_crowded_labels_do_not_overlap():
    points = np.random.default_rng(0).normal(0, 0.01, (80, 2)) + np.arange(80)[:, None] % 2
    figure = draw_map([f"label_{n}" for n in range(80)], points, [0, 1] * 40, named=2)
    boxes = [text.get_window_extent() for text in figure.axes[0].texts]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 80
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_a_label_with_no_room_is_left_out():
    centres = place_labels(np.full((2, 2), 10.0), np.full((2, 2), 60.0), np.array([100, 100]))
    assert np.isnan(centres[:, 0]).tolist() == [False, True]


def test_named_words_are_drawn_once_however_they_are_spelt(trained, tmp_path):
    gramloom.plot(trained, tmp_path / "m.svg", ["t0w0", "T0W0", "t1w1 t1w2"], top=8, method="pca")
    labels = [each.text for each in ElementTree.parse(tmp_path / "m.svg").iterfind(".//{*}text")]
    assert (labels[:2], len(labels), len(set(labels))) == (["t0w0", "t1w1 t1w2"], 8, 8)


def test_the_projector_export(cli, model, tmp_path):
    assert cli("export", model.location, "--format=projector", "--out", tmp_path / "p").code == 0
    vectors = Embeddings.load(model)
    assert (tmp_path / "p/metadata.tsv").read_text().splitlines() == vectors.tokens
    assert np.array_equal(
        np.loadtxt(tmp_path / "p/vectors.tsv", np.float32, delimiter="\t"), vectors
    )


def test_the_matrix_goes_to_numpy_arrow_and_torch(model):
    vectors = Embeddings.load(model)
    assert np.asarray(vectors) is vectors.vectors
    assert (
        torch.from_dlpack(vectors).tolist()
        == vectors.to_arrow()["vector"].to_pylist()
        == vectors.vectors.tolist()
    )


@pytest.fixture
def shop(tmp_path_factory):
    return shops.shop_models(tmp_path_factory.getbasetemp() / "shop-models")[1]


def test_a_plot_shows_labels_as_text_and_ids_where_there_are_none(shop, tmp_path):
    gramloom.plot(shop, tmp_path / "map.svg", method="pca")
    shown = {each.text for each in ElementTree.parse(tmp_path / "map.svg").iterfind(".//{*}text")}
    assert {shops.LABELS["sku0"][:29] + "…", shops.LABELS["sku1"], "New mug", "sku109"} <= shown
    assert "sku2" not in shown


def test_the_report_of_events_has_labels_evidence_and_what_comes_together(shop, tmp_path):
    gramloom.report(shop, tmp_path / "r.html", method="pca")
    text = re.search('json">(.*?)</script>', (tmp_path / "r.html").read_text())[1]
    data = json.loads(text)
    assert "<" not in text
    labels = dict(zip(data["tokens"], data["labels"], strict=True))
    assert labels == dict.fromkeys(shops.ITEMS) | shops.LABELS | {"new": "New mug"}
    assert data["model"]["evidence"]["model"]["hit_rate"] == shop.manifest.evidence.model.hit_rate
    assert min(data["counts"]) > 0  # Its chart is logarithmic.
    together = data["together"][data["tokens"].index("it's")]
    assert {data["tokens"][row] for row in together} >= set(shops.ITEMS[12::12])
