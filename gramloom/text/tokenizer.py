"""Texts in, dictionary-encoded tokens out: sentences first, then units, then phrases."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import pyarrow as pa

from gramloom.arrays import Array
from gramloom.schemas.errors import InputError
from gramloom.schemas.manifest import Manifest
from gramloom.schemas.record import digest
from gramloom.schemas.settings import TokenizeSettings
from gramloom.schemas.tables import PHRASES
from gramloom.schemas.tokenizer import TOKENIZER_RULES, TokenizerSpec
from gramloom.storage.folders import Folder
from gramloom.storage.locations import PathLike
from gramloom.text import first_rules
from gramloom.text.sentences import split_sentences
from gramloom.text.tokenizer_files import pieces_of
from gramloom.text.tokens import Tokens
from gramloom.text.units import AsciiWords, FoundWords, LmplzWords, Units, Verbatim
from gramloom.text.user_dictionary import tokenizer_spec
from gramloom.text.word_finder import WordFinder
from gramloom.text.words import Words


class Tokenizer:
    """`phrases` holds the rows of the `phrases` table for each pass."""

    def __init__(self, spec: TokenizerSpec, phrases: Sequence[pa.Table] = ()) -> None:
        self.spec, self.phrases = spec, phrases

    @classmethod
    def of(cls, folder: Folder[Manifest]) -> "Tokenizer":
        """The tokenizer that the folder's corpus went through."""
        if folder.manifest.tokenizer.rules > TOKENIZER_RULES:
            raise InputError(
                f"{folder.location} was tokenized by a later release; upgrade gramloom"
            )
        return cls(folder.manifest.tokenizer, list(folder.stream(PHRASES, ["left", "right"])))

    @classmethod
    def named(cls, choice: PathLike) -> "Tokenizer":
        """The tokenizer that `--tokenizer` would give: a name, or the path of a file."""
        return cls(tokenizer_spec(TokenizeSettings.parse({"tokenizer": choice})))

    @property
    def breaks(self) -> bytes:
        """A pattern for the bytes after which a text can be cut without changing its tokens."""
        units = _units(self.spec)
        return (
            units.breaks_inside_a_sentence if self.spec.split_sentences else units.breaks
        ).encode()

    @property
    def plain_split(self) -> tuple[str, int | None] | None:
        """The separators and the longest token in bytes, if `encode` only splits strings at some
        characters and drops `<s>`, `</s>` and longer tokens."""
        units = _units(self.spec)
        if self.phrases or self.spec.split_sentences or not units.separators:
            return None
        return units.separators, units.longest_token

    def fingerprint(self) -> str:
        return digest([self.spec.model_dump(), [rows.to_pydict() for rows in self.phrases]])

    def can_give(self, tokens: pa.Array) -> Array:
        """For each, whether some text has it as a token."""
        return _units(self.spec).can_give(tokens)

    def spellings(self, word: str) -> Iterator[str]:
        """The ways in which the vocabulary may have a word or a phrase, likeliest first."""
        yield word
        if self.spec.name == "verbatim":
            return
        word = self.normalize(word)
        yield word
        yield "_".join(word.split())
        if self.phrases:
            yield "_".join(Tokenizer(self.spec).tokenize(word))

    def normalize(self, word: str) -> str:
        """The word as the corpus's tokens spell it, but not cut."""
        words = pa.array([word.encode(errors="replace").decode()])
        return str(_units(self.spec).normalize(words)[0].as_py())

    def tokenize(self, text: str) -> list[str]:
        tokens = self.encode(pa.array([text]))
        return tokens.between(0, len(tokens.ids))

    def detokenize(self, tokens: Sequence[str], prompt: str = "") -> str:
        """Plain text: `prompt`, and then the tokens that follow it."""
        return _units(self.spec).decode(tokens, prompt)

    def encode(self, texts: pa.Array, *, unfinished: bool = False) -> Tokens:
        """`texts` are strings, or lists of ready-made tokens. Prompts are `unfinished`: among
        characters, the space at the end of one is a token."""
        units = _units(self.spec)
        if pa.types.is_list(texts.type):
            tokens = units.encode_lists(Words.of(texts))
        elif self.spec.split_sentences:
            sentences = self._sentences(texts)
            tokens = units.encode_sentences(sentences.flat)
            tokens = replace(tokens, offsets=tokens.offsets[sentences.offsets])
        else:
            tokens = units.encode(texts)
        if unfinished and not pa.types.is_list(texts.type):
            tokens = units.with_last_spaces(tokens, texts)
        for phrases in self.phrases:
            from gramloom.text.phrases import join_phrases  # Only this needs Numba.

            tokens = join_phrases(tokens, phrases)
        return tokens

    def _sentences(self, texts: pa.Array) -> Words:
        if self.spec.rules == 1:
            return first_rules.split_sentences(texts)
        return split_sentences(texts, self.spec)


@lru_cache(maxsize=4)
def _units(spec: TokenizerSpec) -> Units:
    """Kept, since giving jieba a user dictionary takes far longer than a query."""
    if spec.file:
        return pieces_of(spec.file)
    if spec.name == "auto":
        return FoundWords(
            first_rules.FirstWordFinder(spec) if spec.rules == 1 else WordFinder(spec)
        )
    if spec.name == "characters":
        from gramloom.text.character_units import CharacterUnits  # It needs Numba.

        return CharacterUnits()
    kinds = {"whitespace": Units, "ascii": AsciiWords, "lmplz": LmplzWords, "verbatim": Verbatim}
    return kinds[spec.name]()
