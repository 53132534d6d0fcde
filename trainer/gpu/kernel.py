"""The fused Triton step: gather, products, sigmoid and scatter for one tile after another.

A fixed number of programs walk the tiles, which bounds the work in flight. Rows are read past the
first-level cache, which is not kept coherent and would hold a hot row stale for the whole launch.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from gramloom.trainer.gpu.step import Rows
from gramloom.trainer.gpu.tiles import TRIPLES, Tiles

# With a second stage, Triton copies rows through the first-level cache whatever the load asks for.
LAUNCH = {"num_warps": 8, "num_stages": 1}


def fused_steps(
    inputs: Rows,
    outputs: Rows,
    tiles: Tiles,
    rates: tuple[float, float],
    programs: int,
    into: tuple[Tensor, Tensor] | None = None,
) -> Tensor:
    """Returns the summed loss. Changes are added to `into`: by default, the weights themselves."""
    count, groups, _ = tiles.targets.shape
    losses = torch.zeros(programs, dtype=torch.float64, device=inputs.values.device)
    step_kernel[(programs,)](
        *inputs,
        *outputs,
        *(into or (inputs.values, outputs.values)),
        *(part.contiguous() for part in (tiles.sources, tiles.spans, tiles.targets)),
        losses,
        count,
        groups,
        rates[0],
        (rates[0] - rates[1]) / count,
        float(tiles.noise_weight),
        **constants(
            inputs.values.shape[1], tiles.sources.shape[1], tiles.pooled, tiles.noise_weight > 0
        ),
        **LAUNCH,
    )
    return losses.sum()


def constants(dim: int, slots: int, pooled: bool, noise: bool) -> dict[str, Any]:
    """What the kernel is compiled for. Any dimension goes through registers a chunk at a time."""
    return {
        "DIM": dim,
        "CHUNK": 32,
        "SLOTS": slots,
        "PADDED_SLOTS": triton.next_power_of_2(slots),
        "TRIPLES": TRIPLES,
        "POOLED": pooled,
        "NOISE": noise,
    }


@triton.jit(do_not_specialize=["count", "groups"])
def step_kernel(
    inputs: tl.tensor,
    input_limits: tl.tensor,
    outputs: tl.tensor,
    output_limits: tl.tensor,
    new_inputs: tl.tensor,
    new_outputs: tl.tensor,
    sources: tl.tensor,
    spans: tl.tensor,
    targets: tl.tensor,
    losses: tl.tensor,
    count: tl.tensor,
    groups: tl.tensor,
    first_rate: tl.tensor,
    fall: tl.tensor,
    noise_weight: tl.tensor,
    DIM: tl.constexpr,
    CHUNK: tl.constexpr,
    SLOTS: tl.constexpr,
    PADDED_SLOTS: tl.constexpr,
    TRIPLES: tl.constexpr,
    POOLED: tl.constexpr,
    NOISE: tl.constexpr,
) -> None:
    slot, column = tl.arange(0, PADDED_SLOTS), tl.arange(0, 2 * TRIPLES)
    shared = (column >= TRIPLES) & NOISE
    loss = tl.zeros((), tl.float64)
    work = tl.program_id(0) * groups  # Counts groups of targets, two at a time.
    while work < count * groups:
        tile = work // groups
        rate = first_rate - fall * tile.to(tl.float32)
        source = tl.load(sources + tile * SLOTS + slot, slot < SLOTS, -1).to(tl.int64)
        signed = tl.load(targets + work * TRIPLES + column)
        target = tl.where(signed == 0, -1, tl.abs(signed)).to(tl.int64)
        sign = tl.where(signed == 0, 0.0, tl.where(signed > 0, 1.0, -1.0))
        if tl.max(target) >= 0:  # Few Huffman paths are as long as the longest.
            scores = tl.zeros((PADDED_SLOTS, 2 * TRIPLES), tl.float32)  # [slots, targets]
            for start in range(0, DIM, CHUNK):
                x = _gather(inputs, source, start, DIM, CHUNK)
                scores = tl.dot(x, tl.trans(_gather(outputs, target, start, DIM, CHUNK)), scores)

            span = spans + tile * 4 * TRIPLES
            if POOLED:
                triple = tl.arange(0, TRIPLES)
                member = _membership(span, slot, triple, TRIPLES)  # [slots, triples]
                size = tl.sum(member, 0)
                share = (1.0 / tl.maximum(size, 1.0))[:, None]
                own = (triple[:, None] == (column % TRIPLES)[None, :]).to(tl.float32)
                weight = (
                    tl.where(shared[None, :], noise_weight, own) * tl.minimum(size, 1.0)[:, None]
                )
                slope, part = _logistic(tl.dot(tl.trans(member), scores) * share, sign, weight)
                to_inputs, to_outputs = tl.dot(member, slope), tl.dot(member, slope * share)
            else:
                member = _membership(span, slot, column % TRIPLES, TRIPLES)  # [slots, targets]
                uses = tl.sum(member, 1) * (noise_weight / 2)  # Each triple is there twice.
                to_inputs, part = _logistic(
                    scores, sign, tl.where(shared[None, :], uses[:, None], member)
                )
                to_outputs = to_inputs
            loss += part.to(tl.float64)

            to_inputs = to_inputs * _rates(input_limits, source, rate)[:, None]
            to_outputs = tl.trans(to_outputs * _rates(output_limits, target, rate)[None, :])
            for start in range(0, DIM, CHUNK):
                x = _gather(inputs, source, start, DIM, CHUNK)
                y = _gather(outputs, target, start, DIM, CHUNK)
                _scatter(new_inputs, source, start, tl.dot(to_inputs, y), DIM, CHUNK)
                _scatter(new_outputs, target, start, tl.dot(to_outputs, x), DIM, CHUNK)
        work += 2
        if work % groups == 0:
            work += (tl.num_programs(0) - 1) * groups
    tl.store(losses + tl.program_id(0), loss)


@triton.jit
def _gather(
    matrix: tl.tensor, rows: tl.tensor, start: tl.tensor, DIM: tl.constexpr, CHUNK: tl.constexpr
) -> tl.tensor:
    across = start + tl.arange(0, CHUNK)[None, :]
    real = (rows[:, None] >= 0) & (across < DIM)
    return tl.load(matrix + rows[:, None] * DIM + across, real, 0.0, cache_modifier=".cg")


@triton.jit
def _scatter(
    matrix: tl.tensor,
    rows: tl.tensor,
    start: tl.tensor,
    change: tl.tensor,
    DIM: tl.constexpr,
    CHUNK: tl.constexpr,
) -> None:
    across = start + tl.arange(0, CHUNK)[None, :]
    real = (rows[:, None] >= 0) & (across < DIM)
    tl.atomic_add(matrix + rows[:, None] * DIM + across, change, real, sem="relaxed")


@triton.jit
def _rates(limits: tl.tensor, rows: tl.tensor, rate: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.load(limits + rows, rows >= 0, 0.0), rate)


@triton.jit
def _membership(
    span: tl.tensor, slot: tl.tensor, triple: tl.tensor, TRIPLES: tl.constexpr
) -> tl.tensor:
    first, end = tl.load(span + triple)[None, :], tl.load(span + TRIPLES + triple)[None, :]
    own = tl.load(span + 2 * TRIPLES + triple)[None, :]
    extra = tl.load(span + 3 * TRIPLES + triple)[None, :]
    slot = slot[:, None]
    return ((first <= slot) & (slot < end) & (slot != own) | (slot == extra)).to(tl.float32)


@triton.jit
def _logistic(scores: tl.tensor, sign: tl.tensor, weight: tl.tensor) -> tl.tensor:
    """The weighted slope of each score, downhill, and the summed loss."""
    margin = scores * sign[None, :]
    small = tl.exp(-tl.abs(margin))
    slope = weight * sign[None, :] * tl.where(margin < 0, 1.0, small) / (1.0 + small)
    loss = weight * tl.abs(sign)[None, :] * (tl.maximum(-margin, 0.0) + tl.log(1.0 + small))
    return slope, tl.sum(loss)
