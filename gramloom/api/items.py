"""The functions that recommend, and that judge a model of events."""

import logging
import tempfile
from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gramloom.formats.vector_files import VectorFile
from gramloom.items.evidence import judge_dataset
from gramloom.items.neighbours import alike, as_table, neighbour_batches
from gramloom.items.recommend import Recommendation, Recommender
from gramloom.items.seen import share_seen
from gramloom.progress import Progress, shown_in_notebooks
from gramloom.schemas.commands import EvaluateSettings
from gramloom.schemas.errors import SettingsError, system_errors
from gramloom.schemas.evidence import Evidence
from gramloom.schemas.settings import EventSettings
from gramloom.schemas.settings.items import NeighbourFileSettings
from gramloom.schemas.signatures import takes
from gramloom.schemas.tables import EMBEDDINGS
from gramloom.storage.folders import Dataset, open_model
from gramloom.storage.locations import Location, PathLike
from gramloom.storage.snapshots import one_version
from gramloom.vectors.ids import Id

log = logging.getLogger(__name__)

# A few groups may come again by chance, as when a user buys the same things.
_HARMLESS_SHARE_SEEN = 0.01


@takes(NeighbourFileSettings)
@system_errors()
@shown_in_notebooks()
@one_version
def neighbours(model: PathLike, out: PathLike | None = None, **settings: Any) -> pa.Table | None:
    """Every item's or word's `top` neighbours: `token`, `rank`, `neighbour`, `score` and any labels.

    Args:
        model: A model, the output of `run`, or a word2vec, GloVe or fastText file.
        out: A Parquet file to write. Without it, the table is returned.
    """
    chosen = NeighbourFileSettings.parse(settings)
    if out is None:
        return _batches(model, chosen)[0].read_all()
    write_neighbours(model, out, chosen)
    return None


@system_errors()
@one_version
def write_neighbours(model: PathLike, out: PathLike, settings: NeighbourFileSettings) -> int:
    """Returns the number of rows."""
    file, rows = Location.of(out), 0
    if file.name.lower().endswith((".csv", ".tsv", ".txt", ".json", ".jsonl")):
        raise SettingsError(f"--out {file}: the table is written as Parquet; name a .parquet file")
    file.require_vacant(overwrite=settings.overwrite)
    batches, items = _batches(model, settings)
    with (
        file.create() as stream,
        pq.ParquetWriter(stream, batches.schema) as writer,
        Progress("neighbours", items * settings.top, "rows") as progress,
    ):
        for batch in batches:
            writer.write_batch(batch)
            progress.advance(len(batch))
            rows += len(batch)
    return rows


@system_errors()
@one_version
def recommend(model: PathLike, items: Iterable[Id], top: int = 10) -> list[Recommendation]:
    """The items likeliest to join a basket, or to follow a history that is given oldest first.

    To ask many times, keep a `Recommender.load(model)`.
    """
    return Recommender(open_model(model), shards_kept=1).recommend(items, top)


@system_errors()
def evaluate_events(
    model: PathLike, files: Sequence[PathLike], settings: EvaluateSettings
) -> Evidence:
    """The files are read and grouped as the model's own log was."""
    from gramloom.api.build import prepare

    if for_words := sorted(settings.model_fields_set - {"encoding"}):
        raise SettingsError(f"--{for_words[0].replace('_', '-')} is for words, not for events")
    prepared = open_model(model).manifest.dataset_settings
    reading = prepared.model_dump(include=set(EventSettings.model_fields), exclude_defaults=True)
    reading.pop("split_size", None)
    reading |= settings.model_dump(exclude_unset=True)
    with tempfile.TemporaryDirectory(prefix="gramloom-") as folder:
        dataset = prepare(files, f"{folder}/events", **reading)
        return _judge_later_events(model, dataset)


@one_version
def _judge_later_events(path: PathLike, dataset: Dataset) -> Evidence:
    model = open_model(path)
    evidence = judge_dataset(model, dataset)
    if (share := share_seen(model, dataset)) > _HARMLESS_SHARE_SEEN:
        log.warning(
            "the model was trained on about %.0f%% of these groups, so the figures flatter it; "
            "give it later events, or see `info` for its evidence on held-out ones",
            100 * share,
        )
    return evidence


def _batches(model: PathLike, settings: NeighbourFileSettings) -> tuple[pa.RecordBatchReader, int]:
    """The table, and its number of items."""
    if (file := VectorFile.at(model)) is None:
        opened = open_model(model)
        items = opened.manifest.rows(EMBEDDINGS.name)
        return neighbour_batches(opened, settings.top, settings.kind), items
    if settings.kind == "together":
        raise SettingsError(f"{file} has one vector for each word, so it takes only --kind alike")
    found = file.read(settings.encoding)
    tokens = pa.array(found.tokens, pa.string())
    return as_table(alike(found.vectors, settings.top), tokens, None), len(tokens)
