import pytest

import gramloom
from tests.corpora import topics
from tests.servers import free_port


def test_ordinary_nights_are_published_aligned_and_repeatable(nights, tmp_path):
    assert nights.run("9").outcome == (0, "published")
    second = nights.run("10")
    assert (second.outcome, second.summary["previous"], nights.live) == (
        (0, "published"),
        "9",
        "10",
    )
    assert second.summary["drift"]["mean_cosine"] > 0.95
    assert len(second.summary["checks"]) == 5
    files = {path: path.stat().st_mtime_ns for path in (tmp_path / "out").rglob("*.*")}
    (tmp_path / "in/10.txt").unlink()
    again = nights.command("job", nights.file, "--run-id=10", "--overwrite")
    assert (again.outcome, again.summary["loads"][0]["changed"]) == ((0, "unchanged"), False)
    assert files == {path: path.stat().st_mtime_ns for path in (tmp_path / "out").rglob("*.*")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (topics(10_000), "token_volume: tokens went from 20,000 to 10,000 (-50.0%)"),
        (topics(20_000) * 2, "token_volume: tokens went from 20,000 to 40,000 (+100.0%)"),
        (topics(20_000) + "\0\n" * 100, "bad_record_rate: bad records went from 0.00% to 4.76%"),
        (topics(20_000).replace("t0w", "x"), "vocabulary_churn: 25.0% of the 12 commonest words"),
        (
            "".join(
                f"t{n % 5}w{n // 5 % 10} t{n // 50 % 5}w{n // 5 % 10}\n" for n in range(10_000)
            ),
            "neighbour_overlap",
        ),
    ],
    ids=["half", "doubled", "bad records", "churn", "scrambled"],
)
@pytest.mark.usefixtures("shared_datasets")
def test_a_gate_stops_a_bad_night_until_it_is_accepted(nights, text, message):
    nights.configure(gates="min_neighbour_overlap = 0.7")
    result = nights.after(1).run("2", text=text)
    assert (result.outcome, nights.live) == ((4, "stopped"), "1")
    assert message in result.err
    assert nights.run("2").code == 4
    assert (nights.run("2", "--accept").outcome, nights.live) == ((0, "published"), "2")


def test_held_out_loss_is_a_gate(nights):
    nights.run("1", text=topics(210_000))
    words = topics(210_000).split()[::-1]
    scrambled = "\n".join(" ".join(words[n::21_000]) for n in range(21_000))
    assert "held_out_loss: held-out loss went from" in nights.run("2", text=scrambled).err


@pytest.mark.usefixtures("shared_datasets")
def test_canaries_and_evaluation_files_judge_even_the_first_run(nights, write):
    write("t0w0 t0w1 1\nt0w0 t1w1 9\n", "pairs.txt")
    nights.configure(
        gates='canaries = [["t0w0", "t0w1"], ["t0w0", "t1w0"], ["t0w0", "gone"]]\n'
        'canary_rank = 9\nevaluation_files = ["pairs.txt"]\nmin_evaluation_score = 0.5'
    )
    result = nights.run("1")
    assert [check["passed"] for check in result.summary["checks"]] == [True, False, False, False]
    assert "nothing is live" in result.err


def test_mended_input_needs_overwrite(nights):
    nights.after(1).run("2", text=topics(5000))
    assert "inputs changed; pass --overwrite" in nights.run("2", text=topics(20_000)).err
    assert (nights.run("2", "--overwrite").outcome, nights.live) == ((0, "published"), "2")


def test_stages_run_apart(nights, tmp_path):
    assert nights.run("1", "--stages=prepare").outcome == (0, "partial")
    (tmp_path / "in/1.txt").unlink()
    assert nights.command("job", nights.file, "--run-id=1", "--stages=train,check").outcome == (
        0,
        "partial",
    )
    assert not (tmp_path / "out/current.json").exists()
    assert nights.command("job", nights.file, "--run-id=1", "--stages=publish,load").outcome == (
        0,
        "published",
    )
    assert nights.live == "1"


@pytest.mark.usefixtures("shared_datasets")
def test_a_backfill_moves_nothing_backwards_and_a_rerun_mends_the_warehouse(nights, tmp_path):
    nights.run("2027-01-01")
    nights.run("2027-01-03")
    (tmp_path / "store.db").unlink()
    result = nights.run("2027-01-02")
    assert (result.outcome, result.summary["previous"]) == ((0, "backfilled"), "2027-01-01")
    assert nights.live == "2027-01-03"


def test_rollback(nights):
    nights.after(3)
    for _ in range(2):
        assert (nights.command("rollback", nights.file, "--from=3").outcome, nights.live) == (
            (0, "rolled-back"),
            "2",
        )
    assert (nights.run("3").outcome, nights.live) == ((0, "withdrawn"), "2")
    assert (nights.command("rollback", nights.file).code, nights.live) == (0, "1")
    assert (nights.command("rollback", nights.file).code, nights.live) == (3, "1")
    assert (nights.run("3", "--accept").outcome, nights.live) == ((0, "published"), "3")


@pytest.mark.usefixtures("shared_datasets")
def test_retention_is_opt_in_and_spares_the_live_run_and_other_folders(nights, write, tmp_path):
    write("mine", "out/runs/0/notes.txt")
    nights.after(3).run("9", "--stages=prepare")
    assert len(list((tmp_path / "out/runs").iterdir())) == 5
    nights.configure(top="keep = 2")
    assert nights.run("4").summary["removed"] == ["1", "2"]
    nights.command("rollback", nights.file)
    nights.configure(top="keep = 1")
    nights.run("3")
    assert sorted(path.name for path in (tmp_path / "out/runs").iterdir()) == ["0", "3", "4", "9"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"gates": "max_token_dorp = 1"},
            "[gates]: there is no setting 'max_token_dorp'; did you mean 'max_token_drop'?",
        ),
        ({"top": "epochs = 3"}, "'epochs' belongs under [train]"),
        ({"top": "keep = "}, "cannot read the job file"),
        ({"more": '[[warehouses]]\nurl = "postgresql://me:hunter2@db/x"'}, "`table`: Field"),
        ({"gates": "max_idle_days = -1"}, "[gates]: max_idle_days = -1: Input should be"),
        ({"gates": "canary_rank = 'a'"}, 'canary_rank = "a": Input should be'),
        (
            {"more": "hnsw = true"},
            "error: hnsw = true is for PostgreSQL",
        ),
        ({"more": "top = 5"}, "`top` and `kind` are for the neighbours; add `neighbours_table`"),
        (
            {"more": '[[warehouses]]\nurl = "postgresql://${NOT_SET}"\ntable = "t"'},
            "${NOT_SET}, which is not in",
        ),
    ],
)
def test_a_faulty_job_file_fails_before_any_work(nights, tmp_path, change, message):
    nights.configure(**change)
    result = nights.run("1")
    assert (result.outcome, message in result.err, "hunter2" in result.err) == (
        (2, "failed"),
        True,
        False,
    )
    assert not (tmp_path / "out").exists()


def test_a_run_id_cannot_leave_the_folder(nights):
    assert nights.command("job", nights.file, "--run-id=../x").code == 2


@pytest.mark.usefixtures("shared_datasets")
def test_a_warehouse_that_is_down_holds_no_other_back_and_secrets_reach_no_file(
    nights, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("DB_LOGIN", "me:hunter2")
    nights.configure(
        more='[[warehouses]]\ntable = "t"\n'
        f'url = "postgresql://${{DB_LOGIN}}@127.0.0.1:{free_port()}/x"'
    )
    with caplog.at_level("INFO", "gramloom"):
        result = nights.run("1")
    assert (result.code, result.summary["current"], nights.live) == (75, "1", "1")
    assert result.summary["unjudged"][0]["gate"] == "baseline"
    assert "hunter2" not in result.out + result.err + caplog.text
    assert not any(
        b"hunter2" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()
    )


@pytest.mark.usefixtures("shared_datasets")
def test_an_id_of_another_pattern_never_blocks_later_nights(nights):
    nights.run("2027-01-03")
    assert (nights.run("test").code, nights.live) == (2, "2027-01-03")
    assert nights.run("test", "--accept").outcome == (0, "published")
    assert nights.run("2027-01-04").code == 2
    assert (nights.run("2027-01-04", "--accept").summary["previous"], nights.live) == (
        "test",
        "2027-01-04",
    )


def test_retrying_a_failed_rollback_withdraws_no_second_run(nights, monkeypatch):
    nights.after(3)

    def down(*_):
        raise gramloom.TransientError("down")

    with monkeypatch.context() as patch:
        patch.setattr("gramloom.publish.loading.load_vectors", down)
        assert nights.command("rollback", nights.file).code == 75
    assert (nights.command("rollback", nights.file).code, nights.live) == (0, "2")


@pytest.mark.usefixtures("shared_datasets")
def test_a_run_that_retention_has_passed_is_not_made_again(nights):
    nights.configure(top="keep = 1")
    nights.after(1).run("2")
    assert nights.run("1").outcome == (0, "expired")
