"""A job's last stage: bringing its warehouses into line with the live run."""

import logging
from collections.abc import Callable
from contextlib import nullcontext

from gramloom.publish.job_file import JobFile
from gramloom.publish.records import Current, Summary
from gramloom.publish.releases import Releases
from gramloom.schemas.errors import GramloomError, InputError
from gramloom.storage.locks import exclusive
from gramloom.warehouses.contents import Searches
from gramloom.warehouses.load import check_target, load_vectors

log = logging.getLogger(__name__)


def check_targets(job: JobFile) -> None:
    for target in job.warehouses:
        check_target(job.url(target), target)


def load_live_run(job: JobFile, releases: Releases, summary: Summary) -> None:
    """Only ever the live run, read under a lock: so a slow job cannot undo a later one's load.

    With no warehouse, it still fails if the live run has lost its model.
    """
    lock = (
        exclusive(releases.loading_lock, wait=True) if job.warehouses else nullcontext(lambda: None)
    )
    with lock as still_ours:

        def load(current: Current | None) -> Current | None:
            summary.note_live(current)
            if current is None:
                return None
            _load(job, releases, current, summary, still_ours)
            finished = current.model_copy(update={"rolling_back": False})
            return finished if current.rolling_back else None

        while True:  # Another job may publish meanwhile.
            releases.update(load)
            now = releases.read()
            if now is None or now.published_at == summary.published_at:
                return


def _load(
    job: JobFile,
    releases: Releases,
    current: Current,
    summary: Summary,
    still_ours: Callable[[], None],
) -> None:
    run_id = current.run_id
    try:
        model = releases.run(run_id).published_model(current, thorough=False)
    except InputError as error:
        raise InputError(
            f"the live run, {run_id}, has lost its model: {error}. Restore it, or roll back"
        ) from None
    summary.loads, failures = [], []
    with Searches(model) as searches:
        for target in job.warehouses:
            still_ours()
            try:
                summary.loads.append(load_vectors(model, job.url(target), run_id, target, searches))
            except GramloomError as error:  # One that is down must not hold the others back.
                log.warning("table %s was not loaded: %s", " and ".join(target.tables), error)
                failures.append(error)
    if failures:
        raise type(failures[0])(
            f"run {run_id} is live, but a warehouse is not in line with it: "
            f"{failures[0]}. Run the same command again"
        )
