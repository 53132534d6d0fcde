"""The commands as Python functions. Keywords are the flags: `min_count=1` for `--min-count 1`.

Each imports its machinery when called, so that training never loads Beam and a query loads neither.
"""

import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from gramloom.query.embeddings import Embeddings
from gramloom.query.evaluation import Evaluation
from gramloom.query.evaluation import evaluate as evaluate_file
from gramloom.query.summary import summarize
from gramloom.query.verification import verify_folder
from gramloom.schemas.errors import SettingsError, system_errors
from gramloom.schemas.folders import Dataset, Model, open_dataset, open_folders
from gramloom.schemas.settings import (
    ANALOGY_WORDS,
    ExportSettings,
    PrepareSettings,
    RunSettings,
    TrainSettings,
)
from gramloom.schemas.storage import Location, PathLike


class Run(NamedTuple):
    dataset: Dataset
    model: Model


@system_errors()
def prepare(
    inputs: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    beam_options: Sequence[str] = (),
    **settings: Any,
) -> Dataset:
    """Turns files, folders or globs of text into a dataset."""
    return _prepare(inputs, [Location.of(out)], PrepareSettings.parse(settings), beam_options)


@system_errors()
def train(dataset: PathLike, out: PathLike, **settings: Any) -> Model:
    """Fits embeddings to a dataset."""
    return _train(dataset, Location.of(out), TrainSettings.parse(settings))


@system_errors()
def run(
    inputs: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    beam_options: Sequence[str] = (),
    **settings: Any,
) -> Run:
    """`prepare` into `out/dataset`, then `train` into `out/model`."""
    both, root = RunSettings.parse(settings), Location.of(out)
    outputs = [root / "dataset", root / "model"]
    dataset = _prepare(inputs, outputs, both.only(PrepareSettings), beam_options)
    return Run(dataset, _train(dataset, outputs[1], both.only(TrainSettings)))


@system_errors()
def export(source: PathLike, out: PathLike, **settings: Any) -> None:
    """Writes a model's vectors or a dataset's language model in another tool's `format`."""
    from gramloom.exports.files import export

    export(source, Location.of(out), ExportSettings.parse(settings))


@system_errors()
def evaluate(
    model: PathLike | Embeddings, file: PathLike, *, analogy_words: int = ANALOGY_WORDS
) -> Evaluation:
    """Scores a model on a file of rated word pairs, or of analogies."""
    embeddings = model if isinstance(model, Embeddings) else Embeddings.load(model)
    return evaluate_file(embeddings, file, analogy_words)


@system_errors()
def info(path: PathLike) -> dict[str, dict[str, Any]]:
    """The settings, totals and tables of what `path` holds, under `dataset`, `model` or both."""
    return {folder.manifest.kind: summarize(folder) for folder in open_folders(path)}


@system_errors()
def verify(path: PathLike) -> dict[str, int]:
    """Checks every shard against its checksum. Returns how many there are, by `dataset` or `model`."""
    return {folder.manifest.kind: verify_folder(folder) for folder in open_folders(path)}


def _prepare(
    inputs: PathLike | Iterable[PathLike],
    outputs: list[Location],
    settings: PrepareSettings,
    beam_options: Sequence[str],
) -> Dataset:
    from gramloom.reading.inputs import find_inputs

    paths = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    if not paths:
        raise SettingsError("name at least one input file, folder or glob")
    corpus = find_inputs(paths, outputs)  # Before Beam is imported: a typing slip fails at once.
    from gramloom.pipelines.prepare import prepare

    return prepare(corpus, outputs[0], settings, beam_options)


def _train(dataset: PathLike, out: Location, settings: TrainSettings) -> Model:
    opened = open_dataset(dataset)
    from gramloom.trainer.train import train

    return train(opened, out, settings)
