"""A job reads none of its own files as input, and deletes none of the user's."""

import json
import os
from contextlib import contextmanager

import pytest

from tests.corpora import topics

JOB = """
inputs = "%s"
out = "%s"
[prepare]
order = 1
scratch = "."
user_dict = "words.txt"
split_sentences = true
abbreviations = "short.txt"
[train]
dim = 8
epochs = 1
[gates]
evaluation_files = ["pairs.txt"]
[[warehouses]]
url = "duckdb:///store.db"
table = "vectors"
"""


@contextmanager
def log_redirected_to(path):
    saved = os.dup(2)
    with path.open("a") as file:
        os.dup2(file.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)


@pytest.mark.parametrize(("inputs", "out"), [(".", "out"), ("**/*", ".")])
def test_night_two_reads_the_corpus_alone(cli, write, tmp_path, inputs, out):
    file = write(JOB % (inputs, out), "job.toml")
    write("t0w0 t0w1 9\nt0w0 t1w1 1\n", "pairs.txt")
    write("gramloom\n", "words.txt")
    write("approx.\n", "short.txt")
    write("left by a killed run", f"gramloom-{'0' * 16}/part")
    corpus = [write(topics(4000), "a.txt"), write("t0w0\n", "gramloom-news/b.txt")]
    assert cli("job", file, "--run-id=1").code == 0
    with log_redirected_to(write("a line of the log\n", "job.log")):
        assert cli("job", file, "--run-id=2", "--stages=prepare").code == 0
    manifest = json.loads((tmp_path / out / "runs/2/dataset/manifest.json").read_text())
    assert [each["path"] for each in manifest["inputs"]] == list(map(str, corpus))


def test_retention_leaves_the_files_that_a_user_put_in_a_run(nights, write):
    nights.after(2).configure(top="keep = 1")
    names = ("notes.txt", "model/vectors.txt", "model/embeddings/mine.parquet", "dataset/a/b")
    mine = {write("mine", f"out/runs/1/{name}") for name in names}
    write("mine", "out/runs/read me.txt")
    assert nights.run("2").summary["removed"] == ["1"]
    assert {path for path in nights.out.glob("runs/1/**/*") if path.is_file()} == mine
    assert nights.run("2").summary["removed"] == []


def test_a_tokenizers_file_is_found_from_the_job_file(cli, write):
    write("a b", "corpus.txt")
    file = write("not a tokenizer", "pieces.model")
    job = write('inputs = "."\nout = "out"\n[prepare]\ntokenizer = "pieces.model"', "job.toml")
    assert f"{file} is neither a SentencePiece model" in cli("job", job, "--run-id=1").err
