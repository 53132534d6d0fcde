"""Which items come with an item, by a model of events: counts and vectors propose, a ranker decides."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gramloom.arrays import Array, read_only
from gramloom.items.counts import PARTNERS, PartnersOf, Popularity, stored_partners
from gramloom.items.prediction import PredictingVectors
from gramloom.items.ranker import Ranker, log_total
from gramloom.items.steps import dot
from gramloom.items.top import Best
from gramloom.items.twins import Twins
from gramloom.jit import kernel
from gramloom.schemas.tables import RANKER
from gramloom.storage.folders import Model
from gramloom.threads import map_ahead

SIGNALS = 18
PROPOSED = 32
"""The vectors' best answers, which are candidates beside the item's partners."""

# A rare item's output vector says little, so only its counts propose it. That shortens the search.
_LEAST_COUNT, _FEWEST_PROPOSABLE = 5, 5_000
# In the plain blend, the vectors count for this many events, and give this share to the candidates.
_PRIOR_EVENTS, _PRIOR_SHARE = 100, 0.25
# Added to each measure before its logarithm: a part of what one group adds.
_MEASURE_FLOORS = np.array([0.3, 0.03, 0.3, 0.03], np.float32)
_CANDIDATES_AT_A_TIME = 1 << 14


class _Proposals(NamedTuple):
    """For the items that were asked for from position `start` on."""

    start: int
    items: Array
    partners: Array
    measures: Array
    by_vectors: Array

    def part(self, start: int, rows: Array | slice) -> "_Proposals":
        return _Proposals(start, *(column[rows] for column in self[1:]))


class Candidates(NamedTuple):
    """Of `items`: their partners, and then the proposals. -1 stands for none, or for a repeat."""

    items: Array
    found: Array
    signals: Array
    proposed: Array  # The vectors' answers as they gave them.


@dataclass(frozen=True)
class Together:
    prediction: PredictingVectors
    popularity: Popularity
    partners_of: PartnersOf
    ranker: Ranker
    threads: int | None = None
    twins: Twins | None = None
    remembered: _Proposals | None = None

    @classmethod
    def of(cls, model: Model, shards_kept: int | None = 2) -> "Together":
        partners, ranker = stored_partners(model, shards_kept), Ranker(model.matrix(RANKER))
        prediction, popularity = PredictingVectors.of(model), Popularity.of(model)
        twins = Twins.of(model, popularity.counts)
        return cls(prediction, popularity, partners, ranker, twins=twins)

    def remembering(self, items: Array) -> "Together":
        """One that answers only for these items, which rise, but with no more counting or searching."""
        if not len(items):
            return self
        _, *columns = zip(*self._found_anew(items, PROPOSED), strict=True)
        return replace(self, remembered=_Proposals(0, *map(np.concatenate, columns)))

    def best(self, items: Array, top: int) -> Iterator[Best]:
        """The likeliest next items after each of `items`, and their log probabilities."""

        def answer(part: _Proposals) -> Best:
            return Best(part.start, *self.ranked(self._describe(part), top))

        return map_ahead(answer, self._proposals(items, max(top, PROPOSED)), self.threads)

    def candidates(self, items: Array) -> Iterator[Candidates]:
        """In batches."""
        return map_ahead(self._describe, self._proposals(items, PROPOSED), self.threads)

    def ranked(self, candidates: Candidates, top: int) -> tuple[Array, Array]:
        """The best `top` of each item's candidates, ending in -1s, and their log probabilities."""
        logits = np.where(candidates.found >= 0, self.ranker.logits(candidates.signals), -np.inf)
        logits -= log_total(logits[:, : PARTNERS + PROPOSED])  # The same, whatever `top` is.
        found = candidates.found
        if self.twins:
            found, logits = self.twins.added_to(candidates.items, found, logits)
        order = np.argsort(-logits, axis=1, kind="stable")[:, :top]
        return np.take_along_axis(found, order, 1), np.take_along_axis(logits, order, 1)

    @cached_property
    def _proposable(self) -> Array:
        counts = self.popularity.counts
        least = np.sort(counts)[-_FEWEST_PROPOSABLE:][0]
        return (counts >= min(least, _LEAST_COUNT)) & (counts > 0)

    @cached_property
    def _by_item(self) -> Array:
        """Log popularity, three log trends, the size of its groups, and its vector's length."""
        count, recent, log_group_size = self.popularity
        trends = np.log((recent + 3) / (count[:, None] + 3))
        lengths = np.sqrt(np.einsum("ij,ij->i", self.prediction.inputs, self.prediction.inputs))
        return np.column_stack([np.log(count + 3), trends, log_group_size, lengths + 1e-9])

    def _proposals(self, items: Array, top: int) -> Iterator[_Proposals]:
        step = max(1, _CANDIDATES_AT_A_TIME // (PARTNERS + top))
        if known := self.remembered:
            rows = known.items.searchsorted(items)
            for at in range(0, len(rows), step):
                yield known.part(at, rows[at : at + step])
            return
        for batch in self._found_anew(items, top):
            for at in range(0, len(batch.items), step):
                yield batch.part(batch.start + at, slice(at, at + step))

    def _found_anew(self, items: Array, top: int) -> Iterator[_Proposals]:
        def with_partners(batch: Best) -> _Proposals:
            asked = items[batch.start : batch.start + len(batch.found)]
            return _Proposals(batch.start, asked, *self.partners_of(asked), batch.found)

        batches = self.prediction.best(items, top, self._proposable)
        return map_ahead(with_partners, batches, self.threads)

    def _describe(self, part: _Proposals) -> Candidates:
        _, items, partners, known, proposed = part
        found = np.concatenate([partners, proposed], axis=1)
        measures = np.pad(known, ((0, 0), (0, proposed.shape[1]), (0, 0)))
        inputs, outputs, bias = self.prediction
        _drop_repeats(found)
        vectors = read_only(inputs), read_only(outputs)
        forward, backward, between_inputs = _products(*vectors, items.astype(np.int64), found)
        own, theirs = self._by_item[items, None], self._by_item.take(found, axis=0)

        scores = np.where(found >= 0, forward + bias[found], -np.inf).clip(-60, 60)
        total = np.log(np.exp(scores[:, : PARTNERS + PROPOSED]).sum(axis=1, keepdims=True))
        prior = _PRIOR_EVENTS * _PRIOR_SHARE * np.exp(scores - total)
        blend = (measures[..., 1] + prior) / (self.popularity.counts[items, None] + _PRIOR_EVENTS)

        # The blend, with half the candidate's trend; the counts; what the vectors say in each
        # direction; the candidate and the item by themselves; and the vectors' confidence.
        # Stored rankers depend on exactly these, in this order.
        signals = np.empty((*found.shape, SIGNALS), np.float32)
        signals[..., 0] = np.log(blend + 1e-12) + theirs[..., 2] / 2
        signals[..., 1:5] = np.log(measures + _MEASURE_FLOORS)
        signals[..., 5], signals[..., 6] = forward, backward
        signals[..., 7] = between_inputs / (own[..., 5] * theirs[..., 5])  # The cosine.
        signals[..., 8:13], signals[..., 13:16] = theirs[..., :5], own[..., [0, 2, 4]]
        signals[..., 16], signals[..., 17] = total, scores.clip(min=-30) - total.clip(min=-30)
        return Candidates(items, found, signals, proposed)


@kernel
def _drop_repeats(found: Array) -> None:
    """Puts -1 for each proposal that is a partner too."""
    for candidates in found:
        for place in range(PARTNERS, len(candidates)):
            repeats = 0
            for partner in range(PARTNERS):
                repeats += candidates[partner] == candidates[place]
            if repeats:
                candidates[place] = -1


@kernel
def _products(inputs: Array, outputs: Array, items: Array, found: Array) -> Array:
    """Of each item with its candidates: input · output, output · input, and input · input."""
    products = np.zeros((3, *found.shape), np.float32)
    for row, item in enumerate(items):
        for place, other in enumerate(found[row]):
            if other >= 0:
                products[0, row, place] = dot(inputs[item], outputs[other])
                products[1, row, place] = dot(outputs[item], inputs[other])
                products[2, row, place] = dot(inputs[item], inputs[other])
    return products
