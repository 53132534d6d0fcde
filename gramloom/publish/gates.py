"""Judging a run against the last good one."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gramloom.arrays import to_numpy
from gramloom.publish.records import Check, Identity, Unjudged, Verdict, Window
from gramloom.publish.runs import RunFolder
from gramloom.schemas.errors import InputError
from gramloom.schemas.job import Gates
from gramloom.schemas.manifest import ModelManifest
from gramloom.schemas.record import digest
from gramloom.schemas.redaction import redact
from gramloom.schemas.tables import EMBEDDINGS
from gramloom.storage.folders import Model
from gramloom.vectors.drift import drift, shared_rows
from gramloom.vectors.embeddings import Embeddings
from gramloom.vectors.evaluation import evaluate
from gramloom.vectors.nearest import nearest

_COMMON_WORDS, _PROBES, _NEIGHBOURS = 10_000, 1_000, 10
_COMPARISONS = (
    "token_volume",
    "bad_record_rate",
    "held_out_loss",
    "dimension",
    "vocabulary_churn",
    "neighbour_overlap",
)
_NO_BASELINE = "no earlier run is kept to compare with"


@dataclass(frozen=True)
class Candidate:
    run_id: str
    manifest: ModelManifest
    vectors: Embeddings
    identity: Identity
    window: Window | None

    @classmethod
    def of(cls, run: RunFolder, model: Model) -> "Candidate":
        """A corpus is known by its word counts, whatever its files' names, packing and order."""
        manifest, vectors = model.manifest, Embeddings.load(model)
        counts = to_numpy(model.read(EMBEDDINGS, ["count"])["count"]).tolist()
        word_counts = digest([vectors.tokens, counts, manifest.totals.tokens])
        identity = Identity(fingerprint=manifest.fingerprint(), word_counts=word_counts)
        return cls(run.run_id, manifest, vectors, identity, run.window())


def judge(
    new: Candidate,
    old: Candidate | None,
    published: Mapping[str, Identity],
    gates: Gates,
    files: Sequence[str],
) -> Verdict:
    """`published` holds the runs before this one, kept or not; `old` is the last good one."""
    results = [*_canaries(new.vectors, gates), *_evaluations(new, old, gates, files)]
    if old:
        results.append(_token_volume(new, old, gates))
        results += _totals(new.manifest, old.manifest, gates)
        results += _words(new.vectors, old.vectors, gates)
        published = {**published, old.run_id: old.identity}
    else:
        results += [Unjudged(gate=gate, message=_NO_BASELINE) for gate in _COMPARISONS]
    if not gates.allow_repeated_input:
        results.append(_new_input(new, published))
    if new.window:
        results.append(_idle_days(new.window, gates))
    moved = None
    if old and new.manifest.warm_start and new.vectors.dim == old.vectors.dim:
        moved = drift(old.vectors, new.vectors)
    return Verdict(
        fingerprint=new.identity.fingerprint,
        previous=old.run_id if old else None,
        checks=[result for result in results if isinstance(result, Check)],
        unjudged=[result for result in results if isinstance(result, Unjudged)],
        drift=moved,
    )


def _new_input(new: Candidate, published: Mapping[str, Identity]) -> Check | Unjudged:
    known = {each.word_counts: run_id for run_id, each in published.items() if each.word_counts}
    if not known:
        return Unjudged(gate="new_input", message=_NO_BASELINE)
    repeated = known.get(new.identity.word_counts or "")
    # A closed day may well leave the input as it was. A window full of copies is no such case.
    if repeated and new.window and 0 < new.window.idle_days < new.window.days - 1:
        message = f"{new.window.last} brought nothing new, which is for `idle_days` to judge"
        return Unjudged(gate="new_input", message=message)
    if repeated:
        message = (
            f"the input has the very same words and counts as run {repeated}'s; "
            "if that is usual, set allow_repeated_input = true"
        )
    else:
        message = "the input differs from that of every earlier run"
    return Check(gate="new_input", passed=not repeated, value=None, message=message)


def _idle_days(window: Window, gates: Gates) -> Check:
    """A window that is fed no more still differs each night, and shrinks too slowly to be noticed."""
    idle, limit = window.idle_days, gates.max_idle_days
    message = f"the last {idle} of the window's days brought no new file; {limit} are allowed"
    return Check(gate="idle_days", passed=idle <= limit, value=idle, message=message)


def _token_volume(new: Candidate, old: Candidate, gates: Gates) -> Check:
    was, now = old.manifest.totals.tokens, new.manifest.totals.tokens
    change, low, high = now / was - 1, -gates.max_token_drop, gates.max_token_growth
    if new.window and old.window:  # A window that is still filling up may grow as its days do.
        days = new.window.days_with_input / max(old.window.days_with_input, 1)
        high = (1 + high) * max(days, 1) - 1
    message = (
        f"tokens went from {was:,} to {now:,} ({change:+.1%}); {low:+.0%} to {high:+.0%} is allowed"
    )
    return Check(gate="token_volume", passed=low <= change <= high, value=change, message=message)


def _totals(new: ModelManifest, old: ModelManifest, gates: Gates) -> Iterator[Check | Unjudged]:
    before, after = (
        m.dropped.bad_records / (m.dropped.bad_records + m.totals.documents) for m in (old, new)
    )
    limit = gates.max_bad_record_rate_rise
    message = f"bad records went from {before:.2%} to {after:.2%}; a rise of {limit:.2%} is allowed"
    yield Check(
        gate="bad_record_rate", passed=after - before <= limit, value=after, message=message
    )

    yield _held_out_loss(new, old, gates)

    if new.settings.dim != old.settings.dim:
        message = f"the dimension went from {old.settings.dim} to {new.settings.dim}"
        yield Check(gate="dimension", passed=False, value=new.settings.dim, message=message)


def _held_out_loss(new: ModelManifest, old: ModelManifest, gates: Gates) -> Check | Unjudged:
    gate = "held_out_loss"
    first, second = old.epochs[-1].held_out_loss, new.epochs[-1].held_out_loss
    if not (first and second):
        whose = "the earlier run's" if second else "this run's"
        return Unjudged(gate=gate, message=f"{whose} corpus is too small to hold any text out")
    was, now = (manifest.device.split()[0] for manifest in (old, new))
    if was != now:
        message = f"training moved from {was} to {now}, which scores other negatives"
        return Unjudged(gate=gate, message=message)
    change, limit = second / first - 1, gates.max_held_out_loss_rise
    message = f"held-out loss went from {first:.4f} to {second:.4f} ({change:+.1%})"
    message += f"; {limit:+.0%} is allowed"
    return Check(gate=gate, passed=change <= limit, value=change, message=message)


def _words(new: Embeddings, old: Embeddings, gates: Gates) -> Iterator[Check]:
    # Words near the minimum count come and go every night, so only the commoner ones are watched.
    common = old.tokens[: min(_COMMON_WORDS, max(len(old) // 4, 1))]
    lost = [token for token in common if token not in new.rows]
    churn, limit = len(lost) / len(common), gates.max_vocabulary_churn
    named = f" ({', '.join(map(repr, lost[:5]))})" if lost else ""
    message = f"{churn:.1%} of the {len(common):,} commonest words are gone{named}"
    message += f"; {limit:.0%} is allowed"
    yield Check(gate="vocabulary_churn", passed=churn <= limit, value=churn, message=message)

    overlap, least = _overlap(new, old), gates.min_neighbour_overlap
    message = f"common words keep {overlap:.0%} of their nearest neighbours; {least:.0%} is needed"
    yield Check(gate="neighbour_overlap", passed=overlap >= least, value=overlap, message=message)


def _overlap(new: Embeddings, old: Embeddings) -> float:
    """Among the common words that both know, so that it needs no alignment."""
    shared = [rows[:_COMMON_WORDS] for rows in shared_rows(old, new)]
    if (top := min(_NEIGHBOURS, len(shared[0]) - 1)) < 1:
        return 0.0
    probes = np.arange(min(_PROBES, len(shared[0])))
    units = (model.unit_vectors[rows] for model, rows in zip((old, new), shared, strict=True))
    before, after = (nearest(unit, unit[probes], probes[:, None], top)[0] for unit in units)
    return float((before[:, :, None] == after[:, None, :]).any(axis=2).mean())


def _canaries(vectors: Embeddings, gates: Gates) -> Iterator[Check]:
    for word, friend in gates.canaries:
        rank, message = None, f"{word!r} or {friend!r} has no vector"
        if word in vectors and friend in vectors:
            cosines = vectors.unit_vectors @ vectors.unit_vectors[vectors.index(word)]
            rank = max(1, int(np.sum(cosines > cosines[vectors.index(friend)])))
            message = (
                f"{friend!r} is neighbour {rank:,} of {word!r}; {gates.canary_rank} is allowed"
            )
        yield Check(
            gate="canary",
            passed=bool(rank and rank <= gates.canary_rank),
            value=rank,
            message=message,
        )


def _evaluations(
    new: Candidate, old: Candidate | None, gates: Gates, files: Sequence[str]
) -> Iterator[Check | Unjudged]:
    for file in files:
        now, least = evaluate(new.vectors, file), gates.min_evaluation_score
        name, before = redact(now.file), ""
        if old and math.isfinite(was := _score(old, file)):
            least, before = max(least, was - gates.max_evaluation_drop), f", from {was:.3f}"
        else:
            why = f"run {old.run_id} knows too few of its words" if old else _NO_BASELINE
            yield Unjudged(gate="evaluation_drop", message=f"{name}: {why}")
        message = f"{name} scores {now.score:.3f}{before}; {least:.3f} is needed"
        yield Check(gate="evaluation", passed=now.score >= least, value=now.score, message=message)


def _score(old: Candidate, file: str) -> float:
    """NaN if the older model lacks the file's words. The file itself has just been read."""
    try:
        return evaluate(old.vectors, file).score
    except InputError:
        return math.nan
