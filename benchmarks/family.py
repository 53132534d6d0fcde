"""Document vectors, phrases and batched neighbours, beside gensim."""

from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

import gramloom
from benchmarks import measure as m
from benchmarks.main_job import warm_up

DOCUMENT_MODELS = {"pv-dbow": 0, "pv-dm": 1}  # gensim's `dm`.
GENSIM_INFERS = 50_000  # It infers one at a time, so a sample gives its rate.


def accuracy(features: np.ndarray, labels: list[str]) -> float:
    return cross_val_score(LogisticRegression(max_iter=2000), features, labels, cv=5).mean()


def classify(table: Path, work: Path) -> None:
    """20 epochs, 3 seeds, each tool at its default rate; 5-fold logistic regression."""
    labels, texts = zip(
        *(line.split("\t") for line in table.read_text().splitlines()[1:]), strict=True
    )
    (work / "texts.txt").write_text("\n".join(texts))
    m.gramloom("prepare", table, *m.LIKE_GENSIM, "--order=1", out=work / "data")
    m.heading(
        table.name, "Accuracy: gensim", "gramloom", "Inferred vectors find their own document"
    )
    for model, dm in DOCUMENT_MODELS.items():
        figures = []
        for seed in (1, 2, 3):
            m.peer(
                "doc2vec",
                corpus=work / "texts.txt",
                out=work / "peer.npz",
                dm=dm,
                epochs=20,
                seed=seed,
            )
            m.gramloom(
                "train",
                work / "data",
                f"--model={model}",
                "--epochs=20",
                f"--seed={seed}",
                out=work / "model",
            )
            ours = gramloom.Embeddings.load(work / "model", documents=True)
            found = ours.nearest(gramloom.infer(work / "model", texts)["vector"].to_pylist(), top=1)
            own = m.mean([near[0].token == name for near, name in zip(found, ours, strict=True)])
            both = np.load(work / "peer.npz")["vectors"], ours.vectors
            figures.append([*(accuracy(features, list(labels)) for features in both), own])
        m.row(model, *(f"{figure:.3f}" for figure in np.mean(figures, axis=0)))


def documents(corpus: Path, work: Path) -> None:
    m.gramloom("prepare", corpus, *m.LIKE_GENSIM, "--order=1", out=work / "data")
    m.heading("A document on each line", "gensim, seconds", "gramloom", "Speed")
    for model, dm in DOCUMENT_MODELS.items():
        peer = m.peer(
            "doc2vec", corpus=corpus, out=work / "peer.npz", dm=dm, infer=GENSIM_INFERS
        ).json()
        trained = m.gramloom(
            "train", work / "data", f"--model={model}", m.PEERS_EPOCHS, out=work / "model"
        )
        inferred = m.gramloom(
            "infer", work / "model", corpus, "--json", out=work / "inferred.parquet"
        )
        scaled = peer["inferring"] * max(1, inferred.json()["documents"] / GENSIM_INFERS)
        for name, theirs, ours in (
            ("train", peer["training"], trained),
            ("infer", scaled, inferred),
        ):
            m.row(
                f"{model}, `{name}`",
                f"{theirs:.1f}",
                f"{ours.seconds:.1f}",
                f"{theirs / ours.seconds:.1f}×",
            )


def phrases_and_neighbours(corpus: Path, work: Path) -> None:
    m.heading("Work", "gensim, seconds", "gramloom", "Speed")
    flags = (corpus, *m.LIKE_GENSIM, "--order=1", "--draws=0")
    joined, plain = (
        min(
            m.gramloom("prepare", *flags, f"--phrases={n}", out=work / "data").seconds for _ in "ab"
        )
        for n in (1, 0)
    )
    theirs = m.peer("phrases", corpus=corpus).json()["seconds"]
    m.row(
        "What one phrase pass adds",
        f"{theirs:.1f}",
        f"{joined - plain:.1f}",
        f"{theirs / (joined - plain):.1f}×",
    )
    m.gramloom("train", work / "data", "--epochs=1", out=work / "model")
    m.gramloom("export", work / "model", "--format=word2vec-binary", out=work / "vectors.bin")
    found = m.peer("neighbours", vectors=work / "vectors.bin", words=10_000).json()
    name = f"Top 10 for 10,000 words ({found['same']:.1%} agree)"
    m.row(
        name,
        f"{found['gensim']:.1f}",
        f"{found['gramloom']:.2f}",
        f"{found['gensim'] / found['gramloom']:.1f}×",
    )


def main() -> None:
    parser = m.parser(__doc__)
    parser.add_argument("--labelled", type=Path, help="a TSV with the columns label and text")
    parser.add_argument("--only", nargs="+", default=["documents", "rest"])
    options = parser.parse_args()
    with m.workspace() as work:
        warm_up(options.corpus, work)
        m.gramloom("infer", work / "tree", work / "small.txt", out=work / "inferred.parquet")
        if options.labelled:
            classify(options.labelled, work)
        if "rest" in options.only:
            phrases_and_neighbours(options.corpus, work)
        if "documents" in options.only:
            documents(options.corpus, work)


if __name__ == "__main__":
    main()
