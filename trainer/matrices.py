"""The two weight matrices in main memory, and their random start."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from gramloom.arrays import Array
from gramloom.bags import Bags
from gramloom.schemas.errors import SettingsError
from gramloom.threads import map_ahead
from gramloom.trainer.cpu.passes import Weights
from gramloom.trainer.cpu.rows import RowLayout

_VALUES_AT_A_TIME = 1 << 23  # Keeps temporary copies small beside a large matrix.


@dataclass(frozen=True)
class Matrices:
    """`inputs` has a row for each word id, and then for each document or shared feature.

    `outputs` has one for each word or tree node. With `bags`, a word is a mean of input rows.
    """

    layout: RowLayout
    padded: Weights
    spare: int = 0  # Rows after the outputs that are not part of the model.
    bags: Bags | None = None

    @classmethod
    def zeros(
        cls, dim: int, word_rows: int, extra_inputs: int, spare: int = 0, bags: Bags | None = None
    ) -> "Matrices":
        layout = RowLayout.of(dim)
        require_memory((2 * word_rows + extra_inputs) * layout.dtype.itemsize)
        inputs, outputs = layout.zeros(word_rows + extra_inputs), layout.zeros(word_rows + spare)
        return cls(layout, Weights(inputs, outputs), spare, bags)

    @property
    def inputs(self) -> Array:
        return self.layout.matrix(self.padded.inputs)

    @property
    def outputs(self) -> Array:
        return self.layout.matrix(self.padded.outputs)[: -self.spare or None]

    def randomize(self, seed: int) -> None:
        """Inputs become uniform within 1/dim of zero, as in gensim."""

        def fill(rows: slice) -> None:
            random = np.random.default_rng([seed, 0, rows.start])
            values = random.random(self.inputs[rows].shape, np.float32)
            values -= 0.5
            np.multiply(values, 2 / self.layout.dim, out=self.inputs[rows])

        list(map_ahead(fill, row_slices(self.inputs), threads=4))


def row_slices(matrix: Array, values: int = _VALUES_AT_A_TIME) -> Iterator[slice]:
    """Each has up to so many `values`."""
    step = max(1, min(values, _VALUES_AT_A_TIME) // matrix.shape[1])
    return (slice(row, row + step) for row in range(0, len(matrix), step))


def transform(matrices: Iterable[Array], by: Array) -> None:
    """Multiplies each of `matrices` by a square matrix, in place."""
    by = by.astype(np.float32)
    for matrix in matrices:
        for rows in row_slices(matrix):
            matrix[rows] = matrix[rows] @ by


def require_memory(needed: int) -> None:
    require_room(
        needed, os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), "this machine has"
    )


def require_room(needed: int, room: int, where: str) -> None:
    if needed > room:
        raise SettingsError(
            f"the weights need {needed / 2**30:.1f} GiB and {where} {room / 2**30:.1f} GiB; "
            "lower --dim, or prepare with a higher --min-count"
        )
