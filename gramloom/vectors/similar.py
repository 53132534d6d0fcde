"""Answering many queries at once, each of which may be a word, a document's id or a new text."""

import logging
from collections.abc import Callable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from gramloom.formats.vector_files import VectorFile
from gramloom.schemas.errors import InputError
from gramloom.schemas.tables import DOCUMENT_VECTORS
from gramloom.schemas.wording import worded
from gramloom.storage.folders import open_model
from gramloom.storage.locations import PathLike
from gramloom.vectors.embeddings import Embeddings, Neighbours, UnknownWordError
from gramloom.vectors.ids import Id, as_token

log = logging.getLogger(__name__)

Answers = dict[str, Neighbours | InputError]


def answer_queries(
    model: PathLike,
    queries: Sequence[Id],
    top: int,
    *,
    documents: bool,
    encoding: str,
    infer: Callable[[list[str]], pa.Table],
) -> list[Neighbours]:
    """A query that has no vector gets an empty answer and a warning. If none has one, that raises.

    `infer` embeds new texts. It is the trainer's, which this layer may not import.
    """
    if isinstance(queries, str):
        raise InputError("expected several queries, not one string; put it in a list")
    texts = [as_token(query) for query in queries]
    distinct = list(dict.fromkeys(texts))
    if documents:
        answers = _ids_or_texts(model, distinct, top, infer)
    else:
        answers = _words_or_ids(model, distinct, top, encoding)
    errors = [answer for query in distinct if isinstance(answer := answers[query], InputError)]
    none_is_answered = bool(errors) and len(errors) == len(distinct)
    for error in errors[:-1] if none_is_answered else errors:
        log.warning("%s", error)
    if none_is_answered:
        raise errors[-1]
    return [
        Neighbours(error=str(answer)) if isinstance(answer, InputError) else answer
        for answer in map(answers.__getitem__, texts)
    ]


def _words_or_ids(model: PathLike, queries: list[str], top: int, encoding: str) -> Answers:
    """A stored word comes first, then a document's id, and only then a composed vector."""
    words = Embeddings.load(model, encoding=encoding)
    ids = set() if VectorFile.at(model) else _document_ids(model, queries)
    for query in queries:
        if query in ids and query in words:
            ids.remove(query)
            log.warning(
                "%r is both a word and a document's id, and is taken as the word; "
                "pass %s for the document",
                query,
                worded("--documents"),
            )
    answers = _answer(words, [query for query in queries if query not in ids], top)
    if ids:
        answers |= _answer(Embeddings.load(model, documents=True), list(ids), top)
    return answers


def _ids_or_texts(
    model: PathLike, queries: list[str], top: int, infer: Callable[[list[str]], pa.Table]
) -> Answers:
    vectors = Embeddings.load(model, documents=True)
    answers = _answer(vectors, [query for query in queries if query in vectors.rows], top)
    if texts := [query for query in queries if query not in answers]:
        for text, vector in zip(texts, infer(texts)["vector"].to_pylist(), strict=True):
            if vector is None:
                answers[text] = InputError(
                    f"{text!r} is not a document's id, and holds no known word"
                )
            else:
                log.info("%r is not a document's id, so it is taken as a new text", text)
                answers[text] = Neighbours(vectors.nearest(vector, top)[0], composed=True)
    return answers


def _answer(vectors: Embeddings, queries: list[str], top: int) -> Answers:
    answers: Answers = {}
    for query in queries:
        try:
            if not vectors.query_vector(query).vector.any():
                answers[query] = InputError(f"{query!r} has a zero vector: it has no trained word")
        except UnknownWordError as error:
            answers[query] = error
    answerable = [query for query in queries if query not in answers]
    return answers | dict(zip(answerable, vectors.similar_batch(answerable, top), strict=True))


def _document_ids(model: PathLike, queries: list[str]) -> set[str]:
    """Those of the queries that are ids. The documents' vectors are not read for this."""
    known = open_model(model).read(DOCUMENT_VECTORS, ["document_id"])["document_id"]
    encodable = [query for query in queries if query == query.encode(errors="replace").decode()]
    return set(known.filter(pc.is_in(known, pa.array(encodable, known.type))).to_pylist())
