"""From the trained rows of a subword model to better word vectors than their plain mean.

1. In a known word, short n-grams weigh more. Long ones and the word's own row hold what is peculiar
   to it, and that hides its stem and its ending from an analogy. In any word, the n-grams that
   start it weigh more, since they hold its stem; an unseen word has little else to go by.
2. A word's output row is added (Levy, Goldberg and Dagan, 2015), the more so the rarer the word.
3. The vectors are partly whitened (Artetxe and others, 2018), so that a few strong directions,
   such as frequency, do not rule every cosine.

Training is untouched. The constants were chosen on English, and checked on German and Chinese.
"""

import numpy as np

from gramloom.arrays import Array
from gramloom.trainer.matrices import transform

_LENGTH_POWER = -1.15
_PREFIX_BONUS, _UNSEEN_PREFIX_BONUS = 0.25, 1.0
_OUTPUT_SHARE = 0.5  # The size of all that is added, against that of the vectors.
_OUTPUT_COUNT_POWER = -0.4
_WHITENING = 0.4  # 0 leaves the vectors as they are, and 1 gives every direction the same variance.
_WHITENING_WORDS = 10_000  # The commonest. Rare words would add mostly their noise.
# A direction counts as having at least this share of the mean variance. A vocabulary smaller than
# the dimension leaves some directions empty, and an unseen word's noise there must not be blown up.
_LEAST_VARIANCE = 0.01


def row_weights(lengths: Array, prefixes: Array, usual_length: float) -> tuple[Array, Array]:
    """Each row's weight in a known word and in an unseen one.

    By row, `lengths` is the mean length of its n-grams, and `prefixes` the share that start a word.
    """
    known = (lengths / usual_length) ** _LENGTH_POWER * (1 + _PREFIX_BONUS * prefixes)
    unseen = 1 + _UNSEEN_PREFIX_BONUS * prefixes
    return known.astype(np.float32)[:, None], unseen.astype(np.float32)[:, None]


def add_outputs(words: Array, outputs: Array, counts: Array) -> None:
    added = outputs - outputs.mean(axis=0)
    added *= (counts**_OUTPUT_COUNT_POWER).astype(np.float32)[:, None]
    if size := np.linalg.norm(added):
        added *= _OUTPUT_SHARE * np.linalg.norm(words - words.mean(axis=0)) / size
        words += added


def whiten(words: Array, others: list[Array]) -> None:
    """Applies one linear map, found from `words`, to them and to the `others`."""
    common = words[:_WHITENING_WORDS].astype(np.float64)
    moments = common.T @ common
    if not np.isfinite(moments).all():
        return  # The writer will refuse them, with the cause.
    variances, directions = np.linalg.eigh(moments)
    scales = np.maximum(variances / variances.mean(), _LEAST_VARIANCE) ** (-_WHITENING / 2)
    transform([words, *others], (directions * scales) @ directions.T)
