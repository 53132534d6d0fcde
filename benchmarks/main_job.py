"""The main job beside gensim and KenLM's `lmplz`: time, peak memory and quality."""

import json
import shutil
from pathlib import Path

import numpy as np

import gramloom as api
from benchmarks import measure as m

RATES = {"skipgram": 0.025, "cbow": 0.05}  # word2vec's own, given to both sides.


def scores(vectors: api.Embeddings | Path, files: list[Path]) -> list[float]:
    return [api.evaluate(vectors, file).score for file in files]


def gensim(corpus: Path, work: Path, **settings: object) -> tuple[m.Measured, api.Embeddings]:
    out = work / "gensim.npz"
    run = m.peer("word2vec", corpus=corpus, out=out, **settings)
    with np.load(out) as saved:
        return run, api.Embeddings(json.loads(str(saved["tokens"])), saved["vectors"])


def warm_up(corpus: Path, work: Path) -> None:
    """Compiles the kernels."""
    small = m.head(corpus, 2_000_000, work / "small.txt")
    m.gramloom("run", small, "--epochs=2", out=work / "small")
    m.gramloom(
        "train",
        work / "small",
        "--model=pv-dbow",
        "--loss=hierarchical",
        "--epochs=1",
        out=work / "tree",
    )
    m.gramloom("export", work / "small", "--format=arpa", out=work / "small.arpa")


def vectors(
    corpus: Path, work: Path, files: list[Path], seeds: int, loss: str = "negative"
) -> None:
    tree = {"hs": 1, "negative": 0} if loss == "hierarchical" else {}
    m.heading("Work", "Tool", "Seconds", "Speed", "Peak MB", *(file.stem for file in files))

    def report(name: str, tool: str, runs: list[tuple[float, float, list[float]]], peer: float):
        seconds, megabytes, quality = (np.mean(part, axis=0) for part in zip(*runs, strict=True))
        speed = f"{(peer or seconds) / seconds:.1f}×"
        m.row(
            name, tool, f"{seconds:.1f}", speed, f"{megabytes:.0f}", *(f"{q:.3f}" for q in quality)
        )

    text_to_vectors = 0.0
    for model, rate in RATES.items():
        ours, theirs, vocabulary = [], [], []
        for seed in range(1, seeds + 1):
            flags = (
                f"--model={model}",
                f"--learning-rate={rate}",
                f"--seed={seed}",
                m.PEERS_EPOCHS,
            )
            m.gramloom("prepare", corpus, *m.LIKE_GENSIM, "--order=1", flags[2], out=work / "data")
            run = m.gramloom("train", work / "data", *flags, f"--loss={loss}", out=work / "model")
            ours.append((run.seconds, run.megabytes, scores(work / "model", files)))
            run, learnt = gensim(
                corpus, work, sg=int(model == "skipgram"), alpha=rate, seed=seed, **tree
            )
            theirs.append((run.json()["training"], run.megabytes, scores(learnt, files)))
            vocabulary.append(run.json()["vocabulary"])
        training = m.mean([seconds for seconds, *_ in theirs])
        text_to_vectors = text_to_vectors or training + m.mean(vocabulary)
        report(f"{model}, training alone", "gensim", theirs, 0)
        report(f"`train --model {model}`", "gramloom", ours, training)
    if tree:
        return
    m.row("skipgram, vocabulary and training", "gensim", f"{text_to_vectors:.1f}", "1.0×")
    lean = ("--order=1", "--draws=0", *m.LIKE_GENSIM, "--learning-rate=0.025")
    for name, flags in (("`run --epochs 5`", ()), ("`run --order 1 --draws 0`", lean)):
        run = m.gramloom("run", corpus, *flags, m.PEERS_EPOCHS, out=work / "run")
        result = run.seconds, run.megabytes, scores(work / "run", files)
        report(name, "gramloom", [result], text_to_vectors)


def lmplz(corpus: Path, arpa: Path, order: int, *flags: object) -> m.Measured:
    places = ("-T", arpa.parent, "--text", corpus, "--arpa", arpa)
    return m.measure("lmplz", "-o", order, "-S", "4G", "--discount_fallback", *places, *flags)


def language_models(corpus: Path, work: Path) -> None:
    m.heading("Work", "Tool", "Seconds", "Speed", "Peak MB")
    for order in (3, 5):
        peer = lmplz(corpus, work / "lmplz.arpa", order) if shutil.which("lmplz") else None
        flags = (corpus, "--tokenizer=whitespace", f"--order={order}")
        whole = m.gramloom("prepare", *flags, out=work / "data")
        alone = m.gramloom("prepare", *flags, "--draws=0", out=work / "data")
        export = m.gramloom("export", work / "data", "--format=arpa", out=work / "ours.arpa")
        both = m.Measured(
            alone.seconds + export.seconds, max(alone.megabytes, export.megabytes), ""
        )
        for name, tool, run in (
            (f"order {order}, text to ARPA", "lmplz", peer),
            (f"`prepare --order {order}`", "gramloom", whole),
            (f"`prepare --order {order} --draws 0`", "gramloom", alone),
            ("the same, then `export --format arpa`", "gramloom", both),
        ):
            if run:
                speed = f"{peer.seconds / run.seconds:.1f}×" if peer else "no lmplz on PATH"
                m.row(name, tool, f"{run.seconds:.1f}", speed, f"{run.megabytes:.0f}")


def main() -> None:
    parser = m.parser(__doc__)
    parser.add_argument("--seeds", type=int, default=1, help="runs to average")
    options = parser.parse_args()
    with m.workspace() as work:
        warm_up(options.corpus, work)
        vectors(options.corpus, work, m.evaluation_files(options), options.seeds)
        language_models(options.corpus, work)


if __name__ == "__main__":
    main()
