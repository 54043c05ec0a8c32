"""Kernels that make arrays from numbers."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.dtypes import DType
from opwright.runtime.core.errors import ArgumentError
from opwright.runtime.core.meta import Shape, TensorMeta
from opwright.runtime.kernels.gathering import check_range
from opwright.runtime.kernels.pointwise import between

_KEPT = 2**14  # elements of a result that a plan may hold on to


def steps(
    xp: ArrayModule, start: float, end: float, step: float, dtype: DType
) -> Array:
    if step and type(start) is type(end) is type(step) is int:
        count = len(range(start, end, step))
    elif step and all(map(math.isfinite, (start, end, step))):
        count, step = max(math.ceil((end - start) / step), 0), float(step)
    else:
        raise ArgumentError(f"cannot count from {start} to {end} in steps of {step}")
    values = xp.arange(count, dtype="d" if type(step) is float else "int64")
    if step != 1:
        values *= step
    if start or step < 0:  # which has made the first -0.0
        values += start
    return values.astype(dtype, copy=False)


def marked(xp: ArrayModule, ids: Array, classes: int) -> Array:
    check_range(ids, 0, classes)
    out = xp.zeros((ids.size, classes), "float32")
    out[xp.arange(ids.size), ids.ravel()] = 1
    return out.reshape(*ids.shape, classes)


def evenly(xp: ArrayModule, start: float, stop: float, count: int) -> Array:
    if count < 0:
        raise ArgumentError("the number of values is negative")
    values = xp.arange(float(count))
    values *= (stop - start) / max(count - 1, 1)
    values += start
    if count > 1:
        values[-1] = stop
    return values


def triangle_lister(
    xp: ArrayModule, shape: Shape, offset: int, lower: bool, out: TensorMeta
) -> Callable[[], Array]:
    """The rows and the columns of a triangle's elements."""
    offset = min(max(offset, -shape[0]), shape[1])
    # Only the rows that hold some of it.
    used = (
        (max(-offset, 0), shape[0]) if lower else (0, min(shape[0], shape[1] - offset))
    )

    def make() -> Array:
        rows, places = xp.arange(*used), xp.arange(out.shape[1])
        edges = between(xp, rows + (offset + lower), 0, shape[1])
        lengths, ends = (edges, edges) if lower else (shape[1] - edges, shape[1])
        totals = lengths.cumsum()
        if xp is np:
            rows, shifts = rows.repeat(lengths), (totals - ends).repeat(lengths)
        else:  # `repeat` would read the lengths
            at = xp.searchsorted(totals, places, "right")
            rows, shifts = rows[at], (totals - ends)[at]
        result = xp.empty(out.shape, out.dtype)
        places -= shifts
        result[0], result[1] = rows, places
        return result

    return make().copy if out.size <= _KEPT else make
