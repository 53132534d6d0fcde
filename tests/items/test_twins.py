"""Items that were never sold, as answers for new items with the same features."""

import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gramloom
from gramloom.items.ranker import Ranker
from gramloom.items.twins import TWIN_SIGNALS, Families, Twins
from tests.items.shop import FIELDS, TRAINING, baskets, catalog, rows


def test_candidates_are_the_nearest_unsold_items_of_the_family():
    draw = np.random.default_rng(0)
    family = draw.choice([-1, 0, 1, 2, 5], 200, p=[0.1, 0.6, 0.2, 0.09, 0.01])
    place, counts = np.where(family < 0, -1, draw.permutation(200)), draw.choice([0, 4, 5], 200)
    twins = Twins(Families(family, place), counts, Ranker.plain(TWIN_SIGNALS))
    others = np.full((200, 1), 999), np.zeros((200, 1), np.float32)
    found, scores = twins.added_to(np.arange(200), *others)
    for item in range(200):
        unsold = [
            j for j in range(200) if j != item and family[j] == family[item] and not counts[j]
        ]
        unsold.sort(key=lambda j: (abs(place[j] - place[item]), place[j]))
        wanted = unsold[:8] if counts[item] < 5 and family[item] >= 0 else []
        assert found[item].tolist() == [999, *wanted, *[-1] * (8 - len(wanted))]
    assert np.exp(scores).sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("listed_together", [True, False])
def test_a_launch_is_offered_together_if_earlier_ones_sold_together(tmp_path, listed_together):
    """The catalog has 300 launches of two items. The latest 100 visits each keep to one."""
    launches = [[f"new {number}a", f"new {number}b"] for number in range(300)]
    names = [name for launch in launches for name in launch]
    if not listed_together:
        random.Random(0).shuffle(names)
    new = pa.table({"sku": names, "aisle": [0] * len(names)})
    pq.write_table(
        pa.concat_tables([catalog().select(["sku", "aisle"]), new]), tmp_path / "i.parquet"
    )
    described = {"items": tmp_path / "i.parquet", "item_features": "aisle"}
    log = rows(baskets(900) + [launch * 20 for launch in launches[::3]])
    model = gramloom.run(log, tmp_path / "run", **FIELDS, **TRAINING, **described).model
    evidence = model.manifest.evidence
    assert evidence.vectors.hit_rate == evidence.cooccurrence.hit_rate == 0
    answers = [each.token for each in gramloom.recommend(model, ["new 151a"])]
    if listed_together:
        assert evidence.model.hit_rate > 0.9
        assert "new 151b" in answers[:2]
    else:
        assert evidence.model.hit_rate < 0.1
        assert "new 151b" not in answers
