"""A file is read in its true format, or refused with its true cause."""

import gzip
import json
import pickle

import pyarrow as pa
import pytest

from gramloom import InputError, SettingsError
from tests.reading.files import as_jsonl, as_parquet, as_tar, as_zip

ROWS = [{"id": str(n), "text": f"数学 {n}"} for n in range(40)]
TEXTS = [row["text"] for row in ROWS]
JSONL = as_jsonl(ROWS).encode()
PARQUET = as_parquet(pa.Table.from_pylist(ROWS))


@pytest.mark.parametrize("given", ["snapshot/train.csv.gz", "snapshot", "snapshot/*.gz"])
def test_the_format_comes_from_a_links_name(read, write, tmp_path, given):
    blob = write(gzip.compress(b"id,text\n1,a b\n"), "blobs/9f3a")
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/train.csv.gz").symlink_to("../blobs/9f3a")
    assert read(tmp_path / given).texts == ["a b"]
    assert read([tmp_path / given, blob]).texts == read([blob, tmp_path / given]).texts == ["a b"]
    with pytest.raises(InputError, match=r"train\.csv\.gz needs one column named 'body'"):
        read(tmp_path / given, text_field="body")


def test_a_link_whose_name_tells_nothing_goes_by_its_file(read, write, tmp_path):
    (tmp_path / "latest").symlink_to(write("id,text\n1,a b\n", "a.csv"))
    assert read(tmp_path / "latest").texts == ["a b"]


UNNAMED = {
    "AA/wiki_00": JSONL,
    "out-00000-of-00001.txt": b"\xef\xbb\xbf\r\n" + JSONL,
    "wiki_00.bz2": pa.compress(JSONL, "zstd", asbytes=True),
    "packed.txt": gzip.compress(JSONL, 0),
    "dump": json.dumps(ROWS, indent=2),
    "flat": json.dumps(ROWS),
    "part-0000": PARQUET,
    "pandas.parquet.gz": PARQUET,
    "twice.parquet.gz": gzip.compress(PARQUET),
    "a.zip": as_zip({"a.parquet": PARQUET}),
}


@pytest.mark.parametrize("split_size", [None, 300])
@pytest.mark.parametrize("name", UNNAMED)
def test_records_are_known_by_their_content(read, name, split_size):
    found = read(UNNAMED[name], name, split_size=split_size, id_field="id")
    assert (found.texts, found.ids) == (TEXTS, [row["id"] for row in ROWS])


def test_a_first_record_may_be_longer_than_what_is_looked_at(read):
    assert read(as_jsonl([{"text": "a " * 50_000}]), "wiki_00").texts == ["a " * 50_000]


SYNTAX = {
    "wiki_00": '<doc id="7" url="https://x.org/?curid=7" title="Cat">\n' + "Cats eat.\n" * 9000,
    "trec": "<DOC>\n<DOCNO> 7 </DOCNO>\n" + "Cats eat.\n" * 20 + "</DOC>\n",
    "dump.txt": '<?xml version="1.0"?>\n<page>\n' + "Cats eat.\n" * 20,
    "page": "<!DOCTYPE html>\r\n<html>\r\nCats eat.",
    "lines": "<p>Cats eat.</p>\n<p>Dogs too.</p>\n",
    "reviews.txt": "A fine film.<br /><br />See it.\nA dull one.\n" * 20,
    "named.xml": "Cats eat.\n",
    "dicts": "{'id': 7, 'text': 'Cats eat.'}\n" * 3,
    "keyed": '7\t{"text": "Cats eat."}\n' * 3,
    "lists": '["cats", "eat"]\n["dogs"]\n',
    "strings": '[\n  "Cats eat.",\n  "Dogs too."\n]\n',
    "a.warc.wet": "WARC/1.0\r\nWARC-Type: warcinfo\r\n",
    "a.rtf": "{\\rtf1\\ansi Cats eat.}",
}


@pytest.mark.parametrize("name", SYNTAX)
def test_markup_and_syntax_are_refused_unless_the_user_insists(read, name):
    with pytest.raises(InputError, match=f"{name} holds .* taken for words.*format='text'"):
        read(SYNTAX[name], name)
    assert read(SYNTAX[name], name, format="text").texts == SYNTAX[name].splitlines()


def test_markup_is_seen_through_compression_and_encoding(read):
    with pytest.raises(InputError, match='markup, such as <doc id="7"'):
        read(gzip.compress(SYNTAX["wiki_00"].encode("utf-16")), "a.gz", encoding="utf-16")


@pytest.mark.parametrize(
    "text",
    [
        "<html> is the root of a page, and </html> ends it.\n",
        "Write <b>bold</b> so.\nEnd a line with <br />, or use <p> and </p>.\n",
        '<?xml version="1.0"?> starts many files.\n',
        "<s> cats eat </s>\n" * 50,
        "<s>\ncats eat\n</s>\n",
        "<unk>\n<unk> eat <eos>\n" * 50,
        "<alice> hi :>\n<bob> 1 < 2 > 0\n" * 50,
        'A record is like {"id": 7}, on one line.\n',
        '{"id": 7} is a record.\nSo says the manual.\n',
        "[Music]\n[1] Cats eat.\n{laughs} They do.\n",
        "[\nCats eat.\n]\n",
        '"Cats eat."\n"Dogs too."\n',
        "BZh9 and PK and PAR1 start some files.\n",
    ],
    ids=lambda text: text[:12],
)
def test_prose_that_mentions_a_tag_or_a_record_is_read(read, text):
    assert read(text, "notes").texts == text.splitlines()


@pytest.mark.parametrize(
    ("text", "warning"),
    [("<p>Cats eat.</p>", "markup"), ('{"body": "Cats eat."}', "JSON"), ("Use <p> here.", None)],
)
def test_syntax_inside_a_field_is_pointed_out(read, caplog, text, warning):
    assert read(as_jsonl([{"text": text}] * 3), "a.jsonl").texts == [text] * 3
    assert f"its texts hold {warning}" in caplog.text if warning else not caplog.text


@pytest.mark.parametrize("given", ["in", "in/*", "in.zip"])
@pytest.mark.parametrize(
    ("text", "records"), [("README.md", "train.jsonl"), ("LICENSE", "wiki_00")]
)
def test_plain_text_beside_records_is_refused(read, write, tmp_path, given, text, records):
    files = {text: b"About this set.", records: JSONL}
    paths = [write(data, f"in/{name}") for name, data in files.items()]
    write(as_zip(files), "in.zip")
    with pytest.raises(InputError, match=f"mixes formats: {text} is plain text, and {records} is"):
        read(tmp_path / given)
    assert read(paths).texts == ["About this set.", *TEXTS]


def test_a_mixture_is_named_before_the_field_that_its_text_lacks(read, write, tmp_path):
    write("About this set.", "in/README.md"), write(JSONL, "in/train.jsonl")
    with pytest.raises(InputError, match="mixes formats"):
        read(tmp_path / "in", id_field="id")
    with pytest.raises(SettingsError, match="would be read as plain text"):
        read(tmp_path / "in/README.md", id_field="id")


def test_records_in_several_formats_may_share_a_folder(read, write, tmp_path):
    write(JSONL, "in/a.jsonl"), write(PARQUET, "in/b.parquet"), write("", "in/done.txt")
    assert read(tmp_path / "in", id_field="id").texts == TEXTS * 2


@pytest.mark.parametrize("suffix", ["gz", "zst", "bz2", "xz", "zip", "tar", "parquet"])
def test_a_file_of_no_bytes_is_cut_short(read, write, tmp_path, suffix):
    write(JSONL, "in/a.jsonl"), write(b"", f"in/b.{suffix}")
    with pytest.raises(InputError, match=f"b.{suffix} is cut short"):
        read(tmp_path / "in")


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.xlsx", as_zip({"[Content_Types].xml": b"<?xml"}), "is a workbook"),
        ("b.zip", as_zip({"a.docx": as_zip({"a.xml": b"<a/>"})}), "a.docx is a workbook"),
        ("a.pdf", b"%PDF-1.7\n", "is a PDF"),
        ("a.arrow", pa.record_batch({"text": ["a"]}).serialize().to_pybytes(), "is an Arrow"),
        ("hidden.zip", as_zip({".DS_Store": b"\0"}), "holds no files to read"),
        ("twice.tar", as_tar({"a": b"a b", "./a": b"c d"}), "holds a twice"),
        ("bad.zip", as_zip({"a": b"a\nb", "b": b"c\n\xff"}), r"bad\.zip/b, line 2: byte 1"),
    ],
    ids=lambda value: value if isinstance(value, str) and " " not in value else "",
)
def test_a_file_that_is_not_read_is_called_what_it_is(read, name, data, message):
    with pytest.raises(InputError, match=message):
        read(data, name)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.txt", "version https://git-lfs.github.com/spec/v1\noid sha256:9f\nsize 9\n", "Git LFS"),
        ("a.pkl", pickle.dumps(["a text"]), "is a pickle"),
        ("a.json", '{"version": 1, "data": [{"text": "a"}]}', "its records inside 'data'"),
        ("a.json", '{"text": {"0": "a", "1": "b"}}', "a whole table by columns"),
    ],
)
def test_a_file_that_only_stands_for_its_records_is_named(read, name, data, message):
    with pytest.raises(InputError, match=message):
        read(data, name)
