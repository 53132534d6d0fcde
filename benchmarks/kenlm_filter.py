"""The peer of `filter`: `python -m benchmarks.kenlm_filter MODEL INPUT.jsonl FOLDER SHARE`.

Each of its processes has a range of the file. They share one mapped model, parse each record once,
and splice the score into its bytes. It looks for no loops, and checks nothing.
"""

import json
import multiprocessing
import os
import sys
from array import array
from collections.abc import Iterator
from pathlib import Path

import kenlm
import numpy as np

PROCESSES = len(os.sched_getaffinity(0))


def lines_of(part: int) -> Iterator[bytes]:
    size = corpus.stat().st_size
    position, stop = size * part // PROCESSES, size * (part + 1) // PROCESSES
    with corpus.open("rb", buffering=1 << 20) as file:
        file.seek(position)
        if part:
            position += len(file.readline())
        for line in file:
            if position > stop:
                return
            position += len(line)
            yield line


def score(part: int) -> np.ndarray:
    """Words are parted by single spaces, so they can be counted without a `split`."""
    found = array("d")
    for line in lines_of(part):
        text = json.loads(line)["text"]
        found.append(model.score(text) / (text.count(" ") + 2))
    return 10 ** -np.array(found)


def write(part: int, perplexities: np.ndarray, kept: np.ndarray) -> None:
    with (out / f"{part}.jsonl").open("wb", buffering=1 << 20) as file:
        for line, value, keep in zip(
            lines_of(part), perplexities.tolist(), kept.tolist(), strict=True
        ):
            if keep:
                file.write(b'%s, "perplexity": %.7g}\n' % (line[:-2], value))


if __name__ == "__main__":
    model, corpus, out = kenlm.Model(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3])
    out.mkdir()
    with multiprocessing.get_context("fork").Pool(PROCESSES) as pool:
        parts = pool.map(score, range(PROCESSES))
        every = np.concatenate(parts)
        kept = np.zeros(len(every), bool)
        kept[np.argsort(every, kind="stable")[: round(float(sys.argv[4]) * len(every))]] = True
        masks = np.split(kept, np.cumsum([len(part) for part in parts])[:-1])
        pool.starmap(write, zip(range(PROCESSES), parts, masks, strict=True))
