"""Lists of words, and the one spelling under which the `auto` tokenizer counts each word."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array, contiguous, offsets_of, ranges, to_numpy

# Soft hyphen, word joiner, variation selectors and a stray byte order mark.
_INVISIBLE = r"[\x{AD}\x{2060}\x{FE00}-\x{FE0F}\x{FEFF}]"
_KANJI_VARIANT = r"[\x{E0100}-\x{E01EF}]"
# NFKC takes the Thai and Lao vowel "am" apart, and no keyboard or dictionary writes it so.
_SPLIT_VOWELS = {"\u0e4d\u0e32": "\u0e33", "\u0ecd\u0eb2": "\u0eb3"}


class Words(NamedTuple):
    """The words of text `i` are `flat[offsets[i] : offsets[i + 1]]`."""

    offsets: Array
    flat: pa.Array

    @classmethod
    def of(cls, lists: pa.Array) -> "Words":
        lists = contiguous(lists)
        offsets = to_numpy(lists.offsets)
        return cls(offsets - offsets[0], lists.flatten())

    @classmethod
    def one_each(cls, words: pa.Array) -> "Words":
        return cls(np.arange(len(words) + 1), words)

    def filter(self, keep: Array) -> "Words":
        return Words(offsets_of(keep)[self.offsets], self.flat.filter(keep))

    def take(self, texts: Array) -> "Words":
        lengths = np.diff(self.offsets)[texts]
        return Words(offsets_of(lengths), self.flat.take(ranges(self.offsets[texts], lengths)))

    def split(self, chosen: Array, parts: "Words") -> "Words":
        """Replaces each chosen word by its parts."""
        starts, lengths = np.arange(len(self.flat)), np.ones(len(self.flat), np.int64)
        starts[chosen] = len(self.flat) + parts.offsets[:-1]
        lengths[chosen] = np.diff(parts.offsets)
        flat = pa.concat_arrays([self.flat, parts.flat.cast(self.flat.type)])
        return Words(offsets_of(lengths)[self.offsets], flat.take(ranges(starts, lengths)))

    def cut(self, chosen: Array, cutter: Callable[[pa.Array], "Words"]) -> "Words":
        """Replaces each chosen word by the parts that `cutter` makes of it, if any is chosen."""
        if not chosen.any():
            return self
        if chosen.all():
            parts = cutter(self.flat)
            return Words(parts.offsets[self.offsets], parts.flat)
        return self.split(chosen, cutter(self.flat.filter(chosen)))

    def joined(self, separator: str) -> pa.Array:
        lists = pa.LargeListArray.from_arrays(self.offsets, self.flat)
        return pc.binary_join(lists, pa.scalar(separator, self.flat.type))


class NumberedWords(NamedTuple):
    """The words of text `i` are `distinct[numbers[offsets[i] : offsets[i + 1]]]`. Some may be empty."""

    distinct: pa.Array
    numbers: Array
    offsets: Array

    @classmethod
    def of(cls, words: Words) -> "NumberedWords":
        encoded = words.flat.dictionary_encode()
        return cls(encoded.dictionary, to_numpy(encoded.indices), words.offsets)


def matches(texts: pa.Array, pattern: str) -> Array:
    """Which of the texts have a match of this RE2 pattern."""
    return to_numpy(pc.match_substring_regex(texts, pattern))


def around(pieces: pa.Array, pattern: str) -> tuple[Words, Array]:
    """Each piece cut at both ends of every match, and which of the parts are the matches."""
    # Arrow cannot list the matches of a pattern, so fence them: every second part is one.
    parts = Words.of(pc.split_pattern(pc.replace_substring_regex(pieces, pattern, "\n\\0\n"), "\n"))
    index = np.arange(len(parts.flat)) - np.repeat(parts.offsets[:-1], np.diff(parts.offsets))
    return parts, index % 2 == 1


def rewrite(texts: pa.Array, chosen: Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Applies `change` to the chosen texts alone, so that the others do not pay for it."""
    if not chosen.any():
        return texts
    if chosen.all():
        return change(texts)
    return pc.replace_with_mask(texts, pa.array(chosen), change(texts.filter(chosen)))


def normalize(texts: pa.Array, *, keep_case: bool = False) -> pa.Array:
    """NFKC, lower case, one kind of apostrophe, nothing invisible."""
    texts = beyond_ascii(texts, lambda other: _mend(compose(other)))
    return texts if keep_case else lower(texts)


def fold(words: pa.Array) -> pa.Array:
    """A key that spellings of one word share, whatever their case: `Straße`, `STRASSE`."""
    return pc.replace_substring(pc.replace_substring(normalize(words), "ß", "ss"), "ς", "σ")


def lower(texts: pa.Array) -> pa.Array:
    """One character for each. Arrow does not know that Σ becomes ς at the end of a word."""

    def end_words(greek: pa.Array) -> pa.Array:
        return pc.replace_substring_regex(greek, r"([\pL\pM])Σ($|[^\pL\pM])", r"\1ς\2")

    texts = beyond_ascii(texts, lambda other: rewrite(other, matches(other, "Σ"), end_words))
    return pc.utf8_lower(texts)


def beyond_ascii(texts: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    return rewrite(texts, ~to_numpy(pc.string_is_ascii(texts)), change)


def compose(texts: pa.Array) -> pa.Array:
    texts = pc.replace_substring_regex(texts, _INVISIBLE, "")
    texts = pc.replace_substring(texts, "，", "、")  # NFKC would make it a thousands separator.
    return pc.replace_substring(pc.utf8_normalize(texts, "NFKC"), "’", "'")


def _mend(texts: pa.Array) -> pa.Array:
    for apart, whole in _SPLIT_VOWELS.items():
        texts = pc.replace_substring(texts, apart, whole)
    return pc.replace_substring_regex(texts, _KANJI_VARIANT, "")
