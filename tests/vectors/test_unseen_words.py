"""Vectors composed from character n-grams. The oracle is gensim, reading our fastText export."""

import json
import subprocess
import sys

import numpy as np
import pytest
from gensim.models.fasttext import ft_ngram_hashes, load_facebook_vectors
from scipy.stats import spearmanr

import gramloom
from gramloom import Embeddings
from gramloom.schemas import tables
from tests.corpora import TINY, topics

UNSEEN = ["t1w1x", "kündigungen", "北京市", "xt3w"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("subwords")
    (folder / "text.txt").write_text(topics(5000) + "Kündigung 北京 straße\n" * 20)
    settings = {"model": "cbow", "dim": 4, "epochs": 2, "subwords": "2-4", "order": 1, "threads": 1}
    return gramloom.run(folder / "text.txt", folder / "run", **(TINY | settings)).model


@pytest.fixture(scope="module")
def peer(model, tmp_path_factory):
    file = tmp_path_factory.mktemp("export") / "model.bin"
    gramloom.export(model, file, format="fasttext")
    return load_facebook_vectors(file)


def test_an_unseen_word_is_the_mean_of_its_ngrams_rows(model):
    rows = dict(zip(*model.read(tables.SUBWORDS).to_pydict().values(), strict=True))
    inputs = model.matrix(tables.weights("inputs")) @ model.matrix(tables.weights("whitening"))
    vectors = Embeddings.load(model)
    for word in UNSEEN:
        buckets = ft_ngram_hashes(word, 2, 4, 2_000_000)
        expected = sum(inputs[rows[bucket]] for bucket in buckets if bucket in rows) / len(buckets)
        assert vectors[word] == pytest.approx(expected, abs=1e-6)
        assert word not in vectors
    assert np.array_equal(vectors["KÜNDIGUNGEN"], vectors["kündigungen"])
    with pytest.raises(KeyError, match="no vector for 'qqq'"):
        vectors["qqq"]  # None of its n-grams was trained.


def test_gensim_reads_the_same_vectors_from_our_export(model, peer):
    vectors = Embeddings.load(model)
    assert peer.index_to_key == vectors.tokens
    for word in vectors.tokens + UNSEEN:
        assert peer[word] == pytest.approx(vectors[word], abs=1e-5)


def test_similar_and_analogy_say_what_was_composed(cli, model, peer, caplog):
    found = json.loads(cli("similar", model.location, "t1w1x", "t1w1", "--json", "--top=3").out)
    expected = peer.most_similar("t1w1x", topn=3)
    assert [each["similarity"] for each in found["t1w1x"]] == pytest.approx(
        [cosine for _, cosine in expected], abs=1e-5
    )
    assert [found[word][0].get("composed") for word in found] == [True, None]
    assert caplog.text.count("composed from its character n-grams") == 1

    answer = Embeddings.load(model).analogy("t0w0", "t0w1", "t1w1x")
    best = peer.most_similar(["t0w1", "t1w1x"], ["t0w0"])[0]
    assert (answer.composed, answer[0].similarity) == (True, pytest.approx(best[1], abs=1e-5))


def test_evaluate_uses_and_counts_composed_vectors(cli, model, peer, write):
    pairs = [("t1w1x", "t1w2"), ("t0w0", "t4w1"), ("xt3w", "t2w0"), ("t2w1", "t2w2")]
    ratings, cosines = [3, 1, 2, 5, 4], [peer.similarity(*pair) for pair in pairs]
    lines = zip([*pairs, ("qqq", "t0w0")], ratings, strict=True)
    file = write("".join(f"{a} {b} {rating}\n" for (a, b), rating in lines))
    some, every = (gramloom.evaluate(model, file, all_items=each) for each in (False, True))
    assert some.score == pytest.approx(spearmanr(cosines, ratings[:4]).statistic)
    assert every.score == pytest.approx(spearmanr([*cosines, 0], ratings).statistic)
    assert "4 of 5 pairs, 2 with composed vectors" in cli("evaluate", model.location, file).out


def test_all_items_asks_analogies_of_unseen_words(model, write):
    vectors = Embeddings.load(model)
    asked = [("t0w0", "t0w1", "t1w1"), ("t0w0", "t0w1", "t1w1x")]
    lines = [" ".join([*words, vectors.analogy(*words)[0].token]) for words in asked]
    file = write("\n".join([*lines, "t0w0 t0w1 qqq t0w2", "t0w0 t0w1 t1w1 t1w1x"]))
    some, every = (gramloom.evaluate(vectors, file, all_items=each) for each in (False, True))
    assert (some.score, some.used, some.composed) == (1, 1, 0)
    assert (every.score, every.used, every.composed, every.sections) == (0.5, 2, 1, {"all": 0.5})


def test_infer_composes_unseen_words(model, peer):
    rows = gramloom.infer(model, ["t1w1x qqq", "t0w0 xt3w xt3w", "qqq", "t0w0"]).to_pydict()
    assert (rows["known_tokens"], rows["composed_tokens"]) == ([0, 1, 0, 1], [1, 2, 0, 0])
    counts = [peer.get_vecattr(word, "count") for word in peer.index_to_key]
    weight = 1e-3 / (1e-3 + peer.get_vecattr("t0w0", "count") / sum(counts))
    mixed = (weight * peer["t0w0"] + 2 * peer["xt3w"]) / (weight + 2)
    for found, expected in zip(
        rows["vector"], [peer["t1w1x"], mixed, None, peer["t0w0"]], strict=True
    ):
        assert found == pytest.approx(expected, abs=1e-5)


def test_a_known_word_needs_neither_the_ngrams_nor_numba(model):
    code = "import gramloom, sys; gramloom.similar(sys.argv[1], ['T0W0']); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, model], text=True).split()
    assert not {"numba", "gramloom.text.subword_vectors"} & set(modules)
