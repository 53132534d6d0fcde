import math
import shutil

import numpy as np
import pytest

import gramloom
from gramloom import Embeddings, InputError
from gramloom.schemas import tables
from gramloom.schemas.settings import TrainSettings
from gramloom.trainer.corpus import Block
from gramloom.trainer.epochs import epochs_for
from gramloom.trainer.schedule import epoch_schedule
from tests.corpora import checksums, nearest_share_topics, topics, zipf


def test_fifty_words_stay_stable_and_find_their_topics(prepare, tmp_path):
    dataset = prepare(topics(1_000_000), order=1, draws=0)
    for model in ("skipgram", "cbow"):
        trained = gramloom.train(dataset, tmp_path / model, model=model, threads=4, epochs=5)
        vectors = Embeddings.load(trained)
        assert np.linalg.norm(vectors.vectors, axis=1).max() < 20, model
        assert nearest_share_topics(vectors), model


def test_one_thread_repeats_bit_for_bit_from_stored_or_drawn_triples(prepare, tmp_path):
    text, settings = zipf(3000), {"epochs": 3, "threads": 1}
    models = [
        gramloom.train(prepare(text, draws=n, sample=0.01, order=1), tmp_path / str(n), **settings)
        for n in (0, 2, 3)
    ]
    assert checksums(models[0]) == checksums(models[1]) == checksums(models[2])
    assert [epoch.stored for epoch in models[1].manifest.epochs] == [True, True, False]
    other = gramloom.train(tmp_path / "dataset-0", tmp_path / "other", seed=2, **settings)
    assert checksums(other) != checksums(models[0])


def test_stored_epochs_need_no_sequences_and_no_ngrams(trained, tmp_path):
    copy = shutil.copytree(trained / "dataset", tmp_path / "copy")
    shutil.rmtree(copy / "sequences"), shutil.rmtree(copy / "ngrams")
    assert gramloom.train(copy, tmp_path / "m", epochs=1).manifest.epochs[0].triples == 60_000
    with pytest.raises(InputError, match=r"sequences/0000000\.parquet is missing"):
        gramloom.train(copy, tmp_path / "m2", epochs=2)


@pytest.mark.parametrize("model", ["skipgram", "cbow"])
def test_the_loss_is_the_mean_over_predictions(prepare, tmp_path, model):
    """Output vectors start at zero, so with no learning each of 1 + 5 scores costs log 2."""
    dataset = prepare(zipf(500), order=1)
    still = gramloom.train(dataset, tmp_path / "still", model=model, learning_rate=1e-12, epochs=1)
    assert still.manifest.epochs[0].loss == pytest.approx(6 * math.log(2), rel=1e-5)
    epochs = gramloom.train(dataset, tmp_path / "m", model=model).manifest.epochs
    assert epochs[-1].loss < epochs[0].loss < 6 * math.log(2)


def test_blocks_are_shuffled_across_shards_and_the_rate_falls_linearly():
    blocks = [Block(shard, group) for shard in range(10) for group in range(10)]
    first, second = (
        epoch_schedule(blocks, epoch, TrainSettings(epochs=2, learning_rate=1)) for epoch in (0, 1)
    )
    assert sorted(scheduled.block for scheduled in first) == blocks
    assert len({scheduled.block.shard for scheduled in first[:10]}) > 4
    assert [scheduled.block for scheduled in first] != [scheduled.block for scheduled in second]
    rates = [scheduled.rates[0] for scheduled in first + second] + [second[-1].rates[1]]
    assert rates == pytest.approx(np.linspace(1, 1e-4, 201))


@pytest.mark.parametrize("model", ["skipgram", "cbow"])
@pytest.mark.parametrize("lines", [3, 3000])
def test_a_wild_learning_rate_stops_the_run(cli, prepare, tmp_path, model, lines):
    dataset, out = prepare(zipf(lines), order=1).location, tmp_path / "m"
    result = cli("train", dataset, "--out", out, "--learning-rate=1e4", "--model", model)
    assert result.code == 2
    assert "diverged" in result.err
    assert "--learning-rate" in result.err
    assert not out.exists()


def test_only_trained_words_get_vectors_under_their_dataset_ids(prepare, tmp_path):
    dataset = prepare(zipf(200), min_count=4, order=1)
    rows = gramloom.train(dataset, tmp_path / "m", dim=3).read(tables.EMBEDDINGS)
    words = dataset.read(tables.VOCABULARY, ["id", "token", "count"]).to_pylist()[3:]
    assert rows.drop_columns("vector").to_pylist() == [row for row in words if row["count"] >= 4]
    assert {len(vector) for vector in rows["vector"]} == {3}


def test_a_dataset_without_pairs_is_refused(prepare, tmp_path):
    with pytest.raises(InputError, match="nothing to learn"):
        gramloom.train(prepare("a\nb\n", draws=0), tmp_path / "m")


def test_stored_and_drawn_triples_agree_where_negatives_are_shared(prepare, tmp_path):
    text = zipf(9000, 30_000)
    stored, drawn = (
        gramloom.train(prepare(text, draws=n, order=1), tmp_path / str(n), epochs=1, threads=1)
        for n in (1, 0)
    )
    assert stored.manifest.totals.trained_words > 10_000
    assert checksums(stored) == checksums(drawn)


def test_auto_gives_a_small_corpus_more_epochs_and_says_so(prepare, tmp_path, caplog):
    dataset, settings = prepare(topics(300), order=1), {"dim": 4, "threads": 1}
    with caplog.at_level("INFO", "gramloom"):
        model = gramloom.train(dataset, tmp_path / "auto", **settings)
    chosen = len(model.manifest.epochs)
    assert chosen > 15
    assert f"{chosen} epochs, chosen for {dataset.manifest.totals.tokens} tokens" in caplog.text
    fixed = gramloom.train(dataset, tmp_path / "fixed", epochs=chosen, **settings)
    assert checksums(model) == checksums(fixed)
    warm = gramloom.train(dataset, tmp_path / "warm", warm_start=model, **settings)
    assert len(warm.manifest.epochs) == 5
    documents = gramloom.train(
        dataset, tmp_path / "pv", warm_start=model, model="pv-dm", **settings
    )
    assert len(documents.manifest.epochs) == chosen
    spelt = gramloom.train(dataset, tmp_path / "spelt", subwords="3", **settings)
    assert len(spelt.manifest.epochs) == 10


def test_a_large_corpus_stays_at_five_epochs():
    epochs = [epochs_for(10**power) for power in range(13)]
    assert epochs == sorted(epochs, reverse=True)
    assert epochs[8:] == [5] * 5
