"""The two weight matrices in main memory, and their random start."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gramloom.arrays import Array
from gramloom.schemas.errors import SettingsError
from gramloom.trainer.cpu.kernel import Weights
from gramloom.trainer.cpu.rows import RowLayout

_VALUES_AT_A_TIME = 1 << 23  # Keeps temporary copies small beside a large matrix.


@dataclass(frozen=True)
class Matrices:
    """`inputs` has a row for each word id and then each document; `outputs` for each word or node."""

    layout: RowLayout
    panels: Weights

    @classmethod
    def zeros(cls, dim: int, word_rows: int, documents: int) -> "Matrices":
        layout = RowLayout.of(dim)
        require_memory((2 * word_rows + documents) * layout.row_bytes)
        inputs, outputs = layout.zeros(word_rows + documents), layout.zeros(word_rows)
        return cls(layout, Weights(inputs, outputs, layout.panels, layout.twins))

    @property
    def inputs(self) -> Array:
        return self.layout.matrix(self.panels.inputs)

    @property
    def outputs(self) -> Array:
        return self.layout.matrix(self.panels.outputs)

    def randomize(self, seed: int) -> None:
        for rows, values in self._start(seed):
            self.inputs[rows] = values

    def clear_untrained(self, seed: int, first: int) -> Array:
        """Zeroes input rows from `first` on that never left their random start, and marks them."""
        same = [(self.inputs[rows] == values).all(axis=1) for rows, values in self._start(seed)]
        untrained = np.concatenate(same)[first:]
        self.inputs[first:][untrained] = 0
        return untrained

    def _start(self, seed: int) -> Iterator[tuple[slice, Array]]:
        """Uniform within 1/dim of zero, as in gensim."""
        random = np.random.default_rng([seed, 0])
        for rows in row_slices(self.inputs):
            values = random.random(self.inputs[rows].shape, np.float32)
            yield rows, (2 * values - 1) / self.layout.dim


def row_slices(matrix: Array) -> Iterator[slice]:
    step = max(1, _VALUES_AT_A_TIME // matrix.shape[1])
    return (slice(row, row + step) for row in range(0, len(matrix), step))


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
