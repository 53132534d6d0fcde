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

_SHARE_STEPS = 100_000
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


def best_mix_weight(batches: Iterable[tuple[Array, Array]]) -> float:
    """Each batch has two models' probabilities. Only the first's share of their sum matters."""
    times = np.zeros(_SHARE_STEPS + 1)
    for first, second in batches:
        both = first + second
        shares = np.divide(first, both, out=np.full(len(both), 0.5), where=both > 0)
        times += np.bincount(np.rint(shares * _SHARE_STEPS).astype(np.int64), minlength=len(times))
    if not times.any():
        raise InputError(_EMPTY)
    share = np.linspace(0, 1, len(times))
    return _least(lambda w: -times @ np.log(w * share + (1 - w) * (1 - share)), 0, 1)


def _least(cost: Callable[[float], Any], low: float, high: float) -> float:
    """Where a function with one valley is least."""
    for _ in range(40):
        third = (high - low) / 3
        if cost(low + third) < cost(high - third):
            high -= third
        else:
            low += third
    return (low + high) / 2
