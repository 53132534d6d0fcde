"""Choosing words for a map, and placing them on it."""

from collections.abc import Sequence

import numpy as np

from gramloom.arrays import Array
from gramloom.schemas.commands import MapSettings
from gramloom.schemas.errors import needing_extra
from gramloom.vectors.embeddings import Embeddings
from gramloom.vectors.nearest import unit_rows


def choose_words(
    embeddings: Embeddings, words: Sequence[str], top: int
) -> tuple[dict[str, int], Array]:
    """Labels, each with the number of the named word that it is near, and their unit vectors.

    The named words come first, numbered from 0. With none named, the commonest words are chosen.
    """
    if not words:
        return dict.fromkeys(embeddings.tokens[:top], 0), unit_rows(embeddings.vectors[:top])
    spelt = (embeddings.tokens[embeddings.index(w)] if w in embeddings else w for w in words)
    named = list(dict.fromkeys(spelt))
    groups = {word: group for group, word in enumerate(named)}
    for group, found in enumerate(embeddings.similar_batch(named, max(1, top // len(named) - 1))):
        for neighbour in found:
            groups.setdefault(neighbour.token, group)
    return groups, unit_rows(np.array([embeddings.query_vector(word).vector for word in groups]))


def project(vectors: Array, settings: MapSettings) -> Array:
    """[rows, 2], from vectors of length 1."""
    centred = np.pad(vectors - vectors.mean(axis=0), ((0, 0), (0, max(0, 2 - vectors.shape[1]))))
    points: Array = centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T
    if settings.method == "pca" or len(vectors) < 5:
        return points
    with needing_extra("plot"):
        from sklearn.manifold import TSNE

    start = points / (points[:, 0].std() or 1) * 1e-4
    tsne = TSNE(perplexity=min(30, (len(vectors) - 1) / 3), init=start, random_state=settings.seed)
    return tsne.fit_transform(centred)  # type: ignore[no-any-return]
