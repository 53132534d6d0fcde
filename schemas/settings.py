"""Each setting, declared once. Flags, API keywords and manifests all derive from these classes.

A field with `exclude=True` says how the work is run, not what it yields: it stays out of the
manifest, and changing it never makes a finished output stale.
"""

import codecs
import difflib
import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from gramloom.schemas.errors import SettingsError

MAX_ORDER = 6
ANALOGY_WORDS = 30_000
"""By custom, analogies are asked and answered among this many of the commonest words."""

S = TypeVar("S", bound="Settings")


def available_cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Settings(BaseModel):
    """Frozen, self-checking settings."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Checks `values`, raising a `SettingsError` that names the flag at fault."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise cls.explain(error) from None

    @classmethod
    def explain(cls, error: ValidationError) -> SettingsError:
        """The first complaint of a failed validation, in the words of the command line."""
        first = error.errors()[0]
        message = first["msg"].removeprefix("Value error, ")
        if not first["loc"]:
            return SettingsError(message)
        name = str(first["loc"][0])
        if first["type"] == "extra_forbidden":
            close = difflib.get_close_matches(name, cls.model_fields, n=1)
            hint = f"; did you mean {close[0]!r}?" if close else ""
            return SettingsError(f"there is no setting {name!r}{hint}")
        return SettingsError(f"--{name.replace('_', '-')} {first['input']}: {message}")

    def only(self, part: type[S]) -> S:
        """The fields that belong to `part`."""
        return part.parse({name: getattr(self, name) for name in part.model_fields})


class SharedSettings(Settings):
    """What `prepare` and `train` both take."""

    seed: int = Field(1, ge=0, lt=2**63, description="Seed of every random choice.")
    overwrite: bool = Field(
        False,
        exclude=True,
        description="Replace an output that was made from other inputs or settings.",
    )


class PrepareSettings(SharedSettings):
    """How text becomes a dataset."""

    encoding: str = Field("utf-8", description="Character encoding of the input files.")
    max_bad_records: int = Field(
        0, ge=0, description="Unreadable records to set aside before giving up."
    )
    tokenizer: Literal["auto", "whitespace"] = Field(
        "auto",
        description="`auto`: NFKC, lower case, Unicode words, Chinese segmented. "
        "`whitespace`: split on white space and change nothing else.",
    )
    order: int = Field(
        3, ge=1, le=MAX_ORDER, description="Longest n-gram. 1 skips the n-gram work."
    )
    max_vocab: int = Field(
        10_000_000,
        ge=2,
        le=2**27,
        description="Words to keep, commonest first. The rest become the unknown word.",
    )
    min_count: int = Field(5, ge=1, description="Words seen fewer times get no vector.")
    window: int = Field(5, ge=1, le=100, description="Most context words on each side.")
    negatives: int = Field(5, ge=1, le=100, description="Noise words per centre word.")
    noise_exponent: float = Field(
        0.75, ge=-2, le=2, description="Noise words are drawn by count to this power."
    )
    sample: Annotated[float, Field(ge=0, le=1)] | Literal["auto"] = Field(
        "auto",
        description="Subsampling threshold; 0 keeps every token. "
        "`auto` is 1e-4, raised where that would keep under 40% of the tokens.",
    )
    subsample_rule: Literal["paper", "word2vec"] = Field(
        "paper", description="Keep `sqrt(t/f)` of a word, or `sqrt(t/f) + t/f` as gensim does."
    )
    draws: int = Field(
        1,
        ge=0,
        le=100,
        description="Epochs of triples to store. The trainer draws the other epochs itself.",
    )
    split_size: int | None = Field(
        None,
        ge=64,
        le=2**28,
        description="Bytes of text in one work item. Default: 1/32 of the input, 0.5 to 16 MiB.",
    )
    workers: int | None = Field(
        None, ge=1, le=1024, exclude=True, description="Local workers. Default: every core."
    )

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
            return codecs.lookup(name).name
        except LookupError:
            raise ValueError("Python knows no text encoding of that name") from None


class TrainSettings(SharedSettings):
    """How a dataset becomes a model."""

    model: Literal["skipgram", "cbow"] = Field("skipgram", description="The architecture.")
    loss: Literal["negative"] = Field("negative", description="The objective.")
    dim: int = Field(100, ge=1, le=65_536, description="Length of each vector.")
    epochs: int = Field(5, ge=1, le=100_000, description="Passes over the corpus.")
    learning_rate: float = Field(
        0.05, gt=0, description="Rate at the start. It falls linearly towards 0."
    )
    threads: int | None = Field(
        None,
        ge=1,
        le=1024,
        exclude=True,
        description="Training threads; 1 repeats bit for bit. Default: every core.",
    )


class RunSettings(TrainSettings, PrepareSettings):
    """Both stages."""


class ExportSettings(Settings):
    """How a model or a dataset becomes another tool's file."""

    format: Literal["word2vec", "word2vec-binary", "arpa"] = Field(
        description="`arpa` takes a dataset, and the others a model."
    )
    overwrite: bool = Field(False, description="Replace the file if it exists.")
