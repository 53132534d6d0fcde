"""Judging a run against the last good one."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from gramloom.publish.candidate import NO_EARLIER_RUN, Candidate
from gramloom.publish.event_gates import judge_events, recommended
from gramloom.publish.records import Check, Identity, Unjudged, Verdict, Window
from gramloom.schemas.errors import InputError
from gramloom.schemas.job import Gates
from gramloom.schemas.manifest import ModelManifest
from gramloom.schemas.redaction import redact
from gramloom.vectors.drift import drift, shared_rows
from gramloom.vectors.embeddings import Embeddings
from gramloom.vectors.evaluation import evaluate
from gramloom.vectors.nearest import nearest

_COMMON_WORDS, _PROBES, _NEIGHBOURS = 10_000, 1_000, 10
_COMPARISONS = (
    "token_volume",
    "bad_record_rate",
    "dimension",
    "vocabulary_churn",
    "neighbour_overlap",
)


def judge(
    new: Candidate,
    old: Candidate | None,
    published: Mapping[str, Identity],
    gates: Gates,
    files: Sequence[str],
) -> Verdict:
    """`published` holds the runs before this one, kept or not; `old` is the last good one."""
    results = [*_canaries(new.vectors, gates), *_evaluations(new, old, gates, files)]
    if new.is_of_events:
        results += judge_events(new, old, gates)
    else:
        results.append(_held_out_loss(new.manifest, old.manifest if old else None, gates))
    if old:
        comparisons = (_token_volume, _bad_record_rate, _vocabulary_churn, _neighbour_overlap)
        results += [compare(new, old, gates) for compare in comparisons]
        if new.vectors.dim != old.vectors.dim:
            message = f"the dimension went from {old.vectors.dim} to {new.vectors.dim}"
            results.append(
                Check(gate="dimension", passed=False, value=new.vectors.dim, message=message)
            )
        published = {**published, old.run_id: old.identity}
    else:
        results += [Unjudged(gate=gate, message=NO_EARLIER_RUN) for gate in _COMPARISONS]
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
        return Unjudged(gate="new_input", message=NO_EARLIER_RUN)
    repeated = known.get(new.identity.word_counts or "")
    # A closed day may well leave the input as it was. A window full of copies is no such case.
    if repeated and new.window and 0 < new.window.idle_days < new.window.days - 1:
        message = f"{new.window.last} brought nothing new, which is for `idle_days` to judge"
        return Unjudged(gate="new_input", message=message)
    if repeated:
        message = (
            f"the input has the very same {_words(new)} and counts as run {repeated}'s; "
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
    message = f"{'events' if new.is_of_events else 'tokens'} went from {was:,} to {now:,} "
    message += f"({change:+.1%}); {low:+.0%} to {high:+.0%} is allowed"
    return Check(gate="token_volume", passed=low <= change <= high, value=change, message=message)


def _bad_record_rate(new: Candidate, old: Candidate, gates: Gates) -> Check:
    before, after = _bad_share(old.manifest), _bad_share(new.manifest)
    what, limit = "bad records", gates.max_bad_record_rate_rise
    if new.is_of_events:
        # Where many rows lack a field, as guests' do, their share is never steady.
        what, limit = "bad or incomplete rows", max(limit, before / 2)
    message = f"{what} went from {before:.2%} to {after:.2%}; a rise of {limit:.2%} is allowed"
    return Check(
        gate="bad_record_rate", passed=after - before <= limit, value=after, message=message
    )


def _bad_share(manifest: ModelManifest) -> float:
    dropped, bad, sound = manifest.dropped, manifest.dropped.bad_records, manifest.totals.documents
    if manifest.dataset_settings.item_field:  # A record is then an event, and not a whole group.
        bad += dropped.events_without_group + dropped.events_without_item
        bad += dropped.events_without_time
        sound = manifest.totals.tokens + dropped.repeated_items + dropped.items_past_basket_limit
    return bad / (bad + sound)


def _held_out_loss(new: ModelManifest, old: ModelManifest | None, gates: Gates) -> Check | Unjudged:
    gate = "held_out_loss"
    if old is None:
        return Unjudged(gate=gate, message=NO_EARLIER_RUN)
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


def _vocabulary_churn(new: Candidate, old: Candidate, gates: Gates) -> Check:
    # Words near the minimum count come and go every night, so only the commoner ones are watched.
    quarter = max(old.manifest.totals.trained_words // 4, 1)
    common = old.vectors.tokens[: min(_COMMON_WORDS, quarter)]
    # Features give an item a vector even when its events have gone. Such items come last.
    trained = new.manifest.totals.trained_words
    lost = [token for token in common if new.vectors.rows.get(token, trained) >= trained]
    churn, limit = len(lost) / len(common), gates.max_vocabulary_churn
    named = f" ({', '.join(map(repr, lost[:5]))})" if lost else ""
    message = f"{churn:.1%} of the {len(common):,} commonest {_words(new)} are gone{named}"
    message += f"; {limit:.0%} is allowed"
    return Check(gate="vocabulary_churn", passed=churn <= limit, value=churn, message=message)


def _neighbour_overlap(new: Candidate, old: Candidate, gates: Gates) -> Check:
    if new.is_of_events and old.is_of_events:
        overlap = _recommendations_kept(new, old)
    else:
        overlap = _nearest_kept(new.vectors, old.vectors)
    least = gates.min_neighbour_overlap
    message = f"common {_words(new)} keep {overlap:.0%} of their nearest neighbours"
    message += f"; {least:.0%} is needed"
    return Check(gate="neighbour_overlap", passed=overlap >= least, value=overlap, message=message)


def _nearest_kept(new: Embeddings, old: Embeddings) -> float:
    """Among the common words that both know, so that it needs no alignment."""
    shared = [rows[:_COMMON_WORDS] for rows in shared_rows(old, new)]
    if (top := min(_NEIGHBOURS, len(shared[0]) - 1)) < 1:
        return 0.0
    probes = np.arange(min(_PROBES, len(shared[0])))
    units = (model.unit_vectors[rows] for model, rows in zip((old, new), shared, strict=True))
    before, after = (nearest(unit, unit[probes], probes[:, None], top)[0] for unit in units)
    return float((before[:, :, None] == after[:, None, :]).any(axis=2).mean())


def _recommendations_kept(new: Candidate, old: Candidate) -> float:
    """By `together`, since the cosines of a sparse log differ even between two seeds."""
    old_rows, new_rows = shared_rows(old.vectors, new.vectors)
    if len(new_rows) < 2:
        return 0.0
    before = recommended(old, old_rows[:_PROBES], _NEIGHBOURS)
    after = recommended(new, new_rows[:_PROBES], _NEIGHBOURS)
    new_row_of = np.full(len(old.vectors), len(new.vectors))  # No row, for an item that has gone.
    new_row_of[old_rows] = new_rows
    is_kept = (new_row_of[before][:, :, None] == after[:, None, :]).any(axis=2)
    return float(is_kept[before >= 0].mean())


def _words(candidate: Candidate) -> str:
    return "items" if candidate.is_of_events else "words"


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
            why = f"run {old.run_id} knows too few of its words" if old else NO_EARLIER_RUN
            yield Unjudged(gate="evaluation_drop", message=f"{name}: {why}")
        message = f"{name} scores {now.score:.3f}{before}; {least:.3f} is needed"
        yield Check(gate="evaluation", passed=now.score >= least, value=now.score, message=message)


def _score(old: Candidate, file: str) -> float:
    """NaN if the older model lacks the file's words. The file itself has just been read."""
    try:
        return evaluate(old.vectors, file).score
    except InputError:
        return math.nan
