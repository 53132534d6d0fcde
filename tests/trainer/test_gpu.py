"""The GPU path without a GPU: its steps against autograd, its draws, and its schedule."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import gramloom
from gramloom import Embeddings
from gramloom.trainer import devices, embedding
from gramloom.trainer.corpus import TrainingCorpus
from gramloom.trainer.gpu import feed
from gramloom.trainer.gpu.check import check_draws
from gramloom.trainer.gpu.device import TorchDevice
from gramloom.trainer.gpu.step import DeviceMatrix, plain_step
from gramloom.trainer.gpu.tiles import TRIPLES
from gramloom.trainer.neural import softmax
from gramloom.trainer.schedule import ScheduledBlock
from tests.corpora import TINY, nearest_share_topics, topics, zipf
from tests.oracles.autograd import autograd_step
from tests.trainer.steps import CPU, MODELS, RATE, as_rows, assert_step, ragged_tiles, world


@pytest.mark.parametrize("loss", ["negative", "hierarchical", "softmax"])
@pytest.mark.parametrize("model", MODELS)
def test_the_plain_steps_equal_autograd(model, loss, monkeypatch):
    monkeypatch.setattr(softmax, "_SCORES_AT_A_TIME", 400)  # Several chunks of the vocabulary.
    objective, matrices = world(model, loss, 20, 0.5)
    tiles, rows = ragged_tiles(objective)
    expected = autograd_step(
        matrices.inputs, matrices.outputs, rows, objective, loss, RATE, 5 / TRIPLES
    )
    inputs, outputs = as_rows(matrices.inputs), as_rows(matrices.outputs)
    found = (softmax.softmax_step if loss == "softmax" else plain_step)(
        inputs, outputs, tiles, RATE
    )
    assert_step((found, inputs.values, outputs.values), expected, 1)
    used = [len(row[2]) * objective.words + objective.documents for row in rows]
    assert tiles.predictions() == (np.count_nonzero(used) if objective.pooled else sum(used))


@pytest.mark.parametrize("loss", ["negative", "hierarchical"])
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("dim", "programs"), [(5, 3), (136, 1)])
@pytest.mark.triton
def test_the_interpreted_kernel_equals_the_plain_step(unrounded, model, loss, dim, programs):
    from gramloom.trainer.gpu.kernel import fused_steps

    objective, matrices = world(model, loss, dim, 0.3)
    tiles, _ = ragged_tiles(objective)
    inputs, outputs = as_rows(matrices.inputs), as_rows(matrices.outputs)
    inputs.limits[::3], outputs.limits[::2] = 0.1, 0.05
    into = inputs.values.clone(), outputs.values.clone()
    found = fused_steps(inputs, outputs, tiles, (RATE, RATE), programs, into)
    expected = plain_step(inputs, outputs, tiles, RATE)
    assert_step((found, *into), (float(expected), inputs.values, outputs.values), 1)


@pytest.mark.triton
def test_the_kernel_reaches_rows_past_two_to_the_31_elements(unrounded):
    from gramloom.trainer.gpu.kernel import fused_steps

    objective, matrices = world("skipgram", "negative", 128, 0.3)
    tiles, _ = ragged_tiles(objective)
    far, shift = np.zeros((2**24 + 16, 128), np.float32), 2**24  # Untouched pages take no memory.
    far[shift:] = matrices.inputs[:16]
    inputs, outputs = as_rows(matrices.inputs[:16]), as_rows(matrices.outputs)
    moved = tiles._replace(sources=torch.where(tiles.sources >= 0, tiles.sources + shift, -1))
    rows = DeviceMatrix(torch.from_numpy(far), torch.ones(len(far)))
    fused_steps(rows, as_rows(matrices.outputs), moved.part(slice(1)), (RATE, RATE), 1)
    plain_step(inputs, outputs, tiles.part(slice(1)), RATE)
    np.testing.assert_allclose(far[shift:], inputs.values, atol=1e-4)


@pytest.mark.triton
@pytest.mark.install
def test_the_kernel_compiles_for_real_gpus_as_it_must(monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET")
    command = [sys.executable, "-m", "benchmarks.gpu_compile", "--dims=104"]
    lines = subprocess.check_output(command, text=True).splitlines()
    rows = [line.strip("| ").split(" | ") for line in lines if line.startswith("| sm_")]
    assert [row[1] for row in rows] == ["skipgram", "cbow", "_mark_kept", "_write_kept"] * 2
    steps = [row for row in rows if row[2] == "104"]
    for target, _, _, _, shared, spilt, skips_the_cache, adds_four_at_once in steps:
        assert int(shared) <= 99 * 1024  # What the smallest Ampere card offers a program.
        assert int(spilt) <= 64  # A few addresses for CBOW on sm_90, and never a tile.
        assert skips_the_cache == "True"
        assert adds_four_at_once == str(target == "sm_90")


@pytest.mark.parametrize(
    ("room", "baskets"), [(0, False), (30_000, False), (2**30, False), (2**30, True)]
)
@pytest.mark.triton
def test_the_device_draws_the_stored_triples(prepare, room, baskets):
    text = zipf(1500, 3000, length=(1, 30))
    settings = {"sample": 0.002, "order": 1, "seed": 7, "baskets": baskets}
    stored, drawn = (TrainingCorpus(prepare(text, draws=n, **settings)) for n in (2, 0))
    feeds = [feed.DrawingFeed(corpus, CPU, 2, room) for corpus in (stored, drawn)]
    for epoch in (0, 1):
        schedule = [ScheduledBlock(epoch, block, (1, 1)) for block in stored.blocks[::-1]]
        (_, ours), (_, theirs) = (next(each.batches(schedule)) for each in feeds)
        for name in ("center", "document", "left", "right", "active"):
            assert torch.equal(getattr(ours, name), getattr(theirs, name))
        assert 0.85 < (ours.negative == theirs.negative).float().mean() < 1
    if baskets:
        check_draws(drawn.sampler, drawn.rows, CPU)


@pytest.fixture
def simulated(monkeypatch):
    """`train` with the GPU's schedule, each wave of updates computed from one snapshot."""
    monkeypatch.setattr(embedding, "open_device", TorchDevice)


@pytest.fixture(scope="module", params=[5_000, 100_000])
def fifty_words(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fifty")
    (folder / "text.txt").write_text(topics(request.param))
    return gramloom.prepare(folder / "text.txt", folder / "dataset", order=1, **TINY)


@pytest.mark.parametrize("loss", ["negative", "hierarchical"])
@pytest.mark.parametrize("model", ["skipgram", "cbow"])
def test_the_gpu_schedule_is_stable_on_fifty_words(simulated, fifty_words, tmp_path, model, loss):
    epochs = 1 if fifty_words.manifest.totals.tokens > 5000 else 5
    settings = {"model": model, "loss": loss, "epochs": epochs, "dim": 24, "threads": 1}
    model = gramloom.train(fifty_words, tmp_path / "m", **settings)
    assert "torch" in model.manifest.device
    assert np.linalg.norm(Embeddings.load(model).vectors, axis=1).max() < 20
    assert nearest_share_topics(Embeddings.load(model))


def test_cuda_without_a_gpu_or_torch_fails_at_once(cli, trained, tmp_path, monkeypatch, caplog):
    command = ("train", trained, "--out", tmp_path / "m", "--epochs=1")
    monkeypatch.setattr(devices, "count_gpus", lambda: 0)
    result = cli(*command, "--device=cuda")
    assert (result.code, "no NVIDIA GPU" in result.err) == (2, True)
    monkeypatch.setattr(devices, "count_gpus", lambda: 1)
    monkeypatch.setattr(devices, "has_torch", lambda: False)
    assert "`torch` extra" in cli(*command, "--device=cuda").err
    assert "--loss softmax needs torch" in cli(*command, "--loss=softmax").err
    with caplog.at_level("INFO", "gramloom"):
        assert cli(*command).code == 0
    assert "a GPU sits idle: torch is not installed" in caplog.text
    assert "training skipgram on cpu" in caplog.text


def test_weights_that_cannot_fit_fail_at_once(cli, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "count_gpus", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (2**30, 2**30))
    result = cli("train", trained, "--out", tmp_path / "m")
    assert result.code == 2
    assert "the GPU has free (try --device cpu) 1.0 GiB" in result.err


@pytest.mark.parametrize(("model", "loss"), [("skipgram", "negative"), ("pv-dm", "hierarchical")])
@pytest.mark.triton
def test_a_kernel_that_fails_its_start_up_check_is_not_used(
    prepare, monkeypatch, caplog, model, loss
):
    from gramloom.trainer.gpu import check, device

    monkeypatch.setattr(embedding, "open_device", TorchDevice)
    monkeypatch.setattr(device, "_triton_serves", lambda place: True)
    dataset, settings = (
        prepare(topics(200), order=1),
        {"model": model, "loss": loss, "dim": 8, "epochs": 2},
    )
    assert (
        "Triton kernel"
        in gramloom.train(dataset, dataset.location.parent / "a", **settings).manifest.device
    )
    monkeypatch.setattr(check, "fused_steps", lambda *given: torch.zeros(()))
    assert (
        "Triton"
        not in gramloom.train(dataset, dataset.location.parent / "b", **settings).manifest.device
    )
    assert "failed its check" in caplog.text
