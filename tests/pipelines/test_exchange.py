from collections import Counter

import numpy as np
import pytest

from gramloom.pipelines import exchange, scratch, word_counts
from gramloom.pipelines.exchange import Route, rounds_for
from gramloom.pipelines.ngrams.word_arrays import Counts, Levels
from gramloom.schemas.settings.reading import LARGEST_SPLIT
from tests.corpora import checksums, counts


def traffic(senders, keys, rounds):
    """Follows a unit of rows from each sender. Returns the messages, and each round's loads."""
    route, messages, loads = Route(senders, keys, rounds), 0, []
    held = {sender * keys: keys for sender in range(senders)}  # By task: keys x senders behind it.
    width = dict.fromkeys(held, keys)
    for left in range(rounds, 0, -1):
        sent, widths = Counter(), {}
        for task, load in held.items():
            starts, receivers = route.next_tasks(task, left)
            assert (starts.start, starts.stop - starts.start) == (task % keys, width[task])
            for start, receiver in zip(starts, receivers, strict=True):
                widths[receiver] = min(starts.step, starts.stop - start)
                sent[receiver] += load // width[task] * widths[receiver]
            messages += len(receivers)
        held, width = sent, widths
        loads.append(sent)
    return messages, loads


@pytest.mark.parametrize("rounds", [1, 2, 3])
@pytest.mark.parametrize(("senders", "keys"), [(1, 1), (1, 50), (50, 1), (97, 64), (200, 217)])
def test_every_key_gets_its_rows_from_every_sender_and_no_relay_is_large(senders, keys, rounds):
    _, loads = traffic(senders, keys, rounds)
    assert loads[-1] == dict.fromkeys(range(keys), senders)
    assert max(max(load.values()) for load in loads) <= 2 * max(senders, keys)


def test_messages_grow_as_the_splits():
    assert traffic(2560, 2560, rounds_for(2560, 1 << 14))[0] < 50 * 2560
    assert rounds_for(60_000, LARGEST_SPLIT) == 2


@pytest.mark.parametrize("mode", ["scratch", "inline"])
def test_relays_and_many_keys_give_the_same_files(small, prepare, monkeypatch, mode):
    monkeypatch.setattr(exchange, "_SMALLEST_FAN_OUT", 2)
    monkeypatch.setattr(exchange, "_FEWEST_ROWS_PER_KEY", 1)
    assert checksums(prepare(small.file, exchange=mode, **small.settings)) == small.checksums


def test_the_vocabulary_is_right_even_if_one_key_has_all_the_common_words(
    small, prepare, monkeypatch
):
    def lopsided(tokens):
        return np.array([0 if len(t) < 4 else 1 + len(t) for t in tokens.to_pylist()], np.uint64)

    monkeypatch.setattr(exchange, "_FEWEST_ROWS_PER_KEY", 1)
    monkeypatch.setattr(word_counts, "hash_strings", lopsided)
    dataset = prepare(small.file, **small.settings | {"split_size": 1500}, max_vocab=40, order=1)
    assert counts(dataset) == dict(list(counts(small.dataset).items())[:40])


def test_packed_counts_keep_every_value():
    edges = [0, 254, 255, 256, 65_534, 65_535, 65_536, 2**27]
    words = np.array([edges, edges[::-1]], np.int32)
    levels = Levels.of([Counts(words, words[:1] * np.int64(2**20 + 1)).part(0, 8), Counts.empty(3)])
    found = Levels.unpack(scratch.unseal(scratch.seal(levels.pack(), "a"), "a", "a")).by_order
    for order, level in levels.by_order.items():
        assert all(map(np.array_equal, found[order], level))
