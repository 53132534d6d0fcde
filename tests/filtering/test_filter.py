"""The command: what it keeps, what it reports, and how far its output can be trusted."""

import json
import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gramloom
from gramloom import InputError, SettingsError, TransientError
from gramloom.pipelines.filtering import judge, keeping, models
from gramloom.reading.inputs import find_inputs
from gramloom.storage.locations import Location
from gramloom.storage.locks import locked
from tests.corpora import checksums
from tests.filtering.texts import dirty, json_lines, kept, record_files, scores, sentences, stored

RECORDS = dirty(100)
SPLIT = {"split_size": 8000}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    file = tmp_path_factory.mktemp("dirty") / "dirty.jsonl"
    file.write_text(json_lines(RECORDS))
    return file


@pytest.fixture(scope="module")
def best(lm, corpus):
    """Tests must not change it."""
    return gramloom.filter(lm, corpus, corpus.with_name("best"), keep=0.25, **SPLIT)


def listing(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_the_best_quarter_of_a_dirty_file_is_its_clean_records(lm, best):
    found, model = kept(best), gramloom.language_model(lm)
    assert Counter(record["kind"] for record in found) == {"clean": 100}
    assert found == [
        record | {"perplexity": pytest.approx(model.perplexity([record["text"]]), rel=1e-6)}
        for record in RECORDS
        if record["kind"] == "clean"
    ]
    assert len(record_files(best)) > 3


def test_the_report_and_the_scores_account_for_every_record(best, corpus):
    report, rows = best.manifest.report, scores(best)
    reasons = {"clean": None, "shuffled": "scrambled", "empty": "empty", "looping": "looping"}
    found = Counter(row["reason"] for row in rows if row["reason"])
    assert +Counter(report.reasons) == found
    assert found["scrambled"] > 80
    for row in rows:  # By chance, some shuffles leave a record fluent enough.
        row["reason"] = {"beyond_keep": "scrambled"}.get(row["reason"], row["reason"])
    assert [(row["file"], row["line"], row["reason"], row["kept"]) for row in rows] == [
        (str(corpus), n, reasons[r["kind"]], r["kind"] == "clean") for n, r in enumerate(RECORDS, 1)
    ]
    assert (report.records, report.kept) == (400, 100)
    ranked = sorted(row["perplexity"] for row in rows if row["perplexity"])
    for quantile in [*report.spread, report.cutoff]:
        exact = ranked[max(math.ceil(quantile.share * len(ranked)) - 1, 0)]
        assert quantile.score == quantile.sample.score == pytest.approx(exact, rel=1e-7)
        assert quantile.sample.text == RECORDS[quantile.sample.line - 1]["text"]
    assert report.cutoff.score == max(record["perplexity"] for record in kept(best))
    for kind in ("empty", "looping"):
        first = next(record for record in RECORDS if record["kind"] == kind)
        assert report.samples[kind].line == first["n"] + 1


@pytest.mark.parametrize(
    ("settings", "wanted"),
    [({"keep": 0.34}, [1]), ({"keep": 0.67}, [1, 2]), ({"keep": 0.34, "min_order_gain": 0}, [2])],
)
def test_scrambled_common_words_come_after_a_sound_record_of_rare_ones(
    write, tmp_path, settings, wanted
):
    """A model by hand: `x y` is rare but expected, and `the of` is common but never seen."""
    unigrams = {"<unk>": -6, "<s>": -99, "</s>": -1, "the": -1, "of": -1, "x": -5, "y": -5}
    lines = ["\\data\\", "ngram 1=7", "ngram 2=1", "\\1-grams:"]
    lines += [f"{log}\t{word}\t{-0.3 if word == 'y' else 0}" for word, log in unigrams.items()]
    model = write("\n".join([*lines, "\\2-grams:", "-0.1\tx y", "\\end\\", ""]), "hand.arpa")
    corpus = write("x y\nthe of\ny x\n")
    out = gramloom.filter(model, corpus, tmp_path / "out", **settings)
    rows = scores(out)
    assert [row["perplexity"] for row in rows] == pytest.approx(
        [10 ** (6.4 / 3), 10, 10 ** (11.3 / 3)], rel=1e-5
    )
    assert [row["line"] for row in rows if row["kept"]] == wanted
    assert +Counter(out.manifest.report.reasons) == Counter(
        row["reason"] for row in rows if row["reason"]
    )


def test_the_command_prints_a_summary_and_finds_its_output_up_to_date(cli, lm, corpus, best):
    command = ["filter", lm.location, corpus, "--out", best.location, "--split-size=8000"]
    before = (best.location / "manifest.json").stamp()
    lines = cli(*command, "--keep", "0.25").out.splitlines()
    assert lines[0].endswith(f"kept 100 of 400 records (25.0%), in {best.location}/records")
    assert [line.split()[:2] for line in lines[2:6]] == [
        [str(best.manifest.report.reasons[name]), name.removesuffix("_keep")]
        for name in ("empty", "looping", "scrambled", "beyond_keep")
    ]
    assert sum("dirty.jsonl:" in line for line in lines) == 12
    assert json.loads(cli(*command, "--keep=0.25", "--json").out)["corpus"]["report"]["kept"] == 100
    assert cli("info", best.location).out.splitlines()[: len(lines)] == lines
    assert cli("verify", best.location).code == 0
    refused = cli(*command, "--keep=0.5")
    assert (refused.code, "made with --keep 0.25, not 0.5" in refused.err) == (2, True)
    assert (best.location / "manifest.json").stamp() == before


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        ("--keep 25", 2, "write 0.25 for a quarter"),
        ("--keep 0", 2, "--keep 0"),
        ("--max-perplexity nan", 2, "--max-perplexity"),
        ("--max-perplexty 5", 2, "did you mean --max-perplexity"),
        ("--text-field body", 3, "no field 'body'"),
        ("--against nowhere", 3, "does not exist"),
        ("--runner=DaskRunner", 2, "needs --dask_client_address"),
    ],
)
def test_a_mistake_leaves_nothing(cli, lm, corpus, tmp_path, flags, code, message):
    result = cli("filter", lm.location, corpus, "--out", tmp_path / "out", *flags.split())
    assert (result.code, message in result.err) == (code, True), result.err
    assert not (tmp_path / "out").exists()


def test_ties_go_to_the_earlier_record_however_the_work_is_split(lm, write, tmp_path):
    texts = sorted(sentences(3), key=lambda text: gramloom.language_model(lm).perplexity([text]))
    file = write(json_lines({"n": n, "text": texts[n % 3]} for n in range(60)), "a.jsonl")
    for size, workers in ((None, 1), (700, 3)):
        out = gramloom.filter(
            lm, file, tmp_path / str(size), keep=0.5, split_size=size, workers=workers
        )
        assert [r["n"] for r in kept(out)] == sorted([*range(0, 60, 3), *range(1, 30, 3)])


def test_a_bound_is_inclusive_and_junk_never_fills_a_share(lm, corpus, best, tmp_path, caplog):
    bound = sorted(record["perplexity"] for record in kept(best))[9]
    out = gramloom.filter(lm, corpus, tmp_path / "out", keep=0.9, max_perplexity=bound)
    assert kept(out) == [record for record in kept(best) if record["perplexity"] <= bound]
    assert out.manifest.report.reasons["over_max_perplexity"] == 190
    assert "360 records were wanted, but only 10 qualify" in caplog.text


def test_a_model_that_lies_in_the_input_folder_is_not_among_the_records(lm, tmp_path):
    folder = tmp_path / "crawl"
    gramloom.export(lm, folder / "lm.arpa", format="arpa")
    with pytest.raises(InputError, match="nothing but the model"):
        gramloom.filter(folder / "lm.arpa", folder, tmp_path / "out")
    (folder / "a.txt").write_text("\n".join(sentences(3)))
    assert (
        gramloom.filter(folder / "lm.arpa", folder, tmp_path / "out").manifest.report.records == 3
    )


def test_against_finds_the_domain(lm, general, write, tmp_path):
    records = [{"domain": d, "text": t} for d in range(4) for t in sentences(25, d, seed=d)]
    file = write(json_lines(records), "a.jsonl")
    out = gramloom.filter(lm, file, tmp_path / "out", against=general, keep=0.2)
    lowest = sorted(filter(None, (row["cross_entropy_difference"] for row in scores(out))))[:20]
    assert sorted(r["cross_entropy_difference"] for r in kept(out)) == pytest.approx(lowest)
    assert {record["domain"] for record in kept(out)} == {0}
    with pytest.raises(SettingsError, match="its general model changed"):
        gramloom.filter(lm, file, out, keep=0.2)


def test_bad_records_are_counted_over_all_splits_and_set_aside(lm, write, tmp_path):
    lines = json_lines(RECORDS[:60]).splitlines()
    lines[1] = lines[58] = "{broken"
    file, out = write("\n".join(lines), "a.jsonl"), tmp_path / "out"
    with pytest.raises(InputError, match=r"a.jsonl, line 59: it is not a whole JSON"):
        gramloom.filter(lm, file, out, max_bad_records=1, split_size=2000)
    assert not out.exists()
    report = gramloom.filter(
        lm, file, out, max_bad_records=2, split_size=2000, keep=1
    ).manifest.report
    assert (report.records, report.bad_records) == (58, 2)
    assert [record["n"] for record in kept(out)] == [
        r["n"] for r in RECORDS[:60] if r["kind"] in ("clean", "shuffled") and r["n"] not in (1, 58)
    ]
    rejected = pq.read_table(out / "rejected", columns=["line", "record"]).to_pydict()
    assert rejected == {"line": [2, 59], "record": [b"{broken"] * 2}


def test_nothing_to_read_is_an_error_but_nothing_to_keep_is_not(cli, lm, write, tmp_path):
    with pytest.raises(InputError, match="has no records"):
        gramloom.filter(lm, write("id,text\n", "a.csv"), tmp_path / "out")
    with pytest.raises(InputError, match="takes files"):
        gramloom.filter(lm, pa.table({"text": ["a"]}), tmp_path / "out")
    result = cli("filter", lm.location, write("\n\n"), "--out", tmp_path / "out", "--keep=1")
    assert (result.code, "kept 0 of 2 records" in result.out) == (0, True), result.err


def test_a_failed_run_is_not_complete_and_a_rerun_scores_only_what_it_must(
    lm, corpus, best, tmp_path, monkeypatch
):
    out, judged, real = tmp_path / "out", [], judge.Judge.judge
    monkeypatch.setattr(judge.Judge, "judge", lambda *given: judged.append(1) or real(*given))
    with monkeypatch.context() as patch:
        patch.setattr(keeping.KeepRecords, "conclude", lambda *_: Path(tmp_path, "x").read_text())
        with pytest.raises(TransientError):
            gramloom.filter(lm, corpus, out, keep=0.25, **SPLIT)
    for read in (gramloom.verify, lambda out: find_inputs([out / "records"], [])):
        with pytest.raises(InputError, match="unfinished"):
            read(out)
    judged.clear()
    next(out.rglob("*.ranks")).write_bytes(b"damaged by a power cut")
    gramloom.filter(lm, corpus, out, keep=0.25, **SPLIT)
    assert len(judged) == 1
    assert listing(out) == listing(Path(best))


def test_a_replacement_leaves_no_old_file_and_a_failed_one_costs_nothing(lm, write, tmp_path):
    file, out = write(json_lines(RECORDS), "in/a.jsonl"), tmp_path / "in/out"
    gramloom.filter(lm, file.parent, out, **SPLIT)
    (out / "notes.txt").write_text("mine")
    before = listing(out)
    file.write_text(json_lines(RECORDS) + "{broken")
    with pytest.raises(SettingsError, match="its inputs changed"):
        gramloom.filter(lm, file.parent, out, **SPLIT)
    with pytest.raises(InputError, match="line 401"):
        gramloom.filter(lm, file.parent, out, overwrite=True, **SPLIT)
    assert listing(out) == before

    file.unlink()
    write(sentences(1)[0], "in/b.txt")
    new = gramloom.filter(lm, file.parent, out, overwrite=True, keep=1)
    assert listing(out).keys() == {"manifest.json", "notes.txt", *checksums(new)}
    assert stored(out).decode() == sentences(1)[0] + "\n"
    (out / "records/more.txt").write_text("a b")
    with pytest.raises(InputError, match=r"more.txt is not in the manifest"):
        gramloom.verify(out)


def test_a_folder_that_is_not_ours_to_write_is_refused(lm, corpus, best, write, tmp_path):
    with pytest.raises(SettingsError, match="holds a dataset, not a corpus"):
        gramloom.filter(lm, corpus, lm, overwrite=True)
    with pytest.raises(SettingsError, match="holds files that are not a gramloom corpus"):
        gramloom.filter(
            lm, corpus, write("a", "mine/records/0000000.txt").parents[1], overwrite=True
        )
    with pytest.raises(SettingsError, match="lies inside"):
        gramloom.filter(lm, best.location / "records", best, overwrite=True)
    with locked(Location.of(tmp_path / "out")), ThreadPoolExecutor(1) as other:
        assert type(other.submit(gramloom.filter, lm, corpus, tmp_path / "out").exception()) is (
            TransientError
        )


def test_a_corpus_is_not_filtered_into_itself(cli, lm, best):
    result = cli("filter", lm.location, best.location, "--out", best.location, "--overwrite")
    assert (result.code, "is both an input and the output" in result.err) == (2, True)


def test_the_output_stands_for_its_records_but_is_not_read_beside_its_input(lm, write, tmp_path):
    def found(path):
        return [str(source) for source in find_inputs([path], []).sources]

    file = write(json_lines(RECORDS[:40]), "in/a.jsonl")
    out = Path(gramloom.filter(lm, file, tmp_path / "in/out", keep=0.5, split_size=2000))
    records = list(map(str, record_files(out)))
    assert found(out) == found(out / "records") == found(tmp_path / "*/out") == records
    assert found(file.parent) == found(tmp_path / "in/**/*.jsonl") == [str(file)]
    again = gramloom.filter(lm, out, tmp_path / "again")
    assert kept(again) == [r | {"previous_perplexity": r["perplexity"]} for r in kept(out)]

    file.rename(file.with_name("b.jsonl"))
    with pytest.raises(InputError, match="holds other files beside"):
        found(file.parent)
    Path(records[0]).unlink()
    with pytest.raises(InputError, match="is missing or damaged"):
        found(out)


def test_a_worker_refuses_another_model_than_the_drivers(lm, general):
    address = models.ModelAddress.of(lm, {})
    address.close()
    with pytest.raises(TransientError, match="finds another model"):
        replace(address, location=general.location).open()
    assert address.open().fingerprint() == address.fingerprint


def test_everything_can_live_on_object_storage(lm, corpus, best, s3, tmp_path, monkeypatch):
    monkeypatch.setenv("GRAMLOOM_CACHE", str(tmp_path))
    for name in ("manifest.json", *checksums(lm)):
        s3.put(f"filter/lm/{name}", Path(lm, name).read_bytes())
    s3.put("filter/a.jsonl", corpus.read_bytes())
    places = (s3("filter/lm"), s3("filter/a.jsonl"), s3("filter/out"))
    gramloom.filter(*places, scratch=s3("filter/tmp"), split_size=20_000)
    out = gramloom.filter(*places, keep=0.25, overwrite=True)
    (shard,) = out.manifest.tables["records"]
    assert (out.location / shard.path).read().to_pybytes() == stored(best)
    assert len(out.location.files()) == 3
    assert not Location.of(s3("filter/tmp")).files()
    assert "endpoint" not in out.manifest.model_dump_json()
