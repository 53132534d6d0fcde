"""Cutting English and Chinese paragraphs into sentences, by rule."""

import pyarrow as pa
import pyarrow.compute as pc

from gramloom.text.words import Words

_CLOSERS = r"""["'’”」』）)\]]*"""
_CHINESE_END = rf"[。！？]+{_CLOSERS}|\p{{Han}}[!?]+{_CLOSERS}"
_SPACED_END = r"\s[.!?]+\s"  # Text that has been tokenized already.
_ENGLISH_END = rf"""([.!?]{_CLOSERS})\s+(["'‘“(\[]*[\p{{Lu}}\p{{Lo}}\p{{N}}])"""
_ABBREVIATION = (
    r"(?:^|[\s(.\x00])(?:[A-HJ-Z]|Mrs?|Ms|Dr|Prof|St|Sr|Jr|Gen|Sen|Rep|Gov|Rev|Mt|No|Fig|Vol|vs|cf|pp?"
    r"|e\.g|i\.e|Jan|Feb|Aug|Sept?|Oct|Nov|Dec)\."
)

INSIDE_A_SENTENCE = {
    "auto": r"[a-z0-9][ \t]+(?=[a-z])|，",
    "whitespace": r"[a-z0-9][ \t]+(?=[a-z])|， ",
}
"""By tokenizer: after this, a giant line can be cut with no change to its tokens or sentences."""


def split_sentences(texts: pa.Array) -> Words:
    """A line end inside a record counts as a space: paragraphs are often wrapped."""
    marked = pc.replace_substring_regex(texts, _ENGLISH_END, "\\1\0\\2")
    # RE2 cannot look behind, so the marks after abbreviations are taken back. Twice, for "J. R. X".
    for _ in range(2):
        marked = pc.replace_substring_regex(marked, rf"({_ABBREVIATION})\x00", "\\1 ")
    marked = pc.replace_substring_regex(marked, f"{_CHINESE_END}|{_SPACED_END}", "\\0\0")
    return Words.of(pc.split_pattern(marked, "\0"))  # No text holds a NUL: readers refuse it.
