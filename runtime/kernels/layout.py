"""Kernels that fill, spread or move memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule, backend_of
from opwright.runtime.core.dtypes import DType
from opwright.runtime.core.errors import ArgumentError
from opwright.runtime.core.meta import Shape, TensorMeta
from opwright.runtime.kernels import native
from opwright.runtime.native.memory import allocator


def filled(xp: ArrayModule, shape: Shape, value: Any, dtype: DType) -> Array:
    out = xp.empty(shape, dtype)
    try:
        # Given a number, CuPy would store -0.0 as 0.0.
        out[...] = value if xp is np else xp.asarray(value, dtype)
    except (OverflowError, ValueError):
        raise ArgumentError(f"{dtype} cannot hold {value}") from None
    return out


def row_major(shape: Sequence[int], itemsize: int = 1) -> Shape:
    """The strides of a contiguous array."""
    return tuple([math.prod(shape[at + 1 :]) * itemsize for at in range(len(shape))])


def placed(x: Array, device: str) -> Array:
    return backend_of(device).from_numpy(x, device)


def copies_natively(xp: ArrayModule, x: TensorMeta) -> bool:
    return x.ndim > 1 and native.repays(xp, x.size // 4)


def reshaped(x: Array, shape: Shape) -> Array:
    """`x.reshape(shape)`, with any copy made in machine code."""
    try:
        return x.reshape(shape, copy=False)
    except ValueError:
        out = allocator(x.shape, x.dtype)()
        native.copy(x, out)
        return out.reshape(shape)


def broadcaster(
    xp: ArrayModule, x: TensorMeta, shape: Shape
) -> Callable[[Array], Array]:
    """`broadcast_to`, which in NumPy costs several times what the view itself does."""
    strides, step = [0] * len(shape), x.dtype.itemsize
    for axis, size in enumerate(reversed(x.shape), 1):
        strides[-axis], step = step * (size != 1), step * size
    # Only NumPy's own dtypes can lend their memory as a buffer.
    is_direct = xp is np and x.size > 0 and x.dtype.kind != "V"
    dtype, steps, view = x.dtype, tuple(strides), np.ndarray

    def spread(array: Array) -> Array:
        if is_direct and type(array) is view and array.flags.c_contiguous:
            return view(shape, dtype, array, 0, steps)
        return xp.broadcast_to(array, shape)

    return (lambda array: array[...]) if shape == x.shape else spread
