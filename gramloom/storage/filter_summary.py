"""The lines that end a run of `filter`."""

from collections.abc import Iterator

from gramloom.schemas.filtering import RECORDS, FilterReport, Quantile, Reason, Sample
from gramloom.schemas.manifest import CorpusManifest
from gramloom.storage.locations import Location

_WORDING = {
    Reason.EMPTY: "empty",
    Reason.TOO_SHORT: "under --min-words",
    Reason.LOOPING: "looping",
    Reason.UNKNOWN_WORDS: "over --max-unknown",
    Reason.ZERO_PROBABILITY: "probability 0",
    Reason.OVER_MAX_PERPLEXITY: "over --max-perplexity",
    Reason.SCRAMBLED: "scrambled",
    Reason.BEYOND_KEEP: "beyond --keep",
}
_SHOWN_CHARACTERS = 70


def filter_summary(root: Location, manifest: CorpusManifest) -> Iterator[str]:
    report, setting = manifest.report, manifest.recorded.value
    chooses = setting("keep") is not None or setting("max_perplexity") is not None
    if chooses:
        share = report.kept / report.records
        done = f"kept {report.kept:,} of {report.records:,} records ({share:.1%})"
    else:
        done = f"annotated all {report.records:,} records"
    yield f"corpus {root}: {done}" + (f", in {root / RECORDS}" if report.kept else "")
    if any(report.reasons.values()):
        yield "  left out:" if chooses else "  not ranked, and so with a null perplexity:"
        yield from _reasons(report)
    if report.bad_records:
        yield f"  {report.bad_records:,} bad records are in {root / 'rejected'}"
    if report.hidden_files:
        yield f"  {report.hidden_files:,} hidden files were not read"
    if report.renamed:
        yield f"  {report.renamed:,} records had a score already; its name now starts with previous_"
    if report.spread:
        yield f"  {report.ranked_by.replace('_', ' ')} of the ranked records, with samples:"
        rows = [(each, f"{each.share:.0%}") for each in report.spread]
        if report.cutoff:
            rows.append((report.cutoff, "last kept"))
        rows.sort(key=lambda row: (row[0].score, row[0].share))
        yield from (_quantile(*row) for row in rows)


def _reasons(report: FilterReport) -> Iterator[str]:
    for reason, wording in _WORDING.items():
        name = reason.name.lower()
        if count := report.reasons[name]:
            sample = _shown(report.samples[name]) if name in report.samples else ""
            yield f"  {count:>13,} {wording:<22} {sample}".rstrip()


def _quantile(quantile: Quantile, label: str) -> str:
    digits = 3 if abs(quantile.score) < 100 else 1
    return f"  {label:>13} {quantile.score:>12,.{digits}f}  {_shown(quantile.sample)}"


def _shown(sample: Sample) -> str:
    text = " ".join(sample.text.split())
    if len(text) > _SHOWN_CHARACTERS:
        text = text[:_SHOWN_CHARACTERS] + "…"
    return f"{sample.file.rpartition('/')[2]}:{sample.line}  {text}".rstrip()
