"""The gates for a model of events. Each judges by evidence, and allows for its sampling error."""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array, contiguous, to_numpy
from gramloom.items.evidence import groups_for, judge
from gramloom.items.together import Together
from gramloom.publish.candidate import NO_EARLIER_RUN, Candidate
from gramloom.publish.records import Check, Unjudged
from gramloom.schemas.errors import InputError
from gramloom.schemas.evidence import Evidence
from gramloom.schemas.job import Gates
from gramloom.schemas.redaction import redact
from gramloom.schemas.tables import DOCUMENTS, GROUPS, HELD_OUT
from gramloom.storage.folders import Dataset, open_dataset

# By chance alone, a figure falls this many standard errors short about one night in 700.
_STANDARD_ERRORS = 3
_CHANCE = 0.5
_FEWEST_GROUPS = 10  # Fewer do not tell what that error is.


def judge_events(new: Candidate, old: Candidate | None, gates: Gates) -> Iterator[Check | Unjudged]:
    yield from against_counts(new.manifest.evidence, gates)
    if old is None:
        yield Unjudged(gate="new_events", message=NO_EARLIER_RUN)
        return
    if not (expected := old.manifest.evidence):
        yield Unjudged(gate="new_events", message=f"run {old.run_id} has no evidence of its own")
        return
    try:
        verdict = _new_events(new, old, expected, gates)
    except InputError as error:
        verdict = Unjudged(gate="new_events", message=redact(str(error)))
    yield verdict


def _new_events(
    new: Candidate, old: Candidate, expected: Evidence, gates: Gates
) -> Check | Unjudged:
    """Each day is judged by itself too, or the day after a stop would hide the one that caused it."""
    dataset, together = open_dataset(new.run.dataset), Together.of(old.model)
    documents = new_groups(dataset, open_dataset(old.run.dataset))
    groups = groups_for(old.model, dataset).among(documents)
    for day, of_day in _by_day(dataset, documents):
        found = judge(together, groups.among(of_day).pairs())
        check = against_expected(found, expected, old.run_id, gates)
        if isinstance(check, Check) and not check.passed:
            return check.model_copy(update={"message": f"on {day}, {check.message}"})
    return against_expected(judge(together, groups.pairs()), expected, old.run_id, gates)


def _by_day(dataset: Dataset, documents: Array) -> list[tuple[str, Array]]:
    """Empty if these groups end on one day, or if their times are no dates."""
    if not (dataset.manifest.events and dataset.manifest.events.last_time):
        return []
    times = to_numpy(dataset.read(GROUPS, ["time"])["time"])[documents]
    days = times.view("datetime64[ns]").astype("datetime64[D]")
    found = [(str(day), documents[days == day]) for day in np.unique(days)]
    return found if len(found) > 1 else []


def against_counts(evidence: Evidence | None, gates: Gates) -> Iterator[Check | Unjudged]:
    """A model has to earn its keep against what a `GROUP BY` would give."""
    gate = "lead_over_counts"
    if evidence is None or evidence.groups < _FEWEST_GROUPS:
        yield Unjudged(gate=gate, message="the log has too few groups to judge a model on")
        return
    rivals = {"co-occurrence counts": evidence.cooccurrence, "best-sellers": evidence.best_sellers}
    for name, rival in rivals.items():
        rate = evidence.model.hit_rate
        least = (1 + gates.min_lead_over_counts) * rival.hit_rate - _STANDARD_ERRORS * rival.margin
        message = (
            f"the hit rate at {evidence.top} is {rate:.3f}, against {rival.hit_rate:.3f} for "
            f"{name}; {max(least, 0):.3f} is needed"
        )
        yield Check(gate=gate, passed=rate >= least, value=rate - rival.hit_rate, message=message)


def against_expected(
    found: Evidence | None, expected: Evidence, run_id: str, gates: Gates
) -> Check | Unjudged:
    """Whether the new groups make as much sense to the last good model as its own held-out ones did.

    One day of nonsense hardly moves a model of ninety, but the older model does no better than chance
    on that day.
    """
    was, now = expected.association, found and found.association
    if not (found and was and now) or min(found.groups, expected.groups) < _FEWEST_GROUPS:
        message = f"too few groups are new since run {run_id}, or were held out by it"
        return Unjudged(gate="new_events", message=message)
    kept = 1 - gates.max_association_drop
    error = math.hypot(kept * was.margin, now.margin)
    least = _CHANCE + kept * (was.share - _CHANCE) - _STANDARD_ERRORS * error
    message = (
        f"in {found.groups:,} new groups, run {run_id} tells an item's partner from a stranger "
        f"{now.share:.1%} of the time, against {was.share:.1%} before; {least:.1%} is needed"
    )
    if now.share < least:
        message += ". Are the ids in the newest input right?"
    return Check(gate="new_events", passed=now.share >= least, value=now.share, message=message)


def new_groups(dataset: Dataset, older: Dataset) -> Array:
    """Those of a dataset's held-out groups, which are its latest, that an older dataset lacks."""
    latest = np.unique(to_numpy(dataset.read(HELD_OUT, ["document"])["document"]))
    named = pa.concat_tables(
        part.filter(np.isin(to_numpy(part["document"]), latest))
        for part in dataset.stream(DOCUMENTS)
    )
    wanted = contiguous(named["document_id"])
    is_new = np.ones(len(latest), bool)
    for part in older.stream(DOCUMENTS, ["document_id"]):
        is_new[to_numpy(pc.index_in(part["document_id"], wanted).drop_null())] = False
    return latest[is_new]


def recommended(candidate: Candidate, items: Array, top: int) -> Array:
    """The rows that the `together` table lists for each of these rows; -1 where it has too few."""
    order = np.argsort(items)
    batches = Together.of(candidate.model).best(items[order], top)
    return np.concatenate([batch.found for batch in batches])[np.argsort(order)]
