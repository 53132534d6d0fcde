"""The settings of the commands that ask a language model. No manifest stores them."""

import os
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from gramloom.schemas.errors import SettingsError
from gramloom.schemas.settings.base import Settings, listed
from gramloom.schemas.settings.reading import ReadSettings
from gramloom.schemas.settings.tokenizing import TokenizerChoice

_ROUNDING = 0.0101  # Shares that are typed to two decimals, such as three of 0.33, count as whole.


def _paths(value: object) -> object:
    """One path is as good as a list of them."""
    if value is None:
        return []
    paths = value if isinstance(value, list | tuple) else [value]
    return [os.fspath(path) if isinstance(path, os.PathLike) else path for path in paths]


FilePaths = Annotated[tuple[str, ...], BeforeValidator(_paths)]


class ModelSettings(ReadSettings):
    """How texts are cut for ARPA files, how models are mixed, and how the text to tune on is read."""

    tokenizer: TokenizerChoice | None = Field(
        None,
        description="How texts are cut for an ARPA file: anything that `prepare --tokenizer` takes, "
        "or a dataset, for its tokenizer. Default: `ascii`, as KenLM does.",
    )
    keep_case: bool = Field(False, description="For an ARPA file: `--tokenizer` keeps capitals.")
    split_sentences: bool = Field(
        False, description="For an ARPA file: cut each record into sentences."
    )
    mix_weight: Annotated[
        tuple[Annotated[float, Field(ge=0, le=1)], ...], BeforeValidator(listed)
    ] = Field(
        (),
        description="Each model's share of the mix, in order: `0.5,0.3`. The last may be left out. "
        "Default: equal shares.",
    )

    def weights(self, models: int) -> list[float]:
        """A share for each of this many models."""
        given, total = list(self.mix_weight), sum(self.mix_weight)
        if not given:
            return [1 / models] * models
        if len(given) not in (models - 1, models):
            raise SettingsError(
                f"--mix-weight takes a share for each of the {models} models, or for all but the last"
            )
        if len(given) < models:
            given.append(max(1 - total, 0))
        if abs(sum(given) - 1) > _ROUNDING:
            raise SettingsError(f"the shares in --mix-weight add up to {total:g}, not to 1")
        return [weight / sum(given) for weight in given]


class MixSettings(ModelSettings):
    """How models are merged into one ARPA file."""

    tune: FilePaths = Field(
        (),
        description="Unseen text on which to choose the shares: a file, a folder or a glob. "
        "Repeat it for several.",
    )
    overwrite: bool = Field(False, description="Replace the file if it exists.")

    @model_validator(mode="after")
    def _shares_have_one_source(self) -> Self:
        if self.tune and self.mix_weight:
            raise ValueError("--tune chooses the shares, so it cannot go with --mix-weight")
        return self


class LanguageSettings(ModelSettings):
    """Which language model to ask, and how the files to tune it on are read."""

    smoothing: Literal["mle", "laplace", "add-k", "kneser-ney", "modified-kneser-ney"] = Field(
        "modified-kneser-ney", description="How counts become probabilities."
    )
    order: int | None = Field(
        None, ge=1, description="Longest n-gram to use. Default: as prepared."
    )
    k: float = Field(0.01, gt=0, le=1e6, description="What `add-k` adds to each count.")
    discount: float = Field(0.75, gt=0, le=1, description="The one discount of `kneser-ney`.")
    mix: FilePaths = Field(
        (),
        description="Another model to mix with the first: a dataset, an ARPA file or an nnlm. "
        "Repeat it for several.",
    )
    tune: FilePaths = Field(
        (),
        description="Unseen text on which to choose `--mix-weight`, or else `--k`: a file, a folder "
        "or a glob. Repeat it for several.",
    )

    @property
    def needs_counts(self) -> bool:
        """Whether the smoothing is another than that whose probabilities a model stores."""
        return self.smoothing != "modified-kneser-ney"

    @model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        needs = {
            "k": ("--smoothing add-k", self.smoothing == "add-k"),
            "discount": ("--smoothing kneser-ney", self.smoothing == "kneser-ney"),
            "mix_weight": ("--mix", self.mix),
            "tune": ("--mix or --smoothing add-k", self.mix or self.smoothing == "add-k"),
        }
        for name in needs.keys() & self.model_dump(exclude_defaults=True).keys():
            if not needs[name][1]:
                raise ValueError(f"--{name.replace('_', '-')} needs {needs[name][0]}")
        return self


class GenerateSettings(Settings):
    """How sentences are sampled."""

    count: int = Field(1, ge=1, le=10**7, description="How many sentences.")
    max_tokens: int | None = Field(
        None, ge=1, description="The longest that one may grow. Default: 100, or 500 characters."
    )
    temperature: float = Field(
        1, ge=0, description="Below 1 favours likely words; 0 always takes the likeliest."
    )
    top_k: int | None = Field(
        None, ge=1, description="Choose among only this many likeliest words."
    )
    seed: int = Field(1, ge=0, description="The same seed gives the same sentences.")
