import subprocess
import sys

SOURCE = """
import sys
import numpy as np
from gramloom.jit import kernel

@kernel
def doubled(values):
    return 2 * values

print(doubled(np.arange(3)), len(doubled.stats.cache_hits), "numba.np.arraymath" in sys.modules)
"""


def test_a_cached_kernel_runs_without_numbas_compiler(write):
    command = [sys.executable, write(SOURCE, "script.py")]
    first, second = (subprocess.check_output(command, text=True) for _ in range(2))
    assert first == "[0 2 4] 0 True\n"
    assert second == "[0 2 4] 1 False\n"
