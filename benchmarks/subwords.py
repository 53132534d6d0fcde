"""Subword vectors beside fastText's, whose program must be on `PATH`: time, memory and quality."""

import shlex

import numpy as np

from benchmarks import measure as m
from gramloom.threads import available_cores


def main() -> None:
    parser = m.parser(__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--subwords", default="3-6")
    parser.add_argument("--flags", default="", help="more flags for `prepare` and `run`")
    parser.add_argument(
        "--fasttext",
        nargs="*",
        default=["skipgram", "cbow"],
        help="its commands, with any flags; speeds are against the first",
    )
    options = parser.parse_args()
    files, flags = m.evaluation_files(options), shlex.split(options.flags)
    subwords, first = f"--subwords={options.subwords}", []

    def report(name: str, runs: list[tuple[m.Measured, list[float]]]) -> None:
        seconds = m.mean([run.seconds for run, _ in runs])
        first.append(seconds)
        megabytes = max(run.megabytes for run, _ in runs)
        quality = (f"{score:.3f}" for score in np.mean([found for _, found in runs], axis=0))
        m.row(name, f"{seconds:.1f}", f"{first[0] / seconds:.1f}×", f"{megabytes:.0f}", *quality)

    with m.workspace() as work:
        small = m.head(options.corpus, 2_000_000, work / "small.txt")
        for _ in m.instruction_sets():  # Compiles the kernels.
            m.gramloom("run", small, subwords, "--epochs=2", out=work / "small")
        m.gramloom("prepare", options.corpus, *flags, "--order=1", out=work / "data")
        m.heading("Work", "Seconds", "Speed", "Peak MB", *(file.stem for file in files))
        for command in options.fasttext:
            places = "-input", options.corpus, "-output", work / "peer"
            run = m.measure(
                "fasttext", *shlex.split(command), *places, "-thread", available_cores()
            )
            report(f"`fasttext {command}`", [(run, m.scores(work / "peer.bin", files))])
        for name, command in (
            (
                f"train --subwords {options.subwords} --epochs 5",
                ("train", work / "data", m.PEERS_EPOCHS),
            ),
            (f"run --subwords {options.subwords}", ("run", options.corpus, *flags)),
        ):
            for instructions in m.instruction_sets():
                runs = []
                for seed in range(1, options.seeds + 1):
                    run = m.gramloom(*command, subwords, f"--seed={seed}", out=work / "ours")
                    runs.append((run, m.scores(work / "ours", files)))
                report(f"`{name}`, {instructions}", runs)
                if command[0] == "run":  # What it adds to `train` is much the same for both.
                    break


if __name__ == "__main__":
    main()
