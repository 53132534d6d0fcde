"""An error names keywords in Python, and flags on the command line."""

import ast
import pickle
import re
from pathlib import Path

import pytest

import gramloom
from gramloom.schemas.wording import worded

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        (
            "pass --overwrite, or choose another --out",
            "pass overwrite=True, or choose another `out`",
        ),
        ("made with --min-count 5, not 2", "made with min_count=5, not 2"),
        (
            "made without --split-sentences",
            "made without split_sentences=True",
        ),
        ("--encoding klingon: unknown", "encoding='klingon': unknown"),
        ("--sample 1e-05.", "sample=1e-05."),
        ("no room (try --device cpu)", "no room (try device='cpu')"),
        ("--user-dict needs --tokenizer auto", "`user_dict` needs tokenizer='auto'"),
        ("lower --min-count to 1", "lower `min_count` to 1"),
        (
            "--from a: it's not live; it's --accept",
            "only_from='a': it's not live; it's accept=True",
        ),
    ],
)
def test_flags_become_keywords(written, shown):
    error = gramloom.SettingsError(written)
    assert str(error) == str(pickle.loads(pickle.dumps(error))) == shown
    assert worded(shown) == shown


@pytest.mark.parametrize(
    "message",
    [
        "no vector for '--top' or \"a --dim 3\"",
        "/data/--out and --out.txt and --out/a do not exist",
        "--runner=DataflowRunner needs --project and --job_endpoint=HOST:PORT",
    ],
)
def test_the_users_text_and_beams_options_stay(message):
    assert worded(message) == message


def test_each_caller_is_answered_in_its_own_terms(cli, trained, tmp_path):
    assert "--dim 0: " in cli("train", trained, "--out", tmp_path, "--dim=0").err
    with pytest.raises(gramloom.SettingsError, match=r"^dim=0: "):
        gramloom.train(trained, tmp_path, dim=0)
    with pytest.raises(gramloom.SettingsError, match=r"^top=0: "):
        gramloom.Embeddings.load(trained).similar("t0w0", top=0)


def test_every_flag_in_a_message_is_known():
    """A flag that is no setting belongs in `_ARGUMENTS`, in wording.py."""
    beams, found = {"--parallelism", "--runner"}, set()
    for folder in ("gramloom", "pipelines", "schemas", "trainer"):
        for file in (ROOT / folder).rglob("*.py"):
            if "cli" not in file.parts and " --" in (source := file.read_text()):
                strings = (n.value for n in ast.walk(ast.parse(source)) if type(n) is ast.Constant)
                found |= {*re.findall(r"(?<![\w`-])--[a-z-]+[a-z](?![\w=])", str([*strings]))}
    assert "--overwrite" in found
    assert {flag for flag in found - beams if worded(flag) == flag} == set()
