"""Running the CPU kernel on words whose input vectors are bags of rows.

A block is taken a stretch at a time. The bag of each word in the stretch is summed once, into a small
matrix of the thread's own. The kernel trains that matrix as if it were the inputs. Then each word's
whole change is added to every row of its bag. The rows that bags share are held in fixed point.
"""

from typing import NamedTuple

import numpy as np

from gramloom.arrays import Array, Ragged
from gramloom.bags import Bags
from gramloom.jit import kernel, step, will_read
from gramloom.trainer.cpu.fixed_point import (
    DITHERS,
    STEP,
    FixedRows,
    add_steps,
    load_steps,
    rounded_down,
)
from gramloom.trainer.cpu.kernel import ArrangedBlock, train_span
from gramloom.trainer.cpu.passes import Pass, Weights
from gramloom.trainer.cpu.products import Scratch
from gramloom.trainer.cpu.rows import RowLayout
from gramloom.trainer.cpu.simd import add, load, panels_of, prefetch, store

_LONGEST_STRETCH = 64  # Triples. Their bags stay in the second-level cache until they are written.
_AHEAD = 12  # Rows between asking memory for one and needing it.
_HINTS = 4096  # A power of two, far above the words of a stretch.


def safe_stretch(bags: Bags, uses: Array, rows: int) -> int:
    """How many triples may be learnt before their bags are written, given each word's `uses`.

    Until then, words that share a row do not see each other's changes, so each makes the same
    correction and their sum overshoots. A stretch is kept so short that all the others' changes
    move a word, on average, no further than one change of its own.
    """
    chance = np.repeat(uses / uses.sum(), np.diff(bags.offsets))
    touched = np.bincount(bags.rows, chance, rows)  # By row: the chance that a token's bag has it.
    coupling = np.sum(chance * bags.shares * touched[bags.rows])
    return int(np.clip(1 / coupling, 1, _LONGEST_STRETCH))


class Summed(NamedTuple):
    """One thread's working space: the words of a stretch, each in a slot."""

    stretch: int
    words: Array  # By slot.
    vectors: Array  # By slot: trained by the kernel.
    before: Array  # By slot: as they were summed.
    slots: Array  # For each input word of the block.
    hints: Array  # By a word's low bits: the slot that last took such a word.
    rows: Array  # The shared rows of all the slots' bags, in the order in which they are needed.

    @classmethod
    def of(cls, layout: RowLayout, sources: Ragged, stretch: int, largest_bag: int) -> "Summed":
        most = stretch * max(sources.longest, 1)
        slots, hints = np.zeros(len(sources.values), np.int32), np.zeros(_HINTS, np.int32)
        words = np.empty(most, np.int32)
        rows = np.zeros(most * largest_bag + _AHEAD + 1, np.int32)
        return cls(stretch, words, layout.zeros(most), layout.zeros(most), slots, hints, rows)


@kernel
def train_bags(
    weights: Weights,
    scratch: Scratch,
    block: ArrangedBlock,
    how: Pass,
    sources: Ragged,
    bags: Bags,
    shared: FixedRows,
    summed: Summed,
) -> tuple[float, float]:
    """As `train_block`. `sources` lists the input words of each triple."""
    stand_in, size = Weights(summed.vectors, weights.outputs), len(how.skipped)
    loss = predictions = 0.0
    for start in range(0, size, summed.stretch):
        stop = min(start + summed.stretch, size)
        used = _assign_slots(summed, sources.values, sources.offsets[start], sources.offsets[stop])
        _list_rows(bags, summed, used)
        _sum_bags(weights, bags, shared, summed, used)
        more_loss, more = train_span(
            stand_in, scratch, block, how, summed.slots, range(start, stop)
        )
        loss, predictions = loss + more_loss, predictions + more
        if not how.frozen:
            _scatter_changes(weights, bags, shared, summed, used, start)
    return loss, predictions


@step
def _assign_slots(summed: Summed, words: Array, start: int, stop: int) -> int:
    """Returns the slots used. Now and then a word gets two, which costs only time."""
    used = 0
    for index in range(start, stop):
        word = words[index]
        slot = summed.hints[word & (_HINTS - 1)]
        if slot >= used or summed.words[slot] != word:
            slot, used = used, used + 1
            summed.hints[word & (_HINTS - 1)], summed.words[slot] = slot, word
        summed.slots[index] = slot
    return used


@step
def _list_rows(bags: Bags, summed: Summed, used: int) -> None:
    """Asks memory for all the bags' lists at once, so that it waits for them only once."""
    for word in summed.words[:used]:
        for entry in (np.int64(bags.offsets[word]), np.int64(bags.offsets[word + 1] - 1)):
            will_read(bags.rows, entry)
            will_read(bags.shares, entry)
    listed = 0
    for word in summed.words[:used]:
        for row in bags.rows[bags.offsets[word] + 1 : bags.offsets[word + 1]]:
            summed.rows[np.uint64(listed)] = row
            listed += 1


@step
def _sum_bags(weights: Weights, bags: Bags, shared: FixedRows, summed: Summed, used: int) -> None:
    """A word's own row is the first of its bag, and has the word's number."""
    inputs, listed = weights.inputs, 0
    for slot in range(used):
        word, following = summed.words[slot], summed.words[min(slot + 1, used - 1)]
        own, end = bags.offsets[word], bags.offsets[word + 1]
        prefetch(inputs, following)
        for panel in range(panels_of(inputs)):
            vector = bags.shares[own] * load(inputs, word, panel)
            for entry in range(own + 1, end):
                if panel == 0:
                    prefetch(shared.values, summed.rows[np.uint64(listed + entry - own + _AHEAD)])
                share, row = bags.shares[np.uint64(entry)], bags.rows[np.uint64(entry)]
                vector = vector + share * np.float32(STEP) * load_steps(shared.values, row, panel)
            store(summed.vectors, slot, panel, vector)
            store(summed.before, slot, panel, vector)
        listed += end - own - 1


@step
def _scatter_changes(
    weights: Weights, bags: Bags, shared: FixedRows, summed: Summed, used: int, start: int
) -> None:
    for slot in range(used):
        word, dither = summed.words[slot], (start + slot) & (DITHERS - 1)
        for panel in range(panels_of(weights.inputs)):
            change = load(summed.vectors, slot, panel) - load(summed.before, slot, panel)
            steps = rounded_down(change * (1 / STEP) + load(shared.dither, dither, panel))
            # The own row takes the same rounded change. The loss sees only the bag's mean, so
            # nothing would ever correct a difference between its rows.
            add(weights.inputs, word, panel, steps * STEP)
            for row in bags.rows[bags.offsets[word] + 1 : bags.offsets[word + 1]]:
                add_steps(shared.values, row, panel, steps)
