"""One SGD step on some tiles, in plain torch: the kernels' oracle, and their stand-in."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

from gramloom.trainer.gpu.tiles import TRIPLES, Tiles


class Rows(NamedTuple):
    """A weight matrix. Row `r` learns at the rate or at `limits[r]`, whichever is less."""

    values: Tensor
    limits: Tensor

    def descend(self, rows: Tensor, slopes: Tensor, rate: float) -> None:
        steps = slopes * self.limits[rows].clamp(max=rate)[..., None]
        self.values.index_add_(0, rows.flatten(), steps.flatten(0, -2))


def plain_step(inputs: Rows, outputs: Rows, tiles: Tiles, rate: float) -> Tensor:
    """Returns the summed loss. Every change is computed from the weights as they were."""
    sources, targets = tiles.sources.clamp(min=0).long(), tiles.targets.flatten(1).long()
    x, y = inputs.values[sources], outputs.values[targets.abs()]  # [tiles, slots | targets, dim]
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
