"""One SGD step for each triple: a few input rows against a few output rows with 0/1 labels.

The context words share the triple's negatives, which makes a step three tiny matrix products:
the scores, the change to the inputs, and the change to the outputs. All three see the weights as
they were before the step. Threads share the weights without locks (Hogwild).
"""

from typing import NamedTuple

import numpy as np

from gramloom.arrays import Array
from gramloom.jit import kernel, step
from gramloom.sampling.triples import Triples
from gramloom.trainer.cpu.logistic import logistic
from gramloom.trainer.cpu.rows import RowLayout, aligned_zeros
from gramloom.trainer.cpu.simd import (
    LANES,
    first_lanes,
    lane_dot,
    load,
    prefetch,
    store,
    sums,
    total,
    zeros_for,
)

_AHEAD = 2  # Triples between asking memory for a row and needing it.


class Weights(NamedTuple):
    inputs: Array
    outputs: Array
    panels: int


class Scratch(NamedTuple):
    """One thread's working space. Pair `i * outputs + j` is hidden row `i` with output `j`."""

    hidden: Array  # Copies of the input rows, or their mean.
    targets: Array  # The output rows' numbers.
    products: Array  # By pair: 16 values that add up to its score.
    signs: Array  # By pair: 1 for a label of 1, -1 for a label of 0, and 0 past the last pair.
    steps: Array  # By pair: the rate times the loss's slope, downhill.
    sign_units: Array  # The same memory as `signs` and `steps`, 16 at a time.
    step_units: Array

    @classmethod
    def of(cls, layout: RowLayout, inputs: int, outputs: int) -> "Scratch":
        units = inputs * outputs // LANES + 1
        signs, steps = aligned_zeros(units, LANES), aligned_zeros(units, LANES)
        return cls(
            layout.zeros(inputs),
            np.zeros(outputs, np.int64),
            aligned_zeros(units * LANES, LANES),
            signs.view(np.float32),
            steps.view(np.float32),
            signs,
            steps,
        )


@kernel
def train_block(
    weights: Weights, scratch: Scratch, triples: Triples, pooled: bool, rates: tuple[float, float]
) -> tuple[float, int]:
    """The summed loss and the number of predictions. The rate moves from `rates[0]` to `[1]`."""
    return _train_block(weights, scratch, triples, pooled, rates)


@step
def _train_block(
    weights: Weights, scratch: Scratch, triples: Triples, pooled: bool, rates: tuple[float, float]
) -> tuple[float, int]:
    size, context = len(triples.center), triples.context
    loss, predictions = 0.0, 0
    for triple in range(size):
        _prefetch(weights, triples, min(triple + _AHEAD, size - 1))
        sources = context.values[context.offsets[triple] : context.offsets[triple + 1]]
        if len(sources) == 0:
            continue
        rate = rates[0] + (rates[1] - rates[0]) * triple / size
        rows = 1 if pooled else len(sources)
        targets = scratch.targets[: _list_targets(scratch, triples, triple)]
        _read_inputs(weights, scratch, sources, pooled)
        _score(weights, scratch, rows, targets)
        loss += _slopes(scratch, rows * len(targets), rate)
        _update_inputs(weights, scratch, sources, targets, pooled)
        _update_outputs(weights, scratch, rows, targets)
        predictions += rows
    return loss, predictions


@step
def _prefetch(weights: Weights, triples: Triples, triple: int) -> None:
    negatives, panels = triples.negatives, weights.panels
    entering = triples.center[min(triple + 5, len(triples.center) - 1)]
    for panel in range(panels):
        prefetch(weights.inputs, entering * panels + panel)
        prefetch(weights.outputs, triples.center[triple] * panels + panel)
        for word in negatives.values[negatives.offsets[triple] : negatives.offsets[triple + 1]]:
            prefetch(weights.outputs, word * panels + panel)


@step
def _list_targets(scratch: Scratch, triples: Triples, triple: int) -> int:
    offsets = triples.negatives.offsets
    negatives = triples.negatives.values[offsets[triple] : offsets[triple + 1]]
    scratch.targets[0] = triples.center[triple]
    for index, word in enumerate(negatives):
        scratch.targets[np.uint64(1 + index)] = word
    return 1 + len(negatives)


@step
def _read_inputs(weights: Weights, scratch: Scratch, sources: Array, pooled: bool) -> None:
    panels = weights.panels
    for panel in range(panels):
        if pooled:
            summed = zeros_for(weights.inputs)
            for word in sources:
                summed = summed + load(weights.inputs, word * panels + panel)
            store(scratch.hidden, panel, summed * (1 / len(sources)))
        else:
            for row, word in enumerate(sources):
                values = load(weights.inputs, word * panels + panel)
                store(scratch.hidden, row * panels + panel, values)


@step
def _score(weights: Weights, scratch: Scratch, rows: int, targets: Array) -> None:
    panels = weights.panels
    for panel in range(panels):
        pair = 0
        for row in range(rows):
            hidden = load(scratch.hidden, row * panels + panel)
            sign = 1.0
            for target in targets:
                product = lane_dot(hidden, load(weights.outputs, target * panels + panel))
                if panel:
                    product = product + load(scratch.products, pair)
                store(scratch.products, pair, product)
                scratch.signs[np.uint64(pair)] = sign
                sign = -1.0
                pair += 1


@step
def _slopes(scratch: Scratch, pairs: int, rate: float) -> float:
    """Fills `steps` from the scores, and returns the loss."""
    losses = zeros_for(scratch.products)
    for unit in range((pairs + LANES - 1) // LANES):
        sign = first_lanes(load(scratch.sign_units, unit), pairs - unit * LANES)
        error, loss = logistic(sign * sums(scratch.products, unit * LANES))
        store(scratch.step_units, unit, sign * rate * error)
        losses = losses + sign * sign * loss
    return total(losses)


@step
def _update_inputs(
    weights: Weights, scratch: Scratch, sources: Array, targets: Array, pooled: bool
) -> None:
    """As in word2vec, each pooled row gets the whole gradient of the mean, not a share of it."""
    panels = weights.panels
    for panel in range(panels):
        change, pair = zeros_for(weights.inputs), 0
        for word in sources:
            if not (pooled and pair):
                change = zeros_for(weights.inputs)
                for target in targets:
                    output = load(weights.outputs, target * panels + panel)
                    change = change + scratch.steps[np.uint64(pair)] * output
                    pair += 1
            index = word * panels + panel
            store(weights.inputs, index, load(weights.inputs, index) + change)


@step
def _update_outputs(weights: Weights, scratch: Scratch, rows: int, targets: Array) -> None:
    panels = weights.panels
    for panel in range(panels):
        for column, target in enumerate(targets):
            output = load(weights.outputs, target * panels + panel)
            for row in range(rows):
                slope = scratch.steps[np.uint64(row * len(targets) + column)]
                output = output + slope * load(scratch.hidden, row * panels + panel)
            store(weights.outputs, target * panels + panel, output)
