"""A trained NNLM, run with NumPy, alone or mixed with an n-gram model."""

import logging

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, contiguous
from gramloom.language.framing import Framed
from gramloom.language.model import LanguageModel
from gramloom.language.ngram import NgramModel
from gramloom.language.smoothing import log10
from gramloom.language.tuning import best_mix_weight, tuning_files
from gramloom.schemas import tables
from gramloom.schemas.errors import InputError
from gramloom.schemas.record import digest
from gramloom.schemas.settings.language import LanguageSettings
from gramloom.schemas.tables import RESERVED, START, UNKNOWN
from gramloom.storage.folders import Model
from gramloom.text.lexicon import Lexicon
from gramloom.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)

_SCORES_AT_A_TIME = 1 << 22


class NeuralModel(LanguageModel):
    """Words under the dataset's `--min-count` are unknown to it."""

    def __init__(self, model: Model) -> None:
        words = contiguous(model.read(tables.EMBEDDINGS, ["token"])["token"])
        lexicon = Lexicon.of(pa.concat_arrays([pa.array(RESERVED), words]))
        super().__init__(Tokenizer.of(model), lexicon, model.manifest.settings.history)
        reserved, self._hidden, self._outputs = (
            model.matrix(tables.weights(name)) for name in ("reserved", "hidden", "outputs")
        )
        self._embeddings = np.concatenate([reserved, model.matrix(tables.EMBEDDINGS)])
        self._back = np.arange(1, self.history + 1)
        self._manifest = model.manifest

    def fingerprint(self) -> str:
        return digest([self._manifest.fingerprint(), self.tokenizer.spec.model_dump()])

    def log10_probabilities(self, text: Framed) -> tuple[Array, Array]:
        logs, step = np.empty(len(text.predicted)), max(1, _SCORES_AT_A_TIME // len(self._outputs))
        for start in range(0, len(logs), step):
            positions = text.predicted[start : start + step]
            depth = text.depths[positions]
            logits = self._logits(
                text.ids[positions[:, None] - np.minimum(self._back, depth[:, None])]
            )
            right = logits[np.arange(len(positions)), text.ids[positions]]
            logs[start : start + step] = right - np.log(np.exp(logits, out=logits).sum(axis=1))
        return logs / np.log(10), (
            1 + np.minimum(text.depths[text.predicted], len(self._back))
        ).astype(np.int8)

    def distribution(self, history: Array) -> Array:
        filler = START if len(history) and history[0] == START else UNKNOWN
        padded = np.concatenate([np.full(len(self._back), filler), history])
        weights: Array = np.exp(self._logits(padded[None, -self._back])[0].astype(np.float64))
        return weights / weights.sum()  # type: ignore[no-any-return]

    def _logits(self, histories: Array) -> Array:
        """Less their maximum. The nearest word comes first; a layer's last column is its bias."""
        inputs = self._embeddings[histories].reshape(len(histories), -1)
        hidden = np.tanh(inputs @ self._hidden[:, :-1].T + self._hidden[:, -1])
        logits: Array = np.pad(hidden, ((0, 0), (0, 1)), constant_values=1) @ self._outputs.T
        logits[:, START] = -np.inf
        logits -= logits.max(axis=1, keepdims=True)
        return logits


class MixedModel(LanguageModel):
    """`weight` times the NNLM, plus the rest times the n-gram model, over the latter's words.

    What the NNLM gives to its unknown word is shared among the words that this stands for, by their
    unigram probabilities. So the mix sums to 1, and its perplexity compares with the n-gram model's.
    """

    def __init__(self, neural: NeuralModel, ngram: NgramModel, weight: float) -> None:
        super().__init__(ngram.tokenizer, ngram.lexicon, max(neural.history, ngram.history))
        self.neural, self.ngram, self.weight = neural, ngram, weight
        known, words = neural.lexicon.tokens, ngram.lexicon.tokens
        if known != words[: len(known)].cast(pa.string()):
            raise InputError(
                "--mix takes the dataset that the nnlm was trained on, or one with its words"
            )
        self._classes = np.arange(len(words), dtype=np.int32)
        self._classes[len(known) :] = UNKNOWN
        # Under `mle` the unknown word has no probability of its own, but it must keep a share.
        unigrams = ngram.distribution(np.empty(0, np.int32)) + 1e-30
        self._shares = unigrams / np.bincount(self._classes, unigrams)[self._classes]

    def fingerprint(self) -> str:
        return digest([self.neural.fingerprint(), self.ngram.fingerprint(), self.weight])

    def tune_weight(self, settings: LanguageSettings) -> None:
        """Takes the weight that gives `settings.tune`, which neither has seen, its least perplexity."""
        both = self.map_files(lambda _, text: self._both(text)[:2], *tuning_files(settings))
        self.weight = best_mix_weight(both)
        log.info("tuned --mix-weight to %.3f", self.weight)

    def log10_probabilities(self, text: Framed) -> tuple[Array, Array]:
        neural, ngram, orders = self._both(text)
        return log10(self.weight * neural + (1 - self.weight) * ngram), orders

    def distribution(self, history: Array) -> Array:
        neural = self.neural.distribution(self._classes[history])[self._classes] * self._shares
        mixed: Array = self.weight * neural + (1 - self.weight) * self.ngram.distribution(history)
        return mixed

    def _both(self, text: Framed) -> tuple[Array, Array, Array]:
        neural, _ = self.neural.log10_probabilities(text._replace(ids=self._classes[text.ids]))
        ngram, orders = self.ngram.log10_probabilities(text)
        return 10**neural * self._shares[text.ids[text.predicted]], 10**ngram, orders
