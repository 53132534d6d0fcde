"""Each command as a whole process, and its Python function in a warm one, at three sizes of input."""

import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from unittest import mock

import pyarrow.parquet as pq

import gramloom as g
from benchmarks import grouping, shapes
from benchmarks import measure as m

SIZES = ("small", "usual", "large")
_SMALL_BYTES = 1_000_000
_BYTES_PER_EVENT = 40  # So that the log grows with the corpus: 2M events beside `en.txt`.
_EVENTS = {"group_field": "user", "item_field": "page", "time_field": "at"}
_UNSEEN = "waterlessly"


@dataclass(frozen=True)
class Inputs:
    """Those of one size. `sample` is 1 MB at every size. The others are made when first used."""

    corpus: Path
    sample: Path
    evaluation_files: list[Path]
    work: Path

    @cached_property
    def parquet(self) -> Path:
        return shapes.records(self.corpus, self.work / "records.parquet")

    @cached_property
    def frame(self) -> Any:
        return pq.read_table(self.parquet).to_pandas()

    @cached_property
    def log(self) -> Path:
        events = self.corpus.stat().st_size // _BYTES_PER_EVENT
        return grouping.write_log(self.work / "log.parquet", events)

    @cached_property
    def other_model(self) -> Path:
        """Of text that the corpus lacks: the sample with its words in reverse."""
        lines = (" ".join(line.split()[::-1]) for line in self.sample.read_text().splitlines())
        return Path(g.prepare(texts=lines, out=self.work / "other", draws=0))

    def made_by(self, name: str) -> Path:
        """The output of another case, which is made now if that one has not run."""
        if not (out := self.work / name).exists():
            CASES[name](self).function(out)
        return out


@dataclass(frozen=True)
class Case:
    """`function` gets a fresh path, and so do `arguments` that end in `--out`."""

    arguments: tuple[object, ...]
    function: Callable[[Path], object]
    stale: Path | None = None  # Deleted before each of the two, so that both do the whole work.


def writing(command: str, *sources: object, **settings: object) -> Case:
    """A command whose function takes the same sources, then `out`, then the flags as keywords."""
    flags = (f"--{name.replace('_', '-')}={value}" for name, value in settings.items())
    function = getattr(g, "infer_files" if command == "infer" else command)
    return Case(
        (command, *sources, *flags, "--out"), lambda out: function(*sources, out, **settings)
    )


def asking(command: str, *arguments: object) -> Case:
    return Case((command, *arguments), lambda _: getattr(g, command)(*arguments))


def similar(model: Path, word: str) -> Case:
    return Case(("similar", model, word), lambda _: g.similar(model, [word]))


def analogy(model: Path, *words: str) -> Case:
    return Case(("analogy", model, *words), lambda _: g.Embeddings.load(model).analogy(*words))


def evaluate(model: Path, files: list[Path]) -> Case:
    return Case(("evaluate", model, *files), lambda _: m.scores(model, files))


def load(model: Path, database: Path) -> Case:
    url = f"duckdb:///{database}"
    return Case(
        ("load", model, url, "--table=t"), lambda _: g.load(model, url, table="t"), database
    )


def predict(model: Path, stale: Path | None = None) -> Case:
    return Case(("predict", model, "of"), lambda _: g.NgramModel.load(model).predict("of"), stale)


def generate(model: Path) -> Case:
    return Case(("generate", model), lambda _: g.NgramModel.load(model).generate())


def score(model: Path, text: Path, stale: Path | None = None) -> Case:
    def function(_: Path) -> object:
        return [scores.totals for scores in g.NgramModel.load(model).score_file(text)]

    return Case(("score", model, text), function, stale)


def indexed(model: Path) -> Path:
    g.NgramModel.load(model)
    return model


def mix(*models: Path) -> Case:
    return Case(("mix", *map(indexed, models), "--out"), lambda out: g.mix(models, out))


def dataframe(parquet: Path, frame: Any) -> Case:
    """A command cannot take a DataFrame, so it reads the same rows from Parquet."""
    return Case(("prepare", parquet, "--out"), lambda out: g.prepare(frame, out))


def recommend(model: Path, *items: str) -> Case:
    return Case(("recommend", model, *items), lambda _: g.recommend(model, items))


# A case's name is also that of its output, whose suffix some commands go by.
CASES: dict[str, Callable[[Inputs], Case]] = {
    "prepare": lambda i: writing("prepare", i.corpus),
    "prepare-dataframe": lambda i: dataframe(i.parquet, i.frame),
    "prepare-characters": lambda i: writing(
        "prepare", i.corpus, tokenizer="characters", order=6, draws=0
    ),
    "verify": lambda i: asking("verify", i.made_by("prepare")),
    "info": lambda i: asking("info", i.made_by("prepare")),
    "train": lambda i: writing("train", i.made_by("prepare"), epochs=5),
    "export-word2vec": lambda i: writing("export", i.made_by("train"), format="word2vec"),
    "similar": lambda i: similar(i.made_by("train"), "water"),
    "analogy": lambda i: analogy(i.made_by("train"), "he", "his", "she"),
    "evaluate": lambda i: evaluate(i.made_by("train"), i.evaluation_files),
    "infer": lambda i: writing("infer", i.made_by("train"), i.sample),
    "plot.png": lambda i: writing("plot", i.made_by("train")),
    "report": lambda i: writing("report", i.made_by("train")),
    "load": lambda i: load(i.made_by("train"), i.work / "vectors.db"),
    "train-subwords": lambda i: writing("train", i.made_by("prepare"), epochs=5, subwords="3-6"),
    "similar-unseen": lambda i: similar(i.made_by("train-subwords"), _UNSEEN),
    "export-fasttext": lambda i: writing("export", i.made_by("train-subwords"), format="fasttext"),
    "similar-fasttext": lambda i: similar(i.made_by("export-fasttext"), _UNSEEN),
    "predict-indexing": lambda i: predict(i.made_by("prepare"), i.work / "prepare/index"),
    "predict": lambda i: predict(indexed(i.made_by("prepare"))),
    "generate": lambda i: generate(indexed(i.made_by("prepare"))),
    "score": lambda i: score(indexed(i.made_by("prepare")), i.sample),
    "export-arpa": lambda i: writing("export", i.made_by("prepare"), format="arpa"),
    "score-arpa-indexing": lambda i: score(
        i.made_by("export-arpa"), i.sample, Path(os.environ["XDG_CACHE_HOME"], "gramloom")
    ),
    "score-arpa": lambda i: score(indexed(i.made_by("export-arpa")), i.sample),
    "mix": lambda i: mix(i.made_by("prepare"), i.other_model),
    "filter": lambda i: writing("filter", indexed(i.made_by("prepare")), i.corpus, keep=0.25),
    "run-events": lambda i: writing("run", i.log, **_EVENTS),
    "neighbours": lambda i: writing("neighbours", i.made_by("run-events")),
    "recommend": lambda i: recommend(i.made_by("run-events"), "1", "2"),
}


def time_case(name: str, inputs: Inputs) -> tuple[str, ...]:
    """The command's output stays, for the cases that need it."""
    case, out = CASES[name](inputs), inputs.work / name
    start_afresh(case, out)
    cpu_before = time.process_time()
    seconds, _ = m.timed(case.function, out)
    cpu_seconds = time.process_time() - cpu_before
    start_afresh(case, out)
    run = m.gramloom(*case.arguments, *([out] if case.arguments[-1] == "--out" else []))
    figures = (run.seconds, seconds, run.cpu_seconds, cpu_seconds)
    return (*(f"{figure:.2f}" for figure in figures), f"{run.megabytes:.0f}")


def start_afresh(case: Case, out: Path) -> None:
    for path in filter(None, (out, case.stale)):
        m.remove(path)


def warm_up(names: Iterable[str], inputs: Inputs) -> None:
    """Compiles the kernels, and imports."""
    for name in names:
        inputs.made_by(name)


def time_starts(corpus: Path, sample: Path, work: Path) -> None:
    m.heading("Whole process", "Seconds")
    with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(work / "empty-cache")):
        for state in ("first ever", "warm"):
            run = m.gramloom("run", sample, out=work / "run")
            m.row(f"`run` on 1 MB, {state}", f"{run.seconds:.1f}")
    m.row("`--help`", f"{m.gramloom('--help').seconds:.2f}")
    flags = ("--order=1", "--epochs=1", "--min-count=1", "--max-vocab=100000")
    m.gramloom("run", corpus, *flags, out=work / "run")
    m.row("`similar`, 100,000 words", f"{m.gramloom('similar', work / 'run', 'water').seconds:.2f}")


def main() -> None:
    parser, every = m.parser(__doc__), [*CASES, "starts"]
    parser.add_argument("--cases", nargs="+", choices=every, default=every, metavar="CASE")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.epilog = f"The sizes are 1 MB, the corpus, and ten times it. Cases: {', '.join(every)}."
    options = parser.parse_args()
    files = m.evaluation_files(options)
    names = [name for name in CASES if name in options.cases and (files or name != "evaluate")]
    with m.workspace() as root:
        os.environ["XDG_CACHE_HOME"] = str(root / "cache")  # The indexes of ARPA files go there.
        sample, work = m.head(options.corpus, _SMALL_BYTES, root / "sample.txt"), root / "work"

        def fresh_inputs(size: str) -> Inputs:
            m.remove(work), work.mkdir()
            corpus = sample if size == "small" else options.corpus
            if size == "large":
                corpus = shapes.ten_times(corpus, work / "large.txt")
            return Inputs(corpus, sample, files, work)

        warm_up(names, fresh_inputs("small"))
        for size in options.sizes if names else ():
            inputs = fresh_inputs(size)
            m.heading(
                f"{inputs.corpus.stat().st_size / 1e6:,.0f} MB",
                *("Command, s", "Python, s", "Command, CPU s", "Python, CPU s", "Command, peak MB"),
            )
            for name in names:
                m.row(f"`{name}`", *time_case(name, inputs))
        if "starts" in options.cases:
            time_starts(options.corpus, sample, root)


if __name__ == "__main__":
    main()
