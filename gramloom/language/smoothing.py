"""From what the trie matched to probabilities. Each smoothing returns log10, and never NaN."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from gramloom.arrays import Array
from gramloom.discounts import estimate_discounts
from gramloom.jit import kernel
from gramloom.language.index import Index
from gramloom.language.search import Match
from gramloom.schemas.errors import SettingsError
from gramloom.schemas.manifest import DatasetManifest
from gramloom.schemas.settings.language import LanguageSettings
from gramloom.schemas.tables import START

Smoothing = Callable[[Sequence[Match], Array], Array]
"""Takes a `Match` for each order, and how many tokens (`<s>` included) precede each prediction."""


def choose_smoothing(
    index: Index, manifest: DatasetManifest, settings: LanguageSettings, order: int
) -> Smoothing:
    name, prepared = settings.smoothing, manifest.settings
    if order > prepared.order:
        raise SettingsError(f"--order {order}: the dataset was prepared to order {prepared.order}")
    if (name, order) == ("modified-kneser-ney", prepared.order):
        return partial(stored, index)
    if prepared.pruning(order):
        raise SettingsError(
            f"{name} at order {order} needs counts that --prune dropped; this dataset answers "
            f"modified-kneser-ney at order {prepared.order}, and anything at its unpruned orders"
        )
    if name == "kneser-ney":
        return partial(interpolated, index, [(settings.discount,) * 3] * order)
    if name == "modified-kneser-ney":
        top = estimate_discounts(order, index.raw_counts_of_counts[order - 1])
        return partial(
            interpolated, index, [d.values for d in (*manifest.discounts[: order - 1], top)]
        )
    return partial(additive, index, {"mle": 0.0, "laplace": 1.0, "add-k": settings.k}[name])


def stored(index: Index, matches: Sequence[Match], _: Array) -> Array:
    """The longest n-gram's probability, times the backoff of every longer context."""
    orders = matched_orders(matches)
    logs = np.zeros(len(orders))
    for order, (context, row) in enumerate(matches, 1):
        ending = np.flatnonzero(orders == order)
        logs[ending] += index.levels[order - 1].log.take(row.take(ending))
        if order > 1:
            backing = np.flatnonzero((orders < order) & (context >= 0))
            logs[backing] += index.levels[order - 2].backoff.take(
                context.take(backing, mode="clip")
            )
    return logs


def matched_orders(matches: Sequence[Match]) -> Array:
    """The length of the longest n-gram that was found for each prediction."""
    orders = np.ones(len(matches[0].row), np.int8)
    for match in matches[1:]:
        orders += match.row >= 0
    return orders


def interpolated(
    index: Index, discounts: Sequence[tuple[float, ...]], matches: Sequence[Match], _: Array
) -> Array:
    """Kneser-Ney from the counts: raw ones at the top order, and adjusted ones below it."""
    probability = np.array(1 / (len(index.lexicon.tokens) - 1))
    for order, (match, values) in enumerate(zip(matches, discounts, strict=True), 1):
        discount = np.array([0, *values])
        count, total, taken = _counts(index, order, match, order == len(matches), discount)
        smoothed = count - discount[np.minimum(count, 3)] + taken * probability
        probability = np.where(total > 0, smoothed / np.maximum(total, 1), probability)
    return log10(probability)


def additive(index: Index, k: float, matches: Sequence[Match], depth: Array) -> Array:
    return add_k(*longest_counts(index, matches, depth), k, len(index.lexicon.tokens) - 1)


def add_k(count: Array, total: Array, k: float, words: int) -> Array:
    """(count + k) / (total + k V). With k = 0 it is the MLE, and is 0 after an unseen context."""
    denominator = total + k * words
    return log10((count + k) / np.where(denominator > 0, denominator, 1))


def longest_counts(index: Index, matches: Sequence[Match], depth: Array) -> tuple[Array, Array]:
    """The raw counts of each n-gram and its context, at the top order or as near as the line allows."""
    counts = totals = np.zeros(1)
    for order, match in enumerate(matches, 1):
        if (wanted := np.minimum(depth + 1, len(matches)) == order).any():
            context = match.context if order == 1 else np.where(wanted, match.context, -1)
            count, total, _ = _counts(index, order, Match(context, match.row), True, np.zeros(4))
            counts, totals = np.where(wanted, count, counts), np.where(wanted, total, totals)
    return counts, totals


def log10(probability: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.log10(probability)


def _counts(
    index: Index, order: int, match: Match, raw: bool, discount: Array
) -> tuple[Array, Array, Array]:
    """Each n-gram's count, and over its context's continuations the sums of counts and discounts."""
    level = index.levels[order - 1]
    counts = level.raw if raw else level.adjusted
    count, (found,) = np.zeros(len(match.row), np.int64), np.nonzero(match.row >= 0)
    count[found] = counts.take(match.row[found])
    if order == 1:  # `<s>` has a raw count, but never follows anything.
        spans = np.array([[0, START], [START + 1, len(counts)]])
        totals, taken = _sums(counts.whole(), spans, discount)
        return count, totals.sum(keepdims=True), taken.sum(keepdims=True)
    contexts, which = np.unique(match.context, return_inverse=True)
    spans = np.zeros((len(contexts), 2), np.int64)
    spans[contexts >= 0] = index.levels[order - 2].followers.take(contexts[contexts >= 0])
    totals, taken = _sums(counts.sound_in(spans), spans, discount)
    return count, totals[which], taken[which]


@kernel
def _sums(counts: Array, spans: Array, discount: Array) -> tuple[Array, Array]:
    totals, taken = np.zeros(len(spans)), np.zeros(len(spans))
    for index, (start, stop) in enumerate(spans):
        for count in counts[start:stop]:
            totals[index] += count
            taken[index] += discount[min(max(int(np.int64(count)), 0), 3)]
    return totals, taken
