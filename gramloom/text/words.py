"""What the `auto` tokenizer takes for a word."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array, contiguous, offsets_of, ranges, to_numpy

# RE2 has no class subtraction: [^\P{L}\p{Han}] is "a letter, but not a Chinese one".
_FIRST = r"(?:[^\P{L}\p{Han}]|[^\P{N}\p{Han}])"
_REST = rf"(?:{_FIRST}|\p{{M}})*"
_JOINER = r"(?:['\x{200C}\x{200D}]|_+)"  # don't, Persian and Indic joiners, snake_case
_NUMBER = rf"[0-9]+(?:\.[0-9]+|,[0-9]{{3}})+{_REST}"  # 3.14, 1,000
_WORD = rf"\p{{Han}}+|{_NUMBER}|{_FIRST}{_REST}(?:{_JOINER}{_FIRST}{_REST})*"
# Soft hyphen, word joiner, variation selectors and a stray byte order mark.
_INVISIBLE = r"[\x{AD}\x{2060}\x{FE00}-\x{FE0F}\x{FEFF}]"


class Words(NamedTuple):
    """The words of text `i` are `flat[offsets[i] : offsets[i + 1]]`."""

    offsets: Array
    flat: pa.Array

    @classmethod
    def of(cls, lists: pa.Array) -> "Words":
        lists = contiguous(lists)
        offsets = to_numpy(lists.offsets)
        return cls(offsets - offsets[0], lists.flatten())

    def filter(self, keep: Array) -> "Words":
        return Words(offsets_of(keep)[self.offsets], self.flat.filter(keep))

    def split(self, chosen: Array, parts: "Words") -> "Words":
        """Replaces each chosen word by its parts."""
        starts, lengths = np.arange(len(self.flat)), np.ones(len(self.flat), np.int64)
        starts[chosen] = len(self.flat) + parts.offsets[:-1]
        lengths[chosen] = np.diff(parts.offsets)
        flat = pa.concat_arrays([self.flat, parts.flat.cast(self.flat.type)])
        return Words(offsets_of(lengths)[self.offsets], flat.take(ranges(starts, lengths)))


def normalize(texts: pa.Array) -> pa.Array:
    """NFKC, lower case, one kind of apostrophe, nothing invisible."""
    other = pc.invert(pc.string_is_ascii(texts))
    visible = pc.replace_substring_regex(texts.filter(other), _INVISIBLE, "")
    composed = pc.replace_substring(pc.utf8_normalize(visible, "NFKC"), "’", "'")
    return pc.utf8_lower(pc.replace_with_mask(texts, other, composed))


def find_words(texts: pa.Array) -> Words:
    """The words in normalised texts that hold no line break."""
    whole = Words(np.arange(len(texts) + 1), texts)
    mixed = ~to_numpy(pc.ascii_is_alnum(texts))
    if not mixed.any():
        return whole
    # Arrow cannot list the matches of a pattern, so fence them: every second part is a match.
    fenced = pc.replace_substring_regex(texts.filter(mixed), _WORD, "\n\\0\n")
    parts = Words.of(pc.split_pattern(fenced, "\n"))
    place = np.arange(len(parts.flat)) - np.repeat(parts.offsets[:-1], np.diff(parts.offsets))
    return whole.split(mixed, _segment_chinese(parts.filter(place % 2 == 1)))


def _segment_chinese(words: Words) -> Words:
    chinese = to_numpy(pc.match_substring_regex(words.flat, r"^\p{Han}{2}"))
    if not chinese.any():
        return words
    import rjieba  # Loading its dictionary takes 0.1 s, which other languages need not pay.

    runs = words.flat.filter(chinese)
    text = pc.binary_join(pa.ListArray.from_arrays([0, len(runs)], runs), "\n")[0].as_py()
    parts = pa.array(rjieba.cut(text + "\n"), pa.string())
    fence = to_numpy(pc.equal(parts, "\n"))
    offsets = np.append(0, np.flatnonzero(fence) + 1)
    return words.split(chinese, Words(offsets, parts).filter(~fence))
