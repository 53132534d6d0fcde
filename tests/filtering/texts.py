"""Seeded text that has a word order, junk to mix with it, and ways to read a filtered corpus back."""

import json
import random
from pathlib import Path

import pyarrow.parquet as pq

WORDS = 300


def sentences(count, domain=0, seed=0):
    """Each word has a few followers, which differ between domains."""
    draw, lines = random.Random(seed), []
    for _ in range(count):
        words = [draw.randrange(WORDS)]
        for _ in range(draw.randint(7, 14)):
            words.append((words[-1] * 7 + 31 * domain + draw.choice((1, 1, 2, 3))) % WORDS)
        lines.append(" ".join(f"w{word}" for word in words))
    return lines


def dirty(count, seed=0):
    """Records of four kinds in equal parts, shuffled, as dicts of `n`, `kind` and `text`."""
    draw, records = random.Random(seed), []
    for line in sentences(count, seed=seed):
        words = line.split()
        records += [
            ("clean", line),
            ("shuffled", " ".join(draw.sample(words, len(words)))),
            ("empty", draw.choice(("", " ", "..."))),
            ("looping", " ".join(words[: draw.randint(1, 7)] * draw.randint(3, 9))),
        ]
    draw.shuffle(records)
    return [{"n": n, "kind": kind, "text": text} for n, (kind, text) in enumerate(records)]


def json_lines(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def record_files(folder):
    return sorted(Path(folder, "records").iterdir())


def stored(folder):
    return b"".join(file.read_bytes() for file in record_files(folder))


def kept(folder):
    return [json.loads(line) for line in stored(folder).splitlines()]


def scores(folder):
    return pq.read_table(Path(folder, "scores")).to_pylist()
