"""A tokenizer file, from `prepare` to the queries of a dataset, its model and its ARPA export."""

import json
import shutil

import kenlm
import pytest

import gramloom
from gramloom.schemas.manifest import dataset_recipe
from gramloom.schemas.settings import PrepareSettings
from gramloom.text.tokenizer import Tokenizer
from tests.corpora import TINY
from tests.oracles.arpa import read_arpa
from tests.text.tokenizer_files import prose, sentencepiece_model, tokenizer_json

AWKWARD = "<s> ta\n\nlo\t</s> <U+000A>"


def test_a_tokenizer_file_is_stored_and_its_pieces_survive_arpa(cli, write, tmp_path):
    texts = [*prose(40), *[AWKWARD] * 60]
    corpus = write("".join(json.dumps({"text": text}) + "\n" for text in texts), "in.jsonl")
    file, out, arpa = write(tokenizer_json(), "a.json"), tmp_path / "run", tmp_path / "lm.arpa"
    settings = {"order": 4, "dim": 4, "epochs": 1, "threads": 1, **TINY}
    gramloom.run(corpus, out, tokenizer=file, **settings)
    moved = shutil.move(file, tmp_path / "b.json")
    gramloom.run(corpus, out, tokenizer=moved, **settings)  # Up to date: the content counts.
    moved.write_bytes(tokenizer_json(normalizer={"type": "Lowercase"}))
    with pytest.raises(gramloom.SettingsError, match="its tokenizer changed"):
        gramloom.run(corpus, out, tokenizer=moved, **settings)
    moved.unlink()

    model = gramloom.NgramModel.load(out)
    tokens = gramloom.Embeddings.load(out).tokenizer.tokenize(AWKWARD)
    assert tokens[:3] == ["<U+003C>s>", "<U+0020>ta", "<U+000A><U+000A>"]
    printed = cli("generate", out, "<s>", "--temperature=0").out
    assert printed == AWKWARD.replace("\n", "\\n").replace("\t", "\\t") + "\n"  # On one line.
    assert len(cli("info", out, "--json").out) < 8000

    gramloom.export(out, arpa, format="arpa")
    assert tuple(tokens[:4]) in read_arpa(arpa)
    expected = kenlm.Model(str(arpa)).score(" ".join(tokens))
    assert model.score(AWKWARD) == pytest.approx(expected, abs=1e-4)
    again = gramloom.NgramModel.load(arpa, tokenizer=write(tokenizer_json(), "c.json"))
    assert again.score(AWKWARD) == pytest.approx(expected, abs=1e-4)


def test_unfinished_work_is_not_shared_between_files(write):
    files = write(tokenizer_json(), "a.json"), write(sentencepiece_model(), "b.model")
    first, second = (
        dataset_recipe(PrepareSettings(tokenizer=file), [], Tokenizer.named(file).spec)
        for file in files
    )
    assert first.digest() != second.digest()


def test_phrases_are_for_words():
    with pytest.raises(gramloom.SettingsError, match="joins words"):
        PrepareSettings.parse({"tokenizer": "characters", "phrases": 1})
