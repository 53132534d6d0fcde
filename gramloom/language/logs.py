"""Between probabilities and their logarithms to base 10, which ARPA files and scores use."""

import numpy as np

from gramloom.arrays import Array


def log10(probabilities: Array) -> Array:
    """Minus infinity for 0, with no warning."""
    with np.errstate(divide="ignore"):
        return np.log10(probabilities)


def exp10(logs: Array) -> Array:
    """As float64. It is faster than `10**logs`."""
    return np.exp(logs.astype(np.float64, copy=False) * np.log(10))  # type: ignore[no-any-return]
