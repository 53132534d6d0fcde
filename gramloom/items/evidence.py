"""Learning from, and judging on, groups that a model has not seen: given an item, which is next?"""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from gramloom.arrays import Array, contiguous, to_numpy
from gramloom.items.association import association
from gramloom.items.counts import BY_COUNT, PARTNERS
from gramloom.items.groups import Groups, Pairs
from gramloom.items.ranker import Ranker
from gramloom.items.together import PROPOSED, SIGNALS, Together
from gramloom.schemas.errors import InputError
from gramloom.schemas.evidence import Evidence, Quality
from gramloom.schemas.tables import EMBEDDINGS, FIRST_WORD, VOCABULARY
from gramloom.storage.folders import Dataset, Model

_TOP = BY_COUNT
_WAYS = ("model", "vectors", "cooccurrence", "best_sellers")
_MOST_ITEMS_TO_FIT = 40_000  # Their signals take 230 MB.


def fitted(together: Together, pairs: Pairs, seed: int) -> Together:
    """With rankers that have learnt from `pairs`."""
    items = np.unique(pairs.item[pairs.item >= 0])
    chosen = np.sort(np.random.default_rng(seed).permutation(items)[:_MOST_ITEMS_TO_FIT])
    ranker = _ranker_for(chosen, *_all_candidates(together, chosen), pairs, seed)
    if twins := together.twins:
        new = items[twins.having_candidates(items)]
        twins = replace(twins, ranker=_ranker_for(new, *twins.candidates(new), pairs, seed))
    return replace(together, ranker=ranker, twins=twins)


def judge(together: Together, pairs: Pairs) -> Evidence | None:
    """None if there is no pair. One that begins with an item with no vector is a miss for all."""
    if not len(pairs.item):
        return None
    counts = together.popularity.counts
    # A rank is the number of answers that come before the right one.
    ranks = {name: np.full(len(pairs.item), _TOP) for name in _WAYS}
    by_item = pairs.item.argsort(kind="stable")
    items = pairs.item[by_item]
    # Recent sales break ties, since the items' own order may tell of held-out events.
    sellers = np.lexsort((together.popularity.recent_counts[:, 0], counts))[::-1][: 2 * _TOP + 1]
    sellers = sellers[counts[sellers] > 0]
    for candidates in together.candidates(np.unique(items[items >= 0])):
        asked = candidates.items
        others = np.where(sellers == asked[:, None], -1, sellers)
        partners = candidates.found[:, :BY_COUNT]
        is_new = (others[:, :, None] != partners[:, None, :]).all(axis=2)
        answers = {
            "model": together.ranked(candidates, _TOP)[0],
            "vectors": candidates.proposed,
            "cooccurrence": np.concatenate([partners, np.where(is_new, others, -1)], axis=1),
            "best_sellers": others,
        }
        here = by_item[items.searchsorted(asked[0]) : items.searchsorted(asked[-1], "right")]
        rows = asked.searchsorted(pairs.item[here])
        for name, lists in answers.items():
            ranks[name][here] = _ranks(lists[rows], pairs.next[here])
    group = np.unique(pairs.group, return_inverse=True)[1]
    qualities = {name: _quality(ranks[name], ranks["model"], group) for name in _WAYS}
    groups, related = int(group.max()) + 1, association(together.prediction, pairs)
    return Evidence(top=_TOP, groups=groups, pairs=len(group), association=related, **qualities)


def judge_dataset(model: Model, dataset: Dataset) -> Evidence:
    """Judges a finished model on a dataset of other events."""
    if (evidence := judge(Together.of(model), groups_for(model, dataset).pairs())) is None:
        raise InputError("no group of these events has two different items, so there is no test")
    return evidence


def groups_for(model: Model, dataset: Dataset) -> Groups:
    """Another dataset's groups, with its items numbered as the model's are."""
    known = contiguous(model.read(EMBEDDINGS, ["token"])["token"])
    tokens = dataset.read(VOCABULARY, ["token"])["token"][FIRST_WORD:]
    return Groups.of(dataset, to_numpy(pc.index_in(tokens, known).fill_null(-1)))


def _all_candidates(together: Together, items: Array) -> tuple[Array, Array]:
    """The candidates of `items`, which rise, and their signals."""
    found = np.full((len(items), PARTNERS + PROPOSED), -1, np.int32)
    signals = np.zeros((*found.shape, SIGNALS), np.float32)
    for part in together.candidates(items):
        first = items.searchsorted(part.items[0])
        place = np.s_[first : first + len(part.items), : part.found.shape[1]]
        found[place], signals[place] = part.found, part.signals
    return found, signals


def _ranker_for(items: Array, found: Array, signals: Array, pairs: Pairs, seed: int) -> Ranker:
    """It learns from the pairs that begin with one of `items`, which rise."""
    used = np.isin(pairs.item, items)
    rows = items.searchsorted(pairs.item[used])
    pair, candidate = np.nonzero((found[rows] == pairs.next[used, None]) & (found[rows] >= 0))
    hits = np.zeros(found.shape, np.float32)
    np.add.at(hits, (rows[pair], candidate), 1)
    return Ranker.fit(signals, found >= 0, hits, np.bincount(rows), seed)


def _ranks(lists: Array, right: Array) -> Array:
    """Where each list has its right answer, not counting -1s; `_TOP` if it has not."""
    is_answer = lists >= 0
    is_right = is_answer & (lists == right[:, None])
    return np.where(is_right, is_answer.cumsum(axis=1) - 1, _TOP).min(axis=1, initial=_TOP)  # type: ignore[no-any-return]


def _quality(ranks: Array, model_ranks: Array, group: Array) -> Quality:
    """A group's pairs are not independent, so the margin is a ratio estimator's, over groups."""
    hits = ranks < _TOP
    leads = (model_ranks < _TOP).astype(float) - hits
    residuals = np.bincount(group, leads - leads.mean())
    variance = (residuals @ residuals) * len(residuals) / max(len(residuals) - 1, 1)
    return Quality(
        hit_rate=float(hits.mean()),
        ndcg=float((hits / np.log2(ranks + 2)).mean()),
        margin=float(variance**0.5 / len(ranks)),
    )
