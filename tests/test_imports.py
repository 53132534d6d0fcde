import importlib
import subprocess
import sys

import pytest

from gramloom import imports

OPTIONAL = "try:\n    import extra\nexcept ImportError:\n    extra = None"


@pytest.mark.parametrize(("source", "is_loaded"), [(OPTIONAL, False), ("import extra", True)])
def test_a_library_gets_a_hidden_module_only_if_it_needs_it(write, monkeypatch, source, is_loaded):
    monkeypatch.syspath_prepend(write("", "extra.py").parent)
    write("value = 1", "library/part.py")
    write(f"import library.part\n{source}", "library/__init__.py")
    monkeypatch.setattr(imports, "_unwanted", {})
    imports.do_without("library", ["extra"])
    try:
        imports.load("library")
        assert bool(sys.modules["library"].extra) == is_loaded
        assert sys.modules["library"].part.value == 1
        importlib.import_module("extra")
    finally:
        for name in ("library", "library.part", "extra"):
            sys.modules.pop(name, None)


def test_light_commands_load_no_heavy_library(trained, write, tmp_path):
    commands = [
        ["info", trained],
        ["similar", trained, "t0w0"],
        ["evaluate", trained, write("t0w0 t0w1 9\nt0w0 t1w0 1\n", "pairs.txt")],
        ["export", trained, "--format=word2vec", "--out", tmp_path / "vectors.txt"],
        ["load", trained, f"duckdb:///{tmp_path}/w.duckdb", "--table=t", "--neighbours-table=n"],
    ]
    code = f"""
import sys
from gramloom.cli.main import execute
assert not any(map(execute, {[list(map(str, command)) for command in commands]}))
print(*sys.modules)"""
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()[-1]
    assert not {"numba", "apache_beam", "torch", "faiss"} & set(loaded.split())
