"""The smoothings that are worked out from counts at query time. Each returns log10, and never NaN."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from gramloom.arrays import Array
from gramloom.language.checked import CheckedArray
from gramloom.language.dataset_index import DatasetIndex
from gramloom.language.index import Match
from gramloom.language.logs import log10
from gramloom.schemas.errors import SettingsError
from gramloom.schemas.settings.language import LanguageSettings

Smoothing = Callable[[DatasetIndex, Sequence[Match], Array], Array]
"""Takes a `Match` for each order, and how many tokens (`<s>` included) precede each prediction."""


def choose_smoothing(
    source: DatasetIndex, settings: LanguageSettings, order: int
) -> Smoothing | None:
    """None, if the probabilities that the dataset stores are the ones asked for."""
    name, prepared = settings.smoothing, source.dataset.manifest.settings
    if (name, order) == ("modified-kneser-ney", prepared.order):
        return None
    if prepared.pruning(order):
        raise SettingsError(
            f"{name} at order {order} needs counts that --prune dropped; this dataset answers "
            f"modified-kneser-ney at order {prepared.order}, and anything at its unpruned orders"
        )
    interpolates = name.endswith("kneser-ney")
    for each in range(1, order + 1):  # Now, so that an open model no longer needs its dataset.
        source.counts(each, adjusted=interpolates and each < order)
    if interpolates:
        return partial(interpolated, settings.discount if name == "kneser-ney" else None)
    return partial(additive, {"mle": 0.0, "laplace": 1.0, "add-k": settings.k}[name])


def matched_orders(matches: Sequence[Match]) -> Array:
    """The length of the longest n-gram that was found for each prediction."""
    orders = np.ones(len(matches[0].row), np.int8)
    for match in matches[1:]:
        orders += match.row >= 0
    return orders


def interpolated(
    discount: float | None, source: DatasetIndex, matches: Sequence[Match], _: Array
) -> Array:
    """Kneser-Ney from the counts: raw ones at the top order, and adjusted ones below it.

    It has one `discount`, or else the three of each order that make it modified Kneser-Ney.
    """
    probability = np.array(1 / (source.index.lexicon.size - 1))
    for order, (context, row) in enumerate(matches, 1):
        counts = source.counts(order, adjusted=order < len(matches))
        count, total = stored_at(counts.count, row), stored_at(counts.total, context)
        if discount is None:
            own = counts.discounts.whole().take(np.minimum(count, 3))
            taken = stored_at(counts.discounted, context)
        else:
            own, taken = discount * (count > 0), discount * stored_at(counts.followers, context)
        smoothed = count - own + taken * probability
        probability = np.where(total > 0, smoothed / np.maximum(total, 1), probability)
    return log10(probability)


def additive(k: float, source: DatasetIndex, matches: Sequence[Match], depth: Array) -> Array:
    return add_k(*longest_counts(source, matches, depth), k, source.index.lexicon.size - 1)


def add_k(count: Array, total: Array, k: float, words: int) -> Array:
    """(count + k) / (total + k V). With k = 0 it is the MLE, and is 0 after an unseen context."""
    denominator = total + k * words
    return log10((count + k) / np.where(denominator > 0, denominator, 1))


def longest_counts(
    source: DatasetIndex, matches: Sequence[Match], depth: Array
) -> tuple[Array, Array]:
    """The raw counts of each n-gram and its context, at the top order or as near as the line allows."""
    count = total = np.zeros(1)
    for order, (context, row) in enumerate(matches, 1):
        if (wanted := np.minimum(depth + 1, len(matches)) == order).any():
            counts = source.counts(order, adjusted=False)
            count = count + stored_at(counts.count, np.where(wanted, row, -1))
            total = total + stored_at(counts.total, np.where(wanted, context, -1))
    return count, total


def stored_at(values: CheckedArray, rows: Array) -> Array:
    """0 for a row of -1."""
    found, (known,) = np.zeros(len(rows), values.unchecked.dtype), np.nonzero(rows >= 0)
    found[known] = values.take(rows[known])
    return found
