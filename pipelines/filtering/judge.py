"""Texts in; out comes each one's perplexity, or the reason why it has none.

Perplexity alone favours junk: a blank record is one likely `</s>`, a loop is one likely phrase many
times over, and `<unk>` is a common word in a model with a small vocabulary. These are not ranked.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array, to_numpy
from gramloom.jit import kernel
from gramloom.language.framing import Framed, PieceFramer, frame
from gramloom.language.model import LanguageModel
from gramloom.pipelines.filtering.loops import repeated_tokens
from gramloom.pipelines.filtering.models import ModelAddress
from gramloom.reading.columns import in_slices
from gramloom.reading.pieces import Records, in_pieces
from gramloom.schemas.filtering import DIFFERENCE, PERPLEXITY, Reason
from gramloom.schemas.settings.filtering import RankSettings
from gramloom.schemas.tables import END, UNKNOWN
from gramloom.schemas.tokenizer import TokenizerSpec
from gramloom.text.tokenizer import Tokenizer

_SLICE_BYTES = 1 << 20  # Scored at a time. Its tokens' arrays take about 20 times as much.
_UNITS_BELOW_WORDS = ("characters", "file")
_LONG_WORD_BYTES = 24

_TOKENS, _REPEATED, _UNKNOWN, _PREDICTIONS, _LOG10 = range(5)
"""The columns of sums that a text has. There is a `_LOG10` for each model."""


class Judged(NamedTuple):
    """Each field has a row for each text. Scores are NaN where there is a `reason`.

    Scores are float32. So the value that is written is the very one that is ranked and compared.
    """

    perplexity: Array
    difference: Array | None  # In bits for each token. Under 0, the first model fits better.
    tokens: Array
    unknown: Array
    reason: Array

    @property
    def score(self) -> Array:
        """What the texts are ranked by, lowest first."""
        return self.perplexity if self.difference is None else self.difference

    def fields(self) -> dict[str, pa.Array]:
        """What a record gains."""
        named = {PERPLEXITY: self.perplexity, DIFFERENCE: self.difference}
        return {
            name: pa.array(values, mask=np.isnan(values))
            for name, values in named.items()
            if values is not None
        }


@dataclass(frozen=True)
class Judge:
    """`models` are the model, and perhaps a general one. It travels to the workers."""

    models: Sequence[ModelAddress]
    settings: RankSettings

    def judge(self, texts: pa.Array) -> Judged:
        """A text's result does not depend on the texts beside it."""
        models, settings = [address.open() for address in self.models], self.settings
        sums = _sums(models, texts).T
        tokens = sums[_TOKENS]
        with np.errstate(over="ignore", invalid="ignore"):
            entropies = -sums[_LOG10:] / sums[_PREDICTIONS]
            perplexity = np.power(10, entropies[0]).astype(np.float32)
            # Adding 0 turns -0 into 0, which would otherwise be ranked apart from it.
            difference = ((entropies[0] - entropies[-1]) * math.log2(10)).astype(np.float32) + 0
        words = _words(models[0].tokenizer, texts, tokens, settings.min_words)
        faults = {
            Reason.EMPTY: tokens == 0,
            Reason.TOO_SHORT: words < settings.min_words,
            Reason.LOOPING: sums[_REPEATED] / np.maximum(tokens, 1) > settings.max_repetition,
            Reason.UNKNOWN_WORDS: sums[_UNKNOWN] / np.maximum(tokens, 1) > settings.max_unknown,
            Reason.ZERO_PROBABILITY: ~(np.isfinite(perplexity) & np.isfinite(difference)),
        }
        reason = np.select(list(faults.values()), list(faults), Reason.NONE).astype(np.uint8)
        perplexity[reason != Reason.NONE] = difference[reason != Reason.NONE] = np.nan
        return Judged(
            perplexity,
            difference if len(models) > 1 else None,
            tokens.astype(np.int32),
            sums[_UNKNOWN].astype(np.int32),
            reason,
        )


def _sums(models: Sequence[LanguageModel], texts: pa.Array) -> Array:
    """A row for each text. Those of a giant text's pieces add up."""
    sums = np.zeros((len(texts), _LOG10 + len(models)))
    framers = [PieceFramer(model.lexicon, model.history) for model in models]
    for part in in_pieces(_slices(texts), _SLICE_BYTES, models[0].tokenizer.breaks):
        rows = sums[part.numbers[0] : part.numbers[-1] + 1]
        framed = _framed(models, framers, part)
        for column, (model, text) in enumerate(zip(models, framed, strict=True), _LOG10):
            if len(text.predicted):  # A piece may be blank.
                logs, _ = model.log10_probabilities(text)
                rows[:, column] += np.add.reduceat(logs, text.offsets[:-1], dtype=np.float64)
        text = framed[0]
        words, offsets, unknown = _without_ends(
            text.ids, text.spellings, text.predicted, text.offsets
        )
        rows[:, _TOKENS] += np.diff(offsets)
        rows[:, _REPEATED] += repeated_tokens(words, offsets, _sizes(part.texts))
        rows[:, _UNKNOWN] += unknown
        rows[:, _PREDICTIONS] += np.diff(text.offsets)
    return sums


def _framed(
    models: Sequence[LanguageModel], framers: Sequence[PieceFramer], part: Records
) -> list[Framed]:
    """For each model. Tokenizing is done once for both, if it is dear and they do it alike."""
    if part.continues or part.open_ended:
        borders = {"continues": part.continues, "open_ended": part.open_ended}
        return [
            framer.frame(model.tokenizer.encode(part.texts), **borders)
            for model, framer in zip(models, framers, strict=True)
        ]
    first, last = models[0].tokenizer, models[-1].tokenizer
    if first.plain_split or first.spec != last.spec or list(first.phrases) != list(last.phrases):
        return [model.frame(part.texts) for model in models]
    tokens = first.encode(part.texts)
    return [frame(tokens, model.lexicon) for model in models]


@kernel
def _without_ends(
    ids: Array, spellings: Array, predicted: Array, offsets: Array
) -> tuple[Array, Array, Array]:
    """The spellings of the predicted tokens but `</s>`, their offsets, and each text's unknown ones."""
    words, count = np.empty(len(predicted), np.uint64), 0
    bounds, unknown = np.zeros(len(offsets), np.int64), np.zeros(len(offsets) - 1, np.int64)
    for text in range(len(unknown)):
        found = 0
        for position in predicted[offsets[text] : offsets[text + 1]]:
            id_ = ids[np.uint64(position)]
            if id_ != END:
                words[np.uint64(count)] = spellings[np.uint64(position)]
                count += 1
            found += id_ == UNKNOWN
        bounds[text + 1], unknown[text] = count, found
    return words, bounds, unknown


def _sizes(texts: pa.Array) -> Array:
    if pa.types.is_list(texts.type):
        texts = pc.binary_join(texts, " ")
    return to_numpy(pc.binary_length(texts).fill_null(0))


def _slices(texts: pa.Array) -> Iterator[Records]:
    """Each text's number is its row."""
    start = 0
    for rows in in_slices(pa.table({"text": texts}), _SLICE_BYTES):
        numbers = np.arange(start, start + len(rows))
        yield Records(pa.nulls(len(rows)), texts[start : start + len(rows)], numbers)
        start += len(rows)


def _words(tokenizer: Tokenizer, texts: pa.Array, tokens: Array, wanted: int) -> Array:
    """How many words each text has, or at least `wanted`. One word is many characters or pieces."""
    if tokenizer.spec.name not in _UNITS_BELOW_WORDS or pa.types.is_list(texts.type):
        return tokens
    (short,) = np.nonzero(_sizes(texts) <= _LONG_WORD_BYTES * wanted)
    words = tokens.copy()
    words[short] = np.diff(Tokenizer(TokenizerSpec(name="auto")).encode(texts.take(short)).offsets)
    return words
