"""What vectors alone predict: `input · output + log noise probability`.

But for a constant, that is the log probability of the output's item beside the input's.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gramloom.arrays import Array, to_numpy
from gramloom.items.top import Best, top_targets
from gramloom.schemas import tables
from gramloom.schemas.settings import PrepareSettings, TrainSettings
from gramloom.storage.folders import Model
from gramloom.vectors.nearest import unit_rows

_COSINE_SCALE = 2.0


class PredictingVectors(NamedTuple):
    """By row of `embeddings`. What has no count has a bias of minus infinity."""

    inputs: Array
    outputs: Array
    bias: Array

    @classmethod
    def of(cls, model: Model) -> "PredictingVectors":
        from gramloom.text.subword_vectors import trained_inputs  # It is slow to import.

        manifest = model.manifest
        counts = to_numpy(model.read(tables.EMBEDDINGS, ["count"])["count"]).copy()
        counts[manifest.totals.trained_words :] = 0
        outputs = model.matrix(tables.weights("outputs"))[tables.FIRST_WORD :]
        inputs = trained_inputs(model)
        return cls.of_weights(inputs, outputs, counts, manifest.settings, manifest.dataset_settings)

    @classmethod
    def of_weights(
        cls,
        inputs: Array,
        outputs: Array,
        counts: Array,
        training: TrainSettings,
        drawing: PrepareSettings,
    ) -> "PredictingVectors":
        noise = np.zeros(len(counts))
        noise[counts > 0] = counts[counts > 0] ** drawing.noise_exponent
        with np.errstate(divide="ignore"):
            bias = np.log(noise / max(noise.sum(), 1e-300)).astype(np.float32)
        if training.loss == "softmax":  # It draws no noise.
            bias[counts > 0] = 0
        elif (
            training.loss == "hierarchical"
        ):  # Its outputs are a tree's nodes: the cosine stands in.
            inputs = outputs = _COSINE_SCALE * unit_rows(inputs)
        return cls(inputs, outputs, bias)

    def best(self, items: Array, top: int, among: Array | None = None) -> Iterator[Best]:
        """For each of `items`, in batches. `among` marks the rows that may be answers."""
        bias = self.bias if among is None else np.where(among, self.bias, np.float32(-np.inf))
        return top_targets(self.inputs[items], self.outputs, top, bias=bias, own=items)
