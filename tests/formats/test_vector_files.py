"""Other tools' word2vec and GloVe files, as they are published."""

import bz2
import gzip
import lzma
import pickle
import struct

import numpy as np
import pytest
from gensim.models import KeyedVectors

from gramloom import Embeddings, InputError, SettingsError
from gramloom.formats import word2vec
from tests.reading.files import as_tar, as_zip

PLAIN = b"2 2\ncat 1 0\ndog 0.5 -0.25\n"
EXPECTED = {"cat": [1, 0], "dog": [0.5, -0.25]}


@pytest.fixture
def load(write):
    def load(content, name="vectors.txt", member="", **options):
        found = Embeddings.load(f"{write(content, name)}{member}", **options)
        return dict(zip(found.tokens, found.vectors.tolist(), strict=True))

    return load


def binary(*words):
    records = (word + b" " + struct.pack("<2f", n, 0.1) + b"\n" for n, word in enumerate(words))
    return b"%d 2\n" % len(words) + b"".join(records)


@pytest.mark.parametrize("header", ["", "2 2\n"], ids=["glove", "word2vec"])
@pytest.mark.parametrize(
    "records",
    [
        "cat 1 0\ndog 0.5 -0.25\n",
        "cat 1 0 \ndog 0.5 -0.25 ",
        "cat\t1 0\ndog\t0.5 -0.25\n",
        "cat\t1\t0\t\ndog\t0.5\t-0.25\t\n",
        "\n  cat   +1  0\n\n  dog  5E-1  -.25\n\n\n",
    ],
)
@pytest.mark.parametrize(("start", "line_end"), [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_text_however_it_is_laid_out(load, header, records, start, line_end):
    assert load(start + (header + records).replace("\n", line_end)) == EXPECTED


@pytest.mark.parametrize("header", ["", "3 2\n"])
@pytest.mark.parametrize(
    "start",
    ["new york ", ". . . ", "2010 ", "route 66 ", "web 2.0 ", "pi 3.14\t", "\u3000 ", "a\x85b "],
)
def test_words_with_spaces_or_numbers(load, header, start):
    found = load(f"{header}{start}0.25 1\ncat 1 0\ndog 0.5 -0.25\n")
    assert found == {start[:-1]: [0.25, 1], **EXPECTED}


def test_a_key_with_a_space_and_whole_values(load):
    assert load("2 2\nnew york 0 1\ncat 1 0\n") == {"new york": [0, 1], "cat": [1, 0]}


def test_the_first_of_a_repeated_word_wins(write, caplog):
    found = Embeddings.load(write("4 2\ncat 1 0\ncat 0 1\ndog 0.9 0.1\ncat 0 1\n"))
    assert found.tokens == ["cat", "dog"]
    assert found.vectors == pytest.approx(np.array([[1, 0], [0.9, 0.1]]))
    assert [each.token for each in found.similar("cat")] == ["dog"]
    assert "left out 2 repeats" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"2 2\ncat 1 0\n\xe6\xb0 0 1\n", "left out 1 words that are cut inside a character"),
        (binary(b"\xe6\xb0", b"cat"), "left out 1 words that are cut inside a character"),
        (b"2 2\ncat 1 0\n  0 1\n", "left out 1 vectors whose word is blank"),
    ],
)
def test_a_broken_word_is_left_out_and_counted(load, caplog, content, message):
    found = load(content)
    assert (list(found), found["cat"][0]) == (["cat"], 1)
    assert message in caplog.text


def test_one_stray_word_among_many_is_left_out(load):
    assert len(load(binary(b"\xff", *(f"é{n}".encode() for n in range(200))))) == 200


@pytest.mark.parametrize(
    ("encoding", "content"),
    [
        ("gbk", binary("北京".encode("gbk"), "上海".encode("gbk"))),
        ("gbk", "北京 0 0.1\n上海 1 0.1\n".encode("gbk")),
        ("utf-16", "2 2\r\n北京 0 0.1\r\n上海 1 0.1\r\n".encode("utf-16")),
    ],
    ids=["binary", "text", "utf-16"],
)
def test_another_encoding_is_named_and_then_read(cli, write, encoding, content):
    file, pairs = write(content, "v.bin"), write("北京 上海 1\n北京 北京 2\n")
    refused = cli("similar", file, "北京")
    assert (refused.code, "--encoding" in refused.err) == (3, True)
    assert cli("similar", file, "北京", "--encoding", encoding).out.startswith("上海\t")
    assert "2 of 2" in cli("evaluate", file, pairs, "--encoding", encoding).out


def test_an_unknown_encoding(load):
    with pytest.raises(SettingsError, match="no text encoding"):
        load(PLAIN, encoding="klingon")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("v.txt.gz", gzip.compress(PLAIN)),
        ("v.txt.bz2", bz2.compress(PLAIN)),
        ("v.txt.xz", lzma.compress(PLAIN)),
        ("download", lzma.compress(PLAIN)),
        ("v.zip", as_zip({"README": "Vectors of 2 words\n", "v/v.vec": PLAIN, "meta.json": "{}"})),
        ("v.tar.gz", gzip.compress(as_tar({"v.txt": PLAIN, "counts.md": b"# Counts\n"}))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_compressed_files_and_archives(load, name, content):
    assert load(content, name) == EXPECTED
    with pytest.raises(InputError, match="cut short"):
        load(content[:-30], name)


def test_one_of_several_files_in_an_archive_is_named_by_its_path(load):
    content = as_zip({"1d.txt": "cat 1\ndog 2\n", "big/2d.txt": PLAIN, "README": "Hello"})
    with pytest.raises(InputError, match=r"several .* \(1d.txt, big/2d.txt\).*glove.zip/1d.txt"):
        load(content, "glove.zip")
    assert load(content, "glove.zip", "/big/2d.txt") == EXPECTED
    with pytest.raises(InputError, match=r"holds no 3d\.txt; it has 1d\.txt"):
        load(content, "glove.zip", "/3d.txt")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"It was a dark night.\n", "not a word2vec, GloVe or fastText file"),
        (pickle.dumps({}), "is a pickle"),
        (b"0 2\n", "no words"),
        (b"3 2\ncat 1 0\ndog 0 1\n", "promises 3 words, but it has 2"),
        (b"2 2\ncat 1 0\n\ndog 1\n", "line 4 is not one word and 2 numbers"),
        (b"2 2\ncat 1\ndog 1 0\n", "line 2 is not one word and 2 numbers"),
        (b"2 2\ncat 1 0\ndog 1 0 5\n", "line 3 is not one word and 2 numbers"),
        (b"2 2\ncat 0.11 0.22 0.33\ndog 0.11 0.22 0.33\n", "line 2 is not one word"),
        (b"cat\tabout 1\t0\nfox\t1\t0\ndog\t0\t1\n", "line 1 is not one"),
        (b"2 2\ncat 0,5 1,5\ndog 0,5 1,5\n", "line 2 .* it has '0,5'"),
        (b"cat 1 0\nfox 1 0\ndog 1 \xff\n", "line 3 is not one word"),
        (b"2 2\ncat 1 0\ndog nan 1\n", "'dog' are not all finite"),
        (binary(b"cat", b"dog")[:-4], "cut short or malformed after 1 words"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


@pytest.mark.parametrize("is_binary", [False, True])
def test_gensims_files_of_many_blocks(tmp_path, monkeypatch, is_binary):
    monkeypatch.setattr(word2vec, "_BLOCK_BYTES", 1000)
    peer, file = KeyedVectors(9), tmp_path / "vectors"
    values = np.random.default_rng(0).normal(size=(300, 9)).astype(np.float32)
    peer.add_vectors([f"北京{n}" for n in range(300)], values)
    peer.save_word2vec_format(str(file), binary=is_binary)
    found = Embeddings.load(file)
    assert found.tokens == peer.index_to_key
    assert np.array_equal(found, values)
    file.write_bytes(file.read_bytes()[:-25])
    with pytest.raises(InputError, match="after 299 words" if is_binary else "line 301"):
        Embeddings.load(file)


def test_export_refuses_a_packing_that_it_cannot_write(cli, trained, tmp_path):
    result = cli("export", trained, "--format=word2vec", "--out", tmp_path / "v.zip")
    assert (result.code, (tmp_path / "v.zip").exists()) == (2, False)
