"""The peers, each as a process of its own: `python -m benchmarks.peers NAME JSON_ARGUMENTS`."""

import json
import sys

import numpy as np

from benchmarks.measure import timed
from gramloom.schemas.settings import available_cores

USUAL = {
    "vector_size": 100,
    "window": 5,
    "negative": 5,
    "sample": 1e-4,
    "min_count": 5,
    "epochs": 5,
}


def word2vec(corpus: str, out: str, **settings: object) -> dict[str, float]:
    """gensim's fastest mode, `corpus_file`."""
    from gensim.models import Word2Vec

    model = Word2Vec(workers=available_cores(), **(USUAL | settings))
    vocabulary, _ = timed(model.build_vocab, corpus_file=corpus)
    training, _ = timed(
        model.train, corpus_file=corpus, total_words=model.corpus_total_words, epochs=model.epochs
    )
    np.savez(out, tokens=json.dumps(model.wv.index_to_key), vectors=model.wv.vectors)
    return {"vocabulary": vocabulary, "training": training}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](**json.loads(sys.argv[2]))))
