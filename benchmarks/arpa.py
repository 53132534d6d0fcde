"""Other tools' ARPA files beside KenLM: the same scores, the time to index one, and a mix of two.

It needs `lmplz` and `build_binary` on PATH, and uses IRSTLM's `tlm` and `prune-lm` if they are there.
"""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import gramloom
from benchmarks import measure as m
from benchmarks.language import folder_bytes, load, perplexity
from benchmarks.main_job import lmplz
from gramloom.language.index import Index
from gramloom.schemas.tables import START

PARTS = ("scores", "indexing", "mix")
DOMAIN_BYTES = 4_000_000


def models(train: Path, work: Path) -> Iterator[tuple[str, Path]]:
    arpa = work / "model.arpa"
    for order in (3, 4, 5, 6):
        for prune in ((), ("--prune", 0, 1, 2)):
            lmplz(train, arpa, order, *prune)
            yield " ".join(map(str, ["lmplz -o", order, *prune])), arpa
    if shutil.which("tlm"):
        marked, whole = work / "marked.txt", work / "irstlm.arpa"
        marked.write_text("".join(f"<s> {line} </s>\n" for line in lines_of(train)))
        for flags in ("-n=3 -lm=wb", "-n=4 -lm=sb -bo=yes", "-n=5 -lm=ikn -ps=no"):
            m.measure("tlm", f"-tr={marked}", f"-o={whole}", *flags.split())
            yield f"tlm {flags}", whole
        m.measure("prune-lm", "--threshold=1e-6", whole, arpa)
        yield "the last, after prune-lm --threshold=1e-6", arpa


def compare(name: str, arpa: Path, lines: list[str]) -> None:
    """`kenlm.Model.score` adds up in float32, so its tokens' scores are added up here too."""
    model = gramloom.NgramModel.load(arpa)
    ours, peer = model.score_batch(lines).lines, load(arpa)
    exact = [sum(log for log, _, _ in peer.full_scores(line)) for line in lines]
    gaps = (np.abs(ours - theirs).max() for theirs in (exact, list(map(peer.score, lines))))
    ngrams = sum(model.index.size(order) for order in range(1, model.order + 1))
    m.row(f"`{name}`", f"{ngrams:,}", f"{len(lines):,}", *(f"{gap:.1e}" for gap in gaps))


def scores(train: Path, test: list[str], others: list[Path], work: Path) -> None:
    m.heading("File", "N-grams", "Sentences", "Largest gap: to `full_scores`", "to `score`")
    for name, arpa in models(train, work):
        compare(name, arpa, test)
    random = np.random.default_rng(0)
    for arpa in others:  # On sentences that are made of its own n-grams and an unknown word.
        ngrams = ["unseen", *(line.split("\t")[1] for line in lines_of(arpa) if "\t" in line)]
        made = (" ".join(random.choice(ngrams, 3)) for _ in range(5000))
        compare(arpa.name, arpa, [line.replace("</s>", "").replace("<s>", "") for line in made])


def indexing(arpa: Path, work: Path) -> None:
    cache, binary = Path(os.environ["GRAMLOOM_CACHE"]), work / "model.trie"
    m.remove(cache)
    theirs = m.measure("build_binary", "-T", work, "-S", "4G", "trie", arpa, binary)
    ours, again = (m.gramloom("predict", arpa, "of the") for _ in range(2))
    index = gramloom.NgramModel.load(arpa).index
    ngrams = sum(index.size(order) for order in range(1, index.order + 1))
    m.heading(f"{ngrams:,} n-grams", "Seconds", "Speed", "Peak MB", "Bytes an n-gram")
    for name, run, size in (
        ("`build_binary trie`", theirs, binary.stat().st_size),
        ("`predict`, indexing first", ours, folder_bytes(cache)),
    ):
        speed = f"{theirs.seconds / run.seconds:.1f}×"
        m.row(name, f"{run.seconds:.1f}", speed, f"{run.megabytes:.0f}", f"{size / ngrams:.1f}")
    m.row("`predict` again", f"{again.seconds:.1f}")


def largest_deviation(index: Index) -> float:
    """Of any context's probabilities from a sum of 1. The unlisted words' sum is the backoff times
    what is left of the shorter context's."""
    shorter = index.entries(1)
    suffixes, totals = (
        shorter.contexts,
        np.delete(10.0 ** shorter.logs.astype(float), START).sum(keepdims=True),
    )
    worst = abs(totals[0] - 1)
    for order, level in enumerate(index.levels, 2):
        longer, size = index.entries(order), len(shorter.words)
        if order == 2:
            ends = longer.words
        else:
            ends = index.levels[order - 3].rows(suffixes[longer.contexts], longer.words)
        listed = np.bincount(longer.contexts, 10.0 ** longer.logs.astype(float), size)
        lower = np.bincount(longer.contexts, 10.0 ** shorter.logs[ends].astype(float), size)
        totals = listed + 10.0 ** shorter.backoffs.astype(float) * (totals[suffixes] - lower)
        worst, shorter, suffixes = (
            max(worst, np.abs(totals - 1).max()),
            level.entries(),
            ends.astype(np.int64),
        )
    return float(worst)


def mix(domains: list[list[str]], work: Path) -> None:
    """Of each domain, one line in 50 is for tuning and another is for the test."""
    arpas, merged = [work / "first.arpa", work / "second.arpa"], work / "mixed.arpa"
    for lines, arpa in zip(domains, arpas, strict=True):
        lmplz(write(work / "train.txt", [x for n, x in enumerate(lines) if n % 50 > 1]), arpa, 5)
    tune = write(work / "tune.txt", [line for lines in domains for line in lines[::50]])
    test = [line for lines in domains for line in lines[1::50]]
    run = m.gramloom("mix", *arpas, "--tune", tune, "--json", out=merged)
    weights = run.json()["weights"]
    peers = {"First part": load(arpas[0]), "Second part": load(arpas[1]), "`mix`": load(merged)}
    tokens = {
        name: np.array([s for line in test for s in peer.full_scores(line)])
        for name, peer in peers.items()
    }
    is_known = sum(each[:, 2] for each in tokens.values()) == 0
    m.heading("Model, in kenlm", "Perplexity", "On words that both parts have")
    for name, peer in peers.items():
        m.row(
            name, f"{perplexity(peer, test):.1f}", f"{10 ** -tokens[name][is_known, 0].mean():.1f}"
        )
    exact = gramloom.language_model(arpas[0], mix=arpas[1], mix_weight=weights).score_batch(test)
    known = exact.log10_probability[is_known].mean()
    m.row("`--mix`, in gramloom", f"{exact.totals.perplexity:.1f}", f"{10**-known:.1f}")
    deviation = largest_deviation(gramloom.NgramModel.load(merged).index)
    print(f"\n{sum(run.json()['ngrams']):,} n-grams, at shares of {np.round(weights, 3)}")
    print(f"{run.seconds:.1f} s and {run.megabytes:.0f} MB")
    print(f"Every context sums to 1 within {deviation:.1e}")


def lines_of(file: Path) -> list[str]:
    return file.read_text().removesuffix("\n").split("\n")


def write(file: Path, lines: list[str]) -> Path:
    file.write_text("".join(f"{line}\n" for line in lines))
    return file


def main() -> None:
    parser = m.parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument(
        "--files", nargs="+", type=Path, default=[], help="more ARPA files to score"
    )
    parser.add_argument(
        "--index", type=Path, help="the file to index; default: the corpus at order 5"
    )
    options = parser.parse_args()
    with m.workspace() as work, options.corpus.open("rb") as corpus:
        os.environ["GRAMLOOM_CACHE"] = str(work / "cache")
        first = lines_of(m.head(options.corpus, DOMAIN_BYTES, work / "first.txt"))
        corpus.seek(max(options.corpus.stat().st_size - DOMAIN_BYTES, 0))
        last = b"".join(corpus.readlines()[1:]).decode().split("\n")[:-1]
        lmplz(write(work / "small.txt", first[:2000]), work / "small.arpa", 3)
        m.gramloom("predict", work / "small.arpa")  # So that no timing includes compiling.
        if "scores" in options.parts:
            test = first[::20] + last[::20]
            scores(write(work / "train.txt", first[1::2]), test + first[1::40], options.files, work)
        if "indexing" in options.parts:
            if not options.index:
                lmplz(options.corpus, work / "whole.arpa", 5)
            indexing(options.index or work / "whole.arpa", work)
        if "mix" in options.parts:
            mix([first, last], work)


if __name__ == "__main__":
    main()
