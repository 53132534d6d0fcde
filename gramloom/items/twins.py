"""Offering items that have never been sold, to go with new items of the same kind.

Items with exactly the same features are a family, and each other's twins. A range of flavours or sizes
is launched together and bought together, but no count can show that yet, and their vectors are equal.
What tells one launch from the rest of its family is that a catalog lists it together. So the candidates
of a barely sold item are its unsold twins from the nearest rows, and a ranker of their own learns from
the held-out groups how often each comes next.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, to_numpy
from gramloom.items.ranker import Ranker, log_total
from gramloom.schemas.tables import FAMILIES, TWIN_RANKER
from gramloom.storage.folders import Model

TWIN_SIGNALS = 5
_CANDIDATES = 8
_MOST_EVENTS = 4  # An item with more has its own counts to go by.
_PLAIN_CHANCE = 0.02  # Until the ranker has learnt better, for an unsold item's only twin.
_FAR = 1 << 32  # Farther than any two rows of a catalog.


class Families(NamedTuple):
    """By row of `embeddings`: its family, and its row in the catalog. Both are -1 with no features."""

    family: Array
    place: Array

    def to_arrow(self) -> pa.Table:
        return FAMILIES.of(*(column.astype(np.int32) for column in self))


@dataclass(frozen=True)
class Twins:
    families: Families
    counts: Array
    ranker: Ranker

    @classmethod
    def of(cls, model: Model, counts: Array) -> "Twins | None":
        if not model.shards(FAMILIES):
            return None
        families = Families(*map(to_numpy, model.read(FAMILIES).columns))
        return cls(families, counts, Ranker(model.matrix(TWIN_RANKER)))

    def having_candidates(self, items: Array) -> Array:
        """Marks them."""
        marks: Array = (self.counts[items] <= _MOST_EVENTS) & (self._unsold_twins(items) > 0)
        return marks

    def candidates(self, items: Array) -> tuple[Array, Array]:
        """Each item's unsold twins, nearest first and ending in -1s, and their signals."""
        unsold, keys = self._unsold, self._keys
        places = self._unsold_keys.searchsorted(keys[items])[:, None]
        places = places + np.arange(-_CANDIDATES, _CANDIDATES + 1)
        found = unsold.take(places, mode="clip")
        distances = np.abs(keys[found] - keys[items, None])
        is_twin = (places >= 0) & (places < len(unsold)) & (distances > 0) & (distances < _FAR)
        distances[~is_twin], found[~is_twin] = _FAR, -1
        nearest = np.argsort(distances, axis=1, kind="stable")[:, :_CANDIDATES]

        rank, distance = np.log1p(np.arange(_CANDIDATES)), np.take_along_axis(distances, nearest, 1)
        events = np.log1p(self.counts[items, None])
        rivals = np.log(self._unsold_twins(items))[:, None]
        plain = np.log(_PLAIN_CHANCE) - rank - events - rivals / 2
        # Stored rankers depend on exactly these, in this order.
        signals = np.broadcast_arrays(plain, rank, np.log(distance), rivals, events)
        return np.take_along_axis(found, nearest, 1), np.stack(signals, axis=2, dtype=np.float32)

    def added_to(self, items: Array, found: Array, scores: Array) -> tuple[Array, Array]:
        """The items' other answers and their log probabilities, with the twins in more columns."""
        rows, more = np.flatnonzero(self.having_candidates(items)), ((0, 0), (0, _CANDIDATES))
        found = np.pad(found, more, constant_values=-1)
        scores = np.pad(scores, more, constant_values=-np.inf)
        if len(rows):
            found[rows, -_CANDIDATES:], signals = self.candidates(items[rows])
            logits = np.where(found[rows, -_CANDIDATES:] >= 0, self.ranker.logits(signals), -np.inf)
            scores[rows, -_CANDIDATES:] = logits
            scores[rows] -= log_total(logits)  # The others share what the twins leave.
        return found, scores

    def _unsold_twins(self, items: Array) -> Array:
        family = self.families.family[items]
        twins = self._unsold_by_family[family] - (self.counts[items] == 0)
        return np.where(family >= 0, twins, 0)

    @cached_property
    def _keys(self) -> Array:
        """They sort by family and then by place, and are far apart between families."""
        keys: Array = self.families.family.astype(np.int64) * (2 * _FAR) + self.families.place
        return keys

    @cached_property
    def _unsold(self) -> Array:
        """In the order of their keys."""
        rows = np.flatnonzero((self.counts == 0) & (self.families.family >= 0))
        return rows[self._keys[rows].argsort()]

    @cached_property
    def _unsold_keys(self) -> Array:
        return self._keys[self._unsold]

    @cached_property
    def _unsold_by_family(self) -> Array:
        family = self.families.family
        return np.bincount(family[self._unsold], minlength=max(family.max(), 0) + 1)
