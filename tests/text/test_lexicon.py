import random
import re

import numpy as np
import pyarrow as pa
import pytest

from gramloom.arrays import Ragged
from gramloom.text.lexicon import Lexicon
from gramloom.text.spans import Spans, split


def near_twins():
    """Words of each length that differ in one byte, wherever it is, or only in their length."""
    lengths = [*range(34), 254, 255, 256, 257]
    changed = ["a" * at + "b" + "a" * (size - at - 1) for size in lengths for at in range(size)]
    return [*("a" * size for size in lengths), *changed, "a\0", "\0", "\0\0"]


@pytest.mark.parametrize("share", [0.5, 0.002])
def test_a_lexicon_tells_every_word_from_its_near_twins(share):
    words, chance = near_twins(), random.Random(0)
    known = chance.sample(words, int(share * len(words)))
    lexicon, ids = Lexicon.of(pa.array(known)), {word: id_ for id_, word in enumerate(known)}
    assert lexicon.tokens.to_pylist() == known
    found, hashes = lexicon.find(Spans.of(pa.array(["unused", *words])[1:]), missing=-1)
    assert found.tolist() == [ids.get(word, -1) for word in words]
    assert len(set(hashes.tolist())) == len(words)


def test_long_words_with_one_key_are_compared_whole():
    known = ["x" * 15 + "ab", "x" * 300]
    # In a table of 8 slots, many of these meet the slot of the word whose key they share.
    others = [word + str(number) for word in ("x" * 15, "x" * 299) for number in range(10, 100)]
    assert Lexicon.of(pa.array(known)).ids(pa.array(others + known), -1).tolist() == [-1] * 180 + [
        0,
        1,
    ]


def test_an_empty_lexicon_knows_nothing_and_a_repeat_keeps_the_first_id():
    assert Lexicon.of(pa.array([], pa.string())).ids(pa.array(["a"]), -1).tolist() == [-1]
    assert Lexicon.of(pa.array(["a", "b", "a"])).ids(pa.array(["a"])).tolist() == [0]


@pytest.mark.parametrize("separators", [" \t", " \x85\u2003\u3000"])
def test_spans_are_the_words_between_separators(separators):
    chance, letters = random.Random(0), "ab \t\x85\xa0é\u2003\u2014\u3000あ😀"
    texts = ["".join(chance.choices(letters, k=chance.randrange(7))) for _ in range(500)]
    offsets, (data, edges) = split(Ragged.of_strings(pa.array(["unused", *texts])[1:]), separators)
    words = [data[start:stop].tobytes().decode() for start, stop in edges]
    expected = [re.findall(f"[^{separators}]+", text) for text in texts]
    assert words == [word for text in expected for word in text]
    assert np.diff(offsets).tolist() == list(map(len, expected))
