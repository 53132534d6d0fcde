import tracemalloc

import numpy as np
import pytest

from gramloom.items import top as searching
from gramloom.items.cells import Cells
from gramloom.items.top import top_targets
from gramloom.vectors.nearest import nearest, unit_rows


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


@pytest.mark.parametrize("fading", [True, False])
def test_bounds_skip_targets_and_lose_no_answer(fading, monkeypatch):
    """They are used only if a few directions decide most of a score. Many targets are the same."""
    monkeypatch.setattr(searching, "_FEWEST_BOUNDED_PAIRS", 0)
    monkeypatch.setattr(searching, "_BOUNDED_AT_A_TIME", 600)
    exact, calls = searching.nearest, []
    monkeypatch.setattr(searching, "nearest", lambda *given: calls.append(1) or exact(*given))
    random = np.random.default_rng(0)
    scale = np.where(np.arange(64) % 8, 1, 9 if fading else 1)
    queries, rows = ((random.integers(-2, 3, (n, 64)) * scale).astype("f4") for n in (700, 3001))
    queries[5], rows[2000:2500] = 0, rows[:500]
    own, bias = random.integers(-1, 3001, 700), random.integers(-903, -900, 3001).astype("f4")
    bias[::7] = -np.inf
    found, scores = collected(queries, rows, 7, bias=bias, own=own)
    wanted = by_sorting(queries, rows, 7, bias, own)
    assert np.array_equal(found, wanted[0])
    assert np.array_equal(scores, wanted[1])
    assert bool(calls) != fading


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


def made_up_vectors(kind, random):
    """Queries, targets and a bias. The first hundred are like common items, and lie apart."""
    noise = random.normal(size=(2, 6000, 12)).astype("f4")
    if kind == "formless":
        return noise[0], noise[1], None
    centres = random.normal(size=(40, 12)).astype("f4")[random.integers(0, 40, 6000)]
    centres[:100] = 0
    if kind == "alike":
        unit = unit_rows(centres + 0.1 * noise[0] * np.where(centres.any(axis=1), 1, 9)[:, None])
        return unit.astype("f4"), unit.astype("f4"), None
    bias = np.where(random.random(6000) < 0.1, -np.inf, -0.75 * np.log(np.arange(1, 6001)) - 5)
    return centres + 0.3 * noise[0], centres * random.random((6000, 1), "f4") + noise[1], bias


@pytest.fixture
def large(monkeypatch):
    """Small searches go the way of large ones. Gives the number of cells that each batch probed."""
    monkeypatch.setattr(searching, "_MOST_EXACT_PAIRS", 0)
    monkeypatch.setattr(searching, "_FIRST_BAND", 100)
    probed, search = [], Cells.search
    monkeypatch.setattr(Cells, "search", lambda *given: probed.append(given[-1]) or search(*given))
    return probed


@pytest.mark.parametrize(
    ("kind", "most_probes"), [("alike", 5), ("together", 20), ("formless", 59)]
)
def test_large_searches_probe_as_much_as_their_vectors_need(kind, most_probes, large):
    queries, targets, bias = made_up_vectors(kind, np.random.default_rng(1))
    queries, own = queries[:1600], np.arange(1600)
    found, scores = collected(queries, targets, 10, bias=bias, own=own)
    bias = np.zeros(6000) if bias is None else bias
    exact = queries @ targets.T + bias.astype("f4")
    exact[own, own] = -np.inf
    wanted = np.argpartition(-exact, 10, axis=1)[:, :10]
    recall = (wanted[:, :, None] == found[:, None]).any(axis=2)
    assert min(recall[:100].mean(), recall.mean()) >= 0.95
    assert large[-1] <= most_probes  # Of 60 cells.

    assert not (found == own[:, None]).any()
    assert np.allclose(
        scores, np.einsum("qd,qkd->qk", queries, targets[found]) + bias[found], atol=1e-4
    )
    assert (np.diff(scores) <= 0).all()


def test_a_large_search_answers_in_full_from_cells_that_are_too_small(large, monkeypatch):
    monkeypatch.setattr(searching, "_RECALL", 0)
    targets = unit_rows(np.random.default_rng(1).normal(size=(400, 3)).astype("f4"))
    targets[:50] = 0
    found, _ = collected(targets, targets, 300, own=np.arange(400))
    assert set(large) == {1}
    assert all(len(set(row) - {-1, own}) == 300 for own, row in enumerate(found.tolist()))
