"""Kernels that combine values with what an array holds at their indices."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.dtypes import FLOAT32, FLOAT64, widened
from opwright.runtime.core.meta import Shape, TensorMeta
from opwright.runtime.kernels import native
from opwright.runtime.kernels.gathering import (
    from_zero,
    key_along,
    key_for_slices,
    locator,
)

_FEW = 512  # so many values are added before any preparation would be done


def row_numbers(xp: ArrayModule, shape: Shape, indices: Sequence[Array]) -> Array:
    """Indices of the leading axes, checked and made into one that is never negative."""
    rows = from_zero(xp, indices[0], shape[0])
    for index, size in zip(indices[1:], shape[1:], strict=False):
        rows = rows * size + from_zero(xp, index, size)
    return rows if rows.ndim else xp.asarray(rows)


def _zeros(xp: ArrayModule, shape: Shape, like: Array) -> Array:
    """Made from an argument, so that a replay can follow what is written to it."""
    return xp.zeros_like(like, order="C", shape=shape)


def _add_rows(xp: ArrayModule, table: Array, rows: Array, values: Array) -> None:
    """`add.at` for a contiguous matrix. NumPy's is quick only for vectors."""
    width = table.shape[1]
    if width == 1:
        xp.add.at(table.ravel(), rows, values.ravel())
    elif xp is not np or values.size < _FEW:
        xp.add.at(table, rows, values)
    else:
        places = rows[:, None] * width + np.arange(width)
        np.add.at(table.ravel(), places.ravel(), values.ravel())


def scatters_natively(xp: ArrayModule, shape: Shape, value: Array, adds: bool) -> bool:
    size = math.prod(shape)
    is_plain = value.dtype.kind in "iu" or value.dtype in (FLOAT32, FLOAT64)
    is_large = native.repays(xp, max(size, value.size))
    return is_large and size > 0 and value.size > 0 and (is_plain or not adds)


def added(xp: ArrayModule, x: Array, indices: Sequence[Array], value: Array) -> Array:
    out = x.astype(widened(x.dtype), order="C")
    value, rest = value.astype(out.dtype, copy=False), x.shape[len(indices) :]
    width = math.prod(rest)
    if x.size and all([_is_quick(xp, index, width) for index in indices]):
        # NumPy adds in the order of the memory, which counts where an index repeats.
        np.add.at(out, tuple(indices), value.astype(out.dtype, "C", copy=False))
    elif (rows := row_numbers(xp, x.shape, indices)).size and width:
        values = xp.broadcast_to(value, rows.shape + rest).reshape(rows.size, width)
        _add_rows(xp, out.reshape(-1, width), rows.ravel(), values)
    return out.astype(x.dtype, copy=False)


def summed_at(
    xp: ArrayModule, shape: Shape, indices: Sequence[Array], value: Array
) -> Array:
    """The transpose of `x[*indices]`."""
    if scatters_natively(xp, shape, value, True):
        return native.scattered(shape, indices, value, "add")
    return added(xp, _zeros(xp, shape, value), indices, value)


def put_back(xp: ArrayModule, shape: Shape, mask: Array, values: Array) -> Array:
    """Zeros of that shape, plus `values` where `mask` holds. The two broadcast."""
    if mask.shape != shape:
        mask = xp.broadcast_to(mask, np.broadcast_shapes(shape, mask.shape))
    out = xp.zeros(mask.shape, values.dtype)
    out.reshape(-1)[mask.ravel().nonzero()[0]] = values
    if mask.shape == shape:
        return out
    padded = (1,) * (mask.ndim - len(shape)) + shape
    axes = tuple([at for at, size in enumerate(padded) if size == 1])
    return out.sum(axes, keepdims=True).reshape(shape)


def _is_quick(xp: ArrayModule, index: Array, width: int) -> bool:
    return xp is np and index.dtype.kind == "i" and index.size * width < _FEW


def summed_slices(
    xp: ArrayModule,
    x: Array | Shape,
    index: Array,
    value: Array,
    axis: int,
    skip: int = -1,
) -> Array:
    """x, or zeros of that shape, with `value` added at `index` along an axis.

    The index `skip` of the first axis is left zero.
    """
    shape = x if isinstance(x, tuple) else x.shape
    if scatters_natively(xp, shape, value, True):
        index = index.reshape(value.shape[axis : value.ndim - len(shape) + axis + 1])
        out = native.scattered(x, key_for_slices(shape, index, axis), value, "add")
    else:
        out = _zeros(xp, shape, value) if isinstance(x, tuple) else x.copy()
        _add_slices(xp, out, index, value, axis)
    if skip >= 0:
        out[skip] = 0
    return out


def _add_slices(
    xp: ArrayModule, out: Array, index: Array, value: Array, axis: int
) -> None:
    before, size, after = out.shape[:axis], out.shape[axis], out.shape[axis + 1 :]
    if value.size and _is_quick(xp, index, value.size // index.size):
        key = (*[slice(None)] * axis, index.ravel())
        xp.add.at(out, key, value.reshape(*before, index.size, *after))
        return
    outer, width = math.prod(before), math.prod(after)
    rows = from_zero(xp, index, size).ravel()
    rows = (xp.arange(outer)[:, None] * size + rows).ravel()
    table = out.reshape(outer * size, width)
    _add_rows(xp, table, rows, value.reshape(rows.size, width))


def summer_along(
    xp: ArrayModule, x: TensorMeta, index: TensorMeta, value: TensorMeta, axis: int
) -> Callable[[Array, Array], Array]:
    """The transpose of `take_along_axis`."""
    if scatters_natively(xp, x.shape, value, True):
        return lambda at, new: native.scattered(
            x.shape, key_along(at, axis), new, "add"
        )
    locate = locator(xp, x, index, axis)

    def summed(at: Array, new: Array) -> Array:
        out = _zeros(xp, (x.size,), new)
        xp.add.at(out, locate(at).ravel(), new.ravel())
        return out.reshape(x.shape)

    return summed


def last_stored(
    xp: ArrayModule, x: Array, indices: Sequence[Array], value: Array
) -> Array:
    """Indexed assignment where the last value wins, whatever the layout or backend."""
    rows, rest = row_numbers(xp, x.shape, indices), x.shape[len(indices) :]
    out, count = x.copy(), math.prod(x.shape[: len(indices)])
    values = xp.broadcast_to(value, rows.shape + rest).reshape(rows.size, *rest)
    rows = rows.ravel()
    if xp is not np:  # a GPU stores in any order, so every write must be the winner's
        last = xp.zeros(count, "uint64")
        xp.maximum.at(last, rows, xp.arange(rows.size, dtype="uint64"))
        values = values[last[rows].astype("int64")]
    out.reshape(count, *rest)[rows] = values
    return out


def combined_at(
    xp: ArrayModule, x: Array, index: Array, value: Array, reduce: str
) -> Array:
    combine = {"amax": xp.maximum, "amin": xp.minimum, "multiply": xp.multiply}[reduce]
    out = x.copy()
    combine.at(out, from_zero(xp, index, len(x)), value)
    return out
