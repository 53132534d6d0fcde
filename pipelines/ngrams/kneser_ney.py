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
from gramloom.schemas.manifest import Discounts
from gramloom.schemas.tables import START


class Estimate(NamedTuple):
    probability: Array  # Of each n-gram.
    backoff: Array  # g(h) of each context.


def interpolate(
    context: Array, adjusted: Array, lower: Array, discounts: Discounts, kept: Array
) -> Estimate:
    """`context` numbers each n-gram's context; `lower` is its probability under the shorter one."""
    discount = np.array([0, *discounts.values])
    contexts = int(context.max()) + 1 if len(context) else 0
    return Estimate(*_interpolate(context, contexts, adjusted, kept, lower, discount))


def interpolate_one_context(
    adjusted: Array, lower: Array, discounts: Discounts, kept: Array
) -> Estimate:
    context = np.zeros(len(adjusted), np.uint32)
    return interpolate(context, np.array(adjusted, np.int64), lower, discounts, kept)


def unigram_probabilities(adjusted: Array, discounts: Discounts, kept: Array) -> Array:
    """By id. The order below is uniform over the kept words but `<s>`, which is never predicted."""
    uniform = np.full(len(adjusted), 1 / (np.count_nonzero(kept) - 1))
    uniform[START] = 0
    return interpolate_one_context(adjusted, uniform, discounts, kept).probability


@kernel
def _interpolate(
    context: Array, contexts: int, adjusted: Array, kept: Array, lower: Array, discount: Array
) -> tuple[Array, Array]:
    sums = np.zeros((contexts, 2))  # Of a, and of D(a), in one line of the cache.
    probability = np.empty(len(adjusted))
    for row, count in enumerate(adjusted):
        taken = discount[np.uint64(min(count, 3))] if kept[row] else count
        sums[context[row], 0] += count
        sums[context[row], 1] += taken
        probability[row] = count - taken
    for row, own in enumerate(context):
        probability[row] = (probability[row] + sums[own, 1] * lower[row]) / sums[own, 0]
    backoff = np.empty(contexts)
    for own in range(contexts):
        backoff[own] = sums[own, 1] / sums[own, 0]
    return probability, backoff
