"""Getting the driver's language models to the workers, which open them by their addresses."""

import os
import socket
import threading
from dataclasses import dataclass, field
from typing import Any

from gramloom.language.compatibility import differing_flag, require_fit
from gramloom.language.model import LanguageModel
from gramloom.language.ngram import NgramModel
from gramloom.language.opening import language_model
from gramloom.language.sources import ARPA_TOKENIZING
from gramloom.schemas.errors import SettingsError, TransientError
from gramloom.schemas.settings import ReadSettings
from gramloom.schemas.settings.filtering import ScoreSettings
from gramloom.schemas.settings.language import LanguageSettings
from gramloom.schemas.tokenizer import BUILT_IN
from gramloom.storage.folders import open_folders
from gramloom.storage.locations import Location, PathLike

_MOST_KEPT_OPEN = 4

_opened: dict[str, LanguageModel] = {}
_opening = threading.Lock()


@dataclass(frozen=True)
class ModelAddress:
    """All that a worker needs to open a model, and to know that it has the driver's."""

    location: Location
    keywords: dict[str, Any] = field(repr=False)
    fingerprint: str

    @classmethod
    def of(cls, path: PathLike, keywords: dict[str, Any]) -> "ModelAddress":
        """Opens the model, so that a bad one is refused and an index is built before any job."""
        location = Location.of(path)
        model = language_model(location, **keywords)
        with _opening:
            _keep_open(model)
        return cls(location, keywords, model.fingerprint())

    def open(self) -> LanguageModel:
        """Once in each process: its threads share the model."""
        with _opening:
            if self.fingerprint not in _opened:
                model = language_model(self.location, **self.keywords)
                if model.fingerprint() != self.fingerprint:
                    raise TransientError(
                        f"the worker on {socket.gethostname()} finds another model at "
                        f"{self.location} than the driver did; run again"
                    )
                _keep_open(model)
            return _opened[self.fingerprint]

    def close(self) -> None:
        with _opening:
            _opened.pop(self.fingerprint, None)

    def locations(self) -> list[Location]:
        """All that a worker must be able to read."""
        named = [*self.keywords.get("mix", ()), *self.keywords.get("tune", ())]
        if _is_a_path(tokenizer := self.keywords.get("tokenizer")):
            named.append(tokenizer)
        return [self.location, *map(Location.of, named)]


def open_models(path: PathLike, settings: ScoreSettings) -> list[ModelAddress]:
    """The model, and then that of `--against` if there is one.

    The second takes none of the settings, and scores the first's tokens. Unless it is told how to
    cut text, an ARPA file before a dataset does it as that dataset does.
    """
    keywords = _language_keywords(settings)
    if not settings.against:
        return [ModelAddress.of(path, keywords)]
    general = Location.of(settings.against)
    are_files = all(Location.of(part).is_file() for part in (path, *settings.mix))
    if are_files and not general.is_file() and not keywords.keys() & ARPA_TOKENIZING:
        keywords["tokenizer"] = os.fspath(open_folders(general)[0])
    models = [ModelAddress.of(path, keywords), ModelAddress.of(general, {})]
    _require_comparable(*models)
    return models


def _language_keywords(settings: ScoreSettings) -> dict[str, Any]:
    """With whole paths, since a worker has a folder of its own."""
    names = set(LanguageSettings.model_fields)
    if not settings.tune:
        names -= ReadSettings.model_fields.keys()
    keywords = settings.model_dump(include=names, exclude_defaults=True)
    for name in keywords.keys() & {"mix", "tune"}:
        keywords[name] = [os.fspath(Location.of(path)) for path in keywords[name]]
    if _is_a_path(settings.tokenizer) and (file := Location.of(keywords["tokenizer"])).exists():
        keywords["tokenizer"] = os.fspath(file)
    return keywords


def _is_a_path(tokenizer: Any) -> bool:
    return tokenizer is not None and tokenizer not in BUILT_IN


def _require_comparable(first: ModelAddress, general: ModelAddress) -> None:
    if first.fingerprint == general.fingerprint:
        raise SettingsError("--against names the first model again; it takes one of general text")
    ours, theirs = first.open().tokenizer, general.open()
    if isinstance(theirs, NgramModel) and general.location.is_file():
        require_fit(theirs.index, ours, general.location)
        return
    flag = differing_flag(ours, theirs.tokenizer)
    if ours.spec.split_sentences != theirs.tokenizer.spec.split_sentences:
        flag = "--split-sentences"
    if flag:
        raise SettingsError(
            f"{first.location} and {general.location} cut text differently, so their scores "
            f"cannot be compared; they differ in {flag}"
        )


def _keep_open(model: LanguageModel) -> None:
    _opened[model.fingerprint()] = model
    if len(_opened) > _MOST_KEPT_OPEN:
        del _opened[next(iter(_opened))]
