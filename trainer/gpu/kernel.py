"""The fused Triton step: gather, products, sigmoid and scatter for one tile after another.

A fixed number of programs walk the tiles, which bounds the work in flight. Rows are read past the
first-level cache, which is not kept coherent and would hold a hot row stale for the whole launch.
Weights and sums are float32. Only the factors of the products are rounded, to float16: it keeps the
same 10 bits as TF32, and the tensor cores can read it transposed.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from gramloom.trainer.gpu.host import HOPPER, capability_of
from gramloom.trainer.gpu.step import DeviceMatrix
from gramloom.trainer.gpu.tiles import TRIPLES, Tiles

FACTOR = tl.constexpr(tl.float16)


class Matrix(NamedTuple):
    """Rows are read from `weights`, and their changes are added to `destination`."""

    weights: Any
    limits: Any
    bags: Any
    destination: Any


class Work(NamedTuple):
    """`Tiles` as the kernel takes them."""

    sources: Any
    spans: Any
    targets: Any
    noise_weight: Any


class Shape(NamedTuple):
    """What the kernel is compiled for. Rows go through the registers `chunk` values at a time."""

    dim: Any
    chunk: Any
    slots: Any
    padded_slots: Any
    triples: Any
    pooled: Any
    noise: Any

    @classmethod
    def of(cls, capability: int, dim: int, slots: int, pooled: bool, noise: bool) -> "Shape":
        """Rows that fit on the chip whole are read once. Wider ones are read twice."""
        widest_whole, chunk = (128, 64) if capability == HOPPER else (32, 32)
        if dim <= widest_whole:
            chunk = max(triton.next_power_of_2(dim), 16)
        fields = dim, chunk, slots, triton.next_power_of_2(slots), TRIPLES, pooled, noise
        return cls(*map(tl.constexpr, fields))


def launch_options(capability: int) -> dict[str, int]:
    """Hopper's tensor cores read from shared memory. Other cards need twice the registers."""
    # With a second stage, Triton copies rows through the first-level cache whatever the load asks.
    return {"num_warps": 4 if capability == HOPPER else 8, "num_stages": 1}


def fused_steps(
    inputs: DeviceMatrix,
    outputs: DeviceMatrix,
    tiles: Tiles,
    rates: tuple[float, float],
    programs: int,
    into: tuple[Tensor, Tensor] | None = None,
) -> Tensor:
    """Returns the summed loss. Changes are added to `into`: by default, the weights themselves."""
    count, groups, _ = tiles.targets.shape
    dim, slots = inputs.values.shape[1], tiles.sources.shape[1]
    capability = capability_of(inputs.values.device)
    into = into or (inputs.values, outputs.values)
    losses = torch.empty(programs, dtype=torch.float64, device=inputs.values.device)
    sources, spans, targets = (part.contiguous() for part in tiles[:3])
    step_kernel[(programs,)](
        Matrix(*inputs, into[0]),
        Matrix(*outputs, into[1]),
        Work(sources, spans, targets, float(tiles.noise_weight)),
        losses,
        count,
        groups,
        rates[0],
        (rates[0] - rates[1]) / count,
        Shape.of(capability, dim, slots, tiles.pooled, tiles.noise_weight > 0),
        **launch_options(capability),
    )
    return losses.sum()


@triton.jit(do_not_specialize=["count", "groups"])
def step_kernel(
    inputs: Matrix,
    outputs: Matrix,
    work: Work,
    losses: tl.tensor,
    count: tl.tensor,
    groups: tl.tensor,
    first_rate: tl.tensor,
    fall: tl.tensor,
    shape: Shape,
) -> None:
    slot, column = tl.arange(0, shape.padded_slots), tl.arange(0, 2 * shape.triples)
    loss = tl.zeros((shape.triples if shape.pooled else shape.padded_slots,), tl.float32)
    for tile in tl.range(tl.program_id(0), count, tl.num_programs(0), disable_licm=True):
        rate = first_rate - fall * tile
        source = tl.load(work.sources + tile * shape.slots + slot, slot < shape.slots, -1)
        span = work.spans + tile * 4 * shape.triples
        if shape.noise:
            signed = tl.load(work.targets + tile * 2 * shape.triples + column)
            loss += _step(inputs, outputs, source, span, signed, work.noise_weight, rate, shape)
        else:
            for group in range(tile * groups, (tile + 1) * groups, 2):
                signed = tl.load(work.targets + group * shape.triples + column)
                if tl.max(tl.abs(signed)) > 0:  # Few Huffman paths are as long as the longest.
                    loss += _step(inputs, outputs, source, span, signed, 0.0, rate, shape)
    tl.store(losses + tl.program_id(0), tl.sum(loss.to(tl.float64)))


@triton.jit
def _step(
    inputs: Matrix,
    outputs: Matrix,
    source: tl.tensor,
    span: tl.tensor,
    signed: tl.tensor,
    noise_weight: tl.tensor,
    rate: tl.tensor,
    shape: Shape,
) -> tl.tensor:
    """One tile's input rows against two groups of its targets. Returns parts of the loss."""
    target = tl.where(signed == 0, -1, tl.abs(signed))
    x, y = _gather(inputs, source, 0, shape), _gather(outputs, target, 0, shape)
    input_rates, output_rates = _rates(inputs, source, rate), _rates(outputs, target, rate)
    scores = tl.dot(x, tl.trans(y))  # [slots, targets]
    for start in range(shape.chunk, shape.dim, shape.chunk):
        more = _gather(inputs, source, start, shape)
        scores = tl.dot(more, tl.trans(_gather(outputs, target, start, shape)), scores)

    to_inputs, to_outputs, loss = _slopes(scores, span, signed, noise_weight, shape)

    for start in range(0, shape.dim, shape.chunk):
        if shape.dim > shape.chunk:  # Otherwise the rows are still at hand.
            x, y = _gather(inputs, source, start, shape), _gather(outputs, target, start, shape)
        if inputs.bags is None:
            _scatter(inputs, source, start, tl.dot(to_inputs, y) * input_rates, shape)
        else:
            _scatter_to_bags(inputs, source, start, tl.dot(to_inputs, y), rate, shape)
        _scatter(outputs, target, start, tl.dot(tl.trans(to_outputs), x) * output_rates, shape)
    return loss


@triton.jit
def _slopes(
    scores: tl.tensor,
    span: tl.tensor,
    signed: tl.tensor,
    noise_weight: tl.tensor,
    shape: Shape,
) -> tl.tensor:
    """How much of each target goes to each input row and the reverse, both [slots, targets]."""
    triple, column = tl.arange(0, shape.triples)[:, None], tl.arange(0, 2 * shape.triples)[None, :]
    sign = tl.where(signed == 0, 0.0, tl.where(signed > 0, 1.0, -1.0))[None, :]
    # How much each triple counts against each target: [triples, targets].
    weight = (triple == column % shape.triples).to(tl.float32)
    if shape.noise:
        weight = tl.where(column >= shape.triples, noise_weight, weight)
    member = _membership(span, shape)  # [slots, triples]
    if shape.pooled:
        size = tl.sum(member.to(tl.float32), 0)[:, None]
        share = 1.0 / tl.maximum(size, 1.0)
        pooled = tl.dot(tl.trans(member), scores.to(FACTOR)) * share
        slope, loss = _logistic(pooled, sign, weight * tl.minimum(size, 1.0))
        to_inputs = tl.dot(member, slope.to(FACTOR)).to(FACTOR)
        to_outputs = tl.dot(member, (slope * share).to(FACTOR)).to(FACTOR)
    else:
        slope, loss = _logistic(scores, sign, tl.dot(member, weight.to(FACTOR)))
        to_inputs = slope.to(FACTOR)
        to_outputs = to_inputs
    return to_inputs, to_outputs, loss


@triton.jit
def _addresses(rows: tl.tensor, start: tl.tensor, shape: Shape) -> tl.tensor:
    """Where a chunk of each row lies in its matrix, and which of those values exist."""
    across = start + tl.arange(0, shape.chunk)[None, :]
    rows = rows[:, None]
    return rows.to(tl.int64) * shape.dim + across, (rows >= 0) & (across < shape.dim)


@triton.jit
def _gather(matrix: Matrix, rows: tl.tensor, start: tl.tensor, shape: Shape) -> tl.tensor:
    if matrix.bags is None:
        values = _load(matrix, rows, start, shape)
    else:  # The first rows of all the bags, then the second rows, and so on.
        first, size = _bag_bounds(matrix, rows)
        values = tl.zeros((shape.padded_slots, shape.chunk), tl.float32)
        for member in range(tl.max(size)):
            row = tl.load(matrix.bags.rows + first + member, member < size, -1)
            share = tl.load(matrix.bags.shares + first + member, member < size, 0.0)
            values += share[:, None] * _load(matrix, row, start, shape)
    return values.to(FACTOR)


@triton.jit
def _scatter_to_bags(
    matrix: Matrix,
    words: tl.tensor,
    start: tl.tensor,
    slopes: tl.tensor,
    rate: tl.tensor,
    shape: Shape,
) -> None:
    first, size = _bag_bounds(matrix, words)
    for member in range(tl.max(size)):
        row = tl.load(matrix.bags.rows + first + member, member < size, -1)
        _scatter(matrix, row, start, slopes * _rates(matrix, row, rate), shape)


@triton.jit
def _bag_bounds(matrix: Matrix, words: tl.tensor) -> tl.tensor:
    first = tl.load(matrix.bags.offsets + words, words >= 0, 0)
    return first, tl.load(matrix.bags.offsets + words + 1, words >= 0, 0) - first


@triton.jit
def _load(matrix: Matrix, rows: tl.tensor, start: tl.tensor, shape: Shape) -> tl.tensor:
    addresses, real = _addresses(rows, start, shape)
    return tl.load(matrix.weights + addresses, real, 0.0, cache_modifier=".cg")


@triton.jit
def _scatter(
    matrix: Matrix, rows: tl.tensor, start: tl.tensor, change: tl.tensor, shape: Shape
) -> None:
    addresses, real = _addresses(rows, start, shape)
    tl.atomic_add(matrix.destination + addresses, change, real, sem="relaxed")


@triton.jit
def _rates(matrix: Matrix, rows: tl.tensor, rate: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.load(matrix.limits + rows, rows >= 0, 0.0), rate)[:, None]


@triton.jit
def _membership(span: tl.tensor, shape: Shape) -> tl.tensor:
    slot, triple = tl.arange(0, shape.padded_slots)[:, None], tl.arange(0, shape.triples)
    first = tl.load(span + triple)[None, :]
    end = tl.load(span + shape.triples + triple)[None, :]
    own = tl.load(span + 2 * shape.triples + triple)[None, :]
    extra = tl.load(span + 3 * shape.triples + triple)[None, :]
    return ((first <= slot) & (slot < end) & (slot != own) | (slot == extra)).to(FACTOR)


@triton.jit
def _logistic(scores: tl.tensor, sign: tl.tensor, weight: tl.tensor) -> tl.tensor:
    """The weighted slope of each score, downhill, and each row's loss."""
    margin = scores * sign
    small = tl.exp(-tl.abs(margin))
    slope = weight * sign * tl.where(margin < 0, 1.0, small) / (1.0 + small)
    loss = weight * tl.abs(sign) * (tl.maximum(-margin, 0.0) + _log1p(small))
    return slope, tl.sum(loss, 1)


@triton.jit
def _log1p(x: tl.tensor) -> tl.tensor:
    """A least-squares fit on [0, 1], good to 2e-5, at a quarter of the cost of `tl.log`."""
    return x * (0.999435 + x * (-0.491347 + x * (0.287823 + x * (-0.134131 + x * 0.031376))))
