"""Records without a text, read for a list of fields."""

import csv
import gzip
import io
import json
import random
import tempfile
from datetime import datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
import pytest

from gramloom.reading.inputs import find_inputs
from gramloom.reading.memory import MemoryReader, is_table
from gramloom.reading.reader import Reader
from gramloom.reading.records import RowBatcher, TextBatch
from gramloom.reading.splits import plan_splits
from gramloom.reading.spool import spooled
from gramloom.schemas.errors import InputError, SettingsError
from gramloom.schemas.settings import CorpusSettings, ReadSettings
from gramloom.schemas.settings.reading import RowField, RowSettings
from gramloom.storage.locations import Location
from tests.reading.files import as_csv, as_jsonl, as_parquet, as_zip

USER, ITEM = RowField("user", "--group-field"), RowField("item", "--item-field")
AT = RowField("at", "--time-field", as_text=False, required=False)
EVENTS = [{"item": f"{n:03}", "user": n // 3, "note": 'a, "b"'} for n in range(90)]
WRITERS = {
    "a.csv": as_csv,
    "a.tsv": lambda rows: as_csv(rows, delimiter="\t"),
    "a.csv.gz": lambda rows: gzip.compress(as_csv(rows, delimiter=";").encode()),
    "a.jsonl": as_jsonl,
    "a.json": lambda rows: json.dumps(rows, indent=1),
    "a.parquet": lambda rows: as_parquet(pa.Table.from_pylist(rows)),
    "a.zip": lambda rows: as_zip({"1.csv": as_csv(rows[:40]), "2.jsonl": as_jsonl(rows[40:])}),
}


def read_rows(inputs, fields, **settings):
    chosen = RowSettings(fields=fields, **settings)
    reader = Reader(chosen, 1 << 20)
    if not is_table(inputs):
        return list(reader.rows(find_inputs([inputs], []).sources))
    with spooled(MemoryReader(chosen).tables(inputs), Location.of(tempfile.gettempdir())) as spool:
        return list(reader.rows(spool.sources))


def rows_of(inputs, fields, **settings):
    tables = [rows.columns for rows in read_rows(inputs, fields, **settings)]
    return [row for table in tables for row in zip(*(c.to_pylist() for c in table), strict=True)]


def as_digits(values):
    return pc.if_else(pc.utf8_is_digit(values), values, None).cast(pa.int64())


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_rows_in_any_split(write, name):
    path = write(WRITERS[name](EVENTS), name)
    expected = [(str(event["user"]), event["item"]) for event in EVENTS]
    assert rows_of(path, [USER, ITEM]) == expected
    settings, sources = RowSettings(fields=[USER, ITEM], split_size=200), find_inputs([path], [])
    assert Reader(settings, 200).column_names(sources.sources[0]) == ["item", "user", "note"]
    splits = plan_splits(sources.sources, settings)
    batches = [b for split in splits for b in Reader(settings, 200).read(split.extents)]
    assert len(batches) > 3
    assert [tuple(row.values()) for b in batches for row in TextBatch(b, [])] == expected


@pytest.mark.parametrize("name", WRITERS)
def test_a_row_without_a_required_field_is_a_bad_record(write, name):
    events = [*EVENTS[:4], EVENTS[4] | {"item": None}, *EVENTS[5:]]
    path = write(WRITERS[name](events), name)
    line = 6 if "sv" in name or "zip" in name else 5
    with pytest.raises(InputError, match=f"line {line}: its 'item' is missing or empty"):
        rows_of(path, [USER, ITEM])
    rows, *rest = read_rows(path, [USER, ITEM], max_bad_records=1)
    assert sum(len(each.columns) for each in [rows, *rest]) == 89
    assert rows.where(4).endswith(f", line {line + 1}")
    assert rows_of(path, [RowField("item", "", required=False)])[3:6] == [
        ("003",),
        (None,),
        ("005",),
    ]
    with pytest.raises(InputError, match=r"'items'.*item.field"):
        rows_of(path, [RowField("items", "--item-field")])


def test_ids_stay_as_written_and_numbers_become_their_plain_text(write):
    written = ["007", "17850.0", "NA", "1e3", " x "]
    assert rows_of(write("\n".join(["item", *written]), "a.csv"), [ITEM]) == [*zip(written)]
    for numbers in ([17850.0, 2.5], [17850.0, 2.5, 2**53 + 1], [17850, 2.5, "007", 2**70]):
        path = write(as_jsonl({"a": {"item": number}} for number in numbers), "a.jsonl")
        found = rows_of(path, [RowField("a.item", "")])
        assert found == [(str(number),) for number in [17850, *numbers[1:]]]


@pytest.mark.parametrize("make", [pa.Table.from_pylist, pd.DataFrame, "file"])
def test_times_keep_their_type_and_lists_stay_lists(write, make):
    events = [
        {"item": 1.0, "at": datetime(2024, 1, 2), "tags": [1, 2]},
        {"item": 2.0, "at": None, "tags": None},
    ]
    table = write(WRITERS["a.parquet"](events), "a.parquet") if make == "file" else make(events)
    fields = [ITEM, AT, RowField("tags", "", as_text=False, required=False), ITEM]
    expected = [("1", events[0]["at"], ["1", "2"], "1"), ("2", None, None, "2")]
    assert rows_of(table, fields) == expected
    with pytest.raises(InputError, match="tags"):
        rows_of(table, [RowField("tags", "--item-field")])


def test_a_value_that_cannot_be_converted_is_a_bad_record(write):
    at = RowField("at", "", required=False, convert=as_digits, expected="a time")
    path = write("item,at\na,1\nb,\nc,soon\n", "a.csv")
    with pytest.raises(InputError, match="line 4: its 'at' is 'soon', not a time"):
        rows_of(path, [ITEM, at])
    assert rows_of(path, [ITEM, at], max_bad_records=1) == [("a", 1), ("b", None)]


def test_plain_text_has_no_fields(write):
    with pytest.raises(SettingsError, match=r"plain text, which has no .*group.field"):
        rows_of(write("user,item\n1,2\n", "log.txt"), [USER, ITEM])


def test_whole_records_come_with_their_header(write):
    sources = find_inputs(
        [write(b"\xef\xbb\xbfsep=;\r\nid;text\r\n" + b"1;a\r\n" * 99, "a.csv")], []
    )
    (split,) = plan_splits(sources.sources, CorpusSettings())
    *_, last = Reader(ReadSettings(), 64, whole_records=True).read(split.extents)
    assert (last.preamble, last.header) == (b"\xef\xbb\xbfsep=;\r\n", b"id;text\r\n")
    assert (last.format, last.delimiter, last.raw[-1].as_py()) == ("csv", ";", b"1;a")


def test_records_of_a_program_are_batched_in_their_order():
    batcher = RowBatcher(RowSettings(fields=[USER, ITEM]), 500)
    elements = [*EVENTS[:7], pa.Table.from_pylist(EVENTS[7:80]), *EVENTS[80:]]
    batches = [batch for element in elements for batch in batcher.add(element)] + batcher.flush()
    expected = [{"user": str(event["user"]), "item": event["item"]} for event in EVENTS]
    assert [row for batch in batches for row in batch] == expected


@pytest.mark.parametrize("size", [64, 300, 1 << 20])
def test_both_csv_parsers_agree_with_pythons(write, size):
    draw = random.Random(size)
    odd = ["a", "é", " ", ",", '"', "\ufeff", "\\", *"x" * 20, "\n", "\r\n"]
    rows = [["".join(draw.choices(odd, k=3)) + "z" for _ in range(3)] for _ in range(300)]
    csv.writer(out := io.StringIO()).writerows([["user", "other", "item"], *rows])
    sources = find_inputs([write(out.getvalue().encode(), "a.csv")], []).sources
    found = Reader(RowSettings(fields=[USER, ITEM]), size).rows(sources)
    assert [list(r.values()) for f in found for r in f.columns.to_pylist()] == [
        r[::2] for r in rows
    ]


@pytest.mark.parametrize("name", ["a", '"a, b"'])
def test_a_space_after_each_delimiter_is_no_part_of_a_field(write, name):
    path = write(f"user, name, item\n1, {name}, 007\n", "a.csv")
    assert rows_of(path, [USER, ITEM]) == [("1", "007")]


@pytest.mark.parametrize("name", ["a", '"a\nb"'])
def test_the_headers_of_files_that_were_joined_are_no_records(write, name):
    part = f"user,name,item\r\n1,{name},007\r\n"
    path = write(f"{part}{part}\ufeff{part}".encode(), "a.csv")
    assert rows_of(path, [USER, ITEM]) == [("1", "007")] * 3


@pytest.mark.parametrize("type_", [pa.decimal128(38, 9), pa.decimal256(76, 38)])
def test_a_whole_decimal_is_its_whole_number(type_):
    numbers = [Decimal(0), Decimal("17850.0"), None]
    for table in (pa.table({"item": pa.array(numbers, type_)}), pd.DataFrame({"item": numbers})):
        assert rows_of(table, [ITEM], max_bad_records=1) == [("0",), ("17850",)]


def test_a_column_may_show_its_type_late():
    frame = pd.DataFrame({"at": [None] * 9000 + [["a", "b"]]})
    assert rows_of(frame, [AT])[-2:] == [(None,), (["a", "b"],)]


def test_a_field_that_no_json_record_has_is_pointed_out(write, caplog):
    assert rows_of(write('{"item": 1}\n', "a.jsonl"), [ITEM, AT]) == [("1", None)]
    assert "its first records have no 'at'" in caplog.text


def test_an_arrow_dataset_is_a_table():
    dataset = pyarrow.dataset.dataset(pa.Table.from_pylist(EVENTS))
    assert rows_of(dataset, [ITEM]) == [(event["item"],) for event in EVENTS]
