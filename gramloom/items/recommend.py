"""What to offer somebody, given a basket or a recent history."""

import logging
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gramloom.arrays import Array
from gramloom.items.neighbours import names_in, predictor_of
from gramloom.schemas.errors import InputError, system_errors
from gramloom.schemas.settings.items import RecommendSettings
from gramloom.storage.folders import Model, open_model
from gramloom.storage.locations import PathLike
from gramloom.storage.snapshots import one_version
from gramloom.text.tokenizer import Tokenizer
from gramloom.vectors.ids import Id, as_token

log = logging.getLogger(__name__)

_FEWEST_ANSWERS_OF_EACH = 64
_HISTORY_DECAY = 2  # An item of a history counts as its distance from the end to minus this power.
_UNKNOWN_ITEMS_SHOWN = 5


class Recommendation(NamedTuple):
    token: str
    score: float
    label: str | None


class Recommender:
    """A model held in memory, to answer many times."""

    def __init__(self, model: Model, shards_kept: int | None = None) -> None:
        """With `shards_kept`, counts are read as they are needed, and the folder must stay."""
        self._predict, self._tokenizer = predictor_of(model, shards_kept), Tokenizer.of(model)
        self._tokens, self._labels = names_in(model)
        self._rows = {token: row for row, token in enumerate(self._tokens.to_pylist())}
        prepared = model.manifest.dataset_settings
        self._is_ordered = prepared.events and not prepared.baskets

    @classmethod
    @system_errors()
    @one_version
    def load(cls, path: PathLike) -> "Recommender":
        return cls(open_model(path))

    @system_errors()
    def recommend(self, items: Iterable[Id], top: int = 10) -> list[Recommendation]:
        """The likeliest next items, other than `items`. A history is given oldest first.

        A score is the log of the mean, over `items`, of the chance that the answer follows each. In
        a history, later items count more. Unknown items are left out with a warning.
        """
        top, rows = RecommendSettings.parse({"top": top}).top, self._known_rows(items)
        asked, which = np.unique(rows, return_inverse=True)
        weights: Array = np.ones(len(asked))
        if self._is_ordered:
            steps_back = np.arange(len(rows))[::-1]
            weights = np.bincount(which, (1.0 + steps_back) ** -_HISTORY_DECAY)

        batches = list(self._predict(asked, max(top + len(asked), _FEWEST_ANSWERS_OF_EACH)))
        found = np.concatenate([batch.found for batch in batches])
        chances = np.exp(np.concatenate([batch.scores for batch in batches]), dtype=float)
        chances *= weights[:, None] / weights.sum()
        is_new = (found >= 0) & ~np.isin(found, asked)
        answers, which = np.unique(found[is_new], return_inverse=True)
        sums = np.bincount(which, chances[is_new])
        best = np.argsort(-sums, kind="stable")[:top]
        tokens = self._tokens.take(answers[best]).to_pylist()
        labels: list[str | None] = [None] * len(best)
        if self._labels is not None:
            labels = self._labels.take(answers[best]).to_pylist()
        return list(map(Recommendation, tokens, np.log(sums[best]).tolist(), labels))

    def _known_rows(self, items: Iterable[Id]) -> Array:
        if isinstance(items, str):
            raise InputError("expected several items, not one string; put it in a list")
        rows, unknown = [], []
        for item in (as_token(each, self._rows) for each in items):
            spelt = (self._rows.get(spelling) for spelling in self._tokenizer.spellings(item))
            if (row := next((row for row in spelt if row is not None), None)) is None:
                unknown.append(item)
            else:
                rows.append(row)
        shown = ", ".join(map(repr, unknown[:_UNKNOWN_ITEMS_SHOWN]))
        if more := len(unknown[_UNKNOWN_ITEMS_SHOWN:]):
            shown += f" and {more:,} more"
        if not rows:
            raise InputError(
                f"the model does not know {shown}" if unknown else "name at least one item"
            )
        if unknown:
            log.warning("left out, since the model does not know them: %s", shown)
        return np.array(rows)
