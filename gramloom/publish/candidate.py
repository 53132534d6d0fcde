"""A run as the gates see it."""

from dataclasses import dataclass

from gramloom.arrays import to_numpy
from gramloom.publish.records import Identity, Window
from gramloom.publish.runs import RunFolder
from gramloom.schemas.manifest import ModelManifest
from gramloom.schemas.record import digest
from gramloom.schemas.tables import EMBEDDINGS
from gramloom.storage.folders import Model
from gramloom.vectors.embeddings import Embeddings

NO_EARLIER_RUN = "no earlier run is kept to compare with"


@dataclass(frozen=True)
class Candidate:
    run: RunFolder
    model: Model
    vectors: Embeddings
    identity: Identity
    window: Window | None

    @classmethod
    def of(cls, run: RunFolder, model: Model) -> "Candidate":
        """A corpus is known by its word counts, whatever its files' names, packing and order."""
        manifest, vectors = model.manifest, Embeddings.load(model)
        counts = to_numpy(model.read(EMBEDDINGS, ["count"])["count"]).tolist()
        word_counts = digest([vectors.tokens, counts, manifest.totals.tokens])
        identity = Identity(fingerprint=manifest.fingerprint(), word_counts=word_counts)
        return cls(run, model, vectors, identity, run.window())

    @property
    def run_id(self) -> str:
        return self.run.run_id

    @property
    def manifest(self) -> ModelManifest:
        return self.model.manifest

    @property
    def is_of_events(self) -> bool:
        return self.manifest.dataset_settings.events
