"""Made-up logs of events, and ways to read their datasets back."""

import random

from gramloom.schemas import tables
from tests.corpora import documents

FIELDS = {"group_field": "user", "item_field": "page", "time_field": "at"}
START = 1_700_000_000
ODD_IDS = ["007", "7", "Red Mug", "red mug", " red mug ", "<unk>", "<s>", "ﬁ", "a,b", "x" * 2000]


def clicks(seed=0):
    """`(user, page, second)` in no order, with many equal times. One user has most of them."""
    draw, pages = random.Random(seed), [*ODD_IDS, *(f"p{n}" for n in range(30))]
    events = [
        (f"u{draw.randrange(120)}", draw.choice(pages), START + 600 * draw.randrange(12))
        for _ in range(700)
    ]
    for visit in range(3):  # Each is longer than a partition.
        seconds = (START + 7200 * visit + draw.randrange(5) for _ in range(400))
        events += [("robot", draw.choice(pages), second) for second in seconds]
    draw.shuffle(events)
    return events


def as_dicts(events):
    return [dict(zip(FIELDS.values(), event, strict=True)) for event in events]


def groups(dataset):
    """Each group's items, by its id."""
    ids = dataset.read(tables.DOCUMENTS)["document_id"].to_pylist()
    found = dict(zip(ids, documents(dataset), strict=True))
    assert len(found) == len(ids)
    return found


def last_times(dataset):
    ids, rows = dataset.read(tables.DOCUMENTS), dataset.read(tables.GROUPS)
    assert ids["document"] == rows["document"]
    return dict(zip(ids["document_id"].to_pylist(), rows["time"].to_pylist(), strict=True))


def held_out_ids(dataset):
    ids = dataset.read(tables.DOCUMENTS)["document_id"]
    return ids.take(dataset.read(tables.HELD_OUT)["document"]).to_pylist()
