"""Skip-gram with negatives, a tile of neighbouring words at a time.

Each word of a tile meets all the words within the window, which makes a band in the matrix of scores,
and a pool of negatives that the whole tile shares. So all the work is dense products of a regular
shape. A pool is not cleared of the tile's own words. But for that, these weights make the expected
loss that of the triples:

- A neighbour at distance d weighs (window + 1 - d) / window, the chance that a drawn radius reaches it.
- The pool stands for `negatives` draws for each of those neighbours.

A pool of few negatives is noisier than fresh ones for every pair, and weighing the neighbours is less
noisy than drawing a radius. `_POOL_SHARE` is where the two cancel.
"""

import math
from typing import NamedTuple

import numpy as np

from gramloom.arrays import Array, Ragged
from gramloom.jit import kernel, step
from gramloom.sampling.triples import Triples
from gramloom.schemas.settings import PrepareSettings
from gramloom.trainer.cpu.blocks import QUAD
from gramloom.trainer.cpu.fetching import fetch_all, want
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
from gramloom.trainer.cpu.simd import if_less, keep_rolled, load, store, total, zeros_for

TILE = 16
_POOL_SHARE = 2 / 3  # Of the negatives that a word would meet in its triples.
# All of a word's scores in a tile move it at once, so their number times the rate is held under this.
# Somewhat more than twice as much diverges on text, where a word often comes twice in a tile.
_LARGEST_LOAD = 5.0
_BUCKETS = 512  # For counting repeats. A power of two.


def safe_repeats(rate: float, drawing: PrepareSettings) -> int:
    """How often one word may come in a tile. Bands are of use only if that is at least twice."""
    return int(min(_LARGEST_LOAD / (rate * (drawing.window + 1) * (drawing.negatives + 1)), TILE))


class Bands(NamedTuple):
    """A block of triples as a stream of their centres."""

    centers: Array
    # By centre: the places in the stream from which and up to which it has neighbours. A giant line
    # loses the few that lie in another block.
    starts: Array
    ends: Array
    noise: Array  # The negatives, end to end. Pools are taken from it in turn.
    largest_pool: int
    negatives: int
    window: int
    repeats: int  # A tile ends early rather than take a word more often than this.
    seen: Array  # By a word's low bits: how often the tile has it.
    counting: Numbers  # 0, 1, 2 and so on.

    @classmethod
    def of(cls, triples: Triples, how: Pass, drawing: PrepareSettings) -> "Bands":
        window, negatives = drawing.window, drawing.negatives
        starts, ends = _reaches(triples.left, how.skipped, window)
        noise = _every_nth_list(triples.negatives, how.sharing)
        pool = min(math.ceil(_POOL_SHARE * negatives * (window + 1)) + QUAD, len(noise))
        counting = Numbers.zeros(max(pool, 2 * window + QUAD))
        counting.ones[:] = np.arange(len(counting.ones))
        repeats, seen = max(safe_repeats(how.first_rate, drawing), 1), np.zeros(_BUCKETS, np.uint8)
        return cls(
            triples.center, starts, ends, noise, pool, negatives, window, repeats, seen, counting
        )

    def scratch(self, layout: RowLayout) -> Scratch:
        width = 2 * self.window + self.largest_pool + 3 * QUAD
        return Scratch.of(layout, TILE, TILE + width, TILE * width)


class Tile(NamedTuple):
    first: int  # Its place in the stream.
    rows: int
    pool: int  # How many negatives it has.


@kernel
def _reaches(left: Array, skipped: Array, window: int) -> tuple[Array, Array]:
    """`starts` and `ends`. Only a line's first word has none to its `left`."""
    size = len(left)
    starts, ends = np.empty(size, np.int32), np.empty(size, np.int32)
    first, end = 0, size
    for at in range(size):
        first = at if left[at] == 0 or skipped[at] else first
        starts[at] = max(first, at - window)
    for at in range(size - 1, -1, -1):
        ends[np.uint64(at)] = min(end, at + window + 1)
        end = at if starts[np.uint64(at)] == at else end
    return starts, ends


@kernel
def _every_nth_list(lists: Ragged, n: int) -> Array:
    values, size = np.empty(len(lists.values), np.int32), 0
    for row in range(0, len(lists.offsets) - 1, n):
        for at in range(lists.offsets[np.uint64(row)], lists.offsets[np.uint64(row + 1)]):
            keep_rolled()
            values[np.uint64(size)] = lists.values[np.uint64(at)]
            size += 1
    return values[:size]


@step
def train_bands(
    weights: Weights, scratch: Scratch, bands: Bands, how: Pass, sources: Array, span: range
) -> tuple[float, float]:
    """The summed loss and the number of predictions. `sources` has the input row of each centre."""
    inputs, outputs = weights
    first, loss, predictions = span.start, 0.0, 0.0
    while first < span.stop:
        rows = _tile_rows(bands, first, min(TILE, span.stop - first))
        tile = Tile(first, rows, _pool_size(bands, first, rows))
        _want_next_tile(weights, scratch, bands, how, sources, tile)
        for row in range(rows):
            copy_input(inputs, sources[np.uint64(first + row)], scratch, row)
        _list_targets(scratch, bands, how, tile)
        groups, pairs, weight = _weigh_pairs(scratch, bands, tile)
        score(outputs, scratch, groups)
        loss += find_slopes(scratch, pairs, rate_for(how, first))
        predictions += weight
        if not how.frozen:
            update_inputs(inputs, outputs, scratch, groups)
            update_outputs(outputs, scratch, groups)
        fetch_all(scratch.wanted, outputs)
        first += rows
    return loss, predictions


@step
def _tile_rows(bands: Bands, first: int, most: int) -> int:
    for bucket in range(_BUCKETS):
        bands.seen[bucket] = 0
    for row in range(most):
        bucket = bands.centers[np.uint64(first + row)] & (_BUCKETS - 1)
        bands.seen[bucket] += 1
        if bands.seen[bucket] > bands.repeats:
            return row
    return most


@step
def _pool_size(bands: Bands, first: int, rows: int) -> int:
    """Enough for the word whose neighbours weigh most, so short lines need few."""
    most, twice = 0, 2 * bands.window + 1
    for at in range(first, first + rows):
        before, after = at - bands.starts[np.uint64(at)], bands.ends[np.uint64(at)] - 1 - at
        most = max(most, before * (twice - before) + after * (twice - after))
    met = bands.negatives * most / (2 * bands.window)
    return min(padded(round(_POOL_SHARE * met)), bands.largest_pool)


@step
def _pool_start(bands: Bands, first: int, pool: int) -> int:
    """Pools move evenly through the noise. Where there is too little of it, they overlap."""
    return min(first * len(bands.noise) // len(bands.centers), len(bands.noise) - pool)


@step
def _want_next_tile(
    weights: Weights, scratch: Scratch, bands: Bands, how: Pass, sources: Array, tile: Tile
) -> None:
    """It is taken to be like this one."""
    (first, rows, pool), last = tile, len(bands.centers) - 1
    for at in range(first + rows, first + 2 * rows):
        keep_rolled()
        want(scratch.wanted, weights.inputs, sources[np.uint64(min(at, last))])
        entering = bands.centers[np.uint64(min(at + bands.window, last))]
        want(scratch.wanted, weights.outputs, output_row(how, entering))
    following = _pool_start(bands, first + rows, pool)
    for at in range(max(following, _pool_start(bands, first, pool) + pool), following + pool):
        keep_rolled()
        want(scratch.wanted, weights.outputs, output_row(how, bands.noise[np.uint64(at)]))


@step
def _list_targets(scratch: Scratch, bands: Bands, how: Pass, tile: Tile) -> None:
    """The pool, and then the words from the first row's first neighbour to the last row's last."""
    first, rows, pool = tile
    drawn, start = _pool_start(bands, first, pool), bands.starts[np.uint64(first)]
    for at in range(pool):
        scratch.targets[at] = output_row(how, bands.noise[np.uint64(drawn + at)])
    for at in range(bands.ends[np.uint64(first + rows - 1)] - start):
        word = bands.centers[np.uint64(start + at)]
        scratch.targets[np.uint64(pool + at)] = output_row(how, word)


@step
def _weigh_pairs(scratch: Scratch, bands: Bands, tile: Tile) -> tuple[int, int, float]:
    """The first group is all the rows against the pool. Then each four rows have a part of the band.

    Returns the numbers of groups and of pairs, and the weight of all the neighbours.
    """
    first, rows, pool = tile
    pairs, groups = keep_group(scratch, 0, Group(0, rows, 0, pool, 0)), 1
    per_negative, weight = np.float32(-bands.negatives / max(pool, 1)), np.float32(0)
    first_target = pool - bands.starts[np.uint64(first)]
    for top in range(0, rows, 4):
        height, start = min(4, rows - top), bands.starts[np.uint64(first + top)]
        end = bands.ends[np.uint64(first + top + height - 1)]
        for row in range(top, top + height):
            pair = pairs + (row - top) * padded(end - start)
            neighbours = _weigh_neighbours(scratch, bands, first + row, range(start, end), pair)
            _weigh_pool(scratch, bands, row, pool, neighbours * per_negative)
            weight += neighbours
        group = Group(top, height, first_target + start, end - start, pairs)
        pairs, groups = keep_group(scratch, groups, group), groups + 1
    return groups, pairs, float(weight)


@step
def _weigh_neighbours(
    scratch: Scratch, bands: Bands, center: int, columns: range, pair: int
) -> np.float32:
    """For the places in the stream that are `columns`. Returns the sum of their weights."""
    own, slope = center - columns.start, np.float32(1) / np.float32(bands.window)
    start, end = bands.starts[np.uint64(center)] - center, bands.ends[np.uint64(center)] - center
    summed = zeros_for(scratch.slopes.quads)
    for quad in range(padded(columns.stop - columns.start) // QUAD):
        keep_rolled()
        offset = load(bands.counting.quads, quad, 0) - own
        distance = if_less(offset, 0.0, 0.0 - offset, offset)
        weight = if_less(distance, 1.0, 0.0, (1 + slope) - slope * distance)
        weight = if_less(offset, start, 0.0, if_less(offset, end, weight, 0.0))
        store(scratch.slopes.quads, pair // QUAD + quad, 0, weight)
        summed = summed + weight
    return total(summed)  # type: ignore[no-any-return]


@step
def _weigh_pool(scratch: Scratch, bands: Bands, row: int, pool: int, weight: np.float32) -> None:
    quads = padded(pool) // QUAD
    for quad in range(quads):
        keep_rolled()
        weights = if_less(load(bands.counting.quads, quad, 0), pool, weight, 0.0)
        store(scratch.slopes.quads, row * quads + quad, 0, weights)
