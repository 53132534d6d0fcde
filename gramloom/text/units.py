"""What a text is cut into. Words are here; characters and subword pieces have files of their own."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array, contiguous, offsets_of, to_numpy
from gramloom.schemas.manifest import Dropped
from gramloom.schemas.tables import END, RESERVED, START
from gramloom.text.tokens import MAX_TOKEN_BYTES, Tokens
from gramloom.text.word_finder import WordFinder
from gramloom.text.words import NumberedWords, Words

_WORTH_A_KERNEL = 1 << 18  # Bytes. For less, as in a query, Numba takes too long to load.
WHITE_SPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))


class Units:
    """The words between Unicode white space, and the interface of every other unit.

    Only the split on ASCII white space touches every byte. Everything dearer (normalising, finding
    words, segmenting) is done once for each distinct piece between spaces.
    """

    breaks = r"[ \t]"
    """A pattern for the bytes after which a text can be cut without changing its tokens."""
    breaks_inside_a_sentence = r"[a-z0-9][ \t]+(?=[a-z])|， "
    """Those at which its sentences do not change either."""
    separators = WHITE_SPACE
    """Empty if the units are not simply what lies between some characters."""
    longest_token: int | None = MAX_TOKEN_BYTES

    def encode(self, texts: pa.Array) -> Tokens:
        split = self.split(texts)
        return self.expand(self.words_in(split.distinct), split)

    def with_last_spaces(self, tokens: Tokens, texts: pa.Array) -> Tokens:
        """The tokens of texts that go on, where a space at the end may be a token."""
        return tokens

    def encode_sentences(self, sentences: pa.Array) -> Tokens:
        return self.encode(sentences)

    def encode_lists(self, lists: Words) -> Tokens:
        """Ready-made tokens."""
        split = NumberedWords.of(Words(lists.offsets, lists.flat.fill_null("")))
        return self.expand(Words.one_each(self.storable(split.distinct)), split, count_blanks=True)

    def can_give(self, tokens: pa.Array) -> Array:
        return to_numpy(pc.is_in(tokens, self.encode(tokens).dictionary))

    def decode(self, tokens: Sequence[str], prompt: str) -> str:
        return " ".join([prompt, *tokens] if prompt else tokens)

    def normalize(self, words: pa.Array) -> pa.Array:
        return words

    def split(self, texts: pa.Array) -> NumberedWords:
        if texts.nbytes < _WORTH_A_KERNEL:
            return NumberedWords.of(Words.of(pc.ascii_split_whitespace(texts)))
        return _split_at(texts, "\t\n\v\f\r ")

    def words_in(self, pieces: pa.Array) -> Words:
        return Words.of(pc.utf8_split_whitespace(pieces))

    def storable(self, tokens: pa.Array) -> pa.Array:
        """Ready-made tokens stay as they are, but for white space inside one, which becomes `_`."""
        parts = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(tokens))
        return pc.replace_substring(pc.binary_join(parts, "_"), "\0", "_")

    def expand(self, words: Words, pieces: NumberedWords, *, count_blanks: bool = False) -> Tokens:
        """Replaces each piece by its words, less those that cannot be tokens."""
        sizes = to_numpy(pc.binary_length(words.flat))
        long, blank = sizes > (self.longest_token or np.inf), sizes == 0
        marker = to_numpy(pc.is_in(words.flat, pa.array([RESERVED[START], RESERVED[END]])))

        def occurrences(chosen: Array) -> int:
            if not chosen.any():
                return 0
            return int(np.diff(offsets_of(chosen)[words.offsets])[pieces.numbers].sum())

        dropped = Dropped(
            long_tokens=occurrences(long),
            marker_tokens=occurrences(marker),
            blank_tokens=occurrences(blank) if count_blanks else 0,
        )
        kept = words.filter(~(blank | long | marker))
        encoded = contiguous(kept.flat.dictionary_encode())
        ids = to_numpy(encoded.indices)
        of_pieces = Tokens(encoded.dictionary, ids, kept.offsets, kept.offsets, dropped)
        return of_pieces.in_place_of(pieces.numbers, pieces.offsets)


def _split_at(texts: pa.Array, separators: str) -> NumberedWords:
    from gramloom.text.splitting import split_at  # Only this needs Numba.

    return split_at(texts, separators)


class FoundWords(Units):
    """`auto`."""

    breaks = r"[ \t]|。"
    breaks_inside_a_sentence = r"[a-z0-9][ \t]+(?=[a-z])|，"
    separators = ""

    def __init__(self, finder: WordFinder) -> None:
        self._finder = finder

    def encode(self, texts: pa.Array) -> Tokens:
        split = self.split(texts)
        normalized = self.normalize(split.distinct)
        if self._finder.has_spaced_terms:
            pieces = Words(split.offsets, normalized.take(split.numbers))
            split = NumberedWords.of(self._finder.gather_terms(pieces))
            normalized = split.distinct
        return self.expand(self._finder.find(normalized), split)

    def normalize(self, words: pa.Array) -> pa.Array:
        return self._finder.normalize(words)


class AsciiWords(Units):
    """`ascii`: as KenLM's `query` splits. U+0085 and U+00A0, which NeMo uses as ids, are words."""

    breaks = r"[ \t\r]"  # So the reader does not take a lone carriage return for a line's end.
    longest_token = None
    separators = "\0\t\n\v\f\r "

    def words_in(self, pieces: pa.Array) -> Words:
        return Words.of(pc.split_pattern(pieces, "\0"))

    def storable(self, tokens: pa.Array) -> pa.Array:
        trimmed = pc.ascii_trim(tokens, self.separators)
        return pc.replace_substring_regex(trimmed, f"[{self.separators}]+", "_")


class LmplzWords(AsciiWords):
    """`lmplz`: as KenLM counts. A form feed or a vertical tab is part of a word."""

    separators = "\0\t\n\r "

    def split(self, texts: pa.Array) -> NumberedWords:
        return _split_at(texts, self.separators)


class Verbatim(Units):
    """The ids of items: a string is one token, whatever it holds."""

    breaks = "(?!)"
    separators = ""

    def encode(self, texts: pa.Array) -> Tokens:
        return self.encode_lists(Words.one_each(texts))

    def encode_lists(self, lists: Words) -> Tokens:
        is_given = to_numpy(pc.binary_length(lists.flat).fill_null(0)) > 0
        offsets, items = lists.filter(is_given)
        distinct, dropped = items.dictionary_encode(), Dropped(blank_tokens=int((~is_given).sum()))
        return Tokens(distinct.dictionary, to_numpy(distinct.indices), offsets, offsets, dropped)
