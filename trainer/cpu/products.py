"""The arithmetic of one SGD step: hidden rows against output rows, under a logistic loss.

A step is a few groups. In a group, each of some hidden rows meets each of some targets, which makes
its work three small matrix products: the scores, the change to the inputs, and the change to the
outputs. All of a step sees the weights as they were before it. Nothing here is a word, a document or
a tree node: only rows.
"""

from typing import NamedTuple

import numpy as np

from gramloom.arrays import Array
from gramloom.jit import step
from gramloom.trainer.cpu.blocks import QUAD, Factors, ListedRows, add_weighted_sums, dot_products
from gramloom.trainer.cpu.fetching import Wanted, fetch_one
from gramloom.trainer.cpu.logistic import logistic
from gramloom.trainer.cpu.rows import RowLayout, aligned_zeros
from gramloom.trainer.cpu.simd import (
    LANES,
    RowShape,
    add,
    if_less,
    keep_rolled,
    load,
    panels_of,
    row_dtype,
    store,
    total,
    zeros_for,
)

_RUN = 2 * LANES  # Pairs whose slopes are found together: two units keep the processor busier.


class Numbers(NamedTuple):
    """One list of floats, seen one at a time, four at a time, and a run at a time."""

    ones: Array
    quads: Array
    runs: Array

    @classmethod
    def zeros(cls, size: int) -> "Numbers":
        ones = aligned_zeros((size // _RUN + 2) * _RUN, np.dtype(np.float32))
        shapes = RowShape(1, 1, QUAD), RowShape(1, _RUN // LANES, LANES)
        return cls(ones, *(ones.view(row_dtype(shape)) for shape in shapes))


class Group(NamedTuple):
    """A part of the scratch. Its row `i` and target `j` are its pair `i * padded(targets) + j`."""

    first_row: int
    rows: int
    first_target: int
    targets: int
    first_pair: int


class Scratch(NamedTuple):
    """One thread's working space for a step."""

    groups: Array
    hidden: Array  # Copies of input rows, or means of them.
    places: Array  # By hidden row: its own number.
    sources: Array  # By hidden row: the row that takes its change.
    targets: Array  # The numbers of output rows.
    scores: Numbers  # By pair.
    # By pair: at first its weight in the loss, negated for a label of 0. Then its rate times its slope.
    slopes: Numbers
    wanted: Wanted

    @classmethod
    def of(cls, layout: RowLayout, rows: int, targets: int, pairs: int) -> "Scratch":
        return cls(
            np.zeros((rows + 1, len(Group._fields)), np.int64),
            layout.zeros(rows),
            np.arange(rows),
            np.arange(rows),
            np.zeros(targets + QUAD, np.int64),
            Numbers.zeros(pairs),
            Numbers.zeros(pairs),
            Wanted.empty(),
        )


@step
def padded(targets: int) -> int:
    """Targets are scored four at a time. Whatever row comes after the last one has no weight."""
    return (targets + QUAD - 1) & -QUAD


@step
def keep_group(scratch: Scratch, index: int, group: Group) -> int:
    """Returns the first pair after it."""
    for field, value in enumerate(group):
        scratch.groups[np.uint64(index), field] = value
    return group.first_pair + group.rows * padded(group.targets)


@step
def _group(scratch: Scratch, index: int) -> Group:
    row = scratch.groups[np.uint64(index)]
    return Group(row[0], row[1], row[2], row[3], row[4])


@step
def copy_input(inputs: Array, source: int, scratch: Scratch, row: int) -> None:
    scratch.sources[np.uint64(row)] = source
    for panel in range(panels_of(inputs)):
        store(scratch.hidden, row, panel, load(inputs, source, panel))


@step
def _four(numbers: Array, at: int) -> tuple[int, int, int, int]:
    one, two = numbers[np.uint64(at)], numbers[np.uint64(at + 1)]
    return one, two, numbers[np.uint64(at + 2)], numbers[np.uint64(at + 3)]


@step
def score(outputs: Array, scratch: Scratch, groups: int) -> None:
    for index in range(groups):
        group = _group(scratch, index)
        row, end = group.first_row, group.first_row + group.rows
        while row + 4 <= end:
            _score_rows(outputs, scratch, group, (row, row + 1, row + 2, row + 3))
            row += 4
        if group.rows & 2:
            _score_rows(outputs, scratch, group, (row, row + 1))
        if group.rows & 1:
            _score_rows(outputs, scratch, group, (end - 1,))


@step
def _score_rows(outputs: Array, scratch: Scratch, group: Group, rows: tuple[int, ...]) -> None:
    width = padded(group.targets)
    for column in range(0, width, QUAD):
        fetch_one(scratch.wanted, outputs)
        targets = _four(scratch.targets, group.first_target + column)
        scores = dot_products(scratch.hidden, rows, outputs, targets)
        for index, row in enumerate(rows):
            pair = group.first_pair + (row - group.first_row) * width + column
            store(scratch.scores.quads, pair // QUAD, 0, scores[index])


@step
def find_slopes(scratch: Scratch, pairs: int, rate: float) -> float:
    """Turns the pairs' weights into slopes, and returns the loss."""
    for quad in range(_RUN // QUAD - 1):
        store(scratch.slopes.quads, pairs // QUAD + quad, 0, zeros_for(scratch.slopes.quads))
    losses = zeros_for(scratch.scores.runs)
    for run in range((pairs + _RUN - 1) // _RUN):
        weight = load(scratch.slopes.runs, run, 0)
        sign = if_less(weight, 0.0, -1.0, 1.0)
        error, loss = logistic(sign * load(scratch.scores.runs, run, 0))
        store(scratch.slopes.runs, run, 0, weight * rate * error)
        losses = losses + sign * weight * loss
    return float(total(losses))


@step
def update_inputs(into: Array, outputs: Array, scratch: Scratch, groups: int) -> None:
    """Adds each hidden row's change to its source in `into`."""
    for index in range(groups):
        group = _group(scratch, index)
        _add_product(
            ListedRows(into, scratch.sources, group.first_row, group.rows),
            Factors(scratch.slopes.ones, group.first_pair, padded(group.targets), 1),
            ListedRows(outputs, scratch.targets, group.first_target, group.targets),
            scratch.wanted,
        )


@step
def update_outputs(outputs: Array, scratch: Scratch, groups: int) -> None:
    for index in range(groups):
        group = _group(scratch, index)
        if group.rows == 1:
            _add_multiples(outputs, scratch, group)
        else:
            _add_product(
                ListedRows(outputs, scratch.targets, group.first_target, group.targets),
                Factors(scratch.slopes.ones, group.first_pair, 1, padded(group.targets)),
                ListedRows(scratch.hidden, scratch.places, group.first_row, group.rows),
                scratch.wanted,
            )


@step
def _add_multiples(outputs: Array, scratch: Scratch, group: Group) -> None:
    """A single hidden row stays in the registers while it is added to each target."""
    fetch_one(scratch.wanted, outputs)
    for panel in range(panels_of(outputs)):
        hidden = load(scratch.hidden, group.first_row, panel)
        for column in range(group.targets):
            keep_rolled()
            slope = scratch.slopes.ones[np.uint64(group.first_pair + column)]
            target = scratch.targets[np.uint64(group.first_target + column)]
            add(outputs, target, panel, slope * hidden)


@step
def _add_product(into: ListedRows, factors: Factors, terms: ListedRows, wanted: Wanted) -> None:
    matrix, numbers, start, count = into
    values, first, row_step, term_step = factors
    done = 0
    while done < count:
        fetch_one(wanted, matrix)
        by, at = Factors(values, first + done * row_step, row_step, term_step), start + done
        if count - done >= 4:
            add_weighted_sums(matrix, _four(numbers, at), by, terms)
            done += 4
        elif count - done >= 2:
            add_weighted_sums(
                matrix, (numbers[np.uint64(at)], numbers[np.uint64(at + 1)]), by, terms
            )
            done += 2
        else:
            add_weighted_sums(matrix, (numbers[np.uint64(at)],), by, terms)
            done += 1
