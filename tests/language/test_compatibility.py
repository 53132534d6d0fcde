"""Models and tokenizers whose tokens do not go together."""

import pyarrow as pa
import pytest

import gramloom
from gramloom import InputError, NgramModel, SettingsError
from gramloom.language.sources import find_ngrams
from gramloom.schemas.settings.language import LanguageSettings
from gramloom.schemas.tokenizer import TokenizerSpec
from gramloom.text.tokenizer import Tokenizer
from tests.corpora import TINY
from tests.language.models import arpa_text, random_entries
from tests.text.tokenizer_files import sentencepiece_model

TEXT = "New York is far. The blue sky is near.\n" * 20
WORDS = ["the", "blue", "sky", "is", "near"]


@pytest.fixture
def arpa(write):
    return lambda words: write(arpa_text(random_entries(2, words=words)), "model.arpa")


def test_a_tokenizer_that_cannot_give_a_files_words_is_refused(arpa, write):
    for tokenizer in ["characters", write(sentencepiece_model(), "spm.model")]:
        with pytest.raises(SettingsError, match="never come out of the tokenizer"):
            NgramModel.load(arpa(WORDS), tokenizer=tokenizer)
        own = sorted(set(Tokenizer.named(tokenizer).tokenize("bada kilo")))
        model = NgramModel.load(arpa(own), tokenizer=tokenizer)
        assert model.score_batch(["bada kilo"]).totals.unknown == 0


def test_characters_that_sentencepiece_lacks_are_its_pieces_too(arpa, write, caplog):
    tokenizer, text = write(sentencepiece_model(), "spm.model"), "北京 ž 42 Q ba"
    own = sorted(set(Tokenizer.named(tokenizer).tokenize(text)))
    assert NgramModel.load(arpa(own), tokenizer=tokenizer).score_batch([text]).totals.unknown == 0
    assert "never come out" not in caplog.text


def test_a_file_in_capitals_does_not_mix_with_a_dataset_in_lower_case(arpa, trained, caplog):
    with pytest.raises(SettingsError, match=r"100% of the likeliest words .* such as '[A-Z]+'"):
        gramloom.language_model(trained, mix=arpa([word.upper() for word in WORDS]))
    gramloom.language_model(trained, mix=arpa(WORDS))
    assert "never come out" not in caplog.text
    gramloom.language_model(trained, mix=arpa([*WORDS, "The"]))
    assert "such as 'The', never come out" in caplog.text


def test_the_order_of_datasets_does_not_change_how_a_mix_cuts_text(write, tmp_path):
    lines, sentences, terms = (
        gramloom.prepare(write(TEXT), tmp_path / str(number), draws=0, **TINY | settings)
        for number, settings in enumerate(
            [{}, {"split_sentences": True}, {"user_dict": write("New York", "terms.txt")}]
        )
    )
    forwards = gramloom.language_model(lines, mix=sentences)
    backwards = gramloom.language_model(sentences, mix=lines)
    assert forwards.score(TEXT) == pytest.approx(backwards.score(TEXT))
    with pytest.raises(InputError, match=r"differ in `?user_dict"):
        gramloom.language_model(lines, mix=terms)


def test_phrases_are_part_of_a_files_fingerprint(arpa):
    source, spec = find_ngrams(arpa(WORDS)), TokenizerSpec(name="auto")
    tables = [pa.table({"left": [left], "right": ["sky"]}) for left in ("blue", "the")]
    models = [NgramModel(source, Tokenizer(spec, [table]), LanguageSettings()) for table in tables]
    assert models[0].fingerprint() != models[1].fingerprint()
