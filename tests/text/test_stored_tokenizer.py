"""A folder's queries are cut as its corpus was, whichever release stored it."""

import json

import pytest

import gramloom
from gramloom.schemas.manifest import dataset_recipe
from gramloom.schemas.settings import PrepareSettings
from gramloom.schemas.tokenizer import TokenizerSpec
from gramloom.storage.folders import open_dataset
from gramloom.text.tokenizer import Tokenizer
from tests.corpora import TINY, counts
from tests.storage.files import snapshot
from tests.text.helpers import sentences

DICTIONARY = "Blue Sky\niPhone 15\n蓝鲸云盘,99,n\nC++\nΟΔΟΣ+ 3\n创新办 3000 n\n"
# What release 0.1 stored for that dictionary, and what it made of each text.
FIRST_SPEC = {
    "name": "auto",
    "user_words": [
        ["blue", None],
        ["iphone", 15],
        ["蓝鲸云盘,99,n", None],
        ["c++", None],
        ["οδοσ+", 3],
        ["创新办", 3000],
    ],
    "split_sentences": True,
}
FIRST_TOKENS = {
    "101,205,307 7,8 1,2345": "101,205,307 7 8 1,2345",
    "在臺北車站的创新办": "在 臺 北車 站 的 创新办",
    "人々は時々笑う": "人 々 は 時 々 笑 う",
    "ดื่มน้ำทุกวัน": "ดื่มน้\u0e4d\u0e32ทุกวัน",
    "ΟΔΟΣ οδος": "οδοσ οδος",
    "Home page\nContact us": "home page contact us",
    "§ 5 Abs. 2 Nr. 3 BGB gilt z. B. am 1. Januar": "5 abs | 2 nr | 3 bgb gilt z | b am 1 | januar",
    "Dr. No. Five": "dr no five",
    "Blue Sky, blueé, éC++ abc++ blue's": "blue sky blue é é c++ abc blue s",
    "葛\U000e0100飾": "葛 飾",
}


def store_spec(folder, spec):
    file = folder / "manifest.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"tokenizer": spec}))


def test_a_folder_from_the_first_release_keeps_its_rules_and_stays_finished(write, tmp_path):
    corpus, out = write("a b c"), tmp_path / "dataset"
    settings = {
        "user_dict": write(DICTIONARY, "terms.txt"),
        "split_sentences": True,
        "order": 1,
        **TINY,
    }
    gramloom.prepare(corpus, out, **settings)
    store_spec(out, FIRST_SPEC)
    assert sentences(Tokenizer.of(open_dataset(out)), FIRST_TOKENS) == list(FIRST_TOKENS.values())

    before = snapshot(out)
    gramloom.prepare(corpus, out, **settings)
    with pytest.raises(gramloom.SettingsError, match="made without keep_case"):
        gramloom.prepare(corpus, out, keep_case=True, **settings)
    write(DICTIONARY + "C#", "terms.txt")
    with pytest.raises(gramloom.SettingsError, match="user dict changed"):
        gramloom.prepare(corpus, out, **settings)
    assert snapshot(out) == before

    store_spec(out, FIRST_SPEC | {"rules": 99})
    with pytest.raises(gramloom.InputError, match="later release; upgrade"):
        Tokenizer.of(open_dataset(out))


def test_unfinished_work_is_not_shared_between_rules():
    specs = (TokenizerSpec(name="auto", rules=1), TokenizerSpec(name="auto"))
    first, latest = (dataset_recipe(PrepareSettings(), [], spec) for spec in specs)
    assert first.digest() != latest.digest()


def test_case_terms_and_abbreviations_go_from_the_command_to_its_queries(cli, write, tmp_path):
    text, out = "Sra. Essen mag Blue Sky essen. 在臺北車站", tmp_path / "dataset"
    files = write("Sra.", "abbreviations.txt"), write(DICTIONARY, "terms.txt")
    command = ["prepare", write(text), "--out", out, "--min-count=1", "--sample=0", "--order=1"]
    command += [
        "--keep-case",
        "--split-sentences",
        "--abbreviations",
        files[0],
        "--user-dict",
        files[1],
    ]
    assert cli(*command).code == 0
    dataset, expected = open_dataset(out), "Sra Essen mag Blue_Sky essen | 在 臺北 車站"
    assert counts(dataset).keys() >= set(expected.split()) - {"|"}
    assert dataset.manifest.totals.sentences == 2
    assert cli(*command).code == 0
    write("Sr.", "abbreviations.txt")
    assert "its abbreviations changed" in cli(*command).err
    assert sentences(Tokenizer.of(dataset), [text]) == [expected]
