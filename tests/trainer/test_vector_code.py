"""The CPU kernel is portable LLVM IR. This checks it for processors that we may not have."""

import json
import os
import re
import subprocess
import sys

import llvmlite.binding as llvm
import pytest

pytestmark = pytest.mark.install  # Each processor takes a quarter of a minute.

CHECK_AND_PRINT = """
import json, platform, sys
from unittest import mock
import gramloom.jit
with mock.patch.object(platform, "machine", return_value=sys.argv[1]):
    from gramloom.trainer.cpu.kernel import train_block
from tests.trainer import test_bands, test_cpu_kernel

test_bands.test_a_tile_equals_autograd(100, 0.3, 5)
for model in ("skipgram", "cbow"):
    test_cpu_kernel.test_a_step_equals_autograd(100, 0.3, model, "hierarchical")
print(json.dumps(list(train_block.inspect_llvm().values())))
"""


@pytest.mark.parametrize(
    ("machine", "processor", "vector_product", "scalar_product", "spill"),
    [
        ("aarch64", "neoverse-n1", r"fmla\s+v\d+\.4s", r"fmadd\s+s\d", r"\bq\d+, \[sp"),
        ("x86_64", "haswell", r"vfmadd\d+ps.*%ymm", r"vfmadd\d+ss", r"%rsp.*%ymm|%ymm.*%rsp"),
    ],
    ids=["NEON", "AVX2"],
)
def test_the_products_are_right_and_keep_their_sums_in_vector_registers(
    tmp_path, machine, processor, vector_product, scalar_product, spill
):
    variables = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    environment = os.environ | variables | {"NUMBA_CACHE_DIR": str(tmp_path)}
    command = sys.executable, "-c", CHECK_AND_PRINT, machine
    by_bands, by_triple = json.loads(subprocess.check_output(command, env=environment))
    for source in (by_bands, by_triple):
        loops = innermost_loops(source, f"{machine}-linux-gnu", processor)
        # Of the loops that multiply, only the logistic function's divides.
        products = [loop for loop in loops if re.search(vector_product, loop) and "div" not in loop]
        assert len(products) >= 15
        for loop in products:
            assert not re.search(f"{scalar_product}|{spill}", loop), loop


def innermost_loops(source, triple, processor):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(triple).create_target_machine(cpu=processor, opt=3)
    # Numba's counting of references names an instruction of the host, which becomes a plain call.
    module = llvm.parse_assembly(source.replace("@llvm.x86.", "@"))
    module.triple, module.data_layout = triple, str(target.target_data)
    loop = r"^(\.LBB\w+):\n((?:\t.*\n)*?)\t(?:j\w+|b\.\w+)\s+\1\n"
    return [body for _, body in re.findall(loop, target.emit_assembly(module), re.MULTILINE)]
