"""Counts, the ranker and the measures of quality, each against a plain version."""

import math
import random
from collections import Counter, defaultdict

import numpy as np
import pytest

from gramloom.arrays import Ragged, offsets_of
from gramloom.items import counting, ranker
from gramloom.items.counts import BY_COUNT, PARTNERS, Partners
from gramloom.items.evidence import judge
from gramloom.items.groups import Groups
from gramloom.items.prediction import PredictingVectors
from gramloom.items.ranker import Ranker, log_total
from gramloom.items.together import SIGNALS, Together

ITEMS = 90


def as_groups(lists):
    values = np.array([item for items in lists for item in items], np.int32)
    return Groups(np.arange(len(lists)), Ragged(offsets_of(np.array([*map(len, lists)])), values))


def random_groups(baskets, count=300, seed=0):
    """With unknown items, and in order with repeats too."""
    draw, items = random.Random(seed), range(-1, ITEMS - 1)
    choose = draw.sample if baskets else draw.choices
    return [choose(items, k=draw.randint(1, 14)) for _ in range(count)]


def plain_measures(lists, baskets):
    recency = [0.5 ** (age / (len(lists) / 8)) for age in reversed(range(len(lists)))]
    sums = defaultdict(lambda: np.zeros(4))
    for items, recent in zip(lists, np.divide(recency, np.mean(recency)), strict=True):
        for here, item in enumerate(items):
            for there, partner in enumerate(items):
                if item == partner or -1 in (item, partner):
                    continue
                if baskets:
                    count, weight = 1, 1 / (len(items) - 1)
                elif abs(here - there) <= 5:
                    count, weight = 1 / abs(here - there), there == here + 1
                else:
                    continue
                sums[item, partner] += [count, weight, count * recent, weight * recent]
    return sums


@pytest.mark.parametrize("baskets", [True, False])
def test_partners_are_counted_as_by_hand(baskets):
    lists = random_groups(baskets)
    counter = counting.Counter(as_groups(lists), ITEMS, baskets=baskets)
    found = Partners.of(counter.partners(np.arange(ITEMS)).to_arrow())
    expected = plain_measures(lists, baskets)
    events = Counter(item for items in lists for item in items)
    assert counter.popularity.counts.tolist() == [events[item] for item in range(ITEMS)]
    for item, (partners, measures) in enumerate(zip(*found, strict=True)):
        counts = sorted((v[0] for (first, _), v in expected.items() if first == item), reverse=True)
        partners = partners[partners >= 0]
        assert len(set(partners)) == len(partners) == min(PARTNERS, len(counts))
        assert measures[: len(counts[:BY_COUNT]), 0] == pytest.approx(counts[:BY_COUNT])
        for partner, measured in zip(partners, measures, strict=False):
            assert measured == pytest.approx(expected[item, partner], rel=1e-5)


def test_a_robot_counts_as_no_more_than_two_thousand_events():
    counter = counting.Counter(as_groups([[0, 1] * 50_000, [0, 2]]), 3, baskets=False)
    assert counter.popularity.counts == pytest.approx([1001, 1000, 1])
    assert counter.partners(np.array([0])).measures[0, :2, 1] == pytest.approx([1000, 1])


def test_the_rankers_gradient_is_the_slope_of_its_loss():
    draw = np.random.default_rng(0)
    weights, signals = draw.normal(size=(5, 4)), draw.normal(size=(6, 7, 3))
    start, wanted = draw.normal(size=(6, 7)), draw.dirichlet(np.ones(8), 6)[:, :7]

    def loss(weights):
        hidden = np.maximum(signals @ weights[:3, :3] + weights[3, :3], 0)
        logits = start + hidden @ weights[4, :3] + signals @ weights[:3, 3] + weights[3, 3]
        return np.mean(np.log1p(np.exp(logits).sum(1)) - (wanted * logits).sum(1))

    steps = 1e-6 * np.eye(20).reshape(20, 5, 4)
    slopes = [(loss(weights + step) - loss(weights - step)) / 2e-6 for step in steps]
    found = ranker._gradient(weights, signals, start, wanted)
    assert found.ravel() == pytest.approx(slopes, abs=1e-6)


@pytest.mark.parametrize(("pairs", "follows"), [(200, "the truth"), (1, "the first signal")])
def test_the_ranker_departs_from_the_plain_blend_only_on_evidence(pairs, follows):
    draw = np.random.default_rng(0)
    signals = draw.normal(-2, 1, (20, 10, 3)).astype(np.float32)
    truth = 2 * signals[..., 1]
    chances = np.exp(truth - log_total(truth)).astype(float)
    hits = draw.multinomial(pairs, np.column_stack([chances, 1 - chances.sum(1)]))[:, :-1]
    fitted = Ranker.fit(signals, np.ones((20, 10), bool), hits, np.full(20, pairs), seed=1)
    expected = truth if follows == "the truth" else signals[..., 0]
    assert np.corrcoef(fitted.logits(signals).ravel(), expected.ravel())[0, 1] > 0.9


def test_evidence_is_what_a_plain_loop_finds():
    earlier, later = random_groups(True, 25), random_groups(True, 60, seed=1)
    counter = counting.Counter(as_groups(earlier), ITEMS, baskets=True)
    counts, draw = counter.popularity.counts, np.random.default_rng(0)
    inputs, outputs = draw.normal(size=(2, ITEMS, 4)).astype(np.float32)
    bias = np.where(counts > 0, np.log(counts + 0.1), -np.inf).astype(np.float32)
    together = Together(
        PredictingVectors(inputs, outputs, bias),
        counter.popularity,
        counter.partners,
        Ranker.plain(SIGNALS),
    )
    evidence = judge(together, as_groups(later).pairs())

    recent, shared = counter.popularity.recent_counts[:, 0], plain_measures(earlier, True)
    sellers = sorted(np.flatnonzero(counts), key=lambda j: (counts[j], recent[j], j), reverse=True)
    table = np.concatenate([batch.found for batch in together.best(np.arange(ITEMS), 10)])
    partners = counter.partners(np.arange(ITEMS)).items[:, :10]
    ways = {
        "model": lambda i: table[i],
        "vectors": lambda i: np.argsort(-(outputs @ inputs[i] + bias)),
        "cooccurrence": lambda i: [*(j for j in partners[i] if (i, j) in shared), *sellers],
        "best_sellers": lambda i: sellers,
    }
    pairs = [(g, *pair) for g, items in enumerate(later) for pair in zip(items, items[1:])]  # noqa: B905, RUF007
    gains = {}
    for name, answers in ways.items():
        tops = ([j for j in dict.fromkeys(answers(i)) if j != i][:10] for _, i, _ in pairs)
        gains[name] = np.array(
            [
                1 / math.log2(top.index(j) + 2) if i >= 0 and j in top else 0
                for top, (_, i, j) in zip(tops, pairs, strict=True)
            ]
        )
        quality = getattr(evidence, name)
        assert 0 < quality.hit_rate == pytest.approx(np.mean(gains[name] > 0))
        assert quality.ndcg == pytest.approx(gains[name].mean())
    group = np.unique([pair[0] for pair in pairs], return_inverse=True)[1]
    assert (evidence.pairs, evidence.groups) == (len(pairs), group.max() + 1)

    leads = np.bincount(group, 1.0 * (gains["model"] > 0) - (gains["best_sellers"] > 0))
    resampled = draw.integers(evidence.groups, size=(4000, evidence.groups))
    bootstrap = np.std(leads[resampled].sum(1) / np.bincount(group)[resampled].sum(1))
    assert evidence.best_sellers.margin == pytest.approx(bootstrap, rel=0.1)
