"""Rows of 16-bit fixed-point numbers, for the rows that bags share.

Summing a bag waits for memory, not for arithmetic, so half the bytes take about half the time.
A change is rounded up or down at random, in proportion (stochastic rounding), so that even changes
far smaller than one step add up to the right sum. Values stop at the ends of their range.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gramloom.arrays import Array
from gramloom.trainer.cpu.rows import RowLayout, aligned_zeros
from gramloom.trainer.cpu.simd import Floats, addresses, lane_wise, row_dtype
from gramloom.trainer.matrices import row_slices

STEP = 2.0**-10
"""The range is then -32 to 32. Trained values are about 1, and one change is about 0.01."""

DITHERS = 256  # A power of two.
_LARGEST = np.iinfo(np.int16).max


class FixedRows(NamedTuple):
    """A copy of the input rows from `first` on, with the same panels, under the same numbers."""

    values: Array
    first: int
    dither: Array  # `DITHERS` rows of floats, uniform from 0 to 1, and 0 in the padding.

    @classmethod
    def zeros(cls, layout: RowLayout, first: int, end: int) -> "FixedRows":
        memory = aligned_zeros(end, row_dtype(layout.shape, np.int16, alignment=32))
        dither = layout.zeros(DITHERS)
        # Each column has the same evenly spaced values, so that rounding has no bias.
        evenly = np.tile((np.arange(DITHERS)[:, None] + 0.5) / DITHERS, layout.dim)
        layout.matrix(dither)[:] = np.random.default_rng(0).permuted(evenly, axis=0)
        return cls(memory, first, dither)

    def copy_from(self, inputs: Array) -> None:
        for floats, fixed in self._parts(inputs):
            fixed[:] = np.rint(floats / STEP).clip(-_LARGEST, _LARGEST)

    def copy_to(self, inputs: Array) -> None:
        for floats, fixed in self._parts(inputs):
            np.multiply(fixed, np.float32(STEP), out=floats)

    def _parts(self, inputs: Array) -> list[tuple[Array, Array]]:
        fixed = self.values.view(np.int16).reshape(len(inputs), -1)[self.first :, : inputs.shape[1]]
        return [(inputs[self.first :][rows], fixed[rows]) for rows in row_slices(fixed)]


@intrinsic
def load_steps(_: Any, array: Any, row: Any, panel: Any) -> Any:
    """A panel as `Floats`, in steps."""
    result = Floats.panel_of(array)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        found = addresses(context, builder, signature, args)
        units = [builder.sitofp(builder.load(at, align=2), result.unit) for at in found]
        return cgutils.pack_array(builder, units)

    return result(array, row, panel), generate


def _call(builder: Any, name: str, *values: Any) -> Any:
    type_ = ir.FunctionType(values[0].type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, type_, name), values)


@intrinsic
def rounded_down(_: Any, steps: Any) -> Any:
    name = f"llvm.floor.v{steps.lanes}f32"
    return lane_wise(steps, (steps,), lambda builder, unit: _call(builder, name, unit))


@intrinsic
def add_steps(_: Any, array: Any, row: Any, panel: Any, steps: Any) -> Any:
    """Adds a whole number of `steps` to a panel."""
    shorts, name = ir.VectorType(ir.IntType(16), steps.lanes), f"llvm.sadd.sat.v{steps.lanes}i16"

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        found = addresses(context, builder, signature, args)
        for unit, at in zip(cgutils.unpack_tuple(builder, args[3]), found, strict=True):
            for comparison, limit in (("<", _LARGEST), (">", -_LARGEST)):
                end = steps.unit([float(limit)] * steps.lanes)
                unit = builder.select(builder.fcmp_ordered(comparison, unit, end), unit, end)
            whole = builder.fptosi(unit, shorts)
            builder.store(_call(builder, name, builder.load(at, align=2), whole), at, align=2)

    return types.void(array, row, panel, steps), generate
