"""Telling whether a model has learnt from some groups, so that it is not judged on them unawares.

A group's fingerprint is a hash of its id and its items. A model keeps only the smallest fingerprints
of its log, which are a random sample. A group of another log is in that sample's range by the same
chance, and if it is, the sample says for certain whether the model has seen it.
"""

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, Ragged, contiguous, to_numpy
from gramloom.sampling.random import scrambled
from gramloom.schemas.tables import DOCUMENTS, SEEN_GROUPS, SEQUENCES, VOCABULARY
from gramloom.storage.folders import Dataset, Model
from gramloom.text.hashing import hash_strings

_SAMPLE = 1 << 14  # 128 KB. One day of a year's log has about 45 groups in it.


def sample_of_groups(dataset: Dataset) -> pa.Table:
    fingerprints = _fingerprints(dataset)
    if len(fingerprints) > _SAMPLE:
        fingerprints = np.partition(fingerprints, _SAMPLE)[:_SAMPLE]
    return SEEN_GROUPS.of(np.sort(fingerprints))


def share_seen(model: Model, dataset: Dataset) -> float:
    """About what share of the dataset's groups were in the model's log."""
    sample, asked = to_numpy(model.read(SEEN_GROUPS)["fingerprint"]), _fingerprints(dataset)
    if len(sample) == _SAMPLE:
        asked = asked[asked <= sample[-1]]
    return float(np.isin(asked, sample).mean()) if len(asked) else 0.0


def _fingerprints(dataset: Dataset) -> Array:
    """Of the groups with several events. The order of their items makes no difference."""
    items = scrambled(hash_strings(contiguous(dataset.read(VOCABULARY, ["token"])["token"])))
    names = dataset.stream(DOCUMENTS, ["document_id"])
    sums = np.concatenate([hash_strings(contiguous(part["document_id"])) for part in names])
    sizes = np.zeros(len(sums), np.int64)
    for shard in dataset.stream(SEQUENCES, ["document", "tokens"]):
        offsets, ids = Ragged.of(shard["tokens"])
        documents = to_numpy(shard["document"])  # A long group has several rows.
        np.add.at(sums, np.repeat(documents, np.diff(offsets)), items[ids])
        np.add.at(sizes, documents, np.diff(offsets))
    return scrambled(sums[sizes > 1]).view(np.int64)
