"""How records become tokens."""

from typing import Literal, Self

from pydantic import (
    Field,
    model_validator,
)

from gramloom.schemas.settings.base import FilePath
from gramloom.schemas.settings.reading import CorpusSettings

MAX_ORDER = 6


class TokenizeSettings(CorpusSettings):
    """How records become tokens."""

    tokenizer: Literal["auto", "whitespace"] = Field(
        "auto",
        description="`auto`: NFKC, lower case, Unicode words; Chinese, Japanese and Thai segmented. "
        "`whitespace`: split on white space and change nothing else.",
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

    @model_validator(mode="after")
    def _each_list_has_a_use(self) -> Self:
        if self.user_dict and self.tokenizer != "auto":
            raise ValueError("--user-dict needs --tokenizer auto")
        if self.abbreviations and not self.split_sentences:
            raise ValueError("--abbreviations needs --split-sentences")
        return self
