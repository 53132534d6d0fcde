"""Each way of installing runs the main job in a new environment, outside the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.corpora import topics

CHECKOUT = Path(__file__).parents[1]


def call(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.install
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_a_fresh_install_runs_the_main_job(way, tmp_path):
    target = f"git+file://{CHECKOUT}"
    if way == "wheel":  # By way of the sdist, which is thereby tested too.
        call(sys.executable, "-m", "build", "--outdir", tmp_path, CHECKOUT, cwd=tmp_path)
        (target,) = tmp_path.glob("*.whl")
    call(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    call("env/bin/pip", "install", "--quiet", target, cwd=tmp_path)
    installed = {path.name for path in tmp_path.glob("env/lib/*/site-packages/*")}
    assert "gramloom" in installed
    assert not installed & {"pipelines", "trainer", "schemas", "tests", "benchmarks", "torch"}

    (tmp_path / "topics.txt").write_text(topics(50_000))
    call("env/bin/gramloom", "run", "topics.txt", "--out", "out", cwd=tmp_path)
    assert call("env/bin/gramloom", "similar", "out", "t3w0", cwd=tmp_path).startswith("t3")
    call("env/bin/gramloom", "export", "out", "--format=arpa", "--out=lm.arpa", cwd=tmp_path)
    assert "ngram 1=53" in (tmp_path / "lm.arpa").read_text()
