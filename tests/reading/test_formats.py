import gzip
from types import SimpleNamespace

import pyarrow as pa
import pytest

import gramloom
from gramloom import InputError, NgramModel, SettingsError
from gramloom.reading.chunks import Chunker
from gramloom.reading.inputs import find_inputs
from gramloom.reading.opening import Extent, Opened
from gramloom.reading.reader import Reader
from gramloom.reading.splits import plan_splits
from gramloom.schemas import tables
from gramloom.schemas.settings import CorpusSettings
from tests.corpora import TINY, content, counts, documents, zipf
from tests.reading.files import as_csv, as_jsonl, as_parquet, as_tar, as_zip

TEXTS = [*zipf(150).splitlines(), '"Quoted", she said; 北京\tb', "null", "NA 007 nan"]
ROWS = [{"key": f"doc {n}", "text": text} for n, text in enumerate(TEXTS)]


TABLE = pa.Table.from_pylist(ROWS)
FILES = {
    "a.jsonl": as_jsonl(ROWS),
    "spaced.jsonl": "\ufeff" + as_jsonl(ROWS).replace("\n", "\r\n\r\n"),
    "a.ndjson.gz": gzip.compress(as_jsonl(ROWS).encode()),
    "a.csv": as_csv(ROWS),
    "a.csv.zst": pa.compress(as_csv(ROWS).encode(), "zstd", asbytes=True),
    "excel.csv": "\ufeff" + as_csv(ROWS, delimiter=";").replace("text", "Text ", 1) + ";\r\n",
    "tabs.csv": as_csv(ROWS, delimiter="\t", lineterminator="\r"),
    "a.tsv": as_csv(ROWS, delimiter="\t"),
    "unquoted.tsv": "key\ttext\n"
    + "".join(f"{r['key']}\t{r['text'].expandtabs()}\n" for r in ROWS),
    "a.parquet": as_parquet(TABLE),
    "large.parquet": as_parquet(
        TABLE.cast(pa.schema({"key": pa.string(), "text": pa.large_binary()}))
    ),
    "coded.parquet": as_parquet(TABLE.set_column(1, "text", TABLE["text"].dictionary_encode())),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_records(read, name):
    found = read(FILES[name], name, split_size=1500, id_field="key")
    assert [text.split() for text in found.texts] == [text.split() for text in TEXTS]
    assert found.ids == [row["key"] for row in ROWS]
    assert not found.bad
    assert len(found.batches) > 1


def test_formats_together_give_the_tables_of_plain_text(prepare, write):
    settings = {"tokenizer": "whitespace", "order": 2}
    paths = [
        write(as_jsonl(ROWS[:50]), "a.jsonl"),
        write(as_csv(ROWS[50:100]), "b.csv"),
        write(as_parquet(TABLE[100:]), "c.parquet"),
    ]
    dataset = prepare(paths, split_size=1500, id_field="key", **settings)
    assert content(dataset) == content(prepare("\n".join(TEXTS), **settings))
    assert dataset.read(tables.DOCUMENTS)["document_id"].to_pylist() == [row["key"] for row in ROWS]
    assert not any(count for _, count in dataset.manifest.dropped)
    assert len(dataset.shards(tables.SEQUENCES)) > 1


def test_an_archives_members_are_documents_with_their_own_lines(prepare, write):
    files = {"x/a.txt": b"a b\n\nc", "x/b.txt": b"d\n\xff\n" + b"e f g h\n" * 30}
    paths = write(gzip.compress(as_tar(files)), "a.tar.gz"), write(as_zip(files), "b.zip")
    dataset = prepare(paths, max_bad_records=2, split_size=100)
    assert documents(dataset) == [["a", "b"], ["c"], ["d"], *[list("efgh")] * 30] * 2
    lines = ["a.txt:1", "a.txt:3", "b.txt:1", *(f"b.txt:{n}" for n in range(3, 33))]
    ids = dataset.read(tables.DOCUMENTS)["document_id"].to_pylist()
    assert ids == [f"{path}/x/{line}" for path in paths for line in lines]
    rejected = dataset.read(tables.REJECTED, ["file", "line"]).to_pylist()
    assert rejected == [{"file": f"{path}/x/b.txt", "line": 2} for path in paths]


@pytest.mark.parametrize("split_size", [None, 20_000])
def test_quoted_line_ends_and_commas_stay_in_their_document(prepare, write, split_size):
    rows = [{"n": n, "text": f'a{n % 7}, "b"\nc\r\n{n % 3},d'} for n in range(5000)]
    path = write(as_csv(rows), "a.csv")
    dataset = prepare(path, split_size=split_size, order=1)
    assert documents(dataset) == [[f"a{n % 7}", "b", "c", str(n % 3), "d"] for n in range(5000)]
    assert dataset.read(tables.DOCUMENTS)["document_id"][-1].as_py() == f"{path}:14999"


BAD = {
    "broken.jsonl": (
        '{"text": "a b"}\n\n{"text": "c\n{"text": "d e"}',
        3,
        "not a whole JSON object",
    ),
    "missing.jsonl": ('{"text": "a b"}\n{"body": "c"}\n{"text": "d e"}', 2, "no field 'text'"),
    "null.jsonl": ('{"text": null}\n{"text": "a b"}\n{"text": "d e"}', 1, "is null"),
    "number.jsonl": ('{"text": "a b"}\n{"text": 7}\n{"text": "d e"}', 2, "neither a string"),
    "nul.jsonl": ('{"text": "a b"}\n{"text": "c\\u0000"}\n{"text": "d e"}', 2, "NUL"),
    "half.jsonl": ('{"text": "a b"}\n{"text": "\\ud800"}\n{"text": "d e"}', 2, "surrogate"),
    "two.jsonl": ('{"text": "a b"}\n{"text": "x"} {"text": "y"}\n{"text": "d e"}', 2, "Extra data"),
    "latin.jsonl": (b'{"text": "a b"}\n{"text": "\xe9"}\n{"text": "d e"}', 2, "`encoding`"),
    "ragged.csv": ("n,text\n1,a b\n2,c,x\n3,d e\n", 3, "3 fields and the header has 2"),
    "quote.csv": ('n,text\n1,a b\n2,"c\n3,d e\n', 3, "quotes do not pair up"),
    "long.csv": ('n,text\n1,a b\n2,"c\nx, y\nz",more\n3,d e\n', 3, "3 fields"),
    "mixed.jsonl": ('{"text": "a b"}\n{"text": ["c"]}\n{"text": "d e"}', 2, "a list on others"),
    "latin.csv": (b'n,text\n1,"a\nb"\n2,\xe9\n3,d e\n', 4, "`encoding`"),
    "null.parquet": (as_parquet(pa.table({"text": ["a b", None, "d e"]})), 2, "missing or null"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_record_is_named(read, name):
    data, line, reason = BAD[name]
    with pytest.raises(InputError, match=f"{name}, line {line}: .*{reason}.*`max_bad_records`"):
        read(data, name)


def test_bad_records_are_set_aside(prepare, write):
    paths = [write(BAD[name][0], name) for name in sorted(BAD)]
    dataset = prepare(paths, max_bad_records=len(BAD))
    assert documents(dataset) == [["a", "b"], ["d", "e"]] * len(BAD)
    rejected = dataset.read(tables.REJECTED, ["file", "line"]).to_pylist()
    assert rejected == [{"file": str(path), "line": BAD[path.name][1]} for path in paths]
    assert {name: n for name, n in dataset.manifest.dropped if n} == {"bad_records": len(BAD)}


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        (
            "title.csv",
            "Reviews, 2026\nn,text\n1,a b\n",
            "named 'text', and has none.*no title above",
        ),
        ("commas.tsv", "n,text\n1,a b\n", "pass format='csv'"),
        ("twice.csv", "text,text\na,b\n", "named 'text', and has 2"),
        ("wide.csv", "n,text\n1,a b\n".encode("utf-16"), "`encoding`"),
        ("array.json", '["a b"]', "not a JSON object"),
        ("other.parquet", as_parquet(pa.table({"body": ["a b"]})), "its columns are 'body'"),
        ("numbers.parquet", as_parquet(pa.table({"text": [1.5]})), "must be strings or lists"),
        ("cut.parquet", FILES["a.parquet"][:-99], "damaged or not Parquet"),
        ("cut.csv.gz", gzip.compress(FILES["a.csv"].encode())[:-30], "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 16 else "",
)
def test_a_file_that_cannot_be_understood_says_why(read, name, data, message):
    with pytest.raises(InputError, match=message):
        read(data, name)


def test_format_field_and_encoding_can_be_named(prepare, write):
    path = write("正文\n北京 上海\n".encode("gb18030"), "export.dat")
    with pytest.raises(SettingsError, match="name its `format`"):
        prepare(path, text_field="正文")
    assert counts(prepare(path, format="csv", text_field="正文", encoding="gb18030")) == {
        "上海": 1,
        "北京": 1,
    }


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_a_list_is_ready_made_tokens(prepare, write, name):
    rows = [
        {"text": ["SKU-1", "New York", "", None, "<s>"]},
        {"text": []},
        {"text": ["北京大学生", "SKU-1"]},
    ]
    dataset = prepare(
        write(
            as_jsonl(rows) if name == "a.jsonl" else as_parquet(pa.Table.from_pylist(rows)), name
        ),
        order=2,
    )
    assert documents(dataset) == [["SKU-1", "New_York"], ["北京大学生", "SKU-1"]]
    dropped = {name: n for name, n in dataset.manifest.dropped if n}
    assert dropped == {"blank_tokens": 2, "marker_tokens": 1, "empty_records": 1}
    assert NgramModel.load(dataset).count("SKU-1 New_York") == 1


def test_item_numbers_are_tokens_and_ids(prepare, write):
    path = write('{"text": [7, 12], "id": 1}\n{"text": [12, "x"], "id": "b"}\n', "a.jsonl")
    dataset = prepare(path, id_field="id")
    assert documents(dataset) == [["7", "12"], ["12", "x"]]
    assert dataset.read(tables.DOCUMENTS)["document_id"].to_pylist() == ["1", "b"]


def test_ids_must_be_unique_across_files(prepare, write):
    paths = [write(as_csv(ROWS), "a.csv"), write(as_jsonl(ROWS[9:10]), "b.jsonl")]
    with pytest.raises(InputError, match="'doc 9' is the id of 2 documents"):
        prepare(paths, id_field="key", split_size=1000)


def test_a_user_dictionary_applies_everywhere_and_leaks_nowhere(prepare, write, tmp_path):
    text, words = (
        "我爱创新办和C++的T恤 abc++\n" * 40,
        write("\ufeff创新办 3000 n\r\nC++\nt恤 nz\n\n", "words.txt"),
    )
    plain = counts(prepare(text))
    dataset = prepare(text, user_dict=words, workers=2, split_size=500, order=3)
    assert documents(dataset)[-1][-6:] == ["创新办", "和", "c++", "的", "t恤", "abc"]
    assert counts(dataset)["创新办"] == 40
    assert counts(prepare(text)) == plain
    assert not plain.keys() & {"创新办", "c++"}
    words.unlink()
    assert NgramModel.load(dataset).count("创新办和c++") == 40
    assert (
        gramloom.infer(gramloom.train(dataset, tmp_path / "m"), ["创新办"])["known_tokens"][
            0
        ].as_py()
        == 1
    )


def test_a_changed_user_dictionary_is_noticed(write, tmp_path):
    settings = {"user_dict": write("创新办", "words.txt"), "order": 1, **TINY}
    corpus = write("我爱创新办")
    gramloom.prepare(corpus, tmp_path / "d", **settings)
    write("创新", "words.txt")
    with pytest.raises(SettingsError, match="user dict changed"):
        gramloom.prepare(corpus, tmp_path / "d", **settings)


def test_stray_quotes_in_a_tsv_swallow_no_row_but_a_quoted_field_may_span_lines(read):
    found = read('id\ttext\n1\t"a b\n2\tc d\n3\te 15"\n4\t"f\ng"\n', "a.tsv")
    assert found.texts == ['"a b', "c d", 'e 15"', "f\ng"]


def test_every_split_expects_the_kind_of_text_that_the_file_starts_with(read):
    data = as_jsonl([{"text": ["a", "b"]}] * 30 + [{"text": "c d"}] * 300)
    assert len(read(data, "a.jsonl", max_bad_records=999, split_size=700).bad) == 300


def test_small_row_groups_are_read_as_one_batch(read):
    texts = [f"text {n}" for n in range(200)]
    found = read(as_parquet(pa.table({"text": texts})), "a.parquet")
    assert (found.texts, len(found.batches)) == (texts, 1)


def test_the_splits_inside_a_giant_record_do_not_each_read_to_its_end(write):
    data = as_jsonl([{"text": "a " * 2_000_000}, {"text": "b"}]).encode()
    (source,) = find_inputs([write(data, "a.jsonl")], []).sources
    file, sizes = pa.BufferReader(data), []

    def read_at(size, position):
        sizes.append(size)
        return file.read_at(size, position)

    opened = Opened(Extent(0, source, 1000, 2000), SimpleNamespace(read_at=read_at), "jsonl", b"{")
    assert not list(Chunker(1000, "utf-8", None).chunks(opened))
    assert 0 < sum(sizes) < len(data) / 20


@pytest.mark.parametrize("size", [64, 1 << 20])
@pytest.mark.parametrize(("breaks", "lines"), [(rb"[ \t\r]", ["a\rb", "c"]), (rb"[ \t]", "abc")])
def test_a_lone_carriage_return_ends_a_line_unless_it_parts_words(write, breaks, lines, size):
    sources = find_inputs([write(b"a\rb\nc\r\n" * 50, "a.txt")], []).sources
    settings = CorpusSettings(split_size=size)
    extents = [extent for split in plan_splits(sources, settings) for extent in split.extents]
    batches = Reader(settings, size, breaks).read(extents)
    assert [text for batch in batches for text in batch.texts.to_pylist()] == [*lines] * 50
