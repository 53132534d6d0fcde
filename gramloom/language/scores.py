"""What scoring some texts gives."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, offsets_of


@dataclass(frozen=True)
class ScoreTotals:
    """Sums over tokens, each sentence's `</s>` among them. They add up across batches."""

    lines: int = 0
    tokens: int = 0
    unknown: int = 0
    zero_probabilities: int = 0
    log10_known: float = 0
    log10_unknown: float = 0

    def __add__(self, other: "ScoreTotals") -> "ScoreTotals":
        return ScoreTotals(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def perplexity(self) -> float:
        """Infinite if any token has probability 0."""
        return _perplexity(self.log10_known + self.log10_unknown, self.tokens)

    @property
    def perplexity_without_unknown(self) -> float:
        return _perplexity(self.log10_known, self.tokens - self.unknown)


@dataclass(frozen=True)
class Scores:
    """Text `i` has tokens `offsets[i]` to `offsets[i + 1]`. The other fields are by token."""

    offsets: Array
    spell: Sequence[Callable[[], pa.Array]]  # Each gives a chunk of `token`.
    log10_probability: Array  # Minus infinity for a probability of 0.
    order: Array  # The length of the longest n-gram that the model knew.
    unknown: Array
    # By text, where they came from files: its id, and its number among the records, from 1.
    ids: pa.Array | None = None
    numbers: Array | None = None
    open_ended: bool = False  # These are of one piece of a giant text, which goes on.

    @classmethod
    def join(cls, parts: Sequence["Scores"]) -> "Scores":
        return cls(
            offsets_of(np.concatenate([np.diff(part.offsets) for part in parts])),
            [chunk for part in parts for chunk in part.spell],
            np.concatenate([part.log10_probability for part in parts]),
            np.concatenate([part.order for part in parts]),
            np.concatenate([part.unknown for part in parts]),
        )

    @cached_property
    def token(self) -> pa.ChunkedArray:
        """Each token as it was spelt."""
        return pa.chunked_array([chunk() for chunk in self.spell])

    @property
    def lines(self) -> Array:
        """The log10 probability of each text."""
        if not len(self.log10_probability):  # Only a piece can be without even a `</s>`.
            return np.zeros(len(self.offsets) - 1)
        return np.add.reduceat(self.log10_probability, self.offsets[:-1])

    @property
    def totals(self) -> ScoreTotals:
        logs = self.log10_probability
        return ScoreTotals(
            lines=0 if self.open_ended else len(self.offsets) - 1,
            tokens=len(logs),
            unknown=int(np.count_nonzero(self.unknown)),
            zero_probabilities=int(np.count_nonzero(np.isinf(logs))),
            log10_known=float(logs.sum(where=~self.unknown)),
            log10_unknown=float(logs.sum(where=self.unknown)),
        )

    def to_arrow(self) -> pa.Table:
        """A row for each token."""
        line = np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))
        columns = ("token", "log10_probability", "order", "unknown")
        return pa.table({"line": line} | {name: getattr(self, name) for name in columns})


def whole_texts(batches: Iterable[Scores]) -> Iterator[Scores]:
    """Joins the pieces of each giant text."""
    pieces: list[Scores] = []
    for scores in batches:
        if pieces or scores.open_ended:
            pieces.append(scores)
        else:
            yield scores
        if pieces and not scores.open_ended:
            joined, pieces = Scores.join(pieces), []
            offsets = joined.offsets[[0, -1]]
            yield replace(joined, offsets=offsets, ids=scores.ids, numbers=scores.numbers)


def _perplexity(log10: float, tokens: int) -> float:
    with np.errstate(over="ignore"):
        return float(np.power(10.0, -log10 / max(tokens, 1)))
