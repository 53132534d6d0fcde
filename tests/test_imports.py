import importlib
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
