"""`Score`, in a pipeline of the user's."""

import pickle
import uuid
from collections import namedtuple

import apache_beam as beam
import pyarrow as pa
import pytest
from apache_beam.metrics import MetricsFilter
from apache_beam.transforms.window import FixedWindows, TimestampedValue

import gramloom
from gramloom.pipelines import ReadCorpus, Score
from tests.filtering.texts import json_lines, sentences

A, B = sentences(2)
Review = namedtuple("Review", ["body", "stars"])


@pytest.fixture
def run(tmp_path):
    """Gives each result with its time and its window's start, by time; and the counters."""
    folder = tmp_path / "results"
    folder.mkdir()

    def save(element, time=beam.DoFn.TimestampParam, window=beam.DoFn.WindowParam):
        found = (int(time), int(window.start), element)
        (folder / uuid.uuid4().hex).write_bytes(pickle.dumps(found))

    def run(build):
        with beam.Pipeline("FnApiRunner") as pipeline:
            build(pipeline) | beam.Map(save)
        counters = pipeline.result.metrics().query(MetricsFilter().with_namespace("gramloom"))
        counts = {each.key.metric.name: each.committed for each in counters["counters"]}
        return sorted(pickle.loads(file.read_bytes()) for file in folder.iterdir()), counts

    return run


def test_each_kind_of_record_gains_its_perplexity_and_keeps_its_window(lm, run):
    a, b = (pytest.approx(gramloom.language_model(lm).perplexity([text])) for text in (A, B))
    given = [
        A,
        B.split(),
        {"body": B, "perplexity": 3, 7: "x"},
        beam.Row(body=A, stars=1),
        Review(f"{A} {A}", 2),
        {"stars": 0},
        pa.record_batch({"n": [1, 2], "body": ["", B]}),
    ]
    found, counts = run(
        lambda pipeline: (
            pipeline
            | beam.Impulse()
            | beam.FlatMap(lambda _: [TimestampedValue(x, n) for n, x in enumerate(given)])
            | beam.WindowInto(FixedWindows(2))
            | Score(lm, text_field="body", max_bad_records=1)
        )
    )
    assert [(time, start) for time, start, _ in found] == [(n, n // 2 * 2) for n in range(7)]
    string, tokens, record, row, review, bad, batch = (element for _, _, element in found)
    assert (string, tokens) == ({"body": A, "perplexity": a}, {"body": B.split(), "perplexity": b})
    assert record == {"body": B, "previous_perplexity": 3, 7: "x", "perplexity": b}
    assert (row.stars, row.perplexity, review.stars, review.perplexity) == (1, a, 2, None)
    assert bad == {"stars": 0, "perplexity": None}
    assert batch.to_pydict() == {"n": [1, 2], "body": ["", B], "perplexity": [None, b]}
    assert counts == {"looping": 1, "empty": 1, "bad_records": 1}


def test_it_follows_read_corpus(lm, general, write, run):
    file = write(
        json_lines([{"id": 1, "text": A}, {"id": 2, "text": sentences(1, 1)[0]}]), "a.jsonl"
    )
    ((_, _, batch),), _ = run(
        lambda pipeline: pipeline | ReadCorpus(file, id_field="id") | Score(lm, against=general)
    )
    assert batch["id"].to_pylist() == ["1", "2"]
    assert [bits < 0 for bits in batch["cross_entropy_difference"].to_pylist()] == [True, False]


def test_mistakes_are_refused_before_the_pipeline_runs(lm, tmp_path):
    with pytest.raises(gramloom.InputError, match="does not exist"):
        Score(tmp_path / "nothing")
    with pytest.raises(gramloom.SettingsError, match="no setting 'keep'"):
        Score(lm, keep=0.5)
    with pytest.raises(gramloom.SettingsError, match="a setting of ReadCorpus"):
        Score(lm, format="csv")
