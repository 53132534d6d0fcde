"""The architecture and the loss, as data: which rows go in, and which rows they are scored against.

|           | Input rows                 | Pooled |
| skip-gram | context words              | no     |
| CBOW      | context words              | mean   |
| PV-DM     | document and context words | mean   |
| PV-DBOW   | document                   | (one)  |

The output rows are the centre word and its negatives, or the nodes on the centre's Huffman path.
"""

from typing import NamedTuple

import numpy as np

from gramloom.arrays import Array, Ragged, offsets_of, read_only
from gramloom.jit import kernel
from gramloom.schemas.settings import TrainSettings
from gramloom.schemas.tables import FIRST_WORD


class Objective(NamedTuple):
    """Document `d` is input row `word_rows + d`.

    A path lists `node` where the way to the word has label 1, and `-node` where it has label 0.
    Without a tree, the path of word `w` is just `[w]`.
    """

    word_rows: int
    words: bool
    documents: bool
    pooled: bool
    noise: bool
    paths: Ragged

    @classmethod
    def of(cls, settings: TrainSettings, counts: Array) -> "Objective":
        """`counts` are those of the trained words, by id, after the reserved rows."""
        rows = FIRST_WORD + len(counts)
        if settings.loss == "hierarchical":
            lengths, nodes = huffman_paths(counts)
        else:
            lengths, nodes = np.ones(len(counts)), np.arange(FIRST_WORD, rows, dtype=np.int32)
        offsets = offsets_of(np.pad(lengths.astype(np.int64), (FIRST_WORD, 0)))
        return cls(
            word_rows=rows,
            words=settings.model != "pv-dbow",
            documents=settings.model in ("pv-dm", "pv-dbow"),
            pooled=settings.model != "skipgram",
            noise=settings.loss == "negative",
            paths=Ragged(read_only(offsets), read_only(nodes)),
        )


@kernel
def huffman_paths(counts: Array) -> tuple[Array, Array]:
    """The length of each word's path, and all the paths from the root down. Counts are falling.

    Inner nodes are numbered from 1 at the root, so that the busiest rows lie together.
    """
    words = len(counts)
    weight = np.empty(2 * words - 1, np.int64)
    parent = np.zeros(2 * words - 1, np.int32)  # Signed by the side that the child is on.
    for word in range(words):
        weight[word] = counts[word]
    leaf, inner = words - 1, words  # Both queues are in rising order of weight.
    for node in range(words, 2 * words - 1):
        weight[node] = 0
        for sign in (1, -1):
            if leaf >= 0 and (inner == node or weight[leaf] <= weight[inner]):
                child, leaf = leaf, leaf - 1
            else:
                child, inner = inner, inner + 1
            weight[node] += weight[child]
            parent[child] = sign * (2 * words - 1 - node)
    depth = np.zeros(2 * words - 1, np.int64)
    size = 0
    for node in range(2 * words - 3, -1, -1):
        depth[node] = depth[2 * words - 1 - abs(parent[node])] + 1
        size += depth[node] * (node < words)
    paths, end = np.empty(size, np.int32), 0
    for word in range(words):
        node, end = word, end + depth[word]
        for back in range(depth[word]):
            paths[end - 1 - back] = parent[node]
            node = 2 * words - 1 - abs(parent[node])
    return depth[:words], paths
