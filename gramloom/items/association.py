"""Whether items that share a group belong together, by a model's vectors.

A hit rate may be a few in a hundred, and one day's groups then say little. Here every pair counts.
"""

import numpy as np

from gramloom.items.groups import Pairs
from gramloom.items.prediction import PredictingVectors
from gramloom.schemas.evidence import Association

_TRIALS = 40_000
_REACH = 5  # How far after an item its partner may come.
# A larger group weighs no more than one of this many pairs, or a few wholesale orders would be all.
_FULL_WEIGHT = 10


def association(prediction: PredictingVectors, pairs: Pairs) -> Association:
    """Each trial scores an item with a partner from its own group, and with another trial's."""
    random = np.random.default_rng(0)
    _, group, sizes = np.unique(pairs.group, return_inverse=True, return_counts=True)
    weights = (np.minimum(sizes, _FULL_WEIGHT) / sizes)[group]
    first = random.choice(len(group), _TRIALS, p=weights / weights.sum())
    last = random.integers(first, np.minimum(first + _REACH, sizes.cumsum()[group[first]]))
    items, partners = pairs.item[first], pairs.next[last]
    strangers = random.permutation(partners)

    inputs, outputs = prediction.inputs, prediction.outputs
    lead = np.einsum("ij,ij->i", inputs[items], outputs[partners] - outputs[strangers])
    is_known = (items >= 0) & (partners >= 0) & (strangers >= 0)
    is_repeat = (items == partners) | (items == strangers)
    wins = np.where(is_known & ~is_repeat, np.sign(lead) + 1, 1) / 2  # What cannot tell is a draw.
    residuals = np.bincount(group[first], wins - wins.mean())
    return Association(share=wins.mean(), margin=np.linalg.norm(residuals) / _TRIALS)
