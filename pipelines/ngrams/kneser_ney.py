"""The formulas of interpolated modified Kneser-Ney (Chen and Goodman 1998, as `lmplz` has them).

With a the adjusted count, D its discount, and sums over the words seen after the context h:

    p(w | h) = (a - D(a)) / sum(a) + g(h) p(w | h without its farthest word)
    g(h) = sum(D(a)) / sum(a)

A pruned n-gram is discounted by its whole count, so all of its mass goes to g(h).
"""

from typing import NamedTuple

import numpy as np

from gramloom.arrays import Array
from gramloom.jit import kernel
from gramloom.pipelines.ngrams.counts import Counts
from gramloom.schemas.manifest import Discounts
from gramloom.schemas.tables import START


class Estimate(NamedTuple):
    probability: Array  # Of each n-gram.
    first: Array  # The first n-gram of each context.
    backoff: Array  # g(h) of each context.


def interpolate(ngrams: Counts, lower: Array, discounts: Discounts, kept: Array) -> Estimate:
    """`lower` is each n-gram's probability under its shorter context."""
    context, discount = np.ascontiguousarray(ngrams.words[:-1]), np.array([0, *discounts.values])
    return Estimate(*_interpolate(context, ngrams.adjusted, kept, lower, discount))


def unigram_probabilities(adjusted: Array, discounts: Discounts, kept: Array) -> Array:
    """By id. The order below is uniform over the kept words but `<s>`, which is never predicted."""
    uniform = np.full(len(adjusted), 1 / (np.count_nonzero(kept) - 1))
    uniform[START] = 0
    words = np.arange(len(adjusted), dtype=np.int32)
    return interpolate(Counts(words[None], adjusted[None]), uniform, discounts, kept).probability


@kernel
def _interpolate(
    context: Array, adjusted: Array, kept: Array, lower: Array, discount: Array
) -> tuple[Array, Array, Array]:
    size = len(adjusted)
    differs = np.zeros(size, np.uint8)
    for row in context:
        for column in range(size - 1):
            differs[column + 1] |= row[column + 1] != row[column]
    # Contexts are mostly one n-gram long, so flat passes beat a loop over each context.
    owner, first = np.empty(size, np.uint32), np.empty(size + 1, np.uint32)
    totals, backoff, probability = np.zeros(size, np.int64), np.zeros(size), np.empty(size)
    first[0] = last = 0
    for column in range(size):
        last += differs[column]
        slot = np.uint64(last)
        owner[column], first[slot + np.uint64(1)] = last, column + 1
        count = adjusted[column]
        taken = discount[np.uint64(min(count, 3))] if kept[column] else count
        totals[slot] += count
        backoff[slot] += taken
        probability[column] = count - taken
    for column in range(size):
        slot = owner[column]
        probability[column] = (probability[column] + backoff[slot] * lower[column]) / totals[slot]
    contexts = last + (size > 0)
    for index in range(contexts):
        backoff[index] /= totals[index]
    return probability, first[:contexts], backoff[:contexts]
