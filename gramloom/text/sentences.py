"""Cutting paragraphs into sentences, by rule.

Every likely end is marked with a NUL, which no text holds. Then the cuts after abbreviations and
ordinal numbers are taken back.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array, offsets_of, to_numpy
from gramloom.schemas.tokenizer import TokenizerSpec
from gramloom.text import abbreviations
from gramloom.text.line_breaks import mark_line_ends
from gramloom.text.words import Words, matches, normalize

_OPENERS, _CLOSERS = r"""["'‘“„‚«»(\[¿¡]*""", r"""["'’”」』）)\]]*"""
_SURE_END = (
    rf"[。｡！？।॥؟۔។။]+{_CLOSERS}|[\p{{Han}}\p{{Hiragana}}\p{{Katakana}}][!?]+{_CLOSERS}"
    r"|\s[.!?]+\s"  # Text that has been tokenized already.
)
_LIKELY_END = rf"""([.!?]["'’”“‘«»)\]」』）]*)\s+({_OPENERS}[\p{{Lu}}\p{{Lo}}\p{{N}}§])"""

_BEFORE_A_WORD = r"""(?:^|[\s(\["'‘“„‚«»])"""
_LAST_WORD = r"""(?P<word>[^\s(\["‘“„‚«»]+)\. $"""
# J. Smith, J.-P. Sartre, U.S. Army, z. B., i.V.m., d. h., but not I or p.m.
_INITIALS = (
    rf"(?:{_BEFORE_A_WORD}|\.-?)[^\P{{Lu}}I]\. $"
    rf"|{_BEFORE_A_WORD}(?:\pL{{1,2}}\.)+\pL{{1,2}}\. $|{_BEFORE_A_WORD}\p{{Ll}}\. \pL\. $"
)
_NUMBER = r"(?:[0-9]{1,3}[a-z]?|[IVX]{1,5})\. $"
_GERMAN_ARTICLE = (
    r"(?i:am|im|vom|zum|zur|beim|ins|de[rnms]|die|das"
    r"|(?:ein|[msd]ein|ihr|unser|jed|dies)e[rnms]?|[msd]?ein|ihr)"
)
_DATE_GOES_ON = (
    r"^(?:(?:Januar|Jänner|Februar|März|April|Mai|Ju[nl]i|August|(?:Septem|Okto|Novem|Dezem)ber"
    r"|Jahrhunderts?|Jh)\b|(?:Jan|Feb|Apr|Aug|Sept?|Okt|Nov|Dez)\.|[0-9]{1,2}\.\s*(?:[0-9]|$))"
)


def split_sentences(texts: pa.Array, spec: TokenizerSpec) -> Words:
    """The sentences of each text. Some may be blank."""
    marked = pc.replace_substring_regex(mark_line_ends(texts), _LIKELY_END, "\\1 \0\\2")
    parts = Words.of(pc.split_pattern(pc.replace_substring_regex(marked, _SURE_END, "\\0\0"), "\0"))
    is_last = np.zeros(len(parts.flat), bool)
    is_last[parts.offsets[1:] - 1] = True
    (doubtful,) = np.nonzero(to_numpy(pc.ends_with(parts.flat, " ")) & ~is_last)
    if not len(doubtful):
        return parts
    ends = np.ones(len(parts.flat), bool)
    ends[doubtful] = ~_goes_on(parts.flat, doubtful, spec)
    sentences = Words(np.append(0, np.flatnonzero(ends) + 1), parts.flat).joined("")
    return Words(offsets_of(ends)[parts.offsets], sentences)


def _goes_on(parts: pa.Array, rows: Array, spec: TokenizerSpec) -> Array:
    """Whether the sentence goes on from each of these parts into the next."""
    before, after = parts.take(rows), parts.take(rows + 1)
    word = pc.struct_field(pc.extract_regex(before, _LAST_WORD), "word").fill_null("")
    goes_on = _is_listed(word, [*abbreviations.ALWAYS, *spec.abbreviations])
    goes_on |= _is_listed(word, abbreviations.BEFORE_A_NUMBER) & matches(
        after, r"^(?:[0-9§]|[IVX]+\b)"
    )
    goes_on |= matches(before, _INITIALS) & ~matches(word, r"^[ap]\.m$")
    goes_on |= matches(word, r"^\p{Ll}$") & matches(after, r"^\pL\.")
    goes_on |= matches(word, r"\pLstr$")  # Hauptstr. 5

    # "1. Ein Satz" starts with its number, but in "Abs. 1. Ein Satz" the number ends a sentence.
    follows_abbreviation = np.isin(rows - 1, rows[goes_on])
    goes_on |= matches(before, rf"^\s*{_NUMBER}") & ~follows_abbreviation
    goes_on |= matches(before, _BEFORE_A_WORD + _NUMBER) & matches(after, _DATE_GOES_ON)
    is_ordinal = matches(before, rf"{_BEFORE_A_WORD}{_GERMAN_ARTICLE}\s+{_NUMBER}")
    goes_on |= is_ordinal & ~matches(before, rf"\bI am\s+{_NUMBER}")
    return goes_on | _inside_a_term(before, after, spec)


def _is_listed(words: pa.Array, listed: list[str]) -> Array:
    """The word, or its last part, as in `Kfz-Nr` and `Dipl.-Ing`."""
    known, found = pa.array(listed, words.type), np.zeros(len(words), bool)
    for form in (words, pc.replace_substring_regex(words, r"^.*[-/.]", "")):
        found |= to_numpy(pc.or_(pc.is_in(form, known), pc.is_in(pc.utf8_lower(form), known)))
    return found


def _inside_a_term(before: pa.Array, after: pa.Array, spec: TokenizerSpec) -> Array:
    """Whether the words on both sides of a cut are neighbours in a user's term: `Yahoo! Japan`."""
    pattern = re.compile(r"(?=(\b\w+[.!?]+ \w+))")
    pairs = [pair for term, _ in spec.user_words if " " in term for pair in pattern.findall(term)]
    if not pairs:
        return np.zeros(len(before), bool)
    left = pc.struct_field(pc.extract_regex(before, r"(?P<word>[\pL\pN]+[.!?]+ )$"), "word")
    right = pc.struct_field(pc.extract_regex(after, r"^(?P<word>[\pL\pN]+)"), "word")
    found = pc.binary_join_element_wise(left, right, pa.scalar("", left.type)).fill_null("")
    return to_numpy(pc.is_in(normalize(found), pa.array(pairs, found.type)))
