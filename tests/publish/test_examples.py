"""Each example runs the example job, as far as that can be done without its scheduler."""

import gzip
import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import yaml

from tests.corpora import topics

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def home(tmp_path, write, monkeypatch):
    """A folder with the job file, and a corpus for the date that `date` is made to give."""
    lines = "".join(json.dumps({"body": line}) + "\n" for line in topics(10_000).splitlines())
    write(gzip.compress(lines.encode()), "corpus/2027-01-02/a.jsonl.gz")
    write('#!/bin/sh\n[ "$*" = "-u +%F" ] && echo 2027-01-02\n', "bin/date").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}")
    shutil.copy(EXAMPLES / "job.toml", tmp_path)
    return tmp_path


def live(home):
    return json.loads((home / "vectors/current.json").read_text())["run_id"]


def test_the_cron_line_is_silent_unless_the_job_fails(home):
    command = (EXAMPLES / "crontab").read_text().splitlines()[-1].split(maxsplit=5)[5]
    assert "%" not in command.replace("\\%", "")  # cron would end the line there.
    command = command.replace("\\%", "%").replace("/srv/gramloom", str(home))
    assert subprocess.run(command, shell=True, check=True, capture_output=True).stdout == b""
    assert live(home) == "2027-01-02"
    (home / "job.toml").write_text("broken")
    assert (
        json.loads(subprocess.run(command, shell=True, capture_output=True).stdout)["exit_code"]
        == 2
    )


def test_the_kubernetes_command(home):
    job = yaml.safe_load((EXAMPLES / "cronjob.yaml").read_text())["spec"]["jobTemplate"]["spec"]
    (container,) = job["template"]["spec"]["containers"]
    assert job["podFailurePolicy"]["rules"][0]["onExitCodes"]["containerName"] == container["name"]
    script = container["args"][0].replace(container["volumeMounts"][0]["mountPath"], str(home))
    subprocess.run([*container["command"], script], check=True)
    assert live(home) == "2027-01-02"


def test_the_airflow_tasks_in_turn(home):
    airflow = mock.MagicMock(AirflowFailException=LookupError)
    names = ("airflow.exceptions", "airflow.providers.standard.operators.python", "airflow.sdk")
    with pytest.MonkeyPatch.context() as patch:
        for name in names:
            patch.setitem(sys.modules, name, airflow)
        runpy.run_path(EXAMPLES / "airflow_dag.py")
    for task in (call.kwargs for call in airflow.PythonOperator.call_args_list):
        work = task["python_callable"]
        work.__globals__["JOB_FILE"] = home / "job.toml"
        work(
            **{
                name: value.replace("{{ ds }}", "2027-01-02")
                for name, value in task["op_kwargs"].items()
            }
        )
    assert live(home) == "2027-01-02"
    with pytest.raises(LookupError, match="matches no files"):
        work("prepare", "2027-01-03")
