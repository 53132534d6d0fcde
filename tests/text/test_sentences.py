"""In each case, `|` stands where a sentence ends."""

import random
import re
import textwrap

import pytest

from gramloom.schemas.errors import SettingsError
from gramloom.schemas.settings import TokenizeSettings
from gramloom.schemas.tokenizer import TokenizerSpec
from gramloom.text.tokenizer import Tokenizer
from gramloom.text.user_dictionary import tokenizer_spec
from tests.text.helpers import sentences, tokenized

SPLITTING = Tokenizer(TokenizerSpec(name="auto", split_sentences=True))
CASES = {
    "line breaks": [
        "Home page\n|Contact us",
        "Home page\r\n|Contact us\r|About\u2028|Jobs\n",
        "home page\n|contact us",
        "首页\n|联系我们",
        "A title\n\n|then a paragraph.",
        "# Results\n|iPhones sold well.",
        "We need:\n|- milk\n|- eggs\n|a) tea\n|1. Bread\n|2. Salt",
        "This sentence is\nwrapped early. |So is\r\nthis one.",
        "Dear Sir,\nThank you.",
        "Schools get a new plan\n|The minister said that every village school would get more money.",
        "Government announces a new plan for rural schools\n|Contact us",
        f"{'A long line that no editor has wrapped ' * 5}\n|The next one.",
    ],
    "German": [
        "§ 5 Abs. 2 Nr. 3 BGB gilt z. B. am 1. Januar",
        "Es gilt Abs. 2. |Die Frist läuft. |§ 6 bleibt gem. § 7 i.V.m. Art. 3 unberührt.",
        "Er kam z.B. Montag, d. h. Anfang der Woche bzw. Ende Mai. |Vgl. S. 12 ff. |Danach ging er.",
        "Der 2. Weltkrieg und sein 80. Geburtstag. |Stand: 3. Oktober 1990, 1. 1. 2020. |Ende.",
        "Sie sagte: „Geh.“ |„Wohin?“ |Über die Hauptstr. 5 zu Dipl.-Ing. Ö. Müller, Kfz-Nr. 7.",
        "Es war auf diese Art. |Er wurde 80. |Dann starb er.",
    ],
    "English": [
        "Dr. Who met J. R. Smith of the U.S. Army at 3 p.m. |He left. |So did I. |Why?",
        "He was 21. |I am 22. |See Fig. 3 and No. 5. |No. |It is John's. |Go.",
        "the end . |the rest ! |more",
        "Solve for x. |Then stop.",
    ],
    "other scripts": [
        "我们去。|他们不去！",
        "笑う。|本当!|はい",
        "यह घर है। |वह नहीं",
        "كيف؟ |هكذا",
        "Sí. |¿Qué?",
    ],
}


def assert_cut_as_marked(tokenizer, cases):
    whole = Tokenizer(tokenizer.spec.model_copy(update={"split_sentences": False}))
    parts = iter(tokenized(whole, [part for case in cases for part in case.split("|")]))
    expected = [" | ".join(" ".join(next(parts)) for _ in case.split("|")) for case in cases]
    assert sentences(tokenizer, [case.replace("|", "") for case in cases]) == expected


@pytest.mark.parametrize("kind", CASES)
def test_sentences_end_where_a_reader_would_end_them(kind):
    assert_cut_as_marked(SPLITTING, CASES[kind])


def test_wrapping_a_paragraph_changes_no_sentence():
    paragraph = (
        "Der Mieter einer Wohnung kann nach Abs. 2 am 1. Januar die Kündigung des Vertrages "
        "gegenüber dem Vermieter oder dessen Erben in Schriftform erklären. Die Frist für den "
        "Widerspruch des Vermieters beträgt drei Monate ab Zugang der Erklärung beim Empfänger."
    )
    wrapped = [textwrap.fill(paragraph, width) for width in range(50, 121)]
    (expected,) = sentences(SPLITTING, [paragraph])
    assert expected.count("|") == 1
    assert set(sentences(SPLITTING, wrapped)) == {expected}


def test_splitting_loses_no_token_and_each_text_is_split_alone():
    generator = random.Random(4)
    pieces = ["Abs.", "am", "1.", "z.", "B.", "Mai", "gilt.", "!", "\n", "\r\n", "。", "-", "“", ""]
    texts = [" ".join(generator.choices(pieces, k=generator.randrange(9))) for _ in range(300)]
    assert tokenized(SPLITTING, texts) == tokenized(Tokenizer(TokenizerSpec(name="auto")), texts)
    assert sentences(SPLITTING, texts) == sentences(SPLITTING, texts[::-1])[::-1]
    assert sentences(SPLITTING, [""]) == [""]


def test_a_giant_line_can_be_cut_at_any_break():
    text = " ".join(CASES["German"] + CASES["English"]).replace("|", "")
    cuts = [found.end() for found in re.finditer(SPLITTING.breaks.decode(), text)]
    halves = sentences(SPLITTING, [half for cut in cuts for half in (text[:cut], text[cut:])])
    rejoined = {f"{left} {right}" for left, right in zip(halves[::2], halves[1::2], strict=True)}
    assert rejoined == set(sentences(SPLITTING, [text]))


def test_the_users_own_abbreviations(tmp_path):
    file = tmp_path / "abbreviations.txt"
    lines = "\ufeff# Ours\r\nSra.\r\nuds\r\n\r\net al.  # authors\r\nпроф.;Ass.\r\n"
    file.write_text(lines, encoding="utf-8")
    spec = tokenizer_spec(TokenizeSettings(split_sentences=True, abbreviations=file))
    assert spec.abbreviations == ("Ass", "Sra", "al", "uds", "проф")
    cases = [
        "La Sra. García y Uds. Dos. |Fin",
        "Li et al. Show it",
        "Проф. Иванов",
        "An ass. |Dr. No",
    ]
    assert_cut_as_marked(Tokenizer(spec), cases)
    assert sentences(SPLITTING, ["Sra. García"]) == ["sra | garcía"]
    with pytest.raises(SettingsError, match=r"abbreviations.* needs .*split_sentences"):
        TokenizeSettings.parse({"abbreviations": file})


def test_no_sentence_ends_inside_a_users_term():
    spec = TokenizerSpec(name="auto", split_sentences=True, user_words=(("yahoo! japan", None),))
    found = sentences(Tokenizer(spec), ["Ask Yahoo! Japan. Or Yahoo! Then stop."])
    assert found == ["ask yahoo!_japan | or yahoo | then stop"]
