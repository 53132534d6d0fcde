"""The GPU's schedule on a CPU, with every update in flight computed from one snapshot."""

import logging
from pathlib import Path
from unittest import mock

import numpy as np

import gramloom
from benchmarks import measure as m
from gramloom.trainer import embedding
from gramloom.trainer.gpu.device import TorchDevice
from tests.corpora import nearest_share_topics, topics


def both_ways(dataset: Path, work: Path, **settings: object) -> dict[str, gramloom.Embeddings]:
    cpu = gramloom.train(dataset, work / "cpu", device="cpu", overwrite=True, **settings)
    with mock.patch.object(embedding, "open_device", TorchDevice):
        gpu = gramloom.train(dataset, work / "gpu", device="cpu", overwrite=True, **settings)
    return {"CPU": gramloom.Embeddings.load(cpu), "GPU schedule": gramloom.Embeddings.load(gpu)}


def main() -> None:
    parser = m.parser(__doc__)
    parser.add_argument("--models", nargs="+", default=["skipgram", "cbow"])
    parser.add_argument("--loss", default="negative")
    parser.add_argument("--subwords")
    options = parser.parse_args()
    settings = {"loss": options.loss, "subwords": options.subwords, "epochs": 5}
    logging.getLogger().addHandler(logging.NullHandler())
    files = m.evaluation_files(options)
    with m.workspace() as work:
        (work / "topics.txt").write_text(topics(1_000_000))
        m.gramloom("prepare", work / "topics.txt", "--order=1", "--sample=0", out=work / "topics")
        m.heading("50 words", "Path", "Largest norm", "Neighbours share their topic")
        for model in options.models:
            for path, found in both_ways(work / "topics", work, model=model, **settings).items():
                largest = np.linalg.norm(found.vectors, axis=1).max()
                m.row(model, path, f"{largest:.1f}", nearest_share_topics(found))
        m.gramloom("prepare", options.corpus, *m.LIKE_GENSIM, "--order=1", out=work / "data")
        m.heading(options.corpus.name, "Path", *(file.stem for file in files))
        for model in options.models:
            for path, found in both_ways(work / "data", work, model=model, **settings).items():
                m.row(
                    model, path, *(f"{gramloom.evaluate(found, file).score:.3f}" for file in files)
                )


if __name__ == "__main__":
    main()
