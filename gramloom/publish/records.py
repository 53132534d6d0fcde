"""What a job stores (`current.json`, and a run's `window.json` and `checks.json`) and reports."""

import logging
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Annotated, Any, Self

from pydantic import Field, TypeAdapter, ValidationError

from gramloom.publish.run_ids import RUN_ID, is_before
from gramloom.schemas.evidence import Evidence
from gramloom.schemas.record import Record
from gramloom.storage.locations import Location
from gramloom.vectors.drift import Drift
from gramloom.warehouses.load import Loaded

log = logging.getLogger(__name__)

RunId = Annotated[str, Field(pattern=f"^{RUN_ID}$")]

BASELINE = "baseline"
"""The gate that fails when there should be a run to compare with, and there is none."""


class Identity(Record):
    """What a published run is, whatever may later be put in its folder."""

    fingerprint: str  # The model's.
    word_counts: str | None = None  # A digest, by which a repeated input is known.


class Current(Record):
    """`model` is relative to this file. `earlier` were live before, oldest first.

    `rolling_back` is set until a rollback has reached every warehouse.
    """

    run_id: RunId
    model: str
    published_at: datetime
    earlier: tuple[RunId, ...]
    withdrawn: tuple[RunId, ...]
    rolling_back: bool = False
    identities: dict[str, Identity] = Field(default_factory=dict)  # By run id.

    @classmethod
    def after(cls, old: "Current | None", run_id: str, identity: Identity) -> "Current":
        """The pointer that publishes a run."""
        history, withdrawn = (old.history, old.withdrawn) if old else ((), ())
        return cls(
            run_id=run_id,
            model=_model_path(run_id),
            published_at=datetime.now(UTC),
            earlier=tuple(each for each in history if each != run_id),
            withdrawn=tuple(each for each in withdrawn if each != run_id),
            identities=(old.identities if old else {}) | {run_id: identity},
        )

    def back_to(self, run_id: str) -> "Current":
        """The pointer that withdraws the live run, and returns to one of the earlier ones."""
        return Current(
            run_id=run_id,
            model=_model_path(run_id),
            published_at=datetime.now(UTC),
            earlier=self.earlier[: self.earlier.index(run_id)],
            withdrawn=(*self.withdrawn, self.run_id),
            rolling_back=True,
            identities=self.identities,
        )

    @property
    def history(self) -> tuple[str, ...]:
        return *self.earlier, self.run_id

    def has_outlived(self, run_id: str, keep: int) -> bool:
        """Whether a run is older than the last `keep` that were published."""
        kept = self.history[-keep:]
        if run_id in self.history:
            return run_id not in kept
        # After a mistyped id, the first to be published need not be the one with the least id.
        is_oldest = is_before(run_id, kept[0]) and not any(is_before(k, run_id) for k in kept)
        return len(kept) == keep and is_oldest


class Check(Record):
    """`message` says what moved, by how much, and what was allowed."""

    gate: str
    passed: bool
    value: float | None
    message: str


class Unjudged(Record):
    """A gate that neither passed nor failed. `message` says why."""

    gate: str
    message: str


class RunRecord(Record):
    """A file in a run's folder, which repeating the run writes again."""

    @classmethod
    def read(cls, file: Location) -> Self | None:
        """None if the file is missing or damaged."""
        try:
            return cls.model_validate_json(file.read().to_pybytes()) if file.is_file() else None
        except ValidationError:
            log.warning("%s is damaged, and is ignored", file)
            return None

    def write(self, file: Location) -> None:
        file.write(self.model_dump_json(indent=1).encode())


class Window(RunRecord):
    """Stored as the run's `window.json`. A day is `missing` if any dated input had no file for it.

    The last `idle_days` brought some input nothing new.
    """

    first: date
    last: date
    missing: list[date]
    idle_days: int

    @property
    def days(self) -> int:
        return (self.last - self.first).days + 1

    @property
    def days_with_input(self) -> int:
        return self.days - len(self.missing)

    def __str__(self) -> str:
        if not self.missing:
            return f"{self.first} to {self.last}, with files for every day"
        latest = ", ".join(map(str, self.missing[-3:]))
        return (
            f"{self.first} to {self.last}, with no file for {len(self.missing)} of the days "
            f"(most recently {latest})"
        )


class Verdict(RunRecord):
    """Stored as the run's `checks.json`."""

    fingerprint: str | None = None  # Of the model that was judged. Release 0.1 did not record it.
    previous: str | None
    checks: list[Check]
    unjudged: list[Unjudged] = Field(default_factory=list)
    drift: Drift | None
    accepted: bool = False

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if not check.passed]

    @property
    def approves(self) -> bool:
        return self.accepted or not self.failures


@dataclass
class Summary:
    """Filled in as the job goes, so that a failure still says how far it got.

    `status` is `published`, `unchanged`, `backfilled`, `withdrawn`, `expired`, `stopped` (by a gate),
    `rolled-back`, `partial` (the chosen stages end before publishing) or `failed`.
    `published_at` is when the `current` run went live.
    """

    run_id: str | None = None
    status: str = "failed"
    current: str | None = None
    published_at: datetime | None = None
    previous: str | None = None
    window: Window | None = None
    evidence: Evidence | None = None
    checks: list[Check] = field(default_factory=list)
    unjudged: list[Unjudged] = field(default_factory=list)
    drift: Drift | None = None
    loads: list[Loaded] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)

    def note_live(self, current: Current | None) -> None:
        self.current = current.run_id if current else None
        self.published_at = current.published_at if current else None

    def to_json(self) -> dict[str, Any]:
        return TypeAdapter(Summary).dump_python(self, mode="json")  # type: ignore[no-any-return]


def _model_path(run_id: str) -> str:
    return f"runs/{run_id}/model"
