"""N-gram models beside KenLM: the same n-grams and perplexity, and the speed of queries."""

from pathlib import Path

import kenlm
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import gramloom
from benchmarks import measure as m
from benchmarks.main_job import lmplz, warm_up
from gramloom.text.hashing import hash_strings


def read_arpa(path: Path) -> list[np.ndarray]:
    """A hash of each n-gram, its log probability and its backoff, in the order of the hashes."""
    parts = []
    with path.open("rb") as file:
        while chunk := file.read(1 << 26) + file.readline():
            lines = pc.split_pattern(pa.array([chunk.decode()]), "\n").values
            entries = lines.filter(pc.match_substring(lines, "\t"))
            cells = pc.split_pattern(pc.binary_join_element_wise(entries, "0", "\t"), "\t")
            log, words, backoff = (pc.list_element(cells, place) for place in range(3))
            parts.append(
                [hash_strings(words), *(np.array(x.cast("float32")) for x in (log, backoff))]
            )
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    order = np.argsort(columns[0])
    return [column[order] for column in columns]


def load(arpa: Path) -> kenlm.Model:
    config = kenlm.Config()
    config.show_progress, config.arpa_complain = False, kenlm.ARPALoadComplain.NONE
    return kenlm.Model(str(arpa), config)


def perplexity(model: kenlm.Model, lines: list[str]) -> float:
    return 10 ** -(sum(map(model.score, lines)) / sum(len(line.split()) + 1 for line in lines))


def folder_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def compare(corpus: Path, test: list[str], work: Path, order: int, prune: list[str]) -> kenlm.Model:
    theirs, ours = work / "lmplz.arpa", work / "ours.arpa"
    lmplz(corpus, theirs, order, *(["--prune", *prune] if prune else []))
    flags = ["--tokenizer=whitespace", f"--order={order}", "--draws=0"]
    m.gramloom(
        "prepare", corpus, *flags, *[f"--prune={','.join(prune)}"] * bool(prune), out=work / "data"
    )
    m.gramloom("export", work / "data", "--format=arpa", out=ours)
    a, b = read_arpa(ours), read_arpa(theirs)
    same = np.array_equal(a[0], b[0])
    gaps = [f"{np.abs(x - y).max():.1e}" if same else "" for x, y in zip(a[1:], b[1:], strict=True)]
    exported, peer = perplexity(load(ours), test), load(theirs)
    figures = (
        perplexity(peer, test),
        gramloom.NgramModel.load(work / "data").perplexity(test),
        exported,
    )
    m.row(order, " ".join(prune), f"{len(a[0]):,}", same, *gaps, *(f"{x:.4f}" for x in figures))
    return peer


def batch_speeds(peer: kenlm.Model, model: gramloom.NgramModel, texts: dict[str, Path]) -> None:
    """Each text is scored once through in batches, so that neither side finds a batch in the cache."""
    m.heading("Text", "Tokens in a batch", "kenlm, tokens/s", "`score_batch`", "Speed")
    for name, path in texts.items():
        lines = path.read_text().splitlines()
        tokens = model.score_batch(lines).totals.tokens
        for size in (1000, 10_000, tokens):
            step = max(1, size * len(lines) // tokens)
            batches = [lines[start : start + step] for start in range(0, len(lines), step)]
            runs = [
                (
                    m.timed(lambda x: [[peer.score(line) for line in each] for each in x], batches)[
                        0
                    ],
                    m.timed(lambda x: [model.score_batch(each).lines for each in x], batches)[0],
                )
                for _ in range(5)
            ]
            theirs, ours = np.median(runs, axis=0)
            rates = (f"{tokens / seconds / 1e6:.1f}M" for seconds in (theirs, ours))
            m.row(name, f"{size:,}", *rates, f"{theirs / ours:.1f}×")


def speeds(peer: kenlm.Model, texts: dict[str, Path], work: Path) -> None:
    model = gramloom.NgramModel.load(work / "data")
    ngrams = sum(model.index.size(order) for order in range(1, model.order + 1))
    print(f"\nThe index takes {folder_bytes(work / 'data/index') / ngrams:.2f} bytes an n-gram.")
    batch_speeds(peer, model, texts)
    m.heading("Whole process", "Seconds")
    m.remove(work / "data/index")
    for name in ("`predict`, indexing first", "`predict`"):
        m.row(name, f"{m.gramloom('predict', work / 'data', 'of the').seconds:.2f}")
    for name, path in texts.items():
        m.row(f"`score`, {name}", f"{m.gramloom('score', work / 'data', path).seconds:.2f}")
    m.row(
        "`generate --count 10`",
        f"{m.gramloom('generate', work / 'data', '--count=10').seconds:.2f}",
    )


def main() -> None:
    parser = m.parser(__doc__)
    parser.add_argument(
        "--test", type=Path, help="unseen text; default: the corpus's last 1%% is cut off"
    )
    parser.add_argument("--only-order-5", action="store_true")
    options = parser.parse_args()
    with m.workspace() as work:
        corpus, test = options.corpus, options.test
        if test is None:
            lines = corpus.read_text().splitlines(keepends=True)
            corpus, test = work / "corpus.txt", work / "test.txt"
            corpus.write_text("".join(lines[: -len(lines) // 100]))
            test.write_text("".join(lines[-len(lines) // 100 :]))
        warm_up(corpus, work)
        m.gramloom("score", work / "small", test)
        m.heading(
            *("Order", "Prune", "N-grams", "Same as lmplz's", "Largest gap: log10 p", "backoff"),
            *("Perplexity: KenLM", "gramloom", "KenLM on our ARPA"),
        )
        for order, prune in ((3, []), (3, ["1"]), (5, ["0", "0", "1"]), (5, []))[
            -options.only_order_5 :
        ]:
            peer = compare(corpus, test.read_text().splitlines(), work, order, prune)
        seen = m.head(corpus, 20_000_000, work / "seen.txt")
        speeds(peer, {"unseen text": test, "text of the corpus": seen}, work)


if __name__ == "__main__":
    main()
