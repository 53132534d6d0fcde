"""Compiles the Triton kernels for real GPUs, which needs none, and reports what they would use."""

import argparse
import itertools
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pyarrow as pa
import torch
import triton
from triton.backends.compiler import GPUTarget

from benchmarks import measure as m
from gramloom.arrays import read_only
from gramloom.sampling.probabilities import sampling_tables
from gramloom.sampling.triples import Sampler
from gramloom.schemas.settings import PrepareSettings, TrainSettings
from gramloom.trainer.gpu import kernel
from gramloom.trainer.gpu.draw import DeviceSampler
from gramloom.trainer.gpu.step import DeviceBags, DeviceMatrix
from gramloom.trainer.gpu.stream import Lines, Stream
from gramloom.trainer.gpu.tiles import Tiler
from gramloom.trainer.objective import Objective

CPU = torch.device("cpu")
COUNTS = read_only(np.arange(20, 0, -1))


class Resources(NamedTuple):
    registers: int
    shared_bytes: int
    spilt_bytes: int
    skips_the_first_level_cache: bool
    adds_four_values_at_once: bool

    @classmethod
    def of(cls, compiled: Any) -> "Resources":
        with tempfile.TemporaryDirectory() as folder:
            cubin = Path(folder, "kernel.cubin")
            cubin.write_bytes(compiled.asm["cubin"])
            command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", cubin]
            report = subprocess.check_output(command, text=True)
        used = {name: int(number) for name, number in re.findall(r"(\w+):(\d+)", report)}
        ptx = compiled.asm["ptx"]
        return cls(
            used["REG"],
            compiled.metadata.shared,
            used["STACK"] + used["LOCAL"],
            "ld.global.cg.v4" in ptx and "cp.async" not in ptx,
            "add.v4.f32" in ptx,
        )


@contextmanager
def compiling_for(capability: int) -> Iterator[list[Any]]:
    """Within it, each launch compiles its kernel, adds it to the list, and runs nothing."""
    driver, compiled, run = mock.Mock(), [], triton.JITFunction.run
    driver.get_current_device.return_value = capability  # Triton keeps a cache for each device.
    driver.get_current_target.return_value = GPUTarget("cuda", capability, 32)
    triton.runtime.driver.set_active(driver)

    def compile_only(*arguments: Any, **keywords: Any) -> None:
        compiled.append(run(*arguments, **keywords | {"warmup": True}))

    with (
        mock.patch.object(triton.JITFunction, "run", compile_only),
        mock.patch.object(kernel, "capability_of", return_value=capability),
    ):
        yield compiled


def launch_a_step(settings: TrainSettings) -> None:
    stream = Stream(*(column.fill_(3) for column in Stream.empty(64, CPU)))
    tiles = Tiler(Objective.of(settings, COUNTS), 5, 5, CPU).cut(stream, torch.Generator())
    rows, ids = DeviceMatrix(torch.zeros(32, settings.dim), torch.zeros(32)), torch.zeros(32).int()
    inputs = rows._replace(bags=DeviceBags(ids, ids, rows.limits)) if settings.subwords else rows
    kernel.fused_steps(inputs, rows, tiles, (0.1, 0.1), 1)


def launch_a_draw() -> None:
    sampler = Sampler(pa.table(sampling_tables(COUNTS, 0, PrepareSettings())), PrepareSettings())
    lines = Lines(torch.zeros(9).int(), torch.tensor([[4, 0, 0, 1], [5, 1, 0, 1]]))
    DeviceSampler(sampler, CPU).draw(lines, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--capabilities", nargs="+", type=int, default=[80, 90])
    parser.add_argument("--models", nargs="+", default=["skipgram", "cbow"])
    parser.add_argument("--dims", nargs="+", type=int, default=[104, 128, 304])
    parser.add_argument("--loss", default="negative")
    parser.add_argument("--subwords")
    options = parser.parse_args()
    print(f"Triton {triton.__version__}")
    m.heading("target", "kernel", "dimension", *Resources._fields)
    for capability in options.capabilities:
        for model, dim in itertools.product(options.models, options.dims):
            chosen = {"loss": options.loss, "subwords": options.subwords}
            with compiling_for(capability) as compiled:
                launch_a_step(TrainSettings(model=model, dim=dim, **chosen))
            m.row(f"sm_{capability}", model, dim, *Resources.of(compiled[0]))
        with compiling_for(capability) as compiled:
            launch_a_draw()
        for each in compiled:
            m.row(f"sm_{capability}", each.name, "any", *Resources.of(each))


if __name__ == "__main__":
    main()
