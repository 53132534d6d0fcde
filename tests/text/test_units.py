"""Characters, subword pieces and KenLM's words, against their libraries and plain Python."""

import re
import sys

import numpy as np
import pyarrow as pa
import pytest
import sentencepiece
import tokenizers

import gramloom
from gramloom.schemas.tokenizer import TokenizerFile, TokenizerSpec
from gramloom.text import units
from gramloom.text.tokenizer import Tokenizer
from tests.text.helpers import sentences, tokenized
from tests.text.tokenizer_files import prose, sentencepiece_model, tokenizer_json


def awkward_texts(alphabet, count=300):
    random = np.random.default_rng(0)
    return [
        "".join(alphabet[each] for each in random.integers(len(alphabet), size=size))
        for size in random.integers(12, size=count)
    ]


SPACES = [*"  \t\n\r\v\f\0\x1c\x85\xa0\u2003\u3000"]
TEXTS = awkward_texts([*SPACES, *"aaBé中😀▁\u0301", "ta", " ta", "kilo"])


def of_file(content, **spec):
    return Tokenizer(TokenizerSpec(name="file", file=TokenizerFile.of(content), **spec))


@pytest.mark.parametrize(("name", "spaces"), [("lmplz", "\0\t\n\r "), ("ascii", "\0\t\n\v\f\r ")])
def test_kenlm_splits_at_ascii_alone_and_keeps_long_words(name, spaces):
    texts, tokenizer = [*TEXTS, "x" * 2000], Tokenizer.named(name)
    expected = [re.findall(f"[^{spaces}]+", text) for text in texts]
    assert tokenized(tokenizer, texts) == expected
    assert tokenized(tokenizer, expected) == expected
    assert tokenized(tokenizer, ["<s> a <unk> </s>"]) == [["a", "<unk>"]]
    assert tokenized(tokenizer, [[" a b", "\xa0"]]) == [["a_b", "\xa0"]]


@pytest.mark.parametrize("name", ["whitespace", "lmplz", "ascii"])
def test_a_plain_split_says_what_the_tokenizer_does(name):
    tokenizer = Tokenizer.named(name)
    separators, _ = tokenizer.plain_split
    texts = [f"a{chr(code)}b" for code in range(0x3100)]
    assert tokenized(tokenizer, texts) == [re.split(f"[{separators}]", text) for text in texts]
    assert Tokenizer(TokenizerSpec(name=name, split_sentences=True)).plain_split is None
    assert Tokenizer.named("auto").plain_split is Tokenizer.named("characters").plain_split is None


@pytest.mark.parametrize("name", ["auto", "whitespace", "ascii"])
def test_a_large_batch_is_split_as_a_small_one_is(name, monkeypatch):
    alike = ["x" * size + end for size in (7, 14, 15, 16, 300) for end in ("", "a", "b")]
    texts = [*TEXTS, None, " ".join(alike * 2), "", *prose(200)]
    tokenizer, sliced = Tokenizer.named(name), pa.array(texts)[1:]
    small = tokenizer.encode(sliced)
    monkeypatch.setattr(units, "_WORTH_A_KERNEL", 0)
    large = tokenizer.encode(sliced)
    assert (large.dictionary, large.dropped) == (small.dictionary, small.dropped)
    assert np.array_equal(large.ids, small.ids)
    assert np.array_equal(large.offsets, small.offsets)


def test_characters_keep_word_boundaries():
    tokenizer = Tokenizer.named("characters")
    words = [re.sub("[▁\0]", " ", text).split() for text in TEXTS]
    found = tokenized(tokenizer, TEXTS)
    assert found == [list("▁".join(row)) for row in words]
    assert [tokenizer.detokenize(row) for row in found] == [" ".join(row) for row in words]
    assert tokenizer.detokenize([*"e▁end"], "Th") == "The end"


def test_the_space_after_a_prompt_is_a_character():
    tokens = Tokenizer.named("characters").encode(
        pa.array(["a ", " ", "b", "c\n "]), unfinished=True
    )
    assert tokens.between(0, 5) == [*"a▁bc▁"]
    assert tokens.offsets.tolist() == tokens.sentences.tolist() == [0, 2, 2, 3, 5]


def test_ids_of_items_stay_as_they_are():
    tokenizer = Tokenizer(TokenizerSpec(name="verbatim"))
    assert tokenized(tokenizer, ["A 1", "<s>"]) == [["A 1"], ["<s>"]]
    assert tokenized(tokenizer, [["A 1", None, "", "x" * 2000], []]) == [["A 1", "x" * 2000], []]
    assert list(tokenizer.spellings("A 1")) == ["A 1"]


def escaped(piece):
    return re.sub("[\0\t-\r ]", lambda space: f"<U+{ord(space[0]):04X}>", piece)


SENTENCEPIECE = {
    "unigram": {},
    "bpe": {"model_type": "bpe"},
    "unnormalised": {"model_type": "bpe", "normalization_rule_name": "identity"},
    "across words": {"model_type": "bpe", "split_by_whitespace": False},
    "as Llama's": {
        "model_type": "bpe",
        "vocab_size": 340,
        "byte_fallback": True,
        "remove_extra_whitespaces": False,
        "normalization_rule_name": "identity",
        "user_defined_symbols": "\n",
    },
}


@pytest.mark.parametrize("options", SENTENCEPIECE.values(), ids=SENTENCEPIECE)
def test_pieces_are_those_of_sentencepiece(options):
    model = sentencepiece_model(**options)
    library, tokenizer = sentencepiece.SentencePieceProcessor(model_proto=model), of_file(model)
    # With its mark in a batch, no model's words are cut one by one.
    texts = [*(text.replace("▁", "") for text in TEXTS), *prose(50, seed=1)]
    expected = library.encode([*texts, *TEXTS], out_type=str)
    found = tokenized(tokenizer, texts) + tokenized(tokenizer, TEXTS)
    assert found == [list(map(escaped, row)) for row in expected]
    assert [tokenizer.detokenize(row) for row in found] == library.decode(expected)
    assert tokenized(tokenizer, expected) == tokenized(tokenizer, found) == found


def test_pieces_are_those_of_hugging_face_less_what_its_network_needs():
    plain = tokenizers.Tokenizer.from_str(tokenizer_json().decode())
    expected = [list(map(escaped, plain.compile().tokenize(text))) for text in TEXTS]
    plain.truncation, plain.padding = tokenizers.Truncation(2), tokenizers.Padding(length=20)
    marks = {"type": "BertProcessing", "cls": ["<s>", 1], "sep": ["</s>", 2]}
    for content in (plain.to_str().encode(), tokenizer_json(post_processor=marks)):
        assert tokenized(of_file(content), TEXTS) == expected


def test_no_piece_is_white_space_or_a_marker_and_each_reads_back():
    tokenizer, text = of_file(tokenizer_json()), "<s> ta\n\n</s><U+000A>\n"
    tokens = tokenizer.tokenize(text)
    assert tokens == [
        *("<U+003C>s>", "<U+0020>ta", "<U+000A><U+000A>"),
        *("<U+003C>/s>", "<U+003C>U+000A>", "<U+000A>"),
    ]
    assert tokenizer.detokenize(tokens) == text
    assert tokenizer.tokenize("é") == ["<unk>"]
    own = of_file(sentencepiece_model(user_defined_symbols="<unk>", unk_piece="[UNK]"))
    assert own.tokenize("<unk>")[-1] == "<U+003C>unk>"


def test_a_prompt_is_printed_as_it_was_typed():
    tokenizer = of_file(sentencepiece_model(normalization_rule_name="nmt_nfkc_cf"))
    for prompt in ("Ta  LO", "Ta  LO "):
        assert tokenizer.detokenize(tokenizer.tokenize("mi su"), prompt) == "Ta  LO mi su"
    assert tokenizer.detokenize(["a"], "T") == "Ta"


def test_the_space_between_sentences_is_no_piece():
    tokenizer = of_file(tokenizer_json(), split_sentences=True)
    assert sentences(tokenizer, ["Go on.  No"]) == ["G o <U+0020> o n . | N o"]


@pytest.mark.parametrize("kind", ["characters", "sentencepiece", "tokenizers"])
def test_a_giant_line_has_the_same_tokens_wherever_it_is_cut(kind):
    files = {"sentencepiece": sentencepiece_model, "tokenizers": tokenizer_json}
    tokenizer = of_file(files[kind]()) if kind in files else Tokenizer.named(kind)
    text = "  ".join([*prose(5), "да ta 中文\u3000字 \xa0é▁"]).encode()
    cuts = [found.end() for found in re.finditer(tokenizer.breaks, text)]
    parts = tokenized(tokenizer, [part.decode() for at in cuts for part in (text[:at], text[at:])])
    assert len(cuts) > 10
    whole = tokenizer.tokenize(text.decode())
    assert all(left + right == whole for left, right in zip(parts[::2], parts[1::2], strict=True))


@pytest.mark.parametrize("content", [b"", b"ta\nlo\n", b"{", b'{"a": 1}', b"{\xff"])
def test_a_file_that_is_no_tokenizer_is_named(write, content):
    with pytest.raises(gramloom.InputError, match=r"vocab\.txt is neither a SentencePiece model"):
        Tokenizer.named(write(content, "vocab.txt"))


def test_other_mistakes_are_named(write, monkeypatch):
    with pytest.raises(gramloom.SettingsError, match=r"no such file.*characters"):
        Tokenizer.named("chars")
    strict = tokenizer_json(model={"type": "WordLevel", "vocab": {"a": 4}, "unk_token": "?"})
    with pytest.raises(gramloom.InputError, match="cannot cut a text"):
        of_file(strict).tokenize("b")
    damaged = TokenizerFile.of(tokenizer_json()).model_copy(update={"compressed": "AAAA"})
    with pytest.raises(gramloom.InputError, match="is damaged"):
        Tokenizer(TokenizerSpec(name="file", file=damaged)).tokenize("b")
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(gramloom.SettingsError, match="`tokenizers` extra"):
        Tokenizer.named(write(tokenizer_json() + b" ", "tokenizer.json"))
