"""Texts in; out comes each one's perplexity, or the reason why it has none.

Perplexity alone favours junk: a blank record is one likely `</s>`, a loop is one likely phrase many
times over, and `<unk>` is a common word in a model with a small vocabulary. These are not ranked.
Common words in a scrambled order can also beat a sound record of rare ones. Those are ranked last.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array, to_numpy
from gramloom.jit import kernel
from gramloom.language.framing import Framed, PieceFramer, frame, frame_texts
from gramloom.language.logs import log10
from gramloom.language.model import LanguageModel
from gramloom.language.ngram import NgramModel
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

SCRAMBLED_RANK = np.float32(1e30)
"""The ranks of scrambled records start here, after all others."""

_TOKENS, _REPEATED, _UNKNOWN, _PREDICTIONS, _UNIGRAM_LOG10, _LOG10 = range(6)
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
    rank: Array  # Lowest first. It is the score, unless the text is scrambled.

    @property
    def score(self) -> Array:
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
    min_order_gain: float = 0  # See `ChoiceSettings`. With 0, no text counts as scrambled.

    def judge(self, texts: pa.Array) -> Judged:
        """A text's result does not depend on the texts beside it."""
        models, settings = [address.open() for address in self.models], self.settings
        unigrams = _unigram_logs(models) if self.min_order_gain else None
        sums = _sums(models, texts, unigrams).T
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
        rank = difference if len(models) > 1 else perplexity
        if unigrams is not None:
            gain = (sums[_LOG10] - sums[_UNIGRAM_LOG10]) / np.maximum(sums[_PREDICTIONS], 1)
            rank = _scrambled_last(perplexity, gain, self.min_order_gain)
        return Judged(
            perplexity,
            difference if len(models) > 1 else None,
            tokens.astype(np.int32),
            sums[_UNKNOWN].astype(np.int32),
            reason,
            rank,
        )


def _unigram_logs(models: Sequence[LanguageModel]) -> Array | None:
    """Each id's log10 probability with no context, for a lone n-gram model that uses contexts."""
    model = models[0]
    if len(models) > 1 or not isinstance(model, NgramModel) or model.order == 1:
        return None
    # The others never back off, so they make a rare word likelier after any unseen context.
    if not model.settings.smoothing.endswith("kneser-ney"):
        return None
    return _without_context(model)


@lru_cache(maxsize=1)
def _without_context(model: NgramModel) -> Array:
    return log10(model.distribution(np.empty(0, np.int32))).astype(np.float32)


def _scrambled_last(perplexity: Array, gain: Array, least: float) -> Array:
    """`gain` is the log10 of how much likelier a text's order makes each of its tokens."""
    shortfall = np.clip(math.log10(least) - gain, 0, 8)
    is_scrambled = (shortfall > 0) & ~np.isnan(perplexity)
    others = np.minimum(perplexity, SCRAMBLED_RANK / 2)
    return np.where(is_scrambled, SCRAMBLED_RANK * 10**shortfall, others).astype(np.float32)


def _sums(models: Sequence[LanguageModel], texts: pa.Array, unigrams: Array | None) -> Array:
    """A row for each text. Those of a giant text's pieces add up."""
    sums = np.zeros((len(texts), _LOG10 + len(models)))
    framers = [PieceFramer(model.lexicon, model.history) for model in models]
    for part in in_pieces(_slices(texts), _SLICE_BYTES, models[0].tokenizer.breaks):
        rows = sums[part.numbers[0] : part.numbers[-1] + 1]
        framed = _framed(models, framers, part)
        text = framed[0]
        if len(text.predicted):  # A piece may be blank.
            for column, logs in enumerate(_logs(models, framed), _LOG10):
                rows[:, column] += np.add.reduceat(logs, text.offsets[:-1], dtype=np.float64)
        words, offsets, unknown = _without_ends(
            text.ids, text.spellings, text.predicted, text.offsets
        )
        rows[:, _TOKENS] += np.diff(offsets)
        rows[:, _REPEATED] += repeated_tokens(words, offsets, _sizes(part.texts))
        rows[:, _UNKNOWN] += unknown
        rows[:, _PREDICTIONS] += np.diff(text.offsets)
        if unigrams is not None:
            rows[:, _UNIGRAM_LOG10] += _summed(unigrams, text.ids, text.predicted, text.offsets)
    return sums


def _framed(
    models: Sequence[LanguageModel], framers: Sequence[PieceFramer], part: Records
) -> list[Framed]:
    """The first model's tokens, with each model's ids."""
    tokenizer = models[0].tokenizer
    if part.continues or part.open_ended:
        tokens = tokenizer.encode(part.texts)
        borders = {"continues": part.continues, "open_ended": part.open_ended}
        return [framer.frame(tokens, **borders) for framer in framers]
    if tokenizer.plain_split:  # Splitting twice costs less than making strings of the words once.
        return [frame_texts(part.texts, tokenizer, model.lexicon) for model in models]
    tokens = tokenizer.encode(part.texts)
    return [frame(tokens, model.lexicon) for model in models]


def _logs(models: Sequence[LanguageModel], framed: Sequence[Framed]) -> list[Array]:
    """Each model's log10 probabilities.

    `<unk>` is likelier in the model with the smaller vocabulary, so gibberish would look like the
    first model's domain. So for a word that the first lacks, the general model scores at least as high.
    """
    logs = [model.log10_probabilities(text)[0] for model, text in zip(models, framed, strict=True)]
    if len(logs) > 1:
        is_unknown = framed[0].ids.take(framed[0].predicted) == UNKNOWN
        np.maximum(logs[0], logs[1], out=logs[1], where=is_unknown)
    return logs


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


@kernel
def _summed(by_id: Array, ids: Array, predicted: Array, offsets: Array) -> Array:
    """Over each text's predicted tokens."""
    sums = np.zeros(len(offsets) - 1)
    for text in range(len(sums)):
        total = 0.0
        for position in predicted[offsets[text] : offsets[text + 1]]:
            total += by_id[np.uint64(ids[np.uint64(position)])]
        sums[text] = total
    return sums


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
