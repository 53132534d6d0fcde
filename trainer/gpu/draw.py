"""Drawing on the device, since no host could feed a GPU with triples at its speed.

This is `gramloom.sampling` in tensor operations. It has the same random bits, so it keeps the same
words and gives them the same windows. The first negative is the same too, but is never redrawn.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gramloom.arrays import Array
from gramloom.sampling.random import GOLDEN, MIXERS
from gramloom.sampling.triples import Sampler, Sequences
from gramloom.schemas.tables import FIRST_WORD
from gramloom.trainer.gpu.stream import Stream, staged

_LOW_32 = 0xFFFFFFFF


class Lines(NamedTuple):
    """Blocks of sequences as tensors: `tokens` end to end, and the rest by row."""

    tokens: Tensor
    length: Tensor
    document: Tensor
    offset: Tensor
    opens: Tensor  # Whether a window must not reach back past this row's start.
    active: Tensor

    @classmethod
    def of(cls, sequences: Sequences, held_out: Array, place: torch.device) -> "Lines":
        opens = np.diff(sequences.before.offsets) == 0
        opens[0] = True
        lengths = np.diff(sequences.tokens.offsets).astype(np.int64)
        columns = (sequences.tokens.values, lengths, sequences.document, sequences.offset, opens)
        return cls(*(staged(column, place) for column in (*columns, ~held_out)))


class DeviceSampler:
    def __init__(self, sampler: Sampler, place: torch.device) -> None:
        self._keep = torch.tensor(sampler.keep.astype(np.int64), device=place)
        self._noise = torch.tensor(sampler.noise.view(np.int64), device=place)
        self._seed = torch.tensor([sampler.settings.seed], device=place)
        self._window = sampler.settings.window

    def draw(self, lines: Lines, draw: int) -> Stream:
        size = len(lines.tokens)
        row = torch.repeat_interleave(lines.length, output_size=size)
        key = _random_bits(_random_bits(_random_bits(self._seed, 0), draw), lines.document)
        shift = lines.offset - (lines.length.cumsum(0) - lines.length)
        bits = _random_bits(key[row], shift[row] + torch.arange(size, device=row.device))
        threshold = self._keep[lines.tokens.clamp(max=len(self._keep) - 1)]
        (kept,) = torch.nonzero(_shifted(bits, 33) < threshold, as_tuple=True)
        row, bits = row[kept], bits[kept]

        line, index = lines.opens.cumsum(0)[row], torch.arange(len(kept), device=row.device)
        radius = 1 + _below(bits, self._window)
        left = radius.minimum(index - torch.searchsorted(line, line))
        right = radius.minimum(torch.searchsorted(line, line, right=True) - 1 - index)

        bits = _random_bits(bits, 0)
        slot = _below(bits, len(self._noise))
        entry = self._noise[slot]
        noise = torch.where(_shifted(bits, 32) < _shifted(entry, 32), slot, entry & _LOW_32)
        return Stream(
            lines.tokens[kept],
            lines.document[row],
            left.short(),
            right.short(),
            (FIRST_WORD + noise).int(),
            lines.active[row],
        )


def _random_bits(key: Tensor, counter: Tensor | int) -> Tensor:
    """torch has only signed 64-bit arithmetic, which wraps to the same bits."""
    bits = key + (counter + torch.ones_like(key)) * int(GOLDEN.astype(np.int64))
    bits = (bits ^ _shifted(bits, 30)) * int(MIXERS[0].astype(np.int64))
    bits = (bits ^ _shifted(bits, 27)) * int(MIXERS[1].astype(np.int64))
    return bits ^ _shifted(bits, 31)


def _shifted(bits: Tensor, places: int) -> Tensor:
    return (bits >> places) & ((1 << (64 - places)) - 1)


def _below(bits: Tensor, limit: int) -> Tensor:
    return ((bits & _LOW_32) * limit) >> 32
