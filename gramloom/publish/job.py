"""One scheduled run: prepare, train, check, publish, load. Each stage can be repeated safely."""

import logging
from collections.abc import Callable
from typing import Any

from gramloom.progress import shown_in_notebooks
from gramloom.publish import building
from gramloom.publish.admission import Admission
from gramloom.publish.job_file import JobFile, errors_naming_keys
from gramloom.publish.loading import check_targets, load_live_run
from gramloom.publish.records import Current
from gramloom.publish.records import Summary as Summary
from gramloom.publish.releases import LostPointerError, Releases
from gramloom.publish.run_ids import is_before
from gramloom.publish.window import days_of
from gramloom.schemas.commands import JobSettings
from gramloom.schemas.errors import GateError, InputError, SettingsError, system_errors
from gramloom.schemas.signatures import takes
from gramloom.schemas.wording import worded
from gramloom.storage.locations import Location, PathLike
from gramloom.storage.locks import exclusive

log = logging.getLogger(__name__)


@takes(JobSettings)
@errors_naming_keys()
@system_errors()
@shown_in_notebooks()
def job(file: PathLike, run_id: str, *, summary: Summary | None = None, **settings: Any) -> Summary:
    """Runs a job file. Pass a `summary` of your own to see how far a failed run got."""
    summary = summary or Summary()
    try:
        JobRun(Location.of(file), JobSettings.parse({"run_id": run_id, **settings}), summary).run()
    except GateError:
        summary.status = "stopped"
        raise
    return summary


@errors_naming_keys()
@system_errors()
def rollback(
    file: PathLike, only_from: str | None = None, *, summary: Summary | None = None
) -> Summary:
    """Makes the previous run live again, in the warehouses too.

    A rollback that failed midway is finished. With `only_from`, so is one that succeeded.
    """
    summary = summary or Summary()
    job_file, releases = _open(Location.of(file))

    def go_back(current: Current | None) -> Current | None:
        """None if this rollback has already moved the pointer."""
        if current and (only_from in current.withdrawn or (current.rolling_back and not only_from)):
            return None
        if current and only_from not in (None, current.run_id):
            raise SettingsError(f"--from {only_from}: the live run is {current.run_id}")
        if not (current and (found := releases.last_intact(current, reversed(current.earlier)))):
            raise InputError(f"{releases.root} keeps no earlier run to go back to")
        return current.back_to(found[0])

    check_targets(job_file)
    summary.note_live(releases.current())
    releases.upgrade()
    releases.update(go_back)
    load_live_run(job_file, releases, summary)
    summary.status = "rolled-back"
    return summary


def _open(file: Location) -> tuple[JobFile, Releases]:
    job_file = JobFile.read(file)
    return job_file, Releases(Location.of(job_file.path(job_file.top.out)))


class JobRun:
    def __init__(self, file: Location, settings: JobSettings, summary: Summary) -> None:
        self._file, self._settings, self._summary = file, settings, summary
        self._job, self._releases = _open(file)
        self._run = self._releases.run(settings.run_id)
        self._admission = Admission(self._job, self._releases, settings, summary)

    def run(self) -> None:
        stages, summary, releases = self._settings.stages, self._summary, self._releases
        summary.run_id = self._run.run_id
        status = "partial"
        if "load" in stages:  # A missing secret is better found now than after hours of training.
            check_targets(self._job)
        if "prepare" in stages:  # So is an id that names no day, before it has a folder.
            days_of(self._job.top, self._run.run_id)
        self._require_pointer()
        releases.upgrade()
        if stages != ("load",):
            with exclusive(self._run.location) as still_ours:
                status = self._make(still_ours)
        elif not self._current():
            raise InputError(f"no run is live in {releases.root}, so there is nothing to load")
        summary.note_live(releases.read())
        if "load" in stages:
            load_live_run(self._job, releases, summary)
        if "publish" in stages and self._job.top.keep:
            summary.removed = releases.retire(self._job.top.keep)
        summary.status = status

    def _require_pointer(self) -> None:
        try:
            self._summary.note_live(self._releases.current())
        except InputError as error:
            if not (self._settings.accept or isinstance(error, LostPointerError)):
                raise
            self._admission.report_loss(str(error))
            self._releases.restore()

    def _make(self, still_ours: Callable[[], None]) -> str:
        """The stages up to `publish`. Returns the run's status."""
        run, settings, admission = self._run, self._settings, self._admission
        current = self._current()
        if current and (status := self._reason_to_leave(current)):
            return status
        admission.is_latest(current)  # A doubtful id is better found now than after training.
        if current and (settings.stages != ("prepare",) or run.run_id == current.run_id):
            self._releases.update(admission.require_live_model)
        run.mark()
        # A withdrawn run comes back as it was, even if its input has gone.
        returning = current and run.run_id in current.withdrawn and run.is_trained()
        if settings.overwrite or not returning:
            self._build(still_ours)
        if "publish" in settings.stages:
            moved = self._releases.update(lambda now: self._admit(now, still_ours))
            return "published" if moved else "backfilled"
        if "check" in settings.stages:
            self._releases.update(self._check)
        return "partial"

    def _reason_to_leave(self, current: Current) -> str | None:
        """The status of a run that is not to be made."""
        run_id, keep = self._run.run_id, self._job.top.keep
        if run_id in current.history and self._releases.last_intact(current, [run_id]):
            log.info("run %s has been published already", run_id)
            return "unchanged"
        if run_id in current.withdrawn and not self._settings.accept:
            log.warning(worded("run %s was rolled back; pass --accept to publish it again"), run_id)
            return "withdrawn"
        outlived = keep and current.has_outlived(run_id, keep) and not self._run.is_trained()
        if outlived and not self._admission.is_latest(current):
            log.warning("run %s is older than the %d that are kept, so is not made", run_id, keep)
            return "expired"
        return None

    def _build(self, still_ours: Callable[[], None]) -> None:
        stages, overwrite = self._settings.stages, self._settings.overwrite
        if "prepare" in stages:
            if "train" in stages and (overwrite or not self._run.is_trained()):
                building.check_items(self._job)
            building.prepare(self._job, self._file, self._releases, self._run, overwrite)
            self._summary.window = self._run.window()
            still_ours()
        if "train" in stages:
            building.train(
                self._job, self._run, lambda: self._admission.baseline(self._current()), overwrite
            )
            still_ours()

    def _check(self, current: Current | None) -> None:
        """It leaves the pointer alone, but is repeated like `_admit` if the pointer moves under it."""
        self._admission.check(current)

    def _admit(self, current: Current | None, still_ours: Callable[[], None]) -> Current | None:
        """The new pointer, or None for a backfill."""
        if current is None:
            self._require_pointer()  # It may have been lost while this run was training.
        identity, run_id = self._admission.check(current), self._run.run_id
        if self._admission.is_latest(current):
            still_ours()
            return Current.after(current, run_id, identity)
        if current and is_before(run_id, current.run_id):
            log.warning(
                "run %s is older than the live run, %s, which stays; if that one's id is wrong, "
                "run this one again with %s",
                run_id,
                current.run_id,
                worded("--treat-as latest"),
            )
        return None

    def _current(self) -> Current | None:
        current = self._releases.read()
        self._summary.note_live(current)
        return current
