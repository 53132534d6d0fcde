"""Texts in, dictionary-encoded tokens out.

Only the split on ASCII white space touches every byte. Everything dearer (normalising, finding
words, segmenting) is done once for each distinct piece between spaces.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array, contiguous, offsets_of, to_numpy
from gramloom.schemas.errors import InputError
from gramloom.schemas.manifest import Dropped, Manifest
from gramloom.schemas.tables import END, PHRASES, RESERVED, START
from gramloom.schemas.tokenizer import TOKENIZER_RULES, TokenizerSpec
from gramloom.storage.folders import Folder
from gramloom.text import first_rules
from gramloom.text.sentences import INSIDE_A_SENTENCE, split_sentences
from gramloom.text.tokens import MAX_TOKEN_BYTES, Tokens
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

    @property
    def breaks(self) -> bytes:
        """A pattern for the bytes after which a text can be cut without changing its tokens."""
        if self.spec.split_sentences:
            return INSIDE_A_SENTENCE[self.spec.name].encode()
        return (r"[ \t]|。" if self.spec.name == "auto" else r"[ \t]").encode()

    def spellings(self, word: str) -> Iterator[str]:
        """The ways in which the vocabulary may have a word or a phrase, likeliest first."""
        yield word
        word = self.normalize(word)
        yield word
        yield "_".join(word.split())
        if self.phrases:
            yield "_".join(Tokenizer(self.spec).tokenize(word))

    def normalize(self, word: str) -> str:
        """The word as the corpus's tokens spell it, but not cut."""
        word = word.encode(errors="replace").decode()
        if self.spec.name == "auto":
            word = _word_finder(self.spec).normalize(pa.array([word]))[0].as_py()
        return word

    def tokenize(self, text: str) -> list[str]:
        tokens = self.encode(pa.array([text]))
        return tokens.between(0, len(tokens.ids))

    def encode(self, texts: pa.Array) -> Tokens:
        """`texts` are strings, or lists of ready-made tokens."""
        if pa.types.is_list(texts.type):
            tokens = _ready_made(Words.of(texts))
        elif self.spec.split_sentences:
            sentences = self._sentences(texts)
            tokens = self._encode(sentences.flat)
            tokens = replace(tokens, offsets=tokens.offsets[sentences.offsets])
        else:
            tokens = self._encode(texts)
        for phrases in self.phrases:
            from gramloom.text.phrases import join_phrases  # Only this needs Numba.

            tokens = join_phrases(tokens, phrases)
        return tokens

    def _sentences(self, texts: pa.Array) -> Words:
        if self.spec.rules == 1:
            return first_rules.split_sentences(texts)
        return split_sentences(texts, self.spec)

    def _encode(self, texts: pa.Array) -> Tokens:
        split = Words.of(pc.ascii_split_whitespace(texts))
        pieces = split.flat.dictionary_encode()
        if self.spec.name == "auto":
            finder = _word_finder(self.spec)
            normalized = finder.normalize(pieces.dictionary)
            if finder.has_spaced_terms:
                split = Words(split.offsets, normalized.take(pieces.indices))
                split = finder.gather_terms(split)
                pieces = split.flat.dictionary_encode()
                normalized = pieces.dictionary
            words = finder.find(normalized)
        else:
            words = Words.of(pc.utf8_split_whitespace(pieces.dictionary))
        return _expand(words, to_numpy(pieces.indices), split.offsets, count_blanks=False)


@lru_cache(maxsize=4)
def _word_finder(spec: TokenizerSpec) -> WordFinder:
    """Kept, since giving jieba a user dictionary takes far longer than a query."""
    return first_rules.FirstWordFinder(spec) if spec.rules == 1 else WordFinder(spec)


def _ready_made(lists: Words) -> Tokens:
    """Tokens stay as they are, but for white space inside one, which becomes `_`."""
    pieces = lists.flat.fill_null("").dictionary_encode()
    parts = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(pieces.dictionary))
    flat = pc.replace_substring(pc.binary_join(parts, "_"), "\0", "_")
    return _expand(Words.one_each(flat), to_numpy(pieces.indices), lists.offsets, count_blanks=True)


def _expand(words: Words, pieces: Array, offsets: Array, *, count_blanks: bool) -> Tokens:
    """Replaces each piece by its words, less those that cannot be tokens."""
    sizes = to_numpy(pc.binary_length(words.flat))
    long, blank = sizes > MAX_TOKEN_BYTES, sizes == 0
    marker = to_numpy(pc.is_in(words.flat, pa.array([RESERVED[START], RESERVED[END]])))

    def occurrences(chosen: Array) -> int:
        return int(np.diff(offsets_of(chosen)[words.offsets])[pieces].sum()) if chosen.any() else 0

    dropped = Dropped(
        long_tokens=occurrences(long),
        marker_tokens=occurrences(marker),
        blank_tokens=occurrences(blank) if count_blanks else 0,
    )
    kept = words.filter(~(blank | long | marker))
    encoded = contiguous(kept.flat.dictionary_encode())
    word_ids = to_numpy(encoded.indices)
    if (np.diff(kept.offsets) == 1).all():
        ids, offsets = word_ids.take(pieces), offsets.astype(np.int64)
    else:
        lists = pa.LargeListArray.from_arrays(kept.offsets, word_ids).take(pieces)
        ids, offsets = to_numpy(lists.values), to_numpy(lists.offsets)[offsets]
    return Tokens(encoded.dictionary, ids, offsets, offsets, dropped)
