"""Word embeddings and n-gram language models from large raw corpora.

Names are imported on first use, so `import gramloom` costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

_HOMES = {
    "api": "evaluate export infer infer_files info load plot prepare report run similar train verify",
    "publish.job": "job rollback",
    "query.drift": "drift",
    "query.embeddings": "Embeddings",
    "query.language.ngram": "NgramModel",
    "query.language.opening": "language_model",
    "schemas.errors": "GateError GramloomError InputError SettingsError TransientError",
    "trainer.torch_dataset": "TripleDataset",
}

if TYPE_CHECKING:
    from gramloom.api import (
        evaluate,
        export,
        infer,
        infer_files,
        info,
        load,
        plot,
        prepare,
        report,
        run,
        similar,
        train,
        verify,
    )
    from gramloom.publish.job import job, rollback
    from gramloom.query.drift import drift
    from gramloom.query.embeddings import Embeddings
    from gramloom.query.language.ngram import NgramModel
    from gramloom.query.language.opening import language_model
    from gramloom.schemas.errors import (
        GateError,
        GramloomError,
        InputError,
        SettingsError,
        TransientError,
    )
    from gramloom.trainer.torch_dataset import TripleDataset as TripleDataset

# `TripleDataset` is left out, so that `import *` works without torch.
__all__ = [
    "Embeddings",
    "GateError",
    "GramloomError",
    "InputError",
    "NgramModel",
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
    "plot",
    "prepare",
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
