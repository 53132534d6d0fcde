import pyarrow.parquet as pq
import pytest

import gramloom
from tests.items.shop import FIELDS, TRAINING, baskets, catalog, rows


@pytest.fixture(scope="session")
def products(tmp_path_factory):
    path = tmp_path_factory.mktemp("products") / "products.parquet"
    pq.write_table(catalog(), path)
    return path


@pytest.fixture(scope="session")
def shop(tmp_path_factory, products):
    """A run on `baskets()`, with labels and features."""
    described = {"items": products, "item_label": "name", "item_features": "aisle,shelf tags"}
    out = tmp_path_factory.mktemp("shop") / "run"
    return gramloom.run(rows(baskets()), out, baskets=True, **FIELDS, **TRAINING, **described)
