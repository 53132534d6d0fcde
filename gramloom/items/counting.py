"""Groups in, popularity and partners out. `counts.py` says what is counted.

One item is counted at a time, from the list of its events, so no table of all pairs ever exists.
"""

from typing import NamedTuple

import numpy as np

from gramloom.arrays import Array, Ragged, offsets_of
from gramloom.items.counts import BY_COUNT, Partners, Popularity
from gramloom.items.groups import Groups
from gramloom.items.steps import offer
from gramloom.jit import kernel, step

_REACH = 5
# As shares of all the groups, so that they suit a log of a week as well as one of a year.
_POPULARITY_HALF_LIVES, _PAIR_HALF_LIFE = (1 / 8, 1 / 25, 1 / 80), 1 / 8
_MOST_EVENTS_OF_A_GROUP = 2_000  # A longer group, such as a robot's, counts as this many.


class _Log(NamedTuple):
    items: Ragged  # By group.
    events: Ragged  # By item: its positions in `items.values`.
    group: Array  # By position.
    share: Array  # By group: what each of its events counts for.
    recency: Array  # By group; 1 on average.
    tie_breaker: Array  # By item: a little over 1, and more for a popular item.
    baskets: bool


class Counter:
    """Nothing depends on how items are numbered, since that may tell of held-out events."""

    def __init__(self, groups: Groups, items: int, *, baskets: bool) -> None:
        values, sizes = groups.items.values, np.diff(groups.items.offsets)
        group = groups.group_of_each_event()
        slots = np.add(values, 1, dtype=np.intp)  # Slot 0 is for unknown items.
        share = np.minimum(1, _MOST_EVENTS_OF_A_GROUP / sizes)

        def total(by_group: Array) -> Array:
            sums = np.bincount(slots, (share * by_group)[group], items + 1)
            return sums[1:].astype(np.float32)

        count = total(np.ones(len(sizes)))
        recent = [total(_recency(len(sizes), half_life)) for half_life in _POPULARITY_HALF_LIVES]
        log_size = total(np.log(sizes)) / np.where(count > 0, count, 1)
        self.popularity = Popularity(count, np.stack(recent, axis=1), log_size)

        starts = offsets_of(np.bincount(slots, minlength=items + 1)[1:])
        events = Ragged(starts, _events_by_item(values, starts))
        recency, tie_breaker = (
            _recency(len(sizes), _PAIR_HALF_LIFE),
            1 + 1e-7 * np.log1p(count, dtype=float),
        )
        self._log = _Log(groups.items, events, group, share, recency, tie_breaker, baskets)

    def partners(self, items: Array) -> Partners:
        found = Partners.none(len(items))
        _fill_partners(self._log, items.astype(np.int64), *found)
        return found


def _recency(groups: int, half_life: float) -> Array:
    weights: Array = 0.5 ** (np.arange(groups)[::-1] / (half_life * groups))
    return weights / weights.mean()  # type: ignore[no-any-return]


@kernel
def _events_by_item(items: Array, starts: Array) -> Array:
    """A counting sort, which is several times as fast as NumPy's stable one."""
    positions, ends = np.empty(starts[-1], np.int64), starts.copy()
    for position, item in enumerate(items):
        if item >= 0:
            positions[ends[item]] = position
            ends[item] += 1
    return positions


@kernel
def _fill_partners(log: _Log, items: Array, partners: Array, measures: Array) -> None:
    size = len(log.tie_breaker)
    sums, met = np.zeros((size, 4)), np.empty(size, np.int32)
    totals, keys = np.empty(4), np.empty(partners.shape[1])
    for row, item in enumerate(items):
        count = _add_pairs(log, item, sums, met)
        chosen = partners[row]
        for at in range(len(keys)):
            keys[at] = 0
        for column in range(4):
            totals[column] = 1e-30
        for partner in met[:count]:
            offer(chosen, keys, 0, BY_COUNT, partner, sums[partner, 0] * log.tie_breaker[partner])
            for column in range(4):
                totals[column] += sums[partner, column]
        _move_sums(chosen[:BY_COUNT], sums, measures[row, :BY_COUNT])
        for partner in met[:count]:
            shares = 0.0
            for column in range(4):
                shares += sums[partner, column] / totals[column]
            offer(chosen, keys, BY_COUNT, len(keys), partner, shares * log.tie_breaker[partner])
        _move_sums(chosen[BY_COUNT:], sums, measures[row, BY_COUNT:])
        for partner in met[:count]:
            for column in range(4):
                sums[partner, column] = 0


@step
def _add_pairs(log: _Log, item: int, sums: Array, met: Array) -> int:
    """Adds up the item's measures by partner, lists the partners in `met`, and says how many."""
    count = 0
    for position in log.events.values[log.events.offsets[item] : log.events.offsets[item + 1]]:
        group = log.group[position]
        start, stop = log.items.offsets[group], log.items.offsets[group + 1]
        if not log.baskets:
            start, stop = max(start, position - _REACH), min(stop, position + _REACH + 1)
        share, recency = log.share[group], log.recency[group]
        amount, weight = share, share / max(stop - start - 1, 1)
        for other in range(start, stop):
            partner = log.items.values[other]
            if partner < 0 or partner == item:
                continue
            if not log.baskets:
                amount = share / abs(other - position)
                weight = share if other == position + 1 else 0.0
            if sums[partner, 0] == 0:
                met[count] = partner
                count += 1
            sums[partner, 0] += amount
            sums[partner, 1] += weight
            sums[partner, 2] += amount * recency
            sums[partner, 3] += weight * recency
    return count


@step
def _move_sums(chosen: Array, sums: Array, measures: Array) -> None:
    """Leaves zeros behind, so that no partner is chosen twice."""
    for at, partner in enumerate(chosen):
        if partner >= 0:
            for column in range(4):
                measures[at, column], sums[partner, column] = sums[partner, column], 0
