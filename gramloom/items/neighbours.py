"""The table of every item's or word's best neighbours, as a stream."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from gramloom.arrays import Array, contiguous
from gramloom.items.prediction import PredictingVectors
from gramloom.items.top import Best, top_targets
from gramloom.schemas.commands import Kind
from gramloom.schemas.errors import SettingsError
from gramloom.schemas.tables import EMBEDDINGS, LABELS
from gramloom.storage.folders import Model
from gramloom.vectors.nearest import unit_rows

_ROWS_AT_A_TIME = 1 << 18

Predictor = Callable[[Array, int], Iterator[Best]]
"""For some rows of `embeddings`, the `top` rows that come with each, and their log probabilities."""


def neighbour_schema(labelled: bool) -> pa.Schema:
    types = {
        "token": pa.string(),
        "rank": pa.int32(),
        "neighbour": pa.string(),
        "score": pa.float32(),
    }
    fields = [pa.field(name, type_, nullable=False) for name, type_ in types.items()]
    if labelled:
        fields += [pa.field("label", pa.string()), pa.field("neighbour_label", pa.string())]
    return pa.schema(fields)


def default_kind(model: Model) -> Kind:
    return "together" if model.manifest.dataset_settings.events else "alike"


def neighbour_batches(model: Model, top: int, kind: Kind | None = None) -> pa.RecordBatchReader:
    """In the order of `embeddings`, and then by rank."""
    tokens, labels = names_in(model)
    if (kind or default_kind(model)) == "alike":
        found = alike(model.matrix(EMBEDDINGS), top)
    else:
        found = predictor_of(model, shards_kept=2)(np.arange(len(tokens)), top)
    return as_table(found, tokens, labels)


def names_in(model: Model) -> tuple[pa.Array, pa.Array | None]:
    """The tokens, and the labels if there are any."""
    labels = contiguous(model.read(LABELS)["label"]) if model.shards(LABELS) else None
    return contiguous(model.read(EMBEDDINGS, ["token"])["token"]), labels


def predictor_of(model: Model, shards_kept: int | None) -> Predictor:
    if model.manifest.dataset_settings.events:
        from gramloom.items.together import Together  # Numba is slow to import.

        return Together.of(model, shards_kept).best
    settings = model.manifest.settings
    if settings.loss == "hierarchical" or settings.model in ("nnlm", "pv-dbow"):
        raise SettingsError(
            f"{model.location} has no pair of vectors by which one word predicts another, so it "
            "cannot tell what comes together; `neighbours` with --kind alike works for any model"
        )
    return partial(PredictingVectors.best, PredictingVectors.of(model))


def alike(vectors: Array, top: int) -> Iterator[Best]:
    """By cosine. A zero vector has no neighbours, and is nobody's."""
    unit = unit_rows(vectors)
    del vectors
    is_zero = np.count_nonzero(unit, axis=1) == 0
    bias = np.where(is_zero, -np.inf, 0).astype(np.float32) if is_zero.any() else None
    for batch in top_targets(unit, unit, top, bias=bias, own=np.arange(len(unit))):
        batch.found[is_zero[batch.start : batch.start + len(batch.found)]] = -1
        yield batch


def as_table(
    batches: Iterable[Best], tokens: pa.Array, labels: pa.Array | None
) -> pa.RecordBatchReader:
    schema = neighbour_schema(labels is not None)

    def rows_of(batch: Best) -> pa.RecordBatch:
        is_answer = batch.found >= 0
        item, place = np.nonzero(is_answer)
        item, neighbour = item + batch.start, batch.found[is_answer]
        columns = [tokens.take(item), place + 1, tokens.take(neighbour), batch.scores[is_answer]]
        if labels is not None:
            columns += [labels.take(item), labels.take(neighbour)]
        return pa.record_batch(columns, names=schema.names).cast(schema)

    return pa.RecordBatchReader.from_batches(schema, map(rows_of, _joined(batches)))


def _joined(batches: Iterable[Best]) -> Iterator[Best]:
    """Small batches would make small row groups, and many round trips to a warehouse."""
    held: list[Best] = []
    for batch in batches:
        held.append(batch)
        if sum(each.found.size for each in held) >= _ROWS_AT_A_TIME:
            yield _as_one(held)
            held = []
    if held:
        yield _as_one(held)


def _as_one(batches: list[Best]) -> Best:
    starts, found, scores = zip(*batches, strict=True)
    return Best(starts[0], np.concatenate(found), np.concatenate(scores))
