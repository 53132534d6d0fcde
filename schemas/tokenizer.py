"""A tokenizer as a manifest stores it."""

import base64
import zlib
from collections.abc import Iterator
from typing import Literal, Self, get_args

import xxhash

from gramloom.schemas.errors import InputError
from gramloom.schemas.record import Record, digest

TOKENIZER_RULES = 2
"""Raise it with any change to the tokens of some text, and keep the older rules for their folders."""

BuiltIn = Literal["auto", "whitespace", "lmplz", "ascii", "characters"]
BUILT_IN: tuple[str, ...] = get_args(BuiltIn)


class TokenizerFile(Record):
    """A SentencePiece model or a Hugging Face `tokenizer.json`, whole."""

    library: Literal["sentencepiece", "tokenizers"]
    checksum: str  # Of the content, since two versions of zlib may compress it differently.
    compressed: str  # With zlib, in base64.

    @classmethod
    def of(cls, content: bytes) -> Self:
        is_json = content.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")
        return cls(
            library="tokenizers" if is_json else "sentencepiece",
            checksum=xxhash.xxh3_128_hexdigest(content),
            compressed=base64.b64encode(zlib.compress(content)).decode(),
        )

    def content(self) -> bytes:
        try:
            return zlib.decompress(base64.b64decode(self.compressed))
        except (zlib.error, ValueError):
            raise InputError("the tokenizer that is stored in manifest.json is damaged") from None


class TokenizerSpec(Record):
    """All that is needed to treat a query as the corpus was treated."""

    name: Literal[BuiltIn, "file", "verbatim"]  # The last is for the ids of items.
    rules: int = TOKENIZER_RULES  # Release 0.1 stored none, and its rules are number 1.
    keep_case: bool = False
    user_words: tuple[tuple[str, int | None], ...] = ()  # Each with its jieba frequency, if given.
    first_user_words: str | None = None  # The digest of what rules 1 read from the same file.
    split_sentences: bool = False
    abbreviations: tuple[str, ...] = ()
    file: TokenizerFile | None = None

    def contents(self) -> tuple[object, ...]:
        """What the tokens depend on besides the settings, for a recipe's digest."""
        lists = self.rules, self.user_words, self.abbreviations
        return (*lists, self.file.checksum) if self.file else lists

    def changed_lists(self, wanted: "TokenizerSpec") -> Iterator[str]:
        """Which of the user's files have changed. Newer rules alone make no output stale."""
        wanted_words = wanted.first_user_words if self.rules == 1 else None
        if digest(self.user_words) != (wanted_words or digest(wanted.user_words)):
            yield "user dict"
        if self.abbreviations != wanted.abbreviations:
            yield "abbreviations"
        if self.file and wanted.file and self.file.checksum != wanted.file.checksum:
            yield "tokenizer"

    def for_ready_made_tokens(self) -> Self:
        """For the queries of a corpus that came as lists of tokens, which `auto` did not change."""
        name = "whitespace" if self.name == "auto" else self.name
        return self.model_copy(update={"name": name, "split_sentences": False})
