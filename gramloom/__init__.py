"""Word embeddings and n-gram language models from large raw corpora.

Names are imported on first use, so `import gramloom` costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

_HOMES = {
    "api.build": "prepare run train",
    "api.query": "evaluate export infer infer_files plot report similar",
    "api.warehouses": "load",
    "api.folders": "info verify",
    "api.filtering": "filter",
    "api.items": "neighbours recommend",
    "api.language": "mix",
    "items.recommend": "Recommender",
    "publish.job": "job rollback",
    "vectors.drift": "drift",
    "vectors.embeddings": "Embeddings",
    "language.ngram": "NgramModel",
    "language.opening": "language_model",
    "schemas.errors": "GateError GramloomError InputError SettingsError TransientError",
    "trainer.neural.torch_dataset": "TripleDataset",
}

if TYPE_CHECKING:
    from gramloom.api.folders import info, verify
    from gramloom.api.items import recommend
    from gramloom.api.query import evaluate, similar
    from gramloom.api.typed import (
        export,
        infer,
        infer_files,
        job,
        language_model,
        load,
        mix,
        neighbours,
        plot,
        prepare,
        report,
        run,
        train,
    )
    from gramloom.api.typed import filter as filter
    from gramloom.items.recommend import Recommender
    from gramloom.language.ngram import NgramModel
    from gramloom.publish.job import rollback
    from gramloom.schemas.errors import (
        GateError,
        GramloomError,
        InputError,
        SettingsError,
        TransientError,
    )
    from gramloom.trainer.neural.torch_dataset import TripleDataset as TripleDataset
    from gramloom.vectors.drift import drift
    from gramloom.vectors.embeddings import Embeddings

# `TripleDataset` is left out, so that `import *` works without torch, and `filter`, so that it
# hides no built-in function.
__all__ = [
    "Embeddings",
    "GateError",
    "GramloomError",
    "InputError",
    "NgramModel",
    "Recommender",
    "SettingsError",
    "TransientError",
    "drift",
    "evaluate",
    "export",
    "infer",
    "infer_files",
    "info",
    "job",
    "language_model",
    "load",
    "mix",
    "neighbours",
    "plot",
    "prepare",
    "recommend",
    "report",
    "rollback",
    "run",
    "similar",
    "train",
    "verify",
]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(importlib.import_module(f"gramloom.{home}"), name)
    raise AttributeError(f"module 'gramloom' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
