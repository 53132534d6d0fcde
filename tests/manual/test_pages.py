"""The README's commands run as they are written, and the manual's links lead somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.corpora import topics

ROOT = Path(__file__).parents[1]


def block(language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]


@pytest.fixture
def corpus(write, tmp_path, monkeypatch):
    text = topics(20_000)
    for number, word in enumerate(["king", "queen", "man", "woman", "the"]):
        text = text.replace(f"t0w{number}", word)
    monkeypatch.chdir(tmp_path)
    return write(text)


def test_the_commands(cli, corpus, write):
    baskets = [("teapot", "cup"), ("spade", "seeds"), ("lamp", "bulb")] * 20
    lines = (f"{order},{item}\n" for order, basket in enumerate(baskets) for item in basket)
    write("".join(["order,product\n", *lines]), "orders.csv")
    commands = filter(None, (shlex.split(line, comments=True) for line in block("sh").splitlines()))
    results = [cli(*command[1:]) for command in commands]
    assert [result.code for result in results] == [0] * 12
    assert "queen" in results[1].out
    assert "cup" in results[10].out.splitlines()[0]


def test_the_python_example(corpus, capsys):
    exec(block("python"), {})
    assert "queen" in capsys.readouterr().out


@pytest.mark.install
def test_the_demo_finds_sensible_neighbours(tmp_path):
    command = [sys.executable, ROOT / "examples/demo.py", tmp_path]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert re.search(r"exception: .*(raised|raise|exceptions)", printed)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links(page):
    for target, heading in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text()):
        assert (page.parent / target).exists()
        assert (
            not heading
            or f"# {heading.replace('-', ' ')}\n" in (page.parent / target).read_text().lower()
        )
