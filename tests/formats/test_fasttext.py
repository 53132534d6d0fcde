"""fastText's `.bin`, both ways, against gensim's reader and writer."""

import gzip
import mmap

import numpy as np
import pytest
from gensim.models import FastText
from gensim.models.fasttext import load_facebook_vectors, save_facebook_model

import gramloom
from gramloom import Embeddings, InputError, SettingsError
from gramloom.formats.fasttext import read_fasttext
from gramloom.text.subword_vectors import trained_inputs

KNOWN = ["t0w0", "t1w1", "T2W2", "kündigung", "北京大学", "a"]
UNSEEN = ["t0w0x", "kündigungen", "北京大", "👍🏽"]


def written_by_gensim(file, **settings):
    peer = FastText([KNOWN] * 5, vector_size=8, min_count=1, workers=1, **settings)
    peer.wv.vectors_ngrams[:] = np.random.default_rng(0).normal(size=peer.wv.vectors_ngrams.shape)
    peer.wv.adjust_vectors()
    save_facebook_model(peer, str(file))
    return peer.wv


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    file = tmp_path_factory.mktemp("fasttext") / "model.bin"
    return file, written_by_gensim(file, bucket=500, min_n=2, max_n=4)


@pytest.mark.parametrize("compressed", [False, True])
def test_we_read_gensims(theirs, write, compressed):
    file, peer = theirs
    ours = Embeddings.load(write(gzip.compress(file.read_bytes()), "m.gz") if compressed else file)
    assert ours.tokens == peer.index_to_key
    for word in KNOWN + UNSEEN:
        assert ours[word] == pytest.approx(peer[word], abs=1e-5)


def test_the_ngrams_stay_mapped(theirs):
    matrix = Embeddings.load(theirs[0])._subwords.matrix
    assert isinstance(matrix.base.base.obj, mmap.mmap)


def test_the_end_of_a_sentence_has_no_ngrams(theirs, write):
    words, vectors, ngrams = read_fasttext(write(theirs[0].read_bytes().replace(b"t1w1", b"</s>")))
    assert np.array_equal(vectors[words.index(b"</s>")], ngrams.matrix[words.index(b"</s>")])


def test_a_model_without_ngrams(tmp_path):
    peer = written_by_gensim(tmp_path / "m.bin", max_n=0)
    ours = Embeddings.load(tmp_path / "m.bin")
    assert np.array_equal(ours, peer.vectors)
    with pytest.raises(KeyError):
        ours["t0w0x"]


@pytest.mark.parametrize("size", [10, 100, 1000, -1])
def test_a_cut_model(theirs, write, size):
    with pytest.raises(InputError, match="not a sound fastText model: it is cut short"):
        Embeddings.load(write(theirs[0].read_bytes()[:size]))


def test_a_quantized_model_is_named(theirs, write):
    data = bytearray(theirs[0].read_bytes())
    data[92 + sum(len(word.encode()) + 10 for word in KNOWN)] = 1
    with pytest.raises(InputError, match="quantized"):
        Embeddings.load(write(bytes(data)))


@pytest.mark.parametrize("loss", ["negative", "hierarchical"])
def test_we_export_a_model_without_subwords(trained, tmp_path, loss):
    model = gramloom.train(trained, tmp_path / "m", model="cbow", loss=loss, dim=4, epochs=1)
    gramloom.export(model, tmp_path / "m.bin", format="fasttext")
    assert np.array_equal(load_facebook_vectors(tmp_path / "m.bin").vectors, Embeddings.load(model))
    with pytest.raises(SettingsError, match="holds words"):
        gramloom.export(model, tmp_path / "d.bin", format="fasttext", documents=True)


@pytest.mark.parametrize("subwords", [None, "2-4"])
def test_a_warm_start_from_a_file(theirs, trained, tmp_path, subwords):
    """At a rate of nearly zero, each word stays where it starts. `t2w2` is `T2W2` in the file."""
    file, peer = theirs
    settings = {"dim": 8, "epochs": 1, "learning_rate": 1e-9, "subwords": subwords}
    model = gramloom.train(trained, tmp_path / "m", warm_start=file, **settings)
    after = Embeddings(Embeddings.load(model).tokens, trained_inputs(model))
    for word in KNOWN[:3]:
        assert after[word.lower()] == pytest.approx(0.8 * peer[word], abs=1e-3)


def test_a_warm_starts_file_is_known_by_its_content(trained, tmp_path, write):
    def train(content, name, dim=2):
        start = write(content, name)
        return gramloom.train(trained, tmp_path / "m", warm_start=start, dim=dim, epochs=1).manifest

    with pytest.raises(SettingsError, match=r"dim.2, not 3"):
        train("t0w0 1 0\n", "glove.txt", dim=3)
    with pytest.raises(InputError, match="shares no word"):
        train("</s> 1 0\n", "glove.txt")
    assert train("t0w0 1 0\n", "glove.txt") == train("t0w0 1 0\n", "moved.txt")
    with pytest.raises(SettingsError, match="overwrite"):
        train("t0w0 0 1\n", "glove.txt")
