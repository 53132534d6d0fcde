"""What changed between two aligned models."""

from dataclasses import dataclass

import numpy as np

from gramloom.arrays import Array
from gramloom.storage.locations import PathLike
from gramloom.vectors.embeddings import Embeddings
from gramloom.vectors.nearest import unit_rows

_COMMON_WORDS = 10_000
_BAND = 500  # Words of nearly the same frequency, whose drift is compared.


@dataclass(frozen=True)
class Drifted:
    token: str
    cosine: float
    surprise: float


@dataclass(frozen=True)
class Drift:
    """`mean_cosine` is of the commonest shared words with themselves. `new_words` are by count."""

    mean_cosine: float
    drifted: list[Drifted]
    new_words: list[str]


def shared_rows(old: Embeddings, new: Embeddings) -> tuple[Array, Array]:
    """The rows in each of the words that both have, in the new model's order."""
    rows = np.array([old.rows.get(token, -1) for token in new.tokens])
    return rows[rows >= 0], np.flatnonzero(rows >= 0)


def drift(old: PathLike | Embeddings, new: PathLike | Embeddings, top: int = 20) -> Drift:
    """The words that moved most between two aligned models, and the commonest new ones.

    Rare words always move more than common ones, so each is judged among words of its frequency.
    Its `surprise` is the distance that it moved, divided by the 90th percentile of theirs.
    """
    old = old if isinstance(old, Embeddings) else Embeddings.load(old)
    new = new if isinstance(new, Embeddings) else Embeddings.load(new)
    before, after = shared_rows(old, new)
    cosines, surprise = np.empty(len(after)), np.empty(len(after))
    for band in (
        np.array_split(np.arange(len(after)), max(1, len(after) // _BAND)) if len(after) else ()
    ):
        cosines[band] = (
            unit_rows(old.vectors[before[band]]) * unit_rows(new.vectors[after[band]])
        ).sum(axis=1)
        distance = 1 - cosines[band]
        surprise[band] = distance / max(np.quantile(distance, 0.9), 1e-6)
    worst = np.argsort(-surprise, kind="stable")[:top]
    fresh = np.setdiff1d(np.arange(len(new)), after)[:top]
    return Drift(
        float(cosines[:_COMMON_WORDS].sum() / max(1, len(cosines[:_COMMON_WORDS]))),
        [
            Drifted(
                new.tokens[after[at]], round(float(cosines[at]), 4), round(float(surprise[at]), 1)
            )
            for at in worst
        ],
        [new.tokens[row] for row in fresh],
    )
