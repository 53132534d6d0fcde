"""SGD on a block of triples. There are two ways to cut one into steps, and one arithmetic for both.

| `by_triple.py` | Any model and loss, exactly as the triples have it                    |
| `bands.py`     | Skip-gram with negatives, in dense tiles that pool their negatives    |
| `products.py`  | The arithmetic of a step                                              |
"""

from typing import Any

from numba.extending import overload

from gramloom.arrays import Array
from gramloom.jit import STEP_OPTIONS, kernel
from gramloom.trainer.cpu.bands import Bands, train_bands
from gramloom.trainer.cpu.by_triple import ByTriple, train_by_triple
from gramloom.trainer.cpu.passes import Pass, Weights
from gramloom.trainer.cpu.products import Scratch

ArrangedBlock = Bands | ByTriple


def train_span(
    weights: Weights, scratch: Scratch, block: ArrangedBlock, how: Pass, sources: Array, span: range
) -> tuple[float, float]:
    """The summed loss and the number of predictions. `sources` are the input words' rows."""
    raise TypeError("only kernels call this")


@overload(train_span, jit_options=STEP_OPTIONS, strict=False)  # type: ignore[untyped-decorator]
def _way_through(weights: Any, scratch: Any, block: Any, how: Any, sources: Any, span: Any) -> Any:
    """The block's type chooses, so a run compiles only the way that it uses."""
    return (train_bands if block.instance_class is Bands else train_by_triple).py_func  # type: ignore[union-attr]


@kernel
def train_block(
    weights: Weights, scratch: Scratch, block: ArrangedBlock, how: Pass, sources: Array
) -> tuple[float, float]:
    return train_span(weights, scratch, block, how, sources, range(len(how.skipped)))
