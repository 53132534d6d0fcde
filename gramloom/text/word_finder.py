"""What the `auto` tokenizer takes for a word."""

import string
from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import to_numpy
from gramloom.schemas.tables import RESERVED
from gramloom.schemas.tokenizer import TokenizerSpec
from gramloom.text.segmentation import Jieba, Segmenter
from gramloom.text.words import Words, around, matches, normalize, rewrite

if TYPE_CHECKING:
    from gramloom.text.terms import Terms

_CJK = r"\p{Han}\p{Hiragana}\p{Katakana}ー〆"
_SOUTH_EAST_ASIAN = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# RE2 has no class subtraction: [^\P{L}\p{Han}] is "a letter, but not a Chinese one".
LETTER = rf"(?:[^\P{{L}}{_CJK}{_SOUTH_EAST_ASIAN}]|[^\P{{N}}\p{{Han}}])"
"""A letter or digit of the scripts that have spaces between words."""

_NOT_SOUTH_EAST_ASIAN = r"\x00-\x{DFF}\x{F00}-\x{FFF}\x{10A0}-\x{177F}\x{1800}-\x{10FFFF}"
_SOUTH_EAST_ASIAN_LETTER = rf"[^\P{{L}}{_NOT_SOUTH_EAST_ASIAN}]"
_UNSPACED = (
    rf"[{_CJK}][{_CJK}\x{{3099}}\x{{309A}}]*"  # With the voicing marks that NFKC cannot compose.
    rf"|{_SOUTH_EAST_ASIAN_LETTER}(?:{_SOUTH_EAST_ASIAN_LETTER}|\p{{M}})*"
)

_DIGIT_GROUPS = r"[$€£¥₹]?[0-9]+(?:[.,][0-9]+)+"
# 101,205,307 may as well be three ids, so commas stay only in a sum of money, or before 000 or cents.
_THOUSANDS = r"[1-9][0-9]{0,2}(?:,[0-9]{3})*"
_AMOUNT = rf"^(?:[$€£¥₹]{_THOUSANDS}|[$€£¥₹]?{_THOUSANDS}(?:,000|\.[0-9]+))$"


def word_pattern(letter: str) -> str:
    """A number, or a word of letters and their marks."""
    rest = rf"(?:{letter}|\p{{M}})*"
    joiner = r"(?:['\x{200C}\x{200D}]|_+)"  # don't, Persian and Indic joiners, snake_case
    number = rf"[0-9]+(?:\.[0-9]+|,[0-9]{{3}})+{rest}"  # 3.14, 1,000
    return rf"{number}|{letter}{rest}(?:{joiner}{letter}{rest})*"


# Arrow compiles a pattern at every call, and one with all of Unicode's letters takes 15 ms.
_ASCII_WORD = word_pattern("[A-Za-z0-9]")


class WordFinder:
    """Finds the words in pieces of text, which are what lies between spaces."""

    word = f"{_UNSPACED}|{word_pattern(LETTER)}"
    needs_segmenting = rf"^(?:[{_CJK}]|{_SOUTH_EAST_ASIAN_LETTER})."
    term_letter = rf"{LETTER}|[^\P{{M}}{_SOUTH_EAST_ASIAN}]"

    def __init__(self, spec: TokenizerSpec) -> None:
        self._keep_case = spec.keep_case
        words = pa.array([word for word, _ in spec.user_words], pa.string())
        is_chinese = matches(words, r"^\p{Han}+$")
        chinese = [entry for entry, han in zip(spec.user_words, is_chinese, strict=True) if han]
        self._segmenter = self.segmenter(chinese)
        # The segmenter sees only runs of one script, so the others (C++, T恤) are set apart before.
        self._others: list[str] = words.filter(~is_chinese).to_pylist()
        self.has_spaced_terms = any(" " in term for term in self._others)

    def segmenter(self, user_words: Sequence[tuple[str, int | None]]) -> Segmenter | Jieba:
        return Segmenter(user_words)

    def normalize(self, texts: pa.Array) -> pa.Array:
        return normalize(texts, keep_case=self._keep_case)

    def part_ids(self, pieces: pa.Array) -> pa.Array:
        """Puts a space for each comma between digits, unless it is plainly a thousands separator."""

        def part(listed: pa.Array) -> pa.Array:
            parts, is_digits = around(listed, _DIGIT_GROUPS)
            is_ids = is_digits & ~matches(parts.flat, _AMOUNT)
            flat = rewrite(parts.flat, is_ids, lambda ids: pc.replace_substring(ids, ",", " "))
            return Words(parts.offsets, flat).joined("")

        return rewrite(pieces, matches(pieces, "[0-9],[0-9]"), part)

    def gather_terms(self, pieces: Words) -> Words:
        """Makes one piece of each term that has spaces. `pieces` are normalised, and by text."""
        parts, is_term = self._terms.around(pieces.joined(" "))
        return parts.cut(~is_term, lambda rest: Words.of(pc.ascii_split_whitespace(rest)))

    def find(self, pieces: pa.Array) -> Words:
        """`pieces` are normalised. Some of the words may be blank."""
        words, is_term = Words.one_each(pieces), np.zeros(len(pieces), bool)
        if self._others:
            words, is_term = self._terms.around(pieces)
            flat = rewrite(words.flat, is_term, lambda terms: pc.replace_substring(terms, " ", "_"))
            words = Words(words.offsets, flat)
        is_reserved = to_numpy(pc.is_in(words.flat, pa.array(RESERVED)))
        is_plain = to_numpy(pc.ascii_is_alnum(words.flat))
        return words.cut(~(is_term | is_reserved | is_plain), self._find_in_punctuated)

    def _find_in_punctuated(self, pieces: pa.Array) -> Words:
        """Most are one word between punctuation marks, which is found far sooner than by pattern."""
        trimmed = pc.ascii_trim(pieces, string.punctuation)
        is_plain = pc.ascii_is_alnum(trimmed)
        words = Words.one_each(pc.if_else(is_plain, trimmed, pieces))
        is_ascii = to_numpy(pc.string_is_ascii(pieces))
        words = words.cut(is_ascii & ~to_numpy(is_plain), partial(self._find_all, _ASCII_WORD))
        return words.cut(np.repeat(~is_ascii, np.diff(words.offsets)), self._find_beyond_ascii)

    def _find_beyond_ascii(self, pieces: pa.Array) -> Words:
        """Most Chinese clauses are one run of characters, and need no pattern either."""
        words = Words.of(pc.split_pattern(pc.replace_substring(pieces, "。", "、"), "、"))
        words = words.cut(~matches(words.flat, r"^\p{Han}*$"), partial(self._find_all, self.word))
        return words.cut(matches(words.flat, self.needs_segmenting), self._segmenter.cut)

    def _find_all(self, pattern: str, pieces: pa.Array) -> Words:
        parts, is_word = around(self.part_ids(pieces), pattern)
        return parts.filter(is_word)

    @cached_property
    def _terms(self) -> "Terms":
        from gramloom.text.terms import Terms  # It needs Numba.

        return Terms(self._others, self.term_letter)
