from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from gramloom import InputError, SettingsError
from gramloom.pipelines.events.times import TimeRange, choose_clock, read_times
from gramloom.schemas.recorded import Recorded
from gramloom.schemas.settings import EventSettings, PrepareSettings, RunSettings
from gramloom.schemas.settings.preparing import EVENT_DEFAULTS
from tests.logs import FIELDS

MOMENT = datetime(2024, 1, 31, 8, 5, tzinfo=UTC)
SECOND = int(MOMENT.timestamp())


def ticks(*columns, **settings):
    """Each column is a batch of its own."""
    batches = [read_times(pa.array(column)) for column in columns]
    values = [np.array(batch.values.to_pylist()) for batch in batches]
    ranges = [
        TimeRange(examples=batch.examples, least=each.min().item(), most=each.max().item())
        for batch, each in zip(batches, values, strict=True)
    ]
    clock = choose_clock(ranges, EventSettings.parse(FIELDS | settings))
    return np.concatenate([clock.ticks(each) for each in values]).tolist()


@pytest.mark.parametrize(
    "written",
    [
        "2024-01-31 08:05:00",
        "2024-01-31T08:05",
        "2024-01-31T08:05:00.000Z",
        "2024-01-31 09:35:00+01:30",
        "2024-01-31 03:05:00-05",
        "2024-01-31 00:05:00.000 -0800",
        "2024-01-31 08:05:00 UTC",
        "2024-01-31 08:05:00,000",
        "2024-01-31T08:05:00.000000000000Z",
        " 2024/01/31 8:05 ",
        "20240131T080500Z",
        "31 Jan 2024 08:05",
        "31-JAN-2024 8:05:00",
        "January 31, 2024, 8:05",
        "Wed, 31 Jan 2024 08:05:00 GMT",
        "31/Jan/2024:00:05:00 -0800",
        MOMENT,
        MOMENT.replace(tzinfo=None),
        pa.scalar(MOMENT, pa.timestamp("s", "Asia/Tokyo")),
        *(SECOND * 10**digits for digits in (0, 3, 6, 9)),
        str(SECOND * 1000),
        f"{SECOND}.0",
        float(SECOND),
        Decimal(SECOND),
    ],
    ids=repr,
)
def test_every_spelling_of_a_moment_is_that_moment(written):
    assert ticks([written], session_gap="30m") == [SECOND * 10**9]


@pytest.mark.parametrize("form", ["{0.day} {0:%b %Y}", "{0:%d-%B-%Y}", "{0:%A, %b} {0.day} {0:%Y}"])
def test_a_month_may_be_named(form):
    days = [date(2024, 1, 1) + timedelta(days=number) for number in range(366)]
    assert ticks([form.format(day) for day in days]) == ticks(days)


def test_a_named_month_makes_nothing_else_a_date():
    doubtful = ["13 Jan 24", "30 Feb 2024", "1 Mayor 2024", "1 Jan 2024 8:05 PM", "1 Jan 20245"]
    assert read_times(pa.array(["1 Jan 2024", *doubtful])).unreadable.tolist() == [1, 2, 3, 4, 5]


def test_dates_nanoseconds_and_fractions_keep_their_order():
    midnight = (SECOND - SECOND % 86_400) * 10**9
    assert ticks([date(2024, 1, 31)], ["2024-01-31"]) == [midnight] * 2
    assert ticks(["2024-01-31 00:00:00.000000001"]) == [midnight + 1]
    assert ticks([str(midnight + 1)], [midnight + 2]) == [midnight + 1, midnight + 2]
    whole, same, later = ticks([SECOND + 1], [SECOND + 1.0, SECOND + 1.25])
    assert (same, later) == (whole, whole + 250_000_000)
    low, middle, same, high = ticks([-0.5, 0.25], [3], [3.0])[:4]
    assert low < middle < same == high
    assert ticks([3, 20240131]) == [3, 20240131]
    assert ticks([0, 90], session_gap="1m", time_unit="s") == [0, 90 * 10**9]


@pytest.mark.parametrize(
    ("column", "unreadable"),
    [
        (["2024-01-31", None, "2024-02-30", "soon", "0", "9999-12-31", "2024-02-01"], [2, 3, 4, 5]),
        (["1", "nan", "inf", "01/02/2024", "2.5", "1e99"], [1, 2, 3, 5]),
        ([1.0, float("nan"), float("inf")], [2]),
        ([datetime(2024, 1, 1), datetime(1, 1, 1)], [1]),
        (pa.array([1, 2**63], pa.uint64()), [1]),
        ([None], []),
    ],
)
def test_only_the_unreadable_rows_are_singled_out(column, unreadable):
    assert read_times(pa.array(column)).unreadable.tolist() == unreadable


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ([["2024-01-31 08:00", "2024-01-31 08:00Z"]], {}, r"without a zone \(2024-01-31 08:00\)"),
        ([[MOMENT], ["2024-01-31"]], {}, r"and times with a zone \(2024-01-31T08:05"),
        ([[SECOND], ["2024-01-31"]], {}, "and numbers"),
        ([[SECOND], [SECOND * 1000]], {}, "mix epoch times in s and in ms"),
        ([[0, 90]], {"session_gap": "1m"}, "runs from 0 to 90.* `time_unit`"),
        ([[202401310805]], {"session_gap": "1m"}, "no epoch time"),
        ([[20240131080500]], {"session_gap": "1m"}, "no epoch time"),
        ([[SECOND * 1000]], {"time_unit": "s"}, "past 2261"),
    ],
)
def test_ambiguous_times_are_refused_by_name(columns, settings, message):
    with pytest.raises(InputError, match=f"the field 'at' .*{message}"):
        ticks(*columns, **settings)


def test_a_gap_has_one_spelling():
    for gap in ("90m", "1.5h", "5400s", "90 min", timedelta(minutes=90)):
        settings = EventSettings.parse(FIELDS | {"session_gap": gap})
        assert (settings.session_gap, settings.session_gap_seconds) == ("90m", 5400)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"group_field": "user"}, "need both"),
        ({"time_field": "at"}, "need both"),
        (FIELDS | {"item_field": "user"}, "must all differ"),
        (FIELDS | {"id_field": "id"}, "are for texts"),
        (FIELDS | {"session_gap": 30}, "a number and a unit"),
        (FIELDS | {"session_gap": "0s"}, "from a second"),
        (FIELDS | {"time_field": None, "session_gap": "1h"}, "needs `time_field`"),
        (FIELDS | {"phrases": 1}, "`phrases` is for words"),
        (FIELDS | {"tokenizer": "auto"}, "`tokenizer` is for words"),
        ({"baskets": True, "order": 2}, "no n-grams"),
    ],
)
def test_settings_that_make_no_sense_for_events_are_refused(given, message):
    with pytest.raises(SettingsError, match=message):
        PrepareSettings.parse(given)


def test_events_have_defaults_of_their_own_which_do_not_count_as_given():
    settings = RunSettings.parse(FIELDS | {"negatives": 7}).only(PrepareSettings)
    found = {name: getattr(settings, name) for name in EVENT_DEFAULTS}
    assert found == EVENT_DEFAULTS | {"negatives": 7}
    assert set(Recorded.of(settings).given) == {*FIELDS, "negatives"}
    assert Recorded.of(settings).as_settings(PrepareSettings).model_dump() == settings.model_dump()
    assert (settings.order, PrepareSettings().order) == (1, 3)
