"""Word vectors in memory: look-ups, neighbours and analogies."""

import difflib
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, vector_column
from gramloom.formats.vector_files import VectorFile
from gramloom.schemas.commands import VectorFileSettings
from gramloom.schemas.errors import InputError, SettingsError, system_errors
from gramloom.schemas.tables import LABELS, VECTOR
from gramloom.schemas.tokenizer import TokenizerSpec
from gramloom.storage.folders import Model, open_model, vector_table
from gramloom.storage.locations import PathLike
from gramloom.storage.snapshots import one_version
from gramloom.text.tokenizer import Tokenizer
from gramloom.text.words import fold
from gramloom.vectors.ids import Id, as_token
from gramloom.vectors.nearest import nearest, unit_rows

if TYPE_CHECKING:
    from gramloom.text.subword_vectors import SubwordVectors

log = logging.getLogger(__name__)

_WORDS_SEARCHED_FOR_SPELLINGS = 100_000
_COMPOSED_QUERIES_LOGGED = 10


class Neighbour(NamedTuple):
    token: str
    similarity: float


class Neighbours(list[Neighbour]):
    """The answer to one query, nearest first.

    `composed` says whether the query's vector was composed. `error` says why there is no answer.
    `labels` has each neighbour's, if the model has labels.
    """

    def __init__(
        self, found: Iterable[Neighbour] = (), *, composed: bool = False, error: str | None = None
    ) -> None:
        super().__init__(found)
        self.composed, self.error = composed, error
        self.labels: list[str | None] | None = None


class QueryVector(NamedTuple):
    """A query's vector, where it came from, and the stored `tokens` that went into it."""

    vector: Array
    source: Literal["stored", "subwords", "tokens"]
    tokens: tuple[str, ...]


class UnknownWordError(InputError, KeyError):
    __str__ = InputError.__str__  # KeyError would quote the message.


class Embeddings:
    """`vectors[i]` belongs to `tokens[i]`, commonest first.

    A word is looked up as it is written, and failing that as the model's tokenizer would spell it.
    With `subwords`, a word that is still not found is composed from its character n-grams.
    `labels[i]` is the name that `--item-label` gave `tokens[i]`.
    """

    def __init__(
        self,
        tokens: Sequence[str],
        vectors: Array,
        tokenizer: Tokenizer | None = None,
        *,
        subwords: "SubwordVectors | Callable[[], SubwordVectors] | None" = None,
        documents: bool = False,
        labels: Sequence[str | None] | None = None,
    ) -> None:
        self.tokens, self.labels = list(tokens), None if labels is None else list(labels)
        self.vectors = np.asarray(vectors, np.float32)
        if self.vectors.ndim != 2 or len(self.vectors) != len(self.tokens):
            raise InputError(
                f"{len(self.tokens)} tokens, but vectors of shape {self.vectors.shape}"
            )
        if not np.isfinite(self.vectors.sum()):
            raise InputError("some of the vectors' values are not finite")
        self.tokenizer = tokenizer or Tokenizer(TokenizerSpec(name="whitespace"))
        self._subwords, self._documents = subwords, documents

    @classmethod
    @system_errors()
    @one_version
    def load(
        cls, path: PathLike, *, documents: bool = False, encoding: str = "utf-8"
    ) -> "Embeddings":
        """Opens a model, the output of `run`, or a word2vec, GloVe or fastText file.

        A document's token is its id. `encoding` is that of a file's words.
        """
        if not documents and (file := VectorFile.at(path)):
            found = file.read(VectorFileSettings.parse({"encoding": encoding}).encoding)
            return cls(found.tokens, found.vectors, subwords=found.subwords)
        model = open_model(path)
        table, name = vector_table(model, documents)
        tokens, vectors = model.read(table, [name])[name].to_pylist(), model.matrix(table)
        if documents:
            return cls(tokens, vectors, documents=True)
        subwords = partial(_read_subwords, model) if model.manifest.settings.subwords else None
        labels = model.read(LABELS)["label"].to_pylist() if model.shards(LABELS) else None
        return cls(tokens, vectors, Tokenizer.of(model), subwords=subwords, labels=labels)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.vectors, dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        """`torch.from_dlpack(embeddings)` is a tensor with a copy of the matrix."""
        return self.vectors.copy().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.vectors.__dlpack_device__()

    def to_arrow(self) -> pa.Table:
        """`token` and `vector`."""
        parts = [vector_column(self.vectors[at : at + 2**14]) for at in range(0, len(self), 2**14)]
        return pa.table({"token": self.tokens, "vector": pa.chunked_array(parts, VECTOR)})

    def to_gensim(self) -> Any:
        """gensim's `KeyedVectors`, with a copy of the stored vectors."""
        try:
            from gensim.models import KeyedVectors  # type: ignore[import-untyped]
        except ImportError as error:
            raise SettingsError(f"{error}; install gensim") from None
        keyed = KeyedVectors(self.dim)
        keyed.index_to_key, keyed.key_to_index = list(self.tokens), dict(self.rows)
        keyed.vectors = self.vectors.copy()
        return keyed

    def __iter__(self) -> Iterator[str]:
        return iter(self.tokens)

    def __len__(self) -> int:
        return len(self.tokens)

    def __contains__(self, word: Id) -> bool:
        """Whether the word's vector is stored, as against composed or missing."""
        return self._find(word) is not None

    def __getitem__(self, word: Id) -> Array:
        if (row := self._find(word)) is not None:
            return self.vectors[row]  # type: ignore[no-any-return]
        if not (composed := self.compose([as_token(word)])[0]).any():
            raise self._unknown(word)
        return composed  # type: ignore[no-any-return]

    @property
    def dim(self) -> int:
        return int(self.vectors.shape[1])

    @cached_property
    def unit_vectors(self) -> Array:
        return unit_rows(self.vectors)

    @cached_property
    def rows(self) -> dict[str, int]:
        """The row of each token."""
        return _first_rows(self.tokens)

    @cached_property
    def caseless_rows(self) -> dict[str, int]:
        """The row of the commonest token with each `caseless` key."""
        return _first_rows(caseless(self.tokens))

    def index(self, word: Id) -> int:
        """The word's row, or an `UnknownWordError` that offers near spellings."""
        if (row := self._find(word)) is None:
            raise self._unknown(word)
        return row

    def label(self, token: Id) -> str | None:
        return self.labels[self.index(token)] if self.labels else None

    def compose(self, words: Sequence[str]) -> Array:
        """The mean of each word's character n-grams' rows; zero if the model has none of them."""
        if self._subwords is None or not words:
            return np.zeros((len(words), self.dim), np.float32)
        if callable(self._subwords):
            self._subwords = self._subwords()
        spelt = [self.tokenizer.normalize(word) for word in words]
        return self._subwords.compose(pa.array(spelt, pa.string()))

    def query_vector(self, query: Id) -> QueryVector:
        """The vector that `similar` and `analogy` use for a word, or for a text of several.

        A text is the mean direction of its tokens, and each of them must have a vector.
        """
        query = as_token(query, self.rows)
        if (row := self._find(query)) is not None:
            return QueryVector(self.vectors[row], "stored", (self.tokens[row],))
        if self.tokenizer.spec.name == "verbatim":  # An id is never cut into parts.
            return QueryVector(self[query], "subwords", ())
        parts = [] if self._documents else self.tokenizer.tokenize(_encodable(query))
        if not parts:
            raise self._unknown(query)
        rows = [self._find(part) for part in parts]
        if rows == [None]:
            return QueryVector(self[parts[0]], "subwords", ())
        try:
            mean = unit_rows(np.array([self[part] for part in parts])).mean(axis=0)
        except UnknownWordError as error:
            raise UnknownWordError(f"{query!r} has the tokens {parts}, and {error}") from None
        return QueryVector(
            mean, "tokens", tuple(self.tokens[row] for row in rows if row is not None)
        )

    def similarity(self, first: Id, second: Id) -> float:
        """The cosine of two words."""
        one, other = unit_rows(np.array([self[first], self[second]]))
        return float(one @ other)

    def similar(self, word: Id, top: int = 10) -> Neighbours:
        """The words with the greatest cosine to `word`."""
        return self.similar_batch([word], top)[0]

    def similar_batch(self, words: Sequence[Id], top: int = 10) -> list[Neighbours]:
        queries, unit = self._queries(words)
        if not (known := unit.any(axis=1)).all():
            raise InputError(
                f"{words[int(known.argmin())]!r} has a zero vector: it has no trained word"
            )
        return self._neighbours(unit, [[query] for query in queries], top)

    def nearest(self, vectors: Array, top: int = 10) -> list[Neighbours]:
        """The neighbours of each row of `vectors`."""
        unit = unit_rows(np.atleast_2d(np.asarray(vectors, np.float32)))
        if unit.shape[1] != self.dim or not np.isfinite(unit).all():
            raise InputError(f"each vector must have {self.dim} finite values")
        return self._neighbours(unit, [[]] * len(unit), top)

    def analogy(self, a: Id, b: Id, c: Id, top: int = 10) -> Neighbours:
        """`a` is to `b` as `c` is to what? `analogy("man", "king", "woman")` hopes for queen."""
        return self.analogy_batch([(a, b, c)], top)[0]

    def analogy_batch(
        self, questions: Sequence[tuple[Id, Id, Id]], top: int = 10
    ) -> list[Neighbours]:
        queries, unit = self._queries([word for words in questions for word in words])
        rows = np.arange(len(queries)).reshape(len(questions), 3)
        asked = [queries[first : first + 3] for first in rows[:, 0]]
        return self._neighbours(analogy_targets(unit, rows), asked, top)

    def _find(self, word: Id) -> int | None:
        word = as_token(word, self.rows)
        for spelling in self.tokenizer.spellings(word):
            if (row := self.rows.get(spelling)) is not None:
                return row
        if self.tokenizer.spec.name in ("whitespace", "verbatim"):  # `a1` and `A1` may be two.
            return None
        return self.caseless_rows.get(caseless([word])[0])

    def _unknown(self, word: Id) -> UnknownWordError:
        word = as_token(word)
        if self.labels and word in self.labels:
            token = self.tokens[self.labels.index(word)]
            return UnknownWordError(f"{word!r} is a label; ask by its id, {token!r}")
        known = self.tokens[:_WORDS_SEARCHED_FOR_SPELLINGS]
        close = difflib.get_close_matches(word.lower(), known, cutoff=0.7)
        if (row := self.caseless_rows.get(caseless([word])[0])) is not None:
            close = list(dict.fromkeys([self.tokens[row], *close]))[:3]
        hint = f"did you mean {', '.join(map(repr, close))}?"
        reason = hint if close else "it is not in the corpus, or is rarer than --min-count"
        return UnknownWordError(f"the model has no vector for {word!r}; {reason}")

    def _queries(self, asked: Sequence[Id]) -> tuple[list[QueryVector], Array]:
        """What each word stands for, and its unit vector. The log says which were composed."""
        words = [as_token(word, self.rows) for word in asked]
        found = {word: self.query_vector(word) for word in dict.fromkeys(words)}
        composed = [word for word in found if found[word].source != "stored"]
        for word in composed[:_COMPOSED_QUERIES_LOGGED]:
            if found[word].source == "subwords":
                origin = "character n-grams"
            else:
                origin = f"tokens {self.tokenizer.tokenize(_encodable(word))}"
            log.warning(
                "%r is not in the vocabulary; its vector is composed from its %s", word, origin
            )
        if more := len(composed[_COMPOSED_QUERIES_LOGGED:]):
            log.warning("the vectors of %d more queries are composed too", more)
        queries = [found[word] for word in words]
        vectors = np.array([query.vector for query in queries], np.float32)
        return queries, unit_rows(vectors.reshape(len(queries), self.dim))

    def _neighbours(
        self, targets: Array, asked: Sequence[Sequence[QueryVector]], top: int
    ) -> list[Neighbours]:
        """Target `i` was made from `asked[i]`, whose own tokens are no answer to it."""
        if top < 1:
            raise SettingsError(f"--top {top}: it must be at least 1")
        own = [[self.rows[token] for query in each for token in query.tokens] for each in asked]
        excluded = np.full((len(own), max(map(len, own), default=0)), -1)
        for padded, rows in zip(excluded, own, strict=True):
            padded[: len(rows)] = rows
        found, cosines = nearest(self.unit_vectors, targets, excluded, top)
        answers = [
            Neighbours(
                (
                    Neighbour(self.tokens[row], cosine)
                    for row, cosine in zip(*pairs, strict=True)
                    if cosine > -2
                ),
                composed=any(query.source != "stored" for query in queries),
            )
            for queries, *pairs in zip(asked, found.tolist(), cosines.tolist(), strict=True)
        ]
        if self.labels:
            for answer, rows in zip(answers, found.tolist(), strict=True):
                answer.labels = [self.labels[row] for row in rows[: len(answer)]]
        return answers


def analogy_targets(unit_vectors: Array, questions: Array) -> Array:
    """b - a + c for each row (a, b, c): Mikolov's 3CosAdd."""
    a, b, c = (unit_vectors[column] for column in questions.T)
    return unit_rows(b - a + c)


def caseless(words: Sequence[str]) -> list[str]:
    """Keys that the spellings of a word share: `Strasse` and `straße` have the same."""
    keys: list[str] = fold(pa.array(map(_encodable, words), pa.string())).to_pylist()
    return keys


def _first_rows(keys: list[str]) -> dict[str, int]:
    return dict(zip(reversed(keys), reversed(range(len(keys))), strict=True))


def _encodable(text: str) -> str:
    """A command line that is not UTF-8 reaches us with lone surrogates, which Arrow refuses."""
    return text.encode(errors="replace").decode()


@system_errors()
def _read_subwords(model: Model) -> "SubwordVectors":
    """Only an unseen word needs these tables, or Numba."""
    from gramloom.text.subword_vectors import SubwordVectors

    return SubwordVectors.of(model)
