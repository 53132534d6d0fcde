"""Every command as a whole process, and its Python twin in a warm one, at three sizes of corpus."""

import os
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import gramloom as g
from benchmarks import measure as m
from benchmarks import shapes


def cases(
    corpus: Path, sample: Path, files: list[Path], work: Path
) -> dict[str, tuple[tuple[object, ...], Callable[[Path], object]]]:
    """Arguments that end in `--out` get a fresh path; so does each function."""
    data, model = work / "prepare", work / "train"
    url = "duckdb:///{}".format
    return {
        "prepare": (("prepare", corpus, "--out"), lambda out: g.prepare(corpus, out)),
        "train": (("train", data, "--epochs=5", "--out"), lambda out: g.train(data, out, epochs=5)),
        "verify": (("verify", data), lambda _: g.verify(data)),
        "info": (("info", data), lambda _: g.info(data)),
        "export arpa": (
            ("export", data, "--format=arpa", "--out"),
            lambda out: g.export(data, out, format="arpa"),
        ),
        "export word2vec": (
            ("export", model, "--format=word2vec", "--out"),
            lambda out: g.export(model, out, format="word2vec"),
        ),
        "similar": (("similar", model, "water"), lambda _: g.similar(model, ["water"])),
        "analogy": (
            ("analogy", model, "he", "his", "she"),
            lambda _: g.Embeddings.load(model).analogy("he", "his", "she"),
        ),
        **(
            {
                "evaluate": (
                    ("evaluate", model, *files),
                    lambda _: [g.evaluate(model, f) for f in files],
                )
            }
            if files
            else {}
        ),
        "infer, 1 MB": (
            ("infer", model, sample, "--out"),
            lambda out: g.infer_files(model, sample, out),
        ),
        "plot.png": (("plot", model, "--out"), lambda out: g.plot(model, out)),
        "report": (("report", model, "--out"), lambda out: g.report(model, out)),
        "load": (
            ("load", model, url(work / "cli.db"), "--table=t"),
            lambda out: g.load(model, url(out), table="t"),
        ),
        "predict, indexing": (
            ("predict", data, "of"),
            lambda _: (m.remove(data / "index"), g.NgramModel.load(data)),
        ),
        "predict": (("predict", data, "of"), lambda _: g.NgramModel.load(data).predict("of")),
        "generate": (("generate", data), lambda _: g.NgramModel.load(data).generate()),
        "score, 1 MB": (
            ("score", data, sample),
            lambda _: list(g.NgramModel.load(data).score_file(sample)),
        ),
    }


def time_all(corpus: Path, sample: Path, files: list[Path], work: Path) -> dict[str, str]:
    cells = {}
    for name, (arguments, function) in cases(corpus, sample, files, work).items():
        out, twin = work / name, work / f"python {name}"
        m.remove(out), m.remove(twin), m.remove(work / "cli.db")
        run = m.gramloom(*arguments, *[out] * (arguments[-1] == "--out"))
        cells[name] = (
            f"{run.seconds:.2f} / {m.timed(function, twin)[0]:.2f}, {run.megabytes:.0f} MB"
        )
        m.remove(twin)
    trigrams = g.info(work / "prepare")["dataset"]["tables"]["ngrams/order-3"]["rows"]
    print(f"{corpus.name}: {trigrams:,} trigrams")
    return cells


def starts(corpus: Path, sample: Path, work: Path) -> None:
    m.heading("Whole process", "Seconds")
    with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(work / "empty-cache")):
        m.row(
            "`run` on 1 MB, first ever",
            f"{m.gramloom('run', sample, out=work / 'run').seconds:.1f}",
        )
        m.row("`run` on 1 MB, warm", f"{m.gramloom('run', sample, out=work / 'run').seconds:.1f}")
    m.row("`--help`", f"{m.gramloom('--help').seconds:.2f}")
    m.gramloom(
        "run",
        corpus,
        "--order=1",
        "--epochs=1",
        "--min-count=1",
        "--max-vocab=100000",
        out=work / "run",
    )
    m.row("`similar`, 100,000 words", f"{m.gramloom('similar', work / 'run', 'water').seconds:.2f}")


def main() -> None:
    parser = m.parser(__doc__)
    parser.add_argument(
        "--no-large", action="store_true", help="skip the corpus of ten times the size"
    )
    options = parser.parse_args()
    with m.workspace() as work:
        sample, files = (
            m.head(options.corpus, 1_000_000, work / "sample.txt"),
            m.evaluation_files(options),
        )
        time_all(sample, sample, files, work)  # Compiles, and imports.
        corpora = {"1 MB": sample, options.corpus.name: options.corpus}
        if not options.no_large:
            corpora["Ten times"] = shapes.ten_times(options.corpus, work / "large.txt")
        columns = [time_all(corpus, sample, files, work) for corpus in corpora.values()]
        m.heading("Seconds: command / Python", *corpora)
        for name in columns[0]:
            m.row(f"`{name.removesuffix('.png')}`", *(column[name] for column in columns))
        starts(options.corpus, sample, work)


if __name__ == "__main__":
    main()
