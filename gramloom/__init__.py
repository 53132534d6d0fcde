"""Word embeddings and n-gram language models from large raw corpora.

Names are imported on first use, so `import gramloom` costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gramloom.api import evaluate, export, info, prepare, run, train, verify
    from gramloom.query.embeddings import Embeddings
    from gramloom.query.language.ngram import NgramModel
    from gramloom.query.language.opening import language_model
    from gramloom.schemas.errors import GramloomError, InputError, SettingsError, TransientError

__all__ = [
    "Embeddings",
    "GramloomError",
    "InputError",
    "NgramModel",
    "SettingsError",
    "TransientError",
    "evaluate",
    "export",
    "info",
    "language_model",
    "prepare",
    "run",
    "train",
    "verify",
]

_HOMES = {
    **dict.fromkeys(__all__, "api"),
    **dict.fromkeys((name for name in __all__ if name.endswith("Error")), "schemas.errors"),
    "Embeddings": "query.embeddings",
    "NgramModel": "query.language.ngram",
    "language_model": "query.language.opening",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"gramloom.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'gramloom' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
