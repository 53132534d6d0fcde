"""Other ways to list each item's neighbours. None of them uses gramloom's counting.

Each takes a `Log` and some items, and gives a row of answers for each, best first and ending in -1s.
As a program, it is the job as it is done with pandas and gensim: `item_peers LOG JSON_SETTINGS`.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.measure import timed
from gramloom.threads import available_cores
from gramloom.vectors.nearest import nearest, unit_rows

TOP = 10
SEARCHES_TIMED = 2_000


class Log(NamedTuple):
    """Events by group, oldest group first. `items` are positions in `names`."""

    groups: np.ndarray
    items: np.ndarray
    names: pd.Index

    def between(self, start: int, stop: int) -> "Log":
        kept = (self.groups >= start) & (self.groups < stop)
        return Log(self.groups[kept], self.items[kept], self.names)

    def sales(self) -> np.ndarray:
        return np.bincount(self.items, minlength=len(self.names))

    def baskets(self) -> sparse.csr_matrix:
        shape = self.groups.max() + 1, len(self.names)
        return sparse.csr_matrix(
            (np.ones(len(self.items), "f4"), (self.groups, self.items)), shape
        ).sign()

    def following(self) -> sparse.csr_matrix:
        """1 / distance, for each item within five places after another."""
        total = sparse.csr_matrix((len(self.names),) * 2, dtype="f4")
        for distance in range(1, 6):
            first = np.flatnonzero(self.groups[:-distance] == self.groups[distance:])
            pairs = self.items[first], self.items[first + distance]
            total += sparse.csr_matrix(
                (np.full(len(first), 1 / distance, "f4"), pairs), total.shape
            )
        return total


def best_sellers(log: Log, asked: np.ndarray) -> np.ndarray:
    return _best_of(sparse.csr_matrix((len(asked), len(log.names))), log, asked)


def same_basket(log: Log, asked: np.ndarray) -> np.ndarray:
    baskets = log.baskets()
    return _best_of(baskets.T.tocsr()[asked] @ baskets, log, asked)


def same_basket_by_size(log: Log, asked: np.ndarray) -> np.ndarray:
    baskets = log.baskets()
    shares = sparse.diags(1 / np.maximum(np.diff(baskets.indptr) - 1, 1))
    return _best_of(baskets.T.tocsr()[asked] @ shares @ baskets, log, asked)


def within_five(log: Log, asked: np.ndarray) -> np.ndarray:
    following = log.following()
    return _best_of((following + following.T).tocsr()[asked], log, asked)


def five_after(log: Log, asked: np.ndarray) -> np.ndarray:
    return _best_of(log.following()[asked], log, asked)


def als(log: Log, asked: np.ndarray, *, ordered: bool, **settings: float) -> dict[str, np.ndarray]:
    """The answers by prediction, and by cosine.

    A log in order is factored as its counts within five places, which does far better than baskets.
    """
    from implicit.cpu.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    common = np.flatnonzero(log.sales() >= 5)
    if ordered:
        following = log.following()
        matrix = (following + following.T).tocsr()[:, common]
    else:
        matrix = log.baskets()[:, common]
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(iterations=12, random_state=0, **settings)
        model.fit(matrix, show_progress=False)
    targets = model.item_factors
    own = np.zeros((len(log.names), targets.shape[1]), "f4")
    own[common] = targets
    if ordered:
        queries = model.user_factors[asked]
    else:  # But for its length, this is the vector that ALS solves for a basket of one item.
        gram = targets.T @ targets + settings["regularization"] * np.eye(
            targets.shape[1], dtype="f4"
        )
        queries = np.linalg.solve(gram, own[asked].T).T
    return {
        "prediction": _search(queries, targets, common, log, asked),
        "cosine": _search(unit_rows(own[asked]), unit_rows(targets), common, log, asked),
    }


def skipgram(log: Log, asked: np.ndarray) -> np.ndarray:
    """gensim's defaults, and its cosine."""
    from gensim.models import Word2Vec

    lines = [line.tolist() for line in np.split(log.items, np.flatnonzero(np.diff(log.groups)) + 1)]
    vectors = Word2Vec(lines, sg=1, workers=available_cores()).wv
    known, unit = np.array(vectors.index_to_key), unit_rows(vectors.vectors)
    own = np.zeros((len(log.names), unit.shape[1]), "f4")
    own[known] = unit
    return _search(own[asked], unit, known, log, asked)


def _best_of(scores: sparse.csr_matrix, log: Log, asked: np.ndarray) -> np.ndarray:
    """Best-sellers break ties, and fill a short list."""
    sales, scores = log.sales(), scores.tocsr()
    sellers, answers = np.argsort(-sales, kind="stable")[: 2 * TOP + 1], []
    for item, start, stop in zip(asked, scores.indptr, scores.indptr[1:], strict=False):
        found, values = scores.indices[start:stop], scores.data[start:stop]
        found = found[np.lexsort((-sales[found], -values))[: TOP + 1]]
        answers.append(
            [other for other in dict.fromkeys([*found, *sellers]) if other != item][:TOP]
        )
    return np.array(answers)


def _search(
    queries: np.ndarray, targets: np.ndarray, items: np.ndarray, log: Log, asked: np.ndarray
) -> np.ndarray:
    """`targets[i]` is the vector of `items[i]`. A query with no vector gets the best-sellers."""
    row_of = np.full(len(log.names), -1)
    row_of[items] = np.arange(len(items))
    answers, known = best_sellers(log, asked), queries.any(axis=1)
    queries = np.ascontiguousarray(queries[known], "f4")
    answers[known] = items[nearest(targets, queries, row_of[asked[known], None], TOP)[0]]
    return answers


def whole_job(path: str, settings: dict[str, float]) -> dict[str, float]:
    """Seconds of each step. The search is timed on some items, and scaled to all."""
    from gensim.models import Word2Vec

    def group(out: Path) -> None:
        events = pd.read_parquet(path, columns=["basket_id", "product_id"]).sample(frac=1)
        lines = events["product_id"].astype(str).groupby(events["basket_id"]).agg(" ".join)
        out.write_text("\n".join(lines))

    with tempfile.TemporaryDirectory() as folder:
        grouping, _ = timed(group, corpus := Path(folder) / "baskets.txt")
        training, model = timed(
            Word2Vec, corpus_file=str(corpus), sg=1, workers=available_cores(), **settings
        )
    items = model.wv.index_to_key
    some = items[:: max(1, len(items) // SEARCHES_TIMED)]
    search, _ = timed(lambda: [model.wv.most_similar(item, topn=20) for item in some])
    return {"grouping": grouping, "training": training, "search": search * len(items) / len(some)}


if __name__ == "__main__":
    print(json.dumps(whole_job(sys.argv[1], json.loads(sys.argv[2]))))
