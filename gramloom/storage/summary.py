"""What a dataset or a model holds, for people and for machines."""

from collections.abc import Iterator
from typing import Any

from gramloom.schemas.manifest import CorpusManifest, DatasetManifest, Manifest, ModelManifest
from gramloom.schemas.tables import DOCUMENT_VECTORS, EMBEDDINGS
from gramloom.storage.filter_summary import filter_summary
from gramloom.storage.folders import Folder


def summarize(folder: Folder[Manifest]) -> dict[str, Any]:
    """The manifest as JSON values, with its lists of files boiled down to totals."""
    manifest = folder.manifest
    bulk: dict[str, Any] = {"tables": True, "tokenizer": {"file": {"compressed"}}}
    summary = {"path": str(folder.location)} | manifest.model_dump(mode="json", exclude=bulk)
    if isinstance(manifest, DatasetManifest | CorpusManifest):
        files = manifest.inputs
        summary["inputs"] = {"files": len(files), "bytes": sum(file.size for file in files)}
    summary["tables"] = {
        name: {"rows": manifest.rows(name), "shards": len(shards), "bytes": _size(manifest, name)}
        for name, shards in manifest.tables.items()
    }
    return summary


def headline(folder: Folder[Manifest]) -> Iterator[str]:
    """The few lines that end a run."""
    manifest = folder.manifest
    if isinstance(manifest, CorpusManifest):
        yield from filter_summary(folder.location, manifest)
    elif isinstance(manifest, DatasetManifest):
        totals = manifest.totals
        yield f"dataset {folder.location}: {_contents(manifest)}"
        if dropped := [f"{n:,} {name.replace('_', ' ')}" for name, n in manifest.dropped if n]:
            yield f"  left out: {', '.join(dropped)}"
        if totals.words_over_max_vocab:
            yield (
                f"  {totals.words_over_max_vocab:,} words past --max-vocab became <unk>, which is "
                f"now {totals.unknown_tokens / totals.tokens:.2%} of the tokens"
            )
        orders = [str(entry.order) for entry in manifest.discounts if entry.fallback]
        if orders and not (manifest.settings.events and manifest.settings.order == 1):
            yield f"  fallback discounts (0.5, 1, 1.5) for order {', '.join(orders)}"
    elif isinstance(manifest, ModelManifest):
        settings = manifest.settings
        trained, is_of_events = manifest.totals.trained_words, manifest.dataset_settings.events
        vectors = f"{trained:,} {'items' if is_of_events else 'words'}"
        if described := manifest.rows(EMBEDDINGS.name) - trained:
            vectors += f" (and {described:,} more by their features alone)"
        if documents := manifest.rows(DOCUMENT_VECTORS.name):
            vectors += f" and {documents:,} documents"
        yield (
            f"model {folder.location}: {settings.model}, {vectors} of dimension {settings.dim}, "
            f"{manifest.epochs[-1].losses(settings)}"
        )
        if manifest.evidence:
            yield "  judged on the latest groups, before it learnt from them:"
            yield from (f"  {line}" for line in manifest.evidence.lines())
        elif is_of_events:
            yield "  not judged: there are too few groups to hold some out"


def describe(folder: Folder[Manifest]) -> Iterator[str]:
    """All that `info` prints."""
    yield from headline(folder)
    manifest, summary = folder.manifest, summarize(folder)
    settings = (f"{key}={value}" for key, value in summary["settings"].items() if value is not None)
    yield f"  settings: {' '.join(settings)}"
    if isinstance(manifest, DatasetManifest):
        yield "  input: {files:,} files, {bytes:,} bytes".format(**summary["inputs"])
        if events := manifest.events:
            yield f"  largest group: {events.largest_group_id!r}, of {events.largest_group:,} events"
        yield f"  subsampling threshold: {manifest.sample:.3g}"
        for entry in manifest.discounts:
            yield "  order {} discounts: {:.4f} {:.4f} {:.4f}".format(entry.order, *entry.values)
    elif isinstance(manifest, ModelManifest):
        yield f"  device: {manifest.device}"
        for number, epoch in enumerate(manifest.epochs, 1):
            yield f"  epoch {number}: {epoch.losses(manifest.settings)}, {epoch.seconds:.1f} s"
    for name, table in summary["tables"].items():
        yield "  {:<17}{rows:>15,} rows{shards:>7,} shards{bytes:>17,} bytes".format(name, **table)


def _contents(manifest: DatasetManifest) -> str:
    totals, settings = manifest.totals, manifest.settings
    if not settings.events:
        return (
            f"{totals.documents:,} documents, {totals.tokens:,} tokens, {totals.words:,} words "
            f"({totals.trained_words:,} to train), n-grams to order {settings.order}"
        )
    groups = "baskets" if settings.baskets else "sessions" if settings.session_gap else "groups"
    line = (
        f"{totals.documents:,} {groups}, {totals.tokens:,} events, {totals.words:,} items "
        f"({totals.trained_words:,} to train)"
    )
    if manifest.events and manifest.events.first_time:
        line += f", from {manifest.events.first_time} to {manifest.events.last_time}"
    return line


def _size(manifest: Manifest, table: str) -> int:
    return sum(shard.size for shard in manifest.tables[table])
