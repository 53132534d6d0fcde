"""From the trained rows of a subword model to better word vectors than their plain mean.

1. Short n-grams weigh more, as do those that start a word and those that very many words have.
   Long n-grams and a word's own row hold what is peculiar to one word, and that hides its stem and
   its ending from an analogy.
2. A word's output row is added (Levy, Goldberg and Dagan, 2015), the more so the rarer the word.
3. The vectors are partly whitened (Artetxe and others, 2018), so that a few strong directions,
   such as frequency, do not rule every cosine.

An unseen word gets only the third step. Training is untouched.
The constants were chosen on English, and checked on German and Chinese.
"""

import numpy as np

from gramloom.arrays import Array

_LENGTH_POWER = -0.8
_PREFIX_BONUS = 0.4
_AFFIX_SHARE, _AFFIX_POWER = 0.003, 0.1  # An n-gram of over that share of the words is an affix.
_OUTPUT_SHARE = 0.35  # The size of all that is added, against that of the vectors.
_OUTPUT_COUNT_POWER = -0.4
_WHITENING = (
    0.45  # 0 leaves the vectors as they are, and 1 gives every direction the same variance.
)
_WHITENING_WORDS = 10_000  # The commonest. Rare words would add mostly their noise.
# A direction counts as having at least this share of the mean variance. A vocabulary smaller than
# the dimension leaves some directions empty, and an unseen word's noise there must not be blown up.
_LEAST_VARIANCE = 0.01


def row_weights(lengths: Array, prefixes: Array, usual_length: float) -> Array:
    """By row: the mean length of its n-grams, and the share of them that start a word."""
    return (lengths / usual_length) ** _LENGTH_POWER * (1 + _PREFIX_BONUS * prefixes)


def affix_weights(holders: Array, words: int) -> Array:
    """`holders` is the number of words that have each row."""
    weights: Array = np.maximum(holders / (_AFFIX_SHARE * words), 1) ** _AFFIX_POWER
    return weights


def restoring_weights(holders: Array, rows: Array) -> Array:
    """Rows that more words have grow longer, unless their rate was capped, as it is on a GPU.

    Rows are grouped by the logarithm of their `holders`. A group that is shorter than one of fewer
    holders is brought half way back to it, which makes both devices' vectors alike.
    """
    group = np.frexp(holders)[1]
    sums = np.bincount(group, np.sqrt(np.einsum("ij,ij->i", rows, rows)))
    sizes = sums / np.maximum(np.bincount(group), 1)
    weights: Array = np.sqrt(np.maximum.accumulate(sizes)[group] / sizes[group].clip(1e-30))
    return weights


def add_outputs(words: Array, outputs: Array, counts: Array) -> None:
    added = outputs - outputs.mean(axis=0)
    added *= (counts**_OUTPUT_COUNT_POWER).astype(np.float32)[:, None]
    if size := np.linalg.norm(added):
        added *= _OUTPUT_SHARE * np.linalg.norm(words - words.mean(axis=0)) / size
        words += added


def whitening(words: Array) -> Array:
    """The square matrix by which vectors are to be multiplied."""
    common = words[:_WHITENING_WORDS].astype(np.float64)
    moments = common.T @ common
    if not np.isfinite(moments).all():
        return np.eye(
            len(moments), dtype=np.float32
        )  # The writer will refuse them, with the cause.
    variances, directions = np.linalg.eigh(moments)
    scales = np.maximum(variances / variances.mean(), _LEAST_VARIANCE) ** (-_WHITENING / 2)
    return np.asarray((directions * scales) @ directions.T, np.float32)
