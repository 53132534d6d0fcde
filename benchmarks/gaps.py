"""Inputs and settings that nothing was tuned to, beside the usual case or the peer."""

from pathlib import Path

from benchmarks import measure as m
from benchmarks import shapes
from benchmarks.main_job import warm_up


def inputs(corpus: Path, work: Path, raw: Path | None, chinese: Path | None) -> None:
    """`prepare` with no flags. Bytes are of the text, however it is stored."""
    size = corpus.stat().st_size
    cases = {
        "Plain text": corpus,
        "Three-word query log": shapes.query_log(corpus, work / "queries.txt"),
        "One line of 100 MB": shapes.one_line(corpus, work / "line.txt"),
        "10,000 files": shapes.tiny_files(corpus, work / "files"),
        "Gzipped JSON Lines": shapes.records(corpus, work / "a.jsonl.gz"),
        "CSV": shapes.records(corpus, work / "a.csv"),
        "Parquet": shapes.records(corpus, work / "a.parquet"),
        "2M-word vocabulary": shapes.many_words(corpus, work / "words.txt"),
    }
    if raw:
        cases["Raw English"] = raw
    if chinese:
        cases["Raw Chinese, as given"] = chinese
        cases["Plain text of that size"] = m.head(
            corpus, chinese.stat().st_size, work / "short.txt"
        )
        cases["Raw Chinese, grown"] = shapes.reshuffled(chinese, work / "chinese.txt", size)
    results = {}
    for name, path in cases.items():
        run, text = (
            m.gramloom("prepare", path, out=work / "data"),
            path.stat().st_size if path.suffix == ".txt" else size,
        )
        results[name] = (text / run.seconds / 1e6, text, run)
    m.heading("`prepare`", "MB", "Seconds", "MB/s", "Share of plain text's", "Peak MB")
    for name, (rate, text, run) in sorted(results.items(), key=lambda item: item[1][0]):
        share = rate / results["Plain text"][0]
        m.row(
            name,
            f"{text / 1e6:.0f}",
            f"{run.seconds:.1f}",
            f"{rate:.1f}",
            f"{share:.2f}",
            f"{run.megabytes:.0f}",
        )


def settings(corpus: Path, work: Path, epochs: int, chosen: list[str]) -> None:
    """gensim's training alone, against our whole process."""
    cases = {
        "Dimension 32": (corpus, {"vector_size": 32}),
        "Dimension 300": (corpus, {"vector_size": 300}),
        "Window 15": (corpus, {"window": 15}),
        "15 negatives": (corpus, {"negative": 15}),
        "2M-word vocabulary": (shapes.many_words(corpus, work / "words.txt"), {}),
        "Three-word query log": (shapes.query_log(corpus, work / "queries.txt"), {}),
        "One line of 100 MB": (shapes.one_line(corpus, work / "line.txt"), {}),
    }
    m.heading(
        f"Skip-gram, `--epochs {epochs}`", "gensim, seconds", *m.instruction_sets(), "Peak MB"
    )
    for name, (path, given) in cases.items():
        if chosen and name not in chosen:
            continue
        drawing = (f"--window={given.get('window', 5)}", f"--negatives={given.get('negative', 5)}")
        m.gramloom(
            "prepare", path, *m.LIKE_GENSIM, "--order=1", "--draws=0", *drawing, out=work / "data"
        )
        dim = f"--dim={given.get('vector_size', 100)}"
        flags, ours = (dim, f"--epochs={epochs}", "--learning-rate=0.025"), []
        for _ in m.instruction_sets():
            m.gramloom("train", work / "small", dim, "--epochs=1", out=work / "model")  # Compiles.
            ours.append(m.gramloom("train", work / "data", *flags, out=work / "model"))
        if name.startswith(
            "One line"
        ):  # gensim's threads would each read all of it; give it lines.
            path = work / "folded.txt"
            path.write_bytes(
                m.measure("fold", "-s", "-w", "5000", work / "line.txt").output.encode()
            )
        theirs = m.peer(
            "word2vec", corpus=path, out=work / "peer.npz", sg=1, epochs=epochs, **given
        ).json()["training"]
        cells = (f"{run.seconds:.1f} ({theirs / run.seconds:.1f}×)" for run in ours)
        m.row(name, f"{theirs:.1f}", *cells, f"{ours[0].megabytes:.0f}")


def main() -> None:
    parser = m.parser(__doc__)
    parser.add_argument("--raw", type=Path, help="English as published")
    parser.add_argument("--chinese", type=Path, help="unsegmented Chinese")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--settings", nargs="+", default=[], help="by name; the default is all")
    parser.add_argument("--only", nargs="+", default=["inputs", "settings"])
    options = parser.parse_args()
    with m.workspace() as work:
        warm_up(options.corpus, work)
        if "inputs" in options.only:
            inputs(options.corpus, work, options.raw, options.chinese)
        if "settings" in options.only:
            settings(options.corpus, work, options.epochs, options.settings)


if __name__ == "__main__":
    main()
