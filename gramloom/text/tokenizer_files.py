"""Subword pieces as units, from a SentencePiece model or a Hugging Face `tokenizer.json`.

The file's own library cuts the texts, and a token is a piece as that library spells it. So an ARPA
file that `lmplz` made from the library's output has the same tokens.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence, Sized
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array, offsets_of, ranges, to_numpy
from gramloom.schemas.errors import InputError, SettingsError, needing_extra
from gramloom.schemas.manifest import Dropped
from gramloom.schemas.tables import END, RESERVED, START
from gramloom.schemas.tokenizer import BUILT_IN, TokenizerFile
from gramloom.storage.locations import Location
from gramloom.text.tokens import Tokens
from gramloom.text.units import Units
from gramloom.text.words import NumberedWords, Words, matches, rewrite

_LARGEST_FILE = 1 << 28
_SPACE = r"[\x00\t-\r ]"
# A normalizer's first field is the name of its rules. None of the standard ones spans a space.
_STANDARD_RULES = re.compile(rb"\n.(?:identity|(?:nmt_)?nf)", re.DOTALL)
_ESCAPE = re.compile(r"<U\+(00[0-3][0-9A-F])>")


def read_tokenizer(path: str) -> TokenizerFile:
    """The file is tried at once, so that a wrong one is named before any long work."""
    location = Location.of(path)
    if not location.is_file():
        raise SettingsError(
            f"--tokenizer {location}: no such file; name a SentencePiece model, a tokenizer.json, "
            f"or one of {', '.join(BUILT_IN)}"
        )
    try:
        if location.info().size > _LARGEST_FILE:
            raise ValueError(f"it has over {_LARGEST_FILE >> 20} MiB")
        file = TokenizerFile.of(location.read().to_pybytes())
        pieces_of(file)
    except (ValueError, RuntimeError) as error:
        raise InputError(
            f"{location} is neither a SentencePiece model nor a Hugging Face tokenizer.json: {error}"
        ) from None
    return file


@lru_cache(maxsize=4)
def pieces_of(file: TokenizerFile) -> "Pieces":
    with needing_extra(file.library):
        library = _SentencePiece if file.library == "sentencepiece" else _HuggingFace
        return library(file.content())


class Pieces(Units, ABC):
    """A piece must be one word of an ARPA file. So a character of ASCII white space is written as
    in `<U+000A>`, and so is the `<` of a piece that is `reserved` or that looks like that escape."""

    separators = ""
    longest_token = None
    reserved: Sequence[str] = RESERVED
    _vocabulary: pa.Array  # By id.

    def __init__(self) -> None:
        if self._spelt("one two") == self._spelt("one") + self._spelt(" two"):
            self.breaks = r"\S(?= \S)"  # The space belongs to the next word.

    @abstractmethod
    def cut(self, texts: pa.Array) -> Tokens:
        """The pieces as the library spells them."""

    @abstractmethod
    def join(self, pieces: list[str]) -> str:
        """The text that the library makes of them."""

    def encode(self, texts: pa.Array) -> Tokens:
        tokens = self.cut(texts.fill_null(""))
        awkward = rf"{_SPACE}|<(?=U\+00)|\A(?=(?:{'|'.join(self.reserved)})\Z)<"
        return replace(tokens, dictionary=_escaped(tokens.dictionary, awkward))

    def encode_sentences(self, sentences: pa.Array) -> Tokens:
        """Many tokenizers would make a piece of the white space between two sentences."""
        return self.encode(pc.utf8_trim_whitespace(sentences))

    def can_give(self, tokens: pa.Array) -> Array:
        return to_numpy(pc.is_in(tokens, self.storable(self._vocabulary)))

    def decode(self, tokens: Sequence[str], prompt: str) -> str:
        """The prompt stays as it was typed, though the library may normalise it."""
        before = self._spelt(prompt)
        pieces = [_ESCAPE.sub(lambda code: chr(int(code[1], 16)), token) for token in tokens]
        rest = self.join(before + pieces)[len(self.join(before)) :]
        if prompt.endswith(" ") and not self.join(before).endswith(" "):
            rest = rest.removeprefix(" ")
        return prompt + rest

    def storable(self, tokens: pa.Array) -> pa.Array:
        """A list may hold the library's pieces or our own tokens, so an escape stays as it is."""
        return _escaped(tokens, _SPACE)

    def _spelt(self, text: str) -> list[str]:
        tokens = self.cut(pa.array([text]))
        return tokens.between(0, len(tokens.ids))


class _SentencePiece(Pieces):
    """A run of characters that the model lacks is a piece that is spelt as the text has it."""

    def __init__(self, content: bytes) -> None:
        from sentencepiece import SentencePieceProcessor

        # Our callers have a thread on each core already.
        self._model = SentencePieceProcessor(num_threads=1)
        self._model.LoadFromSerializedProto(content)
        pieces = self._model.IdToPiece(list(range(self._model.GetPieceSize())))
        self._vocabulary = pa.array(pieces, pa.string())
        self._words_stand_alone = self._cuts_each_word_alone(content)
        super().__init__()

    def cut(self, texts: pa.Array) -> Tokens:
        if not self._words_stand_alone or pc.any(pc.match_substring(texts, "▁")).as_py():
            return self._cut_each(texts)
        words = NumberedWords.of(Words.of(pc.split_pattern(texts, " ")))
        return self._cut_each(words.distinct).in_place_of(words.numbers, words.offsets)

    def can_give(self, tokens: pa.Array) -> Array:
        is_given: Array = super().can_give(tokens) | Units.can_give(self, tokens)
        return is_given

    def join(self, pieces: list[str]) -> str:
        return str(self._model.DecodePieces(pieces))

    def _cut_each(self, texts: pa.Array) -> Tokens:
        rows = self._model.EncodeAsNumpy(texts.to_pylist())
        offsets, ids = _offsets(rows), np.concatenate([np.empty(0, np.int32), *rows])
        vocabulary = self._vocabulary
        if len(unknown := np.flatnonzero(ids == self._model.unk_id())):
            # Only the slower call that gives strings tells what the unknown characters were.
            again = np.unique(offsets.searchsorted(unknown, "right") - 1)
            spelt = pa.array(self._model.EncodeAsPieces(texts.take(again).to_pylist())).flatten()
            is_unknown = (
                ids[ranges(offsets[again], np.diff(offsets)[again])] == self._model.unk_id()
            )
            vocabulary = pa.concat_arrays([vocabulary, spelt.filter(is_unknown)])
            ids[unknown] = len(self._vocabulary) + np.arange(len(unknown))
        return _tokens(vocabulary, ids, offsets)

    def _cuts_each_word_alone(self, content: bytes) -> bool:
        """Whether a word is cut in one way wherever it is, so that it need be cut only once.

        The library is asked by its behaviour, since reading the model's fields needs a later
        protobuf than Beam allows.
        """
        from sentencepiece import SentencePieceNormalizer

        with suppress(RuntimeError):  # Only a unigram model has this call.
            self._model.NBestEncodeAsIds("a", nbest_size=2)
            return False  # Rounding in the score of the text so far breaks its ties.
        rules = SentencePieceNormalizer(model_proto=content).serialized_normalizer_spec()
        return bool(
            _STANDARD_RULES.match(rules)
            and self._model.Normalize(" a  b ") == "▁a▁b"
            and not self._model.IsUnknown(self._model.PieceToId("▁"))
            and not matches(self._vocabulary, "(?s).▁| ").any()
        )


class _HuggingFace(Pieces):
    """The file's padding, truncation and added marks, such as `[CLS]`, are for its own network."""

    reserved = (RESERVED[START], RESERVED[END])  # Its `<unk>` is our unknown word.

    def __init__(self, content: bytes) -> None:
        from tokenizers import Tokenizer

        editable = Tokenizer.from_str(content.decode("utf-8-sig"))
        editable.padding = editable.truncation = None
        self._tokenizer = editable.compile()
        self._ids = self._tokenizer.get_vocab()
        by_id = np.full(max(self._ids.values(), default=0) + 1, "", object)
        by_id[list(self._ids.values())] = list(self._ids)
        self._vocabulary = pa.array(by_id, pa.string())
        super().__init__()

    def cut(self, texts: pa.Array) -> Tokens:
        try:
            rows = self._tokenizer.encode_batch(texts.to_pylist(), add_special_tokens=False)
        except ValueError as error:
            raise InputError(f"the tokenizer cannot cut a text: {error}") from None
        offsets = _offsets(rows)
        ids = np.fromiter(chain.from_iterable(row.ids for row in rows), np.int32, offsets[-1])
        return _tokens(self._vocabulary, ids, offsets)

    def join(self, pieces: list[str]) -> str:
        if foreign := [piece for piece in pieces if piece not in self._ids]:
            raise InputError(f"{foreign[0]!r} is not a piece of this tokenizer")
        return self._tokenizer.decode([self._ids[piece] for piece in pieces], False)


def _offsets(rows: Sequence[Sized]) -> Array:
    return offsets_of(np.fromiter(map(len, rows), np.int64, len(rows)))


def _tokens(vocabulary: pa.Array, ids: Array, offsets: Array) -> Tokens:
    """With a dictionary of only the pieces that occur, each once."""
    used = np.flatnonzero(np.bincount(ids))
    distinct = vocabulary.take(used).dictionary_encode()
    renumbered = np.zeros(len(vocabulary), np.int32)
    renumbered[used] = to_numpy(distinct.indices)
    return Tokens(distinct.dictionary, renumbered.take(ids), offsets, offsets, Dropped())


def _escaped(pieces: pa.Array, pattern: str) -> pa.Array:
    def escape(chosen: pa.Array) -> pa.Array:
        spelt = [re.sub(pattern, lambda c: f"<U+{ord(c[0]):04X}>", p) for p in chosen.to_pylist()]
        return pa.array(spelt, pieces.type)

    return rewrite(pieces, matches(pieces, f"{_SPACE}|<"), escape)
