"""The weights as torch tensors, and the loop that feeds tiles to a step."""

import importlib.util
import logging
from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from gramloom.sampling.triples import Triples
from gramloom.schemas.settings import TrainSettings
from gramloom.trainer.corpus import TrainingCorpus
from gramloom.trainer.gpu.feed import DrawingFeed, Feed
from gramloom.trainer.gpu.host import AMPERE, HOPPER, capability_of, describe_device, limit_threads
from gramloom.trainer.gpu.stability import MOST_TILES, plan_stability
from gramloom.trainer.gpu.step import DeviceBags, DeviceMatrix, plain_step
from gramloom.trainer.gpu.stream import Stream, moved
from gramloom.trainer.gpu.tiles import Tiler, Tiles
from gramloom.trainer.matrices import Matrices, require_room, row_slices
from gramloom.trainer.neural.softmax import softmax_step
from gramloom.trainer.objective import Objective
from gramloom.trainer.schedule import LossSums, ScheduledBlock

log = logging.getLogger(__name__)

_WORKING_BYTES = 2 << 30
_SECTOR_VALUES = 8  # Rows are padded with zeros to whole 32-byte sectors, for wide loads.
_MOST_FUSED_SLOTS = 128  # Wider windows need more shared memory than some GPUs have.


class _Launched:
    """`LossSums` that the device may still be working on."""

    def __init__(self, loss: Tensor, predictions: Tensor, triples: int, blocks: int) -> None:
        # Asked for now: a copy that was queued later would wait for the next batch too.
        self._sums = torch.stack([loss.double(), predictions.double()]).to("cpu", non_blocking=True)
        self._copied = torch.cuda.current_stream().record_event() if loss.is_cuda else None
        self._counts = triples, blocks

    def wait(self) -> LossSums:
        if self._copied:
            self._copied.synchronize()
        return LossSums(float(self._sums[0]), int(self._sums[1]), *self._counts)


class TorchDevice:
    """On a CPU and with a sampled loss, this simulates the GPU's schedule at its stalest."""

    def __init__(
        self,
        device_type: str,
        corpus: TrainingCorpus,
        objective: Objective,
        matrices: Matrices,
        settings: TrainSettings,
    ) -> None:
        self._device = device = torch.device(device_type)
        self._matrices, self._settings, self._word_rows = matrices, settings, objective.word_rows
        limit_threads(settings.threads)
        width = -(-settings.dim // _SECTOR_VALUES) * _SECTOR_VALUES
        room, programs = 0, MOST_TILES
        if device.type == "cuda":
            torch.cuda.empty_cache()  # What an earlier device of this run has freed.
            free = torch.cuda.mem_get_info()[0]
            needed = 4 * width * (len(matrices.inputs) + len(matrices.outputs)) + _WORKING_BYTES
            require_room(needed, free, "the GPU has free (try --device cpu)")
            room = (free - needed) // 2
            multiprocessors = torch.cuda.get_device_properties(device).multi_processor_count
            # As many as fill the registers.
            programs = multiprocessors * (2 if capability_of(device) == HOPPER else 1)
        self.in_flight, *limits = plan_stability(corpus, objective, matrices, settings, programs)
        self.inputs, self.outputs = (
            DeviceMatrix(
                torch.zeros(len(limit), width, device=device), torch.from_numpy(limit).to(device)
            )
            for limit in limits
        )
        if matrices.bags is not None:
            self.inputs = self.inputs._replace(bags=DeviceBags.of(matrices.bags, device))
        self.upload()
        drawing = corpus.dataset.manifest.settings
        self.tiler = Tiler(objective, drawing.window, drawing.negatives, device)
        self.feed, self.fused = Feed(corpus, device, settings.threads), False
        fits = settings.loss != "softmax" and self.tiler.slots <= _MOST_FUSED_SLOTS
        if fits and _triton_serves(device):
            self._try_triton(corpus, room)
        self.name = f"{describe_device(device)}, {'Triton kernel' if self.fused else 'torch'}"

    def learn(self, schedule: Iterable[ScheduledBlock]) -> Iterator[LossSums]:
        """Results are read a batch late, so that the device is never left waiting for the host."""
        pending = None
        # The softmax is so slow that a block is a long time to go without progress or a checkpoint.
        most = 1 if self._settings.loss == "softmax" else None
        for taken, stream in self.feed.batches(schedule, most):
            rates = taken[0].rates[0], taken[-1].rates[1]
            seed = taken[0].generator_seed(self._settings.seed)
            launched = self._launch(self.inputs, self.outputs, stream, rates, seed, len(taken))
            if pending:
                yield pending.wait()
            pending = launched
        if pending:
            yield pending.wait()

    def assess(self, triples: Triples, rate: float) -> LossSums:
        stream = Stream.of(triples, np.zeros(len(triples.center), bool), self._device)
        inputs = self.inputs._replace(limits=self.inputs.limits.clone())
        documents = self._settings.model.startswith("pv")  # Theirs are the only rows that learn.
        inputs.limits[: self._word_rows if documents else None] = 0
        outputs = self.outputs._replace(limits=torch.zeros_like(self.outputs.limits))
        return self._launch(inputs, outputs, moved(stream, self._device), (rate, rate), 0, 1).wait()

    def _try_triton(self, corpus: TrainingCorpus, room: int) -> None:
        """Triton may lack a C compiler here, and not every card and release has been tried."""
        try:
            from gramloom.trainer.gpu.check import check_draws, check_step

            check_step(self.tiler, self.inputs, self._word_rows, self.in_flight)
            check_draws(corpus.sampler, self._word_rows, self._device)
        except Exception as error:  # Triton and its compiler share no exception class.
            log.warning(
                "a Triton kernel failed its check, so slower torch steps are used: %s", error
            )
        else:
            self.feed = DrawingFeed(corpus, self._device, self._settings.threads, room)
            self.fused = True

    def upload(self) -> None:
        for ours, hosts in self._pairs():
            ours.copy_(hosts)

    def download(self) -> None:
        for ours, hosts in self._pairs():
            hosts.copy_(ours)

    def steps(
        self, inputs: DeviceMatrix, outputs: DeviceMatrix, tiles: Tiles, rates: tuple[float, float]
    ) -> Tensor:
        """Learns from all the tiles, and returns their summed loss."""
        if self.fused:
            from gramloom.trainer.gpu.kernel import fused_steps

            return fused_steps(inputs, outputs, tiles, rates, self.in_flight)
        step = softmax_step if self._settings.loss == "softmax" else plain_step
        count, loss = len(tiles.sources), torch.zeros((), dtype=torch.float64, device=self._device)
        for first in range(0, count, self.in_flight):
            rate = rates[0] + (rates[1] - rates[0]) * first / count
            loss += step(inputs, outputs, tiles.part(slice(first, first + self.in_flight)), rate)
        return loss

    def _launch(
        self,
        inputs: DeviceMatrix,
        outputs: DeviceMatrix,
        stream: Stream,
        rates: tuple[float, float],
        seed: int,
        blocks: int,
    ) -> _Launched:
        if not len(stream.center):
            return _Launched(torch.zeros(()), torch.zeros(()), 0, blocks)
        tiles = self.tiler.cut(stream, torch.Generator(self._device).manual_seed(seed))
        loss = self.steps(inputs, outputs, tiles, rates)
        return _Launched(loss, tiles.predictions(), len(stream.center), blocks)

    def _pairs(self) -> Iterator[tuple[Tensor, Tensor]]:
        on_host = self._matrices.inputs, self._matrices.outputs
        for rows, host in zip((self.inputs, self.outputs), on_host, strict=True):
            for part in row_slices(host):
                yield rows.values[part, : host.shape[1]], torch.from_numpy(host[part])


def _triton_serves(device: torch.device) -> bool:
    return capability_of(device) >= AMPERE and importlib.util.find_spec("triton") is not None
