"""The example job of a shop, and the gates for events."""

import re
import shutil
from contextlib import suppress
from pathlib import Path
from unittest.mock import Mock

import duckdb
import numpy as np
import pytest

import gramloom
from gramloom.arrays import Ragged, offsets_of
from gramloom.items.association import association
from gramloom.items.groups import Groups
from gramloom.items.prediction import PredictingVectors
from gramloom.publish.event_gates import against_counts, against_expected, new_groups
from gramloom.publish.records import Summary, Unjudged
from gramloom.schemas.evidence import Association, Evidence, Quality
from gramloom.schemas.job import Gates
from gramloom.storage.folders import open_dataset
from gramloom.warehouses import contents
from tests.logs import held_out_ids
from tests.shops import ITEMS, LABELS, orders, products, shuffled_ids

CHANCE = Association(share=0.5, margin=0)
ROOT = Path(__file__).parents[2]
DAYS = [f"2026-12-{day:02}" for day in range(1, 13)]


def write_days(folder, days, **keywords):
    (folder / "orders").mkdir(exist_ok=True)
    for day in days:
        (folder / f"orders/{day}.csv").write_text(orders(day, **keywords))


def night(folder, day, **flags):
    """The summary, and the gates that failed."""
    summary = Summary()
    with suppress(gramloom.GateError):
        gramloom.job(folder / "shop.toml", day, summary=summary, **flags)
    return summary, {check.gate for check in summary.checks if not check.passed}


def sql(folder, query):
    with duckdb.connect(folder / "shop.duckdb") as connection:
        return connection.execute(query).fetchall()


def loaded_runs(folder):
    return sql(folder, "SELECT run_id FROM item_vectors UNION SELECT run_id FROM bought_together")


@pytest.fixture(scope="module")
def first_night(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    shutil.copy(ROOT / "examples/shop.toml", folder)
    write_days(folder, DAYS[:-1])
    summary, failed = night(folder, DAYS[-2])
    assert (summary.status, failed) == ("published", set())
    assert summary.to_json()["evidence"]["model"]["hit_rate"] > 0.9
    return folder


@pytest.fixture
def shop(first_night, tmp_path):
    return shutil.copytree(first_night, tmp_path / "shop")


def test_a_night_that_gains_labels_is_published_and_rolled_back(shop):
    write_days(shop, DAYS[-1:])
    (shop / "products.csv").write_text(products())
    job = (shop / "shop.toml").read_text()
    (shop / "shop.toml").write_text(re.sub(r"(?m)^# (?=\[train|item)", "", job))
    summary, failed = night(shop, DAYS[-1])
    assert (summary.status, failed, summary.unjudged) == ("published", set(), [])
    assert loaded_runs(shop) == [(DAYS[-1],)]

    query = (ROOT / "docs/shop.md").read_text().partition("```sql")[2].partition("```")[0]
    found = sql(shop, query.replace("22423", "sku3"))
    aisle = set(ITEMS[ITEMS.index("sku3") % 12 :: 12]) - {"sku3"}
    assert {item: label for item, label, _ in found[:9]} == {i: LABELS.get(i) for i in aisle}

    gramloom.rollback(shop / "shop.toml")
    assert loaded_runs(shop) == [(DAYS[-2],)]


@pytest.mark.parametrize(
    ("days", "gates"), [(DAYS[-1:], {"new_events"}), (DAYS, {"new_events", "neighbour_overlap"})]
)
def test_a_night_with_shuffled_ids_is_stopped(shop, days, gates):
    write_days(shop, days, renamed=shuffled_ids())
    summary, failed = night(shop, DAYS[-1])
    assert (summary.status, loaded_runs(shop)) == ("stopped", [(DAYS[-2],)])
    assert failed - {"lead_over_counts"} == gates


def test_a_good_day_does_not_hide_the_bad_one_before_it(shop):
    write_days(shop, DAYS[-1:], count=30, renamed=shuffled_ids())
    write_days(shop, ["2026-12-13"], count=130)
    summary, failed = night(shop, "2026-12-13")
    assert failed == {"new_events"}
    assert any(check.message.startswith("on 2026-12-12, in 30 new") for check in summary.checks)


def test_items_that_leave_the_log_are_missed_though_their_features_give_them_vectors(shop):
    (shop / "products.csv").write_text(products())
    with (shop / "shop.toml").open("a") as job:
        job.write('[train]\nitems = "products.csv"\nitem_features = ["Aisle"]\nepochs = 1')
    write_days(shop, DAYS, renamed=dict(zip(ITEMS, ITEMS[:60] * 3, strict=False)))
    assert "vocabulary_churn" in night(shop, DAYS[-1])[1]


def test_a_wrong_column_of_items_is_found_before_the_log_is_prepared(shop):
    (shop / "products.csv").write_text(products())
    with (shop / "shop.toml").open("a") as job:
        job.write('[train]\nitems = "products.csv"\nitem_label = "Name"')
    with pytest.raises(gramloom.InputError, match="Name"):
        night(shop, DAYS[-1])
    assert not (shop / f"recommendations/runs/{DAYS[-1]}/dataset").exists()


def evidence(model, counts=0.0, best_sellers=0.0, margin=0.01, groups=100, related=None):
    rates = {"model": model, "vectors": 0, "cooccurrence": counts, "best_sellers": best_sellers}
    ways = {name: Quality(hit_rate=rate, ndcg=0, margin=margin) for name, rate in rates.items()}
    return Evidence(groups=groups, pairs=10 * groups, association=related, **ways)


@pytest.mark.parametrize(
    ("found", "lead", "passed"),
    [
        (evidence(0.30, counts=0.32), 0, [True, True]),  # Behind, but within the error.
        (evidence(0.30, counts=0.34), 0, [False, True]),
        (evidence(0.01, best_sellers=0.05), 0, [True, False]),
        (evidence(0.30, counts=0.29), 0.2, [False, True]),
    ],
)
def test_a_model_that_is_clearly_behind_counts_fails(found, lead, passed):
    checks = against_counts(found, Gates(min_lead_over_counts=lead))
    assert [check.passed for check in checks] == passed


def test_one_day_tells_shuffled_rows_from_real_ones_whose_items_are_only_faintly_related():
    """As in a real shop: most of a basket is unrelated, and a few huge baskets have most lines."""
    random = np.random.default_rng(0)
    aisles = np.eye(20, dtype="f4")[np.arange(2000) % 20]
    vectors = aisles + 0.1 * random.normal(size=aisles.shape)
    prediction = PredictingVectors(vectors, vectors, np.zeros(2000))

    def day(groups, shuffled=False):
        sizes = np.where(np.arange(groups) % 25, 15, 400)
        group = np.repeat(np.arange(groups), sizes)
        items = random.integers(0, 2000, len(group))
        is_related = (sizes[group] < 400) & (random.random(len(group)) < 0.5)
        items = np.where(is_related, items // 20 * 20 + group % 20, items)
        items = random.permutation(items) if shuffled else items
        pairs = Groups(np.arange(groups), Ragged(offsets_of(sizes), items)).pairs()
        return evidence(0, groups=groups, related=association(prediction, pairs))

    expected = day(250)
    for shuffled in (False, True):
        checks = [against_expected(day(75, shuffled), expected, "1", Gates()) for _ in range(5)]
        assert {check.passed for check in checks} == {not shuffled}


@pytest.mark.parametrize("found", [None, evidence(0, counts=1, margin=0, groups=1, related=CHANCE)])
def test_a_handful_of_groups_decides_nothing(found):
    assert [type(each) for each in against_counts(found, Gates())] == [Unjudged]
    assert isinstance(
        against_expected(found, evidence(0.5, related=CHANCE), "1", Gates()), Unjudged
    )


def test_only_the_later_sessions_of_a_user_are_new_when_the_window_moves(tmp_path):
    def visits(hours):
        rows = [
            {"u": "u", "i": item, "t": 1_700_000_000 + 3600 * h} for h in hours for item in "ab"
        ]
        fields = {"group_field": "u", "item_field": "i", "time_field": "t", "session_gap": "30m"}
        return gramloom.prepare(texts=rows, out=tmp_path / str(hours.start), **fields)

    old, new = visits(range(200)), visits(range(7, 207))
    assert new_groups(new, old).tolist() == list(range(193, 200))


def test_without_times_the_latest_day_of_every_feed_is_held_out(tmp_path):
    """By their paths, November's files come last, and the shop's before the web's."""
    for feed in ("shop", "web"):
        for day in ("29-11-2026", "30-11-2026", "01-12-2026"):
            count = 10 if day.startswith("01") else 45
            (tmp_path / f"{feed}-{day}.csv").write_text(orders(f"{feed} {day}", count))
    (tmp_path / "shop.toml").write_text(
        'inputs = ["shop-{date:%d-%m-%Y}.csv", "web-{date:%d-%m-%Y}.csv"]\nwindow_days = 3\n'
        'out = "out"\n[prepare]\ngroup_field = "InvoiceNo"\nitem_field = "StockCode"'
    )
    gramloom.job(tmp_path / "shop.toml", "2026-12-01", stages=["prepare"])
    held_out = held_out_ids(open_dataset(tmp_path / "out/runs/2026-12-01/dataset"))
    assert set(held_out) == {f"{f} 01-12-2026/{n}" for f in ("shop", "web") for n in range(10)}


def test_warehouses_share_one_search_for_neighbours(shop, monkeypatch):
    target = '[[warehouses]]\nurl="duckdb:///{}.db"\ntable="v"\nneighbours_table="n"\ntop={}\n'
    with (shop / "shop.toml").open("a") as job:
        job.write(target.format("same", 20) + target.format("shorter", 3))
    search = Mock(wraps=contents.neighbour_batches)
    monkeypatch.setattr(contents, "neighbour_batches", search)
    summary, _ = night(shop, DAYS[-2], stages=["load"])
    assert [load.neighbour_rows / len(ITEMS) for load in summary.loads] == [20, 20, 3]
    assert search.call_count == 2
