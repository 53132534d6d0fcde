"""How records become tokens."""

import os
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, field_serializer, model_validator

from gramloom.schemas.settings.base import FilePath
from gramloom.schemas.settings.reading import CorpusSettings
from gramloom.schemas.tokenizer import BUILT_IN, BuiltIn

MAX_ORDER = 20


def _name_or_path(given: object) -> object:
    """A path object is a file even if it is called `auto`."""
    if not isinstance(given, os.PathLike):
        return given
    path = os.fspath(given)
    return f"./{path}" if path in BUILT_IN else path


TokenizerChoice = Annotated[
    BuiltIn | Annotated[str, Field(min_length=1)], BeforeValidator(_name_or_path)
]
"""The name of a tokenizer of ours, or the path of a tokenizer file."""


class TokenizeSettings(CorpusSettings):
    """How records become tokens."""

    tokenizer: TokenizerChoice = Field(
        "auto",
        description="`auto`: NFKC, lower case, Unicode words; Chinese, Japanese and Thai segmented. "
        "`whitespace`: split on white space and change nothing else. `lmplz`, `ascii`: split as "
        "KenLM does to count, and to score. `characters`. Or a file: a SentencePiece model or a "
        "Hugging Face `tokenizer.json`.",
    )
    keep_case: bool = Field(False, description="Keep capitals: `Essen` and `essen` are two words.")
    user_dict: FilePath = Field(
        None,
        exclude=True,
        description="A file of terms that `auto` must keep whole, one on a line, as for jieba.",
    )
    split_sentences: bool = Field(
        False, description="Cut each record into sentences, which no n-gram or window crosses."
    )
    abbreviations: FilePath = Field(
        None,
        exclude=True,
        description="A file of more abbreviations that end no sentence, one on a line.",
    )

    @property
    def tokenizer_file(self) -> str | None:
        return None if self.tokenizer in BUILT_IN else self.tokenizer

    @property
    def has_subword_units(self) -> bool:
        return self.tokenizer == "characters" or self.tokenizer_file is not None

    @property
    def bytes_per_token(self) -> int:
        """Roughly, by which work is divided."""
        return 1 if self.tokenizer == "characters" else 4 if self.tokenizer_file else 5

    @field_serializer("tokenizer")
    def _without_its_path(self, tokenizer: str) -> str:
        """A manifest stores a file's content, so the same file in another folder changes nothing."""
        return "file" if self.tokenizer_file else tokenizer

    @model_validator(mode="after")
    def _each_list_has_a_use(self) -> Self:
        if self.user_dict and self.tokenizer != "auto":
            raise ValueError("--user-dict needs --tokenizer auto")
        if self.abbreviations and not self.split_sentences:
            raise ValueError("--abbreviations needs --split-sentences")
        return self
