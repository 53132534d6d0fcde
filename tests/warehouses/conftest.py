import pytest

import gramloom
from tests import shops
from tests.corpora import topics
from tests.warehouses.contract import TOKENS


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Two with vectors of one length, and a third, of documents, with another."""
    folder = tmp_path_factory.mktemp("models")
    (folder / "text.txt").write_text(topics(3000) + (" ".join(TOKENS) + "\n") * 9 + "once")
    dataset = gramloom.prepare(
        folder / "text.txt", folder / "d", tokenizer="whitespace", order=1, sample=0
    )
    kinds = [{"dim": 8}, {"dim": 8, "seed": 2}, {"dim": 5, "model": "pv-dm"}]
    return [
        gramloom.train(dataset, folder / str(n), **settings) for n, settings in enumerate(kinds)
    ]


@pytest.fixture
def shop_models(tmp_path_factory):
    return shops.shop_models(tmp_path_factory.getbasetemp() / "shop-models")
