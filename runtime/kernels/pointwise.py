"""Elementwise kernels that take more than one ufunc."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.dtypes import DType, is_inexact
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.kernels.elementwise import integer_power
from opwright.runtime.kernels.validity import is_all
from opwright.runtime.rules.pointwise import nearest_multiple, whole_from


def from_parts(xp: ArrayModule, real: Array, imag: Array, out: TensorMeta) -> Array:
    # In `real + 1j * imag`, an infinite imaginary part would make the real one NaN.
    result = xp.empty(out.shape, out.dtype)
    result.real = real
    result.imag = imag
    return result


def logical_shift(xp: ArrayModule, dtype: DType) -> Callable[[Array, Array], Array]:
    unsigned = np.dtype(f"u{dtype.itemsize}")
    return lambda x, y: xp.right_shift(x.view(unsigned), y.view(unsigned)).astype(dtype)


def constants(xp: ArrayModule, like: TensorMeta, *numbers: Any) -> list[Array]:
    """0-d arrays, which a ufunc takes much faster than it converts numbers."""
    return [xp.asarray(number, like.dtype) for number in numbers]


def between(xp: ArrayModule, x: Array, low: Any, high: Any) -> Array:
    """`xp.clip`, without the microseconds that NumPy spends in Python to get there."""
    return xp.minimum(xp.maximum(x, low), high)


def first_if_tied(xp: ArrayModule, chosen: Array, x: Array, y: Array) -> Array:
    """Which of two zeros `fmax` or `fmin` picks depends on their place in the array."""
    if x.dtype.kind in "biu":
        return chosen
    differ = x != y
    return chosen if xp is np and is_all(differ) else xp.where(differ, chosen, x)


def complex_log1p(xp: ArrayModule) -> Callable[[Array], Array]:
    """NumPy's forms `1 + z` first, and so loses the real part of a small z."""

    def log1p(z: Array) -> Array:
        x, y = z.real, z.imag
        result = xp.array(xp.log1p(z))
        small = xp.log1p(x * (2 + x) + y * y) / 2
        result.real = xp.where(xp.absolute(z) < 0.5, small, result.real)
        return result

    return log1p


def power_of_number(xp: ArrayModule, dtype: DType) -> Callable[[Array, Any], Array]:
    if dtype.kind == "c":
        return lambda x, y: x.astype(dtype, copy=False) ** y
    if not is_inexact(dtype):
        power = integer_power(xp)
        return lambda x, y: x**y if y >= 0 else power(x, xp.asarray(y, dtype))

    def real_power(x: Array, y: float) -> Array:
        x = x.astype(dtype, copy=False)
        if y == 3:
            return x * x * x
        if y % 1 or -1 <= y <= 2:
            return x**y
        # NumPy leaves its vector code for each negative base.
        size = xp.absolute(x) ** y
        return xp.copysign(size, x) if y % 2 else size

    return real_power


def interpolated(xp: ArrayModule, x: Array, y: Array, weight: Array) -> Array:
    gap, late = y - x, (weight.real if weight.dtype.kind == "c" else weight) >= 0.5
    anchored = xp.where(late, y, x) + (weight - late) * gap
    return xp.where(xp.isfinite(gap), anchored, (1 - weight) * x + weight * y)


def near(
    xp: ArrayModule, x: Array, y: Array, rtol: float, atol: float, equal_nan: bool
) -> Array:
    same = x == y
    if x.dtype.kind in "biu":
        x, y = x.astype("float64"), y.astype("float64")
    within = xp.absolute(x - y) <= xp.absolute(y) * rtol + atol
    result = same | (within & xp.isfinite(x) & xp.isfinite(y))
    return result | (xp.isnan(x) & xp.isnan(y)) if equal_nan else result


def rounder(xp: ArrayModule, x: TensorMeta, decimals: int) -> Callable[[Array], Array]:
    unit = 10 ** abs(decimals)
    if not x.inexact:
        return lambda x: x.copy() if decimals >= 0 else nearest_multiple(x, unit)
    if not decimals:
        return xp.rint  # type: ignore[no-any-return]
    scale, whole = float(unit), whole_from(x.dtype)

    def part(x: Array) -> Array:
        scaled = x * scale if decimals > 0 else x / scale
        nearest = xp.rint(scaled) / scale if decimals > 0 else xp.rint(scaled) * scale
        return xp.where(xp.absolute(scaled) < whole, nearest, x)

    if x.dtype.kind == "c":
        return lambda z: from_parts(xp, part(z.real), part(z.imag), x)
    return part
