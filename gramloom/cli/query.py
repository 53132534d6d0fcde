"""Commands that ask questions of a finished dataset or model."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import gramloom
from gramloom.cli.options import Flags, Json, keywords, show
from gramloom.schemas.commands import EvaluateSettings, VectorFileSettings
from gramloom.schemas.errors import InputError, SettingsError

if TYPE_CHECKING:
    from gramloom.vectors.embeddings import Neighbours
    from gramloom.vectors.evaluation import Evaluation


def similar(
    model: str,
    /,
    *words: str,
    top: int = 10,
    documents: bool = False,
    settings: Annotated[VectorFileSettings | None, Flags] = None,
    json: Json = False,
) -> None:
    """List the nearest neighbours of words or documents, by cosine.

    Args:
        model: A model, the output of `run`, or a word2vec, GloVe or fastText file.
        words: One or more words, or documents' ids. One that is both is taken as the word.
        top: How many neighbours of each.
        documents: Find documents. A query that is not an id is embedded as a new text.
    """
    if not words:
        raise SettingsError("name at least one word")
    answers = gramloom.similar(model, words, top, documents=documents, **keywords(settings))
    found = dict(zip(words, answers, strict=True))
    lines = [(word, *cells) for word in found for cells in _lines(found[word])]
    if len(words) == 1:
        lines = [cells[1:] for cells in lines]
    show(json, {word: _objects(found[word]) for word in found}, lines)
    if unanswered := [word for word in found if found[word].error]:
        raise InputError(f"{len(unanswered):,} of the {len(found):,} queries had no answer")


def analogy(
    model: str,
    a: str,
    b: str,
    c: str,
    /,
    *,
    top: int = 10,
    settings: Annotated[VectorFileSettings | None, Flags] = None,
    json: Json = False,
) -> None:
    """Answer "A is to B as C is to what?", as in `man king woman`.

    Args:
        model: A model, the output of `run`, or a word2vec, GloVe or fastText file.
        top: How many answers.
    """
    found = gramloom.Embeddings.load(model, **keywords(settings)).analogy(a, b, c, top)
    show(json, _objects(found), _lines(found))


def evaluate(
    model: str,
    /,
    *files: str,
    settings: Annotated[EvaluateSettings | None, Flags] = None,
    json: Json = False,
) -> None:
    """Score a model on rated word pairs or analogies, or a model of events on later events.

    Args:
        model: A model, the output of `run`, or a word2vec, GloVe or fastText file.
        files: Lines of two words and a rating, or of four words. Or, for a model of events, files like
            those that it was made from, which are scored together.
    """
    from gramloom.api.query import is_model_of_events
    from gramloom.vectors.evaluation import evaluate as evaluate_file

    if not files:
        raise SettingsError("name at least one file of word pairs, analogies or events")
    settings = settings or EvaluateSettings()
    if is_model_of_events(model):
        from gramloom.api.items import evaluate_events

        evidence = evaluate_events(model, files, settings)
        show(json, evidence.model_dump(), evidence.lines())
        return
    embeddings = gramloom.Embeddings.load(model, encoding=settings.encoding)
    results = [evaluate_file(embeddings, file, settings) for file in files]
    lines = (
        (
            file,
            f"{'Spearman' if result.kind == 'pairs' else 'accuracy'} {result.score:.4f}",
            _coverage(result),
        )
        for file, result in zip(files, results, strict=True)
    )
    show(json, [asdict(result) for result in results], lines)


def info(path: str, /, *, json: Json = False) -> None:
    """Describe a dataset or a model.

    Args:
        path: A dataset, a model, or the output of `run`.
    """
    from gramloom.storage.folders import open_folders
    from gramloom.storage.summary import describe

    lines = (line for folder in open_folders(path) for line in describe(folder))
    show(json, gramloom.info(path), lines)


def verify(path: str, /, *, json: Json = False) -> None:
    """Check every shard of a dataset or a model against its checksum.

    Args:
        path: A dataset, a model, or the output of `run`.
    """
    checked = gramloom.verify(path)
    show(
        json,
        checked,
        (f"{kind}: all {count:,} shards are sound" for kind, count in checked.items()),
    )


def _lines(found: "Neighbours") -> list[tuple[str, ...]]:
    lines: list[tuple[str, ...]] = [(each.token, f"{each.similarity:.4f}") for each in found]
    if found.labels is None:
        return lines
    return [(*cells, label or "") for cells, label in zip(lines, found.labels, strict=True)]


def _objects(found: "Neighbours") -> list[dict[str, Any]]:
    mark = {"composed": True} if found.composed else {}
    objects = [each._asdict() | mark for each in found]
    if found.labels is None:
        return objects
    return [each | {"label": label} for each, label in zip(objects, found.labels, strict=True)]


def _coverage(result: "Evaluation") -> str:
    text = f"{result.used:,} of {result.total:,} {result.kind}"
    if result.composed:
        text += f", {result.composed:,} with composed vectors"
    return f"{text}; all are scored" if result.all_items else text


COMMANDS = (similar, analogy, evaluate, info, verify)
