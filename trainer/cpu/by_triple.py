"""Any model and loss, a group for each triple.

The hidden rows are the context words, or one mean of them and the document. The targets are the centre
and its negatives, or the nodes on its path. Triples too small to keep the processor busy are taken a
few to a step.
"""

from typing import NamedTuple

import numpy as np

from gramloom.arrays import Array
from gramloom.jit import step, will_read
from gramloom.sampling.triples import Triples
from gramloom.trainer.cpu.blocks import QUAD
from gramloom.trainer.cpu.fetching import Wanted, fetch_all, want
from gramloom.trainer.cpu.passes import Pass, Weights, output_row, rate_for
from gramloom.trainer.cpu.products import (
    Group,
    Numbers,
    Scratch,
    copy_input,
    find_slopes,
    keep_group,
    padded,
    score,
    update_inputs,
    update_outputs,
)
from gramloom.trainer.cpu.rows import RowLayout
from gramloom.trainer.cpu.simd import add, keep_rolled, load, panels_of, store, zeros_for
from gramloom.trainer.objective import Objective

STEP_PAIRS = 32
"""A step takes triples until it has this many scores."""

_NOISE_LISTS = 8  # Lists of negatives that take turns; they fit in the first-level cache together.
_AHEAD = 8  # Triples between asking memory for a row and needing it.
_TOP_LEVELS = 5  # Of the tree. Their rows are always at hand.


class ByTriple(NamedTuple):
    """A block of triples, and the working space that this way through it needs."""

    objective: Objective
    triples: Triples
    taken: Array  # By group of a step: its triple.
    changes: Array  # By hidden row that is a mean: its change.
    signs: Numbers  # By target of one triple: 1 for a label of 1, and -1 for a label of 0.

    @classmethod
    def of(cls, layout: RowLayout, objective: Objective, triples: Triples, path: int) -> "ByTriple":
        """`path` is the longest."""
        taken, signs = (
            np.zeros(STEP_PAIRS, np.int64),
            Numbers.zeros(path + triples.negatives.longest),
        )
        return cls(objective, triples, taken, layout.zeros(STEP_PAIRS), signs)

    def scratch(self, layout: RowLayout) -> Scratch:
        rows, targets = max(self.triples.context.longest, 1), len(self.signs.ones)
        return Scratch.of(
            layout, STEP_PAIRS + rows, STEP_PAIRS + targets, STEP_PAIRS + rows * targets
        )


@step
def train_by_triple(
    weights: Weights, scratch: Scratch, block: ByTriple, how: Pass, sources: Array, span: range
) -> tuple[float, float]:
    """The summed loss and the number of predictions. `sources` has each context word's input row."""
    (inputs, outputs), objective, triples = weights, block.objective, block.triples
    triple, loss, predictions = span.start, 0.0, 0.0
    while triple < span.stop:
        rate, own_row = rate_for(how, triple), _document_row(block, triple)
        groups = rows = targets = pairs = 0
        # A step stays in one document, so what a document learns alone never depends on another.
        while (
            triple < span.stop
            and max(pairs, groups) < STEP_PAIRS
            and _document_row(block, triple) == own_row
        ):
            _want_ahead(weights, scratch.wanted, block, how, triple)
            context = _context(triples, triple, objective.words)
            has_inputs = context.stop > context.start or own_row >= 0
            if has_inputs and not how.skipped[np.uint64(triple)]:
                width = _list_targets(scratch, block, how, triple, targets)
                if objective.pooled:
                    height = _read_mean(inputs, scratch, block, sources, context, own_row, rows)
                else:
                    height = _read_each(inputs, scratch, sources, context, rows)
                group = Group(rows, height, targets, width, pairs)
                _label(scratch, block, group)
                block.taken[np.uint64(groups)], pairs = triple, keep_group(scratch, groups, group)
                groups, rows, targets = groups + 1, rows + height, targets + width
            triple += 1
        score(outputs, scratch, groups)
        loss += find_slopes(scratch, pairs, rate)
        predictions += rows
        if own_row >= 0 or not how.frozen:
            update_inputs(block.changes if objective.pooled else inputs, outputs, scratch, groups)
            for row in range(rows if objective.pooled else 0):
                context = _context(triples, block.taken[row], objective.words and not how.frozen)
                _spread_change(inputs, block, row, sources, context, own_row)
        update_outputs(outputs, scratch, 0 if how.frozen else groups)
        fetch_all(scratch.wanted, outputs)
    return loss, predictions


@step
def _document_row(block: ByTriple, triple: int) -> int:
    """Or -1, for a model that has none."""
    if not block.objective.documents:
        return -1
    return int(block.objective.word_rows + block.triples.document[np.uint64(triple)])


@step
def _context(triples: Triples, triple: int, wanted: bool) -> range:
    """Where the triple's context words lie. Unless they are `wanted`, there are none."""
    offsets = triples.context.offsets
    return range(
        np.int64(offsets[np.uint64(triple)]), np.int64(offsets[np.uint64(triple + wanted)])
    )


@step
def _noise_source(triple: int, sharing: int, size: int) -> int:
    """The triple whose negatives this one uses.

    Fetching negatives is most of the memory traffic, above all between cores that share no cache.
    So in each stretch, the lists of every `sharing`th triple are used in turn, again and again. They
    stay in the cache, and their users are far enough apart to have few context words in common.
    """
    first = triple & -(_NOISE_LISTS * sharing)
    source = first + (triple & (_NOISE_LISTS - 1)) * sharing
    return source if source < size else triple & -sharing


@step
def _want_ahead(weights: Weights, wanted: Wanted, block: ByTriple, how: Pass, triple: int) -> None:
    """Queues an even share of the rows that later steps will need."""
    objective, centers = block.objective, block.triples.center
    last = len(centers) - 1
    soon = centers[np.uint64(min(triple + _AHEAD, last))]
    later = centers[
        np.uint64(min(triple + 2 * _AHEAD, last))
    ]  # Windows reach ahead of their centres.
    if objective.words:
        want(wanted, weights.inputs, later)
    if objective.noise:
        want(wanted, weights.outputs, output_row(how, soon))
        offsets, negatives = block.triples.negatives
        user = min(triple + _NOISE_LISTS * how.sharing, last)  # In the next stretch.
        source = user & -how.sharing
        at = offsets[np.uint64(source)] + user - source
        while at < offsets[np.uint64(source + 1)]:
            keep_rolled()
            want(wanted, weights.outputs, output_row(how, negatives[np.uint64(at)]))
            at += how.sharing
    else:  # To find a path's rows we need the path, and to find that, its offset.
        offsets, nodes = objective.paths
        will_read(offsets, centers[np.uint64(min(triple + 3 * _AHEAD, last))])
        will_read(nodes, offsets[np.uint64(later)] + _TOP_LEVELS)
        will_read(nodes, offsets[np.uint64(later + 1)] - 1)
        for at in range(offsets[np.uint64(soon)] + _TOP_LEVELS, offsets[np.uint64(soon + 1)]):
            keep_rolled()
            want(wanted, weights.outputs, output_row(how, abs(nodes[np.uint64(at)])))


@step
def _list_targets(scratch: Scratch, block: ByTriple, how: Pass, triple: int, first: int) -> int:
    """Sets their `signs` too, and returns how many there are."""
    triples, signs, count = block.triples, block.signs.ones, 0
    center = triples.center[np.uint64(triple)]
    if block.objective.noise:
        offsets, negatives = triples.negatives
        source = _noise_source(triple, how.sharing, len(triples.center))
        scratch.targets[np.uint64(first)], signs[0], count = output_row(how, center), 1, 1
        for at in range(offsets[np.uint64(source)], offsets[np.uint64(source + 1)]):
            keep_rolled()
            word = negatives[np.uint64(at)]
            scratch.targets[np.uint64(first + count)] = output_row(how, word)
            signs[np.uint64(count)] = -1
            count += word != center
    else:
        offsets, nodes = block.objective.paths
        for at in range(offsets[np.uint64(center)], offsets[np.uint64(center + 1)]):
            keep_rolled()
            node = nodes[np.uint64(at)]
            scratch.targets[np.uint64(first + count)] = output_row(how, abs(node))
            signs[np.uint64(count)] = 1 - 2 * (node < 0)
            count += 1
    for spare in range(QUAD - 1):
        signs[np.uint64(count + spare)] = 0
    return count


@step
def _label(scratch: Scratch, block: ByTriple, group: Group) -> None:
    quads = padded(group.targets) // QUAD
    for quad in range(quads):
        keep_rolled()
        signs = load(block.signs.quads, quad, 0)
        for row in range(group.rows):
            keep_rolled()
            store(scratch.slopes.quads, group.first_pair // QUAD + row * quads + quad, 0, signs)


@step
def _read_each(inputs: Array, scratch: Scratch, sources: Array, context: range, row: int) -> int:
    """Returns the number of hidden rows that it fills."""
    for index in range(context.stop - context.start):
        keep_rolled()
        copy_input(inputs, sources[np.uint64(context.start + index)], scratch, row + index)
    return context.stop - context.start


@step
def _read_mean(
    inputs: Array,
    scratch: Scratch,
    block: ByTriple,
    sources: Array,
    context: range,
    document_row: int,
    row: int,
) -> int:
    share = np.float32(1) / np.float32(context.stop - context.start + (document_row >= 0))
    for panel in range(panels_of(inputs)):
        summed = load(inputs, document_row, panel) if document_row >= 0 else zeros_for(inputs)
        for at in range(context.start, context.stop):
            keep_rolled()
            summed = summed + load(inputs, sources[np.uint64(at)], panel)
        store(scratch.hidden, row, panel, summed * share)
        store(block.changes, row, panel, zeros_for(inputs))
    return 1


@step
def _spread_change(
    inputs: Array, block: ByTriple, row: int, sources: Array, context: range, document_row: int
) -> None:
    """As in word2vec, each row of a mean gets the mean's whole gradient, not a share of it."""
    for panel in range(panels_of(inputs)):
        change = load(block.changes, row, panel)
        for at in range(context.start, context.stop):
            keep_rolled()
            add(inputs, sources[np.uint64(at)], panel, change)
        if document_row >= 0:
            add(inputs, document_row, panel, change)
