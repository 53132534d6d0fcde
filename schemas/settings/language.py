"""The settings of the commands that ask a language model. No manifest stores them."""

import os
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from gramloom.schemas.settings.base import FilePath, Settings
from gramloom.schemas.settings.reading import ReadSettings


def _paths(value: object) -> object:
    """One path is as good as a list of them."""
    if value is None:
        return []
    paths = value if isinstance(value, list | tuple) else [value]
    return [os.fspath(path) if isinstance(path, os.PathLike) else path for path in paths]


class LanguageSettings(ReadSettings):
    """Which language model to ask, and how the files to tune it on are read."""

    smoothing: Literal["mle", "laplace", "add-k", "kneser-ney", "modified-kneser-ney"] = Field(
        "modified-kneser-ney", description="How counts become probabilities."
    )
    order: int | None = Field(
        None, ge=1, description="Longest n-gram to use. Default: as prepared."
    )
    k: float = Field(0.01, gt=0, le=1e6, description="What `add-k` adds to each count.")
    discount: float = Field(0.75, gt=0, le=1, description="The one discount of `kneser-ney`.")
    mix: FilePath = Field(None, description="A dataset whose n-gram model is mixed with the nnlm.")
    mix_weight: float = Field(0.5, ge=0, le=1, description="The nnlm's share of the mix.")
    tune: Annotated[tuple[str, ...], BeforeValidator(_paths)] = Field(
        (),
        description="Unseen text on which to choose `--mix-weight`, or else `--k`: a file, a folder "
        "or a glob. Repeat it for several.",
    )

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
    max_tokens: int = Field(100, ge=1, description="The longest that one may grow.")
    temperature: float = Field(
        1, ge=0, description="Below 1 favours likely words; 0 always takes the likeliest."
    )
    top_k: int | None = Field(
        None, ge=1, description="Choose among only this many likeliest words."
    )
    seed: int = Field(1, ge=0, description="The same seed gives the same sentences.")
