"""One SGD step on some tiles under the exact softmax over all trained words."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from gramloom.sampling.triples import Triples
from gramloom.schemas.tables import FIRST_WORD
from gramloom.trainer.gpu.step import DeviceMatrix
from gramloom.trainer.gpu.stream import Stream
from gramloom.trainer.gpu.tiles import Tiler, Tiles
from gramloom.trainer.matrices import Matrices
from gramloom.trainer.objective import Objective

_SCORES_AT_A_TIME = 1 << 23


def softmax_step(inputs: DeviceMatrix, outputs: DeviceMatrix, tiles: Tiles, rate: float) -> Tensor:
    """The loss of one prediction is log(sum of exp(score)) less the true word's score."""
    sources, centers = tiles.sources.clamp(min=0).long(), tiles.targets[:, 0].long()
    x, y, member = inputs.gather(sources), outputs.gather(centers), tiles.membership()
    if tiles.pooled:
        size = member.sum(2, keepdim=True)
        hidden = member @ x / size.clamp(min=1)
        weight = torch.diag_embed((size[..., 0] > 0).float())
    else:  # A context word predicts several centres, and one softmax serves them all.
        hidden, weight = x, member.mT
    back, forward = weight @ y, weight.mT @ hidden
    loss = -(hidden * back).sum().double()

    flat, uses = hidden.flatten(0, 1), weight.sum(2).flatten()
    totals, expected = _log_totals_and_means(flat, outputs.values[FIRST_WORD:])
    loss += (uses * totals).sum()
    back -= (uses[:, None] * expected).view_as(back)
    inputs.descend(sources, member.mT @ back if tiles.pooled else back, rate)
    for words in _chunks(len(flat), FIRST_WORD, len(outputs.values)):
        shares = (outputs.values[words] @ flat.T).sub_(totals).exp_()
        steps = shares @ (uses[:, None] * flat) * outputs.limits[words].clamp(max=rate)[:, None]
        outputs.values[words] -= steps
    outputs.descend(centers, forward, rate)
    return loss


def frozen_softmax_steps(
    objective: Objective, matrices: Matrices, triples: Triples, window: int, rate: float
) -> None:
    """Trains documents' rows alone, one document at a time, so that none affects another."""
    device = torch.device("cpu")
    stream, tiler = (
        Stream.of(triples, np.zeros(len(triples.center), bool), device),
        Tiler(objective, window, 0, device),
    )
    limits = torch.zeros(len(matrices.inputs))
    limits[objective.word_rows :] = rate
    inputs = DeviceMatrix(torch.from_numpy(matrices.inputs), limits)
    outputs = DeviceMatrix(torch.from_numpy(matrices.outputs), limits[: objective.word_rows])
    for start, stop in pairwise(np.flatnonzero(np.diff(triples.document, prepend=-1, append=-1))):
        tiles = tiler.cut(
            Stream(*(part[start:stop] for part in stream)), torch.Generator().manual_seed(0)
        )
        for tile in range(len(tiles.sources)):
            softmax_step(inputs, outputs, tiles.part(slice(tile, tile + 1)), rate)


def _log_totals_and_means(hidden: Tensor, words: Tensor) -> tuple[Tensor, Tensor]:
    """For each hidden row: log(sum of exp(score)), and the mean word vector under the softmax."""
    totals, means = hidden.new_full((len(hidden),), -torch.inf), torch.zeros_like(hidden)
    for part in _chunks(len(hidden), 0, len(words)):
        scores = hidden @ words[part].T
        merged = torch.logaddexp(totals, scores.logsumexp(1))
        means *= (totals - merged).exp()[:, None]
        means += scores.sub_(merged[:, None]).exp_() @ words[part]
        totals = merged
    return totals, means


def _chunks(rows: int, start: int, stop: int) -> list[slice]:
    step = max(1, _SCORES_AT_A_TIME // rows)
    return [slice(first, first + step) for first in range(start, stop, step)]
