"""Real servers on loopback, started and stopped by whoever needs them."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def process(*command, **options):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([str(part) for part in command], **(quiet | options)) as started:
        try:
            yield started
        finally:
            started.kill()


@contextmanager
def dask_cluster():
    """A scheduler and two workers, as `dask scheduler` and `dask worker` start them."""
    from distributed import Client

    port, dask = free_port(), (sys.executable, "-m", "dask")
    address = f"tcp://127.0.0.1:{port}"
    quiet = ("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0")
    with ExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory())
        stack.enter_context(process(*dask, "scheduler", f"--port={port}", *quiet, cwd=home))
        worker = (
            *dask,
            "worker",
            address,
            "--nthreads=1",
            "--no-nanny",
            f"--local-directory={home}",
        )
        workers = [stack.enter_context(process(*worker, *quiet, cwd=home)) for _ in range(2)]
        with Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        options = ["--runner=DaskRunner", f"--dask_client_address={address}"]
        yield SimpleNamespace(options=options, workers=workers)


@contextmanager
def portable_service():
    """Beam's local job service. It binds its servers to every interface, so they are rebound."""
    from unittest import mock

    from apache_beam.runners.portability.local_job_service import LocalJobServicer
    from grpc._server import _Server

    bind = _Server.add_insecure_port

    def on_loopback(server, address):
        return bind(server, f"127.0.0.1:{address.rpartition(':')[2]}")

    with mock.patch.object(_Server, "add_insecure_port", on_loopback):
        service = LocalJobServicer()
        endpoint = f"--job_endpoint=localhost:{service.start_grpc_server()}"
        try:
            yield ["--runner=PortableRunner", endpoint, "--environment_type=LOOPBACK"]
        finally:
            service.stop()


# moto checks a put's condition and then writes, so it is given one request at a time, as S3 would.
_S3 = """
import sys, threading
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import run_simple
app, lock = DomainDispatcherApplication(create_backend_app), threading.Lock()
def in_turn(environ, respond):
    with lock:
        return list(app(environ, respond))
run_simple("127.0.0.1", int(sys.argv[1]), in_turn, threaded=True)
"""


@contextmanager
def s3_server():
    """Yields a function from a key to its address in a new bucket."""
    import boto3

    port = free_port()
    with process(sys.executable, "-c", _S3, port):
        wait_for(lambda: listening(port))
        boto3.client("s3", endpoint_url=f"http://127.0.0.1:{port}").create_bucket(Bucket="bucket")
        options = f"endpoint_override=127.0.0.1:{port}&scheme=http&region=us-east-1"
        yield lambda key: f"s3://bucket/{key}?{options}"


@contextmanager
def postgres_server():
    """From the `initdb` on PATH, which must have pgvector. Yields the URL."""
    assert shutil.which("initdb"), (
        "put PostgreSQL with pgvector on PATH, or use `make test-services`"
    )
    port, user = free_port(), {"user": "nobody"} if os.geteuid() == 0 else {}  # It refuses root.
    with tempfile.TemporaryDirectory() as home:
        Path(home, "password").write_text("hunter2-secret")
        if user:
            shutil.chown(home, "nobody")
        create = ["initdb", "-D", "data", "-U", "loader", "-E", "UTF8", "-A", "scram-sha-256"]
        subprocess.run(
            [*create, "--pwfile=password", "--no-locale", "--no-sync"],
            check=True,
            cwd=home,
            stdout=subprocess.DEVNULL,
            **user,
        )
        control = ["pg_ctl", "-D", "data", "-l", "log", "-s"]
        subprocess.run(
            [*control, "-o", f"-h 127.0.0.1 -p {port} -k ''", "start"], check=True, cwd=home, **user
        )
        try:
            yield f"postgresql://loader:hunter2-secret@127.0.0.1:{port}/postgres"
        finally:
            subprocess.run([*control, "-m", "immediate", "stop"], check=True, cwd=home, **user)
