import math
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

import gramloom
from gramloom.schemas import tables
from tests.corpora import documents, zipf


def corpus():
    random = np.random.default_rng(0)
    planted = ["new york", "new york times", "ha ha ha", "ice cream", "new", "ice_cream"]
    lines = [line.split() for line in zipf(900, 300, length=(1, 12)).splitlines()]
    for line in lines[::3]:
        line.insert(random.integers(len(line) + 1), random.choice(planted))
    return [" ".join(line).split() for line in lines]


def naive_pass(lines, score, threshold, least):
    words, pairs = (
        Counter(w for line in lines for w in line),
        Counter(p for line in lines for p in pairwise(line)),
    )
    total, found = words.total(), {}
    for (a, b), count in pairs.items():
        ratio = total / (words[a] * words[b])
        value = (
            (count - least) * ratio
            if score == "mikolov"
            else math.log(count * ratio) / -math.log(count / total)
        )
        if count >= least and value > threshold:
            found[a, b] = value
    joined = []
    for line in lines:
        joined.append(out := [])
        rest = list(line)
        while rest:
            take = 2 if tuple(rest[:2]) in found else 1
            out.append("_".join(rest[:take]))
            del rest[:take]
    return found, joined


@pytest.mark.parametrize(("score", "threshold"), [("mikolov", 8), ("npmi", 0.3)])
def test_two_passes_match_a_naive_oracle_and_queries_join_alike(
    prepare, tmp_path, score, threshold
):
    lines = corpus()
    settings = {"phrases": 2, "phrase_score": score, "phrase_threshold": threshold, "min_count": 3}
    dataset = prepare("\n".join(map(" ".join, lines)), split_size=3000, **settings)
    rows, joined = dataset.read(tables.PHRASES).to_pylist(), lines
    for round_ in (1, 2):
        found, joined = naive_pass(joined, score, threshold, 3)
        assert {
            (r["left"], r["right"]): r["score"] for r in rows if r["round"] == round_
        } == pytest.approx(found)
    assert documents(dataset) == joined
    assert any("new_york_times" in line for line in joined)

    scored = gramloom.NgramModel.load(dataset).score_batch([" ".join(line) for line in lines])
    assert scored.token.to_pylist() == [token for line in joined for token in [*line, "</s>"]]
    model = gramloom.train(dataset, tmp_path / "m", dim=8)
    vectors = gramloom.Embeddings.load(model)
    assert vectors.index("New York") == vectors.index("new_york")
    assert gramloom.infer(model, ["Ice cream"])["vector"][0].as_py() == pytest.approx(
        vectors["ice_cream"]
    )


def test_a_pass_that_finds_nothing_changes_nothing(prepare):
    assert documents(prepare("a b\nc d e", phrases=1)) == [["a", "b"], ["c", "d", "e"]]
