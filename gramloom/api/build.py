"""The functions that make a dataset or a model."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from gramloom.api.inputs import Inputs, Paths, Texts, corpus_of
from gramloom.items.catalog import Catalog
from gramloom.progress import shown_in_notebooks
from gramloom.reading.inputs import Corpus
from gramloom.schemas.errors import SettingsError, system_errors
from gramloom.schemas.manifest import (
    MANIFEST,
    DatasetManifest,
    dataset_recipe,
)
from gramloom.schemas.redaction import hide_credentials
from gramloom.schemas.settings import PrepareSettings, RunSettings, TrainSettings
from gramloom.schemas.signatures import takes
from gramloom.storage.folders import Dataset, Folder, Model, open_dataset
from gramloom.storage.locations import Location, PathLike
from gramloom.storage.locks import locked
from gramloom.storage.output import finished, is_up_to_date
from gramloom.storage.ownership import remove_output
from gramloom.storage.replacement import WORK, staging
from gramloom.storage.runs import finished_parts, move_in_parts
from gramloom.storage.snapshots import one_version
from gramloom.text.user_dictionary import tokenizer_spec


class Run(NamedTuple):
    dataset: Dataset
    model: Model


@takes(PrepareSettings)
@system_errors()
@shown_in_notebooks()
def prepare(
    inputs: Inputs | None = None,
    out: PathLike | None = None,
    *,
    texts: Texts | None = None,
    beam_options: Sequence[str] = (),
    **settings: Any,
) -> Dataset:
    """Turns text into a dataset.

    Args:
        inputs: Files, folders or globs; or a table or a column, from pandas, Polars, DuckDB, Arrow
            or Hugging Face.
        out: The dataset's folder. It is required.
        texts: In place of `inputs`, any iterable of strings or of token lists. It is read once.
        beam_options: Beam's own options, as in `["--runner=DaskRunner"]`.
    """
    chosen, root = PrepareSettings.parse(settings), _required(out)
    if texts is not None:  # An iterator should not be used up for a folder that will be refused.
        with locked(root):
            finished(root, DatasetManifest)
    with corpus_of(inputs, texts, [root], chosen) as corpus:
        return _prepare(corpus, root, chosen, beam_options)


@takes(TrainSettings)
@system_errors()
@shown_in_notebooks()
def train(dataset: PathLike, out: PathLike, **settings: Any) -> Model:
    """Fits embeddings to a dataset."""
    return _train(dataset, Location.of(out), TrainSettings.parse(settings))


@takes(RunSettings)
@system_errors()
@shown_in_notebooks()
def run(
    inputs: Inputs | None = None,
    out: PathLike | None = None,
    *,
    texts: Texts | None = None,
    beam_options: Sequence[str] = (),
    **settings: Any,
) -> Run:
    """`prepare` into `out/dataset`, then `train` into `out/model`.

    Args:
        inputs: Files, folders or globs; or a table or a column, from pandas, Polars, DuckDB, Arrow
            or Hugging Face.
        out: The folder that gets `dataset` and `model`. It is required.
        texts: In place of `inputs`, any iterable of strings or of token lists. It is read once.
        beam_options: Beam's own options, as in `["--runner=DaskRunner"]`.
    """
    both, root = RunSettings.parse(settings), _required(out)
    preparing, training = both.only(PrepareSettings), both.only(TrainSettings)
    if root.is_file() or (root / MANIFEST).exists():
        raise SettingsError(f"{root} is a file, a dataset or a model; choose another --out")
    Catalog.check(training, preparing)
    outputs = [root / "dataset", root / "model", root / WORK]
    with corpus_of(inputs, texts, outputs, preparing) as corpus, locked(root):
        dataset, model = finished_parts(root)
        if dataset and _dataset_stands(dataset, corpus, preparing):
            # Its shards have been checked, and need not be read a second time.
            preparing = preparing.model_copy(update={"overwrite": False})
        elif dataset or model:
            return _replace_run(root, model, corpus, both, beam_options)
        dataset = _prepare(corpus, root / "dataset", preparing, beam_options)
        return Run(dataset, _train(dataset, root / "model", training))


@shown_in_notebooks()
def prepare_into(
    inputs: Paths,
    outputs: list[Location],
    settings: PrepareSettings,
    beam_options: Sequence[str],
    last: Sequence[str] = (),
) -> Dataset:
    """The dataset goes to the first of `outputs`, and none of them is read as input.

    The files in `last` are read after the others, and in that order.
    """
    with corpus_of(inputs, None, outputs, settings) as corpus:
        return _prepare(corpus.ending_with(last), outputs[0], settings, beam_options)


def _required(out: PathLike | None) -> Location:
    if out is None:
        raise SettingsError('name the folder to write, as in out="out"')
    return Location.of(out)


def _prepare(
    corpus: Corpus, out: Location, settings: PrepareSettings, beam_options: Sequence[str]
) -> Dataset:
    from gramloom.pipelines.running.notebooks import as_in_a_script
    from gramloom.pipelines.running.submit import prepare

    hide_credentials(*beam_options)
    with as_in_a_script():
        return prepare(corpus, out, settings, beam_options)


@one_version
def _train(dataset: PathLike, out: Location, settings: TrainSettings) -> Model:
    opened = open_dataset(dataset)
    from gramloom.trainer.train import train

    return train(opened, out, settings)


def _dataset_stands(dataset: Dataset, corpus: Corpus, settings: PrepareSettings) -> bool:
    tokenizer = tokenizer_spec(settings)
    wanted = dataset_recipe(settings, corpus.fingerprints(), tokenizer)
    return is_up_to_date(dataset, wanted, overwrite=settings.overwrite)


def _replace_run(
    root: Location,
    model: Model | None,
    corpus: Corpus,
    settings: RunSettings,
    beam_options: Sequence[str],
) -> Run:
    """Builds a dataset and its model out of sight, and then moves both into `root`."""
    staged, training = staging(root), settings.only(TrainSettings)
    dataset = _prepare(corpus, staged / "dataset", settings.only(PrepareSettings), beam_options)
    from gramloom.trainer.train import Sources

    wanted = Sources.open(dataset, training).recipe(training)
    if model and is_up_to_date(model, wanted, overwrite=training.overwrite):
        remove_output(staged / "model")  # The new dataset has the old one's content.
    else:
        model = _train(dataset, staged / "model", training)
    move_in_parts(root)
    return Run(Folder(root / "dataset", dataset.manifest), Folder(root / "model", model.manifest))
