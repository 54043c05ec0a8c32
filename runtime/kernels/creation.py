"""Kernels that make arrays from numbers."""

from __future__ import annotations

import math

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.dtypes import DType
from opwright.runtime.core.errors import ArgumentError
from opwright.runtime.kernels.gathering import check_range


def steps(
    xp: ArrayModule, start: float, end: float, step: float, dtype: DType
) -> Array:
    if not step or not all(map(math.isfinite, (start, end, step))):
        raise ArgumentError(f"cannot count from {start} to {end} in steps of {step}")
    if type(start) is type(end) is type(step) is int:
        count = len(range(start, end, step))
    else:
        count, step = max(math.ceil((end - start) / step), 0), float(step)
    values = xp.arange(count)
    if step != 1 or start:
        values = values * step + start
    return values.astype(dtype, copy=False)


def marked(xp: ArrayModule, ids: Array, classes: int) -> Array:
    check_range(ids, 0, classes)
    out = xp.zeros((ids.size, classes), "float32")
    out[xp.arange(ids.size), ids.ravel()] = 1
    return out.reshape(*ids.shape, classes)


def evenly(xp: ArrayModule, start: float, stop: float, count: int) -> Array:
    if count < 0:
        raise ArgumentError("the number of values is negative")
    values = xp.arange(count) * ((stop - start) / max(count - 1, 1)) + start
    if count > 1:
        values[-1] = stop
    return values


def insisting(x: Array, valid: Array, problem: str) -> Array:
    if not valid.all():
        raise ArgumentError(problem)
    return x.copy()
