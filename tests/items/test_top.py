import tracemalloc

import numpy as np
import pytest

from gramloom.items import top as searching
from gramloom.items.top import top_targets
from gramloom.vectors.nearest import nearest


def collected(*arguments, **keywords):
    batches = list(top_targets(*arguments, **keywords))
    assert [each.start for each in batches] == [
        sum(len(earlier.found) for earlier in batches[:at]) for at in range(len(batches))
    ]
    return np.vstack([b.found for b in batches]), np.vstack([b.scores for b in batches])


def by_sorting(queries, targets, top, bias=0, own=None):
    scores = queries.astype(float) @ targets.T + bias
    if own is not None:
        scores[np.flatnonzero(own >= 0), own[own >= 0]] = -np.inf
    found = np.argsort(-scores, axis=1, kind="stable")[:, :top]
    scores = np.take_along_axis(scores, found, axis=1)
    return np.where(scores > -np.inf, found, -1), scores


@pytest.mark.parametrize("targets", [1, 5, 3000])
@pytest.mark.parametrize("biased", [False, True])
def test_small_searches_are_exact(targets, biased, monkeypatch):
    """Whole numbers make the products exact, far from a cosine's range, and often equal."""
    monkeypatch.setattr(searching, "_ANSWERS_AT_A_TIME", 7 * 1100)
    random = np.random.default_rng(targets)
    queries, rows = (random.integers(-9, 9, (n, 4)).astype("f4") for n in (1200, targets))
    own, bias = random.integers(-1, targets, len(queries)), None
    if biased:
        bias = np.where(random.random(targets) < 0.3, -np.inf, random.integers(-900, -800, targets))
    found, scores = collected(queries, rows, 7, bias=bias, own=own)
    wanted = by_sorting(queries, rows, 7, bias if biased else 0, own)
    assert np.array_equal(found, wanted[0])
    assert np.array_equal(scores, wanted[1])


def test_no_target_may_be_found():
    rows = np.ones((3, 2), "f4")
    found, scores = collected(rows, rows, 2, bias=np.full(3, -np.inf))
    assert found.tolist() == [[-1, -1]] * 3
    assert np.isneginf(scores).all()


def test_ties_take_no_more_memory_as_the_rows_grow(monkeypatch):
    """Items that were never sold, and have the same features, have the very same vector."""
    monkeypatch.setattr("gramloom.vectors.nearest._SCORES", 1 << 16)
    peaks = []
    for count in (2_000, 20_000):
        rows = np.ones((count, 2), "f4")
        tracemalloc.start()
        found, _ = nearest(rows, rows[:64], np.arange(64)[:, None], 2)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert found[:4].tolist() == [[1, 2], [0, 2], [0, 1], [0, 1]]
    assert peaks[1] < 1.5 * peaks[0]
