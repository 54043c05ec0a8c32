"""Protocol buffers without a schema, and the tensor type that Paddle keeps in one."""

from __future__ import annotations

import struct
from typing import Any

from opwright.runtime.graph.nodes import ProgramError
from opwright.runtime.importers.paddle.description import Type, dtype_name

_VARINT, _SIZED = 0, 2
_FIXED = {1: struct.Struct("<d"), 5: struct.Struct("<f")}  # Paddle has no other kinds


class Message:
    """The fields of one message. Those within it are parsed when they are asked for."""

    def __init__(self, data: bytes | memoryview) -> None:
        self._fields: dict[int, list[Any]] = {}
        data, at = memoryview(data), 0
        while at < len(data):
            key, at = _varint(data, at)
            number, kind = key >> 3, key & 7
            value: Any
            if number <= 0 or kind not in (_VARINT, _SIZED, *_FIXED):
                raise ProgramError("it is corrupt, or is no Paddle file")
            if kind in _FIXED:
                chunk, at = _take(data, at, _FIXED[kind].size)
                [value] = _FIXED[kind].unpack(chunk)
            else:
                value, at = _varint(data, at)
                if kind == _SIZED:
                    value, at = _take(data, at, value)
            self._fields.setdefault(number, []).append(value)

    def _all(self, number: int, kind: type) -> list[Any]:
        values = self._fields.get(number, [])
        if any(type(each) is not kind for each in values):
            raise ProgramError("it is corrupt: a field has the wrong type")
        return values

    def integers(self, number: int) -> list[int]:
        return self._all(number, int)

    def reals(self, number: int) -> list[float]:
        return self._all(number, float)

    def texts(self, number: int) -> list[str]:
        return [str(each, "utf-8") for each in self._all(number, memoryview)]

    def messages(self, number: int) -> list[Message]:
        return [Message(each) for each in self._all(number, memoryview)]


def one(values: list[Any]) -> Any:
    """The value of a field that must be there. As in protobuf, the last one counts."""
    if not values:
        raise ProgramError("it is corrupt: a field is missing")
    return values[-1]


def tensor_type(desc: Message) -> Type:
    return Type(dtype_name(one(desc.integers(1))), tuple(desc.integers(2)))


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        if at >= len(data):
            raise ProgramError("it is cut short")
        byte, at = data[at], at + 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return (value + 2**63) % 2**64 - 2**63, at
    raise ProgramError("it is corrupt: a number has no end")


def _take(data: memoryview, at: int, size: int) -> tuple[memoryview, int]:
    if not 0 <= size <= len(data) - at:
        raise ProgramError("it is cut short")
    return data[at : at + size], at + size
