"""How the learning rate and post-processing change quality, on a corpus and on a tenth of it."""

import numpy as np

import gramloom
from benchmarks import measure as m
from gramloom.schemas import tables

RATES = {"skipgram": (0.025, 0.05, 0.075), "cbow": (0.05, 0.1, 0.15)}


def main() -> None:
    parser = m.parser(__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    files = m.evaluation_files(options)
    with m.workspace() as work:
        tenth = m.head(options.corpus, options.corpus.stat().st_size // 10, work / "tenth.txt")
        m.heading(
            "Corpus", "Model", "Rate", "Input vectors", "Less their mean", "Plus output vectors"
        )
        for corpus in (options.corpus, tenth):
            m.gramloom("prepare", corpus, "--order=1", "--draws=0", out=work / "data")
            for model, rate in [(name, each) for name in RATES for each in RATES[name]]:
                scores = []
                for seed in range(1, options.seeds + 1):
                    settings = {
                        "model": model,
                        "learning_rate": rate,
                        "seed": seed,
                        "epochs": 5,
                        "overwrite": True,
                    }
                    trained = gramloom.train(work / "data", work / "model", **settings)
                    words = gramloom.Embeddings.load(trained)
                    outputs = trained.matrix(tables.weights("outputs"))[tables.FIRST_WORD :]
                    inputs = words.vectors - outputs * trained.manifest.settings.adds_outputs
                    ways = (inputs, inputs - inputs.mean(axis=0), inputs + outputs)
                    models = (gramloom.Embeddings(words.tokens, vectors) for vectors in ways)
                    scores.append(
                        [[gramloom.evaluate(each, file).score for file in files] for each in models]
                    )
                cells = (
                    " ".join(f"{score:.3f}" for score in way) for way in np.mean(scores, axis=0)
                )
                m.row(corpus.name, model, rate, *cells)
        print("\nEach cell:", *(file.stem for file in files))


if __name__ == "__main__":
    main()
