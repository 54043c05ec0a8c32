"""What a vendor's driver would offer: opaque memory, transfers, and launching code.

`Buffer` has all that Opwright asks of an array, and nothing more.
"""

from __future__ import annotations

from collections.abc import Callable
from types import EllipsisType
from typing import Any

import numpy as np


class Buffer:
    __slots__ = ("_memory", "dtype", "shape")

    def __init__(self, memory: bytes, shape: tuple[int, ...], dtype: Any) -> None:
        self._memory = memory
        self.shape = shape
        self.dtype = dtype

    def copy(self) -> Buffer:
        return Buffer(self._memory, self.shape, self.dtype)

    def astype(self, dtype: Any, copy: bool = True) -> Buffer:
        return launch(lambda x: x.astype(dtype), self)

    def __setitem__(self, everything: EllipsisType, other: Buffer) -> None:
        if (everything, other.shape, other.dtype) != (..., self.shape, self.dtype):
            raise TypeError("a buffer can only be overwritten whole, by its like")
        self._memory = other._memory


def upload(array: Any) -> Buffer:
    array = np.asarray(array)
    return Buffer(array.tobytes(), array.shape, array.dtype)


def download(buffer: Buffer) -> Any:
    return np.frombuffer(bytearray(buffer._memory), buffer.dtype).reshape(buffer.shape)


def launch(program: Callable[..., Any], *buffers: Buffer) -> Buffer:
    """Run `program` on the device, which here is NumPy in disguise."""
    return upload(program(*map(download, buffers)))
