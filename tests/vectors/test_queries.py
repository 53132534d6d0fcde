"""Queries that are not spelt as one stored token."""

import json

import numpy as np
import pytest

import gramloom
from gramloom import Embeddings, InputError
from gramloom.schemas.tokenizer import TokenizerSpec
from gramloom.text.tokenizer import Tokenizer

WORDS = ["tasse", "straße", "经济", "发展", "增长", "blue", "whale", "οδός"]
VECTORS = np.random.default_rng(0).normal(size=(len(WORDS), 4))


@pytest.fixture
def vectors():
    return Embeddings(WORDS, VECTORS, Tokenizer(TokenizerSpec(name="auto")))


def test_case_and_sharp_s_are_no_obstacle(vectors):
    assert vectors.similar("Strasse") == vectors.similar("straße")
    assert vectors.index("ΟΔΌΣ") == WORDS.index("οδός")


def test_a_model_that_keeps_case_prefers_the_written_one():
    tokenizer = Tokenizer(TokenizerSpec(name="auto", keep_case=True))
    vectors = Embeddings(["die", "Die", "Kündigung"], VECTORS[:3], tokenizer)
    assert [vectors.index(word) for word in ("Die", "DIE", "kündigung")] == [1, 0, 2]


def test_ready_made_tokens_keep_their_case_but_it_is_offered_first():
    with pytest.raises(KeyError, match="did you mean 'straße', 'tasse'"):
        Embeddings(WORDS, VECTORS).similar("Strasse")


@pytest.mark.parametrize(
    ("query", "tokens"),
    [("经济发展", ["经济", "发展"]), ("Blue Whale", ["blue", "whale"]), ("whale!", ["whale"])],
)
def test_a_text_is_answered_from_its_tokens(vectors, caplog, query, tokens):
    found = vectors.similar(query, top=3)
    expected = vectors.to_gensim().most_similar(tokens, topn=3)
    assert dict(found) == pytest.approx(dict(expected), abs=1e-6)
    assert found.composed
    assert f"composed from its tokens {tokens}" in caplog.text
    with pytest.raises(KeyError):
        vectors[query]


def test_a_token_with_no_vector_is_named(vectors):
    with pytest.raises(KeyError, match="no vector for 'whalee'; did you mean 'whale'"):
        vectors.similar("blue whalee")


def test_document_ids_are_never_composed():
    with pytest.raises(KeyError):
        Embeddings(WORDS, VECTORS, documents=True).similar("blue whale")


def test_one_unknown_word_does_not_abort_the_others(cli, trained, caplog):
    result = cli("similar", trained, "t0w0", "t1w11", "t2w0", "\udcff", "--json")
    assert [len(found) for found in json.loads(result.out).values()] == [10, 0, 10, 0]
    assert (result.code, "2 of the 4 queries had no answer" in result.err) == (3, True)
    assert "no vector for 't1w11'; did you mean 't1w1'" in caplog.text
    known, unknown = gramloom.similar(trained, ["t0w0", "absent"])
    assert (len(known), known.error, unknown, "'absent'" in unknown.error) == (10, None, [], True)
    with pytest.raises(InputError, match="'absent'"):
        gramloom.similar(trained, ["absent"])


def test_to_gensim_is_a_copy_that_gensim_can_save(vectors, tmp_path):
    keyed = vectors.to_gensim()
    keyed.save_word2vec_format(str(tmp_path / "v.txt"))
    keyed.vectors[:] = 0
    saved = Embeddings.load(tmp_path / "v.txt")
    assert saved.tokens == WORDS
    assert np.array_equal(saved, vectors)
