"""N-grams of characters and of SentencePiece pieces beside `lmplz`, which is given them ready-made."""

from pathlib import Path

import numpy as np
import sentencepiece

from benchmarks import measure as m
from benchmarks.language import read_arpa
from benchmarks.main_job import lmplz


def compare(
    name: str, corpus: Path, units: Path, tokenizer: object, order: int, check: bool
) -> None:
    work = units.parent
    theirs, ours, data = work / "lmplz.arpa", work / "ours.arpa", work / "data"
    flags = (f"--tokenizer={tokenizer}", f"--order={order}", "--draws=0")
    peer = lmplz(units, theirs, order)
    prepare = m.gramloom("prepare", corpus, *flags, out=data)
    export = m.gramloom("export", data, "--format=arpa", out=ours)
    both = prepare.seconds + export.seconds
    times = (
        f"{seconds:.1f} ({peer.seconds / seconds:.1f}×)" for seconds in (prepare.seconds, both)
    )
    memory = f"{max(prepare.megabytes, export.megabytes):.0f} ({peer.megabytes:.0f})"
    m.row(
        name, order, f"{peer.seconds:.1f}", *times, memory, *(gaps(ours, theirs) if check else ())
    )
    for path in (theirs, ours, data):
        m.remove(path)


def gaps(ours: Path, theirs: Path) -> tuple[str, str]:
    a, b = read_arpa(ours), read_arpa(theirs)
    if not np.array_equal(a[0], b[0]):
        return f"{len(a[0]):,}, not lmplz's {len(b[0]):,}", ""
    gap = max(np.abs(x - y).max() for x, y in zip(a[1:], b[1:], strict=True))
    return f"{len(a[0]):,}, the same", f"{gap:.1e}"


def main() -> None:
    parser = m.parser(__doc__)
    parser.add_argument("--characters", type=int, default=17, help="MB of text for characters")
    parser.add_argument("--units", nargs="+", default=["characters", "unigram", "bpe"])
    parser.add_argument("--no-check", action="store_true", help="do not compare the n-grams")
    options = parser.parse_args()
    with m.workspace() as work:
        small, units = m.head(options.corpus, 2_000_000, work / "small.txt"), work / "units.txt"
        for tokenizer in ("characters", "whitespace"):  # Compiles the kernels.
            m.gramloom("prepare", small, f"--tokenizer={tokenizer}", "--draws=0", out=work / "data")
        m.gramloom("export", work / "data", "--format=arpa", out=work / "small.arpa")
        m.heading(
            *("Units", "Order", "lmplz, seconds", "`prepare`", "and `export`"),
            *("Peak MB (lmplz)", "N-grams", "Largest gap in log10"),
        )
        for kind in options.units:
            if kind == "characters":
                corpus = m.head(options.corpus, options.characters * 1_000_000, work / "head.txt")
                tokenizer, order, name = kind, 12, f"Characters, {options.characters} MB"
                rows = ("▁".join(line.split()) for line in corpus.read_text().splitlines())
            else:
                corpus, tokenizer, order = options.corpus, work / f"{kind}.model", 5
                name = f"SentencePiece {kind}, 8,000 pieces"
                sentencepiece.SentencePieceTrainer.train(
                    input=small, model_prefix=work / kind, model_type=kind, minloglevel=2
                )
                model = sentencepiece.SentencePieceProcessor(str(tokenizer))
                rows = model.encode(corpus.read_text().splitlines(), out_type=str)
            units.write_text("".join(" ".join(row) + "\n" for row in rows if row))
            compare(name, corpus, units, tokenizer, order, not options.no_check)


if __name__ == "__main__":
    main()
