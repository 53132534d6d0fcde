"""Every example in the manual runs as it is written, or is listed here with the reason why not.

A page is followed from top to bottom in one folder, as a reader would. `given.py` fills that folder.
"""

import ast
import re
import runpy
import subprocess
import tomllib
from pathlib import Path

import duckdb
import pytest

import gramloom
from gramloom.cli import flags
from gramloom.cli.main import app
from gramloom.publish.job_file import JobFile
from gramloom.storage.locations import Location
from tests.manual import given
from tests.manual.pages import PAGES, ROOT, Example, example, examples, mentions

# By page, and a part of the example that no other there has: the test that runs it.
RUN_ELSEWHERE = {
    ("README.md", "make demo"): "manual/test_pages.py::test_the_demo_finds_sensible_neighbours",
    ("README.md", "pip install ."): "test_install.py::test_a_fresh_install_runs_the_main_job",
    ("clusters.md", "FlinkRunner"): "pipelines/test_clusters.py::test_the_manuals_command",
    ("clusters.md", "SparkRunner"): "pipelines/test_clusters.py::test_the_manuals_command",
    ("warehouses.md", "<=>"): (
        "warehouses/test_postgresql.py::test_sql_finds_our_neighbours_through_the_index_and_grants_survive"
    ),
    ("warehouses.md", "cosineDistance"): (
        "warehouses/test_warehouses.py::test_clickhouse_reads_our_parquet_with_the_documented_query"
    ),
}
# These are only parsed.
NEVER_RUN = {
    ("README.md", "make test"): "it runs this test",
    ("clusters.md", "worker_pool_main"): "it listens on every interface",
    ("gpu.md", "make gpu-kit"): "it downloads packages for another machine",
    ("gpu.md", "make gpu-check"): "it needs a GPU",
    ("shop.md", "pip install"): "it would change the tests' own environment",
    ("tokenizers.md", "pip install"): "it would change the tests' own environment",
}
# In place of what only a reader has.
STAND_INS = {"gs://bucket/": "", "DOCUMENT_ID": "review-1"}
# `make test` only parses these, for lack of time and of spaCy. `make test-install` runs them.
SLOW = {
    "filtering.md",
    "migrating.md",
    "language-models.md",
    "shop.md",
    "tokenizers.md",
    "training.md",
    "vectors.md",
}


def to_run(page):
    others = [example(name, part) for name, part in RUN_ELSEWHERE | NEVER_RUN if name == page]
    return [each for each in examples(page) if each not in others and each.language != "text"]


class Reader:
    """Has a method for each language of examples. `printed` is by the text of each command."""

    def __init__(self, cli, monkeypatch, names):
        self.cli, self.monkeypatch, self.printed = cli, monkeypatch, {}
        self.names = {"gramloom": gramloom} | names

    def follow(self, each):
        text = each.text
        for theirs, ours in STAND_INS.items():
            text = text.replace(theirs, ours)
        getattr(self, each.language)(text)

    def sh(self, text):
        expanded = re.sub(r"\$\((.*?)\)", lambda inner: subprocess.getoutput(inner[1]), text)
        program, *arguments = Example("sh", expanded).words
        if program == "gramloom":
            result = self.cli(*arguments)
            assert result.code == 0, f"{text}\n{result.err}"
            self.printed[text] = result.out
        elif (program, arguments[0]) == ("python", "-m"):
            self.monkeypatch.setattr("sys.argv", arguments[1:])
            with pytest.raises(SystemExit) as ended:
                runpy.run_module(arguments[1], run_name="__main__")
            assert not ended.value.code, text
        else:
            assert program in ("openssl", "chmod"), f"is it safe to run `{text}`? Then add it here"
            # In a session with no terminal, a passphrase is read from standard input.
            typed = {"input": b"passphrase\n" * 2, "start_new_session": True}
            subprocess.run([program, *arguments], check=True, **typed)

    def python(self, text):
        """An example that only adds to a pipeline of the reader's leaves running it to the reader."""
        exec(text, self.names)
        for name in ("pipeline", "rows"):
            if re.search(rf"\b{name}\s+\|", text) and f"as {name}:" not in text:
                given = self.names[name]
                getattr(given, "pipeline", given).run().wait_until_finish()

    def sql(self, text):
        with duckdb.connect(self.names.get("database", ":memory:")) as database:
            assert database.execute(text).fetchall(), text

    def toml(self, text):
        """A job file, or a part of one."""
        required = {"inputs": "text", "out": "out"}
        lacking = required.keys() - tomllib.loads(text).keys()
        start = "".join(f'{key} = "{required[key]}"\n' for key in lacking)
        Path("part.toml").write_text(start + text)
        JobFile.read(Location.of("part.toml"))


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=pytest.mark.install if page in SLOW else ())
        for page in PAGES
        if to_run(page)
    ],
)
def test_a_reader_can_follow(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = getattr(given, page.removesuffix(".md").lower().replace("-", "_"))(monkeypatch)
    reader = Reader(cli, monkeypatch, names or {})
    for each in to_run(page):
        reader.follow(each)
    if page == "README.md":
        assert "queen" in reader.printed[example(page, "gramloom similar").text]
        assert reader.printed[example(page, "gramloom recommend").text].startswith("cup")


@pytest.mark.parametrize("page", [page for page in PAGES if [*examples(page), *mentions(page)]])
def test_every_example_parses(page):
    for each in examples(page):
        assert each.language == "text" or hasattr(Reader, each.language), each
        if each.language == "python":
            ast.parse(each.text)
        elif each.language == "sh":
            require_known_names(each)
            if each.words[0] == "gramloom":
                app.parse_args(each.words[1:], print_error=False, exit_on_error=False)
    for each in mentions(page):
        require_known_names(each)


def require_known_names(command):
    """Of flags, Beam options, make's targets, benchmarks and extras."""
    program, *arguments = command.words
    if program == "gramloom":
        flags.refuse_unknown(app, arguments)
        if arguments[0] in ("prepare", "run", "filter"):
            require_known_beam_options(arguments)
    elif program == "make":
        assert f"\n{arguments[0]}:" in (ROOT / "Makefile").read_text(), command
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for extras in re.findall(r"(?:gramloom|\.)\[(.*?)\]", command.text):
        assert {*extras.split(",")} <= project["optional-dependencies"].keys(), command
    for suite in re.findall(r"(?:SUITE=|-m benchmarks\.)(\w+)", command.text):
        assert suite == "name" or (ROOT / f"benchmarks/{suite}.py").exists(), command


def require_known_beam_options(arguments):
    from gramloom.pipelines.running.options import parse_flags

    ours = {
        name for each in app[arguments[0]].assemble_argument_collection() for name in each.names
    }
    options = [word for word in arguments if word[:2] == "--" and word.split("=")[0] not in ours]
    assert parse_flags(options, "job server")[1] == []


@pytest.mark.parametrize("test", sorted({*RUN_ELSEWHERE.values()}))
def test_the_other_tests_exist(test):
    file, name = test.split("::")
    assert f"def {name}(" in (ROOT / "tests" / file).read_text()


def test_the_shops_page_shows_the_example_file():
    shown = tomllib.loads(example("shop.md", "[prepare]").text)
    assert shown == tomllib.loads((ROOT / "examples/shop.toml").read_text())
