"""`--epochs auto` beside fixed numbers of epochs. Each cell is a mean over the seeds."""

import numpy as np

import gramloom
from benchmarks import measure as m


def main() -> None:
    parser = m.parser(__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--epochs", type=int, nargs="+", default=[5, 10, 15, 20, 30, 50])
    parser.add_argument("--subwords")
    options = parser.parse_args()
    files = m.evaluation_files(options)
    with m.workspace() as work:
        dataset = gramloom.prepare(options.corpus, work / "data", order=1, draws=0)
        m.heading("Epochs", *(file.stem for file in files), "Mean")
        for epochs in ("auto", *options.epochs):
            scores = []
            for seed in range(1, options.seeds + 1):
                settings = {"epochs": epochs, "seed": seed, "subwords": options.subwords}
                model = gramloom.train(dataset, work / "model", overwrite=True, **settings)
                scores.append(m.scores(model, files))
            name = f"auto ({len(model.manifest.epochs)})" if epochs == "auto" else epochs
            m.row(name, *(f"{score:.3f}" for score in (*np.mean(scores, axis=0), np.mean(scores))))


if __name__ == "__main__":
    main()
