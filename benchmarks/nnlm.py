"""The NNLM on 1M tokens and 10,000 words, alone and mixed with order-5 Kneser-Ney."""

from pathlib import Path

import numpy as np

from benchmarks import measure as m


def main() -> None:
    parser = m.parser(__doc__)
    parser.add_argument("--test", type=Path, required=True, help="unseen text")
    parser.add_argument("--epochs", type=int, default=3)
    options = parser.parse_args()
    with m.workspace() as work, options.corpus.open() as corpus:
        lines = corpus.readlines(20_000_000)
        ends = np.cumsum([len(line.split()) for line in lines]).searchsorted([1_000_000, 1_050_000])
        (work / "train.txt").write_text("".join(lines[: ends[0]]))
        (work / "tune.txt").write_text("".join(lines[ends[0] : ends[1]]))
        flags = (
            "--tokenizer=whitespace",
            "--order=5",
            "--max-vocab=10000",
            "--min-count=1",
            "--draws=0",
        )
        data, model = work / "data", work / "model"
        m.gramloom("prepare", work / "train.txt", *flags, out=data)
        run = m.gramloom("train", data, "--model=nnlm", f"--epochs={options.epochs}", out=model)
        print(f"Trained in {run.seconds:.0f} s and {run.megabytes:.0f} MB\n{run.output}")
        m.heading("Model", "Perplexity", "Without unknown words", "Seconds to score")
        for name, (source, *more) in {
            "Kneser-Ney, order 5": [data],
            "NNLM": [model],
            "Mixed": [model, "--mix", data, "--tune", work / "tune.txt"],
        }.items():
            run = m.gramloom("score", source, options.test, *more, "--summary", "--json")
            found = run.json()["perplexity"], run.json()["perplexity_without_unknown"], run.seconds
            m.row(name, *(f"{figure:.1f}" for figure in found))


if __name__ == "__main__":
    main()
