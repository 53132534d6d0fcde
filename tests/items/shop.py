"""A made-up shop of 12 aisles, whose customers keep to one aisle each."""

import random

import pyarrow as pa

FIELDS = {"group_field": "order", "item_field": "sku"}
TRAINING = {"dim": 24, "threads": 1}
AISLES, SOLD = 12, 12


def sku(aisle, number):
    return f"{aisle:02d} {number}"


def aisle_of(token):
    return int(token.split()[0])


def baskets(count=1000, seed=0):
    draw = random.Random(seed)
    aisles = draw.choices(range(AISLES), k=count)
    return [[sku(a, n) for n in draw.sample(range(SOLD), draw.randint(1, 6))] for a in aisles]


def rows(groups):
    return pa.Table.from_pylist(
        [{"order": order, "sku": item} for order, items in enumerate(groups) for item in items]
    )


def catalog():
    """Each aisle has one item that was never sold. One more item has nothing in common with any."""
    known = [
        {"name": f"Thing {n} of {a}", "sku": sku(a, n), "aisle": a, "shelf tags": [f"row {n % 2}"]}
        for a in range(AISLES)
        for n in range(SOLD + 1)
    ]
    known[0]["name"] = None
    return pa.Table.from_pylist([*known, {"name": "Odd", "sku": "99 0", "aisle": 99}])
