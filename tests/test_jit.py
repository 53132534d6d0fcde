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


def test_a_cache_that_names_a_class_of_an_older_release_is_replaced(write):
    source = (
        "from collections import namedtuple\n"
        "from gramloom.jit import kernel\n"
        "{0} = namedtuple('{0}', 'x')\n"
        "@kernel\n"
        "def first(values):\n"
        "    return values.x\n"
        "print(first({0}(7)), len(first.stats.cache_hits))"
    )
    command = [sys.executable, write("import release", "script.py")]
    for name in ("Old", "Renamed"):
        write(source.format(name), "release.py")
        assert subprocess.check_output(command, text=True) == "7 0\n"
    assert subprocess.check_output(command, text=True) == "7 1\n"
