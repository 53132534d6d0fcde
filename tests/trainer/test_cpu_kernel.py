import heapq

import numpy as np
import pytest

from gramloom.arrays import read_only
from gramloom.trainer.cpu.device import CpuSteps
from gramloom.trainer.cpu.passes import Pass, Weights
from gramloom.trainer.cpu.rows import RowLayout
from gramloom.trainer.matrices import Matrices
from gramloom.trainer.objective import huffman_paths
from tests.oracles.autograd import autograd_step
from tests.trainer.steps import MODELS, RATE, as_triples, assert_step, world

STEPS = {
    "usual": [(1, 3, [4, 5, 6, 7], [8, 9, 10, 11, 12])],
    "repeated rows": [(0, 15, [4, 4, 15, 5, 4], [6, 6, 7, 6])],
    "no negatives": [(2, 3, [4], [])],
    "wide": [(1, 14, [*range(3, 15)] * 2 + [3], [*range(4, 14)] * 2)],
    "several triples": [
        (1, 3, [4], [5, 6]),
        (1, 4, [], [7]),
        (1, 4, [3, 5, 5], [6]),
        (1, 5, [4], [6]),
    ],
}


def take(objective, matrices, rows, frozen=False, skipped=None):
    skipped = np.array(skipped or [False] * len(rows))
    return CpuSteps(objective, matrices).take(as_triples(rows), Pass(RATE, RATE, frozen, skipped))


@pytest.mark.parametrize("loss", ["negative", "hierarchical"])
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("dim", "scale"), [(3, 1), (3, 6), (100, 0.3), (650, 0.2)])
def test_a_step_equals_autograd(dim, scale, model, loss):
    for rows in STEPS.values():
        objective, matrices = world(model, loss, dim, scale)
        expected = autograd_step(matrices.inputs, matrices.outputs, rows, objective, loss, RATE)
        outcome = take(objective, matrices, rows)
        assert_step((outcome.loss, matrices.inputs, matrices.outputs), expected, scale)
        assert np.count_nonzero(matrices.padded.inputs.view(np.float32)) == matrices.inputs.size


@pytest.mark.parametrize("model", MODELS)
def test_a_frozen_step_moves_only_documents_and_a_skipped_one_nothing(model):
    objective, matrices = world(model, "negative", 3, 1)
    inputs, outputs, rows = matrices.inputs.copy(), matrices.outputs.copy(), STEPS["usual"]
    assert take(objective, matrices, rows, skipped=[True]).predictions == 0
    loss, moved, _ = autograd_step(inputs, outputs, rows, objective, "negative", RATE)
    outcome = take(objective, matrices, rows, frozen=True)
    expected = loss, np.vstack([inputs[:16], moved[16:]]), outputs
    assert_step((outcome.loss, matrices.inputs, matrices.outputs), expected, 1)


def test_rows_past_two_to_the_31_elements_are_the_right_rows():
    layout = RowLayout.of(100)
    last = 2**31 // 112 + 1000  # Only the pages that are touched take memory.
    matrices = Matrices(layout, Weights(layout.zeros(last + 1), layout.zeros(last + 1)))
    matrices.inputs[last] = 1
    take(world("skipgram", "negative", 3, 1)[0], matrices, [(0, last - 1, [last], [])])
    assert matrices.outputs[last - 1] == pytest.approx(np.full(100, RATE / 2))


@pytest.mark.parametrize("words", [2, 3, 200])
def test_the_huffman_tree_is_optimal_and_its_leaves_sum_to_one(words):
    random = np.random.default_rng(words)
    counts = np.sort(random.zipf(1.3, words))[::-1].copy()
    lengths, nodes = huffman_paths(read_only(counts))
    heap, least_cost = sorted(counts.tolist()), 0
    while len(heap) > 1:
        merged = heapq.heappop(heap) + heapq.heappop(heap)
        heapq.heappush(heap, merged)
        least_cost += merged
    assert lengths @ counts == least_cost
    branches = 1 / (1 + np.exp(-np.sign(nodes) * random.normal(size=words)[np.abs(nodes)]))
    assert np.multiply.reduceat(branches, np.cumsum(lengths) - lengths).sum() == pytest.approx(1)


@pytest.mark.parametrize("size", [64, 43])
def test_shared_negatives_are_each_used_alike_and_never_against_their_own_word(size):
    objective, matrices = world("skipgram", "negative", 3, 0)
    matrices.inputs[:], rate = 1, 1e-6  # So small that every score stays 0, and every slope 1/2.
    rows = [(0, 15, [3], [3 + n // 4 % 8, 15] if n % 4 == 0 else [14]) for n in range(size)]
    CpuSteps(objective, matrices).take(
        as_triples(rows), Pass(rate, rate, False, np.zeros(size, bool), 4)
    )
    uses = np.round(matrices.outputs[3:, 0] / (-rate / 2)).tolist()
    assert uses[8:] == [0, 0, 0, 0, -size]
    assert sum(uses[:8]) == size
    assert set(uses[:8]) == {8} if size == 64 else min(uses[:8]) >= 4
