"""Starting from an earlier model or a vector file, and turning the result to face the same way."""

import logging

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramloom.arrays import Array, contiguous, to_numpy
from gramloom.formats.vector_files import FileVectors, VectorFile
from gramloom.schemas import tables
from gramloom.schemas.errors import InputError, SettingsError
from gramloom.schemas.manifest import Fingerprinted
from gramloom.schemas.settings import TrainSettings
from gramloom.schemas.tables import FIRST_WORD
from gramloom.storage.folders import Folder, Model, open_model
from gramloom.text.subword_vectors import SubwordVectors, trained_inputs
from gramloom.text.words import fold
from gramloom.trainer.matrices import Matrices, row_slices, transform
from gramloom.trainer.subwords import SubwordRows
from gramloom.vectors.nearest import unit_rows

log = logging.getLogger(__name__)

# Old vectors come over at this share of their length, so that norms do not creep up from night to
# night. Much shorter, and a rare new word has too little to learn from.
_SHRINK = 0.8
# At the full rate, SGD's own noise moves every word (cosine 0.90 with last night's, against 0.96).
# At this share of it, new and changed words still learn as well as from a cold start.
_RATE_SHARE = 0.3
_ANCHORS = 50_000


Start = Model | VectorFile
"""What `--warm-start` names."""


def open_start(settings: TrainSettings) -> Start | None:
    if not settings.warm_start:
        return None
    return VectorFile.at(settings.warm_start) or open_model(settings.warm_start)


def identity_of(start: Start | None) -> Fingerprinted | None:
    """What a model's recipe knows its start by."""
    return start.manifest if isinstance(start, Folder) else start


class WarmStart:
    """Words are matched by token, since ids change with the counts.

    With `align_only`, training starts cold, and only its result is turned to face the same way.
    """

    def __init__(
        self,
        previous: Start,
        vocabulary: pa.Table,
        settings: TrainSettings,
        *,
        align_only: bool = False,
    ) -> None:
        self._align_only = align_only
        tokens = contiguous(vocabulary["token"])
        if isinstance(previous, VectorFile):
            self._previous: Model | FileVectors = previous.read()
            shown, dim = str(previous), self._previous.vectors.shape[1]
            found = _rows_in_a_file(tokens, pa.array(self._previous.tokens, tokens.type))
            self._same_outputs = False
        else:
            self._previous, was = previous, previous.manifest.settings
            shown, dim = str(previous.location), was.dim
            known = contiguous(previous.read(tables.EMBEDDINGS, ["token"])["token"])
            found = pc.index_in(tokens, known)
            # A Huffman tree is built anew from the counts, so its nodes have no heirs.
            self._same_outputs = (was.model, was.loss) == (settings.model, settings.loss) and (
                was.loss != "hierarchical"
            )
        if dim != settings.dim:
            raise SettingsError(f"--warm-start {shown} has --dim {dim}, not {settings.dim}")
        self._rows, self._old_rows = np.flatnonzero(found.is_valid()), to_numpy(found.drop_null())
        if not len(self._rows):
            raise InputError(f"--warm-start {shown} shares no word with this dataset")
        how = "are aligned with" if align_only else "start from"
        log.info("%d of %d words %s %s", len(self._rows), len(tokens) - FIRST_WORD, how, shown)
        self._anchors = np.empty((0, dim), np.float32)
        # What starts cold (new words, tree nodes, documents) needs the full rate.
        counts = to_numpy(vocabulary["count"])
        covered = counts[self._rows].sum() / counts[FIRST_WORD:].sum()
        is_settled = (
            self._same_outputs and settings.model in ("skipgram", "cbow") and not align_only
        )
        self.rate_share = float(1 - (1 - _RATE_SHARE) * covered * is_settled)

    def carry_over(self, matrices: Matrices, subwords: SubwordRows | None) -> None:
        previous = self._previous
        del self._previous  # A file's vectors may be far larger than the model that they start.
        published = (
            previous.vectors
            if isinstance(previous, FileVectors)
            else previous.matrix(tables.EMBEDDINGS)
        )
        self._anchors = unit_rows(published[self._old_rows[:_ANCHORS]])
        if self._align_only:
            return
        if isinstance(previous, FileVectors):
            old, ngrams = published, previous.subwords
        else:
            old, ngrams = trained_inputs(previous) if self._same_outputs else published, None
            if self._same_outputs:
                self._copy(
                    previous.matrix(tables.weights("outputs"))[FIRST_WORD:], matrices.outputs
                )
            if subwords and previous.manifest.settings.subwords:
                ngrams = SubwordVectors.of(previous, as_trained=self._same_outputs)
        self._copy(old, matrices.inputs)
        if subwords:
            subwords.carry_over(matrices.inputs, self._rows, ngrams, _SHRINK)

    def align(self, words: Array, others: list[Array]) -> None:
        """Orthogonal Procrustes on the commonest shared words. Every score stays as it was."""
        new = unit_rows(words[self._rows[:_ANCHORS]])
        if not np.isfinite(new).all():
            return  # The writer will refuse it, with the cause.
        left, _, right = np.linalg.svd(new.T.astype(np.float64) @ self._anchors)
        transform([words, *others], left @ right)

    def _copy(self, old: Array, new: Array) -> None:
        for part in row_slices(new):
            new[self._rows[part]] = _SHRINK * old[self._old_rows[part]]


def _rows_in_a_file(tokens: pa.Array, known: pa.Array) -> pa.Array:
    """Another tool may have kept the case that we folded: our `paris` then starts from its `Paris`."""
    found = pc.coalesce(pc.index_in(tokens, known), pc.index_in(fold(tokens), fold(known)))
    # Its `<unk>` and `</s>` are ordinary words there, but reserved rows here.
    return pa.concat_arrays([pa.nulls(FIRST_WORD, found.type), found[FIRST_WORD:]])
