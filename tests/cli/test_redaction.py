import json
import logging
import random
import traceback
from urllib.parse import quote, quote_plus

import pytest

import gramloom
from gramloom.publish.job_file import expand
from gramloom.schemas import redaction
from gramloom.schemas.errors import system_errors
from gramloom.schemas.redaction import hide_credentials, redact
from tests.servers import free_port


def whole_chain(error):
    """Suppressed contexts too, since error trackers and debuggers show them."""
    if error is None:
        return ""
    shown = "".join(traceback.format_exception_only(error)) + repr(error)
    return shown + whole_chain(error.__cause__) + whole_chain(error.__context__)


@pytest.mark.parametrize(
    "line",
    [
        'beam_options = ["--s3_secret_acces_key=${S}"]',
        'beam_options = ["--s3_sekrit=${S}"]',
        'beam_options = ["--num_workers", "${S}"]',
    ],
)
def test_a_variable_in_a_faulty_option_reaches_no_output(cli, write, monkeypatch, line):
    monkeypatch.setenv("S", "Kq7w/Zx9v&Jm3p'\\")
    write("a b")
    file = write(f'inputs = "corpus.txt"\nout = "out"\n{line}', "job.toml")
    result = cli("job", file, "--run-id=1")
    assert (result.code, json.loads(result.out)["exit_code"]) == (2, 2)
    assert "Beam option" in result.err
    with pytest.raises(gramloom.SettingsError) as caught:
        gramloom.job(file, "1")
    for piece in ("Kq7w", "Zx9v", "Jm3p"):
        assert piece not in result.out + result.err + whole_chain(caught.value)


@pytest.mark.parametrize(
    "login", ["me@corp:Kq7w%zzZx9v@", "me:Kq7w/Zx9v@", "me:Kq7w@Zx9v@", "me:Kq7w Zx9v@"]
)
def test_a_password_that_the_driver_misreads_is_not_shown(cli, trained, login):
    port = free_port()  # The options pin the connection to loopback, however the rest is misread.
    url = f"postgresql://{login}127.0.0.1/db?host=127.0.0.1&hostaddr=127.0.0.1&port={port}"
    with pytest.raises(gramloom.GramloomError, match="PostgreSQL") as caught:
        gramloom.load(trained, url, table="t")
    shown = whole_chain(caught.value) + cli("load", trained, url, "--table=t").err
    assert "Kq7w" not in shown
    assert "Zx9v" not in shown


def test_a_key_with_a_slash_reaches_the_store_and_no_output(cli, write, monkeypatch, s3):
    monkeypatch.setenv("S", "77/Kq7w+Zx9v")
    absent = s3("absent.txt").replace("s3://", "s3://key:${S}@")
    result = cli("job", write(f'inputs = "{absent}"\nout = "out"', "job.toml"), "--run-id=1")
    assert result.code == 3
    assert "bucket/absent.txt" in result.err
    assert "Kq7w" not in result.out + result.err


def test_a_password_in_a_misplaced_argument_is_not_shown(cli, trained):
    result = cli("info", trained, "postgresql://me:Kq7w'Zx9v@db/x")
    assert result.code == 2
    assert "postgresql://me:***@db/x" in result.err


@pytest.mark.parametrize(
    ("written", "expanded"),
    [
        ("s3://key:${S}@bucket/a", "s3://key:a%2Fb%26c%20d@bucket/a"),
        ("postgresql://me@corp:${S}@db/x", "postgresql://me@corp:a%2Fb%26c%20d@db/x"),
        ("postgresql://db/x?password=${S}&a=b", "postgresql://db/x?password=a/b%26c%20d&a=b"),
        ("postgresql://db/x?${S}", "postgresql://db/x?a/b&c d"),
        ("s3://bucket/${S}/me@home.txt", "s3://bucket/a/b&c d/me@home.txt"),
        ("${S}/me@home.txt", "a/b&c d/me@home.txt"),
        ("--label=${S}", "--label=a/b&c d"),
    ],
)
def test_a_variable_is_escaped_where_a_url_needs_it(monkeypatch, written, expanded):
    monkeypatch.setenv("S", "a/b&c d")
    assert expand(written) == expanded


@pytest.mark.parametrize(
    "template", ["s3://key:${S}@bucket", "postgresql://db/x?password=${S}", "--api_key=${S}"]
)
def test_no_piece_or_spelling_of_a_secret_survives(monkeypatch, template):
    rng = random.Random(template)
    for _ in range(8):
        redaction._masks.clear()
        pieces = ["".join(rng.choices("QXZqxz789", k=rng.randint(3, 12))) for _ in range(3)]
        secret = "".join(piece + rng.choice("/@&%?#:+ '\"\\\n=") for piece in pieces) + "é"
        monkeypatch.setenv("S", secret)
        url = expand(template)
        spellings = [secret, quote(secret), quote_plus(secret), json.dumps(secret), secret.lower()]
        for text in [url, repr(url), repr(secret), repr(secret.encode()), *spellings, *pieces]:
            shown = redact(f"cannot use {text}: try again")
            assert not any(piece.lower() in shown.lower() for piece in pieces), (secret, shown)
            assert shown.startswith("cannot use ")
            assert shown.endswith(": try again")
            assert redact(shown) == shown


def test_what_is_no_secret_stays_readable(monkeypatch):
    for name, value in {"N": "1", "DATA": "/data", "PASS": "2", "HOME_DIR": "/srv/corpus"}.items():
        monkeypatch.setenv(name, value)
        expand(f"${{{name}}}/x")
    hide_credentials("--tokenizer=words", "--tokens", "words", "--phrase-passes=2")
    hide_credentials("postgresql://postgres@db:5432/words?application_name=me@corp")
    hide_credentials("snowflake://me@db/a/b?private_key_file=/data/words")
    hide_credentials("s3://id:Kq7w/Zx9v@data/words/me@corp.txt")
    message = "epoch 1/2 of /data/words, in the corpus at db:5432"
    assert redact(message) == message
    assert redact("/srv/corpus/a.txt does not exist") == "${HOME_DIR}/a.txt does not exist"
    hide_credentials("postgresql://me:postgres@db")
    assert redact("postgresql://me:postgres@db") == "postgresql://me:***@db"


def test_a_variable_with_a_secrets_name_masks_no_word_of_its_path(monkeypatch):
    for name, value in {"PWD": "/home/run", "S3_KEY": "corpus/2027", "PIN_KEY": "Kq7w"}.items():
        monkeypatch.setenv(name, value)
        expand(f"${{{name}}}/x")
    message = "run 2027 has no corpus"
    assert redact(message) == message
    assert redact("/home/run/corpus/2027/Kq7w") == "${PWD}/${S3_KEY}/${PIN_KEY}"


def test_the_digits_of_a_password_are_not_masked_inside_dates_and_numbers():
    hide_credentials("postgresql://me:20/Winter#2027@db/x")
    message = "run 2027-01-20 has 20,000 tokens (+1.20%)"
    assert redact(message) == message
    assert redact("no port me:20, nor 2027.") == "no port me:***, nor ***."


def test_the_summary_stays_exact_but_for_its_prose(cli, write, monkeypatch):
    for name, value in {"DAY": "2027-01-02", "STATE": "failed", "N": "3", "Q": '", "'}.items():
        monkeypatch.setenv(name, value)
    file = write('inputs = "${DAY}/${STATE}/${N}${Q}.txt"\nout = "out"', "job.toml")
    summary = json.loads(cli("job", file, "--run-id=2027-01-02").out)
    assert summary | {"run_id": "2027-01-02", "status": "failed", "exit_code": 3} == summary
    assert '${DAY}/${STATE}/3", ".txt' in summary["error"]


def test_every_loggers_records_are_masked(caplog):
    hide_credentials("--password=Kq7wZx9v")
    logging.getLogger("gramloom.any").warning("got %r, %d", ["Kq7wZx9v"], 5)
    error = ValueError("Kq7wZx9v")
    logging.getLogger("a.driver").error("failed", exc_info=error)
    assert "got ['***'], 5" in caplog.text
    assert "ValueError: ***" in caplog.text
    assert "Kq7w" not in caplog.text + repr([vars(record) for record in caplog.records])


@pytest.mark.parametrize("kind", [KeyError, gramloom.InputError, KeyboardInterrupt])
def test_an_error_keeps_its_type_and_loses_its_secrets(kind):
    secret = "Kq7wZx9v"
    hide_credentials(f"--password={secret}")
    error = kind(f"no {secret}")
    error.add_note(secret)
    error.__cause__ = FileNotFoundError(2, "No such file", f"/keys/{secret}")
    error.__cause__.__context__ = ValueError({"password": secret})
    with pytest.raises(kind, match=r"no \*\*\*") as caught, system_errors():
        raise error
    assert secret not in whole_chain(caught.value)
    assert "No such file: '/keys/***'" in whole_chain(caught.value)


def test_an_error_that_cannot_be_masked_is_replaced():
    hide_credentials("--password=Kq7wZx9v")
    error = SyntaxError("bad", ("Kq7wZx9v", 1, 1, ""))
    with pytest.raises(RuntimeError, match="SyntaxError: bad") as caught, system_errors():
        raise error
    assert "Kq7w" not in whole_chain(caught.value)
