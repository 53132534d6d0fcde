"""Characters as units: each code point is a token, and so is the gap between two words."""

import sys
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array, read_only, to_numpy
from gramloom.jit import kernel
from gramloom.schemas.manifest import Dropped
from gramloom.text.characters import Characters, code_points
from gramloom.text.tokens import Tokens
from gramloom.text.units import WHITE_SPACE, Units
from gramloom.text.words import matches

BOUNDARY = "▁"
"""The token for a run of white space. As in SentencePiece, this character in a text is a space."""

_SPACES = BOUNDARY + "\0" + WHITE_SPACE
_SPACE = -1


class CharacterUnits(Units):
    # Between two letters of ASCII, of an alphabet such as Cyrillic, or of Chinese, Japanese or Korean.
    _letter = r"(?:[!-~]|[\xc3-\xdf][\x80-\xbf]|[\xe0\xe4-\xed][\x80-\xbf]{2})"
    breaks = rf"{_letter}(?={_letter})"
    breaks_inside_a_sentence = r"[a-z](?=[a-z]{1,20} [a-z])|，(?=[\xe4-\xe9])"
    separators = ""

    def encode(self, texts: pa.Array) -> Tokens:
        known = np.zeros(sys.maxunicode + 1, np.int32)
        known[code_points(_SPACES)] = _SPACE
        ids, offsets, codes = _number(*Characters.of(texts.fill_null("")), known)
        dictionary = pa.array(list(map(chr, codes.tolist())), pa.string())
        return Tokens(dictionary, read_only(ids), offsets, offsets, Dropped())

    def with_last_spaces(self, tokens: Tokens, texts: pa.Array) -> Tokens:
        ends = tokens.offsets[1:][matches(texts, f"[^{_SPACES}][{_SPACES}]+$")]
        spelt = pa.concat_arrays([tokens.dictionary, pa.array([BOUNDARY])]).dictionary_encode()
        return replace(
            tokens,
            dictionary=spelt.dictionary if len(ends) else tokens.dictionary,
            ids=np.insert(tokens.ids, ends, spelt.indices[-1].as_py()),
            offsets=tokens.offsets + ends.searchsorted(tokens.offsets, "right"),
            sentences=tokens.sentences + ends.searchsorted(tokens.sentences, "right"),
        )

    def can_give(self, tokens: pa.Array) -> Array:
        return to_numpy(pc.equal(pc.utf8_length(tokens), 1))

    def decode(self, tokens: Sequence[str], prompt: str) -> str:
        return prompt + "".join(tokens).replace(BOUNDARY, " ")

    def storable(self, tokens: pa.Array) -> pa.Array:
        return pc.replace_substring_regex(tokens, f"[{_SPACES}]+", BOUNDARY)


@kernel
def _number(bounds: Array, text: Array, known: Array) -> tuple[Array, Array, Array]:
    """The ids, where each text's begin, and the code point of each id.

    `known` has for each code point `_SPACE`, or 0 until it is met and then its id plus 1.
    """
    ids, offsets = np.empty(len(text), np.int32), np.zeros(len(bounds), np.int64)
    codes = np.empty(min(len(text), len(known)), np.uint32)
    size = distinct = boundary = 0
    for row in range(len(bounds) - 1):
        characters = text[bounds[row] : bounds[row + 1]]
        end = len(characters)
        while end and known[characters[end - 1]] == _SPACE:
            end -= 1
        after_space = True
        for code in characters[:end]:
            number = known[code]
            is_space = number == _SPACE
            if is_space & after_space:
                continue
            after_space = is_space
            number = boundary if is_space else number
            if number == 0:
                codes[distinct] = ord(BOUNDARY) if is_space else code
                distinct += 1
                number = distinct
                if is_space:
                    boundary = number
                else:
                    known[code] = number
            ids[np.uint64(size)] = number - 1
            size += 1
        offsets[row + 1] = size
    return ids[:size], offsets, codes[:distinct]
