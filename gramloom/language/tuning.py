"""Choosing a setting on unseen text, in memory that does not grow with the text."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, to_numpy
from gramloom.language import smoothing
from gramloom.reading.formats import format_by_name
from gramloom.reading.inputs import Source, find_inputs
from gramloom.schemas.errors import InputError, SettingsError
from gramloom.schemas.settings import ReadSettings
from gramloom.schemas.settings.language import LanguageSettings

_MOST_TOKENS, _MOST_ROUNDS = 1 << 20, 1000
_TOLERANCE = 1e-5  # The share by which a mix's perplexity may be above its least.
_EMPTY = "the text for --tune is empty"


def parse_settings(values: Mapping[str, object]) -> LanguageSettings:
    """The settings of a model that is being opened, which reads no file but those to tune on."""
    settings = LanguageSettings.parse(values)
    given = settings.only(ReadSettings).model_dump(exclude_defaults=True)
    if given and not settings.tune:
        raise SettingsError(f"--{next(iter(given)).replace('_', '-')} needs --tune")
    return settings


def tuning_files(settings: LanguageSettings) -> tuple[list[Source], ReadSettings]:
    """`score` gives one set of flags for its texts and for these, which need no ids or fields."""
    sources = find_inputs(settings.tune, []).sources
    unused: dict[str, object] = {"id_field": None}
    if all(format_by_name(source.name) == "text" for source in sources):
        unused["text_field"] = None
    return sources, settings.only(ReadSettings).model_copy(update=unused)


def best_k(batches: Iterable[Array], words: int) -> float:
    """Each batch has two rows: the count of each prediction's n-gram, and of its context."""
    tally = pa.table({name: pa.array([], pa.int64()) for name in ("count", "total", "times")})
    for counts, totals in batches:
        found = pa.table([counts, totals, np.ones_like(counts)], tally.column_names)
        both = pa.concat_tables([tally, found.cast(tally.schema)])
        summed = both.group_by(["count", "total"], use_threads=False).aggregate([("times", "sum")])
        tally = summed.rename_columns({"times_sum": "times"}).select(tally.column_names)
    if not len(tally):
        raise InputError(_EMPTY)
    counts, totals, times = map(to_numpy, tally.columns)
    power = _least(lambda x: -times @ smoothing.add_k(counts, totals, 10**x, words), -12, 3)
    return float(10**power)


def best_mix_weights(batches: Iterable[Array]) -> Array:
    """Each batch has a row of probabilities for each model. Expectation maximisation finds the best
    weights, since the likelihood has one peak. A long text is thinned to evenly spaced tokens."""
    kept: list[Array] = []
    stride, seen = 1, 0
    for batch in batches:
        kept.append(batch[:, -seen % stride :: stride].copy())
        seen += batch.shape[1]
        if seen // stride > _MOST_TOKENS:
            kept, stride = [np.concatenate(kept, axis=1)[:, ::2].copy()], 2 * stride
    if not seen:
        raise InputError(_EMPTY)
    probabilities = np.concatenate(kept, axis=1)
    probabilities = probabilities.compress(probabilities.any(axis=0), axis=1)
    weights = np.full(len(probabilities), 1 / len(probabilities))
    for _ in range(_MOST_ROUNDS if probabilities.size else 0):
        # The likelihood's slope by each weight. At the peak none is above 1.
        slopes = probabilities @ (1 / (weights @ probabilities)) / probabilities.shape[1]
        weights *= slopes
        if slopes.max() < 1 + _TOLERANCE:
            break
    # Rounded, so that every machine comes to the same weights.
    weights = np.maximum(weights.round(6), 1e-6)
    return weights / weights.sum()  # type: ignore[no-any-return]


def _least(cost: Callable[[float], Any], low: float, high: float) -> float:
    """Where a function with one valley is least."""
    for _ in range(40):
        third = (high - low) / 3
        if cost(low + third) < cost(high - third):
            high -= third
        else:
            low += third
    return (low + high) / 2
