"""The functions that use a finished dataset or model."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gramloom.api.inputs import Paths, find_files
from gramloom.formats.vector_files import VectorFile
from gramloom.progress import shown_in_notebooks
from gramloom.schemas.commands import (
    EvaluateSettings,
    ExportSettings,
    FileSettings,
    InferSettings,
    PlotSettings,
    ReportSettings,
    VectorFileSettings,
)
from gramloom.schemas.errors import SettingsError, system_errors
from gramloom.schemas.evidence import Evidence
from gramloom.schemas.settings import ReadSettings
from gramloom.schemas.signatures import takes
from gramloom.schemas.tables import INFERRED
from gramloom.storage.folders import open_model
from gramloom.storage.locations import Location, PathLike
from gramloom.storage.snapshots import one_version
from gramloom.text.texts import Text, as_texts
from gramloom.vectors.embeddings import Embeddings, Neighbours
from gramloom.vectors.evaluation import Evaluation
from gramloom.vectors.evaluation import evaluate as evaluate_file
from gramloom.vectors.ids import Id
from gramloom.vectors.similar import answer_queries

_FOR_FILES = {*ReadSettings.model_fields, *FileSettings.model_fields}


@takes(ExportSettings)
@system_errors()
@one_version
def export(source: PathLike, out: PathLike, **settings: Any) -> None:
    """Writes a model's vectors or a dataset's language model in another tool's `format`."""
    from gramloom.formats.export import export

    export(source, Location.of(out), ExportSettings.parse(settings))


@takes(InferSettings, without=_FOR_FILES)
@system_errors()
def infer(model: PathLike, texts: Iterable[Text] | pa.Array, **settings: Any) -> pa.Table:
    """A `vector` for each text, null where it has no known word."""
    from gramloom.trainer.infer import Embedder

    embedder = one_version(lambda: Embedder(open_model(model), InferSettings.parse(settings)))()
    return pa.concat_tables([INFERRED.empty_table(), *embedder.texts(as_texts(texts))])


@takes(InferSettings)
@system_errors()
@shown_in_notebooks()
def infer_files(model: PathLike, inputs: Paths, out: PathLike, **settings: Any) -> dict[str, int]:
    """Embeds each record of some files, into one Parquet file. Returns the totals."""
    from gramloom.trainer.infer import Embedder

    chosen, file = InferSettings.parse(settings), Location.of(out)
    file.require_vacant(overwrite=chosen.overwrite)
    embedder = one_version(lambda: Embedder(open_model(model), chosen))()
    sources = find_files(inputs, []).sources
    if any(source.location == file for source in sources):
        raise SettingsError(f"{file} is an input; choose another --out")
    totals = {"documents": 0, "without_known_words": 0, "composed_tokens": 0}
    with (
        file.create() as stream,
        pq.ParquetWriter(stream, INFERRED, use_dictionary=False) as writer,
    ):
        for part in embedder.files(sources):
            writer.write_table(part)
            totals["documents"] += len(part)
            totals["without_known_words"] += part["vector"].null_count
            totals["composed_tokens"] += int(part["composed_tokens"].to_numpy().sum())
    return totals


@takes(VectorFileSettings)
@system_errors()
@one_version
def similar(
    model: PathLike,
    queries: Sequence[Id],
    top: int = 10,
    *,
    documents: bool = False,
    **settings: Any,
) -> list[Neighbours]:
    """The words nearest each word, or the documents nearest each document's id.

    Each query is judged alone: it is a word if the model has that word, and otherwise an id. With
    `documents`, it is an id, and otherwise a new text, which is embedded. A query with no vector gets
    an empty answer whose `error` says why; only if no query has one is that raised.
    """
    encoding = VectorFileSettings.parse(settings).encoding
    return answer_queries(
        model, queries, top, documents=documents, encoding=encoding, infer=partial(infer, model)
    )


@takes(PlotSettings)
@system_errors()
def plot(
    model: PathLike | Embeddings, out: PathLike, words: Sequence[str] = (), **settings: Any
) -> None:
    """Draws the commonest words, or `words` and their neighbours, to a PNG or SVG file."""
    from gramloom.pictures.plot import plot

    chosen = PlotSettings.parse(settings)
    plot(_embeddings(model, chosen), words, Location.of(out), chosen)


@takes(ReportSettings)
@system_errors()
@one_version
def report(model: PathLike, out: PathLike, **settings: Any) -> None:
    """Writes one self-contained HTML page about a model and its corpus."""
    from gramloom.pictures.report import report

    report(open_model(model), Location.of(out), ReportSettings.parse(settings))


@takes(EvaluateSettings)
@system_errors()
def evaluate(
    model: PathLike | Embeddings, file: PathLike, **settings: Any
) -> Evaluation | Evidence:
    """Scores a model on a file of rated word pairs or of analogies, and returns an `Evaluation`.

    A model of events is scored on a file, folder or glob of later events, and that returns `Evidence`.
    """
    chosen = EvaluateSettings.parse(settings)
    if not isinstance(model, Embeddings) and is_model_of_events(model):
        from gramloom.api.items import evaluate_events

        return evaluate_events(model, [file], chosen)
    return evaluate_file(_embeddings(model, chosen), file, chosen)


@system_errors()
def is_model_of_events(model: PathLike) -> bool:
    return not VectorFile.at(model) and open_model(model).manifest.dataset_settings.events


def _embeddings(model: PathLike | Embeddings, settings: VectorFileSettings) -> Embeddings:
    if isinstance(model, Embeddings):
        return model
    return Embeddings.load(model, encoding=settings.encoding)
