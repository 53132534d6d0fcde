"""Texts or tokens in; out come sentences between `<s>` and `</s>`, with the positions to predict."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, Ragged, offsets_of, read_only, without_empty_rows
from gramloom.jit import kernel
from gramloom.schemas.tables import END, RESERVED, START
from gramloom.text.lexicon import Lexicon
from gramloom.text.spans import Spans, split
from gramloom.text.texts import as_texts
from gramloom.text.tokenizer import Tokenizer
from gramloom.text.tokens import Tokens


class Framed(NamedTuple):
    """Sentences end to end, each between `<s>` and `</s>`."""

    ids: Array
    spellings: Array  # A hash of each token, which tells unknown words apart. A marker's is its id.
    predicted: Array  # The positions of all but the `<s>`.
    depths: Array  # For every position: how far back its `<s>` is.
    offsets: Array  # Where the predictions of each text start, and the last one's end.
    tokens: Callable[[], pa.Array]  # Gives each prediction as it was spelt, which few callers need.


def frame_texts(texts: pa.Array, tokenizer: Tokenizer, lexicon: Lexicon) -> Framed:
    """As `frame` of their tokens. Where a tokenizer only splits, words go from the texts' bytes
    straight to ids, since making strings of them would take longer than scoring does."""
    how = tokenizer.plain_split
    if not how or not isinstance(texts, pa.StringArray) or texts.null_count:
        return frame(tokenizer.encode(texts), lexicon)
    bounds, words = split(Ragged.of_strings(texts), *how)
    return Framed(*_frame(*lexicon.find(words), bounds), partial(_spelt_texts, texts, tokenizer))


def frame_short_list(
    texts: object, most: int, tokenizer: Tokenizer, lexicon: Lexicon
) -> Framed | None:
    """As `frame_texts`, if they are a list of strings of up to `most` characters in all, and the
    tokenizer only splits. For so few, making an Arrow array would take a fifth of the time."""
    how = tokenizer.plain_split
    if not how or not isinstance(texts, list) or len(texts) > most:
        return None
    try:
        if sum(map(len, texts)) > most:
            return None
        encoded = list(map(str.encode, texts))
    except (TypeError, UnicodeError):
        return None
    offsets = np.fromiter(accumulate(map(len, encoded), initial=0), np.int64, len(texts) + 1)
    data = np.frombuffer(b"".join(encoded), np.uint8)
    bounds, words = split(Ragged(read_only(offsets), data), *how)
    return Framed(*_frame(*lexicon.find(words), bounds), partial(_spelt_texts, texts[:], tokenizer))


def frame(tokens: Tokens, lexicon: Lexicon) -> Framed:
    bounds, firsts = _sentences(tokens)
    ids, hashes = lexicon.find(Spans.of(tokens.dictionary))
    *by_position, offsets = _frame(ids.take(tokens.ids), hashes.take(tokens.ids), bounds)
    return Framed._make([*by_position, offsets[firsts], partial(_spelt, tokens)])


class PieceFramer:
    """Frames the pieces of giant texts, in order, so that they score as the whole text would.

    Each piece is given the last `history` tokens of the sentence that was cut, as context only.
    """

    def __init__(self, lexicon: Lexicon, history: int) -> None:
        self._lexicon, self._history = lexicon, history
        self._context: list[str] = []
        self._has_tokens = False  # Whether any piece of this text had one.

    def frame(self, tokens: Tokens, *, continues: bool, open_ended: bool) -> Framed:
        if not continues:
            self._context, self._has_tokens = [], False
        first = len(self._context)
        tokens = _with_prefix(tokens, self._context)
        text, total = frame(tokens, self._lexicon), len(tokens.ids)
        last_sentence = int(tokens.sentences[-2])
        self._context = tokens.between(max(last_sentence, total - self._history), total)
        self._has_tokens |= total > 0
        # The last `</s>` is false if its sentence goes on, or if it only marks a blank piece.
        is_false = (open_ended and bool(self._context)) or (
            not total and (open_ended or self._has_tokens)
        )
        kept = slice(first, len(text.predicted) - is_false)
        predicted = text.predicted[kept]
        offsets = np.array([0, len(predicted)])
        return text._replace(
            predicted=predicted, offsets=offsets, tokens=partial(_spelt, tokens, kept)
        )


def _with_prefix(tokens: Tokens, prefix: list[str]) -> Tokens:
    """One text, with more tokens at the start of its first sentence."""
    numbers = len(tokens.dictionary) + np.arange(len(prefix), dtype=tokens.ids.dtype)
    return replace(
        tokens,
        dictionary=pa.concat_arrays([tokens.dictionary, pa.array(prefix, pa.string())]),
        ids=np.concatenate([numbers, tokens.ids]),
        offsets=np.append(0, tokens.offsets[1:] + len(prefix)),
        sentences=np.append(0, tokens.sentences[1:] + len(prefix)),
    )


def _sentences(tokens: Tokens) -> tuple[Array, Array]:
    """Where each sentence starts among the tokens, and each text among the sentences.

    Empty sentences are left out, except that a blank text has one: `<s> </s>`.
    """
    bounds = without_empty_rows(tokens.sentences)
    firsts, is_blank = bounds.searchsorted(tokens.offsets), np.diff(tokens.offsets) == 0
    lengths = np.insert(np.diff(bounds), firsts[:-1][is_blank], 0)
    return offsets_of(lengths), firsts + offsets_of(is_blank)


def _spelt(tokens: Tokens, kept: slice = slice(None)) -> pa.Array:
    dictionary = pa.concat_arrays([tokens.dictionary, pa.array([RESERVED[END]])])
    ends = _sentences(tokens)[0][1:]
    indices = np.insert(tokens.ids.astype(np.int32), ends, len(dictionary) - 1)
    return pa.DictionaryArray.from_arrays(indices[kept], dictionary, safe=False)


def _spelt_texts(texts: list[str] | pa.Array, tokenizer: Tokenizer) -> pa.Array:
    return _spelt(tokenizer.encode(as_texts(texts)))


@kernel
def _frame(words: Array, hashes: Array, bounds: Array) -> tuple[Array, Array, Array, Array, Array]:
    """The arrays of a `Framed`, with offsets by sentence. Markers among the words are dropped."""
    size = len(words) + 2 * len(bounds)
    ids, spellings = np.empty(size, np.int32), np.empty(size, np.uint64)
    predicted, depths = np.empty(size, np.int64), np.empty(size, np.int32)
    offsets, end = np.zeros(len(bounds), np.int64), 0
    for sentence in range(len(bounds) - 1):
        start = end
        ids[end], spellings[end] = START, START
        for word in range(bounds[sentence], bounds[sentence + 1]):
            id_, position = words[np.uint64(word)], np.uint64(end + 1)
            ids[position], spellings[position] = id_, hashes[np.uint64(word)]
            end += (id_ != START) & (id_ != END)
        ids[end + 1], spellings[end + 1] = END, END
        end += 2
        depths[start] = 0
        for later in range(start + 1, end):
            depths[np.uint64(later)] = later - start
            predicted[np.uint64(later - sentence - 1)] = later
        offsets[sentence + 1] = end - sentence - 1
    return ids[:end], spellings[:end], predicted[: offsets[-1]], depths[:end], offsets
