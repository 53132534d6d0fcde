"""`Floats`: a fixed number of float32 values that Numba keeps in vector registers.

They are written as portable LLVM IR, in units as wide as the processor's vectors. A row of a matrix
is one or more panels, and a panel is as many units as fit in the registers at once. The matrix's
dtype (see `row_dtype`) holds that shape. So it is known at compile time, and is part of the key of
Numba's disk cache.
"""

import functools
import operator
import platform
from collections.abc import Callable
from typing import Any, NamedTuple

import llvmlite.binding
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gramloom.jit import emit_prefetch, step


def _vector_registers() -> tuple[int, int]:
    """How many floats one holds, and how many there are: NEON's, AVX-512's or AVX2's."""
    if platform.machine() in ("aarch64", "arm64"):
        return 4, 32
    native = numba.config.CPU_NAME is None
    return (
        (16, 32) if native and llvmlite.binding.get_host_cpu_features().get("avx512f") else (8, 16)
    )


LANES, REGISTERS = _vector_registers()
CACHE_LINE = 64

_INT = ir.IntType(32)
# Fused multiply-add may be used; NaN and infinity keep their meaning, so that we can detect them.
CONTRACT = ("contract",)


class RowShape(NamedTuple):
    panels: int
    units: int  # Of a panel.
    lanes: int


def row_dtype(shape: RowShape, number: type = np.float32, alignment: int = 1) -> np.dtype[np.void]:
    size = -(-np.dtype((number, shape)).itemsize // alignment) * alignment
    return np.dtype({"names": ["values"], "formats": [(number, shape)], "itemsize": size})


def shape_of(array: Any) -> RowShape:
    """Of the rows of an array, given its Numba type."""
    return RowShape(*array.dtype.typeof("values").shape)


class Floats(types.Type):  # type: ignore[misc]
    def __init__(self, units: int, lanes: int) -> None:
        self.units, self.lanes, self.unit = units, lanes, ir.VectorType(ir.FloatType(), lanes)
        super().__init__(f"Floats({units}, {lanes})")

    @classmethod
    def panel_of(cls, array: Any) -> "Floats":
        return cls(*shape_of(array)[1:])


@register_model(Floats)
class _FloatsModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, type_: Floats) -> None:
        super().__init__(manager, type_, ir.ArrayType(type_.unit, type_.units))


def unit_addresses(context: Any, builder: Any, type_: Any, array: Any, row: Any, panel: Any) -> Any:
    """Of each unit of one panel of a row."""
    shape, number = shape_of(type_), context.get_value_type(type_.dtype.typeof("values").dtype)
    panels = ir.ArrayType(ir.VectorType(number, shape.lanes), shape.units).as_pointer()
    data = context.make_array(type_)(context, builder, array).data
    first = builder.bitcast(builder.gep(data, [row], inbounds=True), panels)
    return [builder.gep(first, [panel, _INT(unit)], inbounds=True) for unit in range(shape.units)]


def addresses(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`unit_addresses`, for an intrinsic whose arguments start with an array, a row and a panel."""
    row, panel = (context.cast(builder, args[at], signature.args[at], types.int64) for at in (1, 2))
    return unit_addresses(context, builder, signature.args[0], args[0], row, panel)


def spread(builder: Any, number: Any, lanes: int) -> Any:
    """A unit with `number` in every lane."""
    single = builder.insert_element(
        ir.VectorType(number.type, lanes)(ir.Undefined), number, _INT(0)
    )
    return shuffle(builder, single, single, [0] * lanes)


def shuffle(builder: Any, left: Any, right: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(left, right, ir.VectorType(_INT, len(lanes))(lanes))


def _units(context: Any, builder: Any, value: Any, type_: Any, like: Floats) -> list[Any]:
    """The units of `value`. A plain number fills every lane."""
    if isinstance(type_, Floats):
        return list(cgutils.unpack_tuple(builder, value, like.units))
    number = context.cast(builder, value, type_, types.float32)
    return [spread(builder, number, like.lanes)] * like.units


def lane_wise(result: Floats, operands: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """The signature and code of an intrinsic that applies `emit` to each unit of its operands."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        columns = (
            _units(context, builder, value, type_, result)
            for value, type_ in zip(args, signature.args, strict=True)
        )
        return cgutils.pack_array(
            builder, [emit(builder, *row) for row in zip(*columns, strict=True)]
        )

    return result(*operands), generate


def _define(function: Callable[..., Any], emit: Callable[[Any, Any, Any], Any]) -> None:
    """Lets `function` take `Floats` with `Floats` or with a number."""

    def typer(left: Any, right: Any) -> Floats | None:
        return next((side for side in (left, right) if isinstance(side, Floats)), None)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _, lower = lane_wise(signature.return_type, signature.args, emit)
        return lower(context, builder, signature, args)

    type_callable(function)(lambda _: typer)
    for sides in ((Floats, Floats), (Floats, types.Number), (types.Number, Floats)):
        lower_builtin(function, *sides)(generate)


_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=CONTRACT))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=CONTRACT))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=CONTRACT))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))


@intrinsic
def if_less(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where `left < right`, and `otherwise` elsewhere."""

    def emit(builder: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), yes, no)

    return lane_wise(left, (left, right, then, otherwise), emit)


@intrinsic
def panels_of(_: Any, array: Any) -> Any:
    """A constant, so that a loop over a single panel costs nothing."""
    count = shape_of(array).panels
    return types.int64(array), lambda context, *_: context.get_constant(types.int64, count)


@intrinsic
def zeros_for(_: Any, array: Any) -> Any:
    """A panel of `array` that is all zeros."""
    result = Floats.panel_of(array)
    return result(array), lambda context, *_: context.get_value_type(result)(None)


@intrinsic
def load(_: Any, array: Any, row: Any, panel: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        found = addresses(context, builder, signature, args)
        return cgutils.pack_array(builder, [builder.load(at, align=4) for at in found])

    return Floats.panel_of(array)(array, row, panel), generate


@intrinsic
def store(_: Any, array: Any, row: Any, panel: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        found = addresses(context, builder, signature, args)
        for unit, at in zip(cgutils.unpack_tuple(builder, args[3]), found, strict=True):
            builder.store(unit, at, align=4)

    fits = value == Floats.panel_of(array)
    return (types.void(array, row, panel, value), generate) if fits else None


@intrinsic
def add(_: Any, array: Any, row: Any, panel: Any, change: Any) -> Any:
    """In place, a unit at a time: there is no room for a second panel in the registers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        found = addresses(context, builder, signature, args)
        for unit, at in zip(cgutils.unpack_tuple(builder, args[3]), found, strict=True):
            builder.store(
                builder.fadd(builder.load(at, align=4), unit, flags=CONTRACT), at, align=4
            )

    fits = change == Floats.panel_of(array)
    return (types.void(array, row, panel, change), generate) if fits else None


@intrinsic
def prefetch_at(_: Any, array: Any, address: Any) -> Any:
    """Starts to fetch a row like those of `array`, and to take it from any other core, for writing."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        first = builder.inttoptr(args[1], cgutils.voidptr_t)
        for offset in range(0, array.dtype.size, CACHE_LINE):
            emit_prefetch(builder, builder.gep(first, [_INT(offset)]), writing=True)

    return types.void(array, types.int64), generate


@step
def address_of(array: Any, row: int) -> int:
    return int(np.int64(array.ctypes.data) + row * array.itemsize)


@step
def prefetch(array: Any, row: int) -> None:
    prefetch_at(array, address_of(array, row))


def emit_keep_rolled(builder: Any) -> None:
    nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
    builder.call(nothing, [], attrs=["convergent", "nounwind"])


@intrinsic
def keep_rolled(_: Any) -> Any:
    """Stops LLVM from unrolling the loop that this is in.

    The processor often guesses wrong where a short loop ends, and an unrolled one has several ends.
    """
    return types.void(), lambda context, builder, *_: emit_keep_rolled(builder)


def folded(builder: Any, unit: Any, lanes: int) -> Any:
    """Adds the halves of a unit until it has only so many lanes."""
    while (half := unit.type.count // 2) >= lanes:
        halves = (shuffle(builder, unit, unit, [*range(at, at + half)]) for at in (0, half))
        unit = builder.fadd(*halves)
    return unit


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of all the lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        unit = folded(
            builder, functools.reduce(builder.fadd, cgutils.unpack_tuple(builder, args[0])), 1
        )
        return builder.extract_element(unit, _INT(0))

    return types.float32(value), generate
