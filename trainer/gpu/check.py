"""Comparing the Triton kernels with their oracles, on the GPU that is about to be used."""

import numpy as np
import torch

from gramloom.arrays import Ragged, offsets_of, read_only
from gramloom.bags import Bags
from gramloom.sampling.triples import Sampler, Sequences
from gramloom.schemas.tables import FIRST_WORD
from gramloom.trainer.gpu.draw import DeviceSampler
from gramloom.trainer.gpu.kernel import fused_steps
from gramloom.trainer.gpu.step import DeviceBags, DeviceMatrix, plain_step
from gramloom.trainer.gpu.stream import Lines, Stream, moved
from gramloom.trainer.gpu.tiles import Tiler, Tiles

TOLERANCE = 1e-2
"""The kernel keeps 10 bits of each factor of its products."""

_ROWS = 4096


def check_step(tiler: Tiler, inputs: DeviceMatrix, word_rows: int, programs: int) -> None:
    """Raises an error unless the kernel equals the plain step on some made-up triples."""
    device = inputs.values.device
    index = torch.arange(64, device=device)
    words, reach = (FIRST_WORD + index % (word_rows - FIRST_WORD)).int(), (index % 4).short()
    stream = Stream(words, index * 0, reach, reach.flip(0), words.flip(0), index >= 0)
    errors = kernel_errors(tiler.cut(stream, torch.Generator(device)), inputs, programs)
    if not all(error < TOLERANCE for error in errors):
        raise ArithmeticError(f"its relative errors are {errors}")


def check_draws(sampler: Sampler, word_rows: int, device: torch.device) -> None:
    """Raises an error unless the device keeps the host's words and windows, in made-up lines."""
    lines, length = 16, 64
    words = np.random.default_rng(0).integers(FIRST_WORD, word_rows, lines * length, np.int32)
    tokens = Ragged(read_only(np.arange(lines + 1, dtype=np.int32) * length), read_only(words))
    no_margin = Ragged(read_only(np.zeros(lines + 1, np.int32)), tokens.values[:0])
    numbers = read_only(np.arange(lines))
    sequences = Sequences(numbers, numbers, no_margin, tokens, no_margin)
    triples = sampler.draw(sequences, 0)
    wanted = Stream.of(triples, np.zeros(len(triples.center), bool), device)
    on_device = moved(
        Lines.of(sampler.arranged(sequences, 0), np.zeros(lines, bool), device), device
    )
    require_same_draw(DeviceSampler(sampler, device).draw(on_device, 0), wanted)


def require_same_draw(drawn: Stream, wanted: Stream) -> None:
    for name in ("center", "document", "left", "right", "active"):
        if not torch.equal(getattr(drawn, name).cpu(), getattr(wanted, name).cpu()):
            raise ArithmeticError(f"the device draws another `{name}` than the host")


def kernel_errors(tiles: Tiles, like: DeviceMatrix, programs: int) -> list[float]:
    """The relative errors of the loss and of the change to each matrix, on small random weights.

    They are as wide as `like`, and have bags if it has.
    """
    dim = like.values.shape[1]
    device, targets = tiles.sources.device, tiles.targets
    tiles = tiles._replace(
        sources=torch.where(tiles.sources < 0, -1, tiles.sources % _ROWS),
        targets=targets.sign() * (1 + targets.abs() % (_ROWS - 1)),
    )
    generator, limits = torch.Generator(device).manual_seed(0), torch.ones(_ROWS, device=device)
    before = [torch.randn(_ROWS, dim, generator=generator, device=device) / dim**0.5 for _ in "xy"]
    inputs, outputs = (DeviceMatrix(values.clone(), limits) for values in before)
    if like.bags is not None:
        inputs = inputs._replace(bags=DeviceBags.of(_random_bags(), device))
    changes = torch.zeros_like(before[0]), torch.zeros_like(before[1])
    found = fused_steps(inputs, outputs, tiles, (0.05, 0.05), programs, changes), *changes
    loss = plain_step(inputs, outputs, tiles, 0.05)
    wanted = loss, inputs.values - before[0], outputs.values - before[1]
    return [float((a - b).norm() / b.norm()) for a, b in zip(found, wanted, strict=True)]


def _random_bags() -> Bags:
    random = np.random.default_rng(0)
    sizes = random.integers(1, 6, _ROWS)
    rows = random.integers(0, _ROWS, sizes.sum(), np.int32)
    return Bags(offsets_of(sizes), rows, np.repeat(1 / sizes, sizes).astype(np.float32))
