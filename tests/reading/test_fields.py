"""Texts, ids and other columns, as other programs write them."""

import csv
import json
import random
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gramloom import InputError
from gramloom.reading import json_array
from gramloom.reading.inputs import find_inputs
from gramloom.reading.reader import Reader
from gramloom.reading.records import Batcher
from gramloom.schemas.settings import CorpusSettings, ReadSettings
from tests.reading.files import as_csv, as_jsonl, as_parquet

WRITERS = {
    "a.jsonl": as_jsonl,
    "a.json": lambda rows: json.dumps(rows, indent=1),
    "a.parquet": lambda rows: as_parquet(pa.Table.from_pylist(rows)),
}


def from_memory(element, **settings):
    batcher = Batcher(CorpusSettings(**settings), 1000)
    batches = batcher.add(element) + batcher.flush()
    return [row for batch in batches for row in batch.to_arrow().to_pylist()]


@pytest.mark.parametrize("seed", range(8))
def test_a_json_array_is_read_wherever_its_reads_end(read, monkeypatch, seed):
    chance = random.Random(seed)
    monkeypatch.setattr(json_array, "_SMALLEST_READ", chance.randint(1, 40))
    texts = ["".join(chance.choices('a 数"\\]},\n😀', k=chance.randrange(60))) for _ in range(30)]
    rows = [{"n": [-1.5e300, None, float("nan")], "text": text} for text in texts]
    style = {"indent": chance.choice([None, 2, "\t"]), "ensure_ascii": seed % 2}
    data = "\ufeff" + json.dumps(rows, **style).replace("\n", "\r\n")
    assert read(data, "a.json", split_size=200).texts == texts
    as_jq_prints = "\n".join(json.dumps(row, indent=2) for row in rows)
    assert read(as_jq_prints, "a.json").texts == texts


def test_a_json_array_that_is_cut_anywhere_is_named(read):
    data = json.dumps([{"text": "a b"}, {"text": "c"}], indent=1)
    for length in range(2, len(data)):
        line = data[:length].count("\n") + 1
        with pytest.raises(InputError, match=f"is cut short or is not JSON, at line {line}:"):
            read(data[:length], "a.json")


def test_a_bad_record_of_an_array_is_set_aside(read):
    found = read(
        b'[{"text": "a"}, 7, {"text": "\xe9"}, {"text": "b"}]', "a.json", max_bad_records=2
    )
    assert (found.texts, [record.row for record in found.bad]) == (["a", "b"], [1, 2])
    assert read("[]", "a.json").texts == []


@pytest.mark.parametrize("name", WRITERS)
def test_fields_may_be_nested(read, name):
    rows = [{"headers": {"record-id": f"r{n}", "a.b": {"c": f"t {n}"}}, "x.y": n} for n in (1, 2)]
    fields = {"text_field": "headers.a.b.c", "id_field": "headers.record-id"}
    found = read(WRITERS[name](rows), name, **fields)
    assert (found.texts, found.ids) == (["t 1", "t 2"], ["r1", "r2"])
    assert read(WRITERS[name](rows), name, **fields | {"id_field": "x.y"}).ids == ["1", "2"]
    found = read(WRITERS[name]([*rows, {"headers": None}]), name, **fields, max_bad_records=1)
    assert (found.ids, len(found.bad)) == (["r1", "r2"], 1)
    for element in (rows[0], pa.Table.from_pylist(rows[:1])):
        assert from_memory(element, **fields) == [{"text": "t 1", "id": "r1"}]


@pytest.mark.parametrize("name", WRITERS)
def test_an_id_written_as_a_float_is_its_whole_number(read, name):
    rows = [{"id": id_, "text": "a"} for id_ in (1.0, 1e15, -3.0, float("nan"))]
    found = read(WRITERS[name](rows), name, id_field="id", max_bad_records=1)
    assert found.ids == ["1", "1000000000000000", "-3"]


@pytest.mark.parametrize("type_", [pa.uuid(), pa.binary(16), pa.binary()], ids=str)
def test_uuids_are_ids(read, type_):
    ids = [uuid.UUID(int=random.Random(n).getrandbits(128)) for n in range(5)] + [uuid.UUID(int=7)]
    table = pa.table({"id": pa.array([id_.bytes for id_ in ids], type_), "text": ["a"] * 6})
    assert read(as_parquet(table), "a.parquet", id_field="id").ids == list(map(str, ids))
    assert [row["id"] for row in from_memory(table, id_field="id")] == list(map(str, ids))


def test_sparks_csv_is_named_and_then_read(read):
    data = 'id,text\n1,"said \\"hi\\", left"\n2,C:\\new\n3,"a\\\\"\n4,"b\n\\"c\\""\n5,""\n'
    with pytest.raises(InputError, match=r"line 2: .*Spark, pass csv_escape='backslash'"):
        read(data, "a.csv")
    texts = ['said "hi", left', "C:\\new", "a\\", 'b\n"c"', ""]
    assert read(data, "a.csv", csv_escape="backslash").texts == texts


@pytest.mark.parametrize("first", ["sep=;", "\ufeffsep=;", '"sep=;"', "sep=;;", "SEP=^"])
def test_excels_first_line_names_the_delimiter(read, first):
    data = "\r\nid;text\r\n1;a, b\r\n".replace(";", first.strip('"')[-1])
    assert read(first + data, "a.csv").texts == ["a, b"]


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
@pytest.mark.parametrize(
    "parts",
    [
        ["Cats are small.", "They eat mice."],
        ["the cat sat on the mat", "hello"],
        ["猫很小。", "它们吃老鼠。"],
    ],
    ids=ascii,
)
def test_a_list_of_prose_is_named_or_read_as_told(read, name, parts):
    data = WRITERS[name]([{"text": parts}, {"text": []}, {"text": [None, "x"]}])
    with pytest.raises(InputError, match=f"{name} has lists of prose.*lists='text'"):
        read(data, name)
    assert read(data, name, lists="text").texts == ["\n".join(parts), "", "\nx"]
    assert read(data, name, lists="tokens").texts[0] == parts
    with pytest.raises(InputError, match="lists of prose"):
        from_memory(parts)


def test_names_with_spaces_are_tokens_but_not_in_silence(read, caplog):
    names = ["Bag of Organic Bananas", "Warner Bros. Pictures Inc.", "sliced rye bread", "。"]
    assert read(as_jsonl([{"text": names}]), "a.jsonl", lists="tokens").texts == [names]
    assert not caplog.text
    assert read(as_jsonl([{"text": names}]), "a.jsonl").texts == [names]
    assert "one token, even 'Bag of Organic Bananas'" in caplog.text


@pytest.mark.parametrize("kind", ["categorical", "plain", "nested", "list"])
def test_a_text_that_parquet_stores_once_is_decoded_a_little_at_a_time(tmp_path, kind):
    text, path = "word " * 100_000, tmp_path / "a.parquet"
    column = pa.DictionaryArray.from_arrays([0] * 1000, [text])
    if kind == "nested":
        column = pa.StructArray.from_arrays([column], ["body"])
    if kind == "list":
        column = pa.ListArray.from_arrays(range(1001), column)
    pq.write_table(pa.table({"text": column}), path, store_schema=kind == "categorical")
    settings = ReadSettings(text_field="text.body" if kind == "nested" else None, lists="text")
    before, rows = pa.total_allocated_bytes(), 0
    for records in Reader(settings, 1 << 20).records(find_inputs([path], []).sources):
        assert pa.total_allocated_bytes() - before < 150e6  # All of it is 500 MB.
        assert records.texts.nbytes < 2e6
        rows += len(records)
    assert (rows, records.texts[-1].as_py()) == (1000, text)


@pytest.mark.parametrize("name", [*WRITERS, "a.csv"])
def test_a_record_can_carry_its_other_columns(write, name):
    rows = [{"user": f"u{n}", "text": f"a\n{n}", "stars": n} for n in range(30)]
    rows[3]["text"] = "\0"
    path = write(WRITERS.get(name, as_csv)(rows), name)
    reader = Reader(ReadSettings(max_bad_records=1), 200, whole_records=True)
    found = list(reader.records(find_inputs([path], []).sources))
    del rows[3]
    assert [n for records in found for n in records.numbers] == [1, 2, 3, *range(5, 31)]
    if name == "a.parquet":
        assert [row for records in found for row in records.columns.to_pylist()] == rows
        return
    stored = [raw.decode() for records in found for raw in records.raw.to_pylist()]
    if name == "a.csv":
        assert list(csv.reader(stored)) == [list(map(str, row.values())) for row in rows]
    else:
        assert list(map(json.loads, stored)) == rows
