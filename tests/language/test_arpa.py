"""ARPA files of other tools score as they do there, and a damaged one is refused by line."""

import bz2
import gzip
import json
import lzma
import os
import re
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import gramloom
from gramloom import InputError, NgramModel, SettingsError
from gramloom.formats import arpa_reader
from gramloom.language import sources
from gramloom.storage.locations import Location
from tests.corpora import zipf
from tests.language.models import (
    WORDS,
    arpa_text,
    backed_off,
    load_in_kenlm,
    random_entries,
    sentences,
)

TEXTS = [*sentences(40, 0), *sentences(30, 1, [*WORDS, "unseen", "<unk>"]), ""]
SMALL = """\
\\data\\
ngram 1=5
ngram 2=3

\\1-grams:
-2\t<unk>
-99\t<s>\t-0.5
-0.7\t</s>
-0.6\tone\t-0.25
-0.8\tTwo\t-0.125

\\2-grams:
-0.1\t<s> one
-0.2\tone Two
-0.3\tTwo </s>

\\end\\
"""
SCORES = {"one Two": -0.6, "Two one": -0.5 - 0.8 - 0.125 - 0.6 - 0.25 - 0.7, "two": -0.5 - 2 - 0.7}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/gramloom"


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(arpa_reader, "_CHUNK_BYTES", 9)


def assert_is_small(path):
    assert NgramModel.load(path).score_batch(list(SCORES)).lines == pytest.approx(
        [*SCORES.values()]
    )


def assert_scores_as_kenlm(path, texts):
    peer, scores = load_in_kenlm(path), NgramModel.load(path).score_batch(texts)
    logs, orders, unknown = zip(*(s for text in texts for s in peer.full_scores(text)), strict=True)
    assert scores.log10_probability == pytest.approx(logs, abs=1e-5)
    assert (tuple(scores.order), tuple(scores.unknown)) == (orders, unknown)


@pytest.mark.parametrize("unknown", [True, False])
@pytest.mark.parametrize("order", [2, 3, 6])
def test_a_file_scores_as_in_kenlm(write, order, unknown, caplog):
    path = write(arpa_text(random_entries(order, unknown=unknown)), "a.arpa")
    assert_scores_as_kenlm(path, [*TEXTS, "a\fb\vc\r\n d", "y" * 2000])
    assert ("has no <unk>" in caplog.text) != unknown


def test_a_file_that_irstlm_wrote_scores_as_in_kenlm():
    """Made by `tlm -n=4 -lm=wb` from a corpus like these lines."""
    lines = zipf(60, 14, length=(1, 6), seed=5).splitlines()
    assert_scores_as_kenlm(Path(__file__).with_name("irstlm.arpa"), lines)


@pytest.mark.parametrize(("order", "dropped"), [(1, 0), (3, 0.3), (5, 0.5), (6, 1), (20, 0.1)])
def test_missing_contexts_and_suffixes_follow_the_backoff_rule(write, monkeypatch, order, dropped):
    monkeypatch.setattr(arpa_reader, "_CHUNK_BYTES", 4000)
    entries = random_entries(order, dropped=dropped)
    model = NgramModel.load(write(arpa_text(entries), "a.arpa"))
    expected = [log for text in TEXTS for log in backed_off(entries, text)]
    assert model.score_batch(TEXTS).log10_probability == pytest.approx(expected, abs=1e-5)
    ids = model.frame(pa.array([max(TEXTS[:40], key=len)])).ids
    stepwise = [model.distribution(ids[:end])[ids[end]] for end in range(1, len(ids))]
    assert np.log10(stepwise) == pytest.approx(model.index.score(ids)[0][1:])


def test_no_ngram_reaches_across_two_texts(write):
    entries = random_entries(3) | {("</s>", "<s>"): (-1, -5), ("</s>", "<s>", "a"): (-9, 0)}
    scores = NgramModel.load(write(arpa_text(entries), "a.arpa")).score_batch(["a", "a", "b"])
    assert scores.lines == pytest.approx([sum(backed_off(entries, text)) for text in "aab"])


STYLES = {
    "spaces": lambda text: text.replace("\t", "  "),
    "tabs": lambda text: text.replace("one Two", "one\tTwo"),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "comments": lambda text: "# Made from:\n\\\\server\\share\nngram 1=9\n\n" + text,
    "padded": lambda text: re.sub(r"ngram (\d)=", r"ngram  \1=    ", text).replace("\n", " \n"),
    "no blank lines": lambda text: text.replace("\n\n", "\n").rstrip(),
    "more blank lines": lambda text: text.replace("\n", "\n\n"),
    "exponents": lambda text: text.replace("-0.1\t", "-1E-01\t").replace("-99", "-inf"),
    "zero backoffs": lambda text: text.replace("</s>\n", "</s>\t-0.0\n"),
    "capital unknown": lambda text: (
        text.replace("<unk>", "<UNK>")
        .replace("2=3", "2=4")
        .replace("\\2-grams:", "\\2-grams:\n-1\t<UNK> one")
    ),
    "rounded above 0": lambda text: text.replace("-99", "2.6e-07"),
    "an empty order": lambda text: text.replace("2=3\n", "2=3\nngram 3=0\nngram 4=0\n").replace(
        "\\end", "\\3-grams:\n\\end"
    ),
}


@pytest.mark.parametrize("style", STYLES.values(), ids=STYLES)
def test_each_way_of_writing_the_format_is_read(write, small_chunks, style):
    assert_is_small(write(style(SMALL), "model"))


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("a.arpa.gz", gzip.compress),
        ("a.bz2", bz2.compress),
        ("a.lm.xz", lzma.compress),
        ("a", gzip.compress),
    ],
)
def test_a_compressed_file_is_read_and_a_cut_one_refused(write, name, pack):
    assert_is_small(write(pack(SMALL.encode()), name))
    with pytest.raises(InputError, match="cut short"):
        NgramModel.load(write(pack(SMALL.encode())[:-3], name))


def test_an_archive_must_hold_the_model_alone(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.arpa", SMALL)
    assert_is_small(tmp_path / "a.zip")
    with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive:
        archive.writestr("b.arpa", SMALL)
    with pytest.raises(InputError, match=r"also holds b\.arpa"):
        NgramModel.load(tmp_path / "a.zip")


@pytest.mark.parametrize("in_small_chunks", [False, True])
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ngram 2=3", "ngram 3=3", "line 3: expected `ngram 2=COUNT`"),
        ("ngram 1=5\nngram 2=3\n", "", "line 3: expected `ngram 1=COUNT`"),
        ("1=5", "1=6", "line 12: the 1-grams end here after 5, but the header counts 6"),
        ("2=3", "2=2", "line 17: the 2-grams end here after 3, but the header counts 2"),
        ("ngram 2=3\n", "", r"line 11: expected \\end\\, not \\2-grams:"),
        ("\\2-grams:", "\\3-grams:", r"line 12: expected \\2-grams:"),
        ("-0.6\tone", "-0,6\tone", "line 9: the log10 probability is not a number: '-0,6"),
        ("-0.6\tone", "nan\tone", "line 9: the log10 probability is not a number"),
        ("-0.3\t", "0.3\t", "line 15: the log10 probability is above 0"),
        ("-0.125", "inf", "line 10: the backoff is not a number"),
        ("one Two", "one Two one", "line 14: the backoff is not a number"),
        ("one Two", "one Two\t-1", "line 14: an n-gram of the highest order has a backoff"),
        ("-0.2\tone Two", "\n\n-0.2\tone", "line 16: expected a log10 probability, a 2-gram"),
        ("-0.2\tone", "\\0.2\tone", "line 14: .* is no n-gram and no heading"),
        ("one Two", "one three", "line 14: 'three' is not among the 1-grams"),
        ("Two </s>", "one Two", "line 15: this n-gram is listed twice"),
        ("\tTwo\t", "\tone\t", "line 10: the word 'one' is listed twice"),
        ("\tTwo\t", "\tTw\udcf6\t", "line 10: the word is not UTF-8"),
        ("\n\n\\end\\\n", "", "line 15: the file ends here.*cut short"),
        ("\\end\\\n", "\\end\\\n\nmore\n", "line 19: the file goes on"),
        ("\\end\\\n", "\\end\\\n\\data\\\n", "line 18: the file goes on"),
        ("-0.7\t</s>", "-0.7\tend", "has no </s> among its 1-grams"),
        ("\\data\\", "iARPA\n\\data\\", "compile-lm"),
        ("\\data\\", "mmap lm http://kheafield.com/code format version 5\n\0", "KenLM's binary"),
        (SMALL, "some text", "is not a language model"),
        (SMALL, "", "is not a language model"),
    ],
    ids=lambda value: value[:24],
)
def test_a_damaged_file_is_refused_by_line(
    write, cache, request, old, new, message, in_small_chunks
):
    if in_small_chunks:
        request.getfixturevalue("small_chunks")
    assert SMALL.count(old) == 1
    with pytest.raises(InputError, match=f"a.arpa.*{message}"):
        NgramModel.load(write(SMALL.replace(old, new).encode(errors="surrogateescape"), "a.arpa"))
    assert not list(cache.glob("*/*"))


def test_a_file_that_is_cut_anywhere_is_refused(write):
    for size in range(len(SMALL) - 1):
        with pytest.raises(InputError):
            NgramModel.load(write(SMALL[:size], "a.arpa"))


@pytest.mark.parametrize("most_hashed", [0, 10**6])
def test_a_file_is_indexed_once_and_again_when_it_changes(
    write, cache, caplog, monkeypatch, most_hashed
):
    monkeypatch.setattr(sources, "_MOST_BYTES_HASHED", most_hashed)
    caplog.set_level("INFO", "gramloom")
    path = write(SMALL, "a.arpa")
    before, fingerprint = path.stat(), NgramModel.load(path).fingerprint()
    assert_is_small(path)
    assert caplog.text.count("indexing") == 1
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        write(SMALL.replace("-0.2\t", "-0.4\t"), "a.arpa")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    model = NgramModel.load(path)
    assert model.score("one Two") == pytest.approx(-0.8)
    assert model.fingerprint() != fingerprint
    assert len(list(cache.glob("*/levels"))) == 1

    path.unlink()  # Its index goes when the next is built.
    assert (
        NgramModel.load(write(gzip.compress(SMALL.encode()), "b.gz")).fingerprint() == fingerprint
    )
    assert len(list(cache.glob("*/levels"))) == 1
    assert cache.stat().st_mode & 0o077 == 0


def test_a_damaged_index_is_rebuilt_but_never_from_a_file_that_changed_meanwhile(write, cache):
    def damage():
        (file,) = cache.glob("*/levels")
        np.memmap(file, np.uint8)[:] = 1

    path = write(SMALL, "a.arpa")
    NgramModel.load(path)
    damage()
    assert_is_small(path)
    model = NgramModel.load(path)
    damage()
    write(SMALL.replace("one", "three"), "a.arpa")
    with pytest.raises(InputError, match="changed"):
        model.score("one Two")


def test_a_file_in_an_object_store_is_read_again_when_it_changes(s3):
    file = Location.of(s3("a.arpa"))
    file.write(SMALL.replace("-0.2\t", "-0.4\t").encode())
    assert NgramModel.load(file).score("one Two") == pytest.approx(-0.8)
    file.write(SMALL.encode())
    assert_is_small(file)


def test_the_commands_take_an_arpa_file(cli, write):
    path = write(SMALL, "a.arpa")
    found = json.loads(cli("score", path, write("one Two\n"), "--json").out)
    assert found["perplexity"] == pytest.approx(10**0.2)
    assert cli("predict", path, "one", "--top=1").out.startswith("Two\t0.63")
    assert cli("generate", path, "--temperature=0").out == "one Two\n"
    refused = cli("score", write(SMALL[:-9], "cut.arpa"), path)
    assert (refused.code, "line 15" in refused.err) == (3, True)


def test_a_file_splits_text_as_it_is_told_and_has_no_counts(write, trained, tmp_path):
    path = write(SMALL, "a.arpa")
    told = NgramModel.load(path, tokenizer="auto", keep_case=True, split_sentences=True)
    assert told.score("one, Two! Two one.") == pytest.approx(SCORES["one Two"] + SCORES["Two one"])
    assert NgramModel.load(path, order=1).score("one Two") == pytest.approx(-0.6 - 0.8 - 0.7)
    gramloom.export(trained, tmp_path / "own.arpa", format="arpa")
    exported = gramloom.language_model(tmp_path / "own.arpa", tokenizer=trained)
    assert exported.score("T0w0, t0w1.") == pytest.approx(
        NgramModel.load(trained).score("t0w0 t0w1")
    )
    for source, settings, message in [
        (path, {"order": 3}, "ARPA file of order 2"),
        (path, {"smoothing": "laplace"}, "has no counts"),
        (path, {"tokenizer": trained, "keep_case": True}, "has its own tokenizer"),
        (trained, {"tokenizer": "ascii"}, "has its own tokenizer"),
    ]:
        with pytest.raises(SettingsError, match=message):
            NgramModel.load(source, **settings)
    with pytest.raises(InputError, match="has no counts"):
        told.count("one")
