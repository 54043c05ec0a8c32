"""Kernels that read along one axis."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.meta import TensorMeta

_FEW = 64  # below this many, Python finds the extremes of a list sooner than NumPy


def check_range(index: Array, least: int, size: int) -> int:
    """Refuse an index below `least`, or from `size` on. Returns the lowest."""
    if not index.size:
        return 0
    if type(index) is np.ndarray and index.size < _FEW:
        values = index.ravel().tolist()
        low, high = min(values), max(values)
    else:
        low, high = int(index.min()), int(index.max())
    if low < least or high >= size:
        wrong = low if low < least else high
        raise IndexError(f"index {wrong} is out of bounds for size {size}")
    return int(low)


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
    shape = x.shape or (1,)
    own = [
        xp.arange(size if at != axis else 0).reshape(-1, *[1] * (x.ndim - at - 1))
        for at, size in enumerate(index.shape)
    ]
    before, after = tuple(own[:axis]), tuple(own[axis + 1 :])

    def take(array: Array, at: Array) -> Array:
        check_range(at, -shape[axis], shape[axis])
        return array.reshape(shape)[(*before, at, *after)].copy()

    if x.ndim and _checks_itself(xp, x, index):
        return lambda array, at: array[(*before, at, *after)]
    return take


def looked_up(xp: ArrayModule, table: Array, ids: Array, padding: int) -> Array:
    check_range(ids, 0, len(table))
    rows = table.take(ids.astype("int64", copy=False), 0)
    if padding >= 0:
        xp.copyto(rows, xp.zeros((), rows.dtype), where=(ids == padding)[..., None])
    return rows
