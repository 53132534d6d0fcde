"""What gets a rank, and the exact choice among the ranked. Neither needs Beam."""

import math
import random

import kenlm
import numpy as np
import pyarrow as pa
import pytest

import gramloom
from gramloom.arrays import offsets_of
from gramloom.pipelines.filtering import judge as judging
from gramloom.pipelines.filtering.choosing import share_of
from gramloom.pipelines.filtering.judge import Judge
from gramloom.pipelines.filtering.loops import repeated_tokens
from gramloom.pipelines.filtering.models import open_models
from gramloom.pipelines.filtering.ranking import at_positions, find_cutoff
from gramloom.schemas.filtering import Reason
from gramloom.schemas.settings.filtering import ScoreSettings
from gramloom.text.hashing import hash_strings
from tests.filtering.texts import dirty, sentences
from tests.language.models import arpa_text, random_entries

FOX = "the quick brown fox jumps over the lazy dog and runs far away into the dark forest"
LINE = sentences(1)[0]


def judge(model, texts, **settings):
    chosen = ScoreSettings.parse(settings)
    return Judge(open_models(model, chosen), chosen).judge(pa.array(texts))


def repeated(texts):
    words = [text.split() for text in texts]
    hashes = hash_strings(pa.array([word for text in words for word in text], pa.string()))
    sizes = pa.array([len(text.encode()) for text in texts], pa.int32()).to_numpy()
    return repeated_tokens(hashes, offsets_of(list(map(len, words))), sizes).tolist()


def test_copies_of_earlier_passages_are_counted():
    expected = {
        "": 0,
        "ha ha": 1,
        "the the the": 2,
        "of the of the of the": 4,
        "to be or not to be": 0,
        "the cat sat on the mat and the dog sat on the rug": 0,
        FOX: 0,
        f"{FOX} {FOX} {FOX}": 34,
        f"{FOX} {' '.join(map(str, range(99)))} {FOX}": 17,
        "click here to win 1 click here to win 2 click here to win 3": 8,
        f"{FOX} buy now buy now buy now": 4,
        " ".join(FOX.replace(" ", "_")): 0,  # As characters.
        " ".join(FOX.replace(" ", "_") * 2): len(FOX),
    }
    assert dict(zip(expected, repeated(list(expected)), strict=True)) == expected


def test_a_texts_result_does_not_depend_on_its_batch(lm):
    draw = random.Random(0)
    texts = [record["text"] for record in dirty(20)]
    texts += [" ".join(draw.choices("abcdefg", k=draw.randrange(60))) for _ in range(40)]
    assert repeated(texts) == [repeated([text])[0] for text in texts]
    forwards, backwards = judge(lm, texts), judge(lm, texts[::-1])
    assert np.array_equal(forwards.perplexity, backwards.perplexity[::-1], equal_nan=True)


@pytest.mark.parametrize(
    ("text", "reason", "way_out"),
    [
        ("", Reason.EMPTY, None),
        (" ?! ", Reason.EMPTY, None),
        ("w1", Reason.TOO_SHORT, {"min_words": 1}),
        (f"{LINE} {LINE}", Reason.LOOPING, {"max_repetition": 0.5}),
        ("zzz zzz zzz zzz", Reason.LOOPING, None),
        ("w1 lorem ipsum dolor", Reason.UNKNOWN_WORDS, {"max_unknown": 0.75}),
    ],
)
def test_junk_has_no_perplexity(lm, text, reason, way_out):
    found = judge(lm, [LINE, text])
    assert found.reason.tolist() == [Reason.NONE, reason]
    assert found.fields()["perplexity"].is_null().to_pylist() == [False, True]
    if way_out:
        expected = gramloom.language_model(lm).perplexity([text])
        assert judge(lm, [text], **way_out).perplexity[0] == pytest.approx(expected)


def test_additive_smoothing_calls_nothing_scrambled(lm):
    """It gives 1/V after an unseen context, which is more than a rare word has with no context."""
    chosen = ScoreSettings.parse({"smoothing": "laplace"})
    texts = pa.array([record["text"] for record in dirty(10) if record["kind"] == "shuffled"])
    found = Judge(open_models(lm, chosen), chosen, min_order_gain=1.6).judge(texts)
    assert np.array_equal(found.rank, found.perplexity, equal_nan=True)


def test_a_probability_of_0_is_no_score(lm):
    assert judge(lm, ["w1 w200 w3"], smoothing="mle").reason.tolist() == [Reason.ZERO_PROBABILITY]


def test_a_giant_text_scores_in_pieces_as_it_does_whole(lm, general, monkeypatch):
    texts = [LINE, " ".join([*sentences(40), " " * 900, "new"]), LINE]
    settings = {"against": general, "max_repetition": 1}
    whole = judge(lm, texts, **settings)
    monkeypatch.setattr(judging, "_SLICE_BYTES", 300)
    for expected, found in zip(whole, judge(lm, texts, **settings), strict=True):
        assert found == pytest.approx(expected)
    assert whole.unknown.tolist() == [0, 1, 0]


def test_the_difference_is_moore_and_lewis(lm, general):
    texts = sentences(3) + sentences(3, domain=1)
    first, second = gramloom.language_model(lm), gramloom.language_model(general)
    expected = [math.log2(first.perplexity([t]) / second.perplexity([t])) for t in texts]
    assert judge(lm, texts, against=general).difference == pytest.approx(expected, rel=1e-5)


def test_words_that_the_first_model_lacks_never_speak_for_it(lm, write):
    """The general model has far more words, so each unknown one is far less likely there."""
    entries = {(f"w{word}",): (-2.5, 0) for word in range(300)}
    entries |= {("<s>",): (-99, 0), ("</s>",): (-1, 0), ("<unk>",): (-12, 0)}
    words = LINE.split()
    garbled = [f"zq{n}" if n % 3 == 0 else word for n, word in enumerate(words)]
    found = judge(lm, [LINE, " ".join(garbled)], against=write(arpa_text(entries), "general.arpa"))
    assert found.reason.tolist() == [Reason.NONE] * 2
    assert found.difference[0] < found.difference[1]


def test_an_arpa_file_of_other_units_is_no_general_model(lm, write):
    pieces = write(arpa_text(random_entries(2, words=["▁w", "▁w1", "1"])), "pieces.arpa")
    for first, second in [(lm, pieces), (pieces, lm)]:
        with pytest.raises(gramloom.SettingsError, match="never come out of the tokenizer"):
            judge(first, [LINE], against=second)


def test_arpa_files_score_as_kenlm_scores_them_and_take_a_datasets_tokenizer(
    lm, general, tmp_path, monkeypatch
):
    monkeypatch.setenv("GRAMLOOM_CACHE", str(tmp_path))
    first, second = tmp_path / "first.arpa", tmp_path / "second.arpa"
    gramloom.export(lm, first, format="arpa")
    gramloom.export(general, second, format="arpa")
    texts, peer = [LINE, f"{LINE} W1,"], kenlm.Model(str(first))
    expected = [peer.perplexity(text) for text in texts]
    assert judge(first, texts).perplexity == pytest.approx(expected, rel=1e-4)
    expected = pytest.approx(judge(lm, texts, against=general).difference, abs=1e-4)
    assert judge(lm, texts, against=second).difference == expected
    assert judge(first, texts, against=general).difference == expected
    assert judge(first, texts, against=second, tokenizer="auto").difference == expected


def test_a_word_is_one_word_however_many_units_it_has(lm, prepare):
    letters = prepare(FOX, tokenizer="characters", order=1)
    reasons = judge(letters, ["quick", "a fox", FOX, FOX * 2]).reason.tolist()
    assert reasons == [Reason.TOO_SHORT, Reason.NONE, Reason.NONE, Reason.LOOPING]
    with pytest.raises(gramloom.SettingsError, match="cut text differently"):
        judge(lm, [LINE], against=letters)


def test_a_model_is_not_its_own_general_model(lm):
    with pytest.raises(gramloom.SettingsError, match="names the first model again"):
        judge(lm, [LINE], against=lm)


@pytest.mark.parametrize("seed", range(6))
def test_the_cutoff_lets_in_what_a_stable_sort_puts_first(seed):
    draw = np.random.default_rng(seed)
    near = np.float32(100) + np.arange(4, dtype=np.float32) * np.spacing(np.float32(100))
    values = np.concatenate([near, draw.normal(0, 10.0**seed, 20), [0, 1e-40, -3e38, 3e38]])
    scores = draw.choice(values.astype(np.float32), 300)
    blocks = np.split(scores, np.sort(draw.integers(0, 300, 9)))
    order = np.argsort(scores, kind="stable")
    positions = [0, 299, *draw.integers(0, 300, 4).tolist()]
    found = at_positions(lambda: blocks, positions)
    assert [np.float32(each.score) for each in found] == scores[order[positions]].tolist()
    for wanted in np.add(positions, 1).tolist():
        cutoff = find_cutoff(lambda: blocks, wanted)
        admitted = np.concatenate([cutoff.admits(n, block) for n, block in enumerate(blocks)])
        assert np.flatnonzero(admitted).tolist() == sorted(order[:wanted])


def test_a_share_is_rounded_to_the_nearest_record():
    cases = ((0.25, 10), (0.29, 100), (0.145, 100), (0.1, 4), (1, 7), (1e-9, 10**12))
    assert [share_of(*case) for case in cases] == [3, 29, 15, 0, 7, 1000]
