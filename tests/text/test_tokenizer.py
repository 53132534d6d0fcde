import random

import pyarrow as pa
import pytest
import rjieba

from gramloom.schemas.tokenizer import TokenizerSpec
from gramloom.text.tokenizer import Tokenizer
from gramloom.text.tokens import MAX_TOKEN_BYTES

AUTO = Tokenizer(TokenizerSpec(name="auto"))
WHITESPACE = Tokenizer(TokenizerSpec(name="whitespace"))


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Hello, World!", "hello world"),
        ("a\xa0b\u2009c\u3000d\ve\u2028f", "a b c d e f"),
        ("caf\xe9 cafe\u0301 CAFÉ", "café café café"),
        ("ＡＢＣ１２３", "abc123"),
        ("don't don’t 'quoted' dogs'", "don't don't quoted dogs"),
        ("हिन्दी भाषा مَرْحَبًا", "हिन्दी भाषा مَرْحَبًا"),
        ("می\u200cخواهم", "می\u200cخواهم"),
        ("今天用iPhone 15拍照。", "今天 用 iphone 15 拍照"),
        ("北京café上海", "北京 café 上海"),
        ("pi is 3.14, not 1,000. 1,2", "pi is 3.14 not 1,000 1 2"),
        ("101,205,307 7,8 (12,345) 1,2345 a1,205", "101 205 307 7 8 12 345 1 2345 a1 205"),
        ("001,002,000 7,101,2050,000 1.5,2.5", "001 002 000 7 101 2050 000 1.5 2.5"),
        ("$12,345, 1,234.56 or 2,500,000th 10.0.0.1", "12,345 1,234.56 or 2,500,000th 10.0.0.1"),
        ("snake_case _stress_ well-known", "snake_case stress well known"),
        ("co\xadoperate ❤\ufe0f", "cooperate"),
        ("<s> a <unk> </s> <b>", "a <unk> b"),
        ("到2020，100人", "到 2020 100 人"),
        ("", ""),
    ],
)
def test_auto(text, tokens):
    assert AUTO.tokenize(text) == tokens.split()


def test_chinese_is_segmented_as_jieba_does():
    clauses = ["我们中出了一个叛徒", "南京市长江大桥", "我", "他来到了网易杭研大厦"]
    assert AUTO.tokenize("，".join(clauses)) == [w for c in clauses for w in rjieba.cut(c)]


def test_whitespace_splits_as_python_does_and_changes_nothing():
    generator = random.Random(0)
    alphabet = "aB.é北 \t\v\f\x1c\x85\xa0\u2009\u2028\u3000\u200b"
    texts = ["".join(generator.choices(alphabet, k=generator.randrange(12))) for _ in range(500)]
    tokens = WHITESPACE.encode(pa.array(texts))
    found = [tokens.between(*tokens.offsets[row : row + 2]) for row in range(len(texts))]
    assert found == [text.split() for text in texts]


def test_a_batch_is_tokenized_as_its_texts_are_alone():
    generator = random.Random(1)
    pieces = ["北京", "大学", "A", "b", " ", "，", "'", "é", "1", ".", "_", "¨"]
    texts = ["".join(generator.choices(pieces, k=generator.randrange(9))) for _ in range(60)]
    tokens = AUTO.encode(pa.array(texts))
    found = [tokens.between(*tokens.offsets[row : row + 2]) for row in range(len(texts))]
    assert found == [AUTO.tokenize(text) for text in texts]
    assert all(token.split() == [token] for row in found for token in row)


@pytest.mark.parametrize("tokenizer", [AUTO, WHITESPACE])
def test_long_tokens_are_dropped_whole_and_counted(tokenizer):
    longest, blob = "é" * (MAX_TOKEN_BYTES // 2), "QUJD" * 250_000
    tokens = tokenizer.encode(pa.array([f"a {blob} {longest}", f"{longest}é {blob} b"]))
    assert tokens.between(0, 99) == ["a", longest, "b"]
    assert tokens.dropped.long_tokens == 3
