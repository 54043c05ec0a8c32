"""Kernels that read along one axis."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.ranges import own_indices

_FEW = 64  # below this many, Python finds the extremes of a list sooner than NumPy
_MANY = 2048  # from this many on, one flat index beats an index for each axis


def check_range(index: Array, least: int, size: int) -> bool:
    """Refuse an index below `least`, or from `size` on. Returns if one may be negative."""
    if not index.size:
        return False
    if type(index) is not np.ndarray:  # each answer from a GPU takes a wait
        is_signed = index.dtype.kind == "i"
        if own_indices.depth:
            return is_signed and least < 0
        is_outside = (index < least) | (index >= size) if is_signed else index >= size
        if not is_outside.any():
            return is_signed and least < 0
        low, high = int(index.min()), int(index.max())
    elif index.size < _FEW:
        values = index.ravel().tolist()
        low, high = min(values), max(values)
    elif index.itemsize == 8 and int(index.view("uint64").max()) < size:
        return False  # in one pass: a negative index would have been huge
    else:
        low, high = int(index.min()), int(index.max())
    if low < least or high >= size:
        wrong = low if low < least else high
        raise IndexError(f"index {wrong} is out of bounds for size {size}")
    return bool(low < 0)


def from_zero(xp: ArrayModule, index: Array, size: int) -> Array:
    """A checked `int64` index that is never negative."""
    wraps = check_range(index, -size, size)
    index = index.astype("int64", copy=False)
    return xp.where(index < 0, index + size, index) if wraps else index


def locator(
    xp: ArrayModule, x: TensorMeta, index: TensorMeta, axis: int
) -> Callable[[Array], Array]:
    """From the indices of `take_along_axis` to row-major positions in x."""
    shape, counts = x.shape or (1,), index.shape or (1,)
    strides = [math.prod(shape[at + 1 :]) for at in range(len(shape))]
    offsets = [
        (xp.arange(count) * strides[at]).reshape(count, *[1] * (x.ndim - at - 1))
        for at, count in enumerate(counts)
        if at != axis
    ]

    def locate(indices: Array) -> Array:
        places = from_zero(xp, indices, shape[axis])
        places = places if strides[axis] == 1 else places * strides[axis]
        return places + sum(offsets[1:], offsets[0]) if offsets else places

    return locate


def _checks_itself(xp: ArrayModule, x: TensorMeta, index: TensorMeta) -> bool:
    """Only NumPy does, and not if it reads nothing or must make the index signed."""
    return xp is np and index.dtype.kind == "i" and x.size > 0


def taker(
    xp: ArrayModule, x: TensorMeta, index: TensorMeta, axis: int
) -> Callable[[Array, Array, int], Array]:
    """`take`, which refuses an index that is out of range."""

    def take(array: Array, at: Array, axis: int) -> Array:
        check_range(at, -x.shape[axis], x.shape[axis])
        return array.take(at.astype("int64", copy=False), axis)

    return np.ndarray.take if _checks_itself(xp, x, index) else take


def taker_along(
    xp: ArrayModule, x: TensorMeta, index: TensorMeta, axis: int
) -> Callable[[Array, Array], Array]:
    if not (x.ndim and index.size < _MANY and _checks_itself(xp, x, index)):
        locate = locator(xp, x, index, axis)
        return lambda array, at: array.take(locate(at))
    own = [
        np.arange(size).reshape(size, *[1] * (x.ndim - at - 1))
        for at, size in enumerate(index.shape)
    ]
    before, after = tuple(own[:axis]), tuple(own[axis + 1 :])
    return lambda array, at: array[(*before, at, *after)]


def looked_up(xp: ArrayModule, table: Array, ids: Array, padding: int) -> Array:
    check_range(ids, 0, len(table))
    rows = table.take(ids.astype("int64", copy=False), 0)
    if padding >= 0:
        xp.copyto(rows, xp.zeros((), rows.dtype), where=(ids == padding)[..., None])
    return rows
