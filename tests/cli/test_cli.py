import json
import os
import pty
import re
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gramloom
from tests.corpora import zipf

GRAMLOOM = [sys.executable, "-m", "gramloom"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--order", "21"], "--order 21: Input should be less than or equal to 20"),
        (["--dim=0"], "--dim 0"),
        (["--dim=many"], "--dim"),
        (["--sample=2"], "--sample 2"),
        (["--learning-rate=nan"], "--learning-rate nan"),
        (["--model=glove"], "skipgram"),
        (["--encoding=klingon"], "--encoding klingon"),
        (["--min-cuont", "3"], "did you mean --min-count?"),
        (["--frobnicate=1"], "neither a gramloom setting nor a Beam option"),
    ],
)
def test_bad_settings_exit_2_with_one_line(cli, write, tmp_path, flags, message):
    result = cli("run", write(zipf(9)), "--out", tmp_path / "out", *flags)
    assert result.code == 2
    assert message in result.err
    assert result.err.count("\n") == 1
    assert not (tmp_path / "out").exists()


def test_the_api_refuses_a_misspelt_keyword(tmp_path):
    with pytest.raises(gramloom.SettingsError, match="did you mean 'epochs'"):
        gramloom.train(tmp_path, tmp_path / "out", epoch=3)


def test_wrong_folders_exit_3(cli, trained, tmp_path):
    for arguments, message in [
        (("similar", trained / "dataset", "a"), "is a dataset, and a finished model is needed"),
        (("info", tmp_path), "is not a gramloom dataset or model"),
        (("train", tmp_path / "absent", "--out", tmp_path / "m"), "does not exist"),
        (("similar", trained, "absent"), "no vector for 'absent'"),
    ]:
        result = cli(*arguments)
        assert result.code == 3
        assert message in result.err


def test_info(cli, trained):
    found = json.loads(cli("info", trained, "--json").out)
    assert found == gramloom.info(trained)
    assert found["dataset"]["totals"]["tokens"] == 60_000
    assert found["model"]["tables"]["embeddings"]["rows"] == 50
    assert "6,000 documents, 60,000 tokens, 50 words" in cli("info", trained).out


def test_export_keeps_an_existing_file(cli, trained, write):
    path = write("precious")
    assert cli("export", trained, "--format=arpa", "--out", path).code == 2
    assert path.read_text() == "precious"
    assert cli("export", trained, "--format=arpa", "--out", path, "--overwrite").code == 0
    assert path.read_text().startswith("\\data\\\n")


def test_a_worker_failure_is_one_line_with_no_traceback(write, tmp_path):
    command = [*GRAMLOOM, "prepare", write(b"a b\n\xff\n"), "--out", tmp_path / "out"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (3, "")
    assert re.fullmatch(r"gramloom: error: .*corpus.txt, line 2: .*\n", result.stderr)


def run_and_list_modules(*arguments):
    """The command's result, whose last line of output names the modules that it loaded."""
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); "
    script += "from gramloom.cli.main import main; main()"
    result = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True)
    assert result.returncode == 0
    result.modules = set(result.stdout.decode().splitlines()[-1].split())
    assert "cyclopts" in result.modules
    return result


@pytest.fixture(scope="module")
def piped_training(trained, tmp_path_factory):
    out = tmp_path_factory.mktemp("piped") / "model"
    return run_and_list_modules("train", trained, "--epochs=1", "--dim=24", "--json", "--out", out)


def test_progress_is_a_bar_on_a_terminal_and_lines_elsewhere(piped_training, trained, tmp_path):
    assert b"epoch 1/1: loss" in piped_training.stderr
    assert b"\r" not in piped_training.stderr
    assert json.loads(piped_training.stdout.splitlines()[0])["model"]["settings"]["epochs"] == 1
    screen, terminal = pty.openpty()
    pty.tty.tcsetwinsize(terminal, (24, 100))
    command = [*GRAMLOOM, "train", trained, "--epochs=1", "--dim=24", "--out", tmp_path / "model"]
    subprocess.run(command, stderr=terminal, stdout=subprocess.PIPE, check=True)
    assert re.search(rb"\repoch 1/1: +\d+%\|.*<.* tokens/s", os.read(screen, 1 << 16))


def test_commands_load_only_what_they_need(piped_training, trained):
    assert not run_and_list_modules("--help").modules & {"numpy", "pyarrow"}
    query = run_and_list_modules("similar", trained, "t0w0")
    assert not query.modules & {"apache_beam", "numba", "torch"}
    assert not piped_training.modules & {"apache_beam", "torch"}


def test_a_local_prepare_loads_no_client_of_beams_and_no_pandas(tmp_path):
    # Without pandas, Arrow has no Python value for this time, which is in a bad record.
    texts = [*zipf(50).splitlines(), None]
    rows = {"text": texts, "at": pa.array(range(1, len(texts) + 1), pa.timestamp("ns"))}
    pq.write_table(pa.table(rows), tmp_path / "in.parquet")
    flags = "--text-field=text", "--id-field=at", "--max-bad-records=1", "--min-count=1"
    result = run_and_list_modules(
        "prepare", tmp_path / "in.parquet", *flags, "--out", tmp_path / "out"
    )
    assert "apache_beam" in result.modules
    assert not result.modules & {"boto3", "google.cloud.storage", "pandas", "pymongo"}
    (record,) = pq.read_table(tmp_path / "out/rejected")["record"].to_pylist()
    assert json.loads(record) == {"text": None, "at": "1970-01-01 00:00:00.000000051"}


def test_the_api_opens_no_socket_and_leaves_the_callers_logging_alone(write, tmp_path):
    script = (
        "import logging, socket, sys, grpc, gramloom\n"
        "def refuse(*_, **__): raise SystemExit('network')\n"
        "socket.socket.connect = socket.socket.listen = grpc.server = grpc.insecure_channel = refuse\n"
        "try: gramloom.prepare(*sys.argv[1:3])\n"
        "except gramloom.InputError: print(logging.getLogger().handlers)\n"
        "print('failed quietly', file=sys.stderr)\n"
        "print(gramloom.prepare(*sys.argv[3:], min_count=1, beam_options=['--runner=DirectRunner']))"
    )
    paths = [write(b"\xff", "bad.txt"), tmp_path / "a", write(zipf(50)), tmp_path / "b"]
    result = subprocess.run([sys.executable, "-c", script, *paths], capture_output=True, text=True)
    assert result.stdout.startswith("[]\n")
    assert result.stderr.startswith("failed quietly\n")
    assert "gramloom dataset" in result.stdout
