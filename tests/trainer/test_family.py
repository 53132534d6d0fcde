import json
import signal
import sys
from functools import partial

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from torch.utils.data import DataLoader

import gramloom
from gramloom import Embeddings
from gramloom.schemas import tables
from gramloom.storage.folders import open_model
from gramloom.storage.locations import Location
from gramloom.trainer import checkpoint
from gramloom.vectors.nearest import unit_rows
from tests.corpora import TINY, checksums, documents, nearest_share_topics, topics, zipf
from tests.servers import process, wait_for
from tests.trainer.steps import MODELS

LOSSES = ["negative", "hierarchical", "softmax"]
LINES = topics(10_000).splitlines()


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Document `t2-17` is line 17, and is of topic 2. The last has no trained word."""
    folder = tmp_path_factory.mktemp("family")
    rows = [{"id": f"{line[:2]}-{n}", "text": line} for n, line in enumerate([*LINES, "zz"])]
    (folder / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return gramloom.prepare(
        folder / "a.jsonl", folder / "d", id_field="id", order=1, sample=0, min_count=2
    )


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("model", MODELS)
def test_every_architecture_and_loss_learns_the_topics(dataset, tmp_path, model, loss):
    trained = gramloom.train(
        dataset, tmp_path / "m", model=model, loss=loss, dim=16, epochs=8, threads=1
    )
    assert trained.manifest.epochs[-1].loss < trained.manifest.epochs[0].loss
    assert nearest_share_topics(Embeddings.load(trained))
    texts = ["t3w1 t3w2 t3w0 t3w5", "nothing known", "T1W0, t1w4 t1w2", "", LINES[5]]
    found = gramloom.infer(trained, texts)
    assert found["known_tokens"].to_pylist() == [4, 0, 3, 0, 10]
    vectors = found["vector"].to_pylist()
    assert (vectors[1], vectors[3]) == (None, None)
    among_others = gramloom.infer(trained, [*LINES[:20], *texts[::-1]], threads=1)
    assert among_others["vector"].to_pylist()[:19:-1] == vectors
    among = Embeddings.load(trained, documents=model.startswith("pv"))
    if model != "pv-dm":  # Its context words give the topic away, so its documents need not.
        assert [near[0].token[:2] for near in among.nearest([vectors[0], vectors[2]])] == [
            "t3",
            "t1",
        ]
        assert nearest_share_topics(Embeddings(among.tokens[:1000], among.vectors[:1000]))
    if model.startswith("pv"):
        assert len(among) == 1001
        assert not among["zz-1000"].any()
        again = np.array(gramloom.infer(trained, LINES[:50])["vector"].to_pylist())
        assert np.mean(np.sum(unit_rows(again) * among.unit_vectors[:50], axis=1)) > 0.4


def test_document_commands(cli, dataset, write, tmp_path):
    model = tmp_path / "m"
    assert (
        "and 1,001 documents"
        in cli("train", dataset.location, "--out", model, "--model=pv-dbow", "--epochs=20").out
    )
    topic = LINES[7][:2]
    assert cli("similar", model, f"{topic}-7").out.startswith(f"{topic}-")
    assert cli("similar", model, "t4w0").out.startswith("t4w")
    assert cli("similar", model, "t4w0 t4w3 t4w1", "--documents").out.startswith("t4-")
    assert cli("similar", model, "nothing", "--documents").code == 3
    path = write("t0w0 t0w1\n\nxyz\n")
    assert (
        "3 documents; 2 have no known word"
        in cli("infer", model, path, "--out", tmp_path / "v.parquet").out
    )
    rows = pq.read_table(tmp_path / "v.parquet")
    assert rows["document_id"].to_pylist() == [f"{path}:{line}" for line in (1, 2, 3)]
    assert (
        rows["vector"].to_pylist()
        == gramloom.infer(model, ["t0w0 t0w1", "", "xyz"])["vector"].to_pylist()
    )
    table = write("key,text\nmine,t0w0\n", "a.csv")
    assert cli("infer", model, table, "--id-field=key", "--out", tmp_path / "v.parquet").code == 2
    cli("infer", model, table, "--id-field=key", "--out", tmp_path / "v.parquet", "--overwrite")
    assert pq.read_table(tmp_path / "v.parquet")["document_id"].to_pylist() == ["mine"]
    cli("export", model, "--documents", "--format=word2vec", "--out", tmp_path / "docs.txt")
    assert Embeddings.load(tmp_path / "docs.txt").tokens[7] == f"{topic}-7"


def test_a_word_model_infers_a_frequency_weighted_mean(trained):
    rows = {row["token"]: row for row in open_model(trained).read(tables.EMBEDDINGS).to_pylist()}
    words = [rows[word] for word in ("t0w0", "t4w9", "t0w0")]
    weights = [1e-3 / (1e-3 + word["count"] / 60_000) for word in words]
    expected = np.average([word["vector"] for word in words], 0, weights)
    assert gramloom.infer(trained, ["t0w0 t4w9 x t0w0"])["vector"][0].as_py() == pytest.approx(
        expected, abs=1e-6
    )


def test_a_text_that_subsampling_would_erase_still_gets_a_vector(prepare, tmp_path):
    model = gramloom.train(
        prepare(zipf(3000), sample=1e-5, order=1), tmp_path / "m", model="pv-dbow", epochs=2
    )
    assert np.any(gramloom.infer(model, ["w0"])["vector"][0].as_py())


def test_held_out_lines_are_stable_skipped_by_training_and_reported(prepare, tmp_path):
    lines = zipf(40_000, 500).splitlines()
    lines[::50] = [f"{line} {f'own{n} ' * 3}" for n, line in enumerate(lines[::50])]

    def held_out(dataset):
        texts = documents(dataset)
        return {
            " ".join(texts[number])
            for number in dataset.read(tables.HELD_OUT)["document"].to_pylist()
        }

    dataset = prepare("\n".join(lines), order=1, min_count=3)
    held, next_night = (
        held_out(dataset),
        held_out(prepare("\n".join(lines[:8000:-1]), order=1, min_count=3, draws=0)),
    )
    assert 130 < len(held) < 270
    assert next_night == held & set(lines[8001:])
    assert not any("own" in line for line in held)  # Those words would be left with no example.
    epochs = gramloom.train(dataset, tmp_path / "m", model="pv-dm", epochs=2, dim=8).manifest.epochs
    assert epochs[1].held_out_loss == pytest.approx(epochs[1].loss, rel=0.05)
    assert np.linalg.norm(Embeddings.load(tmp_path / "m", documents=True).vectors, axis=1).min() > 0
    seen = sum(len(batch["center"]) for batch in gramloom.TripleDataset(dataset))
    assert seen == dataset.manifest.totals.tokens - 8 * len(held)


@pytest.mark.parametrize(
    "settings", [{"model": "pv-dm"}, {"loss": "softmax"}, {"model": "nnlm", "hidden": 8}], ids=str
)
def test_a_run_that_is_stopped_again_and_again_equals_an_unbroken_one(
    dataset, tmp_path, monkeypatch, settings
):
    settings = settings | {"threads": 1, "epochs": 2, "dim": 8}
    unbroken, save, stops = (
        gramloom.train(dataset, tmp_path / "a", **settings),
        checkpoint.Checkpoints.save,
        0,
    )

    def save_and_die(*given):
        save(*given)
        raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint.Checkpoints, "save", save_and_die)
    while not (tmp_path / "b/manifest.json").exists():
        try:
            resumed = gramloom.train(dataset, tmp_path / "b", checkpoint_every=0, **settings)
        except KeyboardInterrupt:
            stops += 1
    assert stops > 6
    assert checksums(resumed) == checksums(unbroken)
    assert [e.loss for e in resumed.manifest.epochs] == [e.loss for e in unbroken.manifest.epochs]


LONG_RUN = {"threads": 1, "epochs": 150, "dim": 16}


@pytest.fixture(scope="module")
def unbroken(dataset, tmp_path_factory):
    return gramloom.train(dataset, tmp_path_factory.mktemp("unbroken"), **LONG_RUN)


@pytest.mark.parametrize(
    "number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL], ids=lambda n: n.name
)
def test_a_signalled_run_resumes_bit_for_bit(dataset, unbroken, tmp_path, caplog, number):
    log, saved = tmp_path / "log", tmp_path / "b/_gramloom/scratch/checkpoint"
    command = [sys.executable, "-m", "gramloom", "train", dataset.location, "--out", tmp_path / "b"]
    command += [f"--{name}={value}" for name, value in LONG_RUN.items()]
    if number == signal.SIGKILL:
        command.append("--checkpoint-every=0.05")
    # A shell's background jobs inherit a SIGINT that is ignored.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with log.open("w") as errors, process(*command, stderr=errors, preexec_fn=heed) as run:
        wait_for(
            saved.exists if number == signal.SIGKILL else lambda: "epoch 3/" in log.read_text()
        )
        run.send_signal(number)
        assert run.wait(30) in (128 + number, -signal.SIGKILL)
    assert "Traceback" not in log.read_text()
    with caplog.at_level("INFO", "gramloom"):
        resumed = gramloom.train(dataset, tmp_path / "b", **LONG_RUN)
    assert "resuming in epoch" in caplog.text
    assert checksums(resumed) == checksums(unbroken)
    assert not saved.exists()


def test_a_damaged_checkpoint_is_not_used(tmp_path):
    store = checkpoint.Checkpoints(Location.of(tmp_path / "c"), 1)
    store.save(checkpoint.Position(seconds=5), [np.ones((3, 2), np.float32)])
    (tmp_path / "c").write_bytes((tmp_path / "c").read_bytes().replace(b"\x80\x3f", b"\x81\x3f", 1))
    assert store.restore([matrix := np.zeros((3, 2), np.float32)]).seconds == 0
    assert not matrix.any()


def test_every_triple_reaches_one_worker_of_one_rank(prepare):
    dataset = prepare(zipf(2000), order=1, draws=2, **TINY | {"sample": 0.01})
    stored = dataset.read(tables.TRIPLES).to_pylist()
    parts = [gramloom.TripleDataset(dataset, 100, rank=rank, world_size=2) for rank in (0, 1)]
    loaders = [DataLoader(part, None, num_workers=2, persistent_workers=True) for part in parts]
    for epoch in (0, 1):
        for part in parts:
            part.set_epoch(epoch)
        found = [
            (document, center, *([w for w in words if w >= 0] for words in lists))
            for loader in loaders
            for batch in loader
            for document, center, *lists in zip(
                *(column.tolist() for column in batch.values()), strict=True
            )
        ]
        assert sorted(found) == sorted(
            tuple(row.values())[:4] for row in stored if row["draw"] == epoch
        )
    flat = torch.cat(
        [torch.stack(batch, 1) for batch in gramloom.TripleDataset(dataset, flat=True)]
    )
    assert sorted(flat.tolist()) == sorted(
        [row["center"], word, label]
        for row in stored
        if row["draw"] == 0
        for label, name in ((1, "context"), (0, "negatives"))
        for word in row[name]
    )


def test_a_warm_start_follows_tokens_and_stays_aligned(prepare, tmp_path):
    first = gramloom.train(prepare(topics(40_000), order=1), tmp_path / "a", dim=16)
    text = topics(40_000, seed=1).replace("t0w0", "t0new").replace("t1w9", "t1w9 t1w9 t1w9")
    dataset, old = prepare(text, order=1), Embeddings.load(first)
    warm, cold = (
        gramloom.train(dataset, tmp_path / name, dim=16, seed=2, warm_start=start)
        for name, start in (("warm", first), ("cold", None))
    )
    assert warm.manifest.epochs[0].loss < cold.manifest.epochs[0].loss
    change = gramloom.drift(old, Embeddings.load(warm))
    assert change.mean_cosine > 0.9 > gramloom.drift(old, cold).mean_cosine
    assert change.new_words == ["t0new"]
    assert nearest_share_topics(Embeddings.load(warm))
    with pytest.raises(gramloom.SettingsError, match="has dim=16, not 100"):
        gramloom.train(dataset, tmp_path / "c", warm_start=first)
    with pytest.raises(gramloom.SettingsError, match="warm start changed"):
        gramloom.train(dataset, tmp_path / "warm", dim=16, seed=2, warm_start=cold)


def test_no_document_with_a_trained_word_is_left_without_a_vector(prepare, tmp_path):
    dataset = prepare(zipf(3000, length=(1, 4)) + "once", sample=1e-4, min_count=2, order=1)
    trained = gramloom.train(dataset, tmp_path / "m", model="pv-dbow", dim=8, epochs=2)
    vectors, words = Embeddings.load(trained, documents=True), Embeddings.load(trained)
    assert vectors.vectors.any(axis=1).tolist() == [
        any(w in words.rows for w in d) for d in documents(dataset)
    ]
    with pytest.raises(gramloom.InputError, match="has no trained word"):
        vectors.similar(vectors.tokens[-1])


def test_a_checkpoint_outlives_a_refused_or_a_different_command(
    cli, dataset, tmp_path, monkeypatch
):
    command, save = (
        ("train", dataset.location, "--out", tmp_path / "m", "--checkpoint-every=0"),
        checkpoint.Checkpoints.save,
    )
    with monkeypatch.context() as patch:
        patch.setattr(
            checkpoint.Checkpoints,
            "save",
            lambda *given: (save(*given), signal.default_int_handler(2, None)),
        )
        assert cli(*command).code == 130
    monkeypatch.setattr("gramloom.trainer.devices.count_gpus", lambda: 0)
    assert cli(*command, "--device=cuda").code == 2
    assert "holds the checkpoint" in cli(*command, "--epochs=1").err
    assert cli(*command, "--epochs=1", "--overwrite").code == 0
