"""What is learnt must not depend on how many threads learn it."""

import pytest

import gramloom
from gramloom.schemas import tables
from gramloom.schemas.settings import TrainSettings
from gramloom.trainer.corpus import TrainingCorpus
from gramloom.trainer.cpu import copies
from gramloom.trainer.objective import Objective
from tests.corpora import zipf

LOSSES = ["negative", "hierarchical"]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("threads")
    (folder / "text.txt").write_text(zipf(30_000, 2000))
    return gramloom.prepare(folder / "text.txt", folder / "dataset", order=1, draws=0, min_count=1)


def spare_rows(dataset, **given):
    corpus, settings = TrainingCorpus(dataset), TrainSettings(**({"epochs": 5} | given))
    return copies.spare_rows(corpus, Objective.of(settings, corpus.counts), settings)


def train(dataset, folder, threads, **settings):
    return gramloom.train(dataset, folder / str(threads), dim=8, threads=threads, **settings)


@pytest.mark.parametrize("loss", LOSSES)
def test_sixty_four_threads_learn_a_small_corpus_as_one_does(dataset, tmp_path, loss):
    one, many = (train(dataset, tmp_path, n, loss=loss, model="cbow", epochs=1) for n in (1, 64))
    assert many.manifest.epochs[0].loss == pytest.approx(one.manifest.epochs[0].loss, rel=0.005)


@pytest.mark.parametrize("loss", LOSSES)
def test_threads_with_copies_of_the_hot_rows_learn_as_one_does(
    dataset, tmp_path, monkeypatch, loss
):
    monkeypatch.setattr(copies, "_AMPLE_TRIPLES", 0)
    monkeypatch.setattr(copies, "_AMPLE_UPDATES", 0)
    assert spare_rows(dataset, threads=3, loss=loss) >= 30
    one, three = (train(dataset, tmp_path, n, loss=loss) for n in (1, 3))
    losses = [model.manifest.epochs[-1].held_out_loss for model in (one, three)]
    assert losses[1] == pytest.approx(losses[0], rel=0.005)
    assert three.matrix(tables.weights("outputs"))[3:10].any(axis=1).all()


def test_more_threads_copy_fewer_rows(dataset, monkeypatch):
    monkeypatch.setattr(copies, "_TOKENS_PER_HOT_ROW", 1)
    rows = [spare_rows(dataset, threads=n, epochs=400) // n for n in (1, 2, 8, 64)]
    assert rows[0] == rows[3] == 0
    assert rows[1] > rows[2] > 0
