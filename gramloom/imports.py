"""Importing a library without the optional packages that it would load and we never use.

The library then acts as it does where they are not installed, for as long as the process lives. So
only the `gramloom` command asks for this: a caller's own process may need all of the library.
"""

import importlib
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

_unwanted: dict[str, Sequence[str]] = {}


def do_without(library: str, modules: Sequence[str]) -> None:
    """Has `load` hide `modules` from `library`. Anything can still import them afterwards."""
    _unwanted[library] = modules


def load(library: str) -> None:
    """Imports `library`. If a release of it cannot do without a hidden module, it gets them all."""
    if library in sys.modules:
        return
    try:
        with hidden(_unwanted.get(library, ())):
            importlib.import_module(library)
    except ImportError:
        for name in [name for name in sys.modules if name.startswith(f"{library}.")]:
            del sys.modules[name]
        importlib.import_module(library)


@contextmanager
def hidden(modules: Sequence[str]) -> Iterator[None]:
    """Importing any of these fails meanwhile, unless it is already loaded."""
    finder = _Hiding(modules)
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


class _Hiding:
    def __init__(self, modules: Sequence[str]) -> None:
        self._modules = modules

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name in self._modules:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
