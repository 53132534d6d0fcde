"""Training on events: learn from the earlier groups, be judged on the latest, then learn those too.

    earlier groups           older half of the held-out    newer half
    vectors and counts  -->  the ranker              -->   evidence

Nothing that is judged has seen the newer half. The model that is written has seen everything: its
vectors catch up, its counts are taken again, and its ranker learns from both halves.
"""

import logging
import math
from functools import partial

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, vector_column
from gramloom.items.counting import Counter
from gramloom.items.evidence import fitted, judge
from gramloom.items.groups import Groups
from gramloom.items.prediction import PredictingVectors
from gramloom.items.ranker import Ranker
from gramloom.items.seen import sample_of_groups
from gramloom.items.together import SIGNALS, Together
from gramloom.items.twins import TWIN_SIGNALS, Families, Twins
from gramloom.sampling.probabilities import sampling_tables
from gramloom.sampling.triples import Sampler, Sequences
from gramloom.schemas import tables
from gramloom.schemas.evidence import Evidence
from gramloom.schemas.manifest import DatasetManifest, Epoch, Shard
from gramloom.schemas.settings import TrainSettings
from gramloom.schemas.tables import FIRST_WORD
from gramloom.storage.folders import Dataset, Folder
from gramloom.storage.locations import Location
from gramloom.storage.shards import write_shard, write_table
from gramloom.threads import map_ahead
from gramloom.trainer.checkpoint import Checkpoints
from gramloom.trainer.corpus import Block, TrainingCorpus
from gramloom.trainer.embedding import EmbeddingLearner
from gramloom.trainer.loop import fit

log = logging.getLogger(__name__)

_EPOCHS = 10
# While the vectors catch up: the earlier groups that go with each held-out one, so that the rest is
# not forgotten, and the shares of the epochs and of the rate.
_EARLIER_PER_HELD_OUT, _CATCH_UP_EPOCHS, _CATCH_UP_RATE = 2, 0.5, 0.5
_ITEMS_PER_SHARD = 1 << 14


def with_event_epochs(settings: TrainSettings, dataset: DatasetManifest) -> TrainSettings:
    """`--epochs auto` for events. Twice as many gave no better neighbours on logs of orders."""
    if settings.epochs != "auto" or not dataset.settings.events:
        return settings
    return settings.model_copy(update={"epochs": _EPOCHS})


class SomeGroups(TrainingCorpus):
    """The `chosen` documents of a dataset, drawn by `seed` as if its items had these `counts`."""

    def __init__(self, dataset: Dataset, chosen: Array, counts: Array, seed: int) -> None:
        super().__init__(dataset)
        manifest, self._chosen = dataset.manifest, chosen
        tokens = math.ceil(manifest.totals.tokens * chosen.mean())  # For progress and batch sizes.
        totals = manifest.totals.model_copy(update={"tokens": tokens})
        self.dataset = Folder(dataset.location, manifest.model_copy(update={"totals": totals}))
        self.held_out = Sequences.of(tables.HELD_OUT.schema.empty_table())

        drawing = manifest.settings.model_copy(update={"seed": seed})
        is_unknown = counts < drawing.min_count
        columns = sampling_tables(np.maximum(counts, 1), manifest.sample, drawing)
        keep, noise = (
            columns[name][FIRST_WORD:] for name in ("keep_probability", "noise_probability")
        )
        keep[is_unknown] = 0
        noise[is_unknown] = 1e-30  # The sampler takes a 0 for the end of the trained words.
        noise /= noise.sum()
        self.vocabulary = pa.table({"count": np.pad(counts, (FIRST_WORD, 0)), **columns})
        self.sampler = Sampler(self.vocabulary, drawing)

    def is_stored(self, epoch: int) -> bool:
        return False  # Stored triples were drawn by the counts of all the groups.

    def _decode(self, block: Block) -> Sequences:
        found = super()._decode(block)
        return found.filter(self._chosen[found.document])


class EventTraining:
    def __init__(self, corpus: TrainingCorpus, settings: TrainSettings) -> None:
        self._corpus, self._settings, self._items = corpus, settings, len(corpus.counts)
        self._drawing = corpus.dataset.manifest.settings
        self._groups = Groups.of(corpus.dataset, np.arange(self._items))
        self._is_held_out = np.zeros(corpus.dataset.manifest.totals.documents, bool)
        self._is_held_out[corpus.held_out.document] = True
        held_out = np.bincount(corpus.held_out.tokens.values, minlength=corpus.rows)
        self._earlier_counts = corpus.counts - held_out[FIRST_WORD : corpus.rows]
        self._is_trained = self._earlier_counts >= self._drawing.min_count
        self._ranker, self._twin_ranker = Ranker.plain(SIGNALS), Ranker.plain(TWIN_SIGNALS)
        self._families: Families | None = None
        self.evidence: Evidence | None = None
        self.earlier = None  # What the learner starts on, unless the dataset holds nothing out.
        if self._is_held_out.any():
            counts, seed = self._earlier_counts, self._drawing.seed
            if not self._earlier_groups().has_a_pair():  # All there is to learn is held out.
                self._is_held_out[:], counts = False, corpus.counts
            self.earlier = SomeGroups(corpus.dataset, ~self._is_held_out, counts, seed)

    def fit(self, learner: EmbeddingLearner, checkpoints: Checkpoints) -> list[Epoch]:
        corpus, settings = self._corpus, self._settings
        self._families = learner.features.families if learner.features else None
        if self.earlier is None or not self._is_held_out.any():
            log.info(
                "the log has too few groups of several items to hold any out, so there is no evidence"
            )
            return fit(learner, self.earlier or corpus, settings, checkpoints)
        epochs = fit(learner, self.earlier, settings, checkpoints)
        self._judge(learner)
        later = Checkpoints(checkpoints.file.parent / "catching-up", checkpoints.interval)
        self._catch_up(learner, later)
        return epochs

    def write(self, root: Location, rows: int) -> list[Shard]:
        """The counts of all the groups, for the `rows` of `embeddings`, and the rankers."""
        counter = Counter(self._groups, rows, baskets=self._drawing.baskets)

        def write_partners(number: int) -> Shard:
            start = number * _ITEMS_PER_SHARD
            partners = counter.partners(np.arange(start, min(start + _ITEMS_PER_SHARD, rows)))
            return write_shard(root, tables.COOCCURRENCES, number, [partners.to_arrow()])

        ranker = tables.RANKER.of(vector_column(self._ranker.weights))
        numbers = range(-(-rows // _ITEMS_PER_SHARD))
        shards = [
            *map_ahead(write_partners, numbers, self._settings.threads),
            *write_table(root, tables.POPULARITY, counter.popularity.to_arrow()),
            *write_table(root, tables.RANKER, ranker),
            *write_table(root, tables.SEEN_GROUPS, sample_of_groups(self._corpus.dataset)),
        ]
        if self._families:
            ranker = tables.TWIN_RANKER.of(vector_column(self._twin_ranker.weights))
            shards += write_table(root, tables.TWIN_RANKER, ranker)
            shards += write_table(root, tables.FAMILIES, self._families.to_arrow())
        return shards

    def _earlier_groups(self) -> Groups:
        is_earlier = ~self._is_held_out[self._groups.documents]
        return self._groups.take(np.flatnonzero(is_earlier)).keeping(self._is_trained)

    def _judge(self, learner: EmbeddingLearner) -> None:
        """Sets the evidence, and then has the ranker learn from all the held-out groups."""
        settings, groups = self._settings, self._groups
        is_held_out = self._is_held_out[groups.documents]
        counter = Counter(self._earlier_groups(), self._items, baskets=self._drawing.baskets)
        counts = np.where(self._is_trained, self._earlier_counts, 0)
        prediction = PredictingVectors.of_weights(
            *learner.word_weights(), counts, settings, self._drawing
        )
        twins = self._twins(counter.popularity.counts)
        together = Together(
            prediction, counter.popularity, counter.partners, self._ranker, settings.threads, twins
        )

        has_vector = self._is_trained
        if learner.features:
            has_vector = has_vector | learner.features.share_a_feature_with(has_vector)
        pairs = groups.take(np.flatnonzero(is_held_out)).keeping(has_vector).pairs()
        together = together.remembering(np.unique(pairs.item[pairs.item >= 0]))
        is_newer = pairs.group >= is_held_out.sum() // 2
        fit_to = partial(fitted, together, seed=settings.seed)
        fits = map_ahead(fit_to, [pairs.filter(~is_newer), pairs], settings.threads)
        self.evidence = judge(next(fits), pairs.filter(is_newer))
        final = next(fits)
        self._ranker = final.ranker
        if final.twins:
            self._twin_ranker = final.twins.ranker

    def _twins(self, counts: Array) -> Twins | None:
        """Among all the catalog's items: the dataset's alone would tell which are about to be sold."""
        if not self._families:
            return None
        counts = np.pad(counts, (0, len(self._families.family) - len(counts)))
        return Twins(self._families, counts, self._twin_ranker)

    def _catch_up(self, learner: EmbeddingLearner, checkpoints: Checkpoints) -> None:
        corpus, settings, is_held_out = self._corpus, self._settings, self._is_held_out
        chances = np.random.default_rng(settings.seed).random(len(is_held_out))
        chosen = is_held_out | (chances < _EARLIER_PER_HELD_OUT * is_held_out.mean())
        update = {
            "epochs": max(1, round(_CATCH_UP_EPOCHS * settings.epoch_count)),
            "learning_rate": _CATCH_UP_RATE * settings.learning_rate,
        }
        gentler = settings.model_copy(update=update)
        latest = SomeGroups(corpus.dataset, chosen, corpus.counts, self._drawing.seed ^ 1)
        log.info("catching up with the %d held-out groups", is_held_out.sum())
        learner.turn_to(latest, gentler)
        fit(learner, latest, gentler, checkpoints)
