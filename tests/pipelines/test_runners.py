"""The runners that need no Java. Flink and Spark are in `test_clusters.py`."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import zipfile
from dataclasses import replace

import apache_beam as beam
import pyarrow as pa
import pytest
from apache_beam.runners.dask.dask_runner import DaskRunner

import gramloom
from gramloom import InputError, SettingsError, TransientError
from gramloom.pipelines import Prepare
from gramloom.pipelines.running import restart
from gramloom.pipelines.running.failures import job_failure, submission_failure
from gramloom.pipelines.running.staging import wheel_of_this_installation
from gramloom.storage.folders import open_dataset
from gramloom.storage.locations import Location
from tests.corpora import TINY, checksums, counts
from tests.logs import FIELDS, as_dicts, clicks
from tests.servers import dask_cluster, portable_service, wait_for


def test_prepare_is_one_beam_job(small, prepare, monkeypatch):
    runs, run = [], beam.Pipeline.run
    monkeypatch.setattr(beam.Pipeline, "run", lambda pipeline: runs.append(1) or run(pipeline))
    prepare(small.file, phrases=1)
    assert len(runs) == 1


def test_a_run_with_nothing_to_do_leaves_no_temporary_folder(small, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    gramloom.prepare(small.file, small.dataset.location, **small.settings)
    assert not list(tmp_path.iterdir())


def test_dask_gives_the_same_files_and_errors_and_survives_a_killed_worker(
    small, prepare, cli, tmp_path, monkeypatch
):
    with dask_cluster() as cluster:
        on_dask = {"beam_options": cluster.options}
        with pytest.raises(InputError, match=r"^\S+, line 2: byte 1 .* `max_bad_records`$"):
            prepare(b"a b\n\xff\n", **on_dask)
        (tmp_path / "bad.txt").write_bytes(b"\xff\n")
        result = cli("prepare", tmp_path / "bad.txt", "--out", tmp_path / "d", *cluster.options)
        assert (result.code, result.err.endswith("--max-bad-records\n")) == (3, True), result.err

        in_memory = pa.table({"text": ["a b", "b c"]})
        assert counts(prepare(in_memory, order=1, **on_dask)) == {"a": 1, "b": 2, "c": 1}

        log = pa.Table.from_pylist(as_dicts(clicks()))
        events = FIELDS | {"session_gap": "20m", "split_size": 32_000}
        assert checksums(prepare(log, **events, **on_dask)) == checksums(prepare(log, **events))

        with monkeypatch.context() as patch:  # As if the driver's disk were not the workers'.
            begin, unseen = restart.begin, (Location.of(tmp_path / "unseen/probe"),)
            patch.setattr(restart, "begin", lambda *a, **k: replace(begin(*a, **k), probes=unseen))
            with pytest.raises(SettingsError, match=r"cannot see .* that every worker shares"):
                prepare(small.file, **on_dask)

        with beam.Pipeline(DaskRunner(), argv=cluster.options[1:]) as pipeline:  # Beam's own.
            texts = pipeline | beam.Create(["a b", "b c"])
            texts | Prepare(tmp_path / "from-strings", order=1, **TINY)
        pipeline.result.client.close()
        assert counts(open_dataset(tmp_path / "from-strings")) == {"a": 1, "b": 2, "c": 1}

        choice = {"keep": 0.3, "split_size": 6000}
        here, there = (
            gramloom.filter(small.dataset, small.file, tmp_path / name, **choice, **options)
            for name, options in (("here", {}), ("there", on_dask))
        )
        assert (there.manifest, there.manifest.report.kept) == (here.manifest, 276)

        def kill_one():
            wait_for(lambda: list(tmp_path.glob("scratch/*/exchange/count-n-grams/*")))
            cluster.workers[0].send_signal(signal.SIGKILL)

        killer = threading.Thread(target=kill_one)
        killer.start()
        dataset = prepare(small.file, scratch=tmp_path / "scratch", **small.settings, **on_dask)
        killer.join()
        assert checksums(dataset) == small.checksums
        assert cluster.workers[0].wait(5) == -signal.SIGKILL
        assert not list((tmp_path / "scratch").iterdir())


def test_the_portable_runner_gives_the_same_files_through_its_own_shuffle(
    small, prepare, monkeypatch, caplog
):
    files, read = [], Location.read
    monkeypatch.setattr(Location, "read", lambda *given: files.append(given[0]) or read(*given))
    with portable_service() as options, caplog.at_level("INFO", "gramloom"):
        dataset = prepare(small.file, beam_options=options, **small.settings)
        assert checksums(dataset) == small.checksums
        assert files
        assert not [file for file in files if "/exchange/" in file.path]
        assert "PortableRunner has started job job-" in caplog.text
        with pytest.raises(InputError, match=r"^\S+, line 2: byte 1 .* `max_bad_records`$"):
            prepare(b"a b\n\xff\n", beam_options=options)
        with pytest.raises(SettingsError, match="--max_bundel_size is neither"):
            prepare(small.file, beam_options=[*options, "--max_bundel_size=3"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--runner=PortableRunner --job_endpoint=127.0.0.1:1", "PortableRunner cannot reach"),
        ("--runner=PortableRunner --job_endpoint=127.0.0.1:1 --min-cuont=3", "--min-cuont"),
        ("--runner=PortableRunner", "needs --job_endpoint"),
        ("--runner=DaskRunner", "needs --dask_client_address"),
        ("--runner=SteamRunner", "--runner=SteamRunner"),
        ("--runner=DataflowRunner --region=r", "needs --project"),
        ("--runner=DataflowRunner --project=p --region=r", "install apache-beam[gcp]"),
        ("--max_bundle_size=3", "--max_bundle_size is neither"),
    ],
)
def test_a_runner_that_cannot_work_fails_before_it_starts(
    cli, small, tmp_path, monkeypatch, options, message
):
    monkeypatch.setitem(sys.modules, "apache_beam.runners.dataflow.internal.apiclient", None)
    result = cli("prepare", small.file, "--out", tmp_path / "d", *options.split())
    assert (result.code, message in result.err) == (2, True), result.err
    assert not (tmp_path / "d").exists()


@pytest.mark.parametrize(
    ("classify", "error", "expected"),
    [
        (job_failure, RuntimeError("x\nModuleNotFoundError: No module named 'a'"), SettingsError),
        (
            job_failure,
            RuntimeError("the task manager was lost\n\tat a.B(B.java:1)"),
            TransientError,
        ),
        (submission_failure, FileNotFoundError(2, "No such file", "java"), SettingsError),
        (submission_failure, ConnectionRefusedError(), TransientError),
    ],
)
def test_only_a_failure_that_may_pass_asks_for_a_retry(classify, error, expected):
    failure = classify("FlinkRunner", error)
    assert type(failure) is expected
    assert "B.java" not in str(failure)


def test_credentials_from_the_environment_stay_out_of_the_job(s3):
    assert os.environ["AWS_SECRET_ACCESS_KEY"].encode() not in pickle.dumps(Location.of(s3("a")))


def _prepare_in_child(small, out):
    dataset = gramloom.prepare(small.file, out, workers=2, **small.settings)
    sys.exit(checksums(dataset) != small.checksums)


def test_prepare_works_in_a_forked_child(small, prepare, tmp_path):
    prepare(small.file, workers=2, order=1)  # This leaves idle threads in Beam's pool.
    child = multiprocessing.get_context("fork").Process(
        target=_prepare_in_child, args=(small, tmp_path / "d")
    )
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_the_staged_wheel_installs_and_is_whole(tmp_path):
    wheel = wheel_of_this_installation(tmp_path)
    assert (
        "Requires-Dist: numba"
        in zipfile.ZipFile(wheel)
        .read(wheel.name.replace("-py3-none-any.whl", ".dist-info/METADATA"))
        .decode()
    )
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pip",
            "install",
            "-q",
            "--no-index",
            "--no-deps",
            "--target=site",
            wheel,
        ],
        cwd=tmp_path,
        check=True,
    )
    script = "import gramloom.pipelines.ngrams.word_arrays as module; print(module.__file__)"
    found = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path / "site", capture_output=True, text=True
    )
    assert found.stdout.startswith(str(tmp_path))


def test_everything_can_live_on_object_storage(small, s3):
    settings, expected = small.settings, small.checksums
    Location.of(s3("语料 1/a.txt")).write(small.text.encode())
    dataset, model = gramloom.run(
        s3("语料 1/?.txt"),
        s3("out"),
        scratch=s3("tmp"),
        dim=8,
        epochs=2,
        checkpoint_every=0.2,
        **settings,
    )
    without_paths = {
        path: sum_ for path, sum_ in checksums(dataset).items() if "documents" not in path
    }
    assert without_paths.items() <= expected.items()
    assert gramloom.verify(s3("out")).keys() == {"dataset", "model"}
    assert not Location.of(s3("tmp")).files()
    assert "endpoint" not in dataset.manifest.model_dump_json()
    gramloom.export(model, s3("vectors.txt"), format="word2vec")
    assert (
        gramloom.Embeddings.load(s3("vectors.txt")).tokens == gramloom.Embeddings.load(model).tokens
    )
    again = gramloom.prepare(s3("语料 1"), s3("out/dataset"), **TINY, order=1, overwrite=True)
    assert {file.path for file in again.location.files()} == {
        f"bucket/out/dataset/{name}" for name in ("manifest.json", *checksums(again))
    }


def test_verify_names_what_is_wrong(cli, prepare, small):
    dataset = prepare(small.text)
    root = dataset.location
    assert cli("verify", root).out == f"dataset: all {len(checksums(dataset))} shards are sound\n"
    (root / "sequences/0000000.parquet").move(root / "sequences/copy.parquet")
    (root / "vocabulary/0000000.parquet").write(b"junk")
    result = cli("verify", root)
    assert result.code == 3
    for fault in (
        "sequences/0000000.parquet is missing",
        "vocabulary/0000000.parquet is damaged",
        "copy.parquet is not in",
    ):
        assert fault in result.err
