"""The hash table of one order is exact, whatever its size; so is the short way from texts to ids."""

import random

import numpy as np
import pyarrow as pa
import pytest

from gramloom.language.framing import frame, frame_short_list, frame_texts
from gramloom.language.level import BitLayout, Entries, LevelBuilder
from gramloom.schemas.tables import RESERVED
from gramloom.text.lexicon import Lexicon
from gramloom.text.tokenizer import Tokenizer


@pytest.mark.parametrize("is_top", [False, True])
@pytest.mark.parametrize(
    ("rows", "contexts", "words"),
    [
        (0, 0, 3),
        (1, 3, 3),
        (200, 16, 15),
        (5119, 900, 300),
        (70_000, 10**6, 10**5),
        (3, 2**33 - 1, 2**31 - 1),
    ],
)
def test_a_level_finds_what_it_holds_and_nothing_else(rows, contexts, words, is_top):
    chance = random.Random(rows)
    keys = {
        chance.randrange(contexts * words) for _ in range(40 * rows if rows < 10**4 else 2 * rows)
    }
    keys = np.array(chance.sample(sorted(keys), len(keys)), np.uint64)
    context, word = (keys // words).astype(np.int64), (keys % words).astype(np.int32)
    logs, backoffs = np.random.default_rng(0).normal(size=(2, rows)).astype(np.float32)
    held = Entries(context[:rows], word[:rows], logs, backoffs)
    builder = LevelBuilder(BitLayout.of(rows, contexts, words, is_top=is_top))
    builder.count(held.contexts, held.words)
    placed, level = builder.place(held), builder.level()
    assert sorted(placed) == list(range(rows))
    expected = [*held[:3], np.zeros(rows) if is_top else backoffs]
    found = level.find(context, word)
    assert found.lookups.tolist() == list(range(rows))
    for actual, wanted in zip(found[1:], [placed, *expected[2:]], strict=True):
        assert np.array_equal(actual, wanted)
    for actual, wanted in zip(level.entries(), expected, strict=True):
        assert np.array_equal(actual[placed], wanted)


def test_an_order_of_a_large_model_takes_12_bytes_an_ngram_and_its_top_8():
    sizes = [
        BitLayout.of(12_000_000, 12_000_000, 250_000, is_top=top).stop for top in (False, True)
    ]
    assert [round(size / 12_000_000) for size in sizes] == [12, 8]


@pytest.mark.parametrize("name", ["ascii", "lmplz", "whitespace"])
def test_texts_are_framed_as_their_tokens_are(name):
    spaces = [chr(code) for code in range(0x3001) if chr(code).isspace()]
    parts = [
        "a",
        "b",
        "é",
        "あ",
        "—",
        "\0",
        "\u200b",
        "<s>",
        "</s>",
        "<unk>",
        "x" * 512,
        *[" "] * 9,
    ]
    chance, tokenizer = random.Random(0), Tokenizer.named(name)
    texts = [
        "".join(chance.choices(parts * 3 + spaces, k=chance.randrange(12))) for _ in range(900)
    ]
    texts = pa.array([*texts, "x" * 1024, "x" * 1025, "<s> </s>"])[1:]
    lexicon = Lexicon.of(pa.array([*RESERVED, "a", "é", "ab", "x" * 1024, "a\xa0"]))
    short, long = frame_texts(texts, tokenizer, lexicon), frame(tokenizer.encode(texts), lexicon)
    for found, expected in zip(short[:-1], long[:-1], strict=True):
        assert found.tolist() == expected.tolist()
    from_list = frame_short_list(texts.to_pylist(), 10**6, tokenizer, lexicon)
    assert all(map(np.array_equal, from_list[:-1], long[:-1]))
    assert from_list.tokens() == long.tokens()
    for unfit in (["a", None], [["a"]], ["\ud800"], ["a" * 6, "b" * 5]):
        assert frame_short_list(unfit, 10, tokenizer, lexicon) is None
    spelt = short.tokens().to_pylist()
    pairs = set(zip(spelt, short.spellings[short.predicted].tolist(), strict=True))
    assert len(pairs) == len(set(spelt)) == len({spelling for _, spelling in pairs})
