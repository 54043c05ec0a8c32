"""Reductions that take several passes."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import takewhile
from typing import Any

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.dtypes import FLOAT32, FLOAT64, DType
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.runners import MOST_ELEMENTS

_SHORT_ROW = 256
_LETTERS = "abcdefghijklmnopqrstuvwxyz"


def finder(xp: ArrayModule, name: str) -> Callable[..., Array]:
    """`argmax` or `argmin`. NumPy's method is quicker; CuPy's may miss the first NaN."""
    if xp is not np:
        find: Callable[..., Array] = getattr(xp, name)
        return find
    if name == "argmax":
        return lambda x, axis, keepdims=False: x.argmax(axis, keepdims=keepdims)
    return lambda x, axis, keepdims=False: x.argmin(axis, keepdims=keepdims)


def summer(
    xp: ArrayModule, x: TensorMeta, axes: tuple[int, ...], dtype: DType, out: TensorMeta
) -> Callable[..., Array]:
    """`add.reduce`, or what stands for it in this one call on arrays like x."""
    usual: Callable[..., Array] = xp.add.reduce
    if xp is not np or x.size <= MOST_ELEMENTS or x.ndim > len(_LETTERS):
        return usual
    # `reduce` is slow to start each row, and `einsum` adds a long one less exactly.
    kinds = [(axis in axes, size) for axis, size in enumerate(x.shape) if size > 1]
    last = takewhile(lambda each: each[0] == kinds[-1][0], reversed(kinds))
    row = math.prod([size for _, size in last])
    if row > _SHORT_ROW or dtype != x.dtype or dtype not in (FLOAT32, FLOAT64):
        return usual
    letters = _LETTERS[: x.ndim]
    kept = "".join([each for axis, each in enumerate(letters) if axis not in axes])

    def by_rows(array: Array, *arguments: Any) -> Array:
        if not array.flags.c_contiguous:  # its rows are others
            return usual(array, *arguments)
        return np.einsum(f"{letters}->{kept}", array).reshape(out.shape)

    return by_rows


def log_summer(
    xp: ArrayModule, x: TensorMeta, axes: tuple[int, ...], out: TensorMeta
) -> Callable[[Array], Array]:
    """`logsumexp` for arrays with this meta."""
    limits = np.finfo(x.dtype)
    low, high = xp.asarray(limits.min), xp.asarray(limits.max)

    def total(array: Array) -> Array:
        shift = xp.minimum(xp.maximum(array.max(axes, None, True), low), high)
        powers = array - shift
        xp.exp(powers, powers)
        shift += xp.log(xp.add.reduce(powers, axes, None, None, True))
        return shift.reshape(out.shape)

    if not x.size:
        return lambda _: xp.full(out.shape, -math.inf, x.dtype)
    return total if x.ndim else lambda array: array.copy()


def normer(
    xp: ArrayModule, x: TensorMeta, axes: tuple[int, ...], out: TensorMeta
) -> Callable[[Array], Array]:
    """The Euclidean norm of arrays with this meta, without overflow or underflow."""
    keepdim, limits = out.ndim == x.ndim, np.finfo(out.dtype)
    low, high = xp.asarray(limits.tiny), xp.asarray(limits.max)

    def in_double(array: Array) -> Array:
        squares = xp.square(array, dtype=FLOAT64)
        return xp.sqrt(xp.add.reduce(squares, axes, None, None, keepdim)).astype(
            FLOAT32
        )

    def scaled(array: Array) -> Array:
        sizes = xp.absolute(array)
        unit = xp.minimum(xp.maximum(sizes.max(axes, None, True), low), high)
        total = xp.add.reduce(xp.square(sizes / unit), axes, None, None, True)
        return (xp.sqrt(total) * unit).reshape(out.shape)

    if not x.size:
        return lambda _: xp.zeros(out.shape, out.dtype)
    return in_double if x.dtype == FLOAT32 else scaled
