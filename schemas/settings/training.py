"""How a dataset becomes a model."""

import re
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    model_validator,
)

from gramloom.schemas.settings.base import FilePath, SharedSettings
from gramloom.schemas.settings.preparing import PrepareSettings


def _length_range(text: str | None) -> str | None:
    """`4` is short for `4-4`."""
    if text is None:
        return None
    found = re.fullmatch(r"([1-9]\d?)(?:-([1-9]\d?))?", text.strip(), re.ASCII)
    if not found or int(found[1]) > int(found[2] or found[1]):
        raise ValueError("write the shortest and the longest length, as in 3-6")
    return f"{found[1]}-{found[2] or found[1]}"


def comma_separated(value: object) -> object:
    """`a,b` is as good as a list. A column's name may have spaces in it."""
    parts = value if isinstance(value, list | tuple) else [value]
    names = (name.strip() for part in parts for name in str(part).split(","))
    return [name for name in dict.fromkeys(names) if name]


class TrainSettings(SharedSettings):
    """How a dataset becomes a model."""

    model: Literal["skipgram", "cbow", "pv-dm", "pv-dbow", "nnlm"] = Field(
        "skipgram",
        description="The architecture. The `pv` models learn document vectors too, "
        "and `nnlm` is a neural language model.",
    )
    loss: Literal["negative", "hierarchical", "softmax"] = Field(
        default_factory=lambda given: "softmax" if given.get("model") == "nnlm" else "negative",
        description="Negative sampling (the default), a Huffman tree, or the exact softmax.",
    )
    dim: int = Field(100, ge=1, le=65_536, description="Length of each vector.")
    epochs: Annotated[int, Field(ge=1, le=100_000)] | Literal["auto"] = Field(
        "auto",
        description="Passes over the corpus. `auto` is 5 for a large corpus, and more for a small one.",
    )
    learning_rate: float = Field(
        default_factory=lambda given: usual_rate(given.get("model"), given.get("loss")),
        gt=0,
        description="Rate at the start; it falls linearly towards 0. The default suits the model.",
    )
    subwords: Annotated[str | None, AfterValidator(_length_range)] = Field(
        None,
        description="Lengths of the character n-grams that make up each word's vector, as in "
        "fastText: `3-6`, or `1-2` for Chinese. Unseen words then have vectors too.",
    )
    items: FilePath = Field(
        None,
        exclude=True,
        description="A table with a row for each item, in any format that has columns. Its ids are "
        "in the column that `--item-field` names, or else in the first.",
    )
    item_label: str | None = Field(
        None, description="The column of `--items` with the name to show beside each id."
    )
    item_features: Annotated[tuple[str, ...], BeforeValidator(comma_separated)] = Field(
        (),
        description="Columns of `--items`, as in `category,brand`, whose values help to make up "
        "each item's vector. Items with no event then have vectors too.",
    )
    history: int = Field(4, ge=1, le=32, description="Words that the `nnlm` looks back at.")
    hidden: int = Field(200, ge=1, le=8192, description="Width of the `nnlm`'s tanh layer.")
    warm_start: FilePath = Field(
        None,
        exclude=True,
        description="A model, or a word2vec, GloVe or fastText file, to start from and to keep "
        "the vectors aligned with.",
    )
    device: Literal["auto", "cpu", "cuda"] = Field(
        "auto", exclude=True, description="`auto` takes a GPU where there is one."
    )
    threads: int | None = Field(
        None,
        ge=1,
        le=1024,
        exclude=True,
        description="CPU threads; 1 trains on the CPU and repeats bit for bit. Default: every core.",
    )
    checkpoint_every: float = Field(
        600, ge=0, exclude=True, description="Seconds between checkpoints."
    )

    @property
    def epoch_count(self) -> int:
        """For settings in which the trainer has replaced `auto`."""
        assert self.epochs != "auto"
        return self.epochs

    @property
    def adds_outputs(self) -> bool:
        """Whether a word's vector is its input row plus its output row, which helps only here."""
        return (self.model, self.loss) == ("cbow", "negative") and not self.subwords

    @property
    def subword_lengths(self) -> tuple[int, int] | None:
        if self.subwords is None:
            return None
        shortest, longest = self.subwords.split("-")
        return int(shortest), int(longest)

    @model_validator(mode="after")
    def _the_model_takes_its_settings(self) -> Self:
        if self.subwords and self.model not in ("skipgram", "cbow"):
            raise ValueError("--subwords is for --model skipgram or --model cbow")
        if self.item_features and (self.subwords or self.model not in ("skipgram", "cbow")):
            raise ValueError(
                "--item-features is for --model skipgram or --model cbow, without --subwords"
            )
        if self.model == "nnlm" and (self.loss != "softmax" or self.warm_start):
            raise ValueError("--model nnlm takes only --loss softmax, and no --warm-start")
        return self


def usual_rate(model: str | None, loss: str | None) -> float:
    """The default learning rate. The `nnlm`'s is for Adam, and the others are for plain SGD."""
    if model == "nnlm":
        return 0.003
    return (0.05 if loss == "negative" else 0.025) * (2 if model == "cbow" else 1)


class RunSettings(TrainSettings, PrepareSettings):
    """Both stages."""
