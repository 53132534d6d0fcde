"""A tokenizer as a manifest stores it."""

from collections.abc import Iterator
from typing import Literal

from gramloom.schemas.record import Record, digest

TOKENIZER_RULES = 2
"""Raise it with any change to the tokens of some text, and keep the older rules for their folders."""


class TokenizerSpec(Record):
    """All that is needed to treat a query as the corpus was treated."""

    name: Literal["auto", "whitespace"]
    rules: int = TOKENIZER_RULES  # Release 0.1 stored none, and its rules are number 1.
    keep_case: bool = False
    user_words: tuple[tuple[str, int | None], ...] = ()  # Each with its jieba frequency, if given.
    first_user_words: str | None = None  # The digest of what rules 1 read from the same file.
    split_sentences: bool = False
    abbreviations: tuple[str, ...] = ()

    def changed_lists(self, wanted: "TokenizerSpec") -> Iterator[str]:
        """Which of the user's files have changed. Newer rules alone make no output stale."""
        wanted_words = wanted.first_user_words if self.rules == 1 else None
        if digest(self.user_words) != (wanted_words or digest(wanted.user_words)):
            yield "user dict"
        if self.abbreviations != wanted.abbreviations:
            yield "abbreviations"
