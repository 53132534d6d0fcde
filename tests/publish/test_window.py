from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gramloom
from gramloom import InputError, SettingsError
from gramloom.publish.job_file import JobFile
from gramloom.publish.window import DatedInputs, days_of
from gramloom.reading.inputs import find_inputs
from gramloom.storage.locations import Location
from tests.corpora import topics


@pytest.fixture
def window(write, tmp_path):
    """The paths that a run would read, and its window, given the job's inputs and the files."""

    def window(inputs, days, files, run_id="2027-01-02"):
        for name, content in files.items():
            write(content, name)
        text = f"inputs = {inputs}\nwindow_days = {days}\nout = 'out'"
        job = JobFile.read(Location.of(write(text, "job.toml")))
        found = DatedInputs.find(job.top.dated_inputs, days_of(job.top, run_id), job.path, [])
        read = find_inputs(found.paths, []).with_checksums().fingerprints()
        names = [str(Path(each.path).relative_to(tmp_path)) for each in read]
        return names, found.window(read, job.prepare)

    return window


@pytest.mark.parametrize("run_id", ["2027-01-02", "20270102", "run_2027-01-02T02:30:00+00:00"])
def test_the_window_ends_on_the_runs_day(window, run_id, caplog):
    days = ["2026-12-29", "2026-12-30", "2027-01-01", "2027-01-02", "2027-01-03"]
    read, found = window(["{date}.txt"], 4, {f"{day}.txt": day for day in days}, run_id)
    assert read == ["2026-12-30.txt", "2027-01-01.txt", "2027-01-02.txt"]
    assert (found.first, found.last) == (date(2026, 12, 30), date(2027, 1, 2))
    assert (found.missing, found.idle_days) == ([date(2026, 12, 31)], 0)
    assert "no file for 1 of the days (most recently 2026-12-31)" in caplog.text


def test_formats_folders_globs_and_variables(window, monkeypatch):
    monkeypatch.setenv("date", "a%d")
    files = {
        "a%d/2027/01/02/x.txt": "1",
        "a%d/2027/01/01/_SUCCESS": "",
        "a%d/2026/12/31/y.txt": "2",
        "b/202612-0.txt": "3",
        "b/202701-0.txt": "4",
        "b/202611-0.txt": "too old",
    }
    read, found = window(["${date}/{date:%Y/%m/%d}", "b/{date:%Y%m}-*.txt"], 3, files)
    assert [files[name] for name in read] == ["2", "1", "3", "4"]
    assert (found.missing, found.idle_days) == ([date(2027, 1, 1)], 0)


@pytest.mark.parametrize(
    ("later", "idle"),
    [({}, 3), ({3: "", 4: ""}, 3), ({2: "b", 3: "a", 4: "a"}, 2), ({2: "a", 4: "c"}, 0)],
)
def test_a_day_is_idle_if_any_feed_has_no_file_an_empty_one_or_a_copy(window, later, idle):
    files = {f"a/0{day}": text for day, text in ({1: "a"} | later).items()}
    files |= {f"b/0{day}": f"day {day}" for day in range(1, 5)}
    _, found = window(["b/{date:%d}", "a/{date:%d}"], 4, files, "2027-01-04")
    assert found.idle_days == idle


def test_a_file_with_only_a_header_makes_an_idle_day(window, tmp_path):
    pq.write_table(pa.table({"text": pa.array([], pa.string())}), tmp_path / "02.parquet")
    files = {"31.csv": "text\nopen\n", "01.csv": "text\n"}
    assert window(["{date:%d}.*"], 3, files)[1].idle_days == 2


@pytest.mark.parametrize(
    ("inputs", "run_id", "error", "message"),
    [
        (["{date}.txt"], "7", SettingsError, "must name the window's last day"),
        (["{date}.txt"], "2027-01", SettingsError, "must name the window's last day"),
        (["{run_id}.txt"], "2027-01-02", SettingsError, "window_days needs an input with a"),
        (["{date:%F/%H}"], "2027-01-02", SettingsError, r"write \* in place of the time"),
        (["{date}.txt", "{date}.cvs"], "2027-01-02", InputError, "would be .*2027-01-02.cvs"),
    ],
)
def test_slips_are_errors(window, inputs, run_id, error, message):
    with pytest.raises(error, match=message):
        window(inputs, 3, {"2027-01-02.txt": "a"}, run_id)


def test_a_broken_link_is_no_missing_day(window, tmp_path):
    (tmp_path / "2027-01-01").mkdir()
    (tmp_path / "2027-01-01/a.txt").symlink_to("gone")
    with pytest.raises(InputError, match="is a link to a file that does not exist"):
        window(["{date}"], 2, {"2027-01-02/a.txt": "a"})


def test_a_window_of_text_fills_up_rests_for_a_day_and_is_stopped_when_its_feed_dies(write):
    file = write(
        'inputs = ["in/{date}.txt", "fixed.txt"]\nwindow_days = 9\nout = "out"\nkeep = 1\n'
        "[prepare]\norder = 1\nsample = 0\n[train]\ndim = 16\n[gates]\nmax_idle_days = 1",
        "job.toml",
    )
    write("always read", "fixed.txt")
    for day in (1, 2):
        write(topics(20_000, seed=day), f"in/2027-01-0{day}.txt")
    gramloom.job(file, "2027-01-01")
    doubled = gramloom.job(file, "2027-01-02")
    assert {check.gate: check.value for check in doubled.checks}["token_volume"] > 0.9
    assert gramloom.info(file.parent / "out")["dataset"]["inputs"]["files"] == 3

    rested = gramloom.job(file, "2027-01-03")
    assert (rested.status, rested.to_json()["window"]["missing"][-1]) == ("published", "2027-01-03")
    with pytest.raises(gramloom.GateError, match="idle_days: the last 2 of the window's days"):
        gramloom.job(file, "2027-01-04")
    assert not (file.parent / "out/runs/2027-01-02").exists()
