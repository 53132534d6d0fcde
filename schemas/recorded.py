"""Settings as a manifest records them: plain data, whose meaning no later release can change.

The classes in `settings/` gain fields and change defaults. Whatever a stored folder depends on
is therefore written down here, apart from them.
"""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, TypeVar

from gramloom.schemas.settings import Settings

S = TypeVar("S", bound=Settings)

FIRST_DEFAULTS: Mapping[str, Any] = {
    "seed": 1,
    "format": "auto",
    "text_field": None,
    "id_field": None,
    "encoding": "utf-8",
    "max_bad_records": 0,
    "tokenizer": "auto",
    "split_sentences": False,
    "phrases": 0,
    "phrase_score": "mikolov",
    "phrase_threshold": None,
    "order": 3,
    "prune": [],
    "max_vocab": 10_000_000,
    "min_count": 5,
    "window": 5,
    "negatives": 5,
    "noise_exponent": 0.75,
    "sample": "auto",
    "subsample_rule": "paper",
    "draws": 1,
    "split_size": None,
    "model": "skipgram",
    "dim": 100,
    "epochs": 5,
    "history": 4,
    "hidden": 200,
}
"""The fixed defaults of release 0.1. Never edit them: fingerprints leave out exactly these values."""

ADDED: Mapping[str, Any] = {
    "subwords": None,
    "item_label": None,
    "item_features": [],
    "keep_case": False,
    "lists": "auto",
    "csv_escape": "quote",
    "group_field": None,
    "item_field": None,
    "time_field": None,
    "time_unit": "auto",
    "session_gap": None,
    "baskets": False,
}
"""Each setting added since 0.1, with the JSON value under which gramloom works as it did without it.

That value is never stored, so adding a setting changes no older folder, fingerprint or checkpoint.
"""


class Recorded(NamedTuple):
    """Settings as JSON values, and the names of those that the user gave."""

    values: Mapping[str, Any]
    given: Collection[str]

    @classmethod
    def of(cls, settings: Settings) -> "Recorded":
        dumped = settings.model_dump(mode="json")
        values = {k: value for k, value in dumped.items() if k not in ADDED or ADDED[k] != value}
        return cls(values, sorted(settings.model_fields_set & dumped.keys()))

    @classmethod
    def of_first_release(cls, values: Mapping[str, Any]) -> "Recorded":
        """Release 0.1 did not record what was given: that is taken to be what was not its default."""
        defaults = first_defaults(values)
        return cls(values, [name for name in values if values[name] != defaults.get(name)])

    def as_settings(self, type_: type[S]) -> S:
        """A view for this release's code. It lacks the settings that this release does not know."""
        values = {**ADDED, **self.values}
        return type_.model_validate({k: values[k] for k in type_.model_fields if k in values})

    def value(self, name: str) -> Any:
        return self.values.get(name, ADDED.get(name))

    def conflicts(self, wanted: "Recorded") -> list[str]:
        """The settings that differ. One that neither command gave does not: only its default moved."""
        given = sorted({*self.given, *wanted.given})
        return [name for name in given if self.value(name) != wanted.value(name)]


def first_defaults(values: Mapping[str, Any]) -> dict[str, Any]:
    """All of release 0.1's defaults, with the two that depended on other `values`."""
    model = values.get("model", "skipgram")
    if model == "nnlm":
        return {**FIRST_DEFAULTS, "loss": "softmax", "learning_rate": 0.003}
    rate = 0.05 if values.get("loss", "negative") == "negative" else 0.025
    if model == "cbow":
        rate *= 2
    return {**FIRST_DEFAULTS, "loss": "negative", "learning_rate": rate}


def distinctive(values: Mapping[str, Any]) -> dict[str, Any]:
    """The part of recorded settings that goes into a fingerprint."""
    return {k: v for k, v in values.items() if k not in FIRST_DEFAULTS or FIRST_DEFAULTS[k] != v}
