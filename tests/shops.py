"""A made-up shop, whose customers each buy from one aisle."""

import csv
import functools
import io
import random

import gramloom
from tests.warehouses.contract import TOKENS

FIELDS = {"group_field": "InvoiceNo", "item_field": "StockCode", "time_field": "InvoiceDate"}
ITEMS = [*TOKENS, *(f"sku{number}" for number in range(110))]
LABELS = {item: f"Mug {item}" for item in ITEMS[:-5]} | {
    "sku0": "</script><b>'; DROP TABLE t; --",
    "sku1": '$x$ "北京", \\N',
}


def as_csv(head, rows):
    csv.writer(text := io.StringIO()).writerows([head, *rows])
    return text.getvalue()


def orders(day, count=150, renamed=None):
    """A day's order lines. `renamed` gives each item another's id."""
    draw, aisles = random.Random(day), [ITEMS[first::12] for first in range(12)]
    rows = [
        (f"{day}/{order}", renamed[item] if renamed else item, f"{day} 09:{order % 60:02}:00")
        for order in range(count)
        for item in draw.sample(draw.choice(aisles), 5)
    ]
    return as_csv(FIELDS.values(), rows)


def shuffled_ids():
    return dict(zip(ITEMS, random.Random(1).sample(ITEMS, len(ITEMS)), strict=True))


def products():
    """Each item has its aisle, and `new` has never been sold."""
    rows = [(item, LABELS.get(item), number % 12) for number, item in enumerate(ITEMS)]
    return as_csv(["StockCode", "Description", "Aisle"], [*rows, ("new", "New mug", 0)])


@functools.cache
def shop_models(folder):
    """One without labels, and one with labels and features. Tests in several folders share them."""
    folder.mkdir()
    (folder / "orders.csv").write_text(orders("2026-12-01", count=400))
    (folder / "products.csv").write_text(products())
    dataset = gramloom.prepare(folder / "orders.csv", folder / "dataset", baskets=True, **FIELDS)
    items = {
        "items": folder / "products.csv",
        "item_label": "Description",
        "item_features": "Aisle",
    }
    return [
        gramloom.train(dataset, folder / name, dim=8, **settings)
        for name, settings in (("plain", {}), ("labelled", items))
    ]
