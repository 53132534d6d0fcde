"""The subsampling and noise tables, from the counts of the trained words."""

import numpy as np

from gramloom.arrays import Array
from gramloom.schemas.settings import PrepareSettings
from gramloom.schemas.tables import FIRST_WORD

_USUAL_THRESHOLD = 1e-4
# In a small corpus nearly every word is above the usual threshold, and little would be left.
_LEAST_KEPT_SHARE = 0.4


def keep_probabilities(counts: Array, threshold: float, rule: str) -> Array:
    if threshold == 0:
        return np.ones(len(counts))
    ratio = threshold * counts.sum() / counts
    keep: Array = np.minimum(1, np.sqrt(ratio) + (ratio if rule == "word2vec" else 0))
    return keep


def sample_threshold(counts: Array, settings: PrepareSettings) -> float:
    """The threshold that `--sample` stands for."""
    if settings.sample != "auto":
        return settings.sample

    def keeps_enough(threshold: float) -> bool:
        kept = counts * keep_probabilities(counts, threshold, settings.subsample_rule)
        return bool(kept.sum() >= _LEAST_KEPT_SHARE * counts.sum())

    low, high = _USUAL_THRESHOLD, 1.0
    if keeps_enough(low):
        return low
    while high > low * 1.001:
        middle = (low * high) ** 0.5
        low, high = (low, middle) if keeps_enough(middle) else (middle, high)
    return high


def sampling_tables(
    counts: Array, threshold: float, settings: PrepareSettings, untrained: int = 0
) -> dict[str, Array]:
    """Both columns of the vocabulary, by id. Reserved and untrained words get 0."""
    weights = counts.astype(np.float64) ** settings.noise_exponent
    columns = {
        "keep_probability": keep_probabilities(counts, threshold, settings.subsample_rule),
        "noise_probability": weights / weights.sum(),
    }
    return {name: np.pad(column, (FIRST_WORD, untrained)) for name, column in columns.items()}
