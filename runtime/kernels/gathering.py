"""Kernels that read along one axis."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.meta import Shape, TensorMeta
from opwright.runtime.core.ranges import own_indices
from opwright.runtime.kernels import native
from opwright.runtime.kernels.layout import row_major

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
    strides = row_major(shape)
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


def key_for_slices(shape: Shape, index: Array, axis: int) -> list[Array]:
    """The indices of the leading axes that pick what `take` does."""
    own = _own_positions(shape[:axis] + (1,) * index.ndim)[:axis] if axis else ()
    return [*own, index]


def key_along(index: Array, axis: int) -> list[Array]:
    """The indices of all axes that pick what `take_along_axis` does."""
    own = _own_positions(index.shape)
    return [*own[:axis], index, *own[axis + 1 :]]


def _own_positions(shape: Shape) -> tuple[Array, ...]:
    return np.indices(shape, sparse=True)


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

    if x.size and native.repays(xp, x.size // x.shape[axis] * index.size):
        return _take_natively
    return _take if _checks_itself(xp, x, index) else take


def _take(x: Array, index: Array, axis: int) -> Array:
    return x.take(index, axis)


def _take_natively(x: Array, index: Array, axis: int) -> Array:
    return native.gathered(x, key_for_slices(x.shape, index, axis))


def taker_along(
    xp: ArrayModule, x: TensorMeta, index: TensorMeta, axis: int
) -> Callable[[Array, Array], Array]:
    if native.repays(xp, index.size):
        return lambda array, at: native.gathered(array, key_along(at, axis))
    if not (x.ndim and index.size < _MANY and _checks_itself(xp, x, index)):
        locate = locator(xp, x, index, axis)
        return lambda array, at: array.take(locate(at))
    own = _own_positions(index.shape)
    before, after = own[:axis], own[axis + 1 :]
    return lambda array, at: array[(*before, at, *after)]


def kept(xp: ArrayModule, x: Array, mask: Array) -> Array:
    """`x[mask]`. NumPy's own branches on each element, and its `nonzero` does not."""
    return (
        x.take(mask.ravel().nonzero()[0]) if xp is np and x.size >= _MANY else x[mask]
    )


def looked_up(xp: ArrayModule, table: Array, ids: Array, padding: int) -> Array:
    check_range(ids, 0, len(table))
    if native.repays(xp, ids.size * table.shape[1]):
        rows = native.gathered(table, [ids])
    else:
        rows = table.take(ids.astype("int64", copy=False), 0)
    if padding >= 0:
        xp.copyto(rows, xp.zeros((), rows.dtype), where=(ids == padding)[..., None])
    return rows
