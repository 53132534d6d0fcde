"""The discounts of modified Kneser-Ney, which the pipeline and the queries must agree on."""

from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from gramloom.schemas.manifest import Discounts

_FALLBACK = (0.5, 1.0, 1.5)


def counts_of_counts(adjusted: NDArray[np.integer]) -> list[int]:
    """How many n-grams have an adjusted count of 1, 2, 3 and 4."""
    return [int(np.count_nonzero(adjusted == count)) for count in (1, 2, 3, 4)]


def estimate_discounts(order: int, t: list[int]) -> Discounts:
    """D(k) = k - (k + 1) Y t(k+1) / t(k), with Y = t(1) / (t(1) + 2 t(2)).

    As in `lmplz`, t(4) may be 0, which is common among the unigrams of an alphabet. A discount of 0
    would leave some contexts nothing to back off with, so it is usable only at order 1.
    """
    values = None
    if all(t[:3]):
        y = Fraction(t[0], t[0] + 2 * t[1])
        exact = [k - (k + 1) * y * t[k] / t[k - 1] for k in (1, 2, 3)]
        if min(exact) > 0 or (min(exact) == 0 and order == 1):
            values = tuple(max(k - (k + 1) * float(y) * t[k] / t[k - 1], 0) for k in (1, 2, 3))
    return Discounts.model_validate(
        {
            "order": order,
            "values": values or _FALLBACK,
            "counts_of_counts": t,
            "fallback": values is None,
        }
    )
