"""The logistic function and its loss on a register of scores at once, to about 1e-5, with no table."""

from typing import Any

from gramloom.jit import step
from gramloom.trainer.cpu.simd import if_less

# exp(-16) is 1e-7: as good as zero beside 1, and far from the denormals that slow a processor down.
_SATURATION = 16.0


@step
def logistic(margin: Any) -> tuple[Any, Any]:
    """sigmoid(-margin) and log(1 + exp(-margin)), where a positive margin is a right answer."""
    wrong_by = if_less(margin, 0.0, 0.0 - margin, 0.0)
    size = if_less(margin, 0.0, wrong_by, margin)
    small = _exp_of_minus(if_less(size, _SATURATION, size, _SATURATION))
    error = if_less(margin, 0.0, 1.0, small) / (1.0 + small)
    # The zero term carries a score that is not finite into the loss, where the loop will see it.
    return error, wrong_by + _log1p(small) + 0.0 * size


@step
def _exp_of_minus(value: Any) -> Any:
    """Taylor's series for a sixteenth of the value, squared four times."""
    x = value * (-1 / 16)
    x = 1.0 + x * (1.0 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120)))))
    x = x * x
    x = x * x
    x = x * x
    return x * x


@step
def _log1p(value: Any) -> Any:
    """For a value in [0, 1]: twice the series of atanh(value / (2 + value))."""
    s = value / (2.0 + value)
    square = s * s
    return s * (2.0 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7 + square * (2 / 9)))))
