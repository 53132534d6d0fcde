"""A job's moving window: the days that `{date}` stands for, and which of them brought input."""

import logging
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from gramloom.publish.records import Window
from gramloom.publish.run_ids import day_of
from gramloom.reading.inputs import NoFilesError, Source, find_inputs
from gramloom.reading.opening import Extent
from gramloom.reading.reader import Reader
from gramloom.schemas.errors import InputError, SettingsError
from gramloom.schemas.job import DATE_FIELD, TopLevel
from gramloom.schemas.manifest import InputFile
from gramloom.schemas.settings import ReadSettings
from gramloom.storage.locations import Location
from gramloom.threads import map_ahead

log = logging.getLogger(__name__)

_LISTINGS_AT_A_TIME = 16
_LARGEST_EMPTY_FILE = 1 << 16  # Room for a header or a schema.


@dataclass(frozen=True)
class DatedInputs:
    """What the inputs with a `{date}` hold. Each such input is a feed."""

    days: list[date]
    paths: list[str]  # Those that have files, each once.
    feeds: list[dict[date, list[Source]]]  # The files of each day.

    @classmethod
    def find(
        cls,
        patterns: Sequence[str],
        days: list[date],
        resolve: Callable[[str], str],
        outputs: Sequence[Location],
    ) -> "DatedInputs":
        """`resolve` turns a path as the job file has it into one that can be opened."""

        def files_at(path: str) -> list[Source]:
            try:
                return find_inputs([path], outputs).sources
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
        files = [
            str(file.location) for day in self.days for feed in self.feeds for file in feed[day]
        ]
        return list(dict.fromkeys(reversed(files)))[::-1]

    def window(self, read: Iterable[InputFile], settings: ReadSettings) -> Window:
        """`read` are the dataset's inputs, whose checksums tell a copy from a new file."""
        known = {file.path: file for file in read}
        window = Window(
            first=self.days[0],
            last=self.days[-1],
            missing=[day for day in self.days if not all(feed[day] for feed in self.feeds)],
            idle_days=max(_idle_days(feed, known, settings) for feed in self.feeds),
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


def _idle_days(
    feed: Mapping[date, list[Source]], known: Mapping[str, InputFile], settings: ReadSettings
) -> int:
    """The days at the window's end that brought nothing: no file, an empty one, or a copy."""
    first_with: dict[str, str] = {}  # By checksum, the earliest file that has it.

    def is_original(source: Source) -> bool:
        if (file := known.get(str(source.location))) is None:
            return False
        return first_with.setdefault(file.checksum or file.path, file.path) == file.path

    days = [list(filter(is_original, sources)) for sources in feed.values()]
    for idle, sources in enumerate(reversed(days)):
        if any(_has_records(source, settings) for source in sources):
            return idle
    return len(days)


def _has_records(source: Source, settings: ReadSettings) -> bool:
    """On a closed day, an export may well write just the header."""
    if source.size > _LARGEST_EMPTY_FILE:
        return True
    batches = Reader(settings, _LARGEST_EMPTY_FILE).read([Extent(0, source, 0, source.size)])
    return any(len(batch) > len(batch.fillers) for batch in batches)
