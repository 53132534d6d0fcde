"""Mixes of n-gram models: as they are asked, and as one ARPA file."""

import gzip
import json
import math

import numpy as np
import pyarrow as pa
import pytest

import gramloom
from gramloom import InputError, NgramModel, SettingsError
from gramloom.language import tuning
from tests.corpora import TINY, zipf
from tests.language.models import (
    WORDS,
    arpa_text,
    backed_off,
    load_in_kenlm,
    random_entries,
    sentences,
)
from tests.oracles.arpa import log_probability, read_arpa


def news(lines, seed):
    return zipf(lines, 30, length=(1, 7), seed=seed)


def law(lines, seed):
    """It shares some of the words of the news, at other frequencies."""
    return news(lines, seed).replace("w", "w1").replace("w10", "w3")


@pytest.fixture(scope="module")
def domains(tmp_path_factory):
    """A dataset of order 3, and the ARPA file of a pruned one of order 4."""
    folder = tmp_path_factory.mktemp("domains")
    for name, text, more in [("news", news, {}), ("law", law, {"order": 4, "prune": [0, 0, 1]})]:
        (folder / f"{name}.txt").write_text(text(300, 0))
        settings = TINY | more | {"draws": 0, "tokenizer": "whitespace"}
        gramloom.prepare(folder / f"{name}.txt", folder / name, **settings)
        gramloom.export(folder / name, folder / f"{name}.arpa", format="arpa")
    (folder / "tune.txt").write_text(news(240, 1) + law(80, 1))
    return folder


def mixed_probability(parts, weights, context, word):
    """A part gives nothing to a word that it lacks, and reads it as `<unk>` in a context."""
    total = 0
    for entries, weight in zip(parts, weights, strict=True):
        if (word,) in entries:
            own = tuple(each if (each,) in entries else "<unk>" for each in context)
            total += weight * 10 ** log_probability(entries, own, word)
    return total


def assert_every_context_sums_to_one(entries):
    words = [gram[0] for gram in entries if len(gram) == 1 and gram != ("<s>",)]
    top = max(map(len, entries))
    for context in [(), *(gram for gram in entries if len(gram) < top)]:
        total = sum(10 ** log_probability(entries, context, word) for word in words)
        assert total == pytest.approx(1, abs=1e-5), context


def test_a_mix_is_the_weighted_sum_of_its_parts(write):
    parts = [
        random_entries(3),
        random_entries(4, 1, words=WORDS[3:], dropped=0.3),
        random_entries(2, 2, words=["z", "a"]),
    ]
    first, *others = (
        write(arpa_text(entries), f"{index}.arpa") for index, entries in enumerate(parts)
    )
    model = gramloom.language_model(first, mix=others, mix_weight="0.5,0.3")
    texts, expected = sentences(12, 3, ["z", "unseen", *WORDS]), []
    for text in texts:
        words = ("<s>", *text.replace("unseen", "<unk>").split(" "), "</s>")
        expected += [
            mixed_probability(parts, [0.5, 0.3, 0.2], words[:end], words[end])
            for end in range(1, len(words))
        ]
    scores = model.score_batch(texts)
    assert 10**scores.log10_probability == pytest.approx(expected, rel=1e-5)
    assert scores.totals.unknown == " ".join(texts).count("unseen")
    ids = model.frame(pa.array(texts[:1])).ids
    stepwise = [model.distribution(ids[:end])[ids[end]] for end in range(1, len(ids))]
    assert stepwise == pytest.approx(expected[: len(stepwise)], rel=1e-5)
    alone = gramloom.language_model(first, mix=others, mix_weight=[1, 0, 0])
    assert alone.score("a b") == pytest.approx(sum(backed_off(parts[0], "a b")))


def test_tuned_weights_give_the_least_perplexity(domains):
    lines, first = (domains / "tune.txt").read_text().splitlines(), domains / "news"
    tuned = gramloom.language_model(first, mix=domains / "law.arpa", tune=domains / "tune.txt")
    assert tuned.weights == pytest.approx([0.75, 0.25], abs=0.06)
    assert tuned.distribution(tuned.frame(pa.array(["w11 w3"])).ids[:-1]).sum() == pytest.approx(
        1, abs=1e-5
    )
    for change in (-0.01, 0.01):
        rival = gramloom.language_model(
            first, mix=domains / "law.arpa", mix_weight=tuned.weights[0] + change
        )
        assert tuned.perplexity(lines) < rival.perplexity(lines)
        assert tuned.fingerprint() != rival.fingerprint()


def test_a_long_text_to_tune_on_is_thinned_evenly(monkeypatch):
    monkeypatch.setattr(tuning, "_MOST_TOKENS", 300)
    owners = np.repeat([0, 1, 2], [5000, 3000, 2000])
    batches = np.array_split(np.eye(3)[:, owners], 37, axis=1)
    assert tuning.best_mix_weights(batches) == pytest.approx([0.5, 0.3, 0.2], abs=0.01)


def test_the_merged_file_is_normalised_loads_in_kenlm_and_beats_its_parts(cli, domains, tmp_path):
    models, out = [domains / "news", domains / "law.arpa"], tmp_path / "mixed.arpa"
    done = json.loads(
        cli("mix", *models, "--tune", domains / "tune.txt", "--out", out, "--json").out
    )
    merged, parts = (
        read_arpa(out),
        [read_arpa(domains / name) for name in ("news.arpa", "law.arpa")],
    )
    assert merged.keys() == parts[0].keys() | parts[1].keys()
    assert sum(done["ngrams"]) == len(merged)
    for gram in merged.keys() - {("<s>",)}:
        exact = mixed_probability(parts, done["weights"], gram[:-1], gram[-1])
        assert merged[gram][0] == pytest.approx(math.log10(exact), abs=1e-5)
    assert_every_context_sums_to_one(merged)
    lines, peer = (news(200, 2) + law(100, 2)).splitlines(), load_in_kenlm(out)
    ours = NgramModel.load(out)
    assert ours.score_batch(lines).lines == pytest.approx(
        [peer.score(line) for line in lines], abs=1e-4
    )
    assert ours.perplexity(lines) < min(NgramModel.load(each).perplexity(lines) for each in models)


@pytest.mark.parametrize("weights", [(), (1, 0, 0)])
def test_irregular_parts_still_merge_into_a_normalised_file(write, tmp_path, weights):
    """They are not normalised; one has gaps, one has stray markers, and one lists every word."""
    stray = {("<s>", "<s>"): (-1, 0), ("<s>", "<s>", "a"): (-1, 0), ("</s>", "a"): (-1, 0)}
    full = {("a", word): (-0.1, 0) for word in [*WORDS[:4], "z", "</s>", "<unk>"]}
    parts = [
        random_entries(4, words=WORDS[:4], dropped=0.4, unknown=False),
        random_entries(3, 1, words=["z", "a"]) | stray,
        random_entries(2, 2, words=[*WORDS[:4], "z"]) | full,
    ]
    paths = [write(arpa_text(entries), f"{index}.arpa") for index, entries in enumerate(parts)]
    gramloom.mix(paths, tmp_path / "mixed.arpa.gz", mix_weight=weights)
    out = write(gzip.decompress((tmp_path / "mixed.arpa.gz").read_bytes()), "mixed.arpa")
    assert_every_context_sums_to_one(read_arpa(out))
    assert load_in_kenlm(out).score("a b z") == pytest.approx(
        NgramModel.load(out).score("a b z"), abs=1e-4
    )


def test_a_mix_that_would_mislead_or_destroy_is_refused(domains, trained, write):
    first, second = domains / "news", domains / "law.arpa"
    for settings, message in [
        ({"mix_weight": [0.5, 0.2]}, "add up to 0.7"),
        ({"mix_weight": [0.2, 0.3, 0.5]}, "each of the 2 models"),
        ({"order": 5}, "none of the models"),
    ]:
        with pytest.raises(SettingsError, match=message):
            gramloom.language_model(first, mix=second, **settings)
    with pytest.raises(SettingsError, match="needs a dataset"):
        gramloom.language_model(second, mix=second, smoothing="laplace")
    with pytest.raises(InputError, match="different tokens"):
        gramloom.language_model(first, mix=trained)
    assert gramloom.language_model(second, mix=trained).tokenizer.spec.name == "auto"
    kept = write("mine", "out.arpa")
    for models, out, settings, message in [
        ([first], kept, {}, "at least two"),
        ([first, second], kept, {}, "already exists"),
        ([first, second], second, {"overwrite": True}, "one of the models"),
        ([first, second], kept, {"tune": kept.parent, "overwrite": True}, "among the files"),
        ([first, second], kept, {"encoding": "gbk", "overwrite": True}, "needs `tune`"),
    ]:
        with pytest.raises(SettingsError, match=message):
            gramloom.mix(models, out, **settings)
    assert kept.read_text() == "mine"
