"""Skip-gram in bands, against the mean over every radius that its triples could have drawn."""

import numpy as np
import pytest

import gramloom
from gramloom.schemas.settings import PrepareSettings
from gramloom.trainer.cpu import device
from gramloom.trainer.cpu.bands import TILE
from gramloom.trainer.cpu.device import CpuSteps
from gramloom.trainer.cpu.passes import Pass
from tests.corpora import zipf
from tests.oracles.autograd import autograd_step
from tests.trainer.steps import NOISE, assert_step, every_radius, lines_as_triples, world


def take(matrices, objective, lines, window, rate, frozen=False, skipped=()):
    triples = lines_as_triples(lines)
    how = Pass(rate, rate, frozen, np.isin(triples.document, skipped))
    drawing = PrepareSettings(window=window, negatives=len(NOISE))
    return CpuSteps(objective, matrices).take(triples, how, drawing)


@pytest.mark.parametrize(("dim", "scale"), [(3, 1), (100, 0.3)])
@pytest.mark.parametrize("window", [1, 2, 5, 20])
def test_a_tile_equals_autograd(dim, scale, window):
    lines, rate = [[3, 4, 5, 3, 6, 7, 8], [9], [10, 11], [12, 13, 14, 15, 9]], 0.02
    objective, matrices = world("skipgram", "negative", dim, scale)
    rows = every_radius(lines, window)
    loss, *moved = autograd_step(
        matrices.inputs, matrices.outputs, rows, objective, "negative", rate / window
    )
    outcome = take(matrices, objective, lines, window, rate)
    assert_step((outcome.loss, matrices.inputs, matrices.outputs), (loss / window, *moved), 0.1)
    assert outcome.predictions == pytest.approx(sum(len(r[2]) for r in rows) / window, abs=0.5)


@pytest.mark.parametrize("window", [3, 30])
def test_many_tiles_leave_out_no_pair_and_take_none_from_a_skipped_line(window):
    random, rate = np.random.default_rng(window), 1e-5  # So small that the order cannot matter.
    lines = [random.integers(3, 16, size).tolist() for size in (1, 3 * TILE + 3, 7, 2, TILE, 1)]
    objective, matrices = world("skipgram", "negative", 3, 0.3)
    before = matrices.inputs.copy(), matrices.outputs.copy()
    rows = every_radius(lines[:2] + lines[3:], window)
    loss, *moved = autograd_step(*before, rows, objective, "negative", rate / window)
    assessed = take(matrices, objective, lines, window, rate, frozen=True, skipped=[2])
    assert assessed.loss == pytest.approx(loss / window, rel=1e-5)
    assert all(map(np.array_equal, before, (matrices.inputs, matrices.outputs)))
    take(matrices, objective, lines, window, rate, skipped=[2])
    for start, ours, theirs in zip(before, (matrices.inputs, matrices.outputs), moved, strict=True):
        largest = np.abs(theirs - start).max()
        assert ours - start == pytest.approx(theirs - start, abs=0.01 * largest)


@pytest.mark.parametrize(
    ("repeated", "drawing", "rate"),
    [(0, {}, 0.05), (300, {}, 0.05), (0, {}, 0.15), (0, {"window": 15, "negatives": 20}, 0.05)],
    ids=["usual", "one word again and again", "a high rate", "a wide window"],
)
def test_bands_learn_as_stably_as_triples_do(tmp_path, monkeypatch, repeated, drawing, rate):
    lines = zipf(20_000, 500).splitlines() + [f"spam{n % 3} " * repeated for n in range(30)]
    np.random.default_rng(0).shuffle(lines)
    dataset = gramloom.prepare(
        texts=lines, out=tmp_path / "dataset", order=1, draws=0, min_count=1, sample=0, **drawing
    )
    losses = []
    for small in (10**9, 0):
        monkeypatch.setattr(device, "_ROWS_IN_CACHE", small)
        settings = {"dim": 8, "epochs": 3, "threads": 1, "learning_rate": rate}
        model = gramloom.train(dataset, tmp_path / str(small), **settings)
        losses.append(model.manifest.epochs[-1].loss)
    assert losses[1] == pytest.approx(losses[0], rel=0.1)
