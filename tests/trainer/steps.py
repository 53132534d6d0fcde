"""A small world for testing one step: 13 words, 3 documents, random weights."""

import numpy as np

from gramloom.arrays import Ragged, offsets_of, read_only
from gramloom.sampling.triples import Triples
from gramloom.schemas.settings import TrainSettings
from gramloom.trainer.matrices import Matrices
from gramloom.trainer.objective import Objective

RATE = 0.3
MODELS = ["skipgram", "cbow", "pv-dm", "pv-dbow"]
COUNTS = read_only(np.array([900, 400, 300, 99, 50, 20, 20, 9, 5, 3, 2, 1, 1]))


def world(model, loss, dim, scale):
    objective = Objective.of(TrainSettings(model=model, loss=loss), COUNTS)
    matrices, random = Matrices.zeros(dim, 16, 3), np.random.default_rng(dim)
    for matrix in (matrices.inputs, matrices.outputs):
        matrix[:] = random.normal(0, scale, matrix.shape)
    return objective, matrices


def as_triples(rows, left=None):
    def ragged(lists):
        offsets = offsets_of(np.array([len(row) for row in lists])).astype(np.int32)
        values = np.array([word for row in lists for word in row], np.int32)
        return Ragged(read_only(offsets), read_only(values))

    documents, centers, contexts, negatives = zip(*rows, strict=True)
    return Triples(
        read_only(np.array(documents, np.int64)),
        read_only(np.array(centers, np.int32)),
        ragged(contexts),
        ragged(negatives),
        read_only(np.array(left or [0] * len(rows), np.int32)),
    )


def assert_step(found, expected, scale):
    assert np.isclose(float(found[0]), expected[0], rtol=3e-5, atol=1e-5)
    for ours, theirs in zip(found[1:], expected[1:], strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * scale, rtol=1e-5)
