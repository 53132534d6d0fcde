"""Time and quality at each number of threads."""

import argparse
from pathlib import Path

import numpy as np

from benchmarks import measure as m

MODELS = {"skipgram": (), "cbow": ("--model=cbow",), "hierarchical": ("--loss=hierarchical",)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--corpus", type=Path, help="text on which to time `prepare` too")
    parser.add_argument("--eval", type=Path, help="a folder of word-pair and analogy files")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2, 4, 8, 16])
    parser.add_argument("--models", nargs="*", choices=MODELS, default=list(MODELS))
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    files = m.files_in(options.eval)
    with m.workspace() as work:
        if options.corpus:
            small = m.head(options.corpus, 1 << 20, work / "small.txt")
            m.gramloom("prepare", small, out=work / "dataset")  # Compiles.
            m.heading("`prepare`", "Seconds", "Peak MB")
            for threads in options.threads:
                took = m.gramloom("prepare", options.corpus, f"--workers={threads}", out=work / "d")
                m.row(threads, f"{took.seconds:.1f}", f"{took.megabytes:.0f}")
        m.heading("`train`", "Threads", "Seconds", *(file.stem for file in files))
        train = ("train", options.dataset, "--device=cpu", m.PEERS_EPOCHS)
        if options.models:
            m.gramloom(*train[:-1], "--epochs=1", out=work / "model")  # Compiles.
        for name in options.models:
            for threads in options.threads:
                results = []
                for seed in range(1, options.seeds + 1):
                    chosen = *MODELS[name], "--epochs=5", f"--threads={threads}", f"--seed={seed}"
                    took = m.gramloom(*train, *chosen, out=work / "model")
                    results.append([took.seconds, *m.scores(work / "model", files)])
                seconds, *scores = np.mean(results, axis=0)
                m.row(name, threads, f"{seconds:.1f}", *(f"{score:.3f}" for score in scores))


if __name__ == "__main__":
    main()
