"""A small world for testing one step: 13 words, 3 documents, random weights."""

import numpy as np
import torch

from gramloom.arrays import Ragged, offsets_of, read_only
from gramloom.sampling.triples import Triples
from gramloom.schemas.settings import TrainSettings
from gramloom.trainer.gpu.step import DeviceMatrix
from gramloom.trainer.gpu.stream import Stream
from gramloom.trainer.gpu.tiles import TRIPLES, Tiler
from gramloom.trainer.matrices import Matrices
from gramloom.trainer.objective import Objective

CPU = torch.device("cpu")
RATE = 0.3
NOISE = [4, 9, 9, 15]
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


def lines_as_triples(lines):
    """With a radius of 1, and `NOISE` for negatives."""
    lefts = [min(place, 1) for line in lines for place in range(len(line))]
    return as_triples(every_radius(lines, 1), lefts)


def every_radius(lines, window):
    return [
        (number, word, line[max(0, at - radius) : at] + line[at + 1 : at + 1 + radius], NOISE)
        for radius in range(1, window + 1)
        for number, line in enumerate(lines)
        for at, word in enumerate(line)
    ]


def assert_step(found, expected, scale):
    assert np.isclose(float(found[0]), expected[0], rtol=3e-5, atol=1e-5)
    for ours, theirs in zip(found[1:], expected[1:], strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * scale, rtol=1e-5)


def ragged_tiles(objective):
    """64 triples with every kind of window, few distinct words, and a held-out document."""
    random, rows, lefts = np.random.default_rng(0), [], []
    for document, size in [(0, 1), (0, 27), (1, 2), (2, 9), (1, 25)]:
        words = random.integers(3, 16, size).tolist()
        for place, radius in enumerate(random.integers(1, 6, size)):
            before = words[max(0, place - radius) : place]
            context = before + words[place + 1 : place + 1 + radius]
            rows.append((document, words[place], context, random.integers(3, 16, 2).tolist()))
            lefts.append(len(before))
    triples = as_triples(rows, lefts)
    stream = Stream.of(triples, triples.document == 2, CPU)
    tiles = Tiler(objective, 5, 5, CPU).cut(stream, torch.Generator().manual_seed(0))
    pools = [[row[3][0] for row in rows[at : at + TRIPLES]] for at in (0, TRIPLES)]
    return tiles, [(*row[:3], pools[n // TRIPLES]) for n, row in enumerate(rows) if row[0] != 2]


def as_rows(matrix):
    return DeviceMatrix(torch.tensor(matrix), torch.ones(len(matrix)))
