"""The two matrix products of a step, a block of rows at a time.

Loads limit a small product, not arithmetic. So a block keeps as many sums in registers as there is
room for, and each load feeds several of them. A block's rows are a tuple, whose length is known at
compile time.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gramloom.arrays import Array
from gramloom.trainer.cpu.simd import (
    CONTRACT,
    LANES,
    REGISTERS,
    Floats,
    emit_keep_rolled,
    folded,
    shape_of,
    shuffle,
    spread,
    unit_addresses,
)

QUAD = 4  # The dot products of one row that are worked out together.

_INDEX = ir.IntType(64)


class ListedRows(NamedTuple):
    """Rows `numbers[first : first + size]` of `matrix`."""

    matrix: Array
    numbers: Array
    first: int
    size: int


class Factors(NamedTuple):
    """Row `r` takes term `t` times `values[first + r * row_step + t * term_step]`."""

    values: Array
    first: int
    row_step: int
    term_step: int


class _Code(NamedTuple):
    """Writes LLVM's instructions."""

    context: Any
    builder: Any

    def units(self, type_: Any, matrix: Any, row: Any, panel: Any) -> Any:
        return unit_addresses(self.context, self.builder, type_, matrix, row, panel)

    def load(self, address: Any, index: Any = None) -> Any:
        at = address if index is None else self.builder.gep(address, [index], inbounds=True)
        return self.builder.load(at, align=4)

    def element(self, type_: Any, array: Any, first: Any, steps: Any, step: Any) -> Any:
        data = self.context.make_array(type_)(self.context, self.builder, array).data
        return self.load(data, self.builder.add(first, self.builder.mul(steps, step)))

    @contextmanager
    def loop(self, count: Any) -> Iterator[Any]:
        """It stays a loop: given all its turns at once, LLVM loads too far ahead, and spills."""
        with cgutils.for_range(self.builder, count) as loop:
            emit_keep_rolled(self.builder)
            yield loop.index

    def zeros(self, unit: Any, rows: int, columns: int) -> list[list[Any]]:
        """The addresses of sums, which LLVM will keep in registers."""
        zero = unit([-0.0] * unit.count)
        return [
            [cgutils.alloca_once_value(self.builder, zero) for _ in range(columns)]
            for _ in range(rows)
        ]

    def add_outer_product(
        self, sums: list[list[Any]], left: Callable[[int], Any], right: Callable[[int], Any]
    ) -> None:
        """Adds `left(i) * right(j)` to each `sums[i][j]`.

        The shorter side stays in registers, and the longer passes through one more.
        """
        rows, columns = range(len(sums)), range(len(sums[0]))
        left, right, builder = functools.cache(left), functools.cache(right), self.builder
        pairs = [(row, column) for row in rows for column in columns]
        for row, column in sorted(pairs, key=lambda pair: pair[len(rows) <= len(columns)]):
            product = builder.fmul(left(row), right(column), flags=CONTRACT)
            at = sums[row][column]
            builder.store(builder.fadd(builder.load(at), product, flags=CONTRACT), at)


def _fits(rows: int, columns: int) -> bool:
    """For Arm, LLVM loads both sides of a block before it multiplies, so both need registers."""
    factors = rows + columns if LANES == QUAD else min(rows, columns) + 1
    return rows * columns + factors <= REGISTERS


@intrinsic
def dot_products(_: Any, left: Any, rows: Any, right: Any, columns: Any) -> Any:
    """For each of `left`'s `rows`, its dot products with four of `right`'s, as `Floats`."""
    shape, unit = shape_of(left), Floats.panel_of(left).unit
    at_once = 4 if _fits(4, QUAD) else 2

    def totals(code: _Code, ones: list[Any], others: list[Any]) -> list[Any]:
        sums = code.zeros(unit, len(ones), QUAD)
        with code.loop(_INDEX(shape.panels * shape.units)) as index:
            code.add_outer_product(
                sums, lambda i: code.load(ones[i], index), lambda j: code.load(others[j], index)
            )
        return [_four_totals(code.builder, [code.load(at) for at in row]) for row in sums]

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        code, quads = _Code(context, builder), []
        ones, others = (
            [
                code.units(type_, matrix, n, _INDEX(0))[0]
                for n in cgutils.unpack_tuple(builder, numbers)
            ]
            for type_, matrix, numbers in ((left, *args[:2]), (right, *args[2:]))
        )
        for first in range(0, len(ones), at_once):
            quads += totals(code, ones[first : first + at_once], others)
        return cgutils.pack_array(builder, [cgutils.pack_array(builder, [quad]) for quad in quads])

    return types.UniTuple(Floats(1, QUAD), len(rows))(left, rows, right, columns), generate


def _four_totals(builder: Any, units: list[Any]) -> Any:
    """The sum of each of four units. At first, lanes move only within their quad, which is cheap."""
    lanes = units[0].type.count
    for low, high in (((0, 4, 1, 5), (2, 6, 3, 7)), ((0, 1, 4, 5), (2, 3, 6, 7))):
        picks = [
            [
                quad + at % QUAD + lanes * (at // QUAD)
                for quad in range(0, lanes, QUAD)
                for at in half
            ]
            for half in (low, high)
        ]
        units = [
            builder.fadd(*(shuffle(builder, a, b, pick) for pick in picks))
            for a, b in zip(units[::2], units[1::2], strict=True)
        ]
    return folded(builder, units[0], QUAD)


@intrinsic
def add_weighted_sums(_: Any, matrix: Any, rows: Any, factors: Any, terms: Any) -> Any:
    """Adds a weighted sum of the `terms` to each of `matrix`'s `rows`, which may repeat."""
    shape, unit = shape_of(matrix), Floats.panel_of(matrix).unit
    # A panel is taken in strips of units, as few and as even as the registers allow.
    strips = -(-shape.units // max(n for n in range(1, REGISTERS) if _fits(len(rows), n)))
    edges = [shape.units * strip // strips for strip in range(strips + 1)]

    def add_strip(code: _Code, args: Any, panel: Any, strip: slice) -> None:
        builder, sums = code.builder, code.zeros(unit, len(rows), strip.stop - strip.start)
        by = Factors(*cgutils.unpack_tuple(builder, args[2]))
        of = ListedRows(*cgutils.unpack_tuple(builder, args[3]))
        with code.loop(of.size) as index:
            term = code.element(terms[1], of.numbers, of.first, index, _INDEX(1))
            units = code.units(terms[0], of.matrix, term, panel)[strip]
            first = builder.add(by.first, builder.mul(index, by.term_step))

            def factor(row: int) -> Any:
                number = code.element(factors[0], by.values, first, _INDEX(row), by.row_step)
                return spread(builder, number, unit.count)

            code.add_outer_product(sums, factor, lambda place: code.load(units[place]))
        for number, row in zip(cgutils.unpack_tuple(builder, args[1]), sums, strict=True):
            for at, change in zip(
                code.units(matrix, args[0], number, panel)[strip], row, strict=True
            ):
                builder.store(builder.fadd(code.load(at), code.load(change)), at, align=4)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        code = _Code(context, builder)
        with cgutils.for_range(builder, _INDEX(shape.panels)) as panels:
            for start, stop in itertools.pairwise(edges):
                add_strip(code, args, panels.index, slice(start, stop))

    return types.void(matrix, rows, factors, terms), generate
