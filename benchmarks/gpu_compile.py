"""Compiles the Triton kernel for real GPUs, which needs none, and reports registers and spills."""

import argparse
import itertools
import re
import subprocess
import tempfile
from pathlib import Path

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from benchmarks import measure as m
from gramloom.trainer.gpu.kernel import LAUNCH, constants, step_kernel

SLOTS = {"skipgram": 42, "cbow": 42, "pv-dm": 74, "pv-dbow": 32}  # At window 5.
TYPES = {
    **dict.fromkeys(("sources", "targets"), "*i32"),
    **dict.fromkeys(("count", "groups"), "i32"),
    **dict.fromkeys(("first_rate", "fall", "noise_weight"), "fp32"),
    "spans": "*i16",
    "losses": "*fp64",
}


def resources(capability: int, fixed: dict[str, object]) -> tuple[int, int, int]:
    """Registers for each thread, shared memory for each program, and bytes spilt."""
    names = step_kernel.arg_names
    signature = {name: "constexpr" if name in fixed else TYPES.get(name, "*fp32") for name in names}
    aligned = {
        (n,): [["tt.divisibility", 16]] for n, name in enumerate(names) if "*" in signature[name]
    }
    source = ASTSource(step_kernel, signature, fixed, aligned)
    compiled = triton.compile(source, GPUTarget("cuda", capability, 32), LAUNCH)
    assert "ld.global.cg" in compiled.asm["ptx"], "rows must be read past the first-level cache"
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder, "kernel.cubin")
        cubin.write_bytes(compiled.asm["cubin"])
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", cubin]
        report = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    used = {name: int(number) for name, number in re.findall(r"(\w+):(\d+)", report)}
    return used["REG"], compiled.metadata.shared, used["STACK"] + used["LOCAL"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=SLOTS, default=["skipgram", "cbow"])
    parser.add_argument("--dims", nargs="+", type=int, default=[100, 128, 300])
    parser.add_argument("--hierarchical", action="store_true")
    options = parser.parse_args()
    m.heading("Target", "Model", "Dimension", "Registers", "Shared bytes", "Spilt bytes")
    for capability, model, dim in itertools.product((80, 90), options.models, options.dims):
        fixed = constants(dim, SLOTS[model], model != "skipgram", not options.hierarchical)
        m.row(f"sm_{capability}", model, dim, *resources(capability, fixed))


if __name__ == "__main__":
    main()
