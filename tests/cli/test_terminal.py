import json
import os
import re
import subprocess
import sys
import unicodedata

import pytest

import gramloom
from tests.corpora import TINY

TOKEN = 'a\x1b]0;b\x07\x7f\x9b\u202e"\\北'
SHOWN = 'a\\x1b]0;b\\x07\\x7f\\x9b\\u202e"\\北'
ID, ID_SHOWN = "one\ttwo\nthree\r\u2028", "one\\ttwo\\nthree\\r\\u2028"


def is_safe(text):
    controls = {each for each in text if unicodedata.category(each) in ("Cc", "Cf", "Zl", "Zp")}
    return controls <= set("\t\n")


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """Holds `in.jsonl` and its `run`, with control characters in a token, an id and its own name."""
    folder = tmp_path_factory.mktemp("hostile") / "\x1b[2J"
    folder.mkdir()
    records = [{"id": name, "text": f"x {TOKEN} y z"} for name in (ID, "plain")]
    (folder / "in.jsonl").write_text("\n".join(map(json.dumps, records)))
    settings = {
        "tokenizer": "whitespace",
        "id_field": "id",
        "model": "pv-dm",
        "order": 2,
        "dim": 24,
    }
    gramloom.run(folder / "in.jsonl", folder / "run", threads=1, **settings, **TINY)
    return folder


@pytest.mark.parametrize(
    ("arguments", "exact", "shown", "tabs"),
    [
        (["similar", "x"], TOKEN, SHOWN, 1),
        (["similar", "x", TOKEN], TOKEN, SHOWN, 2),
        (["similar", "plain", "--documents"], ID, ID_SHOWN, 1),
        (["analogy", "x", "y", "z"], TOKEN, SHOWN, 1),
        (["predict", "x"], TOKEN, SHOWN, 1),
        (["generate", "x", "--temperature=0.01"], TOKEN, SHOWN, 0),
        (["score", "in.jsonl", "--id-field=id"], ID, ID_SHOWN, 5),
        (["score", "in.jsonl", "--tokens"], TOKEN, SHOWN, 4),
    ],
)
def test_results_are_safe_to_print(cli, hostile, monkeypatch, arguments, exact, shown, tabs):
    monkeypatch.chdir(hostile)
    command = [arguments[0], "run", *arguments[1:]]
    plain, as_json = cli(*command).out, cli(*command, "--json").out
    assert is_safe(plain + as_json)
    assert shown in plain
    assert {line.count("\t") for line in plain.splitlines() if line[0] != "#"} == {tabs}
    assert json.dumps(exact) in json.dumps(json.loads(as_json))


def test_paths_and_errors_are_safe_to_print(cli, hostile):
    described = cli("info", hostile / "run").out
    assert is_safe(described)
    assert "\\x1b[2J/run/dataset" in described
    error = cli("info", hostile / "no\ngramloom: forged").err
    assert is_safe(error)
    assert error.count("\n") == 1


def run_main(statement, *arguments, **options):
    """Runs the command line, after `statement` has had the chance to replace a part of it."""
    script = f"import gramloom.cli.main as cli\n{statement}\ncli.main()"
    return subprocess.run([sys.executable, "-c", script, *arguments], text=True, **options)


def test_logs_warnings_and_tracebacks_are_safe_and_masked():
    statement = (
        "import logging, threading, warnings\n"
        "def faulty(arguments, _):\n"
        "    logging.getLogger('gramloom.x').info('%s\\nforged', arguments[0])\n"
        "    warnings.warn(arguments[0])\n"
        "    thread = threading.Thread(target=getattr, args=(cli, arguments[0]))\n"
        "    thread.start(), thread.join()\n"
        "    raise ValueError(arguments[0])\n"
        "cli._dispatch = faulty"
    )
    result = run_main(statement, "\x1b[2Js3://me:Kq7wZx9v@b", capture_output=True)
    assert result.returncode == 1
    assert is_safe(result.stderr)
    assert result.stderr.count("\\x1b[2Js3://me:***@b") == 4
    assert not re.search("^forged|Kq7w", result.stderr, re.MULTILINE)


def test_closed_streams_do_no_harm(tmp_path):
    """A file must not take a closed stream's number, where it would get what native code prints."""
    statement = (
        "import os\n"
        "def work(arguments, _):\n"
        "    with open(arguments[0], 'w') as file:\n"
        "        print('a result'), os.write(1, b'noise'), os.write(2, b'noise'), file.write('data')\n"
        "    raise cli.SettingsError('told to nobody')\n"
        "cli._dispatch = work"
    )
    result = run_main(statement, tmp_path / "file", preexec_fn=lambda: os.closerange(0, 3))
    assert (result.returncode, (tmp_path / "file").read_text()) == (2, "data")


def test_a_closed_standard_input_is_bad_input(cli, trained, monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    result = cli("score", trained, "-")
    assert (result.code, "standard input is closed" in result.err) == (3, True)


def test_a_stream_that_cannot_be_written_leaves_the_right_exit_code():
    reader, broken = os.pipe()
    os.close(reader)
    printing = "cli._dispatch = print"
    result = run_main(printing, stdout=broken, stderr=subprocess.PIPE)
    assert (result.returncode, result.stderr) == (141, "")
    assert run_main("", "--frobnicate", stderr=broken).returncode == 2
    os.close(broken)
    with open("/dev/full", "w") as full:  # noqa: PTH123
        result = run_main(printing, stdout=full, stderr=subprocess.PIPE)
    assert (result.returncode, result.stderr.count("\n")) == (75, 1)


def test_an_interrupted_job_still_ends_with_its_summary(cli, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("gramloom.publish.job.job", interrupted)
    result = cli("job", "job.toml", "--run-id=1")
    assert (result.code, json.loads(result.out)["exit_code"]) == (130, 130)
