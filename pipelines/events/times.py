"""Events' times, from timestamps, ISO text or epoch numbers to one integer scale.

A batch is read alone by `read_times`. What its numbers count can only be told from the whole
input, so `choose_clock` decides that later, from every batch's `TimeRange`.
"""

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array, to_numpy
from gramloom.schemas.errors import InputError
from gramloom.schemas.record import Record
from gramloom.schemas.settings import EventSettings

Kind = Literal["number", "zoned", "local"]

NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
EXPECTED = "ISO text of the years 1678 to 2261, as in 2024-01-31 18:05:00, or an epoch number"

_LARGEST = 2**63 - 1
# 1980 and 2100. No two units overlap in here, and 202401311805 is too small for milliseconds.
_LIKELY_SECONDS = (315_532_800, 4_102_444_800)
_TYPES: dict[Kind, pa.DataType] = {"local": pa.timestamp("ns"), "zoned": pa.timestamp("ns", "UTC")}
_NAMES = {"number": "numbers", "zoned": "times with a zone", "local": "times without a zone"}

_DATE, _CLOCK = r"\d{4}-\d\d-\d\d", r"[T ]\d\d(:\d\d(:\d\d(\.\d{1,9})?)?)?"
_PATTERNS: dict[Kind, str] = {
    "local": rf"^{_DATE}({_CLOCK})?$",
    "zoned": rf"^{_DATE}{_CLOCK}(Z|[+-]\d\d(:?\d\d)?)$",
    "number": r"^[+-]?\d{1,19}(\.\d*)?([eE][+-]?\d{1,2})?$",
}
_MONTHS = (
    "jan(?:uary)?", "feb(?:ruary)?", "mar(?:ch)?", "apr(?:il)?", "may", "june?", "july?",
    "aug(?:ust)?", "sep(?:t|tember)?", "oct(?:ober)?", "nov(?:ember)?", "dec(?:ember)?",
)  # fmt: skip
_NAMED_MONTH = f"(?i)({'|'.join(_MONTHS)})"
# From `Sat, Jan 13, 2024` or `13/Jan/2024:18:05` to ISO text. Each step feeds the next.
_FROM_NAMED_MONTHS = (
    (r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", ""),
    (r"(?i)^([a-z]+) (\d\d?),? ", r"\2 \1 "),
    (r"^(\d[ /-])", r"0\1"),
    *(
        (rf"(?i)^(\d\d)[ /-]{month}[ /-](\d{{4}})", rf"\2-{number:02}-\1")
        for number, month in enumerate(_MONTHS, 1)
    ),
    (rf"^({_DATE})(?::|, )", r"\1 "),
)
# Spellings of warehouses, spreadsheets and loggers that can mean only one thing.
_RESPELLINGS = (
    (r"^(\d{4})/(\d\d)/(\d\d)", r"\1-\2-\3"),
    (r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)", r"\1-\2-\3T\4:\5:\6"),
    (r"^(.{10}[T ])(\d:)", r"\10\2"),
    (r"(:\d\d),(\d)", r"\1.\2"),
    (r"(:\d\d\.\d{9})\d+", r"\1"),
    (r" ?(UTC|GMT|Z|z)$", "Z"),
    (r" ([+-]\d\d(:?\d\d)?)$", r"\1"),
)


class Times(NamedTuple):
    """`values` are numbers as written, or nanoseconds since 1970; null if missing or unreadable."""

    values: pa.Array
    examples: dict[Kind, str]  # A time of each kind that was met.
    unreadable: Array  # Rows.


class TimeRange(Record):
    """What one batch's times tell of the clock."""

    examples: dict[Kind, str]
    least: int | float
    most: int | float


class Clock(Record):
    """Times are multiplied by `scale`. If they have a `kind` of date, that gives nanoseconds."""

    scale: int = 1
    kind: Kind = "number"

    def ticks(self, values: Array) -> Array:
        """Equal times stay equal, whether they were read as integers or as floats."""
        if values.dtype.kind != "f":
            return values * self.scale
        whole = np.floor(values)
        fraction = np.round((values - whole) * self.scale)
        ticks: Array = whole.astype(np.int64) * self.scale + fraction.astype(np.int64)
        return ticks

    def shown(self, value: float) -> str | None:
        """A time as it was read, in ISO text to the second. None if it is no date."""
        if self.kind == "number":
            return None
        second = np.datetime64(int(value * self.scale // NANOSECONDS["s"]), "s")
        return f"{second}Z" if self.kind == "zoned" else str(second)


def read_times(column: pa.Array) -> Times:
    """Raises `TypeError` for a column that cannot hold times."""
    type_ = column.type
    if pa.types.is_string(type_) or pa.types.is_null(type_):
        column = column.cast(pa.string())
        by_kind = _from_text(column)
    elif pa.types.is_timestamp(type_) or pa.types.is_date(type_):
        kind: Kind = "zoned" if getattr(type_, "tz", None) else "local"
        if kind == "zoned":  # Without this, showing an example would need a database of zones.
            column = column.cast(pa.timestamp(type_.unit, "UTC"))
        by_kind = {kind: _cast_or_null(column, _TYPES[kind]).view(pa.int64())}
    elif pa.types.is_integer(type_):
        by_kind = {"number": _cast_or_null(column, pa.int64())}
    elif pa.types.is_floating(type_):
        column = column.cast(pa.float64())
        column = pc.if_else(pc.is_nan(column), None, column)  # NaN is pandas's missing value.
        by_kind = {"number": _within_range(column)}
    elif pa.types.is_decimal(type_):
        by_kind = _from_text(column.cast(pa.string()))
    else:
        raise TypeError
    found = {kind: values for kind, values in by_kind.items() if values.null_count < len(values)}
    if len(found) > 1:
        found.pop("number", None)  # Among dates, a number is a fault of its own row.
    values = pc.coalesce(*found.values()) if found else pa.nulls(len(column), pa.int64())
    examples = {
        kind: shown_time(column, pc.index(each.is_valid(), True).as_py())
        for kind, each in found.items()
    }
    unreadable = np.flatnonzero(to_numpy(pc.and_(column.is_valid(), values.is_null())))
    return Times(values, examples, unreadable)


def shown_time(column: pa.Array, row: int) -> str:
    value = column[row : row + 1]
    if pa.types.is_timestamp(value.type):
        return str(np.datetime64(value.view(pa.int64())[0].as_py(), value.type.unit))
    return str(value.cast(pa.string())[0].as_py())[:60]


def _from_text(texts: pa.Array) -> dict[Kind, pa.Array]:
    """A column of one plain kind takes one cast. Any other is sorted out by patterns."""
    if kind := _kind_of_first(texts):
        with suppress(pa.ArrowInvalid):
            return {kind: texts.cast(_TYPES.get(kind, pa.int64())).view(pa.int64())}
    distinct = texts.dictionary_encode()
    spelt = pc.utf8_trim_whitespace(distinct.dictionary)
    respellings: tuple[tuple[str, str], ...] = _RESPELLINGS
    if pc.any(pc.match_substring_regex(spelt, _NAMED_MONTH)).as_py():
        respellings = _FROM_NAMED_MONTHS + respellings
    for pattern, replacement in respellings:
        spelt = pc.replace_substring_regex(spelt, pattern, replacement)
    by_kind = {}
    for kind, pattern in _PATTERNS.items():
        alike = pc.if_else(pc.match_substring_regex(spelt, pattern), spelt, None)
        if kind == "number":
            values = _numbers(alike)
        else:
            values = _cast_or_null(alike, _TYPES[kind]).view(pa.int64())
        by_kind[kind] = values.take(distinct.indices)
    return by_kind


def _kind_of_first(texts: pa.Array) -> Kind | None:
    first = texts.drop_null()[:1]
    for kind, pattern in _PATTERNS.items():
        if pc.any(pc.match_substring_regex(first, pattern)).as_py():
            return kind
    return None


def _numbers(texts: pa.Array) -> pa.Array:
    """Integers where they all are, since a float has too few digits for nanoseconds."""
    with suppress(pa.ArrowInvalid):
        return texts.cast(pa.int64())
    return _within_range(texts.cast(pa.float64()))


def _within_range(numbers: pa.Array) -> pa.Array:
    return pc.if_else(pc.less(pc.abs(numbers), float(_LARGEST)), numbers, None)


def _cast_or_null(values: pa.Array, type_: pa.DataType) -> pa.Array:
    """Arrow refuses a whole array for one value, such as 30 February. Halving finds those values."""
    with suppress(pa.ArrowInvalid):
        return values.cast(type_)
    if len(values) == 1:
        return pa.nulls(1, type_)
    half = len(values) // 2
    return pa.concat_arrays([_cast_or_null(part, type_) for part in (values[:half], values[half:])])


def choose_clock(ranges: Iterable[TimeRange], settings: EventSettings) -> Clock:
    """Refuses times that cannot be put in order, or measured for `--session-gap`, without a guess."""
    ranges = list(ranges)
    field = f"the field {settings.time_field!r}"
    examples = {kind: text for each in reversed(ranges) for kind, text in each.examples.items()}
    if len(examples) > 1:
        kinds = " and ".join(f"{_NAMES[kind]} ({examples[kind]})" for kind in sorted(examples))
        raise InputError(f"{field} mixes {kinds}, whose order is unknown; write them in one way")
    (kind,) = examples
    if kind != "number":
        return Clock(kind=kind)

    least, most = min(each.least for each in ranges), max(each.most for each in ranges)
    span, largest = f"{field} runs from {least} to {most}", max(abs(least), abs(most), 1)
    if settings.time_unit != "auto":
        if (largest + 1) * NANOSECONDS[settings.time_unit] > _LARGEST:
            raise InputError(f"{span}, which is past 2261 with --time-unit {settings.time_unit}")
        return Clock(scale=NANOSECONDS[settings.time_unit], kind="zoned")
    first, last = _likely_unit(least), _likely_unit(most)
    if first and first == last:
        return Clock(scale=NANOSECONDS[first], kind="zoned")
    if first and last:
        raise InputError(
            f"{span}, so it seems to mix epoch times in {first} and in {last}; write them in one "
            "unit, or name the unit with --time-unit"
        )
    if settings.session_gap:
        raise InputError(
            f"{span}, which is no epoch time from 1980 to 2100 in any unit, so --session-gap "
            "cannot be measured; name the unit with --time-unit, or write dates as ISO text"
        )
    if all(isinstance(each.most, int) for each in ranges):
        return Clock()
    return Clock(scale=max(1, 10 ** math.floor(math.log10(_LARGEST / (largest + 1)))))


def _likely_unit(number: float) -> str | None:
    earliest, latest = _LIKELY_SECONDS
    for unit, nanoseconds in NANOSECONDS.items():
        if earliest <= number * nanoseconds / NANOSECONDS["s"] < latest:
            return unit
    return None
