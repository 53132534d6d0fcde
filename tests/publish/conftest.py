import functools
import json
import shutil
import zlib
from pathlib import Path

import duckdb
import pytest

import gramloom
from gramloom.api import build
from gramloom.storage.locations import Location
from tests.corpora import topics

JOB = """\ufeff
inputs = ["in/{run_id}.txt"]
out = "%s"
%s
[prepare]
order = 1
split_size = 1_000_000
sample = 0
max-bad-records = 5000
[train]
dim = 16
epochs = 3
[gates]
%s
[[warehouses]]
url = "duckdb:///store.db"
table = "vectors"
"""


@functools.cache
def corpus(night):
    return topics(20_000, seed=zlib.crc32(str(night).encode()))


def dataset_name(file):
    return str(zlib.crc32(Path(file).read_bytes()))


class Nights:
    def __init__(self, cli, write, folder, histories):
        self.cli, self.write, self.folder = cli, write, folder
        self.histories, self.out = histories, folder / "out"
        self.configure()

    def configure(self, top="", gates="", out="out", more=""):
        self.file = self.write(JOB % (out, top, gates) + more, "job.toml")

    def feed(self, run_id, text=None):
        """Ids differ between tests, but their first, second and later inputs are the same."""
        file = self.folder / f"in/{run_id}.txt"
        night = 1 + len(list(file.parent.glob("*.txt")))
        self.write(text or corpus(night), file)

    def run(self, run_id, *flags, text=None):
        if text or not (self.folder / f"in/{run_id}.txt").exists():
            self.feed(run_id, text)
        return self.command("job", self.file, "--run-id", run_id, *flags)

    def after(self, count):
        """Starts from a job that has published runs 1 to `count`."""
        shutil.copytree(self.histories(count), self.folder, dirs_exist_ok=True)
        return self

    def rollback(self, *flags):
        return self.command("rollback", self.file, *flags)

    def command(self, *arguments):
        result = self.cli(*arguments)
        result.summary = json.loads(result.out.splitlines()[-1])
        result.outcome = result.code, result.summary["status"]
        return result

    @property
    def live(self):
        """The run that the pointer names, which must be the one in the warehouse."""
        run_id = json.loads((self.folder / "out/current.json").read_text())["run_id"]
        with duckdb.connect(self.folder / "store.db") as connection:
            assert connection.execute("SELECT DISTINCT run_id FROM vectors").fetchall() == [
                (run_id,)
            ]
        return run_id


@pytest.fixture(scope="session")
def histories(tmp_path_factory, datasets):
    """Each night is made once, and copied for the tests that start from it."""

    @functools.cache
    def history(count):
        folder = tmp_path_factory.mktemp("history")
        if count > 1:
            shutil.copytree(history(count - 1), folder, dirs_exist_ok=True)
        (folder / "in").mkdir(exist_ok=True)
        (folder / f"in/{count}.txt").write_text(corpus(count))
        (folder / "job.toml").write_text(JOB % ("out", "", ""))
        gramloom.job(folder / "job.toml", str(count))
        (folder / "job.toml").unlink()
        made = folder / f"out/runs/{count}/dataset"
        if not (shared := datasets / dataset_name(folder / f"in/{count}.txt")).exists():
            shutil.copytree(made, shared)
        return folder

    return history


@pytest.fixture(scope="session")
def datasets(tmp_path_factory):
    return tmp_path_factory.mktemp("datasets")


@pytest.fixture
def shared_datasets(datasets, monkeypatch):
    """Beam takes most of a tiny night, so tests of the later stages prepare each text only once."""
    prepare = build.prepare_into

    def copy(inputs, outputs, *others):
        made = datasets / dataset_name(inputs[0])
        if not made.exists():
            prepare(inputs, [Location.of(made)], *others)
        shutil.rmtree(outputs[0], ignore_errors=True)
        shutil.copytree(made, outputs[0])

    monkeypatch.setattr(build, "prepare_into", copy)


@pytest.fixture
def nights(cli, write, tmp_path, histories):
    return Nights(cli, write, tmp_path, histories)
