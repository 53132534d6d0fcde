"""Putting run ids in order, and telling a real backfill from a schedule that a wrong id has stuck."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from gramloom.schemas.commands import JobSettings
from gramloom.schemas.errors import SettingsError

RUN_ID = r"[A-Za-z0-9][A-Za-z0-9_.:+-]{0,127}"

# `2345-1` is a build and its attempt, so a month with no day needs both its digits.
_WITH_SEPARATORS = r"([2-9]\d{3})\D(\d\d|\d(?=\D\d))(?:\D(\d\d?))?"
_WITHOUT_SEPARATORS = r"(2\d{3})(\d\d)(\d\d)(?:\d{4}|\d{6})?"  # Ten digits may be Unix time.
_DATE = re.compile(rf"\D*(?:{_WITH_SEPARATORS}|{_WITHOUT_SEPARATORS})(?!\d)")
_YEAR_LAST = re.compile(r"\D*(\d\d?)\D(\d\d?)\D(\d{4})(?!\d)")

_NEAR = timedelta(days=2)  # Time zones, and a run that is named for the morning after.
_FAR = timedelta(days=366)
_LONGEST_OUTAGE = 100  # In runs.


def are_alike(one: str, other: str) -> bool:
    """Only ids of one pattern have an order: `test` is neither before nor after a date."""
    return re.split(r"\d+", one) == re.split(r"\d+", other)


def is_before(one: str, other: str) -> bool:
    """Numbers are taken as numbers: `run-9` is before `run-10`."""
    return are_alike(one, other) and _numbers(one) < _numbers(other)


def is_latest(settings: JobSettings, history: Sequence[str]) -> bool:
    """Whether a run may go live, or is a backfill; an error if its id leaves that in doubt.

    `history` holds the published ids, and ends with the live one.
    """
    run_id, live = settings.run_id, history[-1] if history else None
    if run_id == live:
        return True
    if settings.treat_as != "auto":
        return settings.treat_as == "latest"
    if live and _calendar_disagrees(run_id, live):
        raise SettingsError(
            f"--run-id {run_id} and the live run, {live}, are not in the same order as numbers and "
            "as dates; pass --treat-as latest or --treat-as backfill, and put the year first in ids"
        )
    doubt = _doubt(run_id, history)
    if doubt and not settings.accept:
        raise SettingsError(
            f"{doubt}. Correct the id, or pass --treat-as latest (or --accept, which also waives "
            "the gates) to publish this run, or --treat-as backfill to make it and publish nothing"
        )
    return doubt is not None or live is None or not is_before(run_id, live)


def _doubt(run_id: str, history: Sequence[str]) -> str | None:
    # If the live id is as far ahead, these ids are no dates, or do not keep to the clock.
    if _is_far_ahead(run_id) and not (history and _is_far_ahead(history[-1])):
        return f"--run-id {run_id} is a date more than a year ahead"
    if not history:
        return None
    if not are_alike(run_id, history[-1]):
        return f"--run-id {run_id} cannot be put in order with the live run, {history[-1]}"
    later = [each for each in history if is_before(run_id, each)]
    if history[-1] in later and _look_mistyped(later, _date(run_id), history):
        return (
            f"the live run, {history[-1]}, is so far ahead that its id looks mistyped: "
            f"{run_id} and the runs after it would never go live"
        )
    return None


def _is_far_ahead(run_id: str) -> bool:
    day = _date(run_id)
    return day is not None and day > _today() + _FAR


def _look_mistyped(later: Sequence[str], day: date | None, history: Sequence[str]) -> bool:
    """Whether all the published ids that come after a run are too far ahead to be real."""
    if day:
        # If this run's own date is ahead of the clock, the schedule does not keep to the clock.
        margin = _NEAR if day < _today() + _NEAR else _FAR
        limit = max(day, _today()) + margin
        return all((_date(each) or date.max) > limit for each in later)
    earlier = [each for each in history if each not in later and are_alike(each, later[0])]
    return bool(earlier) and _is_leap(sorted(map(_numbers, earlier)), min(map(_numbers, later)))


def _is_leap(earlier: Sequence[list[int]], following: list[int]) -> bool:
    """Whether an id skips more runs than an outage would, at the pace of the `earlier` ones."""
    moved = next(at for at, number in enumerate(following) if number != earlier[-1][at])
    values = [each[moved] for each in earlier if each[:moved] == following[:moved]]
    skipped = following[moved] - values[-1] - 1
    if len(values) == 1:  # With no pace to go by, only a doubled digit shows.
        return skipped > max(values[0], _LONGEST_OUTAGE)
    pace = max(values[-1] - values[0], 1) / (len(values) - 1)
    return skipped / pace > _LONGEST_OUTAGE


def _calendar_disagrees(run_id: str, live: str) -> bool:
    """For ids such as `31-01-2027`, read with the day first or with the month first."""
    found = [match for each in (run_id, live) if (match := _YEAR_LAST.match(each))]
    if len(found) < 2:
        return False
    for month, day in ((1, 2), (2, 1)):
        with suppress(ValueError):
            new, old = (date(int(each[3]), int(each[month]), int(each[day])) for each in found)
            if new != old and (new < old) != is_before(run_id, live):
                return True
    return False


def day_of(run_id: str) -> date | None:
    """The day that an id names. A month is no day."""
    return _date(run_id) if len(_date_parts(run_id)) == 3 else None


def _date(run_id: str) -> date | None:
    """The day or month that an id such as `2027-01-02T02:30`, `20270102` or `run-2027-01` names."""
    if not (parts := _date_parts(run_id)):
        return None
    year, month, *day = parts
    try:
        return date(year, month, day[0] if day else 1)
    except ValueError:
        return None


def _date_parts(run_id: str) -> list[int]:
    found = _DATE.match(run_id)
    return [int(part) for part in found.groups() if part] if found else []


def _numbers(run_id: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", run_id)]


def _today() -> date:
    return datetime.now(UTC).date()
