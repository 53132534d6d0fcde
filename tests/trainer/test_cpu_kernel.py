import numpy as np
import pytest
import torch

from gramloom.arrays import Ragged, offsets_of, read_only
from gramloom.sampling.triples import Triples
from gramloom.trainer.cpu.kernel import Scratch, Weights, train_block
from gramloom.trainer.cpu.rows import RowLayout

RATE = 0.3


def ragged(lists):
    offsets = offsets_of(np.array([len(row) for row in lists])).astype(np.int32)
    return Ragged(read_only(offsets), read_only(np.array(sum(lists, []), np.int32)))  # noqa: RUF017


def as_triples(rows):
    centers, contexts, negatives = zip(*rows, strict=True)
    columns = np.zeros(len(rows), np.int64), np.array(centers, np.int32)
    return Triples(*map(read_only, columns), ragged(contexts), ragged(negatives))


def autograd_step(inputs, outputs, rows, pooled):
    inputs, outputs = (torch.tensor(m, dtype=torch.float64, requires_grad=True) for m in (inputs, outputs))
    loss = 0
    for center, context, negatives in filter(lambda row: row[1], rows):
        hidden = inputs[context]
        if pooled:  # The mean's value with the sum's gradient, as in word2vec.
            summed = hidden.sum(0, keepdim=True)
            hidden = summed + (hidden.mean(0) - summed).detach()
        scores = hidden @ outputs[[center, *negatives]].T
        labels = torch.zeros_like(scores)
        labels[:, 0] = 1
        loss += torch.nn.functional.binary_cross_entropy_with_logits(scores, labels, reduction="sum")
    loss.backward()
    return loss.item(), *((m - RATE * m.grad).detach().numpy() for m in (inputs, outputs))


STEPS = {
    "usual": [(1, [2, 3, 4, 5], [6, 7, 8, 9, 10])],
    "repeated rows": [(1, [2, 2, 1, 3, 2], [6, 6, 7, 6])],
    "no negatives": [(1, [2], [])],
    "wide": [(1, list(range(12)) * 2 + [3], list(range(2, 12)) * 2)],
    "several triples": [(1, [2], [3, 4]), (2, [], [5]), (2, [1, 3, 3], [4]), (3, [2, 1], [4, 5])],
}


@pytest.mark.parametrize("rows", STEPS.values(), ids=STEPS)
@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize(("dim", "scale"), [(3, 1), (3, 6), (100, 0.3), (650, 0.2)])
def test_a_step_equals_autograd(dim, scale, pooled, rows):
    layout, random = RowLayout.of(dim), np.random.default_rng(dim)
    weights = Weights(layout.zeros(12), layout.zeros(12), layout.panels)
    inputs, outputs = layout.matrix(weights.inputs), layout.matrix(weights.outputs)
    inputs[:], outputs[:] = random.normal(0, scale, (2, 12, dim))
    expected = autograd_step(inputs, outputs, rows, pooled)
    scratch = Scratch.of(layout, 25, 21)
    loss, predictions = train_block(weights, scratch, as_triples(rows), pooled, (RATE, RATE))
    assert predictions == sum(min(len(row[1]), 1 if pooled else 99) for row in rows)
    assert loss == pytest.approx(expected[0], rel=2e-5, abs=1e-5)
    np.testing.assert_allclose(inputs, expected[1], atol=1e-4 * scale)
    np.testing.assert_allclose(outputs, expected[2], atol=1e-4 * scale)
    assert np.count_nonzero(weights.inputs.view(np.float32)) == inputs.size


def test_rows_past_two_to_the_31_elements_are_the_right_rows():
    layout = RowLayout.of(100)
    last = 2**31 // 112 + 1000  # Only the pages that are touched take memory.
    weights = Weights(layout.zeros(last + 1), layout.zeros(last + 1), layout.panels)
    inputs, outputs = layout.matrix(weights.inputs), layout.matrix(weights.outputs)
    inputs[last] = 1
    triples = as_triples([(last - 1, [last], [])])
    train_block(weights, Scratch.of(layout, 1, 1), triples, False, (RATE, RATE))
    assert outputs[last - 1] == pytest.approx(np.full(100, RATE / 2))
