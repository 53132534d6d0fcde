"""One SGD step on some tiles, in plain torch: the kernels' oracle, and their stand-in."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from gramloom.bags import Bags
from gramloom.trainer.gpu.tiles import TRIPLES, Tiles


class DeviceBags(NamedTuple):
    """`Bags` as tensors."""

    offsets: Tensor
    rows: Tensor
    shares: Tensor

    @classmethod
    def of(cls, bags: Bags, device: torch.device) -> "DeviceBags":
        offsets = bags.offsets.astype(np.int32 if bags.offsets[-1] < 2**31 else np.int64)
        return cls(*(torch.tensor(part, device=device) for part in (offsets, *bags[1:])))

    def entries(self, words: Tensor) -> tuple[Tensor, Tensor]:
        """All the entries of the words' bags, and for each the index of its word."""
        starts = self.offsets[words]
        sizes = self.offsets[words + 1] - starts
        owner = torch.repeat_interleave(sizes)
        skipped = starts - (sizes.cumsum(0) - sizes)
        return torch.arange(len(owner), device=words.device) + skipped[owner], owner


class DeviceMatrix(NamedTuple):
    """A weight matrix. Row `r` learns at the rate or at `limits[r]`, whichever is less.

    With `bags`, `gather` and `descend` take words, each of which stands for the rows of its bag.
    """

    values: Tensor
    limits: Tensor
    bags: DeviceBags | None = None

    def gather(self, rows: Tensor) -> Tensor:
        if self.bags is None:
            return self.values[rows]
        entry, owner = self.bags.entries(rows.flatten())
        parts = self.values[self.bags.rows[entry]] * self.bags.shares[entry, None]
        sums = parts.new_zeros(rows.numel(), parts.shape[1]).index_add_(0, owner, parts)
        return sums.unflatten(0, rows.shape)  # type: ignore[no-any-return]

    def descend(self, rows: Tensor, slopes: Tensor, rate: float) -> None:
        rows, slopes = rows.flatten(), slopes.flatten(0, -2)
        if self.bags is not None:
            entry, owner = self.bags.entries(rows)
            rows, slopes = self.bags.rows[entry].long(), slopes[owner]
        self.values.index_add_(0, rows, slopes * self.limits[rows].clamp(max=rate)[:, None])


def plain_step(inputs: DeviceMatrix, outputs: DeviceMatrix, tiles: Tiles, rate: float) -> Tensor:
    """Returns the summed loss. Every change is computed from the weights as they were."""
    sources, targets = tiles.sources.clamp(min=0).long(), tiles.targets.flatten(1).long()
    x, y = inputs.gather(sources), outputs.gather(targets.abs())  # [tiles, slots | targets, dim]
    member, sign = tiles.membership(), targets.sign()[:, None].float()

    # How much each triple counts against each target: [TRIPLES, targets].
    weight = torch.eye(TRIPLES, device=x.device).repeat(1, tiles.targets.shape[1])
    if tiles.noise_weight:
        weight[:, TRIPLES:] = tiles.noise_weight
    if tiles.pooled:
        size = member.sum(2, keepdim=True)
        hidden, weight = member @ x / size.clamp(min=1), weight * (size > 0)
    else:
        hidden, weight = x, member.mT @ weight

    margin = sign * (hidden @ y.mT)
    slope = weight * sign * torch.sigmoid(-margin)
    back = slope @ y
    # As in word2vec, each pooled row gets the whole gradient of the mean, not a share of it.
    inputs.descend(sources, member.mT @ back if tiles.pooled else back, rate)
    outputs.descend(targets.abs(), slope.mT @ hidden, rate)
    return (weight * sign.abs() * softplus(-margin)).sum().double()
