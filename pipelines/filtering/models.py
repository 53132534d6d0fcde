"""Getting the driver's language models to the workers, which open them by their addresses."""

import os
import socket
import threading
from dataclasses import dataclass, field
from typing import Any

from gramloom.language.model import LanguageModel
from gramloom.language.opening import language_model
from gramloom.schemas.errors import SettingsError, TransientError
from gramloom.schemas.settings import ReadSettings
from gramloom.schemas.settings.filtering import ScoreSettings
from gramloom.schemas.settings.language import LanguageSettings
from gramloom.schemas.tokenizer import BUILT_IN, TokenizerSpec
from gramloom.storage.folders import open_folders
from gramloom.storage.locations import Location, PathLike

_MOST_KEPT_OPEN = 4
_TOKENIZING = {"tokenizer", "keep_case", "split_sentences"}
_AT_WHITE_SPACE = ("whitespace", "ascii", "lmplz")  # They differ only on rare kinds of space.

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

    Of the settings, the second takes only those for cutting text, and only if it is an ARPA file.
    Without those, an ARPA file on either side cuts text as the other side's dataset does.
    """
    keywords = _language_keywords(settings)
    if not settings.against:
        return [ModelAddress.of(path, keywords)]
    general, parts = Location.of(settings.against), [*map(Location.of, [path, *settings.mix])]
    folders = [part for part in parts if not part.is_file()]
    cutting = {name: keywords[name] for name in keywords.keys() & _TOKENIZING}
    if not general.is_file():
        if not (folders or cutting):
            keywords["tokenizer"] = os.fspath(open_folders(general)[0])
        cutting = {}
    elif folders:
        cutting = {"tokenizer": os.fspath(folders[0])}
    models = [ModelAddress.of(path, keywords), ModelAddress.of(general, cutting)]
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
    ours, theirs = (_what_is_predicted(each.open().tokenizer.spec) for each in (first, general))
    for flag in ours:
        if ours[flag] != theirs[flag]:
            raise SettingsError(
                f"{first.location} and {general.location} cut text differently, so their scores "
                f"cannot be compared; make both with the same {flag}"
            )


def _what_is_predicted(spec: TokenizerSpec) -> dict[str, object]:
    """By flag. A tokenizer that drops punctuation or case has less to predict."""
    name = "whitespace" if spec.name in _AT_WHITE_SPACE else spec.name
    return {
        "--tokenizer": (name, spec.file and spec.file.checksum),
        "--keep-case": spec.keep_case or name == "whitespace",
        "--split-sentences": spec.split_sentences,
    }


def _keep_open(model: LanguageModel) -> None:
    _opened[model.fingerprint()] = model
    if len(_opened) > _MOST_KEPT_OPEN:
        del _opened[next(iter(_opened))]
