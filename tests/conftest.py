import gc
import itertools
import os
from types import SimpleNamespace

import pytest

import gramloom
from gramloom.cli.main import execute
from gramloom.schemas import redaction
from tests.corpora import TINY, topics
from tests.servers import s3_server

os.environ |= {
    "TRITON_INTERPRET": "1",
    # Test processes share the cores, and torch's threads would spin while they wait for each other.
    "OMP_WAIT_POLICY": "passive",
    # Cloud clients would otherwise ask a metadata address for credentials and a region.
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing-secret",
    "AWS_REGION": "us-east-1",
    "AWS_DEFAULT_REGION": "us-east-1",
}
# As in the command: searching the objects of Beam, Numba and torch for garbage is a fifth of the time.
gc.set_threshold(200_000)


@pytest.fixture(scope="session", autouse=True)
def _cache_outside_the_home(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def no_secrets_yet(monkeypatch):
    monkeypatch.setattr(redaction, "_masks", {})
    monkeypatch.setattr(redaction, "_substitute", None)


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes to a file in the test's folder."""

    def write(content, name="corpus.txt"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def prepare(tmp_path, write):
    """Prepares text, bytes or paths into a new folder, with settings that suit a tiny corpus."""
    numbers = itertools.count()

    def prepare(corpus, **settings):
        number = next(numbers)
        inputs = write(corpus, f"in-{number}.txt") if isinstance(corpus, str | bytes) else corpus
        return gramloom.prepare(inputs, tmp_path / f"dataset-{number}", **(TINY | settings))

    return prepare


@pytest.fixture
def cli(capsys):
    def cli(*arguments):
        capsys.readouterr()
        code = execute([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        return SimpleNamespace(code=code, out=captured.out, err=captured.err)

    return cli


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """The output of `run` on 50 words in 5 topics. Tests must not change it."""
    folder = tmp_path_factory.mktemp("trained")
    (folder / "topics.txt").write_text(topics(60_000))
    gramloom.run(folder / "topics.txt", folder / "run", dim=24, epochs=5, threads=1, **TINY)
    return folder / "run"


@pytest.fixture(scope="session")
def s3():
    with s3_server() as address:
        yield address
