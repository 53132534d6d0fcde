"""`Floats`: a fixed number of float32 values that Numba keeps in vector registers.

They are written as portable LLVM IR in units of 16 lanes, which LLVM splits to suit the processor.
An array's dtype (see `floats_dtype`) says how many values one of its elements has. So the length is
known at compile time, and is part of the key of Numba's disk cache.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gramloom.jit import emit_prefetch

LANES = 16
_INT = ir.IntType(32)
UNIT = ir.VectorType(ir.FloatType(), LANES)
# Fused multiply-add may be used; NaN and infinity keep their meaning, so that we can detect them.
_CONTRACT = ("contract",)


def floats_dtype(size: int) -> np.dtype[np.void]:
    return np.dtype([("values", np.float32, (size,))])


class Floats(types.Type):  # type: ignore[misc]
    def __init__(self, units: int) -> None:
        self.units = units
        super().__init__(f"Floats({units * LANES})")


@register_model(Floats)
class _FloatsModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, type_: Floats) -> None:
        super().__init__(manager, type_, ir.ArrayType(UNIT, type_.units))


def _element(array: Any) -> Floats:
    return Floats(array.dtype.size // (4 * LANES))


def addresses(context: Any, builder: Any, signature: Any, args: Any, unit: Any = UNIT) -> list[Any]:
    """Of each unit of element `args[1]` of the flat array `args[0]`."""
    array = signature.args[0]
    units = array.dtype.size // context.get_abi_sizeof(unit)
    data = builder.bitcast(
        context.make_array(array)(context, builder, args[0]).data, unit.as_pointer()
    )
    index = context.cast(builder, args[1], signature.args[1], types.int64)
    first = builder.gep(data, [builder.mul(index, index.type(units))])
    return [builder.gep(first, [_INT(at)]) for at in range(units)]


def _shuffle(builder: Any, left: Any, right: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(left, right, ir.VectorType(_INT, LANES)(lanes))


def _units(context: Any, builder: Any, value: Any, type_: Any, count: int) -> list[Any]:
    """The units of `value`. A plain number fills every lane."""
    if isinstance(type_, Floats):
        return list(cgutils.unpack_tuple(builder, value, count))
    number = context.cast(builder, value, type_, types.float32)
    single = builder.insert_element(UNIT(ir.Undefined), number, _INT(0))
    return [_shuffle(builder, single, single, [0] * LANES)] * count


def _lane_wise(result: Floats, operands: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        columns = (
            _units(context, builder, value, type_, result.units)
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
        _, lower = _lane_wise(signature.return_type, signature.args, emit)
        return lower(context, builder, signature, args)

    type_callable(function)(lambda _: typer)
    for sides in ((Floats, Floats), (Floats, types.Number), (types.Number, Floats)):
        lower_builtin(function, *sides)(generate)


_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_CONTRACT))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_CONTRACT))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_CONTRACT))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))


@intrinsic
def if_less(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where `left < right`, and `otherwise` elsewhere."""

    def emit(builder: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), yes, no)

    return _lane_wise(left, (left, right, then, otherwise), emit)


@intrinsic
def zeros_for(_: Any, array: Any) -> Any:
    """An element of `array` that is all zeros."""
    result = _element(array)
    return result(array), lambda context, *_: context.get_value_type(result)(None)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        found = addresses(context, builder, signature, args)
        return cgutils.pack_array(builder, [builder.load(at, align=4) for at in found])

    return _element(array)(array, index), generate


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        found = addresses(context, builder, signature, args)
        for unit, at in zip(cgutils.unpack_tuple(builder, args[2]), found, strict=True):
            builder.store(unit, at, align=4)

    return (types.void(array, index, value), generate) if value == _element(array) else None


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Starts to fetch an element, and to take it from any other core, for writing."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for at in addresses(context, builder, signature, args):
            emit_prefetch(builder, at, writing=True)

    return types.void(array, index), generate


@intrinsic
def lane_dot(_: Any, left: Any, right: Any) -> Any:
    """16 values that add up to the dot product."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(*(cgutils.unpack_tuple(builder, value) for value in args), strict=True)
        total, *rest = [builder.fmul(a, b, flags=_CONTRACT) for a, b in pairs]
        for product in rest:
            total = builder.fadd(total, product, flags=_CONTRACT)
        return cgutils.pack_array(builder, [total])

    return Floats(1)(left, right), generate


@intrinsic
def sums(_: Any, array: Any, index: Any) -> Any:
    """Lane `i` is the sum of element `index + i`: 16 sums for little more than the price of 4."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (first,) = addresses(context, builder, signature, args)
        units = [builder.load(builder.gep(first, [_INT(at)]), align=4) for at in range(LANES)]
        for width in (8, 4, 2, 1):  # Each round folds pairs of units into one, half from each.
            low = [lane + (LANES - width) * bool(lane & width) for lane in range(LANES)]
            high = [lane + width for lane in low]
            units = [
                builder.fadd(_shuffle(builder, a, b, low), _shuffle(builder, a, b, high))
                for a, b in zip(units[:width], units[width:], strict=True)
            ]
        return cgutils.pack_array(builder, units)

    return Floats(1)(array, index), generate


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of 16 values."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        unit = builder.extract_value(args[0], 0)
        for width in (8, 4, 2, 1):
            turned = _shuffle(builder, unit, unit, [lane ^ width for lane in range(LANES)])
            unit = builder.fadd(unit, turned)
        return builder.extract_element(unit, _INT(0))

    return types.float32(value), generate


@intrinsic
def first_lanes(_: Any, value: Any, count: Any) -> Any:
    """16 values, with all but the first `count` set to zero."""

    def emit(builder: Any, unit: Any, limit: Any) -> Any:
        numbers = UNIT([float(lane) for lane in range(LANES)])
        return builder.select(builder.fcmp_ordered("<", numbers, limit), unit, UNIT(None))

    return _lane_wise(value, (value, count), emit)
