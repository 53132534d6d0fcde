"""A trained NNLM, run with NumPy."""

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, contiguous
from gramloom.language.framing import Framed
from gramloom.language.model import LanguageModel
from gramloom.schemas import tables
from gramloom.schemas.record import digest
from gramloom.schemas.tables import RESERVED, START, UNKNOWN
from gramloom.storage.folders import Model
from gramloom.text.lexicon import Lexicon
from gramloom.text.tokenizer import Tokenizer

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
        self._back = np.arange(1, self.history + 1)  # How far back each word of a history is.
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
        orders = 1 + np.minimum(text.depths[text.predicted], self.history)
        return logs / np.log(10), orders.astype(np.int8)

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
