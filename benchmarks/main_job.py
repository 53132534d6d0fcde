"""The main job beside gensim and KenLM's `lmplz`: time, peak memory and quality."""

import argparse
import itertools
import json
import shutil
from pathlib import Path

import numpy as np

import gramloom as api
from benchmarks import measure as m

LOSSES = ["negative", "hierarchical"]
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
    tree = "--model=pv-dbow", "--loss=hierarchical", "--epochs=1"
    for _ in m.instruction_sets():
        m.gramloom("prepare", small, "--tokenizer=whitespace", "--order=5", out=work / "small")
        m.gramloom("run", small, "--epochs=2", out=work / "small")
        m.gramloom("train", work / "small", *tree, out=work / "tree")
        m.gramloom("export", work / "small", "--format=arpa", out=work / "small.arpa")


def report(name: str, tool: str, results: list[list[float]], peer: float | None = None) -> None:
    """Each of `results` has a run's seconds, its megabytes and its scores."""
    seconds, megabytes, *quality = np.mean(results, axis=0)
    speed, scores = f"{(peer or seconds) / seconds:.1f}×", (f"{score:.3f}" for score in quality)
    m.row(name, tool, f"{seconds:.1f}", speed, f"{megabytes:.0f}", *scores)


def vectors(corpus: Path, work: Path, files: list[Path], options: argparse.Namespace) -> None:
    m.heading("Work", "Tool", "Seconds", "Speed", "Peak MB", *(file.stem for file in files))
    seeds = range(1, options.seeds + 1)
    for seed in seeds:
        flags = *m.LIKE_GENSIM, "--order=1", f"--seed={seed}"
        m.gramloom("prepare", corpus, *flags, out=work / f"data{seed}")

    def ours(name: str, peer: float, command: str, *flags: object) -> None:
        for instructions in m.instruction_sets():
            results = []
            for seed in seeds:
                source = work / f"data{seed}" if command == "train" else corpus
                given = *flags, m.PEERS_EPOCHS, f"--seed={seed}"
                run = m.gramloom(command, source, *given, out=work / "model")
                results.append([run.seconds, run.megabytes, *m.scores(work / "model", files)])
            report(name, f"gramloom, {instructions}", results, peer)

    for loss, model in itertools.product(options.losses, RATES):
        settings = {"sg": int(model == "skipgram"), "alpha": RATES[model]}
        settings |= {"hs": 1, "negative": 0} if loss == "hierarchical" else {}
        theirs, vocabulary = [], []
        for seed in seeds[: options.peer_seeds]:
            run, learnt = gensim(corpus, work, seed=seed, **settings)
            theirs.append([run.json()["training"], run.megabytes, *scores(learnt, files)])
            vocabulary.append(run.json()["vocabulary"])
        name, training = f"{model}, {loss}", m.mean([seconds for seconds, *_ in theirs])
        report(f"{name}: training alone", "gensim", theirs)
        flags = f"--model={model}", f"--loss={loss}", f"--learning-rate={RATES[model]}"
        ours(f"{name}: `train`", training, "train", *flags)
        if (model, loss) == ("skipgram", "negative"):
            whole = training + m.mean(vocabulary)
            m.row(f"{name}: vocabulary and training", "gensim", f"{whole:.1f}", "1.0×")
            ours("`run --epochs 5`", whole, "run")


def lmplz(corpus: Path, arpa: Path, order: int, *flags: object) -> m.Measured:
    places = ("-T", arpa.parent, "--text", corpus, "--arpa", arpa)
    return m.measure("lmplz", "-o", order, "-S", "4G", "--discount_fallback", *places, *flags)


def language_models(corpus: Path, work: Path, orders: list[int], repeats: int) -> None:
    m.heading("Work", "Tool", "Seconds", "Speed", "Peak MB")
    for order in orders:
        peer = lmplz(corpus, work / "lmplz.arpa", order) if shutil.which("lmplz") else None
        if peer:
            report(f"order {order}, text to ARPA", "lmplz", [[peer.seconds, peer.megabytes]])
        flags = corpus, "--tokenizer=whitespace", f"--order={order}", "--draws=0"
        for instructions in m.instruction_sets():
            alone, both = [], []
            for _ in range(repeats):
                first = m.gramloom("prepare", *flags, out=work / "data")
                then = m.gramloom("export", work / "data", "--format=arpa", out=work / "ours.arpa")
                alone.append([first.seconds, first.megabytes])
                both.append([first.seconds + then.seconds, max(first.megabytes, then.megabytes)])
            tool, theirs = f"gramloom, {instructions}", peer and peer.seconds
            report(f"`prepare --order {order} --draws 0`", tool, alone, theirs)
            report("the same, then `export --format arpa`", tool, both, theirs)


def main() -> None:
    parser = m.parser(__doc__)
    parser.add_argument("--seeds", type=int, default=1, help="runs to average")
    parser.add_argument("--peer-seeds", type=int, help="fewer for the peer, which is slow")
    parser.add_argument("--losses", nargs="*", choices=LOSSES, default=LOSSES)
    parser.add_argument("--orders", nargs="*", type=int, default=[3, 5])
    options = parser.parse_args()
    with m.workspace() as work:
        warm_up(options.corpus, work)
        if options.losses:
            vectors(options.corpus, work, m.evaluation_files(options), options)
        language_models(options.corpus, work, options.orders, options.seeds)


if __name__ == "__main__":
    main()
