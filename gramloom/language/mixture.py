"""A weighted sum of language models, over all the words that any of them has.

An n-gram model gives nothing to a word that only the others have, and reads it as `<unk>` in a
context. An NNLM's `<unk>` stands for all its rare words, so it is shared among the words that the NNLM
lacks, by their unigram probabilities. Either way each part sums to 1, and so does the mix.
"""

import logging
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array
from gramloom.language.framing import Framed
from gramloom.language.logs import exp10, log10
from gramloom.language.model import LanguageModel
from gramloom.language.neural import NeuralModel
from gramloom.language.tuning import best_mix_weights, tuning_files
from gramloom.schemas.record import digest
from gramloom.schemas.settings.language import LanguageSettings
from gramloom.schemas.tables import UNKNOWN
from gramloom.text.lexicon import Lexicon
from gramloom.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)


class MixedModel(LanguageModel):
    """For each part and each word of the mix, `own_ids` has the part's id for the word, and `shares`
    how much of that id's probability the word gets."""

    def __init__(
        self, parts: Sequence[LanguageModel], weights: Sequence[float], tokenizer: Tokenizer
    ) -> None:
        words = pc.unique(pa.concat_arrays([part.lexicon.tokens for part in parts]))
        super().__init__(tokenizer, Lexicon.of(words), max(part.history for part in parts))
        self.parts, self.weights = parts, np.array(weights)
        self.own_ids = np.stack([part.lexicon.ids(words) for part in parts])
        self.shares = (self.own_ids != UNKNOWN).astype(np.float64)
        self.shares[:, UNKNOWN] = 1
        self._is_neural = np.array([isinstance(part, NeuralModel) for part in parts])
        if self._is_neural.any():
            self._share_unknown_words()

    def fingerprint(self) -> str:
        return digest([[part.fingerprint() for part in self.parts], self.weights.tolist()])

    def tune_weights(self, settings: LanguageSettings) -> None:
        """Takes the weights that give `settings.tune`, which no part has seen, its least perplexity."""
        batches = self.map_files(lambda _, text: self._by_part(text)[0], *tuning_files(settings))
        self.weights = best_mix_weights(batches)
        log.info("tuned --mix-weight to %s", ",".join(f"{weight:.4g}" for weight in self.weights))

    def log10_probabilities(self, text: Framed) -> tuple[Array, Array]:
        probabilities, orders = self._by_part(text)
        return log10(self._weighted(probabilities)), orders

    def distribution(self, history: Array) -> Array:
        return self._weighted(self._distributions(history))

    def _weighted(self, probabilities: Array) -> Array:
        """Not a matrix product, whose last digit would depend on a token's place in its batch."""
        return (self.weights[:, None] * probabilities).sum(axis=0)  # type: ignore[no-any-return]

    def _distributions(self, history: Array) -> Array:
        found = [
            part.distribution(ids[history])[ids]
            for part, ids in zip(self.parts, self.own_ids, strict=True)
        ]
        return np.stack(found) * self.shares  # type: ignore[no-any-return]

    def _by_part(self, text: Framed) -> tuple[Array, Array]:
        """Each part's probabilities, and the longest n-gram that an n-gram model has."""
        words = text.ids.take(text.predicted)
        probabilities, orders = self.shares.take(words, axis=1), np.ones(len(words), np.int8)
        for row, part in enumerate(self.parts):
            logs, own_orders = part.log10_probabilities(
                text._replace(ids=self.own_ids[row].take(text.ids))
            )
            if not self._is_neural[row] or self._is_neural.all():
                np.maximum(orders, own_orders, out=orders, where=probabilities[row] > 0)
            probabilities[row] *= exp10(logs)
        return probabilities, orders

    def _share_unknown_words(self) -> None:
        alone = self._distributions(np.empty(0, np.int32))
        # Under `mle` the unknown word has no probability of its own, but it must keep a share.
        unigrams = alone[~self._is_neural | self._is_neural.all()].sum(axis=0) + 1e-30
        for row in np.flatnonzero(self._is_neural):
            ids = self.own_ids[row]
            self.shares[row] = unigrams / np.bincount(ids, unigrams)[ids]
