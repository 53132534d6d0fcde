"""A small network that turns the signals of an item's candidates into the chance that each is next.

Logs differ in what foretells them: order, this week's best-sellers, or counts over years. So the mix
is learnt from each log's held-out groups. It is learnt as a correction to the first signal, a plain
blend of counts and vectors, and with few groups to learn from the correction stays small.

    logit = signals[0] + signals · linear + relu(signals · hidden + bias) · output

Items that are no candidates share one logit of 0, so the chances add up to less than 1.
"""

from dataclasses import dataclass

import numpy as np

from gramloom.arrays import Array

_HIDDEN, _BATCH, _RATE = 24, 192, 0.02
_PAIRS_PER_STEP, _FEWEST_STEPS, _MOST_STEPS = 20, 10, 300
# Times the squared weights, against the sum of the pairs' log likelihoods: a Gaussian prior.
_PENALTY = 20.0


@dataclass(frozen=True)
class Ranker:
    """`weights` has a row for each signal, one of biases and one of output weights.

    It has a column for each hidden unit, and then one for the linear part, whose output weight is 1.
    """

    weights: Array

    @classmethod
    def plain(cls, signals: int) -> "Ranker":
        """It makes no correction."""
        return cls(np.zeros((signals + 2, 1), np.float32))

    @classmethod
    def fit(cls, signals: Array, present: Array, hits: Array, pairs: Array, seed: int) -> "Ranker":
        """Adam on the likelihood of some pairs.

        `signals` is [items, candidates, signals], and `present` marks the candidates that there are.
        Item `i` begins `pairs[i]` pairs, and candidate `c` ends `hits[i, c]` of those.
        """
        if not present.any():
            return cls.plain(signals.shape[2])
        random = np.random.default_rng(seed)
        steps = int(np.clip(pairs.sum() // _PAIRS_PER_STEP, _FEWEST_STEPS, _MOST_STEPS))
        draws = random.choice(len(pairs), (steps, min(_BATCH, len(pairs))), p=pairs / pairs.sum())
        sample = signals[draws[:16].ravel()][present[draws[:16].ravel()]]
        mean, spread = sample.mean(axis=0), sample.std(axis=0) + np.float32(0.1)
        start, wanted = np.where(present, signals[..., 0], -np.inf), hits / pairs[:, None]

        weights = random.normal(0, 0.1, (len(mean) + 2, _HIDDEN + 1)).astype(np.float32)
        weights[:, -1] = 0
        momentum, square = np.zeros_like(weights), np.zeros_like(weights)
        for number, batch in enumerate(draws, 1):
            standard = signals[batch]
            standard -= mean
            standard /= spread
            gradient = _gradient(weights, standard, start[batch], wanted[batch])
            gradient += np.float32(2 * _PENALTY / pairs.sum()) * weights
            momentum += 0.1 * (gradient - momentum)
            square += 0.01 * (gradient**2 - square)
            rate = _RATE * (1 - number / steps) * (1 - 0.99**number) ** 0.5 / (1 - 0.9**number)
            weights -= rate * momentum / (np.sqrt(square) + 1e-8)

        weights[:-2] /= spread[:, None]  # So that it takes the signals as they are.
        weights[-2] -= mean @ weights[:-2]
        return cls(weights)

    def logits(self, signals: Array) -> Array:
        logits: Array = signals[..., 0] + _forward(self.weights, signals)[0]
        return logits


def log_total(logits: Array) -> Array:
    """Log of the sum of exponentials over each row's candidates and the one logit of all the rest."""
    largest = logits.max(axis=1, keepdims=True, initial=0)
    sums = np.exp(logits - largest).sum(axis=1, keepdims=True) + np.exp(-largest)
    return largest + np.log(sums)  # type: ignore[no-any-return]


def _forward(weights: Array, signals: Array) -> tuple[Array, Array]:
    """The correction for each candidate, and the hidden units' values.

    Each item has a small product of its own. One large product would wake BLAS's threads, which
    cost far more than they save here whenever the machine is busy.
    """
    hidden = signals @ weights[:-2, :-1]
    hidden += weights[-2, :-1]
    np.maximum(hidden, 0, out=hidden)
    linear = signals @ weights[:-2, -1].copy() + weights[-2, -1]
    return hidden @ weights[-1, :-1] + linear, hidden


def _gradient(weights: Array, signals: Array, start: Array, wanted: Array) -> Array:
    """Of the mean cross-entropy between `wanted` and the chances that the weights give."""
    corrections, hidden = _forward(weights, signals)
    logits = start + corrections
    errors = ((np.exp(logits - log_total(logits)) - wanted) / len(start)).astype(signals.dtype)
    rows = errors[:, None, :]  # [items, 1, candidates]
    gradient = np.zeros_like(weights)
    gradient[-1, :-1] = (rows @ hidden).sum(axis=0)
    gradient[:-2, -1], gradient[-2, -1] = (rows @ signals).sum(axis=0), errors.sum()
    slopes = np.multiply(hidden > 0, errors[..., None], out=hidden)
    gradient[:-2, :-1] = (signals.mT @ slopes).sum(axis=0) * weights[-1, :-1]
    gradient[-2, :-1] = (np.ones_like(rows) @ slopes).sum(axis=0) * weights[-1, :-1]
    return gradient
