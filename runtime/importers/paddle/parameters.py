"""A `.pdiparams` file: tensors without names, in the sorted order of those."""

from __future__ import annotations

import math
import os
import struct
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from opwright.runtime.core.dtypes import as_dtype
from opwright.runtime.graph.nodes import ProgramError
from opwright.runtime.importers.paddle.description import Type
from opwright.runtime.importers.paddle.wire import Message, tensor_type

# Two versions that are zero around a count of sequence levels, and the size of the type.
_HEADER = struct.Struct("<IQII")
_LONGEST_TYPE = 1024  # bytes


def read(path: str, types: Mapping[str, Type]) -> dict[str, Any]:
    """Each tensor must be as the model declares it, so a wrong file is found out."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        arrays = {}
        for name in sorted(types):
            try:
                arrays[name] = _array(file, size, types[name])
            except ProgramError as error:
                raise ProgramError(f"at the parameter {name!r}, {error}") from None
        if rest := size - file.tell():
            raise ProgramError(f"it has {rest} bytes after the model's last parameter")
    return arrays


def _array(file: BinaryIO, size: int, declared: Type) -> Any:
    def ensure(count: int) -> int:
        if count > size - file.tell():
            raise ProgramError("it is cut short")
        return count

    version, levels, inner, length = _HEADER.unpack(file.read(ensure(_HEADER.size)))
    if version or levels or inner or length > _LONGEST_TYPE:
        raise ProgramError("it is corrupt, or holds no plain tensor")
    found = tensor_type(Message(file.read(ensure(length))))
    if found != declared or any(each < 0 for each in found.shape):
        raise ProgramError(f"it holds {found}, where the model has {declared}")
    dtype = as_dtype(found.dtype)
    data = np.fromfile(file, np.uint8, ensure(math.prod(found.shape) * dtype.itemsize))
    if dtype.kind == "b" and (data > 1).any():
        raise ProgramError("it is corrupt: a boolean is neither 0 nor 1")
    return data.view(dtype).reshape(found.shape)
