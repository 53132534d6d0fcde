"""Scoring, prediction and generation, for any model that can give a word's probability."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, TypeVar, Unpack

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array
from gramloom.language.framing import Framed, PieceFramer, frame, frame_short_list, frame_texts
from gramloom.language.scores import Scores, ScoreTotals, whole_texts
from gramloom.reading.inputs import Source, find_inputs
from gramloom.reading.pieces import Records
from gramloom.reading.reader import Reader
from gramloom.schemas.errors import InputError, SettingsError
from gramloom.schemas.settings import ReadSettings
from gramloom.schemas.settings.language import GenerateSettings
from gramloom.schemas.signatures import takes
from gramloom.schemas.tables import END, UNKNOWN
from gramloom.storage.locations import PathLike
from gramloom.text.lexicon import Lexicon
from gramloom.text.texts import Text, as_texts, in_batches
from gramloom.text.tokenizer import Tokenizer
from gramloom.threads import available_cores, map_ahead

if TYPE_CHECKING:
    from gramloom.schemas.keywords import GenerateKeywords, ReadKeywords

_SMALLEST_BATCH, _BATCH_BYTES = 1 << 16, 1 << 20

R = TypeVar("R")


class Prediction(NamedTuple):
    token: str
    probability: float


class LanguageModel(ABC):
    """`history` is at least the number of earlier tokens that a probability depends on."""

    def __init__(self, tokenizer: Tokenizer, lexicon: Lexicon, history: int) -> None:
        self.tokenizer, self.lexicon, self.history = tokenizer, lexicon, history

    @abstractmethod
    def log10_probabilities(self, text: Framed) -> tuple[Array, Array]:
        """Of each prediction, and the length of the n-gram that it rests on."""

    @abstractmethod
    def distribution(self, history: Array) -> Array:
        """The probability of every id after these ids."""

    @abstractmethod
    def fingerprint(self) -> str:
        """A digest of all that decides the scores. It is the same on every machine."""

    def score(self, text: Text) -> float:
        """The log10 probability of one text, its end included."""
        return float(self.score_batch([text]).lines[0])

    def score_batch(self, texts: Iterable[Text] | pa.Array) -> Scores:
        parts = list(self._score_all(texts))
        return parts[0] if len(parts) == 1 else Scores.join(parts)

    def score_serially(self, texts: pa.Array) -> Scores:
        """As `score_batch`, on this thread alone, for callers that have their own threads."""
        return self._scores(self.frame(texts))

    @takes(ReadSettings)
    def score_file(
        self, inputs: PathLike | Iterable[PathLike], /, **settings: "Unpack[ReadKeywords]"
    ) -> Iterator[Scores]:
        """The scores of each record of some files, folders or globs, a batch at a time."""
        return whole_texts(self.score_pieces(inputs, **settings))

    @takes(ReadSettings)
    def score_pieces(
        self, inputs: PathLike | Iterable[PathLike], /, **settings: "Unpack[ReadKeywords]"
    ) -> Iterator[Scores]:
        """As `score_file`, in bounded memory: a giant text comes in pieces, as `open_ended` tells."""
        paths = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
        if not paths:
            raise SettingsError("name at least one input file, folder or glob")

        def score(records: Records, text: Framed) -> Scores:
            return replace(
                self._scores(text),
                ids=records.ids,
                numbers=records.numbers,
                open_ended=records.open_ended,
            )

        return self.map_files(score, find_inputs(paths, []).sources, ReadSettings.parse(settings))

    def map_files(
        self,
        work: Callable[[Records, Framed], R],
        sources: Sequence[Source],
        settings: ReadSettings,
    ) -> Iterator[R]:
        """Reads and frames some files' records, and does `work` on each batch, on every core."""
        pieces = PieceFramer(self.lexicon, self.history)

        def in_order(batches: Iterable[Records]) -> Iterator[tuple[Records, Framed | None]]:
            """A piece needs the tokens of the one before, so it is framed here."""
            for records in batches:
                text = None
                if records.continues or records.open_ended:
                    tokens = self.tokenizer.encode(records.texts)
                    text = pieces.frame(
                        tokens, continues=records.continues, open_ended=records.open_ended
                    )
                yield records, text

        def framed_work(batch: tuple[Records, Framed | None]) -> R:
            records, text = batch
            return work(records, text or self.frame(records.texts))

        reader = Reader(settings, _BATCH_BYTES, self.tokenizer.breaks)
        return map_ahead(framed_work, in_order(reader.records(sources)))

    def perplexity(self, texts: Iterable[Text] | pa.Array, *, unknown: bool = True) -> float:
        """Without `unknown`, the unknown words' own probabilities are left out."""
        totals = sum((part.totals for part in self._score_all(texts)), ScoreTotals())
        return totals.perplexity if unknown else totals.perplexity_without_unknown

    def probability(self, word: str, context: Text = "", *, mid_sentence: bool = False) -> float:
        """Of `word` after `context`, which starts a sentence unless `mid_sentence`."""
        known = self.lexicon.ids(pa.array([word]), missing=-1)[0]
        if known < 0:
            if len(tokens := self.tokenizer.tokenize(word)) != 1:
                raise InputError(
                    f"{word!r} is {len(tokens)} tokens, not one; use `score` for a text"
                )
            known = self.lexicon.ids(pa.array(tokens))[0]
        return float(self.distribution(self._history(context, mid_sentence))[known])

    def predict(
        self, context: Text = "", top: int = 10, *, mid_sentence: bool = False
    ) -> list[Prediction]:
        """The likeliest next words, `</s>` among them but not `<unk>`."""
        if top < 1:
            raise SettingsError(f"--top {top}: it must be at least 1")
        probabilities = self.distribution(self._history(context, mid_sentence))
        best = _likeliest(probabilities, top)
        tokens = self.lexicon.tokens.take(best).to_pylist()
        return list(map(Prediction, tokens, probabilities[best].tolist()))

    def predict_batch(
        self, contexts: Iterable[Text], top: int = 10, *, mid_sentence: bool = False
    ) -> list[list[Prediction]]:
        return list(
            map_ahead(lambda text: self.predict(text, top, mid_sentence=mid_sentence), contexts)
        )

    @takes(GenerateSettings)
    def generate(
        self, prompt: Text = "", **settings: "Unpack[GenerateKeywords]"
    ) -> list[list[str]]:
        """The tokens that follow `prompt` in each of `count` sampled sentences."""
        how, start = GenerateSettings.parse(settings), self._history(prompt, False)
        streams = np.random.SeedSequence(how.seed).spawn(how.count)
        made = map_ahead(
            lambda seed: self._sample(start, how, np.random.default_rng(seed)), streams
        )
        return [self.lexicon.tokens.take(ids).to_pylist() for ids in made]

    @takes(GenerateSettings)
    def generate_text(self, prompt: str = "", **settings: "Unpack[GenerateKeywords]") -> list[str]:
        """As `generate`, but each sentence is plain text, and starts with `prompt`."""
        made = self.generate(prompt, **settings)
        return [self.tokenizer.detokenize(tokens, prompt) for tokens in made]

    def frame(self, texts: pa.Array) -> Framed:
        return frame_texts(texts, self.tokenizer, self.lexicon)

    def _score_all(self, texts: Iterable[Text] | pa.Array) -> Iterable[Scores]:
        if text := frame_short_list(texts, _SMALLEST_BATCH, self.tokenizer, self.lexicon):
            return [self._scores(text)]
        whole = as_texts(texts)
        if whole.get_total_buffer_size() <= _SMALLEST_BATCH:  # Even counting the cores takes long.
            return [self.score_serially(whole)]
        size = min(max(whole.nbytes // available_cores(), _SMALLEST_BATCH), _BATCH_BYTES)
        return map_ahead(self.score_serially, in_batches(whole, size))

    def _scores(self, text: Framed) -> Scores:
        logs, orders = self.log10_probabilities(text)
        unknown = text.ids.take(text.predicted) == UNKNOWN
        return Scores(text.offsets, [text.tokens], logs, orders, unknown)

    def _history(self, context: Text, mid_sentence: bool) -> Array:
        text = frame(self.tokenizer.encode(as_texts([context]), unfinished=True), self.lexicon)
        return text.ids[-1 - text.depths[-1] + mid_sentence : -1]

    def _sample(self, start: Array, how: GenerateSettings, random: np.random.Generator) -> Array:
        history, default_length = start, 500 if self.tokenizer.spec.name == "characters" else 100
        for _ in range(how.max_tokens or default_length):
            probabilities = self.distribution(history)
            probabilities[UNKNOWN] = 0
            top = 1 if how.temperature == 0 else how.top_k
            choices = _likeliest(probabilities, top) if top else np.flatnonzero(probabilities)
            if not len(choices) and len(history) == len(start):
                raise InputError("no word has been seen after the prompt; use another --smoothing")
            if not len(choices):
                break
            weights = probabilities[choices]
            if how.temperature not in (0, 1):
                weights = (weights / weights.max()) ** (1 / how.temperature)
            sums = np.cumsum(weights)
            word = choices[sums.searchsorted(random.random() * sums[-1])]
            if word == END:
                break
            history = np.append(history, np.int32(word))
        return history[len(start) :]


def _likeliest(probabilities: Array, top: int) -> Array:
    """Ties go to the commoner word."""
    known = probabilities[END:]
    least = np.partition(known, -min(top, len(known)))[-min(top, len(known))]
    candidates = END + np.flatnonzero((known >= least) & (known > 0))
    return candidates[np.argsort(-probabilities[candidates], kind="stable")[:top]]
