"""Real Flink and Spark clusters, and Dataflow's job graph. `make test-clusters` runs these."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

import gramloom
from gramloom.storage.folders import open_dataset, open_folders
from tests.corpora import checksums, zipf
from tests.filtering.texts import dirty, json_lines
from tests.manual.pages import example
from tests.pipelines.clusters import ENGINES, Flink, environment, flink_cluster, spark_cluster
from tests.servers import minio_server, wait_for

pytestmark = pytest.mark.clusters

TEXT = zipf(30_000, 5000) + "我爱北京天安门\n" * 50
SETTINGS = {"split_size": 12_000, "phrases": 1}  # A hundred splits: enough for relays.
PATIENCE = 300


@pytest.fixture(scope="module", params=[flink_cluster, spark_cluster], ids=["flink", "spark"])
def cluster(request):
    with request.param() as started:
        yield started


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clusters")
    (folder / "text.txt").write_text(TEXT)
    dataset = gramloom.prepare(folder / "text.txt", folder / "dataset", **SETTINGS)
    return SimpleNamespace(file=folder / "text.txt", checksums=checksums(dataset))


@contextmanager
def preparing(cluster, inputs, out, *flags):
    settings = [f"--{name.replace('_', '-')}={value}" for name, value in SETTINGS.items()]
    command = ["prepare", inputs, "--out", out, *settings]
    with driving(cluster, *command, *flags) as driver:
        yield driver


@contextmanager
def driving(cluster, *arguments):
    with subprocess.Popen(
        [sys.executable, "-m", "gramloom", *arguments, *cluster.options],
        env=environment(),
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as driver:
        try:
            yield driver
        finally:
            if driver.poll() is None:
                os.killpg(driver.pid, signal.SIGKILL)


def ending(driver):
    log = driver.communicate(timeout=PATIENCE)[1]
    return driver.returncode, log


def wait_for_file(driver, folder, pattern):
    wait_for(lambda: driver.poll() is not None or any(folder.glob(pattern)), PATIENCE)
    assert driver.poll() is None, ending(driver)


def test_both_workers_make_the_local_runners_files_on_s3(cluster, tmp_path):
    only_the_job_server_knows = (
        ["--execution_mode_for_batch=PIPELINED", "--max_bundle_size=100"]
        if isinstance(cluster, Flink)
        else ["--storage_level=MEMORY_AND_DISK"]
    )
    with minio_server() as bucket:
        bucket.put("text.txt", TEXT.encode())
        expected = gramloom.prepare(bucket("text.txt"), tmp_path / "local", **SETTINGS)
        with preparing(cluster, bucket("text.txt"), bucket("out"), *only_the_job_server_knows) as p:
            wait_for(lambda: p.poll() is not None or bucket.keys("out/vocabulary"), PATIENCE)
            addresses = cluster.addresses()
            code, log = ending(p)
        assert code == 0, log
        assert checksums(open_dataset(bucket("out"))) == checksums(expected)
        assert not bucket.keys("out/_gramloom")
    assert cluster.busy_workers() == 2
    assert addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


def test_the_manuals_command(cluster, write, tmp_path):
    """The cluster has each of its options, with true values for the placeholders."""
    runner = "FlinkRunner" if isinstance(cluster, Flink) else "SparkRunner"
    _, *words = example("clusters.md", runner).words
    placeholder = re.compile("(HOST|JAR|localhost).*")
    for option in (word for word in words if "=" in word):
        assert any(ours.startswith(placeholder.sub("", option)) for ours in cluster.options), option
    write(zipf(100), "text/1.txt")
    arguments = (word.replace("s3://bucket", str(tmp_path)) for word in words if "=" not in word)
    with driving(cluster, *arguments) as driver:
        code, log = ending(driver)
    assert code == 0, log
    assert open_dataset(tmp_path / "dataset").manifest.totals.documents == 100


def test_filter_keeps_the_local_runners_records(cluster, corpus, write, tmp_path):
    file = write(json_lines(dirty(300) * 3), "dirty.jsonl")  # Every score is tied.
    model = corpus.file.with_name("dataset")
    expected = gramloom.filter(model, file, tmp_path / "local", keep=0.2503, split_size=30_000)
    flags = ("--out", tmp_path / "out", "--keep=0.2503", "--split-size=30000")
    with driving(cluster, "filter", model, file, *flags) as driver:
        code, log = ending(driver)
    assert code == 0, log
    assert open_folders(tmp_path / "out")[0].manifest == expected.manifest
    assert (expected.manifest.report.kept, gramloom.verify(tmp_path / "out").keys()) == (
        901,
        {"corpus"},
    )


def test_bad_input_is_reported_as_it_is_locally(cluster, write, tmp_path):
    with preparing(cluster, write(b"a b\n\xff\n"), tmp_path / "out") as driver:
        code, log = ending(driver)
    assert code == 3, log
    assert re.search(r"error: \S+, line 2: byte 1 .* --max-bad-records\n$", log), log
    assert not (tmp_path / "out").exists()


def test_a_misspelt_option_is_refused(cluster, corpus, tmp_path):
    with preparing(cluster, corpus.file, tmp_path / "out", "--max_bundel_size=5") as driver:
        code, log = ending(driver)
    assert (code, "--max_bundel_size is neither" in log) == (2, True), log


def test_a_run_survives_cancelling_and_the_loss_of_a_worker(cluster, corpus, tmp_path):
    out, on_flink = tmp_path / "out", isinstance(cluster, Flink)
    with preparing(cluster, corpus.file, out) as driver:
        wait_for_file(driver, out, "phrases/*.parquet")
        if on_flink:
            os.killpg(driver.pid, signal.SIGINT)  # As Ctrl-C does: the job server gets it too.
        else:
            driver.terminate()
        code, log = ending(driver)
    assert code == 128 + (signal.SIGINT if on_flink else signal.SIGTERM), log
    assert re.search(r"started job (gramloom-\S+)\n(.*\n)*.*cancelling job \1\n", log), log
    wait_for(lambda: not cluster.running())
    if on_flink:
        job = cluster.jobs()[-1]
        assert (job["state"], job["jid"] in log) == ("CANCELED", True)
    assert not (out / "manifest.json").exists()

    with preparing(cluster, corpus.file, out) as driver:
        wait_for_file(driver, out, "_gramloom/scratch/stages/count-n-grams/*.records")
        cluster.kill_worker()
        code, log = ending(driver)
    if on_flink:  # It restarts nothing unless it is told to. Spark repeats the lost tasks.
        assert code == 75, log
        wait_for(lambda: cluster.ask("overview")["taskmanagers"] == 1)
        with preparing(cluster, corpus.file, out) as driver:
            code, log = ending(driver)
    assert code == 0, log
    assert checksums(open_dataset(out)) == corpus.checksums
    assert gramloom.verify(out)


_DRY_RUN = """
import json, sys
sys.path.append(sys.argv[1])

def refuse_the_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        attempts.append(event)
        raise OSError("no network")

attempts, found = [], {}
sys.addaudithook(refuse_the_network)
import google.auth
google.auth.default = lambda *_, **__: attempts.append("credentials")
from apache_beam.runners.dataflow.dataflow_runner import DataflowRunner
from gramloom.cli.main import execute

def run_pipeline(runner, pipeline, options, run=DataflowRunner.run_pipeline):
    result = run(runner, pipeline, options)
    components = runner.proto_pipeline.components
    found["name"] = result.job.proto.name
    found["steps"] = [step.unique_name for step in components.transforms.values()]
    found["staged"] = str(components.environments)
    return result

DataflowRunner.run_pipeline = run_pipeline
code = execute(sys.argv[2:])
print(json.dumps(found | {"code": code, "attempts": attempts}))
"""


def test_the_dataflow_job_builds_offline(s3):
    s3.put("dataflow.txt", TEXT.encode())
    options = "--project=my-project --region=europe-west1 --temp_location=gs://bucket/tmp"
    arguments = ["prepare", s3("dataflow.txt"), "--out", s3("dataflow"), *options.split()]
    flags = ["--runner=DataflowRunner", "--dry_run=true", "--no_auth"]
    done = subprocess.run(
        [sys.executable, "-c", _DRY_RUN, ENGINES / "gcp", *arguments, *flags],
        capture_output=True,
        text=True,
    )
    assert "the job is sound" in done.stderr, done.stderr
    job = json.loads(done.stdout)
    assert (job["code"], job["attempts"]) == (2, [])
    assert re.fullmatch("gramloom-[0-9a-f]{8}", job["name"])
    assert {"ReadCorpus/Read", "Count n-grams/Receive", "Write manifest"} <= set(job["steps"])
    assert re.search(r"gramloom-[\d.]+-py3-none-any\.whl", job["staged"])
