"""A job's moving window: the days that `{date}` stands for, and which of them brought input."""

import logging
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from gramloom.publish.records import Window
from gramloom.publish.run_ids import day_of
from gramloom.reading.inputs import NoFilesError, find_inputs
from gramloom.schemas.errors import InputError, SettingsError
from gramloom.schemas.job import DATE_FIELD, TopLevel
from gramloom.schemas.manifest import InputFile
from gramloom.storage.locations import Location
from gramloom.threads import map_ahead

log = logging.getLogger(__name__)

_LISTINGS_AT_A_TIME = 16


@dataclass(frozen=True)
class DatedInputs:
    """What the inputs with a `{date}` hold. Each such input is a feed."""

    days: list[date]
    paths: list[str]  # Those that have files, each once.
    feeds: list[dict[date, list[str]]]  # The files of each day.

    @classmethod
    def find(
        cls,
        patterns: Sequence[str],
        days: list[date],
        resolve: Callable[[str], str],
        outputs: Sequence[Location],
    ) -> "DatedInputs":
        """`resolve` turns a path as the job file has it into one that can be opened."""

        def files_at(path: str) -> list[str]:
            try:
                return [str(source.location) for source in find_inputs([path], outputs).sources]
            except NoFilesError:
                return []

        paths, feeds = [], []
        for pattern in patterns:
            named = {day: resolve(_filled(pattern, day)) for day in days}
            distinct = list(dict.fromkeys(named.values()))  # A month's days may share a file.
            listings = map_ahead(files_at, distinct, _LISTINGS_AT_A_TIME)
            files = dict(zip(distinct, listings, strict=True))
            if not any(files.values()):
                raise InputError(
                    f"{pattern} has no file for any day from {days[0]} to {days[-1]}; "
                    f"the last would be {distinct[-1]}"
                )
            paths += [path for path in distinct if files[path]]
            feeds.append({day: files[path] for day, path in named.items()})
        return cls(days, paths, feeds)

    def oldest_first(self) -> list[str]:
        """The files of all the feeds. One that several days share goes with the last of them."""
        files = [file for day in self.days for feed in self.feeds for file in feed[day]]
        return list(dict.fromkeys(reversed(files)))[::-1]

    def window(self, read: Iterable[InputFile]) -> Window:
        """`read` are the dataset's inputs, whose checksums tell a copy from a new file."""
        known = {file.path: file for file in read}
        window = Window(
            first=self.days[0],
            last=self.days[-1],
            missing=[day for day in self.days if not all(feed[day] for feed in self.feeds)],
            idle_days=max(_idle_days(feed, known) for feed in self.feeds),
        )
        log.log(logging.WARNING if window.missing else logging.INFO, "window: %s", window)
        return window


def days_of(top: TopLevel, run_id: str) -> list[date]:
    """The window, which ends on the day that the run's id names. Empty if no input has a `{date}`."""
    if not top.dated_inputs:
        return []
    if not (last := day_of(run_id)):
        raise SettingsError(
            f"--run-id {run_id} must name the window's last day, as 2027-01-02 does, "
            "since `inputs` has a {date}"
        )
    return [last - timedelta(days=back) for back in reversed(range(top.window_days))]


def _filled(pattern: str, day: date) -> str:
    def written(field: re.Match[str]) -> str:
        return day.strftime(field["format"] or "%Y-%m-%d")

    return DATE_FIELD.sub(written, pattern)


def _idle_days(feed: Mapping[date, list[str]], known: Mapping[str, InputFile]) -> int:
    """The days at the window's end that brought nothing: no file, an empty one, or a copy."""
    first_with: dict[str, str] = {}  # By checksum, the earliest file that has it.
    idle = 0
    for paths in feed.values():
        idle += 1
        for file in (known[path] for path in paths if path in known):
            original = first_with.setdefault(file.checksum or file.path, file.path)
            if file.size and original == file.path:
                idle = 0
    return idle
