"""Kernels that combine values with what an array holds at their indices."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.dtypes import widened
from opwright.runtime.core.meta import Shape
from opwright.runtime.kernels.gathering import check_range

_FEW = 512  # so many values are added before any preparation would be done
_MANY = 2**17  # so many repay loading SciPy's sparse matrices


def row_numbers(xp: ArrayModule, shape: Shape, indices: Sequence[Array]) -> Array:
    """Indices of the leading axes, checked and made into one that is never negative."""
    rows = None
    for index, size in zip(indices, shape, strict=False):
        lowest = check_range(index, -size, size)
        index = index.astype("int64", copy=False)
        index = xp.where(index < 0, index + size, index) if lowest < 0 else index
        rows = index if rows is None else rows * size + index
    return xp.asarray(rows)


def add_into(
    xp: ArrayModule, out: Array, indices: Sequence[Array], value: Array
) -> None:
    """`add.at` for a contiguous array. NumPy's is quick only for vectors."""
    rest = out.shape[len(indices) :]
    if xp is np and len(indices) == 1 and indices[0].dtype.kind == "i":
        if out.size and (not rest or indices[0].size * math.prod(rest) < _FEW):
            np.add.at(out, indices[0], value)
            return
    rows, width = row_numbers(xp, out.shape, indices), math.prod(rest)
    if not (rows.size and width):
        return
    value = xp.broadcast_to(value, rows.shape + rest).reshape(rows.size, width)
    rows, table = rows.ravel(), out.reshape(-1, width)
    if xp is not np:
        xp.add.at(table, rows, value)
    elif width < 4 or value.size < _MANY or out.dtype.kind != "f":
        places = rows if width == 1 else (rows[:, None] * width + np.arange(width))
        np.add.at(table.ravel(), places.ravel(), value.ravel())
    else:
        _add_rows(table, rows, value)


def _add_rows(table: Array, rows: Array, values: Array) -> None:
    """Sum the rows for each index as a sparse product, in one pass over the values."""
    from scipy.sparse import csc_array

    used = np.flatnonzero(np.bincount(rows))
    numbers = np.empty(len(table), np.intp)
    numbers[used] = np.arange(len(used))
    entries = np.ones(len(rows), table.dtype), numbers[rows], np.arange(len(rows) + 1)
    sums = csc_array(entries, (len(used), len(rows))) @ values
    if len(used) == len(table):
        table += sums
    else:
        sums += table.take(used, 0)
        table[used] = sums


def added(xp: ArrayModule, x: Array, indices: Sequence[Array], value: Array) -> Array:
    out = x.astype(widened(x.dtype), order="C")
    add_into(xp, out, indices, value.astype(out.dtype, copy=False))
    return out.astype(x.dtype, copy=False)


def summed_rows(
    xp: ArrayModule, shape: Shape, index: Array, value: Array, skipped: int
) -> Array:
    """`added` for zeros, whose memory is not touched where nothing is added."""
    out = xp.zeros(shape, value.dtype)
    add_into(xp, out, [index], value)
    if skipped >= 0:
        out[skipped] = 0
    return out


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
    places, out = row_numbers(xp, x.shape, [index]), x.copy()
    if xp is np:
        combine.at(out, places, value)
        return out
    # CuPy's `at` has no product, and loses NaN. So sort, and combine each run by doubling.
    order = xp.argsort(places)
    places, value, reach = places[order], value[order], 1
    while reach < len(places):
        joined = combine(value[:-reach], value[reach:])
        value[reach:] = xp.where(
            places[:-reach] == places[reach:], joined, value[reach:]
        )
        reach *= 2
    ends = xp.searchsorted(places, places, "right") - 1
    out[places] = combine(x[places], value[ends])
    return out
