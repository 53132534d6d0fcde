"""The bags of a vocabulary under `--item-features`, and the vectors of items that have no events."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array, Ragged, offsets_of, read_only
from gramloom.bags import Bags, make_bags
from gramloom.items.catalog import Catalog
from gramloom.schemas.tables import FIRST_WORD, VOCABULARY
from gramloom.trainer.corpus import TrainingCorpus


class FeatureBags:
    """Input rows past the items' own belong to features that several items have.

    `untrained` lists the id, token and count of each item that has no row of its own, but shares a
    feature with one that has. Those that the dataset lacks get the ids after its last. `families`
    goes by row of `embeddings`: the trained items, and then those.
    """

    def __init__(self, corpus: TrainingCorpus, catalog: Catalog) -> None:
        trained = corpus.trained_words["token"]
        self._of_trained = offsets, features = catalog.features_of(trained)
        self.bags, rows = make_bags(Ragged(np.pad(offsets, (FIRST_WORD, 0)), features))
        self.extra_rows = rows.size - corpus.rows

        rare = corpus.dataset.read(VOCABULARY, ["id", "token", "count"])[corpus.rows :]
        is_in_dataset = pc.is_in(
            catalog.ids, pa.chunked_array([*trained.chunks, *rare["token"].chunks])
        )
        unsold = catalog.ids.filter(pc.invert(is_in_dataset))
        ids = np.arange(len(unsold), dtype=np.int32) + (corpus.rows + len(rare))
        others = pa.concat_tables(
            [rare, pa.table([ids, unsold, np.zeros(len(ids), np.int64)], schema=rare.schema)]
        )
        offsets, features = catalog.features_of(others["token"])
        is_learnt = np.isin(features, rows.features)
        learnt = np.diff(offsets_of(is_learnt)[offsets])
        self.untrained = others.filter(learnt > 0)
        named = pa.chunked_array([*trained.chunks, *self.untrained["token"].chunks])
        self.families = catalog.families_of(named)
        # As in a trained item's bag, with zeros for its own row and for features that none has.
        shares = np.repeat(1 / (np.diff(offsets) + 1), learnt).astype(np.float32)
        found = rows.rows[rows.features.searchsorted(features[is_learnt])].astype(np.int32)
        self._untrained_bags = Bags(
            *map(read_only, (offsets_of(learnt[learnt > 0]), found, shares))
        )

    def vectors(self, inputs: Array) -> Array:
        """By id for the trained items, and then those of `untrained`."""
        return np.concatenate([self.bags.vectors(inputs), self._untrained_bags.vectors(inputs)])

    def share_a_feature_with(self, items: Array) -> Array:
        """Marks the trained items that have a feature of one of the marked `items`."""
        offsets, features = self._of_trained
        is_shared = np.isin(features, features[np.repeat(items, np.diff(offsets))])
        return np.diff(offsets_of(is_shared)[offsets]) > 0

    def spread(self, inputs: Array) -> None:
        """The own rows hold whole vectors, from a warm start, which the bags must now add up to."""
        words = np.arange(len(self.bags.offsets) - 1)
        wanted = inputs[words]
        inputs[len(words) :] += self.bags.by_row(words, len(inputs)).vectors(inputs)[len(words) :]
        self.bags.solve_own_rows(inputs, words, wanted)
