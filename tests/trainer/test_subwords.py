"""Words as bags of character n-grams, against fastText's definitions."""

import numpy as np
import pyarrow as pa
import pytest
import torch
from gensim.models.fasttext import ft_ngram_hashes

import gramloom
from gramloom import Embeddings, SettingsError
from gramloom.arrays import Ragged, offsets_of
from gramloom.bags import make_bags
from gramloom.schemas.settings import PrepareSettings
from gramloom.schemas.tables import FIRST_WORD, weights
from gramloom.text.subword_vectors import trained_inputs
from gramloom.text.subwords import Subwords
from gramloom.trainer import embedding
from gramloom.trainer.cpu.device import CpuSteps
from gramloom.trainer.cpu.fixed_point import STEP
from gramloom.trainer.cpu.passes import Pass
from gramloom.trainer.gpu.device import TorchDevice
from gramloom.trainer.gpu.step import DeviceBags, plain_step
from gramloom.trainer.gpu.tiles import TRIPLES
from gramloom.trainer.matrices import Matrices
from gramloom.trainer.neural.softmax import softmax_step
from gramloom.vectors.nearest import unit_rows
from tests.corpora import checksums, nearest_share_topics, topics
from tests.oracles.autograd import autograd_step
from tests.trainer.steps import (
    CPU,
    RATE,
    as_rows,
    as_triples,
    assert_step,
    every_radius,
    lines_as_triples,
    ragged_tiles,
    world,
)

# Features 20 and 21 always come together, 30 to 32 are private, and word 7 has one feature twice.
FEATURES = [[], [], [], [20, 21, 30], [20, 21, 5], [5, 6], [], [6, 6, 31, 32], [5, 20, 21]]
FEATURES += [[word % 3] for word in range(9, 16)]


@pytest.mark.parametrize("lengths", [(3, 6), (1, 2), (1, 1), (5, 5)])
def test_ngrams_are_hashed_as_gensim_hashes_them(lengths):
    words = ["a", "king", "banana", "Kündigungsfrist", "北京大学", "👍🏽x", "<>"]
    offsets, buckets = Subwords(*lengths).of(pa.array(["skipped", *words])[1:])
    for word, start, stop in zip(words, offsets, offsets[1:], strict=False):
        assert sorted(buckets[start:stop]) == sorted(ft_ngram_hashes(word, *lengths, 2_000_000))


class Bagged:
    """Our merged rows, beside fastText's layout with a row for every word and every feature."""

    def __init__(self, model, loss, dim=3):
        self.objective, plain = world(model, loss, dim, 0.5)
        lengths = np.array([len(each) for each in FEATURES])
        self.bags, found = make_bags(
            Ragged(offsets_of(lengths), np.concatenate(FEATURES).astype(int))
        )
        self.matrices = Matrices.zeros(dim, 16, found.size - 16, bags=self.bags)
        drawn = np.random.default_rng(1).normal(0, 1, (found.size, dim))
        self.matrices.inputs[:] = np.rint(drawn / STEP) * STEP  # The CPU holds these exactly.
        self.matrices.outputs[:] = plain.outputs
        self.rows = self.matrices.inputs[[*range(16), *found.rows]].astype(float)
        self.counts = np.zeros((16, len(self.rows)))  # How often each row is in each word's bag.
        for word, features in enumerate(FEATURES):
            np.add.at(self.counts[word], [word, *(16 + found.features.searchsorted(features))], 1)
        self.outputs = plain.outputs.copy()

    def expected(self, rows, loss, noise_weight=1.0):
        mean = self.counts / self.counts.sum(axis=1, keepdims=True)
        words = mean @ self.rows
        total, moved, outputs = autograd_step(
            words, self.outputs, rows, self.objective, loss, RATE, noise_weight
        )
        return total, mean @ (self.rows + (self.counts > 0).T @ (moved - words)), outputs


def test_features_of_the_same_words_share_a_row():
    assert len(Bagged("skipgram", "negative").matrices.inputs) == 16 + 6  # 0, 1, 2, 5, 6, 20 + 21


@pytest.mark.parametrize("loss", ["negative", "hierarchical"])
@pytest.mark.parametrize("model", ["skipgram", "cbow"])
def test_a_cpu_step_is_fasttexts(model, loss):
    bagged, rows = Bagged(model, loss), [(1, 3, [4, 7, 7, 8, 6, 12], [8, 9])]
    expected, matrices = bagged.expected(rows, loss), bagged.matrices
    how = Pass(RATE, RATE, False, np.zeros(1, bool))
    outcome = take_with_bags(bagged, rows, how)
    # A shared row is rounded by under one step for each of its words.
    assert bagged.bags.vectors(matrices.inputs) == pytest.approx(expected[1], abs=2 * STEP)
    assert_step((outcome.loss, matrices.outputs), expected[::2], 1)


def test_a_cpu_tile_is_fasttexts():
    bagged, lines = Bagged("skipgram", "negative"), [[4, 7, 8, 6], [12, 3, 5]]
    expected, matrices = bagged.expected(every_radius(lines, 1), "negative"), bagged.matrices
    steps = CpuSteps(bagged.objective, matrices, stretch=8)
    steps.upload()
    how, drawing = (
        Pass(RATE, RATE, False, np.zeros(7, bool)),
        PrepareSettings(window=1, negatives=4),
    )
    outcome = steps.take(lines_as_triples(lines), how, drawing)
    steps.download()
    assert bagged.bags.vectors(matrices.inputs) == pytest.approx(expected[1], abs=3 * STEP)
    assert_step((outcome.loss, matrices.outputs), expected[::2], 1)


def take_with_bags(bagged, rows, how):
    steps = CpuSteps(bagged.objective, bagged.matrices)
    steps.upload()
    outcome = steps.take(as_triples(rows), how)
    steps.download()
    return outcome


@pytest.mark.parametrize("start", [0, 31.9375])
def test_changes_far_under_a_step_add_up_and_stop_at_the_end_of_the_range(start):
    bagged, count = Bagged("skipgram", "negative"), 2048
    inputs, outputs = bagged.matrices.inputs, bagged.matrices.outputs
    _, shared = bagged.bags.rows[bagged.bags.offsets[9] : bagged.bags.offsets[10]]
    inputs[:], outputs[3] = 0, [1, -0.5, 0.25]
    inputs[shared], inputs[9] = start, -start
    rate = STEP / 8
    take_with_bags(
        bagged, [(0, 3, [9], [])] * count, Pass(rate, rate, False, np.zeros(count, bool))
    )
    moved = inputs[9] + start
    # While the scores are small, each change is half the rate times the output row.
    assert moved == pytest.approx(count * rate / 2 * np.array([1, -0.5, 0.25]), rel=0.08)
    # The own row, in floating point, gets the same rounded changes, so the two never drift apart.
    assert inputs[shared] == pytest.approx(np.minimum(start + moved, 32), abs=1.1 * STEP)


@pytest.mark.parametrize("model", ["skipgram", "cbow"])
@pytest.mark.parametrize(
    ("loss", "step"),
    [(loss, step) for loss in ("negative", "hierarchical") for step in ("plain", "kernel")]
    + [("softmax", "plain")],
)
@pytest.mark.triton
def test_a_gpu_step_is_fasttexts(unrounded, model, loss, step):
    from gramloom.trainer.gpu.kernel import fused_steps

    bagged = Bagged(model, loss, dim=40)
    tiles, rows = ragged_tiles(bagged.objective)
    inputs = as_rows(bagged.matrices.inputs)._replace(bags=DeviceBags.of(bagged.bags, CPU))
    outputs = as_rows(bagged.matrices.outputs)
    into = inputs.values, outputs.values
    if step == "kernel":
        into = tuple(map(torch.clone, into))
        total = fused_steps(inputs, outputs, tiles, (RATE, RATE), 1, into)
    else:
        total = (softmax_step if loss == "softmax" else plain_step)(inputs, outputs, tiles, RATE)
    found = total, bagged.bags.vectors(into[0].numpy()), into[1]
    assert_step(found, bagged.expected(rows, loss, 5 / TRIPLES), 10)


@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
@pytest.mark.parametrize("loss", ["negative", "hierarchical"])
@pytest.mark.parametrize("model", ["skipgram", "cbow"])
def test_very_hot_ngrams_stay_stable(trained, tmp_path, monkeypatch, model, loss, schedule):
    """Every word has the n-grams `t` and `w`."""
    if schedule == "gpu":
        monkeypatch.setattr(embedding, "open_device", TorchDevice)
    settings = {"model": model, "loss": loss, "dim": 16, "epochs": 1, "subwords": "1-4"}
    settings["threads"] = 2 if schedule == "cpu" else 1
    vectors = Embeddings.load(gramloom.train(trained, tmp_path / "m", **settings))
    assert np.linalg.norm(vectors.vectors, axis=1).max() < 20
    assert nearest_share_topics(vectors)


def test_a_run_that_blows_up_is_refused_though_its_shared_rows_stop_at_their_range(
    trained, tmp_path
):
    settings = {"subwords": "1-4", "dim": 16, "epochs": 1, "threads": 1}
    with pytest.raises(SettingsError, match="diverged"):
        gramloom.train(trained, tmp_path / "m", learning_rate=0.15, **settings)


def test_a_resumed_run_equals_an_unbroken_one(trained, tmp_path, monkeypatch):
    settings = {"dim": 16, "epochs": 1, "subwords": "3-6", "threads": 1}
    whole = gramloom.train(trained, tmp_path / "whole", **settings)
    with monkeypatch.context() as patch:
        patch.setattr(embedding.EmbeddingLearner, "held_out_loss", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            gramloom.train(trained, tmp_path / "broken", checkpoint_every=0, **settings)
    monkeypatch.setattr(CpuSteps, "take", None)  # The checkpoint leaves nothing to learn.
    assert checksums(gramloom.train(trained, tmp_path / "broken", **settings)) == checksums(whole)


@pytest.mark.parametrize("model", ["skipgram", "cbow"])
@pytest.mark.parametrize(("old", "new"), [("3-6", "3-6"), (None, "3-6"), ("3-6", None), ("2", "3")])
def test_a_warm_start_carries_the_vectors_over(prepare, trained, tmp_path, model, old, new):
    settings = {"model": model, "dim": 16, "epochs": 1}
    first = gramloom.train(trained, tmp_path / "first", subwords=old, **settings)
    dataset = prepare(topics(2000, seed=1).replace("t1w1", "t1w1x"), order=1)
    still = {"warm_start": first, "learning_rate": 1e-9, "subwords": new}
    second = gramloom.train(dataset, tmp_path / "second", **settings, **still)
    before, after = Embeddings.load(first), Embeddings.load(second)
    shared = sorted(set(before.tokens) & set(after.tokens))

    def scores(model, words):
        rows = np.array([words.index(word) for word in shared])
        return trained_inputs(model)[rows] @ model.matrix(weights("outputs"))[FIRST_WORD + rows].T

    assert scores(second, after) == pytest.approx(0.8**2 * scores(first, before), abs=1e-2)
    cosines = [unit_rows(before[word][None]) @ unit_rows(after[word][None]).T for word in shared]
    assert np.mean(cosines) > (0.98 if old == new else 0.8)
    if new:  # A new word starts from its n-grams.
        assert after.similar("t1w1x", 1)[0].token.startswith("t1")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"subwords": "6-3"}, "as in 3-6"),
        ({"subwords": "0-3"}, "as in 3-6"),
        ({"subwords": "3-6", "model": "pv-dm"}, "skipgram' or model='cbow"),
    ],
)
def test_bad_settings(trained, tmp_path, settings, message):
    with pytest.raises(SettingsError, match=message):
        gramloom.train(trained, tmp_path / "m", **settings)
