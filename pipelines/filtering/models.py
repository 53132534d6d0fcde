"""Getting the driver's language models to the workers, which open them by their addresses."""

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
from gramloom.storage.locations import Location, PathLike

_MOST_KEPT_OPEN = 4
_ONLY_FOR_THE_FIRST = {"mix", "mix_weight"}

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
        named = [path for name in ("mix", "tune") for path in _listed(self.keywords.get(name))]
        return [self.location, *map(Location.of, named)]


def open_models(path: PathLike, settings: ScoreSettings) -> list[ModelAddress]:
    """The model, and then that of `--against` if there is one."""
    keywords = _language_keywords(settings)
    models = [ModelAddress.of(path, keywords)]
    if settings.against:
        unused = _ONLY_FOR_THE_FIRST
        if settings.smoothing != "add-k":  # Then `--tune` was for the mix.
            unused = {*unused, "tune", *ReadSettings.model_fields}
        shared = {name: keywords[name] for name in keywords.keys() - unused}
        models.append(ModelAddress.of(settings.against, shared))
        _require_comparable(*models)
    return models


def _language_keywords(settings: ScoreSettings) -> dict[str, Any]:
    """With whole paths, since a worker has a folder of its own."""
    names = settings.model_fields_set & LanguageSettings.model_fields.keys()
    if not settings.tune:
        names -= ReadSettings.model_fields.keys()
    keywords = {name: getattr(settings, name) for name in names}
    for name in keywords.keys() & {"mix", "tune"}:
        whole = [Location.of(path).__fspath__() for path in _listed(keywords[name])]
        keywords[name] = whole[0] if isinstance(keywords[name], str) else whole or keywords[name]
    return keywords


def _listed(paths: Any) -> list[str]:
    return [paths] if isinstance(paths, str) else list(paths or ())


def _require_comparable(first: ModelAddress, general: ModelAddress) -> None:
    """A tokenizer that drops punctuation or case has less to predict than one that keeps them."""
    if first.fingerprint == general.fingerprint:
        raise SettingsError("--against names the first model again; it takes one of general text")
    ours, theirs = first.open().tokenizer.spec, general.open().tokenizer.spec
    for setting, flag in (
        ("name", "--tokenizer"),
        ("keep_case", "--keep-case"),
        ("split_sentences", "--split-sentences"),
    ):
        if getattr(ours, setting) != getattr(theirs, setting):
            raise SettingsError(
                f"{first.location} and {general.location} cut text differently, so their scores "
                f"cannot be compared; make both with the same {flag}"
            )


def _keep_open(model: LanguageModel) -> None:
    _opened[model.fingerprint()] = model
    if len(_opened) > _MOST_KEPT_OPEN:
        del _opened[next(iter(_opened))]
