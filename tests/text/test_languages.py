"""Scripts without spaces, and case."""

import random
import subprocess
import sys

import pyarrow as pa
import pytest
from icu4py.breakers import WordBreaker
from opencc import OpenCC

from gramloom.schemas.tokenizer import TokenizerSpec
from gramloom.text.tokenizer import Tokenizer
from gramloom.text.words import fold, normalize
from tests.text.helpers import tokenized

AUTO = Tokenizer(TokenizerSpec(name="auto"))
CASED = Tokenizer(TokenizerSpec(name="auto", keep_case=True))
SIMPLIFIED = [
    "我们在台北车站等待开往台南的火车",
    "经济发展带动了软件和网络产业",
    "然后由于下雨他看着窗外",
    "著名的乾隆皇帝为什么去江南",
    "这里的环境卫生非常干净",
]


def test_words_are_in_the_writers_own_characters():
    expected = {
        "在臺北車站": "在 臺北 車站",
        "在台北車站，在台北车站": "在 台北 車站 在 台北 车站",
        "𠮷祥的臺灣": "𠮷 祥 的 臺灣",
        "人々は時々笑う": "人々 は 時々 笑う",
        "経済産業省": "経済 産業 省",  # No kana, but kanji that only Japanese has.
        "ｺﾝﾋﾟｭｰﾀｰでiPhoneを3台": "コンピューター で iphone を 3 台",
        "葛\U000e0100飾の花": "葛飾 の 花",
        "ภาษาไทยเป็นภาษาที่สวยงาม": "ภาษา ไทย เป็น ภาษา ที่ สวยงาม",
        "ดื่มน้ำทุกวัน": "ดื่ม น้ำ ทุก วัน",  # NFKC alone would take the vowel of น้ำ apart.
        "ราคา500บาทiPhone๑๕": "ราคา 500 บาท iphone๑๕",
        "한국어 문장은 띄어 쓴다": "한국어 문장은 띄어 쓴다",
    }
    assert tokenized(AUTO, expected) == [words.split() for words in expected.values()]


@pytest.mark.parametrize("config", ["s2t", "s2tw", "s2hk"])
def test_traditional_chinese_is_cut_where_simplified_is(config):
    texts = [OpenCC(config).convert(text) for text in SIMPLIFIED]
    found, expected = tokenized(AUTO, texts), tokenized(AUTO, SIMPLIFIED)
    assert ["".join(words) for words in found] == texts
    assert [list(map(len, words)) for words in found] == [list(map(len, w)) for w in expected]


def test_lao_khmer_and_burmese_are_cut_as_icu_cuts_them():
    texts = ["ພາສາລາວເປັນພາສາທຳມະດາ", "ភាសាខ្មែរជាភាសា", "မြန်မာဘာသာစကား"]
    found = tokenized(AUTO, texts)
    assert found == [list(WordBreaker(text, "und")) for text in texts]
    assert min(map(len, found)) > 1


def test_languages_in_one_batch_do_not_affect_each_other():
    generator = random.Random(2)
    pieces = [
        "臺北",
        "车站",
        "時々",
        "笑う",
        "経済",
        "𠮷",
        "ภาษา",
        "น้ำ",
        "。",
        " ",
        "a",
        "1,",
        "205",
    ]
    texts = ["".join(generator.choices(pieces, k=generator.randrange(7))) for _ in range(20)]
    assert tokenized(AUTO, texts) == [AUTO.tokenize(text) for text in texts]


def test_a_segmenter_is_loaded_only_for_text_that_needs_it():
    script = """
import sys
from gramloom.schemas.manifest import TokenizerSpec
from gramloom.text.tokenizer import Tokenizer
for text in "Grüße, Welt", "经济发展", "經濟發展", "ภาษาไทย":
    Tokenizer(TokenizerSpec(name="auto")).tokenize(text)
    print(*(name for name in ("rjieba", "opencc", "icu4py", "numba") if name in sys.modules))
"""
    output = subprocess.check_output([sys.executable, "-X", "utf8", "-c", script], text=True)
    assert output.splitlines() == ["", "rjieba", "rjieba opencc", "rjieba opencc icu4py"]


def test_greek_is_lowered_as_python_lowers_it():
    assert AUTO.tokenize("ΟΔΟΣ οδος") == ["οδος", "οδος"]
    generator = random.Random(3)
    texts = ["".join(generator.choices("ΣΣΟοσς -2", k=generator.randrange(7))) for _ in range(500)]
    assert normalize(pa.array(texts)).to_pylist() == [text.lower() for text in texts]


def test_keep_case_changes_nothing_else():
    text = "Die Kündigung, ＡＢＣ! ΟΔΟΣ 用iPhone拍照 Don’t"
    assert " ".join(CASED.tokenize(text)) == "Die Kündigung ABC ΟΔΟΣ 用 iPhone 拍照 Don't"
    assert [token.lower() for token in CASED.tokenize(text)] == AUTO.tokenize(text)
    assert (CASED.normalize("Ｅssen"), AUTO.normalize("Ｅssen")) == ("Essen", "essen")


def test_spellings_of_a_word_fold_alike():
    for spellings in (["Strasse", "straße", "STRAẞE"], ["ΟΔΟΣ", "οδος", "οδοσ"]):
        assert set(fold(pa.array(spellings)).to_pylist()) == {spellings[0].casefold()}
