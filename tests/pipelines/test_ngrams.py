import math
from itertools import pairwise

import kenlm
import numpy as np
import pytest

import gramloom
from gramloom.discounts import estimate_discounts
from gramloom.pipelines import exchange
from gramloom.pipelines.ngrams import count, kneser_ney
from gramloom.pipelines.ngrams.bit_strings import field
from gramloom.pipelines.ngrams.records import PackedNgrams
from gramloom.pipelines.ngrams.word_arrays import Counts
from gramloom.schemas import tables
from gramloom.schemas.settings import PrepareSettings
from tests.corpora import content, spellings, zipf
from tests.oracles.arpa import log_probability, read_arpa
from tests.oracles.kneser_ney import NaiveKneserNey


def stored(dataset, table, length):
    names = spellings(dataset)
    rows = dataset.read(table).to_pylist()
    found = {tuple(names[row[c]] for c in tables.word_columns(length)): row for row in rows}
    assert len(found) == len(rows)
    return found


def assert_matches_oracle(dataset, text):
    order = dataset.manifest.settings.order
    oracle = NaiveKneserNey([line.split() for line in text.splitlines()], order)
    for n in range(1, order + 1):
        assert dataset.manifest.discounts[n - 1].values == pytest.approx(oracle.discounts[n])
        found = stored(dataset, tables.ngrams(n), n)
        if n == 1:
            assert found.pop(("<s>",))["log10_probability"] == -math.inf
        assert found.keys() | {("<unk>",)} == {g for g in oracle.raw if len(g) == n} | {("<unk>",)}
        for gram, row in found.items():
            assert row["count"] == oracle.raw[gram]
            assert row["adjusted_count"] == oracle.adjusted.get(gram, 0)
            expected = math.log10(oracle.probability(gram[:-1], gram[-1]))
            assert abs(row["log10_probability"] - expected) < 2e-6
        if n < order:
            found = stored(dataset, tables.contexts(n), n)
            assert found.keys() == {c for c in oracle.following if len(c) == n}
            for context, row in found.items():
                assert abs(row["log10_backoff"] - math.log10(oracle.backoff(context))) < 2e-6


def assert_sums_to_one(dataset, tmp_path):
    gramloom.export(dataset, tmp_path / "lm.arpa", format="arpa", overwrite=True)
    entries = read_arpa(tmp_path / "lm.arpa")
    words = [gram[0] for gram in entries if len(gram) == 1 and gram != ("<s>",)]
    for context in {gram[:-1] for gram in entries}:
        total = sum(10 ** log_probability(entries, context, word) for word in words)
        assert total == pytest.approx(1, abs=2e-5)


@pytest.mark.parametrize("order", range(1, 7))
@pytest.mark.parametrize(("words", "split_size"), [(3, 200), (12, 300), (60, None)])
def test_random_corpora_match_a_naive_kneser_ney(prepare, tmp_path, order, words, split_size):
    """Small splits make many partitions, so that borders run through contexts of every length."""
    text = zipf(120, words, length=(1, 9), seed=order)
    dataset = prepare(text, order=order, split_size=split_size, draws=0)
    assert_matches_oracle(dataset, text)
    assert_sums_to_one(dataset, tmp_path)


def test_characters_at_order_20_match_too(prepare):
    """A record fills several limbs, most are padded, and no n-gram is as long as the order."""
    lines = zipf(60, 30, length=(1, 4)).splitlines()
    dataset = prepare("\n".join(lines), tokenizer="characters", order=20, split_size=100, draws=0)
    assert not dataset.manifest.rows(tables.ngrams(20).name)
    assert_matches_oracle(dataset, "\n".join(" ".join(line.replace(" ", "▁")) for line in lines))


@pytest.mark.parametrize(
    ("order", "counts_of_counts", "expected"),
    [(1, [2, 1, 1, 0], (0.5, 0.5, 3)), (1, [1, 1, 2, 0], (1 / 3, 0, 3)), (2, [1, 1, 2, 0], None)],
)
def test_discounts_of_an_alphabet_are_those_of_lmplz(order, counts_of_counts, expected):
    found = estimate_discounts(order, counts_of_counts)
    assert found.values == pytest.approx(expected or (0.5, 1, 1.5))


def test_splits_shrink_with_the_units_and_the_order():
    sizes = [
        PrepareSettings(tokenizer=tokenizer, order=order).largest_split
        for tokenizer, order in [("auto", 1), ("auto", 6), ("auto", 12), ("characters", 12)]
    ]
    assert sizes == [2**24, 2**24, 2**23, round(2**24 / 10)]


@pytest.mark.parametrize(("order", "bits"), [(2, 2), (5, 18), (6, 28), (16, 4), (20, 7)])
def test_records_are_divided_sent_and_merged_whatever_their_width(order, bits):
    random = np.random.default_rng(order)
    ids = np.array([0, 2**bits - 1, random.integers(2**bits)], np.int32)
    words = random.choice(ids, (order, 3000), p=[0.9, 0.05, 0.05])  # So that long prefixes tie.
    distinct, repeats = np.unique(words, axis=1, return_counts=True)
    starts = np.unique(random.integers(1, len(repeats), size=9))
    parts = PackedNgrams.of(words, bits).divide(distinct.take(starts, axis=1))
    bounds = [0, *starts[1:], len(repeats)]
    for part, (start, stop) in zip(parts, pairwise(bounds), strict=True):
        merged = PackedNgrams.merged([PackedNgrams.unpack(memoryview(b"".join(part.pack())))])
        found = [field(merged.strings, row, bits) for row in range(order)]
        assert np.array_equal(found, distinct[:, start:stop])
        assert np.array_equal(merged.counts, repeats[start:stop])


def test_estimated_discounts_match_too(prepare):
    text = zipf(1500, 2000)
    dataset = prepare(text, split_size=5000, draws=0)
    assert not any(entry.fallback for entry in dataset.manifest.discounts)
    assert_matches_oracle(dataset, text)


@pytest.mark.parametrize("text", [zipf(500, 40) * 5, "a b\n"], ids=["repeated", "tiny"])
def test_fallback_discounts_are_reported_and_still_sum_to_one(prepare, cli, tmp_path, text):
    dataset = prepare(text)
    assert dataset.manifest.discounts[2].fallback
    assert "fallback discounts" in cli("info", dataset.location).out
    assert_sums_to_one(dataset, tmp_path)


def test_literal_unknown_is_a_word_and_markers_are_dropped(prepare, tmp_path):
    dataset = prepare("a <unk> b </s> <s> c\n<s> a b <unk>\n", tokenizer="whitespace")
    assert dataset.manifest.dropped.marker_tokens == 3
    assert_matches_oracle(dataset, "a <unk> b c\na b <unk>\n")
    assert_sums_to_one(dataset, tmp_path)


def test_words_past_max_vocab_become_unknown(prepare, cli):
    text = zipf(300, 100)
    dataset = prepare(text, max_vocab=20, split_size=500)
    kept = set(spellings(dataset))
    mapped = [[w if w in kept else "<unk>" for w in line.split()] for line in text.splitlines()]
    totals = dataset.manifest.totals
    assert (totals.words, totals.words_over_max_vocab) == (20, len(set(text.split())) - 20)
    assert totals.unknown_tokens == sum(line.count("<unk>") for line in mapped)
    assert kept >= {f"w{word}" for word in range(8)}
    assert "past --max-vocab" in cli("info", dataset.location).out
    assert_matches_oracle(dataset, "\n".join(map(" ".join, mapped)))


def test_kenlm_scores_the_export_as_the_oracle_does(prepare, tmp_path):
    text = zipf(400)
    gramloom.export(prepare(text, order=4, split_size=2000), tmp_path / "lm.arpa", format="arpa")
    oracle = NaiveKneserNey([line.split() for line in text.splitlines()], 4)
    model = kenlm.Model(str(tmp_path / "lm.arpa"))
    for line in zipf(30, 300, seed=1).splitlines():
        words = ("<s>", *(w if (w,) in oracle.raw else "<unk>" for w in line.split()), "</s>")
        expected = sum(
            math.log10(oracle.probability(words[max(0, end - 3) : end], words[end]))
            for end in range(1, len(words))
        )
        assert model.score(line) == pytest.approx(expected, abs=1e-4)


def test_tables_do_not_depend_on_the_split_size(prepare):
    text = zipf(600, length=(1, 20))
    settings = {"order": 4, "sample": 0.01, "draws": 2}
    assert content(prepare(text, split_size=900, **settings)) == content(prepare(text, **settings))


@pytest.mark.parametrize("line", ["{} {} {}", "of the of the {} of the {} of the {}"])
def test_hot_words_and_phrases_do_not_make_partitions_grow(prepare, monkeypatch, line):
    """`<s>` is a quarter of a query log, and `of the` a third of the other text."""
    sizes, merge_parts = [], count.CountNgrams._merge

    def measuring(stage, parts):
        parts = list(parts)
        sizes.append(sum(part.size for part in parts))
        return merge_parts(stage, parts)

    monkeypatch.setattr(count.CountNgrams, "_merge", measuring)
    monkeypatch.setattr(exchange, "_SMALLEST_FAN_OUT", 1000)  # No relays: only partitions merge.
    for lines in (1500, 9000):
        text = "".join(
            line.format(*row.split()) + "\n" for row in zipf(lines, 5000, 3).splitlines()
        )
        prepare(text, order=3, split_size=4000, draws=0)
    assert len(sizes) > 30
    assert max(sizes) < 1.6 * 4000 / 5


@pytest.mark.parametrize("largest", [3, 2**27])
def test_merge_sorts_and_adds_whatever_the_width_of_the_ids(largest):
    random = np.random.default_rng(0)
    words = random.choice(random.integers(largest, size=4), (6, 5000)).astype(np.int32)
    merged = Counts.merged([Counts(words, np.full((1, 5000), 2**32 + 1))])
    distinct, repeats = np.unique(words, axis=1, return_counts=True)
    assert np.array_equal(merged.words, distinct)
    assert np.array_equal(merged.raw, repeats * (2**32 + 1))


def test_probabilities_hold_for_counts_above_32_bits():
    counts = np.array([0, 0, 3 * 2**32, 2**32])
    found = kneser_ney.unigram_probabilities(
        counts, estimate_discounts(1, [0, 0, 0, 0]), counts >= 0
    )
    assert found == pytest.approx([2.0**-34, 0, 0.75, 0.25])
