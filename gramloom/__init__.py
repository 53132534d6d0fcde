"""Word embeddings and n-gram language models from large raw corpora.

Names are imported on first use, so `import gramloom` costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gramloom.api import evaluate, export, info, prepare, run, train, verify
    from gramloom.query.embeddings import Embeddings
    from gramloom.schemas.errors import GramloomError, InputError, SettingsError, TransientError

__all__ = [
    "Embeddings",
    "GramloomError",
    "InputError",
    "SettingsError",
    "TransientError",
    "evaluate",
    "export",
    "info",
    "prepare",
    "run",
    "train",
    "verify",
]

_HOMES = ("gramloom.schemas.errors", "gramloom.api")


def __getattr__(name: str) -> Any:
    if name in __all__:
        for home in map(importlib.import_module, _HOMES):
            if hasattr(home, name):
                return getattr(home, name)
    raise AttributeError(f"module 'gramloom' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
