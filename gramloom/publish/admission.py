"""Whether a run may go live: finding the run to compare it with, and keeping the gates' verdict."""

import logging
from typing import NoReturn

from gramloom.publish.candidate import Candidate
from gramloom.publish.gates import judge
from gramloom.publish.job_file import JobFile
from gramloom.publish.records import BASELINE, Check, Current, Identity, Summary, Unjudged, Verdict
from gramloom.publish.releases import Releases
from gramloom.publish.run_ids import is_before, is_latest
from gramloom.schemas.commands import JobSettings
from gramloom.schemas.errors import GateError, GramloomError, InputError
from gramloom.schemas.manifest import MANIFEST
from gramloom.schemas.redaction import redact
from gramloom.storage.folders import Model, open_dataset, open_model
from gramloom.storage.locks import exclusive
from gramloom.storage.verification import verify_folder
from gramloom.warehouses.load import holds_another_run

log = logging.getLogger(__name__)


class Admission:
    def __init__(
        self, job: JobFile, releases: Releases, settings: JobSettings, summary: Summary
    ) -> None:
        self._job, self._releases, self._settings, self._summary = job, releases, settings, summary
        self._run = releases.run(settings.run_id)
        self._losses: list[Check] = []  # An accepted failure of the `baseline` gate, if any.

    def is_latest(self, current: Current | None) -> bool:
        return is_latest(self._settings, current.history if current else ())

    def baseline(self, current: Current | None) -> tuple[str, Model] | None:
        """The last good run before this one, and its model."""
        if current is None:
            return None
        return self._releases.last_intact(current, self._before(current, current.history)[::-1])

    def report_loss(self, message: str) -> None:
        """The gates have lost what they compare with, which stops the run unless it is accepted."""
        loss = Check(gate=BASELINE, passed=False, value=None, message=redact(message))
        self._summary.checks = [loss]
        if not self._settings.accept:
            self._stop(f"the gates cannot judge it:\n  {BASELINE}: {message}")
        # Only an accepted loss is kept. Any other is looked for again if the pointer has moved.
        self._losses = self._losses or [loss]

    def require_live_model(self, current: Current | None) -> None:
        if current is None or not self.is_latest(current):
            return
        try:
            self._releases.run(current.run_id).published_model(current)
        except InputError as error:
            self.report_loss(
                f"the live run, {current.run_id}, has lost its model: {error}. Restore it, "
                "or roll back, or run again with --accept"
            )

    def check(self, current: Current | None) -> Identity:
        """Judges the run's model. Returns its identity if it passes or is accepted."""
        self.require_live_model(current)
        model = self._model()
        unjudged = [] if current else self._require_vacant_warehouses(model)
        new = Candidate.of(self._run, model)
        self._summary.evidence = model.manifest.evidence
        verdict = self._judge(new, current)
        verdict = verdict.model_copy(
            update={
                "checks": self._losses + verdict.checks,
                "unjudged": unjudged + verdict.unjudged,
            }
        )
        accepted = bool(verdict.failures) and (self._settings.accept or self._was_accepted(verdict))
        verdict = verdict.model_copy(update={"accepted": accepted})
        verdict.write(self._run.checks)
        self._report(verdict)
        if not verdict.approves:
            live = f"{current.run_id} stays live" if current else "nothing is live"
            reasons = "".join(f"\n  {check.gate}: {check.message}" for check in verdict.failures)
            self._stop(
                f"{live}:{reasons}\n  If the change is deliberate, run again with --accept; "
                "if the input has been mended, with --overwrite"
            )
        return new.identity

    def _require_vacant_warehouses(self, model: Model) -> list[Unjudged]:
        """If all of `out` is lost, only a warehouse can tell that this is not the job's first run."""
        unjudged = []
        for target in self._job.warehouses:
            try:
                with exclusive(self._releases.loading_lock, wait=True):  # DuckDB takes one process.
                    is_taken = holds_another_run(
                        model, self._job.url(target), self._run.run_id, target
                    )
            except GramloomError as error:
                message = f"table {target.table!r} could not be asked for an earlier run: {error}"
                unjudged.append(Unjudged(gate=BASELINE, message=redact(message)))
                continue
            if is_taken:
                self.report_loss(
                    f"{self._releases.root} has no published run, but table {target.table!r} holds "
                    "one. Check `out` and its volume, or run again with --accept to replace it"
                )
        return unjudged

    def _judge(self, new: Candidate, current: Current | None) -> Verdict:
        baseline, published = self.baseline(current), {}
        if current:
            earlier = self._before(current, (*current.withdrawn, *current.history))
            published = {k: current.identities[k] for k in earlier if k in current.identities}
        old = Candidate.of(self._releases.run(baseline[0]), baseline[1]) if baseline else None
        files = [self._job.path(each) for each in self._job.gates.evaluation_files]
        return judge(new, old, published, self._job.gates, files)

    def _before(self, current: Current, run_ids: tuple[str, ...]) -> list[str]:
        """Those of `run_ids` that this run follows."""
        own, latest = self._run.run_id, self.is_latest(current)
        return [each for each in run_ids if each != own and (latest or not is_before(own, each))]

    def _model(self) -> Model:
        model = open_model(self._run.model)
        verify_folder(model)
        has_dataset = (self._run.dataset / MANIFEST).exists()
        if has_dataset and (
            open_dataset(self._run.dataset).manifest.fingerprint() != model.manifest.dataset
        ):
            raise InputError(
                f"{model.location} was trained before the run's dataset was replaced; "
                "run the `train` stage with --overwrite"
            )
        return model

    def _was_accepted(self, verdict: Verdict) -> bool:
        """An `--accept` at the `check` stage holds for the same failures of the same model."""
        stored = self._run.verdict()
        if stored is None or not stored.accepted:
            return False
        return stored.fingerprint == verdict.fingerprint and stored.failures == verdict.failures

    def _report(self, verdict: Verdict) -> None:
        summary = self._summary
        summary.window = self._run.window()
        summary.previous, summary.drift = verdict.previous, verdict.drift
        summary.checks, summary.unjudged = verdict.checks, verdict.unjudged
        for check in verdict.checks:
            log.info("%s %s: %s", "passed" if check.passed else "FAILED", check.gate, check.message)
        for each in verdict.unjudged:
            log.info("not judged %s: %s", each.gate, each.message)
        if verdict.drift:
            words = [word.token for word in verdict.drift.drifted[:10]]
            log.info("drifted most: %s", " ".join(map(repr, words)))

    def _stop(self, consequence: str) -> NoReturn:
        raise GateError(f"run {self._run.run_id} was not published, and {consequence}")
