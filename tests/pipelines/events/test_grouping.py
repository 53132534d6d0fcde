"""Rows of events through `prepare`, against grouping in plain Python."""

import csv
import errno
import json
import random
from collections import Counter
from datetime import UTC, datetime
from types import SimpleNamespace

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gramloom
from gramloom import InputError, SettingsError
from gramloom.pipelines import Prepare, ReadCorpus, manifest
from gramloom.pipelines.events import sort
from gramloom.pipelines.events.baskets import MOST_ITEMS
from gramloom.pipelines.events.sort import GroupEvents
from gramloom.schemas import tables
from gramloom.storage.folders import open_dataset
from gramloom.text.tokenizer import Tokenizer
from tests.corpora import checksums, counts, documents, spellings
from tests.logs import FIELDS, ODD_IDS, START, as_dicts, clicks, groups, held_out_ids, last_times
from tests.oracles.groups import sessions

SMALL_PARTITIONS = {"split_size": 64 * 200}  # Of 200 events.
SETTINGS = FIELDS | SMALL_PARTITIONS | {"session_gap": "20m", "min_count": 1}


def items_of(found):
    return {name: [item for item, _ in events] for name, events in found.items()}


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """One log in three formats, each with its own way of writing times."""
    folder, events = tmp_path_factory.mktemp("log"), clicks()
    rows = [(user, page, datetime.fromtimestamp(at, UTC)) for user, page, at in events]
    (folder / "in").mkdir()
    with (folder / "in/1.csv").open("w", newline="") as file:
        incomplete = [("", "p1", rows[0][2]), ("u1", "", rows[0][2]), ("u1", "p1", "")]
        unreadable = ("u1", "p1", "2023-02-30 10:00:00Z")
        csv.writer(file).writerows([FIELDS.values(), unreadable, *incomplete, *rows[:600]])
    lines = (json.dumps(row, default=datetime.isoformat) for row in as_dicts(rows[600:1200]))
    (folder / "in/2.jsonl").write_text("\n".join(lines))
    pq.write_table(pa.Table.from_pylist(as_dicts(rows[1200:])), folder / "in/3.parquet")
    files, sizes, receive = sorted((folder / "in").iterdir()), [], GroupEvents.receive

    def measuring(stage, key, rows, keys):
        sizes.append(rows.size)
        return receive(stage, key, rows, keys)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(GroupEvents, "receive", measuring)
        dataset = gramloom.prepare(files, folder / "out", max_bad_records=1, **SETTINGS)
    wanted = sessions(events, gap=1200)
    return SimpleNamespace(events=events, files=files, dataset=dataset, wanted=wanted, sizes=sizes)


def test_sessions_are_in_order_of_time_and_then_of_input_with_ids_as_written(log):
    assert groups(log.dataset) == items_of(log.wanted)
    assert counts(log.dataset) == Counter(item for _, item, _ in log.events)
    assert last_times(log.dataset) == {
        name: events[-1][1] * 10**9 for name, events in log.wanted.items()
    }


def test_no_task_holds_a_huge_group_and_its_windows_cross_the_cuts(log):
    assert sum(log.sizes) == len(log.events)
    assert max(log.sizes) < 400
    whole, names = documents(log.dataset), spellings(log.dataset)
    rows = log.dataset.read(tables.SEQUENCES).to_pylist()
    assert sum(bool(row["before"]) for row in rows) >= 3
    for row in rows:
        items, end = whole[row["document"]], row["offset"] + len(row["tokens"])
        assert [names[item] for item in row["before"]] == items[: row["offset"]]
        assert [names[item] for item in row["after"]] == items[end:]


def test_rows_that_are_no_events_are_counted(log):
    found = log.dataset.manifest
    assert found.dropped.model_dump(exclude_defaults=True) == {
        "bad_records": 1,
        "events_without_group": 1,
        "events_without_item": 1,
        "events_without_time": 1,
    }
    (rejected,) = log.dataset.read(tables.REJECTED).to_pylist()
    assert (rejected["file"], rejected["line"]) == (str(log.files[0]), 2)
    assert json.loads(rejected["record"])["at"] == "2023-02-30 10:00:00Z"
    assert found.events.model_dump() == {
        "events": 1900,
        "largest_group": 1200,
        "largest_group_id": "robot",
        "first_time": "2023-11-14T22:13:20Z",
        "last_time": "2023-11-15T02:13:24Z",
    }


def test_the_latest_tenth_of_the_groups_is_held_out(log):
    held, times = held_out_ids(log.dataset), last_times(log.dataset)
    assert len(held) == len(log.wanted) // 10
    others = [at for name, at in times.items() if name not in held and "robot" not in name]
    assert min(times[name] for name in held) >= max(others)
    rows = log.dataset.read(tables.SEQUENCES).to_pylist()
    copies = log.dataset.read(tables.HELD_OUT).to_pylist()
    assert copies == [row for row in rows if row in copies]


def test_an_unreadable_time_is_named_with_its_line(log, prepare):
    with pytest.raises(InputError, match=r"1\.csv, line 2: its 'at' is '2023-02-30 10:00:00Z'"):
        prepare(log.files[0], **FIELDS)


def test_a_rerun_keeps_sound_stages_and_repeats_a_damaged_one(log, tmp_path, monkeypatch, caplog):
    def fail(*_):
        raise OSError(errno.EROFS, "Read-only")

    settings = SETTINGS | {"max_bad_records": 1}
    with monkeypatch.context() as patch:
        patch.setattr(manifest, "finish", fail)
        patch.setattr(sort, "_SUSPECT_EVENTS", 1000)
        with pytest.raises(SettingsError, match="Read-only"):
            gramloom.prepare(log.files, tmp_path, **settings)
    min(tmp_path.glob("**/group-events/*.groups")).write_bytes(b"damaged")
    assert "of 1,904 rows, 1 have no 'user', 1 have no 'page', 1 have no 'at'" in caplog.text
    assert "the group 'robot' has 63% of the events" in caplog.text
    caplog.clear()
    with caplog.at_level("WARNING", "gramloom"):
        dataset = gramloom.prepare(log.files, tmp_path, **settings)
    assert [message.partition(":")[0] for message in caplog.messages] == [
        "group events will be done again"
    ]
    assert checksums(dataset) == checksums(log.dataset)


def test_a_table_with_no_times_is_taken_in_its_order(prepare):
    table = pa.table({"order": [2.0, 1.0, None, 2.0, 1.0, 2.0], "sku": [30, 10, 99, 10, 20, 30]})
    dataset = prepare(table, group_field="order", item_field="sku")
    assert groups(dataset) == {"2": ["30", "10", "30"], "1": ["10", "20"]}
    assert last_times(dataset)["2"] > last_times(dataset)["1"]
    assert (dataset.manifest.events.first_time, held_out_ids(dataset)) == (None, [])


def test_prepare_takes_events_from_any_collection_or_from_read_corpus(tmp_path, write):
    events = [("a", "y", START + 1), ("b", "z", START), ("a", "x", START), ("b", "x", START + 9)]
    rows = as_dicts(events)
    file = write("\n".join(map(json.dumps, rows)), "log.jsonl")
    mixed = [rows[0], beam.Row(**rows[1]), pa.Table.from_pylist(rows[2:])]
    for name, source, fields in [
        ("rows", beam.Create(mixed), FIELDS),
        ("file", ReadCorpus(file, **FIELDS), {}),
    ]:
        with beam.Pipeline("FnApiRunner") as pipeline:
            pipeline | source | Prepare(tmp_path / name, min_count=1, session_gap="1h", **fields)
        assert groups(open_dataset(tmp_path / name)) == items_of(sessions(events, 3600))
    with pytest.raises(SettingsError, match="a PCollection has no order"):
        rows | Prepare(tmp_path / "unordered", group_field="user", item_field="page")


def test_baskets_do_not_depend_on_the_order_of_the_rows(prepare):
    events = [event for event in clicks() if event[0] != "robot"]
    settings = FIELDS | SMALL_PARTITIONS | {"baskets": True, "draws": 1}
    first = prepare(pa.Table.from_pylist(as_dicts(events)), **settings)
    random.Random(1).shuffle(events)
    second = prepare(pa.Table.from_pylist(as_dicts(events)), **settings)
    assert checksums(first) == checksums(second)
    assert first.shards(tables.HELD_OUT)
    wanted = {name: sorted(set(items)) for name, items in items_of(sessions(events)).items()}
    assert {name: sorted(items) for name, items in groups(first).items()} == wanted
    assert first.manifest.dropped.repeated_items == len(events) - sum(map(len, wanted.values()))


def test_a_basket_is_the_same_whether_or_not_it_is_cut_and_a_huge_one_is_capped(prepare):
    events = clicks() + [("stock", f"s{n % 900}", START + n) for n in range(1000)]
    table = pa.Table.from_pylist(as_dicts(events))
    settings = FIELDS | {"baskets": True, "session_gap": "20m"}
    whole, cut = prepare(table, **settings), prepare(table, **settings, **SMALL_PARTITIONS)
    assert groups(cut) == groups(whole)
    assert last_times(cut) == last_times(whole)
    assert cut.manifest.dropped == whole.manifest.dropped
    assert cut.manifest.dropped.items_past_basket_limit == 1000 - MOST_ITEMS
    assert min(counts(cut).values()) == 1
    for name, items in items_of(sessions(events, 1200)).items():
        found = groups(cut)[name] if name.startswith(("stock", "robot")) else set(items)
        assert len(found) == len(set(found) & set(items)) == min(len(set(items)), MOST_ITEMS)


def test_lines_of_text_may_be_baskets(prepare):
    lines = [f"A-1 b{n % 7} A-1 c{n % 3}" if n % 50 else "" for n in range(123)]
    lines[1] = "x y " * 1000  # Longer than a split.
    lines[-1] = " ".join(f"d{n}" for n in range(40))  # It would be most of what is held out.
    dataset = prepare("\n".join(lines) + "\n", baskets=True, split_size=512)
    wanted = [sorted(set(line.split())) for line in lines if line]
    assert [sorted(items) for items in documents(dataset)] == wanted
    assert dataset.manifest.dropped.repeated_items == 118 + 1998
    assert [name.rpartition(":")[2] for name in held_out_ids(dataset)] == [
        str(line) for line in range(112, 123)
    ]


def test_lists_may_be_baskets_of_ids_as_written(tmp_path):
    dataset = gramloom.prepare(
        texts=[ODD_IDS, ODD_IDS[:2]], out=tmp_path / "d", baskets=True, min_count=1
    )
    assert [set(items) for items in documents(dataset)] == [set(ODD_IDS), {"007", "7"}]
    assert list(Tokenizer.of(dataset).spellings("Red Mug")) == ["Red Mug"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (",a,1\n,b,2\n", "no events: of its 2 rows, 2 have no 'user'"),
        ("u,a,1\nv,b,2\n", "no group has two items"),
        ("u,a,01/02/2024\nu,b,02/02/2024\n", "times such as '01/02/2024'"),
    ],
)
def test_a_log_with_nothing_to_learn_is_refused(prepare, write, rows, message):
    with pytest.raises(InputError, match=message):
        prepare(write(f"user,page,at\n{rows}", "log.csv"), **FIELDS)
