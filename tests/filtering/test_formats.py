"""Records come out as they went in, but for the new fields."""

import bz2
import csv
import datetime
import decimal
import gzip
import io
import json
import lzma
import random
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gramloom
from gramloom.pipelines.filtering.fields import with_json_fields
from tests.filtering.texts import kept, record_files, scores, sentences, stored

A, B = sentences(2)


def unzstd(data):
    return pa.CompressedInputStream(pa.BufferReader(data), "zstd").read()


CODECS = {
    "gz": (gzip.compress, gzip.decompress),
    "bz2": (bz2.compress, bz2.decompress),
    "xz": (lzma.compress, lzma.decompress),
    "zst": (pa.Codec("zstd").compress, unzstd),
}


def parquet(table, **options):
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, **options)
    return sink.getvalue().to_pybytes()


def test_every_format_keeps_its_bytes(lm, write, tmp_path):
    """`P` and `Q` stand for the perplexities of `A` and `B`. An empty record lies between them."""
    odd = '{"n":1.10,"big":123456789012345678901234567890,"e":"\\u00e9é","m":{"perplexity":1}'
    cases = {
        "a.jsonl": (
            f'{odd},"text":"{A}"}} \r\n\n{{"text":""}}\n  {{"text": "{B}" }}',
            f'{odd},"text":"{A}", "perplexity": P}}\n  {{"text": "{B}" , "perplexity": Q}}\n',
        ),
        "b.csv": (
            f'\ufeffid,text,note\r\n007,"{A}","x\r\n""y"""\r\n8,,\r\n\r\n1.50,{B},',
            f'\ufeffid,text,note,perplexity\r\n007,"{A}","x\r\n""y""",P\r\n1.50,{B},,Q\r\n',
        ),
        "c.csv": (
            f'sep=;\n"a;b";text;Perplexity\n1,5;{A};9\n2;;9\n3;{B};\n',
            f'sep=;\n"a;b";text;previous_Perplexity;perplexity\n1,5;{A};9;P\n3;{B};;Q\n',
        ),
        "d.tsv": (
            f'text\tsize\n{A}\t5" disk\n\t1\n{B}\t2\n',
            f'text\tsize\tperplexity\n{A}\t5" disk\tP\n{B}\t2\tQ\n',
        ),
        "e.txt": (f"  {A.upper()}!\n\n{B}", f"  {A.upper()}!\n{B}\n"),
        "f.json": (
            f'[{{"text": "{A}"}},\n{{"text": ""}}, {{"text":\n"{B}"}}]',
            f'{{"text": "{A}", "perplexity": P}}\n{{"text": "{B}", "perplexity": Q}}\n',
        ),
    }
    files = [write(given, name) for name, (given, _) in cases.items()]
    out = gramloom.filter(lm, files, tmp_path / "out", max_perplexity=1e6)
    first, second = (gramloom.language_model(lm).perplexity([text]) for text in (A, B))
    p, q = pa.array([first, second], pa.float32()).cast(pa.string()).to_pylist()
    written = record_files(out)
    assert [file.suffix for file in written] == [".jsonl", ".csv", ".csv", ".tsv", ".txt", ".jsonl"]
    for file, (_, expected) in zip(written, cases.values(), strict=True):
        expected = expected.replace("P}", p + "}").replace("P\r", p + "\r").replace("P\n", p + "\n")
        assert file.read_bytes().decode() == expected.replace("Q", q)
    lines = [row["line"] for row in scores(out) if row["kept"]]
    assert lines == [1, 4, 2, 6, 3, 5, 2, 4, 1, 3, 1, 3]
    assert (out.manifest.report.renamed, out.manifest.report.reasons["empty"]) == (2, 6)


def test_compressed_files_and_archives_stay_compressed(lm, write, tmp_path):
    data, archive = f"{A}\n\n{B}\n".encode(), io.BytesIO()
    files = [write(bytes(pack(data)), f"a.txt.{name}") for name, (pack, _) in CODECS.items()]
    with zipfile.ZipFile(archive, "w") as members:
        members.writestr("1.txt", f"{A}\n\n")
        members.writestr("2.txt", B)
    out = gramloom.filter(lm, [*files, write(archive.getvalue(), "b.zip")], tmp_path / "o", keep=1)
    written = record_files(out)
    assert [file.suffixes for file in written] == [
        [".txt", f".{x}"] for x in [*sorted(CODECS), "gz"]
    ]
    for file in written:
        assert CODECS[file.suffix[1:]][1](file.read_bytes()).decode() == f"{A}\n{B}\n"
    last = [(row["file"].partition("b.zip")[2], row["line"]) for row in scores(out)[-3:]]
    assert last == [("/1.txt", 1), ("/1.txt", 2), ("/2.txt", 1)]


def test_parquet_keeps_its_types_and_its_codec(lm, write, tmp_path):
    table = pa.table(
        {
            "doc": [{"body": text, "n": [1, None]} for text in (A, "", B)],
            "price": [decimal.Decimal("1.10")] * 3,
            "kind": pa.array(["x", "y", "x"]).dictionary_encode(),
            "view": pa.array(["a", "b", None], pa.string_view()),
            "at": pa.array([datetime.datetime(2020, 1, 2)] * 3, pa.timestamp("ns")),
            "perplexity": [1, 2, 3],
        },
        metadata={"owner": "me", "org.apache.spark.sql.parquet.row.metadata": "{}"},
    )
    data = parquet(table, compression="zstd", use_deprecated_int96_timestamps=True)
    out = gramloom.filter(
        lm, write(data, "a.parquet"), tmp_path / "out", keep=0.67, text_field="doc.body"
    )
    (file,) = record_files(out)
    found, group = pq.read_table(file), pq.read_metadata(file).row_group(0)
    assert found.schema.names[-2:] == ["previous_perplexity", "perplexity"]
    untouched = found.drop_columns("perplexity").rename_columns(table.schema.names)
    assert untouched.schema == pq.read_schema(pa.BufferReader(data))
    assert untouched.to_pylist() == table.to_pylist()[::2]
    assert found.schema.metadata == {b"owner": b"me"}
    assert (group.column(5).physical_type, group.column(5).compression) == ("INT96", "ZSTD")
    assert found["perplexity"][1].as_py() == pytest.approx(
        gramloom.language_model(lm).perplexity([B])
    )


def test_with_no_choice_every_record_is_annotated(lm, write, tmp_path):
    lines = [f'{A} "\\\t\x1b é', "", f"{B} {B}"]
    files = [write("\n".join(lines), "a.txt"), write(f"id,text\n1,\n2,{A}\n", "b.csv")]
    out = gramloom.filter(lm, files, tmp_path / "out")
    as_json, as_csv = (file.read_text() for file in record_files(out))
    records = [json.loads(line) for line in as_json.splitlines()]
    assert [(r["text"], r["perplexity"] is None) for r in records] == [
        (line, bool(n)) for n, line in enumerate(lines)
    ]
    assert [bool(row["perplexity"]) for row in csv.DictReader(io.StringIO(as_csv))] == [False, True]
    assert [(row["kept"], row["reason"]) for row in scores(out)] == [
        (True, reason) for reason in (None, "empty", "looping", "empty", None)
    ]


def test_lists_of_tokens_and_other_encodings(lm, write, tmp_path):
    record = {"id": "é", "text": A.split()}
    file = write(json.dumps(record, ensure_ascii=False).encode("utf-16"), "a.jsonl")
    out = gramloom.filter(lm, file, tmp_path / "out", encoding="utf-16", id_field="id", keep=1)
    perplexity = pytest.approx(gramloom.language_model(lm).perplexity([A]))
    assert kept(out) == [record | {"perplexity": perplexity}]
    assert "é".encode() in stored(out)
    assert (scores(out)[0]["id"], out.manifest.report.spread[0].sample.text) == ("é", A)


def test_only_a_records_own_fields_are_renamed():
    """The oracle is Python's parser, on objects that hold our name wherever a string can stand."""
    draw = random.Random(0)
    names = ["perplexity", "PERPLEXITY", "previous_perplexity", "my_perplexity", '"perplexity":']
    values = [1.5, None, "\\", '{"perplexity": 1}', "}", {"perplexity": 2}, [{"perplexity": "{"}]]
    records = [
        {name: draw.choice(values) for name in draw.sample(names, draw.randint(1, 4))}
        for _ in range(300)
    ]
    lines = [json.dumps(record, indent=draw.choice((None, 0))) for record in records]
    lines = [
        line.replace("\n", "\t").replace('y"', '\\u0079"', n % 2) for n, line in enumerate(lines)
    ]
    given = pa.array(["{}", *lines], pa.binary())[1:]
    found, renamed = with_json_fields(given, {"perplexity": pa.array([7.5] * 300, pa.float32())})
    clashes = [bool(record.keys() & names[:2]) for record in records]
    assert renamed == sum(clashes)
    for line, record, clash in zip(found.to_pylist(), records, clashes, strict=True):
        moved = [("previous_" + k if clash and k in names[:3] else k, v) for k, v in record.items()]
        assert list(json.loads(line).items()) == [*moved, ("perplexity", 7.5)]
