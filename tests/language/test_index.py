"""Whatever happens to the index's files, an answer is that of a sound index."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import gramloom
from gramloom import InputError, NgramModel
from gramloom.language import checked, index_files
from gramloom.language.dataset_index import DatasetIndex
from gramloom.storage.folders import open_dataset
from tests.corpora import TINY, zipf

TEXT = zipf(400, 60, length=(1, 9))
LINES = TEXT.splitlines()


@pytest.fixture(scope="module", autouse=True)
def small_blocks():
    """So that a tiny index has many blocks, and a short query reads few of them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(checked, "BLOCK_BITS", 6)
        yield


@pytest.fixture(scope="module")
def sound(tmp_path_factory, small_blocks):
    folder = tmp_path_factory.mktemp("index")
    (folder / "text.txt").write_text(TEXT)
    NgramModel.load(gramloom.prepare(folder / "text.txt", folder / "d", draws=0, **TINY))
    return folder / "d"


@pytest.fixture
def copy(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "d")


def files(dataset):
    """By name. Those of the counts have their folder's last words before it."""
    found = sorted(file for file in dataset.glob("index/*/*") if file.stat().st_size)
    return {"".join(file.parent.name.split("-", 2)[2:]) + file.name: file for file in found}


def contents(dataset):
    return {name: file.read_bytes() for name, file in files(dataset).items()}


def replace(file, data):
    """Writing in place would pull the pages from under a model that still has them mapped."""
    file.unlink()
    file.write_bytes(data)


QUERIES = {
    "one line": lambda path: NgramModel.load(path).score(LINES[0]),
    "a batch": lambda path: NgramModel.load(path).perplexity(LINES),
    "predict": lambda path: NgramModel.load(path).predict("w0 w1", top=99),
    "count": lambda path: NgramModel.load(path).count_batch(iter(["w0 w1 w0", "w3"])).tolist(),
    "continuation": lambda path: NgramModel.load(path).continuation_probability("w1"),
    "from counts": lambda path: NgramModel.load(path, smoothing="kneser-ney").score(LINES[0]),
    "a lower order": lambda path: NgramModel.load(path, order=2).predict("w1"),
    "tuned": lambda path: (
        NgramModel.load(path, smoothing="add-k", tune=path.parent / "tune.txt").settings.k
    ),
}


@pytest.mark.parametrize("query", QUERIES.values(), ids=QUERIES)
def test_no_damage_to_any_file_changes_an_answer(copy, write, query):
    write(zipf(20, 60, seed=1), "tune.txt")
    expected, random = query(copy), np.random.default_rng(0)
    for name, data in contents(copy).items():
        # The first block is spared, so that only a check of the very rows that are read finds this.
        damaged = np.frombuffer(data, np.uint8).copy()
        start = min(64, len(data) // 2)
        damaged[start:] = random.integers(2, size=len(data) - start)
        replace(files(copy)[name], damaged.tobytes())
        assert query(copy) == expected, name
        replace(files(copy)[name], data)


def test_each_block_that_a_short_query_reads_is_checked(copy):
    dataset, file = open_dataset(copy), files(copy)["levels"]
    ids = NgramModel.load(copy).frame(pa.array(LINES[:1])).ids
    data, noticed = file.read_bytes(), []

    def answers():
        index = DatasetIndex(dataset).index
        return index.score(ids)[0].tolist(), index.rows(ids[None, :3]).tolist()

    expected = answers()
    for start in range(0, len(data), 64):
        replace(file, (data[:start] + b"\1" * 64 + data[start + 64 :])[: len(data)])
        try:
            assert answers() == expected
            noticed.append(False)
        except checked.DamagedIndexError:
            noticed.append(True)
    assert 0 < sum(noticed) < len(noticed) / 4  # The other blocks were not even read.


def test_counts_are_indexed_only_when_they_are_asked_for(copy):
    model = NgramModel.load(copy)
    model.perplexity(LINES), model.predict("w0")
    assert not list(copy.glob("index/*-counts"))
    model.count("w0 w1")
    (folder,) = copy.glob("index/*-counts")
    assert folder.name.endswith("-2-gram-counts")


@pytest.mark.parametrize("smoothing", ["laplace", "kneser-ney", "modified-kneser-ney"])
def test_an_open_model_outlives_its_dataset(copy, smoothing):
    model = NgramModel.load(copy, smoothing=smoothing)
    shutil.rmtree(copy)
    assert 1 < model.perplexity(LINES) < 60


def test_counts_are_not_built_on_a_damaged_index(copy):
    file = files(copy)["levels"]
    replace(file, bytes(file.stat().st_size))
    model = NgramModel.load(copy, smoothing="mle")
    assert model.count(["<s>", "w0"]) == sum(line.split()[0] == "w0" for line in LINES) > 0


@pytest.mark.parametrize("layout", [1, 2])
def test_an_index_of_an_earlier_release_is_replaced(sound, copy, layout):
    folder = files(copy)["levels"].parent
    earlier = folder.rename(folder.with_name(f"{folder.name[:-1]}{layout}"))
    assert gramloom.verify(copy)
    assert NgramModel.load(copy).score("w0") == NgramModel.load(sound).score("w0")
    assert not earlier.exists()


def test_a_query_rebuilds_a_damaged_index_once(sound, copy, caplog):
    file = files(copy)["levels"]
    replace(file, bytes(file.stat().st_size))
    with caplog.at_level("INFO", "gramloom"):
        found = NgramModel.load(copy).perplexity(LINES * 30)  # Enough for several threads.
    assert found == NgramModel.load(sound).perplexity(LINES * 30)
    assert caplog.text.count("the index was damaged") == 1
    assert contents(copy) == contents(sound)


def test_verify_finds_one_wrong_bit_or_a_lost_file_anywhere_in_the_index(copy):
    NgramModel.load(copy).count("w0 w1")
    assert gramloom.verify(copy)
    random, kept = np.random.default_rng(0), shutil.copytree(copy / "index", copy.parent / "kept")
    for name, data in contents(copy).items():
        damaged = bytearray(data)
        damaged[random.integers(len(data))] ^= 1
        for fault in (lambda file: file.write_bytes(damaged), Path.unlink):  # noqa: B023
            fault(file := files(copy)[name])
            with pytest.raises(InputError, match="index was discarded"):
                gramloom.verify(copy)
            assert not file.parent.exists()
            shutil.copytree(kept, copy / "index", dirs_exist_ok=True)


def test_the_index_of_another_dataset_is_not_taken_for_ours(sound, prepare):
    other = prepare("a b c\n", draws=0)
    expected, path = NgramModel.load(other).score("a b"), Path(other.location.path)
    shutil.copytree(files(sound)["levels"].parent, files(path)["levels"].parent, dirs_exist_ok=True)
    assert NgramModel.load(other).score("a b") == expected


def test_a_damaged_index_that_is_read_only_is_rebuilt_in_the_cache(
    sound, copy, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(index_files, "_may_write", lambda home: copy not in home.parents)
    file = files(copy)["levels"]
    replace(file, bytes(file.stat().st_size))
    assert NgramModel.load(copy).perplexity(LINES) == NgramModel.load(sound).perplexity(LINES)
    assert list(tmp_path.glob("cache/gramloom/*/levels"))
    with pytest.raises(InputError, match=f"delete {file.parent}"):
        gramloom.verify(copy)


def test_an_unusable_home_matters_only_if_the_index_has_no_other_place(sound, copy, monkeypatch):
    shutil.rmtree(copy / "index")
    monkeypatch.setenv("XDG_CACHE_HOME", "/dev/null")
    assert NgramModel.load(copy).score("w0") == NgramModel.load(sound).score("w0")
    assert gramloom.verify(copy)
    monkeypatch.setenv("GRAMLOOM_CACHE", "/dev/null/cache")
    with pytest.raises(gramloom.SettingsError, match="set GRAMLOOM_CACHE"):
        NgramModel.load(copy)


@pytest.mark.parametrize("byte", [0xFF, 0x40])
def test_an_offset_that_goes_bad_after_its_check_leads_nowhere(copy, byte):
    model = NgramModel.load(copy)
    model.check_index()
    np.memmap(files(copy)["levels"], np.uint8)[1::4] = byte
    assert len(model.score_batch(LINES).lines) == len(LINES)
    assert len(model.index.entries(3).words) == model.index.size(3)
