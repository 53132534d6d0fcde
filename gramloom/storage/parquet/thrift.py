"""Thrift's compact protocol, as far as Parquet's headers need it."""

from collections.abc import Sequence
from typing import TypeAlias


class Long(int):
    """An `i64`. A plain `int` is an `i32` or an enum."""


Struct: TypeAlias = dict[int, "Value"]
"""Values by the number of their field. Numbers rise, by at most 15 at a time."""
Value: TypeAlias = "int | str | Struct | Sequence[Value]"

_TYPES: dict[type, int] = {int: 5, Long: 6, str: 8, list: 9, dict: 12}
_SHORT_LIST = 15  # A shorter list has its length in the same byte as its type.


def serialize(struct: Struct) -> bytes:
    out = bytearray()
    _put(out, struct)
    return bytes(out)


def _put(out: bytearray, value: Value) -> None:
    if isinstance(value, int):
        if value >> (63 if isinstance(value, Long) else 31):
            raise OverflowError(f"{value} does not fit in a Parquet header")
        _put_varint(out, 2 * value)  # The lowest bit is the sign.
    elif isinstance(value, str):
        _put_varint(out, len(data := value.encode()))
        out += data
    elif isinstance(value, dict):
        last = 0
        for number, field in value.items():
            out.append((number - last) << 4 | _TYPES[type(field)])
            _put(out, field)
            last = number
        out.append(0)
    else:
        out.append(min(len(value), _SHORT_LIST) << 4 | _TYPES[type(value[0]) if value else dict])
        if len(value) >= _SHORT_LIST:
            _put_varint(out, len(value))
        for item in value:
            _put(out, item)


def _put_varint(out: bytearray, value: int) -> None:
    while value > 0x7F:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    out.append(value)
