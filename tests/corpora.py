"""Seeded corpora, and ways to read a dataset back."""

import numpy as np

from gramloom.schemas import tables

TINY = {"min_count": 1, "sample": 0}


def zipf(lines, words=200, length=8, seed=0):
    """`length` may be a (least, most) pair."""
    random = np.random.default_rng(seed)
    weights = 1 / np.arange(1, words + 1)
    least, most = length if isinstance(length, tuple) else (length, length)
    drawn = random.choice(words, (lines, most), p=weights / weights.sum()).tolist()
    sizes = random.integers(least, most + 1, lines)
    return "".join(
        " ".join(f"w{word}" for word in row[:size]) + "\n"
        for row, size in zip(drawn, sizes, strict=True)
    )


def topics(tokens, seed=0, by_topic=False):
    """50 Zipf-distributed words; a line of 10 has one topic. Word `t3w7` is of topic 3."""
    random = np.random.default_rng(seed)
    weights = 1 / np.arange(1, 51).reshape(10, 5).T
    chosen = random.choice(5, tokens // 10, p=weights.sum(axis=1) / weights.sum())
    lines = np.empty((len(chosen), 10), object)
    for topic, shares in enumerate(weights):
        names = [f"t{topic}w{word}" for word in range(10)]
        shape = (np.sum(chosen == topic), 10)
        lines[chosen == topic] = random.choice(names, shape, p=shares / shares.sum())
    return "".join(
        " ".join(line) + "\n" for line in (lines[chosen.argsort()] if by_topic else lines)
    )


def nearest_share_topics(embeddings):
    found = embeddings.similar_batch(embeddings.tokens, top=1)
    return all(
        near[0].token[:2] == word[:2] for word, near in zip(embeddings.tokens, found, strict=True)
    )


def spellings(dataset):
    return dataset.read(tables.VOCABULARY)["token"].to_pylist()


def counts(dataset):
    rows = dataset.read(tables.VOCABULARY).to_pylist()
    return {row["token"]: row["count"] for row in rows[tables.FIRST_WORD :]}


def documents(dataset):
    """Each document's tokens, with the pieces of long ones put together."""
    names, found = spellings(dataset), {}
    for row in dataset.read(tables.SEQUENCES).to_pylist():
        tokens = found.setdefault(row["document"], [])
        assert row["offset"] == len(tokens)
        tokens += [names[word] for word in row["tokens"]]
    assert list(found) == list(range(dataset.manifest.totals.documents))
    return list(found.values())


def content(dataset):
    """The tables that depend on the text alone, not on its files or on how it was split."""
    orders = range(1, dataset.manifest.settings.order + 1)
    wanted = [
        tables.VOCABULARY,
        tables.TRIPLES,
        *map(tables.ngrams, orders),
        *map(tables.contexts, orders[:-1]),
    ]
    return {table.name: dataset.read(table) for table in wanted}


def checksums(folder):
    return {shard.path: shard.checksum for shard in folder.manifest.shards()}
